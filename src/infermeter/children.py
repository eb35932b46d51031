"""Child processes that end with this one, however it ends, and threads that end with a block."""

import contextlib
import io
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from infermeter.errors import InfermeterError, reason

# `read` returns when the pipe closes. A thread in the child could not do this: a hung grader may hold the interpreter.
_WATCH = 'read _; [ "$1" = 0 ] || sleep "$1"; kill -s KILL -- "-$0" "$0"'


@contextlib.contextmanager
def ending_with_us(leader: int, grace_s: int = 0) -> Iterator[None]:
    """Kills a child's whole process group on leaving, or `grace_s` after this process is killed."""
    with contextlib.ExitStack() as stack:
        stack.callback(kill_group, leader)
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, str(leader), str(grace_s)],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={"PATH": os.defpath},
            start_new_session=True,
        )  # fmt: skip
        stack.enter_context(watcher)
        stack.callback(watcher.kill)
        yield


def python(target: str | Path) -> list[str]:
    """The command that runs a module of ours, or a file that needs none of them."""
    return [sys.executable, "-P", *([str(target)] if isinstance(target, Path) else ["-m", target])]


@contextlib.contextmanager
def child(
    command: Sequence[str], name: str, *, grace_s: int = 0, keeps_terminal: bool = False, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """It has a process group of its own, so that Ctrl-C reaches only us, and we stop it in good order.

    Only if it `keeps_terminal` does it stay in our session, where sudo finds the login of `sudo -v`.
    """
    apart = {"process_group": 0} if keeps_terminal else {"start_new_session": True}
    pipes: Mapping[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        try:
            process = subprocess.Popen(command, **{**apart, **pipes, **options})
            stack.push(lambda *_: _close(process))
            stack.enter_context(ending_with_us(process.pid, grace_s))
        except OSError as error:
            raise InfermeterError(f"Cannot start {name}: {reason(error)}.") from None
        yield process


@contextlib.contextmanager
def tree(command: Sequence[str], name: str, *, grace_s: int = 0, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """As `child`, for a user's command, whose descendants may leave its process group and its session.

    All of them end when the command does, on leaving, and when this process is killed: they get SIGTERM, and SIGKILL
    after `grace_s`. Only Linux lets us find one that has left the group and lost its parent too.

    The process given is the command's keeper, with the command's streams. It ends last, with the command's status.
    To end the tree early, call its `terminate`, never its `kill`.
    """
    pipes: Mapping[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        try:
            ours, theirs = socket.socketpair()
            stack.enter_context(ours)
            with theirs:
                keeper = [*python(Path(__file__).with_name("keeper.py")), str(theirs.fileno()), str(grace_s)]
                process = subprocess.Popen(
                    [*keeper, *command], start_new_session=True, pass_fds=[theirs.fileno()], **{**pipes, **options}
                )
            stack.push(lambda *_: _close(process))
            stack.callback(process.terminate)
            if not (said := ours.recv(1024).decode().strip()).isdigit():
                raise OSError(said or "its keeper ended at once")
            stack.enter_context(ending_with_us(int(said), grace_s + 1))  # In case the keeper is killed too.
        except (OSError, ValueError) as error:
            raise InfermeterError(f"Cannot start {name}: {reason(error)}.") from None
        stack.callback(process.wait)
        stack.callback(process.terminate)
        yield process


def first_line(
    output: IO[bytes] | io.RawIOBase | None, within_s: float = 60, interrupted: Callable[[], bool] = lambda: False
) -> str:
    """With which a child says that it is ready. Nothing if it ended or stayed silent."""
    assert output
    deadline, ready = time.monotonic() + within_s, select.poll()
    ready.register(output, select.POLLIN)
    while time.monotonic() < deadline and not interrupted():
        if ready.poll(100):
            return output.readline().decode(errors="replace").strip()
    return ""


def last_words(errors: bytes) -> str:
    """The last line of a child's error output, which is where Python names the cause."""
    return errors.decode(errors="replace").strip().rpartition("\n")[2][:300]


def _close(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError), process:  # What was still to be written to it is lost.
        pass


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


@contextlib.contextmanager
def threads(name: str, *works: Callable[[threading.Event], None]) -> Iterator[None]:
    """Each runs beside the block, and is awaited after it. Its event is set when the block has ended."""
    ended = threading.Event()
    started = [threading.Thread(target=work, args=(ended,), name=f"infermeter-{name}", daemon=True) for work in works]
    for thread in started:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for thread in started:
            thread.join()
