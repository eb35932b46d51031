"""The paired gap between the score on the questions and the score on variants of them."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from random import Random
from statistics import fmean

from msgspec.structs import replace

from infermeter.decisions import cautions
from infermeter.decisions.contamination import evidence
from infermeter.decisions.contamination.evidence import CheckResult, Perturbed
from infermeter.decisions.contamination.subject import Subject, scores_of
from infermeter.decisions.contamination.variants import Variant, vary
from infermeter.decisions.runs import Entry, Measured
from infermeter.errors import InfermeterError
from infermeter.render.text import percent
from infermeter.tasks import graders
from infermeter.tasks.grader import Attempt, Grader
from infermeter.tasks.grading.choices import letters_for
from infermeter.tasks.task import AskJudge, Grade, GradedTask, Item, ReplyText, RunCode
from infermeter.tasks.workload import QuestionWorkload

_LEAST_GAP = 0.03


def ask_variants(subject: Subject, most: int) -> CheckResult:
    if subject.run.summary.agent is not None or not _can_be_reworded(subject.task):
        return evidence.undecided("No rule rewords this task's questions. Run variants of your own, for --perturbed.")
    task, spec = subject.task, subject.spec
    variants = {index: variant for index, item in subject.items.items() if (variant := vary(item, Random(index)))}
    chosen = sorted(Random(0).sample(sorted(variants), min(most, len(variants))))
    if not chosen:
        return evidence.undecided("No rule applies to these questions. Run variants of your own, for --perturbed.")
    grader = Grader(dataclasses.replace(task, grade=partial(_grade, task)), spec, spec.ca_cert)
    items = {index: _as_item(subject.items[index], variants[index]) for index in chosen}
    prompts = QuestionWorkload(task, spec, subject.questions, items)
    records = subject.ask([prompts.sample(n).request for n in range(len(chosen))], "reworded questions")
    attempts = [
        Attempt(str(index), index, "ok", record.text, record.finish_reason)
        for index, record in zip(chosen, records, strict=True)
        if record.status == "ok"
    ]
    if (graded := grader.grade(attempts, items, subject.progress.say)).interrupted:
        raise KeyboardInterrupt
    scores = {score.sample: score.credit or 0.0 for score in graded.scores if score.score is not None}
    return _gap(_answered(subject.run), scores, None)


def _as_item(item: Item, variant: Variant) -> Item:
    return replace(item, question=variant.question, key=variant if variant.letter else item.key)


def _grade(task: GradedTask, item: Item, reply: ReplyText) -> Grade | RunCode | AskJudge:
    """A task's own key knows the options only in their first order."""
    if isinstance(moved := item.key, Variant) and moved.letter:
        return graders.by_letter(reply, moved.letter, letters_for(moved.options), moved.options)
    return task.grade(item, reply)


def _can_be_reworded(task: GradedTask) -> bool:
    """Code and summaries depend on the very words, and generated questions are new each time."""
    return not (task.runs_code or task.generate or task.adapt) and task.partial_metrics in ((), ("score",), ("f1",))


def compare_runs(subject: Subject, perturbed: Measured, control: Sequence[Measured]) -> CheckResult:
    """Row n of the perturbed data is a variant of row n of the original."""
    _check_pair(subject.run, perturbed)
    gaps = None
    if control:
        _check_pair(*control)
        if [_questions(run) for run in control] != [_questions(run) for run in (subject.run, perturbed)]:
            raise InfermeterError("--control takes another model's runs on the same original and perturbed questions.")
        before, after = map(_answered, control)
        gaps = {index: before[index] - after[index] for index in before.keys() & after.keys()}
    subject.findings += cautions.of_runs(Entry(str(run.folder.path), [run]) for run in (perturbed, *control))
    return _gap(_answered(subject.run), _answered(perturbed), gaps)


def _answered(run: Measured) -> dict[int, float]:
    """A request that failed says nothing of what the model knows."""
    return scores_of(run, answered_only=True)


def _questions(run: Measured) -> object:
    return run.manifest.workload.about.questions_sha256


def _check_pair(original: Measured, perturbed: Measured) -> None:
    both = f"{original.folder.path} and {perturbed.folder.path}"
    if original.manifest.server.model != perturbed.manifest.server.model:
        raise InfermeterError(f"{both} are runs of different models, so a gap between them says nothing.")
    if _questions(original) == _questions(perturbed):
        raise InfermeterError(f"{both} asked the very same questions. The second must ask variants of them.")
    if len({run.manifest.workload.about.available for run in (original, perturbed)}) > 1:
        raise InfermeterError(f"The data of {both} differ in length. Each row needs its variant in the same place.")


def _gap(
    original: Mapping[int, float], varied: Mapping[int, float], control: Mapping[int, float] | None
) -> CheckResult:
    if not (shared := sorted(original.keys() & varied.keys() & (original if control is None else control).keys())):
        return evidence.undecided("No question was graded in both forms.")
    gaps = [original[index] - varied[index] - (control[index] if control else 0) for index in shared]
    gap, sure = evidence.mean_gap(gaps, of_passes=all(gap == round(gap) for gap in gaps))
    before, after = (fmean(scores[index] for index in shared) for scores in (original, varied))
    interval = f" ({gap.low * 100:.1f} to {gap.high * 100:.1f})" if gap.has_interval else ""
    why = (
        f"It scores {percent(before)} on the originals and {percent(after)} on their variants: "
        f"a gap of {gap.value * 100:.1f} points{interval}{' beyond that of the control' * bool(control)}."
    )
    outcome = evidence.result(sure and gap.value >= _LEAST_GAP, len(shared), why)
    return Perturbed(*outcome, original_score=before, perturbed_score=after, gap=gap, controlled=bool(control))
