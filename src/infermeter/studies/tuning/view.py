"""Puts a tuning into words, a chart and a table."""

from infermeter.model.finding import counted
from infermeter.model.manifest import WorkloadInfo
from infermeter.render.chart import Chart, Series
from infermeter.render.section import Tile
from infermeter.render.text import dollars, if_known, number, percent, plain, span
from infermeter.render.view import CELL_TONES, UNKNOWN, Table, View
from infermeter.render.wording import Headline
from infermeter.servers import launch_panel
from infermeter.studies.capacity.summary import Ends
from infermeter.studies.tuning.grid import label
from infermeter.studies.tuning.summary import FIGURES, Configuration, Tuning, named
from infermeter.studies.units import episode_of, with_unit

_PER = {"second": "/s", "gpu": "/s per GPU", "joule": " per joule", "dollar": " per dollar"}
_HEADINGS = {"gpu": "Per GPU", "joule": "Per joule", "dollar": "Per dollar"}
_NOTE = (
    "Figures are at the highest load that was shown to pass. A dropped configuration was searched only until it could "
    "not win, so it has just an upper bound."
)


def describe(summary: Tuning, workload: WorkloadInfo, with_pages: set[str]) -> View:
    """`with_pages` are the folders of the configurations that have a page of their own."""
    gates = [*summary.slo, *(f"--min-score {gate}" for gate in summary.min_score)]
    rows = summary.configurations
    return View(
        ", ".join(summary.models),
        f"{workload.description}; within {', '.join(gates)}; ranked by {_unit(summary)}",
        _headline(summary),
        _tiles(summary),
        [chart] if (chart := _chart(summary)) else [],
        [_table(summary), _searches([row for row in rows if row.folder in with_pages])],
        command=summary.best.command if summary.best else "",
    )


def _unit(summary: Tuning) -> str:
    return ("passed tasks" if summary.graded else f"{episode_of(summary.unit)}s") + _PER[summary.rank_by]


def _headline(summary: Tuning) -> Headline:
    if summary.result == "fail":
        return Headline("NONE PASSES", "bad", "Every configuration failed, or missed the limits or the quality floor.")
    if not (best := summary.best):
        what = "meet the quality floor" if summary.standing("unproven") else "pass"
        return Headline("UNPROVEN", "doubt", f"No configuration was shown to {what}.")
    name, figure = label(best.settings), f"{plain(getattr(best, FIGURES[summary.rank_by]))} {_unit(summary)}"
    if summary.result == "unproven":
        kinds = {finding.kind for finding in summary.findings}
        why = "the search is not settled" if "not_settled" in kinds else "a faster one may meet the quality floor"
        return Headline("BEST SO FAR", "doubt", f"{name} gives {figure}, but {why}.")
    if tied := [label(row.settings) for row in summary.standing("tied")]:
        return Headline("TIED", "plain", f"{name} gives {figure}, and cannot be told apart from {named(tied)}.")
    return Headline("BEST", "good", f"{name} gives {figure}.")


def _tiles(summary: Tuning) -> list[Tile]:
    tiles = []
    if best := summary.best:
        at_least = "" if best.capacity.failing else "at least "
        fails = if_known(best.capacity.failing, "; {:g} fails".format)
        tiles.append(Tile("Capacity", f"{at_least}{best.capacity.passing:g}", summary.unit + fails))
        if score := best.score:
            tiles.append(Tile("Score", percent(score.value), "meets the floor" if best.floor else "with no floor set"))
        if sizing := best.sizing:
            cost = if_known(sizing.usd_per_hour, lambda usd: f", at {dollars(usd)} an hour")
            tiles.append(
                Tile("Replicas", f"{sizing.replicas:,}", f"for {with_unit(sizing.demand, str(sizing.unit))}{cost}")
            )
        tiles += launch_panel.tiles(best.cold_start)
    tried = counted(len(summary.configurations), "configuration")
    effort = f"for {tried}, with {counted(summary.requests.sent, 'request')} in all"
    return [*tiles, Tile("Search", span(summary.duration_s), effort)]


def _ends(ends: Ends) -> str:
    if ends.passing and ends.failing:
        return f"{ends.passing:g} to {ends.failing:g}"
    return if_known(ends.passing, "{:g} or more".format) or if_known(ends.failing, "under {:g}".format)


def _figure(summary: Tuning, row: Configuration, per: str) -> str:
    """A search that was broken off has passed only some load far below its capacity."""
    if row.standing == "dropped":
        return if_known(row.bounds.high, lambda high: f"under {plain(high)}") if per == summary.rank_by else ""
    return "" if row.standing in ("out", "unsettled") else if_known(getattr(row, FIGURES[per]), plain)


def _table(summary: Tuning) -> Table:
    rows = summary.configurations
    headings = {"second": "Passed/s" if summary.graded else f"{episode_of(summary.unit).capitalize()}s/s", **_HEADINGS}
    columns: dict[str, list[str]] = {
        "Configuration": [label(row.settings) for row in rows],
        "Rank": [if_known(row.rank, str) for row in rows],
        "Result": [row.standing for row in rows],
        f"Capacity, {summary.unit}": ["" if row.standing == "dropped" else _ends(row.capacity) for row in rows],
        "Score": [percent(row.score.value) if row.score else "" for row in rows],
        **{heading: [_figure(summary, row, per) for row in rows] for per, heading in headings.items()},
        "Why": [(row.why or "").partition("\n")[0] for row in rows],
    }
    return Table.of_columns("Configurations", columns, None, _NOTE)


def _searches(rows: list[Configuration]) -> Table:
    cells = [
        [
            label(row.settings),
            f"{row.requests.sent:,}",
            number(row.cold_start.ready_s) if row.cold_start else UNKNOWN,
            row.command,
        ]
        for row in rows
    ]
    columns = ["Configuration", "Requests", "Ready, s", "Command"]
    return Table("Searches", columns, cells, [row.folder for row in rows], on_terminal=False)


def _chart(summary: Tuning) -> Chart | None:
    """A dropped configuration is drawn at the most that it could give."""
    series, name = [], FIGURES[summary.rank_by]
    for standing in ("winner", "tied", "unproven", "beaten"):
        if rows := [row for row in summary.standing(standing) if getattr(row, name) is not None]:
            names, values = [label(row.settings) for row in rows], [getattr(row, name) for row in rows]
            low = [row.bounds.low or getattr(row, name) for row in rows]
            high = [row.bounds.high or getattr(row, name) for row in rows]
            series.append(Series(standing, names, values, "dots", CELL_TONES[standing], low=low, high=high))
    if rows := [row for row in summary.standing("dropped") if row.bounds.high]:
        names, most = [label(row.settings) for row in rows], [row.bounds.high for row in rows]
        series.append(Series("dropped: at most", names, most, "crosses", "muted"))
    return Chart("At capacity, with the range that chance leaves", "", _unit(summary), series) if series else None
