"""Sends whole calls to the run's servers, on the routes that they name and with the run's own key."""

import itertools
from dataclasses import replace
from typing import NamedTuple, Self

from infermeter.agents.calls import Call, CallMessage, with_words
from infermeter.model.episode import Request, Sample
from infermeter.spec.groups.server import ServerOptions
from infermeter.wire.apis import APIS
from infermeter.wire.credentials import Credentials
from infermeter.wire.discovery import Server
from infermeter.wire.endpoint import CAP_NAMES, Endpoint, overlaid

# Of the caller's headers, those that are about its own connection or key.
_NOT_PASSED_ON = {
    "Accept-Encoding", "Api-Key", "Authorization", "Connection", "Content-Length", "Cookie", "Expect", "Host",
    "Http2-Settings", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding",
    "Upgrade", "X-Api-Key", "X-Goog-Api-Key", "X-Request-Id",
}  # fmt: skip
# They would end a reply before its length, or belong to the first caller.
_LEFT_OUT = {
    *CAP_NAMES, "stop", "stop_sequences", "response_format", "min_tokens", "ignore_eos", "cache_salt", "background",
}  # fmt: skip


class CacheBuster(NamedTuple):
    """What keeps a pass over the tasks from the caches of other passes and runs."""

    salt: str | None = None
    opening: str = ""

    @classmethod
    def of(cls, sample: Sample, prompt: str) -> Self:
        """`prompt` is the sample's own, before `caching.kept_fresh` had it."""
        request = sample.request
        return cls((request.fields or {}).get("cache_salt"), str(request.prompt).removesuffix(prompt))


class _CallEndpoint(Endpoint):
    """That of one call, whose body is settled."""

    data: bytes

    def default_cap(self, request: Request) -> None:
        return None

    def _body(self, request: Request, default_cap: int | None) -> bytes:
        return self.data


class Upstream:
    """One server."""

    def __init__(self, spec: ServerOptions, server: Server) -> None:
        self.server, self.scrub, self.dialect = server, server.endpoint.scrub, server.endpoint.settings.dialect
        self._extra_body = spec.extra_body or {}
        self._settings = {
            (stream, ignore_eos): replace(server.endpoint.settings, stream=stream, ignore_eos=ignore_eos)
            for stream, ignore_eos in itertools.product((False, True), repeat=2)
        }
        self._given = {name.title(): value for name, value in (spec.header or {}).items()}
        self._headers = {
            name: Credentials(spec, server.url, api, self.dialect, server.contact.proxy).headers
            for name, api in {"anthropic": APIS["anthropic"], "": APIS[_openai_api(server)]}.items()
        }

    def overridden(self, call: Call, model: str | None, fresh: CacheBuster) -> Call:
        """The same call, to the byte, unless the run asks for another model, more fields or a fresh cache."""
        if call.api == "embeddings":
            return call
        fields = {"model": model} if model and model != call.model else {}
        if fresh.salt and APIS[call.api].route in self.dialect.salted_routes:
            fields["cache_salt"] = f"{fresh.salt}{call.body.get('cache_salt') or ''}"
        takes_options = call.streams and call.api in ("chat", "completions")
        extra = {name: value for name, value in self._extra_body.items() if name != "stream_options" or takes_options}
        call = with_words(call, fresh.opening) if fresh.opening and call.body else call
        if not (fields or extra):
            return call
        # A null of the caller's own stays.
        nulls = {name: None for name, value in call.body.items() if value is None and name not in extra}
        return call.with_body(nulls | overlaid(call.body | fields, extra))

    def with_length(self, call: Call, length: int, *, stream: bool, ignore_eos: bool | None) -> Call:
        """The same prompt, for a reply of so many tokens."""
        dialect, route = self.dialect, APIS[call.api].route
        body = {name: value for name, value in call.body.items() if name not in _LEFT_OUT}
        if (choice := body.get("tool_choice")) not in (None, "none", "auto") and choice != {"type": "none"}:
            del body["tool_choice"]
        if isinstance(thinking := body.get("thinking"), dict) and type(budget := thinking.get("budget_tokens")) is int:
            length = max(length, budget + 1)
        if call.api == "responses" and dialect.kind in ("openai", "azure"):
            length = max(length, 16)
        cap = {"chat": dialect.chat_cap, "responses": "max_output_tokens"}.get(call.api, "max_tokens")
        body |= {cap: length, "stream": stream}
        body.pop("stream_options", None)
        if stream and call.api in ("chat", "completions"):
            body["stream_options"] = {"include_usage": True}
        if dialect.ignores_eos(route, body, ignore_eos, fixed_output=True):
            body["ignore_eos"] = True
        return call.with_body(body)

    def endpoint(self, call: Call) -> Endpoint:
        api, usual = APIS[call.api], self.server.endpoint
        target, headers = self._addressed(api.route, call)
        settings = self._settings[call.streams, call.body.get("ignore_eos") is True]
        endpoint = _CallEndpoint(
            usual.address, target, headers, api, settings, {}, usual.scrub, usual.held_back, usual.limit
        )
        endpoint.data = call.encoded
        return endpoint

    def ask_aside(self, method: str, route: str, call: Call, patience_s: float) -> tuple[int, bytes]:
        """For a route on which no model writes. It blocks, and raises `InfermeterError`."""
        target, headers = self._addressed(route, call)
        data = call.encoded
        lines = [f"{method} {target} HTTP/1.1", *map(": ".join, headers.items()), f"Content-Length: {len(data)}"]
        status, body = self.server.contact.exchange("\r\n".join([*lines, "", ""]).encode() + data, patience_s)
        return status, self.scrub(body.decode(errors="replace")).encode()

    def _addressed(self, route: str, call: Call) -> tuple[str, dict[str, str]]:
        server, ours = self.server, self._headers["anthropic" if call.api == "anthropic" else ""]
        theirs = {name: value for name, value in call.headers.items() if name not in _NOT_PASSED_ON}
        query = "&".join(filter(None, [server.query[1:], call.query]))
        return server.contact.addressed(f"{server.base}{route}{query and '?'}{query}", ours | theirs | self._given)


def _openai_api(server: Server) -> str:
    return "azure" if server.info.api == "azure" else "chat"


def as_request(call: Call, said: list[CallMessage], model: str | None = None) -> Request:
    """What a record says of the call."""
    messages = [{"role": message.role, "content": message.text} for message in said or [CallMessage("user", "")]]
    tools = call.body.get("tools")
    return Request(messages, call.cap, fields={"tools": tools} if tools else None, model=model)
