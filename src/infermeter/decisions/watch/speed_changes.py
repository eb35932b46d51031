"""The three ways in which a speed changes: in a step, by a creep, or for some probes only."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infermeter.analysis.columns import Floats
from infermeter.decisions.watch.changes import (
    DAY_S,
    FEWEST_AFTER,
    USUAL_PROBES,
    LevelShift,
    lasting_change,
    slowness_of,
)
from infermeter.decisions.watch.trouble import trouble_since

_LEAST_CREEP = math.log(1.3)
_SLOW = math.log(2)
# The fewest probes that give a level.
_ENOUGH = 12


@dataclass(frozen=True)
class Drift(LevelShift):
    """`before` and `after` are a day's medians. Most of the way was gone by the probe `reached`."""

    reached: int


@dataclass(frozen=True)
class Stalls(LevelShift):
    """A `share` of the probes are at `after`, and the others still at `before`."""

    share: float


def speed_change(
    times: Floats, values: Floats, start: float = 0, *, higher_is_better: bool = False
) -> LevelShift | None:
    """One that came about, or went on, after the time `start`."""
    slowness = slowness_of(values, higher_is_better)
    if stalls := _stalls(times, values, slowness, start):
        return stalls
    step = lasting_change(times, values, higher_is_better=higher_is_better)
    creep = _creep(times, values, slowness, step.index if step and _is_sudden(step, times, values) else 0)
    if creep and times[creep.reached] >= start:
        return creep
    return step if step and times[step.index] >= start else None


def _is_sudden(step: LevelShift, times: Floats, values: Floats) -> bool:
    """The probes on its two sides differ by most of it, and by more than those of a day earlier did."""
    size, jumps = math.log(step.after / step.before), []
    for index in (step.index, int(np.searchsorted(times, times[step.index] - DAY_S))):
        before, after = values[:index][-_ENOUGH:], values[index:][:_ENOUGH]
        jumps.append(np.sign(size) * math.log(np.median(after) / np.median(before)) if index else 0)
    usual = max(0, jumps[1]) if times[step.index] - times[max(0, step.index - 2 * _ENOUGH)] <= DAY_S else 0
    return bool(jumps[0] - usual > max(abs(size) / 2, _LEAST_CREEP))


def _creep(times: Floats, values: Floats, slowness: Floats, first: int) -> Drift | None:
    """Whole days are held against each other by their quickest quarter, which no rush reaches."""
    if len(times) - first < 3 * _ENOUGH:
        return None
    length = DAY_S * max(1, round(_ENOUGH * np.median(np.diff(times)) / DAY_S))
    edges = np.searchsorted(times, np.arange(times[-1], times[first], -length)[::-1], side="right").tolist()
    days = [slice(*span) for span in itertools.pairwise(edges) if span[1] - span[0] >= _ENOUGH / 2]
    if len(days) < 3 or days[-1].stop < len(times):
        return None
    levels = np.array([np.quantile(slowness[day], 0.25) for day in days])
    scatter = np.median(np.abs(np.diff(slowness[first:])))
    error = 1.5 * scatter * math.sqrt(sum(1 / len(times[day]) for day in (days[0], days[-1])))
    if abs(moved := levels[-1] - levels[0]) < max(_LEAST_CREEP, 5 * error):
        return None
    gone = (levels - levels[0]) / moved
    fell_back = np.maximum.accumulate(gone) - gone
    if not (np.abs(gone - 0.5) < 0.3).any() or fell_back.max() > 0.3:
        return None
    began, reached = days[np.flatnonzero(gone < 0.1)[-1]], days[int(np.argmax(gone > 0.9))]
    before, after = (float(np.median(values[day])) for day in (began, days[-1]))
    return Drift((began.start + began.stop) // 2, before, after, reached.stop - 1)


def _stalls(times: Floats, values: Floats, slowness: Floats, start: float) -> Stalls | None:
    """A probe stalls if it is far slower than those around it. In a rush or after a step, they are all slow."""
    if len(times) < 2 * USUAL_PROBES:
        return None
    floors = sliding_window_view(np.append(slowness, [np.inf] * (FEWEST_AFTER - 1)), FEWEST_AFTER).min(axis=1)
    around = sliding_window_view(np.append([-np.inf] * (FEWEST_AFTER - 1), floors), FEWEST_AFTER).max(axis=1)
    is_slow = slowness - around > _SLOW
    usual = float(np.clip(1.5 * is_slow[: max(USUAL_PROBES, len(times) // 3)].mean(), 0.05, 0.9))
    index = trouble_since(is_slow * 1.0, np.ones(len(times)), usual=usual, least=0.15, fewest=8, chance=2e-6)
    if index is None or times[index] < start:
        return None
    # Several stalls in a row hide each other.
    slow = is_slow[index:] | (slowness[index:] > np.median(slowness[index:][is_slow[index:]]) - _SLOW / 2)
    if slow.all():
        return None
    before, after = (float(np.median(values[index:][mask])) for mask in (~slow, slow))
    return Stalls(index, before, after, float(slow.mean()))
