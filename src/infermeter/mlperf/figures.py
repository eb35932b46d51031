"""The figures of a performance run, as LoadGen defines them. Times count from when a query was scheduled."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

import numpy as np

from infermeter.analysis.statistics.errors import Ints
from infermeter.analysis.statistics.percentiles import rank, requests_needed
from infermeter.mlperf.rules import OFFLINE, OPEN_LOOP, SINGLE_STREAM_PERCENTILE

PERCENTILES = {f"p{written}": Fraction(written) / 100 for written in ("50", "90", "95", "97", "99", "99.9")}


@dataclass(frozen=True)
class Latencies:
    """One of e2e, TTFT and TPOT. A log has only its statistics; our own records have every value."""

    count: int
    # min, mean, max and each of PERCENTILES, in nanoseconds.
    statistics: Mapping[str, int]
    ascending: Ints | None = None

    @classmethod
    def of(cls, values: Ints) -> "Latencies":
        ordered = np.sort(values)
        ranks = {"min": 0, **{name: rank(len(values), p) for name, p in PERCENTILES.items()}, "max": -1}
        statistics = {name: int(ordered[index]) for name, index in ranks.items()}
        return cls(len(values), statistics | {"mean": sum(ordered.tolist()) // len(values)}, ordered)

    def over(self, limit_ns: float) -> tuple[int, int]:
        """The fewest and the most queries that can have been above the limit."""
        if self.ascending is not None:
            return (exact := int((self.ascending > limit_ns).sum())), exact
        ranks = {name: rank(self.count, p) for name, p in PERCENTILES.items()} | {"max": self.count - 1}
        known = [(index, self.statistics[name] > limit_ns) for name, index in ranks.items()]
        fewest = max((self.count - index for index, above in known if above), default=0)
        return fewest, min((self.count - index - 1 for index, above in known if not above), default=self.count)

    def early_stopping_estimate(self) -> int | None:
        """A bound on p90 that holds with 99% confidence, if every value is known and there are enough."""
        if self.ascending is None or self.count < requests_needed(1, SINGLE_STREAM_PERCENTILE):
            return None
        needed = partial(requests_needed, percentile=SINGLE_STREAM_PERCENTILE)
        most_over = bisect.bisect_right(range(self.count), self.count, lo=1, key=needed) - 1
        return int(self.ascending[self.count - most_over])


@dataclass(frozen=True)
class Figures:
    queries: int
    # What the minimum duration is held against: Offline's longest latency, or when the last query was due.
    duration_s: float
    samples_per_s: float | None
    tokens_per_s: float | None
    scheduled_per_s: float | None = None
    latencies: Mapping[str, Latencies] = field(default_factory=dict)
    # LoadGen's own early-stopping test of each metric that passed it, with the limit in ns that it used.
    attested: Mapping[str, float] = field(default_factory=dict)


def measure(scenario: str, due_ns: Ints, e2e_ns: Ints, ttft_ns: Ints | None, tokens: Ints | None) -> Figures:
    """From each query, in the order of issue. There is at least one."""
    count, total = len(due_ns), None if tokens is None else int(tokens.sum())
    latencies = {"e2e": Latencies.of(e2e_ns)}
    if ttft_ns is not None and scenario != OFFLINE:
        latencies["ttft"] = Latencies.of(ttft_ns)
        if tokens is not None and (several := tokens > 1).any():
            latencies["tpot"] = Latencies.of((e2e_ns - ttft_ns)[several] // (tokens[several] - 1))
    if scenario == OFFLINE:
        seconds = int(e2e_ns.max()) / 1e9
        return Figures(count, seconds, _per(count, seconds), _per(total, seconds), None, latencies)
    last_due = int(due_ns[-1]) / 1e9
    # Until the query that was issued last has ended, even if others go on.
    last_done = last_due + int(e2e_ns[-1]) / 1e9
    if scenario not in OPEN_LOOP:
        return Figures(count, last_due, _per(count - 1, last_due), _per(total, last_done), None, latencies)
    rates = _per(count - 1, last_done), _per(total, last_done), _per(count - 1, last_due)
    return Figures(count, last_due, *rates, latencies)


def _per(amount: int | None, seconds: float) -> float | None:
    return amount / seconds if amount and seconds else None
