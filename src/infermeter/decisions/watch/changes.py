"""Tells a lasting change of speed from a spike and from the daily rush."""

import math
from dataclasses import dataclass

import numpy as np

from infermeter.analysis.columns import Floats, Mask
from infermeter.analysis.statistics.errors import Ints
from infermeter.analysis.statistics.ranking import ranks

DAY_S = 86400
FEWEST_BEFORE, FEWEST_AFTER = 10, 6
# What is usual is learnt from this long before a change, or from this many probes if they take longer.
USUAL_S, USUAL_PROBES = 7 * DAY_S, 30
_LEAST = math.log(1.2)
# What a rush may do at a time of day that was never seen.
_UNSEEN_RUSH = math.log(4)
_CHANCE = 2e-6
# No rush lasts this share of a day without a break.
_LONGEST_RUSH = 0.75


@dataclass(frozen=True)
class LevelShift:
    index: int
    before: float
    after: float


def likely_splits(strength: Floats) -> set[int]:
    """The strongest place among the last 2, 4, 8 and so on, so that an old event hides no new one."""
    starts = {max(0, len(strength) - 2**power) for power in range(len(strength).bit_length() + 1)}
    return {start + int(np.argmax(strength[start:])) for start in starts if len(strength)}


def slowness_of(values: Floats, higher_is_better: bool) -> Floats:
    """On a log scale, where more is always worse."""
    return (-1 if higher_is_better else 1) * np.log(np.maximum(values, 1e-9))


def lasting_change(
    times: Floats, values: Floats, *, higher_is_better: bool = False, wary: bool = True
) -> LevelShift | None:
    """The latest place from which the values have been unlike those of earlier days at the same time of day.

    Unless `wary`, a time of day that was never seen is taken to be like any other.
    """
    sign = -1 if higher_is_better else 1
    slowness, start, shift = slowness_of(values, higher_is_better), 0, None
    while step := _step(times, slowness, start, _UNSEEN_RUSH if wary else 0):
        start = step.index
        slowness[:start] += step.after - step.before  # The earlier days still show when the rush comes.
        shift = LevelShift(start, math.exp(sign * step.before), math.exp(sign * step.after))
    return shift


def _step(times: Floats, slowness: Floats, start: int, unseen_rush: float) -> LevelShift | None:
    if len(times) - start < FEWEST_BEFORE + FEWEST_AFTER:
        return None
    per_day = int(np.clip(round(DAY_S / np.median(np.diff(times))), 1, 24))
    slots = (times * per_day // DAY_S).astype(np.int64)
    indices = set[int]()
    for groups in (slots % per_day, np.zeros_like(slots)):
        indices |= likely_splits(_strength(slowness, groups)[start + FEWEST_BEFORE : 1 - FEWEST_AFTER])
    for index in sorted(start + FEWEST_BEFORE + index for index in indices):
        first = max(0, min(int(np.searchsorted(times, times[index] - USUAL_S)), index - USUAL_PROBES))
        step = _judged(slots[first:], per_day, slowness[first:], index - first, unseen_rush)
        if step and first + step.index > start:
            return LevelShift(first + step.index, step.before, step.after)
    return None


def _strength(values: Floats, groups: Ints) -> Floats:
    """For each place, how much the ranks before it differ from the rest, within each group."""
    lead, variance = np.zeros(len(values) + 1), np.zeros(len(values) + 1)
    for group in np.unique(groups):
        indices = np.flatnonzero(groups == group)
        count, taken = len(indices), np.arange(len(indices) + 1)
        lead[indices + 1] = ranks(values[indices]) / (count + 1) - 0.5
        variance[indices + 1] = np.diff(taken * (count - taken) / (count + 1))
    return np.asarray(np.abs(np.cumsum(lead)) / np.sqrt(np.maximum(np.cumsum(variance), 1e-9)))[:-1]


def _judged(slots: Ints, per_day: int, slowness: Floats, index: int, unseen_rush: float) -> LevelShift | None:
    """Probes count only at times of day when a rush that came early, grew or stayed away could not explain them."""
    earlier, levels = _medians(slots[:index], slowness[:index])
    seen, middles = _medians(earlier % per_day, levels)
    hours, usual, first_seen = slots % per_day, np.full(per_day, np.median(levels)), np.full(per_day, np.inf)
    usual[seen] = middles
    np.minimum.at(first_seen, earlier % per_day, earlier)
    is_seen = (first_seen[hours] < slots) | (np.arange(len(slots)) < index)
    expected = np.where(is_seen, usual[hours], np.median(slowness[:index]))
    excess = slowness - expected
    if abs(shift := float(np.median(excess[index:]))) < _LEAST:
        return None
    worst, calm = usual.copy(), np.quantile(levels, 0.25)
    is_incident = _in_runs((levels > calm + shift / 2) & (shift > 0), max(2, math.ceil(_LONGEST_RUSH * per_day)))
    for nearby in (-1, 0, 1) if per_day == 24 else (0,):
        np.maximum.at(worst, (earlier[~is_incident] + nearby) % per_day, levels[~is_incident])
    rush = worst - usual + (worst - calm) / 2 if shift > 0 else 1.25 * (worst - calm)
    explained = np.where(is_seen, rush[hours] + _LEAST / 2, unseen_rush)
    counted = index + np.flatnonzero(explained[index:] < abs(shift))
    moved = np.where(np.isin(slots, earlier[is_incident]) & (np.arange(len(slots)) < index), 0, np.sign(shift) * excess)
    if len(counted) < FEWEST_AFTER or (size := float(np.median(moved[counted]))) < max(_LEAST, abs(shift) / 2):
        return None
    alike = moved[:index][explained[:index] < abs(shift)]
    bar = np.quantile(alike if len(alike) >= USUAL_PROBES else moved[:index], 0.9)
    clear = (moved[counted] > bar) & (moved[counted] > size / 2)
    if not _is_beyond_chance(clear) or np.median(moved[counted[-FEWEST_AFTER:]]) < size / 2:
        return None
    began = 1 + int(np.argmin(np.cumsum(np.clip(moved, 0, size) - size / 2)[:-1]))
    before = float(np.median(expected[counted]))
    return LevelShift(began, before, before + math.copysign(size, shift))


def _in_runs(flags: Mask, length: int) -> Mask:
    """Those that are among so many in a row."""
    run = np.cumsum(~flags)
    return np.asarray(flags & (np.bincount(run, flags)[run] >= length))


def _is_beyond_chance(clear: Mask) -> bool:
    """One in ten is so by chance. Most must be, and Chernoff's bound must rule chance out."""
    share = float(clear.mean())
    surprise = sum(
        observed * math.log(observed / usual) for observed, usual in ((share, 0.1), (1 - share, 0.9)) if observed
    )
    return share >= 0.5 and len(clear) * surprise > -math.log(_CHANCE)


def _medians(slots: Ints, values: Floats) -> tuple[Ints, Floats]:
    names, counts = np.unique(slots, return_counts=True)
    ordered, starts = values[np.lexsort((values, slots))], np.cumsum(counts) - counts
    return names, (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
