"""Runs a capacity search, and writes its summary and page."""

import time

from infermeter.render.text import span
from infermeter.render.view import View
from infermeter.runner.results import rebuild
from infermeter.spec import Spec
from infermeter.studies import output
from infermeter.studies.capacity import summary as capacity_summary
from infermeter.studies.capacity import view as capacity_view
from infermeter.studies.capacity.bracket import Bracket
from infermeter.studies.capacity.prober import Prober
from infermeter.studies.capacity.replay import search_of
from infermeter.studies.capacity.search import Goal, SearchResult
from infermeter.studies.capacity.sizing import Demand
from infermeter.studies.capacity.timetable import Timetable
from infermeter.studies.session import Session
from infermeter.studies.units import load_unit
from infermeter.tasks import GradedRun

# A search that needs less than this is not worth a word.
_LONG_S = 120.0


def find_capacity(
    spec: Spec, goal: Goal, *, demand: Demand | None = None, quiet: bool = False, graded: GradedRun | None = None
) -> output.StudyResult[capacity_summary.Capacity]:
    """The spec's own load is ignored. `graded` takes the place of its workload."""
    folder = output.new_folder(spec.out, "capacity")
    folder.check_unused()
    trace = Timetable.of(spec) if goal.open_loop and not graded else None
    with Session(folder, quiet=quiet) as session:
        session.engine(spec)  # A download is no part of the time budget.
        session.launch(spec)
        prober, started = Prober(spec, session, goal, graded, trace, demand), time.monotonic()
        watch = _TimeLeftNotes(session, goal, prober)
        result = search_of(prober, goal, trace, watch).run()
        if not prober.runs:
            raise session.why_nothing("--max-time leaves no time for a request.")
        summary = capacity_summary.summarise(
            spec, goal, result, prober.runs, session.stopped, session.error, demand, trace
        )
        summary.duration_s = time.monotonic() - started
        return output.write(folder, summary, describe_search(summary, result, prober), session.stopped, session.error)


def describe_search(summary: capacity_summary.Capacity, result: SearchResult, prober: Prober) -> View:
    """Only the probes at its ends keep a page. One takes megabytes, and `infermeter report` draws any again."""
    kept = [prober.runs[end.last] for end in result.bracket.ends() if end] or [*prober.runs.values()][-1:]
    for results in prober.runs.values():
        if all(results is not other for other in kept):
            results.folder.report.unlink(missing_ok=True)
        elif not results.folder.report.exists():
            rebuild(results.folder)
    # The first probe is at no speed of a trace.
    manifest = next(iter(prober.runs.values())).manifest
    return capacity_view.describe(summary, manifest, [results.folder.path.name for results in kept])


class _TimeLeftNotes:
    """Says, each time that the bracket moves, how long the rest should take."""

    def __init__(self, session: Session, goal: Goal, prober: Prober) -> None:
        self._say, self._goal, self._runs = session.progress.say, goal, prober.runs
        self._said: tuple[float, float] | None = None

    def __call__(self, bracket: Bracket, needs_s: float) -> None:
        low, high = bracket.safe_pass, bracket.safe_fail
        if low and high and needs_s > _LONG_S and self._said != (low.load, high.load):
            hint = "" if self._said else " Ctrl-C reports the bracket so far."
            self._said = low.load, high.load
            self._say(
                f"So far {low.load:g} to {high.load:g} "
                f"{load_unit(self._goal.load, self._runs[low.last].manifest.workload)}; "
                f"about {span(needs_s)} more to come within {self._goal.tolerance * 100:g}%.{hint}"
            )
