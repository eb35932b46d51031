"""Before the clock starts: reach the server, check the key and settle on a model.

It asks for the model list and nothing else, so that the server is left as cold as it was found.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace

from infermeter.errors import InfermeterError
from infermeter.model.episode import PromptForm
from infermeter.model.manifest import ServerInfo
from infermeter.redaction import redact_url
from infermeter.spec.groups.server import ServerOptions
from infermeter.spec.parts import ClientOptions
from infermeter.wire import dialects, identity, models
from infermeter.wire.apis import APIS, ollama
from infermeter.wire.apis.base import Api, Settings
from infermeter.wire.contact import Contact, NoResponseError, NotReadyError
from infermeter.wire.credentials import KEY_VARIABLE, Credentials
from infermeter.wire.decoding import error_text
from infermeter.wire.dialects import Dialect
from infermeter.wire.endpoint import Address, Endpoint
from infermeter.wire.output_limit import OutputLimit
from infermeter.wire.url import ServerUrl

_TEXT: frozenset[PromptForm] = frozenset({"text"})
# The name of the model until a program's calls have shown it.
AGENTS_MODEL = "the agent's own model"


@dataclass(frozen=True)
class Server:
    endpoint: Endpoint
    info: ServerInfo
    # The ids that it lists, and what to try if it refuses the key.
    models: list[str]
    key_advice: str
    url: ServerUrl
    contact: Contact
    headers: dict[str, str] = field(repr=False)
    # The path under which its routes are, and the query that each request has.
    base: str
    query: str = field(repr=False)

    def get(self, path: str) -> tuple[int, bytes]:
        """The status and body of a route such as `/metrics`. It blocks, and raises `InfermeterError`."""
        return self.contact.get(path, self.headers)[:2]


def discover_all(
    spec: ClientOptions,
    urls: Sequence[str],
    *,
    fixed_output: bool,
    forms: Set[PromptForm],
    row_models: Sequence[str | None] = (None,),
) -> list[Server]:
    """Servers that are to share one load, and so must be asked the same thing."""
    first, *others = servers = [
        discover(spec, url, fixed_output=fixed_output, forms=forms, row_models=row_models) for url in urls
    ]
    for other in others:
        if (other.info.model, other.info.api) != (first.info.model, first.info.api):
            raise InfermeterError(
                f"Servers that share a load need the same model and API, but {first.info.url} has "
                f"'{first.info.model}' and {other.info.url} has '{other.info.model}'. To compare them, use a sweep."
            )
        if other.endpoint.settings.ignore_eos != first.endpoint.settings.ignore_eos:
            raise InfermeterError(
                f"Only one of {first.info.url} and {other.info.url} is known to take ignore_eos, so their replies "
                "would differ in length. Give --ignore-eos or --no-ignore-eos."
            )
    return servers


def discover(
    spec: ClientOptions,
    written_url: str,
    *,
    fixed_output: bool,
    forms: Set[PromptForm] = _TEXT,
    key_variable: str = KEY_VARIABLE,
    row_models: Sequence[str | None] = (None,),
) -> Server:
    url = ServerUrl.parse(written_url)
    hosted = dialects.of_host(url.host)
    name = _choose_api(spec, url, hosted, forms)
    api, contact = APIS[name], Contact.of(spec, url)
    if url.deployment and spec.model not in (None, url.deployment):
        raise InfermeterError(f"--url names the deployment '{url.deployment}', but --model is '{spec.model}'.")
    named = [row_model for row_model in row_models if row_model]
    of_rows = None if None in row_models else next(iter(named), None)  # If every row names its own, that will do.
    spec = replace(spec, model=spec.model or url.deployment or of_rows, stream=spec.stream and api.streams)
    credentials = Credentials(spec, url, api, hosted or Dialect(), contact.proxy, key_variable)
    # Calls name their own models, so there need be no list, nor a choice from it.
    is_open = "own_models" in forms and not spec.model
    open_spec = replace(spec, model=AGENTS_MODEL, check_model=False)
    address, base, listed = _list_models(open_spec if is_open else spec, api, contact, credentials)
    models.check_rows(spec, url.origin, listed, named)
    choices = listed if row_models or spec.model else listed[:1]
    model = AGENTS_MODEL if is_open and len(listed) != 1 else models.choose(spec, url.origin, choices)

    dialect = hosted or dialects.of_models(listed)
    if "token_ids" in forms and not dialect.takes_token_ids:
        raise InfermeterError(f"This workload has token ids, which {dialect.kind} cannot take.")
    extra_body = spec.extra_body or {}
    if (native := ollama.in_native_fields(extra_body)) is not None:
        # Ollama's other routes cut a long prompt to fit, without a word.
        may_choose = dialect.kind == "ollama" and not (spec.api or url.api) and forms <= APIS["ollama"].forms
        if may_choose and (native_base := _ollama_base(contact, credentials, base)):
            name, api, base = "ollama", APIS["ollama"], native_base
        extra_body = native if name == "ollama" else extra_body
    ignore_eos = dialect.ignores_eos(api.route, extra_body, spec.ignore_eos, fixed_output=fixed_output)
    settings = Settings(model, spec.stream, ignore_eos, spec.temperature, spec.reasoning_effort, dialect)
    address = replace(address, keeps_alive=dialect.keeps_streams_alive or not spec.stream)
    path, query = api.target(base, url.query, model)
    if "/deployments/" in path and set(named) - {model}:
        raise InfermeterError(f"This route serves only the deployment '{model}'. {models.WITHOUT_ROWS}")
    target, headers = contact.addressed(path + query, credentials.headers)
    limit = OutputLimit.listed(
        listing := next((entry for entry in listed if entry["id"] in (model, models.without_routing(model))), {})
    )
    endpoint = Endpoint(
        address, target, headers, api, settings, extra_body, credentials.scrub, credentials.held_back, limit
    )
    info = ServerInfo(url=credentials.scrub(redact_url(url.origin + path)), model=model, api=name, kind=dialect.kind)
    info.listed = {name: credentials.scrub(value) for name, value in identity.listed(listing).items()}
    ids = [entry["id"] for entry in listed]
    return Server(
        endpoint, info, ids, credentials.advice, url, contact, credentials.headers, path.removesuffix(api.route), query
    )


def look_at(spec: ClientOptions, url: str, row_models: Sequence[str | None] = ()) -> Server:
    """Whatever the workload is. Without `row_models`, any model that it lists will do."""
    return discover(spec, url, fixed_output=False, forms=set(), row_models=row_models)


def _choose_api(spec: ClientOptions, url: ServerUrl, hosted: Dialect | None, forms: Set[PromptForm]) -> str:
    if spec.api and url.api and APIS[spec.api].route != APIS[url.api].route:
        raise InfermeterError(f"--url names the {url.api} route, but --api is {spec.api}.")
    if not (spec.api or url.api) and "recording" in forms:
        name = "transcriptions"
    elif not spec.api and (url.deployment or (hosted and hosted.api == "azure")) and url.api in (None, "chat"):
        name = "azure"
    else:
        name = spec.api or url.api or (hosted and hosted.api) or ("completions" if "token_ids" in forms else "chat")
    if "calls" in forms and (name in ("ollama", "transcriptions") or "batch" in APIS[name].forms):
        raise InfermeterError(f"Calls go on in their own API, so give the server's /v1 address, and not {name}.")
    if "batch" in APIS[name].forms and forms - {"batch"}:
        raise InfermeterError(f"The {name} route writes no text. Measure it with run, sweep, capacity or compare.")
    if "token_ids" in forms - APIS[name].forms:
        raise InfermeterError("This workload has token ids, which only the completions route can take.")
    if name == "transcriptions" and forms - {"recording"}:
        raise InfermeterError("The transcriptions route takes only recordings. Give --task transcribe.")
    if {"audio", "recording"} & (forms - APIS[name].forms):
        raise InfermeterError(f"This workload has audio, which the {name} route cannot take. Try --api chat.")
    if "messages" in forms - APIS[name].forms:
        raise InfermeterError("This workload has chat messages, which the completions route cannot take.")
    return name


def _ollama_base(contact: Contact, credentials: Credentials, openai_base: str) -> str | None:
    """Where Ollama's own API is, unless a gateway keeps it closed."""
    api = APIS["ollama"]
    base = openai_base.removesuffix("/v1") + api.base
    try:
        status, body, _ = contact.get(f"{base}{api.models_route}{contact.url.query}", credentials.headers)
    except NoResponseError:
        return None
    return base if status == 200 and any("name" in entry for entry in models.parse_list(body)) else None


def _list_models(
    spec: ServerOptions, api: Api, contact: Contact, credentials: Credentials
) -> tuple[Address, str, models.ModelList]:
    """The address, the base path that answered, and its models: none if the server has no list."""
    url, needed = contact.url, spec.check_model or not spec.model
    bases = url.bases(api.base)
    if api.models_route is None:
        if not spec.model:
            raise InfermeterError("Name the deployment with --model, or give its full URL.")
        return contact.reach(), bases[-1], []
    route, _, paging = api.models_route.partition("?")
    query = "&".join(filter(None, [url.query[1:], paging]))
    for base in bases:
        try:
            status, body, address = contact.get(f"{base}{route}{query and '?'}{query}", credentials.headers)
        except NoResponseError as error:
            if not needed:
                return contact.reach(), bases[0], []
            hint = f" {contact.certificate_advice}" if url.secure else " If it speaks TLS, use https://."
            raise NotReadyError(
                f"{credentials.scrub(str(error))}{hint} "
                "To go on without a model list, give --model NAME and --no-check-model."
            ) from None
        if listed := models.parse_list(body) if status == 200 else []:
            return address, base, listed
        cause = credentials.scrub(error_text(body))[:300].rstrip(".")
        answer = f"{redact_url(url.origin + base)}{route} answered HTTP {status}: {cause}."
        if status == 407:
            raise InfermeterError(
                f"{answer} Give the proxy's user and password: --proxy http://USER:PASSWORD@HOST:PORT"
            )
        if needed and (status == 401 or (status == 403 and not spec.model)):
            raise InfermeterError(f"{answer} {credentials.advice}")
        if needed and status == 503:
            raise NotReadyError(f"{answer} The server is not ready; try again when it is.")
    if not spec.model:
        raise NotReadyError(f"Found no model list. {answer} Check --url, or name the model with --model.")
    return address, bases[0], []
