"""Holds a saved run of episodes to new gates. Each was checked while its world still stood, so no grade can change."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from infermeter.errors import InfermeterError
from infermeter.model.manifest import Manifest
from infermeter.spec import Spec, flag
from infermeter.spec.options import canonical
from infermeter.store.folder import RunFolder
from infermeter.tasks import gates
from infermeter.tasks.agents import journal, scoring
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.task import NO_SERVER, TaskInfo

_CHANGEABLE = ("pass_at", "min_score", "reference")
# Those are checked against these.
_SETTLED = ("task", "agent", "check", "dataset", "repeats")


class ScoreGates(NamedTuple):
    spec: Spec
    reference: gates.Reference | None


def rescore(folder: RunFolder, manifest: Manifest, changes: Mapping[str, Any]) -> None:
    details, heading = TaskDetails.of(manifest), journal.read(folder).heading
    if not (details and heading):
        raise InfermeterError(f"{folder.path} has no episodes.jsonl, so its episodes cannot be scored.")
    task = TaskInfo(name=heading.task, rule=heading.rule, pass_metric=heading.pass_metric)
    save(folder, manifest, details, changed_gates(manifest, task, changes))


def changed_gates(manifest: Manifest, task: TaskInfo, changes: Mapping[str, Any]) -> ScoreGates:
    """Raises if they could not be judged. It changes nothing."""
    changes, details = canonical(changes), TaskDetails.of(manifest)
    if others := [flag(name) for name in changes if name not in _CHANGEABLE]:
        raise InfermeterError(
            f"{others[0]} does not apply: an agent's episodes are checked as they end, in a state that is not kept. "
            "Only --min-score, --reference and --pass-at can change."
        )
    wanted = {*_SETTLED, *_CHANGEABLE} - ({"reference"} if "min_score" in changes else set())
    kept = {name: value for name, value in manifest.spec.items() if name in wanted}
    unstored = {"task": task.name} if manifest.workload.driven_by == "harness" else {}
    spec = Spec.parse({"url": NO_SERVER, **unstored, **kept, **changes})
    stands = details.reference if details and spec.reference and "reference" not in changes else None
    reference = stands or gates.read_reference(spec.reference, task)
    gates.check_metrics(spec, task, True, reference)
    return ScoreGates(spec, reference)


def save(folder: RunFolder, manifest: Manifest, details: TaskDetails, held_to: ScoreGates) -> None:
    """The scores, and the manifest with these details and gates."""
    scoring.write(folder)
    manifest.spec = {name: value for name, value in manifest.spec.items() if name not in _CHANGEABLE}
    manifest.spec |= {name: value for name, value in held_to.spec.stored().items() if name in _CHANGEABLE}
    details.reference = held_to.reference
    details.write_to(manifest)
    folder.write_manifest(manifest)
