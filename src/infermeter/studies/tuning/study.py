"""Runs a tuning, or takes one up, and writes its summary and pages."""

import shlex
import time

from infermeter.errors import InfermeterError
from infermeter.studies import output
from infermeter.studies.capacity.search import Goal
from infermeter.studies.capacity.sizing import Demand
from infermeter.studies.capacity.study import describe_search
from infermeter.studies.capacity.timetable import Timetable
from infermeter.studies.session import Session
from infermeter.studies.tuning import view as tuning_view
from infermeter.studies.tuning.candidate import ServerCandidate, TuningContext
from infermeter.studies.tuning.grid import Grid
from infermeter.studies.tuning.journal import open_journal
from infermeter.studies.tuning.race import race
from infermeter.studies.tuning.summary import Tuning, summarise
from infermeter.studies.units import load_unit


def tune(
    grid: Grid,
    goal: Goal,
    *,
    rank_by: str | None = None,
    drops: bool = True,
    demand: Demand | None = None,
    quiet: bool = False,
) -> output.StudyResult[Tuning]:
    """`goal.max_time_s` is for all of it, with the starts of the servers."""
    spec, rank_by = grid.points[0].spec, rank_by or ("gpu" if grid.gpus_from else "second")
    if rank_by == "gpu" and not spec.gpus:
        raise InfermeterError("--rank-by gpu needs --gpus N, or --gpus '{NAME}' for a name of the grid.")
    if rank_by == "dollar" and not (any((spec.price or {}).values()) or spec.price_table):
        raise InfermeterError("--rank-by dollar needs a price, such as --price hourly=3.2.")
    folder, started = output.new_folder(spec.out, "tuning"), time.monotonic()
    with Session(folder, quiet=quiet) as session:
        workload = session.check_data(spec)
        if demand:
            demand.check(load_unit(goal.load, workload))
        journal = open_journal(folder, grid, goal, workload.sha256)
        trace = Timetable.of(spec) if goal.open_loop else None
        journal.write(folder)
        context = TuningContext(session, journal, goal, rank_by, workload, trace, demand)
        candidates = [ServerCandidate(point, context) for point in grid.points]
        session.count_earlier_cost(depth=2)
        if begun := sum(bool(candidate.capacity) for candidate in candidates):
            session.progress.say(f"Resuming: {begun:,} of {len(candidates):,} configurations were begun")
        with session.stopping():
            race(candidates, goal.max_time_s and max(1e-3, started + goal.max_time_s - time.monotonic()), drops=drops)
        session.stop_server()
        if not (with_pages := {candidate.folder.path.name for candidate in candidates if candidate.capacity}):
            failures = (f"No configuration ran. {each.name}: {each.error}" for each in candidates if each.error)
            raise session.why_nothing(next(failures, "--max-time leaves no time for a request."))
        again = f"Give the same command with --out {shlex.quote(str(folder.path))} to go on."
        summary = summarise(candidates, rank_by, session.stopped, again, time.monotonic() - started)
        for candidate in candidates:
            if capacity := candidate.capacity:
                capacity.duration_s = sum(probe.duration_s for probe in capacity.probes)
                output.write(candidate.folder, capacity, describe_search(capacity, candidate.search, candidate.prober))
        shown = tuning_view.describe(summary, workload, with_pages)
        return output.write(folder, summary, shown, session.stopped, session.error)
