"""Any runs, sweeps, searches and imports on one page. It ranks nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from infermeter.analysis.statistics.percentiles import requests_needed
from infermeter.decisions.tracking import curves, tables
from infermeter.decisions.tracking.points import PlotPoint, read_points
from infermeter.decisions.tracking.summary import LoadCurve, Plot, Point
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.model.figures import Estimate
from infermeter.model.finding import Finding, counted
from infermeter.model.metric import Ratio
from infermeter.render import templates
from infermeter.render.chart import Chart, Series, Style
from infermeter.render.text import listed
from infermeter.render.view import Table, View
from infermeter.render.wording import Headline
from infermeter.store.folder import RunFolder
from infermeter.studies import output, summaries
from infermeter.studies.output import StudyResult
from infermeter.studies.sweep.grid import LOADS
from infermeter.studies.sweep.summary import INPUTS, PER_USER, REPLY_TIME, SWEPT, TOTAL

_PER_GPU = metrics.PER_GPU.name
_FOR_ONE, _IN_ALL, _REPLY_MS = "tokens/s for one user", "tokens/s in all", "median ms"


def plot(arguments: Sequence[str], out: str | None, title: str, gpus: int | None) -> StudyResult[Plot]:
    folder = output.claim(out, "plot")
    points = read_points(arguments, gpus)
    if not any(point.point.figures for point in points):
        raise InfermeterError("These folders hold no figure to plot.")
    drawn = curves.gather(points)
    ours = {name: summary for point in points for name, summary in point.summaries.items()}
    summary = Plot(
        simulated=any(point.simulated for point in points),
        curves=drawn,
        findings=[*_cautions(drawn), *_mixed(points), *summaries.gathered(ours, skip=["too_few_requests"])],
    )
    return output.write(folder, summary, _describe(summary, title, folder), page=_page)


def _page(view: View, summary: Plot) -> bytes:
    charts_first = replace(view, tables=[replace(table, on_terminal=False) for table in view.tables])
    return templates.render("plot.html", charts_first, summary)


def _cautions(drawn: Sequence[LoadCurve]) -> Iterator[Finding]:
    points = [point for curve in drawn for point in curve.points]
    step = "Give --gpus to the run or the import, or to plot for all that lack it."
    if len(bare := [curve.name for curve in drawn if not curve.gpus]) == len(drawn):
        yield Finding("gpus_unknown", "info", "No run says how many GPUs it had, so no chart is per GPU.", step)
    elif bare:
        yield Finding("gpus_unknown", "warning", f"The chart per GPU leaves out {listed(bare)}.", step)
    charted = [curve for curve in drawn for point in curve.points if {PER_USER, INPUTS} & set(point.figures)]
    if unseen := [curve.name for curve in drawn if curve not in charted]:
        message = f"The first chart leaves out {listed(unseen)}, for lack of a speed for one user."
        yield Finding("curve_left_out", "info", message, "That needs streamed replies of several tokens.")
    for what, name in (("prompts", "input_length"), ("replies", "output_length")):
        lengths = [length for point in points if (length := getattr(point, name)) and not point.unreliable]
        if lengths and max(lengths) > curves.OTHER_WORK * min(lengths):
            message = (
                f"The {what} range from {min(lengths):,.0f} to {max(lengths):,.0f} tokens on average, "
                "so a difference need not come from the system."
            )
            yield Finding("not_comparable", "warning", message, "Set only like workloads against each other.")
    if len(tools := dict.fromkeys(point.tool or "infermeter" for point in points)) > 1:
        message = f"The points were measured by {listed(list(tools))}, which differ in timing and in what they count."
        yield Finding("tools_differ", "warning", message, "To choose between systems, measure them with one tool.")


def _mixed(points: Sequence[PlotPoint]) -> Iterator[Finding]:
    ours = [summary for point in points for summary in point.summaries.values()]
    meters = {f"{run.energy.boundary}{' (estimated)' * bool(run.energy.estimated)}" for run in ours if run.energy}
    prices = {run.cost.basis for run in ours if run.cost}
    for what, kinds in (
        ("energy was measured at different boundaries", meters),
        ("costs have different bases", prices),
    ):
        if len(kinds) > 1:
            message = f"The {what}: {listed(sorted(map(str, kinds)))}."
            yield Finding("not_comparable", "warning", message, "In those charts, set only like against like.")
    if len({point.simulated for point in points}) > 1:
        simulated = dict.fromkeys(point.name for point in points if point.simulated)
        message = f"Only some are simulated: {listed(list(simulated))}."
        yield Finding("not_comparable", "warning", message, "A simulator says nothing about a real server.")


def _describe(summary: Plot, title: str, folder: RunFolder) -> View:
    rows = [(curve, point) for curve in summary.curves for point in curve.points]
    points = [point for _, point in rows]
    sentence = f"{counted(len(points), 'point')} on {counted(len(summary.curves), 'curve')}."
    if unreliable := sum(bool(point.unreliable) for point in points):
        sentence += f" The speed of {unreliable:,} is unreliable."
    cells: dict[str, list[str]] = {
        "Curve": [curve.name for curve, _ in rows],
        **tables.columns(points),
        "Load": [tables.in_brief(point.load or "not known") for point in points],
        "Result": [point.result or "" for point in points],
        "Unreliable, since": [point.unreliable or "" for point in points],
    }
    note = "Times are in milliseconds. Speed for one user is 1 / the median TPOT."
    if any(point.tool for point in points):
        note += " Our rates are sustained ones, and other tools' are over their whole run."
    # A search keeps the pages of only some probes.
    pages = (Path(point.folder) for point in points)
    links = [output.link(folder, str(page if RunFolder(page).report.exists() else page.parent)) for page in pages]
    return View(
        title,
        ", ".join(dict.fromkeys(point.model for point in points if point.model)),
        Headline("PLOTTED", "doubt" if unreliable else "plain", sentence),
        charts=[chart for chart in _charts(summary.curves) if chart.series],
        tables=[Table.of_columns("Points", cells, links, note)],
    )


def _charts(drawn: Sequence[LoadCurve]) -> Iterator[Chart]:
    def chart(title: str, x: str, x_title: str, y: str, y_title: str) -> Chart:
        series = _series(drawn, x, y)
        if x in LOADS and sum(len(line.x) for line in series) < 2:
            series = []
        # A chart of one series has no legend.
        alone = f": {series[0].name} only" if len(series) == 1 and len(drawn) > 1 else ""
        return Chart(title + alone, x_title, y_title, series)

    per_gpu = chart("Throughput per GPU against speed for one user", PER_USER, _FOR_ONE, _PER_GPU, "tokens/s per GPU")
    total = chart("Throughput against speed for one user", PER_USER, _FOR_ONE, TOTAL, _IN_ALL)
    (per_gpu if per_gpu.series else total).fill({"element": "wide-charts", "height": 400})
    yield from (per_gpu, total)
    for key, title in ((metrics.INPUTS_PER_GPU.name, "Inputs/s per GPU"), (INPUTS, "Inputs/s")):
        yield chart(f"{title} against the time of a reply", REPLY_TIME, _REPLY_MS, key, title.replace("I", "i"))
    for metric, way in ((metrics.TTFT, "p50"), (metrics.TTFT, "p99"), (metrics.TPOT, "p50"), (metrics.E2E, "p50")):
        yield chart(f"{metric.label} {way} against throughput", TOTAL, _IN_ALL, metric.figure(way), "ms")
    for key, title, unit in ((TOTAL, "Throughput", _IN_ALL), (INPUTS, "Inputs/s", "inputs/s")):
        yield chart(f"{title} against concurrency", "concurrency", "at a time", key, unit)
        yield chart(f"{title} against rate", "rate", "started a second", key, unit)
    keys = dict.fromkeys(key for curve in drawn for point in curve.points for key in point.figures)
    for key in keys:
        if key.startswith("quality."):
            name = key.removeprefix("quality.")
            yield chart(f"Quality against throughput: {name}", TOTAL, _IN_ALL, key, name)
        elif key in SWEPT and isinstance(swept := SWEPT[key][0], Ratio) and swept.family in ("energy", "cost"):
            yield chart(f"{swept.label} against speed for one user", PER_USER, _FOR_ONE, key, swept.unit)
            if key.endswith(("_input", "_inputs")):
                yield chart(f"{swept.label} against the time of a reply", REPLY_TIME, _REPLY_MS, key, swept.unit)


def _along(point: Point, key: str) -> Estimate | None:
    if key in LOADS:
        load = point.rate if key == "rate" else not point.rate and point.concurrency
        return Estimate(load) if load else None
    if key.endswith(".p99") and point.requests.ok < requests_needed(0, Fraction(99, 100)):
        return None
    return point.figures.get(key)


def _series(drawn: Sequence[LoadCurve], x: str, y: str) -> list[Series]:
    """An unreliable point is on no line. Nor are several at one load, which may be different set-ups."""
    groups: dict[tuple[str, Style], list[tuple[Estimate, Estimate, str]]] = defaultdict(list)
    for curve in drawn:
        style: Style = "line" if len({point.load for point in curve.points}) == len(curve.points) else "dots"
        for point in curve.points:
            if (along := _along(point, x)) and (up := _along(point, y)):
                label = "; ".join(filter(None, [curve.name, point.load, point.result, point.unreliable]))
                groups[("Unreliable", "crosses") if point.unreliable else (curve.name, style)].append(
                    (along, up, label)
                )
    every_series = []
    for (name, style), marks in groups.items():
        xs, ys, labels = zip(*marks, strict=True)
        every_series.append(series := Series.of(name, xs, ys, style))
        series.labels, series.tone = list(labels), "bad" if style == "crosses" else None
    return every_series
