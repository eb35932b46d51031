"""From stages to due times, or to the numbers of users."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from infermeter.spec.shapes import Stages


def arrival_times(stages: Stages, shape: float | None, seed: int) -> NDArray[np.int64]:
    """Each stage offers exactly its load, to the nearest request. `shape` is that of gamma gaps; None is constant."""
    generator, parts, before = np.random.RandomState(seed), [], 0.0
    for stage in stages:
        offered = stage.mean * stage.seconds
        numbers = np.arange(math.ceil(before - 1e-9), math.ceil(before + offered - 1e-9))
        # For each arrival, how many requests the stage has offered by then.
        so_far = (numbers - before).clip(0)
        if shape is not None:
            gaps = generator.gamma(shape, size=len(numbers) + 1) + np.finfo(float).tiny
            so_far = offered * gaps.cumsum()[:-1] / gaps.sum()
        slope = (stage.last - stage.first) / stage.seconds
        rates = np.sqrt((stage.first**2 + 2 * slope * so_far).clip(0))
        due = np.round(1e9 * (stage.from_s + 2 * so_far / (stage.first + rates).clip(1e-300)))
        parts.append(np.minimum(due, round(1e9 * stage.to_s) - 1).astype(np.int64))
        before += offered
    return np.concatenate(parts)


@dataclass(frozen=True)
class Step:
    at_ns: int
    seconds: float
    users: int


def steps(stages: Stages) -> Iterator[Step]:
    """A ramp gives each of its numbers of users the same time."""
    for stage in stages:
        way = 1 if stage.last >= stage.first else -1
        numbers = range(int(stage.first), int(stage.last) + way, way)
        seconds = stage.seconds / len(numbers)
        yield from (Step(round(1e9 * (stage.from_s + n * seconds)), seconds, users) for n, users in enumerate(numbers))


class UserPool:
    """The users of a closed loop whose number changes. When there are too many, the next to finish leaves."""

    def __init__(self, positions: Iterator[int]) -> None:
        self._positions = positions
        self.wanted = self.present = 0
        self.is_spent = False

    def join(self) -> Iterator[int]:
        """One more user's positions."""
        self.present += 1
        return self._take()

    def _take(self) -> Iterator[int]:
        while self.present <= self.wanted:
            if (position := next(self._positions, None)) is None:
                self.is_spent = True
                break
            yield position
        self.present -= 1
