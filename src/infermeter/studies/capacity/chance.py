"""Pools all the probes into the range in which chance leaves the capacity.

Near the capacity, the log odds of a slow request rise with the logarithm of the load, at a slope that is not known. A
probe of n requests meets a lucky or an unlucky stretch, so it acts as a load that is off by a share in proportion to
1/sqrt(n). Each capacity and slope is weighed by how well it explains what every probe saw.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from infermeter.analysis.columns import Floats
from infermeter.studies.capacity.backlog import LEVEL
from infermeter.studies.capacity.reading import ProbeResult

# The chance that is left beyond each end of the range.
_BEYOND = 0.01
# The capacities that are weighed, as logarithms of their ratio to the edge. They lie closest together near it.
_PLACES = 0.004 * np.sinh(np.linspace(-6.5, 6.5, 201, dtype=np.float32))
_SLOPES = np.geomspace(0.7, 1500, 10, dtype=np.float32)[:, None, None]
# Kinds of server, as (times the usual noise, lean, chance beforehand). One that leans is flattered by a short probe,
# which starts on an empty queue: by so many times its noise, over the cube root of its length.
_KINDS = ((0.7, 0, 0.35), (1, 0, 0.3), (1, 8, 0.25), (2, 4, 0.1))
# Beyond these log odds the line bends, so a probe says only that it was beyond them.
_LOWEST, _HIGHEST = -2.2, 2.2
# Stopping a hopeless probe early may leave its odds too high by this much.
_CUT_SHORT = 0.7
_FEWEST_SLOW = 3
# The chances that a probe is on the line; that it is only on the right side; and that it met a stall, and says nothing.
_ON_LINE, _ON_SIDE, _ASTRAY = 0.85, 0.14, 0.01
_LOGISTIC = math.sqrt(3) / math.pi


class ProbeOdds(NamedTuple):
    load: float
    episodes: int
    noise: float
    # The log odds of a slow request, less those that the limit allows; and their error from counting alone.
    odds: float
    error: float
    # -1 if the odds were at most that, 1 if they were at least that, and 0 if they were measured.
    bound: int

    @classmethod
    def of(cls, reading: ProbeResult) -> Self:
        """By the limit that is nearest to being missed."""
        counts = [(int((r > 1).sum()), len(r), float(1 - x.percentile)) for x, r in reading.ratios.items() if len(r)]
        slow, count, allowed = max(counts, key=lambda each: (each[0] / each[1] / each[2], -each[2]))
        odds = math.log((slow + 0.5) / (count - slow + 0.5) * (1 - allowed) / allowed)
        bound = -1 if odds < _LOWEST or slow < _FEWEST_SLOW else 1 if odds > _HIGHEST else 0
        if reading.episodes < reading.trial.requests and odds > _CUT_SHORT and bound >= 0:
            odds, bound = odds - _CUT_SHORT, 1
        # What was still waiting at the end was never carried.
        carried = reading.trial.load / (1 + (max(0, reading.backlog.queued) if odds < 0 else 0))
        error = min(1, 1 / math.sqrt(count * allowed * (1 - allowed)))
        return cls(carried, reading.episodes, reading.noise, min(max(odds, _LOWEST), _HIGHEST), error, bound)

    @classmethod
    def over(cls, reading: ProbeResult) -> Self:
        """Of a load that was too much, whatever its latencies."""
        backlog = reading.backlog
        # A server that was plainly saturated has shown the most that it can carry.
        load = backlog.served_per_s * (1 + LEVEL) if backlog.firm and backlog.served_per_s else math.inf
        noise = reading.unevenness / math.sqrt(max(1, reading.episodes))
        return cls(min(load, reading.trial.load), reading.episodes, noise, 0, 0, 1)


class Range(NamedTuple):
    low: float
    middle: float
    high: float


def plausible(probe_odds: Sequence[ProbeOdds], edge: float) -> Range:
    """The capacities that could well have given these odds. `edge` is a guess."""
    logs = np.array([math.log(chance) + _log_chance(probe_odds, edge, scale, lean) for scale, lean, chance in _KINDS])
    weights = np.exp(logs - logs.max()).sum(axis=(0, 1)) * np.gradient(_PLACES)
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    return Range(*(edge * np.exp(np.interp([_BEYOND, 0.5, 1 - _BEYOND], below, _PLACES))).tolist())


def _log_chance(probe_odds: Sequence[ProbeOdds], edge: float, scale: float, lean: float) -> Floats:
    """For each slope and capacity."""
    loads, episodes, noises, odds, errors, bounds = np.array(probe_odds, dtype=np.float32).reshape(-1, 6).T[:, :, None]
    flattered = lean * noises / np.cbrt(episodes.clip(1)) * (errors > 0)
    expected = _SLOPES * (np.log(loads / edge) - _PLACES - flattered)
    spread = _LOGISTIC * np.hypot(_SLOPES * scale * noises, errors)
    higher, over = _logistic((expected - odds) / spread), _logistic(expected / spread)
    on_line = np.where(bounds == 0, higher * (1 - higher) / spread, np.where(bounds > 0, higher, 1 - higher))
    # Too few slow requests to count are on neither side, unless the limit allows more.
    on_side = np.where(odds < 0, 1 - over, np.where(bounds < 0, 1, over))
    return np.asarray(np.log(_ON_LINE * on_line + (_ON_SIDE * on_side + _ASTRAY) / 2).sum(axis=1))


def _logistic(values: Floats) -> Floats:
    return np.asarray((1 + np.tanh(values / 2)) / 2)
