"""Judges the figures of a performance run, and the scores of an accuracy run."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from infermeter.analysis.statistics.percentiles import requests_needed
from infermeter.mlperf.figures import Figures, Latencies
from infermeter.mlperf.rules import SERVER_PERCENTILE, SINGLE_STREAM, SINGLE_STREAM_PERCENTILE, Benchmark, Limits
from infermeter.model.verdict import Check, Result, decide
from infermeter.render.text import number

METRIC_NAMES = {"ttft": "TTFT", "tpot": "TPOT", "e2e": "Latency"}


def rule(name: str, result: Result, description: str) -> Check:
    """`unproven` means that the run was too short to meet it; like `fail`, it makes the run INVALID."""
    return Check(rule=name, result=result, description=description)


def require(name: str, met: bool, description: str) -> Check:
    return rule(name, decide(missed=not met, shown=True), description)


def reasons(checks: Iterable[Check]) -> list[str]:
    return [check.description for check in checks if check.result != "pass"]


@dataclass(frozen=True)
class Requirements:
    scenario: str
    limits: Limits
    min_duration_s: float
    min_queries: int


def judge_performance(figures: Figures, required: Requirements) -> list[Check]:
    count, seconds = figures.queries, figures.duration_s
    least = required.min_queries
    if required.scenario == SINGLE_STREAM:
        least = max(least, requests_needed(1, SINGLE_STREAM_PERCENTILE))
    lasted = f"The duration was {int(seconds * 10) / 10:,} s (at least {required.min_duration_s:g} s needed)"
    issued = f"The query count was {count:,} (at least {least:,} needed)"
    checks = [
        rule("duration", decide(missed=False, shown=seconds >= required.min_duration_s), lasted),
        rule("queries", decide(missed=False, shown=count >= least), issued),
    ]
    for metric, limit_ms in required.limits.given().items():
        if latencies := figures.latencies.get(metric):
            checks += _judge_latency(metric, latencies, limit_ms, figures.attested.get(metric))
        else:
            checks.append(rule(metric, "fail", f"{METRIC_NAMES[metric]} was not measured"))
    return checks


def _judge_latency(metric: str, latencies: Latencies, limit_ms: float, attested_ns: float | None) -> Iterator[Check]:
    name, limit_ns, count = METRIC_NAMES[metric], limit_ms * 1e6, latencies.count
    observed = latencies.statistics["p99"]
    within = observed < limit_ns
    yield require(metric, within, f"{name} p99 was {number(observed / 1e6)} ms (limit {limit_ms:,g} ms)")

    fewest, most = latencies.over(limit_ns)
    needed = requests_needed(fewest, SERVER_PERCENTILE)
    over = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    facts = f"{name} early stopping: {over} of {count:,} queries were over the limit"
    test = f"{metric}_early_stopping"
    if count < needed:
        yield rule(test, decide(missed=not within, shown=False), f"{facts}, which needs at least {needed:,} queries")
    elif count >= requests_needed(most, SERVER_PERCENTILE):
        yield rule(test, "pass", facts)
    elif attested_ns is not None and attested_ns <= limit_ns:
        yield rule(test, "pass", f"{facts}, and LoadGen's exact count passed")
    else:
        yield rule(test, "fail", f"{facts}, and LoadGen's exact count does not show that this was few enough")


def judge_accuracy(benchmark: Benchmark, tier: str, scores: Mapping[str, float], share: float = 1) -> list[Check]:
    """`share` is the part of the data set that was answered, by which a bound on the total length is scaled."""
    checks = []
    for metric, threshold in benchmark.thresholds(tier).items():
        gate = f"the {tier}% gate needs {threshold:.10g}"
        if metric in scores:
            checks.append(require(metric, scores[metric] >= threshold, f"{metric} was {scores[metric]:#.5g} ({gate})"))
        else:
            checks.append(rule(metric, "fail", f"{metric} was not measured ({gate})"))
    if length := benchmark.length:
        scale = share if length.metric == "gen_len" else 1
        low, high = length.low * scale, (length.high or math.inf) * scale
        bounds = f"{low:,.1f} to {high:,.1f}" if length.high else f"at least {low:,.1f}"
        bounds += "" if scale == 1 else ", scaled to the samples run"
        value = scores.get(length.metric)
        was = "not measured" if value is None else f"{value:,.8g}"
        met = value is not None and low <= value <= high
        checks.append(require(length.metric, met, f"{length.metric} was {was} (allowed: {bounds})"))
    return checks
