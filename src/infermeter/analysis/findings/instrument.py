"""Findings about the client itself: where it, and not the server, may have shaped a figure."""

import msgspec
import numpy as np

from infermeter.analysis import timeline
from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Floats
from infermeter.analysis.statistics.percentiles import PERCENTILES, describe, requests_needed
from infermeter.model import metrics
from infermeter.model.finding import EVERYTHING, Doubt, Finding, counted
from infermeter.model.manifest import WorkerInfo

_NOTABLE_LAG_MS = 10
_NOTABLE_SHARE, _NOTABLE_CHANGE = 0.01, 0.1
_NOTABLE_CLOCK_ERROR_MS = 10
_ROUNDS_TO_LEARN = 3
_RELIEF = "Give the client more cores that the server does not use, with --workers or --ray, or lower the load."


def matters(analysis: Analysis, delays_ms: Floats) -> bool:
    """Whether delays before sending move a latency, or the load, by much. Offline is late by design."""
    columns = analysis.columns
    times = columns["ttft_ms" if len(columns.of_ok("ttft_ms")) else "e2e_ms"]
    timed = columns.ok & ~np.isnan(times)
    without, with_them = describe(times[timed]), describe((times + np.nan_to_num(delays_ms))[timed])
    if not (without and with_them) or analysis.spec.offline:
        return False
    shown = ["mean", *(name for name, share in PERCENTILES.items() if timed.sum() >= requests_needed(0, share))]
    return any(
        with_them[name] - without[name] > max(_NOTABLE_LAG_MS, _NOTABLE_CHANGE * without[name]) for name in shown
    )


def _behind(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    if not (matters(analysis, columns.client_lag_ms) and (lags := describe(columns.of_ok("send_lag_ms")))):
        return None
    lag = lags.p99
    message = (
        f"The client fell behind: p99 send lag was {lag:,.0f} ms. The server got less load than planned, "
        "and times from due include the delay."
    )
    return Finding("client_behind", "warning", message, _RELIEF, {"send_lag_p99_ms": lag})


def _slow_connections(analysis: Analysis) -> Finding | None:
    waits = analysis.columns["connect_wait_ns"] / 1e6
    if not (matters(analysis, waits) and (described := describe(waits))):
        return None
    wait = described.p99
    return Finding(
        "slow_connections",
        "warning",
        f"Requests left late because a connection had to be opened first: {wait:,.0f} ms at p99.",
        "Check that the server keeps connections alive, and that its listen backlog is large enough.",
        {"connect_wait_p99_ms": wait},
    )


def _late_reads(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    chunks, blurred = columns.of_ok("chunks").sum(), columns.of_ok("blurred").sum()
    first = int((columns.of_ok("first_blurred") == 0).sum())
    evidence: dict[str, float] = {"blurred_first_tokens": first, "blurred_chunks": int(blurred)}
    if first and first >= _NOTABLE_SHARE * columns.ok.sum():
        message = f"The client read {counted(first, 'first token')} late, so TTFT is too high there."
        # Such a stamp is that of the last chunk in the read.
        late_ms = np.nan_to_num((columns["first_chunks"] - 1).clip(1) * columns["tpot_ms"], nan=np.inf)
        error_ms = np.fmin(late_ms, columns["ttft_ms"])[columns.ok & (columns["first_blurred"] == 0)].sum()
        is_far = error_ms > max(first, _NOTABLE_CHANGE / 2 * columns.of_ok("ttft_ms").sum())
        return Finding("late_reads", "warning" if is_far else "info", message, _RELIEF, evidence)
    if blurred > _NOTABLE_SHARE * chunks:
        message = f"The client read {blurred / chunks:.1%} of chunks too late to time each; their gaps are evened out."
        doubt = Doubt([metrics.CHUNK_GAP.name], "many chunks were read too late to time")
        return Finding(
            "late_reads",
            "info",
            message,
            _RELIEF,
            evidence,
            doubt if blurred > _NOTABLE_CHANGE * chunks else msgspec.UNSET,
        )
    return None


def _read_stamps(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    by_kernel = columns["kernel_stamps"][columns.ok & (columns["chunks"] > 0)]
    if not len(by_kernel) or (share := float(np.mean(by_kernel == 0))) <= _NOTABLE_SHARE:
        return None
    return Finding(
        "read_stamps",
        "info",
        f"{share:.0%} of replies were stamped when read, not by the kernel, so their times include client delay.",
        "For the most exact times, run the client on Linux with --clock auto.",
        {"share": share},
    )


def _clock_stepped(analysis: Analysis) -> Finding | None:
    if not (steps := analysis.manifest.outcome.clock_steps):
        return None
    message = f"The system clock jumped {counted(steps, 'time')}; for a second after, bytes were stamped when read."
    return Finding("clock_stepped", "warning", message, "If the machine slept, repeat the run.", {"steps": steps})


def _resent(analysis: Analysis) -> Finding | None:
    in_order = analysis.columns["resent"][np.argsort(analysis.columns["due_ns"], kind="stable")]
    if not (resent := int(in_order.sum())):
        return None
    finding = Finding(
        "requests_resent",
        "warning" if resent > _NOTABLE_SHARE * len(analysis.columns) else "info",
        f"{counted(resent, 'request was', 'requests were')} sent again, after a reused connection closed unanswered.",
        "Raise the server's keep-alive time above 5 s; if it is, look in its log for dropped requests.",
        {"resent": resent},
    )
    # A server that closes every connection does so to the first few, and then gets a new one each time.
    failed = analysis.failed_share or 0
    is_too_many = failed + resent / len(in_order) > analysis.slo.most_failed_share
    first_few = _ROUNDS_TO_LEARN * max(3, at_once.max if (at_once := timeline.concurrency(analysis.columns)) else 0)
    if is_too_many and in_order[int(first_few) :].sum() > 1:
        finding.severity = "warning"
        finding.doubt = Doubt(["reliability"], f"the server dropped {resent:,} requests, which were sent again")
    return finding


def _offline_limit(analysis: Analysis) -> Finding | None:
    if not (limit := analysis.manifest.outcome.offline_limit):
        return None
    return Finding(
        "offline_limit",
        "info",
        f"At most {limit:,} requests were in flight; the others waited in the client.",
        "If the server can batch more than that, give --requests and raise ulimit -n.",
        {"limit": limit},
    )


def _workers_lost(analysis: Analysis) -> Finding | None:
    workers = analysis.manifest.outcome.workers
    if not (lost := [(number, worker) for number, worker in enumerate(workers) if worker.loss]):
        return None
    cut_off = int(analysis.columns.where("error", "worker_lost").sum())
    named = "; ".join(_loss(number, worker) for number, worker in lost[:4]) + ("; ..." if len(lost) > 4 else "")
    message = (
        f"{len(lost)} of {counted(len(workers), 'worker')} {'was' if len(lost) == 1 else 'were'} lost ({named}), with "
        f"{counted(cut_off, 'request')} in flight. Their tokens count in no figure, and conversations "
        "under way ended there."
    )
    step = "Look for a lack of memory on that host, or in Ray's logs, and repeat the run."
    return Finding(
        "worker_lost",
        "error",
        message,
        step,
        {"workers": len(lost), "cancelled": cut_off},
        Doubt([EVERYTHING], "a worker was lost"),
    )


def _loss(number: int, worker: WorkerInfo) -> str:
    assert worker.loss
    node = "" if worker.node is None else f" on node {worker.node}"
    when = "outside the measured load" if worker.loss.at_s is None else f"at {worker.loss.at_s:,.1f} s"
    return f"worker {number}{node} {worker.loss.how} {when}"


def _clocks_apart(analysis: Analysis) -> Finding | None:
    error_ms = max((worker.clock_error_ns / 1e6 for worker in analysis.manifest.outcome.workers), default=0)
    if error_ms <= _NOTABLE_CLOCK_ERROR_MS:
        return None
    return Finding(
        "clocks_apart",
        "info",
        f"The workers' clocks may have been {error_ms:,.0f} ms apart. Each request was timed on one clock, "
        "so this moves only the arrivals of one worker against another's.",
        "Put the nodes on one local network, and keep their clocks in step with NTP.",
        {"clock_error_ms": error_ms},
    )


CHECKS = (
    _workers_lost, _behind, _slow_connections, _late_reads, _read_stamps, _clock_stepped, _clocks_apart, _resent,
    _offline_limit,
)  # fmt: skip
