"""One probe of one endpoint. Whatever the endpoint does is an observation, never an exception."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, replace

from infermeter.analysis.columns import Columns, slim
from infermeter.analysis.findings.tokens import EQUAL_WORK, was_cut
from infermeter.cost import tariff as tariffs
from infermeter.decisions.watch.history import PROMPT_CUT, History, Observation
from infermeter.decisions.watch.sending import NotSentError, error_message, send
from infermeter.errors import InfermeterError
from infermeter.model.figures import present
from infermeter.model.manifest import ServerInfo
from infermeter.model.metrics import PER_USER
from infermeter.model.prices import Tariff
from infermeter.model.records import RequestRecord
from infermeter.redaction import REDACTED, is_secret_name, without_login
from infermeter.render.text import printable
from infermeter.spec import Spec
from infermeter.spec.prices import RUNNING_PRICES, TOKEN_PRICES, written_price
from infermeter.store import tables
from infermeter.tokenizer import Tokenizer
from infermeter.wire.discovery import Server, discover
from infermeter.workloads import generated

# Histories store a hash of these, in this order.
_OF_PROBE = ("url", "model", "api", "input_tokens", "output_tokens", "concurrency", "extra_body", "reasoning_effort")
# At their defaults these leave no mark, so a history that was begun without them goes on.
_OF_PROBE_IF_GIVEN = ("stream", "temperature", "ignore_eos", "tokenizer", "proxy")


def signature(spec: Spec) -> str:
    """It changes with the URL's path and a query's values, also those never stored, but not those named like keys."""
    stored = spec.stored()
    if spec.url:
        address, mark, written = without_login(spec.url[0]).partition("?")
        pairs = [pair.partition("=") for pair in written.split("&") if mark]
        query = "&".join(name + equals + (REDACTED if is_secret_name(name) else value) for name, equals, value in pairs)
        stored["url"] = address + mark + query
    defaults = Spec().stored()
    changed = [(name, stored.get(name)) for name in _OF_PROBE_IF_GIVEN if stored.get(name) != defaults.get(name)]
    return hashlib.sha256(repr([*map(stored.get, _OF_PROBE), *changed]).encode()).hexdigest()[:12]


class EndpointProber:
    def __init__(self, name: str, spec: Spec, history: History, cap: float | None) -> None:
        self._name, self._spec, self._history, self._cap = name, spec, history, cap
        self._tokenizer = Tokenizer(spec.tokenizer) if spec.tokenizer else None
        # A price table that cannot be read is the user's to mend, and no outage.
        tariffs.resolve(spec, ServerInfo(url="", model=spec.model or "", api=""))

    def probe(self, time: float, salt: int) -> list[Observation]:
        """Endpoints that are given the same `salt` get the same prompts."""
        spec, blank = self._spec, Observation(self._name, time, signature(self._spec))
        count = spec.requests or 1
        try:
            server = discover(spec, spec.url[0], fixed_output=True)
        except InfermeterError as error:
            return self._keep([replace(blank, error="unreachable", message=str(error)[:500])] * count)
        tariff = tariffs.resolve(spec, server.info)
        blank = replace(blank, usd_per_million_tokens=_blended(tariff), price=_price(spec, tariff))
        prompts = generated.load(replace(spec, seed=salt), salt, self._tokenizer).measured
        requests = [prompts.sample(index).request for index in range(count)]
        try:
            records, refund = send(spec, server, tariff, requests, self._history, time, self._cap)
        except NotSentError as why:
            return self._keep([replace(blank, error=why.kind, message=why.message)])
        return self._keep(_observed(replace(blank, model=_model(server, records)), records), refund)

    def _keep(self, observations: list[Observation], refund_usd: float = 0) -> list[Observation]:
        self._history.record(observations, refund_usd)
        return observations


def _model(server: Server, records: Sequence[RequestRecord]) -> str | None:
    """Where replies name no model, the one that was asked for."""
    names = (record.returned_model or server.info.model for record in records if record.status == "ok")
    return next(map(printable, names), None)


def _price(spec: Spec, tariff: Tariff | None) -> str | None:
    rates = asdict(tariff.tiers[0]) if tariff and tariff.tiers else {}
    prices = {name: rates.get(name) for name in TOKEN_PRICES}
    return written_price(present(prices | {name: (spec.price or {}).get(name) for name in RUNNING_PRICES})) or None


def _blended(tariff: Tariff | None) -> float | None:
    """Three tokens in for each one out."""
    return (3 * tariff.tiers[0].input + tariff.tiers[0].output) / 4 if tariff and tariff.tiers else None


def _observed(blank: Observation, records: Sequence[RequestRecord]) -> list[Observation]:
    columns = Columns(slim(tables.from_records(records)))
    times = zip(*(columns[name].tolist() for name in ("ttft_ms", PER_USER.name, "e2e_ms")), strict=True)
    observations = []
    for record, (ttft, per_user, e2e), miscounted in zip(records, times, columns.miscounted, strict=True):
        if record.status != "ok" or math.isnan(e2e):
            observations.append(replace(blank, error=record.error or "empty", message=error_message(record)))
        elif record.input_tokens and was_cut(record.input_tokens, record.requested_input_tokens or 0, is_sure=False):
            cut = f"{PROMPT_CUT} to {record.input_tokens} of {record.requested_input_tokens} tokens."
            observations.append(replace(blank, message=cut))
        else:
            speed = per_user if per_user > 0 and not miscounted else None
            # A reply that stopped short is less work, and would pass for a quicker one.
            is_short = (record.output_tokens or math.inf) < EQUAL_WORK * (record.requested_output_tokens or 0)
            stopped = f"The reply stopped at {record.output_tokens} of {record.requested_output_tokens} tokens."
            observations.append(
                replace(
                    blank,
                    message=stopped if is_short else None,
                    ttft_ms=None if math.isnan(ttft) else ttft,
                    output_tokens_per_s_per_user=speed,
                    e2e_ms=None if is_short else e2e,
                )
            )
    return observations
