"""`--min-score`: checked against the task before the load, and against the scores after it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from infermeter.analysis.statistics.errors import of_paired, wilson
from infermeter.errors import InfermeterError, did_you_mean
from infermeter.model.figures import Estimate
from infermeter.model.summary import MOST_FAILED_SHARE, Summary
from infermeter.model.summary.tasks import Quality
from infermeter.model.verdict import Check, decide, misses
from infermeter.spec.groups.task import TaskOptions
from infermeter.spec.min_score import MinScore
from infermeter.spec.parts import QuestionOptions
from infermeter.store.folder import RunFolder
from infermeter.tasks import figures
from infermeter.tasks.scores import Grading, Score, read_scores
from infermeter.tasks.task import TaskInfo

_MOST_PAIRED = 5000
_MOST_TRUNCATED = 0.05
_GRADED_ANOTHER_WAY = (
    "the reference was graded another way (run infermeter score on it, and then on this run with --reference)"
)


class Reference(msgspec.Struct):
    """What a run keeps of the one that it is held to, so that its report does not depend on that folder."""

    run: str
    metrics: dict[str, float]
    rule: str
    questions: int
    fingerprint: str | None
    judge: str | None = None
    pass_mark: float | None = None
    # For each metric, the score of each question, so that the two runs can be paired. Many need no pairing.
    by_question: dict[str, dict[str, float]] = {}


def read_reference(spec: QuestionOptions, task: TaskInfo) -> Reference | None:
    if not (written := spec.reference):
        return None
    folder = RunFolder(written)
    fingerprint = (manifest := folder.read_manifest()).workload.about.questions_sha256
    quality = (summary := folder.read_summary()).quality
    if not quality or not quality.metrics:
        raise InfermeterError(f"The reference {folder.path} has no scores. Give a run of a graded task.")
    if quality.task != task.name:
        raise InfermeterError(f"The reference {folder.path} is a run of {quality.task}, not of {task.name}.")
    same_limit = str(manifest.spec.get("output_tokens")) == str(spec.output_tokens or task.max_tokens)
    if fault := _fault_of(summary, quality, same_limit=same_limit):
        raise InfermeterError(f"The reference {folder.path} {fault}, so its score sets no bar. Make it again.")
    values = {name: estimate.value for name, estimate in quality.metrics.items()}
    judge, pass_mark = quality.judge, quality.pass_mark
    each = by_question(*read_scores(folder)) if quality.questions <= _MOST_PAIRED and folder.scores.exists() else {}
    return Reference(written, values, quality.rule, quality.questions, fingerprint, judge, pass_mark, each)


def _fault_of(summary: Summary, quality: Quality, *, same_limit: bool) -> str | None:
    """What has lowered a reference's score, other than wrong answers."""
    if summary.status != "complete":
        return "did not finish"
    if (lost := quality.failed + quality.cancelled + quality.ungraded) > MOST_FAILED_SHARE * quality.attempted:
        return f"has {lost:,} answers that failed, were cut off or have no grade"
    is_cut = quality.truncated > _MOST_TRUNCATED * quality.attempted and not same_limit
    return f"has {quality.truncated:,} answers that hit another token limit than this run's" if is_cut else None


def by_question(grading: Grading, scores: Sequence[Score]) -> dict[str, dict[str, float]]:
    """As a `Reference` stores them."""
    return {
        name: {str(sample): round(mean, 6) for sample, mean in means.items()}
        for name, means in figures.by_question(grading, scores).items()
    }


def check_metrics(spec: TaskOptions, task: TaskInfo, has_passes: bool, reference: Reference | None) -> None:
    """Refuse a gate that could not be judged."""
    tries = figures.tries_reported(spec, runs_code=task.runs_code)
    every = [f"pass^{k}" for k in figures.all_tries_reported(task.pass_metric, tries)]
    of_passes = [task.pass_metric, *every, *(f"pass@{k}" for k in tries)]
    known = [*task.partial_metrics, *(of_passes if has_passes else [])]
    if spec.pass_at and not has_passes:
        raise InfermeterError("--pass-at needs --pass-mark, since this task gives only partial scores.")
    for gate in spec.min_score:
        if gate.metric and gate.metric not in known:
            hint = did_you_mean(gate.metric, known)
            raise InfermeterError(f"--min-score names '{gate.metric}', but this run has {', '.join(known)}.{hint}")
        if reference:
            _check_reference(reference, _metrics_of(gate, task, shared=True))


def _check_reference(reference: Reference, names: Sequence[str]) -> None:
    for name in names:
        if _reference_value(reference, name) is None:
            raise InfermeterError(f"The reference {reference.run} has no {name}: it was graded another way.")
    if not any(_reference_value(reference, name) for name in names):
        raise InfermeterError(
            f"The reference {reference.run} scored 0, so any run would reach a share of it. "
            "Read its failed replies in its report, and make it again."
        )


@dataclass(frozen=True)
class Sampling:
    """What a gate must know of how a run's questions were chosen."""

    # Whether they are all of a named test set, whose score stands as published; or all of a user's own file.
    whole_set: bool
    whole_file: bool
    # Whether replies were held to their benchmark's own token limit.
    ruled_limit: bool
    # How many neighbouring samples are one observation, and whether the reference had the same questions.
    alike: int
    as_reference: bool


def judge(
    spec: TaskOptions, reference: Reference | None, grading: Grading, scores: Sequence[Score], sampling: Sampling
) -> list[Check]:
    """A gate is unproven while ungraded or cut replies, or the draw of a sample, could decide it."""
    if not (gates := spec.min_score):
        return []
    tries, open_ = figures.tries_reported(spec, runs_code=grading.runs_code), ["ungraded", "cancelled"]
    at_worst = figures.supposing(grading, scores, open_, 0)
    at_best = figures.supposing(grading, scores, open_ + ["truncated"] * (not sampling.ruled_limit), 1)
    observed, least, most = (
        figures.metrics(grading, version, grading.partial_metrics, tries, sampling.alike)
        for version in (scores, at_worst, at_best)
    )
    checks, is_unlike = [], reference and graded_by(reference) != graded_by(grading)
    for gate in gates:
        for name in _metrics_of(gate, grading, shared=reference is not None):
            base = (_reference_value(reference, name) or 0.0) if reference else 1.0
            limit, estimate = gate.value * base, least.get(name, Estimate(-1, -1, -1))
            under = partial(misses, limit=limit, higher_is_better=True)
            margin = estimate.value - estimate.low
            if reference and sampling.as_reference and name in reference.by_question:
                ours = by_question(grading, at_worst).get(name, {})
                paired = paired_margin(ours, reference.by_question[name], gate.value, sampling.alike)
                margin = paired if math.isfinite(paired) else margin
            # No interval reaches 100%, so that can only mean each of these questions.
            if sampling.whole_set or (sampling.whole_file and gate.value == 1 and not reference):
                margin = 0
            if reference and not sampling.as_reference:  # Its own draw of questions may have lowered the bar.
                margin = math.hypot(margin, gate.value * (wilson(base, reference.questions)[1] - base))
            missed, shown = under(most[name].value if name in most else 1), not under(estimate.value - margin)
            result = "unproven" if is_unlike else decide(missed=missed, shown=shown)
            value = observed[name].value if name in observed else None
            of = f", which is {gate.value * 100:g}% of {base:.2%} in {reference.run}" if reference else ""
            check = Check(
                slo=f"{name}>={limit:.6g}", metric=name, limit=limit, observed=value, result=result,
                description=_describe(name, value, limit, of),
            )  # fmt: skip
            if is_unlike:
                check.doubt = _GRADED_ANOTHER_WAY
            elif result == "unproven":
                check.doubt = (
                    _why_open(scores) if under(estimate.value) else _why_unsure(estimate.value, margin, limit, scores)
                )
            checks.append(check)
    return checks


def graded_by(grading: Grading | Reference) -> str:
    judge = f" of {grading.judge}" if grading.judge else ""
    return grading.rule + judge + (f" with the pass mark {grading.pass_mark:g}" if grading.pass_mark else "")


def paired_margin(ours: Mapping[str, float], theirs: Mapping[str, float], share: float, alike: int) -> float:
    if ours.keys() != theirs.keys():
        return math.inf
    clusters = [int(sample) // alike for sample in ours]
    error = of_paired([ours[sample] - share * theirs[sample] for sample in ours], clusters)
    return error.margin if error else math.inf


def _why_open(scores: Sequence[Score]) -> str:
    outcomes = Counter[str](score.outcome for score in scores)
    causes = {
        "truncated": "hit the token limit (raise --output-tokens, or the server's limit)",
        "cancelled": "were cut off (let them finish)",
        "ungraded": "have no grade",
    }
    said = [f"the {outcomes[outcome]:,} that {cause}" for outcome, cause in causes.items() if outcomes[outcome]]
    return f"{' and '.join(said) or 'the questions that were not asked'} could change that"


def _why_unsure(value: float, margin: float, limit: float, scores: Sequence[Score]) -> str:
    count = len({score.sample for score in scores})
    more = f"about {math.ceil(count * max(1.2, (margin / (value - limit)) ** 2)):,}" if value > limit + 1e-6 else "more"
    return (
        f"on a sample of {count:,} the true score may be as low as {max(0, value - margin):.1%}; ask {more} questions"
    )


def _metrics_of(gate: MinScore, of: TaskInfo | Grading, *, shared: bool) -> Sequence[str]:
    """As in MLPerf, a share of the reference is asked of every kind of ROUGE."""
    partial = of.partial_metrics
    return [gate.metric] if gate.metric else (partial if shared else partial[:1]) or [of.pass_metric]


def _reference_value(reference: Reference, name: str) -> float | None:
    return reference.metrics.get(name, reference.metrics.get("accuracy") if name == "score" else None)


def _describe(name: str, observed: float | None, limit: float, of: str) -> str:
    if observed is None:
        return f"{name} could not be measured (minimum {limit:.2%}{of})"
    decimals = next((n for n in (2, 4) if f"{observed:.{n}%}" != f"{limit:.{n}%}"), 2)
    return f"{name} was {observed:.{decimals}%} (minimum {limit:.{decimals}%}{of})"
