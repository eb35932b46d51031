"""Anthropic's messages route."""

from typing import Any

import msgspec

from infermeter.model.episode import Message, Request, as_messages
from infermeter.wire.apis import chat_messages as chat
from infermeter.wire.apis.base import Api, Settings, fields_of
from infermeter.wire.apis.usage import Usage, read_usage
from infermeter.wire.decoding import decode, error_text, json_text, quote
from infermeter.wire.dialects import Dialect
from infermeter.wire.reply import Reply, ReplyError, ToolCall

_VERSION = "2023-06-01"
_SYSTEM_ROLES = ("system", "developer")
_THINKING = ("thinking", "redacted_thinking")


class _Block(msgspec.Struct, gc=False):
    """A content block, or a delta."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _MessageEvent(msgspec.Struct, gc=False):
    """An event, or a whole message."""

    type: str | None = None
    index: int = 0
    message: "_MessageEvent | str | None" = None
    content: list[_Block] | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
    error: Any = None


class Messages(Api):
    route = "/messages"
    models_route = "/models?limit=1000"
    key_variable = "ANTHROPIC_API_KEY"
    needs_cap = True

    def headers(self, key: str | None, dialect: Dialect) -> dict[str, str]:
        # Other servers that speak this API mostly look for a bearer token.
        bearer = {} if dialect.kind == "anthropic" else super().headers(key, dialect)
        return {"Anthropic-Version": _VERSION, **({"X-Api-Key": key} if key else {}), **bearer}

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        messages, fields = as_messages(request.prompt), fields_of(request, settings)
        effort, tools = fields.pop("reasoning_effort", None), fields.pop("tools", None)
        stop, choice = fields.pop("stop", None), fields.pop("tool_choice", None)
        fields.pop("seed", None)
        output = {} if effort in (None, "none") else {"effort": effort}
        if schema := chat.reply_schema(fields.get("response_format")).get("schema"):
            output["format"], fields["response_format"] = {"type": "json_schema", "schema": schema}, None
        return fields | {
            "model": settings.model,
            "stream": settings.stream,
            "max_tokens": request.max_tokens,
            "system": "\n\n".join(chat.text(m) for m in messages if m.get("role") in _SYSTEM_ROLES) or None,
            "messages": _turns([m for m in messages if m.get("role") not in _SYSTEM_ROLES]),
            "stop_sequences": chat.stops(stop),
            "tools": tools and [_tool(tool) for tool in tools],
            "tool_choice": choice and _tool_choice(choice),
            "thinking": {"type": "disabled"} if effort == "none" else None,
            "output_config": output or None,
            "ignore_eos": settings.ignore_eos or None,
        }

    def with_reasoning(self, message: Message, reply: Reply) -> Message:
        blocks = [block for block in reply.blocks.whole() if _goes_back(block)]
        return {**message, chat.BLOCKS: blocks} if any(b["type"] in _THINKING for b in blocks) else message

    def read_event(self, data: bytes, reply: Reply) -> None:
        event = _decode(data)
        if block := event.content_block:
            reply.keep(event.index, decode(data, dict)["content_block"])
            if block.type == "tool_use":
                reply.tool_calls[event.index] = ToolCall(block.id or "", block.name or "")
            reply.add_chunk(block.text, block.thinking, block.type == "tool_use")
        elif delta := event.delta:
            if delta.partial_json:
                reply.tool_calls.setdefault(event.index, ToolCall()).arguments += delta.partial_json
            for name, piece in (("text", delta.text), ("thinking", delta.thinking), ("signature", delta.signature)):
                if piece:
                    reply.blocks.extend(event.index, name, piece)
            reply.add_chunk(delta.text, delta.thinking, bool(delta.partial_json))
        _read_end(event.message if isinstance(event.message, _MessageEvent) else event, reply)
        reply.ended = event.type == "message_stop"

    def read_body(self, data: bytes, reply: Reply) -> None:
        message = _decode(data)
        blocks = message.content or []
        for index, block in enumerate(blocks):
            if block.type == "tool_use":
                reply.tool_calls[index] = ToolCall(block.id or "", block.name or "", json_text(block.input))
        if reply.tool_calls:
            for index, fields in enumerate(decode(data, dict)["content"]):
                reply.keep(index, fields)
        text, thinking = "".join(b.text or "" for b in blocks), "".join(b.thinking or "" for b in blocks)
        reply.add_chunk(text, thinking, bool(reply.tool_calls))
        _read_end(message, reply)
        if not (reply.stamps or reply.finish_reason):
            raise ReplyError("malformed", f"the reply holds no message: {quote(data)}")


def _goes_back(block: chat.Json) -> bool:
    """A blank text is refused."""
    kind = block.get("type")
    return kind in (*_THINKING, "tool_use") or (kind == "text" and bool((block.get("text") or "").strip()))


def _decode(data: bytes) -> _MessageEvent:
    event = decode(data, _MessageEvent)
    if event.error or event.type == "error":
        raise ReplyError("server_error", error_text(data))
    return event


def _read_end(event: _MessageEvent, reply: Reply) -> None:
    if usage := event.usage:
        # The input comes in three parts, and a later event may replace any of them.
        parts = reply.input_parts
        given = {"new": usage.input_tokens, "written": usage.cache_creation_input_tokens}
        if (lifetimes := usage.cache_creation) and given["written"] is None:
            given["written"] = (lifetimes.ephemeral_5m_input_tokens or 0) + (lifetimes.long or 0)
        given["read"] = usage.cache_read_input_tokens
        parts.update({name: count for name, count in given.items() if count is not None})
        usage.prompt_tokens, usage.input_tokens = sum(parts.values()) or None, None
        usage.cache_read_input_tokens, usage.cache_creation_input_tokens = parts.get("read"), parts.get("written")
        read_usage(usage, reply)
        reply.reasoning_summarised = bool(reply.reasoning_tokens)
    if reason := (event.delta or event).stop_reason:
        reply.finish(reason)


def _turns(messages: list[Message]) -> list[dict[str, Any]]:
    """A blank reply, as one cut off while thinking leaves, is refused. The user's turns around it become one."""
    turns: list[dict[str, Any]] = []
    after_blank = False
    for turn in map(_message, messages):
        if turn["role"] == "assistant" and _is_blank(turn):
            after_blank = True
            continue
        if after_blank and turns and turns[-1]["role"] == turn["role"]:
            turn["content"] = [*chat.parts(turns.pop()), *chat.parts(turn)]
        turns.append(turn)
        after_blank = False
    return turns


def _is_blank(turn: Message) -> bool:
    return all(part.get("type") == "text" for part in chat.parts(turn)) and not chat.text(turn).strip()


def _message(message: Message) -> dict[str, Any]:
    if message.get("role") == "tool":
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": chat.text(message)}
        return {"role": "user", "content": [result]}
    uses: list[chat.Json] = [
        {"type": "tool_use", "id": call_id, "name": function.get("name"), "input": chat.arguments(function)}
        for call_id, function in chat.calls(message)
    ]
    if blocks := message.get(chat.BLOCKS):
        return {"role": "assistant", "content": chat.with_calls(blocks, "tool_use", uses)}
    plain = isinstance(message.get("content"), str) and not uses
    content = message["content"] if plain else [*map(_part, chat.parts(message)), *uses]
    return {"role": message.get("role"), "content": content}


def _part(part: chat.Json) -> chat.Json:
    if not (url := chat.image_url(part)):
        return part
    if inline := chat.inline_data(url):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[0], "data": inline[1]}}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _tool(tool: Any) -> Any:
    if not (function := chat.function_of(tool)):
        return tool
    named = {name: function[name] for name in ("name", "description") if name in function}
    return named | {"input_schema": function.get("parameters") or {"type": "object"}}


def _tool_choice(choice: Any) -> Any:
    if isinstance(choice, str):
        return {"type": "any" if choice == "required" else choice}
    function = chat.function_of(choice)
    return {"type": "tool", "name": function.get("name")} if function else choice
