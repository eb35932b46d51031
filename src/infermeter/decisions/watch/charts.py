"""A watch's charts. A line joins only probes that followed one another and were answered."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, median, median_low

from infermeter.decisions.watch.changes import DAY_S
from infermeter.decisions.watch.history import UNGRADED, UNSENT
from infermeter.decisions.watch.status import EndpointHistory, Row, known, rounds
from infermeter.decisions.watch.summary import FIGURES, Watch
from infermeter.decisions.watch.wording import when
from infermeter.model.finding import counted
from infermeter.render.chart import Chart, Series

_MOST_POINTS = 100
# A wait this many times the usual one means that nobody was watching.
_GAP = 1.75
_NEIGHBOURS = 4
# Each in seconds, and how many of it an axis must span.
_UNITS = (("Days", DAY_S, 4), ("Hours", 3600, 2), ("Minutes", 60, 2))


def charts(summary: Watch, seen: Mapping[str, EndpointHistory]) -> list[Chart]:
    start = summary.updated_unix_s - summary.window_s
    probes = {name: rounds(history.observations, start) for name, history in seen.items()}
    answers = {name: rounds(history.answers or (), start) for name, history in seen.items()}
    axis = _Axis(
        summary, min((observations[0][0].time for observations in probes.values() if observations), default=start)
    )
    made = [axis.chart(metric.label, metric.unit, probes, figure, median) for figure, metric in FIGURES.items()]
    made.append(axis.chart("Score of the answered questions", "", answers, "score", fmean))
    if any("price" in watched.changed and watched.usd_per_million_tokens is not None for watched in summary.endpoints):
        made.append(axis.chart("Price", "$ for a million tokens", probes, "usd_per_million_tokens", median_low))
    return [chart for chart in made if chart.series]


class _Axis:
    """Its unit follows from how far back the probes in the window go."""

    def __init__(self, summary: Watch, first: float) -> None:
        self._now, self._every_s, span_s = summary.updated_unix_s, summary.every_s, summary.updated_unix_s - first
        self._unit, self._unit_s = next(((name, s) for name, s, over in _UNITS if span_s > over * s), ("Seconds", 1))

    def chart(
        self,
        title: str,
        unit: str,
        probes: Mapping[str, list[list[Row]]],
        figure: str,
        middle: Callable[[list[float]], float],
    ) -> Chart:
        lines = [self._line(name, observations, figure, middle) for name, observations in probes.items()]
        lines = [line for line in lines if line.x]
        is_share = figure == "score"
        top = 1 if is_share else 1.1 * max((y for line in lines for y in line.y if y is not None), default=1)
        failing = {
            name: observations
            for name, observations in probes.items()
            if any(map(_failed, itertools.chain(*observations)))
        }
        crosses = [
            self._crosses(*stretches, top * 1.07 ** (-n if is_share else n))
            for n, stretches in enumerate(failing.items())
        ]
        return Chart(
            title, f"{self._unit} from now", unit, lines + crosses, element="wide-charts", height=380, is_share=is_share
        )

    def _line(self, name: str, probes: list[list[Row]], figure: str, middle: Callable[[list[float]], float]) -> Series:
        """Where many probes share a point, one without the figure leaves that point unjoined."""
        points: list[tuple[float, float | None, str]] = []
        for stretch in _stretches(probes, self._every_s):
            joins = False
            for part in _parts(stretch, len(probes)):
                rows = [row for probe in part for row in probe if getattr(row, figure) is not None]
                is_whole = all(known(probe, figure) for probe in part)
                if rows:
                    time = median(row.time for row in rows)
                    points += [(time, None, "")] * bool(points and not (joins and is_whole))
                    points.append((time, middle(known(rows, figure)), f"{name}, {when(time)}"))
                joins = is_whole
        x, y = [self._x(point[0]) for point in points], [point[1] for point in points]
        return Series(name, x, y, labels=[point[2] for point in points])

    def _crosses(self, name: str, probes: list[list[Row]], height: float) -> Series:
        x, labels = [], []
        for part in (part for stretch in _stretches(probes, self._every_s) for part in _parts(stretch, len(probes))):
            if failed := [row for probe in part for row in probe if _failed(row)]:
                x.append(self._x(time := median_low(row.time for row in failed)))
                of_all = counted(sum(map(len, part)), "request")
                labels.append(f"{name}, {when(time)}: {len(failed)} of {of_all} failed ({failed[0].error})")
        return Series(f"{name}: no answer", x, [height] * len(x), "crosses", "bad", labels)

    def _x(self, time: float) -> float:
        return round((time - self._now) / self._unit_s, 6)


def _failed(row: Row) -> bool:
    return row.error not in (None, UNGRADED, *UNSENT)


def _stretches(probes: list[list[Row]], every_s: float) -> Iterator[list[list[Row]]]:
    """Between which the watch was not running. Under cron, the cadence is not the file's."""
    waits, start = [later[0].time - earlier[0].time for earlier, later in itertools.pairwise(probes)], 0
    for index, wait in enumerate(waits):
        near = waits[max(0, index - _NEIGHBOURS) : index] + waits[index + 1 : index + 1 + _NEIGHBOURS]
        if wait > _GAP * every_s and wait > _GAP * median_low(near or [0]):
            yield probes[start : index + 1]
            start = index + 1
    yield probes[start:]


def _parts(stretch: list[list[Row]], of_all: int) -> Iterator[Sequence[list[Row]]]:
    """The latest probe has a point of its own."""
    step, earlier = of_all // _MOST_POINTS + 1, stretch[:-1]
    yield from (earlier[at : at + step] for at in range(0, len(earlier), step))
    yield stretch[-1:]
