"""Serves a run's figures so far for Prometheus, from a child process, so that no scrape holds the interpreter.

The timing loop only puts each record in a queue, and the thread that shows progress passes them on.
"""

import contextlib
import socket
from collections import deque
from collections.abc import Callable, Iterator

import msgspec

from infermeter.children import child, first_line, python
from infermeter.errors import InfermeterError
from infermeter.load.pool import channel
from infermeter.load.scheduler import Observer
from infermeter.load.tally import Tally
from infermeter.model.manifest import Manifest
from infermeter.model.records import RequestRecord
from infermeter.spec.groups.observe import Listener

_PATIENCE_S = 30


class LiveFigures:
    def __init__(self, sock: socket.socket, say: Callable[[str], None]) -> None:
        self._sock: socket.socket | None = sock
        self._ended, self._say = deque[RequestRecord](), say

    def observing(self, other: Observer | None) -> Observer:
        def observer(record: RequestRecord) -> bool:
            self._ended.append(record)
            return bool(other and other(record))

        return observer

    def update(self, tally: Tally) -> None:
        ended = [self._ended.popleft() for _ in range(len(self._ended))]
        try:
            if self._sock:
                channel.send_blocking(self._sock, msgspec.msgpack.encode((tally.in_flight, tally.warmup, ended)))
        except OSError:
            self._sock = None
            self._say("The live figures have stopped. The run goes on.")


@contextlib.contextmanager
def serving(at: Listener, manifest: Manifest, say: Callable[[str], None]) -> Iterator[LiveFigures]:
    ours, theirs = socket.socketpair()
    about = {"run_id": manifest.run_id, "model": manifest.server.model, "api": manifest.server.api}
    with ours, theirs, child(python(f"{__name__}_process"), "the live figures", stdin=theirs) as process:
        theirs.close()
        ours.settimeout(_PATIENCE_S)
        channel.send_blocking(ours, msgspec.msgpack.encode((at.host, at.port, about)))
        if not (said := first_line(process.stdout)).startswith("http://"):
            raise InfermeterError(said or "The process for --prometheus did not start.")
        say(f"Live figures are at {said}metrics")
        yield LiveFigures(ours, say)
