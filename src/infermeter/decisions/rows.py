"""A run's requests as arrays, with each one's score, joules and dollars. An unknown number is NaN."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from infermeter.analysis import amounts, columns
from infermeter.analysis.analysis import unanswered
from infermeter.analysis.columns import Columns, Floats, Mask
from infermeter.analysis.per_task import as_if_steady
from infermeter.analysis.queueing import Slots
from infermeter.analysis.statistics.errors import Ints
from infermeter.analysis.task_times import TaskTimes
from infermeter.cost import shares
from infermeter.model import metrics
from infermeter.model.manifest import Manifest
from infermeter.model.metric import PerRequest, Ratio
from infermeter.model.summary import Summary
from infermeter.spec import Spec
from infermeter.store import tables
from infermeter.store.folder import RunFolder


@dataclass(frozen=True)
class Rows:
    """In the order of the schedule. A task is an episode, and its figures stand on its last request."""

    episode: Ints
    # The same for the same question or prompt.
    item: Ints
    # The same for items that are one observation: a question at each level of a stress, and those on one context.
    cluster: Ints
    # Each per-request metric, and each column and amount that the other metrics name. Times count from due.
    values: Mapping[str, Floats]

    def __len__(self) -> int:
        return len(self.episode)

    def __getitem__(self, name: str) -> Floats:
        return self.values[name]

    def where(self, mask: Mask) -> Self:
        values = {name: column[mask] for name, column in self.values.items()}
        return type(self)(self.episode[mask], self.item[mask], self.cluster[mask], values)

    def by_item(self, name: str) -> dict[int, float]:
        """Each item's mean, over its rows that have a value."""
        known = ~np.isnan(self[name])
        items, which = np.unique(self.item[known], return_inverse=True)
        means = np.bincount(which, self[name][known]) / np.bincount(which)
        return dict(zip(items.tolist(), means.tolist(), strict=True))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after another, with episodes numbered from 0 without gaps."""
        episode = np.cumsum(np.concatenate([np.diff(part.episode, prepend=-1) != 0 for part in parts])) - 1
        if len(parts) == 1:
            return cls(episode, parts[0].item, parts[0].cluster, parts[0].values)
        return cls(
            episode,
            np.concatenate([part.item for part in parts]),
            np.concatenate([part.cluster for part in parts]),
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0].values},
        )


def read_rows(folder: RunFolder, manifest: Manifest, summary: Summary) -> Rows:
    table = shares.with_shares(folder, tables.read_table(folder.requests, columns.FIELDS))
    if folder.scores.exists():
        table = tables.joined(table, folder.scores, ["score", "passed", "outcome"])
    table = table.sort_by([("episode", "ascending"), ("turn", "ascending")])
    return rows_of(table, manifest, summary)


def rows_of(table: pa.Table, manifest: Manifest, summary: Summary) -> Rows:
    requests, episode, items = Columns(table), table["episode"].to_numpy(), _items(table, manifest)
    spec, paced = Spec.of(manifest), is_paced(manifest)
    passed, score, characters = (
        requests[n] if n in table.column_names else np.full(len(table), np.nan)
        for n in ("passed", "score", "characters")
    )
    if summary.quality and manifest.outcome.stopped == "finished":  # As in its summary.
        cut_off = requests.where("outcome" if "outcome" in table.column_names else "status", "cancelled")
        score, passed = np.where(cut_off, 0, score), np.where(cut_off & (summary.quality.passed is not None), 0, passed)
    times = TaskTimes.of(requests, lost := unanswered(requests, manifest))
    # As in the run's own summary, an agent that gives up early has not completed its task.
    is_checked = summary.agent and not np.isnan(passed).all()
    answered = times.ended & ~times.failed & ~requests.impatient
    completed = passed == 1 if is_checked else answered
    taken = _time_taken(requests["sent_ns"], requests["ended_ns"], spec.offline or paced)
    is_text = (requests.hidden_tokens == 0) & ~requests.where("finish_reason", "tool_calls")
    joules, usd = requests["attributed_joules"], requests["usd"]
    if window := summary.steady:
        joules = as_if_steady(joules, requests, window.from_s, window.to_s)
        if summary.cost and summary.cost.basis == "hardware":
            usd = as_if_steady(usd, requests, window.from_s, window.to_s)
    values = {
        **{metric.name: requests.from_due(metric) for metric in metrics.of_kind(PerRequest)},
        **amounts.of_requests(requests),
        "seconds": _shares(taken, summary.duration_s),
        "joules": _shares(joules, summary.energy.joules if summary.energy else None),
        "usd": _shares(usd, summary.cost.usd if summary.cost else None),
        "passes": np.nan_to_num(passed),
        "passed": passed,
        "passed_if_answered": np.where(requests.ok, passed, np.nan),
        "score": score,
        "input_tokens": np.where(requests.ok, requests["input_tokens"], np.nan),
        "output_tokens": np.where(requests.ok, requests["output_tokens"], np.nan),
        # Only where the text is all that its tokens count.
        "characters": np.where(requests.ok & is_text & (characters > 0), characters, np.nan),
        "answered": np.where(requests.cancelled & ~lost, np.nan, ~lost),
        metrics.TIME_TO_COMPLETION.column: np.where(completed, times.ms, np.nan),
        metrics.TASK_TIME.column: np.where(times.ended if summary.agent else answered, times.ms, np.nan),
        "outlasted": _outlasted(requests).astype(float),
    }
    values["gpu_seconds"] = values["seconds"] * (spec.gpus or np.nan)
    for ratio in metrics.of_kind(Ratio):
        values[ratio.name] = _as_sustained(ratio, values, summary)
    slots = Slots.of(requests) if paced else None
    values["offline"] = np.full(len(table), float(spec.offline))
    values["occupancy"] = np.full(len(table), slots.busy / slots.slots if slots else 0.0)
    values["unmet_wait_ms"] = np.full(len(table), slots.unmet_wait_s * 1e3 if slots else 0.0)
    return Rows(episode, items, items // spec.samples_alike(manifest.workload.about.task), values)


def _outlasted(requests: Columns) -> Mask:
    """Those that the run cut off when they had taken longer than any that ended."""
    taken = requests["ended_ns"] - requests["due_ns"]
    longer: Mask = requests.cut_off & (taken > taken[requests.ok].max(initial=0))
    return longer


def is_paced(manifest: Manifest) -> bool:
    """Whether requests came at their own times, however the server did."""
    spec = Spec.of(manifest)
    if stages := spec.stages:
        return stages.are_rates
    by_trace = manifest.workload.kind == "trace" and not spec.concurrency
    return bool(spec.rate or by_trace) and not spec.offline


def _as_sustained(metric: Ratio, values: Mapping[str, Floats], summary: Summary) -> Floats:
    """Each request's part of the ratio's top, scaled so that the ratio is the summary's."""
    top, bottom = metric.scale * values[metric.top], float(values[metric.bottom].sum())
    shown = summary.value(metric) if summary.steady else None
    return top * shown * bottom / top.sum() if shown and top.sum() > 0 and bottom > 0 else top


def _items(table: pa.Table, manifest: Manifest) -> Ints:
    """Each part of a mix counts its samples from 0."""
    items: Ints = table["sample"].to_numpy()
    if manifest.workload.kind != "mix":
        return items
    parts: Ints = np.array([zlib.crc32(str(name).encode()) >> 2 << 32 for name in table["group"].to_pylist()])
    return items + parts


def _time_taken(sent: Floats, ended: Floats, may_queue: bool) -> Floats:
    """A closed loop's duration is its requests' time over the concurrency. Elsewhere that time may be queueing."""
    if not may_queue:
        return np.nan_to_num(ended - sent)
    ended, gaps = np.nan_to_num(ended), np.zeros(len(ended))
    gaps[np.argsort(ended)] = np.diff(np.sort(ended), prepend=0)
    return gaps


def _shares(weights: Floats, total: float | None) -> Floats:
    """They add up to the summary's total, which includes what retried attempts used."""
    if total is None:
        return np.full(len(weights), np.nan)
    return weights * total / weights.sum() if weights.sum() > 0 else np.full(len(weights), total / max(1, len(weights)))
