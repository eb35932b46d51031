"""The summary of a sweep: each point's figures over its repeats, and the points that no other beats."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from infermeter.analysis.statistics.errors import of_repeats
from infermeter.analysis.statistics.ranking import pareto_front
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.model.figures import Estimate, Part, present
from infermeter.model.finding import Finding, counted, some_of
from infermeter.model.manifest import ColdStart, Manifest
from infermeter.model.summary import Outcomes, Summary
from infermeter.model.verdict import Check, Result, doubt_on_metric, worst
from infermeter.render.chart import ends_of
from infermeter.spec import Spec
from infermeter.studies import summaries
from infermeter.studies.summaries import OfRuns, why_unproven
from infermeter.studies.sweep.grid import LOADS, GridPoint, workload_of
from infermeter.studies.units import load_unit

TOTAL, PER_USER = "output_tokens_per_s", "output_tokens_per_s_per_user.p50"
# What takes their place for embeddings and rerank.
INPUTS, REPLY_TIME = "inputs_per_s", "e2e_ms.p50"
# Each figure by its path in a run's summary.
SWEPT = {metric.path(way): (metric, way) for metric in metrics.METRICS.values() for way in metric.swept}
# The columns that tables of points have. The median user goes without saying.
HEADINGS = {
    path: metric.heading("value" if path == PER_USER else way)
    for path, (metric, way) in sorted(
        SWEPT.items(), key=lambda entry: (entry[1][0].unit == "ms", entry[1][1] != "value")
    )
    if metric.family == "speed" and way in ("value", "p50")
}
ACCEPTED = metrics.ACCEPTANCE.path("value")


class AtPoint(Part, kw_only=True):
    """One point, over its repeats."""

    settings: dict[str, object]
    # Those of them that change what is asked. Each workload has a front of its own.
    workload: dict[str, object] = {}
    # Of its rate or concurrency.
    unit: str | None = None
    folders: list[str]
    result: Result | None = None
    requests: Outcomes
    figures: dict[str, Estimate]
    estimated: list[str] = []
    # Why its speed is not to be set beside the others'.
    unreliable: str | None = None
    # Why its result is unproven, if it is.
    unproven: str | None = None
    # Whether a finding of one of its runs is an error.
    has_errors: bool = False
    pareto: bool
    cold_start: ColdStart | None = None


class RunCount(Part):
    planned: int
    finished: int


class Sweep(OfRuns, tag="sweep", kw_only=True):
    models: list[str]
    slo: list[str] = []
    varied: list[str]
    runs_per_point: int
    runs: RunCount
    points: list[AtPoint]
    # If one command served every point.
    cold_start: ColdStart | None = None

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        yield from summaries.at_best([point.result for point in self.points], "point")


@dataclass(frozen=True)
class Finished:
    manifest: Manifest
    summary: Summary


def summarise(
    points: Sequence[GridPoint],
    repeats: int,
    finished: Mapping[str, Finished],
    errors: Mapping[str, InfermeterError],
    stopped: str | None,
    how_to_resume: str,
) -> Sweep:
    each = [{name: finished[name] for n in range(repeats) if (name := p.folder(n)) in finished} for p in points]
    rows = [_row(point, runs) for point, runs in zip(points, each, strict=True) if runs]
    for alike in by_workload(rows):
        _mark_front(alike)
    missing = len(points) * repeats - len(finished)
    findings = [*_about_missing(missing, errors, stopped, how_to_resume), *_about_runs(finished)]
    return Sweep(
        status="interrupted" if missing else "complete",
        models=list(dict.fromkeys(run.manifest.server.model for run in finished.values())),
        simulated=any(run.summary.simulated for run in finished.values()),
        slo=Spec.of(next(iter(finished.values())).manifest).slo.written(),
        varied=list(points[0].settings),
        runs_per_point=repeats,
        runs=RunCount(len(points) * repeats, len(finished)),
        points=rows,
        cold_start=rows[0].cold_start if len({point.spec.serve for point in points}) == 1 else None,
        findings=findings,
    )


def by_workload(rows: Sequence[AtPoint]) -> list[list[AtPoint]]:
    groups = defaultdict(list)
    for row in rows:
        groups[repr(row.workload)].append(row)
    return list(groups.values())


def _row(point: GridPoint, runs: dict[str, Finished]) -> AtPoint:
    first, *_ = of_runs = [run.summary for run in runs.values()]
    results = [summary.result for summary in of_runs if summary.result]
    # Of a capped rate, the one that varies. If both do, each goes by its name.
    loads = [name for name in LOADS if getattr(point.spec, name)]
    loads = [name for name in loads if name in point.settings] or loads
    load = loads[0] if len(loads) == 1 else None
    return AtPoint(
        settings=point.settings,
        workload=workload_of(point.settings),
        unit=load and load_unit(load, next(iter(runs.values())).manifest.workload),
        folders=list(runs),
        result=worst(results) if results else None,
        requests=sum((summary.requests for summary in of_runs), Outcomes()),
        figures=over_repeats(of_runs),
        estimated=[name for name, part in (("energy", first.energy), ("cost", first.cost)) if part and part.estimated],
        unreliable=next(filter(None, map(why_unreliable, of_runs)), None),
        unproven=None if "fail" in results else next(filter(None, map(why_unproven, of_runs)), None),
        has_errors=any(map(summaries.errors_of, of_runs)),
        pareto=False,
        cold_start=first.cold_start,
    )


def over_repeats(of_runs: Sequence[Summary]) -> dict[str, Estimate]:
    each = [figures_of(summary) for summary in of_runs]
    # The mean of only some repeats would pass for that of all.
    figures = {name: [of_run[name] for of_run in each] for name in each[0] if all(name in of_run for of_run in each)}
    estimates = {name: of_repeats(values).mapped(partial(max, 0.0)) for name, values in figures.items()}
    if ACCEPTED in estimates:
        estimates[ACCEPTED] = estimates[ACCEPTED].mapped(partial(min, 1.0))
    # Repeats may ask the same questions, so they do not narrow the doubt about which were drawn.
    scores = [_main_quality(summary) for summary in of_runs]
    for key in estimates.keys() & scores[0].keys():
        low, high = (statistics.fmean(ends) for ends in ends_of([of_run[key] for of_run in scores]))
        estimates[key] = Estimate(estimates[key].value, low, high) if scores[0][key].has_interval else estimates[key]
    return estimates


def why_unreliable(summary: Summary) -> str | None:
    """A point that sheds its load, or does less work, looks fast for that reason."""
    if summary.too_many_failed:
        return "too many requests failed"
    flattering = [finding for finding in summary.findings if finding.doubt and not finding.doubt.either_way]
    return doubt.why if (doubt := doubt_on_metric(TOTAL, flattering)) else None


def _main_quality(summary: Summary) -> dict[str, Estimate]:
    scores = list(summary.quality.metrics.items()) if summary.quality else []
    return {f"quality.{name}": estimate for name, estimate in scores[:1]}


def figures_of(summary: Summary) -> dict[str, float]:
    figures = {path: summary.value(metric, way) for path, (metric, way) in SWEPT.items()}
    figures["goodput.requests_per_s"] = summary.goodput.requests_per_s if summary.goodput else None
    figures[ACCEPTED] = summary.value(metrics.ACCEPTANCE)
    figures |= {
        f"slo.{check.metric}.{check.statistic}": check.observed_value for check in summary.checks if check.statistic
    }
    return present(figures) | {key: estimate.value for key, estimate in _main_quality(summary).items()}


def traded(rows: Sequence[AtPoint]) -> tuple[str, str]:
    """The two figures that a front weighs: that of all users together, and that of one."""
    return (INPUTS, REPLY_TIME) if any(INPUTS in row.figures for row in rows) else (TOTAL, PER_USER)


def _mark_front(rows: list[AtPoint]) -> None:
    total, each = traded(rows)
    speeds = {
        index: (row.figures[total].value, row.figures[each].value ** (1 if each == PER_USER else -1))
        for index, row in enumerate(rows)
        if total in row.figures and each in row.figures and not row.unreliable
    }
    front = pareto_front(list(speeds.values()))
    for number, index in enumerate(speeds):
        rows[index].pareto = number in front


def _about_missing(
    missing: int, errors: Mapping[str, InfermeterError], stopped: str | None, how_to_resume: str
) -> Iterator[Finding]:
    by_cause = defaultdict(list)
    for name, error in errors.items():
        by_cause[str(error)].append(name)
    for cause, names in by_cause.items():
        which = some_of(names, 1)
        yield Finding("points_failed", "error", f"{which} could not run: {cause}", how_to_resume, {"runs": len(names)})
    if stopped:
        why = "was interrupted" if stopped == "signal" else "spent its --max-cost"
        yield Finding("interrupted", "warning", f"The sweep {why}, with {counted(missing, 'run')} left.", how_to_resume)


def _about_runs(finished: Mapping[str, Finished]) -> Iterator[Finding]:
    yield from summaries.gathered({name: run.summary for name, run in finished.items()})
    yield from summaries.about_openings(next(iter(finished.values())).manifest.workload)
    data = {(Spec.of(run.manifest).dataset, run.manifest.workload.sha256) for run in finished.values()}
    if any(name for name, _ in data) and len(data) > len({name for name, _ in data}):
        message = "The data set changed between runs, so the points were not given the same prompts."
        yield Finding("data_changed", "warning", message, "Repeat the sweep with another --out.")
