"""guidellm's `benchmarks.json`, which has a benchmark for each load."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Final

import msgspec

from infermeter.decisions.tracking.peers.common import Amount, Count, ImportedResult, figures, outcomes
from infermeter.decisions.tracking.summary import ImportedRequest, ImportedRun
from infermeter.render.setup import load_in_words

TOOL: Final = "guidellm"
FILE = "benchmarks.json"
_ARRIVALS = {"poisson": "Poisson", "constant": "constant"}
_CLOSED = ("synchronous", "concurrent", "throughput")


class _Percentiles(msgspec.Struct):
    p50: float
    p90: float
    p95: float
    p99: float


class _Distribution(msgspec.Struct):
    mean: float
    min: float
    max: float
    percentiles: _Percentiles


class _ByStatus(msgspec.Struct):
    successful: _Distribution


class _Totals(msgspec.Struct):
    successful: Count
    errored: Count
    incomplete: Count


class _Metrics(msgspec.Struct):
    request_totals: _Totals
    requests_per_second: _ByStatus
    output_tokens_per_second: _ByStatus
    prompt_token_count: _ByStatus
    output_token_count: _ByStatus
    time_to_first_token_ms: _ByStatus
    # This is our TPOT. Its own `time_per_output_token_ms` includes the wait for the first token.
    inter_token_latency_ms: _ByStatus
    # In seconds.
    request_latency: _ByStatus
    time_to_first_output_token_ms: _ByStatus | None = None


class _Strategy(msgspec.Struct):
    type_: str
    rate: Amount | None = None
    max_concurrency: Count | None = None
    rampup_duration: float = 0


class _Backend(msgspec.Struct):
    model: str | None = None
    request_format: str | None = None


class _BenchmarkConfig(msgspec.Struct):
    strategy: _Strategy
    backend: _Backend


class _RequestStats(msgspec.Struct):
    request_start_time: Amount | None = None
    request_latency: Amount | None = None
    time_to_first_token_ms: Amount | None = None
    prompt_tokens: Count | None = None
    output_tokens: Count | None = None


class _Requests(msgspec.Struct):
    successful: list[_RequestStats] = []
    errored: list[_RequestStats] = []


class _Benchmark(msgspec.Struct):
    config: _BenchmarkConfig
    start_time: Amount
    duration: Amount
    metrics: _Metrics
    requests: _Requests = msgspec.field(default_factory=_Requests)


class _Metadata(msgspec.Struct):
    guidellm_version: str | None = None


class _Report(msgspec.Struct):
    metadata: _Metadata
    benchmarks: list[_Benchmark]


def knows(value: dict[str, Any]) -> bool:
    return isinstance(about := value.get("metadata"), dict) and "guidellm_version" in about


def read(value: dict[str, Any], path: Path) -> list[ImportedResult]:
    report = msgspec.convert(value, _Report)
    return [
        ImportedResult(_run(benchmark, report.metadata.guidellm_version), _requests(benchmark.requests))
        for benchmark in report.benchmarks
    ]


def _run(benchmark: _Benchmark, version: str | None) -> ImportedRun:
    metrics, strategy, totals = benchmark.metrics, benchmark.config.strategy, benchmark.metrics.request_totals
    rates = {
        "requests_per_s": metrics.requests_per_second.successful.mean,
        "output_tokens_per_s": metrics.output_tokens_per_second.successful.mean,
    }
    times = {
        **_statistics("ttft_ms", metrics.time_to_first_token_ms),
        **_statistics("first_answer_ms", metrics.time_to_first_output_token_ms),
        **_statistics("tpot_ms", metrics.inter_token_latency_ms),
        **_statistics("e2e_ms", metrics.request_latency, 1e3),
    }
    run = ImportedRun(
        tool=TOOL,
        version=version,
        created=datetime.fromtimestamp(benchmark.start_time, UTC).isoformat(timespec="seconds"),
        model=benchmark.config.backend.model or None,
        api=benchmark.config.backend.request_format,
        requests=outcomes(totals.successful, totals.errored, totals.incomplete),
        duration_s=benchmark.duration,
        input_length=metrics.prompt_token_count.successful.mean or None,
        output_length=metrics.output_token_count.successful.mean or None,
        figures=figures(rates, times),
    )
    if (strategy.rate if strategy.type_ in _ARRIVALS else strategy.type_ in _CLOSED) and not strategy.rampup_duration:
        # A rate always has a cap, which is none if the run could not reach it.
        is_slack = strategy.rate and (strategy.max_concurrency or 0) >= run.requests.sent
        run.rate, run.concurrency = strategy.rate, None if is_slack else strategy.max_concurrency
        run.load = load_in_words(run.rate, _ARRIVALS.get(strategy.type_, ""), run.concurrency)
        run.offline = not (run.rate or run.concurrency)
    return run


def _statistics(name: str, times: _ByStatus | None, scale: float = 1) -> dict[str, float]:
    """It counts a first token that it did not see as one that took no time."""
    if not times or (name != "tpot_ms" and not times.successful.min):
        return {}
    distribution = times.successful
    values = {"mean": distribution.mean, **msgspec.structs.asdict(distribution.percentiles), "max": distribution.max}
    return {f"{name}.{statistic}": scale * value for statistic, value in values.items()}


def _requests(requests: _Requests) -> list[ImportedRequest]:
    return [
        ImportedRequest(
            request.request_start_time,
            ok,
            request.time_to_first_token_ms,
            request.request_latency and 1e3 * request.request_latency,
            request.prompt_tokens,
            request.output_tokens,
        )
        for ok, each in ((True, requests.successful), (False, requests.errored))
        for request in each
        if request.request_start_time is not None
    ]
