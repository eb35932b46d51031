"""Finds the runs, studies and imports under a folder, and changes none of them."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from infermeter.store.folder import RESUMED_BY_OUT
from infermeter.studies import output

SUITE_FILE, INTERRUPTED = "suite.json", "interrupted"
_LEVELS = 3
_NOT_OURS = ("node_modules", "site-packages", "__pycache__")


class _Ours(msgspec.Struct):
    infermeter_version: str


def kind_of(path: Path) -> str | None:
    """ "run", or the kind of a study, a decision or an import."""
    with contextlib.suppress(OSError, msgspec.DecodeError):
        msgspec.json.decode((path / "manifest.json").read_bytes(), type=_Ours)
        return "run"
    # With a damaged manifest it is still a run, which is better named than passed over.
    return "run" if os.path.isfile(path / "requests.parquet") else output.kind_in(path)  # noqa: PTH113


def under(path: Path, kinds: Collection[str] | None = None, levels: int = _LEVELS) -> Iterator[tuple[Path, str]]:
    """The outermost folders of those kinds, or of any. It may be one itself."""
    if (kind := kind_of(path) or (None if kinds else _begun(path))) and (kinds is None or kind in kinds):
        yield path, kind
    elif levels:
        for inner in _inside(path):
            yield from under(inner, kinds, levels - 1)


def _begun(path: Path) -> str | None:
    """The kind of a study that is still going, or was killed."""
    marks = {f"{kind}.json": kind for kind in RESUMED_BY_OUT} | {"probe-00": "capacity"}
    begun = next((kind for name, kind in marks.items() if os.path.exists(path / name)), None)  # noqa: PTH110
    return begun if begun and any(under(path, ["run"], levels=2)) else None


def _inside(path: Path) -> list[Path]:
    try:
        with os.scandir(path) as entries:
            names = [entry.name for entry in entries if entry.is_dir()]
    except OSError:
        return []
    inside = (path / name for name in sorted(names) if not name.startswith(".") and name not in _NOT_OURS)
    return [inner for inner in inside if not was_set_aside(inner)]


def was_set_aside(path: Path) -> bool:
    """A study has made such a run again."""
    of_suite = path.name == INTERRUPTED and (path.parent / SUITE_FILE).exists()
    return of_suite or bool(re.search(r"\.unfinished-\d+$", path.name))
