"""One load: a run against fresh truth servers, compared with their logs request by request."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from infermeter import runner
from infermeter.analysis.columns import Floats, Mask, known
from infermeter.analysis.statistics.percentiles import describe
from infermeter.model.figures import Statistic
from infermeter.render.progress import Progress
from infermeter.runner.results import Run
from infermeter.servers.truth_server import TrueReply, TruthServer
from infermeter.spec import Spec
from infermeter.studies.calibrate.cores import Cores, CoreUsage

# A reply takes 2.64 s, so for more than half of a step as many streams are open as in a run of any length.
TOKENS, LOAD_S, DRAIN_S = 128, 5.5, 0.3
# The write of a token takes some microseconds. One that took this long was interrupted.
_SLOW_WRITE_MS = 0.25
_COLUMNS = ("request_id", "status", "error_message", "kernel_stamps", "ttft_ms", "tpot_ms", "send_lag_ms")


class LoadStep(msgspec.Struct, kw_only=True, omit_defaults=True):
    rate: float
    requests: int
    # Those that failed, or had no first token when the run was cut off.
    unanswered: int
    first_error: str | None = None
    # As the servers saw it.
    delivered_per_s: float | None = None
    ttft_error_ms: Statistic | None = None
    tpot_error_ms: Statistic | None = None
    send_lag_ms: Statistic | None = None
    # Requests left out of the TTFT error, because the server cannot say when it sent their first token.
    unclear: int
    # Whether both sides had kernel stamps.
    kernel_stamps: bool
    blurred_share: float | None = None
    cpu_us_per_token: float | None = None
    # The share of its beats that the slowest server missed.
    server_lost_share: float
    server_pause_ms: float
    server_refusals: int
    others_cpu_share: float | None = None
    # What was to blame and why, once the step is judged not to be trustworthy.
    limit: str | None = None
    reason: str | None = None


def spec_of(flags: Mapping[str, object]) -> Spec:
    """What all steps share. Each has its own servers in the place of the URL."""
    fixed = {"duration": LOAD_S, "drain": DRAIN_S, "output_tokens": TOKENS, "meter": "none", "server_metrics": False}
    return Spec.parse({**flags, **fixed, "url": "127.0.0.1"})


def measure(spec: Spec, rate: float, cores: Cores, out: Path) -> LoadStep:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(TruthServer(core if cores.pinned else None)) for core in cores.servers]
        spec = replace(spec, rate=rate, out=str(out), url=tuple(server.url for server in servers))
        usage = CoreUsage(cores)
        results = runner.execute(spec, Progress(quiet=True))
        if results.manifest.outcome.stopped == "signal":
            raise KeyboardInterrupt
        client_s = usage.own_cpu_s()
        truths = [server.stop() for server in servers]
        others_share = usage.others_share(client_s, sum(truth.cpu_s for truth in truths))
        measured = Run(out).requests(_COLUMNS)

    replies = {reply.request_id: reply for truth in truths for reply in truth.replies}
    matched = [replies.get(request_id) for request_id in measured["request_id"].to_pylist()]
    ttft_ms, tpot_ms, lag_ms = (measured[name].to_numpy() for name in ("ttft_ms", "tpot_ms", "send_lag_ms"))
    ttft_errors, tpot_errors, unclear = errors(ttft_ms, tpot_ms, matched)
    arrivals, tokens = [reply.arrived_ns for reply in replies.values()], sum(truth.tokens for truth in truths)
    failed = np.array(measured["status"].to_pylist()) == "failed"
    timing = results.summary.timing
    return LoadStep(
        rate=rate,
        requests=len(measured),
        unanswered=int((failed | np.isnan(ttft_ms)).sum()),
        first_error=next(iter(measured["error_message"].filter(failed).to_pylist()), None),
        delivered_per_s=(len(arrivals) - 1) * 1e9 / (max(arrivals) - min(arrivals)) if len(arrivals) > 1 else None,
        ttft_error_ms=describe(ttft_errors),
        tpot_error_ms=describe(tpot_errors),
        send_lag_ms=describe(known(lag_ms)),
        unclear=unclear,
        kernel_stamps=all(measured["kernel_stamps"].filter(~np.isnan(ttft_ms)).to_pylist())
        and not any(truth.read_stamps for truth in truths),
        blurred_share=timing.blurred_chunks / timing.chunks if timing else None,
        cpu_us_per_token=client_s * 1e6 / tokens if tokens else None,
        server_lost_share=min(
            1.0, max(truth.lost_s for truth in truths) / max(LOAD_S, results.summary.duration_s or 0)
        ),
        server_pause_ms=max(truth.longest_pause_ms for truth in truths),
        server_refusals=sum(truth.refusals for truth in truths),
        others_cpu_share=others_share,
    )


def errors(ttft_ms: Floats, tpot_ms: Floats, replies: Sequence[TrueReply | None]) -> tuple[Floats, Floats, int]:
    """The absolute errors of TTFT and TPOT, and how many of the first an interrupted write leaves unclear."""
    true = np.array([_times_ms(reply) for reply in replies]).reshape(-1, 5)
    true_ttft, true_tpot, first_write, last_write, gaps = true.T
    ttft_errors, tpot_errors = np.abs(ttft_ms - true_ttft), np.abs(tpot_ms - true_tpot)
    unclear = _within_write(ttft_ms - true_ttft, first_write)
    unclear_pace = unclear | _within_write((tpot_ms - true_tpot) * gaps, last_write)
    return known(ttft_errors[~unclear]), known(tpot_errors[~unclear_pace]), int(unclear.sum())


def _within_write(late_ms: Floats, write_ms: Floats) -> Mask:
    return (late_ms > _SLOW_WRITE_MS) & (late_ms <= write_ms + _SLOW_WRITE_MS) & (write_ms > _SLOW_WRITE_MS)


def _times_ms(reply: TrueReply | None) -> tuple[float, ...]:
    if reply is None or reply.first_ns is None:
        return (np.nan,) * 5
    gaps = reply.tokens - 1
    tpot_ms = (reply.last_ns - reply.first_ns) / 1e6 / gaps if reply.last_ns and gaps else np.nan
    ttft_ms = (reply.first_ns - reply.arrived_ns) / 1e6
    return ttft_ms, tpot_ms, reply.first_write_ns / 1e6, reply.last_write_ns / 1e6, gaps
