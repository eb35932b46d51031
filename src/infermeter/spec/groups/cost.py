"""What tokens or hours cost, and the most to spend."""

from collections.abc import Mapping
from dataclasses import dataclass

from infermeter.spec import values
from infermeter.spec.option import Options, Role, option
from infermeter.spec.prices import parse_price, written_price


@dataclass(frozen=True, init=False, repr=False, eq=False)
class CostOptions(Options):
    price: Mapping[str, float] | None = option(
        parse_price,
        "PRICES",
        "Dollars per million tokens, as in input=2.5,output=10, and also cached, reasoning, cache_write and "
        "long_cache_write; or per hour and per kWh, as in hourly=3.2,kwh=0.15.",
        repeatable=True,
        store=written_price,
        roles=[Role.PRICE, Role.SYSTEM, Role.SIDE],
    )
    price_table: str | None = option(
        values.text,
        "FILE",
        "Take token prices from a LiteLLM price table. --price overrides them.",
        is_path=True,
        roles=[Role.PRICE],
    )
    price_model: str | None = option(
        values.text,
        "NAME",
        "The entry of --price-table. Default: the model's name, under its provider if the URL shows one.",
        roles=[Role.PRICE, Role.SYSTEM, Role.SIDE],
    )
    max_cost: float | None = option(
        values.dollars,
        "USD",
        "Send no request that could take the bill for tokens over USD, warm-up included.",
        roles=[Role.INCIDENTAL, Role.AGAIN],
    )
