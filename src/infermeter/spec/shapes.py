"""Loads that change: stages, written as `2/s:60s,2-20/s:5m`, and users who hang up, as `10%:2s`."""

import re
from dataclasses import dataclass
from typing import Any, Self

from infermeter.spec import values
from infermeter.spec.spans import Span
from infermeter.spec.values import as_list

_NUMBER = r"(\d*\.?\d+(?:e[-+]?\d{1,2})?)"
_STAGE = re.compile(rf"{_NUMBER}(/s)?(?:-{_NUMBER})?(/s|users?|u)?:(.+)")
_FORM = "LOAD:TIME, as in 2/s:60s, a ramp 2-20/s:5m, or 8users:60s"
_MOST_STAGES, _MOST_LOAD = 1000, 1e9


@dataclass(frozen=True)
class Stage:
    """A rate, or a number of users, that goes evenly from `first` to `last`."""

    first: float
    last: float
    is_rate: bool
    from_s: float
    seconds: float

    @property
    def to_s(self) -> float:
        return self.from_s + self.seconds

    @property
    def mean(self) -> float:
        return (self.first + self.last) / 2

    @property
    def peak(self) -> float:
        return max(self.first, self.last)

    @property
    def is_ramp(self) -> bool:
        return self.first != self.last

    @property
    def load(self) -> str:
        amount = f"{self.first:.12g}" + f"-{self.last:.12g}" * self.is_ramp
        return amount + ("/s" if self.is_rate else " user" if amount == "1" else " users")

    def __str__(self) -> str:
        return f"{self.load.replace(' ', '')}:{self.seconds:.12g}s"


class Stages(tuple[Stage, ...]):
    """All are rates, or all are users. A run that has none has an empty one."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        texts = as_list(value)
        parts = [part for text in texts for part in str(text).split(",") if part.strip()]
        if not 1 <= len(parts) <= _MOST_STAGES:
            raise ValueError(f"must have from 1 to {_MOST_STAGES:,} stages, each {_FORM}")
        stages: list[Stage] = []
        for part in parts:
            stages.append(_stage(part.strip(), stages[-1].to_s if stages else 0.0))
        # A pause is the same in either.
        kinds = {stage.is_rate for stage in stages if stage.peak}
        if len(kinds) != 1:
            raise ValueError("must be all rates, as 2/s, or all users, not both" if kinds else "has no load above 0")
        values.seconds(stages[-1].to_s)
        return cls(Stage(stage.first, stage.last, True in kinds, stage.from_s, stage.seconds) for stage in stages)

    @property
    def are_rates(self) -> bool:
        return bool(self) and self[0].is_rate

    @property
    def peak(self) -> float:
        return max(stage.peak for stage in self)

    def __str__(self) -> str:
        return ",".join(map(str, self))


def _stage(written: str, from_s: float) -> Stage:
    match = _STAGE.fullmatch(re.sub(r"\s", "", written).lower())
    if not match or (match[2] and match[4] not in (None, "/s")):
        raise ValueError(f"must give each stage as {_FORM}, not {written!r}")
    first, last, is_rate = float(match[1]), float(match[3] or match[1]), "/s" in (match[2], match[4])
    if max(first, last) > _MOST_LOAD:
        raise ValueError(f"has a load above {_MOST_LOAD:,.0f} in {written!r}")
    if not (is_rate or (first.is_integer() and last.is_integer())):
        raise ValueError(f"needs a whole number of users, or a rate with /s, in {written!r}")
    try:
        return Stage(first, last, is_rate, from_s, values.seconds(match[5]))
    except ValueError as error:
        raise ValueError(f"has a stage {written!r} whose length {error}") from None


@dataclass(frozen=True)
class HangUps:
    """This share of the users waits only so long for a reply to end."""

    share: float
    patience: Span

    @classmethod
    def parse(cls, value: Any) -> Self:
        share, colon, time = str(value).partition(":")
        if not colon:
            raise ValueError(f"must be SHARE:TIME, as in 10%:2s, not {value!r}")
        return cls(values.share(share), Span.parse_pause(time))

    def __str__(self) -> str:
        return f"{100 * self.share:.12g}%:{self.patience}"
