"""A run's rows as a user gets them: records beside their metrics, shares and scores, in the order of the schedule."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from infermeter.analysis import columns
from infermeter.cost import shares
from infermeter.errors import InfermeterError
from infermeter.store import tables
from infermeter.store.folder import RunFolder

_TEXTS = ("prompt_start", "text", "reasoning", "tool_calls")
_ORDER = [(name, "ascending") for name in ("episode", "stretch", "turn", "attempt")]
_ROWS_AT_ONCE = 2048


class ExportRows:
    """Texts and chunk times stay on disk until they are asked for."""

    def __init__(self, folder: RunFolder, *, superseded: bool) -> None:
        self._paths = [folder.requests, *[folder.superseded] * (superseded and folder.superseded.exists())]
        slim = pa.concat_tables(tables.read_table(path, columns.FIELDS) for path in self._paths)
        scores = pa.nulls(len(slim), pa.float64())
        if folder.scores.exists():
            scores = tables.joined(slim, folder.scores, ["score"])["score"]
        self._held = shares.with_shares(folder, columns.with_derived(slim)).append_column("score", scores)
        self._order = pc.sort_indices(slim, _ORDER).to_numpy().astype(int)
        self.names = [*tables.SCHEMA.names, *self._held.column_names[slim.num_columns :]]

    def table(self, names: Sequence[str]) -> pa.Table:
        if unknown := [name for name in names if name not in self.names]:
            raise InfermeterError(f"A run has no column {unknown[0]!r}. It has: {', '.join(self.names)}.")
        return pa.table({name: tables.take(self._column(name), self._order) for name in names})

    def each(self, names: Sequence[str]) -> Iterator[dict[str, object]]:
        """One at a time, so that only the texts of a few are held."""
        unset = pa.nulls(len(self._held))
        table = pa.table({name: unset if name in _TEXTS else self._column(name) for name in names}).combine_chunks()
        texts = tables.read_in_order(self._paths, self._order, [name for name in names if name in _TEXTS])
        for start in range(0, len(table), _ROWS_AT_ONCE):
            for row in table.take(self._order[start : start + _ROWS_AT_ONCE]).to_pylist():
                yield row | next(texts)

    def _column(self, name: str) -> pa.ChunkedArray:
        if name in self._held.column_names:
            return self._held[name]
        batches = (batch for path in self._paths for batch in tables.read_batches(path, [name]))
        pieces = [piece for batch in batches for piece in batch[name].chunks]
        return pa.chunked_array(pieces, None if pieces else tables.SCHEMA.field(name).type)
