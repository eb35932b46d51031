"""From a run's records and LoadGen's logs to `mlperf.json`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infermeter.analysis.columns import Floats
from infermeter.errors import InfermeterError
from infermeter.mlperf import compliance, figures, findings, loadgen, logs, presentation, published, server_rules
from infermeter.mlperf.data.item import BenchmarkItem
from infermeter.mlperf.figures import Figures
from infermeter.mlperf.panel import FILE
from infermeter.mlperf.rules import ACCURACY, MIN_DURATION_S, OFFLINE, PERFORMANCE, SINGLE_STREAM, TEST06, TEST07
from infermeter.mlperf.scoring import Answer, Scorer
from infermeter.mlperf.setup import Setup
from infermeter.mlperf.validity import Requirements, judge_accuracy, judge_performance, reasons, require, rule
from infermeter.model import verdict
from infermeter.model.finding import Finding, counted
from infermeter.model.manifest import FORMAT_VERSION, Manifest
from infermeter.model.summary import Summary
from infermeter.model.summary.mlperf import Fact, Judged, Published, Tier
from infermeter.model.verdict import Check
from infermeter.runner.results import analyse
from infermeter.store import tables
from infermeter.store.folder import RunFolder, write_json

_FIELDS = (
    "episode", "sample", "status", "due_ns", "first_token_ns", "ended_ns", "output_tokens", "token_source",
    "cached_tokens", "draft_tokens",
)  # fmt: skip
_RULE_OF_FINDING = {
    "cache_hits": "prefix_cache", "cache_unchecked": "prefix_cache",
    "repeated_prompts": "prefix_cache", "outage": "outage",
    "output_length": "equal_work", "input_length": "equal_work",
}  # fmt: skip


@dataclass(frozen=True)
class JudgingInputs:
    """What judging needs beyond the run folder."""

    items: Sequence[BenchmarkItem] = ()
    scorer: Scorer | None = None
    table: list[Published] | None = None


def judge(folder: RunFolder, manifest: Manifest, inputs: JudgingInputs, say: Callable[[str], None]) -> None:
    """The caller holds the folder's lock."""
    write_json(folder.path / FILE, _Judgement(folder, manifest, inputs, say).result())


class _Judgement:
    def __init__(
        self, folder: RunFolder, manifest: Manifest, inputs: JudgingInputs, say: Callable[[str], None]
    ) -> None:
        self._folder, self._manifest, self._inputs, self._say = folder, manifest, inputs, say
        self._setup = Setup.of(manifest)
        self._benchmark = self._setup.rules
        self._records = tables.read_table(folder.requests, _FIELDS).sort_by("episode")
        self._ok = self._records.filter(pc.equal(self._records["status"], "ok"))
        self._checks: list[Check] = []
        self._findings: list[Finding] = []
        self._departures = list(self._setup.departures)
        self._judged = Judged(
            format_version=FORMAT_VERSION, benchmark=self._benchmark.name,
            **{n: getattr(self._setup, n) for n in ("round", "scenario", "mode", "quick", "loadgen", "samples")},
            result="INVALID", valid=False, reasons=[], unverified=True, comparable=False,
            not_comparable=self._departures, search=self._setup.search, checks=self._checks, findings=self._findings,
        )  # fmt: skip

    def result(self) -> Judged:
        setup, judged = self._setup, self._judged
        self._judge_requests()
        log = self._judge_log() if setup.loadgen else None
        if setup.mode == PERFORMANCE:
            self._judge_performance(log)
        elif setup.mode == ACCURACY:
            self._judge_accuracy()
        elif log:
            self._judge_compliance()
        judged.speculation = self._judge_server()
        self._judge_extent()
        if not self._departures and not all(source.startswith("hf:") for source in setup.sources):
            self._findings.append(findings.DATA_UNCHECKED)
        if not reasons(self._checks) and (doubt := verdict.doubt_on(rule("sound", "pass", ""), self._summary.findings)):
            self._checks.append(rule("sound", "fail", f"The figures cannot be relied on, since {doubt.why}"))
        judged.reasons, judged.comparable = reasons(self._checks), not self._departures
        judged.valid = verdict.judge(self._checks).result == "pass"
        judged.result = "VALID" if judged.valid else "INVALID"
        return judged

    @cached_property
    def _summary(self) -> Summary:
        return analyse(self._folder, self._manifest)[1]

    def _judge_requests(self) -> None:
        sent, lost = len(self._records), len(self._records) - len(self._ok)
        description = f"{lost:,} of {counted(sent, 'request')} failed or were cut off (none may)"
        self._checks.append(require("failures", bool(sent) and not lost, description))
        if self._manifest.outcome.stopped != "finished":
            self._checks.append(rule("complete", "fail", "The run was stopped before its end"))
        if "chunks" in self._ok["token_source"].to_pylist():
            self._departures.append("the server did not count tokens, so chunks stood in for them")

    def _judge_extent(self) -> None:
        setup = self._setup
        if setup.quick:
            if setup.mode != PERFORMANCE or not reasons(self._checks):
                self._checks.append(rule("quick", "unproven", "A quick run uses too few samples to count"))
        elif setup.subset_of:
            used = f"Only {setup.samples:,} of the data's {setup.subset_of:,} samples were used (all are needed)"
            self._checks.append(rule("samples", "unproven", used))

    def _judge_log(self) -> logs.Log | None:
        try:
            log = logs.Log(self._folder.path / loadgen.FOLDER)
        except logs.DamagedLog:
            log = None
        if not (log and log.finished):
            self._checks.append(rule("loadgen", "fail", "LoadGen did not finish its logs"))
            return None
        self._checks.append(require("loadgen", not log.error_count, log.describe_errors()))
        if self._setup.mode != PERFORMANCE and (self._folder.path / loadgen.FOLDER / loadgen.RETOKENIZED).exists():
            self._findings.append(findings.RETOKENIZED)
        return log

    def _judge_performance(self, log: logs.Log | None) -> None:
        setup, benchmark = self._setup, self._benchmark
        if not len(self._ok):
            return
        measured = self._without_failures(log.figures()) if log else self._measure()
        required = Requirements(setup.scenario, benchmark.scenarios[setup.scenario], MIN_DURATION_S, setup.samples)
        self._checks += judge_performance(measured, required)
        self._judge_findings()
        presentation.show_performance(measured, self._judged)
        self._judged.target_per_s = setup.rate
        if not benchmark.assumed_tokens and (short := int((~(_values(self._ok, "output_tokens") > 1)).sum())):
            description = f"{counted(short, 'reply', 'replies')} had under two tokens, which LoadGen takes as an error"
            self._checks.append(rule("tokens", "fail", description))
        if setup.scenario == SINGLE_STREAM and (estimate := self._measure().latencies["e2e"].early_stopping_estimate()):
            self._judged.early_stopping_p90_ms = estimate / 1e6
        if setup.scenario == OFFLINE and not setup.quick and measured.duration_s < MIN_DURATION_S:
            self._findings.append(findings.offline_too_short(measured))
        if self._inputs.table is not None:
            self._judged.published = published.rank(self._inputs.table, setup.scenario, self._judged)

    def _without_failures(self, logged: Figures) -> Figures:
        """LoadGen counts a failed request as a quick sample. It counts no tokens for one, unless it assumes them."""
        if len(self._ok) == len(self._records):
            return logged
        figures = self._measure()
        tokens_per_s = figures.tokens_per_s if self._benchmark.assumed_tokens else logged.tokens_per_s
        return replace(figures, queries=logged.queries, duration_s=logged.duration_s, tokens_per_s=tokens_per_s)

    def _judge_findings(self) -> None:
        """What no figure of LoadGen's shows."""
        for kind, name in _RULE_OF_FINDING.items():
            if (finding := self._summary.finding(kind)) and finding.doubt:
                self._checks.append(rule(name, "fail", finding.message.rstrip(".")))

    def _measure(self) -> Figures:
        """A reply ends with its last event: that is when its end token, which has no text, is known to be there."""
        due, first, ended, tokens = (
            _values(self._ok, name) for name in ("due_ns", "first_token_ns", "ended_ns", "output_tokens")
        )
        assumed = self._benchmark.assumed_tokens
        ttft = None if assumed else (np.where(np.isnan(first), ended, first) - due).astype(np.int64)
        counts = None if assumed or np.isnan(tokens).any() else tokens.astype(np.int64)
        made = figures.measure(self._setup.scenario, due.astype(np.int64), (ended - due).astype(np.int64), ttft, counts)
        return replace(made, tokens_per_s=assumed * made.samples_per_s) if assumed and made.samples_per_s else made

    def _score(self) -> dict[str, float]:
        assert self._inputs.scorer
        rows = tables.read_table(self._folder.requests, ["sample", "status", "text", "reasoning", "output_tokens"])
        answers = [
            Answer(self._inputs.items[row["sample"]], row["text"], row["reasoning"], row["output_tokens"])
            if row["status"] == "ok"
            else Answer(self._inputs.items[row["sample"]], None)
            for row in rows.to_pylist()
            if row["status"] != "cancelled"
        ]
        self._say(f"Scoring {counted(len(answers), 'reply', 'replies')}")
        scores = self._inputs.scorer.score(answers, self._say)
        self._judged.accuracy, self._judged.by_set = scores.metrics, scores.by_set
        if scores.broken:
            description = f"{counted(len(scores.broken), 'reply', 'replies')} could not be scored ({scores.broken[0]})"
            self._checks.append(rule("scoring", "fail", description))
        if missing := self._inputs.scorer.missing_languages:
            self._departures.append(f"MBXP's programs in {', '.join(missing)} were left out, as they cannot run here")
        return scores.metrics

    def _judge_accuracy(self) -> None:
        benchmark, scores = self._benchmark, self._score()
        share = scores["gen_num"] / benchmark.samples_in(ACCURACY)
        by_tier = {tier: judge_accuracy(benchmark, tier, scores, share) for tier in ("99", "99.9")}
        self._checks += by_tier[benchmark.tiers[0]]
        self._judged.gates = {
            tier: Tier(not reasons(checks), tier in benchmark.tiers, reasons(checks))
            for tier, checks in by_tier.items()
        }
        self._findings += findings.about_length(benchmark, scores)

    def _judge_compliance(self) -> None:
        mode, folder = self._setup.mode, self._folder.path / loadgen.FOLDER
        try:
            responses = compliance.read_responses(folder / logs.ACCURACY_LOG)
        except InfermeterError as error:
            self._checks.append(rule("loadgen", "fail", str(error).rstrip(".")))
            return
        if mode == TEST06:
            counted_tokens = int(np.nansum(_values(self._ok, "output_tokens")))
            claimed = counted_tokens if findings.RETOKENIZED in self._findings else None
            streamed = self._setup.scenario != OFFLINE
            self._checks += compliance.test06(responses, self._benchmark.eos_ids, streamed, claimed)
        elif mode == TEST07:
            self._checks += compliance.test07(self._score().get("exact_match"))
        else:
            self._checks += compliance.test09(responses)

    def _judge_server(self) -> dict[str, Fact]:
        setup, shown = self._setup, self._setup.shown.speculation
        if engine := self._manifest.server.engine:
            shown = server_rules.SpeculationFacts(used=bool(engine.draft), head=engine.draft)
        if np.nansum(_values(self._ok, "draft_tokens")):
            shown = msgspec.structs.replace(shown, used=True)
        record = server_rules.speculation_record(shown, setup.declared)
        self._checks += server_rules.judge_speculation(self._benchmark, setup.scenario, record)
        if unknown := server_rules.undeclared(self._benchmark, setup.scenario, record):
            self._findings.append(findings.speculation_unknown(unknown))
            self._departures.append(f"it is not known {unknown}")
        cached = int(np.nansum(_values(self._ok, "cached_tokens")))
        if cached or setup.shown.prefix_cache:
            self._findings.append(findings.prefix_cache(cached))
            self._departures.append("the server's prefix cache was on")
        return record


def _values(records: pa.Table, name: str) -> Floats:
    """Unknown values are NaN."""
    return np.array(records[name].to_pylist(), np.float64)
