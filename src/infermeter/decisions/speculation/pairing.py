"""What drafts changed between two runs of the same prompts. Speed and score have the intervals of `compare`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from infermeter.decisions.figures import FIGURES, Figure, quality_of
from infermeter.decisions.pairs import Pair
from infermeter.decisions.runs import Entry, Measured
from infermeter.model import metrics
from infermeter.model.figures import Estimate, Part
from infermeter.runner.results import Run

WHOLE_REPLY, DECODING = (FIGURES[metric.figure("mean")] for metric in (metrics.E2E, metrics.TPOT))


class ExportedRequest(msgspec.Struct):
    """A request, as the export has it."""

    episode: int
    turn: int
    status: str
    text: str
    reasoning: str
    tool_calls: str | None


class Changed(Part):
    compared: int
    changed: int


class ScoreChange(Part):
    graded: int
    baseline: float
    candidate: float
    change: Estimate


Match = tuple[ExportedRequest, ExportedRequest]
# A tool call has an id of its own each time. Quotes inside its arguments are escaped, so they never match.
_CALL_ID = re.compile(r'\{"id":"(?:[^"\\]|\\.)*",')


@dataclass(frozen=True)
class RunPair:
    baseline: Measured
    candidate: Measured
    episodes: int

    @cached_property
    def matches(self) -> list[Match]:
        """The requests that both were sent, whatever became of them."""
        exports = (
            Run(run.folder.path).requests(ExportedRequest.__struct_fields__) for run in (self.baseline, self.candidate)
        )
        before, after = (
            {(row.episode, row.turn): row for row in msgspec.convert(export.to_pylist(), list[ExportedRequest])}
            for export in exports
        )
        return [(row, after[key]) for key, row in before.items() if key in after]


def answered(matches: Sequence[Match]) -> list[Match]:
    return [match for match in matches if all(row.status == "ok" for row in match)]


def joined(rounds: Sequence[RunPair]) -> Pair:
    baseline, candidate = [each.baseline for each in rounds], [each.candidate for each in rounds]
    return Pair(Entry("the baseline", baseline), Entry("the candidate", candidate))


def speed_up(pair: Pair, figure: Figure) -> Estimate | None:
    """The candidate's tokens a second over the baseline's, so that a shorter reply is no gain."""
    if not ((difference := pair.difference(figure)) and difference.is_ratio):
        return None
    gain = math.log(pair.work.reply_length if figure.grows_with_length else 1) - difference.size
    return (difference.error.around(gain) if difference.error else Estimate(gain)).mapped(math.exp)


def changed_outputs(matches: Sequence[Match]) -> Changed:
    """Later turns are left out: after a changed reply they were asked something else."""
    first = [(before, after) for before, after in answered(matches) if before.turn == 0]
    return Changed(len(first), sum(_output(before) != _output(after) for before, after in first))


def scores(pair: Pair) -> ScoreChange | None:
    if not ((figure := quality_of(pair.a.summary)) and (difference := pair.difference(figure))):
        return None
    graded = min(int(np.count_nonzero(~np.isnan(rows[figure.column]))) for rows in pair.rows)
    return ScoreChange(graded, difference.a, difference.b, difference.absolute())


def _output(row: ExportedRequest) -> tuple[str, str, str]:
    return row.text, row.reasoning, _CALL_ID.sub("{", row.tool_calls or "")
