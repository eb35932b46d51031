"""A figure of one system with its interval."""

import math
from collections.abc import Iterable

import numpy as np

from infermeter.analysis import per_task
from infermeter.analysis.columns import Floats
from infermeter.analysis.statistics import scores
from infermeter.analysis.statistics.errors import Error, Ints, between_repeats, by_cluster, clustered, wilson
from infermeter.analysis.statistics.skew import FEWEST, on_log_scale, upper_margin
from infermeter.decisions.figures import FIGURES, Figure, Value
from infermeter.decisions.memoized import memoized
from infermeter.decisions.rows import Rows
from infermeter.decisions.runs import Entry
from infermeter.model import metrics
from infermeter.model.figures import Estimate

_BATCHES = 50
WIDEST_LOG = 20
# A mean says nothing if a longer run could add so many times as much waiting.
_MOST_UNMET = 2
# Offline, each request waits longer than the last by design, which is no drift. This allows for exponential lengths.
_ALIKE_OFFLINE = 4


def estimate(entry: Entry, figure: Figure) -> Estimate | None:
    """With too few observations there is no interval."""
    if not (value := entry.value(figure)):
        return None
    rows = entry.rows
    if figure.is_graded:
        graded = ~np.isnan(rows[figure.column])
        score = scores.estimate(rows[figure.column][graded].tolist(), rows.cluster[graded].tolist())
        least, most = (end - score.value for end in entry.at_its_ends(figure, score.value))
        return Estimate(score.value, max(0, score.low + least), min(1, score.high + most))
    if len(entry.runs) == 1 and figure.is_per_pass and entry.summary.value(figure.metric) is not None:
        return entry.summary.interval(figure.metric) or Estimate(value.value)
    if figure.is_share and value.value in (0, 1):
        return Estimate(value.value, *wilson(value.value, value.count))
    error = _own_error(value, figure, rows)
    if (floor := floor_of(figure)) and (other := entry.value(floor)):
        error = widest([error, _own_error(other, floor, rows)])
    if not error or value.count < FEWEST or not value.value:
        return Estimate(value.value)
    between = between_repeats(logs_of(figure, (run.rows for run in entry.runs if figure.family != "quality")) or [0])
    down = max(error.margin, between.margin if between else 0)
    up = max(down, upper_margin(error, by_cluster(value.influence, clusters_of(rows, figure))))
    if figure.metric.unit == "ms" and figure.metric is not metrics.TPOT and not figure.percentile:
        if (unmet := float(rows["unmet_wait_ms"].mean()) / value.value) > _MOST_UNMET:
            return Estimate(value.value)
        up = math.log(math.exp(min(up, WIDEST_LOG)) + unmet)
    if figure.is_per_pass:  # Repeats of the same questions make the pass rate no surer.
        if not (of_tasks := _by_questions(value.value, rows, figure)):
            return Estimate(value.value)
        down, up = max(down, math.log(value.value / of_tasks.low)), max(up, math.log(of_tasks.high / value.value))
    return on_log_scale(value.value, down, up) or Estimate(value.value)


def _by_questions(value: float, rows: Rows, figure: Figure) -> Estimate | None:
    """The interval that a single run's summary has."""
    problem = np.unique(rows.cluster, return_inverse=True)[1]
    tried, passed = (by_cluster(each, rows.cluster) for each in (1.0 - np.isnan(rows["passed"]), rows["passes"]))
    return per_task.interval(value, rows[figure.metric.name], per_task.Tasks(problem, tried, passed))


def _own_error(value: Value, figure: Figure, rows: Rows) -> Error | None:
    """As a share of the value."""
    return error_of(value.influence / (value.value or 1), clusters_of(rows, figure), figure, rows)


def error_of(influence: Floats, clusters: Ints | None, figure: Figure, rows: Rows) -> Error | None:
    is_burst = figure.metric.unit == "ms" and _is_offline(rows)
    return clustered(influence, clusters, in_time=figure.in_time, most_alike=_ALIKE_OFFLINE if is_burst else math.inf)


@memoized
def _is_offline(rows: Rows) -> bool:
    return bool(rows["offline"].all())


def floor_of(figure: Figure) -> Figure | None:
    """A figure that it cannot be steadier than, and whose error shows a slow queue better than its own does."""
    name = figure.metric.name
    if figure.percentile:
        return FIGURES[f"{name}.mean"]
    return FIGURES[name.replace("_passed", "")] if figure.is_per_pass else None


def widest(errors: Iterable[Error | None]) -> Error | None:
    listed = list(errors)
    return max(filter(None, listed), key=lambda error: error.margin) if all(listed) else None


def clusters_of(rows: Rows, figure: Figure) -> Ints:
    if not figure.in_time:
        return rows.cluster
    episodes = np.unique(rows.episode, return_inverse=True)[1]
    count = int(episodes.max()) + 1
    return episodes * min(_BATCHES, count) // count


def logs_of(figure: Figure, runs: Iterable[Rows]) -> list[float]:
    """The logarithm of each run's figure."""
    return [math.log(value.value) for value in map(figure.of, runs) if value and value.value > 0]
