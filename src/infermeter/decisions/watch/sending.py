"""Sends a watch's requests within its daily cap."""

from collections.abc import Sequence

import numpy as np
import uvloop

from infermeter.cost.billing import highest_bill
from infermeter.cost.figures import bills
from infermeter.decisions.watch.history import CAPPED, UNPRICED, History
from infermeter.load.round import Round
from infermeter.model.episode import Request
from infermeter.model.prices import Tariff
from infermeter.model.records import RequestRecord
from infermeter.spec.groups.load import LoadOptions
from infermeter.store import tables
from infermeter.wire.discovery import Server
from infermeter.wire.endpoint import Endpoint


class NotSentError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind, self.message = kind, message


def send(
    load: LoadOptions,
    server: Server,
    tariff: Tariff | None,
    requests: Sequence[Request],
    history: History,
    time: float,
    cap: float | None,
) -> tuple[list[RequestRecord], float]:
    """The records, and the dollars that were booked for them and not spent."""
    if tariff and not tariff.tiers:
        if cap:
            message = f"The price table has no token prices for '{server.info.model}', so the cap cannot be kept."
            raise NotSentError(UNPRICED, message)
        tariff = None
    most = [_most_usd(tariff, server.endpoint, request) for request in requests]
    if not history.reserve(time, sum(most), cap):
        raise NotSentError(CAPPED, f"It could cost ${sum(most):.3g}, which is more than is left of the daily cap.")
    asked = Round(requests)
    uvloop.run(asked.worker(server.endpoint, load.concurrency or 1, load.timeout).run())
    return asked.records, sum(most) - _usd(tariff, asked.records, most)


def error_message(record: RequestRecord) -> str:
    return (record.error_message or "The reply was empty.")[:500].encode(errors="replace").decode()


def _most_usd(tariff: Tariff | None, endpoint: Endpoint, request: Request) -> float:
    """No token is shorter than a byte."""
    return highest_bill(tariff, len(endpoint.encode(request, "")), endpoint.output_cap(request) or 0) if tariff else 0


def _usd(tariff: Tariff | None, records: Sequence[RequestRecord], most: Sequence[float]) -> float:
    """A request that gave no usage may have been billed in full."""
    if not tariff:
        return 0
    billed = bills(tariff, tables.from_records(records))
    return float(np.where(billed.is_known, billed.usd, [most[record.sample] for record in records]).sum())
