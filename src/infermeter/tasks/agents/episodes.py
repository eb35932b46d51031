"""A run's episodes, joined from its requests and its journal."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from infermeter.model.records import RequestRecord
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import journal, scoring

_FIELDS = (
    "group", "server", "stretch", "status", "sent_ns", "first_token_ns", "ended_ns", "input_tokens", "cached_tokens",
    "output_tokens", "finish_reason", "before_ns", "ending", "follows",
)  # fmt: skip
PARTS = ("model", "tool", "queue")


class EpisodeSpan(NamedTuple):
    """A stretch of an episode, in milliseconds from when that was due."""

    part: str
    start_ms: float
    end_ms: float


@dataclass(frozen=True)
class Episode:
    """One that came to its end."""

    requests: list[RequestRecord]
    # The calls of each request.
    steps: list[list[journal.Called]]
    end: journal.End
    passed: bool | None
    # Whether it began before its server had answered anything in this stretch of the run.
    cold: bool

    @property
    def calls(self) -> list[journal.Called]:
        return [call for step in self.steps for call in step]

    def ms(self, instant_ns: int | None) -> float:
        assert instant_ns is not None  # Every request of an episode that came to its end has ended.
        return float(instant_ns - self.requests[0].due_ns + self.requests[0].before_ns) / 1e6

    @property
    def duration_ms(self) -> float:
        after_last = self.ms(self.requests[-1].ended_ns) + self.end.after_ns / 1e6
        return max(after_last, *(self.ms(request.ended_ns) for request in self.requests))

    def stages(self) -> Iterator[EpisodeSpan]:
        """They cover the episode without gap or overlap. It waits for the model while any request is in flight."""
        reached = 0.0
        for request in self.requests:
            sent_ns = request.ended_ns if request.sent_ns is None else request.sent_ns
            due, sent, ended = (
                max(reached, self.ms(instant)) for instant in (request.due_ns, sent_ns, request.ended_ns)
            )
            yield from (
                EpisodeSpan("tool", reached, due),
                EpisodeSpan("queue", due, sent),
                EpisodeSpan("model", sent, ended),
            )
            reached = ended
        yield EpisodeSpan("tool", reached, self.duration_ms)

    def spent_ms(self, part: str) -> float:
        return sum(stage.end_ms - stage.start_ms for stage in self.stages() if stage.part == part)

    @property
    def first_useful_ms(self) -> float | None:
        """When the first reply with a call that the task needs had arrived, or else the right answer."""
        for request, calls in zip(self.requests, self.steps, strict=True):
            if any(call.useful for call in calls):
                return self.ms(request.ended_ns)
        return self.duration_ms if self.passed else None

    def total(self, name: str) -> int | None:
        """Over the requests that were answered. Unknown if any of them is."""
        counts = [getattr(request, name) for request in self.requests if request.status == "ok"]
        return sum(counts) if counts and None not in counts else None


def read(folder: RunFolder, known: journal.Journal) -> list[Episode]:
    grouped = requests_by_episode(folder, _FIELDS)
    warm_from, episodes = _first_answers(itertools.chain.from_iterable(grouped)), []
    for requests in grouped:
        first = requests[0]
        if (end := scoring.end_of(requests[-1], known)) and all(row.ended_ns is not None for row in requests):
            began_ns = first.due_ns if first.sent_ns is None else first.sent_ns
            cold = began_ns < warm_from.get((first.stretch, first.server), math.inf)
            steps = [known.steps.get(row.request_id, []) for row in requests]
            episodes.append(Episode(requests, steps, end, scoring.has_passed(end, known), cold))
    return episodes


def requests_by_episode(folder: RunFolder, fields: Sequence[str]) -> list[list[RequestRecord]]:
    rows = sorted(tables.read_records(folder.requests, ["turn", *fields]), key=lambda row: (row.episode, row.turn))
    return [list(requests) for _, requests in itertools.groupby(rows, lambda row: row.episode)]


def _first_answers(rows: Iterable[RequestRecord]) -> dict[tuple[int, int], int]:
    first: dict[tuple[int, int], int] = {}
    for row in rows:
        if row.status == "ok":
            key, instant = (row.stretch, row.server), row.first_token_ns or row.ended_ns or 0
            first[key] = min(instant, first.get(key, instant))
    return first
