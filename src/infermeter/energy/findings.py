"""Doubts about a run's energy."""

from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

import msgspec

from infermeter.energy.curve import Trouble
from infermeter.energy.parts import MeterPart, boundary_of
from infermeter.energy.recording import MeterSeries, Recording
from infermeter.model.finding import USUAL_DOUBTS, Doubt, Finding, Severity, counted
from infermeter.model.manifest import Manifest
from infermeter.spec.meters import MeterSource, describe_boundary, unique_names

_NEXT_STEPS: dict[Trouble, str] = {
    "stale": "Have it refresh more often (DCGM exporter: -c 100), or run for longer.",
    "stuck": "Check that it follows the load, and how often it refreshes (DCGM exporter: 30 s unless -c is given).",
    "reset": "Find out whether its driver or exporter restarted.",
    "vanished": "Check it with infermeter meter list --meter SOURCE.",
    "window_short": "Run for longer, or have the meter refresh and be read (--meter-interval) more often.",
    "disagrees": "The counter is used. Compare it with another meter before quoting it.",
    "impossible": "A device may send such a number when it has no value. Check its driver if that is frequent.",
}
_LEAST_RISE = 0.03
RESUMED = Finding(
    "energy_resumed",
    "warning",
    "The run was resumed, and no meter covers all its stretches, so it has no energy figure.",
    "Repeat it in one go to measure energy.",
)


def find(
    recording: Recording, parts: Sequence[MeterPart], chosen: Sequence[MeterPart], urls: Sequence[str]
) -> list[Finding]:
    findings = [finding for series in recording.series.values() for finding in _of_meter(series, parts, chosen)]
    if chosen:
        findings += [*_overlap(parts, chosen), *_partial(chosen, urls), *_unmoved(chosen), *_nature(chosen)]
    return findings


def about_tenants(
    recording: Recording, chosen: Sequence[MeterPart], manifest: Manifest, families: list[str]
) -> Iterator[Finding]:
    for part in chosen:
        if part.boundary != "gpu" or part.meter.kind not in ("nvml", "amd", "prometheus"):
            continue
        series, count = recording.series[part.meter.meter], len(part.traces)
        step = "Name the server's GPUs, as in --meter nvml:0+1 or prometheus:URL,gpu=0+1; or write all."
        if any(seen.shared for seen in series.serving):
            message = "Other processes computed on the server's GPUs, and their energy is in the total."
            step = "Repeat the run when the server has its GPUs to itself. If those are its own, name the GPUs."
        elif series.serving:
            if others := len(series.meter.channels) - count:
                message = f"The total is of the {counted(count, 'GPU')} that the server used, without {others:,} more."
                yield Finding("gpus_chosen", "info", message, "To meter them all, write --meter nvml:all.")
            continue
        elif count > 1 and not _are_named(part, manifest):
            message = (
                f"{part.name} has {count:,} GPUs, and the server's cannot be told from others'. All are in the total."
            )
        else:
            continue
        doubt = Doubt(families, "other tenants' GPU work may be counted", either_way=True)
        yield Finding("gpus_shared", "warning", message, step, {"gpus": count}, doubt)


def _are_named(part: MeterPart, manifest: Manifest) -> bool:
    if part.meter.kind != "prometheus":
        return ":" in part.meter.meter
    # `Spec.of(manifest).meter` would raise if another meter of the run is of a package that is not installed here.
    written = msgspec.convert(manifest.spec.get("meter", []), list[str])
    exporters = [MeterSource.parse(each) for each in written if each.startswith("prometheus:")]
    source = unique_names(exporters).get(part.meter.meter)
    by_setting = source is not None and ("gpu" in source.settings or "metric" in source.settings)
    return by_setting or ":" in (next(iter(part.traces)).source or "")


def doubt(
    recording: Recording, parts: Sequence[MeterPart], chosen: Sequence[MeterPart], findings: Sequence[Finding]
) -> str | None:
    """Why the total may be lower than it should be."""
    silent = any(not series.meter.channels for series in recording.series.values())
    if boundary_of(chosen) != "system" and (silent or any(not p.curve and p.boundary != "dram" for p in parts)):
        return "a meter failed"
    if any(_may_be_missing(part, chosen) for part in parts):
        return "a meter that is left out may be of another machine"
    reasons = [part.flaw for part in chosen] + [
        USUAL_DOUBTS[finding.kind].why for finding in findings if finding.kind in USUAL_DOUBTS
    ]
    return next(filter(None, reasons), None)


def _may_be_missing(part: MeterPart, chosen: Sequence[MeterPart]) -> bool:
    """Two meters of one kind, such as two BMCs, seldom measure the same thing, unless they name the same devices."""
    rivals = [other for other in chosen if other.boundary == part.boundary]
    if not rivals or part.estimated or any(part.meter is other.meter for other in chosen):
        return False
    if None not in (in_total := {device for other in rivals for device in other.devices}) | part.devices:
        return not part.devices <= in_total
    alike = [other.meter for other in rivals if other.meter.kind == part.meter.kind]
    return bool(alike) and not any(part.meter.host and meter.host == part.meter.host for meter in alike)


def _of_meter(series: MeterSeries, parts: Sequence[MeterPart], chosen: Sequence[MeterPart]) -> Iterator[Finding]:
    name, fault = series.meter.meter, series.faults[-1] if series.faults else None
    if left_out := series.meter.left_out:
        message = f"The meter {name} leaves out {', '.join(left_out)}, which this user may not open."
        yield Finding("gpus_not_permitted", "info", message, "If the server uses one, run as a user who may.")
    if fault and fault.not_server:
        yield Finding(
            "meter_not_server",
            "warning",
            f"The meter {name} was not read: it would have measured the client, and {fault.message}.",
            "Run infermeter meter serve on the server's host, and give --meter prometheus:URL.",
        )
    elif not (series.values or series.meter.stated_watts):
        cause = f": {fault.message}" if fault else ""
        yield Finding("meter_failed", "warning", f"The meter {name} gave no reading{cause}.", _NEXT_STEPS["vanished"])
    else:
        for part in (part for part in parts if part.meter is series.meter):
            yield from _of_part(part, fault.message if fault else None, in_total=part in chosen)


def _of_part(part: MeterPart, fault: str | None, *, in_total: bool) -> Iterator[Finding]:
    """One finding for each kind of trouble, however many channels had it."""
    severity: Severity = "warning" if in_total or not part.curve else "info"
    for trouble, next_step in _NEXT_STEPS.items():
        hit = {c.name: trace.troubles[trouble] for c, trace in part.traces.items() if trouble in trace.troubles}
        if not hit:
            continue
        which = f", for {', '.join(hit)}," if len(hit) < len(part.traces) else ""
        cause = f" ({fault})" if fault and trouble == "vanished" else ""
        message = f"The meter {part.name}{which} {next(iter(hit.values()))}{cause}."
        evidence = {}
        if not part.curve:
            message += f" Its figure ({describe_boundary(part.boundary)}) is left out."
        elif (share := part.bridged_s / part.curve.duration_s) >= 0.0005 and trouble != "disagrees":
            message += f" {share:.1%} of the run is filled in from the readings beside it."
            evidence = {"bridged_share": share}
        yield Finding(f"meter_{trouble}", severity, message, next_step, evidence)


def _overlap(parts: Sequence[MeterPart], chosen: Sequence[MeterPart]) -> Iterator[Finding]:
    unused = [part for part in parts if all(part.meter is not other.meter for other in chosen)]
    if not (left := [part for part in unused if part.curve and not part.estimated]):
        return
    # A part of a wider figure is plainly left out. A rival may really be another machine.
    rivals = {part.boundary for part in chosen if None in part.devices} | {"unknown"}
    names = ", ".join(f"{part.name} ({describe_boundary(part.boundary)})" for part in left)
    yield Finding(
        "meter_overlap",
        "warning" if any(part.boundary in rivals or _may_be_missing(part, chosen) for part in left) else "info",
        f"The total leaves out {names}, which may overlap with {', '.join(dict.fromkeys(p.name for p in chosen))}.",
        "If they measure different machines, give every meter a host=NAME, and they are added.",
    )


def _partial(chosen: Sequence[MeterPart], urls: Sequence[str]) -> Iterator[Finding]:
    hosts = {urlsplit(url).hostname for url in urls}
    named = {host for part in chosen if part.meter.host for host in part.meter.host.split("+")}
    # A host's GPUs and its CPUs may have a meter each.
    metered = max(len(named), *Counter(part.boundary for part in chosen).values())
    if metered < len(hosts) and not any(part.meter.local and not part.meter.host for part in chosen):
        message = f"The load went to {len(hosts)} hosts, and the energy figure may cover only {metered}."
        next_step = "Give a meter for each, with host=NAME; or host=NAME+NAME, if one meter covers them."
        yield Finding("energy_partial", "warning", message, next_step)


def _unmoved(chosen: Sequence[MeterPart]) -> Iterator[Finding]:
    """A port on this host may be a gateway's, and a server may leave the metered GPU idle."""
    if not all(part.meter.local and part.idle_watts for part in chosen):
        return
    idle = sum(part.idle_watts or 0 for part in chosen)
    mean = sum(part.curve.mean_watts for part in chosen if part.curve)
    if abs(mean / idle - 1) < _LEAST_RISE:
        yield Finding(
            "energy_near_idle",
            "warning",
            f"Power was {mean:,.1f} W under load and {idle:,.1f} W before it, so the model may run elsewhere.",
            "Check that the model runs on what is metered. If it does not, give --meter none.",
            {"mean_watts": mean, "idle_watts": idle},
        )


def _nature(chosen: Sequence[MeterPart]) -> Iterator[Finding]:
    if stated := sum(part.meter.stated_watts or 0 for part in chosen):
        message = f"Energy is an estimate: {stated:,g} W was stated, not measured."
        yield Finding("energy_estimated", "info", message, "See what can measure it with infermeter meter list.")
    if any(part.boundary == "unknown" for part in chosen):
        message = "It is not known what the meter covers."
        yield Finding("boundary_unknown", "info", message, "Add boundary=system, gpu or cpu_package to --meter.")
    if any(part.meter.local and part.boundary != "gpu" for part in chosen):
        message = "The client ran on the metered host, so its own energy is included."
        yield Finding(
            "energy_includes_client", "info", message, "Run it from another host, with infermeter meter serve."
        )
