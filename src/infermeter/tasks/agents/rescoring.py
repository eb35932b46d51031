"""Holds a saved run of episodes to new gates. Each was checked while its world still stood, so no grade can change."""

from collections.abc import Mapping
from typing import Any

from infermeter.errors import InfermeterError
from infermeter.model.manifest import Manifest
from infermeter.spec import flag
from infermeter.spec.options import canonical
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import journal, scoring
from infermeter.tasks.changes import GradingChanges
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.task import TaskInfo

_CHANGEABLE = ("pass_at", "min_score", "reference")
# Those are checked against these.
_SETTLED = ("task", "agent", "check", "dataset", "repeats")


def rescore(folder: RunFolder, manifest: Manifest, changes: Mapping[str, Any]) -> None:
    details, heading = TaskDetails.of(manifest), journal.read(folder).heading
    if not (details and heading):
        raise InfermeterError(f"{folder.path} has no episodes.jsonl, so its episodes cannot be scored.")
    task = TaskInfo(name=heading.task, rule=heading.rule, pass_metric=heading.pass_metric)
    save(folder, manifest, details, changed_gates(manifest, task, changes))


def changed_gates(manifest: Manifest, task: TaskInfo, changes: Mapping[str, Any]) -> GradingChanges:
    """Raises if they could not be judged. It changes nothing."""
    if others := [flag(name) for name in canonical(changes) if name not in _CHANGEABLE]:
        raise InfermeterError(
            f"{others[0]} does not apply: an agent's episodes are checked as they end, in a state that is not kept. "
            "Only --min-score, --reference and --pass-at can change."
        )
    kept = {name: value for name, value in manifest.spec.items() if name in (*_SETTLED, *_CHANGEABLE)}
    unstored = {"task": task.name} if manifest.workload.driven_by == "harness" else {}
    changed = GradingChanges(unstored | kept, changes)
    changed.check(task, TaskDetails.of(manifest))
    return changed


def save(folder: RunFolder, manifest: Manifest, details: TaskDetails, changed: GradingChanges) -> None:
    """The scores, and the manifest with these details and gates."""
    scoring.write(folder)
    changed.save(folder, manifest, details)
