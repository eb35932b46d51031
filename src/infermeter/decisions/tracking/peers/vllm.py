"""`vllm bench serve --save-result`, of the Python client and of the Rust one."""

import math
from datetime import datetime
from pathlib import Path
from typing import Any, Final, Literal

import msgspec

from infermeter.decisions.tracking.peers.common import Amount, Count, ImportedResult, figures, outcomes
from infermeter.decisions.tracking.summary import ImportedRequest, ImportedRun
from infermeter.model.figures import ratio
from infermeter.render.setup import load_in_words

TOOL: Final = "vllm bench serve"
# Its `itl` is a sample for each gap, and its `tpot` leaves out the first token, as ours does.
_TIMES = {"ttft_ms": "ttft", "tpot_ms": "tpot", "chunk_gap_ms": "itl", "e2e_ms": "e2el"}
_STATISTICS = {"mean": "mean", "p50": "median", "p90": "p90", "p95": "p95", "p99": "p99"}


class _Result(msgspec.Struct, kw_only=True):
    date: str | None = None
    backend: str | None = None
    label: str | None = None
    model_id: str
    num_prompts: Count
    request_rate: float | Literal["inf"]
    burstiness: float | Literal["inf"] | None = 1
    max_concurrency: Count | None = None
    ramp_up_strategy: str | None = None
    duration: Amount
    completed: Count
    failed: Count | None = None
    total_input_tokens: Count | None = None
    total_output_tokens: Count | None = None
    request_throughput: Amount
    output_throughput: Amount | None = None
    # With --save-detailed. These times are in seconds.
    start_times: list[Amount] = []
    ttfts: list[Amount] = []
    itls: list[list[float]] = []
    latencies: list[Amount] = []
    input_lens: list[Count] = []
    output_lens: list[Count] = []
    errors: list[str | None] = []


def knows(value: dict[str, Any]) -> bool:
    return {"model_id", "completed", "request_throughput"} <= value.keys()


def read(value: dict[str, Any], path: Path) -> list[ImportedResult]:
    result = msgspec.convert(value, _Result)
    times = {
        f"{ours}.{statistic}": value.get(f"{word}_{theirs}_ms")
        for ours, theirs in _TIMES.items()
        for statistic, word in _STATISTICS.items()
    }
    rates = {"requests_per_s": result.request_throughput, "output_tokens_per_s": result.output_throughput}
    is_level = not result.ramp_up_strategy
    rate = float(result.request_rate) if is_level and 0 < float(result.request_rate) < math.inf else None
    shape = float(result.burstiness or "inf")
    arrivals = {1: "Poisson", math.inf: "constant"}.get(shape, f"gamma, burstiness {shape:g}")
    failed = max(0, result.num_prompts - result.completed) if result.failed is None else result.failed
    run = ImportedRun(
        tool=TOOL,
        created=result.date and datetime.strptime(result.date, "%Y%m%d-%H%M%S").isoformat(),
        label=result.label,
        model=result.model_id,
        api=result.backend,
        load=load_in_words(rate, arrivals, result.max_concurrency) if is_level else None,
        rate=rate,
        concurrency=result.max_concurrency if is_level else None,
        offline=is_level and not (rate or result.max_concurrency),
        requests=outcomes(result.completed, failed),
        duration_s=result.duration,
        input_length=ratio(result.total_input_tokens, result.completed),
        output_length=ratio(result.total_output_tokens, result.completed),
        figures=figures(rates, msgspec.convert(times, dict[str, float | None])),
    )
    return [ImportedResult(run, _requests(result))]


def _requests(result: _Result) -> list[ImportedRequest]:
    latencies = result.latencies or [ttft + sum(gaps) for ttft, gaps in zip(result.ttfts, result.itls, strict=False)]
    columns = (result.start_times, result.errors, result.ttfts, latencies, result.input_lens, result.output_lens)
    # One that failed has no output, though it may have no error either.
    return [
        ImportedRequest(start, not error and written > 0, 1e3 * ttft or None, 1e3 * latency, read, written)
        for start, error, ttft, latency, read, written in zip(*columns, strict=False)
    ]
