"""The embedded engine: llama.cpp in a child process, on loopback."""

import contextlib
import copy
import importlib.util
import json
import math
import os
import re
import secrets
import signal
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from infermeter.children import child, first_line, python
from infermeter.errors import InfermeterError, missing_extra, reason
from infermeter.model.manifest import EngineInfo, TokenCounts
from infermeter.servers.models import find_model, find_projector
from infermeter.spec.groups.engine import USUAL_CONTEXT, EngineOptions
from infermeter.telemetry import server_names
from infermeter.telemetry.system import usable_cores
from infermeter.tokenizer import Tokenizer

_MOST_THREADS = 8
_NGRAM = "ngram"
_LOG_LINES_SHOWN = 8
_TOKENIZER_TRIAL = "Hello, world! It's 12:45 on 2026-03-09;\n\n  naïve café, 東京 🙂 def f(x): return x**2"


@dataclass(frozen=True)
class EngineSettings:
    slots: int = 4
    context: int = USUAL_CONTEXT
    threads: int = field(default_factory=lambda: min(_MOST_THREADS, usable_cores()))
    draft: str | None = None
    draft_tokens: int = 4
    mmproj: str | None = None
    # "embeddings" or "rerank", which it then serves in place of text.
    batched: str | None = None

    @classmethod
    def of(cls, spec: EngineOptions, batched: str | None) -> Self:
        given = {name: value for name in EngineOptions.table() if (value := getattr(spec, name)) is not None}
        return cls(**given, batched=batched)


class Engine:
    """Serves `model` at `url` while it is entered. `say` is told what takes time.

    llama.cpp answers any Host header, so all its routes are under `root`, a path that no web page can guess.
    """

    def __init__(self, model: str, settings: EngineSettings, say: Callable[[str], None]) -> None:
        self._requested, self._settings, self._say = model, settings, say
        self._cleanup = contextlib.ExitStack()
        self.root = self.url = self.name = ""
        self.description: EngineInfo | None = None
        self.tokenizer: Tokenizer | None = None
        self._counted_before: TokenCounts | None = TokenCounts(0, 0)

    def __enter__(self) -> Self:
        if not (importlib.util.find_spec("xllamacpp") and importlib.util.find_spec("gguf")):
            raise missing_extra("engine", "The embedded engine")
        projector = find_projector(self._settings.mmproj) if self._settings.mmproj else None
        model = find_model(self._requested, self._say)
        self.name = model.name
        drafting = self._settings.draft
        draft = find_model(drafting, self._say) if drafting and drafting != _NGRAM else None
        try:
            self._start(model.file, draft.file if draft else None, projector)
            if drafting:
                self._check_speculation()
            if model.tokenizer:
                self.tokenizer = Tokenizer(str(model.tokenizer))
                self._check_tokenizer(self.tokenizer)
            meta = json.loads(self._ask("GET", "/v1/models"))["data"][0].get("meta") or {}
        except BaseException:
            self.stop()
            raise
        from importlib.metadata import version  # Every run imports this module, and few start an engine.

        self.description = EngineInfo(
            xllamacpp=version("xllamacpp"),
            file=model.file.name,
            weights=str(meta.get("ftype", "GGUF")),
            slots=self._settings.slots,
            context=meta.get("n_ctx", self._settings.context),
            threads=self._settings.threads,
            mmproj=projector.name if projector else None,
            draft=draft.name if draft else drafting,
            draft_tokens=self._settings.draft_tokens if drafting else None,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._cleanup.close()

    def lent(self) -> Self:
        """The running engine, for one run of several: its `stop` does nothing, and it counts tokens from now."""
        if not self.alive:
            raise self._failure("stopped")
        view = copy.copy(self)
        view._cleanup, view._counted_before = contextlib.ExitStack(), self.token_counts()
        return view

    def wait(self) -> None:
        """Block while the engine serves. It does not end by itself unless it fails."""
        self._process.wait()
        raise self._failure("stopped")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def failure(self, keep_log_at: Path) -> str | None:
        """Why it ended, if it has. Its log is then copied, since the original goes with the process."""
        if self.alive:
            return None
        message = str(self._failure("stopped during the run"))
        if log := self._read_log():
            with contextlib.suppress(OSError):
                keep_log_at.write_text(log, encoding="utf-8")
                message += f"\nIts whole log is in {keep_log_at}."
        return message

    def token_counts(self) -> TokenCounts | None:
        """All that the engine has counted since it was started or lent, if it can still say."""
        if (before := self._counted_before) is None:
            return None
        try:
            values = server_names.parse(self._ask("GET", "/metrics"))
        except InfermeterError:
            return None
        uncached, cached, output = (
            round(server_names.total(name, values)) for name in ("uncached_tokens", "cached_tokens", "output_tokens")
        )
        if max(uncached, cached, output) >= 10**6:
            return None  # It prints six significant figures.
        return TokenCounts(uncached + cached - before.input_tokens, output - before.output_tokens)

    def _start(self, file: Path, draft: Path | None, projector: Path | None) -> None:
        from infermeter.servers.engine_process import EngineJob  # Few runs start an engine.

        self._say(f"Starting the engine with {self.name}")
        prefix = f"/{secrets.token_hex(8)}"
        job = EngineJob(
            **asdict(replace(self._settings, mmproj=str(projector) if projector else None)),
            name=self.name,
            prefix=prefix,
            file=str(file),
            draft_file=str(draft) if draft else None,
        )
        self._log = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command = [*python(Path(__file__).with_name("engine_process.py")), json.dumps(asdict(job))]
        self._process = process = self._cleanup.enter_context(
            child(command, "the engine", stderr=self._log, env=_environment())
        )
        self.root = (address := first_line(process.stdout, math.inf)) + prefix
        self.url = f"{self.root}/v1"
        if not address:
            process.wait()
            others = {"draft model": draft, "projector": projector}
            raise self._failure(
                f"could not load {file}" + "".join(f" with the {n} {f}" for n, f in others.items() if f)
            )

    def _failure(self, what: str) -> InfermeterError:
        log = self._read_log()
        cause = explain_exit(self._process.returncode, log)
        without_frames = re.sub(r"(?m)^Traceback .*\n(?:  .*\n)*", "", log)
        lines = [line.strip()[:200] for line in without_frames.split("\n") if line.strip()][-_LOG_LINES_SHOWN:]
        ending = "\n  ".join(["\nIts log ends:", *lines]) if any(line not in cause for line in lines) else ""
        return InfermeterError(f"The engine {what}. {cause}{ending}")

    def _read_log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode("utf-8", "replace")

    def _check_tokenizer(self, tokenizer: Tokenizer) -> None:
        answer = self._ask("POST", "/tokenize", json.dumps({"content": _TOKENIZER_TRIAL}))
        if json.loads(answer).get("tokens") != tokenizer.ids(_TOKENIZER_TRIAL):
            raise InfermeterError(
                f"After conversion, the engine splits text differently from the tokenizer of {self.name}, "
                "so its counts would be wrong. Use a ready-made GGUF file of this model."
            )

    def _check_speculation(self) -> None:
        """llama.cpp serves without drafts if it cannot set them up."""
        slots = json.loads(self._ask("GET", "/slots"))
        if isinstance(slots, list) and not all(slot.get("speculative", True) for slot in slots):
            said = explain_exit(0, log) if (log := self._read_log().strip()) else ""
            raise InfermeterError(
                f"The engine cannot speculate with --draft {self._settings.draft}. "
                f"A draft model needs the same vocabulary as {self.name}. {said}".strip()
            )

    def _ask(self, method: str, path: str, body: str | None = None) -> bytes:
        import httpx2  # Every run imports this module, and few start an engine.

        try:  # It is plain HTTP, so no certificates need be loaded.
            return httpx2.request(
                method, self.root + path, content=body, timeout=10, trust_env=False, verify=False
            ).content
        except httpx2.HTTPError as error:
            raise InfermeterError(f"The engine does not answer: {reason(error)}.") from None


def _environment() -> dict[str, str]:
    """Where the system has no OpenMP library, one in the environment's `lib` folder will do."""
    library = Path(sys.prefix, "lib", "libgomp.so.1")
    folders = [os.environ.get("LD_LIBRARY_PATH"), str(library.parent) if library.exists() else None]
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


def explain_exit(code: int, log: str) -> str:
    """Why the engine's process ended, from its exit code and its log."""
    if "libgomp" in log:
        return "It needs the OpenMP library: install libgomp1 (Debian, Ubuntu) or libgomp (Fedora, RHEL)."
    if code == -signal.SIGILL:
        return "This CPU lacks instructions that the xllamacpp build needs (AVX2 on x86-64)."
    if code == -signal.SIGKILL or "failed to allocate" in log:
        return "It probably ran out of memory: try a smaller model, or lower --slots or --context."
    lines = [line.strip() for line in log.split("\n") if line.strip()]
    errors = [line for line in lines if re.search(r"error|fail|invalid|unknown", line, re.I)]
    return f"It said: {(errors[0] if errors else lines[-1])[:400]}" if lines else f"Its exit code was {code}."
