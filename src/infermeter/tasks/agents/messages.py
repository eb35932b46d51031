"""What the timing loop and the host tell each other, as lines of JSON. `key` stands for an episode."""

from typing import Any

import msgspec

from infermeter.tasks.agents.suite import Case


class HostSetup(msgspec.Struct, kw_only=True):
    """The first line."""

    task: str
    cases: dict[int, Case]
    journal: str
    protocol: str
    max_steps: int
    max_tool_errors: int
    latency_s: tuple[float, float]
    failure_share: float
    seed: int
    # Whether text stays out of the journal, and the keys that always do.
    hidden: bool
    secrets: list[str]


class Open(msgspec.Struct, tag=True):
    key: int
    position: int


class Replied(msgspec.Struct, tag=True):
    key: int
    request_id: str
    episode: int
    turn: int
    ok: bool
    text: str
    tool_calls: str | None
    # Whether it hit the token limit.
    cut_off: bool


class TimeUp(msgspec.Struct, tag=True):
    key: int
    # The episode's last request, if it got as far as one.
    request_id: str | None


class Next(msgspec.Struct, tag=True):
    key: int
    # What to add to the conversation. Nothing if the episode is over.
    messages: list[dict[str, Any]]


class Ready(msgspec.Struct, tag=True):
    pass


class Failed(msgspec.Struct, tag=True):
    why: str


ToHost = Open | Replied | TimeUp
FromHost = Next | Ready | Failed
