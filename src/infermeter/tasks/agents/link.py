"""The timing loop's end of the pipes to the host. Two threads do the reading and writing."""

import asyncio
import contextlib
import queue
import subprocess
import threading
from collections.abc import Iterator
from typing import IO, NamedTuple

import msgspec

from infermeter.children import child, kill_group, python
from infermeter.model.episode import Helper, Request
from infermeter.tasks.agents.messages import Failed, FromHost, HostSetup, Next, Replied, ToHost

_START_WITHIN_S = 300.0
_END_WITHIN_S = 65.0
# For the worlds of the episodes that were cut off to close.
_GRACE_AFTER_A_KILL_S = 3


class Asked(NamedTuple):
    """An early request, which stays in the run's own process to be timed again."""

    request_id: str
    request: Request


class Link(Helper):
    def __init__(self) -> None:
        self._outbox: queue.SimpleQueue[HostSetup | ToHost | None] = queue.SimpleQueue()
        self._waiting: dict[int, asyncio.Future[Next]] = {}
        self._ready, self._closing = threading.Event(), False
        # Why the host is gone. Episodes then wait for the run to be stopped.
        self.failure: str | None = None
        self.asked: dict[str, Request] = {}

    @contextlib.contextmanager
    def running(self, setup: HostSetup) -> Iterator[None]:
        with child(python("infermeter.tasks.agents.host"), "the tools", grace_s=_GRACE_AFTER_A_KILL_S) as host:
            writer = threading.Thread(target=self._write, args=(host.stdin,), daemon=True)
            reader = threading.Thread(target=self._read, args=(host,), daemon=True)
            self._outbox.put(setup)
            writer.start()
            reader.start()
            try:
                if not self._ready.wait(_START_WITHIN_S):
                    self.failure = f"The tools did not start within {_START_WITHIN_S:g} s."
                yield
            finally:
                self._closing = True
                self._outbox.put(None)
                reader.join(_END_WITHIN_S)
                kill_group(host.pid)  # Whatever its tools started goes with it.
                writer.join()

    def tell(self, message: ToHost | Asked) -> None:
        if isinstance(message, Asked):
            self.asked[message.request_id] = message.request
        else:
            self._outbox.put(message)

    async def ask(self, message: Replied) -> Next:
        answer: asyncio.Future[Next] = asyncio.get_running_loop().create_future()
        self._waiting[message.key] = answer
        self._outbox.put(message)
        try:
            return await answer
        finally:
            del self._waiting[message.key]

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(BrokenPipeError), pipe:
            while order := self._outbox.get():
                pipe.write(msgspec.json.encode(order) + b"\n")
                pipe.flush()

    def _read(self, host: "subprocess.Popen[bytes]") -> None:
        assert host.stdout
        decode = msgspec.json.Decoder(FromHost).decode
        while (line := host.stdout.readline()).endswith(b"\n"):
            message = decode(line)
            if isinstance(message, Failed):
                self.failure = f"The tools stopped: {message.why.rstrip('.')}."
            elif isinstance(message, Next) and (answer := self._waiting.get(message.key)):
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    answer.get_loop().call_soon_threadsafe(_settle, answer, message)
            self._ready.set()
        if not self._closing:
            self.failure = self.failure or f"The process that runs the tools ended, with status {host.wait()}."
        self._ready.set()


def _settle(answer: asyncio.Future[Next], message: Next) -> None:
    if not answer.done():
        answer.set_result(message)
