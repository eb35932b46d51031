"""Runs the points of a grid, and takes up a sweep where it stopped."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from infermeter.errors import InfermeterError
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.render.text import number
from infermeter.runner.results import ensure_results, rebuild
from infermeter.servers.launch import LOG
from infermeter.spec.prices import written_price
from infermeter.store.folder import RunFolder, write_json
from infermeter.studies import output, plans
from infermeter.studies.session import Session, set_aside
from infermeter.studies.sweep import grid
from infermeter.studies.sweep import summary as sweep_summary
from infermeter.studies.sweep import view as sweep_view
from infermeter.studies.sweep.grid import GridPoint
from infermeter.studies.sweep.summary import Finished

_FILE = "sweep.json"


class _Plan(msgspec.Struct):
    """What all the points share."""

    format_version: int
    varied: list[str]
    spec: dict[str, object]


def sweep(points: Sequence[GridPoint], repeats: int, *, quiet: bool = False) -> output.StudyResult[sweep_summary.Sweep]:
    """Every point is run once before any is repeated, so that a server which drifts shows as spread."""
    folder, plan = output.new_folder(points[0].spec.out, "sweep"), _plan(points[0])
    if stored := plans.read(folder, _FILE, _Plan):
        varied = set(stored.varied) ^ set(plan.varied)
        plans.refuse_if_changed(folder, "sweep", varied | set(plans.changed(stored.spec, plan.spec)))
    with Session(folder, quiet=quiet) as session:
        runs = _Runs(session, points, repeats)
        if not stored:
            with folder.writing():
                write_json(folder.path / _FILE, plan)
        try:
            runs.make_missing()
        finally:
            if {entry.name for entry in folder.entries()} - {LOG} == {_FILE}:
                (folder.path / _FILE).unlink()  # Nothing was measured, so nothing stands in the way.
        if not runs.finished:
            raise next(iter(runs.errors.values()), session.why_nothing())
        again = f"Give the same command with --out {shlex.quote(str(folder.path))} to make the rest."
        summary = sweep_summary.summarise(points, repeats, runs.finished, runs.errors, session.stopped, again)
        manifest = next(iter(runs.finished.values())).manifest
        return output.write(folder, summary, sweep_view.describe(summary, manifest), session.stopped)


def _plan(point: GridPoint) -> _Plan:
    shared = plans.stored_options(point.spec, without=point.settings)
    if "model" in point.settings and not point.spec.row_models:
        shared.pop("row_models", None)  # It is the default then.
    if point.command:
        shared["serve"] = point.command
    if point.gpus_from:
        shared["gpus"] = point.gpus_from
        if "hourly" in (price := point.spec.price or {}):
            shared["price"] = written_price({**price, "hourly": round(price["hourly"] / (point.spec.gpus or 1), 9)})
    if isinstance(body := shared.get("extra_body"), dict):
        shared["extra_body"] = {
            name: value for name, value in body.items() if f"extra_body.{name}" not in point.settings
        }
    return _Plan(FORMAT_VERSION, list(point.settings), shared)


class _Runs:
    def __init__(self, session: Session, points: Sequence[GridPoint], repeats: int) -> None:
        self._session = session
        self._wanted = {point.folder(n): (point, n) for n in range(repeats) for point in points}
        self.finished: dict[str, Finished] = {}
        self.errors: dict[str, InfermeterError] = {}

    def make_missing(self) -> None:
        session = self._session
        for name in self._wanted:
            if finished := _read_finished(RunFolder(session.folder.path / name)):
                self.finished[name] = finished
        session.count_earlier_cost(depth=1)
        if self.finished:
            session.progress.say(f"Resuming: {len(self.finished):,} of {len(self._wanted):,} runs are done")
        with session.stopping():
            for index, (name, (point, repeat)) in enumerate(self._wanted.items()):
                if name not in self.finished:
                    outcome = self._make(name, point, repeat, index)
                    session.progress.say(f"{index + 1:,}/{len(self._wanted):,}  {_label(point, repeat)}: {outcome}")

    def _make(self, name: str, point: GridPoint, repeat: int, index: int) -> str:
        """A point that cannot run does not stop the others."""
        spec = point.spec
        salt = spec.salt if spec.salt is None else (spec.salt + index) % 2**32
        try:
            set_aside(RunFolder(self._session.folder.path / name))
            results = self._session.run(
                replace(spec, seed=(spec.seed + repeat) % 2**32, salt=salt), name, for_speed=True
            )
            if results.summary.status != "complete":
                raise InfermeterError(" ".join(finding.message for finding in results.summary.findings[:2]))
        except InfermeterError as error:
            self.errors[name] = error
            return f"could not run. {error}"
        self.finished[name] = Finished(results.manifest, summary := results.summary)
        speed = f"{number(summary.output_tokens_per_s)} tokens/s" if summary.output_tokens_per_s is not None else "done"
        speed = f"{number(summary.inputs_per_s)} inputs/s" if summary.inputs_per_s is not None else speed
        return ", ".join([speed, *([summary.result] if summary.result else [])])


def _label(point: GridPoint, repeat: int) -> str:
    parts = [f"{name} {grid.show(value)}" for name, value in point.settings.items()]
    return ", ".join(parts + [f"run {repeat + 1}"] * bool(repeat or not parts))


def _read_finished(folder: RunFolder) -> Finished | None:
    if not folder.manifest.exists() or (manifest := folder.read_manifest()).outcome.stopped != "finished":
        return None
    ensure_results(folder)
    summary = folder.read_summary()
    return Finished(manifest, rebuild(folder).summary if summary.is_outdated else summary)
