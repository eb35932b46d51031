"""Phrases for what a run used, be it joules or dollars."""

from collections.abc import Callable, Mapping, Sequence

from infermeter.model.figures import Estimate, present
from infermeter.model.summary.spending import Cost, Energy


def label(name: str, figures: Energy | Cost) -> str:
    return f"{name} (estimate)" if figures.estimated else name


def phrases(unit: Callable[[float], str], values: Mapping[str, float | None]) -> list[str]:
    return [f"{unit(value)} {words}" for words, value in present(values).items()]


def per_pass(unit: Callable[[float], str], value: float | None, interval: Estimate | None) -> list[str]:
    within = f" (95%: {unit(interval.low)} to {unit(interval.high)})" if interval else " (too few to tell how sure)"
    return phrases(unit, {f"per passed task{within}": value})


def as_lines(rows: Sequence[tuple[str, list[str]]]) -> list[tuple[str, str]]:
    return [(name, ", ".join(said)) for name, said in rows if said]
