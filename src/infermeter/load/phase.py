"""What there is to run, and which part of it falls to one worker."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from infermeter.load.schedule import Arrivals, Schedule
from infermeter.model.episode import Workload

# Arrivals have more lanes than workers, so that those of a lost worker can be spread over the others.
_LANES_PER_WORKER = 32


@dataclass(frozen=True)
class Phase:
    schedule: Schedule
    workload: Workload
    warmup: bool = False
    # For a resumed run: the numbers of the episodes that are left, in order, which stretch this is, and
    # the instant of the run at which it begins.
    episodes: Sequence[int] = range(sys.maxsize)
    stretch: int = 0
    start_ns: int = 0


class Share(msgspec.Struct, frozen=True):
    """Some places of a schedule. Place `p` is in lane `p % period`; a closed loop has a lane for each slot."""

    period: int
    lanes: list[int]
    # For what a lost worker left: all places from `first` on, these before it, and when they were handed over.
    first: int = 0
    earlier: list[int] = []
    from_ns: int = 0

    @classmethod
    def whole(cls, schedule: Schedule, workers: int = 1) -> Self:
        period = _LANES_PER_WORKER * workers if isinstance(schedule.load, Arrivals) else schedule.load.slots
        return cls(period, list(range(period)))

    def positions(self, count: int | None) -> Iterator[int]:
        yield from self.earlier
        for base in itertools.count(self.first - self.first % self.period, self.period) if self.lanes else ():
            for lane in self.lanes:
                if count is not None and base + lane >= count:
                    return
                if base + lane >= self.first:
                    yield base + lane

    def split(self, parts: int) -> list[Self]:
        owner = {lane: number % parts for number, lane in enumerate(self.lanes)}
        return [
            msgspec.structs.replace(
                self,
                lanes=self.lanes[part::parts],
                earlier=[position for position in self.earlier if owner[position % self.period] == part],
            )
            for part in range(parts)
        ]

    def rest(self, begun: bytes, first_wanted: int, now_ns: int) -> Self:
        """Its places from `first_wanted` on that have not begun. `begun` has a byte for each, or ends sooner."""
        waiting = np.flatnonzero(np.frombuffer(begun, np.uint8) == 0)
        is_ours = np.isin(waiting % self.period, self.lanes) & (waiting >= self.first)
        earlier = [position for position in self.earlier if position >= len(begun) or not begun[position]] + waiting[
            is_ours
        ].tolist()
        return msgspec.structs.replace(
            self,
            first=max(self.first, len(begun), first_wanted),
            earlier=[position for position in earlier if position >= first_wanted],
            from_ns=now_ns,
        )
