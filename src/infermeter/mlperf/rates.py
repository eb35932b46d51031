"""Settles on a run's rate where the user gave none: by the capacity search, or by a short trial."""

import dataclasses
import math
import shutil
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from infermeter.errors import InfermeterError
from infermeter.load import local
from infermeter.load.client import Recorder
from infermeter.mlperf.job import Job
from infermeter.mlperf.rules import MIN_DURATION_S, OFFLINE, OPEN_LOOP, PERFORMANCE, SINGLE_STREAM
from infermeter.mlperf.trace import LoadGenSettings, QueryTrace
from infermeter.model.episode import PromptForm, Request, Sample, single_request
from infermeter.model.finding import counted
from infermeter.model.manifest import Manifest, WorkloadInfo
from infermeter.model.summary.mlperf import RateSearch
from infermeter.render.progress import Progress
from infermeter.render.text import number, span
from infermeter.runner import execute
from infermeter.servers.engine import Engine
from infermeter.spec import Role, Spec, headings, with_role
from infermeter.spec.slo import parse_slo
from infermeter.store.folder import RunFolder
from infermeter.studies.capacity.search import Goal
from infermeter.studies.capacity.study import find_capacity
from infermeter.studies.summaries import errors_of
from infermeter.workloads import order
from infermeter.workloads.base import Workloads
from infermeter.workloads.media import form_of

_QUICK_SEARCH_S = 30.0
_ALONE, _FIRST_BATCH, _LARGEST_BATCH, _GROWTH = 3, 4, 16_384, 4
_LONG_ENOUGH_S = 3.0
# A batch four times the size that is no faster than this has filled the server.
_LEAST_GAIN = 1.25
# A trial has a ramp at each end, and an Offline run that expects too little ends too soon to be VALID.
_OFFLINE_MARGIN = 1.15
# At the edge of capacity, a run ten times as long as the probes meets bursts that they never saw.
_SHARE_OF_CAPACITY = 0.9


@dataclass(frozen=True)
class QueryRate:
    # Queries a second. A quick run that needs none does not measure it.
    rate: float
    known: bool = True
    search: RateSearch | None = None
    search_folder: Path | None = None

    def keep_search(self, run: Path) -> None:
        if self.search_folder:
            shutil.move(self.search_folder, run / "search")


def forms_of(requests: Sequence[Request]) -> Set[PromptForm]:
    return {form_of(request.prompt) for request in requests}


class _Trials:
    """The benchmark's requests, as the workload of runs that are not judged. As by its rules, they share no cache."""

    episode = staticmethod(single_request)

    def __init__(self, requests: Sequence[Request]) -> None:
        self._requests, self.rows = requests, len(requests)
        info = WorkloadInfo(kind="dataset", description="an MLPerf benchmark's samples", rows=self.rows, private=True)
        self.workloads = Workloads(self, None, info, forms_of(requests), pass_of=lambda index: index)

    def sample(self, index: int) -> Sample:
        return Sample(index % self.rows, self._requests[index % self.rows])

    def recorder(self, log: Recorder) -> Recorder:
        return log

    def grade(self, folder: RunFolder, manifest: Manifest, say: Callable[[str], None]) -> None:
        """There is nothing to grade."""


def settle(
    job: Job, spec: Spec, requests: Sequence[Request], engine: Engine | None, scratch: Path, progress: Progress
) -> QueryRate:
    if spec.rate:
        return QueryRate(spec.rate)
    if job.quick and job.samples_before_rate and job.scenario not in OPEN_LOOP:
        return QueryRate(1, known=False)
    unmetered = {name: getattr(Spec(), name) for name in ("meter", *with_role(Role.PRICE))}
    spec = dataclasses.replace(spec, **unmetered, meter_idle=0, duration=None, warmup=0)
    if engine:
        unset = {name: getattr(Spec(), name) for name in ("engine", *headings()["Engine"])}
        spec = dataclasses.replace(spec, **unset, url=(engine.url,))
    if job.scenario in OPEN_LOOP:
        return _search(job, spec, _Trials(requests), scratch / "search", progress)
    at_least = f" It will last at least {span(job.duration_s or MIN_DURATION_S)}." if job.is_full_performance else ""
    progress.say(f"First, short trials to size the run; --rate skips them.{at_least}")
    return QueryRate(float(f"{_try_out(job, spec, _Trials(requests), scratch, progress):.3g}"))


def _search(job: Job, spec: Spec, trials: _Trials, folder: Path, progress: Progress) -> QueryRate:
    limits = job.benchmark.scenarios[job.scenario].given()
    slo = parse_slo([f"{metric}.p99<={limit}ms" for metric, limit in limits.items()])
    longest = f"about {span(_QUICK_SEARCH_S)}" if job.quick else "up to an hour"
    progress.say(f"First, a search for the highest rate within the limits, of {longest}; --rate skips it.")
    goal = Goal(slo, max_time_s=_QUICK_SEARCH_S)
    if not job.quick:  # A queue that grows slowly shows only in a long probe.
        least_s = (job.duration_s or MIN_DURATION_S) / 10 * (job.mode == PERFORMANCE)
        goal = Goal(slo, max_time_s=3600, least_duration_s=least_s)
    study = find_capacity(dataclasses.replace(spec, slo=slo, out=str(folder)), goal, quiet=job.quiet, graded=trials)
    if study.interrupted:
        raise KeyboardInterrupt
    bracket, probes = study.summary.capacity, study.summary.probes
    rate = bracket.passing
    ceiling = bracket.failing or math.inf
    unfailed = [p.rate for p in probes if p.result != "fail" and p.rate and p.rate < ceiling]
    if job.is_full_performance and not (rate or unfailed):
        raise InfermeterError(
            f"No rate kept within the limits of {job.scenario} ({', '.join(map(str, slo))}), so a full run could not "
            "be VALID. To see by how much they are missed, add --quick, or give a --rate."
        )
    if not (rate := rate or max(unfailed, default=None)):
        progress.say("No rate was seen to keep within the limits, so the run takes half the pace of one at a time.")
        alone = probes[0].requests_per_s or _trial(spec, trials, 1, 1, folder.parent, progress)[0]
        rate = float(f"{alone / 2:.3g}")
    elif job.is_full_performance:
        progress.say(f"The search found {rate:g}/s. A long run needs room, so it takes {_SHARE_OF_CAPACITY:.0%} of it.")
        rate = float(f"{_SHARE_OF_CAPACITY * rate:.3g}")
    return QueryRate(rate, search=RateSearch(len(probes), bracket.passing, bracket.failing), search_folder=folder)


def _trial(
    spec: Spec, trials: _Trials, count: int, at_once: int, scratch: Path, progress: Progress
) -> tuple[float, float]:
    """The samples answered in a second, and the seconds that it took. Each size of trial starts at another sample."""
    trial = dataclasses.replace(spec, concurrency=at_once, requests=count, out=str(scratch / f"trial-{count}"))
    results = execute(
        trial, Progress(quiet=True), graded=trials, adapt=partial(order.spread, skip=count), for_speed=True
    )
    summary = results.summary
    if results.manifest.outcome.stopped == "signal":
        raise KeyboardInterrupt
    if not (summary.requests_per_s and summary.duration_s):
        raise InfermeterError(f"No request of a trial was answered. {errors_of(summary)}".strip())
    progress.say(f"  {counted(count, 'sample')}, {at_once:,} at a time: {number(summary.requests_per_s)} a second")
    return summary.requests_per_s, summary.duration_s


def _try_out(job: Job, spec: Spec, trials: _Trials, scratch: Path, progress: Progress) -> float:
    if job.scenario == SINGLE_STREAM:
        return _trial(spec, trials, _ALONE, 1, scratch, progress)[0]
    # Only a full performance run depends on this figure. For the others it is worth a few seconds.
    thorough = job.is_full_performance
    count, best = _FIRST_BATCH, 0.0
    while True:
        at_once = min(count, spec.concurrency or count, local.raise_file_limit())
        rate, seconds = _trial(spec, trials, count, at_once, scratch, progress)
        filled, best = rate < _LEAST_GAIN * best, max(rate, best)
        most = _LARGEST_BATCH if thorough else min(_LARGEST_BATCH, trials.rows)
        if count * _GROWTH > most or (seconds >= _LONG_ENOUGH_S and (filled or not thorough)):
            return best * (_OFFLINE_MARGIN if thorough else 1)
        count *= _GROWTH


def expectation(job: Job, settings: LoadGenSettings, trace: QueryTrace, pace: QueryRate) -> str:
    """What is about to be sent, and how long that should take."""
    count = job.expected_queries(settings, trace)
    queries = counted(count, "query", "queries")
    what = f"{job.benchmark.name} {job.scenario}, {job.mode}{', quick' * job.quick}: {queries}"
    if not pace.known:
        return what
    if job.scenario in OPEN_LOOP:
        last_due_s = trace.due_ns[:count][-1] / 1e9
        return f"{what} at {pace.rate:g}/s. Expected duration: {span(last_due_s)}, and the last reply"
    bound = "at most about" if job.scenario == OFFLINE and not (job.quick or job.mode == PERFORMANCE) else "about"
    return f"{what}. Expected duration: {bound} {span(count / pace.rate)}, at {pace.rate:g}/s"
