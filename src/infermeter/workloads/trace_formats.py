"""Reads production traces. They hold times and lengths, and no text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from infermeter.workloads.files import Row
from infermeter.workloads.files.spellings import Spellings

_MOST_TOKENS = 20_000_000


class Arrival(NamedTuple):
    time_us: int
    # Its 0-based place in the file.
    position: int
    input_tokens: int
    output_tokens: int
    hash_ids: list[int | str]
    group: str | None

    @property
    def is_answered(self) -> bool:
        """A request with no tokens had failed."""
        return bool(self.input_tokens and self.output_tokens)


@dataclass(frozen=True)
class Format:
    name: str
    input_column: str
    output_column: str
    # Of its times, unless they are dates.
    unit: str | None
    group_column: str = "category"


_FORMATS = (
    Format("Mooncake", "input_length", "output_length", "ms"),
    Format("Azure", "ContextTokens", "GeneratedTokens", None),
    Format("BurstGPT", "Request tokens", "Response tokens", "s", "Model"),
)
COLUMNS = tuple(known.input_column for known in _FORMATS)


def format_of(first: Row) -> Format:
    for known in _FORMATS:
        if first.column(known.input_column):
            return known
    wanted = "; ".join(f"{known.input_column} and {known.output_column} ({known.name})" for known in _FORMATS)
    raise first.error(f"a trace needs a timestamp with {wanted}. The row has {first.columns()}")


def read_arrivals(
    rows: Iterator[Row], known: Format, time_us: Callable[[Row], int], block_tokens: int
) -> Iterator[Arrival]:
    groups = Spellings()
    for position, row in enumerate(rows):
        inputs = row.whole(known.input_column, highest=_MOST_TOKENS)
        outputs = row.whole(known.output_column, highest=_MOST_TOKENS)
        ids = [] if row.get("hash_ids") is None else row.items("hash_ids")
        if not set(map(type, ids)) <= {int, float, str}:
            raise row.error("'hash_ids' must be a list of whole numbers")
        if ids and (len(ids) - 1) * block_tokens >= max(1, inputs):
            raise row.error(
                f"{len(ids):,} hash_ids are too many for {inputs:,} tokens in blocks of {block_tokens:,}. "
                "Give the trace's block size with --trace-block"
            )
        group = (written := row.optional_text(known.group_column)) and groups.of(written)
        yield Arrival(time_us(row), position, inputs, outputs, ids, group and group.encode(errors="replace").decode())
