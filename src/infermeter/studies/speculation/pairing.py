"""Compares two runs of the same prompts, request by request."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from infermeter.analysis.statistics.errors import Error, clustered, of_paired, of_repeats
from infermeter.model.figures import Estimate, Part
from infermeter.runner.results import Results, Run


class ExportedRequest(msgspec.Struct):
    """A request, as the export has it."""

    episode: int
    turn: int
    sample: int
    status: str
    output_tokens: int | None
    token_source: str | None
    e2e_ms: float | None
    tpot_ms: float | None
    text: str
    reasoning: str
    tool_calls: str | None
    score: float | None


class Changed(Part):
    compared: int
    changed: int


class ScoreChange(Part):
    graded: int
    baseline: float
    candidate: float
    change: Estimate


Match = tuple[ExportedRequest, ExportedRequest]
# Gives a request's tokens, and the milliseconds that they took.
Work = Callable[[ExportedRequest], tuple[float, float] | None]
_FEWEST_PROMPTS = 5
# A tool call has an id of its own each time. Quotes inside its arguments are escaped, so they never match.
_CALL_ID = re.compile(r'\{"id":"(?:[^"\\]|\\.)*",')


@dataclass(frozen=True)
class RunPair:
    baseline: Results
    candidate: Results
    episodes: int

    @cached_property
    def matches(self) -> list[Match]:
        """The requests that both were sent, whatever became of them."""
        exports = (
            Run(results.folder.path).requests(ExportedRequest.__struct_fields__)
            for results in (self.baseline, self.candidate)
        )
        before, after = (
            {(row.episode, row.turn): row for row in msgspec.convert(export.to_pylist(), list[ExportedRequest])}
            for export in exports
        )
        return [(row, after[key]) for key, row in before.items() if key in after]


def answered(matches: Sequence[Match]) -> list[Match]:
    return [match for match in matches if all(row.status == "ok" for row in match)]


def whole_reply(row: ExportedRequest) -> tuple[float, float] | None:
    return (row.output_tokens, row.e2e_ms) if row.output_tokens and row.e2e_ms else None


def decoding(row: ExportedRequest) -> tuple[float, float] | None:
    return (row.output_tokens - 1, (row.output_tokens - 1) * row.tpot_ms) if row.tpot_ms and row.output_tokens else None


def speed_up(matches: Sequence[Match], work: Work) -> Estimate | None:
    """The candidate's tokens a second over the baseline's, so that a shorter reply is no gain."""
    rows = []
    for before, after in answered(matches):
        if (old := work(before)) and (new := work(after)):
            if "chunks" in (before.token_source, after.token_source):
                # A chunk of a speculating server holds several tokens, but the same text is the same work.
                old, new = (_characters(before), old[1]), (_characters(after), new[1])
            rows.append((before.sample, (*old, *new)))
    if not rows:
        return None
    table, signs = np.array([amounts for _, amounts in rows], float), np.array([-1, 1, 1, -1])
    sums = table.sum(axis=0)
    # The turns and repeats of one prompt are one draw, not several.
    error = clustered(table / sums @ signs, np.array([prompt for prompt, _ in rows]), in_time=False)
    return _around(float(np.log(sums) @ signs), error).mapped(math.exp)


def _around(value: float, error: Error | None) -> Estimate:
    return error.around(value) if error and error.freedom + 1 >= _FEWEST_PROMPTS else Estimate(value)


def over_repeats(pairs: Sequence[RunPair], work: Work) -> Estimate | None:
    """Drawing prompts anew misses what differs from run to run, so the spread of the repeats may widen it."""
    pooled = speed_up([match for pair in pairs for match in pair.matches], work)
    each = [estimate.value for pair in pairs if (estimate := speed_up(pair.matches, work))]
    if not pooled or len(each) < 2:
        return pooled
    logs, value = of_repeats(np.log(each).tolist()), pooled.value
    factor = max(math.exp(logs.high - logs.value), pooled.high / value if pooled.has_interval else 1)
    return Estimate(value, value / factor, value * factor)


def changed_outputs(matches: Sequence[Match]) -> Changed:
    """Later turns are left out: after a changed reply they were asked something else."""
    first = [(before, after) for before, after in answered(matches) if before.turn == 0]
    return Changed(len(first), sum(_output(before) != _output(after) for before, after in first))


def scores(matches: Sequence[Match]) -> ScoreChange | None:
    rows = [
        (old.sample, old.score, new.score) for old, new in matches if old.score is not None and new.score is not None
    ]
    if not rows:
        return None
    prompts, before, after = np.array(rows).T
    change = _around(float((after - before).mean()), of_paired(after - before, prompts))
    return ScoreChange(len(rows), float(before.mean()), float(after.mean()), change)


def _output(row: ExportedRequest) -> tuple[str, str, str]:
    return row.text, row.reasoning, _CALL_ID.sub("{", row.tool_calls or "")


def _characters(row: ExportedRequest) -> int:
    return max(1, len(row.text or "") + len(row.reasoning or ""))
