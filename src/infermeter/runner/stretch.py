"""One unbroken stretch of load, into a folder that is ready for it, and then the results."""

import contextlib
import dataclasses
import shlex
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

from infermeter.energy.meters.metering import metering
from infermeter.errors import InfermeterError, reason
from infermeter.load import local, schedule
from infermeter.load.phase import Phase
from infermeter.load.scheduler import Observer, Scheduler
from infermeter.load.tally import Tally, is_misconfigured
from infermeter.model.manifest import Details, Manifest, Outcome, StopReason
from infermeter.render.progress import Progress, Snapshot
from infermeter.runner import cache_check
from infermeter.runner.preparation import Prepared
from infermeter.runner.results import Results, write_results
from infermeter.runner.worker_pool import WorkerPool
from infermeter.spec import Spec
from infermeter.spec.groups.suite import DEVICE
from infermeter.store.folder import RunFolder
from infermeter.store.log import RecordLog
from infermeter.telemetry.sampling import sampling
from infermeter.wire import models
from infermeter.workloads import caching

if TYPE_CHECKING:
    from infermeter.servers.live import LiveFigures


class Stretch:
    """While it is entered, a signal stops the load and not the process."""

    def __init__(self, ready: Prepared, folder: RunFolder, manifest: Manifest, progress: Progress) -> None:
        self._ready, self._folder, self._manifest, self._progress = ready, folder, manifest, progress
        self._signals, self._entered = local.StopSignals(), contextlib.ExitStack()
        self._live: LiveFigures | None = None

    def __enter__(self) -> Self:
        if at := self._ready.spec.prometheus:
            from infermeter.servers import live

            self._live = self._entered.enter_context(live.serving(at, self._manifest, self._progress.say))
        self._entered.enter_context(self._signals)
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.close()

    def run(self, pool: WorkerPool, observer: Observer | None, *, ranked: bool = False) -> Results:
        """The caller holds the folder's lock."""
        folder, manifest, engine = self._folder, self._manifest, self._ready.engine
        is_first = manifest.outcome.stretches == 1
        self._progress.announce(manifest)
        try:
            log = RecordLog(folder.log, scores_to_keep=self._scores_to_keep())
        except OSError as error:
            if is_first:
                folder.discard()
            raise InfermeterError(f"Cannot write to {folder.path}: {reason(error)}.") from None
        if launch := self._ready.launch:
            launch.keep_log(folder.path / "server.log")
        worker = self._send(pool, log, observer, metered=is_first)
        pool.dismiss()

        problem = self._misconfigured(worker)
        if problem and is_first:  # It measured nothing, so it leaves no folder in the way of the next try.
            if launch:
                launch.keep_log_out_of(folder.path)
            folder.discard()
            raise InfermeterError(problem)
        manifest.outcome = _outcome(worker, pool.phases[-1], log.failure)
        if is_first and manifest.workload.kind != "generated" and not manifest.workload.sharing:
            manifest.workload.sharing = caching.sharing(self._ready.data.sent(worker.tally.episodes))
        if is_first:
            manifest.outcome.cache_checks = checked = cache_check.check(
                self._ready, worker.tally, folder, manifest, ranked=ranked, budget=pool.budget,
                say=self._progress.say, interrupted=lambda: self._signals.received,
            )  # fmt: skip
            if checked and self._signals.received:
                manifest.outcome.stopped = "signal"
        manifest.outcome.budget_used_usd = pool.budget.used_usd if pool.budget else None
        if shared_in := self._ready.data.shared_in:
            episodes = worker.tally.episodes if is_first else Spec.of(manifest).requests or manifest.workload.rows
            manifest.workload.note(Details(shared_share=shared_in(range(episodes or 0))))
        if self._ready.with_tools and (broken := self._ready.with_tools.tools_failure()):
            problem = f"{broken}\nThe run so far is in {folder.path}."
        if engine:
            if (died := engine.failure(folder.path / "engine.log")) and worker.stopped != "signal":
                problem = f"{died}\nThe run so far is in {folder.path}."
            if worker.stopped == "finished" and is_first:
                manifest.outcome.engine_counts = engine.token_counts()
            engine.stop()
        ended = launch.failure(suspect=bool(worker.tally.failed)) if launch and worker.stopped != "signal" else None
        if ended:
            manifest.outcome.stopped = "server_gone"
        results = self.conclude(log.failure)
        if ended:
            raise type(ended)(f"{ended}\nThe run so far is in {folder.path}.")
        if problem:
            raise InfermeterError(problem)
        return dataclasses.replace(results, signalled=self._signals.received)

    def conclude(self, write_failure: OSError | None = None) -> Results:
        folder, manifest, graded = self._folder, self._manifest, self._ready.graded
        grade = partial(graded.grade, folder, manifest, self._progress.say) if graded else None
        try:
            folder.write_manifest(manifest)
        except OSError as error:
            write_failure = write_failure or error
        if grade and self._replies_only_in_memory and not folder.requests.exists():
            self._grade_first(grade)
            grade = None
        if write_failure:
            raise InfermeterError(
                f"The run stopped: cannot write to {folder.path}: {reason(write_failure)}. The records up to then "
                f"are kept. Free some space, then run: infermeter report {shlex.quote(str(folder.path))}"
            )
        return write_results(folder, manifest, self._ready.tokenizer, grade)

    @property
    def _replies_only_in_memory(self) -> bool:
        return bool(self._ready.spec.hidden and not self._ready.with_tools)

    def _scores_to_keep(self) -> int | None:
        if not self._replies_only_in_memory:
            return None
        from infermeter.tasks.scores import read_scores

        return len(read_scores(self._folder)[1]) if self._folder.scores.exists() else 0

    def _grade_first(self, grade: Callable[[], None]) -> None:
        """Before the tables and the report, for which there may be no room."""
        try:
            grade()
        except KeyboardInterrupt:
            write_results(self._folder, self._manifest)
            raise

    def _send(self, pool: WorkerPool, log: RecordLog, observer: Observer | None, *, metered: bool) -> Scheduler:
        ready, signals, progress = self._ready, self._signals, self._progress
        spec, servers, tools = ready.spec, ready.servers, ready.with_tools
        observer = self._live.observing(observer) if self._live else observer
        worker = pool.scheduler(ready.graded.recorder(log) if ready.graded else log, observer)

        def watch() -> StopReason | None:
            progress.update(_snapshot(worker.tally))
            if self._live:
                self._live.update(worker.tally)
            if signals.received:
                return "signal"
            if tools and tools.tools_failure():
                return "killed"
            started = ready.engine or ready.launch
            return "disk" if log.failure else "server_gone" if started and not started.alive else None

        def zero_ns() -> int | None:
            return worker.zero_ns

        def interrupted() -> bool:
            return signals.received

        with log, contextlib.ExitStack() as probes:
            if tools:
                probes.enter_context(tools.tools_running(self._folder, interrupted))
            if metered:
                on_energy = spec.slo.gates_on("energy")
                probes.enter_context(
                    metering(spec, on_energy, servers, self._folder, zero_ns, progress.say, interrupted)
                )
                probes.enter_context(sampling(spec, servers, self._folder, zero_ns, warms_up=bool(spec.warmup)))
                if spec.max_memory or ready.data.info.about.task == DEVICE:
                    from infermeter.telemetry.memory_watch import watching

                    probes.enter_context(watching(servers[0].endpoint.address, self._folder))
            if signals.received:  # While idle power was being measured.
                worker.stop("signal")
            with progress:
                local.run_worker(worker, watch)
        return worker

    def _misconfigured(self, worker: Scheduler) -> str | None:
        """What to say if the key, the route or the model was wrong."""
        first = worker.tally.first_failure
        if worker.stopped != "rejected" or not first or worker.tally.ok or not is_misconfigured(first):
            return None
        server = self._ready.servers[first.server]
        advice = "Check --url, --api and --model."
        if first.http_status in (401, 403):
            advice = server.key_advice
        elif first.http_status == 407:
            advice = "Check the user and password in --proxy."
        elif server.models:
            advice += f" The server lists: {models.describe(server.models)}."
        cause = (first.error_message or "").removesuffix(server.endpoint.held_back)[:300].rstrip(". ")
        return f"{server.info.url} answered HTTP {first.http_status}: {cause}. {advice}"


def _snapshot(tally: Tally) -> Snapshot:
    # Nothing tells when an episode of a recorded program has ended, so its calls are counted.
    episodes = None if isinstance(tally.schedule.load, schedule.Driven) and not tally.schedule.count else tally.episodes
    return Snapshot(
        tally.warmup, tally.elapsed_s, tally.schedule.count, tally.schedule.duration_s, tally.ok, tally.failed,
        tally.in_flight, {metric: recent.copy() for metric, recent in tally.recent.items()}, episodes,
    )  # fmt: skip


def _outcome(worker: Scheduler, measured: Phase, write_failure: OSError | None) -> Outcome:
    load = measured.schedule.load
    slots = load.slots if isinstance(load, schedule.Offline) else None
    return Outcome(
        stopped="disk" if write_failure else worker.stopped or "killed",
        stretches=measured.stretch + 1,
        clock_steps=worker.clock_steps,
        workers=worker.workers,
        zero_unix_ns=worker.zero_ns and worker.zero_ns + time.time_ns() - time.monotonic_ns(),
        offline_limit=None if slots == measured.schedule.count else slots,
    )
