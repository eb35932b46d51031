"""One row per request, as JSONL or CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from infermeter.model import metrics
from infermeter.model.metric import PerRequest

_FIRST = (
    "request_id",
    "episode",
    "sample",
    "turn",
    "status",
    "error",
    *(metric.name for metric in metrics.of_kind(PerRequest)),
    "input_tokens",
    "output_tokens",
)
_LEFT_OUT = ("warmup", "chunk_us", "blurred_chunks", "draft_histogram")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def columns(names: Sequence[str]) -> list[str]:
    """Those of a run's that are exported, in their order."""
    return [*_FIRST, *(name for name in names if name not in (*_FIRST, *_LEFT_OUT))]


def as_jsonl(rows: Iterable[dict[str, object]]) -> Iterator[bytes]:
    for line in map(msgspec.json.Encoder().encode, rows):
        # Legal in JSON, but many readers take these for line ends.
        for separator in () if line.isascii() else ("\x85", "\u2028", "\u2029"):
            line = line.replace(separator.encode(), b"\\u%04x" % ord(separator))
        yield line + b"\n"


def as_json(rows: Iterable[dict[str, object]]) -> Iterator[bytes]:
    yield b'{"requests":['
    for index, line in enumerate(as_jsonl(rows)):
        yield (b"," if index else b"") + line[:-1]
    yield b"]}\n"


def as_csv(names: Sequence[str], rows: Iterable[dict[str, object]]) -> Iterator[bytes]:
    yield _csv_line(names)
    for row in rows:
        yield _csv_line(map(_inert, row.values()))


def _csv_line(values: Iterable[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(values)
    return line.getvalue().encode()


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    risky = isinstance(value, str) and value.lstrip(" \n").startswith(_FORMULA_STARTS)
    return f"'{value}" if risky else value
