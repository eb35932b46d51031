"""Opens what the user named, and tells its format."""

import gzip
import hashlib
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from infermeter import hub
from infermeter.errors import InfermeterError, reason
from infermeter.redaction import redact_url
from infermeter.workloads.files import hub_layout
from infermeter.workloads.files.conventions import Conventions
from infermeter.workloads.files.json_rows import read_json
from infermeter.workloads.files.layout import HeaderTest, find_layout
from infermeter.workloads.files.parquet import read_parquet
from infermeter.workloads.files.row import Row, plain_name
from infermeter.workloads.files.table import read_table
from infermeter.workloads.files.text import FENCE, Text, read_lines
from infermeter.workloads.files.workbook import read_workbook

_FORMATS = "JSONL, JSON, CSV, TSV, Excel (.xlsx), Parquet or plain text (.txt), gzipped or not"
TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel or Word file",
    rb"%PDF-": "a PDF",
    rb"\x80[\x02-\x05]": "a pickle, which can run code when it is loaded",
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY": "compressed with something other than gzip",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file",
    rb"(?s).{257}ustar": "a tar archive",
    rb"version https://git-lfs": "a Git LFS pointer (run: git lfs pull)",
}
_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_BARE_HEADER = re.compile(r'[\w" ]*(\t[\w" ]*)+[\r\n]|[\w"]*([,;][\w"]+)+[\r\n]')
_LARGE_BYTES = 64 << 20


class DataFile:
    """The rows of a file or of `hf:ID[:config][:split]`, read as they are needed and as often as wanted.

    `columns` are names that the caller will look for. They tell a table's header from a title above it.
    A device's log has no such names: `log_header` tells its header, and damaged lines in it do not stop the reading.
    """

    def __init__(
        self,
        source: str,
        *,
        columns: Iterable[str] = (),
        encoding: str | None = None,
        log_header: Callable[[list[str]], bool] | None = None,
    ) -> None:
        self._wanted, self._encoding = HeaderTest({plain_name(name) for name in columns}, log_header), encoding
        # Each part's label in messages, and what brings it to this machine.
        self._parts: list[tuple[str, Callable[[], Path]]]
        if re.match(r"https?://", source):
            raise InfermeterError(f"Cannot read {redact_url(source)}: download it, and give the file's path.")
        if source.startswith("hf:"):
            split = hub_layout.resolve(source)
            self.name = split.name
            fetch = partial(hub.download_data, split.repo, split.commit)
            self._parts = [(f"hf:{split.repo}/{file}", partial(fetch, file)) for file in split.files]
        else:
            path = Path(source).expanduser()
            self.name = path.name
            self._parts = [(str(path), partial(self._kept, path))]
        self._fetched: dict[int, Path] = {}

    def __iter__(self) -> Iterator[Row]:
        conventions = Conventions(lambda: (row.unformatted().fields for row in self))
        for index, (label, _) in enumerate(self._parts):
            with _explained(label), ExitStack() as stack:
                file: IO[bytes] = stack.enter_context(self._path(index).open("rb"))
                if _start_of(file).startswith(b"\x1f\x8b"):
                    file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
                for row in _rows(file, label, self._wanted, self._encoding, conventions):
                    yield Row(row.where, row.fields, conventions, row.cells)

    def is_large(self) -> bool:
        """Whether reading more rows than are needed would keep the user waiting."""
        with _explained(self._parts[0][0]):
            return len(self._parts) > 1 or self._path(0).stat().st_size > _LARGE_BYTES

    def read_bytes(self) -> bytes:
        with _explained(self._parts[0][0]):
            return self._path(0).read_bytes()

    def sha256(self) -> str:
        """Of the stored bytes. For a data set in several files, of those that have been read so far."""
        digest = hashlib.sha256()
        for index in range(max(1, len(self._fetched))):
            with _explained(self._parts[index][0]), self._path(index).open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def _path(self, index: int) -> Path:
        if index not in self._fetched:
            self._fetched[index] = self._parts[index][1]()
        return self._fetched[index]

    def _kept(self, path: Path) -> Path:
        """A pipe can be read only once, so it is copied."""
        if not path.is_fifo():
            return path
        self._copy = tempfile.NamedTemporaryFile()  # noqa: SIM115  It lasts as long as this object.
        with path.open("rb") as pipe:
            shutil.copyfileobj(pipe, self._copy)
        self._copy.flush()
        return Path(self._copy.name)


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        hint = f" For a data set on the hub, write hf:{label}." if re.fullmatch(r"[\w-]+/[\w-]+", label) else ""
        raise InfermeterError(f"Cannot read {label}: {reason(error)}.{hint}") from None
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise InfermeterError(f"Cannot read {label}: {reason(error).rstrip('.')}.") from None


def _start_of(file: IO[bytes]) -> bytes:
    start = file.read(512)
    file.seek(0)
    return start


def _rows(
    file: IO[bytes], label: str, wanted: HeaderTest, encoding: str | None, conventions: Conventions
) -> Iterator[Row]:
    """The content decides where it can, since names mislead: many a .json file holds JSON Lines."""
    start, suffix = _start_of(file), Path(label.lower().removesuffix(".gz")).suffix
    for pattern, description in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise InfermeterError(f"{label} is {description}. Give {_FORMATS}.")
    if start.startswith(b"PAR1") or suffix == ".parquet":
        return read_parquet(file, label)
    if start.startswith(b"PK\x03\x04"):
        return read_workbook(file, label, wanted, conventions)
    text = Text(file, label, encoding, strict=not wanted.log_header)
    if suffix in (".json", ".jsonl", ".ndjson") or _STARTS_AS_JSON.match(text.head):
        return read_json(text, wanted.names)
    layout = find_layout(text.head, wanted, "\t" if suffix == ".tsv" else ",")
    if suffix in (".csv", ".tsv") or wanted.log_header:
        return read_table(text, layout, wanted, conventions) if layout else iter(())
    if layout and _BARE_HEADER.match(text.head) and wanted.is_header(layout.header):
        return read_table(text, layout, wanted, conventions)
    if FENCE.match(text.head):
        raise InfermeterError(f"{label} starts with a Markdown code fence. Remove the lines with ```.")
    if suffix in (".txt", ".text", "") and "\0" not in text.head:
        return read_lines(text)
    raise InfermeterError(f"Cannot tell the format of {label}. Give {_FORMATS}.")


def sha256_of(hashes: Sequence[str]) -> str:
    """That of several files, from their own."""
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
