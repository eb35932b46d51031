"""A server that `--serve` starts, or that `--wait` waits for."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

from infermeter.children import tree
from infermeter.errors import InfermeterError
from infermeter.load import local
from infermeter.load.round import Round
from infermeter.model.episode import Request
from infermeter.model.manifest import ColdStart, StopReason
from infermeter.render.text import number, span
from infermeter.servers import loopback
from infermeter.servers.launch_log import LaunchLog
from infermeter.spec.launch import PORT
from infermeter.spec.parts import ClientOptions
from infermeter.wire.contact import Contact, NotReadyError
from infermeter.wire.discovery import Server, look_at
from infermeter.wire.url import ServerUrl

LOG = "server.log"
# A first start may download the weights and compile kernels.
USUAL_WAIT_S = 1800.0
_GRACE_S = 15
_SAY_EVERY_S = 30.0
# It is asked at this share of the time so far, within these bounds.
_ASK_SHARE, _ASK_SOONEST_S, _ASK_LATEST_S = 0.01, 0.02, 1.0
# The fewest tokens that every API allows.
_GREETING = Request("Say hello.", max_tokens=16)
_BATCH = Request("A greeting", batch=["Hello."])
# Any other failure with a status under 500 shows a server that is up, and only has nothing to say to the greeting.
_NOT_YET = ("http_408", "http_425", "http_429", "server_error", "cut_off", "timeout")
_Options = TypeVar("_Options", bound=ClientOptions)


class ServerEndedError(InfermeterError):
    """It had been ready."""


class Launch:
    """Once entered, the server has answered a request. On leaving, all that its command started is ended."""

    def __init__(self, spec: ClientOptions, say: Callable[[str], None], log_path: Path | None = None) -> None:
        self._spec, self._say, self._log_path = spec, say, log_path
        self._cleanup = contextlib.ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._log: LaunchLog | None = None
        self.command = spec.serve and str(spec.serve)
        self.cold_start: ColdStart | None = None
        self.has_failed = False
        # Those that the workload's rows ask for. None is the run's.
        self.models: Sequence[str | None] = (None,)
        spec.refuse_redacted()
        if spec.serve and spec.serve.names:
            name = spec.serve.names[0]
            raise InfermeterError(f"--serve has {{{name}}}. Give capacity or sweep its values: --grid {name}=A,B.")
        slot, urls = f"{{{PORT}}}", spec.url or (f"http://127.0.0.1:{{{PORT}}}",)
        self._port = _free_port() if any(slot in url for url in urls) else ServerUrl.parse(urls[0]).port
        self.urls = tuple(url.replace(slot, str(self._port)) for url in urls)

    def running(self, spec: _Options) -> _Options:
        """As if someone else had started the server."""
        return replace(spec, url=self.urls, serve=None, wait=None)

    def __enter__(self) -> Self:
        try:
            started_ns = self._start()
            waited = [self._await(url, started_ns) for url in self.urls]
        except BaseException:
            self.stop()
            raise
        if self._log:
            self.cold_start = max(waited, key=lambda start: start.ready_s)
            self._say(f"The server was ready after {number(self.cold_start.ready_s)} s")
            self.keep_log()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._cleanup.close()
        self._log = None

    @property
    def alive(self) -> bool:
        return not self._process or self._process.poll() is None

    def keep_log(self, path: Path | None = None) -> None:
        """Brings the file up to date. The first path that is given stays its place."""
        self._log_path = self._log_path or path
        if self._log and self._log_path:
            self._log.copy_to(self._log_path)

    def keep_log_out_of(self, folder: Path) -> None:
        """For a folder that is to be removed."""
        if self._log_path and self._log_path.parent == folder:
            self._log_path = None

    def failure(self, *, suspect: bool) -> ServerEndedError | None:
        """Why it ended, if it has. Requests that failed make it `suspect`: its port closes before its tree has gone."""
        is_deaf = suspect and self._process and not all(map(self._listens, self.urls))
        if is_deaf and self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_S + 1)
        if self.alive and not is_deaf:
            return None
        why = self._with_log("The server stopped listening.") if self.alive else self._why_ended("during the run")
        self.has_failed = True
        self.stop()
        return ServerEndedError(why)

    def _start(self) -> int:
        if not (command := self._spec.serve):
            return time.monotonic_ns()
        for url in self.urls:
            self._refuse_if_taken(url)
        command = command.filled({PORT: str(self._port)})
        self._say(f"Starting {command}")
        # Into a file, Python would hold back the very lines that say why it died.
        environment = {"PYTHONUNBUFFERED": "1", **os.environ, **command.environment}
        self._log = log = self._cleanup.enter_context(LaunchLog(self._spec.secrets(), environment))
        self._cleanup.callback(self.keep_log)
        self._cleanup.callback(log.finish)
        log.begin(f"$ {command}")
        streams = {"stdin": subprocess.DEVNULL, "stdout": log.file, "stderr": log.file}
        name = f"the server ({self.command})"
        self._process = self._cleanup.enter_context(
            tree(command.arguments, name, grace_s=_GRACE_S, env=environment, **streams)
        )
        return time.monotonic_ns()

    def _listens(self, url: str) -> bool:
        with contextlib.suppress(NotReadyError):
            return bool(Contact.of(self._spec, ServerUrl.parse(url)).reach())
        return False

    def _refuse_if_taken(self, url: str) -> None:
        """We would measure the wrong server. A gateway with nothing behind it yet lists no models."""
        if not self._listens(url):
            return
        try:
            is_taken = bool(look_at(self._spec, url).models)
        except InfermeterError as error:
            is_taken = not isinstance(error, NotReadyError)
        if is_taken:
            origin = ServerUrl.parse(url).origin
            raise InfermeterError(f"A server already answers at {origin}. Stop it, or leave out --serve to measure it.")

    def _await(self, url: str, started_ns: int) -> ColdStart:
        most_s, say_at_s = self._spec.wait or USUAL_WAIT_S, _SAY_EVERY_S if self._process else 0.0

        def elapsed_s() -> float:
            return (time.monotonic_ns() - started_ns) / 1e9

        def watch() -> StopReason | None:
            return None if self.alive and elapsed_s() < most_s else "server_gone"

        while True:
            try:
                ready_ns, token_ns = _greet(look_at(self._spec, url, self.models), most_s, watch)
                return ColdStart((ready_ns - started_ns) / 1e9, token_ns and (token_ns - started_ns) / 1e9)
            except NotReadyError as error:
                cause = str(error).partition(" Check that the server")[0]
            self.keep_log()
            if not self.alive:
                raise InfermeterError(self._why_ended("before it was ready"))
            if elapsed_s() >= most_s:
                raise InfermeterError(
                    self._with_log(f"The server was not ready within {span(most_s)} (--wait). {cause}")
                )
            if elapsed_s() >= say_at_s:
                say_at_s += _SAY_EVERY_S
                said = [f"Its log: {line}" for line in self._log.last_lines()[-1:]] if self._log else []
                self._say(" ".join([f"Waiting up to {span(most_s - elapsed_s())} for the server.", cause, *said]))
            time.sleep(min(max(_ASK_SHARE * elapsed_s(), _ASK_SOONEST_S), _ASK_LATEST_S))

    def _why_ended(self, when: str) -> str:
        assert self._process
        status = self._process.returncode
        how = f"with exit status {status}" if status >= 0 else f"by signal {-status} ({signal.strsignal(-status)})"
        hints = {0: " Its command must stay in the foreground.", -signal.SIGKILL: " It may have run out of memory."}
        return self._with_log(f"The server ended {when}, {how}.{hints.get(status, '')}")

    def _with_log(self, message: str) -> str:
        if not (self._log and (lines := self._log.last_lines())):
            return message
        message = "\n  ".join([f"{message}\nIts log ends:", *lines])
        with contextlib.suppress(OSError):
            if not self._log_path:  # In the run's folder it would stand in the way of the next try.
                self._log_path = Path(tempfile.mkdtemp(prefix="infermeter-"), LOG)
            self.keep_log()
            message += f"\nIts whole log is in {self._log_path}."
        return message


def _free_port() -> int:
    with loopback.listen(0) as listener:
        return int(listener.getsockname()[1])


def _greet(server: Server, most_s: float, watch: Callable[[], StopReason | None]) -> tuple[int, int | None]:
    """When it took a request, and gave the first token. Many a server lists its model before it can answer."""
    if not (forms := server.endpoint.api.forms & {"text", "batch"}):
        return time.monotonic_ns(), None
    asked = Round([_GREETING if "text" in forms else _BATCH])
    with local.StopSignals() as signals:
        local.run_worker(
            worker := asked.worker(server.endpoint, 1, most_s), lambda: "signal" if signals.received else watch()
        )
    if signals.received:
        raise KeyboardInterrupt
    if not asked.records or (record := asked.records[-1]).status == "cancelled":
        raise NotReadyError(f"{server.info.url} has not answered a request.")
    status = record.http_status or 0
    is_up = 0 < status < 500 and record.error not in _NOT_YET and (status != 404 or server.models)
    if record.status != "ok" and not is_up:
        cause = " ".join((record.error_message or "").split())[:300].rstrip(".")
        raise NotReadyError(f"{server.info.url} fails a request ({record.error}: {cause}).")
    zero_ns = worker.zero_ns or 0
    return zero_ns + (record.sent_ns or 0), record.first_token_ns and zero_ns + record.first_token_ns
