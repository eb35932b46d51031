"""What all the probes at one load show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from infermeter.model.verdict import Result
from infermeter.studies.capacity.bursts import at_percentile, firmly_over, firmly_under
from infermeter.studies.capacity.reading import Failures, ProbeResult

# Noisier probes than this can be one burst from end to end.
_FIRM_NOISE = 0.025
# Fewer failures than this leave a load unproven. The root of a count has a standard error of a half.
_FEWEST_FAILURES, _FIRM_FAILURES = 3, 1.5
_NO_CHANCE = 0.001


@dataclass(frozen=True, eq=False)
class Evidence:
    load: float
    readings: tuple[ProbeResult, ...]
    result: Result
    firm: bool
    # How far over (up to 1) or under (down to -1) the load looks. Zero is the edge of capacity.
    margin: float

    @classmethod
    def of(cls, readings: Sequence[ProbeResult], least_sent: int = 0) -> Self:
        """With fewer requests than `least_sent`, it cannot pass."""
        last = readings[-1]
        sound = _sound(readings)
        pooled = {limit: np.concatenate([reading.ratios[limit] for reading in sound]) for limit in last.ratios}
        measured = [(values, limit.percentile) for limit, values in pooled.items() if len(values)]
        margin = max((at_percentile(*tail) - 1 for tail in measured), default=0.0)
        backlog, load = last.backlog, last.trial.load
        if last.client_limited:
            return cls(load, tuple(readings), "fail", sum(r.client_limited for r in readings) > 1, 1.0)
        if last.over_power:
            return cls(load, tuple(readings), "fail", True, 1.0)
        failures = Failures.of_all(sound)
        failed, allowed = failures.failed, failures.allowed
        if last.missed_other or failed > max(allowed, _FEWEST_FAILURES - 1):
            firm = math.sqrt(failed) - math.sqrt(allowed) > _FIRM_FAILURES or sum(r.missed_other for r in sound) > 1
            return cls(load, tuple(readings), "fail", firm, 1.0)
        if backlog.trend == "growing" or (margin > 0 and last.verdict == "fail"):
            long = not last.trial.open_loop or _noise(sound) <= _FIRM_NOISE
            firm = long and any(firmly_over(*tail) for tail in measured)
            growing = backlog.trend == "growing"
            return cls(load, tuple(readings), "fail", firm or (growing and backlog.firm), 1.0 if growing else margin)
        is_answered = failed <= allowed and failures.sent >= least_sent
        if margin <= 0 and last.verdict == "pass" and backlog.trend == "level" and is_answered:
            firm = backlog.firm and all(firmly_under(*tail, last.crowd) for tail in measured)
            return cls(load, tuple(readings), "pass", firm, margin)
        return cls(load, tuple(readings), "unproven", False, margin if backlog.trend == "level" else max(margin, -0.1))

    @property
    def last(self) -> ProbeResult:
        return self.readings[-1]

    @property
    def sound(self) -> list[ProbeResult]:
        return _sound(self.readings)

    @property
    def episodes(self) -> int:
        return sum(reading.episodes for reading in self.readings)

    @property
    def noise(self) -> float:
        return self.last.noise * math.sqrt(self.last.episodes / max(1, self.episodes))


def not_from_load(readings: Sequence[ProbeResult]) -> list[ProbeResult]:
    """Without the probes whose failures plainly came from their load: by a queue, or by more users than are let in.

    A rate that is refused with no queue stays in. Its bursts are refused at lower rates too, only less often.
    """
    kept: list[ProbeResult] = []
    for probe in sorted(readings, key=lambda reading: reading.trial.load):
        lighter = [other for other in kept if other.trial.load < probe.trial.load]
        turned_away = not probe.trial.open_loop and _chance_of_failures(probe, lighter) < _NO_CHANCE
        if not (probe.backlog.trend == "growing" or probe.client_limited or turned_away):
            kept.append(probe)
    return kept


def _chance_of_failures(reading: ProbeResult, others: Sequence[ProbeResult]) -> float:
    """At most the chance that it had so many of all the failures, if the load made no difference (Chernoff's bound)."""
    failed, sent, _ = reading.failures
    all_failed, all_sent, _ = Failures.of_all([reading, *others])
    if failed * all_sent <= all_failed * sent:
        return 1.0
    parts = ((failed, sent), (all_failed - failed, all_sent - sent))
    return math.exp(sum(count * math.log(all_failed * of / all_sent / count) for count, of in parts if count))


def _sound(readings: Sequence[ProbeResult]) -> list[ProbeResult]:
    """A stall in the client says nothing about the server, once a later probe has gone without one."""
    return [reading for reading in readings if readings[-1].client_limited or not reading.client_limited]


def _noise(readings: Sequence[ProbeResult]) -> float:
    return readings[-1].unevenness / math.sqrt(max(1, sum(reading.episodes for reading in readings)))
