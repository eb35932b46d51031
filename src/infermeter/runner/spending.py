"""The panel that joins energy and cost, since dollars may be for joules."""

from functools import partial

import pyarrow as pa

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.per_task import Tasks
from infermeter.cost import shares as spent
from infermeter.cost import task_bill, wording
from infermeter.cost.figures import Priced, by_time, by_token
from infermeter.energy import wording as energy_wording
from infermeter.energy.measuring import Measurement, measure
from infermeter.model.figures import present
from infermeter.model.finding import Finding
from infermeter.model.summary import Summary
from infermeter.model.summary.spending import Cost
from infermeter.render import text
from infermeter.render.section import Section, Tile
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
    lines, tiles = list[tuple[str, str]](), list[Tile | None]()
    if used := summary.energy:
        lines, tiles = energy_wording.lines(used), [energy_wording.tile(used)]
    if paid := summary.cost:
        lines += wording.lines(paid, is_batched=bool(summary.inputs))
        tiles.append(wording.tile(paid))
    if summary.task_bill:
        lines += task_bill.lines(summary.task_bill, paid.usd if paid else None)
    return Section(
        findings=[*energy.findings, *cost.findings, *_overspent(summary.cost, analysis.spec.max_cost)],
        lines=lines,
        tiles=list(filter(None, tiles)),
        template="spending.html" if lines else None,
        context={
            "title": " and ".join(present({"energy": used, "cost": paid})).capitalize() or "Tokens",
            "lines": [*lines, *([("Prices", wording.describe_prices(prices, manifest.tariff))] if paid else [])],
            "meters": list(map(energy_wording.meter_row, used.meters)) if used else [],
        },
        save=partial(spent.write, folder, columns.table["request_id"], energy.shares, cost.shares),
        charts=[energy_wording.power_chart(energy.chosen)] if energy.chosen else [],
    )


def _overspent(cost: Cost | None, limit_usd: float | None) -> list[Finding]:
    usd = (cost.usd or 0) + (cost.warmup_usd or 0) if cost else 0
    if not limit_usd or usd <= limit_usd * (1 + 1e-9):
        return []
    message = f"The run cost {text.dollars(usd)}, over --max-cost: replies were billed more than was set aside."
    return [Finding("max_cost_exceeded", "warning", message, "Limit replies with --output-tokens.", {"usd": usd})]
