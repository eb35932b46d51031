"""The unit of load: a coroutine that takes one sample and talks to the server through a client.

A schedule decides only when episodes start. A single request, a conversation and an agent differ
only in the coroutine.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

import msgspec

from infermeter.model.records import RequestRecord

Message = Mapping[str, Any]
# "audio" is a part of a message, and a "recording" is one to transcribe. A "batch" is texts to embed or rank.
# "calls" are whole bodies, each in the words of its own API. Those of a program have their "own_models" too.
PromptForm = Literal["text", "messages", "token_ids", "audio", "recording", "batch", "calls", "own_models"]


class _Temperature(enum.IntEnum):
    GREEDY = 0


# Temperature 0 as our own default. Unlike a user's 0, it is left out for a model that refuses it.
GREEDY = _Temperature.GREEDY


class Request(msgspec.Struct, frozen=True):
    """What to ask, in no API's words."""

    # Text, chat messages in OpenAI's form, or token ids.
    prompt: str | Sequence[Message] | Sequence[int]
    max_tokens: int | None = None
    # The length that a generated prompt aims at.
    input_tokens: int | None = None
    # More of the body, by OpenAI's chat names: `tools`, `stop`, `temperature`. The user's options win.
    fields: Mapping[str, Any] | None = None
    # If not the run's, such as a LoRA adapter.
    model: str | None = None
    # The texts to embed, or the documents to rank against the prompt.
    batch: Sequence[str] = ()


class Sample(msgspec.Struct, frozen=True):
    """One item of a workload. `position` is its 0-based place in the data."""

    position: int
    request: Request
    # The part of a mix or the category that it belongs to.
    group: str | None = None
    # Whatever else the episode needs, such as the later turns of a conversation.
    script: Any = None
    # Samples of different passes over the data share nothing that real traffic would.
    pass_number: int = 0
    # Its user hangs up on a reply that has not ended this long after it was asked for.
    patience_ns: int | None = None


class Client(Protocol):
    @property
    def last(self) -> RequestRecord | None:
        """The episode's latest record, even if that request was cancelled."""

    def with_reasoning(self, message: Message) -> Message:
        """`message` repeats the last reply's text and tool calls. Add its reasoning, as the API wants it back."""

    def keep_together(self) -> None:
        """Give the episode's requests a session header, so that a router can send them to one replica."""

    def worked(self) -> None:
        """Say that the episode was busy until now, as with tools. A closed loop's next is due no sooner."""

    async def send(self, request: Request, after_s: float = 0) -> RequestRecord:
        """Send, time and record one request. A failure is a record too, never an exception.

        An episode's first request is due when the episode is; a later one, `after_s` after the last ended.
        """


class Helper(ABC):
    """Something that episodes talk to beside the server, such as an agent's tools. It stays in the run's own process.

    In a worker process a stand-in takes its place, so messages and answers must be fit to pickle.
    """

    @abstractmethod
    def tell(self, message: Any) -> None: ...

    @abstractmethod
    async def ask(self, message: Any) -> Any: ...


Episode = Callable[[Sample, Client], Awaitable[None]]


class Workload(Protocol):
    @property
    def episode(self) -> Episode: ...

    def sample(self, index: int) -> Sample:
        """The sample of the run's `index`th episode. It is called on the timing loop, so it is cheap."""


async def single_request(sample: Sample, client: Client) -> None:
    await client.send(sample.request)


def as_messages(prompt: Any) -> list[Message]:
    """Of a prompt that is text or messages."""
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
