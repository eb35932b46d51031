"""What `infermeter mlperf run` was asked for, beyond the options of every run."""

import math
import shlex
from dataclasses import dataclass, replace
from typing import Self

from infermeter.errors import InfermeterError, did_you_mean
from infermeter.mlperf import benchmarks, server_rules, trace
from infermeter.mlperf.rules import (
    ACCURACY,
    MIN_DURATION_S,
    MODES,
    OFFLINE,
    OPEN_LOOP,
    PERFORMANCE,
    ROUNDS,
    SCENARIOS,
    SINGLE_STREAM,
    TEST06,
    TEST06_QUERIES,
    Benchmark,
)
from infermeter.render.setup import written_flags
from infermeter.spec import Spec, flag
from infermeter.spec.groups.load import LoadOptions

_QUICK_S, _QUICK_SAMPLES, _FEWEST_QUICK = 20, 16, 4
# LoadGen's own default, and the fewest queries with which a p99 can pass early stopping.
_DEFAULT_QUERIES, _FEWEST_FOR_P99 = 100, 459


def parse_choice(option: str, written: str, choices: tuple[str, ...]) -> str:
    names = {choice.lower(): choice for choice in choices}
    if (name := written.lower().replace("-", "").replace("_", "")) not in names:
        hint = did_you_mean(name, names)
        raise InfermeterError(f"{option} must be one of {', '.join(names)}, not '{written}'.{hint}")
    return names[name]


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """As they were given."""

    # Of the benchmark.
    name: str
    round: str | None
    scenario: str | None
    mode: str | None
    quick: bool
    loadgen: bool
    datasets: tuple[str, ...]
    samples: int | None
    allow_pickle: bool
    reference_model: bool | None
    livecodebench: tuple[str, ...]
    speculation: str | None
    published: str | None
    quiet: bool


@dataclass(frozen=True, kw_only=True)
class Job(JobOptions):
    benchmark: Benchmark
    scenario: str
    mode: str
    # From the spec's --duration.
    duration_s: float | None

    @classmethod
    def of(cls, options: JobOptions, load: LoadOptions) -> Self:
        mode = parse_choice("--mode", PERFORMANCE if options.mode is None else options.mode, MODES)
        benchmark = benchmarks.find(options.name, options.round)
        scenario = parse_choice("--scenario", OFFLINE if options.scenario is None else options.scenario, SCENARIOS)
        loadgen = options.loadgen or mode not in (PERFORMANCE, ACCURACY)
        chosen = replace(options, scenario=scenario, mode=mode, loadgen=loadgen)
        job = cls(**vars(chosen), benchmark=benchmark, duration_s=load.duration)
        job._check(load)
        return job

    def _check(self, load: LoadOptions) -> None:
        benchmark, scenario, mode = self.benchmark, self.scenario, self.mode
        has, tests = f"{benchmark.name} in round {benchmark.round} has", ", ".join(benchmark.tests) or "none"
        if scenario not in benchmark.scenarios:
            raise InfermeterError(f"{has} no {scenario} scenario, only {', '.join(benchmark.scenarios)}.")
        if mode not in (PERFORMANCE, ACCURACY, *benchmark.tests):
            raise InfermeterError(f"{has} no {mode}. Its compliance tests: {tests}.")
        if load.concurrency and scenario != OFFLINE:
            raise InfermeterError("--concurrency limits the requests in flight, which only Offline allows.")
        if mode != PERFORMANCE and (self.duration_s or self.published):
            raise InfermeterError(f"--duration and --published apply to performance, not to --mode {mode.lower()}.")
        server_rules.parse_declaration(self.speculation)

    @property
    def declared(self) -> server_rules.SpeculationFacts:
        return server_rules.parse_declaration(self.speculation)

    @property
    def is_full_performance(self) -> bool:
        return self.mode == PERFORMANCE and not self.quick

    @property
    def samples_before_rate(self) -> int | None:
        return self.samples or (_QUICK_SAMPLES if self.quick and self.mode != PERFORMANCE else None)

    def samples_at(self, rate: float) -> int | None:
        """A quick performance run is one pass over as many samples as fit its time."""
        if not self.quick or self.samples_before_rate:
            return None
        return max(_FEWEST_QUICK, math.ceil(rate * (self.duration_s or _QUICK_S)))

    def settings(self, samples: int, rate: float) -> trace.LoadGenSettings:
        seeds = ROUNDS[self.benchmark.round]
        if self.mode != PERFORMANCE:
            queries = TEST06_QUERIES if self.mode == TEST06 and not self.quick else samples
            return trace.LoadGenSettings(self.scenario, seeds, samples, rate, 0, queries, once=True)
        if self.quick:  # SingleStream always adds a pass to a whole one.
            return trace.LoadGenSettings(
                self.scenario, seeds, samples, rate, 0, samples - (self.scenario == SINGLE_STREAM)
            )
        queries = samples if self.scenario == OFFLINE else _DEFAULT_QUERIES
        if self.scenario in OPEN_LOOP and samples < _FEWEST_FOR_P99:
            queries = _FEWEST_FOR_P99
        return trace.LoadGenSettings(self.scenario, seeds, samples, rate, self.duration_s or MIN_DURATION_S, queries)

    def expected_queries(self, settings: trace.LoadGenSettings, planned: trace.QueryTrace) -> int:
        if self.mode == TEST06:
            return settings.min_queries
        return settings.required_queries if self.scenario == SINGLE_STREAM else len(planned.samples)

    def command(self, spec: Spec) -> str:
        """The command that repeats the run, without secrets."""
        words = ["infermeter", "mlperf", "run", self.name, "--round", self.benchmark.round]
        words += ["--scenario", self.scenario.lower(), "--mode", self.mode.lower()]
        for name in ("quick", "loadgen", "allow_pickle"):
            words += [flag(name)] * getattr(self, name)
        words += {True: ["--reference-model"], False: ["--no-reference-model"], None: []}[self.reference_model]
        valued = [("subset", self.samples), ("speculation", self.speculation), ("published", self.published)]
        valued += [("dataset", source) for source in self.datasets] + [("livecodebench", s) for s in self.livecodebench]
        words += [word for name, value in valued if value for word in (flag(name), str(value))]
        return shlex.join(words + written_flags(spec.stored()))
