"""GET from a meter's own host: no proxy and no redirect, so that a login goes nowhere else."""

import contextlib
import os
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2

from infermeter.energy.meters.base import MeterError
from infermeter.errors import reason
from infermeter.redaction import redact_url
from infermeter.spec.meters import MeterSource
from infermeter.wire.deadline import hanging_up

# The longest silence, and the longest that a whole answer may take.
_PATIENCE_S, _WHOLE_WITHIN_S = 10, 11
_MOST_BYTES = 64 * 2**20
_ENDLESS = "its answer does not end"


class NotFound(MeterError):
    pass


class Site:
    def __init__(self, source: MeterSource, accept: str, login_variable: str | None = None) -> None:
        url = urlsplit(source.url)
        self.path, self.query = url.path, f"?{url.query}" if url.query else ""
        self._origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        user, _, password = os.environ.get(login_variable or "", "").partition(":")
        login = (unquote(url.username), unquote(url.password or "")) if url.username else (user, password)
        # No connection is kept, since a BMC has few.
        self._client = httpx2.Client(
            auth=login if any(login) else None, verify=_tls(source) if url.scheme == "https" else False,
            headers={"Accept": accept, "Accept-Encoding": "identity", "Connection": "close"}, timeout=_PATIENCE_S,
            trust_env=False,
        )  # fmt: skip
        self._login_advice = "give USER:PASSWORD in the URL" + (f" or in ${login_variable}" if login_variable else "")

    def get(self, path: str) -> bytes:
        url, body = f"{self._origin}/{path.removeprefix('/')}", bytearray()
        try:
            with _deadline() as trace, self._client.stream("GET", url, extensions={"trace": trace}) as response:
                for piece in response.iter_raw():
                    body += piece
                    if len(body) > _MOST_BYTES:
                        raise MeterError(_ENDLESS)
        except TimeoutError:
            raise MeterError(_ENDLESS) from None
        except (httpx2.NetworkError, httpx2.TimeoutException) as error:
            if untrusted := re.search(r"certificate verify failed: (.*?)\.? \(", str(error)):
                raise MeterError(
                    f"its certificate is not trusted ({untrusted[1]}); add ca=FILE or verify=no", final=True
                ) from None
            raise MeterError(f"it does not answer ({str(error).rpartition('] ')[2]})") from None
        except (httpx2.HTTPError, httpx2.InvalidURL):
            raise MeterError("it gave no whole HTTP response") from None
        if (status := response.status_code) in (401, 403):  # A BMC locks the account after a few more tries.
            raise MeterError(f"it refused the login (HTTP {status}); {self._login_advice}", final=True)
        if status != 200:
            shown = redact_url(url.partition("?")[0]).removeprefix(self._origin)
            raise (NotFound if status == 404 else MeterError)(f"it answered HTTP {status} for {shown}")
        return bytes(body)


@contextlib.contextmanager
def _deadline() -> Iterator[Callable[[str, Mapping[str, Any]], None]]:
    """A `trace` for httpx, which is how it shows its socket."""

    def trace(event: str, details: Mapping[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            stack.enter_context(hanging_up(details["return_value"].get_extra_info("socket"), _WHOLE_WITHIN_S))

    with contextlib.ExitStack() as stack:
        yield trace


def _tls(source: MeterSource) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=source.settings.get("ca"))
    except OSError as error:
        raise MeterError(f"cannot use ca={source.settings.get('ca')}: {reason(error)}", final=True) from None
    if source.settings.get("verify") == "no":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
