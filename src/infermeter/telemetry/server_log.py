"""server_metrics.jsonl: a header, then a line for each time that a server's metrics were read."""

import contextlib
import threading
from pathlib import Path

import msgspec

from infermeter.model.manifest import FORMAT_VERSION
from infermeter.store.folder import RunFolder
from infermeter.store.lines import read_lines

_WRITING = threading.Lock()


class Header(msgspec.Struct):
    format_version: int


class Scrape(msgspec.Struct, omit_defaults=True):
    # The place of the server among the URLs.
    server: int
    # When it was asked and when it answered, on the records' clock.
    asked_ns: int
    at_ns: int
    # Nothing, if it gave no answer.
    values: dict[str, float] = {}
    # Whether it is the reading before the load or the one after it.
    first: bool = False
    last: bool = False


def _path_in(folder: RunFolder) -> Path:
    return folder.path / "server_metrics.jsonl"


def append(folder: RunFolder, scrape: Scrape) -> None:
    """Any thread may. A full disk is for the run's own log to report."""
    with _WRITING, contextlib.suppress(OSError), _path_in(folder).open("ab") as file:
        header = b"" if file.tell() else msgspec.json.encode(Header(FORMAT_VERSION))
        file.write(b"%b\n%b" % (header, msgspec.json.encode(scrape)))


def read(folder: RunFolder) -> list[Scrape]:
    path = _path_in(folder)
    if not next(read_lines(path, msgspec.json.Decoder(Header)), None):  # Which checks the version.
        return []
    return [scrape for _, scrape in read_lines(path, msgspec.json.Decoder(Scrape))]
