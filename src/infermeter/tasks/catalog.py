"""The tasks by name. A new one is a module that has a `TASK`, and a line of `MODULES`."""

import importlib
import re
from dataclasses import replace
from pathlib import Path

from infermeter import extensions
from infermeter.errors import InfermeterError, did_you_mean
from infermeter.spec.groups.agent import GENERATED, is_agent_task
from infermeter.spec.groups.task import CUSTOM_TASK
from infermeter.spec.parts import GradedOptions
from infermeter.tasks.task import GradedTask

# Only the one that is asked for is imported.
MODULES = {
    "cnn-dailymail": "builtin.cnn_dailymail",
    "openorca": "builtin.openorca",
    "govreport": "builtin.govreport",
    "gsm8k": "builtin.gsm8k",
    "aime": "builtin.aime",
    "math500": "builtin.math500",
    "mmlu": "builtin.mmlu",
    "mmlu-pro": "builtin.mmlu_pro",
    "gpqa": "builtin.gpqa",
    "hellaswag": "builtin.hellaswag",
    "humaneval": "builtin.humaneval",
    "livecodebench": "builtin.livecodebench",
    "hle": "builtin.hle",
    "needle": "suites.long.needle",
    "variable-tracing": "suites.long.variable_tracing",
    "aggregation": "suites.long.aggregation",
    "document-brief": "suites.long.document_brief",
    "visual-qa": "suites.vision.visual_qa",
    "mmmu": "suites.vision.mmmu",
    "transcribe": "suites.speech.transcribe",
    "device-assistant": "suites.device_assistant",
}


def built_in(name: str) -> GradedTask:
    task: GradedTask = importlib.import_module(f"{__package__}.{MODULES[name]}").TASK
    return task


def every_built_in() -> dict[str, GradedTask]:
    return {name: built_in(name) for name in MODULES}


def is_public(name: str) -> bool:
    """Whether it is a published test set, and neither a suite nor someone's own task."""
    return MODULES.get(name, "").startswith("builtin.")


def find_task(spec: GradedOptions) -> GradedTask:
    """What an agent does with a question is a whole task."""
    return replace(_named(spec), pass_metric="success_rate") if spec.agent else _named(spec)


def _named(spec: GradedOptions) -> GradedTask:
    from infermeter.tasks.custom import custom_task
    from infermeter.tasks.installed import installed_task

    if spec.task in (None, CUSTOM_TASK):
        return custom_task(spec)
    name = str(spec.task)
    if known := _built_in_name(name):
        return built_in(known)
    if is_agent_task(name):
        raise InfermeterError(f"{name} is graded on its tool calls, as it runs. Use: infermeter run --task {name}")
    if name in installed_names():
        return installed_task(name, spec)
    names = [*MODULES, *GENERATED, "bfcl", *installed_names()]
    hint = " For your own task, give --dataset FILE --grader NAME." if Path(name).suffix else did_you_mean(name, names)
    raise InfermeterError(f"Unknown task '{name}'.{hint} The tasks are: {', '.join(names)}.")


def installed_names() -> list[str]:
    return [name for name in extensions.names("task") if not is_taken(name)]


def is_taken(name: str) -> bool:
    """A package cannot change what one of our names means."""
    return bool(name == CUSTOM_TASK or _built_in_name(name) or is_agent_task(name))


def _built_in_name(name: str) -> str | None:
    """Dashes are optional: math-500 is math500."""
    return next((known for known in MODULES if re.sub(r"\W", "", known) == re.sub(r"\W", "", name)), None)
