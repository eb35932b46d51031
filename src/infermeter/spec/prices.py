"""Prices, written as `input=2.5,cached=1.25,output=10` or `hourly=3.2,kwh=0.15`."""

from collections.abc import Mapping
from typing import Any

from infermeter.errors import did_you_mean
from infermeter.spec import values
from infermeter.spec.values import as_list

# Dollars per million tokens.
TOKEN_PRICES = ("input", "cached", "output", "reasoning", "cache_write", "long_cache_write")
# Dollars per hour of the hardware, and per kilowatt-hour.
RUNNING_PRICES = ("hourly", "kwh")
_NAMES = (*TOKEN_PRICES, *RUNNING_PRICES)
_EXAMPLES = "input=2.5,cached=1.25,output=10 or hourly=3.2,kwh=0.15"


def parse_price(value: Any) -> dict[str, float]:
    """From one comma-separated text, a list of them or a mapping."""
    if isinstance(value, Mapping):
        value = [f"{name}={price}" for name, price in value.items()]
    texts = as_list(value)
    prices: dict[str, float] = {}
    for part in (part.strip() for text in texts for part in str(text).split(",") if part.strip()):
        name, equals, price = (word.strip() for word in part.lower().partition("="))
        if not equals:
            hint = "; a LiteLLM table goes in --price-table" if name.endswith(".json") else ""
            raise ValueError(f"must have the form {_EXAMPLES}, not {part!r}{hint}")
        if name not in _NAMES:
            raise ValueError(f"can set {', '.join(_NAMES)}, not '{name}'.{did_you_mean(name, _NAMES)}")
        if name in prices:
            raise ValueError(f"sets {name} twice")
        try:
            prices[name] = values.non_negative(price.removeprefix("$"))
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        if prices[name] > 1e12:
            raise ValueError(f"{name} is too large: {price}")
    if not prices:
        raise ValueError(f"is empty; give prices such as {_EXAMPLES}")
    return prices


def written_price(prices: Mapping[str, float]) -> str:
    return ",".join(f"{name}={price:.12g}" for name, price in prices.items())
