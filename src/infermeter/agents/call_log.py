"""`calls.jsonl`: the body of each call that a program made. What calls share is stored once."""

import contextlib
import hashlib
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from infermeter import children, redaction
from infermeter.agents.calls import Call, Json
from infermeter.errors import InfermeterError, reason
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.store.folder import RunFolder
from infermeter.store.lines import LineWriter, read_lines

# A long text is cut into slices, so that a longer one which begins with it shares them.
_SLICE_CHARACTERS = 2048
# Woken by a call's end, the thread would take the core just as the program makes its next call.
_WRITE_EVERY_S = 0.05


class CallsHeading(msgspec.Struct, tag="heading"):
    """Opens each stretch of the run. The numbers of pieces start again."""

    format_version: int


class BodyPiece(msgspec.Struct, tag="piece", omit_defaults=True):
    """The JSON of a field, or of an item of a list: as text, or as the pieces that are its slices."""

    number: int
    text: str = ""
    slices: list[int] = []


class Logged(msgspec.Struct, tag="call", omit_defaults=True):
    request_id: str
    api: str
    # As the calls were first grouped. Joining outcomes may merge episodes.
    episode: int
    turn: int
    follows: int | None = None
    session: str | None = None
    # For each field its piece, or those of its items. None where prompts are not stored.
    body: dict[str, int | list[int]] | None = None


_DECODER = msgspec.json.Decoder(CallsHeading | BodyPiece | Logged)


def path_in(folder: RunFolder) -> Path:
    return folder.path / "calls.jsonl"


class CallLog:
    """It writes on a thread of its own. `scrub` takes secrets out of text; without it, no body is kept."""

    def __init__(self, folder: RunFolder, scrub: Callable[[str], str] | None) -> None:
        self._path, self._scrub = path_in(folder), scrub
        self._waiting = deque[tuple[Logged, Json]]()
        self._numbers: dict[bytes, int] = {}
        self.failure: str | None = None

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return children.threads("calls", self._write_all)

    def add(self, entry: Logged, body: Json) -> None:
        self._waiting.append((entry, body))

    def _write_all(self, ended: threading.Event) -> None:
        try:
            with contextlib.closing(LineWriter(self._path, CallsHeading(FORMAT_VERSION))) as self._lines:
                closing = False
                while not closing:
                    closing = ended.wait(_WRITE_EVERY_S)
                    while self._waiting:
                        entry, body = self._waiting.popleft()
                        if self._scrub:
                            entry.body = {name: self._field(value) for name, value in _without_keys(body).items()}
                        self._lines.write(entry)
        except OSError as error:
            self.failure = f"Cannot write {self._path}: {reason(error)}."

    def _field(self, value: Any) -> int | list[int]:
        if isinstance(value, list) and all(isinstance(item, dict | str) for item in value):
            return [self._piece(msgspec.json.encode(item)) for item in value]
        return self._piece(msgspec.json.encode(value))

    def _piece(self, data: bytes, *, is_slice: bool = False) -> int:
        assert self._scrub
        if (key := hashlib.sha1(data, usedforsecurity=False).digest()) not in self._numbers:
            text = data.decode() if is_slice else self._scrub(data.decode())
            starts = range(0, len(text), _SLICE_CHARACTERS) if len(text) > _SLICE_CHARACTERS else ()
            slices = [self._piece(text[at : at + _SLICE_CHARACTERS].encode(), is_slice=True) for at in starts]
            self._numbers[key] = len(self._numbers)
            self._lines.write(BodyPiece(self._numbers[key], "" if slices else text, slices))
        return self._numbers[key]


def _without_keys(body: Json) -> Json:
    """A body may hold keys for other services. A tool's schema only names such things, and stays whole."""
    kept = {
        name: value for name, value in body.items() if not (isinstance(value, str) and redaction.is_secret_name(name))
    }
    for name in ("tools", "mcp_servers"):
        if isinstance(listed := kept.get(name), list):
            is_remote = [isinstance(tool, dict) and ("url" in tool or tool.get("type") == "mcp") for tool in listed]
            kept[name] = [redaction.redact_json(tool) if is_remote[n] else tool for n, tool in enumerate(listed)]
    return kept


class LoggedCalls:
    """The calls of a run. Their bodies share what they have in common, so none may be changed in place."""

    def __init__(self, folder: RunFolder) -> None:
        """Empty if there is no file. Bodies stay on disk until asked for."""
        self.path = path_in(folder)
        self.entries: dict[str, Logged] = {}
        # Where each call's line starts, and those of its stretch's pieces.
        self._starts: dict[str, tuple[int, dict[int, int]]] = {}
        self._values: dict[int, Any] = {}
        pieces: dict[int, int] = {}
        for start, entry in read_lines(self.path, _DECODER):
            if isinstance(entry, CallsHeading):
                pieces = {}
            elif isinstance(entry, BodyPiece):
                pieces[entry.number] = start
            else:
                self.entries[entry.request_id] = msgspec.structs.replace(entry, body=None)
                self._starts[entry.request_id] = start, pieces

    def call(self, request_id: str) -> Call | None:
        """Nothing if its body was not kept, or is damaged."""
        if request_id not in self._starts:
            return None
        start, pieces = self._starts[request_id]

        def line_at(start: int) -> Any:
            file.seek(start)
            return _DECODER.decode(file.readline())

        def value(number: int) -> Any:
            if (start := pieces[number]) not in self._values:
                piece = line_at(start)
                text = piece.text or "".join(line_at(pieces[slice_number]).text for slice_number in piece.slices)
                self._values[start] = msgspec.json.decode(text)
            return self._values[start]

        try:
            with self.path.open("rb") as file:
                if (entry := line_at(start)).body is None:
                    return None
                body = {
                    name: [*map(value, numbers)] if isinstance(numbers, list) else value(numbers)
                    for name, numbers in entry.body.items()
                }
        except (KeyError, msgspec.MsgspecError):
            return None
        except OSError as error:
            raise InfermeterError(f"Cannot read {self.path}: {reason(error)}.") from None
        return Call(entry.api, body)
