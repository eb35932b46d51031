"""Judges anyone's LoadGen logs from their figures and the round's limits, whatever verdict they print."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from infermeter.errors import InfermeterError
from infermeter.mlperf import benchmarks, compliance, presentation, published
from infermeter.mlperf.figures import Figures
from infermeter.mlperf.job import parse_choice
from infermeter.mlperf.logs import DETAIL, SUMMARY, DamagedLog, Log, read_scores, read_text
from infermeter.mlperf.panel import FILE, describe_performance, describe_rank, read_result
from infermeter.mlperf.rules import (
    INTERACTIVE,
    MIN_DURATION_S,
    OFFLINE,
    ROUNDS,
    SCENARIOS,
    SERVER,
    Benchmark,
    in_loadgen,
)
from infermeter.mlperf.setup import Setup
from infermeter.mlperf.validity import Requirements, judge_accuracy, judge_performance, reasons
from infermeter.model import metrics
from infermeter.model.summary.mlperf import Judged, Performance
from infermeter.render.text import milliseconds
from infermeter.store.folder import RunFolder

# For an end token that is counted, and for rates that count one query fewer.
_LENGTH_SLACK = 1.02


@dataclass(frozen=True)
class Filing:
    """What a log is said to be, by where it lies. Any of it may be unknown."""

    system: str | None = None
    name: str | None = None
    scenario: str | None = None
    round: str | None = None
    # The scenario's folder in a submission, which holds the accuracy and compliance results too.
    folder: Path | None = None
    is_test: bool = False
    # The verdict of the run of ours that the log belongs to.
    ours: Judged | None = None

    @classmethod
    def given(cls, name: str | None, scenario: str | None, round: str | None) -> "Filing":
        if name:
            benchmarks.find(name)
        scenario = scenario and parse_choice("--scenario", scenario, SCENARIOS)
        return cls(name=name, scenario=scenario, round=round and benchmarks.parse_round(round))


class Checked(Performance, kw_only=True, omit_defaults=True):
    """One run, as `mlperf check --json` gives it."""

    system: str | None
    benchmark: str | None
    scenario: str | None
    round: str | None = None
    valid: bool
    reasons: list[str]
    tokens_per_s: float | None = msgspec.field(default_factory=lambda: None)  # Scripts find it even if it is null.
    notes: list[str]
    path: str
    unverified: bool


def check_folder(root: Path, given: Filing, table: str | None = None) -> list[Checked]:
    """A verdict for each performance run under `root`. What is `given` replaces what the folders say."""
    if not root.exists():
        raise InfermeterError(f"{root} does not exist.")
    root = root.resolve()
    logs = [root] if root.is_file() else root.rglob("mlperf_log_*.txt")
    folders = sorted({path.parent for path in logs if path.name in (DETAIL, SUMMARY)})
    known = {name: value for name, value in vars(given).items() if value}
    filings = {folder: replace(_filing(folder), **known) for folder in folders}
    runs = [
        run
        for folder, filing in filings.items()
        if (filing.ours or not filing.is_test) and (run := _check(folder, filing))
    ]
    if not runs:
        raise InfermeterError(f"{root} holds no {DETAIL} of a performance run. Only LoadGen writes one (--loadgen).")
    for run in runs:
        if table and (name := benchmarks.parse_name(run.benchmark or "")) and run.scenario:
            run.published = published.rank(published.read(table, name[0], run.scenario), run.scenario, run)
    return runs


def describe(run: Checked) -> Iterator[str]:
    """A title, and lines to go under it."""
    names = " ".join(filter(None, (run.system, run.benchmark, run.scenario)))
    known = names if run.system else f"{run.path} {names}"
    yield f"{'VALID' if run.valid else 'INVALID'}: {known}" + (f", round {run.round}" if run.round else "")
    yield from (f"{label}: {line}" for label, line in describe_performance(run, run.benchmark, run.scenario))
    if tails := [
        f"{name} {milliseconds(statistics.p99)}"
        for name, statistics in ((metrics.TTFT.label, run.ttft_ms), (metrics.TPOT.label, run.tpot_ms))
        if statistics
    ]:
        yield f"At p99: {', '.join(tails)}"
    if run.published is not None:
        yield f"Published: {describe_rank(run.published)}"
    yield from (f"Reason: {why}" for why in run.reasons)
    yield from (f"Note: {note}" for note in run.notes)


def _filing(folder: Path) -> Filing:
    if (folder.parent / FILE).exists():
        manifest = RunFolder(folder.parent).read_manifest()
        setup = Setup.of(manifest)
        is_test, ours = setup.mode != "performance", read_result(folder.parent)
        return Filing(manifest.server.model, setup.benchmark, setup.scenario, setup.round, is_test=is_test, ours=ours)
    names = {scenario.lower(): scenario for scenario in SCENARIOS}
    is_test = False
    for parent in [folder, *folder.parents][:4]:
        is_test = is_test or parent.name == "accuracy" or bool(re.fullmatch(r"TEST\d\d", parent.name))
        if scenario := names.get(parent.name.lower()):
            name = parent.parent.name
            if scenario == SERVER and "-interactive" in name:  # As round v5.0 filed it.
                scenario = INTERACTIVE
            if benchmarks.parse_name(name) or parent.parent.parent.parent.name == "results":
                return Filing(parent.parent.parent.name, name, scenario, folder=parent, is_test=is_test)
            return Filing(scenario=scenario, folder=parent, is_test=is_test)
    return Filing(is_test=any(re.fullmatch(r"TEST\d\d", part) for part in folder.parts[-3:]))


def _check(folder: Path, filing: Filing) -> Checked | None:
    run = Checked(
        system=filing.system, benchmark=filing.name, scenario=filing.scenario, valid=False, reasons=[], notes=[],
        path=str(folder), unverified=True,
    )  # fmt: skip
    try:
        log = Log(folder)
        if filing.ours and filing.is_test:
            run.round, run.accuracy = filing.round, filing.ours.accuracy
            run.notes.append(f"This is a run of --mode {filing.ours.mode.lower()}.")
        elif log.is_accuracy and folder.parent.name != "performance":
            return None
        else:
            _judge(log, filing, run)
    except DamagedLog as error:
        run.reasons.append(str(error))
    if filing.ours:  # Its records show what no log does, such as failures and cache hits.
        run.reasons = list(dict.fromkeys([*filing.ours.reasons, *run.reasons]))
        run.notes += [f"Not comparable: {'; '.join(filing.ours.not_comparable)}."] * (not filing.ours.comparable)
    run.valid = not run.reasons
    return run


def _judge(log: Log, filing: Filing, run: Checked) -> None:
    figures, required = log.figures(), log.own_requirements()
    benchmark = _identify(log, filing, run)
    run.scenario = scenario = filing.scenario or _scenario_of(log, benchmark)
    presentation.show_performance(figures, run)
    if log.scenario != in_loadgen(scenario):
        run.reasons.append(f"The log is of the {log.scenario} scenario, not of {scenario}")
    elif benchmark and scenario not in benchmark.scenarios:
        run.reasons.append(f"{benchmark.name} has no {scenario} scenario in round {benchmark.round}")
    elif benchmark:
        samples = (filing.ours and filing.ours.samples) or benchmark.samples
        required = Requirements(scenario, benchmark.scenarios[scenario], MIN_DURATION_S, samples)
        # A run of ours has weighed its own settings: data that stands in makes it not comparable.
        run.reasons += () if filing.ours else _departures(log, benchmark)
        _judge_length(figures, benchmark, run)
    else:
        run.notes.append("This is no benchmark that we know, so it was judged by its own settings. See --benchmark.")
    run.reasons += reasons(judge_performance(figures, required))
    if log.error_count:
        run.reasons.append(log.describe_errors())
    run.reasons += log.contradictions()
    if benchmark and filing.folder:
        _judge_accuracy(filing.folder / "accuracy", benchmark, run)
        _judge_compliance(filing.folder, benchmark, run)


def _identify(log: Log, filing: Filing, run: Checked) -> Benchmark | None:
    name, tier = benchmarks.parse_name(filing.name or "") or (_name_by_size(log), None)
    if not name:
        return None
    rounds = benchmarks.BENCHMARKS[name]
    round = filing.round or next((key for key, seeds in ROUNDS.items() if seeds == log.seeds), None)
    if round and round not in rounds:
        run.reasons.append(f"{name} is not in round {round}")
    benchmark = rounds.get(round or "", rounds[max(rounds)])
    if tier and tier not in benchmark.tiers:
        run.reasons.append(f"{name} has no {tier}% tier in round {benchmark.round}")
    if log.seeds != ROUNDS[round or benchmark.round]:
        run.reasons.append(f"The seeds are not those of {f'round {round}' if round else 'any round that we know'}")
    run.benchmark, run.round = filing.name or name, round
    return replace(benchmark, tiers=(tier,)) if tier else benchmark


def _name_by_size(log: Log) -> str | None:
    """The size of the data set tells the benchmarks apart, but for gpt-j, which alone counts no tokens."""
    size = log.optional("effective_performance_sample_count")
    latest = map(benchmarks.find, benchmarks.BENCHMARKS)
    return next((b.name for b in latest if b.samples == size and bool(b.assumed_tokens) != log.counts_tokens), None)


def _scenario_of(log: Log, benchmark: Benchmark | None) -> str:
    interactive = benchmark and benchmark.scenarios.get(INTERACTIVE) == log.own_requirements().limits
    return INTERACTIVE if interactive else log.scenario


def _departures(log: Log, benchmark: Benchmark) -> Iterator[str]:
    """Settings that the rules do not allow."""
    if (seconds := log.number("effective_min_duration_ms") / 1000) < MIN_DURATION_S:
        yield f"LoadGen's minimum duration was set to {seconds:g} s ({MIN_DURATION_S} s needed)"
    size = min(log.number("effective_performance_sample_count"), log.number("qsl_reported_total_count"))
    if size != benchmark.samples:
        yield f"The data set had {size:,} samples ({benchmark.samples:,} needed)"
    elif log.scenario != "SingleStream" and log.queries % size:
        yield f"{log.queries:,} queries are not whole passes over the {size:,} samples"
    if log.scenario == OFFLINE and log.number("effective_min_sample_count") < benchmark.samples <= log.queries:
        yield f"Before padding, LoadGen was asked for fewer than {benchmark.samples:,} samples"
    if not (log.counts_tokens or benchmark.assumed_tokens):
        yield "LoadGen was not set to measure token latencies"
    if (mode := log.values.get("effective_test_mode")) != "PerformanceOnly":
        yield f"LoadGen's mode was {mode}, not PerformanceOnly"
    if log.values.get("effective_performance_issue_same"):
        yield "LoadGen was set to send the same sample every time"
    if log.values.get("effective_sample_concatenate_permutation") is False:
        yield "LoadGen was not set to send each sample equally often"


def _judge_length(figures: Figures, benchmark: Benchmark, run: Checked) -> None:
    """Nothing else in an Offline log bears on its tokens/s."""
    if not (figures.tokens_per_s and figures.samples_per_s) or figures.queries < benchmark.samples:
        return
    mean, cap, length = figures.tokens_per_s / figures.samples_per_s, benchmark.generation.max_tokens, benchmark.length
    said = f"The rates imply {mean:,.1f} tokens a reply"
    if mean > _LENGTH_SLACK * cap:
        run.reasons.append(f"{said}, and at most {cap:,} are allowed")
    elif length and length.metric == "tokens_per_sample" and not length.low <= mean <= (length.high or cap):
        run.notes.append(f"{said}, while the accuracy run must have {length.low:,.1f} to {length.high:,.1f}.")


def _judge_accuracy(folder: Path, benchmark: Benchmark, run: Checked) -> None:
    if not (folder / "accuracy.txt").exists():
        run.notes.append("There is no accuracy.txt, so accuracy was not judged.")
        return
    run.accuracy = scores = read_scores(folder / "accuracy.txt")
    run.reasons += [f"Accuracy: {why}" for why in reasons(judge_accuracy(benchmark, benchmark.tiers[0], scores))]
    counts, needed = [scores.get("gen_num")], benchmark.samples_in("accuracy")
    if (folder / DETAIL).exists():
        log = Log(folder)
        counts.append(log.optional("qsl_reported_total_count"))
        if log.error_count:
            run.reasons.append(f"Accuracy: {log.describe_errors()}")
    if short := [count for count in counts if count is not None and count < needed]:
        run.reasons.append(f"Accuracy: only {short[0]:,.0f} of {needed:,} samples were answered")


def _judge_compliance(folder: Path, benchmark: Benchmark, run: Checked) -> None:
    for test in benchmark.tests:
        report = folder / test / compliance.REPORTS[test]
        if not report.exists():
            run.notes.append(f"There is no result of {test}, which the closed division needs.")
        elif not compliance.report_passes(test, read_text(report)):
            run.reasons.append(f"The compliance test {test} failed")
