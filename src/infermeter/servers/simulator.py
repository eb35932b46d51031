"""Serves the batching model over the chat, completions, embeddings and rerank routes, on loopback."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any, TypeVar, cast

import httptools
import msgspec

from infermeter.servers import host_guard
from infermeter.servers.batching import BatchedRequest, Batcher, Costs
from infermeter.servers.loopback import listen
from infermeter.servers.simulated_batches import ToEmbed, ToRank

MODEL = "simulated"
_WORDS = [" This", " reply", " is", " simulated", " and", " means", " nothing", "."]
_DEFAULT_TOKENS = 128
_Count = Annotated[int, msgspec.Meta(ge=1)]


def _tokens(text: str) -> int:
    return len(re.findall(r"\w+|[^\w\s]", text))


class _StreamOptions(msgspec.Struct):
    include_usage: bool = False


class _ToComplete(msgspec.Struct):
    model: str = MODEL
    prompt: str | list[int] | None = None
    messages: list[dict[str, Any]] | None = None
    max_tokens: _Count | None = None
    max_completion_tokens: _Count | None = None
    stream: bool = False
    stream_options: _StreamOptions | None = None

    def job(self) -> BatchedRequest:
        text = " ".join(str(message.get("content")) for message in self.messages or [])
        prompt = self.prompt or text
        tokens = len(prompt) if isinstance(prompt, list) else _tokens(prompt)
        return BatchedRequest(tokens, self.max_completion_tokens or self.max_tokens or _DEFAULT_TOKENS)


_A = TypeVar("_A", bound=_ToComplete | ToEmbed | ToRank)


class _Simulation:
    """Steps the model in real time, and hands each token to whoever asked for it."""

    def __init__(self, costs: Costs) -> None:
        self._batcher, self._woken = Batcher(costs), asyncio.Event()
        self._listeners: dict[BatchedRequest, Callable[[], None]] = {}
        self.draft_tokens = costs.draft_tokens
        self._output_tokens = 0
        self._rounds: Counter[int] = Counter()

    def metrics(self) -> bytes:
        """Its state, under vLLM's names."""
        waiting, rounds = self._batcher.waiting, self._rounds
        series = {
            "num_requests_running": len(self._listeners) - waiting,
            "num_requests_waiting": waiting,
            "generation_tokens_total": self._output_tokens,
        }
        if self.draft_tokens:
            series["spec_decode_num_drafts_total"] = rounds.total()
            series["spec_decode_num_draft_tokens_total"] = rounds.total() * self.draft_tokens
            series["spec_decode_num_accepted_tokens_total"] = sum(length * n for length, n in rounds.items())
        for index in range(self.draft_tokens):
            reached = sum(n for length, n in rounds.items() if length > index)
            series[f'spec_decode_num_accepted_tokens_per_pos_total{{position="{index}"}}'] = reached
        return "".join(f"vllm:{name} {value}\n" for name, value in series.items()).encode()

    def submit(self, job: BatchedRequest, on_token: Callable[[], None]) -> None:
        self._listeners[job] = on_token
        self._batcher.submit(job)
        self._woken.set()

    def abandon(self, job: BatchedRequest) -> None:
        job.abandoned = True
        self._listeners.pop(job, None)

    async def run(self) -> None:
        while await self._woken.wait():
            # Steps end at times of the model's own, so that late wake-ups do not add up.
            step_end = time.monotonic()
            while self._batcher.busy:
                seconds, jobs = self._batcher.step()
                step_end += seconds
                await asyncio.sleep(max(0, step_end - time.monotonic()))
                for job in jobs:
                    if not job.abandoned:
                        finished = job.produced == job.output_tokens
                        if finished:
                            self._output_tokens += job.produced * job.writes
                            self._rounds.update(job.accepted)
                        (self._listeners.pop(job) if finished else self._listeners[job])()
            self._woken.clear()


class _Connection(asyncio.Protocol):
    def __init__(self, simulation: _Simulation) -> None:
        self._simulation = simulation
        self._parser = httptools.HttpRequestParser(self)
        self._url = self._body = self._host = b""
        self._job: BatchedRequest | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        if self._job:
            self._simulation.abandon(self._job)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._transport.close()

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"host":
            self._host = value

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        path, body, host = self._url.partition(b"?")[0], self._body, self._host.decode("latin-1")
        self._url = self._body = self._host = b""
        self._keep_alive = self._parser.should_keep_alive()
        match self._parser.get_method(), path:
            case _ if not host_guard.allows(host):
                self._write(host_guard.FORBIDDEN, last=True)
            case b"GET", b"/v1/models":
                model = {"id": MODEL, "object": "model", "owned_by": "infermeter-simulator"}
                self._respond(HTTPStatus.OK, {"object": "list", "data": [model]})
            case b"GET", b"/health":
                self._respond(HTTPStatus.OK, {"status": "ok"})
            case b"GET", b"/metrics":
                self._send(HTTPStatus.OK, "text/plain; version=0.0.4", self._simulation.metrics())
            case b"POST", b"/v1/chat/completions" | b"/v1/completions":
                self._begin(body, chat=b"chat" in path)
            case b"POST", b"/v1/embeddings":
                self._begin_batch(body, ToEmbed)
            case b"POST", b"/v1/rerank":
                self._begin_batch(body, ToRank)
            case _:
                self._respond(HTTPStatus.NOT_FOUND, {"error": {"message": "no such route"}})

    def _accepted(self, body: bytes, kind: type[_A], needs: str | None = None) -> _A | None:
        """The request, unless it has been refused. `needs` is a field that this route cannot do without."""
        try:
            asked = msgspec.json.decode(body, type=kind)
            if needs and not getattr(asked, needs):
                raise ValueError(f"the request has no {needs}")
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            self._respond(HTTPStatus.BAD_REQUEST, {"error": {"message": str(error)}})
            return None
        if asked.model not in (None, MODEL):
            self._respond(HTTPStatus.NOT_FOUND, {"error": {"message": f"the only model is '{MODEL}'"}})
            return None
        return asked

    def _begin(self, body: bytes, *, chat: bool) -> None:
        if not (asked := self._accepted(body, _ToComplete, "messages" if chat else "prompt")):
            return
        self._job = job = asked.job()
        if asked.stream:
            self._write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        self._simulation.submit(job, lambda: self._on_token(job, asked, chat))

    def _begin_batch(self, body: bytes, kind: type[ToEmbed | ToRank]) -> None:
        if not (asked := self._accepted(body, kind)):
            return
        self._job = job = BatchedRequest(sum(map(_tokens, asked.texts)), 1, writes=False)
        more = {"model": MODEL, "usage": {"prompt_tokens": job.prompt_tokens, "total_tokens": job.prompt_tokens}}
        self._simulation.submit(job, lambda: self._respond(HTTPStatus.OK, asked.answer() | more))

    def _on_token(self, job: BatchedRequest, asked: _ToComplete, chat: bool) -> None:
        finished = job.produced == job.output_tokens
        if not (asked.stream or finished):
            return
        new = 1 + sum(job.accepted[-1:]) if asked.stream else job.produced
        text = "".join(_WORDS[n % len(_WORDS)] for n in range(job.produced - new, job.produced))
        message = {"delta" if asked.stream else "message": {"role": "assistant", "content": text}}
        choice = {"index": 0, "finish_reason": "length" if finished else None} | (message if chat else {"text": text})
        kind = ("chat.completion.chunk" if asked.stream else "chat.completion") if chat else "text_completion"
        reply = {"id": "simulated", "object": kind, "created": 0, "model": MODEL, "choices": [choice]}
        if finished and (drafted := len(job.accepted) * self._simulation.draft_tokens):
            reply["timings"] = {"draft_n": drafted, "draft_n_accepted": sum(job.accepted)}
        usage = {
            "prompt_tokens": job.prompt_tokens,
            "completion_tokens": job.produced,
            "total_tokens": job.prompt_tokens + job.produced,
        }
        if not asked.stream:
            self._respond(HTTPStatus.OK, reply | {"usage": usage})
            return
        events = [msgspec.json.encode(reply)]
        if finished and asked.stream_options and asked.stream_options.include_usage:
            events.append(msgspec.json.encode(reply | {"choices": [], "usage": usage}))
        data = b"".join(b"data: %b\n\n" % event for event in events + [b"[DONE]"] * finished)
        self._write(b"%x\r\n%b\r\n" % (len(data), data) + b"0\r\n\r\n" * finished, last=finished)

    def _respond(self, status: HTTPStatus, content: dict[str, Any]) -> None:
        self._send(status, "application/json", msgspec.json.encode(content))

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
        self._write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body, last=True)

    def _write(self, data: bytes, *, last: bool = False) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)
        if last and not self._keep_alive:
            self._transport.close()


async def serve(costs: Costs, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until cancelled. `on_ready` is given the base URL."""
    simulation = _Simulation(costs)
    listener = listen(port)
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(simulation), sock=listener, backlog=4096
    )
    try:
        on_ready(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
        await simulation.run()
    finally:
        server.close()
