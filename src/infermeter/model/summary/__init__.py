"""A run's `summary.json`, as docs/results.md describes it."""

import operator
from typing import TYPE_CHECKING, Literal

import msgspec

from infermeter.model import metrics
from infermeter.model.figures import Estimate, Level, Part, Statistic
from infermeter.model.finding import Finding
from infermeter.model.manifest import ColdStart
from infermeter.model.metric import Metric, PerRequest, Ratio, Total
from infermeter.model.summary.diagnosis import Bottleneck, SlowRequest
from infermeter.model.summary.mlperf import EdgeAgentic, Judged
from infermeter.model.summary.server import PeakMemory, ServerMetrics, Speculation
from infermeter.model.summary.spending import Cost, Energy, TaskBill
from infermeter.model.summary.tasks import Agent, LongContext, Quality, Stressed, Transcription
from infermeter.model.verdict import Check, Result, Verdict

Completeness = Literal["complete", "interrupted"]
MOST_FAILED_SHARE = 0.01


class Outcomes(msgspec.Struct, frozen=True):
    sent: int = 0
    ok: int = 0
    failed: int = 0
    cancelled: int = 0

    def __add__(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(*map(operator.add, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))

    @property
    def too_many_failed(self) -> bool:
        return self.failed > MOST_FAILED_SHARE * self.sent

    def listed(self, *kinds: str) -> str:
        """As in "9 ok, 1 failed"."""
        return ", ".join(
            f"{count:,} {kind}" for kind in kinds or self.__struct_fields__[1:] if (count := getattr(self, kind))
        )


class Goodput(Part):
    requests_per_s: float
    share: float | None = None


class Steady(Part):
    from_s: float
    to_s: float
    requests_per_s: float
    output_tokens_per_s: float | None = None


class Timing(Part):
    clock: str
    chunks: int
    blurred_chunks: int
    blurred_first_tokens: int


class Sent(Part):
    sent: int
    ok: int


class WorkerFigures(Part, kw_only=True):
    node: int | None = None
    requests: Sent
    send_lag_ms: Statistic | None = None
    clock_offset_ms: float
    clock_error_ms: float
    lost: bool


if TYPE_CHECKING:
    _Statistics = Part
    _Ratios = Part
else:  # A field for each metric, so that declaring one is enough.
    _FIELDS = [(metric.name, Statistic | None, None) for metric in metrics.of_kind(PerRequest)]
    _Statistics = msgspec.defstruct("_Statistics", _FIELDS, bases=(Part,), kw_only=True)
    _FIELDS = [(metric.name, float | None, None) for metric in metrics.of_kind(Ratio)]
    _Ratios = msgspec.defstruct("_Ratios", _FIELDS, bases=(Part,), kw_only=True)


class WholeRun(_Ratios, kw_only=True):
    """The rates, and the figures for each token or task, with the ramp-up and the drain in them."""

    goodput: Goodput | None = None
    passed_per_s: float | None = None


class Totals(_Statistics, kw_only=True):
    """Of a run, or of some of its requests."""

    requests: Outcomes = Outcomes()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_share: float | None = None
    requests_per_s: float | None = None
    output_tokens_per_s: float | None = None
    # Of embeddings and rerank.
    inputs: int | None = None
    inputs_per_s: float | None = None
    input_tokens_per_s: float | None = None
    goodput: Goodput | None = None

    def statistic(self, metric: Metric) -> Statistic | None:
        statistics: Statistic | None = getattr(self, metric.name)
        return statistics

    @property
    def waits_ms(self) -> Statistic | None:
        """For the first output, which is the whole reply where none is streamed."""
        return self.statistic(metrics.TTFT) or self.statistic(metrics.E2E)


class Slice(Totals, kw_only=True):
    """The requests of one turn, group, model or server."""

    turn: int | None = None
    group: str | None = None
    episodes: int | None = None
    url: str | None = None
    model: str | None = None


class StageFigures(Slice, kw_only=True):
    """Of the requests that were due in it. Its rates are of what the server delivered in its time."""

    # As it is written, and its mean.
    load: str
    rate: float | None = None
    users: float | None = None
    from_s: float
    to_s: float
    queue: Literal["level", "unclear", "growing"] | None = None
    # After a higher load, where an earlier stage shows what is usual.
    recovered: bool | None = None
    recovery_s: float | None = None


class Summary(Totals, kw_only=True):
    """Of answers that were made elsewhere, only the quality is known."""

    format_version: int
    status: Completeness
    model: str
    name: str | None = None
    tags: dict[str, str] | None = None
    gpus: int | None = None
    requests_per_s_per_gpu: float | None = None
    output_tokens_per_s_per_gpu: float | None = None
    inputs_per_s_per_gpu: float | None = None
    simulated: bool | None = None
    duration_s: float | None = None
    verdict: Verdict | None = None
    errors: dict[str, int] | None = None
    superseded: dict[str, int] = {}
    stretches: int = 1
    chunk_gap_ms: Statistic | None = None
    cached_tokens: int | None = None
    cancelled_output_tokens: int = 0
    hung_up: int = 0
    token_sources: dict[str, int] | None = None
    sent_per_s: float | None = None
    failed_share: float | None = None
    steady: Steady | None = None
    whole_run: WholeRun | None = None
    without_cold_start: Slice | None = None
    concurrency: Level | None = None
    servers: list[Slice] = []
    workers: list[WorkerFigures] = []
    timing: Timing | None = None
    # Each feature fills in its own.
    mlperf: Judged | None = None
    quality: Quality | None = None
    edge_agentic: EdgeAgentic | None = None
    agent: Agent | None = None
    turns: list[Slice] = []
    groups: list[Slice] = []
    models: list[Slice] = []
    stages: list[StageFigures] = []
    recovery_s: float | None = None
    shared_prefix_share: float | None = None
    server_metrics: ServerMetrics | None = None
    bottleneck: Bottleneck | None = None
    slowest: list[SlowRequest] = []
    speculation: Speculation | None = None
    long_context: LongContext | None = None
    transcription: Transcription | None = None
    stress: Stressed | None = None
    memory: PeakMemory | None = None
    cold_start: ColdStart | None = None
    energy: Energy | None = None
    cost: Cost | None = None
    task_bill: TaskBill | None = None
    findings: list[Finding]

    @property
    def is_outdated(self) -> bool:
        """Whether it was stored with rates of the whole run in the place of sustained ones."""
        return bool(self.requests_per_s and not self.whole_run)

    @property
    def checks(self) -> list[Check]:
        return self.verdict.checks if self.verdict else []

    @property
    def result(self) -> Result | None:
        return self.verdict.result if self.verdict else None

    @property
    def lost_workers(self) -> bool:
        return any(worker.lost for worker in self.workers)

    @property
    def too_many_failed(self) -> bool:
        """By the run's own limit."""
        missed = [check.result == "fail" for check in self.checks if check.metric == metrics.FAILED_SHARE.name]
        return any(missed) if missed else self.requests.too_many_failed

    def finding(self, kind: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.kind == kind), None)

    @property
    def ungraded(self) -> int:
        return self.quality.ungraded if self.quality else 0

    def failed_with(self, kind: str) -> int:
        return (self.errors or {}).get(kind, 0)

    def value(self, metric: Metric, way: str = "value") -> float | None:
        """A total, or one statistic of a per-request metric."""
        if isinstance(metric, Total):
            total = self._in_its_part(metric, metric.name)
            return total.value if isinstance(total, Estimate) else total
        return statistics[way] if (statistics := self.statistic(metric)) else None

    def interval(self, metric: Metric) -> Estimate | None:
        """Where the run itself gives a total one."""
        names = (metric.name, f"{metric.name}_interval")
        held = (self._in_its_part(metric, name) for name in names) if isinstance(metric, Total) else ()
        return next((each for each in held if isinstance(each, Estimate)), None)

    def _in_its_part(self, metric: Total, name: str) -> float | Estimate | None:
        return getattr(getattr(self, metric.part) if metric.part else self, name, None)
