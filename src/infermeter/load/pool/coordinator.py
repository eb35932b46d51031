"""Deals a schedule out to worker processes, starts them together, and takes in their records."""

import asyncio
import bisect
import contextlib
import pickle
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from time import monotonic_ns

import msgspec
import numpy as np

from infermeter.load.client import Recorder
from infermeter.load.phase import Phase, Share
from infermeter.load.pool import messages
from infermeter.load.pool.channel import MessageChannel
from infermeter.load.pool.clocks import ClockOffset
from infermeter.load.pool.processes import Launched
from infermeter.load.pool.work_queue import WorkQueue
from infermeter.load.schedule import Arrivals
from infermeter.load.scheduler import Observer, Scheduler
from infermeter.model.episode import Helper
from infermeter.model.manifest import Loss, StopReason, WorkerInfo
from infermeter.model.records import RequestRecord

_PINGS_TO_SETTLE = 16
_PING_EVERY_S = 1
# Counted in pings, not seconds, so that a lead which was itself held up blames no one.
_MOST_UNANSWERED = 10
_TO_REACH_ALL_NS = 30_000_000
# A lost worker's arrivals that are later than this are dropped: together they would be a burst that nobody planned.
_TOO_LATE_NS = 1_000_000_000


class _RemoteWorker:
    def __init__(self, launched: Launched) -> None:
        self.launched = launched
        self.channel: MessageChannel
        self.clock = ClockOffset()
        self.present = True
        self.unanswered = self.pings_wanted = 0
        self.notice_ns: int | None = None
        # The shares that it has been given in this phase, and how many of them are not done.
        self.shares: list[Share] = []
        self.running = 0
        # In a closed loop, the places that it has drawn and not begun.
        self.held: set[int] = set()
        self.in_flight: dict[str, RequestRecord] = {}
        self.reported_ns = 0
        self.loss: Loss | None = None


class Coordinator(Scheduler):
    """The workers have had their assignment. If one is lost, the others take over what it had not begun."""

    def __init__(
        self,
        launched: Sequence[Launched],
        helpers: Sequence[Helper],
        phases: Sequence[Phase],
        log: Recorder,
        observer: Observer | None = None,
    ) -> None:
        super().__init__(phases, log, observer)
        self._workers, self._helpers = [_RemoteWorker(one) for one in launched], helpers
        self._changed = asyncio.Event()
        self._answering: set[asyncio.Task[None]] = set()
        # The phase that is running, when it started, and a byte for each of its places: whether that has begun.
        self._phase: Phase | None = None
        self._number = self._start = 0
        self._begun = bytearray()
        self._queue: WorkQueue | None = None

    @property
    def _present(self) -> list[_RemoteWorker]:
        return [worker for worker in self._workers if worker.present]

    @contextlib.asynccontextmanager
    async def _sending(self) -> AsyncIterator[None]:
        for worker in self._workers:
            worker.channel = MessageChannel(
                messages.Report, partial(self._hear, worker), partial(self._lose, worker, "ended")
            )
            await worker.channel.attach(worker.launched.sock)
        watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            self._tell_all(messages.Stop())
            await self._until(lambda worker: False)
            for task in (tasks := [watching, *self._answering]):
                task.cancel()
            await asyncio.wait(tasks)
            self.workers = [_describe(worker) for worker in self._workers]

    async def _run_phase(self, phase: Phase) -> None:
        number = next(index for index, other in enumerate(self._phases) if other is phase)
        for worker, share in self._deal(Share.whole(phase.schedule, len(self._workers))):
            worker.shares, worker.held, worker.notice_ns = [], set(), None
            worker.channel.send(messages.Prepare(number, share))
        await self._until(lambda worker: worker.notice_ns is not None)
        await self._compare_clocks()
        start = (
            monotonic_ns() + _TO_REACH_ALL_NS + max((m.notice_ns or 0) + 4 * m.clock.error_ns for m in self._workers)
        )
        self._begin(phase, start)
        self._phase, self._number, self._start, self._begun = phase, number, start, bytearray()
        self._queue = None if isinstance(phase.schedule.load, Arrivals) else WorkQueue(phase.schedule.count)
        self._hand_out(Share.whole(phase.schedule, len(self._workers)))
        await self._until(lambda worker: not worker.running)
        self._phase = None

    def _ending(self) -> StopReason:
        schedule = self._phases[-1].schedule
        all_wanted = isinstance(schedule.load, Arrivals) and any(worker.loss for worker in self._workers)
        missed = all_wanted and not self.enough and self._begun.count(1) < (schedule.count or 0)
        return "worker_lost" if missed else super()._ending()

    async def _compare_clocks(self) -> None:
        for worker in self._present:
            worker.pings_wanted = _PINGS_TO_SETTLE
            worker.channel.send(messages.Ping(monotonic_ns()))
        await self._until(lambda worker: not worker.pings_wanted)
        for worker in self._present:
            worker.clock.settle()

    async def _until(self, holds: Callable[[_RemoteWorker], bool]) -> None:
        """Wait until that holds for every worker that is still there."""
        while not all(map(holds, self._present)):
            self._changed.clear()
            await self._changed.wait()

    def _deal(self, share: Share) -> list[tuple[_RemoteWorker, Share]]:
        present = self._present
        return list(zip(present, share.split(len(present)), strict=True)) if present else []

    def _hand_out(self, whole: Share) -> None:
        dealt = self._deal(whole)
        shares = [share for _, share in dealt]
        for (worker, _), share in zip(dealt, self._queue.open(shares) if self._queue else shares, strict=True):
            worker.held.update(share.earlier)
            worker.shares.append(share)
            worker.running += 1
            worker.channel.send(messages.StartPhase(self._number, share, self._start + worker.clock.offset_ns))

    def _tell_all(self, order: messages.Order) -> None:
        for worker in self._present:
            worker.channel.send(order)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_PING_EVERY_S)
            for worker in self._present:
                worker.unanswered += 1
                if worker.unanswered > _MOST_UNANSWERED:
                    self._lose(worker, "fell silent")
                elif not worker.pings_wanted:
                    worker.channel.send(messages.Ping(monotonic_ns()))

    def _hear(self, worker: _RemoteWorker, report: messages.Report) -> None:
        worker.unanswered = 0
        match report:
            case messages.Records():
                self._take(worker, report)
                return
            case messages.SharedQuery(ticket=None):
                self._helpers[report.helper].tell(pickle.loads(report.pickled))
            case messages.SharedQuery(ticket=int(ticket)):
                self._answering.add(task := asyncio.create_task(self._answer(worker, ticket, report)))
                task.add_done_callback(self._answering.discard)
            case messages.DrawWork() if self._queue:
                worker.held.update(positions := self._queue.draw(report.wanted))
                worker.channel.send(messages.SharedValue(report.ticket, pickle.dumps(positions)))
                return
            case messages.Pong():
                worker.clock.add(
                    report.coordinator_ns, report.monotonic_ns, monotonic_ns(), report.wall_ns - time.time_ns()
                )
                worker.pings_wanted = max(0, worker.pings_wanted - 1)
                if worker.pings_wanted:
                    worker.channel.send(messages.Ping(monotonic_ns()))
            case messages.WorkerReady():
                worker.notice_ns = report.notice_ns
            case messages.Done():
                worker.running -= 1
            case messages.GaveUp():
                self.stop(report.reason)
            case messages.Bye():
                self.clock_steps = max(self.clock_steps, report.clock_steps)
                worker.present = False
                worker.channel.abort()
        self._changed.set()

    def _take(self, worker: _RemoteWorker, report: messages.Records) -> None:
        had_enough, worker.reported_ns = self.enough, report.at_ns - worker.clock.offset_ns
        for record in report.sent:
            worker.in_flight[record.request_id] = record
            self._note_begun(worker, record)
            self.sent(record)
        for record in report.ended:
            if worker.in_flight.pop(record.request_id, None) is None:
                self._note_begun(worker, record)
            self.ended(record)
        self.tally.episodes += report.episodes
        if self.enough and not had_enough:
            self._tell_all(messages.Enough())

    def _note_begun(self, worker: _RemoteWorker, record: RequestRecord) -> None:
        assert self._phase
        episodes, begun = self._phase.episodes, self._begun
        position = record.episode if isinstance(episodes, range) else bisect.bisect_left(episodes, record.episode)
        if position >= len(begun):
            begun += bytes(position + 1 - len(begun))
        begun[position] = 1
        worker.held.discard(position)

    async def _answer(self, worker: _RemoteWorker, ticket: int, asked: messages.SharedQuery) -> None:
        answer = await self._helpers[asked.helper].ask(pickle.loads(asked.pickled))
        worker.channel.send(messages.SharedValue(ticket, pickle.dumps(answer)))

    def _lose(self, worker: _RemoteWorker, how: str) -> None:
        if not worker.present:
            return
        worker.present = False
        worker.channel.abort()
        self._changed.set()
        phase, now_ns = self._phase, max(0, monotonic_ns() - self._start)
        measuring = phase is not None and not phase.warmup
        worker.loss = Loss(how, (phase.start_ns + now_ns) / 1e9 if phase and measuring else None)
        if phase:
            for record in worker.in_flight.values():
                record.status, record.error = "cancelled", "worker_lost"
                record.ended_ns = worker.reported_ns - self._start + phase.start_ns
                self.ended(record)
        if not self._present:
            self.stop("worker_lost")
        elif phase and worker.running and self.stopped is None:
            self._hand_on(worker, phase, now_ns)

    def _hand_on(self, lost: _RemoteWorker, phase: Phase, now_ns: int) -> None:
        if isinstance(load := phase.schedule.load, Arrivals):
            first = int(np.searchsorted(load.due_ns, now_ns - _TOO_LATE_NS))
            for share in lost.shares:
                self._hand_out(share.rest(bytes(self._begun), first, now_ns))
        elif self._queue:
            self._queue.take_back(lost.held)
            for share in lost.shares:
                self._hand_out(msgspec.structs.replace(share, earlier=[], from_ns=now_ns))


def _describe(worker: _RemoteWorker) -> WorkerInfo:
    clock = worker.clock
    return WorkerInfo(
        node=worker.launched.node, wall_ahead_ns=clock.wall_ahead_ns, clock_error_ns=clock.error_ns, loss=worker.loss
    )
