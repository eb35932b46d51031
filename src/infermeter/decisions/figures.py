"""The figures that decisions rest on. Each gives its value and every row's influence on it."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from infermeter.analysis.columns import Floats
from infermeter.analysis.statistics.percentiles import PERCENTILES, rank
from infermeter.decisions.memoized import memoized
from infermeter.decisions.rows import Rows
from infermeter.model import metrics
from infermeter.model.figures import Estimate
from infermeter.model.metric import Family, Metric, PerRequest, PerTask, Ratio
from infermeter.model.summary import Summary
from infermeter.render.text import in_unit
from infermeter.render.view import Cell, with_interval


@dataclass(frozen=True)
class Value:
    value: float
    # How far each row moves the value. They add up to 0, and their spread is its error.
    influence: Floats
    # The observations behind it: for a percentile, those beyond it, and for a ratio, those in its denominator.
    count: int


@dataclass(frozen=True)
class Figure:
    """A metric's value, or one of its statistics."""

    metric: Metric
    way: str

    @property
    def name(self) -> str:
        return self.metric.figure(self.way)

    @property
    def label(self) -> str:
        return self.metric.label if self.way == "value" else f"{self.metric.label}, {self.way}"

    @property
    def family(self) -> Family:
        return self.metric.family

    @property
    def higher_is_better(self) -> bool:
        return self.metric.higher_is_better

    @property
    def percentile(self) -> Fraction | None:
        return Fraction(int(self.way[1:]), 100) if self.way.startswith("p") else None

    @property
    def column(self) -> str:
        return self.metric.column if isinstance(self.metric, PerTask) else self.metric.name

    def of(self, rows: Rows) -> Value | None:
        return _value(rows, self)

    def show(self, value: float) -> str:
        return in_unit(value, self.metric.unit)

    def cell(self, estimate: Estimate | None, unit: str = "") -> Cell:
        cell = with_interval(estimate, self.show, unit)
        return Cell(cell.text, "too few to tell") if estimate and not estimate.has_interval else cell

    @property
    def in_words(self) -> str:
        """Its label, for the middle of a sentence."""
        return self.metric.in_words if self.way == "value" else f"{self.way} {self.metric.in_words}"

    @property
    def is_graded(self) -> bool:
        return self.family == "quality" and not self.in_time

    @property
    def token_power(self) -> int:
        """1 if it grows with the count of tokens that a text is cut into, and -1 if it shrinks."""
        if isinstance(metric := self.metric, Ratio):
            return metric.top.endswith("tokens") - metric.bottom.endswith("tokens")
        return (metric is metrics.PER_USER) - (metric is metrics.TPOT)

    @property
    def grows_with_length(self) -> bool:
        """Whether shorter replies make it look better."""
        return self.is_whole_time or (isinstance(self.metric, Ratio) and not self.token_power)

    @property
    def is_whole_time(self) -> bool:
        return self.metric in metrics.WHOLE_TIMES

    @property
    def is_throughput(self) -> bool:
        return isinstance(self.metric, Ratio) and self.metric.bottom.endswith("seconds")

    @property
    def is_share(self) -> bool:
        return self.metric.unit == "share"

    @property
    def is_per_pass(self) -> bool:
        return isinstance(self.metric, Ratio) and self.metric.bottom == "passes"

    @property
    def in_time(self) -> bool:
        """Whether the rows that are alike are neighbours in time, rather than tries at one question."""
        return self.metric.alike == "in time"


@memoized
def _value(rows: Rows, figure: Figure) -> Value | None:
    if isinstance(metric := figure.metric, Ratio):
        return ratio_of_sums(rows[metric.name], rows[metric.bottom])
    values = rows[figure.column]
    return _percentile(values, figure.percentile) if figure.percentile else _mean(values)


def ratio_of_sums(top: Floats, bottom: Floats) -> Value | None:
    if np.isnan(top).any() or not (total := float(bottom.sum())) > 0:
        return None
    value = float(top.sum()) / total
    return Value(value, (top - value * bottom) / total, int(np.count_nonzero(bottom)))


def _mean(values: Floats) -> Value | None:
    return ratio_of_sums(np.nan_to_num(values), (~np.isnan(values)).astype(float))


def _percentile(values: Floats, share: Fraction) -> Value | None:
    """Woodruff's method: the error of the share of values below it, times the slope of the quantiles there."""
    known = ~np.isnan(values)
    if not (count := int(known.sum())):
        return None
    ordered, index = np.sort(values[known]), rank(count, share)
    reach = math.ceil(2 * math.sqrt(count * share * (1 - share)))
    low, high = max(0, index - reach), min(count - 1, index + reach)
    step = (ordered[high] - ordered[low]) / max(1, high - low)
    above = values > ordered[index]
    return Value(float(ordered[index]), known * (above - above.sum() / count) * step, min(count - index, index + 1))


def _ways(metric: Metric) -> tuple[str, ...]:
    """A total has none: it grows with the run, or is known only for the whole."""
    if isinstance(metric, PerRequest) and metric.higher_is_better:
        return ("mean", "p50", "p10", "p5", "p1")
    if isinstance(metric, PerRequest) or (isinstance(metric, PerTask) and metric.unit == "ms"):
        return ("mean", *PERCENTILES)
    return ("value",) if isinstance(metric, PerTask | Ratio) else ()


FIGURES = {metric.figure(way): Figure(metric, way) for metric in metrics.METRICS.values() for way in _ways(metric)}
# Their names, by how a card or a gate writes them. One without a statistic is the mean.
WRITTEN = {
    f"{name}{suffix}": figure.name
    for figure in FIGURES.values()
    for name in (figure.metric.short_name, figure.metric.name, *figure.metric.aliases)
    for suffix in {"value": [""], "mean": ["", ".mean"]}.get(figure.way, [f".{figure.way}"])
}


def quality_of(summary: Summary) -> Figure | None:
    """The main figure of a graded run."""
    if not (quality := summary.quality):
        return None
    return FIGURES["success_rate" if quality.passed is not None else "score"]
