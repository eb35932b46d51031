"""Reads the log of a wall meter: a table, or the spl.txt of MLPerf's power tools."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from infermeter.energy.meters import wall_headings as headings
from infermeter.energy.meters import wall_series as series
from infermeter.energy.meters.base import SensorValue, in_unit
from infermeter.errors import InfermeterError
from infermeter.workloads.files import DataFile, Row, notation, plain_name
from infermeter.workloads.files.conventions import Conventions
from infermeter.workloads.files.row import shown
from infermeter.workloads.files.text import encoding_of

_SPL = re.compile(r"Time,(\d\d)-(\d\d)-(\d{4}) ([\d:.]+),Watts,([^,]*)")
_WITH_UNIT = re.compile(r"(?P<amount>.*?) ?(?P<unit>[A-Za-z]*)", re.S)
_SHOWN_WITH_UNIT = re.compile(r"-?(?P<amount>\d[\d,]*(\.\d*)?)(?P<unit>\W*[^\W\d]\D*)")
_SUMMING_UP = re.compile(r"(grand )?total|sum|average|avg|mean|min|max", re.I)
_DEVICE = re.compile(
    r"(outlet|socket|plug|port|ch|channel|phase|psu|pdu|gpu|device|sensor|entity|meter|host|node|server|serial|uuid)?"
    r"(id|no|number|index|name)?"
)
# The share of rows with another label than the row before, from which the labels are those of devices.
_TAKING_TURNS, _TAKING_TURNS_IF_NAMED = 0.9, 0.05


@dataclass(frozen=True)
class WallLayout:
    """What the user says of the file. A `zone` that was not given is for a log that states none."""

    zone: tzinfo
    time_column: str | None = None
    column: str | None = None
    unit: str | None = None
    zone_is_given: bool = False
    # What a column of energy is: "counter" or "interval".
    energy: str | None = None


class _WallReading(NamedTuple):
    row: Row
    when: str
    zone: tzinfo
    column: str
    value: SensorValue
    # The row's other cells, one of which may name a device.
    labels: dict[str, str]


def read(path: Path, layout: WallLayout, near: float | None = None) -> list[tuple[float, SensorValue]]:
    """Unix seconds and readings, in order. A row whose reading is blank or not a number is a gap.

    `near` is when the run began, which tells whether 01/02 is in January or February.
    """
    try:
        entries = [entry for entry in _entries(path, layout) if entry.value != SensorValue()]
        days = Conventions(lambda: ({"time": entry.when} for entry in entries))
        instants = [_instant(entry, days, near) for entry in entries]
        if len(entries) < 2:
            raise InfermeterError(f"{path} has fewer than two readings.")
        order = sorted(range(len(entries)), key=instants.__getitem__)
        _refuse_several_devices(path, entries, instants, order)
        return _as_counter([(instants[n], entries[n].value) for n in order], entries[0].column, layout.energy)
    except ValueError as error:
        raise InfermeterError(f"{path}: {error}.") from None


def _entries(path: Path, layout: WallLayout) -> Iterator[_WallReading]:
    table = DataFile(str(path), log_header=partial(_is_header, layout))
    data = table.read_bytes()
    lines = data.decode(encoding_of(data), errors="replace").splitlines()
    is_spl = any(map(_SPL.match, lines[:20]))
    return _spl_rows(path, lines, layout.zone) if is_spl else _table_rows(list(table), layout)


def _refuse_several_devices(
    path: Path, entries: Sequence[_WallReading], instants: list[float], order: list[int]
) -> None:
    """The entries are as in the file, and `order` sorts them by time."""
    for column in entries[0].labels:
        if devices := _devices(column, [entries[n].labels.get(column, "") for n in order]):
            raise InfermeterError(
                f"{path} has readings of several devices: the column {shown(column)} holds "
                f"{', '.join(map(shown, devices[:4]))}. Give a log of one device, or of their total."
            )
    values = np.array([entry.value.watts or entry.value.joules or 0 for entry in entries], float)
    if not _names_one_device(entries) and series.are_of_several_devices(np.array(instants), values):
        raise InfermeterError(
            f"{path} seems to have readings of several devices, which take turns or share their times. Give a log of "
            "one device, or of their total. If it is of one, add a column 'device' with its name."
        )


def _names_one_device(entries: Sequence[_WallReading]) -> bool:
    columns = (column for column in entries[0].labels if plain_name(column) == "device")
    return any(len({entry.labels.get(column) for entry in entries}) == 1 for column in columns)


def _as_counter(
    readings: list[tuple[float, SensorValue]], heading: str, kind: str | None
) -> list[tuple[float, SensorValue]]:
    """The energy of each interval is added up. Watts and a counter stay as they are."""
    if kind == "counter" or any(value.joules is None for _, value in readings):
        return readings
    seconds, joules = np.array([(at, value.joules) for at, value in readings], float).T
    if not (kind or series.is_of_intervals(heading, seconds, joules)):
        return readings
    counts = series.added_up(seconds, joules).tolist()
    return [(at, SensorValue(joules=count)) for (at, _), count in zip(readings, counts, strict=True)]


def _devices(column: str, labels: Sequence[str]) -> list[str]:
    """Its labels, if they take turns in time as those of devices do. A state lasts, and a measure is no label."""
    distinct = list(dict.fromkeys(labels))
    is_named = bool(_DEVICE.fullmatch(plain_name(column)))
    counts_up = all(map(str.isdecimal, distinct)) and not {"0", "1"}.isdisjoint(distinct) and len(distinct) <= 64
    if not (is_named or counts_up or not any(label[:1].isdigit() or notation.numbers(label) for label in distinct)):
        return []
    turns = sum(earlier != later for earlier, later in itertools.pairwise(labels))
    least = (_TAKING_TURNS_IF_NAMED if is_named else _TAKING_TURNS) * (len(labels) - 1)
    return distinct if turns >= max(least, len(distinct) + 1) else []


def _spl_rows(path: Path, lines: list[str], zone: tzinfo) -> Iterator[_WallReading]:
    for ordinal, line in enumerate(lines, 1):
        if match := _SPL.match(line):
            month, day, year, time, watts = match.groups()
            row = Row(f"{path}, line {ordinal}", {"watts": watts})
            yield _WallReading(row, f"{year}-{month}-{day} {time}", zone, "watts", _value(row, "watts", "W"), {})


def _is_header(layout: WallLayout, cells: list[str]) -> bool:
    """Unlike "Start time,14:07", it has no cell that starts with a digit. Unlike a note, it has no '# '."""
    names = [cell.strip() for cell in cells if cell.strip()]
    has_time = layout.time_column in names if layout.time_column else any(map(headings.TIME.search, names))
    has_value = any(name[0].isdigit() and not name[-1].isalpha() for name in names)
    return len(names) > 1 and has_time and not has_value and not names[0].startswith("# ")


def _table_rows(rows: list[Row], layout: WallLayout) -> Iterator[_WallReading]:
    if not rows:
        raise ValueError("it is empty")
    first, header, conventions = rows[0], list(rows[0].fields), rows[0].conventions
    # A unit stands in the heading, in a row below it, or after each reading. Else it may in a column, or the title.
    below = conventions.units
    units = {n: headings.unit(below.get(n, "")) or headings.unit(n) or _split(str(first.fields[n]))[1] for n in header}
    times, column = headings.time_columns(header, layout.time_column), headings.reading_column(units, layout.column)
    unit_column, zone_column = headings.unit_column(header, column), next(filter(headings.is_of_zones, header), None)
    zone = None if layout.zone_is_given else headings.stated_zone(times, conventions.title)
    others = [name for name in header if name not in (*times, column)]
    for formatted in rows:
        row = replace(formatted.unformatted(), cells=None)  # In a log, a workbook's error is a gap.
        when = " ".join(str(row.get(time) or "").strip() for time in times).strip()
        if _SUMMING_UP.match(when or str(next(iter(row.fields.values())))) or row.get(column) is None:
            continue
        labels = {name: str(row.fields[name]).strip() for name in others}
        beside = labels.get(unit_column or "", "")
        if unit_column and headings.unit(beside):
            del labels[unit_column]
        unit = layout.unit or units[column] or headings.unit_elsewhere(column, beside, tuple(conventions.title))
        own_zone = headings.zone(labels.get(zone_column, "")) if zone_column and not layout.zone_is_given else None
        value = _formatted_value(formatted, column, layout.unit) or _value(row, column, unit)
        yield _WallReading(row, when, own_zone or zone or layout.zone, column, value, labels)


def _formatted_value(row: Row, column: str, given_unit: str | None) -> SensorValue | None:
    """Of a workbook's number whose format shows a unit. The format may also show it in thousands."""
    cell = (row.cells or {}).get(column)
    if not (cell and isinstance(cell.value, int | float) and (match := _SHOWN_WITH_UNIT.fullmatch(cell.text))):
        return None
    if not (unit := headings.unit(match["unit"]) or given_unit):
        raise headings.unit_unknown(column)
    rounded, amounts = float(match["amount"].replace(",", "")), (cell.value / scale for scale in (1, 1e3, 1e6))
    return in_unit(next((amount for amount in amounts if abs(abs(amount) - rounded) <= 0.5), cell.value), unit)


def _split(cell: str) -> tuple[str, str | None]:
    """A reading such as 311W, as its amount and its unit."""
    match = _WITH_UNIT.fullmatch(notation.typed_plainly(cell[:100]))
    unit = match and match["amount"] and match["unit"] != "MW" and headings.SPELLINGS.get(match["unit"].lower())
    return (match["amount"], unit) if match and unit else (cell, None)


def _amounts(cell: str) -> dict[str, Decimal]:
    return notation.numbers(_split(cell)[0])


def _value(row: Row, column: str, unit: str) -> SensorValue:
    if isinstance(cell := row.get(column), int | float):
        return in_unit(cell, unit)
    written, unit = str(cell), _split(str(cell))[1] or unit
    readings = row.conventions.readings(written, column, _amounts)
    # Meters give kW and kWh to three decimals. No server draws a thousand of those, nor 100,000 W.
    has_decimals = unit in ("kW", "kWh") or (unit == "W" and max(readings.values(), default=0) >= 100_000)
    amount = min(readings.values(), default=None) if has_decimals else row.decimal(written, column, _amounts)
    return SensorValue() if amount is None else in_unit(float(amount), unit)


def _instant(entry: _WallReading, days: Conventions, near: float | None) -> float:
    row, written, zone = entry.row, entry.when, entry.zone
    counted = (notation.counted_date(float(count)) for count in set(notation.numbers(written).values()))
    moments = list(filter(None, counted)) or days.readings(written, "time", notation.dates).values()
    instants = [moment.replace(tzinfo=moment.tzinfo or zone).timestamp() for moment in moments]
    if not instants:
        raise row.error(f"{shown(written)} is not a date and time, such as 2026-12-29 14:07:48, or a Unix time")
    if near is None and len(instants) > 1:
        raise row.error(f"{shown(written)} may have the day or the month first. Write dates like 2026-12-29")
    return min(instants, key=lambda instant: abs(instant - (near or 0)))
