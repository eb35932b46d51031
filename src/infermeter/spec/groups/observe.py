"""What is read from the server beside the load, and what is shown of the run as it goes."""

import re
from dataclasses import dataclass
from typing import Any, Self

from infermeter.spec import values
from infermeter.spec.option import Options, Role, option, url_option


@dataclass(frozen=True)
class Listener:
    host: str
    port: int

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Loopback, unless an address is named."""
        match = re.fullmatch(r"(?:(?:\[([\w:.]+)\]|([\w.-]+)):)?([0-9]{1,5})", str(value).strip())
        if not match or int(match[3]) > 65535:
            raise ValueError(f"must be a port or ADDRESS:PORT, such as 9400 or 0.0.0.0:9400, not {value!r}")
        return cls(match[1] or match[2] or "127.0.0.1", int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, init=False, repr=False, eq=False)
class ObserveOptions(Options):
    server_metrics: bool | None = option(
        values.boolean,
        None,
        "Read the server's /metrics each second. Default: on, if it has that route and is no known hosted service.",
        negatable=True,
    )
    metrics_url: str | None = url_option(
        "Read them here instead, as behind a gateway. The API key is not sent; a login in this URL is.",
        roles=[Role.AGAIN, Role.ADDRESS],
    )
    prometheus: Listener | None = option(
        Listener.parse,
        "PORT",
        "Serve live figures at /metrics, with no password: on loopback, or at ADDRESS:PORT.",
        store=str,
        roles=[Role.INCIDENTAL, Role.AGAIN],
    )
