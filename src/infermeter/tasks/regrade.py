"""Grades a saved run again, by its own options or by new ones."""

from collections.abc import Callable, Mapping
from random import Random
from typing import Any

from infermeter.errors import InfermeterError
from infermeter.model.manifest import Manifest
from infermeter.spec import Spec
from infermeter.spec.groups.agent import is_agent_task
from infermeter.spec.groups.task import CUSTOM_TASK
from infermeter.spec.options import canonical
from infermeter.spec.parts import QuestionOptions
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents.rescoring import rescore
from infermeter.tasks.catalog import find_task
from infermeter.tasks.changes import GradingChanges
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.grader import Grader
from infermeter.tasks.questions import load_questions
from infermeter.tasks.run import read_attempts, read_texts, save
from infermeter.tasks.scores import read_questions
from infermeter.tasks.task import GradedTask, Item, RowKey
from infermeter.workloads.files import Row
from infermeter.workloads.files.conventions import Conventions


def regrade(folder: RunFolder, manifest: Manifest, changes: Mapping[str, Any], say: Callable[[str], None]) -> None:
    """Replace the scores, and note the changes in the manifest. If anything goes wrong, the old scores stand."""
    is_joined = manifest.workload.driven_by == "harness" and TaskDetails.of(manifest)
    if is_agent_task((ran := Spec.of(manifest)).task) or ran.check or is_joined:
        rescore(folder, manifest, changes)
        return
    details = _details(folder, manifest)
    stored = {name: value for name, value in manifest.spec.items() if name in QuestionOptions.table()}
    # Leave to run code unsandboxed is not taken from a folder, which may be someone else's.
    changed = GradingChanges(stored, {"unsafe_no_sandbox": None, **canonical(changes)})
    task = find_task(spec := changed.spec)
    grader = Grader(task, spec, spec.ca_cert)
    changed.check(task, details, has_passes=grader.has_passes)

    attempts, sha256 = read_attempts(folder, manifest), manifest.workload.sha256
    items: Mapping[int, Item] = {} if "dataset" in changed.given or task.bulky else _kept_items(folder, task)
    if not items or any(attempt.sample not in items for attempt in attempts):
        questions = load_questions(task, spec)
        if questions.fingerprint() != details.questions_sha256:
            raise InfermeterError(
                f"{questions.source} does not hold the questions that this run asked, in the same order. "
                "Only the answers may differ. Name the right file with --dataset."
            )
        items, sha256 = questions.items, questions.sha256
    graded = grader.grade(attempts, items, say, read_texts(folder, manifest, task.conversation))
    if graded.interrupted:
        raise KeyboardInterrupt
    tried = [score for score in graded.scores if score.outcome not in ("failed", "cancelled", "unparsed", "truncated")]
    if tried and all(score.outcome == "ungraded" for score in tried) and folder.scores.exists():
        cause = "" if task.private else f" ({str(tried[0].note).rstrip('.')})"
        raise InfermeterError(f"No reply could be graded{cause}. The earlier scores are kept.")

    save(folder, task, items, graded, hidden=False)
    manifest.workload.sha256 = sha256
    changed.save(folder, manifest, details)


def _details(folder: RunFolder, manifest: Manifest) -> TaskDetails:
    if not (details := TaskDetails.of(manifest)):
        raise InfermeterError(
            f"{folder.path} is not a run of a graded task. To grade its replies, write them out with infermeter "
            "export, and give that file to infermeter score --outputs."
        )
    if details.hidden:
        raise InfermeterError(f"{folder.path} is a hidden test: it keeps no replies, so it cannot be graded again.")
    return details


def _kept_items(folder: RunFolder, task: GradedTask) -> dict[int, Item]:
    items = read_questions(folder)
    if task.name != CUSTOM_TASK:
        # Some folders have only the ends of a long question, and a grader may read all of it.
        return {} if any(item.question.startswith("\n[...]\n", 1500) for item in items.values()) else items
    # The grader may be a new one, which reads the row in its own way.
    stored = {index: RowKey.of(item).row for index, item in items.items()}
    conventions = Conventions(stored.values)
    rows = {index: Row(f"sample {index} of {folder.path}", fields, conventions) for index, fields in stored.items()}
    return {index: item for index, row in rows.items() if (item := task.read(row, Random(0)))}
