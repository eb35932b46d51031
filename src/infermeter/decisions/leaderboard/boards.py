"""Ranks systems, on one board for each workload and load."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import mul
from pathlib import Path

from infermeter.analysis.findings.tokens import EQUAL_WORK
from infermeter.analysis.statistics.ranking import holm
from infermeter.decisions import cautions, pooling, runs, setups
from infermeter.decisions.contamination.report import Contamination
from infermeter.decisions.estimates import estimate
from infermeter.decisions.figures import FIGURES, Figure, quality_of
from infermeter.decisions.leaderboard import saturation
from infermeter.decisions.leaderboard import view as leaderboard_view
from infermeter.decisions.leaderboard.summary import Board, Leaderboard, Standing
from infermeter.decisions.pairs import Pair
from infermeter.decisions.runs import Entry, Measured
from infermeter.decisions.work import Work
from infermeter.model.figures import Estimate, present
from infermeter.model.finding import Finding
from infermeter.store.folder import RunFolder
from infermeter.store.versions import read_json
from infermeter.studies import output
from infermeter.studies.output import StudyResult

_TIME = FIGURES["time_to_completion_ms.mean"]
_SPEEDS = ("time_to_completion_ms.mean", "ttft_ms.mean", "output_tokens_per_s")


def read_inputs(arguments: Sequence[str]) -> tuple[list[Measured], list[Contamination]]:
    """The runs, and the results of `infermeter contamination` that were named among them."""
    checks = {
        argument: read_json(RunFolder(argument).summary, Contamination)
        for argument in arguments
        if output.kind_in(Path(argument)) == "contamination"
    }
    return runs.read_runs(argument for argument in arguments if argument not in checks), list(checks.values())


def publish(
    measured: Sequence[Measured], checks: Sequence[Contamination], folder: RunFolder, title: str
) -> StudyResult[Leaderboard]:
    summary = build(measured, checks)
    folder.report = folder.path / "index.html"
    view = leaderboard_view.describe(summary, title)
    return output.write(folder, summary, view, page=leaderboard_view.render)


def build(measured: Sequence[Measured], checks: Sequence[Contamination]) -> Leaderboard:
    entries, findings = pooling.entries(measured)
    grouped: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        grouped[repr((setups.conditions(entry.runs[0]), entry.simulated))].append(entry)
    flagged = {check.run_id for check in checks if check.flagged}
    boards = [_board(rivals, flagged) for rivals in grouped.values()]
    of_task: dict[str, list[setups.Facts]] = defaultdict(list)
    for board in boards:
        of_task[board.task].append(board.setup)
    varying = {
        task: {name for setup in of_boards for name in setups.differing(of_boards[0], setup)}
        for task, of_boards in of_task.items()
    }
    for board in boards:
        names = [name for name in board.setup if name in varying[board.task]]
        board.name = ", ".join([board.task, *(f"{n} {board.setup[n][:40]}" for n in names)])
    findings += cautions.of_runs(entries)
    for on_board, board in zip(grouped.values(), boards, strict=True):
        findings += [*cautions.unevenly_asked(on_board, board.name), *_unequal_work(on_board)]
    if strays := {check.run_id for check in checks} - {run.manifest.run_id for run in measured}:
        message = f"{len(strays)} of the contamination checks are of runs that are not here, and are not used."
        findings.append(Finding("check_unused", "warning", message, "Name the run that was checked, too."))
    return Leaderboard(simulated=any(entry.simulated for entry in entries), boards=boards, findings=findings)


def _board(entries: Sequence[Entry], flagged_runs: set[str]) -> Board:
    first = entries[0].runs[0]
    quality, info = quality_of(first.summary), first.manifest.workload
    per = "passed_task" if quality and quality.is_share else "task"
    names = [*([quality.name] if quality else []), *_SPEEDS, f"usd_per_{per}", f"joules_per_{per}"]
    if any(entry.unanswered for entry in entries):
        names[bool(quality) : bool(quality)] = ["answered_share", "answered_success_rate"]
    systems = {entry: _system(entry, names, Work.of(entries[0].rows, entry.rows)) for entry in entries}
    figure = quality or _TIME
    for entry, system in systems.items():
        if why := _why_unranked(entry, figure):
            system.unranked = why
    ranked = [entry for entry, system in systems.items() if system.unranked is None]
    beaten = _beaten(ranked, figure)
    for entry in ranked:
        systems[entry].rank = 1 + beaten[entry]
    _rank_the_doubtful(systems, ranked, figure)
    ranked = [entry for entry in ranked if systems[entry].rank]
    flagged = [entry.name for entry in entries if flagged_runs & {run.manifest.run_id for run in entry.runs}]
    scores = [systems[entry].figures[figure.name].value for entry in ranked]
    trust = saturation.assess(scores, [e.rows for e in ranked], beaten.total(), flagged) if quality and ranked else None
    sign = -1 if figure.higher_is_better else 1

    def standing(system: Standing) -> tuple[float, float]:
        return system.rank or len(entries) + 1, sign * system.figures.get(figure.name, Estimate(0)).value

    return Board(
        task=first.task or setups.task_name(first),
        data=info.description or info.kind,
        setup=setups.conditions(first) | ({"server": "simulated"} if entries[0].simulated else {}),
        ranked_by=figure.name,
        figures=[name for name in names if any(name in system.figures for system in systems.values())],
        saturation=trust,
        systems=sorted(systems.values(), key=standing),
    )


def _rank_the_doubtful(systems: Mapping[Entry, Standing], ranked: Sequence[Entry], figure: Figure) -> None:
    """A rank must not come from failures. A figure that is flattered, and still behind all the others, ranks last."""
    if figure.is_graded and any(entry.unanswered for entry in ranked):
        by_answers = _beaten(ranked, FIGURES["answered_success_rate"]) if figure.is_share else Counter()
        for entry in ranked:
            if entry.unanswered and systems[entry].rank != 1 + by_answers[entry]:
                systems[entry].rank, systems[entry].unranked = None, entry.unanswered
    for entry, system in systems.items():
        is_flattered = (doubt := entry.doubt(figure)) and system.unranked == doubt.why
        if ranked and is_flattered and all(entry in _beaten([other, entry], figure) for other in ranked):
            system.rank, system.unranked = 1 + len(ranked), None


def _unequal_work(entries: Sequence[Entry]) -> Iterator[Finding]:
    for entry in entries[1:]:
        work = Work.of(entries[0].rows, entry.rows)
        yield from cautions.other_tokens(entries[0], entry, work.token_size)
        if not (entry.summary.quality or EQUAL_WORK < work.reply_length < 1 / EQUAL_WORK):
            message = (
                f"The replies of {entry.name} are {work.reply_length:.2f} times as long as those of {entries[0].name}. "
                "A shorter time that this could explain earns no rank."
            )
            yield Finding("not_comparable", "warning", message, "Grade the replies, or fix their length.")


def _system(entry: Entry, names: Sequence[str], work: Work) -> Standing:
    """Its tokens are counted as the board's first system would count their text."""
    figures = present({name: estimate(entry, FIGURES[name]) for name in names})
    return Standing(
        name=entry.name,
        folders=entry.folders,
        measured=min(run.manifest.created for run in entry.runs),
        energy_boundary=entry.boundary,
        cost_basis=entry.cost_basis,
        figures={
            n: figure.mapped(partial(mul, work.token_size ** FIGURES[n].token_power)) for n, figure in figures.items()
        },
    )


def _why_unranked(entry: Entry, figure: Figure) -> str | None:
    if entry.incomplete:
        return entry.incomplete
    if entry.has_ungraded:
        return "not fully graded"
    if figure is _TIME and entry.unanswered:
        return entry.unanswered
    if doubt := entry.doubt(figure):
        return doubt.why
    return None if entry.value(figure) else "not measured"


def _beaten(entries: Sequence[Entry], figure: Figure) -> Counter[Entry]:
    """How many pairs each has lost, of those that can be told apart, allowing for the number of pairs."""
    chances, losers = [], []
    for a, b in itertools.combinations(entries, 2):
        if gap := Pair(a, b).difference(figure):
            chances.append(gap.chance())
            losers.append(a if gap.is_gain else b)
    return Counter(itertools.compress(losers, holm(chances)))
