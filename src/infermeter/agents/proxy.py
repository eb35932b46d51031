"""The loopback address that a user's program calls. It reads requests, and leaves their answering to its owner."""

import asyncio
import contextlib
import hmac
import re
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from http import HTTPStatus
from typing import Any, NamedTuple, cast

import httptools
import msgspec

from infermeter.errors import InfermeterError, reason

_MOST_HEAD_BYTES, _MOST_BODY_BYTES = 2**20, 256 * 2**20
_KEY_HEADERS = ("Authorization", "X-Api-Key", "Api-Key")
_PRINTABLE = re.compile(r"/[!-~]*")


class Received(NamedTuple):
    method: str
    # Without the token.
    path: str
    query: str
    headers: dict[str, str]
    body: bytes


class Caller:
    """The connection that a request came on."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        # Whether the program closed it.
        self.has_hung_up = False

    def write(self, data: bytes) -> None:
        if data and not self._transport.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        self._transport.close()

    def answer(self, status: int, body: bytes) -> None:
        phrase = next((known.phrase for known in HTTPStatus if known == status), "")
        head = f"HTTP/1.1 {status} {phrase}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.write(head.encode() + body)

    def refuse(self, status: int, message: str) -> None:
        """In a form that the SDKs of both OpenAI and Anthropic show."""
        error = {"type": "proxy_error", "message": f"infermeter: {message}"}
        self.answer(status, msgspec.json.encode({"type": "error", "error": error}))


Handler = Callable[[Received, Caller], Coroutine[Any, Any, None]]


class RecordingProxy:
    """A request must have the token, either as the start of its path or as its key."""

    def __init__(self, handler: Handler, tasks: asyncio.TaskGroup, port: int) -> None:
        self.token = f"im{secrets.token_hex(16)}"
        self.url = f"http://127.0.0.1:{port}/{self.token}"
        self.handler, self.tasks = handler, tasks
        self.connections: set[_ProxyConnection] = set()
        self.is_open = True
        # The last request that was turned away, for a program that got nothing through.
        self.refusal: str | None = None


@contextlib.asynccontextmanager
async def listening(handler: Handler) -> AsyncIterator[RecordingProxy]:
    """On leaving, the requests that are still under way are cancelled, and have ended."""
    try:
        sock = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
    except OSError as error:
        raise InfermeterError(f"Cannot open a port for the proxy: {reason(error)}.") from None
    with sock:
        async with asyncio.TaskGroup() as tasks:
            proxy = RecordingProxy(handler, tasks, sock.getsockname()[1])
            loop = asyncio.get_running_loop()
            server = await loop.create_server(lambda: _ProxyConnection(proxy), sock=sock, backlog=socket.SOMAXCONN)
            try:
                yield proxy
            finally:
                proxy.is_open = False
                server.close()
                for connection in list(proxy.connections):
                    connection.end()


class _TurnedAway(Exception):
    """With a status and a message."""


class _ProxyConnection(asyncio.Protocol):
    def __init__(self, proxy: RecordingProxy) -> None:
        self._proxy = proxy
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._tasks: list[asyncio.Task[None]] = []
        self.on_message_begin()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._caller = Caller(cast(asyncio.Transport, transport))
        self._proxy.connections.add(self)
        if not self._proxy.is_open:
            self.end()

    def connection_lost(self, exc: Exception | None) -> None:
        self._caller.has_hung_up = self._parser is not None
        self.end()

    def end(self) -> None:
        self._parser = None  # It refers back to this, and no garbage is collected during a run.
        self._proxy.connections.discard(self)
        self._caller.close()
        while self._tasks:
            self._tasks.pop().cancel()

    def data_received(self, data: bytes) -> None:
        if not self._parser:
            return
        self._size += len(data)
        try:
            if self._size > (_MOST_BODY_BYTES if self._path else _MOST_HEAD_BYTES + len(data)):
                raise _TurnedAway(413, f"a request may have {_MOST_BODY_BYTES >> 20} MiB at most")
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._turn_away(426, "only HTTP/1.1 is passed on, so turn WebSocket off")
        except (httptools.HttpParserError, _TurnedAway) as error:
            cause = error if isinstance(error, _TurnedAway) else error.__context__
            self._turn_away(*cause.args if isinstance(cause, _TurnedAway) else (400, "that is not plain HTTP/1.1"))

    def _turn_away(self, status: int, message: str) -> None:
        self._proxy.refusal = message
        self._caller.refuse(status, message)
        self.end()

    def on_message_begin(self) -> None:
        self._url, self._path, self._size = b"", "", 0
        self._headers: dict[str, str] = {}
        self._body: list[bytes] = []

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        title, text = name.decode("latin-1").title(), value.decode(errors="replace").strip()
        self._headers[title] = f"{self._headers[title]}, {text}" if title in self._headers else text

    def on_headers_complete(self) -> None:
        url, token = self._url.decode("latin-1"), self._proxy.token
        if not _PRINTABLE.fullmatch(url):
            raise _TurnedAway(400, "this address is a server's, and forwards to no other host")
        keys = [self._headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        if not any(
            hmac.compare_digest(offered.encode(), token.encode()) for offered in (url[1 : len(token) + 1], *keys)
        ):
            raise _TurnedAway(401, "a call had neither the whole address nor the key that the program was given")
        self._path = url.removeprefix(f"/{token}") or "/"
        if self._headers.get("Expect", "").lower() == "100-continue":
            self._caller.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        if not self._parser or self._parser.should_upgrade():
            return
        path, _, query = self._path.partition("?")
        received = Received(self._parser.get_method().decode(), path, query, self._headers, b"".join(self._body))
        self._tasks = [task for task in self._tasks if not task.done()]
        handling = self._handle(received, self._tasks[-1:], keep_alive=self._parser.should_keep_alive())
        self._tasks.append(self._proxy.tasks.create_task(handling))
        self.on_message_begin()

    async def _handle(self, received: Received, earlier: list[asyncio.Task[None]], *, keep_alive: bool) -> None:
        if earlier:
            await asyncio.wait(earlier)
        await self._proxy.handler(received, self._caller)
        if not keep_alive:
            self._caller.close()
