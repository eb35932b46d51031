"""Running counts of a phase, for live progress and for giving up on a hopeless run."""

import math
import re
from collections import deque
from collections.abc import Sequence
from time import monotonic_ns
from typing import NamedTuple, Self

from infermeter.load.retries import RETRYABLE_STATUSES
from infermeter.load.schedule import Schedule
from infermeter.model import metrics
from infermeter.model.manifest import StopReason
from infermeter.model.metric import OneRequest, PerRequest
from infermeter.model.records import RequestRecord

_MISCONFIGURED_STATUSES = {401, 403, 404, 405, 407}
_ABOUT_THE_PROMPT = re.compile(r"moderat|flagged|content|safety|guardrail", re.I)
_ABOUT_THE_MODEL = re.compile(
    r"model\b.{0,200}(not found|not exist|not available)|(unknown|invalid|no such|not a valid) model|pinned to", re.I
)
_REJECTIONS_TO_STOP = 20
_OPENING = range(_REJECTIONS_TO_STOP)
# The progress line shows the medians of so many replies. At a high rate, those are every second or third, and so on.
_RECENT, _MOST_SAMPLED_PER_S = 200, 50
# A prime step, so that they are not all of one server or one part of a mix.
_LATER_EPISODES = range(0, 20_000, 31)


class Waited(NamedTuple):
    """A request that may be timed again."""

    request_id: str
    episode: int
    turn: int
    sample: int
    server: int
    sent_s: float
    wait_s: float
    # Those that were written within that wait, and the size of the reply.
    tokens: int
    output_bytes: int

    @classmethod
    def of(cls, record: RequestRecord) -> Self:
        return cls(
            record.request_id, record.episode, record.turn, record.sample, record.server, (record.sent_ns or 0) / 1e9,
            record.wait_s or 0, 0 if record.first_token_ns else record.output_tokens or 0, record.output_bytes or 0,
        )  # fmt: skip


def is_misconfigured(record: RequestRecord) -> bool:
    """Whether every request would fail as this one did, because the key, the route or the model is wrong."""
    status, message = record.http_status or 0, record.error_message or ""
    if status == 403:
        return not _ABOUT_THE_PROMPT.search(message)
    if status in (400, 422):
        return bool(_ABOUT_THE_MODEL.search(message))
    return status in _MISCONFIGURED_STATUSES or 300 <= status < 400


class Tally:
    """Written on the timing loop. Other threads may read it."""

    def __init__(self, schedule: Schedule, warmup: bool, zero_ns: int, opening: Sequence[int] = _OPENING) -> None:
        """`opening` has the numbers of the episodes that come first."""
        self.schedule, self.warmup, self._zero_ns = schedule, warmup, zero_ns
        self.in_flight = self.ok = self.failed = self.episodes = 0
        live = (metric for metric in metrics.of_kind(PerRequest) if metric.shown == "live")
        self.recent = {metric: deque[float](maxlen=_RECENT) for metric in live}
        self.counts_cache_hits = False
        self.waits: list[Waited] = []
        self.first_failure: RequestRecord | None = None
        self._opening, self._rejected_at_start = opening[:_REJECTIONS_TO_STOP], 0

    @property
    def elapsed_s(self) -> float:
        return max(0, monotonic_ns() - self._zero_ns) / 1e9

    def sent(self) -> None:
        self.in_flight += 1

    def ended(self, record: RequestRecord) -> StopReason | None:
        """Count a request, and say if the run should stop."""
        self.in_flight -= record.sent_ns is not None
        if record.superseded:
            return None
        if record.status == "failed":
            self.failed += 1
            return self._judge_failure(record)
        if record.status == "ok":
            self.ok += 1
            self.counts_cache_hits |= record.cached_tokens is not None
            if record.is_early or (record.episode in _LATER_EPISODES and not record.turn):
                self.waits.append(Waited.of(record))
            if not self.ok % math.ceil(self.ok / (1 + self.elapsed_s) / _MOST_SAMPLED_PER_S):
                self._sample(OneRequest(record))
        return None

    def _sample(self, request: OneRequest) -> None:
        for metric, recent in self.recent.items():
            if math.isfinite(value := request.value(metric.formula)):
                recent.append(value)

    def _judge_failure(self, record: RequestRecord) -> StopReason | None:
        if (record.episode, record.turn) == (self._opening[0], 0):
            self.first_failure = record
        status = record.http_status or 0
        if self.ok or not 300 <= status < 500 or status in RETRYABLE_STATUSES:
            return None
        # By episode, not by arrival: under load, a few quick refusals come before any slow success.
        self._rejected_at_start += record.episode in self._opening and record.turn == 0
        # A user's program may only be trying a route or a model, and go on with another.
        is_fatal = record is self.first_failure and is_misconfigured(record) and not record.api
        return "rejected" if is_fatal or self._rejected_at_start == _REJECTIONS_TO_STOP else None
