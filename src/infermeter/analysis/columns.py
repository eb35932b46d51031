"""Each request's figures, derived from its record by the formulas in `model/metrics.py`."""

import itertools
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infermeter.model import metrics
from infermeter.model.metric import PerRequest, Requests
from infermeter.model.records import HUNG_UP, RequestRecord
from infermeter.model.summary import Outcomes
from infermeter.store import tables

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# The fields that `Columns` is built from. Texts and chunk times stay on disk.
_NUMBERS = tuple(field.name for field in msgspec.structs.fields(RequestRecord) if field.type in (int, int | None))
_OTHERS = (
    "request_id",
    "group",
    "model",
    "status",
    "error",
    "error_message",
    "finish_reason",
    "ending",
    "token_source",
    "kernel_stamps",
    "resent",
    "reasoning_summarised",
    "redacted",
)
FIELDS = (*_NUMBERS, *_OTHERS, *tables.SIZES)


def slim(records: pa.Table) -> pa.Table:
    """Records with their bulky fields reduced to what the figures need of them."""
    return tables.select(records, FIELDS)


def joined(batches: Iterable[pa.Table]) -> pa.Table:
    """The `slim` table of records that come in batches with the `FIELDS`."""
    return pa.concat_tables(map(slim, itertools.chain([tables.SCHEMA.empty_table()], batches)))


class Columns:
    """Requests as arrays, from a `slim` table. An unknown number is NaN."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._arrays: dict[str, Floats] = {}
        self.ok, self.failed, self.cancelled = (self.where("status", s) for s in ("ok", "failed", "cancelled"))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, name: str) -> Floats:
        """A number of the records, or a per-request metric."""
        if name not in self._arrays:
            if isinstance(metric := metrics.METRICS.get(name), PerRequest):
                values = self.evaluate(metric.formula)
                self._arrays[name] = np.where(np.isinf(values), np.nan, values)
            else:
                self._arrays[name] = self.table[name].cast(pa.float64(), safe=False).to_numpy()
        return self._arrays[name]

    def where(self, name: str, value: object) -> Mask:
        mask: Mask = pc.fill_null(pc.equal(self.table[name], value), False).to_numpy()
        return mask

    def only(self, mask: Mask) -> "Columns":
        return self if mask.all() else Columns(self.table.filter(mask))

    def counts(self, name: str, among: Mask) -> dict[str, int]:
        """How often each value of a text column occurs, the commonest first."""
        counted = pc.value_counts(self.table[name].filter(among).drop_null()).to_pylist()
        return {row["values"]: row["counts"] for row in sorted(counted, key=lambda row: -row["counts"])}

    def of_ok(self, name: str) -> Floats:
        return known(self[name][self.ok])

    def evaluate(self, formula: Callable[[Requests], Any], *, from_due: bool = False) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.array(formula(_AsRequests(self, from_due)), np.float64)

    def from_due(self, metric: PerRequest) -> Floats:
        """As limits and decisions count it, for the ok requests."""
        values = self.evaluate(metric.formula, from_due=True)
        return np.where(self.ok & np.isfinite(values) & ~self.impatient, values, np.nan)

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes(len(self), *(int(mask.sum()) for mask in (self.ok, self.failed, self.cancelled)))

    @cached_property
    def hung_up(self) -> Mask:
        return self.where("error", HUNG_UP)

    @cached_property
    def cut_off(self) -> Mask:
        """Cancelled, and not because the load was meant to have users who hang up."""
        return self.cancelled & ~self.hung_up

    @cached_property
    def impatient(self) -> Mask:
        """The requests of users who would hang up, if any did. Only their quick replies end, so they would flatter."""
        impatient: Mask = ~np.isnan(self["patience_ns"]) & self.hung_up.any()
        return impatient

    @cached_property
    def is_batched(self) -> bool:
        """Whether every request was for embeddings or a ranking."""
        return len(self) > 0 and not self.table["inputs"].null_count

    @cached_property
    def hidden_tokens(self) -> Floats:
        return self.evaluate(metrics.hidden_tokens)

    @cached_property
    def trickled(self) -> bool:
        """Whether replies came whole from a buffer, chunk after chunk: even the promptest were almost all wait, the
        chunks outran any model, and reading the prompt cannot explain the wait.
        """
        wait, span = self["first_token_ns"] - self["sent_ns"], self["last_token_ns"] - self["first_token_ns"]
        if not (long := self.ok & (self["chunks"] >= 8) & (span > 0)).any():
            return False
        wait_ms, span_ms, tokens = (
            wait[long] / 1e6,
            span[long] / 1e6,
            np.fmax(self["output_tokens"], self["chunks"])[long],
        )
        least_ms = np.maximum.reduce(
            [10 * span_ms, 8 * tokens, np.nan_to_num(self["input_tokens"][long]) * span_ms / tokens / 4]
        )
        return bool(np.median(span_ms / tokens) < 3 and np.mean(wait_ms > least_ms.clip(250)) > 0.9)

    @property
    def first_output_ns(self) -> Floats:
        """Or the end, if none came."""
        return np.fmin(np.fmin(self["first_token_ns"], self["last_token_ns"]), self["ended_ns"])

    @cached_property
    def waits_s(self) -> Floats:
        """From sending to the first output, or to the end if none came."""
        return (self.first_output_ns - self["sent_ns"]) / 1e9

    @cached_property
    def stuck(self) -> Mask:
        """The requests that we cut off after they had been silent for far longer than any answered one."""
        silent_s = (self["ended_ns"] - np.fmax(self["sent_ns"], self["last_token_ns"])) / 1e9
        by_an_agent = self.hung_up & np.isnan(self["patience_ns"])
        cut_by_us: Mask = self.cancelled & (self.table["error"].is_null().to_numpy() | by_an_agent)
        gaps_s = (self["last_token_ns"] - self["first_token_ns"]) / 1e9 / (self["chunks"] - 1).clip(1)
        usual_s = known(np.fmax(self.waits_s, 1.5 * gaps_s)[self.ok]).max(initial=0)
        return cut_by_us & (silent_s > max(0.5, 2 * float(usual_s)))

    @property
    def client_lag_ms(self) -> Floats:
        """The send lag that is our fault: not that of opening a connection, or of sending again."""
        lag: Floats = (self["send_lag_ms"] - self["connect_wait_ns"] / 1e6) * (self["resent"] == 0)
        return lag

    @property
    def miscounted(self) -> Mask:
        """The replies whose chunks stand for their tokens, unless they were as many as their limit."""
        is_a_token_each: Mask = self["chunks"] == self["requested_output_tokens"]
        return self.where("token_source", "chunks") & ~is_a_token_each

    @cached_property
    def tokens_per_chunk(self) -> float | None:
        """Over the ok replies that something better than their chunks counted."""
        counted = self.ok & ~self.where("token_source", "chunks") & (self["output_tokens"] > 0)
        chunks = self["chunks"][counted].sum()
        return float((self["output_tokens"] - self.hidden_tokens)[counted].sum() / chunks) if chunks else None

    @cached_property
    def duration_s(self) -> float:
        """From the start of the schedule to the last thing that happened."""
        return float(known(np.fmax(self["ended_ns"] + self["after_ns"], self["sent_ns"])).max(initial=0)) / 1e9


class _AsRequests:
    def __init__(self, columns: Columns, from_due: bool) -> None:
        self._columns, self.ok, self.failed = columns, columns.ok, columns.failed
        self.trickled = columns.trickled
        self.start_ns = columns["due_ns" if from_due else "sent_ns"]

    def __getattr__(self, name: str) -> Floats:
        return self._columns[name]

    def where(self, condition: Any, then: Any, otherwise: Any) -> Any:
        return np.where(condition, then, otherwise)


def known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def with_derived(records: pa.Table) -> pa.Table:
    columns = Columns(slim(records))
    for name in (metric.name for metric in metrics.of_kind(PerRequest)):
        records = records.append_column(name, pa.array(columns[name], mask=np.isnan(columns[name])))
    return records
