"""One `infermeter run` on one core, against truth_server.py on another, compared with that server's log."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trustme

import infermeter

_WATCH_EVERY_S = 0.25


@dataclass(frozen=True)
class Result:
    requests: int
    most_open: int
    delivered_rate: float
    ttft_mean_ms: float
    ttft_p99_ms: float
    tpot_mean_ms: float
    send_lag_p99_ms: float
    blurred_share: float
    # CPU time includes start-up and the report.
    cpu_us_per_token: float
    cpu_us_per_request: float
    # From the command's start to the first arrival.
    start_up_s: float
    # From the first arrival to the last token, and from then until the command has ended.
    load_s: float
    after_load_s: float
    load_memory_mb: float
    peak_memory_mb: float
    report_mb: float


@dataclass(frozen=True)
class _Spent:
    cpu_s: float
    started_ns: int
    ended_ns: int
    peak_mb: float
    # Wall-clock nanoseconds, and the resident memory then.
    memory_mb: list[tuple[int, float]]


def measure(flags: Sequence[object], server_flags: Sequence[object] = (), *, tls: bool = False) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if tls:
            authority = trustme.CA()
            authority.cert_pem.write_to_path(work / "ca.pem")
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(work / "server.pem")
            flags, server_flags = [*flags, "--ca-cert", work / "ca.pem"], [*server_flags, "--tls", work / "server.pem"]
        with _server(work / "truth.json", server_flags) as port:
            url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
            spent = _run(_on_core(0, "-m", "infermeter", "run", "--url", url, *flags, "--out", work / "run", "--quiet"))
        return _compare(infermeter.open_run(work / "run"), json.loads((work / "truth.json").read_text()), spent)


def _on_core(place: int, *command: object) -> list[str]:
    core = sorted(os.sched_getaffinity(0))[place % len(os.sched_getaffinity(0))]
    return [str(word) for word in ("taskset", "-c", core, sys.executable, *command)]


@contextlib.contextmanager
def _server(log: Path, flags: Sequence[object]) -> Iterator[int]:
    command = _on_core(1, Path(__file__).with_name("truth_server.py"), log, *flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield int(server.stdout.readline())
        finally:
            server.terminate()


def _run(command: list[str]) -> _Spent:
    memory_mb, started_ns = [], time.time_ns()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
        while not (ended := os.wait4(client.pid, os.WNOHANG))[0]:
            pages = int(Path(f"/proc/{client.pid}/statm").read_text().split()[1])
            memory_mb.append((time.time_ns(), pages * os.sysconf("SC_PAGE_SIZE") / 1e6))
            time.sleep(_WATCH_EVERY_S)
    _, status, usage = ended
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return _Spent(usage.ru_utime + usage.ru_stime, started_ns, time.time_ns(), usage.ru_maxrss * 1024 / 1e6, memory_mb)


def _compare(run: infermeter.Run, truth: dict[str, Any], spent: _Spent) -> Result:
    said, summary = run.requests(), run.summary
    arrived, first, last = np.array([truth[request_id] for request_id in said["request_id"].to_pylist()]).T
    ttft_errors = np.abs(said["ttft_ms"].to_numpy() - (first - arrived) / 1e6)
    tpot_errors = np.abs(said["tpot_ms"].to_numpy() - (last - first) / 1e6 / (said["output_tokens"].to_numpy() - 1))
    ended_before = np.searchsorted(np.sort(last), np.sort(arrived))
    return Result(
        requests=len(said),
        most_open=int((np.arange(1, len(said) + 1) - ended_before).max()),
        delivered_rate=(len(said) - 1) * 1e9 / np.ptp(arrived),
        ttft_mean_ms=ttft_errors.mean(),
        ttft_p99_ms=np.sort(ttft_errors)[int(len(ttft_errors) * 0.99)],
        tpot_mean_ms=tpot_errors.mean(),
        send_lag_p99_ms=summary["send_lag_ms"]["p99"],
        blurred_share=summary["timing"]["blurred_chunks"] / summary["timing"]["chunks"],
        cpu_us_per_token=spent.cpu_s * 1e6 / summary["output_tokens"],
        cpu_us_per_request=spent.cpu_s * 1e6 / len(said),
        start_up_s=(arrived.min() - spent.started_ns) / 1e9,
        load_s=(last.max() - arrived.min()) / 1e9,
        after_load_s=(spent.ended_ns - last.max()) / 1e9,
        load_memory_mb=max(memory for instant, memory in spent.memory_mb if instant <= last.max()),
        peak_memory_mb=spent.peak_mb,
        report_mb=run.report.stat().st_size / 1e6,
    )
