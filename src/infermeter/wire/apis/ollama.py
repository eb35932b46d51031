"""Ollama's native chat route."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from infermeter.model.episode import Message, Request, as_messages
from infermeter.wire.apis import chat_messages as chat
from infermeter.wire.apis.base import Api, Settings, fields_of
from infermeter.wire.blocks import joined
from infermeter.wire.decoding import decode, error_text, json_text, quote
from infermeter.wire.reply import Reply, ReplyError, ToolCall

_NATIVE_FIELDS = {"options", "keep_alive", "think", "format", "truncate", "shift", "tools", "logprobs", "top_logprobs"}
# The fields of its OpenAI route that are options here.
_OPTIONS = {name: name for name in ("temperature", "top_p", "seed", "stop", "frequency_penalty", "presence_penalty")}
_OPTIONS["max_tokens"] = "num_predict"


class _CalledFunction(msgspec.Struct, gc=False):
    name: str = ""
    arguments: Any = None


class _Call(msgspec.Struct, gc=False):
    function: _CalledFunction
    id: str = ""


class _Message(msgspec.Struct, gc=False):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _Line(msgspec.Struct, gc=False):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    prompt_eval_cached_count: int | None = None
    eval_count: int | None = None
    error: Any = None


class Ollama(Api):
    base = "/api"
    route = "/chat"
    models_route = "/tags"
    key_variable = "OLLAMA_API_KEY"
    json_lines = True

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        fields = fields_of(request, settings)
        effort, tools, _ = (fields.pop(name, None) for name in ("reasoning_effort", "tools", "tool_choice"))
        form = fields.pop("response_format", None)
        options = fields | {"num_predict": request.max_tokens, "stop": chat.stops(fields.get("stop"))}
        return {
            "model": settings.model,
            "stream": settings.stream,
            "messages": list(_messages(as_messages(request.prompt))),
            "options": {name: value for name, value in options.items() if value is not None},
            "think": False if effort == "none" else effort,
            "tools": tools,
            "format": "json" if form == {"type": "json_object"} else chat.reply_schema(form).get("schema"),
            "truncate": False,  # Else a prompt that is too long is cut to fit, without a word.
        }

    def with_reasoning(self, message: Message, reply: Reply) -> Message:
        return {**message, "thinking": joined(reply.reasoning)}

    def read_event(self, data: bytes, reply: Reply) -> None:
        line = decode(data, _Line)
        if line.error:
            raise ReplyError("server_error", error_text(data))
        if message := line.message:
            for call in message.tool_calls or ():
                made = ToolCall(call.id, call.function.name, json_text(call.function.arguments))
                reply.tool_calls[len(reply.tool_calls)] = made
            reply.add_chunk(message.content, message.thinking, bool(message.tool_calls))
        if line.done:
            reply.count(line.prompt_eval_count, line.prompt_eval_cached_count, line.eval_count, None)
            reason = line.done_reason or "stop"
            reply.finish("tool_calls" if reply.tool_calls and reason == "stop" else reason)
            reply.ended = True

    def read_body(self, data: bytes, reply: Reply) -> None:
        self.read_event(data, reply)
        if not reply.ended:
            raise ReplyError("cut_off" if reply.stamps else "malformed", f"the reply is not done: {quote(data)}")


def in_native_fields(extra_body: chat.Json) -> dict[str, Any] | None:
    """An `--extra-body` that may have been written for the OpenAI route. `None` if only that route takes it."""
    known = _NATIVE_FIELDS | _OPTIONS.keys()
    given = {name: value for name, value in extra_body.items() if value is not None or name in known}
    if not given.keys() <= known or not isinstance(given.get("options", {}), dict):
        return None
    options = {_OPTIONS[k]: chat.stops(v) if k == "stop" else v for k, v in given.items() if k in _OPTIONS}
    native = {name: value for name, value in given.items() if name in _NATIVE_FIELDS}
    return native | {"options": options | native.get("options", {})}


def _messages(messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
    """Templates tell whose result it is by the tool's name, or by the call's id."""
    names: dict[str, Any] = {}
    for message in messages:
        names |= {str(call_id): function.get("name") for call_id, function in chat.calls(message) if call_id}
        is_result = message.get("role") == "tool"
        yield _message(message, names.get(str(message.get("tool_call_id")), message.get("name")) if is_result else None)


def _message(message: Message, tool_name: str | None) -> dict[str, Any]:
    urls = filter(None, map(chat.image_url, chat.parts(message)))
    more = {
        "images": [(chat.inline_data(url) or ("", url))[1] for url in urls],
        "tool_calls": [
            {"function": {"name": function.get("name"), "arguments": chat.arguments(function)}}
            | ({"id": call_id} if call_id else {})
            for call_id, function in chat.calls(message)
        ],
        "tool_call_id": message.get("tool_call_id"),
        "tool_name": tool_name,
        "thinking": message.get("thinking"),
    }
    return {"role": message.get("role"), "content": chat.text(message), **{k: v for k, v in more.items() if v}}
