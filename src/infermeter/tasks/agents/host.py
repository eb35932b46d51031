"""The process in which the tools run. It ends when its input does."""

import contextlib
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

import msgspec

from infermeter.errors import InfermeterError, reason
from infermeter.redaction import Scrubber
from infermeter.store.lines import LineWriter
from infermeter.tasks.agents import journal
from infermeter.tasks.agents.catalog import find_suite
from infermeter.tasks.agents.episode_thread import EpisodeThread, HostContext
from infermeter.tasks.agents.messages import Failed, FromHost, HostSetup, Open, Ready, Replied, ToHost

# After the load: for the checks of the last episodes, and for the worlds of those that were cut off to close.
_CHECKS_WITHIN_S = 60.0
_CLOSING_WITHIN_S = 2.0


class Host:
    def __init__(self, orders: IO[bytes], answers: IO[bytes]) -> None:
        self._orders, self._answers, self._lock = orders, answers, threading.Lock()
        self._episodes: dict[int, EpisodeThread] = {}

    def serve(self) -> None:
        try:
            context = self._context(msgspec.json.decode(self._orders.readline(), type=HostSetup))
            self._tell(Ready())
            decode = msgspec.json.Decoder(ToHost).decode
            while (line := self._orders.readline()).endswith(b"\n"):
                self._obey(context, decode(line))
        except (InfermeterError, OSError, RuntimeError) as error:  # The last is for a thread too many.
            self._fail(reason(error))
        self._wind_up()

    def _context(self, setup: HostSetup) -> HostContext:
        suite = find_suite(setup.task)
        write = partial(self._write, journal.writer(Path(setup.journal), suite))
        return HostContext(suite, setup, Scrubber(setup.secrets), write, self._tell)

    def _obey(self, context: HostContext, order: ToHost) -> None:
        if isinstance(order, Open):
            forget = partial(self._episodes.pop, order.key)
            case = context.setup.cases[order.position]
            opened = self._episodes[order.key] = EpisodeThread(context, order.key, case, forget)
            opened.thread.start()
        elif episode := self._episodes.get(order.key):
            episode.replied(order) if isinstance(order, Replied) else episode.time_up(order.request_id)

    def _wind_up(self) -> None:
        now, left = time.monotonic(), list(self._episodes.values())
        deadlines = [now + (_CHECKS_WITHIN_S if episode.abandon() else _CLOSING_WITHIN_S) for episode in left]
        for episode, deadline in zip(left, deadlines, strict=True):
            episode.thread.join(max(0, deadline - time.monotonic()))

    def _write(self, writer: LineWriter, entry: journal.Entry) -> None:
        try:
            writer.write(entry)
        except OSError as error:
            self._fail(f"cannot write episodes.jsonl: {reason(error)}")

    def _tell(self, message: FromHost) -> None:
        line = msgspec.json.encode(message) + b"\n"
        with self._lock, contextlib.suppress(BrokenPipeError):
            self._answers.write(line)
            self._answers.flush()

    def _fail(self, why: str) -> NoReturn:
        self._tell(Failed(why))
        os._exit(1)


def main() -> None:
    """A user's tool may print, or read its input, so the pipes are moved out of its way."""
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Host(orders, answers).serve()
    sys.stdout.flush()
    os._exit(0)  # A tool that hangs would keep an ordinary exit waiting.


if __name__ == "__main__":
    main()
