"""Sends all of a run's load from this process."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from time import monotonic_ns
from typing import Protocol

from infermeter.load.client import Recorder
from infermeter.load.driver import Driver, SendOptions
from infermeter.load.phase import Phase, Share
from infermeter.load.scheduler import Observer, Scheduler
from infermeter.model.manifest import StopReason
from infermeter.model.records import RequestRecord
from infermeter.wire.endpoint import Endpoint


class Allowance(Protocol):
    """What may still be spent, such as a budget."""

    @property
    def spent_out(self) -> bool: ...

    @property
    def refused(self) -> bool: ...

    def reserve(self, record: RequestRecord, size: int, /) -> bool: ...

    def settle(self, record: RequestRecord, /) -> None: ...


class Worker(Scheduler):
    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        phases: Sequence[Phase],
        log: Recorder,
        options: SendOptions,
        *,
        observer: Observer | None = None,
        budget: Allowance | None = None,
    ) -> None:
        super().__init__(phases, log, observer)
        self._endpoints, self._budget = endpoints, budget
        self._options = options

    def ended(self, record: RequestRecord) -> None:
        super().ended(record)
        if self._budget:
            self._budget.settle(record)
            if self._budget.spent_out:
                self.stop("budget")

    def episode_ended(self) -> None:
        self.tally.episodes += 1

    @contextlib.asynccontextmanager
    async def _sending(self) -> AsyncIterator[None]:
        self._driver = Driver(self._endpoints, self._options, self, admit=self._admit if self._budget else None)
        try:
            yield
        finally:
            self._driver.close()
            self.clock_steps = self._driver.clock_steps

    async def _run_phase(self, phase: Phase) -> None:
        share = Share.whole(phase.schedule)
        start = await self._driver.prepare(phase, share) + monotonic_ns()
        self._begin(phase, start)
        await self._driver.run(phase, share, start)

    def _ending(self) -> StopReason:
        return "budget" if self._budget and self._budget.refused else super()._ending()

    def _admit(self, record: RequestRecord, size: int) -> bool:
        """Replies that are under way have been paid for, so they may end."""
        assert self._budget
        if self._budget.reserve(record, size):
            return True
        self.enough = True
        if self._budget.spent_out:
            self.stop("budget")
        return False
