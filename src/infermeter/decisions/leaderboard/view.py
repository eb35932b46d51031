"""A leaderboard as tables and as a page with Pareto plots."""

from collections import defaultdict
from collections.abc import Iterator

from infermeter.analysis.statistics.ranking import pareto_front
from infermeter.decisions.figures import FIGURES
from infermeter.decisions.leaderboard.summary import Board, Leaderboard, Standing
from infermeter.model import metrics
from infermeter.model.figures import Estimate
from infermeter.model.finding import counted
from infermeter.render import templates
from infermeter.render.chart import Chart, Series
from infermeter.render.section import Tile
from infermeter.render.text import percent
from infermeter.render.view import Cell, Table, View, with_interval
from infermeter.render.wording import Headline


def describe(summary: Leaderboard, title: str) -> View:
    boards = summary.boards
    systems = {system.name for board in boards for system in board.systems}
    subtitle = f"{counted(len(systems), 'system')} on {counted(len(boards), 'workload')}."
    sentence = "Each workload has a board of its own. Systems share a rank where they cannot be told apart."
    tiles = [
        Tile(b.name, saturation.stage, f"({saturation.reason.rstrip('.')})")
        for b in boards
        if (saturation := b.saturation) and saturation.stage
    ]
    return View(title, subtitle, Headline("RANKED", "plain", sentence), tiles, [], [_table(b) for b in boards])


def _table(board: Board) -> Table:
    """The terminal has room only for the interval of the figure that ranks."""

    def cell(system: Standing, name: str) -> Cell:
        estimate = system.figures.get(name)
        brief = estimate if name == board.ranked_by else Estimate(estimate.value) if estimate else None
        estimated = FIGURES[name].family == "energy" and estimate and "estimated" in str(system.energy_boundary)
        return with_interval(brief, FIGURES[name].show, " (estimate)" * bool(estimated))

    rows: list[list[str | Cell]] = [
        [standing.name, str(standing.rank or standing.unranked), *(cell(standing, name) for name in board.figures)]
        for standing in board.systems
    ]
    columns = ["System", "Rank", *(FIGURES[name].label for name in board.figures)]
    return Table(board.name, columns, rows, note=" ".join(f"{label}: {text}." for label, text in _facts(board)))


def _facts(board: Board) -> Iterator[tuple[str, str]]:
    setup = board.setup
    yield "Data", board.data + (f" (SHA-256 {setup['data']})" if "data" in setup else "")
    judge = f", model-labelled by {setup['judge']}" if "judge" in setup else ""
    yield "Grader", setup.get("grader", "none") + judge
    yield "Load", setup["load"] + (", simulated" if "server" in setup else "")
    yield "Ranked by", FIGURES[board.ranked_by].in_words
    if saturation := board.saturation:
        parts = [f"index {saturation.index:.2f}"] if saturation.index is not None else []
        parts.append(f"{percent(saturation.headroom)} headroom")
        if saturation.passed_by_all is not None:
            parts.append(f"{percent(saturation.passed_by_all, 0)} of questions passed by all")
        yield "Saturation", ", ".join([*parts, f"{saturation.pairs_separated} of {saturation.pairs} pairs told apart"])


def render(view: View, summary: Leaderboard) -> bytes:
    boards = summary.boards
    charts = [chart for index, board in enumerate(boards) for chart in _charts(board, f"charts-{index}")]
    return templates.render(
        "leaderboard.html",
        View(view.title, view.subtitle, view.headline, charts=charts),
        summary,
        known=FIGURES,
        cells=[
            [{n: FIGURES[n].cell(estimate) for n, estimate in standing.figures.items()} for standing in b.systems]
            for b in boards
        ],
        facts=[list(_facts(board)) for board in boards],
    )


def _charts(board: Board, element: str) -> Iterator[Chart]:
    """Joules that cover different things go on different plots."""
    if (quality := FIGURES[board.ranked_by]).family != "quality":
        return
    for name in board.figures:
        figure = FIGURES[name]
        if not (figure.metric is metrics.TIME_TO_COMPLETION or figure.family in ("energy", "cost")):
            continue
        groups: dict[str, list[Standing]] = defaultdict(list)
        for system in board.systems:
            if system.rank and name in system.figures:
                groups[f" ({system.energy_boundary})" if figure.family == "energy" else ""].append(system)
        for cover, systems in groups.items():
            dots = [
                Series.of(each.name, [each.figures[name]], [each.figures[quality.name]], "dots") for each in systems
            ]
            points = [(standing.figures[name].value, standing.figures[quality.name].value) for standing in systems]
            x, y = zip(*(points[index] for index in pareto_front([(-x, y) for x, y in points])), strict=True)
            yield Chart(
                f"Quality against {figure.family}{cover}", f"{figure.label} ({figure.metric.unit})", quality.label,
                [Series("Front", x, y, "steps", "muted"), *dots], element=element, height=300 + 20 * min(len(dots), 8),
                is_share=quality.is_share,
            )  # fmt: skip
