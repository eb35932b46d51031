"""Where the time went: the likely bottleneck, the slowest requests, and a waterfall beside the server's figures."""

import numpy as np
from numpy.typing import NDArray

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.phases import Phases
from infermeter.model.records import RequestRecord
from infermeter.model.summary import Summary
from infermeter.model.summary.diagnosis import Bottleneck, SlowRequest
from infermeter.render.chart import Chart, Series
from infermeter.render.section import Section
from infermeter.render.text import if_known, milliseconds, number
from infermeter.render.view import Table
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.telemetry import bottleneck, server_log, server_names
from infermeter.telemetry.server_history import ServerHistory

_SLOWEST, _MOST_BARS = 10, 80
_NAMES = {
    "client": "The client", "connections": "Opening connections", "retries": "Refused requests",
    "queue": "The server's queue", "kv_cache": "The KV cache", "prefill": "Reading prompts",
    "decode": "Writing many replies at once", "cap": "The cap of --concurrency",
}  # fmt: skip
_FIELDS = ("status", "error", "input_tokens", "cached_tokens", "output_tokens", "chunk_us", "blurred_chunks")


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section | None:
    phases, history = Phases.of(analysis), ServerHistory(server_log.read(folder))
    total = phases.total
    if not len(ended := np.flatnonzero(~np.isnan(total))):
        return None
    slowest = ended[np.argsort(-total[ended], kind="stable")[:_SLOWEST]].tolist()
    records = tables.records_at(folder.requests, slowest, _FIELDS)
    summary.slowest = [_slow(analysis, phases, history, *each) for each in zip(slowest, records, strict=True)]
    summary.bottleneck = limiting = bottleneck.find(analysis, summary, history, phases)
    return Section(
        lines=[("Bottleneck", f"{_NAMES[limiting.cause]}, most likely. {limiting.evidence}")] if limiting else [],
        template="diagnosis.html",
        context={"bottleneck": limiting and _in_words(limiting), "table": _table(summary.slowest)},
        charts=[_waterfall(analysis, phases, ended, slowest)],
    )


def _in_words(limiting: Bottleneck) -> dict[str, str]:
    cost = f"That cost the mean request about {milliseconds(limiting.lost_ms)}, {limiting.share:.0%} of its time."
    return {
        "name": _NAMES[limiting.cause],
        "evidence": f"{limiting.evidence} {cost}",
        "next_step": limiting.next_step,
    }


def _slow(analysis: Analysis, phases: Phases, history: ServerHistory, index: int, record: RequestRecord) -> SlowRequest:
    columns = analysis.columns
    sent_ns, ended_ns, server = columns["sent_ns"][index], columns["ended_ns"][index], int(columns["server"][index])
    readings = history.by_server.get(server, [])
    during = [scrape.values for scrape in readings if sent_ns <= scrape.asked_ns and scrape.at_ns <= ended_ns]
    waiting, kv = (
        [reading for values in during if (reading := server_names.of(n, values))] for n in ("waiting", "kv_use")
    )
    # A blurred chunk's time is only a bound, so the gaps on either side of it are not known.
    times_ms = np.array(record.chunk_us, float) / 1e3
    times_ms[list(record.blurred_chunks)] = np.nan
    return SlowRequest(
        request_id=record.request_id,
        status=str(record.status),
        error=record.error,
        input_tokens=record.input_tokens,
        cached_tokens=record.cached_tokens,
        output_tokens=None if columns.is_batched else record.output_tokens,
        **{f"{name}_ms": float(phase[index]) for name, phase in phases._asdict().items()},
        due_s=float(columns["due_ns"][index]) / 1e9,
        total_ms=float(sum(phase[index] for phase in phases)),
        longest_gap_ms=max((gap for gap in np.diff(times_ms).tolist() if gap == gap), default=None),
        server_waiting=max((sum(reading.values()) for reading in waiting), default=None),
        server_kv_use=max((max(reading.values()) for reading in kv), default=None),
    )


def _table(slowest: list[SlowRequest]) -> Table:
    def times(name: str) -> list[str]:
        """A phase that took no request any time is left out."""
        values = [getattr(request, name) for request in slowest]
        return [if_known(value, number) for value in values] if any(values) else []

    def counts(name: str, form: str = "{:,.0f}") -> list[str]:
        return [if_known(getattr(request, name), form.format) for request in slowest]

    is_streamed = any(request.output_ms for request in slowest)
    columns = {
        "Request": [request.request_id for request in slowest],
        "Outcome": ["" if request.status == "ok" else request.error or request.status for request in slowest],
        "Due, s": [number(request.due_s) for request in slowest],
        "In all": times("total_ms"),
        "At the cap": times("cap_ms"),
        "Retries": times("retries_ms"),
        "Connect": times("connect_ms"),
        "In the client": times("client_ms"),
        "To first token" if is_streamed else "To the reply": times("wait_ms"),
        "Writing": times("output_ms"),
        "Longest gap": times("longest_gap_ms"),
        "Tokens in": counts("input_tokens"),
        "Cached": counts("cached_tokens"),
        "Tokens out": counts("output_tokens"),
        "Server's queue": counts("server_waiting"),
        "KV cache": counts("server_kv_use", "{:.0%}"),
    }
    note = "Times are in milliseconds. Each id was sent as X-Request-Id."
    if any(request.server_waiting is not None for request in slowest):
        note += " The server's figures are its highest while the request was in flight."
    return Table.of_columns("The slowest requests", columns, None, note)


def _waterfall(analysis: Analysis, phases: Phases, ended: NDArray[np.intp], slowest: list[int]) -> Chart:
    """A bar for each request, from the top down in the order of their starts."""
    columns, total = analysis.columns, phases.total
    starts_s = columns["ended_ns"] / 1e9 - total / 1e3
    in_order = ended[np.argsort(starts_s[ended], kind="stable")]
    shown = in_order[np.isin(in_order, [*in_order[:: -(-len(in_order) // _MOST_BARS)], *slowest])]
    ids, rows = columns.table["request_id"].take(shown).to_pylist(), np.arange(len(shown), 0, -1).tolist()
    parts = {
        ("not yet sent", "muted"): phases.cap + phases.retries + phases.connect + phases.client,
        ("awaiting a first token" if phases.output[ended].any() else "awaiting the reply", "doubt"): phases.wait,
        ("writing", "plain"): phases.output,
    }
    series, at_s = [], starts_s[shown]
    for (name, tone), each_ms in parts.items():
        x, y, labels = list[float](), list[float | None](), list[str]()
        for row, request, start, ms in zip(rows, ids, at_s.tolist(), each_ms[shown].tolist(), strict=True):
            if ms >= 1:
                x += [round(start, 3), *[round(start + ms / 1e3, 3)] * 2]
                y += [row, row, None]
                labels += [*[f"request {request}: {name} for {milliseconds(ms)}"] * 2, ""]
        series += [Series(name, x, y, "bars", tone, labels)] * bool(x)
        at_s = at_s + each_ms[shown] / 1e3
    if failed := np.flatnonzero(~columns.ok[shown]).tolist():
        labels = [f"request {ids[n]} {'failed' if columns.failed[shown[n]] else 'was cut off'}" for n in failed]
        series.append(
            Series("unanswered", at_s[failed].round(3).tolist(), [rows[n] for n in failed], "crosses", "bad", labels)
        )
    title = "Waterfall of requests" + " (a sample, with the slowest)" * (len(shown) < len(ended))
    return Chart(title, "", "", series, element="timeline", height=max(140, 70 + 4 * len(shown)))
