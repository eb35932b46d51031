"""Puts dollars into words, the same on the terminal and on the page."""

from collections.abc import Mapping

from infermeter.model.figures import present
from infermeter.model.prices import Rates, Tariff
from infermeter.model.summary.spending import Cost
from infermeter.render.phrases import as_lines, label, per_pass, phrases
from infermeter.render.section import Tile
from infermeter.render.text import dollars, number
from infermeter.spec.prices import TOKEN_PRICES


def lines(cost: Cost, *, is_batched: bool) -> list[tuple[str, str]]:
    parts = phrases(dollars, {"for hardware": cost.hardware_usd, "for electricity": cost.electricity_usd})
    total = f"for the run ({', '.join(parts)})" if len(parts) > 1 else "for the run"
    whole = phrases(dollars, {total: cost.usd, "more for the warm-up": cost.warmup_usd}) or parts
    each = phrases(dollars, {"per million output tokens": cost.usd_per_million_output_tokens})
    each += phrases(dollars, {"per million inputs": cost.usd_per_million_inputs})
    counted = "tokens" if is_batched else "in and out"
    each += phrases(dollars, {f"per million {counted}": cost.usd_per_million_tokens})
    rows = [
        (label("Cost", cost), [*whole, *phrases(dollars, {"per request": cost.usd_per_request})]),
        ("", [*each, *phrases(number, {"output tokens/$": cost.output_tokens_per_usd})]),
        ("", per_pass(dollars, cost.usd_per_passed_task, cost.usd_per_passed_task_interval)),
    ]
    return as_lines(rows)


def tile(cost: Cost) -> Tile | None:
    if cost.usd is None:
        return None
    each = present(
        {
            "per passed task": cost.usd_per_passed_task,
            "per million output tokens": cost.usd_per_million_output_tokens,
            "per million inputs": cost.usd_per_million_inputs,
        }
    )
    note, value = next(iter(each.items()), ("for the run", cost.usd))
    return Tile(label("Cost", cost), dollars(value), note)


def describe_prices(prices: Mapping[str, float], tariff: Tariff | None) -> str:
    if tariff:
        return _describe_tariff(tariff)
    return ", ".join(phrases(dollars, {"an hour": prices.get("hourly"), "a kWh": prices.get("kwh")}))


def _describe_tariff(tariff: Tariff) -> str:
    def tier(rates: Rates) -> str:
        named = ((name, getattr(rates, name)) for name in TOKEN_PRICES)
        listed = ", ".join(f"{name} ${price:g}" for name, price in named if price is not None)
        return f"above {rates.above_tokens:,} input tokens, {listed}" if rates.above_tokens else listed

    source = f" (the table's {tariff.entry})" if tariff.entry else ""
    others = "".join(f". For {name}, {_describe_tariff(of_model)}" for name, of_model in tariff.by_model.items())
    return (
        f"per million tokens: {'; '.join(tier(rates) for rates in tariff.tiers if not rates.guessed)}{source}{others}"
    )
