"""The `quality` part of a summary, from the stored scores."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from statistics import fmean

import msgspec

from infermeter.analysis.statistics.scores import estimate, pass_all, pass_at
from infermeter.model.figures import Estimate, present
from infermeter.model.manifest import Outcome
from infermeter.model.summary.tasks import Quality, Scored
from infermeter.spec.groups.task import TaskOptions
from infermeter.tasks.scores import Grading, Score


def tries_reported(spec: TaskOptions, *, runs_code: bool) -> list[int]:
    """The k of each pass@k."""
    repeats = spec.repeats or 1
    usual = {repeats} if repeats > 1 else set()
    return sorted({*(spec.pass_at or usual), *([1] if runs_code else [])})


def all_tries_reported(pass_metric: str, tries: Sequence[int]) -> list[int]:
    """The k of each pass^k."""
    return sorted({*range(2, min(8, tries[-1]) + 1), *tries} - {1}) if pass_metric == "success_rate" and tries else []


def summarise(grading: Grading, scores: Sequence[Score], tries: Sequence[int], alike: int = 1) -> Quality:
    partial = _partial_metrics(grading, scores)
    by_category: dict[str, list[Score]] = defaultdict(list)
    for score in scores:
        if score.category is not None and (score.outcome != "cancelled" or score.score is not None):
            by_category[score.category].append(score)

    def scored(some_scores: Sequence[Score]) -> Scored:
        outcomes = Counter[str](score.outcome for score in some_scores)
        counts = Scored(
            questions=len({score.sample for score in some_scores if score.outcome != "cancelled"}),
            attempted=len(some_scores) - outcomes["cancelled"],
            **{kind: outcomes[kind] for kind in ("unparsed", "truncated", "failed", "ungraded", "cancelled")},
            metrics=metrics(grading, some_scores, partial, tries, alike=alike),
        )
        return counts.fill(
            {kind: outcomes[kind] for kind in (("passed", "wrong") if grading.has_passes else ("scored",))}
        )

    return Quality(
        **msgspec.structs.asdict(scored(scores)),
        task=grading.task,
        rule=grading.rule,
        judge=grading.judge,
        pass_mark=grading.pass_mark,
        judge_usage=grading.judge_usage,
        categories={name: scored(of_category) for name, of_category in sorted(by_category.items())},
    )


def metrics(
    grading: Grading,
    scores: Sequence[Score],
    partial: Sequence[str],
    tries: Sequence[int],
    alike: int = 1,
) -> dict[str, Estimate]:
    """The main metric first. Replies with no grade are left out.

    The intervals take each run of `alike` neighbouring samples for one observation.
    """
    if not (counted := [score for score in scores if score.score is not None]):
        return {}
    questions = [score.sample for score in counted]
    clusters = [question // alike for question in questions]
    estimates = {name: estimate([score.metrics.get(name, 0) for score in counted], clusters) for name in partial}
    if grading.has_passes:
        passes = [float(bool(score.passed)) for score in counted]
        estimates[grading.pass_metric] = share = estimate(passes, clusters)
        every = all_tries_reported(grading.pass_metric, tries)
        estimates |= {f"pass^{k}": chance for k in every if (chance := pass_all(k, passes, questions, alike))}
        estimates |= {f"pass@{k}": chance for k in tries if (chance := pass_at(k, passes, questions, alike))}
        if "pass@1" in estimates and math.isclose(estimates["pass@1"].value, share.value):
            estimates["pass@1"] = share  # They differ only if some questions have more replies than others.
    return estimates


def by_question(grading: Grading, scores: Sequence[Score]) -> dict[str, dict[int, float]]:
    """For each metric, each question's mean over its tries."""
    tries: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        for name, value in (score.metrics | present({grading.pass_metric: score.passed})).items():
            tries[name][score.sample].append(value)
    return {name: {sample: fmean(values) for sample, values in each.items()} for name, each in tries.items()}


def supposing(grading: Grading, scores: Sequence[Score], outcomes: Container[str], value: float) -> list[Score]:
    """The scores as they would be if each with one of these outcomes had got `value`, which is 0 or 1."""
    passed, each = bool(value) if grading.has_passes else None, dict.fromkeys(grading.partial_metrics, value)
    return [
        msgspec.structs.replace(score, score=value, passed=passed, metrics=each) if score.outcome in outcomes else score
        for score in scores
    ]


def as_counted(grading: Grading, scores: Sequence[Score], outcome: Outcome) -> list[Score]:
    """Answers that the end of a finished run cut off score 0, since the slow ones are often the hard ones."""
    return supposing(grading, scores, ["cancelled"], 0) if outcome.stopped == "finished" else list(scores)


def _partial_metrics(grading: Grading, scores: Sequence[Score]) -> list[str]:
    """A user's function that gave only passes and fails has no score apart from its accuracy."""
    only_passes = grading.partial_metrics == ["score"] and all(score.score in (None, 0, 1) for score in scores)
    return [] if only_passes else grading.partial_metrics
