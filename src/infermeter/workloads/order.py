"""Other orders for a workload's samples than that of its data, which is often sorted."""

import itertools
import math
import random
from collections.abc import Callable
from dataclasses import replace

import msgspec

from infermeter.model.episode import Sample, Workload
from infermeter.workloads.base import Workloads

_ENDLESS = 2**40
# Steps of this share of a circle cover it evenly, from any start and however few they are.
GOLDEN = (math.sqrt(5) - 1) / 2


class _Reordered:
    def __init__(self, inner: Workload, rows: int, row_at: Callable[[int], int], skip: int = 0) -> None:
        self.episode, self._inner, self._rows, self._row_at, self._skip = inner.episode, inner, rows, row_at, skip

    def sample(self, index: int) -> Sample:
        passes, position = divmod(self._skip + index, self._rows)
        return self._inner.sample(passes * self._rows + self._row_at(position))


def shuffled(data: Workloads, rows: int, together: int, seed: int) -> Workloads:
    """Each pass over `rows` samples in one seeded order. Each run of `together` neighbours stays so."""
    firsts = sorted(range(0, rows, together), key=lambda first: random.Random(f"{seed} order {first}").random())
    order = [row for first in firsts for row in range(first, min(rows, first + together))]
    info = msgspec.structs.replace(data.info, shuffled=True)
    return replace(data, measured=_Reordered(data.measured, rows, order.__getitem__), info=info)


def spread(data: Workloads, skip: int) -> Workloads:
    """A probe's workload: from the `skip`th episode on, in an order of which any stretch is a fair sample."""
    info = msgspec.structs.replace(data.info, probe=True)
    if info.kind == "generated":
        return replace(data, info=info)
    # A trace's requests share prefixes with their neighbours, and a mix has no end.
    rows = info.rows or _ENDLESS
    strides = itertools.count(round(rows * GOLDEN) if info.rows and data.due_ns is None else 1)
    stride = next(stride for stride in strides if math.gcd(stride, rows) == 1)
    measured, shared_in = _Reordered(data.measured, rows, lambda index: index * stride % rows, skip), data.shared_in
    shifted = (lambda sent: shared_in(range(skip + sent.start, skip + sent.stop))) if shared_in else None
    return replace(data, measured=measured, info=info, shared_in=shifted)
