"""Records as Arrow tables: read from the logs, and kept in Parquet files."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from infermeter.model.manifest import Outcome
from infermeter.model.records import RECORD_LOST, RequestRecord
from infermeter.store import parquet, shelf
from infermeter.store.folder import RunFolder
from infermeter.store.log import ENDED, SENT, LogReader

T = TypeVar("T")
_BLOCK_BYTES = 8 * 2**20
_BATCH_ROWS = 4096


def _arrow_type(kind: msgspec.inspect.Type) -> Any:
    match kind:
        case msgspec.inspect.UnionType(types=(first, *_)):
            return _arrow_type(first)
        case msgspec.inspect.ListType(item_type=item):
            return pa.list_(_arrow_type(item))
        case msgspec.inspect.BytesType():
            return pa.list_(pa.int64())
        case msgspec.inspect.IntType():
            return pa.int64()
        case msgspec.inspect.FloatType():
            return pa.float64()
        case msgspec.inspect.BoolType():
            return pa.bool_()
    return pa.string()


_RECORD = msgspec.inspect.type_info(RequestRecord)
assert isinstance(_RECORD, msgspec.inspect.StructType)
SCHEMA = pa.schema([(field.name, _arrow_type(field.type)) for field in _RECORD.fields])
_PACKED = {field.name for field in _RECORD.fields if isinstance(field.type, msgspec.inspect.BytesType)}
REQUIRED = [field.name for field in _RECORD.fields if field.required]
_DEFAULTS: dict[str, object] = {
    field.name: [] if field.default_factory is list or field.name in _PACKED else field.default
    for field in _RECORD.fields
    if not field.required
}


def _first(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.list_element(pc.list_slice(lists, 0, 1, return_fixed_size_list=True), 0)


def _characters(*texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.add(*map(pc.utf8_length, texts))


# What figures need of the bulky fields, and the fields that each comes from. They are stored beside those.
SIZES: dict[str, tuple[Callable[..., pa.ChunkedArray], list[str]]] = {
    "chunks": (pc.list_value_length, ["chunk_us"]),
    "blurred": (pc.list_value_length, ["blurred_chunks"]),
    "first_blurred": (_first, ["blurred_chunks"]),
    "reasoning_bytes": (pc.binary_length, ["reasoning"]),
    "characters": (_characters, ["text", "reasoning"]),
}


def select(records: pa.Table, columns: Sequence[str]) -> pa.Table:
    """One of the `SIZES` that is missing is worked out. A field that is newer than the records has its default."""
    present = set(records.column_names)
    for name in (name for name in columns if name not in present):
        if name in SIZES:
            measure, fields = SIZES[name]
            values = measure(*select(records, fields).columns)
        elif name in _DEFAULTS:
            values = pa.repeat(pa.scalar(_DEFAULTS[name], SCHEMA.field(name).type), len(records))
        else:
            raise LookupError(f"it has no column {name}")
        records = records.append_column(name, values)
    return records.select(columns)


def in_blocks(items: Iterable[T], size: Callable[[T], int], blocks: int = 1) -> Iterator[list[T]]:
    """As many at a time as fill so many blocks, by their `size` in bytes."""
    batch, filled = [], 0
    for item in items:
        batch.append(item)
        if (filled := filled + max(size(item), _BLOCK_BYTES // _BATCH_ROWS)) >= blocks * _BLOCK_BYTES:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch


def read_logs(folder: RunFolder, outcome: Outcome) -> Iterator[pa.Table]:
    """Every logged request. Those that were never seen to end come as cancelled.

    If the logs turn out to be damaged, `outcome` is changed to say so.
    """
    if folder.earlier.exists():
        yield from read_batches(folder.earlier, SCHEMA.names)
    closed = outcome.stopped not in ("killed", "disk", "damaged")
    ends, starts = (LogReader(folder.log, name, closed=closed) for name in (ENDED, SENT))
    ended = []
    for records in ends.batches(_BLOCK_BYTES):
        table = from_records(records)
        ended += table["request_id"].chunks
        yield table
    if closed and ends.is_known_whole:
        return
    ended_ids, open_ = pa.chunked_array(ended, pa.string()).combine_chunks(), []
    for records in starts.batches(8 * _BLOCK_BYTES):
        ids = pa.array([record.request_id for record in records], pa.string())
        open_ += [records[index] for index in pc.indices_nonzero(pc.invert(pc.is_in(ids, ended_ids))).to_pylist()]
    if ends.is_damaged or starts.is_damaged or (closed and open_):
        outcome.stopped, outcome.lost_log_bytes = "damaged", ends.lost_bytes + starts.lost_bytes
        outcome.sound_log_bytes = ends.sound_bytes + starts.sound_bytes
    error = RECORD_LOST if outcome.stopped == "damaged" else None
    yield from_records([msgspec.structs.replace(record, status="cancelled", error=error) for record in open_])


def read_measured(folder: RunFolder, outcome: Outcome, columns: Sequence[str]) -> pa.Table:
    """The rows of `requests.parquet`, also before it is written."""
    if folder.requests.exists():
        return read_table(folder.requests, columns)
    parts = [
        table.cast(SCHEMA).filter(pc.invert(pc.or_(table["warmup"], table["superseded"]))).select(columns)
        for table in read_logs(folder, outcome)
    ]
    return pa.concat_tables([SCHEMA.empty_table().select(columns), *parts])


def from_records(records: Sequence[RequestRecord]) -> pa.Table:
    return pa.table([_column(field, list(map(attrgetter(field.name), records))) for field in SCHEMA], SCHEMA)


def to_records(table: pa.Table) -> Iterator[RequestRecord]:
    """It has the `REQUIRED` fields, and any others. What a record holds packed comes as a list."""
    return (RequestRecord(**row) for batch in table.to_batches(_BATCH_ROWS) for row in batch.to_pylist())


def _column(field: pa.Field, values: list[Any]) -> pa.Array:
    if field.name in _PACKED:
        ends = np.cumsum([0, *map(len, values)]) // 8
        return pa.ListArray.from_arrays(ends.astype(np.int32), np.frombuffer(b"".join(values), np.int64))
    if values and values[0] == values[-1] and values.count(values[0]) == len(values):
        return pa.repeat(pa.scalar(values[0], field.type), len(values))
    return pa.array(values, field.type)


def set_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, values)


def joined(requests: pa.Table, path: Path, columns: Sequence[str]) -> pa.Table:
    """The requests with these columns of another file's rows, by request id. They are null where it has none."""
    stored = read_table(path, ["request_id", *columns])
    stored = stored.take(pc.index_in(requests["request_id"], stored["request_id"].combine_chunks()))
    for name in columns:
        requests = requests.append_column(name, stored[name])
    return requests


def write_tables(folder: RunFolder, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
    """Write the measured requests. The warm-up and superseded attempts, if any, get files of their own."""
    schema = select(schema.empty_table(), [*schema.names, *SIZES]).schema
    with contextlib.ExitStack() as stack:

        @functools.cache
        def writer(path: Path) -> pq.ParquetWriter:
            return stack.enter_context(_writing(path, schema))

        writer(folder.requests)  # Opened first, it appears last: a folder that has it has the others.
        for table in _made_ahead(select(table, schema.names) for table in tables):
            for flag, path in (("warmup", folder.warmup), ("superseded", folder.superseded)):
                if pc.any(table[flag]).as_py():
                    writer(path).write_table(table.filter(table[flag]))
                    table = table.filter(pc.invert(table[flag]))
            if len(table):
                writer(folder.requests).write_table(table)


def _writing(path: Path, schema: pa.Schema) -> contextlib.AbstractContextManager[pq.ParquetWriter]:
    """Chunk times are most of a file. They never repeat, and they rise."""
    rising = {"chunk_us.list.element": "DELTA_BINARY_PACKED"}
    return parquet.writing(path, schema, use_dictionary=False, column_encoding=rising, write_statistics=False)


def _made_ahead(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each table is made on another core while the one before it is used."""
    with ThreadPoolExecutor(1) as helper:
        coming = helper.submit(next, tables, None)
        while (table := coming.result()) is not None:
            coming = helper.submit(next, tables, None)
            yield table


def reopen(folder: RunFolder, superseded_episodes: Sequence[int]) -> None:
    """Put the tables back into the log, so that more can be appended. At every step the folder is whole."""
    folder.log.mkdir(exist_ok=True)
    redone = pa.array(superseded_episodes, pa.int64())
    with _writing(folder.earlier, SCHEMA) as writer:
        for path in (folder.warmup, folder.superseded, folder.requests):
            for table in read_batches(path, SCHEMA.names) if path.exists() else ():
                if path == folder.requests:
                    table = set_column(table, "superseded", pc.is_in(table["episode"], redone))
                writer.write_table(table.cast(SCHEMA))
    for derived in (folder.summary, folder.requests):
        derived.unlink(missing_ok=True)


def read_table(path: Path, columns: Sequence[str]) -> pa.Table:
    with parquet.reading(path) as file:
        if set(stored := _stored_for(columns, file)) - set(columns) and file.num_row_groups:  # Bulky ones, for `SIZES`.
            return pa.concat_tables(batches(file, columns))
        return select(file.read(stored, use_threads=False), columns)


def read_batches(path: Path, columns: Sequence[str]) -> Iterator[pa.Table]:
    with parquet.reading(path) as file:
        yield from batches(file, columns)


def batches(file: pq.ParquetFile, columns: Sequence[str], groups: Sequence[int] = ()) -> Iterator[pa.Table]:
    stored = _stored_for(columns, file)
    for group in groups or range(file.num_row_groups):  # A group is small in bytes, which so many rows need not be.
        for batch in file.iter_batches(_BATCH_ROWS, [group], stored, use_threads=False):
            yield select(pa.Table.from_batches([batch]), columns)


def _stored_for(columns: Sequence[str], file: pq.ParquetFile) -> list[str]:
    missing = SIZES.keys() - file.schema_arrow.names
    return list(dict.fromkeys(stored for name in columns for stored in (SIZES[name][1] if name in missing else [name])))


def read_records(path: Path, fields: Sequence[str], only: Sequence[str] | None = None) -> Iterator[RequestRecord]:
    """Beside those that every record has, only these fields are read. The others keep their defaults.

    `only` has the ids of the requests that are wanted.
    """
    if only is None:
        return (record for batch in read_batches(path, _with_required(fields)) for record in to_records(batch))
    is_wanted = pc.is_in(read_table(path, ["request_id"])["request_id"], pa.array(only, pa.string()))
    return iter(records_at(path, np.flatnonzero(is_wanted.to_numpy()).tolist(), fields))


def records_at(path: Path, indices: Sequence[int], fields: Sequence[str]) -> list[RequestRecord]:
    return [RequestRecord(**row) for row in read_rows(path, indices, _with_required(fields))]


def _with_required(fields: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*REQUIRED, *fields]))


def last_of_episodes(path: Path, fields: Sequence[str]) -> Iterator[RequestRecord]:
    table = read_table(path, _with_required(["turn", *fields]))
    return to_records(table.take(last_rows(table)))


def last_rows(records: pa.Table) -> Any:
    """The rows of each episode's last request, in the order of the schedule."""
    episodes = records["episode"].to_numpy()
    order = np.lexsort((records["turn"].to_numpy(), episodes))
    return order[np.diff(episodes[order], append=-1) != 0]


def read_rows(path: Path, indices: Sequence[int], columns: Sequence[str]) -> list[dict[str, Any]]:
    """A few rows by their place in the file. Only the groups that hold them are read."""
    rows: dict[int, dict[str, object]] = {}
    wanted = np.unique(np.array(indices, np.int64))
    with parquet.reading(path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        for group in np.unique(np.searchsorted(starts, wanted, side="right") - 1).tolist():
            start = starts[group]
            for batch in batches(file, columns, [group]):
                here = wanted[(start <= wanted) & (wanted < start + len(batch))]
                rows.update(zip(here.tolist(), batch.take(here - start).to_pylist(), strict=True))
                start += len(batch)
    return [rows[index] for index in indices]


def read_in_order(paths: Sequence[Path], indices: Any, columns: Sequence[str]) -> Iterator[dict[str, object]]:
    """The rows at those `indices`, which count on from one file to the next. Each file is read only once."""
    turns = np.full(1 + np.max(indices, initial=-1), -1)
    turns[indices] = np.arange(len(indices))
    rows = (row for path in paths for batch in read_batches(path, columns) for row in batch.to_pylist())
    wanted = ((int(turn), msgspec.msgpack.encode(row)) for turn, row in zip(turns, rows, strict=False) if turn >= 0)
    return map(msgspec.msgpack.decode, shelf.in_order(wanted))


def take(column: pa.ChunkedArray, indices: Any) -> pa.ChunkedArray:
    """Arrow's own joins all the pieces of a column, and so overflows at 2 GB of text."""
    kind, pieces = column.type, 1 + column.nbytes // _BLOCK_BYTES
    if pieces == 1 or not (kind == pa.string() or pa.types.is_list(kind)):
        return column.take(indices)
    whole = column.cast(pa.large_string() if kind == pa.string() else pa.large_list(kind.value_field)).combine_chunks()
    return pa.chunked_array([whole.take(piece).cast(kind) for piece in np.array_split(indices, pieces)], kind)


def revise(path: Path, names: Sequence[str], values: Mapping[str, Sequence[object]]) -> None:
    """Replaces these columns of every row, with the values under its request's id."""
    with parquet.reading(path) as file:
        schema = file.schema_arrow
    with _writing(path, schema) as writer:
        for table in read_batches(path, schema.names):
            rows = [values[name] for name in table["request_id"].to_pylist()]
            for index, name in enumerate(names):
                table = set_column(table, name, pa.array([row[index] for row in rows], schema.field(name).type))
            writer.write_table(table.cast(schema))
