"""Puts a sweep into words, charts and a table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

from infermeter.model import metrics
from infermeter.model.figures import Estimate
from infermeter.model.finding import counted
from infermeter.model.manifest import Manifest
from infermeter.model.metric import PerRequest, Ratio
from infermeter.render import setup
from infermeter.render.chart import Chart, Series, Style
from infermeter.render.section import Tile
from infermeter.render.text import number
from infermeter.render.view import Table, View
from infermeter.render.wording import TONES, Headline
from infermeter.servers import launch_panel
from infermeter.spec import Spec
from infermeter.spec.slo import PercentileLimit, parse_slo
from infermeter.studies.sweep.grid import LOADS, show
from infermeter.studies.sweep.summary import (
    ACCEPTED,
    HEADINGS,
    INPUTS,
    PER_USER,
    REPLY_TIME,
    SWEPT,
    TOTAL,
    AtPoint,
    Sweep,
    by_workload,
    traded,
)
from infermeter.studies.units import with_unit

_MOST_TILES = 6


class _Labels(NamedTuple):
    """Of a figure's chart, its axis and its column."""

    title: str
    unit: str
    heading: str


def describe(summary: Sweep, manifest: Manifest) -> View:
    varied = summary.varied
    parts = [f"varying {', '.join(varied)}" if varied else "one point"]
    if not any(point.workload for point in summary.points) and not {"trace_speed", "batch_size"} & set(varied):
        parts.append(manifest.workload.description)
    if "url" not in varied and (summary.cold_start or not manifest.server.command):
        parts.append(f"on {setup.describe_server(manifest)}")
    gates = [*summary.slo, *(f"--min-score {score}" for score in Spec.of(manifest).min_score)]
    parts += [f"within {', '.join(gates)}"] * bool(gates)
    tiles = [*_tiles(summary), *launch_panel.tiles(summary.cold_start)]
    charts = [chart for chart in _charts(summary) if any(series.x for series in chart.series)]
    title = ", ".join(summary.models) if "name" in varied else setup.title(manifest, ", ".join(summary.models))
    return View(title, "; ".join(parts), _headline(summary), tiles, charts, [_table(summary)])


def _name(settings: Mapping[str, object], unit: str | None = None) -> str:
    parts = [
        with_unit(value, unit) if unit and name in LOADS and isinstance(value, int | float) else f"{name} {show(value)}"
        for name, value in settings.items()
    ]
    return ", ".join(parts) or "the only point"


def _title_of(option: str, summary: Sweep) -> str:
    """A load goes by its unit."""
    units = dict.fromkeys(point.unit for point in summary.points if point.unit and point.settings.get(option))
    return " or ".join(units) if option in LOADS and units else option


def _ranked(summary: Sweep) -> list[list[AtPoint]]:
    """The points of each workload that has several."""
    return [rows for rows in by_workload(summary.points) if len(rows) > 1 or not rows[0].workload]


def _headline(summary: Sweep) -> Headline:
    runs, points = summary.runs, summary.points
    if summary.status != "complete":
        return Headline("INCOMPLETE", "doubt", f"{runs.finished:,} of {counted(runs.planned, 'run')} finished.")
    each = summary.runs_per_point
    sentence = counted(len(points), "point") + (f", {each} runs each" if each > 1 else "")
    results = [point.result for point in points]
    passed = f"{results.count('pass') or 'none'} passed"
    if "pass" in results and (unproven := results.count("unproven")):
        passed += f" and {unproven} {'was' if unproven == 1 else 'were'} unproven"
    if summary.has_errors:
        broken = sum(point.has_errors for point in points) or "some"
        return Headline("FAIL", "bad", f"{sentence}; {f'{passed}, but ' * (None not in results)}{broken} had errors.")
    if any(finding.kind == "no_steady_part" for finding in summary.findings):
        sentence += ", some too short to have a steady part"
    if None in results:
        return Headline("DONE", "plain", f"{sentence}. No limits were set.")
    if "pass" in results:
        return Headline("DONE", "good", f"{sentence}; {passed}.")
    result = "unproven" if "unproven" in results else "fail"
    return Headline(result.upper(), TONES[result], f"{sentence}; {passed}.")


def _tiles(summary: Sweep) -> list[Tile]:
    """No workload's best is set against another's, so each has its own."""
    each = [_best(rows) for rows in _ranked(summary)]
    if len(each) == 1:
        return list(each[0].values())
    label = "Most that passes" if all(point.result for point in summary.points) else _most(summary.points)
    return [tiles[label] for tiles in each if label in tiles] if len(each) <= _MOST_TILES else []


def _most(rows: list[AtPoint]) -> str:
    return "Most inputs" if INPUTS in traded(rows) else "Most output"


def _best(rows: list[AtPoint]) -> dict[str, Tile]:
    points = [point for point in rows if point.requests.ok and not point.unreliable]
    total, _ = traded(rows)
    choices = [
        (_most(rows), total, points),
        ("Most that passes", total, [point for point in points if point.result == "pass"]),
        ("Fastest for one user", PER_USER, points),
    ]
    tiles = {}
    for label, key, among in choices:
        if measured := [(point.figures[key].value, point) for point in among if key in point.figures]:
            value, best = max(reversed(measured), key=itemgetter(0))
            note = f"{SWEPT[key][0].unit}, at {_name(best.settings, best.unit)}"
            tiles[label] = Tile(label, number(value), note)
    return tiles


def _lines(summary: Sweep, points: list[AtPoint], without: Mapping[str, object]) -> dict[str, list[AtPoint]]:
    """The points of each curve. The last varied option, which is the load if that varies, runs along it."""
    lines = defaultdict(list)
    for point in points:
        others = {name: value for name, value in list(point.settings.items())[:-1] if name not in without}
        lines[_name(others, point.unit) if others else "measured"].append(point)
    if _is_numeric(summary):
        return {name: sorted(rows, key=lambda row: float(_along(row))) for name, rows in lines.items()}
    return lines


def _along(point: AtPoint) -> str:
    return show(next(reversed(point.settings.values()), ""))


def _is_numeric(summary: Sweep) -> bool:
    return all(_along(point).replace(".", "", 1).isdecimal() for point in summary.points)


def _series(lines: dict[str, list[AtPoint]], x: Callable[[AtPoint], float | str], key: str) -> list[Series]:
    """An unreliable point is on no line: it is a cross, which the legend explains. Its quality still stands."""
    groups: dict[tuple[str, Style], list[AtPoint]] = defaultdict(list)
    for name, rows in lines.items():
        for row in (row for row in rows if key in row.figures):
            is_sound = not row.unreliable or key.startswith("quality.")
            groups[(name, "line") if is_sound else (f"Left out: {row.unreliable}", "crosses")].append(row)
    drawn = []
    for (name, style), rows in groups.items():
        drawn.append(series := Series.of(name, list(map(x, rows)), [row.figures[key] for row in rows], style))
        series.labels = [_name(row.settings, row.unit) for row in rows]
    return drawn


def _charts(summary: Sweep) -> Iterator[Chart]:
    lines, numeric = _lines(summary, summary.points, {}), _is_numeric(summary)
    along = next(reversed(summary.varied), "")

    def against_load(key: str, title: str, unit: str, rules: dict[str, float] | None = None) -> Chart:
        series = _series(lines, lambda row: float(_along(row)) if numeric else _along(row), key)
        return Chart(title, _title_of(along, summary), unit, series, rules or {})

    for rows in _ranked(summary):
        yield _trade_off(rows, _lines(summary, rows, rows[0].workload))
    limits = parse_slo(summary.slo)
    for limit in (*limits, *limits.others):
        unit = limit.metric.unit
        yield against_load(_judged_key(limit), limit.label, unit, {f"limit {limit.value:,g} {unit}": limit.value})
    for metric in metrics.of_kind(PerRequest):
        if "p50" in metric.swept and metric is not metrics.PER_USER and all(x.metric is not metric for x in limits):
            yield against_load(f"{metric.name}.p50", f"{metric.label}, median", metric.unit)
    yield against_load(TOTAL, "Total output", "tokens/s")
    yield against_load(INPUTS, "Throughput", "inputs/s")
    for key, figure in _other_figures(summary).items():
        yield against_load(key, figure.title, figure.unit)


def _judged_key(limit: PercentileLimit) -> str:
    return f"slo.{limit.metric.short_name}.{limit.statistic}"


def _other_figures(summary: Sweep) -> dict[str, _Labels]:
    keys = dict.fromkeys(key for point in summary.points for key in point.figures)
    estimated = {part for point in summary.points for part in point.estimated}
    scores = [key.removeprefix("quality.") for key in keys if key.startswith("quality.")]
    titles = {f"quality.{name}": _Labels(f"Quality: {name}", name, name) for name in scores}
    for key, (metric, _) in SWEPT.items():
        if key in keys and isinstance(metric, Ratio) and metric.part:
            mark = " (estimated)" if metric.part in estimated else ""
            titles[key] = _Labels(metric.label + mark, metric.unit, f"{metric.label}{mark}, {metric.unit}")
    if ACCEPTED in keys:
        titles[ACCEPTED] = _Labels(metrics.ACCEPTANCE.label, metrics.ACCEPTANCE.unit, metrics.ACCEPTANCE.heading())
    return titles


def _trade_off(points: list[AtPoint], lines: dict[str, list[AtPoint]]) -> Chart:
    """Of one workload."""
    workload, (total, each) = points[0].workload, traded(points)

    def per_user(row: AtPoint) -> float:
        return float(row.figures[each].value)

    measured = {name: [r for r in rows if {total, each} <= set(r.figures)] for name, rows in lines.items()}
    series = _series(measured, per_user, total)
    front = sorted((point for point in points if point.pareto), key=per_user)
    totals = [point.figures[total].value for point in front]
    series.append(Series("Pareto front", [per_user(point) for point in front], totals, "front", "good"))
    return Chart(
        f"Front for {_name(workload)}" if workload else "Throughput against speed for one user",
        "tokens/s for one user" if each == PER_USER else "ms for a reply, median",
        f"{SWEPT[total][0].unit} in all",
        series,
        element="charts" if workload else "wide-charts",
        height=300 if workload else 380,
    )


def _table(summary: Sweep) -> Table:
    points, limits = summary.points, parse_slo(summary.slo)
    judged = {_judged_key(limit): limit.label for limit in (*limits, *limits.others)}
    columns = {key: heading for key, heading in HEADINGS.items() if not (judged and key == REPLY_TIME)} | judged
    columns |= {key: figure.heading for key, figure in _other_figures(summary).items()}
    cells = {_title_of(name, summary): [show(point.settings[name]) for point in points] for name in summary.varied}
    cells = cells or {"Point": ["1"]}
    cells["Result"] = [point.result or "" for point in points]
    for key, name in columns.items():
        cells[name] = [_cell(point.figures.get(key), spread=key in (TOTAL, INPUTS)) for point in points]
    cells["Failed"] = [f"{point.requests.failed:,}" if point.requests.failed else "" for point in points]
    ranked = {point.folders[0] for rows in _ranked(summary) for point in rows}
    cells["Front"] = [
        "left out" if p.unreliable else "yes" if p.pareto and p.folders[0] in ranked else "" for p in points
    ]
    cells["Why"] = ["; ".join(dict.fromkeys(filter(None, [p.unproven, p.unreliable]))) for p in points]
    tokens = "" if INPUTS in traded(points) else ", and tokens are those of the output"
    note = f"Times are in milliseconds{tokens}. Each point leads to its own report."
    if ranked and len(by_workload(points)) > 1:
        note += " Each workload has a front of its own."
    if any(point.unreliable for point in points):
        note += " A point whose speed is unreliable is left out of the front and of the best figures."
    if summary.runs_per_point > 1:
        note += " Figures are means over each point's runs; ± and the charts' bars are 95% intervals."
    return Table.of_columns("Points", cells, [point.folders[0] for point in points], note)


def _cell(figure: Estimate | None, spread: bool) -> str:
    if not figure:
        return ""
    margin = f" ±{number(figure.high - figure.value)}" if spread and figure.has_interval else ""
    return number(figure.value) + margin
