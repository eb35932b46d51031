"""Tests of many things at once, and ranks."""

from collections.abc import Sequence

import numpy as np

from infermeter.analysis.columns import Floats

LEVEL = 0.05
# A loss with a p-value under this is not shown, but is too likely to be passed over.
LIKELY = 0.2


def holm(chances: Sequence[float]) -> list[bool]:
    """Which tests stand, with at most a 5% chance that any one of them is false."""
    stands = [False] * len(chances)
    for done, index in enumerate(np.argsort(chances, kind="stable")):
        if chances[index] * (len(chances) - done) >= LEVEL:
            break
        stands[index] = True
    return stands


def ranks(values: Floats) -> Floats:
    """From 1 up. Equal values share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[inverse], float)


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of those that no other matches in both, where more is better. The highest first value leads."""
    kept: list[int] = []
    for index in sorted(range(len(points)), key=points.__getitem__, reverse=True):
        if not kept or points[index][1] > points[kept[-1]][1]:
            kept.append(index)
    return kept
