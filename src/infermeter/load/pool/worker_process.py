"""A worker process. It does as the coordinator says over one socket, and ends when that closes."""

import asyncio
import gc
import itertools
import os
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import msgspec
import uvloop

from infermeter.errors import InfermeterError, reason
from infermeter.load import local
from infermeter.load.driver import Driver
from infermeter.load.pool import messages
from infermeter.load.pool.assignment import Assignment
from infermeter.load.pool.channel import MessageChannel, receive_blocking, send_blocking
from infermeter.load.pool.processes import loopback_scope
from infermeter.load.pool.work_queue import WorkerQueue
from infermeter.load.schedule import Arrivals
from infermeter.model.episode import Helper
from infermeter.model.manifest import StopReason
from infermeter.model.records import RequestRecord

# Silence is counted in steps, so that a worker which was itself held up does not blame the coordinator.
_STEPS_OF_PATIENCE = 20


class WorkerProcess:
    def __init__(self, number: int) -> None:
        self._number = number
        self.enough = False
        # Since the last report. A record goes on changing, so it is encoded at once.
        self._sent: list[Any] = []
        self._ended: list[Any] = []
        self._episodes = 0
        self._report: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        # Steps since the coordinator last spoke, once it has. It pings from then on.
        self._silence: int | None = None
        self._tickets = itertools.count()
        self._awaited: dict[int, asyncio.Future[bytes]] = {}

    def take(self, packed: bytearray) -> None:
        self._assignment = Assignment.unpack(packed, lambda helper: _Relay(self, helper))
        self._endpoints = [target.reach() for target in self._assignment.targets]

    async def serve(self, sock: socket.socket) -> None:
        asyncio.get_running_loop().set_exception_handler(lambda _, context: _crash(context.get("exception")))
        self._driver = Driver(self._endpoints, self._assignment.options, self, worker=self._number)
        self._channel = MessageChannel(messages.Order, self._obey, lambda: os._exit(0))
        await self._channel.attach(sock)
        await (self._end_if_cut_off(self._assignment.patience_s) if self._assignment.patience_s else asyncio.Future())

    async def _end_if_cut_off(self, patience_s: float) -> None:
        while (self._silence or 0) < _STEPS_OF_PATIENCE:
            await asyncio.sleep(patience_s / _STEPS_OF_PATIENCE)
            self._silence = None if self._silence is None else self._silence + 1
        os._exit(1)  # The others have taken over its share, so to go on would double the load.

    def sent(self, record: RequestRecord) -> None:
        self._sent.append(msgspec.Raw(msgspec.msgpack.encode(record)))
        self._report_soon()

    def ended(self, record: RequestRecord) -> None:
        self._ended.append(msgspec.Raw(msgspec.msgpack.encode(record)))
        self._report_soon()

    def episode_ended(self) -> None:
        self._episodes += 1
        self._report_soon()

    def stop(self, reason: StopReason) -> None:
        self._channel.send(messages.GaveUp(reason))

    def tell(self, helper: int, message: object, ticket: int | None = None) -> None:
        self._report_now()  # What a helper stores may name a request, so the coordinator must know of that.
        self._channel.send(messages.SharedQuery(helper, ticket, pickle.dumps(message)))

    async def ask(self, helper: int, message: object) -> Any:
        return await self._answer_to(partial(self.tell, helper, message))

    async def _draw(self, wanted: int) -> Any:
        return await self._answer_to(lambda ticket: self._channel.send(messages.DrawWork(ticket, wanted)))

    async def _answer_to(self, asking: Callable[[int], None]) -> Any:
        ticket = next(self._tickets)
        answer = self._awaited[ticket] = asyncio.get_running_loop().create_future()
        asking(ticket)
        try:
            return pickle.loads(await answer)
        finally:
            del self._awaited[ticket]

    def _obey(self, order: messages.Order) -> None:
        self._silence = 0
        match order:
            case messages.Ping():
                self._channel.send(messages.Pong(order.coordinator_ns, time.monotonic_ns(), time.time_ns()))
            case messages.Prepare():
                self._start(self._prepare(order))
            case messages.StartPhase():
                self._start(self._run(order))
            case messages.Enough():
                self.enough = True
            case messages.SharedValue() if (answer := self._awaited.get(order.ticket)) and not answer.done():
                answer.set_result(order.pickled)
            case messages.Stop():
                self._start(self._leave(set(self._tasks)))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.result())

    async def _prepare(self, order: messages.Prepare) -> None:
        self._channel.send(
            messages.WorkerReady(await self._driver.prepare(self._assignment.phases[order.phase], order.share))
        )

    async def _run(self, order: messages.StartPhase) -> None:
        phase = self._assignment.phases[order.phase]
        run = partial(self._driver.run, phase, start=order.start_ns)
        if isinstance(phase.schedule.load, Arrivals):
            await run(order.share)
        else:
            await WorkerQueue(order.share, phase.schedule.count, order.start_ns, run).play(self._draw)
        self._report_now()
        self._channel.send(messages.Done())

    async def _leave(self, tasks: set[asyncio.Task[None]]) -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._report_now()
        self._channel.send(messages.Bye(self._driver.clock_steps))
        self._channel.close()

    def _report_soon(self) -> None:
        if not self._report:
            self._report = asyncio.get_running_loop().call_later(self._assignment.report_every_s, self._report_now)

    def _report_now(self) -> None:
        if self._report:
            self._report.cancel()
            self._channel.send(messages.Records(self._sent, self._ended, self._episodes, time.monotonic_ns()))
            self._sent, self._ended, self._episodes, self._report = [], [], 0, None


class _Relay(Helper):
    """Stands in for a helper in the coordinator's process."""

    def __init__(self, worker: WorkerProcess, helper: int) -> None:
        self._worker, self._helper = worker, helper

    def tell(self, message: Any) -> None:
        self._worker.tell(self._helper, message)

    async def ask(self, message: Any) -> Any:
        return await self._worker.ask(self._helper, message)


def _crash(error: BaseException | None) -> None:
    """To go on could leave the figures quietly wrong. The coordinator reports the loss."""
    traceback.print_exception(error)
    os._exit(1)


def main(descriptor: int, number: int) -> None:
    gc.disable()
    sock, worker, problem = socket.socket(fileno=descriptor), WorkerProcess(number), None
    sock.setblocking(True)
    most_connections = local.raise_file_limit()
    local.grow_descriptor_table()
    try:
        packed = receive_blocking(sock)
        try:
            worker.take(packed)
        except (InfermeterError, ImportError, AttributeError, pickle.PickleError) as error:
            problem = reason(error)
        del packed
        send_blocking(sock, msgspec.msgpack.encode(messages.Hello(loopback_scope(), most_connections, problem)))
    except ConnectionError:
        return
    if not problem:
        uvloop.run(worker.serve(sock))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
