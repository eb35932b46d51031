"""An agent task's part in a run: its workload before the load, its tools during it, and its scores after."""

import contextlib
import dataclasses
import hashlib
import os
import re
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from infermeter import redaction, workloads
from infermeter.load.client import Recorder
from infermeter.model.episode import GREEDY
from infermeter.model.manifest import Details, Manifest
from infermeter.spec.lengths import Lengths
from infermeter.spec.option import Options
from infermeter.spec.parts import GradedOptions
from infermeter.store.folder import RunFolder
from infermeter.tasks import details, gates
from infermeter.tasks.agents import journal, scoring
from infermeter.tasks.agents.catalog import find_suite
from infermeter.tasks.agents.link import Link
from infermeter.tasks.agents.loop import AgentWorkload
from infermeter.tasks.agents.messages import HostSetup
from infermeter.tasks.agents.suite import Case, Cases, Suite
from infermeter.tasks.questions import Questions
from infermeter.tasks.scores import write_questions
from infermeter.tasks.secrecy import Withholding
from infermeter.tasks.task import Item
from infermeter.workloads.base import Workloads, passes_of

_SECRET_NAMES = ("KEY", "TOKEN", "SECRET", "PASSWORD")
EPISODE_TIMEOUT_S = 1800.0
_LIMITS = {"max_steps": 20, "max_tool_errors": 5, "episode_timeout": EPISODE_TIMEOUT_S}


class AgentRun:
    def __init__(self, given: GradedOptions, salt: int) -> None:
        suite = find_suite(str(given.task))
        reference = gates.read_reference(given, suite)
        gates.check_metrics(given, suite, True, reference)
        defaults = _defaults(given, suite)
        self._spec = spec = dataclasses.replace(given, **defaults)
        self._cases, self._link = suite.cases(spec), Link()
        self._questions = _as_questions(self._cases, suite.rule)

        cases = self._cases.by_index
        info = details.describe(suite, spec, self._questions, reference)
        if suite.runs_tools:
            info.description = re.sub(r"(?<=\d )question", "task", info.description or "", count=1)
        size = statistics.median(len(str([case.messages, case.tools])) for case in cases.values())
        self.workloads = Workloads(
            AgentWorkload(cases, suite.examples, spec, self._link),
            workloads.warmup_like(given, salt, size),
            msgspec.structs.replace(info, expects_cache=True).note(Details(unit="task")),
            {"messages"},
            {name: 0.0 if value is GREEDY else spec.table()[name].store(value) for name, value in defaults.items()},
            pass_of=passes_of(len(cases)),
            later_requests=self._link.asked,
        )

    def recorder(self, log: Recorder) -> Recorder:
        return Withholding(log, replies_too=True) if self._spec.hidden else log

    @contextlib.contextmanager
    def tools_running(self, folder: RunFolder, interrupted: Callable[[], bool]) -> Iterator[None]:
        if not self._spec.hidden:
            with folder.writing():
                write_questions(folder, self._questions.items)
        with self._link.running(self._setup(folder)):
            yield

    def tools_failure(self) -> str | None:
        return self._link.failure

    def last_requests(self, folder: RunFolder) -> set[str]:
        """An episode that got no verdict, through no fault of the model, is made again."""
        return scoring.with_verdicts(journal.read(folder))

    def grade(self, folder: RunFolder, manifest: Manifest, say: Callable[[str], None]) -> None:
        scoring.write(folder)

    def _setup(self, folder: RunFolder) -> HostSetup:
        spec, latency = self._spec, self._spec.tool_latency
        return HostSetup(
            task=str(spec.task),
            cases=dict(self._cases.by_index),
            journal=str(journal.path_in(folder).absolute()),
            protocol=str(spec.tool_protocol),
            max_steps=spec.max_steps or 1,
            max_tool_errors=spec.max_tool_errors or 0,
            latency_s=(latency.low_s, latency.high_s) if latency else (0, 0),
            failure_share=spec.tool_failures or 0,
            seed=spec.seed,
            hidden=bool(spec.hidden),
            secrets=known_secrets(spec),
        )


def _defaults(spec: GradedOptions, suite: Suite) -> dict[str, Any]:
    """Those that apply."""
    usual: dict[str, Any] = {"tool_protocol": "native", **(_LIMITS if suite.runs_tools else {})}
    if spec.is_greedy:
        usual["temperature"] = GREEDY
    if suite.max_tokens:
        usual["output_tokens"] = Lengths("fixed", suite.max_tokens)
    return {name: value for name, value in usual.items() if getattr(spec, name) is None}


def _as_questions(cases: Cases, rule: str) -> Questions:
    """The hash covers the rule, so that a run is not resumed with other tools or another check."""
    sha256 = hashlib.sha256(msgspec.json.encode([rule, dict(cases.by_index)])).hexdigest()
    items = {index: _as_item(case) for index, case in cases.by_index.items()}
    return Questions(items, cases.available, cases.source, sha256)


def _as_item(case: Case) -> Item:
    *context, last = case.messages
    return Item(question=str(last["content"]), expected=case.expected, category=case.category, context=context)


def known_secrets(spec: Options) -> list[str]:
    """A user's tool can read the environment, and may quote a key from it in an error."""
    named = [value for name, value in os.environ.items() if name.upper().endswith(_SECRET_NAMES) and value.isascii()]
    return [*named, *map(str, redaction.unlike_words(spec.secrets()))]
