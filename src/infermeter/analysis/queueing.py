"""What a run under a rate shows of the server's queue: whether it stayed level, and what a longer run could meet."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from infermeter.analysis import timeline
from infermeter.analysis.columns import Columns, Floats, Mask, known

_PARTS, _FEWEST_IN_PART = 5, 3
# A rise counts from this share of the time that it took, which is about the share of the load that goes unserved;
# from this share of a reply; and from so many seconds.
_OF_RUN, _OF_REPLY, _LEAST_S = 0.01, 0.2, 0.05
_NO_CHANCE = 2.5
# Standard errors by which the mean reply may be longer than it was in the run.
_WORK_ERRORS = 2.5


@dataclass(frozen=True)
class Trend:
    kind: Literal["level", "unclear", "growing"] = "level"
    # The typical wait, or time of a reply, early and late in the run.
    early_s: float = 0
    late_s: float = 0


def trend(columns: Columns, from_s: float = 0, *, by_pace: bool = True) -> Trend:
    """A server with no limit on its batch queues nothing, and slows every reply instead. The load began `from_s`."""
    first = (columns["turn"] == 0) & (columns.ok | columns.where("error", "timeout"))
    first |= (columns["turn"] == 0) & columns.cancelled & ~np.isnan(columns["first_token_ns"])
    order = np.flatnonzero(first)[np.argsort(columns["due_ns"][first], kind="stable")]
    due = columns["due_ns"][order] / 1e9
    waits = (columns["sent_ns"] - columns["due_ns"])[order] / 1e9 + columns.waits_s[order]
    if len(order) < _PARTS * _FEWEST_IN_PART or not (reply_s := typical_reply_s(columns)):
        return Trend()
    paces = pace_s(columns)[order]
    # While the server fills and drains, its pace changes anyway.
    full = ~np.isnan(paces) & (due >= from_s + reply_s) & (due <= due[-1] - reply_s) & by_pace
    trends = [_of(due[kept], values[kept], reply_s) for values, kept in ((waits, ~np.isnan(waits)), (paces, full))]
    return max(trends, key=lambda each: ("level", "unclear", "growing").index(each.kind))


def slowing(columns: Columns, from_s: float, to_s: float) -> Trend:
    """Of the whole replies between those times of a closed loop, which has no queue to grow."""
    due = columns["due_ns"] / 1e9
    kept = np.flatnonzero(columns.ok & (due >= from_s) & (due <= to_s) & ~np.isnan(columns["e2e_ms"]))
    kept = kept[np.argsort(due[kept], kind="stable")]
    seconds = columns["e2e_ms"][kept] / 1e3
    return _of(due[kept], seconds, float(np.median(seconds))) if len(kept) else Trend()


def _of(due: Floats, seconds: Floats, reply_s: float) -> Trend:
    if len(due) < _PARTS * _FEWEST_IN_PART:
        return Trend()
    parts = np.array_split(seconds, _PARTS)
    medians = [float(np.median(part)) for part in parts]
    last = seconds[-max(_FEWEST_IN_PART, len(seconds) // 20) :]
    early, late = medians[0], max(medians[-1], float(np.median(last)))
    # What sets one request apart from the next is its own work, since a queue changes slowly.
    noise = 1.3 * float(np.median(np.abs(np.diff(seconds)))) * math.sqrt(1 / len(parts[0]) + 1 / len(last))
    least = max(_OF_RUN * float(due[-1] - due[0]), _OF_REPLY * reply_s, _LEAST_S, _NO_CHANCE * noise)
    if late - early <= least:
        return Trend("level", early, late)
    rose = sum(after > before for before, after in itertools.pairwise(medians)) >= _PARTS - 2
    never_emptied = float(np.quantile(seconds[len(seconds) // 2 :], 0.05)) > early + least / 2
    is_plain = rose and never_emptied and medians[-1] == max(medians) and medians[-1] - early > 3 * least
    return Trend("growing" if is_plain else "unclear", early, late)


def pace_s(columns: Columns) -> Floats:
    """How long a reply of the typical length would take to write, at each request's TPOT."""
    tokens = columns.of_ok("output_tokens")
    return columns["tpot_ms"] / 1e3 * (float(np.median(tokens)) if len(tokens) else 0)


def service_s(columns: Columns) -> Floats:
    """Each ok request's time, without the part of its wait that the quickest did not have."""
    times = (columns["ended_ns"] - columns["sent_ns"]) / 1e9
    waits = columns.of_ok("ttft_ms") / 1e3
    queued = (
        (columns["ttft_ms"] / 1e3 - np.quantile(waits, 0.01, method="lower")).clip(0)
        if len(waits)
        else np.zeros(len(times))
    )
    return np.where(columns.ok, times - np.nan_to_num(queued), np.nan)


def typical_reply_s(columns: Columns, share: float = 0.5) -> float:
    """Without its queueing. Where replies are not streamed, only the first ones show that."""
    service = known(service_s(columns)[np.argsort(columns["due_ns"], kind="stable")])
    early = service if len(columns.of_ok("ttft_ms")) else service[: max(_PARTS, len(service) // 10)]
    return float(np.quantile(early, share, method="lower")) if len(early) else 0.0


@dataclass(frozen=True)
class Slots:
    """The server as a queue with no more room than the run saw in use, which is the worst that the run allows.

    A short run may meet no burst. This says, by Erlang's formula with Allen and Cunneen's correction, how long the
    bursts of a long one could have to wait.
    """

    slots: int
    # The mean time in a slot, the slots in use on average, and the standard error of that as a share.
    service_s: float
    busy: float
    error: float
    # The mean of the squared coefficients of variation of the arrivals and of the work.
    unevenness: float
    # What each request of the run waited in the queue, and how many replies fit into the run end to end.
    queued_s: Floats
    replies: float
    # The requests that came when every slot was taken.
    found_full: Mask

    @classmethod
    def of(cls, columns: Columns) -> Self | None:
        service, due = service_s(columns), np.sort(columns["due_ns"]) / 1e9
        ok = ~np.isnan(service)
        if ok.sum() < _PARTS or not (span := float(due[-1] - due[0])) or not (mean := float(service[ok].mean())):
            return None
        ends, count = columns["ended_ns"][ok] / 1e9, int(ok.sum())
        # When a request left the queue is known only roughly, and it must not seem to overlap the one before it.
        doubt_s = min(0.05 * mean, 0.5 * float(columns.waits_s[ok].min()))
        starts, sent = np.sort(ends - service[ok] + doubt_s), columns["sent_ns"] / 1e9
        slots = max(1, int(timeline.open_at_starts(starts, ends).max()))
        in_use = np.searchsorted(starts, sent) - np.searchsorted(np.sort(ends), sent)
        found_full = ok & (in_use >= slots - math.isqrt(slots) // 2)
        of_work, of_arrivals = float(service[ok].var()) / mean**2, float(np.diff(due).var() / np.diff(due).mean() ** 2)
        queued = (
            (columns["ended_ns"] - columns["sent_ns"]) / 1e9 - service + np.nan_to_num(columns["cap_wait_ns"]) / 1e9
        )
        busy, error = (count - 1) / span * mean, math.sqrt(of_work / count)
        return cls(slots, mean, busy, error, (of_work + of_arrivals) / 2, queued, span / mean, found_full)

    def at_best(self) -> Self:
        """With replies shorter by one standard error, since a run that met a burst drew more long ones than most."""
        return replace(self, error=-self.error / _WORK_ERRORS)

    def _waiting(self, longer: float) -> tuple[float, float]:
        """The share of requests that wait, and their mean wait, as a run so many times as long would bound them."""
        busy, blocked = min(self.slots - 0.01, self.busy * math.exp(_WORK_ERRORS * self.error / math.sqrt(longer))), 1.0
        for count in range(1, self.slots + 1):
            blocked = busy * blocked / (count + busy * blocked)
        return blocked / (1 - busy / self.slots * (1 - blocked)), self.service_s * self.unevenness / (self.slots - busy)

    @property
    def unmet_wait_s(self) -> float:
        """By how much the mean wait of a long run could be longer than this one's."""
        return 6 * math.prod(self._waiting(6)) / math.sqrt(1 + self.replies / 25)

    def share_over(self, values_s: Floats, limit_s: float, longer: float = 1) -> float:
        """`values_s` has a time for each request, of which its wait in the queue is a part."""
        room, (share, wait_s) = known(limit_s - (values_s - self.queued_s)), self._waiting(longer)
        over = np.where(room < 0, 1, share * np.exp(-room.clip(0) / max(1e-9, wait_s)))
        return float(over.mean()) if len(over) else 0.0
