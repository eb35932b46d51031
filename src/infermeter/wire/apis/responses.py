"""OpenAI's responses route."""

from collections.abc import Iterator
from typing import Any

import msgspec

from infermeter.model.episode import Message, Request, as_messages
from infermeter.wire.apis import chat_messages as chat
from infermeter.wire.apis.base import Api, Settings, fields_of
from infermeter.wire.apis.usage import Usage, read_usage
from infermeter.wire.decoding import decode, error_text, json_text, quote
from infermeter.wire.reply import Reply, ReplyError, ToolCall

_ENDS = {f"response.{status}": status for status in ("completed", "incomplete", "failed", "cancelled")}


class _Incomplete(msgspec.Struct, gc=False):
    reason: str | None = None


class _Part(msgspec.Struct, gc=False):
    text: str | None = None
    refusal: str | None = None


class _OutputItem(msgspec.Struct, gc=False):
    type: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None


class _Response(msgspec.Struct, gc=False):
    status: str | None = None
    output: list[_OutputItem] | None = None
    incomplete_details: _Incomplete | None = None
    service_tier: str | None = None
    usage: Usage | None = None
    error: Any = None


class _ResponseEvent(msgspec.Struct, gc=False):
    type: str | None = None
    delta: Any = None
    output_index: int | None = None
    item: _OutputItem | None = None
    response: _Response | None = None
    error: Any = None


class Responses(Api):
    route = "/responses"
    tells_length = False  # llama.cpp and Ollama call such a response completed.

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        fields, prompt = fields_of(request, settings), request.prompt
        effort, tools, choice = (fields.pop(name, None) for name in ("reasoning_effort", "tools", "tool_choice"))
        form = fields.pop("response_format", None)
        schema = chat.reply_schema(form)
        for absent in ("stop", "seed"):
            fields.pop(absent, None)
        return fields | {
            "model": settings.model,
            "stream": settings.stream,
            "input": prompt
            if isinstance(prompt, str)
            else [item for m in as_messages(request.prompt) for item in _items(m)],
            "max_output_tokens": request.max_tokens,
            "reasoning": effort and {"effort": effort},
            "text": form and {"format": {"type": "json_schema", **schema} if schema else form},
            "tools": tools and [_flat(tool) for tool in tools],
            "tool_choice": _flat(choice),
            "ignore_eos": settings.ignore_eos or None,
        }

    def with_reasoning(self, message: Message, reply: Reply) -> Message:
        items = reply.blocks.whole()
        return {**message, chat.BLOCKS: items} if any(item.get("type") == "reasoning" for item in items) else message

    def read_event(self, data: bytes, reply: Reply) -> None:
        if data.strip() == b"[DONE]":
            reply.ended = True
            return
        event = decode(data, _ResponseEvent)
        if event.error or event.type == "error":
            raise ReplyError("server_error", error_text(data))
        delta = event.delta if isinstance(event.delta, str) else ""
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                reply.add_chunk(delta)
            case "response.reasoning_text.delta":
                reply.add_chunk(None, delta)
            case "response.reasoning_summary_text.delta":
                reply.reasoning_summarised = True
                reply.add_chunk(None, delta)
            case "response.output_item.added" if event.item and event.item.type == "function_call":
                index = len(reply.tool_calls) if event.output_index is None else event.output_index
                reply.tool_calls[index] = ToolCall(event.item.call_id or "", event.item.name or "")
            case "response.output_item.done" if event.item:  # When it was added, its encrypted content was not whole.
                index = len(reply.blocks.fields) if event.output_index is None else event.output_index
                reply.keep(index, decode(data, dict)["item"])
                if event.item.type == "function_call":
                    _read_whole_call(event.item, reply)
            case "response.function_call_arguments.delta":
                index = max(reply.tool_calls, default=0) if event.output_index is None else event.output_index
                reply.tool_calls.setdefault(index, ToolCall()).arguments += delta
                reply.add_chunk(None, None, bool(delta))
            case str() if event.type in _ENDS:
                _read_end(event.response or _Response(), _ENDS[event.type], data, reply)
                reply.ended = True

    def read_body(self, data: bytes, reply: Reply) -> None:
        response = decode(data, _Response)
        if response.status is None and response.output is None and not response.error:
            raise ReplyError("malformed", f"the reply holds no response: {quote(data)}")
        _read_end(response, response.status or "completed", data, reply)


def _read_whole_call(item: _OutputItem, reply: Reply) -> None:
    """It repeats the deltas, if there were any."""
    for call in reply.tool_calls.values():
        if call.id == item.call_id and item.arguments and not call.arguments:
            call.arguments = json_text(item.arguments)
            reply.add_chunk(None, None, True)


def _read_output(items: list[_OutputItem], reply: Reply) -> None:
    text, reasoning = "", ""
    for index, item in enumerate(items):
        said = "".join(part.text or part.refusal or "" for part in item.content or item.summary or ())
        if item.type == "function_call":
            reply.tool_calls[index] = ToolCall(item.call_id or "", item.name or "", json_text(item.arguments))
        elif item.type == "reasoning":
            reasoning += said
        else:
            text += said
    reply.add_chunk(text, reasoning, bool(reply.tool_calls))


def _read_end(response: _Response, status: str, data: bytes, reply: Reply) -> None:
    if not reply.stamps:  # It was not streamed, or had no deltas.
        reply.tool_calls.clear()
        _read_output(response.output or [], reply)
    if reply.tool_calls and len(response.output or ()) > len(reply.blocks.fields):
        whole = decode(data, dict)
        for index, item in enumerate((whole.get("response") or whole).get("output") or ()):
            if index not in reply.blocks.fields:
                reply.keep(index, item)
    reply.service_tier = response.service_tier
    if response.usage:  # A response that fails is billed too.
        read_usage(response.usage, reply)
    # Some servers name their last event "completed" whatever the response's own status.
    if response.status not in (None, "", "completed"):
        status = str(response.status)
    if response.error or status == "failed":
        raise ReplyError("server_error", error_text(data))
    if status == "incomplete":
        reason = response.incomplete_details and response.incomplete_details.reason
        reply.finish(reason or "length")
    elif status == "completed":
        reply.finish("tool_calls" if reply.tool_calls else "stop")
    else:
        raise ReplyError("aborted", f"the response ended with the status '{status[:100]}'")


def _items(message: Message) -> Iterator[chat.Json]:
    role, content = message.get("role"), message.get("content")
    calls: list[chat.Json] = [{"type": "function_call", "call_id": id, **called} for id, called in chat.calls(message)]
    if items := message.get(chat.BLOCKS):
        if content and not any(item.get("type") == "message" for item in items):
            yield {"role": role, "content": content}
        calls = chat.with_calls(items, "function_call", calls)
    elif role == "tool":
        yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": chat.text(message)}
    elif role == "assistant" and isinstance(content, list):
        yield {"role": role, "content": chat.text(message)}
    elif content or not message.get("tool_calls"):
        yield {"role": role, "content": [*map(_part, chat.parts(message))] if isinstance(content, list) else content}
    yield from calls


def _part(part: chat.Json) -> chat.Json:
    if url := chat.image_url(part):
        return {"type": "input_image", "image_url": url}
    return {"type": "input_text", "text": part.get("text")} if part.get("type") == "text" else part


def _flat(tool: Any) -> Any:
    function = chat.function_of(tool)
    return {"type": "function", **function} if function else tool
