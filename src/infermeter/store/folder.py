"""The run folder: what it holds, and how its files are created and replaced."""

import contextlib
import fcntl
import itertools
import os
import shutil
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Self

import msgspec

from infermeter.errors import InfermeterError, reason
from infermeter.model.finding import USUAL_DOUBTS
from infermeter.model.manifest import Manifest
from infermeter.model.summary import Summary
from infermeter.store.log import has_lengths
from infermeter.store.versions import check_version, read_json

REBUILD = "Rebuild it with infermeter report."
# The studies that keep their plan in KIND.json.
RESUMED_BY_OUT = ("sweep", "tuning", "suite")


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "manifest.json"
        self.log = self.path / "log"
        # While a resumed run goes on: the records of its earlier stretches.
        self.earlier = self.log / "earlier.parquet"
        self.requests = self.path / "requests.parquet"
        self.warmup = self.path / "warmup.parquet"
        self.superseded = self.path / "superseded.parquet"
        self.scores = self.path / "scores.parquet"
        self.meters = self.path / "meters.jsonl"
        self.summary = self.path / "summary.json"
        self.report = self.path / "report.html"
        self._created = False

    @classmethod
    def new(cls, out: str | None, started: datetime, mark: str) -> Self:
        """That of --out, or else one under runs/ that is named for its time."""
        return cls(out or Path("runs", f"{started:%Y%m%d-%H%M%S}-{mark}"))

    def entries(self) -> list[Path]:
        """Without `lost+found`, which a freshly mounted volume has."""
        return [entry for entry in self.path.iterdir() if entry.name != "lost+found"]

    def check_unused(self) -> None:
        try:
            used = self.path.exists() and (not self.path.is_dir() or self.entries())
        except OSError as error:
            raise InfermeterError(f"Cannot use {self.path}: {reason(error)}.") from None
        if used:
            raise InfermeterError(f"{self.path} exists and is not an empty folder. Choose another --out.")

    def create(self, manifest: Manifest) -> None:
        self.check_unused()
        self._created = not self.path.exists()
        try:
            self.log.mkdir(parents=True)  # Fails if another run took the folder just now.
        except OSError as error:
            raise InfermeterError(f"Cannot create a run in {self.path}: {reason(error)}.") from None
        try:
            self.write_manifest(manifest)
        except OSError as error:
            self.discard()
            raise InfermeterError(f"Cannot write to {self.path}: {reason(error)}.") from None

    def discard(self) -> None:
        """Undo `create`, for a run that measured nothing."""
        shutil.rmtree(self.log, ignore_errors=True)
        with contextlib.suppress(OSError):
            for path in self.entries():  # It was empty before.
                path.unlink()
            if self._created:
                self.path.rmdir()

    def retire_log(self, *, damaged: bool) -> None:
        """Once the tables are written. It is kept unless it is known to be whole: someone may get more out of it."""
        cannot_tell = any(self.log.glob("*.frames")) and not has_lengths(self.log)
        if cannot_tell or (damaged and self.log.exists()):
            name = "damaged-log" if damaged else "original-log"
            names = (self.path / f"{name}{f'-{n}' if n else ''}" for n in itertools.count())
            self.log.rename(next(name for name in names if not name.exists()))
        shutil.rmtree(self.log, ignore_errors=True)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Within the block, a full disk or a missing permission becomes an error that names this folder."""
        try:
            yield
        except OSError as error:
            raise InfermeterError(f"Cannot write to {self.path}: {reason(error)}.") from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Held by whoever writes. The system releases it if the holder is killed."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InfermeterError(f"The run in {self.path} is still going. Try again when it has ended.") from None
            except OSError:
                pass  # Some network file systems have no locks.
            else:
                for left_by_a_kill in self.path.glob(".*.part"):
                    with contextlib.suppress(OSError):
                        left_by_a_kill.unlink()
            yield
        finally:
            os.close(descriptor)

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.manifest, manifest)

    def read_summary(self) -> Summary:
        summary = read_json(self.summary, Summary, REBUILD)
        for finding in summary.findings:  # A stored summary need not have these.
            finding.doubt = finding.doubt or USUAL_DOUBTS.get(finding.kind, msgspec.UNSET)
        return summary

    def read_manifest(self) -> Manifest:
        try:
            stored = msgspec.json.decode(self.manifest.read_bytes(), type=dict)
            if not isinstance(version := stored.get("format_version"), int):
                raise InfermeterError(f"{self.path} is not a run folder: its manifest.json is another program's.")
            check_version(self.path, version)
            manifest = msgspec.convert(stored, Manifest)
            manifest.spec.pop("serve", None)  # We store none there, and one in someone else's folder must never be run.
            return manifest
        except (FileNotFoundError, NotADirectoryError):
            problem = "has no manifest.json" if self.path.exists() else "does not exist"
            nested = itertools.chain(self.path.glob("*/manifest.json"), self.path.glob("*/*/manifest.json"))
            if inside := next(nested, None):
                problem = f"holds several runs, such as {inside.parent}"
            if inside and any((self.path / f"{kind}.json").exists() for kind in RESUMED_BY_OUT):
                problem += ". To go on with them, give the command that made it, with this --out"
            raise InfermeterError(f"{self.path} is not a run folder: it {problem}.") from None
        except (OSError, ValueError, msgspec.MsgspecError) as error:
            raise InfermeterError(f"Cannot read {self.manifest}: {reason(error)}.") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path to write to. The file appears at `path` whole, or not at all.

    On Linux it has no name until it is whole, so that a kill leaves nothing behind.
    """
    part = path.with_name(f".{path.name}.{os.getpid()}.part")
    with contextlib.ExitStack() as stack:
        stack.callback(part.unlink, missing_ok=True)
        temporary = part
        with contextlib.suppress(AttributeError, OSError):
            stack.callback(os.close, open_files := os.open("/proc/self/fd", os.O_RDONLY))
            stack.callback(os.close, nameless := os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o666))
            temporary = Path(f"/proc/self/fd/{nameless}")
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        if temporary != part:
            part.unlink(missing_ok=True)
            os.link(temporary.name, part, src_dir_fd=open_files)
        part.replace(path)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")
