"""Spreads the starts of a closed loop's users over the length of a reply.

Users who start together stay in step on a batching server, and always queue behind each other's prompts. How long a
reply takes under the load is not known beforehand, so the first user's reply is the clock: with a third of its chunks
in, a third of the users have started.
"""

import asyncio
import math
import statistics
from time import monotonic_ns

from infermeter.load.client import EpisodeClient
from infermeter.load.phase import Phase
from infermeter.load.recording import prompt_characters
from infermeter.model.records import RequestRecord
from infermeter.wire.endpoint import Endpoint
from infermeter.workloads.conversation import Turn

_POLL_S = 0.001
_CHUNKS_WITHOUT_A_LIMIT = 256
# How long the first reply may be silent before time takes its place, and over how long that starts the others.
_PATIENCE_S, _PATIENCE_S_PER_CHARACTER, _BLIND_S = 1.0, 0.0005, 4.0
_MOST_OF_DURATION = 0.75
_MOST_FAILURES = 3
_SAMPLES_SIZED = 9


def pause_to_spread_over(phase: Phase, users: int) -> float:
    """What a typical user thinks before a second turn. It is nothing if most of them have only one."""
    scripts = (phase.workload.sample(episode).script for episode in phase.episodes[: min(users, _SAMPLES_SIZED)])
    seconds = (script[0] if isinstance(script, list | tuple) and script else None for script in scripts)
    pauses = [turn.think_s if isinstance(turn, Turn) else 0 for turn in seconds]
    return min(statistics.median_high(pauses or [0]), _MOST_OF_DURATION * (phase.schedule.duration_s or math.inf))


class Ramp:
    def __init__(self, phase: Phase, endpoint: Endpoint, users: int, start: int) -> None:
        requests = [phase.workload.sample(episode).request for episode in phase.episodes[: min(users, _SAMPLES_SIZED)]]
        self._chunks = statistics.median(endpoint.output_cap(each) or _CHUNKS_WITHOUT_A_LIMIT for each in requests)
        size = prompt_characters(requests[0]) or 4 * len(requests[0].prompt)
        self._patience_s = (_PATIENCE_S + _PATIENCE_S_PER_CHARACTER * size) * max(1, users / self._chunks)
        self._users, self._start, self._duration_s = users, start, phase.schedule.duration_s
        # The first user's episode.
        self.first_user: EpisodeClient | None = None
        self._failures = self._chunks_seen = 0
        # The share of a reply's length that has passed, and the part of that which is owed to silence.
        self._progress = self._blind = 0.0
        # Known once a reply has ended.
        self.reply_s: float | None = None
        self._polled = self._heard = start

    def ended(self, record: RequestRecord | None) -> None:
        if record and record.status == "ok" and record.ended_ns is not None and record.sent_ns is not None:
            self.reply_s = self.reply_s or max(1, record.ended_ns - record.sent_ns) / 1e9
        else:
            self._failures += 1

    async def until(self, user: int) -> None:
        while self._progress < user / self._users and self._failures < _MOST_FAILURES:
            await asyncio.sleep(_POLL_S)
            self._advance(monotonic_ns())

    def _advance(self, now: int) -> None:
        passed_s, self._polled = max(0, now - self._polled) / 1e9, max(now, self._polled)
        if self.reply_s:
            self._progress += passed_s / self.reply_s
        elif self.first_user and (record := self.first_user.last) and record.status == "ok":
            self.ended(record)
        elif self.first_user:
            self._follow(self.first_user, now, passed_s)
        if self._duration_s:
            self._progress = max(self._progress, (now - self._start) / 1e9 / (_MOST_OF_DURATION * self._duration_s))

    def _follow(self, first_user: EpisodeClient, now: int, passed_s: float) -> None:
        chunks, sent, first = first_user.progress()
        if chunks > self._chunks_seen and sent and first and chunks > 1:
            # The wait for the first chunk is a part of the cycle too. It is counted in chunks, and comes last.
            wait = (first - sent) * (chunks - 1) / max(1, now - first)
            cycle = self._chunks - 1 + wait
            self._progress = max(self._progress, self._blind + (chunks - 1) / cycle + wait / cycle % (1 / self._users))
        if chunks != self._chunks_seen:
            self._chunks_seen, self._heard = chunks, now
        elif (now - self._heard) / 1e9 > self._patience_s:
            self._blind += passed_s / _BLIND_S
            self._progress += passed_s / _BLIND_S
