"""Runs a function over many inputs in forked workers, where a hang or a crash costs only its own input.

Forking, unlike spawning, neither runs the user's script again nor needs the function to be importable.
"""

import contextlib
import gc
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, TypeVar

import msgspec

from infermeter.children import ending_with_us
from infermeter.errors import reason
from infermeter.telemetry.system import usable_cores

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 32


@dataclass(frozen=True)
class NoResult:
    """Stands for a result that the function did not give."""

    why: str
    timed_out: bool = False


def in_parallel(
    function: Callable[[T], R],
    inputs: Sequence[T],
    returns: type[R],
    *,
    seconds_each: float | None = 60,
    on_progress: Callable[[int], None] = lambda done: None,
) -> Generator[tuple[int, R | NoResult], None, None]:
    """Each input's place and result, as they finish. Results travel as JSON of the type `returns`.

    `on_progress` is told how many have finished, at least twice a second.
    """
    decode = msgspec.json.Decoder(returns).decode
    waiting = iter(range(len(inputs)))
    busy: dict[Connection, _Worker] = {}

    def start_next(worker: "_Worker | None") -> None:
        if (index := next(waiting, None)) is not None:
            worker = worker or _Worker(lambda index: function(inputs[index]), others=list(busy))
            busy[worker.pipe] = worker
            worker.give(index, seconds_each)
        elif worker:
            worker.stop()

    try:
        for _ in range(min(usable_cores(), _MOST_WORKERS)):
            start_next(None)
        done = 0
        while busy:
            on_progress(done)
            ready = wait(list(busy), timeout=0.5)
            for worker in [w for w in busy.values() if w.pipe in ready or time.monotonic() > w.deadline]:
                index, result = worker.index, worker.take(decode)
                del busy[worker.pipe]
                start_next(None if worker.pipe.closed else worker)
                done += 1
                yield index, result
    finally:
        for worker in busy.values():
            worker.stop()


class _Worker:
    def __init__(self, work: Callable[[int], Any], others: list[Connection]) -> None:
        self.pipe, theirs = Pipe()
        self.index, self.deadline = 0, 0.0
        self._seconds: float | None = None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # About threads, which are idle by now.
            self._pid = os.fork()
        if not self._pid:
            _serve(work, theirs, [self.pipe, *others])
        theirs.close()
        self._cleanup = contextlib.ExitStack()
        self._cleanup.enter_context(ending_with_us(self._pid))

    def give(self, index: int, seconds: float | None) -> None:
        self.index, self._seconds = index, seconds
        self.deadline = time.monotonic() + (seconds or float("inf"))
        with contextlib.suppress(OSError):  # `take` reports a worker that has died.
            self.pipe.send_bytes(b"%d" % index)

    def take(self, decode: Callable[[bytes], R]) -> R | NoResult:
        if not self.pipe.poll():
            self.stop()
            return NoResult(f"no result within {self._seconds:g} s", timed_out=True)
        try:
            message = self.pipe.recv_bytes()
        except (EOFError, OSError):
            self.stop()
            return NoResult("the grading process died")
        return decode(message[1:]) if message.startswith(b"+") else NoResult(message[1:].decode())

    def stop(self) -> None:
        if not self.pipe.closed:
            self.pipe.close()
            self._cleanup.close()
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)


def _serve(work: Callable[[int], Any], pipe: Connection, parents: list[Connection]) -> NoReturn:
    try:
        os.setsid()  # Whatever a grader starts then ends with it.
        gc.freeze()  # The parent's garbage is not ours to finalise: that may wait for a thread, or delete a file.
        for end in parents:
            end.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(2, 1)  # A grader's prints must not land in the output of --json.
        sys.stdout = sys.stderr
        while True:
            index = int(pipe.recv_bytes())
            try:
                message = b"+" + msgspec.json.encode(work(index))
            except (Exception, SystemExit) as error:
                message = f"-{type(error).__name__}: {reason(error)}".encode(errors="replace")
            pipe.send_bytes(message)
    finally:
        os._exit(0)
