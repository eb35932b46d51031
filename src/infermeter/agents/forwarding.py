"""Passes a program's requests on, and records each call to a model as a request of its episode."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

import msgspec

from infermeter.agents.call_log import CallLog, Logged
from infermeter.agents.calls import ROUTES, Call, CallMessage, Json, conversation
from infermeter.agents.histories import Histories, SeenCall
from infermeter.agents.proxy import Caller, Received
from infermeter.agents.upstream import CacheBuster, Upstream, as_request
from infermeter.errors import InfermeterError
from infermeter.load.branch import Branch, Trunk
from infermeter.model.episode import Request
from infermeter.model.manifest import Manifest
from infermeter.model.records import RequestRecord, read_calls
from infermeter.redaction import Scrubber
from infermeter.spec.groups.server import ServerOptions
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents.run import known_secrets
from infermeter.wire.discovery import AGENTS_MODEL, Server
from infermeter.wire.endpoint import Endpoint
from infermeter.workloads.caching import FirstRequests

# Routes on which no model writes. They are passed on, and not measured.
_ASIDE = {
    "GET": re.compile(r"/models(/(?!.*\.\.)[\w.:@/-]+)?$"),
    "POST": re.compile(r"/(messages/count_tokens|responses/input_tokens)$"),
}
_RESPONSE_ID = re.compile(rb'"id":\s*"([^"]{1,200})"')


class Routing(NamedTuple):
    """Where a call belongs."""

    trunk: Trunk
    fresh: CacheBuster
    histories: Histories
    seen: SeenCall
    session: str | None = None


Router = Callable[[Call, list[CallMessage]], Awaitable[Routing]]


class Forwarder:
    """One for a run. It is used on the timing loop."""

    log: CallLog
    upstreams: list[Upstream]

    def __init__(self, spec: ServerOptions, more_secrets: Iterable[str] = ()) -> None:
        self._spec, self._known = spec, Scrubber([*known_secrets(spec), *more_secrets])
        self.models = Counter[str | None]()
        # The last request that had no route.
        self.refusal: str | None = None
        self.first_requests = FirstRequests()
        self.early_calls: dict[str, Call] = {}

    def connect(self, spec: ServerOptions, servers: list[Server]) -> None:
        self.upstreams = [Upstream(spec, server) for server in servers]

    def open_log(self, folder: RunFolder, *, keeps_prompts: bool) -> CallLog:
        self.log = CallLog(folder, self.scrubbed if keeps_prompts else None)
        return self.log

    def scrubbed(self, text: str) -> str:
        for scrub in (self._known, *(upstream.scrub for upstream in self.upstreams)):
            text = scrub.from_speech(text)
        return text

    def name_model(self, folder: RunFolder, manifest: Manifest) -> None:
        """Where neither the user nor the server has, the calls do."""
        if manifest.server.model == AGENTS_MODEL and (names := [name for name, _ in self.models.most_common() if name]):
            manifest.server.model = self.scrubbed(names[0])[:200]
            folder.write_manifest(manifest)

    def as_sent(self, call: Call, length: int | None, server: int) -> tuple[Request, Endpoint]:
        """For sending one of `early_calls` again, perhaps for a shorter reply."""
        upstream = self.upstreams[server]
        asked = upstream.with_length(call, length, stream=call.streams, ignore_eos=False) if length else call
        sent = upstream.overridden(asked, self._spec.model, CacheBuster())
        return self._as_request(sent, conversation(sent)), upstream.endpoint(sent)

    def _as_request(self, sent: Call, said: list[CallMessage]) -> Request:
        model = None if sent.model == self._spec.model else sent.model and self.scrubbed(sent.model)[:200]
        return as_request(sent, said, model)

    async def handle(self, received: Received, caller: Caller, router: Router, server: int = 0) -> None:
        """`server` is the one to ask what belongs to no episode."""
        path = received.path.rstrip("/")
        api = next((api for route, api in ROUTES.items() if path.endswith(route)), None)
        if api and received.method == "POST":
            await self._forward(_call_of(api, received), caller, router)
        elif received.method in _ASIDE and (aside := _ASIDE[received.method].search(path)):
            await self._ask_aside(received, aside[0], caller, self.upstreams[server])
        else:
            self.refusal = f"{received.method} {path[:100]} is not passed on"
            caller.refuse(404, f"{self.refusal}. These are: {', '.join(ROUTES)} and /models.")

    async def _ask_aside(self, received: Received, route: str, caller: Caller, upstream: Upstream) -> None:
        call = _call_of("anthropic" if "Anthropic-Version" in received.headers else "chat", received)
        if call.model and self._spec.model:
            call = call.with_body(call.body | {"model": self._spec.model})
        try:
            caller.answer(*await asyncio.to_thread(upstream.ask_aside, received.method, route, call, 30))
        except InfermeterError as error:
            caller.refuse(502, upstream.scrub(str(error)))

    async def _forward(self, call: Call, caller: Caller, router: Router) -> None:
        if not call.body and (self._spec.model or self._spec.extra_body):
            self.refusal = "a body that is not a JSON object cannot be given --model or --extra-body"
            caller.refuse(400, self.refusal)
            return
        trunk, fresh, histories, seen, session = await router(call, said := conversation(call))
        upstream = self.upstreams[trunk.session.server]
        sent = upstream.overridden(call, self._spec.model, fresh) if call.body else call
        request, follows = self._as_request(sent, said), seen.parent.turn if seen.parent else None
        branch = Branch(trunk, trunk.now_ns, upstream.endpoint(sent), caller.write, api=call.api, follows=follows)
        branch.has_hung_up = lambda: caller.has_hung_up
        seen.episode, seen.turn = trunk.episode, branch.turn
        self.models[sent.model] += 1
        try:
            _conclude(await branch.send(request), branch, caller)
        finally:
            named = _RESPONSE_ID.search(branch.relay.start) if branch.relay and call.api == "responses" else None
            histories.ended(seen, branch.last, _ids_of(branch.last), named and named[1].decode(errors="replace"))
            if branch.last:
                name = session and self.scrubbed(session)
                self.log.add(
                    Logged(branch.last.request_id, call.api, trunk.episode, branch.turn, follows, name), call.body
                )
                if branch.last.is_early and call.body and call.api != "embeddings":
                    self.early_calls[branch.last.request_id] = call
            if not branch.turn:
                opening = msgspec.structs.replace(trunk.sample, request=request, script=None)
                self.first_requests.add(trunk.episode, opening, len(call.raw or b""))


def _call_of(api: str, received: Received) -> Call:
    try:
        body = msgspec.json.decode(received.body, type=Json)
    except (ValueError, RecursionError):
        body = {}
    return Call(api, body, received.body, received.headers, received.query)


def _conclude(record: RequestRecord, branch: Branch, caller: Caller) -> None:
    """The program's connection ends as the server's did."""
    relay = branch.relay
    if not (relay and relay.start) and record.error != "disconnected":
        caller.refuse(504 if record.error == "timeout" else 502, record.error_message or "the call failed")
    elif not (relay and relay.http.complete and relay.http.keep_alive):
        caller.close()


def _ids_of(record: RequestRecord | None) -> tuple[str, ...]:
    return tuple(call.id for call in read_calls(record.tool_calls)) if record else ()
