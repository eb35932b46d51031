"""Adds a wall meter's log to a run that has ended."""

import bisect
import itertools
import re
import statistics
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from infermeter.energy.curve import MeteredSpan
from infermeter.energy.facts import Channel, Idle, Line, MeterInfo, Reading, Start, Zero
from infermeter.energy.meters import log, wall
from infermeter.energy.meters.base import SensorValue
from infermeter.energy.recording import Recording
from infermeter.errors import InfermeterError
from infermeter.model.manifest import FORMAT_VERSION, Manifest
from infermeter.store.folder import RunFolder, write_bytes


@dataclass(frozen=True)
class Attachment:
    file: Path
    layout: wall.WallLayout
    shift_s: float
    boundary: str
    host: str | None

    @property
    def name(self) -> str:
        return f"file:{self.host + '/' if self.host else ''}{self.file.name}"


def attach(folder: RunFolder, manifest: Manifest, duration_s: float, attachment: Attachment) -> None:
    """It replaces an earlier file of the same name. Nothing changes unless the file gives a figure."""
    if manifest.outcome.stretches > 1:
        raise InfermeterError("A log cannot be lined up with a run that was resumed.")
    if not (manifest.outcome.zero_unix_ns and duration_s):
        raise InfermeterError("A log cannot be lined up with this run, which did not record when its load began.")
    began = manifest.outcome.zero_unix_ns / 1e9
    logged = wall.read(attachment.file, attachment.layout, near=began - attachment.shift_s)
    readings = [(at + attachment.shift_s - began, value) for at, value in logged]
    if readings[0][0] > duration_s or readings[-1][0] < 0:
        raise InfermeterError(_not_covered(attachment, began, duration_s, readings, "does not cover the run"))

    lines = [line for line in log.read(folder.meters) if getattr(line, "meter", None) != attachment.name]
    zero = next((line for line in lines if isinstance(line, Zero)), None)
    lines = (lines or [Start(FORMAT_VERSION)]) + ([] if zero else [Zero(0)])
    zero_ns = zero.at_ns if zero else 0
    start_s = min(((line.from_ns - zero_ns) / 1e9 for line in lines if isinstance(line, Idle)), default=0)
    added = _as_lines(attachment, _around(readings, start_s, duration_s), zero_ns)
    [trace] = Recording.of(added).series[attachment.name].traces(zero_ns, MeteredSpan(0, duration_s)).values()
    if not trace.curve:
        raise InfermeterError(
            _not_covered(attachment, began, duration_s, readings, " and ".join(trace.troubles.values()))
        )
    with folder.writing():
        write_bytes(folder.meters, log.encode(*lines, *added))


def _around(readings: list[tuple[float, SensorValue]], start_s: float, end_s: float) -> list[tuple[float, SensorValue]]:
    """A log may span days. Readings that share a whole-second stamp are spread over that second."""
    seconds = [at for at, _ in readings]
    first, last = bisect.bisect_left(seconds, start_s - 1), bisect.bisect_right(seconds, end_s + 1)
    spread = []
    for at, group in itertools.groupby(readings[max(0, first - 2) : last + 2], lambda reading: reading[0]):
        values = [value for _, value in group]
        spread += [(at + index / len(values), value) for index, value in enumerate(values)]
    return sorted(spread, key=lambda reading: reading[0])


def _as_lines(attachment: Attachment, readings: list[tuple[float, SensorValue]], zero_ns: int) -> list[Line]:
    interval_s = statistics.median(later[0] - earlier[0] for earlier, later in itertools.pairwise(readings))
    name, channel = attachment.name, Channel(attachment.file.name, attachment.boundary)
    lines: list[Line] = [MeterInfo(name, "file", max(0.001, round(interval_s, 3)), [channel], attachment.host)]
    for at, (joules, watts) in readings:
        at_ns = zero_ns + round(at * 1e9)
        lines.append(Reading(name, at_ns, watts=[watts]) if joules is None else Reading(name, at_ns, joules=[joules]))
    return lines


def _not_covered(
    attachment: Attachment, began: float, duration_s: float, readings: list[tuple[float, SensorValue]], problem: str
) -> str:
    def span(start_s: float, end_s: float) -> str:
        instants = (datetime.fromtimestamp(began + at, attachment.layout.zone) for at in (start_s, end_s))
        return " to ".join(instant.isoformat(" ", "seconds") for instant in instants)

    return (
        f"{attachment.file} {problem}. The run went from {span(0, duration_s)}, and the log from "
        f"{span(readings[0][0], readings[-1][0])}. If the clocks differ, give --timezone or --shift."
    )


def time_zone(written: str) -> tzinfo:
    offset = "Z" if written.upper() == "UTC" else written
    try:
        is_offset = re.fullmatch(r"Z|[+-][\d:]+", offset)
        return (is_offset and datetime.fromisoformat(f"2000-01-01T00:00{offset}").tzinfo) or ZoneInfo(written)
    except (ValueError, KeyError, OSError):
        raise InfermeterError(f"--timezone must be like UTC, +02:00 or Asia/Tokyo, not {written!r}.") from None
