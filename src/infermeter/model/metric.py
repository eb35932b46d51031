"""What a metric is. They are declared in `metrics.py`."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Protocol

from infermeter.model.records import RequestRecord

Unit = Literal[
    "ms", "share", "score", "tokens/s", "requests/s", "inputs/s", "tasks/s", "tokens/J", "tokens/$", "J", "W", "$", ""
]
Family = Literal["quality", "speed", "energy", "cost", "reliability"]


class Requests(Protocol):
    """What a formula reads: one request as numbers, or many as arrays. So it joins conditions with `&` and `|`.

    It has each number of a record, NaN if unknown, and also `ok`, `failed`, `chunks`, `blurred`,
    `reasoning_bytes`, `trickled` (see `Columns`) and `start_ns`. The last is when the request was sent or, where a
    limit or a decision is at stake, when it was due.
    """

    def __getattr__(self, name: str) -> Any: ...

    def where(self, condition: Any, then: Any, otherwise: Any) -> Any: ...


@dataclass(frozen=True, eq=False)
class Metric:
    # Its key in JSON.
    name: str
    label: str
    unit: Unit
    # One line for the manual and the page.
    meaning: str
    _: KW_ONLY
    # What the manual adds to that, in whole sentences.
    detail: str = ""
    higher_is_better: bool = False
    family: Family = "speed"
    # How its interval is made: which observations are alike, and so count as one.
    alike: Literal["in time", "by question"] = "in time"
    # What `compare` tests and a sweep keeps, unasked: "value", or some of its statistics.
    compared: tuple[str, ...] = ()
    swept: tuple[str, ...] = ()
    # Its names in limits and cards, the usual one first, if not its key.
    aliases: tuple[str, ...] = ()
    # Over a column, if its label is too long for that.
    short_label: str = ""

    def heading(self, way: str = "value") -> str:
        return (self.short_label or self.label) + f" {way}" * (way != "value")

    @property
    def in_words(self) -> str:
        """Its label, for the middle of a sentence."""
        return self.label if self.label[:2].isupper() else self.label[0].lower() + self.label[1:]

    @property
    def short_name(self) -> str:
        """As limits and cards write it."""
        return self.aliases[0] if self.aliases else self.name.removesuffix("_ms")

    @property
    def counts_passes(self) -> bool:
        """Whether it needs every answer graded as a pass or a failure."""
        return isinstance(self, Ratio) and "passes" in (self.top, self.bottom)

    def figure(self, way: str) -> str:
        """The name of its value, or of one of its statistics."""
        return self.name if way == "value" else f"{self.name}.{way}"

    def path(self, way: str) -> str:
        """Where that is in a run's summary."""
        return self.figure(way)


@dataclass(frozen=True, eq=False)
class PerRequest(Metric):
    """Each request has a value. A run has its statistics over the ok requests, and a limit is on a percentile."""

    formula: Callable[[Requests], Any]
    _: KW_ONLY
    compared: tuple[str, ...] = ("mean",)
    # Whether it is a wait for output, which a request that never gave any has lost.
    is_wait: bool = False
    needs_stream: bool = False
    # Whether requests that failed count in its statistics too.
    of_all: bool = False
    # Where it is shown unasked. The page has all that are in milliseconds.
    shown: Literal["live", "on the terminal", "on the page"] = "on the terminal"

    def judged(self, requests: Requests) -> Any:
        """For requests that have ended: one that failed, or gave nothing, has the worst value that there is."""
        value = self.formula(requests)
        is_timed = (requests.first_token_ns == requests.first_token_ns) | (not self.needs_stream)
        gave_nothing = requests.ok & ((requests.chunks == 0) | ((value != value) & self.is_wait & is_timed))
        return requests.where(requests.failed | gave_nothing, -math.inf if self.higher_is_better else math.inf, value)


@dataclass(frozen=True, eq=False)
class PerChunk(Metric):
    """Counted chunk by chunk, so only a run has its statistics."""


@dataclass(frozen=True, eq=False)
class PerTask(Metric):
    """Each task has a value, in this column of a run's rows. A run has its mean, and for a time its percentiles."""

    column: str


@dataclass(frozen=True, eq=False)
class Total(Metric):
    """One figure of a whole run, which its feature measures."""

    _: KW_ONLY
    # The part of the summary that holds it, if not the top.
    part: str | None = None

    def path(self, way: str) -> str:
        return f"{self.part}.{self.name}" if self.part else self.name


@dataclass(frozen=True, eq=False)
class Ratio(Total):
    """One of a run's amounts over another: see `analysis/amounts.py`."""

    top: str
    bottom: str
    scale: float = 1


class OneRequest:
    """A record as `Requests`, for the timing loop."""

    def __init__(self, record: RequestRecord, *, from_due: bool = False) -> None:
        self._record = record
        self.ok, self.failed = record.status == "ok", record.status == "failed"
        self.chunks, self.reasoning_bytes = len(record.chunk_us) // 8, len(record.reasoning)
        self.blurred, self.trickled = len(record.blurred_chunks) // 8, False
        self.start_ns = record.due_ns if from_due else self.sent_ns

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._record, name)
        self.__dict__[name] = value = math.nan if value is None else value  # Formulas read most of them again.
        return value

    def where(self, condition: Any, then: Any, otherwise: Any) -> Any:
        return then if condition else otherwise

    def value(self, formula: Callable[[Requests], Any]) -> float:
        try:
            return float(formula(self))
        except ZeroDivisionError:
            return math.nan
