"""Runs a user's command to its end, within limits of time and output."""

import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from infermeter import children
from infermeter.agents.function import ANSWER_FOLLOWS
from infermeter.errors import InfermeterError, reason
from infermeter.redaction import REDACTED
from infermeter.spec import shell_command

CutReason = Literal["time_limit", "flooded", "stopped"]

MOST_OUTPUT_BYTES, _MOST_ERROR_BYTES = 8 << 20, 64 << 20
_KEPT_ERROR_BYTES, _LAST_LINES, _LAST_CHARACTERS = 16384, 12, 2000
_BUILT_IN = {
    ".", "case", "cd", "command", "echo", "eval", "exit", "export", "false", "for", "if", "printf", "read", "set",
    "source", "test", "trap", "true", "ulimit", "umask", "unset", "until", "while",
}  # fmt: skip


def checked(command: str, flag: str, *, may_be_function: bool = False) -> list[str]:
    """The words that run it. Raises if it plainly cannot run."""
    if REDACTED in command:
        raise InfermeterError(f"Give {flag} again, with its secret in place of {REDACTED}: secrets are never stored.")
    if may_be_function and (function := shell_command.function_of(command)):
        if not Path(function[0]).is_file():
            raise InfermeterError(f"Cannot find {function[0]}, the file of {flag}.")
        return [*children.python(Path(__file__).with_name("function.py")), *function]
    program = shell_command.program_of(command)
    # A relative path is within the episode's folder, and a variable that is set first may be the PATH.
    is_known = program and program not in _BUILT_IN and ("/" not in program or program[0] == "/")
    if program and is_known and "PATH=" not in command and not shutil.which(program):
        here = Path(program).is_file()
        hint = f" It is not executable: name its interpreter too, as in 'python {program}'." if here else ""
        raise InfermeterError(f"Cannot run '{program}', the program of {flag}.{hint or ' It is not on the PATH.'}")
    return ["/bin/sh", "-c", command]


class ProgramEnd(NamedTuple):
    status: int
    # Why we ended it, if we did.
    cut: CutReason | None
    output: str
    last_errors: str
    at_ns: int

    @property
    def how(self) -> str:
        if self.status >= 0:
            return f"exit status {self.status}"
        return signal.strsignal(-self.status) or f"signal {-self.status}"


class Program:
    """`run` blocks. Any other thread may `stop` it."""

    def __init__(
        self, words: Sequence[str], folder: Path, variables: Mapping[str, str], *, urgent: bool = True
    ) -> None:
        self._words, self._folder, self._variables = words, folder, variables
        if not urgent and (nice := shutil.which("nice", path=os.defpath)):
            self._words = [nice, *words]
        self._process: subprocess.Popen[bytes] | None = None
        self._cut: CutReason | None = None

    def stop(self) -> None:
        self._end("stopped")

    def _end(self, why: CutReason) -> None:
        self._cut = self._cut or why
        if self._process:
            self._process.terminate()

    def run(self, given: str, timeout_s: float) -> ProgramEnd:
        """Raises `InfermeterError` if it cannot be started."""
        try:
            with tempfile.TemporaryFile() as stdin:
                stdin.write(given.encode(errors="replace"))
                stdin.seek(0)
                options = {"stdin": stdin, "stderr": subprocess.PIPE, "cwd": self._folder, "env": self._variables}
                with children.tree(self._words, "the command", grace_s=0, **options) as self._process:
                    if self._cut:
                        self.stop()
                    output, errors = self._read(self._process, time.monotonic() + timeout_s)
                    status, at_ns = self._process.wait(), time.monotonic_ns()
        except OSError as error:
            raise InfermeterError(f"Cannot start the command: {reason(error)}.") from None
        answer = output.rpartition(ANSWER_FOLLOWS)[2].decode(errors="replace").strip()
        return ProgramEnd(status, self._cut, answer, last_lines(errors.decode(errors="replace")), at_ns)

    def _read(self, process: "subprocess.Popen[bytes]", deadline: float) -> tuple[bytearray, bytearray]:
        """Until the whole tree has ended, since its keeper holds the pipes."""
        assert process.stdout and process.stderr
        output, errors, error_bytes = bytearray(), bytearray(), 0
        with selectors.PollSelector() if sys.platform == "linux" else selectors.DefaultSelector() as pipes:
            pipes.register(process.stdout, selectors.EVENT_READ, output)
            pipes.register(process.stderr, selectors.EVENT_READ, errors)
            while pipes.get_map():
                for key, _ in pipes.select(1 if self._cut else min(3600, max(0, deadline - time.monotonic()))):
                    if not (data := os.read(key.fd, 1 << 16)):
                        pipes.unregister(key.fileobj)
                    elif len(key.data) <= MOST_OUTPUT_BYTES:
                        key.data.extend(data)
                        error_bytes += len(data) * (key.data is errors)
                del errors[:-_KEPT_ERROR_BYTES]
                if not self._cut and (len(output) > MOST_OUTPUT_BYTES or error_bytes > _MOST_ERROR_BYTES):
                    self._end("flooded")
                elif not self._cut and time.monotonic() >= deadline:
                    self._end("time_limit")
                elif self._cut and process.poll() is not None:
                    break  # What escaped from the tree may hold the pipes for ever.
        return output, errors


def last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-_LAST_LINES:])[-_LAST_CHARACTERS:]
