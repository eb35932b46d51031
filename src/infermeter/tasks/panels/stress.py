"""How success falls as a stress rises."""

import math
from collections.abc import Mapping
from statistics import fmean

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.statistics.errors import of_paired
from infermeter.model.figures import Estimate
from infermeter.model.finding import Finding
from infermeter.model.summary import Summary
from infermeter.model.summary.tasks import AtLevel, Stressed
from infermeter.render.chart import Chart, Series
from infermeter.render.section import Section
from infermeter.render.text import percent
from infermeter.store.folder import RunFolder
from infermeter.tasks.figures import as_counted, by_question, metrics
from infermeter.tasks.scores import Grading, Score, read_scores
from infermeter.tasks.stress import StressLevel

_POOLED = "The overall score and speed mix the levels of the stress."


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section | None:
    if not ((stress := analysis.spec.stress) and folder.scores.exists()):
        return None
    grading, scores = read_scores(folder)
    steps, alike = len(stress.levels), analysis.spec.samples_alike(grading.task)
    graded = [score for score in as_counted(grading, scores, analysis.manifest.outcome) if score.passed is not None]
    passes = by_question(grading, graded).get(grading.pass_metric, {})
    levels = []
    for step, level in enumerate(stress.levels):
        if of_level := [score for score in graded if score.sample % steps == step]:
            change = _change(passes, step, steps, alike) if step else None
            levels.append(_at_level(StressLevel(stress.kind, level), grading, of_level, alike, change))
    if not levels:
        return None
    summary.stress = Stressed(stress.kind, levels)
    line = Series.of("passed", [f"level {row.level}" for row in levels], [row.success_rate for row in levels])
    return Section(
        findings=[Finding("stress_pooled", "info", _POOLED, "Quote the figures of each level.")] * (len(levels) > 1),
        lines=[(f"Stress level {row.level}", _line(row)) for row in levels],
        template="stress.html",
        context={"kind": stress.kind, "levels": levels, "partial": grading.partial_metrics[:1]},
        charts=[Chart("Passed, with 95% intervals", "", "", [line], element="by-level", height=240, is_share=True)],
    )


def _at_level(
    stress: StressLevel, grading: Grading, scores: list[Score], alike: int, change: Estimate | None
) -> AtLevel:
    estimates = metrics(grading, scores, grading.partial_metrics[:1], (), alike)
    passed, failed = sum(bool(score.passed) for score in scores), sum(score.outcome == "failed" for score in scores)
    rate = estimates.pop(grading.pass_metric)
    return AtLevel(stress.level, str(stress), len(scores), passed, failed, rate, change=change).fill(estimates)


def _change(passes: Mapping[int, float], step: int, steps: int, alike: int) -> Estimate | None:
    """From the lowest level, over the questions that have a grade at both."""
    if not (paired := [sample for sample in passes if sample % steps == step and sample - step in passes]):
        return None
    gaps = [passes[sample] - passes[sample - step] for sample in paired]
    error = of_paired(gaps, [sample // alike for sample in paired])
    mean, margin = fmean(gaps), error.margin if error else math.inf
    return Estimate(mean, max(-1.0, mean - margin), min(1.0, mean + margin))


def _line(row: AtLevel) -> str:
    said = f"{percent(row.success_rate.value)} of {row.attempted:,} passed, with {row.name}"
    if change := row.change:
        value, low, high = (f"{100 * end:+.0f}" for end in (change.value, change.low, change.high))
        said += f"; {value} points (95% interval {low} to {high})"
    return said + (f"; {row.failed:,} requests failed" if row.failed else "")
