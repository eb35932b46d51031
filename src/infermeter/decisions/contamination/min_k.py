"""Min-K% (Shi et al., 2024): a text that a model has seen has few words that surprise it."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

from infermeter.analysis.statistics.ranking import ranks
from infermeter.decisions.contamination import evidence
from infermeter.decisions.contamination.evidence import CheckResult, MinKResult
from infermeter.decisions.contamination.subject import Subject, bare
from infermeter.errors import InfermeterError
from infermeter.model.episode import Request
from infermeter.model.records import RequestRecord
from infermeter.render.text import percent
from infermeter.tasks.questions import load_questions
from infermeter.wire.decoding import error_text
from infermeter.wire.discovery import Server, discover
from infermeter.workloads.files import DataFile

K = 0.2
_LEAST_AUC = 0.65
_COLUMNS = ("text", "question", "prompt", "problem")
_ECHO = {"echo": True, "logprobs": 1, "temperature": 0}


class _NotGiven(Exception):
    """The server gives no log-probabilities for a prompt."""


def check(subject: Subject, unseen: str | None, most: int, encoding: str | None = None) -> CheckResult:
    groups = [[bare(item) for item in subject.items.values()], *([_read(subject, unseen, encoding)] if unseen else [])]
    url = subject.url.replace("/chat/completions", "/completions")
    server = discover(replace(subject.spec, api="completions", stream=False), url, fixed_output=False)
    subject.progress.say(f"Asking {server.info.url} for prompt log-probabilities")
    try:
        tested, *others = _measure(
            server, [Random(0).sample(group, min(most, len(group))) for group in groups], subject
        )
    except _NotGiven as error:
        return evidence.undecided(f"The server gives no prompt log-probabilities ({error}).")
    mean = fmean(tested)
    why = f"The least likely {K:.0%} of a question's tokens have a mean log-probability of {mean:.2f}"
    if not (others and others[0]):
        lacking = (
            "No unseen text was measured" if others else "To judge that, give like texts that are new, with --unseen"
        )
        return MinKResult("undecided", f"{why}. {lacking}.", len(tested), k=K, mean=mean)
    area, chance = separation(tested, others[0])
    why += f", against {fmean(others[0]):.2f} for unseen text."
    why += f" In {percent(area, 0)} of pairs the question is the more familiar."
    count = min(len(tested), len(others[0]))
    flagged = count >= evidence.FEWEST and area >= _LEAST_AUC and chance < evidence.LEVEL
    return MinKResult(
        *evidence.result(flagged, count, why)[:2], len(tested), k=K, mean=mean, unseen_mean=fmean(others[0]), auc=area
    )


def min_k(log_probabilities: Sequence[float]) -> float:
    return fmean(sorted(log_probabilities)[: max(1, int(K * len(log_probabilities)))])


def separation(tested: Sequence[float], unseen: Sequence[float]) -> tuple[float, float]:
    """The area under the ROC curve, and its one-sided p-value by the Mann-Whitney test."""
    m, n = len(tested), len(unseen)
    area = (float(ranks(np.array([*tested, *unseen]))[:m].sum()) - m * (m + 1) / 2) / (m * n)
    return area, NormalDist().cdf((0.5 - area) / math.sqrt((m + n + 1) / (12 * m * n)))


def _read(subject: Subject, unseen: str, encoding: str | None) -> list[str]:
    """Rows in the task's own form are laid out as its questions are, so that only their content differs."""
    try:
        spec = replace(subject.spec, dataset=unseen, subset=None, encoding=encoding)
        questions = load_questions(subject.task, spec)
        return [bare(item) for item in questions.items.values()]
    except InfermeterError:
        if texts := [row.text(*_COLUMNS) for row in DataFile(unseen, columns=_COLUMNS, encoding=encoding)]:
            return texts
        raise


def _measure(server: Server, groups: Sequence[Sequence[str]], subject: Subject) -> list[list[float]]:
    """The groups take turns, so that all have figures if the budget runs out."""
    measured: list[list[float]] = [[] for _ in groups]
    turns = sorted((turn, index, text) for index, texts in enumerate(groups) for turn, text in enumerate(texts))
    for _, position, text in turns:
        request = server.endpoint.encode(Request(text, 1, fields=_ECHO), "min-k")
        record = RequestRecord(request_id="min-k", episode=0, sample=0, due_ns=0, sent_ns=0, requested_output_tokens=1)
        if subject.budget and not subject.budget.reserve(record, len(request)):
            break
        record.http_status, body = server.contact.exchange(request, subject.spec.timeout)
        try:
            given = _given(server, record.http_status, body, subject)
            # The first token has no log-probability.
            record.status, record.token_source = "ok", "usage"
            record.input_tokens, record.output_tokens = len(given) + 1, 1
        finally:
            if subject.budget:
                subject.budget.settle(record)
        measured[position].append(min_k(given))
    subject.note_unsent("Min-K%", sum(map(len, measured)), len(turns))
    return measured


def _given(server: Server, status: int, body: bytes, subject: Subject) -> list[float]:
    if status != 200:
        cause = "" if subject.run.manifest.workload.private else f": {server.endpoint.scrub(error_text(body))[:200]}"
        if status in (400, 404, 405, 422, 501):
            raise _NotGiven(f"HTTP {status}{cause}")
        raise InfermeterError(f"{server.info.url} answered HTTP {status}{cause}")
    try:
        if logprobs := of_prompt(json.loads(body)):
            return logprobs
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise _NotGiven("it does not echo them")


def of_prompt(reply: Any) -> list[float]:
    """A server that ignores `echo` gives those of the one new token only. The first token has none."""
    given = reply["choices"][0]["logprobs"]["token_logprobs"]
    new = (reply.get("usage") or {}).get("completion_tokens", 1)
    return [float(value) for value in given[: len(given) - new] if value is not None and math.isfinite(value)]
