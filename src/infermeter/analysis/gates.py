"""Checks on figures of the whole run: those that were asked for, and those that every run is held to."""

from collections.abc import Iterator

from infermeter.analysis.analysis import Analysis
from infermeter.model import metrics
from infermeter.model.metric import Metric
from infermeter.model.summary import MOST_FAILED_SHARE, Summary
from infermeter.model.verdict import Check, decide, misses
from infermeter.spec.slo import Gate

# An outage fails a run from this share of its time, unless more failures than that are allowed.
MOST_OUTAGE = 0.1


def of_every_run(analysis: Analysis, summary: Summary, *, is_judged: bool) -> Iterator[Check]:
    """Each is listed only where it has something to say."""
    if is_long_outage(analysis) and (outage := summary.finding("outage")):
        yield Check(
            rule="outage", observed=analysis.outage_share, result="fail", description=outage.message.rstrip(".")
        )
    elif (cold := summary.finding("cold_start")) and cold.doubt:
        yield Check(
            rule="outage", result="unproven", description="It may have been loading, or down", doubt=cold.doubt.why
        )
    were_dropped = (resent := summary.finding("requests_resent")) and resent.doubt
    if (summary.failed_share or were_dropped) and not analysis.slo.gates_on("reliability"):
        check = check_gate(Gate(metrics.FAILED_SHARE, MOST_FAILED_SHARE), summary)
        yield from [check] * (is_judged or check.result != "pass")
    if summary.status != "complete" or summary.lost_workers:
        yield Check(rule="complete", result="unproven", description=f"{summary.requests.ok:,} requests were answered")
    elif not (summary.requests.ok or summary.too_many_failed or _were_being_answered(analysis)):
        yield Check(rule="answered", result="fail", description="No request was answered")


def _were_being_answered(analysis: Analysis) -> bool:
    return bool(analysis.columns["chunks"][analysis.columns.hung_up].any())


def is_long_outage(analysis: Analysis) -> bool:
    return analysis.outage_share > max(MOST_OUTAGE, analysis.slo.most_failed_share)


def check_gate(gate: Gate, summary: Summary) -> Check:
    name, higher = gate.metric.name, gate.metric.higher_is_better
    notes, value = [f"{'at least' if higher else 'limit'} {gate.value:,.12g}"], summary.value(gate.metric)
    if name == "mean_watts" and summary.energy:  # A long drain lowers the mean.
        value = max(summary.energy.mean_watts, summary.energy.steady_watts or 0)
    if value is None:
        missed, shown, words = _without_figure(gate.metric, summary)
    else:
        missed = misses(value, gate.value, higher_is_better=higher)
        words = f"was {value:{',.0f' if value >= 1000 else '.4g'}}"
        far_end = interval.far_end(higher_is_better=higher) if (interval := summary.interval(gate.metric)) else value
        too_few = name.endswith("per_passed_task") and not interval
        shown = not (too_few or misses(far_end, gate.value, higher_is_better=higher))
        notes += ["an estimate"] * getattr(getattr(summary, gate.metric.family, None), "estimated", False)
        open_ = "too few tasks to tell" if too_few else f"its 95% interval reaches {far_end:,.4g}"
        notes += [f"{open_}, so run more"] * (not missed and not shown)
    description = f"{name} {words} ({'; '.join(notes)})"
    if gate.metric is metrics.FAILED_SHARE and value is not None:
        description = f"{value:.1%} of requests failed or went unanswered (limit {100 * gate.value:g}%)"
    return Check(
        slo=str(gate), metric=name, limit=gate.value, observed=value, result=decide(missed=missed, shown=shown),
        description=description,
    )  # fmt: skip


def _without_figure(metric: Metric, summary: Summary) -> tuple[bool, bool, str]:
    name, quality = metric.name, summary.quality
    passes = quality.passed if quality and quality.attempted and not quality.ungraded else None
    if name == "output_tokens_per_usd" and summary.cost and summary.cost.usd_per_million_output_tokens == 0:
        return False, True, "has no bound, since the run cost nothing"
    if metric.counts_passes and passes is None:
        return False, False, "needs every answer graded as a pass or a failure"
    if name.endswith("per_passed_task") and not passes:
        return True, True, "has no bound, since no task passed"
    if metric.family == "energy" and not summary.energy:
        return False, False, "is not known, since no meter gave a reading: see infermeter meter list"
    return False, False, "is not known for this run"
