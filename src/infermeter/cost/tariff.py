"""Settles a run's token prices, from `--price` and a LiteLLM table."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from infermeter.errors import InfermeterError, did_you_mean, reason
from infermeter.model.manifest import ServerInfo
from infermeter.model.prices import STANDARD, Rates, Tariff, service_name
from infermeter.spec.groups.cost import CostOptions
from infermeter.spec.parts import TariffOptions
from infermeter.spec.prices import TOKEN_PRICES
from infermeter.wire.models import without_routing

# The table's keys, in dollars per token.
_INPUT, _WRITE = "input_cost_per_token", "cache_creation_input_token_cost"
_KEYS = {
    _INPUT: "input",
    "input_cost_per_token_cache_hit": "cached",
    "cache_read_input_token_cost": "cached",
    _WRITE: "cache_write",
    f"{_WRITE}_above_1hr": "long_cache_write",
    f"{_WRITE}_above_12hr": "long_cache_write",
    "output_cost_per_token": "output",
    "output_cost_per_reasoning_token": "reasoning",
}
_UNAPPLIED = {
    "off_peak_pricing": "off-peak hours",
    "input_cost_per_request": "each request",
}
# The table puts the provider before a model's name. Others charge other prices for the same model.
_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "api.cerebras.ai": "cerebras",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.moonshot.ai": "moonshot",
    "api.together.ai": "together_ai",
    "api.together.xyz": "together_ai",
    "dashscope.aliyuncs.com": "dashscope",
    "dashscope-intl.aliyuncs.com": "dashscope",
    "generativelanguage.googleapis.com": "gemini",
    "openrouter.ai": "openrouter",
}

Entry = Mapping[str, Any]


def check(spec: TariffOptions) -> None:
    """Raises what can be known of the price table before a server is started or asked."""
    if spec.price_table and spec.price_model:
        _from_table(spec, _read_table(spec.price_table), spec.price_model, [spec.price_model])
    elif spec.price_table:
        _read_table(spec.price_table)


def resolve(spec: TariffOptions, server: ServerInfo, row_models: Sequence[str | None] = ()) -> Tariff | None:
    """Nothing if tokens are not priced. Raises if the run depends on a price that is unknown."""
    if not spec.price_table:
        return Tariff((_rates({"output": 0} | stated, 0),)) if (stated := _stated(spec)) else None
    if spec.price_model:
        return _from_table(spec, _read_table(spec.price_table), spec.price_model, [spec.price_model])
    if len(set(map(_provider, spec.url))) > 1:
        raise InfermeterError(
            "The URLs are of different providers, whose prices differ. Make a run for each, or give --price-model."
        )
    table = _read_table(spec.price_table)
    models = [name for name in row_models if name and name != server.model]
    tariff, *others = (_from_table(spec, table, model, _names(server.url, model)) for model in [server.model, *models])
    # The bill of only some models would pass for that of all.
    if not all(other.tiers for other in others):
        return Tariff(())
    unapplied = tuple(dict.fromkeys(what for each in (tariff, *others) for what in each.unapplied))
    return replace(tariff, by_model=dict(zip(models, others, strict=True)), unapplied=unapplied)


def _stated(spec: CostOptions) -> dict[str, float]:
    return {name: price for name, price in (spec.price or {}).items() if name in TOKEN_PRICES}


def _from_table(spec: TariffOptions, table: Mapping[str, Entry], model: str, names: list[str]) -> Tariff:
    name = next((name for name in names if name in table), None)
    entry = table[name] if name else {}
    if spec.batched and entry.get("input_cost_per_query"):
        entry = {}  # Its price by the token is listed as 0.
    if spec.batched:
        entry = {"output_cost_per_token": 0, **entry}
    asked, stated = spec.extra_body or {}, _stated(spec)
    tiers = _tiers(entry, stated, service_name(asked.get("service_tier")))
    if not tiers and (spec.price_model or spec.max_cost or spec.slo.gates_on("cost")):
        raise InfermeterError(
            f"{spec.price_table} has no token prices for '{model}'.{'' if name else did_you_mean(model, table)} "
            "Name an entry with --price-model, or give --price input=...,output=..."
        )
    most = entry.get("max_output_tokens")
    unapplied = tuple(what for key, what in _UNAPPLIED.items() if entry.get(key))
    tariff = Tariff(tiers, name, most if isinstance(most, int) and most > 0 else None, unapplied)
    if {"input", "output"} <= stated.keys():  # The user's prices hold however a reply is served.
        return tariff
    factors = entry.get("provider_specific_entry")
    factors = factors if isinstance(factors, dict) else {}
    tariff = replace(
        tariff,
        services={
            service: of_service for service in _services(entry) if (of_service := _tiers(entry, stated, service))
        },
        multipliers={key: float(factors[key]) for key in ("fast", "us") if _price(factors.get(key))},
        speed=str(asked["speed"]) if asked.get("speed") else None,
        inference_geo=str(asked["inference_geo"]) if asked.get("inference_geo") else None,
        # Its price depends on the provider that it chose.
        as_charged=not stated and (str(name).startswith("openrouter/") or without_routing(model) != model),
    )
    if (
        (spec.max_cost or spec.slo.gates_on("cost"))
        and not tariff.as_charged
        and (lacking := tariff.lacks(0, None, None))
    ):
        raise InfermeterError(
            f"{spec.price_table} has no prices for {lacking} of '{model}'. Give --price input=...,output=..."
        )
    return tariff


def _read_table(path: str) -> dict[str, Entry]:
    try:
        table = json.loads(Path(path).expanduser().read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InfermeterError(f"Cannot read the price table {path}: {reason(error)}.") from None
    items = table.items() if isinstance(table, dict) else ()
    entries = {name: entry for name, entry in items if isinstance(entry, dict) and name != "sample_spec"}
    if not any(_INPUT in entry or _ranges(entry) for entry in entries.values()):
        raise InfermeterError(f"{path} is not a LiteLLM price table: no model in it has {_INPUT}.")
    return dict(entries)


def _provider(url: str) -> str | None:
    host = urlsplit(url if "://" in url else f"//{url}").hostname or ""
    return "azure" if host.endswith(".azure.com") else _PROVIDERS.get(host)


def _names(url: str, model: str) -> list[str]:
    provider, model = _provider(url), model.removeprefix("models/")
    prefixes = {
        None: [""],
        "openai": ["openai/", ""],
        "anthropic": ["anthropic/", ""],
        "azure": ["azure/", "azure_ai/"],
    }
    return [
        start + name for name in (model, without_routing(model)) for start in prefixes.get(provider, [f"{provider}/"])
    ]


def _tiers(entry: Entry, stated: Mapping[str, float], service: str) -> tuple[Rates, ...]:
    """A service tier such as `flex` has keys of its own. Long prompts have too, or a range with its own prices."""
    steps, usual = _steps(entry, "" if service == STANDARD else f"_{service}"), dict(_steps(entry, ""))
    tiers, prices = [], dict[str, float]()
    for above, listed in steps:
        if above and not listed:
            if usual[above] and not {"input", "output"} <= stated.keys():
                rise = max(usual[above].get(side, 0) / (usual[0].get(side) or math.inf) for side in ("input", "output"))
                guess = {name: price * max(1, rise) for name, price in steps[0][1].items()}
                tiers.append(replace(_rates(prices | guess | dict(stated), above), guessed=True))
            continue
        if not {"input", "output"} <= (prices | listed | dict(stated)).keys():
            return ()
        # A reasoning price that only repeats the output price follows it.
        if listed.get("reasoning") == listed.get("output"):
            listed.pop("reasoning", None)
        prices = listed if _ranges(entry) else prices | listed
        tiers.append(_rates(prices | dict(stated), above))
    return tuple(tiers)


def _steps(entry: Entry, suffix: str) -> list[tuple[int, dict[str, float]]]:
    """The prices that are listed above each length of input."""
    base = _listed(entry, suffix)
    if ranges := _ranges(entry):
        (_, first), *later = ((start, _listed(stated, suffix)) for start, stated in ranges)
        return [(0, base | first), *((start, step and base | step) for start, step in later)]
    return [(0, base), *((k * 1000, _listed(entry, f"_above_{k}k_tokens{suffix}")) for k in _long_prompts(entry))]


def _listed(entry: Entry, suffix: str) -> dict[str, float]:
    return {name: price for key, name in _KEYS.items() if (price := _price(entry.get(key + suffix))) is not None}


def _ranges(entry: Entry) -> list[tuple[int, Entry]]:
    """The parts of its `tiered_pricing`, each with the input length above which it holds."""
    ranges = []
    for tier in listed if isinstance(listed := entry.get("tiered_pricing"), list) else ():
        match tier:
            case {"range": [int() | float() as start, _]} if 0 <= start < math.inf and _INPUT in tier:
                ranges.append((int(start), tier))
    return sorted(ranges, key=lambda pair: pair[0])


def _services(entry: Entry) -> list[str]:
    return [STANDARD, *(match[1] for key in entry if (match := re.fullmatch(rf"{_INPUT}_([a-z]+)", key)))]


def _long_prompts(entry: Entry) -> list[int]:
    """The lengths, in thousands of tokens, above which it has other prices."""
    long = re.compile(rf"{_INPUT}_above_(\d+)k_tokens")
    return sorted(int(match[1]) for key in entry if (match := long.fullmatch(key)))


def _price(per_token: object) -> float | None:
    if isinstance(per_token, bool) or not isinstance(per_token, int | float) or not 0 <= per_token < math.inf:
        return None
    return round(per_token * 1e6, 9)


def _rates(prices: Mapping[str, float], above_tokens: int) -> Rates:
    return Rates(**prices, above_tokens=above_tokens, guessed=False)
