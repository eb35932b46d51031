"""What a pool's coordinator and its workers tell each other. Instants are on the worker's monotonic clock."""

import msgspec

from infermeter.load.phase import Share
from infermeter.model.manifest import StopReason
from infermeter.model.records import RequestRecord


class _WorkerMessage(msgspec.Struct, tag=True, array_like=True, gc=False):
    pass


class Ping(_WorkerMessage):
    coordinator_ns: int


class Prepare(_WorkerMessage):
    phase: int
    share: Share


class StartPhase(_WorkerMessage):
    phase: int
    share: Share
    start_ns: int


class Enough(_WorkerMessage):
    pass


class SharedValue(_WorkerMessage):
    ticket: int
    pickled: bytes


class Stop(_WorkerMessage):
    pass


class Hello(_WorkerMessage):
    # The machine and network that it is on, the sockets that it may open, and why it cannot work, if it cannot.
    loopback_scope: str
    most_connections: int
    problem: str | None


class Pong(_WorkerMessage):
    coordinator_ns: int
    monotonic_ns: int
    wall_ns: int


class WorkerReady(_WorkerMessage):
    # How long before the start it must be told of it.
    notice_ns: int


class Records(_WorkerMessage):
    sent: list[RequestRecord]
    ended: list[RequestRecord]
    episodes: int
    at_ns: int


class SharedQuery(_WorkerMessage):
    """For a helper in the coordinator's process. With no ticket, no answer is awaited."""

    helper: int
    ticket: int | None
    pickled: bytes


class DrawWork(_WorkerMessage):
    """For more places of a closed loop."""

    ticket: int
    wanted: int


class Done(_WorkerMessage):
    """One for each `StartPhase`, after its last records."""


class GaveUp(_WorkerMessage):
    reason: StopReason


class Bye(_WorkerMessage):
    clock_steps: int


Order = Ping | Prepare | StartPhase | Enough | SharedValue | Stop
Report = Pong | WorkerReady | Records | SharedQuery | DrawWork | Done | GaveUp | Bye
