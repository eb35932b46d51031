"""Puts a capacity search into words, charts and a table."""

import re
from dataclasses import replace

from infermeter.model.finding import counted
from infermeter.model.manifest import Manifest
from infermeter.render import setup
from infermeter.render.chart import Chart, Series
from infermeter.render.section import Tile
from infermeter.render.text import dollars, if_known, milliseconds, number, percent, span
from infermeter.render.view import Table, View
from infermeter.render.wording import TONES, Headline
from infermeter.servers import launch_panel
from infermeter.spec.meters import describe_boundary
from infermeter.spec.slo import PercentileLimit, parse_slo
from infermeter.studies.capacity.summary import Capacity, Ends, Probed
from infermeter.studies.units import episode_of, with_unit

# A bracket whose ends are further apart than this ratio gives no figure for the capacity.
_WIDE = 1.25
_ABOUT_PROBES = (
    "A short probe can pass or fail by chance. A load whose queue grows fails, whatever its latency so far. "
    "For the page of any probe, give its folder to infermeter report."
)


def describe(summary: Capacity, manifest: Manifest, with_pages: list[str]) -> View:
    """`with_pages` are the folders of the probes that have a page of their own."""
    limits = (*(slo := parse_slo(summary.slo)), *slo.others)
    return View(
        setup.title(manifest, summary.model),
        f"{manifest.workload.description}; on {setup.describe_server(manifest)}; within {', '.join(summary.slo)}",
        _headline(summary),
        _tiles(summary),
        [chart for limit in limits if (chart := _chart(summary, limit))],
        [
            _table("Reports", [p for p in summary.probes if p.folder in with_pages], limits, linked=True),
            _table("Probes", summary.probes, limits, linked=False),
        ],
    )


def describe_probe(probe: Probed) -> str:
    """One line of progress."""
    seen = [f"{slo.partition('<')[0]} {milliseconds(ms)}" for slo, ms in probe.observed_ms.items()]
    seen += [f"{re.split('[<>]', slo)[0]} {number(value)}" for slo, value in probe.observed.items()]
    seen += [f"{percent(probe.shared_prefix_share, 0)} shared"] if probe.shared_prefix_share else []
    parts = [_sent(probe), *seen, *_remarks(probe)]
    return f"{_load(probe):>26}  {probe.result:8}  {', '.join(parts)}"


def _load(probe: Probed) -> str:
    speed = f"{probe.trace_speed:g}x, " if probe.trace_speed else ""
    return speed + with_unit(probe.rate or probe.concurrency or 0, str(probe.unit))


def _sent(probe: Probed) -> str:
    requests, episode = counted(probe.requests.sent, "request"), episode_of(str(probe.unit))
    return requests if episode == "request" else f"{counted(probe.episodes or 0, episode)} of {requests}"


def _remarks(probe: Probed) -> list[str]:
    unproven, unclear = (
        probe.result == "unproven" and not (probe.part_of_trace or probe.void),
        probe.backlog == "unclear",
    )
    remarks = {
        f"{probe.requests.failed:,} failed": probe.requests.failed,
        "queue growing": probe.backlog == "growing",
        "queue not shown to be level": unproven and unclear,
        "too few to be sure": unproven and not unclear,
        "too short to rule out chance": probe.may_be_chance,
        "counts for nothing": probe.void,
        "busiest stretch only": probe.part_of_trace,
        "client behind": probe.client_limited,
        "stopped early": probe.stopped_early,
    }
    return [remark for remark, applies in remarks.items() if applies]


def _end(summary: Capacity, which: str) -> str:
    if (load := getattr(summary.capacity, which)) is None:
        return ""
    said = with_unit(load, str(summary.unit))
    return f"{getattr(summary.trace_speed, which):g}x speed ({said})" if summary.trace_speed else said


def _is_wide(summary: Capacity) -> bool:
    ends, short = summary.capacity, any(finding.kind == "evidence_short" for finding in summary.findings)
    return bool(short and ends.passing and ends.failing and ends.failing > _WIDE * ends.passing)


def _headline(summary: Capacity) -> Headline:
    capacity, passing, failing = summary.capacity, _end(summary, "passing"), _end(summary, "failing")
    kinds = {finding.kind: finding for finding in summary.findings}
    if "no_load_passes" in kinds:
        return Headline("NO CAPACITY", "bad", "The server misses its limits at every load.")
    if (unmeasured := kinds.get("limit_unmeasured")) and unmeasured.doubt:
        return Headline("UNPROVEN", "doubt", f"No capacity can be given, since {unmeasured.doubt.why}.")
    if capacity.passing is None and summary.status == "interrupted":
        return Headline("UNPROVEN", "doubt", "The search stopped before any load was shown to pass.")
    if capacity.passing is None:
        return Headline("UNPROVEN", "doubt", f"No load was shown to pass{failing and f'; {failing} fails'}.")
    if "gate_not_met" in kinds:
        return Headline("GATE NOT MET", "bad", f"{passing} is within the latency limits, but misses a gate.")
    if "limit_unproven" in kinds:
        return Headline("UNPROVEN", "doubt", f"{passing} may pass, but not every limit was shown to be met there.")
    if "ceiling_reached" in kinds:
        return Headline("AT LEAST", "doubt", f"{passing} passes, and --max-load allows no more.")
    if capacity.failing is None:
        return Headline("AT LEAST", "doubt", f"{passing} passes, and no load was shown to fail.")
    sentence = f"{passing} passes and {failing if summary.trace_speed else f'{capacity.failing:g}'} fails."
    short = kinds.get("evidence_short")
    width = short and short.evidence.get("width")
    if _is_wide(summary) and "contradictory_evidence" not in kinds:
        where = "may lie anywhere between" if width else "may lie anywhere between, or even outside"
        return Headline("WIDE BRACKET", "doubt", f"{sentence} The capacity {where}.")
    if "contradictory_evidence" in kinds or (short and not width):
        return Headline("CAPACITY, UNCONFIRMED", "doubt", sentence)
    if width:
        return Headline(f"CAPACITY, WITHIN {width:.0%}", "doubt", sentence)
    return Headline("CAPACITY", "good", sentence)


def _tiles(summary: Capacity) -> list[Tile]:
    tiles, unit = [], str(summary.unit)

    at_most = "" if summary.capacity.failing else "at most "

    def figure(ends: Ends) -> str:
        if not ends.failing:
            return f"at least {ends.passing:g}"
        return f"{ends.passing:g} to {ends.failing:g}" if _is_wide(summary) else f"{ends.passing:g}"

    if best := summary.at_capacity:
        each = if_known(summary.requests_per_episode, lambda count: f", of {count:.3g} requests each")
        tiles.append(
            Tile("Capacity", figure(summary.capacity), unit + (" on average" if summary.trace_speed else each))
        )
        if summary.trace_speed:
            tiles.append(Tile("Trace speed", figure(summary.trace_speed), "times its own"))
        if summary.agents_per_gpu is not None:
            tiles.append(Tile("Agents per GPU", number(summary.agents_per_gpu), "at that load"))
        if summary.agents_per_megawatt is not None and best.energy:
            how = "estimated" if best.energy.estimated else "metered"
            note = f"by {how} power: {describe_boundary(best.energy.boundary)}"
            tiles.append(Tile("Agents per megawatt", f"{summary.agents_per_megawatt:,.0f}", note))
        if best.output_tokens_per_s is not None:
            tiles.append(Tile("Output there", number(best.output_tokens_per_s), f"tokens/s, in {best.folder}"))
        if best.output_tokens_per_s_per_gpu is not None:
            tiles.append(Tile("Per GPU", number(best.output_tokens_per_s_per_gpu), "output tokens/s there"))
        if best.inputs_per_s is not None:
            tiles.append(Tile("Throughput there", number(best.inputs_per_s), f"inputs/s, in {best.folder}"))
    if sizing := summary.sizing:
        note = f"for {with_unit(sizing.demand, str(sizing.unit))}"
        if summary.requests_per_episode and sizing.unit == unit and summary.load == "rate":
            note += f" ({number(sizing.demand * summary.requests_per_episode)} requests/s)"
        note += f", each at {sizing.utilisation:.0%} of the passing load"
        if sizing.fewest_replicas and _is_wide(summary):
            note += f"; a longer search may show that {sizing.fewest_replicas:,} will do"
        tiles.append(Tile("Replicas", f"{at_most}{sizing.replicas:,}", note))
        if sizing.usd_per_hour is not None:
            monthly = f"an hour, ${sizing.usd_per_month:,.0f} a month"
            tiles.append(Tile("Their cost", at_most + dollars(sizing.usd_per_hour), monthly))
    effort = f"for {counted(len(summary.probes), 'probe')} and {counted(summary.requests.sent, 'request')}"
    return [*tiles, *launch_panel.tiles(summary.cold_start), Tile("Search", span(summary.duration_s), effort)]


def _observed(probe: Probed) -> dict[str, float]:
    return probe.observed_ms | probe.observed


def _chart(summary: Capacity, limit: PercentileLimit) -> Chart | None:
    kind, name = summary.load, limit.label
    probes = [probe for probe in summary.probes if getattr(probe, kind) and str(limit) in _observed(probe)]
    series = [
        Series(
            result,
            [getattr(probe, kind) for probe in chosen],
            [_observed(probe)[str(limit)] for probe in chosen],
            "dots",
            TONES[result],
            [", ".join([probe.folder, _sent(probe), *_remarks(probe)]) for probe in chosen],
        )
        for result in ("pass", "unproven", "fail")
        if (chosen := [probe for probe in probes if probe.result == result])
    ]
    band = [ends.passing, ends.failing] if (ends := summary.capacity).passing and ends.failing else None
    rules, unit = {"limit": limit.value}, str(summary.unit)
    return Chart(f"{name} against load", unit, limit.metric.unit, series, rules, band=band) if series else None


def _table(title: str, probes: list[Probed], limits: tuple[PercentileLimit, ...], *, linked: bool) -> Table:
    cells = {
        "Run": [probe.folder for probe in probes],
        "Load": [_load(probe) for probe in probes],
        "Result": [str(probe.result) for probe in probes],
        # Where episodes are requests, the next column takes this one's place.
        f"{episode_of(str(probes[0].unit)).capitalize()}s": [f"{probe.episodes:,}" for probe in probes],
        "Requests": [f"{probe.requests.sent:,}" for probe in probes],
        "Seconds": [number(probe.duration_s) for probe in probes],
        **{
            f"{limit.label}, {limit.metric.unit}": [
                if_known(_observed(probe).get(str(limit)), number) for probe in probes
            ]
            for limit in limits
        },
        "Shared prefixes": [if_known(probe.shared_prefix_share, percent) for probe in probes],
        "Cached": [if_known(probe.cached_share or None, percent) for probe in probes],
        "": [", ".join(_remarks(probe)) for probe in probes],
    }
    links = [probe.folder for probe in probes] if linked else None
    return replace(Table.of_columns(title, cells, links, "" if linked else _ABOUT_PROBES), on_terminal=False)
