"""Runs model-written programs under bubblewrap: no network, none of the user's files, and tight limits."""

import contextlib
import importlib.util
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from infermeter.children import child, kill_group, last_words
from infermeter.errors import InfermeterError
from infermeter.tasks.grading.seccomp import no_new_processes

PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
MOST_OUTPUT_BYTES = 32 * 2**20
_SCRATCH_BYTES = 64 * 2**20
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "OPENBLAS_NUM_THREADS": "1"}
_STARTED = b"started\n"


@dataclass(frozen=True)
class SandboxLimits:
    cpu_s: int = 6
    memory_bytes: int = 2 * 2**30
    # Compilers need processes of their own. Each then has the limits to itself.
    processes: bool = False

    @property
    def wall_s(self) -> float:
        """For a program that sleeps. It is wide, so that a busy machine fails no right answer."""
        return 3 * self.cpu_s + 1


@dataclass(frozen=True)
class Exited:
    status: int
    timed_out: bool
    stdout: bytes
    stderr: bytes


class SandboxError(InfermeterError):
    """The sandbox itself failed, which says nothing about the program."""


@dataclass(frozen=True)
class Sandbox:
    # The path of bubblewrap. None runs programs with the limits alone.
    bwrap: str | None

    @classmethod
    def find(cls, *, unsafe: bool = False) -> Self:
        """A sandbox that was seen to work. If there is none, only `unsafe` lets programs run."""
        problem = "bubblewrap is not installed"
        if bwrap := shutil.which("bwrap"):
            try:
                trial = cls(bwrap).run([PYTHON, "-I", "-S", "-c", "import json"])
                if trial.status == 0:
                    return cls(bwrap)
                problem = f"Python does not start in it: {last_words(trial.stderr)}"
            except SandboxError as error:
                problem = str(error)
        if unsafe:
            return cls(None)
        raise InfermeterError(
            f"This task runs model-written code, and there is no working sandbox ({problem}). Install bubblewrap 0.7 "
            "or newer (apt install bubblewrap) and allow user namespaces. On a machine that you can afford to lose, "
            "--unsafe-no-sandbox runs the code with your own rights."
        )

    def run(
        self,
        command: Sequence[str],
        *,
        files: Mapping[str, str] | None = None,
        stdin: str = "",
        limits: SandboxLimits = SandboxLimits(),
    ) -> Exited:
        """Run a command in an empty folder that holds `files`."""
        with contextlib.ExitStack() as stack:

            def holding(content: bytes) -> IO[bytes]:
                file = stack.enter_context(tempfile.TemporaryFile())
                file.write(content)
                file.seek(0)
                return file

            # Output goes to files, so the limit on file size bounds it.
            streams = [holding(stdin.encode(errors="replace")), holding(b""), holding(b"")]
            contents = {name: text.encode(errors="replace") for name, text in (files or {}).items()}
            folder, passed, wrapper = None, [], []
            if self.bwrap:
                wrapper = [self.bwrap, *_isolation()]
                for name, content in contents.items():
                    passed.append(holding(content).fileno())
                    wrapper += ["--file", str(passed[-1]), f"/tmp/{name}"]
                if not limits.processes and (rules := no_new_processes()):
                    passed.append(holding(rules).fileno())
                    wrapper += ["--seccomp", str(passed[-1])]
            else:
                folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
                for name, content in contents.items():
                    Path(folder, name).write_bytes(content)
            return _finish([*wrapper, *_limited(limits), *command], streams, passed, folder, limits)


def numpy_folder() -> str:
    """Where NumPy can be imported from. It is the one package that programs may use, as in the makers' runners."""
    module_spec = importlib.util.find_spec("numpy")
    assert module_spec and module_spec.origin
    return str(Path(module_spec.origin).parents[1])


def _isolation() -> list[str]:
    libraries = [str(Path(sys.base_prefix, name)) for name in ("lib", "lib64")]
    numpy = [str(Path(numpy_folder(), name)) for name in ("numpy", "numpy.libs")]
    words = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--proc", "/proc"]
    words += ["--dev", "/dev", "--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for path in (*_SYSTEM, *(p for p in (PYTHON, *libraries, *numpy) if not p.startswith("/usr/"))):
        words += ["--ro-bind-try", path, path]
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/"]


def _limited(limits: SandboxLimits) -> list[str]:
    """A shell sets the limits inside, and marks the output to show that the sandbox came up."""
    settings = [f"-t {limits.cpu_s}", f"-f {MOST_OUTPUT_BYTES // 512}", "-c 0", "-n 256"]
    if sys.platform != "darwin":  # It has no limit on address space.
        settings.append(f"-v {limits.memory_bytes // 1024}")
    script = " && ".join([*(f"ulimit {setting}" for setting in settings), "echo started", 'exec "$@"'])
    return ["/bin/sh", "-c", script, "sh"]


def _finish(
    command: list[str], streams: list[IO[bytes]], passed: list[int], folder: str | None, limits: SandboxLimits
) -> Exited:
    stdin, stdout, stderr = streams
    try:
        with child(
            command,
            command[0],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=passed,
            cwd=folder,
            env=_ENVIRONMENT,
        ) as process:
            # A `wait` with a timeout polls, which would add up to 50 ms to each test.
            timer = threading.Timer(limits.wall_s, kill_group, [process.pid])
            try:
                timer.start()
                status = process.wait()
            finally:
                timer.cancel()
    except InfermeterError as error:
        raise SandboxError(str(error).rstrip(".")) from None
    output, errors = (os.pread(file.fileno(), MOST_OUTPUT_BYTES, 0) for file in (stdout, stderr))
    if not output.startswith(_STARTED) and errors.startswith((b"bwrap:", b"sh:")):
        raise SandboxError(last_words(errors))
    timed_out = abs(status) % 128 in (signal.SIGKILL, signal.SIGXCPU)
    return Exited(status, timed_out, output.removeprefix(_STARTED), errors)
