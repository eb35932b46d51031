"""A task's part in a run: its workload before the load, and its grading after."""

import itertools
import shlex
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import msgspec
import numpy as np

from infermeter import workloads
from infermeter.errors import InfermeterError, reason
from infermeter.load.client import Recorder
from infermeter.model.manifest import Details, Manifest
from infermeter.redaction import REDACTED
from infermeter.spec.groups.task import HIDDEN_TEXTS, TaskOptions
from infermeter.spec.parts import GradedOptions
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.store.log import ROOM_FOR_SCORES
from infermeter.tasks import details, gates
from infermeter.tasks.agents import journal
from infermeter.tasks.catalog import find_task
from infermeter.tasks.grader import Attempt, Graded, Grader
from infermeter.tasks.grading.replies import without_reasoning
from infermeter.tasks.questions import load_questions
from infermeter.tasks.scores import Score, read_scores, write_questions, write_scores
from infermeter.tasks.secrecy import Withholding
from infermeter.tasks.task import TURN_BREAK, GradedTask, Item
from infermeter.tasks.workload import QuestionWorkload
from infermeter.workloads import media
from infermeter.workloads.base import Workloads, passes_of
from infermeter.workloads.row_fields import EachModel, about_models


class TaskRun:
    def __init__(self, spec: GradedOptions, salt: int) -> None:
        self._spec = spec = spec.fitted()
        self.task = find_task(spec)
        self._grader = Grader(self.task, spec, spec.ca_cert)
        reference = gates.read_reference(spec, self.task)
        gates.check_metrics(spec, self.task, self._grader.has_passes, reference)
        questions = load_questions(self.task, spec)
        self.items = questions.items
        self._withholding: Withholding | None = None

        workload = QuestionWorkload(self.task, spec, questions)
        models = workload.models
        prompts = [sample.request.prompt for sample in workload.samples]
        forms = media.forms_of(prompts)
        warmup = workloads.warmup_like(spec, salt, statistics.median(map(media.characters, prompts)))
        resolved = dict[str, str | float](withheld_options(spec))
        # Written into the spec, a default would override the rows' own values when the run is repeated.
        if workload.greedy and not any("temperature" in item.fields for item in self.items.values()):
            resolved["temperature"] = 0.0
        if self.task.max_tokens and not (spec.output_tokens or any(item.max_tokens for item in self.items.values())):
            resolved["output_tokens"] = str(self.task.max_tokens)
        info = details.describe(self.task, spec, questions, reference)
        info.description += about_models(models)
        named = {item.model for item in self.items.values()}
        if spec.row_models is None and not (workload.row_models or named <= {None, spec.model}):
            info.note(Details(models_ignored=True))
        pass_of = passes_of(len(self.items))
        self.workloads = Workloads(
            workload, warmup and EachModel(warmup, models), info, forms, resolved, pass_of=pass_of, models=models
        )
        if self.task.adapt:
            self.workloads = self.task.adapt(spec, salt, self.items, self.workloads)

    def recorder(self, log: Recorder) -> Recorder:
        if self.workloads.info.private:
            self._withholding = Withholding(log, replies_too=bool(self._spec.hidden))
        return self._withholding or log

    def keep_reply(self, request_id: str, text: str) -> None:
        """In a hidden test, what is to be graded in place of that request's own reply."""
        assert self._withholding
        self._withholding.replies[request_id] = text

    def grade(self, folder: RunFolder, manifest: Manifest, say: Callable[[str], None]) -> None:
        attempts, earlier = read_attempts(folder, manifest), list[Score]()
        if self._withholding and self._withholding.first_error:
            say(f"The server's first error, which is not stored: {self._withholding.first_error[:300]}")
        if self._spec.hidden:
            attempts, earlier = self._from_memory(folder, attempts)
        texts = None if self._spec.hidden else read_texts(folder, manifest, self.task.conversation)
        graded = self._grader.grade(attempts, self.items, say, texts)
        graded.scores.extend(earlier)
        if earlier and graded.grading.judge_usage and (before := read_scores(folder)[0].judge_usage):
            graded.grading.judge_usage += before
        (folder.log / ROOM_FOR_SCORES).unlink(missing_ok=True)
        try:
            save(folder, self.task, self.items, graded, hidden=bool(self._spec.hidden))
        except OSError as error:
            if not self._spec.hidden:
                raise
            outcomes = Counter(score.outcome for score in graded.scores)
            raise InfermeterError(
                f"Cannot write the scores in {folder.path}: {reason(error)}. They were: "
                f"{', '.join(f'{count:,} {outcome}' for outcome, count in outcomes.items())}. A hidden test keeps no "
                "replies, so infermeter resume would ask again."
            ) from None
        if graded.interrupted:
            again = "" if self._spec.hidden else f" To finish it, run: infermeter score {shlex.quote(str(folder.path))}"
            say(f"Grading was interrupted.{again}")
            raise KeyboardInterrupt

    def _from_memory(self, folder: RunFolder, attempts: list[Attempt]) -> tuple[list[Attempt], list[Score]]:
        """The replies of an earlier stretch are gone, so the scores that they got then stand."""
        replies = self._withholding.replies if self._withholding else {}
        present = [a for a in attempts if a.request_id in replies or a.status != "ok"]
        gone = {attempt.request_id for attempt in attempts} - {attempt.request_id for attempt in present}
        earlier = read_scores(folder)[1] if gone and folder.scores.exists() else []
        return (
            [msgspec.structs.replace(attempt, text=replies.get(attempt.request_id, "")) for attempt in present],
            [score for score in earlier if score.request_id in gone],
        )


def withheld_options(spec: TaskOptions) -> dict[str, str]:
    return {name: REDACTED for name in HIDDEN_TEXTS if spec.hidden and getattr(spec, name)}


def read_attempts(folder: RunFolder, manifest: Manifest) -> list[Attempt]:
    """The last request of each episode, in the order of the schedule. `read_texts` has their texts."""
    fields = [name for name in Attempt.__struct_fields__ if name != "text"]
    rows = tables.read_measured(folder, manifest.outcome, ["episode", "turn", *fields])
    last = rows.select(fields).take(tables.last_rows(rows))
    attempts = [Attempt(**row, text="") for batch in last.to_batches(4096) for row in batch.to_pylist()]
    if not manifest.workload.driven_by:
        return attempts
    ends = journal.read(folder).ends
    return [_of_agent(attempt, ends.get(attempt.request_id)) for attempt in attempts]


def _of_agent(last: Attempt, end: journal.End | None) -> Attempt:
    if not end:
        return Attempt(last.request_id, last.sample, "cancelled", "")
    return Attempt(last.request_id, last.sample, "failed" if end.why else "ok", end.answer, error=end.why or None)


def read_texts(folder: RunFolder, manifest: Manifest, conversation: bool) -> Iterator[str] | None:
    """The text of each attempt, read as it is needed. That of a conversation has all its turns."""
    if manifest.workload.driven_by:  # A user's agent gives its own answer, which the attempt has.
        return None
    rows = tables.read_table(folder.requests, ["episode", "turn"])
    if not conversation:
        return (str(row["text"]) for row in tables.read_in_order([folder.requests], tables.last_rows(rows), ["text"]))
    order = np.lexsort((rows["turn"].to_numpy(), rows["episode"].to_numpy()))
    turns = tables.read_in_order([folder.requests], order, ["episode", "text"])
    return (
        TURN_BREAK.join(without_reasoning(str(row["text"])).replace(TURN_BREAK, " ") for row in episode)
        for _, episode in itertools.groupby(turns, lambda row: row["episode"])
    )


def save(folder: RunFolder, task: GradedTask, items: Mapping[int, Item], graded: Graded, *, hidden: bool) -> None:
    """A judge's reasons and an extracted answer can give a question away, so they go where it goes."""
    scores = graded.scores
    if hidden or task.private:
        scores = [msgspec.structs.replace(score, extracted=None, note=_without_text(score)) for score in scores]
    else:
        asked = sorted({score.sample for score in scores})
        write_questions(folder, {index: _to_keep(task, items[index]) for index in asked})
    write_scores(folder, graded.grading, scores)


def _without_text(score: Score) -> str | None:
    """The kind of a failure, without the message after it."""
    return score.note.partition(":")[0] if score.note and score.outcome in ("failed", "ungraded") else None


def _to_keep(task: GradedTask, item: Item) -> Item:
    return msgspec.structs.replace(item, worked=None, media=[], key=None if task.bulky else item.key)
