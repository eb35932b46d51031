"""aiperf's `profile_export_aiperf.json`, and the requests in the `profile_export.jsonl` beside it."""

from datetime import datetime
from pathlib import Path
from typing import Any, Final

import msgspec

from infermeter.decisions.tracking.peers.common import Amount, Count, ImportedResult, figures, outcomes, text_of
from infermeter.decisions.tracking.summary import ImportedRequest, ImportedRun
from infermeter.model.figures import STATISTICS
from infermeter.render.setup import load_in_words

TOOL: Final = "aiperf"
FILE = "profile_export_aiperf.json"
# Its inter-token latency is a mean for each request: our TPOT.
_OF_REQUESTS = {
    "ttft_ms": "time_to_first_token",
    "first_answer_ms": "time_to_first_output_token",
    "tpot_ms": "inter_token_latency",
    "chunk_gap_ms": "inter_chunk_latency",
    "e2e_ms": "request_latency",
}
_IN_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "sec": 1e3}
_ARRIVALS = {"poisson": "Poisson", "constant": "constant", "gamma": "gamma"}


class _Metric(msgspec.Struct):
    """Of a run, or the `value` of one request."""

    unit: str
    value: Amount | None = None
    mean: Amount | None = msgspec.field(default=None, name="avg")
    p50: Amount | None = None
    p90: Amount | None = None
    p95: Amount | None = None
    p99: Amount | None = None
    max: Amount | None = None


class _Phase(msgspec.Struct):
    type: str
    kind: str = "profiling"
    exclude_from_results: bool | None = None
    rate: Amount | None = None
    smoothness: Amount | None = None
    concurrency: Count | None = None
    concurrency_ramp: object = None
    rate_ramp: object = None
    rate_series: object = None


class _Model(msgspec.Struct):
    name: str


class _Models(msgspec.Struct):
    items: list[_Model] = []


class _Endpoint(msgspec.Struct):
    type: str | None = None


class _InputConfig(msgspec.Struct):
    models: _Models = msgspec.field(default_factory=_Models)
    endpoint: _Endpoint = msgspec.field(default_factory=_Endpoint)
    phases: list[_Phase] = []


class _Export(msgspec.Struct):
    input_config: _InputConfig
    aiperf_version: str | None = None
    start_time: datetime | None = None
    was_cancelled: bool | None = None
    is_complete: bool | None = None


class _About(msgspec.Struct):
    request_start_ns: int
    benchmark_phase: str


class _Measured(msgspec.Struct):
    time_to_first_token: _Metric | None = None
    request_latency: _Metric | None = None
    input_sequence_length: _Metric | None = None
    output_sequence_length: _Metric | None = None


class _RequestLine(msgspec.Struct):
    metadata: _About
    metrics: _Measured
    error: object = None


def knows(value: dict[str, Any]) -> bool:
    return {"aiperf_version", "input_config"} <= value.keys()


def is_request(value: dict[str, Any]) -> bool:
    return isinstance(about := value.get("metadata"), dict) and "request_start_ns" in about


def read(value: dict[str, Any], path: Path) -> list[ImportedResult]:
    def metric(name: str) -> _Metric | None:
        return msgspec.convert(value[name], _Metric) if value.get(name) else None

    result = msgspec.convert(value, _Export)
    times = {
        f"{ours}.{statistic}": _ms(metric(theirs), statistic)
        for ours, theirs in _OF_REQUESTS.items()
        for statistic in STATISTICS
    }
    per_user = metric("output_token_throughput_per_user")
    rates = {
        "requests_per_s": _in(metric("request_throughput"), "requests/sec"),
        "output_tokens_per_s": _in(metric("output_token_throughput"), "tokens/sec"),
        **{f"output_tokens_per_s_per_user.{way}": _in(per_user, "tokens/sec/user", way) for way in ("mean", "p50")},
    }
    ok, failed = (round(_in(metric(name), "requests") or 0) for name in ("request_count", "error_request_count"))
    config, duration_ms = result.input_config, _ms(metric("benchmark_duration"), "mean")
    run = ImportedRun(
        tool=TOOL,
        version=result.aiperf_version,
        created=result.start_time.isoformat(timespec="seconds") if result.start_time else None,
        model=", ".join(model.name for model in config.models.items) or None,
        api=config.endpoint.type,
        requests=outcomes(ok, failed),
        duration_s=duration_ms and duration_ms / 1e3,
        input_length=_in(metric("input_sequence_length"), "tokens"),
        output_length=_in(metric("output_sequence_length"), "tokens"),
        figures=figures(rates, times),
        unreliable="the run did not finish" if result.was_cancelled or result.is_complete is False else None,
    )
    phases = [phase for phase in config.phases if phase.kind == "profiling" and not phase.exclude_from_results]
    if len(phases) == 1 and _is_level(phase := phases[0]):
        arrivals = _ARRIVALS.get(phase.type, "") + (f", burstiness {phase.smoothness:g}" if phase.smoothness else "")
        run.rate, run.concurrency = phase.rate, phase.concurrency
        run.load = load_in_words(phase.rate, arrivals, phase.concurrency)
    return [ImportedResult(run, _requests(path.with_name(path.stem.removesuffix("_aiperf") + ".jsonl")))]


def _is_level(phase: _Phase) -> bool:
    is_set = phase.rate if phase.type in _ARRIVALS else phase.type == "concurrency" and phase.concurrency
    return bool(is_set) and not (phase.concurrency_ramp or phase.rate_ramp or phase.rate_series)


def _in(metric: _Metric | None, unit: str, way: str = "mean") -> float | None:
    if metric and metric.unit != unit:
        raise ValueError(f"a figure is in {metric.unit!r}, where {unit!r} is expected")
    return getattr(metric, way, None)


def _ms(metric: _Metric | None, way: str) -> float | None:
    if not metric or (amount := getattr(metric, way)) is None:
        return None
    if metric.unit not in _IN_MS:
        raise ValueError(f"a time is in {metric.unit!r}, a unit that is not known")
    return float(amount * _IN_MS[metric.unit])


def _requests(path: Path) -> list[ImportedRequest]:
    """A file that was cut short is as good as none."""
    try:
        lines = msgspec.json.Decoder(_RequestLine).decode_lines(text_of(path)) if path.is_file() else []
    except msgspec.DecodeError:
        return []
    return [
        ImportedRequest(
            line.metadata.request_start_ns / 1e9,
            not line.error,
            _ms(line.metrics.time_to_first_token, "value"),
            _ms(line.metrics.request_latency, "value"),
            _tokens(line.metrics.input_sequence_length),
            _tokens(line.metrics.output_sequence_length),
        )
        for line in lines
        if line.metadata.benchmark_phase == "profiling"
    ]


def _tokens(metric: _Metric | None) -> int | None:
    return None if (count := _in(metric, "tokens", "value")) is None else round(count)
