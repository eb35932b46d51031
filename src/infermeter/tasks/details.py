"""What the manifest of a graded run says about its questions."""

from typing import Self

import msgspec

from infermeter.model.finding import counted
from infermeter.model.manifest import Manifest, WorkloadInfo
from infermeter.spec.groups.task import CUSTOM_TASK
from infermeter.spec.parts import QuestionOptions
from infermeter.tasks.gates import Reference
from infermeter.tasks.questions import Questions
from infermeter.tasks.task import TaskInfo

KIND = "task"


class TaskDetails(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The workload's `details`."""

    task: str
    source: str
    # Those in one pass of this run, and those in the data.
    questions: int
    available: int
    questions_sha256: str
    reference: Reference | None = None
    hidden: bool = False
    # Whether the answers were made elsewhere, so that nothing was timed.
    answers_only: bool = False
    # Whether the data is a named test set and not a part of one, and whether replies have that set's token limit.
    named_set: bool | None = None
    ruled_limit: bool = False

    @classmethod
    def of(cls, manifest: Manifest) -> Self | None:
        return msgspec.convert(manifest.workload.details, cls) if manifest.workload.kind == KIND else None

    def write_to(self, manifest: Manifest) -> None:
        """The workload's other details stay."""
        workload, ours = manifest.workload, self.__struct_fields__
        others = {name: value for name, value in workload.details.items() if name not in ours}
        workload.details = msgspec.to_builtins(self) | others


def describe(
    task: TaskInfo,
    spec: QuestionOptions,
    questions: Questions,
    reference: Reference | None,
    *,
    answers_only: bool = False,
) -> WorkloadInfo:
    count, repeats = len(questions.items), spec.repeats or 1
    details = TaskDetails(
        task=task.name,
        source=questions.source,
        questions=count,
        available=questions.available,
        questions_sha256=questions.fingerprint(),
        reference=reference,
        hidden=bool(spec.hidden),
        answers_only=answers_only,
        named_set=task.published_questions is not None and count >= (task.published_questions if spec.dataset else 0),
        ruled_limit=bool(task.max_tokens and str(spec.output_tokens or task.max_tokens) == str(task.max_tokens)),
    )
    steps = len(spec.stress.levels) if spec.stress else 1
    of_all = f"{count // steps:,} of " if count < questions.available else ""
    origin = f" from {questions.source}" if spec.dataset else ""
    parts = [task.name] * (task.name != CUSTOM_TASK)
    parts += [f"{of_all}{counted(questions.available // steps, 'question')}{origin}"]
    parts += [f"stress {spec.stress}"] * bool(spec.stress)
    parts += [f"{repeats} times each"] * (repeats > 1) + [f"{spec.shots}-shot"] * bool(spec.shots)
    return WorkloadInfo(
        kind=KIND,
        description=", ".join(parts),
        rows=count * repeats,
        sha256=questions.sha256,
        expects_cache=bool(repeats > 1 or spec.shots or task.instruction),
        private=task.private or bool(spec.hidden),
    ).note(details)
