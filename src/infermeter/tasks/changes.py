"""New grading options for a saved run, laid over those that it stored."""

from collections.abc import Mapping

from infermeter.model.manifest import Manifest
from infermeter.spec import Spec
from infermeter.spec.options import canonical, stated, without_secrets
from infermeter.store.folder import RunFolder
from infermeter.tasks import gates
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.task import NO_SERVER, TaskInfo

# A new value of the first ends the stored values of the others.
_REPLACES = {
    "grader": ("rubric", "judge_url", "judge_model", "judge_price", "pass_mark", "reference", "min_score"),
    "judge_url": ("judge_model", "judge_price"),
    "judge_model": ("judge_price",),
    "min_score": ("reference",),
}


def grading_spec(options: Mapping[str, object]) -> Spec:
    """A spec for grading alone. Its server is never asked."""
    return Spec.parse({"url": NO_SERVER, **options})


class GradingChanges:
    """`stored` are those of the run's options that still count. A change to None removes one."""

    def __init__(self, stored: Mapping[str, object], changes: Mapping[str, object]) -> None:
        self.given = canonical(changes)
        # A judge's URL must be given again if it holds a secret, and is then no other judge.
        as_stored = without_secrets(stated(changes))
        again = [name for name in ("grader", "judge_url") if as_stored.get(name) == stored.get(name)]
        self._ended = {other for name in self.given if name not in again for other in _REPLACES.get(name, ())}
        kept = {name: value for name, value in stored.items() if name not in self._ended}
        self.spec = grading_spec(kept | self.given)
        self._reference: gates.Reference | None = None

    def check(self, task: TaskInfo, details: TaskDetails | None, *, has_passes: bool = True) -> None:
        """Raises if the gates could not be judged. A reference that was read before stands, as its run may be gone."""
        stands = details.reference if details and self.spec.reference and "reference" not in self.given else None
        self._reference = stands or gates.read_reference(self.spec, task)
        gates.check_metrics(self.spec, task, has_passes, self._reference)

    def save(self, folder: RunFolder, manifest: Manifest, details: TaskDetails) -> None:
        rewritten = {*self._ended, *self.given}
        manifest.spec = {name: value for name, value in manifest.spec.items() if name not in rewritten}
        manifest.spec |= {name: value for name, value in self.spec.stored().items() if name in rewritten}
        details.reference = self._reference
        details.write_to(manifest)
        folder.write_manifest(manifest)
