"""New grading options for a saved run, laid over those that it stored."""

from collections.abc import Collection, Mapping

from infermeter.model.manifest import Manifest
from infermeter.spec import Spec
from infermeter.spec.options import canonical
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
    """`stored` are the run's options that still count, and `open_` the names of those that `save` rewrites."""

    def __init__(self, stored: Mapping[str, object], changes: Mapping[str, object], open_: Collection[str]) -> None:
        self.given, self._open = canonical(changes), open_
        new = [name for name, value in self.given.items() if name != "grader" or value != stored.get(name)]
        ended = {other for name in new for other in _REPLACES.get(name, ())}
        self.spec = grading_spec({name: value for name, value in stored.items() if name not in ended} | self.given)
        self._reference: gates.Reference | None = None

    def check(self, task: TaskInfo, details: TaskDetails | None, *, has_passes: bool = True) -> None:
        """Raises if the gates could not be judged. A reference that was read before stands, as its run may be gone."""
        stands = details.reference if details and self.spec.reference and "reference" not in self.given else None
        self._reference = stands or gates.read_reference(self.spec.reference, task)
        gates.check_metrics(self.spec, task, has_passes, self._reference)

    def save(self, folder: RunFolder, manifest: Manifest, details: TaskDetails) -> None:
        rewritten = {*self._open, *self.given}
        manifest.spec = {name: value for name, value in manifest.spec.items() if name not in rewritten}
        manifest.spec |= {name: value for name, value in self.spec.stored().items() if name in rewritten}
        details.reference = self._reference
        details.write_to(manifest)
        folder.write_manifest(manifest)
