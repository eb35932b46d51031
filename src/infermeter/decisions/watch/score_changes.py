"""Tells a change of score from the luck of sampling. Each question is compared only with itself."""

import numpy as np

from infermeter.analysis.columns import Floats
from infermeter.decisions.watch.changes import LevelShift, likely_splits

_LEAST = 0.1
_CHANCE = 1e-5
_LATEST = 3


def score_change(scores: Floats) -> LevelShift | None:
    """The latest round from which the score has been at another level.

    There is a row for each round and a column for each question. NaN is a question that was not answered.
    """
    start, shift = 0, None
    while step := _step(scores[start:]):
        start += step.index
        shift = LevelShift(start, step.before, step.after)
    return shift


def _step(scores: Floats) -> LevelShift | None:
    if len(scores) < 2:
        return None
    known = ~np.isnan(scores)
    excess = np.nan_to_num(scores - _means(scores))
    taken, count = np.cumsum(known, axis=0)[:-1], np.maximum(known.sum(axis=0), 1)
    variance = (taken * (count - taken) / count**2 * (excess**2).sum(axis=0)).sum(axis=1)
    strength = np.abs(np.cumsum(excess.sum(axis=1))[:-1]) / np.sqrt(variance + 1e-9)
    indices = sorted(likely_splits(strength), key=lambda index: -strength[index])
    return next(filter(None, (_judged(scores, index + 1) for index in indices)), None)


def _judged(scores: Floats, index: int) -> LevelShift | None:
    before, after = _means(scores[:index]), _means(scores[index:])
    if not (both := ~np.isnan(before + after)).any():
        return None
    old, new = float(before[both].mean()), float(after[both].mean())
    if abs(new - old) < _LEAST - 1e-9:
        return None
    moved = (scores[index:] - before)[:, both] / (new - old)
    latest = moved[~np.isnan(moved).all(axis=1)][-_LATEST:]
    if np.nanmean(latest) < 0.5 or _chance(scores[:, both] * np.sign(new - old), index) > _CHANCE:
        return None
    return LevelShift(index, old, new)


def _means(scores: Floats) -> Floats:
    count = (~np.isnan(scores)).sum(axis=0)
    return np.asarray(np.nansum(scores, axis=0) / np.where(count, count, np.nan))


def _chance(scores: Floats, index: int) -> float:
    """That so many of the high scores fall from `index` on, were each question's scores in random order."""
    known, high = ~np.isnan(scores), scores > _means(scores) + 1e-9
    factorials = np.concatenate([[0], np.cumsum(np.log(np.arange(1, len(scores) + 1)))])
    chances, fewest = np.ones(1), 0
    for count, highs, later in zip(known.sum(axis=0), high.sum(axis=0), known[index:].sum(axis=0), strict=True):
        drawn = np.arange(max(0, later + highs - count), min(later, highs) + 1)
        ways = -factorials[[drawn, highs - drawn, later - drawn, count - highs - later + drawn]].sum(axis=0)
        weights = np.exp(ways - ways.max())
        chances, fewest = np.convolve(chances, weights / weights.sum()), fewest + drawn[0]
    return float(chances[high[index:].sum() - fewest :].sum())
