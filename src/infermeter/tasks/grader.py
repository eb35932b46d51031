"""Grades a run's replies, on every core, and gives each one an outcome."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from infermeter.errors import InfermeterError
from infermeter.load.local import StopSignals
from infermeter.model.finding import counted
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.spec.groups.task import TaskOptions
from infermeter.store import tables
from infermeter.tasks.grading.judge import Judge
from infermeter.tasks.grading.parallel import NoResult, in_parallel
from infermeter.tasks.grading.replies import invents_question, without_reasoning
from infermeter.tasks.grading.sandbox import Sandbox
from infermeter.tasks.judge_usage import judge_usage
from infermeter.tasks.scores import Grading, Outcome, Score
from infermeter.tasks.task import UNPARSED, AskJudge, Grade, GradedTask, Item, ReplyText, RunCode, right_if

_SAY_EVERY_S = 5.0
_SECONDS_EACH = 60
_KEPT_CHARACTERS = 2000
# Of text that is graded at once. Each batch waits for its slowest reply.
_BLOCKS = 4


class Attempt(msgspec.Struct):
    """What grading needs of a request's record."""

    request_id: str
    sample: int
    status: str
    text: str
    finish_reason: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Graded:
    grading: Grading
    scores: list[Score]
    # Whether Ctrl-C left some replies ungraded.
    interrupted: bool


class Grader:
    """Making one checks all that grading needs, so that nothing is found missing after the load."""

    def __init__(self, task: GradedTask, spec: TaskOptions, ca_cert: str | None = None) -> None:
        if task.judged and not spec.judge_url:
            raise InfermeterError("This task is graded by another model. Name its server with --judge-url URL.")
        if spec.judge_url and not task.judged:
            raise InfermeterError("--judge-url is used only by --task hle and --grader rubric.")
        if spec.pass_mark and not task.partial_metrics:
            raise InfermeterError("--pass-mark is for partial scores, such as ROUGE. This task is right or wrong.")
        self._task, self._pass_mark = task, spec.pass_mark or task.pass_mark
        self._judge_price = spec.judge_price
        self.has_passes = bool(self._pass_mark or not task.partial_metrics)
        task.set_up()
        self._sandbox = Sandbox.find(unsafe=bool(spec.unsafe_no_sandbox)) if task.runs_code else None
        self._judge = Judge(spec.judge_url, spec.judge_model, spec.judge_api_key, ca_cert) if spec.judge_url else None

    def grade(
        self,
        attempts: Sequence[Attempt],
        items: Mapping[int, Item],
        say: Callable[[str], None],
        texts: Iterable[str] | None = None,
    ) -> Graded:
        """`texts` take the place of the attempts' own, and are read a batch at a time."""
        whole: Iterable[Attempt] = attempts
        if texts is not None:
            whole = (msgspec.structs.replace(attempt, text=text) for attempt, text in zip(attempts, texts, strict=True))
        if answered := sum(attempt.status == "ok" for attempt in attempts):
            by = f" with {self._judge.model}" if self._judge else ""
            say(f"Grading {counted(answered, 'reply', 'replies')}{by}")
        scores = []
        with StopSignals() as signals:
            progress = _Progress(say, answered, signals)
            for batch in tables.in_blocks(whole, lambda attempt: len(attempt.text), _BLOCKS):
                scores += self._grade_batch(batch, items, progress)
                progress.earlier += sum(attempt.status == "ok" for attempt in batch)
        return Graded(self._grading(), scores, progress.interrupted)

    def _grade_batch(
        self, attempts: Sequence[Attempt], items: Mapping[int, Item], progress: "_Progress"
    ) -> list[Score]:
        replies = {index: reply for index, attempt in enumerate(attempts) if (reply := _reply_in(attempt))}
        pairs, indices = [(items[attempts[index].sample], reply) for index, reply in replies.items()], list(replies)
        grades: dict[int, Grade | NoResult] = dict.fromkeys(indices, NoResult("grading was interrupted"))
        try:
            for index, grade in () if progress.interrupted else self._grades(pairs, progress):
                grades[indices[index]] = grade
        except KeyboardInterrupt:
            progress.interrupted = True
        return [
            self._score(attempt, items[attempt.sample], grades.get(index, UNPARSED))
            for index, attempt in enumerate(attempts)
        ]

    def _grades(
        self, pairs: list[tuple[Item, ReplyText]], progress: Callable[[int], None]
    ) -> Iterator[tuple[int, Grade | NoResult]]:
        if self._judge:
            asked = [self._task.grade(*pair) for pair in pairs]
            yield from ((index, grade) for index, grade in enumerate(asked) if isinstance(grade, Grade))
            prompts = {index: ask.prompt for index, ask in enumerate(asked) if isinstance(ask, AskJudge)}
            results = self._judge.grade(list(prompts.values()), progress)
            for index, (passed, reasons) in zip(prompts, results, strict=True):
                yield index, NoResult(reasons) if passed is None else right_if(passed, note=reasons)
            return
        # The sandbox has limits of its own, for each of a program's tests.
        seconds = None if self._sandbox else _SECONDS_EACH
        yield from in_parallel(self._grade_one, pairs, Grade, seconds_each=seconds, on_progress=progress)

    def _grade_one(self, pair: tuple[Item, ReplyText]) -> Grade:
        grade = self._task.grade(*pair)
        if isinstance(grade, RunCode) and self._sandbox:
            failure = grade.check(self._sandbox)
            return right_if(failure is None, note=failure)
        assert isinstance(grade, Grade)
        return msgspec.structs.replace(grade, extracted=_kept(grade.extracted))

    def _score(self, attempt: Attempt, item: Item, grade: Grade | NoResult) -> Score:
        score = Score(request_id=attempt.request_id, sample=attempt.sample, category=item.category, outcome="cancelled")
        if attempt.status == "cancelled":
            return score
        if isinstance(grade, NoResult):
            return msgspec.structs.replace(score, outcome="ungraded", note=_kept(grade.why))
        value = grade.score or 0.0
        passed = value >= (self._pass_mark or 1) if self.has_passes else None
        return msgspec.structs.replace(
            score,
            outcome=_outcome(attempt, grade, passed),
            score=value,
            passed=passed,
            extracted=grade.extracted,
            note=attempt.error or _kept(grade.note),
            metrics=dict.fromkeys(self._task.partial_metrics, 0.0) | grade.metrics,
        )

    def _grading(self) -> Grading:
        task = self._task
        return Grading(
            format_version=FORMAT_VERSION,
            task=task.name,
            rule=task.rule,
            partial_metrics=list(task.partial_metrics),
            has_passes=self.has_passes,
            pass_metric=task.pass_metric,
            pass_mark=self._pass_mark,
            judge=self._judge.model if self._judge else None,
            judge_usage=judge_usage(self._judge.records, self._judge_price) if self._judge else None,
            runs_code=task.runs_code,
            unsandboxed=bool(self._sandbox and not self._sandbox.bwrap),
            caveat=task.caveat,
        )


def _reply_in(attempt: Attempt) -> ReplyText | None:
    text = without_reasoning(attempt.text) if attempt.status == "ok" else ""
    return ReplyText(text, finished=not _was_cut_off(attempt)) if text.strip() else None


def _was_cut_off(attempt: Attempt) -> bool:
    """A model that had moved on to a question of its own had finished its answer."""
    return attempt.finish_reason == "length" and not invents_question(without_reasoning(attempt.text))


def _outcome(attempt: Attempt, grade: Grade, passed: bool | None) -> Outcome:
    if attempt.status != "ok":
        return "failed"
    if passed:
        return "passed"
    if _was_cut_off(attempt) or (grade.score is None and attempt.finish_reason == "length"):
        return "truncated"
    return "unparsed" if grade.score is None else "scored" if passed is None else "wrong"


def _kept(text: str | None) -> str | None:
    return text and text[:_KEPT_CHARACTERS].encode(errors="replace").decode()


class _Progress:
    """Shows progress, and turns Ctrl-C into an exception at a moment when one cannot be lost, as it can in a fork."""

    def __init__(self, say: Callable[[str], None], total: int, signals: StopSignals) -> None:
        self._say, self._total, self._signals = say, total, signals
        # The replies of the batches before this one.
        self.earlier, self.interrupted = 0, False
        self._next_at = time.monotonic() + _SAY_EVERY_S

    def __call__(self, done: int) -> None:
        if self._signals.received:
            raise KeyboardInterrupt
        if time.monotonic() >= self._next_at:
            self._next_at = time.monotonic() + _SAY_EVERY_S
            self._say(f"graded {self.earlier + done:,}/{self._total:,}")
