"""A probe to make, and what it showed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from infermeter.analysis import limits
from infermeter.analysis.columns import Columns, Floats, known
from infermeter.analysis.task_times import TaskTimes
from infermeter.model.finding import Finding
from infermeter.model.summary import MOST_FAILED_SHARE
from infermeter.model.verdict import Result, judge
from infermeter.spec.slo import PercentileLimit
from infermeter.studies.capacity.backlog import LEAST_UNEVEN, Backlog, in_flight, unevenness
from infermeter.studies.capacity.bursts import top_burst

# Latencies count as multiples of their limit, up to this one. A failed request counts as this too.
_FAR_OVER = 2.0
# A probe stops once it has this many times the slow requests that its whole length allows, or this
# share of its length more.
_STOP_FACTOR, _STOP_SHARE = 3, 0.1
_FEWEST_TO_STOP = 10


@dataclass(frozen=True)
class Trial:
    """A probe to make: `requests` episodes at `load`, which should take about `duration_s`."""

    load: float
    # Whether `load` is a rate. If not, it is a concurrency.
    open_loop: bool
    requests: int
    duration_s: float | None = None
    # When to give up on replies that are still missing.
    time_left_s: float = math.inf

    def most_over(self, limit: PercentileLimit) -> int:
        """The requests over this limit after which the rest need not be sent."""
        return self.most_misses(float(1 - limit.percentile))

    def most_misses(self, allowed: float) -> int:
        """The same, for any kind of miss of which this share is allowed."""
        return max(_FEWEST_TO_STOP, math.ceil(self.requests * min(_STOP_FACTOR * allowed, allowed + _STOP_SHARE)))


class Failures(NamedTuple):
    """Requests that went unanswered, all that were sent, and the share that may."""

    failed: int = 0
    sent: int = 0
    most_share: float = MOST_FAILED_SHARE

    @property
    def allowed(self) -> float:
        return self.most_share * self.sent

    @classmethod
    def of_all(cls, readings: Sequence["ProbeResult"]) -> Self:
        failed, sent, shares = zip(*(reading.failures for reading in readings), strict=True)
        return cls(sum(failed), sum(sent), shares[-1])


@dataclass(frozen=True, eq=False)
class ProbeResult:
    """What one probe showed."""

    trial: Trial
    episodes: int
    seconds: float
    # The median time of a reply, or of a whole episode that has more to it.
    reply_s: float | None
    verdict: Result
    # For each limit, the requests' latencies as multiples of it, in the order in which they were due.
    ratios: dict[PercentileLimit, Floats]
    backlog: Backlog
    # The requests in a burst of crowding.
    crowd: float
    unevenness: float
    # Whether the client, not the server, decided the outcome.
    client_limited: bool
    # Whether it failed a gate on watts, which more load would fail too.
    over_power: bool = False
    # Whether it missed a check that is not on single requests: by an outage, or on chunks.
    missed_other: bool = False
    failures: Failures = field(default_factory=Failures)
    # Why its figures say nothing of the limits, if they do not.
    doubt: Finding | None = None
    # Episodes a second without the ramp-up and the drain, if it had a steady part.
    sustained_per_s: float | None = None
    # The fewest episodes that would have enough gaps between chunks for a limit on them.
    episodes_for_gaps: int = 0

    @classmethod
    def of(cls, columns: Columns, slo: Sequence[PercentileLimit], trial: Trial, trace_rows: int | None = None) -> Self:
        """`trace_rows` is the length of the trace that it replayed at its own times, if it did."""
        order = np.argsort(columns["due_ns"], kind="stable")
        values = {limit: known(limits.judged_values(columns, limit)[order]) for limit in slo}
        ratios = {limit: np.minimum(limits.in_multiples(values[limit], limit), _FAR_OVER) for limit in slo}
        checks = [limits.check_values(values[limit], limit) for limit in slo]
        replies, result = columns.of_ok("e2e_ms"), judge(checks).result
        if columns["before_ns"].any() or columns["turn"].any():  # A probe's length is counted in episodes.
            tasks = TaskTimes.of(columns, columns.failed)
            replies = tasks.ms[tasks.ended & ~tasks.failed]
        if trace_rows and trial.requests >= trace_rows:
            backlog = Backlog.of_replays(columns, trace_rows, trial.requests // trace_rows, trace_rows / trial.load)
        else:
            backlog = Backlog.of(columns, trial.load) if trial.open_loop else Backlog("level", firm=True)
        return cls(
            trial,
            len(np.unique(columns["episode"])),
            columns.duration_s,
            float(np.median(replies)) / 1e3 if len(replies) else None,
            result,
            ratios,
            backlog,
            top_burst(in_flight(columns)) if trial.open_loop else trial.load / 2,
            LEAST_UNEVEN if trace_rows else unevenness(columns, trial.open_loop),
            _client_limited(columns, slo, failed=result == "fail" or backlog.trend == "growing"),
        )

    @property
    def noise(self) -> float:
        """The share by which chance may have made this load act as a lighter or a heavier one."""
        # Rarer bursts decide a higher percentile.
        nines = max(1.0, *(-math.log10(1 - limit.percentile) for limit in self.ratios))
        return nines * self.unevenness / math.sqrt(max(1, self.episodes))


def _client_limited(columns: Columns, slo: Sequence[PercentileLimit], failed: bool) -> bool:
    """Whether the client fell behind for good, or its own delays are what missed the limits."""
    if columns.where("error", "client_limit").any():
        return True
    lag_ms = np.nan_to_num(columns.client_lag_ms)
    late = lag_ms[np.argsort(columns["due_ns"])][-max(1, len(columns) // 10) :]
    if len(late) and np.median(late) > max(50, 0.02 * columns.duration_s * 1e3):
        return True
    if not failed:
        return False
    checks = {limit: limits.check_values(known(limits.judged_values(columns, limit)), limit) for limit in slo}
    missed = [limit for limit, check in checks.items() if check.result == "fail"]
    return bool(missed) and all(limits.missed_by_the_client(columns, limit) for limit in missed)
