"""A scorecard, in words and tables."""

from dataclasses import replace

from infermeter.decisions.figures import FIGURES
from infermeter.decisions.scorecard.summary import BreakEven, OnTask, Scorecard, Weighed
from infermeter.model.figures import Estimate
from infermeter.model.finding import counted
from infermeter.model.prices import HOURS_IN_MONTH
from infermeter.render import templates
from infermeter.render.section import Tile
from infermeter.render.text import dollars, if_known, percent
from infermeter.render.view import UNKNOWN, Cell, Table, View
from infermeter.render.wording import Headline
from infermeter.store.folder import RunFolder
from infermeter.studies import output
from infermeter.studies.output import StudyResult

# The characters that fit a printed line of these columns.
_NAME_LINE, _REASON_LINE = 30, 80


def _describe(summary: Scorecard, folder: RunFolder) -> View:
    weights = "; ".join(f"{FIGURES[name].in_words} {weight:g}" for name, weight in summary.weights.items())
    subtitle = f"{counted(len(summary.systems), 'system')} on {counted(len(summary.tasks), 'task')}."
    tables = [_standing(summary), *(_task(summary, task, folder) for task in summary.tasks), _break_even(summary)]
    tables = [table for table in tables if table.rows]
    return View(summary.card, f"{subtitle} Weights: {weights}.", _headline(summary), _tiles(summary), [], tables)


def publish(summary: Scorecard, folder: RunFolder) -> StudyResult[Scorecard]:
    return output.write(folder, summary, _describe(summary, folder), page=_page)


def _page(view: View, summary: Scorecard) -> bytes:
    return templates.render("scorecard.html", view, summary, rows=_printed_rows(view, summary))


def _printed_rows(view: View, summary: Scorecard) -> int:
    """About how many lines it takes. The style sheet sizes the print by this, so that it fits one sheet."""
    rows = (row for table in view.tables for row in table.cells)
    lines = sum(max(1, len(row[0].text) / _NAME_LINE, len(row[-1].text) / _REASON_LINE) for row in rows)
    return round(lines + 2 * (len(view.tables) + len(summary.findings)))


def _headline(summary: Scorecard) -> Headline:
    if summary.winner is not None:
        return Headline("WINNER", "good", f"{summary.winner}. {summary.reason}")
    return Headline("NO WINNER", "doubt" if summary.reason else "bad", summary.reason or "No system met every target.")


def _tiles(summary: Scorecard) -> list[Tile]:
    systems = summary.systems
    tiles = [
        Tile("Shortlisted", f"{sum(candidate.result != 'out' for candidate in systems)} of {len(systems)}", "systems")
    ]
    if summary.winner is not None and summary.tipping is not None:
        share = systems[0].win_share or 0
        value = "Same winner" if share == 1 else f"Wins {percent(share, 0)}"
        tiles.append(Tile("With other weights", value, "when each is drawn from a third to three times its value"))
        if tips := sorted(summary.tipping, key=lambda tip: max(tip.factor, 1 / tip.factor)):
            name = tips[0].task or FIGURES[str(tips[0].figure)].in_words
            note = f"wins if the weight of {name} is {tips[0].factor:.2g} times as much"
            tiles.append(Tile("Nearest change", tips[0].winner, note))
    elif summary.winner is not None:
        tiles.append(Tile("With other weights", "Same winner", "since the weights had no choice to make"))
    return tiles


def _standing(summary: Scorecard) -> Table:
    rows = [
        [
            candidate.name,
            "; ".join(dict.fromkeys(task.model for task in candidate.tasks.values())),
            "; ".join(dict.fromkeys(task.price for task in candidate.tasks.values() if task.price)) or UNKNOWN,
            candidate.result,
            if_known(candidate.score, "{:.1f}".format, UNKNOWN),
            "; ".join(candidate.reasons)
            or if_known(candidate.win_share, lambda share: f"wins {percent(share, 0)} of other weightings"),
        ]
        for candidate in summary.systems
    ]
    note = "A score of 100 is the best of the shortlist in every weighed figure."
    return Table("Standing", ["System", "Model", "Price", "Result", "Score", "Why"], rows, note=note)


def _task(summary: Scorecard, task: Weighed, folder: RunFolder) -> Table:
    results = {
        candidate.name: candidate.tasks[task.name] for candidate in summary.systems if task.name in candidate.tasks
    }
    shown = {name for result in results.values() for name in result.figures} | task.targets.keys()
    names = [name for name in FIGURES if name in shown]
    columns = ["System", *(_column(name, task) + _limit(name, task.targets) for name in names)]
    rows: list[list[str | Cell]] = [
        [system, *(_cell(name, result, task) for name in names)] for system, result in results.items()
    ]
    links = [output.link(folder, result.folders[0]) for result in results.values()]
    weight = f" (weight {task.weight:g})" if task.weight != 1 else ""
    note = "Ranges are 95% intervals." + " Joules are the whole system's, unless marked." * any(
        "joules" in n for n in names
    )
    return Table(f"Task: {task.name}{weight}", columns, rows, links, note if task is summary.tasks[-1] else "")


def _by_the_thousand(name: str, task: Weighed) -> bool:
    return name == "usd_per_task" and name not in task.targets


def _column(name: str, task: Weighed) -> str:
    return "Cost per 1,000 tasks" if _by_the_thousand(name, task) else FIGURES[name].label


def _limit(name: str, targets: dict[str, float]) -> str:
    figure = FIGURES[name]
    if name not in targets:
        return ""
    return " " + f"{'≥' if figure.higher_is_better else '≤'} {figure.show(targets[name])}".replace(" ", "\xa0")


def _cell(name: str, result: OnTask, task: Weighed) -> str | Cell:
    if not (estimate := result.figures.get(name)):
        none_passed = result.figures.get("success_rate", Estimate(1)).value == 0
        return "none passed" if none_passed and FIGURES[name].is_per_pass else "not measured"
    if _by_the_thousand(name, task):
        estimate = estimate.mapped(lambda usd: 1000 * usd)
    boundary = result.energy_boundary if FIGURES[name].family == "energy" else None
    cover = f" ({boundary})" if boundary not in (None, "system") else ""
    return replace(FIGURES[name].cell(estimate, cover), mark=result.targets.get(name, ""))


def _break_even(summary: Scorecard) -> Table:
    def volume(even: BreakEven) -> str:
        if (tasks := even.passed_tasks_per_month) is None:
            return "never: its electricity costs more"
        return f"{tasks:,.0f}" if tasks <= even.capacity_per_month else f"never at this load: it takes {tasks:,.0f}"

    out = {candidate.name for candidate in summary.systems if candidate.result == "out"}
    columns = ["Self-hosted", "Task", "A month", "API", "A passed task", "Cheaper from", "It can pass"]
    rows = [
        [
            *(even.system, even.task, dollars(even.usd_per_month)),
            *(even.api, dollars(even.api_usd_per_passed_task), volume(even), f"{even.capacity_per_month:,.0f}"),
        ]
        for even in summary.break_even
        if not {even.system, even.api} & out
    ]
    note = f"Volumes are passed tasks in a month of {HOURS_IN_MONTH} hours, on one such system at the measured load."
    return Table("When self-hosting beats the API", columns, rows, note=note)
