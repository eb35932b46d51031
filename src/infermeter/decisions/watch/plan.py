"""A watch's file: the endpoints, the cadence and the daily cap."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infermeter.decisions import document
from infermeter.decisions.document import DocumentPart
from infermeter.errors import InfermeterError
from infermeter.spec import Role, Spec, headings, values, with_role
from infermeter.wire.url import ServerUrl

_TOP_KEYS = ("endpoints", "defaults", "every", "task_every", "window", "history", "max_daily_cost")
_PROBE = {"input_tokens": "1000", "output_tokens": "300", "requests": 1, "timeout": "120s"}
# These shape the graded questions alone, and `_NOT_TASK` the generated prompts alone.
_TASK = (
    "task", *with_role(Role.READING), "grader", "answer_column", "subset", "seed", "shots", "shots_from", "pass_mark",
    "unsafe_no_sandbox",
)  # fmt: skip
_NOT_TASK = ("input_tokens", "output_tokens", "requests", "ignore_eos", "tokenizer")
_QUESTIONS = 20
_ALLOWED = (
    *_PROBE, *_TASK, "concurrency", "temperature", "ignore_eos", "tokenizer", *with_role(Role.PRICE),
    *(name for name in headings()["Server"] if name not in ("engine", "retries", "serve", "wait")),
)  # fmt: skip


@dataclass(frozen=True)
class WatchPlan:
    name: str
    endpoints: Mapping[str, Spec]
    # Of those endpoints that have a graded task.
    tasks: Mapping[str, Spec]
    every_s: float
    task_every_s: float | None
    window_s: float
    history: Path
    max_daily_usd: float | None


def read_plan(path: str) -> WatchPlan:
    with document.reading(path, "watch") as root:
        parts = root.entries(_TOP_KEYS)
        if "endpoints" not in parts:
            raise root.error("The watch has no endpoints.")
        cap = parts["max_daily_cost"].value(values.dollars) if "max_daily_cost" in parts else None
        defaults = _PROBE | (parts["defaults"].options() if "defaults" in parts else {})
        history = parts["history"].value(values.text) if "history" in parts else f"{root.path.stem}.sqlite"
        specs = {name: _specs(defaults, part, cap) for name, part in parts["endpoints"].named().items()}
        return WatchPlan(
            name=root.path.stem,
            endpoints={name: probe for name, (probe, _) in specs.items()},
            tasks={name: task for name, (_, task) in specs.items() if task},
            every_s=parts["every"].value(values.seconds) if "every" in parts else 600,
            task_every_s=parts["task_every"].value(values.seconds) if "task_every" in parts else None,
            window_s=parts["window"].value(values.seconds) if "window" in parts else 72 * 3600,
            history=root.path.parent / Path(history).expanduser(),
            max_daily_usd=cap,
        )


def _specs(defaults: Mapping[str, Any], endpoint: DocumentPart, cap: float | None) -> tuple[Spec, Spec | None]:
    """Of its probe, and of its graded task."""
    options = {**defaults, **endpoint.options()}
    try:
        if others := [name for name in options if name not in _ALLOWED]:
            raise InfermeterError(f"a watch takes no {', '.join(others)}.")
        if not options.get("url") or len((spec := Spec.parse(_without(options, _TASK))).url) > 1:
            raise InfermeterError("give it one url.")
        if cap and not (spec.price or spec.price_table):
            raise InfermeterError("max_daily_cost needs its price. If it is free, write price: input=0,output=0")
        ServerUrl.parse(spec.url[0])
        if not (given := [name for name in _TASK if options.get(name) is not None]):
            return spec, None
        if not {"task", "grader"} & set(given):
            raise InfermeterError(f"{given[0]} needs a graded task: give task, or dataset and grader.")
        return spec, Spec.parse(_without(options, _NOT_TASK) | {"subset": options.get("subset") or _QUESTIONS})
    except InfermeterError as error:
        raise endpoint.error(f"{endpoint.name}: {error}") from None


def _without(options: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, object]:
    return {name: value for name, value in options.items() if name not in names}
