"""What the server's own metrics explain about a run."""

import itertools
from collections.abc import Iterator

import numpy as np

from infermeter.analysis import timeline
from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Floats
from infermeter.model.finding import Finding, counted
from infermeter.model.summary.server import ServerMetrics
from infermeter.render.text import milliseconds
from infermeter.telemetry import server_names
from infermeter.telemetry.server_history import ServerHistory

MORE_MEMORY = "Give the server more memory for its KV cache, or lower the load or the lengths."
_FULL_KV = 0.95
_QUEUED_SHARE = 0.3
# How long after a request has ended a server's gauge may still count it.
_GAUGE_LAG_S = 1.0


def find(analysis: Analysis, history: ServerHistory, figures: ServerMetrics) -> list[Finding]:
    checks = (_queued, _other_client, _memory, _gaps)
    return [finding for check in checks for finding in check(analysis, history, figures)]


def largest_batch(analysis: Analysis) -> float:
    """Servers count each input of a batch as a request."""
    return float(np.nan_to_num(analysis.columns["inputs"]).max(initial=1))


def mean_queue_ms(analysis: Analysis, figures: ServerMetrics) -> float:
    """Without the server's own figure, Little's law gives the mean wait from the mean length of the queue."""
    if figures.queue_ms is not None or not figures.waiting:
        return figures.queue_ms or 0
    columns = analysis.columns
    return 1e3 * figures.waiting.mean * columns.duration_s / (len(columns) * largest_batch(analysis))


def _queued(analysis: Analysis, history: ServerHistory, figures: ServerMetrics) -> Iterator[Finding]:
    columns, waiting = analysis.columns, history.gauge("waiting")
    ttft = columns.of_ok("ttft_ms") if len(columns.of_ok("ttft_ms")) else columns.of_ok("e2e_ms")
    if waiting is None or figures.waiting is None or not len(ttft) or not columns.duration_s or analysis.spec.offline:
        return
    queue_ms = mean_queue_ms(analysis, figures)
    if (waiting >= largest_batch(analysis)).sum() >= 2 and queue_ms > _QUEUED_SHARE * ttft.mean():
        queue_ms = min(queue_ms, float(ttft.mean()))
        part = f"about {milliseconds(queue_ms)}" if queue_ms < 0.95 * ttft.mean() else "nearly all"
        yield Finding(
            "server_queued",
            "info",
            f"Latency rose because requests queued in the server: up to {figures.waiting.max:,.0f} waited "
            f"at once, for {part} of the mean {milliseconds(ttft.mean())} to the first output.",
            "Lower the load, or let the server run more requests at once.",
            {"queue_ms": queue_ms, "most_waiting": figures.waiting.max},
        )


def _other_client(analysis: Analysis, history: ServerHistory, figures: ServerMetrics) -> Iterator[Finding]:
    columns, advice = analysis.columns, "Repeat the run when the server is otherwise idle."
    # What we gave up on or retried, the server may have gone on with; and a count of chunks is no count of tokens.
    if not columns.ok.all() or not len(columns) or analysis.spec.retries:
        return
    ours, theirs = float(columns["output_tokens"].sum()), figures.output_tokens or 0
    exact = history.whole and set(columns.counts("token_source", columns.ok)) <= {"usage", "token_ids"}
    if exact and not columns.is_batched and theirs > 1.05 * ours + 2 * len(columns) + _rounding(history):
        message = f"Another client was using this server: it wrote {theirs:,.0f} tokens, and only {ours:,.0f} for us."
        yield Finding("other_client", "warning", message, advice, {"server_tokens": theirs, "our_tokens": ours})
        return
    extra = _extra_requests(analysis, history)
    if len(extra) and (seen := int((extra >= 1).sum())) >= max(2, 0.2 * len(extra)):
        message = (
            f"Another client was using this server: in {seen:,} of {len(extra):,} readings it held more requests "
            f"than we had sent, by up to {extra.max():,.0f}."
        )
        yield Finding("other_client", "warning", message, advice, {"extra_requests": float(extra.max())})


def _rounding(history: ServerHistory) -> float:
    """llama.cpp prints six significant figures."""
    return 1e-5 * sum(server_names.total("output_tokens", each[-1].values) for each in history.by_server.values())


def _extra_requests(analysis: Analysis, history: ServerHistory) -> Floats:
    """At each reading, how many more requests the server held than we had in flight at any time just before."""
    starts, ends = timeline.spans_s(analysis.columns)
    at_starts = timeline.open_at_starts(starts, ends)
    extra, batch = [], largest_batch(analysis)
    for scrape in itertools.chain(*history.by_server.values()):
        held = server_names.of("running", scrape.values) | server_names.of("waiting", scrape.values)
        since, until = scrape.asked_ns / 1e9 - _GAUGE_LAG_S, scrape.at_ns / 1e9
        # SGLang's gauges stand still for many seconds at a time.
        if held and not any(key.startswith("sglang:") for key in held):
            first, last = np.searchsorted(starts, [since, until])
            ours = at_starts[first:last].max(initial=first - np.searchsorted(ends, since))
            extra.append(sum(held.values()) - ours * batch)
    return np.array(extra)


def _memory(analysis: Analysis, history: ServerHistory, figures: ServerMetrics) -> Iterator[Finding]:
    fullest = figures.kv_use.max if figures.kv_use else 0
    if preempted := figures.preemptions:
        message = f"The server ran out of KV cache and set requests aside {counted(preempted, 'time')}, stalling them."
        yield Finding("preemptions", "warning", message, MORE_MEMORY, {"preemptions": preempted})
    elif fullest >= _FULL_KV:
        message = f"The server's KV cache was up to {fullest:.0%} full, so memory limits the requests that run at once."
        yield Finding("kv_cache_full", "info", message, MORE_MEMORY, {"kv_use": fullest})


def _gaps(analysis: Analysis, history: ServerHistory, figures: ServerMetrics) -> Iterator[Finding]:
    if history.erratic:
        message = (
            f"The server's counters fell {history.resets:,} times, as when a balancer shows several replicas in turn, "
            "so they are left out."
        )
        advice = "Give each replica as a --url of its own."
        yield Finding("server_counters_reset", "warning", message, advice, {"resets": history.resets})
    elif history.resets:
        message = "The server's counters began anew during the run, so it restarted. Their totals are lower bounds."
        advice = "Look in the server's log, then repeat the run."
        yield Finding("server_counters_reset", "warning", message, advice, {"resets": history.resets})
    if history.missed:
        message = (
            f"{history.missed:,} of {history.missed + history.readings:,} readings of the server's metrics failed."
        )
        yield Finding(
            "server_metrics_gaps", "info", message, "The curves join up the rest.", {"missed": history.missed}
        )


def missing(analysis: Analysis) -> list[Finding]:
    """Said only if they were asked for. Most servers have none, and that is no cause for doubt."""
    spec = analysis.spec
    if not (spec.server_metrics or spec.metrics_url):
        return []
    message = "No metrics of vLLM, SGLang or llama.cpp could be read from the server."
    advice = "Start SGLang with --enable-metrics and llama.cpp with --metrics, or check --metrics-url."
    return [Finding("no_server_metrics", "warning", message, advice)]
