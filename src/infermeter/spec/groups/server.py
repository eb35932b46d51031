"""Which server to ask, and how."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from infermeter import redaction
from infermeter.errors import InfermeterError
from infermeter.spec import values
from infermeter.spec.apis import API_CLASSES, BATCHED
from infermeter.spec.launch import ServeCommand
from infermeter.spec.option import Options, Role, flag, key_option, option, url_option
from infermeter.spec.values import as_list

_PUBLIC_HEADERS = {"accept", "accept-encoding", "anthropic-version", "content-type", "host", "user-agent"}


def _urls(value: Any) -> tuple[str, ...]:
    return tuple(map(values.text, as_list(value)))


def _stored_urls(urls: tuple[str, ...]) -> str | list[str] | None:
    stored = [redaction.redact_url(url) for url in urls]
    return stored[0] if len(stored) == 1 else stored or None


def _secrets_in_headers(headers: Mapping[str, str]) -> list[str]:
    """A header of any name may carry a key."""
    private = (
        value for name, value in headers.items() if name.lower() not in _PUBLIC_HEADERS or value == redaction.REDACTED
    )
    return [secret for value in private for secret in redaction.with_bare_token(value)]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class ServerOptions(Options):
    url: tuple[str, ...] = option(
        _urls,
        "URL",
        "The server: a host, a /v1 base or a full route. A bare domain with no port gets HTTPS. If repeated, "
        "the servers take turns.",
        (),
        aliases=("base_url",),
        repeatable=True,
        store=_stored_urls,
        secrets=lambda urls: [secret for url in urls for secret in redaction.secrets_in_url(url)],
        roles=[Role.AGAIN, Role.ADDRESS, Role.SIDE, Role.SWEPT],
    )
    engine: str | None = option(
        values.text,
        "MODEL",
        "Serve MODEL on the embedded engine for this run: a hub id, a model folder or a GGUF file.",
        is_path=True,
        roles=[Role.SIDE],
    )
    serve: ServeCommand | None = option(
        ServeCommand.parse,
        "COMMAND",
        "Start this server, and end it afterwards, as in 'vllm serve MODEL --port {port}'. No shell is used.",
        store=str,
        secrets=lambda command: command.secrets,
        roles=[Role.AGAIN, Role.UNQUOTED, Role.SIDE],
    )
    wait: float | None = option(
        values.seconds,
        "TIME",
        "Wait this long for the server to answer. Default: not at all, or 30m with --serve.",
        roles=[Role.INCIDENTAL, Role.AGAIN],
    )
    model: str | None = option(
        values.text,
        "NAME",
        "The model to ask for. Default: the one that the server lists, if it lists only one.",
        roles=[Role.SIDE, Role.SWEPT],
    )
    check_model: bool = option(
        values.boolean,
        None,
        "Require the model to be in the server's list, since some servers answer to any name. Default: on.",
        True,
        negatable=True,
    )
    api: str | None = option(
        values.one_of(*API_CLASSES),
        "API",
        f"{', '.join(API_CLASSES)}. Default: by the URL, else chat.",
        roles=[Role.SIDE],
    )
    stream: bool = option(
        values.boolean,
        None,
        "Stream the replies, which TTFT and TPOT need. Default: on.",
        True,
        negatable=True,
        roles=[Role.SYSTEM, Role.OUR_REQUESTS],
    )
    api_key: str | None = key_option(
        "Default: $INFERMETER_API_KEY, then for a provider's own host its variable, such as $OPENAI_API_KEY.",
        roles=[Role.AGAIN, Role.SIDE],
    )
    header: Mapping[str, str] | None = option(
        values.headers,
        "'NAME: VALUE'",
        "An extra HTTP header. May be repeated.",
        repeatable=True,
        store=lambda headers: dict.fromkeys(headers, redaction.REDACTED),
        secrets=_secrets_in_headers,
        roles=[Role.AGAIN, Role.UNQUOTED],
    )
    extra_body: Mapping[str, Any] | None = option(
        values.json_object,
        "JSON",
        "Fields to set in every request, over ours and within our objects; null removes a field.",
        store=redaction.redact_json,
        secrets=redaction.secrets_in_json,
        roles=[Role.AGAIN, Role.SYSTEM, Role.UNQUOTED, Role.SIDE],
    )
    reasoning_effort: str | None = option(
        values.one_of("none", "minimal", "low", "medium", "high", "xhigh", "max"),
        "LEVEL",
        "How hard a reasoning model should think: none, minimal, low, medium, high, xhigh or max.",
        roles=[Role.SYSTEM, Role.OUR_REQUESTS, Role.SIDE, Role.SWEPT],
    )
    retries: int = option(
        values.whole(0, 100),
        "N",
        "Try a refused request up to N more times, and record each. Default: 0.",
        0,
        roles=[Role.AGAIN, Role.OUR_REQUESTS],
    )
    proxy: str | None = url_option(
        "Go through this HTTP proxy: http://[USER:PASSWORD@]HOST:PORT. The environment's is never used, since a "
        "proxy changes what is measured.",
        roles=[Role.AGAIN, Role.ADDRESS],
    )
    ca_cert: str | None = option(
        values.text,
        "FILE",
        "Also trust the authorities in this PEM file, for the judge too.",
        is_path=True,
        roles=[Role.AGAIN],
    )
    client_cert: str | None = option(
        values.text, "FILE", "Present this PEM certificate to the server.", is_path=True, roles=[Role.AGAIN]
    )
    client_key: str | None = option(
        values.text,
        "FILE",
        "Its unencrypted private key, if that is in another file.",
        is_path=True,
        roles=[Role.AGAIN],
    )
    insecure: bool | None = option(
        values.boolean, None, "Do not check the server's certificate. The run records it.", roles=[Role.AGAIN]
    )

    @property
    def batched(self) -> str | None:
        """Which of embeddings and rerank --api or the URL asks for, if either."""
        route = re.match(r"[^?#]*[^/?#]/(\w+)/*([?#]|$)", self.url[0].strip()) if self.url else None
        return BATCHED.get(self.api or (route[1] if route else ""))

    def refuse_redacted(self) -> None:
        """A stored command shows where its secrets were, and those marks must not be sent in their place."""
        for name, entry in ServerOptions.table().items():
            if (
                entry.secrets
                and (value := getattr(self, name))
                and any(map(redaction.is_redacted, entry.secrets(value)))
            ):
                raise InfermeterError(f"Replace {redaction.REDACTED} in {flag(name)}: secrets are never stored.")
