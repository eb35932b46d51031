"""What a wall log's readings show and its headings do not: several devices, or the energy of each interval."""

import re

import numpy as np

from infermeter.analysis.columns import Floats

_LEAST_ROUNDS = 5
# The steps to which clocks round their stamps, in seconds.
_TICKS = (0.01, 0.1, 1, 60)
_OF_INTERVALS = re.compile(r"interval|delta|Δ|increment|per[ _]?(sample|reading|row|sec|min)", re.I)
_OF_COUNTERS = re.compile(r"total|cumul|counter|lifetime|since|today|z(ä|ae)hler|gesamt", re.I)
# No server draws more than the first. None draws more than the second above what it did, reading after reading.
_MOST_WATTS, _MOST_RISE_WATTS = 30_000, 50


def are_of_several_devices(seconds: Floats, values: Floats) -> bool:
    """The rows are in the file's order. Averaging the devices would give a fraction of their energy."""
    if _starts_over(seconds, values):
        return True
    order = np.argsort(seconds, kind="stable")
    seconds, values = seconds[order], values[order]
    gaps = np.diff(seconds)
    starts = np.flatnonzero(np.append(True, gaps > np.quantile(gaps, 0.99, method="lower") / 4))
    sizes = np.diff(starts, append=len(seconds))
    size = int(np.bincount(sizes).argmax())
    if size == 1:  # Evenly spaced. A load may have a period, but not one of so few readings.
        tried = (values[: len(values) // each * each].reshape(-1, each) for each in (2, 3, 4))
        return any(len(rounds) >= _LEAST_ROUNDS and _take_turns(rounds, apart=0.2) for rounds in tried)
    starts = starts[sizes == size]
    if len(starts) < max(_LEAST_ROUNDS, len(sizes) / 2):
        return False
    rounds = values[starts[:, None] + np.arange(size)]
    if not np.median(np.ptp(rounds, axis=1)):  # One reading, written several times.
        return False
    within, between = (np.median(np.abs(steps)) for steps in (np.diff(rounds), rounds[1:, 0] - rounds[:-1, -1]))
    share_a_load = len(rounds) >= 4 * _LEAST_ROUNDS and 0 < 5 * within < between
    return not _is_rounded(seconds) or bool(share_a_load) or _take_turns(rounds, apart=0.01)


def _starts_over(seconds: Floats, values: Floats) -> bool:
    """Whether the file goes through the same time again with other readings, as logs that were joined do."""
    steps = np.diff(seconds)
    leaps = np.count_nonzero(np.abs(steps) > 0.8 * np.ptp(seconds))
    is_in_order = min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)) == leaps
    are_copies = len({*zip(seconds, values, strict=True)}) <= len(seconds) / (leaps + 1) * 1.1
    return bool(0 < leaps < len(seconds) / _LEAST_ROUNDS - 1 and is_in_order and not are_copies)


def _is_rounded(seconds: Floats) -> bool:
    """Whether readings may share a stamp only because the clock shows no finer time."""
    stamps = np.unique(seconds)
    gap = float(np.median(np.diff(stamps)))
    return any(abs(gap / tick - 1) < 0.01 and np.ptp(np.round(stamps / tick) - stamps / tick) < 0.01 for tick in _TICKS)


def _take_turns(rounds: Floats, apart: float) -> bool:
    """Whether a reading is more like that of the round before than its neighbour, or one place always stands out."""
    steps, least = np.diff(rounds.ravel()), apart * float(np.median(np.abs(rounds)))
    into, out_of = (np.append(*ends).reshape(rounds.shape)[1:-1] for ends in ((0, steps), (steps, 0)))
    step = np.median(np.abs(into), axis=0)
    follows_its_own = np.sort(step)[-2] > max(least, 3 * float(np.median(np.abs(np.diff(rounds, axis=0)))))
    stands_out = ((into > 0) & (out_of < 0)).mean(axis=0) >= 0.9
    return bool(follows_its_own or (len(rounds) >= 2 * _LEAST_ROUNDS and (stands_out & (step > least)).any()))


def is_of_intervals(heading: str, seconds: Floats, joules: Floats) -> bool:
    """Whether each row has the energy since the last, and not a running count. A doubt raises `ValueError`."""
    if _OF_INTERVALS.search(heading):
        return True
    spacing, known = float(np.ptp(seconds)) / (len(seconds) - 1), joules[joules > 0]
    if len(known) < 2 or known.max() > _MOST_WATTS * spacing:
        return False
    steps = np.diff(known)
    # A counter goes back only to start again from nothing.
    falls = np.count_nonzero((steps < 0) & (known[1:] > 2 * steps.max()))
    if falls > len(steps) / 20 or np.count_nonzero(steps < 0) > max(1, len(steps) / 4):
        return True
    rise = float(steps[steps > 0].sum()) / len(steps)
    from_nothing = rise > 0 and joules.min() <= 2 * rise and known.max() > 4 * known.min()
    if from_nothing or rise > _MOST_RISE_WATTS * spacing or _OF_COUNTERS.search(heading):
        return False
    raise ValueError(
        f"{heading!r} may be a counter, which gives {rise / spacing:.3g} W, or the energy of each interval, which "
        f"gives {joules.mean() / spacing:,.0f} W. Say which with --energy counter or --energy interval"
    )


def added_up(seconds: Floats, joules: Floats) -> Floats:
    """As a counter. What was used while rows are missing is not known, so there it starts again."""
    gaps = np.diff(seconds)
    restarts = np.flatnonzero(gaps > 1.5 * np.median(gaps[gaps > 0] if gaps.any() else 0)) + 1
    # From 1, since a counter at 0 has no reading.
    return np.concatenate([1 + np.cumsum(part) - part[0] for part in np.split(joules, restarts)])
