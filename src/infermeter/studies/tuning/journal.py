"""tuning.json: what all configurations share, and how far each has come. Nothing in it is run, or is a path."""

import msgspec

from infermeter.model.manifest import FORMAT_VERSION
from infermeter.store.folder import RunFolder, write_json
from infermeter.studies import plans
from infermeter.studies.capacity.reading import Trial
from infermeter.studies.capacity.search import Ending, Goal
from infermeter.studies.tuning.grid import Grid

FILE = "tuning.json"
# What may differ when it is taken up again.
_FREE = ("name", "tag")


class TuningEntry(msgspec.Struct, omit_defaults=True):
    # Of probe-00, probe-01 and so on.
    trials: list[Trial] = []
    ending: Ending = "stopped"
    graded: bool = False
    # How its server ended under load. One that did not start is tried again.
    crash: str | None = None


class TuningJournal(msgspec.Struct):
    format_version: int
    shared: dict[str, object]
    # By their folders.
    entries: dict[str, TuningEntry] = {}

    def write(self, folder: RunFolder) -> None:
        with folder.writing():
            write_json(folder.path / FILE, self)


def open_journal(folder: RunFolder, grid: Grid, goal: Goal, data_sha256: str | None) -> TuningJournal:
    """That of an earlier part of this same tuning, or a new one."""
    shared = plans.stored_options(grid.spec, without=_FREE) | {"gpus": grid.gpus_from or grid.spec.gpus}
    new = TuningJournal(
        FORMAT_VERSION, shared | {"dataset": data_sha256, "search": goal.load, "max_load": goal.ceiling}
    )
    stored = plans.read(folder, FILE, TuningJournal)
    if not (stored and any(entry.trials for entry in stored.entries.values())):  # As after a slip in the command.
        return new
    plans.refuse_if_changed(folder, "tuning", plans.changed(stored.shared, new.shared))
    return stored
