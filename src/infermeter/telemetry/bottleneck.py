"""Names what cost the requests most of their time, where the evidence shows it. Most runs have no such thing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from infermeter.analysis import limits, timeline
from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Columns, Floats, known
from infermeter.analysis.findings import decoding
from infermeter.analysis.gates import MOST_OUTAGE
from infermeter.analysis.phases import Phases
from infermeter.model.finding import counted
from infermeter.model.summary import Summary
from infermeter.model.summary.diagnosis import Bottleneck, Cause
from infermeter.render.text import milliseconds
from infermeter.telemetry.server_findings import MORE_MEMORY, largest_batch, mean_queue_ms
from infermeter.telemetry.server_history import ServerHistory

_FEWEST_REQUESTS, _FEWEST_READINGS = 20, 3
# A cause must cost so many milliseconds, this share of a request's time, and so many times what the next one does.
_LEAST_MS, _LEAST_SHARE, _LEAD = 50, 0.25, 2
# Where a limit on the first token was missed, this share of the wait for it is enough.
_OF_MISSED_WAIT = 0.5
_FULL_KV, _MANY_PREEMPTED = 0.9, 0.1
# The share of a time's variance that its cause must explain.
_CLOSE_FIT = 0.7
# Between a request and so many after it, this share of the line's slope must hold too.
_NEARBY, _OF_SLOPE = 10, 0.5


class _Suspect(NamedTuple):
    cause: Cause
    lost_ms: float
    evidence: str
    next_step: str


def find(analysis: Analysis, summary: Summary, history: ServerHistory, phases: Phases) -> Bottleneck | None:
    """Offline runs queue on purpose, and an outage or a cold start explains its own waits."""
    kept, manifest = analysis.columns.ok & ~analysis.cold, analysis.manifest
    is_ordinary = manifest.outcome.in_one_piece and not analysis.spec.offline and analysis.outage_share <= MOST_OUTAGE
    if kept.sum() < _FEWEST_REQUESTS or not is_ordinary:
        return None
    columns, of_kept = analysis.columns.only(kept), Phases(*(each[kept] for each in phases))
    total_ms = float(of_kept.total.mean())
    if decoding.is_saturated(analysis):  # Every other time is then in doubt.
        lost_ms = min(total_ms, float(of_kept.client.mean() + np.nanmean(columns["decode_ns"]) / 1e6))
        evidence = f"The client spent {decoding.busy_share(analysis):.0%} of the run decoding replies."
        return Bottleneck("client", lost_ms, lost_ms / total_ms, evidence, "Give it more cores with --workers.")
    in_server = list(_in_server(analysis, summary, history, columns, of_kept))
    suspects = [
        *_before_sending(analysis, of_kept),
        *_with_cap(analysis, of_kept, in_server),
        *_prefill(columns, of_kept),
    ]
    if not any(suspect.cause == "kv_cache" for suspect in in_server):  # Which slows replies too.
        suspects += _decode(analysis, summary, columns)
    if not suspects:
        return None
    first, *others = sorted(suspects, key=lambda suspect: -suspect.lost_ms)
    least_ms = _LEAST_SHARE * total_ms
    if first.cause != "decode" and _missed_first_token(analysis):
        least_ms = min(least_ms, _OF_MISSED_WAIT * float((of_kept.total - of_kept.output).mean()))
    if first.lost_ms < max(_LEAST_MS, least_ms, *(_LEAD * other.lost_ms for other in others)):
        return None
    lost_ms = float(first.lost_ms)
    return Bottleneck(first.cause, lost_ms, lost_ms / total_ms, first.evidence, first.next_step)


def _missed_first_token(analysis: Analysis) -> bool:
    return any(
        limits.check_values(known(limits.judged_values(analysis.columns, limit)), limit).result == "fail"
        for limit in analysis.slo
        if limit.metric.is_wait and limit.metric.needs_stream
    )


def _lasting(lost_ms: Floats) -> float:
    """The mean, without what one bad moment added to a few requests."""
    return float(np.minimum(lost_ms, np.quantile(lost_ms, 0.8)).mean())


def _before_sending(analysis: Analysis, phases: Phases) -> Iterator[_Suspect]:
    yield _Suspect(
        "client",
        _lasting(phases.client),
        f"The client sent requests {milliseconds(phases.client.mean())} late on average.",
        "Give it more cores that the server does not use, with --workers or --ray.",
    )
    yield _Suspect(
        "connections",
        _lasting(phases.connect),
        f"Requests waited {milliseconds(phases.connect.mean())} on average for a connection to open.",
        "Check that the server keeps connections alive, and that its listen backlog is large enough.",
    )
    yield _Suspect(
        "retries",
        _lasting(phases.retries),
        f"{np.mean(phases.retries > 0):.0%} of requests were tried again, most often after "
        f"{next(iter(analysis.superseded), 'a failure')}.",
        "Lower the load, or raise the rate limit.",
    )


def _with_cap(analysis: Analysis, phases: Phases, in_server: list[_Suspect]) -> list[_Suspect]:
    """Behind a server that has a queue of its own, the wait at the cap is only more of that queue."""
    held_ms = _lasting(phases.cap)
    if in_server and in_server[0].lost_ms >= _LEAST_SHARE * float((phases.wait + phases.output).mean()):
        return [in_server[0]._replace(lost_ms=in_server[0].lost_ms + held_ms)]
    evidence = (
        f"Requests waited {milliseconds(phases.cap.mean())} on average for a place under "
        f"--concurrency {analysis.spec.concurrency}."
    )
    step = "Lower the rate, or raise --concurrency if the server has room."
    return [*in_server, _Suspect("cap", held_ms, evidence, step)]


def _in_server(
    analysis: Analysis, summary: Summary, history: ServerHistory, columns: Columns, phases: Phases
) -> Iterator[_Suspect]:
    """What the quickest request did not wait is the most that the others can have queued."""
    figures, waiting = summary.server_metrics, history.gauge("waiting")
    most_ms = float(phases.wait.mean() - phases.wait.min())
    if not (figures and figures.waiting) or waiting is None:
        yield from _growing_queue(analysis, columns, phases)
        return
    queued = (waiting >= largest_batch(analysis)) & (history.seconds > 0)
    lost_ms = min(most_ms, mean_queue_ms(analysis, figures)) * (queued.sum() >= _FEWEST_READINGS)
    kv, running = history.gauge("kv_use"), history.gauge("running")
    said = f"Up to {figures.waiting.max:,.0f} waited in the server's queue"
    if (preempted := figures.preemptions or 0) >= _MANY_PREEMPTED * len(analysis.columns):
        evidence = f"The server ran out of KV cache and set requests aside {counted(preempted, 'time')}. {said}."
        yield _Suspect("kv_cache", lost_ms + _slower_writing_ms(columns), evidence, MORE_MEMORY)
    elif lost_ms and kv is not None and (usual := float(np.median(kv[queued]))) >= _FULL_KV:
        yield _Suspect("kv_cache", lost_ms, f"{said}, while its KV cache was {usual:.0%} full.", MORE_MEMORY)
    elif lost_ms:
        if running is not None and np.mean(running[queued] == running.max()) > 0.5:
            said += f", while it never ran more than {running.max():,.0f} at once"
        yield _Suspect("queue", lost_ms, f"{said}.", "Lower the load, or let the server run more requests at once.")


def _growing_queue(analysis: Analysis, columns: Columns, phases: Phases) -> Iterator[_Suspect]:
    """Without the server's figures, only waits that rise under a steady rate show a queue."""
    if analysis.trend.kind != "growing" or not phases.output.any():
        return
    fifths = np.array_split(phases.wait[np.argsort(columns["due_ns"], kind="stable")], 5)
    early, late = float(np.median(fifths[0])), float(np.median(fifths[-1]))
    yield _Suspect(
        "queue",
        _lasting((phases.wait - early).clip(0)) * (late > 2 * early),
        f"Under a steady rate, the wait for a first token rose from {milliseconds(early)} to {milliseconds(late)}.",
        "Lower --rate. The server's own metrics would show whether slots or memory ran out.",
    )


def _slower_writing_ms(columns: Columns) -> float:
    """What the mean reply took beyond the pace of the quicker ones."""
    pace = columns["tpot_ms"]
    if len(known(pace)) < _FEWEST_REQUESTS:
        return 0
    writing_ms = (columns["last_token_ns"] - columns["first_token_ns"]) / 1e6
    return float(np.nan_to_num(writing_ms * (1 - np.quantile(known(pace), 0.05) / pace)).clip(0).mean())


def _line(columns: Columns, cause: Floats, effect: Floats) -> tuple[float, float, float, float] | None:
    """A low and a high value of the cause, each with its effect, if that at least doubles along a close line."""
    both = ~np.isnan(cause + effect)
    if both.sum() < max(_FEWEST_REQUESTS, len(both) / 2):
        return None
    in_order = np.flatnonzero(both)[np.argsort(columns["sent_ns"][both], kind="stable")]
    cause, effect = cause[in_order], effect[in_order]
    low, high = np.quantile(cause, [0.05, 0.9]).tolist()
    small, large = float(np.median(effect[cause <= low])), float(np.median(effect[cause >= high]))
    if high <= 2 * low or large <= 2 * small:
        return None
    # A few requests that were slow for another reason would hide the line.
    fit = np.corrcoef(cause, np.minimum(effect, np.quantile(effect, 0.95)))[0, 1]
    holds = fit >= _CLOSE_FIT**0.5 and _slope_nearby(cause, effect) >= _OF_SLOPE * (large - small) / (high - low)
    return (low, small, high, large) if holds else None


def _slope_nearby(cause: Floats, effect: Floats) -> float:
    """Between requests of about the same time. A server that slows for any reason has more replies at once, too."""

    def beyond_drift(values: Floats) -> Floats:
        steps = (values[n:] - values[:-n] for n in range(1, _NEARBY + 1))
        return np.concatenate([step - np.median(step) for step in steps])

    across, up = beyond_drift(cause), beyond_drift(effect)
    apart = np.abs(across) >= max(1e-9, np.quantile(np.abs(across), 0.75))
    return float(np.median(up[apart] / across[apart])) if apart.any() else 0.0


def _prefill(columns: Columns, phases: Phases) -> Iterator[_Suspect]:
    """A reply with no pace was not streamed or was buffered, so its wait includes its writing."""
    uncached = columns["input_tokens"] - np.nan_to_num(columns["cached_tokens"])
    if line := _line(columns, uncached, np.where(np.isnan(columns["tpot_ms"]), np.nan, phases.wait)):
        short, quick_ms, long, slow_ms = line
        yield _Suspect(
            "prefill",
            float((phases.wait - quick_ms).clip(0).mean()),
            f"The wait for a first token follows the prompt's uncached length: {milliseconds(quick_ms)} up to "
            f"{short:,.0f} tokens, {milliseconds(slow_ms)} from {long:,.0f}.",
            "Shorten the prompts, let them share a cached prefix, or give the server more compute.",
        )


def _decode(analysis: Analysis, summary: Summary, columns: Columns) -> Iterator[_Suspect]:
    """A reply that is held up now and then, as by others' prompts, has a high TPOT too, but ordinary gaps."""
    every, gaps = analysis.columns, summary.chunk_gap_ms
    writing = every["last_token_ns"] > every["first_token_ns"]
    starts, ends = (np.sort(every[name][writing]) / 1e9 for name in ("first_token_ns", "last_token_ns"))
    first, last = (np.nan_to_num(columns[name]) / 1e9 for name in ("first_token_ns", "last_token_ns"))
    edges = np.unique(np.concatenate([[0], first, last]))
    so_far = np.concatenate([[0], np.cumsum(timeline.busy_seconds(starts, ends, edges))])
    at_once = (np.interp(last, edges, so_far) - np.interp(first, edges, so_far)) / (last - first).clip(1e-9)
    if not (gaps and (line := _line(columns, at_once, columns["tpot_ms"]))):
        return
    few, quick_ms, many, slow_ms = line
    if gaps.p50 >= 0.75 * gaps.mean or gaps.p50 >= 1.5 * quick_ms * (columns.tokens_per_chunk or 1):
        yield _Suspect(
            "decode",
            _slower_writing_ms(columns),
            f"TPOT follows the replies being written at once: {milliseconds(quick_ms)} up to {few:,.0f}, "
            f"{milliseconds(slow_ms)} from {many:,.0f}.",
            "Run fewer requests at once on each server, or give it more compute.",
        )
