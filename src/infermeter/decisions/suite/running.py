"""Makes the runs of a suite that are still missing, and ends in its scorecard and a leaderboard."""

import os
import shlex

from infermeter.decisions import runs
from infermeter.decisions.folders import INTERRUPTED, SUITE_FILE
from infermeter.decisions.leaderboard import boards
from infermeter.decisions.rows import read_rows
from infermeter.decisions.runs import SuiteRun, SuiteRuns
from infermeter.decisions.scorecard import scoring, view
from infermeter.decisions.scorecard.summary import Scorecard
from infermeter.decisions.suite.plan import LEADERBOARD, Planned, SuitePlan
from infermeter.errors import InfermeterError
from infermeter.model.finding import Finding
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.runner.preparation import prepare_graded
from infermeter.runner.results import ensure_results
from infermeter.runner.resume import resume
from infermeter.spec import Role, Spec, flag, options, with_role
from infermeter.store.folder import RunFolder, write_json
from infermeter.studies import output, plans
from infermeter.studies.output import StudyResult
from infermeter.studies.session import Session, Stopped, set_aside


def run_suite(plan: SuitePlan, out: str | None, *, quiet: bool) -> StudyResult[Scorecard]:
    folder = output.new_folder(out, "suite")
    for planned in {planned.task: planned for planned in plan.runs}.values():
        prepare_graded(planned.spec, 0)  # A task that cannot be read should not wait for hours to say so.
    with Session(folder, quiet=quiet) as session:
        stored = _read_stored(folder, plan)
        errors: dict[str, InfermeterError] = {}
        again = f"Give the same command with --out {shlex.quote(str(folder.path))} to make the rest."
        try:
            for number, planned in enumerate(plan.runs, 1):
                session.progress.say(f"[{number}/{len(plan.runs)}] {planned.task} on {planned.system}")
                try:
                    _make(session, planned, stored)
                except InfermeterError as error:
                    session.progress.say(f"It could not run: {error}")
                    errors[f"{planned.task} on {planned.system}"] = error
        except (Stopped, KeyboardInterrupt):
            session.progress.say(f"Interrupted. {again}")
            raise KeyboardInterrupt from None
        made = [
            str(path) for run_plan in plan.runs if ((path := folder.path / run_plan.folder) / "manifest.json").exists()
        ]
        if not made:
            raise next(iter(errors.values()))
        measured = runs.read_runs(made)
        failures = [Finding("run_failed", "error", f"{name} did not run: {why}", again) for name, why in errors.items()]
        board = boards.publish(measured, [], RunFolder(folder.path / LEADERBOARD), plan.card.name)
        session.progress.say(f"Leaderboard: {board.folder.report}")
        summary = scoring.score(plan.card, measured, failures)
        return view.publish(summary, folder)


def _read_stored(folder: RunFolder, plan: SuitePlan) -> SuiteRuns:
    """Systems and tasks may be added to a suite, but a run that was begun must keep its options."""
    stored = plans.read(folder, SUITE_FILE, SuiteRuns) or SuiteRuns(FORMAT_VERSION, {})
    for planned in plan.runs:
        if planned.folder in stored.runs and (folder.path / planned.folder / "manifest.json").exists():
            before, now = stored.runs[planned.folder].spec, _options(planned.spec)
            implied = [] if "row_models" in before else ["row_models"]  # It follows from which systems there are.
            if changed := plans.changed(before, now, free=[*with_role(Role.ADDRESS), *implied]):
                raise InfermeterError(
                    f"{folder.path / planned.folder} was run with another {', '.join(map(flag, changed))}. "
                    "Remove that folder to run it anew, or choose another --out."
                )
    return stored


def _options(spec: Spec) -> dict[str, object]:
    """Paths are made absolute, since the suite may be taken up from another folder."""
    stored = plans.stored_options(spec)
    paths = {name: str(stored[name]) for name, option in options().items() if option.is_path and name in stored}
    return stored | {name: os.path.realpath(path) for name, path in paths.items() if os.path.exists(path)}  # noqa: PTH110


def _make(session: Session, planned: Planned, stored: SuiteRuns) -> None:
    folder = RunFolder(session.folder.path / planned.folder)
    with session.folder.writing():
        stored.runs[planned.folder] = SuiteRun(planned.system, planned.task, _options(planned.spec))
        write_json(session.folder.path / SUITE_FILE, stored)
        if folder.manifest.exists() and (_is_finished(folder) or _resumed(session, planned, folder)):
            return
        if folder.path.exists():
            set_aside(folder, session.folder.path / INTERRUPTED / planned.folder)
    session.spent_usd = 0  # --max-cost is each run's own.
    session.progress.announced = False
    try:
        session.run(planned.spec, planned.folder, ranked=True)
    except Stopped as stop:
        if stop.why == "signal":
            raise


def _is_finished(folder: RunFolder) -> bool:
    """A run whose server went down fails the rest of its requests, and so looks complete."""
    ensure_results(folder)
    summary = folder.read_summary()
    if summary.status != "complete" or summary.ungraded or not summary.requests.ok:
        return False
    return not summary.too_many_failed or bool(read_rows(folder, folder.read_manifest(), summary)["answered"][-1])


def _resumed(session: Session, planned: Planned, folder: RunFolder) -> bool:
    """A metered run is made again, since a resumed one has no energy figure, and so is one that ends by time."""
    begun = Spec.of(folder.read_manifest())
    if (folder.meters.exists() and folder.read_summary().energy is not None) or begun.duration or begun.stages:
        return False
    given = {name: planned.options[name] for name in with_role(Role.AGAIN) if name in planned.options}
    session.stop_server()
    if resume(folder, given, session.progress).manifest.outcome.stopped == "signal":
        raise Stopped("signal")
    return True
