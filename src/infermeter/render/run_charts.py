"""The charts of every run's page. Their size does not grow with the run's."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from infermeter.analysis import timeline
from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Columns, Floats
from infermeter.analysis.limits import judged_values
from infermeter.model import metrics
from infermeter.model.metric import PerRequest
from infermeter.render.chart import Chart, Series

_CURVE_POINTS = 400
_MOST_DOTS = 2500


def charts(analysis: Analysis, of_features: Sequence[Chart]) -> list[Chart]:
    limited = [limit.metric for limit in analysis.slo]
    drawn = [m for m in metrics.of_kind(PerRequest) if m.unit == "ms" and (m.swept or m in limited)]
    return [
        *(chart for metric in drawn for chart in _distribution(analysis, metric)),
        *_load(analysis),
        *of_features,
        *(chart for metric in drawn for chart in _over_time(analysis, metric)),
    ]


def _distribution(analysis: Analysis, metric: PerRequest) -> Iterator[Chart]:
    """The share of requests within each time. Under a limit it is what the verdict saw, failures included."""
    limits = [limit for limit in analysis.slo if limit.metric == metric]
    columns = analysis.columns
    by_row = judged_values(columns, limits[0]) if limits else np.where(columns.ok, columns[metric.name], np.nan)
    rows = np.argsort(by_row)[: np.count_nonzero(~np.isnan(by_row))]
    values = by_row[rows]
    if not (finite := int(np.isfinite(values).sum())):
        return
    # Evenly through the list, and ever closer together in the tail.
    positions = np.concatenate(
        [np.linspace(0, finite - 1, _CURVE_POINTS), finite - np.geomspace(1, finite, _CURVE_POINTS)]
    )
    chosen = np.unique(positions.round().astype(int))
    ms, shares, at = _rounded(values[chosen]), _rounded((chosen + 1) / len(values), 7), [x.value for x in limits]
    names = _requests(columns, rows[chosen])
    series = [
        Series(metric.label, [ms[0], *ms], [0, *shares], "steps", "plain", [names[0], *names]),
        Series(
            "limit",
            at,
            [float(x.percentile) for x in limits],
            "limits",
            "bad",
            [f"{x.statistic} limit" for x in limits],
        ),
    ]
    title = metric.label + ", from due" * (bool(limits) and metric.is_wait)
    yield Chart(title, "ms", "", series, x_rules=at, element="distributions", height=230, is_share=True)


def _load(analysis: Analysis) -> Iterator[Chart]:
    columns, edges = analysis.columns, analysis.edges_s
    if not columns.duration_s:
        return
    ends = np.minimum(edges, columns.duration_s)
    widths = np.diff(ends)
    shown = widths > 0.25 * widths[0]  # A sliver of a last bin would only add noise.

    def mean(name: str, amounts: Floats, tone: str = "plain") -> Series:
        return Series(
            name,
            _rounded((ends[:-1] + widths / 2)[shown]),
            _rounded((amounts / widths.clip(1e-12))[shown]),
            "curve",
            tone,
        )

    requests = [mean("in flight", timeline.busy_seconds(*timeline.spans_s(columns), ends))]
    if not np.isnan(columns["first_token_ns"]).all():
        waiting = timeline.busy_seconds(*timeline.spans_s(columns, "first_token_ns"), ends)
        requests.append(mean("awaiting a first token", waiting, "doubt"))
    if len(failed := np.flatnonzero(columns.failed)):
        failed = _thinned(failed[np.argsort(columns["due_ns"][failed])])
        errors = columns.table["error"].take(failed).to_pylist()
        names = [f"{name} failed: {error}" for name, error in zip(_requests(columns, failed), errors, strict=True)]
        due_s = _rounded(columns["due_ns"][failed] / 1e9)
        requests.append(Series("failed", due_s, [0] * len(failed), "crosses", "bad", names))
    yield Chart.over_time("Requests", requests)
    if analysis.tokens_per_bin.any():
        yield Chart.over_time("Output tokens/s", [mean("all users", analysis.tokens_per_bin)], unit="tokens/s")


def _over_time(analysis: Analysis, metric: PerRequest) -> Iterator[Chart]:
    columns = analysis.columns
    limits = {limit.statistic: limit.value for limit in analysis.slo if limit.metric == metric}
    values = columns.from_due(metric) if limits else columns[metric.name]
    if not len(rows := np.flatnonzero(columns.ok & ~np.isnan(values))):
        return
    slowest = rows[np.argsort(values[rows])[-_MOST_DOTS // 10 :]]
    chosen = np.union1d(_thinned(rows), slowest)
    title = f"{metric.label} in ms, by time sent" + " (a sample, with all the slowest)" * (len(chosen) < len(rows))
    dots = Series(metric.label, _rounded(columns["sent_ns"][chosen] / 1e9), _rounded(values[chosen]), "dots", "plain")
    dots.labels = _requests(columns, chosen)
    yield Chart.over_time(title, [dots], limits, metric.unit)


def _requests(columns: Columns, rows: NDArray[np.intp]) -> list[str]:
    return [f"request {name}" for name in columns.table["request_id"].take(rows).to_pylist()]


def _thinned(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return rows[:: len(rows) // _MOST_DOTS + 1]


def _rounded(values: Floats, decimals: int = 3) -> list[float]:
    return list(np.round(values, decimals).tolist())
