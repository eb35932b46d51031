"""The headers that identify us to a server, and the secrets among them."""

import os

from infermeter import redaction
from infermeter.errors import InfermeterError
from infermeter.spec import values
from infermeter.spec.groups.server import ServerOptions
from infermeter.version import __version__
from infermeter.wire import providers
from infermeter.wire.apis.base import Api
from infermeter.wire.dialects import Dialect
from infermeter.wire.proxy import Proxy
from infermeter.wire.url import ServerUrl

KEY_VARIABLE = "INFERMETER_API_KEY"


class Credentials:
    """`key_variable` holds a key that goes to whichever server the user names."""

    def __init__(
        self,
        spec: ServerOptions,
        url: ServerUrl,
        api: Api,
        dialect: Dialect,
        proxy: Proxy | None,
        key_variable: str = KEY_VARIABLE,
    ) -> None:
        spec.refuse_redacted()
        self._url, self._key_variable, self._verified = url, key_variable, not spec.insecure
        self._providers = providers.likeliest_first(url, api.key_variable)
        key, self.source = self._find_key(spec)
        self.headers = {
            "Host": url.authority,
            "User-Agent": f"infermeter/{__version__}",
            "Accept": "*/*",
            "Accept-Encoding": "identity",
            "Content-Type": "application/json",
            **api.headers(key, dialect),
        }
        if url.basic_auth and not key:
            self.headers["Authorization"], self.source = f"Basic {url.basic_auth}", "--url"
        given = {name.title(): value for name, value in (spec.header or {}).items()}
        self.headers |= given
        if any(map(redaction.is_secret_name, given)):
            self.source = "--header"

        logins = [url.basic_auth, proxy.url.basic_auth if proxy else None]
        self.scrub = redaction.Scrubber(filter(None, [key, *logins, *spec.secrets()]))

    @property
    def advice(self) -> str:
        """What to try after a 401 or a 403."""
        if self.source:
            return f"Check the API key, which came from {self.source}."
        likeliest = self._providers[0]
        is_sent = likeliest.may_send_to(self._url, verified=self._verified)
        variable = likeliest.key_variable if is_sent else self._key_variable
        return self.held_back or f"No API key was sent: give --api-key or set {variable}."

    @property
    def held_back(self) -> str:
        """Which key was not sent, and how to send it. Nothing if one was sent, or none is set."""
        provider = next((each for each in self._providers if os.environ.get(each.key_variable, "").strip()), None)
        if self.source or not provider:
            return ""
        also = f", or {provider.url_variable}={self._url.origin}" if provider.url_variable else ""
        return (
            f"No API key was sent: ${provider.key_variable} was held back, since it goes only to its provider over "
            f"HTTPS{'' if self._verified else ', without --insecure'}. "
            f"To send it here, set {self._key_variable}=${provider.key_variable}{also}."
        )

    def _find_key(self, spec: ServerOptions) -> tuple[str | None, str | None]:
        if spec.api_key:
            return spec.api_key, "--api-key"
        if spec.engine or self._url.basic_auth:
            return None, None
        allowed = [
            provider.key_variable
            for provider in self._providers
            if provider.may_send_to(self._url, verified=self._verified)
        ]
        for variable in (self._key_variable, *allowed):
            if (key := os.environ.get(variable, "")).strip():
                try:
                    return values.secret(key), f"${variable}"
                except ValueError as error:
                    raise InfermeterError(f"${variable} {error}.") from None
        return None, None
