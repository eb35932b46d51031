"""A server that was found and checked: where to connect, and the bytes to send."""

import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from infermeter.model.episode import GREEDY, Request
from infermeter.redaction import Scrubber
from infermeter.wire.apis.base import Api, Settings
from infermeter.wire.output_limit import OutputLimit

CAP_NAMES = ("max_completion_tokens", "max_tokens", "max_output_tokens", "n_predict", "num_predict")
SESSION_HEADER = "X-Session-ID"


@dataclass(frozen=True)
class Address:
    """Resolved once, so that no name is looked up while the clock runs."""

    host: str
    family: socket.AddressFamily
    peer: tuple[Any, ...]
    tls: ssl.SSLContext | None
    # How long the first connection took, with its handshake.
    connect_s: float
    # What to send first if `peer` is a proxy that must open a tunnel.
    tunnel: bytes | None = field(default=None, repr=False)
    keeps_alive: bool = True


class Endpoint:
    def __init__(
        self,
        address: Address,
        path: str,
        headers: Mapping[str, str],
        api: Api,
        settings: Settings,
        extra_body: Mapping[str, Any],
        scrub: Scrubber,
        held_back: str = "",
        limit: OutputLimit | None = None,
    ) -> None:
        self.address, self.api, self.settings, self.scrub = address, api, settings, scrub
        # What to add to a 401, if a key in the environment was not sent.
        self.held_back = held_back
        self._extra_body, self.limit = dict(extra_body), limit or OutputLimit()
        self.takes_cache_salt = api.route in settings.dialect.salted_routes and "cache_salt" not in extra_body
        options = extra_body.get("options")
        fields = {**(options if isinstance(options, dict) else {}), **extra_body}
        caps = [fields[name] for name in CAP_NAMES if name in fields]
        self._sets_cap, self._overridden = bool(caps), set(fields)
        # Those of `--extra-body`, the one that servers prefer first.
        self.body_caps: list[int] = [cap for cap in caps if type(cap) is int and 0 < cap < 2**31]
        # How many of a batch a reranker is asked to return, if not all.
        self.top_n: int | None = top_n if type(top_n := extra_body.get("top_n")) is int and top_n > 0 else None
        lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        self._head = "\r\n".join(lines).encode()
        self._names_session = SESSION_HEADER.title() in headers

    def output_cap(self, request: Request) -> int | None:
        """The limit that is really sent, which `--extra-body` may have changed or removed."""
        return next(iter(self.body_caps), None) if self._sets_cap else request.max_tokens

    def default_cap(self, request: Request) -> int | None:
        """What stands for no limit, on a route that needs one."""
        return self.limit.beside(request) if self.api.needs_cap and not (request.max_tokens or self._sets_cap) else None

    def tries_greedy(self, request: Request) -> bool:
        """Whether it is sent at our default temperature, which the model is not yet known to take or refuse."""
        ours = (request.fields or {}).get("temperature") is GREEDY and "temperature" not in self._overridden
        return ours and self.settings.temperature is None and self.settings.takes_greedy is None

    def settle_greedy(self, taken: bool) -> bool:
        """The first answer holds for the whole run, and is returned."""
        if self.settings.takes_greedy is None:
            self.settings = replace(self.settings, takes_greedy=taken)
        return bool(self.settings.takes_greedy)

    def _settings_of(self, request: Request) -> Settings:
        settings = replace(self.settings, model=request.model) if request.model else self.settings
        return replace(settings, ignore_eos=True) if request.fields and request.fields.get("ignore_eos") else settings

    def encode(
        self, request: Request, request_id: str, default_cap: int | None = None, session_id: str | None = None
    ) -> bytes:
        body, head = self._body(request, default_cap), self._head
        if session_id and not self._names_session:
            head += f"\r\n{SESSION_HEADER}: {session_id}".encode()
        return b"%b\r\nX-Request-Id: %b\r\nContent-Length: %d\r\n\r\n%b" % (head, request_id.encode(), len(body), body)

    def _body(self, request: Request, default_cap: int | None) -> bytes:
        if cap := default_cap or self.default_cap(request):
            request = msgspec.structs.replace(request, max_tokens=cap)
        return self.api.serialise(overlaid(self.api.body(request, self._settings_of(request)), self._extra_body))


def overlaid(ours: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """The user's fields over ours, within objects too. `None` removes a field."""
    fields = ours | extra
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(ours.get(name), dict):
            fields[name] = overlaid(ours[name], value)
    return {name: value for name, value in fields.items() if value is not None}
