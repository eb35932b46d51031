"""spent.parquet: each request's share of the joules and dollars. It is rewritten with the summary."""

import numpy as np
import pyarrow as pa

from infermeter.analysis.columns import Floats
from infermeter.cost.figures import FIELDS, bills
from infermeter.model.manifest import FORMAT_VERSION, Manifest
from infermeter.store import parquet, tables
from infermeter.store.folder import RunFolder

_FILE = "spent.parquet"
_COLUMNS = ("attributed_joules", "usd")


def write(folder: RunFolder, request_ids: pa.ChunkedArray, joules: Floats | None, usd: Floats | None) -> None:
    """`usd` may go on past the requests, with the bills of the superseded attempts."""
    if joules is None and usd is None:
        (folder.path / _FILE).unlink(missing_ok=True)
        return
    ids = request_ids.chunks
    if usd is not None and len(usd) > len(request_ids):
        ids += tables.read_table(folder.superseded, ["request_id"])["request_id"].cast(request_ids.type).chunks
    rows = pa.chunked_array(ids, request_ids.type)
    table = pa.table(
        [rows, *(_padded(share, len(rows)) for share in (joules, usd))],
        ["request_id", *_COLUMNS],
        metadata={"format_version": str(FORMAT_VERSION)},
    )
    parquet.write(folder.path / _FILE, table)


def _padded(shares: Floats | None, count: int) -> pa.Array:
    values = np.full(count, np.nan)
    if shares is not None:
        values[: len(shares)] = shares
    return pa.array(values, from_pandas=True)


def with_shares(folder: RunFolder, requests: pa.Table) -> pa.Table:
    """The requests with two more columns, which are null where they are unknown."""
    if (folder.path / _FILE).exists():
        return tables.joined(requests, folder.path / _FILE, _COLUMNS)
    for name in _COLUMNS:
        requests = requests.append_column(name, pa.nulls(len(requests), pa.float64()))
    return requests


def billable(folder: RunFolder) -> list[pa.Table]:
    """What a bill needs of the measured requests, the superseded attempts and the warm-up."""
    paths = (folder.requests, folder.superseded, folder.warmup)
    nothing = tables.SCHEMA.empty_table().select(FIELDS)
    return [tables.read_table(path, FIELDS) if path.exists() else nothing for path in paths]


def budget_used(folder: RunFolder, manifest: Manifest) -> float:
    """What a run has used of `--max-cost`. Requests that gave no usage count for what was set aside for them."""
    tariff = manifest.tariff
    billed = bills(tariff, pa.concat_tables(billable(folder))).total if tariff and tariff.tiers else 0
    return max(billed, manifest.outcome.budget_used_usd or 0)
