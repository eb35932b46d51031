"""Blocking contact with a server, outside the load: the first connection, and GET requests."""

import http.client
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from infermeter.errors import InfermeterError, reason
from infermeter.redaction import redact_url
from infermeter.spec.groups.server import ServerOptions
from infermeter.wire.compression import Decompressor
from infermeter.wire.deadline import hanging_up
from infermeter.wire.endpoint import Address
from infermeter.wire.proxy import Proxy, tunnel_is_open
from infermeter.wire.reply import ReplyError
from infermeter.wire.trust import Trust
from infermeter.wire.url import ServerUrl

_PATIENCE_S = 5
_MOST_BYTES = 32 * 2**20


class NotReadyError(InfermeterError):
    """What a server that is still starting would do too."""


class NoResponseError(NotReadyError):
    """A connection was made, and what came back was not HTTP."""


@dataclass(frozen=True)
class Contact:
    url: ServerUrl
    tls: ssl.SSLContext | None
    proxy: Proxy | None
    trust: Trust | None = None

    @classmethod
    def of(cls, spec: ServerOptions, url: ServerUrl) -> Self:
        proxy = Proxy.parse(spec.proxy) if spec.proxy else None
        return cls._trusting(url, proxy, Trust.of(spec) if url.secure else None)

    @classmethod
    def _trusting(cls, url: ServerUrl, proxy: Proxy | None, trust: Trust | None) -> Self:
        return cls(url, trust.context() if trust else None, proxy, trust)

    def __reduce__(self) -> tuple[Any, ...]:
        """A TLS context cannot be pickled, so it is made anew."""
        return self._trusting, (self.url, self.proxy, self.trust)

    @property
    def certificate_advice(self) -> str:
        """A server that refuses the client's certificate may only close the connection."""
        if self.trust and self.trust.certificate:
            return "It may not accept this --client-cert."
        return "If it wants a client certificate, give --client-cert."

    def addressed(self, path: str, headers: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """A request's target and headers. Without a tunnel, a proxy reads both."""
        if self.proxy and not self.tls:
            return self.url.origin + path, {**headers, **self.proxy.headers}
        return path, dict(headers)

    def reach(self) -> Address:
        sock, address = self._connect()
        sock.close()
        return address

    def get(self, path: str, headers: Mapping[str, str]) -> tuple[int, bytes, Address]:
        sock, address = self._connect()
        connection = http.client.HTTPConnection(self.url.host, self.url.port)
        connection.sock = sock
        try:
            target, headers = self.addressed(path, headers)
            with hanging_up(sock, 2 * _PATIENCE_S):
                connection.request("GET", target, headers=headers)
                response = connection.getresponse()
                return response.status, _read(response), address
        except (OSError, http.client.HTTPException, ReplyError) as error:
            where = redact_url(self.url.origin + path.partition("?")[0])
            raise NoResponseError(f"{where} gave no HTTP response ({reason(error).strip()[:200]}).") from None
        finally:
            connection.close()

    def exchange(self, request: bytes, patience_s: float) -> tuple[int, bytes]:
        """The status and whole body of the reply to a request that `Endpoint.encode` made. It is not timed."""
        sock, _ = self._connect()
        try:
            with sock, hanging_up(sock, patience_s + _PATIENCE_S), http.client.HTTPResponse(sock) as response:
                sock.settimeout(patience_s)
                sock.sendall(request)
                response.begin()
                return response.status, _read(response)
        except (OSError, http.client.HTTPException, ReplyError) as error:
            raise NoResponseError(f"{self.url.origin} gave no HTTP response ({reason(error).strip()[:200]}).") from None

    def _connect(self) -> tuple[socket.socket, Address]:
        url, first_hop = self.url, self.proxy.url if self.proxy else self.url
        tunnel = self.proxy.tunnel_request(url) if self.proxy and self.tls else None
        started = time.monotonic()
        try:
            with socket.create_connection((first_hop.host, first_hop.port), _PATIENCE_S) as plain:
                family, peer = plain.family, plain.getpeername()
                if tunnel:
                    plain.sendall(tunnel)
                    answer = bytearray()
                    while not tunnel_is_open(answer, plain.recv(4096)):
                        pass
                sock = self.tls.wrap_socket(plain, server_hostname=url.host) if self.tls else plain.dup()
        except socket.gaierror as error:
            raise NotReadyError(f"Cannot find the host '{first_hop.host}': {reason(error)}.") from None
        except ssl.SSLCertVerificationError as error:
            raise InfermeterError(
                f"The certificate of {url.origin} is not trusted: {error.verify_message.rstrip('.')}. "
                "To trust a private authority, give its certificate with --ca-cert."
            ) from None
        except ssl.SSLError as error:
            raise (NotReadyError if isinstance(error, ssl.SSLEOFError) else InfermeterError)(
                f"The TLS handshake with {url.origin} failed ({error.reason}). If it speaks plain HTTP, use http://. "
                + self.certificate_advice
            ) from None
        except OSError as error:
            if self.proxy:
                raise NotReadyError(
                    f"Cannot connect to {url.origin} through {first_hop.origin}: {reason(error)}. Check --proxy."
                ) from None
            raise NotReadyError(
                f"Cannot connect to {url.origin}: {reason(error)}. Check that the server is running there."
            ) from None
        return sock, Address(url.host, family, peer, self.tls, time.monotonic() - started, tunnel)


def _read(response: http.client.HTTPResponse) -> bytes:
    body = bytearray()
    while len(body) < _MOST_BYTES and (piece := response.read1(65536)):
        body += piece
    decompressor = Decompressor.of(response.getheader("Content-Encoding", "").encode("latin-1"), _MOST_BYTES)
    return b"".join(decompressor.feed(bytes(body))) if decompressor else bytes(body)
