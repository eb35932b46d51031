"""A run's energy, from its meters' log."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Floats
from infermeter.analysis.per_task import Tasks, add_ratios
from infermeter.energy import findings, parts
from infermeter.energy.attribution import attribute
from infermeter.energy.curve import Curve
from infermeter.energy.meters import log
from infermeter.energy.recording import Recording
from infermeter.model.finding import Doubt, Finding, worst_first
from infermeter.model.summary.spending import Energy, Metered
from infermeter.store.folder import RunFolder


@dataclass
class Measurement:
    figures: Energy | None = None
    findings: list[Finding] = field(default_factory=list)
    # Joules for each request, and the meters behind them, if the total is known.
    shares: Floats | None = None
    chosen: list[parts.MeterPart] = field(default_factory=list)
    whole_run: dict[str, float] = field(default_factory=dict)


def measure(folder: RunFolder, analysis: Analysis, tasks: Tasks | None, *, is_priced: bool) -> Measurement:
    manifest, columns = analysis.manifest, analysis.columns
    recording = Recording.of(log.read(folder.meters))
    if not recording.series:
        return Measurement()
    if manifest.outcome.stretches > 1:
        return Measurement(findings=[findings.RESUMED])
    measured = parts.measure(recording, columns.duration_s)
    chosen = parts.choose(measured, [series.meter for series in recording.series.values()])
    urls = [server.url for server in manifest.servers]
    doubts = findings.find(recording, measured, chosen, urls)
    if not chosen:
        return Measurement(findings=doubts)
    families = ["energy", "cost"] if is_priced else ["energy"]
    if why := findings.doubt(recording, measured, chosen, doubts):
        doubts = doubts or [
            Finding("energy_doubted", "warning", f"The energy may be too low: {why}.", "Check the meters.")
        ]
        worst_first(doubts)[0].doubt = Doubt(families, why)
    doubts += findings.about_tenants(recording, chosen, manifest, families)
    curve = Curve.added([part.curve for part in chosen if part.curve])
    shares = attribute(curve, columns)
    figures = _figures(curve, measured, chosen)
    if window := analysis.steady:
        joules = float(np.ptp(curve.at(np.array([window.from_s, window.to_s]))))
        figures.steady_watts = joules / (window.to_s - window.from_s)
    whole_run = add_ratios(figures, "joules", curve.total, figures.steady_watts, shares, analysis, tasks)
    return Measurement(figures, doubts, shares, chosen, whole_run)


def _figures(curve: Curve, every: Sequence[parts.MeterPart], chosen: Sequence[parts.MeterPart]) -> Energy:
    estimated, idle = any(part.estimated for part in chosen), [part.idle_watts for part in chosen]
    return Energy(
        joules=curve.total,
        boundary=parts.boundary_of(chosen),
        estimated=estimated,
        mean_watts=curve.mean_watts,
        peak_watts=None if estimated else curve.peak_watts,
        idle_watts=None if None in idle else sum(filter(None, idle)),
        meters=[_metered(part, part in chosen) for part in every],
    )


def _metered(part: parts.MeterPart, counted: bool) -> Metered:
    curve = part.curve
    return Metered(
        meter=part.name,
        host=part.meter.host,
        boundary=part.boundary,
        channels=[channel.name for channel in part.traces],
        estimated=part.estimated,
        counted=counted,
        joules=curve.total if curve else None,
        mean_watts=curve.mean_watts if curve else None,
        idle_watts=part.idle_watts,
        bridged_share=part.bridged_s / curve.duration_s if curve else None,
    )
