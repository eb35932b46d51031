"""Starts worker processes on this host."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from infermeter.children import child, python


@dataclass(frozen=True)
class Launched:
    """A worker that waits for its assignment."""

    sock: socket.socket
    # Its Ray node's number, and how messages name it.
    node: int | None
    name: str


def loopback_scope() -> str:
    """The same for two processes only if `localhost` is the same for them."""
    with contextlib.suppress(OSError):
        return f"{socket.gethostname()} {os.stat('/proc/self/ns/net').st_ino}"  # noqa: PTH116
    return socket.gethostname()


@contextlib.contextmanager
def worker_process(number: int) -> Iterator[socket.socket]:
    ours, theirs = socket.socketpair()
    command = [*python("infermeter.load.pool.worker_process"), str(theirs.fileno()), str(number)]
    # NumPy would start a thread for each core, in each worker.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with (
        ours,
        theirs,
        child(command, f"worker {number}", stdout=subprocess.DEVNULL, pass_fds=[theirs.fileno()], env=environment),
    ):
        theirs.close()
        yield ours


@contextlib.contextmanager
def launch(workers: int) -> Iterator[list[Launched]]:
    with contextlib.ExitStack() as stack:
        yield [Launched(stack.enter_context(worker_process(n)), None, f"Worker {n}") for n in range(workers)]
