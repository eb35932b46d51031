"""Doubts about a run's scores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from infermeter.model.finding import Finding, Severity, counted
from infermeter.model.manifest import Manifest
from infermeter.model.summary.tasks import Quality
from infermeter.spec import Spec
from infermeter.spec.groups.agent import has_episodes, is_agent_task
from infermeter.spec.groups.task import CUSTOM_TASK
from infermeter.spec.parts import GradedOptions
from infermeter.tasks.catalog import is_public
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.gates import graded_by
from infermeter.tasks.scores import Grading, Score
from infermeter.wire.apis import APIS

# Above this share of the replies, a cause other than being wrong has moved the score.
_NOTABLE_SHARE = 0.05
_PLAY_AGAIN = "repeat the run, or use infermeter resume if the task itself is unchanged"


@dataclass(frozen=True)
class Words:
    """What a task calls the thing that is asked, and one try at it."""

    question: str
    attempt: str
    attempts: str

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls("task", "episode", "episodes") if has_episodes(manifest) else cls("question", "reply", "replies")

    def count(self, attempts: int) -> str:
        return counted(attempts, self.attempt, self.attempts)


def find(
    quality: Quality, details: TaskDetails, manifest: Manifest, grading: Grading, scores: Sequence[Score]
) -> list[Finding]:
    words, spec = Words.of(manifest), Spec.of(manifest)
    # Neither a hidden test's replies nor an episode's state are kept.
    again = "repeat the run" if details.hidden else "run infermeter score on this folder"
    again = _PLAY_AGAIN if is_agent_task(spec.task) or spec.check else again
    again = "run infermeter score --outcomes on this folder" if manifest.workload.driven_by == "harness" else again
    finished = any(score.outcome == "cancelled" and score.score == 0 for score in scores)
    return [
        *_about_attempts(quality, grading, words, finished, spec),
        *_about_ungraded(quality, scores, words, again),
        *_about_grading(quality, details, grading, words),
        *_about_questions(quality, details, spec, words),
    ]


def _about_attempts(
    quality: Quality, grading: Grading, words: Words, finished: bool, spec: GradedOptions
) -> Iterator[Finding]:
    def finding(kind: str, outcome: str, what: str, next_step: str, *, grave: bool = True) -> Finding:
        share = quality.count(outcome) / quality.attempted
        severity: Severity = "warning" if grave and share > _NOTABLE_SHARE else "info"
        message = f"{quality.count(outcome):,} of {words.count(quality.attempted)} {what}."
        return Finding(kind, severity, message, next_step, {outcome: quality.count(outcome), "share": share})

    if quality.truncated:
        partial = grading.partial_metrics and not grading.has_passes
        what = "hit the token limit, and " + ("were scored as far as they got" if partial else "did not pass")
        advice = "Raise --output-tokens or the server's limit."
        if limit := spec.output_tokens:
            advice += f" The limit that we sent was {limit}, and thinking counts against it."
        elif (api := spec.api or "") in APIS and APIS[api].needs_cap:
            advice += f" The {api} route needs a limit, so we chose one: see guessed_output_limit in the records."
        yield finding("answers_truncated", "truncated", what, advice, grave=not partial)
    if quality.unparsed:
        what = f"held no answer that the rule {grading.rule} could find, and scored 0"
        has_examples = grading.task == CUSTOM_TASK or is_public(grading.task)  # Suites and agent tasks have none.
        shots = " --shots N shows a model the form." if has_examples else ""
        yield finding("answers_unparsed", "unparsed", what, f"Read them in the report.{shots}")
    if cancelled := quality.cancelled:
        how = "counts as not passed" if finished else "leaves out"
        message = f"The score {how} {words.count(cancelled)} that we cut off, which may be harder ones."
        next_step = f"Let every {words.attempt} finish."
        yield Finding("answers_cancelled", "warning", message, next_step, {"cancelled": cancelled})


def _about_ungraded(quality: Quality, scores: Sequence[Score], words: Words, again: str) -> Iterator[Finding]:
    if ungraded := quality.ungraded:
        [(note, _)] = Counter(score.note or "" for score in scores if score.outcome == "ungraded").most_common(1)
        yield Finding(
            "answers_ungraded",
            "error" if quality.too_many_ungraded else "warning",
            f"{words.count(ungraded)} {'has' if ungraded == 1 else 'have'} no grade, through no fault of the model, "
            f"and the score leaves that out. Most often: {' '.join(note.split())[:200].rstrip('.')}.",
            f"Put that right, then {again}.",
            {"ungraded": ungraded},
        )


def _about_grading(quality: Quality, details: TaskDetails, grading: Grading, words: Words) -> Iterator[Finding]:
    if grading.unsandboxed:
        yield Finding("no_sandbox", "warning", "Model-written code ran without a sandbox.", "Install bubblewrap.")
    if grading.caveat:
        yield Finding("generated_letter", "info", grading.caveat, "Compare it only with runs of this task.")
    if not (reference := details.reference):
        return
    theirs = (reference.fingerprint, reference.questions, graded_by(reference))
    if theirs != (details.questions_sha256, quality.questions, graded_by(grading)):
        yield Finding(
            "reference_differs",
            "warning",
            f"The reference did not have the same {words.question}s and rule: {reference.questions:,} by "
            f"{graded_by(reference)} there, {quality.questions:,} by {graded_by(grading)} here.",
            "Make both runs with the same data, --subset, --seed and --requests, and grade them alike.",
        )


def _about_questions(quality: Quality, details: TaskDetails, spec: GradedOptions, words: Words) -> Iterator[Finding]:
    if 0 < quality.questions < details.questions:
        yield Finding(
            "partial_task",
            "info",
            f"The score covers only {quality.questions:,} of {counted(details.questions, words.question)}.",
            "Run them all before quoting it.",
            {"asked": quality.questions, "questions": details.questions},
        )
    if (spec.repeats or 1) > 1 and spec.temperature == 0:
        message = "At temperature 0 the repeats are nearly the same, so pass@k says little more than one try does."
        yield Finding("greedy_repeats", "info", message, "Set --temperature, for example to 0.8.")
