"""What `import`, `list` and `plot` give."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from infermeter.model.figures import Estimate, Part
from infermeter.model.summary import Outcomes
from infermeter.model.verdict import Result
from infermeter.studies.summaries import StudySummary

Tool = Literal["vllm bench serve", "aiperf", "guidellm"]


class Point(Part, kw_only=True):
    """One system at one load, whoever measured it."""

    folder: str = ""
    model: str | None = None
    # Who measured it, unless we did.
    tool: Tool | None = None
    # In words, unless it varied or is not known.
    load: str | None = None
    rate: float | None = None
    concurrency: int | None = None
    requests: Outcomes
    duration_s: float | None = None
    # Means over the ok requests.
    input_length: float | None = None
    output_length: float | None = None
    # Each by its path in a run's summary.
    figures: dict[str, Estimate]
    result: Result | None = None
    # Why its speed is not to be set beside the others'.
    unreliable: str | None = None

    def value(self, figure: str) -> float | None:
        return estimate.value if (estimate := self.figures.get(figure)) else None

    def add_per_gpu(self, rates: Iterable[str], gpus: int | None) -> None:
        for name in rates:
            if gpus and (total := self.figures.get(name)):
                self.figures.setdefault(f"{name}_per_gpu", total.mapped(lambda value: value / gpus))


class ImportedRun(Point, kw_only=True):
    version: str | None = None
    source: str = ""
    created: str | None = None
    # The name that the file gives it, and the tool's name for the route that it asked.
    label: str | None = None
    api: str | None = None
    offline: bool = False
    # Whether each request's times came with it, which an interval needs.
    has_requests: bool = False


class ImportedRequest(msgspec.Struct, array_like=True):
    # On the tool's own clock.
    start_s: float
    ok: bool
    ttft_ms: float | None = None
    e2e_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class Imported(StudySummary, tag="import", kw_only=True):
    name: str | None = None
    tags: dict[str, str] = {}
    gpus: int | None = None
    results: list[ImportedRun]


class Listed(Part, kw_only=True):
    """A run, a study or an import."""

    folder: str
    kind: str
    created: str | None = None
    name: str | None = None
    tags: dict[str, str] = {}
    gpus: int | None = None
    model: str | None = None
    tool: str | None = None
    simulated: bool = False
    load: str | None = None
    # A verdict, or a state such as "done", "interrupted" or "imported".
    result: str
    figures: dict[str, float] = {}


class LoadCurve(Part, kw_only=True):
    """One system on one workload, over its loads."""

    name: str
    gpus: int | None = None
    points: list[Point]


class Plot(StudySummary, tag="plot", kw_only=True):
    curves: list[LoadCurve]
