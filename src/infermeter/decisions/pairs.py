"""The difference between two systems in a figure, on equal work."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from infermeter.analysis.columns import Floats
from infermeter.analysis.findings.tokens import EQUAL_WORK
from infermeter.analysis.statistics.errors import (
    Error,
    Ints,
    between_repeats,
    by_cluster,
    clustered,
    with_disagreements,
)
from infermeter.analysis.statistics.skew import FEWEST
from infermeter.analysis.statistics.student import critical
from infermeter.decisions import noise, setups
from infermeter.decisions.estimates import WIDEST_LOG, clusters_of, error_of, floor_of, logs_of, widest
from infermeter.decisions.figures import Figure, Value
from infermeter.decisions.memoized import memoized
from infermeter.decisions.rows import Rows
from infermeter.decisions.runs import QUEUED, Entry, Measured
from infermeter.decisions.work import Work
from infermeter.model import metrics
from infermeter.model.cache_check import is_sooner
from infermeter.model.figures import Estimate
from infermeter.model.finding import Doubt
from infermeter.model.metric import Ratio
from infermeter.model.verdict import under
from infermeter.render.text import percent
from infermeter.spec import Spec

# Near saturation, a few busy periods make all of a paired difference in time, and understate its error.
_LEFT_BY_PAIRING = 0.1
# Degrees of freedom for an error that is given, not estimated.
_KNOWN = 1000
# From so many rounds, their spread says all there is to say.
_FEWEST_ROUNDS = 4
_OF_EQUAL_WORK = (metrics.TOKEN_RATE, metrics.PER_GPU, metrics.INPUT_RATE, metrics.INPUTS_PER_GPU)


@dataclass(frozen=True)
class Difference:
    """B against A. Quality is taken on its own scale, and all else as the logarithm of the ratio."""

    figure: Figure
    a: float
    b: float
    paired: bool
    # None if there are too few observations, or a doubt could change which side is ahead.
    error: Error | None
    doubt: str | None = None

    @property
    def is_ratio(self) -> bool:
        return _is_ratio(self.figure, self.a, self.b)

    @property
    def size(self) -> float:
        return math.log(self.b / self.a) if self.is_ratio else self.b - self.a

    @property
    def is_gain(self) -> bool:
        return (self.b > self.a) == self.figure.higher_is_better

    def chance(self) -> float:
        """The p-value of the claim that they differ."""
        return self.error.chance_of(abs(self.size)) if self.error else 1.0

    def absolute(self) -> Estimate:
        if not self.error:
            return Estimate(self.b - self.a)
        margin = min(self.error.margin, WIDEST_LOG) if self.is_ratio else self.error.margin
        low, high = self.size - margin, self.size + margin
        if self.is_ratio:
            low, high = self.a * math.expm1(low), self.a * math.expm1(high)
        elif self.figure.family == "quality":
            low, high = max(low, -1), min(high, 1)
        else:
            low = max(low, -self.a)
        return Estimate(self.b - self.a, low, high)

    def relative(self) -> Estimate | None:
        return self.absolute().mapped(lambda end: end / self.a) if self.a else None


class _ClusterInfluence(NamedTuple):
    """How far each of one side's clusters moves a figure, and the error that follows."""

    clusters: Ints
    sums: Floats
    error: Error | None


class Pair:
    """Two systems, cut down to the items that both ran if they ran from the same data."""

    def __init__(self, a: Entry, b: Entry) -> None:
        self.a, self.b = a, b
        self._runs, self.rows = map(list, zip(*_with_common_items(a, b), strict=True))
        one, other = map(_items, self.rows)
        self.shared = one if np.array_equal(one, other) else np.intersect1d(one, other, assume_unique=True)
        self.unshared = len(one) + len(other) - 2 * len(self.shared)
        # Generated prompts are all alike, so leaving some out would only lose data.
        if len(self.shared) < FEWEST or (self.unshared and a.manifest.workload.kind == "generated"):
            self.shared, self.unshared = self.shared[:0], 0
        if self.unshared:
            self._runs = [[rows.where(np.isin(rows.item, self.shared)) for rows in side] for side in self._runs]
            self.rows = [Rows.joined(side) for side in self._runs]
        self._in_step = bool(len(self.shared)) and _order(self.rows[0]) == _order(self.rows[1])
        seeds = [[Spec.of(run.manifest).seed for run in entry.runs] for entry in (a, b)]
        # Each run of A has one of B with its seed, which no other run has.
        self.in_rounds = seeds[0] == seeds[1] and len(set(seeds[0])) == len(seeds[0]) > 1

    @cached_property
    def work(self) -> Work:
        return Work.of(*self.rows)

    def difference(self, figure: Figure, *, with_doubts: bool = True) -> Difference | None:
        """B's tokens are counted as A would count their text."""
        if not ((difference := self._difference(figure)) and with_doubts):
            return difference
        ahead, behind = (self.b, self.a) if difference.is_gain else (self.a, self.b)
        for entry in (ahead, behind):
            doubt = self.doubt(difference, entry)
            if doubt and under(doubt, "pass" if entry is ahead else "fail") == "unproven":
                return replace(difference, error=None, doubt=f"for {entry.name}, {doubt.why}")
        return difference

    def doubt(self, difference: Difference, entry: Entry) -> Doubt | None:
        """What makes that side's figure unreliable, beside the other's."""
        figure, other = difference.figure, self.a if entry is self.b else self.b
        if doubt := entry.doubt(figure, *self._excused):
            return doubt
        if figure.family != "quality" and _may_be_cached_by(entry, other):
            return Doubt([], "the server had just seen these prompts, and does not count cache hits")
        lead = difference.size * (1 if (entry is self.b) == figure.higher_is_better else -1)
        for share, why in self._less_work(figure, entry, other):
            leads_by_more = (
                share and difference.error and difference.is_ratio and lead - difference.error.margin > -math.log(share)
            )
            if share < EQUAL_WORK and not leads_by_more:
                return Doubt([], why)
        return None

    def _less_work(self, figure: Figure, entry: Entry, other: Entry) -> Iterator[tuple[float, str]]:
        """The share of the other's figure that it could come down to by unequal work alone, and the reason."""
        length = self.work.reply_length ** (1 if entry is self.b else -1)
        # A grader says whether a shorter reply did the task. Without one, it is less work.
        if figure.grows_with_length and not entry.summary.quality:
            yield length, f"the replies were {percent(1 - length, 0)} shorter"
        if isinstance(figure.metric, Ratio) and figure.token_power:
            yield 1 / length, f"the replies were {length:.2f} times as long, for the same prompts to read"
        if isinstance(figure.metric, Ratio) and figure.metric.bottom == "tasks":
            answered, rivals = (float(np.nansum(side.rows["answered"])) / len(side.rows) for side in (entry, other))
            yield answered / rivals if rivals else 1, "fewer requests were answered"

    @cached_property
    def _excused(self) -> list[str]:
        """The findings that both sides have alike, so that neither gains by them."""
        alike = {
            "no_steady_part": 1,
            "queue_growing": 1,
            "output_length": self.work.reply_length,
            "input_length": self.work.prompt_length,
        }
        shared = [kind for kind in alike if self.a.has(kind) and self.b.has(kind)]
        fair = [kind for kind in shared if EQUAL_WORK < alike[kind] < 1 / EQUAL_WORK]
        return fair + ["queue_unsettled"] * (self.a.has(*QUEUED) and self.b.has(*QUEUED))

    @memoized
    def _difference(self, figure: Figure) -> Difference | None:
        a, b = self.a.value(figure, self.rows[0], self.b), self.b.value(figure, self.rows[1], self.a)
        if not (a and b) or (self.unshared and figure.metric in _OF_EQUAL_WORK):
            return None
        error = self._error(figure, a, b) if min(a.count, b.count) >= FEWEST else None
        if error and _is_ratio(figure, a.value, b.value):
            error = self._with_noise(figure, error)
        if error and (floor := floor_of(figure)) and (other := self.difference(floor, with_doubts=False)):
            error = widest([error, other.error])
        if error and figure.is_graded:
            error = self._with_open_answers(figure, a.value, b.value, error)
        size = self.work.token_size**figure.token_power if figure.token_power else 1
        return Difference(figure, a.value, b.value * size, self._is_paired(figure), error)

    def _with_open_answers(self, figure: Figure, a: float, b: float, error: Error) -> Error:
        """The margin grows by as much of a difference as answers with no grade could explain, or could hide."""
        (a_least, a_most), (b_least, b_most) = self.a.at_its_ends(figure, a), self.b.at_its_ends(figure, b)
        for_a, for_b = a_most - a + b - b_least, b_most - b + a - a_least
        unknown = for_a if b - a > error.margin else for_b if a - b > error.margin else max(for_a, for_b)
        return Error(error.size + unknown / critical(error.freedom), error.freedom)

    def _with_noise(self, figure: Figure, within: Error) -> Error:
        """The more repeats there are, the more their own spread takes the place of the usual one."""
        repeats = [logs_of(figure, side) for side in self._runs]
        if self.in_rounds and all(len(repeat) == len(self.a.runs) for repeat in repeats):
            repeats = [[b - a for a, b in zip(*repeats, strict=True)]]
        between = between_repeats(*repeats) if all(repeats) and not self._by_rounds(figure) else None
        freedom = len(self.a.runs) - 1 if self.in_rounds else between.freedom if between else 0
        usual = Error(noise.between_runs(figure, self.a, self.b) / math.sqrt(1 + freedom), _KNOWN)
        # A queue that keeps growing has no mean to be unsure of.
        if self.a.is_overloaded != self.b.is_overloaded and figure.metric.unit == "ms":
            return between.joined(usual) if between else usual
        return max((error.joined(usual) for error in (within, between) if error), key=lambda error: error.margin)

    def _error(self, figure: Figure, a: Value, b: Value) -> Error | None:
        ratio = _is_ratio(figure, a.value, b.value)
        if self._by_rounds(figure):
            pulls = [side.influence / side.value if ratio else side.influence for side in (a, b)]
            rounds = [np.full(len(rows), index) for side in self._runs for index, rows in enumerate(side)]
            error = clustered(np.concatenate([-pulls[0], pulls[1]]), np.concatenate(rounds), in_time=False)
        else:
            error = self._clustered(
                _influence(self.rows[0], figure, ratio), _influence(self.rows[1], figure, ratio), figure
            )
        if not (error and figure.is_share):
            return error
        items = min(map(_cluster_count, self.rows))
        return with_disagreements(error, items if figure.is_graded else a.count)

    def _by_rounds(self, figure: Figure) -> bool:
        return self.in_rounds and figure.in_time and len(self.a.runs) >= _FEWEST_ROUNDS

    def _clustered(self, a: _ClusterInfluence, b: _ClusterInfluence, figure: Figure) -> Error | None:
        apart, timed = a.error and b.error and a.error.joined(b.error), figure.in_time
        if not (apart and self._is_paired(figure)):
            return apart
        if np.array_equal(a.clusters, b.clusters):
            paired = error_of(b.sums - a.sums, None, figure, self.rows[0])
        else:
            paired = error_of(np.append(-a.sums, b.sums), np.append(a.clusters, b.clusters), figure, self.rows[0])
        return paired.joined(Error(_LEFT_BY_PAIRING * apart.size, _KNOWN)) if paired and timed else paired

    def _is_paired(self, figure: Figure) -> bool:
        return self._in_step or self._by_rounds(figure) if figure.in_time else bool(len(self.shared))


def _with_common_items(a: Entry, b: Entry) -> list[tuple[list[Rows], Rows]]:
    """Each side's rows, by run and joined, numbered so that equal items are the same question in any two runs."""
    firsts: list[Measured] = []

    def source_of(run: Measured) -> int:
        source = next((n for n, first in enumerate(firsts) if setups.same_items(first, run)), len(firsts))
        if source == len(firsts):
            firsts.append(run)
        return source

    return [_numbered(entry, *map(source_of, entry.runs)) for entry in (a, b)]


@memoized
def _numbered(entry: Entry, *sources: int) -> tuple[list[Rows], Rows]:
    each = [run.rows for run in entry.runs]
    if not any(sources):
        return each, entry.rows
    each = [
        replace(rows, item=_apart(rows.item, source), cluster=_apart(rows.cluster, source))
        for rows, source in zip(each, sources, strict=True)
    ]
    return each, Rows.joined(each)


@memoized
def _items(rows: Rows) -> Ints:
    return np.unique(rows.item)


@memoized
def _order(rows: Rows) -> bytes:
    return bytes(rows.item[np.diff(rows.episode, prepend=-1) != 0].data)


@memoized
def _cluster_count(rows: Rows) -> int:
    return len(np.unique(rows.cluster))


@memoized
def _influence(rows: Rows, figure: Figure, as_ratio: bool) -> _ClusterInfluence:
    value, clusters = figure.of(rows), clusters_of(rows, figure)
    assert value
    sums = by_cluster(value.influence / value.value if as_ratio else value.influence, clusters)
    return _ClusterInfluence(np.unique(clusters), sums, error_of(sums, None, figure, rows))


def _apart(numbers: Ints, source: int) -> Ints:
    return numbers ^ (source << 40)


def _may_be_cached_by(later: Entry, earlier: Entry) -> bool:
    """Whether it sent the other's exact prompts to the same server and waited less, and nothing rules a cache out."""
    manifest, now, before = later.manifest, later.summary.waits_ms, earlier.summary.waits_ms
    checks = manifest.outcome.cache_checks
    if later.summary.cached_tokens is not None or (checks and all(check.clears_the_run for check in checks)):
        return False
    if not (now and before and is_sooner(now.mean / 1e3, before.mean / 1e3)):
        return False
    is_exact = manifest.may_repeat(earlier.manifest) and not Spec.of(manifest).vary_starts
    return is_exact and manifest.server.model == earlier.manifest.server.model


def _is_ratio(figure: Figure, a: float, b: float) -> bool:
    return figure.family != "quality" and a > 0 and b > 0
