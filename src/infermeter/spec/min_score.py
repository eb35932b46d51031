"""Gates on quality, written as `0.8`, `99%` or `rouge1=0.38,rougeL=0.24`."""

import re
from dataclasses import dataclass
from typing import Any, Self

from infermeter.spec.values import as_list


@dataclass(frozen=True)
class MinScore:
    value: float
    # None stands for the task's main metric or, beside a reference run, for each of its metrics.
    metric: str | None = None

    @classmethod
    def parse(cls, written: str) -> Self:
        match = re.fullmatch(r"(?:([A-Za-z][\w@^]*)(?:>=|=|≥))?(\d*\.?\d+(?:e-\d+)?)(%?)", re.sub(r"\s", "", written))
        if not match:
            raise ValueError(f"must have the form 0.8, 80% or rouge1=0.38, not {written!r}")
        value = float(match[2]) / (100 if match[3] else 1)
        if value > 1:
            raise ValueError(f"must be from 0 to 1, or from 0% to 100%, not {written!r}")
        return cls(value, match[1])

    def __str__(self) -> str:
        return f"{self.metric + '=' if self.metric else ''}{self.value:.12g}"


def parse_min_scores(value: Any) -> tuple[MinScore, ...]:
    """From one comma-separated text or a list of them."""
    texts = as_list(value)
    return tuple(dict.fromkeys(MinScore.parse(part) for text in texts for part in str(text).split(",")))
