"""The Prometheus series that vLLM, SGLang and llama.cpp publish, under common names."""

import contextlib
import math
import re

GAUGES = {
    "running": ("vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing"),
    "waiting": ("vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred"),
    "kv_use": (
        "vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "llamacpp:kv_cache_usage_ratio",
    ),
    "accept_length": ("sglang:spec_accept_length",),
    "accept_rate": ("sglang:spec_accept_rate",),
}  # fmt: skip
COUNTERS = {
    "preemptions": ("vllm:num_preemptions_total", "sglang:num_retracted_requests_total"),
    "cached_tokens": (
        "vllm:prefix_cache_hits_total", "sglang:cached_tokens_total", "llamacpp:prompt_tokens_cached_total",
    ),
    "cache_queries": ("vllm:prefix_cache_queries_total", "sglang:prompt_tokens_total"),
    "uncached_tokens": ("llamacpp:prompt_tokens_total",),
    "output_tokens": (
        "vllm:generation_tokens_total", "sglang:generation_tokens_total", "llamacpp:tokens_predicted_total",
    ),
    "queue_seconds": ("vllm:request_queue_time_seconds_sum", "sglang:queue_time_seconds_sum"),
    "queued_requests": ("vllm:request_queue_time_seconds_count", "sglang:queue_time_seconds_count"),
    **{
        name: (f"vllm:spec_decode_num_{name}_total", f"llamacpp:spec_decode_num_{name}_total")
        for name in ("drafts", "draft_tokens", "accepted_tokens", "accepted_tokens_per_pos")
    },
}  # fmt: skip
# What a KV connector found of what vLLM's own cache had missed.
_ADDED = {"vllm:prefix_cache_hits_total": "vllm:external_prefix_cache_hits_total"}
_KNOWN = {name for names in (*GAUGES.values(), *COUNTERS.values(), _ADDED.values()) for name in names}
# SGLang gives a gauge's total under this label, and its parts under each priority.
_OF_ALL_PRIORITIES = re.compile(r"[{,]priority=[,}]")
# A page can hold thousands of lines, and parsing them all would keep the interpreter from the timing loop.
_WANTED = re.compile(b"\n((?:%b)[{ \t][^\n]*)" % "|".join(sorted(_KNOWN)).encode())
_MOST_SERIES = 2000


def parse(page: bytes) -> dict[str, float]:
    """The known series on a page, keyed as `name{label=value,...}`. A line that is no sample is left out."""
    if not (lines := _WANTED.findall(b"\n" + page)[:_MOST_SERIES]):
        return {}
    from prometheus_client.parser import text_string_to_metric_families  # Slow to import, and often not needed.

    values = {}
    for line in lines:
        with contextlib.suppress(ValueError, IndexError, OverflowError):
            for family in text_string_to_metric_families(line.decode()):
                for sample in family.samples:
                    labels = ",".join(f"{name}={value}" for name, value in sorted(sample.labels.items()))
                    if math.isfinite(sample.value) and sample.value >= 0:
                        values[f"{sample.name}{{{labels}}}"] = float(sample.value)
    return values


def total(quantity: str, values: dict[str, float]) -> float:
    return sum(of(quantity, values).values())


def of(quantity: str, values: dict[str, float]) -> dict[str, float]:
    """The series of one quantity. A server that has an old and a new name for it is counted once."""
    for name in (GAUGES | COUNTERS)[quantity]:
        starts = name + "{", _ADDED.get(name, name) + "{"
        if matching := {key: value for key, value in values.items() if key.startswith(starts)}:
            totals = {key: value for key, value in matching.items() if _OF_ALL_PRIORITIES.search(key)}
            return totals if totals and quantity in GAUGES else matching
    return {}
