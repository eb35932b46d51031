"""The quick way through the events that hold one piece of text and nothing else, as nearly all do.

Each field that `openai.py` reads and these types do not must be null here, so any other event is refused
and takes the ordinary way.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec

from infermeter.wire.envelope import Envelope
from infermeter.wire.reply import Reply

_Piece = Annotated[str, msgspec.Meta(min_length=1)]
_Empty = Literal[""] | None
_T = TypeVar("_T")


class _PlainDelta(msgspec.Struct, gc=False, kw_only=True):
    refusal: None = None
    tool_calls: None = None
    reasoning_details: tuple[()] | None = None
    thinking_blocks: tuple[()] | None = None
    extra_content: None = None


class _Answer(_PlainDelta):
    content: _Piece
    reasoning: _Empty = None
    reasoning_content: None = None


class _AnswerBesideEmpty(_PlainDelta):
    content: _Piece
    reasoning_content: Literal[""]
    reasoning: _Empty = None


class _Reasoning(_PlainDelta):
    reasoning: _Piece
    reasoning_content: None = None
    content: _Empty = None


class _ReasoningTwice(_PlainDelta):
    reasoning: _Piece
    reasoning_content: str
    content: _Empty = None


class _ReasoningContent(_PlainDelta):
    reasoning_content: _Piece
    reasoning: _Empty = None
    content: _Empty = None


class _PlainChoice(msgspec.Struct, gc=False, kw_only=True):
    message: None = None
    finish_reason: None = None
    token_ids: None = None
    usage: None = None


class _Chat(_PlainChoice, Generic[_T]):
    delta: _T
    text: None = None


class _Completion(_PlainChoice):
    text: _Piece
    delta: None = None


class _PlainChunk(msgspec.Struct, Generic[_T], gc=False):
    choices: tuple[_T]
    object: Literal["chat.completion.chunk", "text_completion"] | None = None
    usage: None = None
    x_groq: None = None
    timings: None = None
    error: None = None
    service_tier: str | None = None


def _answers(events: list[Any]) -> list[str]:
    return [event.choices[0].delta.content for event in events]


def _thoughts(events: list[Any]) -> list[str]:
    return [event.choices[0].delta.reasoning for event in events]


# A decoder, how to get the pieces from its events, whether they are reasoning, and the fields for that which they have.
_KINDS: Sequence[tuple[Callable[[bytes], Any], Callable[[list[Any]], list[str]], bool, tuple[str, ...]]] = (
    (msgspec.json.Decoder(_PlainChunk[_Chat[_Answer]]).decode, _answers, False, ()),
    (
        msgspec.json.Decoder(_PlainChunk[_Completion]).decode,
        lambda events: [event.choices[0].text for event in events],
        False,
        (),
    ),
    (msgspec.json.Decoder(_PlainChunk[_Chat[_Reasoning]]).decode, _thoughts, True, ("reasoning",)),
    (
        msgspec.json.Decoder(_PlainChunk[_Chat[_ReasoningContent]]).decode,
        lambda events: [event.choices[0].delta.reasoning_content for event in events],
        True,
        ("reasoning_content",),
    ),
    (
        msgspec.json.Decoder(_PlainChunk[_Chat[_ReasoningTwice]]).decode,
        _thoughts,
        True,
        ("reasoning", "reasoning_content"),
    ),
    (msgspec.json.Decoder(_PlainChunk[_Chat[_AnswerBesideEmpty]]).decode, _answers, False, ("reasoning_content",)),
)
# With fewer events, finding their kind could cost more than it saves.
_FEWEST = 4
_find_piece = re.compile(rb'"(?:content|text|reasoning|reasoning_content)": ?"((?:[^"\\]|\\.)+)"').search


def read_leading(events: Sequence[bytes], stamps: Sequence[int], reply: Reply) -> int:
    """Take the plain events of one kind that come first, and say how many those are."""
    for decode, pieces_of, reasoning, names in _KINDS if len(events) >= _FEWEST else ():
        decoded: list[Any] = []
        with contextlib.suppress(ValueError, RecursionError, msgspec.MsgspecError):
            decoded.extend(map(decode, events))  # Those before a refused one stay in the list.
        if decoded:
            tier = decoded[-1].service_tier or decoded[0].service_tier
            _add(reasoning, names, tier, pieces_of(decoded), stamps[: len(decoded)], reply)
            return len(decoded)
    return 0


def envelope_of(data: bytes) -> Envelope | None:
    """That of a plain event. Putting another piece into it shows that the right string was cut out."""
    if not (span := _find_piece(data)) or b"\n" in data or b"\r" in data:
        return None
    before, after = data[: span.start(1)], data[span.end(1) :]
    for decode, pieces_of, reasoning, names in _KINDS:
        try:
            events = [decode(data), decode(b"%b%b+%b" % (before, span[1], after))]
        except (ValueError, RecursionError, msgspec.MsgspecError):
            continue
        piece, longer = pieces_of(events)
        add = partial(_add, reasoning, names, events[0].service_tier)
        return Envelope(before, after, add) if longer == f"{piece}+" and len(names) < 2 else None
    return None


def _add(
    reasoning: bool, names: Sequence[str], tier: str | None, pieces: list[str], stamps: Sequence[int], reply: Reply
) -> None:
    reply.add_chunks(pieces, stamps, reasoning=reasoning)
    reply.reasoning_names.update(names)
    reply.service_tier = tier or reply.service_tier
