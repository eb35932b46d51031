"""Puts joules and dollars into words, the same on the terminal and on the page."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from infermeter.cost import task_bill
from infermeter.energy.curve import Curve
from infermeter.energy.parts import MeterPart, boundary_of
from infermeter.model.figures import Estimate, present
from infermeter.model.prices import Rates, Tariff
from infermeter.model.summary import Summary
from infermeter.model.summary.spending import Cost, Energy, Metered
from infermeter.render.chart import Chart, Series
from infermeter.render.section import Tile
from infermeter.render.text import dollars, if_known, joules, number, plain
from infermeter.spec.meters import describe_boundary
from infermeter.spec.prices import TOKEN_PRICES

_MOST_POINTS = 300


def _watts(value: float) -> str:
    return f"{number(value)} W"


def boundary(energy: Energy | Metered) -> str:
    return describe_boundary(energy.boundary)


def _label(name: str, figures: Energy | Cost) -> str:
    return f"{name} (estimate)" if figures.estimated else name


def _phrases(unit: Callable[[float], str], values: Mapping[str, float | None]) -> list[str]:
    return [f"{unit(value)} {words}" for words, value in present(values).items()]


def _per_pass(unit: Callable[[float], str], value: float | None, interval: Estimate | None) -> list[str]:
    within = f" (95%: {unit(interval.low)} to {unit(interval.high)})" if interval else " (too few to tell how sure)"
    return _phrases(unit, {f"per passed task{within}": value})


def lines(summary: Summary) -> list[tuple[str, str]]:
    rows = []
    if energy := summary.energy:
        power = _phrases(_watts, {"mean": energy.mean_watts, "peak": energy.peak_watts, "idle": energy.idle_watts})
        per = {
            "per request": energy.joules_per_request,
            "per output token": energy.joules_per_output_token,
            "per input": energy.joules_per_input,
        }
        rows += [
            (_label("Energy", energy), [f"{joules(energy.joules)} ({boundary(energy)})", *power]),
            ("", [*_phrases(joules, per), *_phrases(plain, {"tokens/J": energy.output_tokens_per_joule})]),
            ("", _per_pass(joules, energy.joules_per_passed_task, energy.joules_per_passed_task_interval)),
        ]
    if cost := summary.cost:
        parts = _phrases(dollars, {"for hardware": cost.hardware_usd, "for electricity": cost.electricity_usd})
        total = f"for the run ({', '.join(parts)})" if len(parts) > 1 else "for the run"
        whole = _phrases(dollars, {total: cost.usd, "more for the warm-up": cost.warmup_usd}) or parts
        each = _phrases(dollars, {"per million output tokens": cost.usd_per_million_output_tokens})
        each += _phrases(dollars, {"per million inputs": cost.usd_per_million_inputs})
        counted = "tokens" if summary.inputs else "in and out"
        each += _phrases(dollars, {f"per million {counted}": cost.usd_per_million_tokens})
        rows += [
            (_label("Cost", cost), [*whole, *_phrases(dollars, {"per request": cost.usd_per_request})]),
            ("", [*each, *_phrases(number, {"output tokens/$": cost.output_tokens_per_usd})]),
            ("", _per_pass(dollars, cost.usd_per_passed_task, cost.usd_per_passed_task_interval)),
        ]
    of_task = task_bill.lines(summary.task_bill, cost.usd if cost else None) if summary.task_bill else []
    return [(label, ", ".join(phrases)) for label, phrases in rows if phrases] + of_task


def tiles(summary: Summary) -> list[Tile]:
    shown = []
    if energy := summary.energy:
        each = present(
            {"per passed task": energy.joules_per_passed_task, "per output token": energy.joules_per_output_token}
            | {"per input": energy.joules_per_input}
        )
        note, value = next(iter(each.items()), ("for the run", energy.joules))
        shown.append(Tile(_label("Energy", energy), joules(value), f"{note}; {boundary(energy)}"))
    if (cost := summary.cost) and cost.usd is not None:
        each = present(
            {
                "per passed task": cost.usd_per_passed_task,
                "per million output tokens": cost.usd_per_million_output_tokens,
                "per million inputs": cost.usd_per_million_inputs,
            }
        )
        note, value = next(iter(each.items()), ("for the run", cost.usd))
        shown.append(Tile(_label("Cost", cost), dollars(value), note))
    return shown


def context(summary: Summary, prices: Mapping[str, float], tariff: Tariff | None) -> dict[str, object]:
    rows = lines(summary)
    if summary.cost:
        hourly = _phrases(dollars, {"an hour": prices.get("hourly"), "a kWh": prices.get("kwh")})
        rows.append(("Prices", _describe_tariff(tariff) if tariff else ", ".join(hourly)))
    return {
        "title": " and ".join(present({"energy": summary.energy, "cost": summary.cost})).capitalize() or "Tokens",
        "lines": rows,
        "meters": [_meter_row(meter) for meter in summary.energy.meters] if summary.energy else [],
    }


def _meter_row(meter: Metered) -> dict[str, str]:
    return {
        "name": meter.meter + (f" on {meter.host}" if meter.host else ""),
        "channels": ", ".join(meter.channels),
        "boundary": boundary(meter) + " (estimate)" * meter.estimated,
        "joules": if_known(meter.joules, joules, "unknown"),
        "watts": if_known(meter.mean_watts, _watts, "unknown"),
        "counted": "yes" if meter.counted else "no",
    }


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


def power_chart(chosen: Sequence[MeterPart]) -> Chart:
    """The mean power in each step, which is wide enough to hold two readings."""
    curves: dict[str, list[Curve]] = {}
    for part in chosen:
        curves.setdefault(describe_boundary(part.boundary), []).extend([part.curve] if part.curve else [])
    if len(curves) > 1:
        curves = {"total": [curve for alike in curves.values() for curve in alike]} | curves
    duration_s = next(iter(curves.values()))[0].duration_s
    steps = np.clip(duration_s / (2 * min(part.meter.interval_s for part in chosen)), 2, _MOST_POINTS)
    edges = np.linspace(0, duration_s, int(steps) + 1)
    estimate = ", an estimate" if any(part.estimated for part in chosen) else ""
    seconds = ((edges[1:] + edges[:-1]) / 2).round(3).tolist()
    series = [
        Series(name, seconds, (np.diff(Curve.added(alike).at(edges)) / np.diff(edges)).round(2).tolist(), "curve")
        for name, alike in curves.items()
    ]
    return Chart.over_time(f"Power in W ({describe_boundary(boundary_of(chosen))}{estimate})", series)
