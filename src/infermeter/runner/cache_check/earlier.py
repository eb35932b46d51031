"""How long earlier runs waited that may have left a run's prompts on its server."""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from infermeter.errors import InfermeterError
from infermeter.model.manifest import Manifest
from infermeter.store.folder import RunFolder


def beside(folder: RunFolder, manifest: Manifest) -> Iterator[float]:
    """The mean waits of such runs in the folders beside this one. Their data may differ in part."""
    for path in folder.path.parent.glob("*/manifest.json"):
        with contextlib.suppress(InfermeterError, msgspec.ValidationError):
            if manifest.may_repeat((other := RunFolder(path.parent)).read_manifest()):
                if not other.summary.exists():  # It was killed, so they may have been any.
                    yield math.inf
                elif waits := other.read_summary().waits_ms:
                    yield waits.mean / 1e3


def noted(manifest: Manifest) -> Iterator[float]:
    """Those of the same data, whose folders may be anywhere, or gone."""
    for path in _notes(manifest):
        with contextlib.suppress(OSError, ValueError):
            yield float(path.read_text())


def note(manifest: Manifest, wait_s: float) -> None:
    with contextlib.suppress(OSError):
        for path in _notes(manifest):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(repr(wait_s))


def _notes(manifest: Manifest) -> list[Path]:
    """A file for each server. Its name is a hash, so it holds nothing of the run but a number."""
    state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))  # noqa: PTH111
    work = manifest.workload.sha256 or manifest.workload.description
    keys = (f"{server.url} {server.model} {work}".encode(errors="replace") for server in manifest.servers)
    return [state / "infermeter" / "waits" / hashlib.sha256(key).hexdigest()[:32] for key in keys]
