"""A small web server for local pages, which another site can neither read, frame nor post to."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl

from infermeter.errors import InfermeterError, reason
from infermeter.servers import host_guard

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_MOST_BODY_BYTES = 4096
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Response:
    body: bytes
    kind: str = "text/html; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


def plain(status: HTTPStatus, text: str = "") -> Response:
    return Response(f"{text or status.phrase}\n".encode(errors="replace"), "text/plain; charset=utf-8", status)


# By method and path. Each is given the fields of the form that was posted.
Routes = Mapping[tuple[str, str], Callable[[Mapping[str, str]], Response]]


class _Server(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, routes: Routes) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.host, self.routes = host, routes
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # Without HTTPServer's look-up of this machine's name.


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        try:
            response = self._answer()
        except InfermeterError as error:
            response = plain(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        self.send_response(response.status)
        headers = {"Content-Type": response.kind, "Content-Length": str(len(response.body)), **_HEADERS}
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(response.body)

    def do_POST(self) -> None:
        self.do_GET()

    def _answer(self) -> Response:
        host, length = self.headers.get("Host", ""), self.headers.get("Content-Length", "0")
        if not (length.isascii() and length.isdigit() and len(length) < 9) or int(length) > _MOST_BODY_BYTES:
            return plain(HTTPStatus.BAD_REQUEST)
        form = dict(parse_qsl(self.rfile.read(int(length)).decode(errors="replace")))
        if not host_guard.allows(host, self.server.host):
            return plain(HTTPStatus.FORBIDDEN, host_guard.REFUSAL)
        if self.command == "POST" and self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return plain(HTTPStatus.FORBIDDEN, "Another site cannot post here.")
        route = self.server.routes.get((self.command, self.path.partition("?")[0]))
        return route(form) if route else plain(HTTPStatus.NOT_FOUND)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextlib.contextmanager
def serving(routes: Routes, port: int, host: str = host_guard.LOOPBACK, flag: str = "--port") -> Iterator[str]:
    """Serves on other threads while it is entered, and gives the URL."""
    try:
        server = _Server(host, port, routes)
    except (OSError, TypeError, UnicodeError) as error:
        raise InfermeterError(
            f"Cannot listen on {host}, port {port}: {reason(error)}. Choose another {flag}."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}/"
        finally:
            server.shutdown()
