"""The graded run that is being checked: its questions, its scores and, when needed, its model."""

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from infermeter.cost import tariff
from infermeter.cost.budget import Budget
from infermeter.decisions import asking, runs
from infermeter.decisions.runs import Measured
from infermeter.errors import InfermeterError
from infermeter.model.episode import Request
from infermeter.model.finding import Finding
from infermeter.model.records import RequestRecord
from infermeter.redaction import REDACTED
from infermeter.render.progress import Progress
from infermeter.servers.engine import Engine, EngineSettings
from infermeter.spec import Role, Spec, headings, with_role
from infermeter.tasks.catalog import find_task
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.multiple_choice import ASK_FOR_LETTER
from infermeter.tasks.questions import Questions, load_questions
from infermeter.tasks.scores import read_questions
from infermeter.tasks.task import GradedTask, Item
from infermeter.tasks.workload import asks_row_models
from infermeter.wire.discovery import Server, discover

_FRAME = re.compile(rf"\A(?:Question|Problem|Article|Report):\s*|\n(?:\w+:|{re.escape(ASK_FOR_LETTER)})\s*\Z")
_SAY_EVERY_S = 5
_PRICES = set(with_role(Role.PRICE))


def bare(item: Item) -> str:
    """The question as its data set has it, without the labels that a task puts around it."""
    return _FRAME.sub("", item.question).strip()


def graded_run(written: str) -> Measured:
    run, *others = runs.read_runs([written])
    if others:
        raise InfermeterError(f"{written} holds {1 + len(others)} runs. Name one, such as {run.folder.path}.")
    if not TaskDetails.of(run.manifest) or not scores_of(run):
        raise InfermeterError(f"{written} has no graded answers. Make a run with --task, or --dataset and --grader.")
    return run


def scores_of(run: Measured, *, answered_only: bool = False) -> dict[int, float]:
    """Each question's share of passes, or its mean score where nothing can pass. A failed request scores 0."""
    rows = run.rows.where(run.rows["answered"] == 1) if answered_only else run.rows
    return rows.by_item("score" if np.isnan(rows["passed"]).all() else "passed")


class Subject:
    """`given` has options that have changed since the run, or that its folder cannot hold."""

    def __init__(
        self, run: Measured, given: Mapping[str, Any], progress: Progress, stack: contextlib.ExitStack
    ) -> None:
        self.run, self.progress, self.scores = run, progress, scores_of(run)
        self._given, self._stack = given, stack
        # What has cut a check short, for the report.
        self.findings: list[Finding] = []
        details = TaskDetails.of(run.manifest)
        assert details
        self.details = details

    @cached_property
    def spec(self) -> Spec:
        groups = headings()
        left_out = {
            *groups["Energy"],
            *groups["Cost"],
            *groups["Observe"],
            "header",
            *with_role(Role.INCIDENTAL, Role.GATE),
        }
        if self.run.manifest.server.command:  # Its server ended with it.
            left_out.add("url")
        if "max_cost" in self._given or Spec.of(self.run.manifest).max_cost:
            left_out -= {"max_cost", *(() if _PRICES & self._given.keys() else _PRICES)}
        if "url" in self._given or "engine" in self._given:
            left_out |= {"url", "engine", "proxy", *(groups["Engine"] if "url" in self._given else ())}
        stored = {name: value for name, value in self.run.manifest.spec.items() if name not in left_out}
        options = {name: value for name, value in stored.items() if REDACTED not in str(value) or name == "url"}
        options |= self._given
        return Spec.parse(options if {"url", "engine"} & options.keys() else options | {"url": REDACTED})

    @cached_property
    def task(self) -> GradedTask:
        return find_task(self.spec)

    @cached_property
    def questions(self) -> Questions:
        """From the data if it is still the same, and else as the run folder keeps them."""
        problem = "The data has changed since the run."
        try:
            if (loaded := load_questions(self.task, self.spec)).fingerprint() == self.details.questions_sha256:
                return loaded
        except InfermeterError as error:
            problem = str(error)
        if "dataset" in self._given or not (kept := read_questions(self.run.folder)):
            raise InfermeterError(f"The run's questions are needed. {problem} Give its data with --dataset.")
        return Questions(kept, len(kept), self.details.source, "")

    @cached_property
    def items(self) -> dict[int, Item]:
        """Those that were graded."""
        return {index: item for index, item in self.questions.items.items() if index in self.scores}

    @cached_property
    def url(self) -> str:
        if self.spec.engine:
            return self._stack.enter_context(
                Engine(self.spec.engine, EngineSettings.of(self.spec, self.spec.batched), self.progress.say)
            ).url
        if REDACTED in self.spec.url[0]:
            raise InfermeterError("The run folder does not hold the server's whole address. Give --url.")
        return self.spec.url[0]

    @cached_property
    def server(self) -> Server:
        return discover(self.spec, self.url, fixed_output=False)

    @cached_property
    def budget(self) -> Budget | None:
        """One for all the checks."""
        if not self.spec.max_cost:
            return None
        named = {item.model for item in self.items.values()} if asks_row_models(self.spec, self.questions) else set()
        prices = tariff.resolve(self.spec, self.server.info, list(named))
        return Budget(self.spec, prices, self.server.endpoint) if prices else None

    def note_unsent(self, what: str, sent: int, wanted: int) -> None:
        """Raises if the budget has let none through."""
        if sent < wanted and self.budget and self.budget.refused:
            message = f"--max-cost ${self.spec.max_cost:g} left room for {sent:,} of {wanted:,} requests for {what}."
            next_step = "Raise it, or give fewer --subset or --output-tokens."
            if not sent:
                raise InfermeterError(f"{message} {next_step}")
            self.findings.append(Finding("check_cut_short", "warning", message, next_step))

    def ask(self, requests: Sequence[Request], what: str) -> list[RequestRecord]:
        endpoint, said_at = self.server.endpoint, time.monotonic()
        self.progress.say(f"Sending {len(requests):,} requests for {what} to {self.server.info.url}")

        def report(done: int) -> None:
            nonlocal said_at
            if time.monotonic() > said_at + _SAY_EVERY_S:
                said_at = time.monotonic()
                self.progress.say(f"answered {done:,}/{len(requests):,}")

        at_once, timeout_s = self.spec.concurrency or 1, self.spec.timeout
        records = asking.ask(
            endpoint, requests, at_once=at_once, timeout_s=timeout_s, budget=self.budget, on_progress=report
        )
        sent = [record for record in records if record.status != "cancelled"]
        self.note_unsent(what, len(sent), len(records))
        if failed := [record for record in sent if record.status != "ok"]:
            # A server's message may quote the prompt.
            why = failed[0].error if self.run.manifest.workload.private else asking.why_failed(failed[0])
            if len(failed) == len(sent):
                raise InfermeterError(f"Every request for {what} failed ({why}).")
            message = f"{len(failed):,} of {len(sent):,} requests for {what} failed ({why}), and are left out."
            self.findings.append(Finding("check_cut_short", "warning", message, "Mend that, and check again."))
        return records
