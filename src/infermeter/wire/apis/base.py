"""What an API module provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from infermeter.model.episode import GREEDY, Message, PromptForm, Request
from infermeter.wire.dialects import Dialect
from infermeter.wire.envelope import Envelope
from infermeter.wire.reply import Reply


@dataclass(frozen=True)
class Settings:
    """What every request of a run has in common."""

    model: str
    stream: bool = True
    ignore_eos: bool = False
    temperature: float | None = None
    reasoning_effort: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    # Whether the model takes our default temperature, once a reply has shown it.
    takes_greedy: bool | None = None


class Api(ABC):
    """The readers raise `ReplyError` for anything that makes the request a failure."""

    # The paths of the API, of a request and of the model list. The last two follow the first.
    base = "/v1"
    route: str
    models_route: str | None = "/models"
    forms: frozenset[PromptForm] = frozenset({"text", "messages"})
    key_variable = "OPENAI_API_KEY"
    # Whether a stream is one JSON object a line, in place of server-sent events.
    json_lines = False
    # Whether a stream's last event is `[DONE]`, so that a JSON event is known not to be the last.
    ends_with_done = False
    # Whether servers can be trusted to say that a reply ended at its limit.
    tells_length = True
    streams = True
    # Whether a request with no limit is refused, or cut off after a few tokens.
    needs_cap = False

    def headers(self, key: str | None, dialect: Dialect) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def target(self, base: str, query: str, model: str) -> tuple[str, str]:
        """The path and the query of a request."""
        return base + self.route, query

    @abstractmethod
    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        """A field whose value is `None` is not sent."""

    def with_reasoning(self, message: Message, reply: Reply) -> Message:
        """`message` repeats the reply's text and tool calls. Add its reasoning, in a form that `body` sends back."""
        return message

    def serialise(self, body: dict[str, Any]) -> bytes:
        return msgspec.json.encode(body)

    @abstractmethod
    def read_event(self, data: bytes, reply: Reply) -> None:
        """Take the data of one streamed event."""

    def read_events(self, events: Sequence[bytes], stamps: Sequence[int], reply: Reply) -> None:
        """Take several, with their times of arrival. An API may do this faster than one by one."""
        for reply.now, data in zip(stamps, events, strict=True):
            if not reply.ended:
                self.read_event(data, reply)

    def is_routine(self, data: bytes) -> bool:
        """Whether this event is known neither to end a reply nor to fail it."""
        return False

    def envelope_of(self, data: bytes) -> Envelope | None:
        """What the events after this one may be expected to repeat, if it holds one piece of text and no more."""
        return None

    @abstractmethod
    def read_body(self, data: bytes, reply: Reply) -> None:
        """Take a whole reply that was not streamed."""


def fields_of(request: Request, settings: Settings) -> dict[str, Any]:
    """A request's own fields under the user's options, by OpenAI's chat names."""
    chosen = {"temperature": settings.temperature, "reasoning_effort": settings.reasoning_effort}
    fields = {**(request.fields or {}), **{name: value for name, value in chosen.items() if value is not None}}
    if settings.takes_greedy is False and fields.get("temperature") is GREEDY:
        del fields["temperature"]
    return fields
