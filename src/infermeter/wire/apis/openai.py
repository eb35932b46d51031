"""OpenAI's chat and completions routes, which share one reply format."""

from collections.abc import Sequence
from typing import Any

import msgspec

from infermeter.model.episode import Message, Request, as_messages
from infermeter.wire.apis import chat_calls, chat_reasoning, openai_plain
from infermeter.wire.apis.base import Api, Settings, fields_of
from infermeter.wire.apis.usage import Usage, read_usage
from infermeter.wire.decoding import decode_leniently, error_text, json_text, quote
from infermeter.wire.envelope import Envelope
from infermeter.wire.reply import Reply, ReplyError


class _Delta(msgspec.Struct, gc=False):
    content: str | list[Any] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    thinking_blocks: list[dict[str, Any]] | None = None
    tool_calls: list[chat_calls.Piece] | None = None
    extra_content: dict[str, Any] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None
    token_ids: list[int] | None = None
    usage: Usage | None = None


class _Groq(msgspec.Struct, gc=False):
    usage: Usage | None = None
    error: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Usage | None = None
    x_groq: _Groq | None = None
    # Where llama.cpp and vLLM put their figures on speculation.
    timings: Any = None
    metrics: Any = None
    error: Any = None
    object: str | None = None
    service_tier: str | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


class _OpenAI(Api):
    ends_with_done = True

    def read_event(self, data: bytes, reply: Reply) -> None:
        try:
            event = _decode(data)
        except (ValueError, RecursionError, msgspec.MsgspecError):
            if data.strip() == b"[DONE]":
                reply.ended = True
                return
            event = decode_leniently(data, _Chunk)
        if event.error or event.object == "error":
            raise ReplyError("server_error", error_text(data))
        finish = None
        for choice in event.choices or ():
            if delta := choice.delta or choice.message:
                _read_delta(delta, choice.text, reply)
            else:
                reply.add_chunk(choice.text)
            if choice.token_ids:
                reply.token_ids += choice.token_ids
                reply.running_counts[len(reply.stamps)] = len(reply.token_ids)
            event.usage, finish = event.usage or choice.usage, choice.finish_reason or finish
        reply.service_tier = event.service_tier or reply.service_tier
        if event.usage or event.timings or event.x_groq:
            _read_figures(event, reply)
        if finish or reply.failure:  # Last, since a reply that fails is billed too.
            _finish(finish, event, reply)

    def read_events(self, events: Sequence[bytes], stamps: Sequence[int], reply: Reply) -> None:
        taken = 0 if reply.ended else openai_plain.read_leading(events, stamps, reply)
        if taken < len(events):
            super().read_events(events[taken:], stamps[taken:], reply)

    def is_routine(self, data: bytes) -> bool:
        try:
            event = _decode(data)
        except (ValueError, RecursionError, msgspec.MsgspecError):
            return False
        if event.error or event.object == "error" or (event.x_groq and event.x_groq.error) or not event.choices:
            return False
        return len(event.choices) == 1 and not event.choices[0].finish_reason

    def envelope_of(self, data: bytes) -> Envelope | None:
        return openai_plain.envelope_of(data)

    def read_body(self, data: bytes, reply: Reply) -> None:
        self.read_event(data, reply)
        if not (reply.stamps or reply.finish_reason):
            raise ReplyError("malformed", f"the reply holds no completion: {quote(data)}")


class Chat(_OpenAI):
    route = "/chat/completions"
    forms = frozenset({"text", "messages", "audio", "recording"})

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        cap = settings.dialect.chat_cap
        return _common(request, settings) | {cap: request.max_tokens, "messages": as_messages(request.prompt)}

    def with_reasoning(self, message: Message, reply: Reply) -> Message:
        return chat_reasoning.returned(message, reply)


class Completions(_OpenAI):
    route = "/completions"
    forms = frozenset({"text", "token_ids"})
    needs_cap = True

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        return _common(request, settings) | {"max_tokens": request.max_tokens, "prompt": request.prompt}


def _common(request: Request, settings: Settings) -> dict[str, Any]:
    return fields_of(request, settings) | {
        "model": settings.model,
        "stream": settings.stream,
        "stream_options": {"include_usage": True} if settings.stream else None,
        "ignore_eos": settings.ignore_eos or None,
    }


def _read_delta(delta: _Delta, plain: str | None, reply: Reply) -> None:
    text, thought = delta.content, delta.reasoning or delta.reasoning_content
    if delta.reasoning:
        reply.reasoning_names.add("reasoning")
    if delta.reasoning_content is not None:  # DeepSeek wants even an empty one back.
        reply.reasoning_names.add("reasoning_content")
    if delta.reasoning_details:
        in_details = chat_reasoning.read_details(delta.reasoning_details, reply)
        thought = thought or in_details
    if delta.thinking_blocks:
        in_blocks = chat_reasoning.read_thinking_blocks(delta.thinking_blocks, reply)
        thought = thought or in_blocks
    if isinstance(text, list):
        text, in_parts = chat_reasoning.read_parts(text, reply)
        thought = thought or in_parts
    if delta.extra_content:
        reply.extra_content = json_text(delta.extra_content)
    called = chat_calls.read(delta.tool_calls, reply) if delta.tool_calls else False
    reply.add_chunk(text or delta.refusal or plain, thought, called)


def _finish(reason: str | None, event: _Chunk, reply: Reply) -> None:
    """A stream's usage comes after its finish reason, so a failure waits for it."""
    try:
        if reason and not reply.failure:
            reply.finish(reason)
    except ReplyError as error:
        reply.failure = error.with_traceback(None)
    if reply.failure and (event.usage or not reply.streamed):
        raise reply.failure


def _read_figures(event: _Chunk, reply: Reply) -> None:
    groq = event.x_groq or _Groq()
    if groq.error:
        raise ReplyError("server_error", groq.error)
    if usage := event.usage or groq.usage:
        read_usage(usage, reply)
    speculation = event.metrics.get("speculative_decoding") if isinstance(event.metrics, dict) else None
    if isinstance(speculation, dict):
        reply.count_drafts(
            *map(speculation.get, ("num_draft_tokens", "num_accepted_draft_tokens", "acceptance_histogram"))
        )
    elif isinstance(event.timings, dict):
        reply.count_drafts(event.timings.get("draft_n"), event.timings.get("draft_n_accepted"))
