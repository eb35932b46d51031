"""The truth server, against which a client's times are checked."""

import contextlib
import os
import subprocess
from collections.abc import Sequence
from typing import Self

import msgspec

from infermeter.children import child, first_line, kill_group, last_words, python
from infermeter.errors import InfermeterError
from infermeter.servers import truth_process


class TrueReply(msgspec.Struct):
    """Instants are wall-clock time, and `None` if the client left first.

    A token went out between its instant and the end of its write.
    """

    request_id: str
    tokens: int
    arrived_ns: int
    first_ns: int | None
    first_write_ns: int
    last_ns: int | None
    last_write_ns: int


class Truth(msgspec.Struct):
    replies: list[TrueReply]
    tokens: int
    # The time by which it fell behind its beat, and the longest single delay.
    lost_s: float
    longest_pause_ms: float
    # Times that it could not accept a connection, and requests that the kernel did not stamp.
    refusals: int
    read_stamps: int
    cpu_s: float


class TruthServer:
    """Serves on 127.0.0.1 while it is entered, on that core if one is given. It never outlives this process.

    `command` starts another program that serves and logs in the same way.
    """

    def __init__(self, core: int | None = None, command: Sequence[str] = ()) -> None:
        self._core, self._command = core, command or python(truth_process.__name__)
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._process = process = self._cleanup.enter_context(
            child(self._command, "the truth server", stderr=subprocess.PIPE)
        )
        if not (port := first_line(process.stdout)):
            with self._cleanup:
                kill_group(process.pid)
                raise self._failure(process.communicate()[1])
        if self._core is not None:
            os.sched_setaffinity(process.pid, {self._core})
        self.url = f"http://127.0.0.1:{int(port)}"
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def stop(self) -> Truth:
        log, complaints = self._process.communicate(b"\n")
        if self._process.returncode:
            raise self._failure(complaints)
        return msgspec.json.decode(log, type=Truth)

    def _failure(self, complaints: bytes) -> InfermeterError:
        cause = last_words(complaints) or f"exit status {self._process.returncode}"
        return InfermeterError(f"The truth server stopped: {cause}.")
