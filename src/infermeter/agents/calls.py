"""A call that a program made, in its API's own words, and what it says whichever API that is."""

import itertools
import random
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from infermeter.wire.endpoint import CAP_NAMES

Json = dict[str, Any]
# The way to a value within a body.
BodyPath = tuple[str | int, ...]

# By the end of the path. The first that fits counts.
ROUTES = {
    "/chat/completions": "chat",
    "/completions": "completions",
    "/responses": "responses",
    "/messages": "anthropic",
    "/embeddings": "embeddings",
}
_PROMPT = {"chat": "messages", "anthropic": "messages", "responses": "input", "completions": "prompt"}
_SYSTEM_FIELDS, _SYSTEM_ROLES = ("system", "instructions"), ("system", "developer")


class Call(msgspec.Struct, gc=False):
    api: str
    # Empty if `raw` is no JSON object.
    body: Json
    # The bytes, unless the body has been changed since.
    raw: bytes | None = None
    headers: Mapping[str, str] = {}
    query: str = ""

    @property
    def model(self) -> str | None:
        return model if isinstance(model := self.body.get("model"), str) else None

    @property
    def cap(self) -> int | None:
        return next((cap for name in CAP_NAMES if type(cap := self.body.get(name)) is int and 0 < cap < 2**31), None)

    @property
    def streams(self) -> bool:
        return self.body.get("stream") is True

    @property
    def encoded(self) -> bytes:
        return msgspec.json.encode(self.body) if self.raw is None else self.raw

    def with_body(self, body: Json) -> "Call":
        return self if body is self.body else msgspec.structs.replace(self, body=body, raw=None)


class CallMessage(NamedTuple):
    """One message. Its role is "system", "user", "assistant" or "tool"."""

    role: str
    text: str
    # The ids of the tool calls that it makes or answers.
    ids: tuple[str, ...] = ()


def conversation(call: Call) -> list[CallMessage]:
    said = [CallMessage("system", text_of(call.body[name])) for name in _SYSTEM_FIELDS if call.body.get(name)]
    prompt = call.body.get(_PROMPT.get(call.api, "input"))
    if isinstance(prompt, str):
        return [*said, CallMessage("user", prompt)]
    for item in prompt if isinstance(prompt, list) else ():
        if isinstance(item, str):
            said.append(CallMessage("user", item))
        elif isinstance(item, dict):
            said += _read(item)
        else:
            break  # Token ids.
    return said


def text_of(content: Any) -> str:
    if isinstance(content, list):
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def _read(message: Json) -> Iterator[CallMessage]:
    kind, role, content = str(message.get("type")), message.get("role"), message.get("content")
    if role is None:  # An item of the responses route.
        ids: tuple[str, ...] = (str(message["call_id"]),) if "call_id" in message else ()
        if kind.endswith("output"):
            yield CallMessage("tool", text_of(message.get("output")), ids)
        else:
            yield CallMessage("assistant", "", ids)
        return
    if role in ("tool", "function"):
        yield CallMessage("tool", text_of(content), (str(message.get("tool_call_id")),))
        return
    results, uses = (_objects(content, kind) for kind in ("tool_result", "tool_use"))
    for result in results:
        yield CallMessage("tool", text_of(result.get("content")), (str(result.get("tool_use_id")),))
    if (text := text_of(content)) or not results:
        ids = tuple(str(use.get("id")) for use in (*uses, *_objects(message.get("tool_calls"))))
        yield CallMessage("system" if role in _SYSTEM_ROLES else str(role), text, ids)


def _objects(listed: Any, kind: str | None = None) -> list[Json]:
    items = listed if isinstance(listed, list) else ()
    return [item for item in items if isinstance(item, dict) and (kind is None or item.get("type") == kind)]


class PromptSlot(NamedTuple):
    """A text of the prompt."""

    path: BodyPath
    text: str
    is_system: bool


def slots(call: Call) -> Iterator[PromptSlot]:
    """In the order in which a model reads them."""
    for name in _SYSTEM_FIELDS:
        yield from _slots_in(call.body.get(name), (name,), is_system=True)
    if name := _PROMPT.get(call.api, ""):
        yield from _slots_in(call.body.get(name), (name,), is_system=False)


def _slots_in(value: Any, path: BodyPath, *, is_system: bool) -> Iterator[PromptSlot]:
    if isinstance(value, str):
        yield PromptSlot(path, value, is_system)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _slots_in(item, (*path, index), is_system=is_system)
    elif isinstance(value, dict) and (
        name := next((key for key in ("text", "content", "output") if key in value), None)
    ):
        yield from _slots_in(value[name], (*path, name), is_system=is_system or value.get("role") in _SYSTEM_ROLES)


def with_words(call: Call, words: str, slot: int = 0, offset: int = 0) -> Call:
    """With these words at that place of its prompt, or as near as it goes. Nothing that it shares is changed."""
    so_far = list(itertools.islice(slots(call), slot + 1))
    if so_far:
        path, text, _ = so_far[-1]
        return call.with_body(_replaced(call.body, path, text[:offset] + words + text[offset:]))
    if call.api == "completions" and isinstance(ids := call.body.get("prompt"), list) and ids:
        batch = [_with_ids(prompt, words) for prompt in (ids if isinstance(ids[0], list) else [ids])]
        return call.with_body(call.body | {"prompt": batch if isinstance(ids[0], list) else batch[0]})
    return call


def _with_ids(ids: Any, words: str) -> Any:
    """They are drawn from the prompt's own, which the model is sure to have."""
    return [*ids[:1], *random.Random(words).choices(ids, k=8), *ids[1:]] if isinstance(ids, list) and ids else ids


def _replaced(value: Any, path: BodyPath, text: str) -> Any:
    if not path:
        return text
    copy = value.copy()
    copy[path[0]] = _replaced(value[path[0]], path[1:], text)
    return copy
