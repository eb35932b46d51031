"""Makes the probes of a capacity search on a real server. Each is an ordinary run."""

import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from infermeter.analysis import columns
from infermeter.analysis.statistics.percentiles import requests_needed
from infermeter.errors import InfermeterError
from infermeter.load import local, schedule
from infermeter.model.figures import ratio
from infermeter.model.records import RequestRecord
from infermeter.model.summary import Summary
from infermeter.model.verdict import decide, doubt_on, worst
from infermeter.runner.results import Results
from infermeter.spec import Spec
from infermeter.spec.slo import PercentileLimit
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.studies.capacity import arrivals, summary, view
from infermeter.studies.capacity.backlog import Backlog
from infermeter.studies.capacity.early_stop import EarlyStop
from infermeter.studies.capacity.reading import Failures, ProbeResult, Trial
from infermeter.studies.capacity.search import Goal
from infermeter.studies.capacity.sizing import Demand
from infermeter.studies.capacity.timetable import Timetable
from infermeter.studies.session import Session
from infermeter.studies.summaries import errors_of
from infermeter.studies.units import load_unit
from infermeter.tasks import GradedRun
from infermeter.wire.contact import Contact
from infermeter.wire.url import ServerUrl
from infermeter.workloads import order
from infermeter.workloads.base import Workloads

# Doubts that come from a probe's load or length, which the search weighs by itself.
_OF_THE_LOAD = (
    "outage", "queue_growing", "cold_start", "interrupted", "requests_cancelled", "late_reads",
    "client_decoding", "agents_cpu",
)  # fmt: skip


class Prober:
    def __init__(
        self,
        spec: Spec,
        session: Session,
        goal: Goal,
        graded: GradedRun | None,
        trace: Timetable | None,
        demand: Demand | None,
        within: str = "",
    ) -> None:
        """The probes go in the folder `within` that of the session."""
        self._within, self.is_warm = within, False
        self._spec, self._session, self._slo, self._graded, self._trace = spec, session, goal.slo, graded, trace
        self._searched, self._demand = goal.load, demand
        self._salt = secrets.randbits(32) if spec.salt is None else spec.salt
        self.runs: dict[ProbeResult, Results] = {}

    def __call__(self, trial: Trial) -> ProbeResult | None:
        """Nothing, once the session has stopped. A probe in which the server went away says nothing of its load."""
        with self._session.stopping():
            results = self._run(trial, observer := EarlyStop(trial, self._slo, self._spec.slo.most_failed_share))
            self.runs[reading := self._read(results, trial)] = results
            if results.summary.requests.failed:
                _check_let_in(results, observer.refusal(reading.failures.allowed))
                self._check_alive(results)
            self._session.progress.say(view.describe_probe(summary.probe_row(reading, results, void=False)))
            return reading
        return None

    def take_up(self, trials: Sequence[Trial]) -> list[ProbeResult]:
        """Reads the probes that an earlier command made."""
        for trial in trials:
            folder = self.next_folder
            results = Results(folder, folder.read_manifest(), folder.read_summary(), [])
            self.runs[self._read(results, trial)] = results
        return list(self.runs)

    @property
    def next_folder(self) -> RunFolder:
        return RunFolder(self._session.folder.path / self._within / f"probe-{len(self.runs):02}")

    def _read(self, results: Results, trial: Trial) -> ProbeResult:
        table = tables.read_table(results.folder.requests, columns.FIELDS)
        done, sent, slo = results.summary, results.summary.requests.sent, self._spec.slo
        failed = {check.rule or check.metric for check in done.checks if check.result == "fail"}
        trace_rows = self._trace.rows if self._trace and trial.open_loop else None
        reading = ProbeResult.of(columns.Columns(table), self._slo, trial, trace_rows)
        if trace_rows and reading.backlog.trend == "unclear" and self._is_sustained(reading, trace_rows):
            reading = replace(reading, backlog=Backlog("level"))
        reading = _with_gaps(reading, done, [limit for limit in slo.others if limit not in self._slo])
        doubts = [
            finding
            for finding in done.findings
            if any(doubt_on(check, [finding]) for check in done.checks if check.statistic)
        ]
        return replace(
            reading,
            client_limited=reading.client_limited
            or any(finding.kind in ("client_decoding", "agents_cpu") for finding in doubts),
            verdict="fail" if done.too_many_failed and not trial.open_loop and trial.load == 1 else reading.verdict,
            over_power=bool(failed & {"mean_watts", "peak_watts"}),
            missed_other=any(finding.kind == "outage" for finding in doubts)
            or any(x.metric.short_name in failed for x in slo.others if x not in self._slo),
            failures=Failures(round((done.failed_share or 0) * sent), sent, slo.most_failed_share),
            doubt=next((finding for finding in doubts if finding.kind not in _OF_THE_LOAD), None),
            sustained_per_s=ratio(done.requests_per_s, done.requests.ok, reading.episodes) if done.steady else None,
        )

    def _is_sustained(self, replay: ProbeResult, rows: int) -> bool:
        """A whole replay that ends on a queue need not be repeated, once the server has kept up with a faster one."""
        whole = [reading for reading in self.runs if reading.trial.open_loop and reading.trial.requests >= rows]
        kept_up = any(reading.backlog.trend == "level" and reading.trial.load >= replay.trial.load for reading in whole)
        return kept_up and replay.episodes == replay.trial.requests >= rows

    def _check_alive(self, results: Results) -> None:
        """Otherwise the load would be blamed for a server that is down, or for a gateway with nothing behind it."""
        for url in () if self._spec.serve else self._spec.url:  # The run itself looks at a server that we started.
            Contact.of(self._spec, ServerUrl.parse(url)).reach()
        errors = results.summary.errors or {}
        # A limit on the rate, or a queue that is too long, can refuse a whole probe of a server that is well.
        if not results.summary.requests.ok and not {"http_429", "timeout", "client_limit"} & set(errors):
            causes = errors_of(results.summary)
            raise InfermeterError(f"The server answered no request of {results.folder.path.name}. {causes}".strip())

    def _run(self, trial: Trial, observer: EarlyStop) -> Results:
        number, before = len(self.runs), time.monotonic()
        self._session.drain(trial.time_left_s / 2)
        # Without --requests the whole data set is loaded, so that each probe can take its own part.
        spec = replace(
            self._at_load(trial, number), offline=False, requests=None, duration=None, drain=None,
            salt=(self._salt + number) % 2**32, warmup=0 if self.is_warm else self._spec.warmup,
            meter_idle=self._spec.meter_idle or 0,
        )  # fmt: skip
        self.is_warm = True
        left_s = max(0.01, trial.time_left_s - (time.monotonic() - before))
        duration_s = trial.duration_s if trial.open_loop and trial.duration_s else 0.9 * left_s
        drain_s = min(max(0.0, left_s - duration_s), math.inf if self._spec.drain is None else self._spec.drain)
        timed = replace(spec, requests=trial.requests, duration=duration_s, drain=drain_s)
        if self._trace and trial.open_loop:
            due_ns, skip = self._trace.due_ns(trial.load, trial.requests), self._trace.first_row(trial.requests)
            planned = schedule.Schedule(schedule.Arrivals(due_ns), trial.requests, duration_s, drain_s)
        else:
            planned = schedule.plan(timed, timed.seed, None, local.raise_file_limit())
            skip = sum(reading.episodes for reading in self.runs)
        return self._session.run(
            spec,
            str(self.next_folder.path.relative_to(self._session.folder.path)),
            observer=observer,
            graded=self._graded,
            planned=planned,
            adapt=partial(self._adapt, skip=skip),
            for_speed=True,
        )

    def _adapt(self, data: Workloads, skip: int) -> Workloads:
        """This is where the unit is first known, before anything is sent."""
        if self._demand:
            self._demand.check(load_unit(self._searched, data.info))
        return order.spread(data, skip=skip)

    def _at_load(self, trial: Trial, number: int) -> Spec:
        spec = self._spec
        if self._trace and trial.open_loop:
            return replace(spec, rate=None, concurrency=None, trace_speed=self._trace.speed(trial.load))
        shape = schedule.gamma_shape(spec) if trial.open_loop else None
        seed = arrivals.typical_seed(spec.seed + number * arrivals.CANDIDATES, trial.requests, shape, self._slo)
        if trial.open_loop:
            return replace(spec, rate=trial.load, concurrency=None, seed=seed)
        return replace(spec, rate=None, arrivals=None, burstiness=None, concurrency=int(trial.load), seed=seed)


def _with_gaps(reading: ProbeResult, done: Summary, limits: Sequence[PercentileLimit]) -> ProbeResult:
    """Limits on the gaps between chunks are judged by the run alone, so a probe must be long enough for them."""
    for limit in limits:
        check = next(check for check in done.checks if check.slo == str(limit))
        if check.requests and not check.doubt:
            needed = math.ceil(1.1 * reading.episodes * requests_needed(0, limit.percentile) / check.requests)
            result = worst([reading.verdict, decide(missed=False, shown=check.result != "unproven")])
            reading = replace(reading, verdict=result, episodes_for_gaps=max(needed, reading.episodes_for_gaps))
    return reading


def _check_let_in(results: Results, refusal: RequestRecord | None) -> None:
    """A key that is revoked, or a model that is taken away, is no overload."""
    if refusal:
        status, cause = refusal.http_status, " ".join((refusal.error_message or "").split())[:300].rstrip(". ")
        what = "the API key" if status in (401, 403) else "--proxy" if status == 407 else "the route and the model"
        raise InfermeterError(
            f"In {results.folder.path.name} the server began to answer HTTP {status}: {cause}. "
            f"That is no sign of load: check {what}."
        )
