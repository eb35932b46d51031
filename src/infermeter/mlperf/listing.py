"""The benchmarks as `infermeter mlperf list` and `show` give them."""

from collections.abc import Iterator, Mapping

from infermeter.mlperf import benchmarks, presentation
from infermeter.mlperf.data.recipes import public_sources
from infermeter.mlperf.rules import (
    ACCURACY,
    MIN_DURATION_S,
    OFFLINE,
    PERFORMANCE,
    ROUNDS,
    Benchmark,
    Generation,
    Limits,
    SpeculationRule,
)
from infermeter.mlperf.validity import METRIC_NAMES
from infermeter.model.figures import Part, present


class ListedBenchmark(Part, kw_only=True):
    """A benchmark in JSON. Those that LoadGen does not run have only some of these."""

    name: str
    round: str
    model: str
    data: str
    file: str | None = None
    samples: int
    rounds: list[str]
    accuracy_samples: int | None = None
    scenarios: Mapping[str, Mapping[str, float]]
    min_duration_s: int | None = None
    generation: Mapping[str, Mapping[str, float | str]] | None = None
    reference: Mapping[str, float]
    gates: Mapping[str, Mapping[str, float]]
    length: Mapping[str, float | str] | None = None
    tests: list[str] | None = None
    speculation: SpeculationRule | None = None
    seeds: Mapping[str, int] | None = None
    caveats: list[str] | None = None


def as_json(benchmark: Benchmark) -> ListedBenchmark:
    return ListedBenchmark(
        **{name: getattr(benchmark, name) for name in ("name", "round", "model", "data", "file", "samples")},
        rounds=list(benchmarks.BENCHMARKS[benchmark.name]),
        accuracy_samples=benchmark.samples_in(ACCURACY),
        scenarios={
            name: {f"{metric}_p99_ms": limit for metric, limit in limits.given().items()}
            for name, limits in benchmark.scenarios.items()
        },
        min_duration_s=MIN_DURATION_S,
        generation={mode: present(vars(benchmark.generation_in(mode))) for mode in (PERFORMANCE, ACCURACY)},
        reference=benchmark.reference,
        gates={tier: benchmark.thresholds(tier) for tier in benchmark.tiers},
        length=present(vars(benchmark.length)) if benchmark.length else None,
        tests=list(benchmark.tests),
        speculation=benchmark.speculation,
        seeds=ROUNDS[benchmark.round]._asdict(),
        caveats=list(benchmark.caveats),
    )


def row(benchmark: Benchmark) -> tuple[str, str, str, str]:
    rounds = list(benchmarks.BENCHMARKS[benchmark.name])
    scenarios = (
        f"{name} {'/'.join(f'{limit:g}' for limit in limits.given().values())}".strip()
        for name, limits in benchmark.scenarios.items()
    )
    span = rounds[0] if len(rounds) == 1 else f"{rounds[0]} to {rounds[-1]}"
    return benchmark.name, span, f"{benchmark.samples:,}", ", ".join(scenarios)


def lines(benchmark: Benchmark) -> Iterator[tuple[str, str]]:
    rounds = ", ".join(benchmarks.BENCHMARKS[benchmark.name])
    yield "Benchmark", f"{benchmark.name}, round {benchmark.round} (in {rounds})"
    yield "Model", benchmark.model
    for_accuracy = f" ({benchmark.accuracy_samples:,} for accuracy)" if benchmark.accuracy_samples else ""
    yield "Data", f"{benchmark.samples:,} samples{for_accuracy}: {benchmark.data}"
    yield "File", benchmark.file
    if sources := public_sources(benchmark, ACCURACY):
        yield "Public source", ", ".join(sources) + " (for accuracy)" * bool(for_accuracy)
    for name, limits in benchmark.scenarios.items():
        yield name, _scenario(name, limits)
    yield "Decoding", _generation(benchmark.generation)
    if benchmark.accuracy_generation:
        yield "For accuracy", _generation(benchmark.accuracy_generation)
    for tier in benchmark.tiers:
        yield f"{tier}% gate", ", ".join(f"{name} {least:.10g}" for name, least in benchmark.thresholds(tier).items())
    if length := benchmark.length:
        yield "Length", f"{length.metric} from {length.low:,}" + (f" to {length.high:,}" if length.high else "")
    yield "Compliance", ", ".join(benchmark.tests) or "none"
    if rule := benchmark.speculation:
        yield "Speculation", f"only in Interactive: {','.join(f'{name}={value}' for name, value in vars(rule).items())}"
    for caveat in benchmark.caveats:
        yield "Not exact", caveat


def _scenario(name: str, limits: Limits) -> str:
    if not limits.given():
        return "tokens/s, with every sample due at once" if name == OFFLINE else "p90 latency, one query at a time"
    below = " and ".join(f"{METRIC_NAMES[metric]} below {limit:,g} ms" for metric, limit in limits.given().items())
    words = f" (about {presentation.words_per_minute(limits.tpot):,.0f} words a minute)" if limits.tpot else ""
    return f"tokens/s, with p99 {below}{words}"


def _generation(generation: Generation) -> str:
    how = f"temperature {generation.temperature:g}" if generation.temperature else "greedy"
    effort = f", {generation.reasoning_effort} reasoning effort" if generation.reasoning_effort else ""
    return f"{how}, {generation.min_tokens} to {generation.max_tokens:,} tokens{effort}"
