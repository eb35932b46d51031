"""Limits on a percentile, written as `ttft.p99<=500ms`, and gates on a figure of the whole run, as `usd<=5`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from infermeter.errors import did_you_mean
from infermeter.model import metrics
from infermeter.model.metric import Family, Metric, PerRequest, Total
from infermeter.model.summary import MOST_FAILED_SHARE
from infermeter.spec import values
from infermeter.spec.values import as_list

_EXAMPLE = "ttft.p99<=500ms"
_TERM = re.compile(r"(\w+)(?:\.([\w.]+))?(<=?|≤|>=?|≥)\$?(.+)")
# Names of cards and summaries, and how a limit is put on them.
_ELSEWHERE = {
    "success|accuracy|score|pass": "For quality, use --min-score, as in --min-score 80%.",
    "episode|time": "The time of a whole episode, passed or not, is task, as in task.p90<=60s.",
}


@dataclass(frozen=True)
class PercentileLimit:
    """The share `percentile` of the metric's values must be no worse than `value`, which is in its unit."""

    metric: Metric
    percentile: Fraction
    value: float

    @property
    def statistic(self) -> str:
        """Where higher is better, p10 is what nine in ten reach."""
        return f"p{float(100 * (1 - self.percentile if self.metric.higher_is_better else self.percentile)):g}"

    @property
    def label(self) -> str:
        return f"{self.metric.label} {self.statistic}"

    def is_missed_by(self, values: Any) -> Any:
        return values < self.value if self.metric.higher_is_better else values > self.value

    def __str__(self) -> str:
        unit = "ms" * (self.metric.unit == "ms")
        return f"{self.metric.short_name}.{self.statistic}{_sign(self.metric)}{self.value:.12g}{unit}"


@dataclass(frozen=True)
class Limit(PercentileLimit):
    """One that each request is held to."""

    metric: PerRequest


@dataclass(frozen=True)
class Gate:
    """A figure of the whole run may not be worse than `value`."""

    metric: Total
    value: float

    def __str__(self) -> str:
        amount = f"{100 * self.value:.12g}%" if self.metric.unit == "share" else f"{self.value:.12g}"
        return f"{self.metric.short_name}{_sign(self.metric)}{amount}"


class Slo(tuple[Limit, ...]):
    """The limits, which each request is held to. Beside them are those on tasks and chunks, and the gates."""

    others: tuple[PercentileLimit, ...]
    gates: tuple[Gate, ...]

    def __new__(cls, terms: Iterable[PercentileLimit | Gate] = ()) -> Self:
        distinct = dict.fromkeys(terms)
        slo = super().__new__(cls, (term for term in distinct if isinstance(term, Limit)))
        slo.others = tuple(term for term in distinct if type(term) is PercentileLimit)
        slo.gates = tuple(term for term in distinct if isinstance(term, Gate))
        return slo

    @property
    def searched(self) -> tuple[PercentileLimit, ...]:
        """Those that each request or each task meets or misses, which a capacity search counts."""
        return (*self, *(limit for limit in self.others if limit.metric is not metrics.CHUNK_GAP))

    def written(self) -> list[str]:
        return [str(term) for term in (*self, *self.others, *self.gates)]

    @property
    def most_failed_share(self) -> float:
        return min((gate.value for gate in self.gates_on("reliability")), default=MOST_FAILED_SHARE)

    def gates_on(self, family: Family) -> list[Gate]:
        return [gate for gate in self.gates if gate.metric.family == family]


def parse_slo(value: Any) -> Slo:
    """Limits and gates from one comma-separated text or a list of them."""
    if isinstance(value, Slo):
        return value
    texts = as_list(value)
    parts = [part for text in texts for part in str(text).split(",") if part.strip()]
    if texts and not parts:
        raise ValueError(f"is empty; give a limit such as {_EXAMPLE}")
    return Slo(map(_term, parts))


def amount_of(metric: Metric, written: str) -> float:
    """In the metric's unit. A time must say its own."""
    if metric.unit == "ms":
        if not written.strip()[-1:].isalpha():
            raise ValueError(f"needs a unit: {written}ms or {written}s")
        return round(values.seconds(written) * 1e9) / 1e6
    if metric.unit in ("share", "score"):
        return values.share(written)
    return values.non_negative(written.removeprefix("$").removesuffix(metric.unit))


def _term(written: str) -> PercentileLimit | Gate:
    bare = re.sub(r"\s", "", written).lower()
    match = _TERM.fullmatch(bare)
    metric = metrics.named(match and match[1])
    if not (metric and (_has_percentiles(metric) or isinstance(metric, Total))):
        metric = None
        if elsewhere := next((hint for start, hint in _ELSEWHERE.items() if re.match(start, bare)), None):
            raise ValueError(f"cannot limit that. {elsewhere}")
        if match:
            known = [
                each.short_name
                for each in metrics.METRICS.values()
                if (_has_percentiles(each) if match[2] else isinstance(each, Total))
            ]
            raise ValueError(f"can limit {', '.join(known)}, not '{match[1]}'.{did_you_mean(match[1], known)}")
    if not (match and metric) or isinstance(metric, Total) == bool(match[2]):
        form = f"{_EXAMPLE} or joules_per_request<=50"
        raise ValueError(f"must have the form {form}, not {written!r} (in a shell, put it in quotes)")
    name, statistic, sign, amount = match.groups()
    if statistic and not re.fullmatch(r"p[1-9]\d?(\.\d{1,4})?", statistic):
        raise ValueError(f"needs a percentile from p1 to p99.9999 after '{name}.', not '{statistic}'")
    try:
        value = amount_of(metric, amount)
        value = value if metric is metrics.FAILED_SHARE else values.positive(value)
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None
    if isinstance(metric, Total):
        term: PercentileLimit | Gate = Gate(metric, value)
    else:
        term = on_percentile(metric, Fraction(statistic[1:]) / 100, value)
    if metric.higher_is_better != (sign[0] in ">≥"):
        raise ValueError(f"can only hold {name} to {'at least' if metric.higher_is_better else 'at most'}: {term}")
    return term


def on_percentile(metric: Metric, written: Fraction, value: float) -> PercentileLimit:
    """`written` is the percentile as it is named, so a tenth for p10."""
    share = 1 - written if metric.higher_is_better else written
    return Limit(metric, share, value) if isinstance(metric, PerRequest) else PercentileLimit(metric, share, value)


def _has_percentiles(metric: Metric) -> bool:
    return isinstance(metric, PerRequest) or metric in (metrics.TASK_TIME, metrics.CHUNK_GAP)


def _sign(metric: Metric) -> str:
    return ">=" if metric.higher_is_better else "<="
