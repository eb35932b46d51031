"""A closed loop's episodes go, in order, to whichever worker needs more.

With a fixed part each, a worker whose episodes are quick would get through more of them, and so change the mix of
samples and servers, and at the end it would stand idle. A worker holds some ahead, so that no slot waits.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from time import monotonic_ns
from typing import Any

import msgspec

from infermeter.load.phase import Share

# Beside one for each slot, a worker holds the episodes for this long at its pace so far.
_AHEAD_NS = 1_000_000_000
_LEAST_FOR_A_PACE_NS = 100_000_000


class WorkQueue:
    """The coordinator's end: the places that no worker holds or has begun."""

    def __init__(self, count: int | None) -> None:
        self._fresh: Iterator[int] = itertools.count() if count is None else iter(range(count))
        self._returned: list[int] = []

    def draw(self, wanted: int) -> list[int]:
        """Fewer means that there are no more."""
        again, self._returned = self._returned[:wanted], self._returned[wanted:]
        return [*again, *itertools.islice(self._fresh, wanted - len(again))]

    def take_back(self, positions: Iterable[int]) -> None:
        self._returned = sorted([*self._returned, *positions])

    def open(self, parts: Sequence[Share]) -> list[Share]:
        """The parts of one split, each with two places for every slot as its `earlier`."""
        rounds = [self.draw(sum(len(part.lanes) for part in parts)) for _ in range(2)]
        return [
            msgspec.structs.replace(
                part, earlier=[position for drawn in rounds for position in drawn[number :: len(parts)]]
            )
            for number, part in enumerate(parts)
        ]


class _Slots(Share, frozen=True):
    """Either all of a queue's slots, or one that was idle, with its next place as `earlier`."""

    queue: Any = None

    def positions(self, count: int | None) -> Iterator[int]:
        return itertools.chain(self.earlier, self.queue) if self.earlier else iter(self.queue)


class WorkerQueue:
    """A worker's end, for the slots of one share. `run` keeps some of them busy until their places run out."""

    def __init__(self, share: Share, count: int | None, start_ns: int, run: Callable[[Share], Awaitable[None]]) -> None:
        self._share, self._count, self._start_ns, self._run = share, count, start_ns, run
        self._slots = self._low = len(share.lanes)
        self._places, self._latest = deque(share.earlier), max(share.earlier, default=0)
        self._taken = self._running = 0
        # When each slot that found no place became free. Its next episode is due then, so that the wait shows as lag.
        self._idle: deque[int] = deque()
        self._changed = asyncio.Event()

    def __iter__(self) -> Iterator[int]:
        """Unlike a generator, it goes on for the other slots after it has stopped one."""
        return self

    def __next__(self) -> int:
        if len(self._places) <= self._low:
            self._changed.set()
        if not self._places:
            self._idle.append(max(self._share.from_ns, monotonic_ns() - self._start_ns))
            raise StopIteration
        self._taken += 1
        return self._places.popleft()

    async def play(self, draw: Callable[[int], Awaitable[list[int]]]) -> None:
        async with asyncio.TaskGroup() as tasks:
            self._begin(tasks, self._share.lanes, [], self._share.from_ns)
            while self._running or self._idle:
                if not self._idle:
                    await self._changed.wait()
                self._changed.clear()
                self._low = self._slots + (ahead := self._ahead()) // 2
                if (wanted := self._slots + ahead - len(self._places)) > 0:
                    self._places += (drawn := await draw(wanted))
                    while self._idle and self._places:
                        self._begin(tasks, [0], [self._places.popleft()], self._idle.popleft())
                    if len(drawn) < wanted:
                        return
                    self._latest = max(self._latest, drawn[-1])

    def _ahead(self) -> int:
        elapsed_ns = max(_LEAST_FOR_A_PACE_NS, monotonic_ns() - self._start_ns - self._share.from_ns)
        ahead = max(0, self._taken - self._slots) * _AHEAD_NS // elapsed_ns
        if self._count is None:
            return ahead
        # Towards the end it holds less and less, so that all workers finish together.
        return min(ahead, (self._count - 1 - self._latest) * self._slots // (2 * self._share.period))

    def _begin(self, tasks: asyncio.TaskGroup, lanes: list[int], first: list[int], from_ns: int) -> None:
        self._running += 1
        tasks.create_task(self._keep_busy(_Slots(self._share.period, lanes, 0, first, from_ns, self)))

    async def _keep_busy(self, slots: _Slots) -> None:
        await self._run(slots)
        self._running -= 1
        self._changed.set()
