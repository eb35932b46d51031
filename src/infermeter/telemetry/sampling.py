"""Reads the servers' Prometheus metrics beside the load, each on a thread of its own."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from infermeter import children
from infermeter.errors import InfermeterError
from infermeter.spec.parts import ScrapeOptions
from infermeter.store.folder import RunFolder
from infermeter.telemetry import server_log, server_names
from infermeter.telemetry.server_log import Scrape
from infermeter.wire import dialects
from infermeter.wire.contact import Contact
from infermeter.wire.discovery import Server
from infermeter.wire.url import ServerUrl

_EVERY_S = 1.0
# A short run would have no curve otherwise.
_EARLY_EVERY_S, _EARLY_READINGS = 0.25, 20
_WARMUP_POLL_S = 0.002
# A server may count a request just after it has sent the last byte.
_SETTLE_S = 0.03

Values = dict[str, float]
Source = Callable[[], Values]


@contextlib.contextmanager
def sampling(
    spec: ScrapeOptions,
    servers: Sequence[Server],
    folder: RunFolder,
    zero_ns: Callable[[], int | None],
    *,
    warms_up: bool,
) -> Iterator[None]:
    """Entered before the warm-up and left after the last reply.

    `zero_ns` gives the monotonic instant that the records count from, once the measured phase has one.
    """

    def follow(server: int, source: Source, before: Values, ended: threading.Event) -> None:
        read_ns = time.monotonic_ns()
        while (zero := zero_ns()) is None:
            if ended.wait(_WARMUP_POLL_S) and zero_ns() is None:
                return

        def read(*, first: bool = False, last: bool = False) -> None:
            asked_ns, values = time.monotonic_ns(), source()
            server_log.append(folder, Scrape(server, asked_ns - zero, time.monotonic_ns() - zero, values, first, last))

        if warms_up:
            read(first=True)
        else:
            server_log.append(folder, Scrape(server, read_ns - zero, read_ns - zero, before, first=True))
        readings = 0
        while not ended.wait(_EARLY_EVERY_S if readings < _EARLY_READINGS else _EVERY_S):
            read()
            readings += 1
        time.sleep(_SETTLE_S)
        read(last=True)

    followed = (partial(follow, server, *source) for server, source in _sources(spec, servers).items())
    with children.threads("metrics", *followed):
        yield


def wait_until_idle(spec: ScrapeOptions, servers: Sequence[Server], within_s: float) -> bool:
    """Wait while the servers say that they have requests. False, at once, if they do not say."""
    sources, deadline = _sources(spec, servers).values(), time.monotonic() + within_s
    if not sources or not all(server_names.of("running", values) for _, values in sources):
        return False
    for source, _ in sources:
        while time.monotonic() < deadline and _held(source()):
            time.sleep(_EARLY_EVERY_S)
    return True


def _held(values: Values) -> float:
    return server_names.total("running", values) + server_names.total("waiting", values)


def _sources(spec: ScrapeOptions, servers: Sequence[Server]) -> dict[int, tuple[Source, Values]]:
    """By the server's place: the routes that answer with known series, and their first answers."""
    if spec.server_metrics is False:
        return {}
    sources, asked = {}, set()
    for index, server in enumerate(servers):
        if not spec.metrics_url and not spec.server_metrics and dialects.of_host(server.url.host):
            continue  # A hosted service publishes none.
        url, route = _route(spec, server)
        source: Source = partial(_scrape, route, server.endpoint.scrub)
        if url not in asked and (values := source()):
            sources[index] = source, values
        asked.add(url)
    return sources


def _route(spec: ScrapeOptions, server: Server) -> tuple[str, Callable[[], tuple[int, bytes]]]:
    if spec.metrics_url:
        url = ServerUrl.parse(spec.metrics_url, "--metrics-url")
        contact, login = Contact.of(spec, url), {"Authorization": f"Basic {url.basic_auth}"} if url.basic_auth else {}
        return spec.metrics_url, lambda: contact.get((url.path or "/metrics") + url.query, login)[:2]
    # Behind a gateway that serves it under a prefix, the metrics at the root would be another server's.
    path = re.sub(r"/(v\d+|api)$", "", server.url.path) + "/metrics"
    return server.url.origin + path, partial(server.get, path)


def _scrape(route: Callable[[], tuple[int, bytes]], scrub: Callable[[str], str]) -> Values:
    try:
        status, page = route()
    except InfermeterError:
        return {}
    return {scrub(key): value for key, value in server_names.parse(page).items()} if status == 200 else {}
