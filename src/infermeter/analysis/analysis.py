"""Everything that the summary, the findings and the report are computed from."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from infermeter.analysis import chunks, columns, hidden_gaps, queueing, stages, stalls, steady, timeline
from infermeter.analysis.columns import Columns, Floats, Mask, known
from infermeter.analysis.hidden_gaps import HiddenGaps
from infermeter.analysis.queueing import Trend
from infermeter.analysis.stages import Reached
from infermeter.analysis.statistics.errors import Ints
from infermeter.analysis.steady import Window
from infermeter.model import metrics
from infermeter.model.manifest import Manifest
from infermeter.model.metric import Ratio
from infermeter.spec import Spec
from infermeter.spec.slo import Slo

# Gives the named fields of the measured requests in batches, in the same order each time.
Reader = Callable[[Sequence[str]], Iterable[pa.Table]]
SET_ASIDE_FIELDS = ("warmup", "status", "error")


def unanswered(requests: Columns, manifest: Manifest) -> Mask:
    """A graded reply that spent its limit on hidden reasoning, or an agent's silence, is a matter for the score."""
    workload = manifest.workload
    empty = requests.ok & (requests["chunks"] == 0) & (workload.kind != "task" and not workload.driven_by)
    lost: Mask = requests.failed | empty | (requests.stuck & (not Spec.of(manifest).offline))
    return lost


@dataclass(frozen=True)
class Analysis:
    manifest: Manifest
    slo: Slo
    columns: Columns
    # The lengths of the gaps between chunks, ascending, and how often each occurred.
    gaps_ms: tuple[Floats, Ints]
    # Output tokens by arrival time, between each pair of edges.
    edges_s: Floats
    tokens_per_bin: Floats
    # With a steady part, the columns also have `steady_share`: how much of each request's work counts in it.
    steady: Window | None
    trend: Trend
    cold: Mask
    outages: list[tuple[float, float]]
    # Requests that count in no figure, by kind of failure: attempts that were made again, and the warm-up.
    superseded: dict[str, int]
    warmup_errors: dict[str, int]
    # With stages, `trend` is that of the last.
    stages: Sequence[Reached] = ()
    # For each limit on the gaps between chunks.
    hidden_gaps: Sequence[HiddenGaps] = ()

    @property
    def spec(self) -> Spec:
        return Spec.of(self.manifest)

    @property
    def whole_s(self) -> float | None:
        """The time that a rate of the whole run is over. With records lost, no rate is known."""
        seconds, manifest = self.columns.duration_s, self.manifest
        if not seconds or manifest.outcome.stopped == "damaged":
            return None
        if (rate := self.spec.rate) and manifest.outcome.stopped == "finished":
            # The last of n arrivals is due after n - 1 gaps, so quick replies would seem to outdo what was offered.
            return max(seconds, float((self.columns["turn"] == 0).sum() / rate))
        return max(seconds, self.stages[-1].to_s) if self.stages else seconds

    @property
    def ratios_by_time(self) -> list[str]:
        """The names of those that depend on how long the run took, as a bill by the token does not."""
        families = ("speed", "energy") if self.manifest.tariff else ("speed", "energy", "cost")
        return [metric.name for metric in metrics.of_kind(Ratio) if metric.family in families]

    @property
    def has_rate(self) -> bool:
        return bool(self.spec.rate or any(reached.stage.is_rate for reached in self.stages))

    @property
    def failed_share(self) -> float | None:
        """A user who hangs up may leave before a failure, so the share among the others counts if it is higher."""
        lost, patient = self.unanswered, ~self.columns.impatient
        return max((float(mask.mean()) for mask in (lost, lost[patient]) if len(mask)), default=None)

    @property
    def unanswered(self) -> Mask:
        return unanswered(self.columns, self.manifest)

    @property
    def outage_share(self) -> float:
        return sum(end - start for start, end in self.outages) / (self.columns.duration_s or 1)

    @classmethod
    def of(cls, manifest: Manifest, read: Reader, set_aside: Iterable[pa.Table] = ()) -> Self:
        """`set_aside` has the `SET_ASIDE_FIELDS` of the requests that were not measured."""
        requests, spec = Columns(columns.joined(read(columns.FIELDS))), Spec.of(manifest)
        is_paced = spec.rate and manifest.outcome.stretches == 1
        trend, cold = queueing.trend(requests) if is_paced else Trend(), stalls.cold_start(requests)
        if last := stages.last_loaded(staged := stages.reached(manifest, requests)):
            trend = last.trend or Trend()
        warm_from_s = float(known(requests["ended_ns"][cold]).min(initial=np.inf)) / 1e9 if cold.any() else 0.0
        edges, window = timeline.bin_edges(requests), steady.window(manifest, requests, trend, warm_from_s)
        figures = chunks.ChunkFigures(edges, window, only_patient=requests.impatient.any().item())
        for batch in read(chunks.FIELDS):
            figures.add(batch)
        if window:
            window = steady.at_most_offered(window, requests, figures.in_window, spec.rate)
            shares = steady.without_stragglers(requests) if window.offered_s else figures.in_window
            requests.table = requests.table.append_column("steady_share", pa.array(shares))
        slo = spec.slo
        on_gaps = [limit for limit in slo.others if limit.metric is metrics.CHUNK_GAP]
        others = [row for table in set_aside for row in table.to_pylist()]
        superseded = Counter(row["error"] or row["status"] for row in others if not row["warmup"])
        warmup_errors = Counter(row["error"] for row in others if row["warmup"] and row["error"])
        is_whole = manifest.outcome.stopped != "damaged"
        outages = stalls.outages(requests, figures.flowing_s, rate_limited="http_429" in superseded) if is_whole else []
        return cls(
            manifest, slo, requests, figures.gaps_ms(), edges, figures.tokens, window, trend, cold, outages,
            dict(superseded.most_common()), dict(warmup_errors.most_common()), staged,
            hidden_gaps=[HiddenGaps.of(limit, read(hidden_gaps.FIELDS)) for limit in on_gaps],
        )  # fmt: skip
