"""A run's figures and its verdict."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from infermeter.analysis import amounts, gates, limits, stages, timeline
from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Columns, known
from infermeter.analysis.findings import find
from infermeter.analysis.findings.tokens import NOTABLE_WITHOUT_TPOT, share_without_tpot
from infermeter.analysis.statistics.percentiles import describe, describe_counted
from infermeter.model import metrics, verdict
from infermeter.model.figures import ratio
from infermeter.model.finding import Finding
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.model.metric import PerRequest
from infermeter.model.summary import (
    Goodput,
    Sent,
    Slice,
    StageFigures,
    Steady,
    Summary,
    Timing,
    Totals,
    WholeRun,
    WorkerFigures,
)
from infermeter.model.verdict import Check

_OF_SLICES = (metrics.TTFT, metrics.TPOT, metrics.E2E, metrics.CAP_WAIT)


def summarise(analysis: Analysis) -> Summary:
    """Features then fill in their parts, and `conclude` gives the verdict."""
    manifest, columns = analysis.manifest, analysis.columns
    summary = Summary(
        format_version=FORMAT_VERSION,
        status="complete" if manifest.outcome.stopped == "finished" else "interrupted",
        model=manifest.server.model,
        name=analysis.spec.name,
        tags=dict(analysis.spec.tag or {}) or None,
        gpus=analysis.spec.gpus,
        simulated=manifest.server.is_simulator,
        duration_s=columns.duration_s,
        errors=columns.counts("error", columns.failed),
        superseded=analysis.superseded,
        stretches=manifest.outcome.stretches,
        chunk_gap_ms=describe_counted(*analysis.gaps_ms),
        failed_share=analysis.failed_share,
        hung_up=int(columns.hung_up.sum()),
        cached_tokens=_cached(columns)[0],
        cancelled_output_tokens=int(np.nansum(columns["output_tokens"][columns.cancelled])),
        token_sources=None if columns.is_batched else columns.counts("token_source", columns.ok),
        concurrency=None if manifest.outcome.stopped == "damaged" else timeline.concurrency(columns),
        servers=_servers(analysis) if manifest.other_servers else [],
        workers=list(_workers(analysis)),
        timing=_timing(columns),
        findings=[],
    )
    _add_totals(summary, columns, analysis, metrics.of_kind(PerRequest))
    if analysis.whole_s:
        summary.sent_per_s, summary.whole_run = _sent_per_s(analysis), WholeRun()
        _add_rates(summary.whole_run, columns, analysis, amounts.of_whole_run(columns) | {"seconds": analysis.whole_s})
    if window := analysis.steady:
        summary.steady = Steady(window.from_s, window.to_s, summary.requests_per_s or 0, summary.output_tokens_per_s)
    if analysis.cold.any():
        summary.without_cold_start = Slice(requests=(warm := columns.only(~analysis.cold)).outcomes)
        _add_statistics(summary.without_cold_start, warm, _OF_SLICES)
    return summary


def conclude(summary: Summary, analysis: Analysis, findings: list[Finding], checks: Sequence[Check]) -> None:
    """`findings` and `checks` are those of the features. A run with no check has no verdict, and nothing is wrong."""
    summary.findings = find(analysis, summary, findings)
    slo = analysis.slo
    every = [
        *(limits.check_limit(analysis, limit) for limit in (*slo, *slo.others)),
        *checks,
        *(gates.check_gate(gate, summary) for gate in slo.gates),
    ]
    if analysis.manifest.workload.kind != "mlperf":  # Its own rules have these.
        every += gates.of_every_run(analysis, summary, is_judged=bool(every))
    if every:
        summary.verdict = verdict.judge(every, summary.findings)


def summarise_slice(columns: Columns, analysis: Analysis, **name: object) -> Slice:
    """By the rules of the run's own figures. Rates are over the run's time."""
    _add_totals(figures := Slice().fill(name), columns, analysis, _OF_SLICES)
    return figures


def summarise_stage(reached: stages.Reached, analysis: Analysis) -> StageFigures:
    stage, columns = reached.stage, analysis.columns
    figures = StageFigures(
        load=stage.load, from_s=stage.from_s, to_s=reached.to_s, queue=reached.trend.kind if reached.trend else None
    )
    figures.fill({"rate" if stage.is_rate else "users": stage.mean})
    _add_totals(figures, due := columns.only(reached.due), analysis, metrics.of_kind(PerRequest))
    if analysis.whole_s:
        shares = stages.delivered(columns, reached)
        served = Columns(columns.table.append_column("steady_share", pa.array(shares)).filter(shares > 0))
        figures.fill(dict.fromkeys([metrics.REQUEST_RATE.name, metrics.TOKEN_RATE.name]))
        _add_rates(figures, due, analysis, amounts.of_steady_part(served) | {"seconds": reached.seconds})
    return figures


def _add_totals(totals: Totals, columns: Columns, analysis: Analysis, described: Sequence[PerRequest]) -> None:
    _add_statistics(totals, columns, described)
    totals.requests, totals.cached_share = columns.outcomes, ratio(*_cached(columns))
    totals.input_tokens, totals.output_tokens = _total(columns, "input_tokens"), _total(columns, "output_tokens")
    if columns.is_batched:
        totals.inputs, totals.output_tokens = _total(columns, "inputs"), None
    if analysis.steady:
        _add_rates(totals, columns, analysis, amounts.of_steady_part(columns) | {"seconds": analysis.steady.seconds})
    elif analysis.whole_s:
        _add_rates(totals, columns, analysis, amounts.of_whole_run(columns) | {"seconds": analysis.whole_s})


def _add_statistics(totals: Totals, columns: Columns, described: Sequence[PerRequest]) -> None:
    if columns.impatient.any() and (columns.ok & ~columns.impatient).any():
        columns = columns.only(~columns.impatient)
    totals.fill({m.name: describe(known(columns[m.name]) if m.of_all else columns.of_ok(m.name)) for m in described})
    if share_without_tpot(columns) > 0.5:  # The few that have one would pass for all.
        totals.fill({metrics.TPOT.name: None, metrics.PER_USER.name: None})


def _add_rates(rates: Totals | WholeRun, columns: Columns, analysis: Analysis, sums: Mapping[str, float]) -> None:
    # A slice, such as one of several servers, did not have all the GPUs.
    gpus = 0 if isinstance(rates, Slice) else analysis.spec.gpus or 0
    rates.fill(amounts.ratios("speed", {**sums, "gpu_seconds": gpus * sums["seconds"]}))
    good, judged = limits.count_good(columns, analysis.slo) if analysis.slo else (0, 0)
    # Those that a limit cannot be judged on are taken to be like the others, while they are few.
    unjudged = max(0, columns.outcomes.ok + columns.outcomes.failed - judged)
    if analysis.slo and unjudged - (columns.ok & columns.impatient).sum() <= NOTABLE_WITHOUT_TPOT * columns.outcomes.ok:
        share = good / max(1, columns.outcomes.ok - unjudged)
        rates.goodput = Goodput(sums["ok"] / sums["seconds"] * share, ratio(good, judged))


def _total(columns: Columns, name: str) -> int | None:
    """Over ok requests. A sum of only some of them would pass for the whole, so that is unknown."""
    values = columns[name][columns.ok]
    return None if np.isnan(values).any() else int(values.sum())


def _cached(columns: Columns) -> tuple[int | None, int]:
    """The cached tokens, and the input tokens of the replies that reported them."""
    reported = columns.ok & ~np.isnan(columns["cached_tokens"]) & ~np.isnan(columns["input_tokens"])
    cached, of_input = (int(columns[name][reported].sum()) for name in ("cached_tokens", "input_tokens"))
    return cached if of_input else None, of_input


def _sent_per_s(analysis: Analysis) -> float | None:
    columns = analysis.columns
    sent = known(columns["sent_ns"][(columns["turn"] == 0) & (columns["stretch"] == 0)])
    if analysis.spec.rate and len(sent) > 1 and not analysis.superseded:
        return (len(sent) - 1) * 1e9 / float(np.ptp(sent))
    return None


def _servers(analysis: Analysis) -> list[Slice]:
    columns, servers = analysis.columns, analysis.manifest.servers
    return [
        summarise_slice(columns.only(columns["server"] == index), analysis, url=server.url)
        for index, server in enumerate(servers)
    ]


def _workers(analysis: Analysis) -> Iterator[WorkerFigures]:
    columns, outcome = analysis.columns, analysis.manifest.outcome
    for number, worker in enumerate(outcome.workers):
        of_worker = (columns["worker"] == number) & (columns["stretch"] == outcome.stretches - 1)
        yield WorkerFigures(
            node=worker.node,
            requests=Sent(int(of_worker.sum()), int((of_worker & columns.ok).sum())),
            send_lag_ms=describe(known(columns["send_lag_ms"][of_worker & columns.ok])),
            clock_offset_ms=worker.wall_ahead_ns / 1e6,
            clock_error_ms=worker.clock_error_ns / 1e6,
            lost=worker.loss is not None,
        )


def _timing(columns: Columns) -> Timing | None:
    timed = columns.ok & (columns["chunks"] > 0)
    if not timed.any():
        return None
    by_kernel = columns["kernel_stamps"][timed]
    return Timing(
        clock="kernel" if by_kernel.all() else "mixed" if by_kernel.any() else "read",
        chunks=int(columns["chunks"][timed].sum()),
        blurred_chunks=int(columns["blurred"][timed].sum()),
        blurred_first_tokens=int((columns["first_blurred"][timed] == 0).sum()),
    )
