"""Puts joules into words, the same on the terminal and on the page."""

from collections.abc import Sequence

import numpy as np

from infermeter.energy.curve import Curve
from infermeter.energy.parts import MeterPart, boundary_of
from infermeter.model.figures import present
from infermeter.model.summary.spending import Energy, Metered
from infermeter.render.chart import Chart, Series
from infermeter.render.phrases import as_lines, label, per_pass, phrases
from infermeter.render.section import Tile
from infermeter.render.text import if_known, joules, number, plain
from infermeter.spec.meters import describe_boundary

_MOST_POINTS = 300


def _watts(value: float) -> str:
    return f"{number(value)} W"


def boundary(energy: Energy | Metered) -> str:
    return describe_boundary(energy.boundary)


def lines(energy: Energy) -> list[tuple[str, str]]:
    power = phrases(_watts, {"mean": energy.mean_watts, "peak": energy.peak_watts, "idle": energy.idle_watts})
    per = {
        "per request": energy.joules_per_request,
        "per output token": energy.joules_per_output_token,
        "per input": energy.joules_per_input,
    }
    rows = [
        (label("Energy", energy), [f"{joules(energy.joules)} ({boundary(energy)})", *power]),
        ("", [*phrases(joules, per), *phrases(plain, {"tokens/J": energy.output_tokens_per_joule})]),
        ("", per_pass(joules, energy.joules_per_passed_task, energy.joules_per_passed_task_interval)),
    ]
    return as_lines(rows)


def tile(energy: Energy) -> Tile:
    each = present(
        {"per passed task": energy.joules_per_passed_task, "per output token": energy.joules_per_output_token}
        | {"per input": energy.joules_per_input}
    )
    note, value = next(iter(each.items()), ("for the run", energy.joules))
    return Tile(label("Energy", energy), joules(value), f"{note}; {boundary(energy)}")


def meter_row(meter: Metered) -> dict[str, str]:
    return {
        "name": meter.meter + (f" on {meter.host}" if meter.host else ""),
        "channels": ", ".join(meter.channels),
        "boundary": boundary(meter) + " (estimate)" * meter.estimated,
        "joules": if_known(meter.joules, joules, "unknown"),
        "watts": if_known(meter.mean_watts, _watts, "unknown"),
        "counted": "yes" if meter.counted else "no",
    }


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


def whether_measured(energy: Energy | None) -> str:
    """One line, for the demo."""
    if not energy:
        return "Energy was not measured; `infermeter meter list` shows why."
    how = "estimated from stated watts, not measured" if energy.estimated else "measured"
    return f"Energy was {how}: {joules(energy.joules)} ({boundary(energy)})."
