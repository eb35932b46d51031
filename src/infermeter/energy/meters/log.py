"""meters.jsonl: appended to while the load runs, so that a killed run keeps its readings."""

import contextlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from infermeter.energy.facts import Fault, Idle, Line, MeterInfo, Reading, Serving, Start, Zero
from infermeter.errors import InfermeterError, reason
from infermeter.store.versions import check_version

_CRC = b',"crc":'

_decode = msgspec.json.Decoder(Start | MeterInfo | Reading | Fault | Serving | Idle | Zero).decode


def encode(*lines: Line) -> bytes:
    """The last member of each line is a CRC-32 of what stands before it."""
    bodies = (msgspec.json.encode(line)[:-1] for line in lines)
    return b"".join(b"%s%s%d}\n" % (body, _CRC, zlib.crc32(body)) for body in bodies)


def append(path: Path, *lines: Line) -> None:
    """One write, so that threads and processes may share the file. On a full disk, readings go missing."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        try:
            os.write(descriptor, encode(*lines))
        finally:
            os.close(descriptor)


def read(path: Path) -> Iterator[Line]:
    """A line that a kill or a full disk left half written is only a gap in the readings."""
    try:
        with path.open("rb") as file:
            for number, written in enumerate(file, 1):
                try:
                    line: Line = _decode(written)
                except (ValueError, msgspec.MsgspecError):
                    continue
                body, checked, crc = written.rpartition(_CRC)
                if checked and crc.rstrip() != b"%d}" % zlib.crc32(body):
                    raise InfermeterError(
                        f"Cannot read {path}: line {number:,} was damaged or changed after it was written."
                    )
                if isinstance(line, Start):
                    check_version(path, line.format_version)
                yield line
    except FileNotFoundError:
        return
    except OSError as error:
        raise InfermeterError(f"Cannot read {path}: {reason(error)}.") from None
