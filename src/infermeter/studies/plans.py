"""The options that a sweep, a tuning or a suite stores, to tell whether a later command goes on with the same work."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

import msgspec

from infermeter.errors import InfermeterError
from infermeter.redaction import REDACTED
from infermeter.spec import Role, Spec, flag, with_role
from infermeter.spec.groups.task import HIDDEN_TEXTS
from infermeter.spec.options import without_secrets
from infermeter.store.folder import RunFolder
from infermeter.store.versions import read_json

T = TypeVar("T")
_ALWAYS_FREE = with_role(Role.INCIDENTAL)


def read(folder: RunFolder, file: str, kind: type[T]) -> T | None:
    """The plan of an earlier command, if there was one. A folder that holds anything else is an error."""
    if (path := folder.path / file).is_file():
        return read_json(path, kind)
    folder.check_unused()
    return None


def stored_options(spec: Spec, without: Collection[str] = ()) -> dict[str, object]:
    """As they will be read back from JSON."""
    kept = {name: value for name, value in spec.stored().items() if name not in (*_ALWAYS_FREE, *without)}
    return _withheld(msgspec.json.decode(msgspec.json.encode(kept)))


def _withheld(options: Mapping[str, Any]) -> dict[str, object]:
    """Of a hidden test's texts only a mark is kept, which shows when one has changed."""
    texts = {name: options[name] for name in HIDDEN_TEXTS if options.get("hidden") and options.get(name)}
    marks = {name: hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8] for name, text in texts.items()}
    return {**options, **{name: f"{REDACTED}-{marks[name]}" for name in texts if not texts[name].startswith(REDACTED)}}


def changed(stored: Mapping[str, Any], now: Mapping[str, Any], free: Collection[str] = ()) -> list[str]:
    """An option that a later release added has its default now, and is absent from what was stored."""
    before = Spec().stored() | _withheld(without_secrets(stored))
    names = (name for name in {**stored, **now} if name not in (*_ALWAYS_FREE, *free))
    # A text that was stored with no mark may have been any.
    unmarked = {name for name in HIDDEN_TEXTS if before.get(name) == REDACTED and name in now}
    return [name for name in names if before.get(name) != now.get(name) and name not in unmarked]


def refuse_if_changed(folder: RunFolder, kind: str, names: Collection[str]) -> None:
    if names:
        raise InfermeterError(
            f"{folder.path} holds a {kind} that differs in {', '.join(sorted(map(flag, names)))}. "
            "Give the same options to resume it, or choose another --out."
        )
