"""Percentiles and the early-stopping test, both as MLPerf's LoadGen defines them."""

import bisect
import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from infermeter.analysis.columns import Floats
from infermeter.model.figures import Statistic

PERCENTILES = {f"p{n}": Fraction(n, 100) for n in (50, 90, 95, 99)}
_CONFIDENCE = 0.99
_FEWEST_BATCHES = 12
# A few slow requests that come one by one give a length up to this, by rounding alone.
_EVENLY_SPREAD = 1.1


def rank(count: int, percentile: Fraction) -> int:
    """The 0-based place of a percentile in an ascending list. There is no interpolation."""
    return math.floor(count * percentile)


def describe(values: Floats) -> Statistic | None:
    return describe_counted(np.sort(values), np.ones(len(values), np.int64))


def describe_counted(values: Floats, counts: NDArray[np.int64]) -> Statistic | None:
    """The same for ascending `values` that each occur `counts` times."""
    if not (total := int(counts.sum())):
        return None
    upto = np.cumsum(counts)
    ranked = {
        name: float(values[np.searchsorted(upto, rank(total, p), side="right")]) for name, p in PERCENTILES.items()
    }
    return Statistic(mean=float((values * counts).sum() / total), **ranked, max=float(values[-1]))


@lru_cache(4096)
def requests_needed(over_limit: int, percentile: Fraction) -> int:
    """The fewest requests that show, with 99% confidence, that the percentile is within a limit.

    That is the smallest n for which a server that only just met the limit would have at most
    `over_limit` slow requests in under 1% of runs.
    """

    def enough(n: int) -> bool:
        return _binomial_cdf(over_limit, n, float(1 - percentile)) < 1 - _CONFIDENCE

    most = over_limit + 1
    while not enough(most):
        most *= 2
    return bisect.bisect_left(range(most + 1), True, lo=over_limit + 1, key=enough)


def shows_a_miss(count: int, over_limit: int, percentile: Fraction) -> bool:
    """The same test the other way: a server that only just met the limit would have so many in under 1% of runs."""
    return over_limit > 0 and _binomial_cdf(over_limit - 1, max(count, over_limit), float(1 - percentile)) > _CONFIDENCE


def _binomial_cdf(k: int, n: int, chance: float) -> float:
    # Each term is the one before times a ratio; logarithms keep them from underflowing.
    j = np.arange(k)
    log_ratios = np.log((n - j) / (j + 1) * (chance / (1 - chance)))
    log_terms = n * math.log1p(-chance) + np.concatenate([[0.0], np.cumsum(log_ratios)])
    return float(np.exp(log_terms).sum())


def burst_length(slow: NDArray[np.bool_]) -> float:
    """How many requests count as one, because slow ones come together: their variance over that of coin flips."""
    size, share = min(len(slow) // _FEWEST_BATCHES, 8 * math.isqrt(len(slow))), slow.mean() if len(slow) else 0
    if size < 2 or share in (0, 1):
        return 1.0
    batches = slow[: len(slow) // size * size].reshape(-1, size).mean(axis=1)
    length = float(size * batches.var(ddof=1) / (share * (1 - share)))
    return length if length > _EVENLY_SPREAD else 1.0
