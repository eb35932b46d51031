"""The shapes that figures come in. What is unknown is None, and is left out of JSON."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Self, TypeVar

import msgspec

K = TypeVar("K")
V = TypeVar("V")
_NO_LOW, _NO_HIGH = -math.inf, math.inf


class Part(msgspec.Struct, omit_defaults=True):
    """A part of a result. Its fields are its keys in JSON."""

    def fill(self, values: Mapping[str, object]) -> Self:
        """For figures that the registry names."""
        for name, value in values.items():
            setattr(self, name, value)
        return self


class Estimate(Part):
    """A value with its 95% interval. Without one, its ends are infinite."""

    value: float
    low: float = _NO_LOW
    high: float = _NO_HIGH

    @property
    def has_interval(self) -> bool:
        return self.low > _NO_LOW

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        ends = (self.low, self.high) if self.has_interval else ()
        return Estimate(*map(rising, (self.value, *ends)))

    def far_end(self, *, higher_is_better: bool) -> float:
        """The worst that it may be."""
        return self.low if higher_is_better else self.high


class Statistic(Part):
    mean: float
    p50: float
    p90: float
    p95: float
    p99: float
    max: float

    def __getitem__(self, name: str) -> float:
        return float(getattr(self, name))


class Level(Part):
    """Of something that rises and falls through a run."""

    mean: float
    max: float


STATISTICS = Statistic.__struct_fields__


def ratio(top: float | None, bottom: float | None, scale: float = 1) -> float | None:
    return scale * top / bottom if top is not None and bottom else None


def present(values: Mapping[K, V | None]) -> dict[K, V]:
    return {name: value for name, value in values.items() if value is not None}


def cached_share(counts: Iterable[tuple[int | None, int | None]]) -> float | None:
    """From the cached and input tokens of requests, over those that have both."""
    known = [(cached, whole) for cached, whole in counts if cached is not None and whole]
    return ratio(sum(cached for cached, _ in known), sum(whole for _, whole in known))
