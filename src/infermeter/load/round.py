"""A few requests outside any run, such as a judge's, whose records are kept in memory."""

import secrets
from collections.abc import Sequence

from infermeter.load import schedule
from infermeter.load.driver import SendOptions
from infermeter.load.phase import Phase
from infermeter.load.worker import Allowance, Worker
from infermeter.model.episode import Episode, Request, Sample, single_request
from infermeter.model.records import RequestRecord
from infermeter.wire.endpoint import Endpoint


class Round:
    """Both the workload and the log. A record's `sample` is its request's place."""

    def __init__(self, requests: Sequence[Request], episode: Episode = single_request) -> None:
        self._requests, self.episode = requests, episode
        # The last attempt at each request, and the attempts before those.
        self.records: list[RequestRecord] = []
        self.superseded: list[RequestRecord] = []

    def worker(
        self, endpoint: Endpoint, at_once: int, timeout_s: float, retries: int = 0, budget: Allowance | None = None
    ) -> Worker:
        count = len(self._requests)
        phase = Phase(schedule.Schedule(schedule.Concurrency(min(at_once, count)), count), self)
        options = SendOptions(secrets.token_hex(4), timeout_s, portable=False, retries=retries)
        return Worker([endpoint], [phase], self, options, budget=budget)

    def sample(self, index: int) -> Sample:
        return Sample(index, self._requests[index])

    def sent(self, record: RequestRecord) -> None:
        pass

    def ended(self, record: RequestRecord) -> None:
        (self.superseded if record.superseded else self.records).append(record)
