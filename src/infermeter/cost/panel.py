"""What the run used, in joules and dollars."""

from functools import partial

import pyarrow as pa

from infermeter.analysis.analysis import Analysis
from infermeter.cost import shares as spent
from infermeter.cost import task_bill, wording
from infermeter.cost.figures import Priced, by_time, by_token
from infermeter.energy.measuring import Measurement, measure
from infermeter.energy.per_task import Tasks
from infermeter.model.finding import Finding
from infermeter.model.summary import Summary
from infermeter.model.summary.spending import Cost
from infermeter.render import text
from infermeter.render.section import Section
from infermeter.spec.groups.agent import has_episodes
from infermeter.store import tables
from infermeter.store.folder import RunFolder


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section:
    manifest, columns = analysis.manifest, analysis.columns
    prices = analysis.spec.price or {}
    of_agent = has_episodes(manifest) or manifest.workload.kind == "replay"
    energy, cost, tasks, scores = Measurement(), Priced(), None, None
    if columns.duration_s:
        if folder.scores.exists() and not summary.ungraded:
            alike = analysis.spec.samples_alike(manifest.workload.about.task)
            tasks = Tasks.of(columns, scores := tables.read_table(folder.scores, ["request_id", "passed"]), alike)
        energy = measure(folder, analysis, tasks, is_priced="kwh" in prices)
        if manifest.tariff or of_agent:
            measured, superseded, warmup = spent.billable(folder)
        if manifest.tariff:
            cost = by_token(manifest.tariff, measured, superseded, warmup, analysis, tasks)
        elif prices:
            cost = by_time(prices, energy.figures, energy.shares, analysis, tasks)
        if of_agent:
            billable = pa.concat_tables([measured, superseded])
            summary.task_bill = task_bill.explain(columns, billable, manifest.tariff, cost.shares, scores)
    if summary.whole_run:
        summary.whole_run.fill(energy.whole_run | cost.whole_run)
    summary.energy, summary.cost = energy.figures, cost.figures
    lines = wording.lines(summary)
    return Section(
        findings=[*energy.findings, *cost.findings, *_overspent(summary.cost, analysis.spec.max_cost)],
        lines=lines,
        tiles=wording.tiles(summary),
        template="spending.html" if lines else None,
        context=wording.context(summary, prices, manifest.tariff),
        save=partial(spent.write, folder, columns.table["request_id"], energy.shares, cost.shares),
        charts=[wording.power_chart(energy.chosen)] if energy.chosen else [],
    )


def _overspent(cost: Cost | None, limit_usd: float | None) -> list[Finding]:
    usd = (cost.usd or 0) + (cost.warmup_usd or 0) if cost else 0
    if not limit_usd or usd <= limit_usd * (1 + 1e-9):
        return []
    message = f"The run cost {text.dollars(usd)}, over --max-cost: replies were billed more than was set aside."
    return [Finding("max_cost_exceeded", "warning", message, "Limit replies with --output-tokens.", {"usd": usd})]


def whether_measured(summary: Summary) -> str:
    """One line, for the demo."""
    if not (energy := summary.energy):
        return "Energy was not measured; `infermeter meter list` shows why."
    how = "estimated from stated watts, not measured" if energy.estimated else "measured"
    return f"Energy was {how}: {text.joules(energy.joules)} ({wording.boundary(energy)})."
