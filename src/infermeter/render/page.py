"""The page of a run."""

from collections.abc import Sequence

import numpy as np

from infermeter.analysis.analysis import Analysis
from infermeter.model import metrics
from infermeter.model.figures import STATISTICS
from infermeter.model.finding import counted
from infermeter.model.summary import Summary
from infermeter.render import run_charts, setup, templates, text, wording
from infermeter.render.section import Section, Tile
from infermeter.render.view import View

SAMPLE_FIELDS = ("request_id", "prompt_start", "text", "reasoning", "tool_calls", "output_tokens", "e2e_ms")
_SAMPLES = 3


def sample_rows(analysis: Analysis) -> list[int]:
    """The rows whose replies are shown: the first few, then the slowest."""
    columns = analysis.columns
    if analysis.manifest.workload.private:
        return []
    answered = np.flatnonzero(~np.isnan(columns["e2e_ms"]))
    if not len(answered):
        return []
    first = answered[np.argsort(columns["episode"][answered], kind="stable")[:_SAMPLES]]
    return list(dict.fromkeys([*first.tolist(), int(np.nanargmax(columns["e2e_ms"]))]))


def render(analysis: Analysis, summary: Summary, sections: Sequence[Section], samples: Sequence[object]) -> bytes:
    manifest = analysis.manifest
    view = View(
        setup.title(manifest),
        f"{setup.describe_load(manifest)} · {manifest.workload.description} · on {setup.describe_server(manifest)}",
        wording.headline(summary),
        [*(tile for section in sections for tile in section.tiles), *_tiles(summary)],
        run_charts.charts(analysis, [chart for section in sections for chart in section.charts]),
        checks=wording.checks(summary),
    )
    return templates.render(
        "report.html",
        view,
        summary,
        manifest=manifest,
        sections=[(section.template, section.context) for section in sections if section.template],
        statistics=STATISTICS,
        weak=sorted(wording.unsupported_statistics(summary)),
        latencies=wording.latency_rows(summary),
        totals=wording.totals(summary),
        failures=_failures(analysis),
        samples=samples,
        has_time_limits=any(limit.metric.unit == "ms" for limit in analysis.slo),
        command=setup.repeat_command(manifest),
    )


def _tiles(summary: Summary) -> list[Tile]:
    tiles, requests = [], summary.requests
    weak = wording.unsupported_statistics(summary)
    labels = {
        metrics.CAP_WAIT: "Wait for a place",
        metrics.TTFT: "Wait for the first token",
        metrics.E2E: "Time for a whole reply",
    }
    for metric, label in labels.items():
        if times := summary.statistic(metric):
            tail = f"slowest {text.milliseconds(times['max'])}"
            tail = tail if "p99" in weak else f"99% within {text.milliseconds(times['p99'])}"
            tiles.append(Tile(label, text.milliseconds(times["p50"]), f"median; {tail}".replace(" ms", "\xa0ms")))
    if per_user := summary.statistic(metrics.PER_USER):
        tiles.append(Tile("Speed for one user", text.number(per_user["p50"]), "tokens/s, median"))
    if requests.ok and summary.output_tokens_per_s is not None:
        tiles.append(Tile("Total output", text.number(summary.output_tokens_per_s), "tokens/s, all users"))
    if requests.ok and (per_gpu := summary.output_tokens_per_s_per_gpu) is not None:
        tiles.append(Tile("Output per GPU", text.number(per_gpu), f"tokens/s, on {counted(summary.gpus or 0, 'GPU')}"))
    if requests.ok and summary.inputs_per_s is not None:
        tokens = text.if_known(summary.input_tokens_per_s, lambda rate: f"; {text.number(rate)} tokens/s")
        tiles.append(Tile("Throughput", text.number(summary.inputs_per_s), f"inputs/s{tokens}"))
    unanswered = requests.listed("failed", "cancelled")
    tiles.append(Tile("Requests answered", f"{requests.ok:,}", unanswered or "none failed"))
    return tiles


def _failures(analysis: Analysis) -> list[tuple[str, int, list[str]]]:
    """Each kind of failure, with its count and its commonest messages."""
    columns = analysis.columns
    return [
        (kind, count, list(columns.counts("error_message", columns.where("error", kind)))[:2])
        for kind, count in columns.counts("error", columns.failed).items()
    ]
