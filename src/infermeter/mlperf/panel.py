"""The verdict of an MLPerf benchmark, as `infermeter mlperf` stored it."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from infermeter.analysis.analysis import Analysis
from infermeter.model.manifest import FORMAT_VERSION, WorkloadInfo
from infermeter.model.summary import Summary
from infermeter.model.summary.mlperf import AmongPublished, Judged, Performance, RunKind, Tier
from infermeter.model.verdict import Check, judge
from infermeter.render.section import Section, Tile
from infermeter.render.text import milliseconds, number
from infermeter.store.folder import RunFolder
from infermeter.store.versions import read_json

FILE = "mlperf.json"
_COUNTS = ("gen_len", "gen_num", "tokens_per_sample")


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section:
    workload = analysis.manifest.workload
    result = read_result(folder.path) if (folder.path / FILE).exists() else _unjudged(workload)
    findings, checks = result.findings or [], result.checks or []
    summary.mlperf = msgspec.structs.replace(result, statement=_statement(result, checks), checks=None, findings=None)
    lines = list(_lines(result))
    return Section(
        findings=findings,
        checks=checks,
        lines=lines,
        tiles=list(_tiles(result)),
        template="mlperf.html",
        context={"lines": lines},
    )


def read_result(run: Path) -> Judged:
    return read_json(run / FILE, Judged, "Try: infermeter mlperf score")


def _unjudged(workload: WorkloadInfo) -> Judged:
    why = "The run was not judged; infermeter mlperf score does that"
    return Judged(
        format_version=FORMAT_VERSION,
        **msgspec.structs.asdict(msgspec.convert(workload.details, RunKind)),
        result="INVALID", valid=False, reasons=[why], unverified=True, comparable=False,
        not_comparable=["it was not judged"], checks=[Check(rule="complete", result="fail", description=why)],
    )  # fmt: skip


def _statement(result: Judged, checks: list[Check]) -> str:
    what = f"{result.benchmark} {result.scenario}"
    what += "" if result.mode == "performance" else f" {result.mode}"
    labels = ["unverified", *["not comparable"] * (not result.comparable)]
    figure = f", {' '.join(headline)}" if (headline := _headline(result)) else ""
    only_short = not result.valid and judge(checks).result != "fail"
    return (
        f"{'Quick run of ' if result.quick else ''}{what}{figure} ({', '.join(labels)})."
        + " It broke no rule but being too short." * only_short
    )


def _headline(result: Judged) -> tuple[str, str] | None:
    if result.scenario == "SingleStream" and result.e2e_ms is not None:
        return milliseconds(result.e2e_ms["p90"]), "at p90"
    return (number(result.tokens_per_s), "tokens/s") if result.tokens_per_s is not None else None


def _tiles(result: Judged) -> Iterator[Tile]:
    if headline := _headline(result):
        yield Tile("MLPerf result", headline[0], f"{headline[1]}, unverified")
    for metric, score in result.accuracy.items():
        if metric not in _COUNTS:
            yield Tile(metric, f"{score:#.5g}", "of 100, unverified")


def _lines(result: Judged) -> Iterator[tuple[str, str]]:
    driver = "MLCommons' LoadGen" if result.loadgen else "LoadGen's trace on our own scheduler"
    yield "MLPerf", f"round {result.round}, {driver}; unverified, as MLCommons has not reviewed it"
    yield from describe_performance(result, result.benchmark, result.scenario)
    if scores := result.accuracy:
        yield "Accuracy", ", ".join(f"{name} {_score(name, value)}" for name, value in scores.items())
    if len(by_set := result.by_set) > 1:
        yield "By set", ", ".join(f"{name} {score:#.5g}" for name, score in by_set.items())
    if gates := result.gates:
        yield "Gates", "; ".join(_gate(tier, gate) for tier, gate in gates.items())
    if (speculation := result.speculation) and speculation["used"].value:
        facts = [f"{name} {fact.value} ({fact.source})" for name, fact in speculation.items() if name != "used"]
        yield "Speculation", ", ".join(facts) or "on"
    if placed := result.published:
        yield "Published", describe_rank(placed)
    if not result.comparable:
        yield "Not comparable", "; ".join(result.not_comparable)


def _score(name: str, value: float) -> str:
    return f"{value:,.8g}" if name in _COUNTS else f"{value:#.5g}"


def _gate(tier: str, gate: Tier) -> str:
    return f"{tier}% {'met' if gate.met else 'not met'}{'' if gate.official else ' (not a tier of this run)'}"


def describe_performance(result: Performance, benchmark: str | None, scenario: str | None) -> Iterator[tuple[str, str]]:
    units = {"tokens/s": result.tokens_per_s, "samples/s": result.samples_per_s, "scheduled/s": result.scheduled_per_s}
    rates = [f"{number(rate)} {unit}" for unit, rate in units.items() if rate]
    if benchmark == "gpt-j" and result.tokens_per_s:
        rates[0] += " (69 a sample, as LoadGen assumes)"
    if result.scheduled_per_s is not None and result.target_per_s is not None:
        search = result.search
        origin = (
            "" if not search else " from the search" if search.passing is not None else " (the search proved no rate)"
        )
        if search and (search.passing or 0) > result.target_per_s:
            origin = f" (the search passed {search.passing:g}/s)"
        rates.append(f"target {result.target_per_s:g}/s{origin}")
    if rates:
        yield "Result", ", ".join(rates)
    if scenario == "SingleStream" and result.e2e_ms:
        estimate = result.early_stopping_p90_ms
        bound = f"; early-stopping estimate {milliseconds(estimate)}" if estimate else ""
        yield "Latency", f"p90 {milliseconds(result.e2e_ms['p90'])}{bound}"
    if words := result.estimated_words_per_minute:
        pace = f"about {words['p50']:,.0f} words a minute at the median TPOT, {words['p99']:,.0f} at p99"
        yield "Writing speed", f"{pace} (an estimate)"


def describe_rank(placed: AmongPublished) -> str:
    if not placed.results or placed.better is None:
        return "the table has no result to set this one beside"
    parts = [f"{placed.better:,} of {placed.results:,} results are better"]
    for side, entry in (("above", placed.above), ("below", placed.below)):
        if entry:
            size = f", accelerators: {entry.accelerators:,}" if entry.accelerators else ""
            who = f"{entry.organization}, {entry.system}{size}"
            parts.append(f"next {side}: {number(entry.result)} {placed.unit} ({who})")
    return "; ".join(parts)
