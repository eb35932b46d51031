"""What a wall meter's log says of itself: its columns, its unit and its time zone. A doubt raises `ValueError`."""

import contextlib
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from infermeter.spec.meter_kinds import ENERGY_UNITS, POWER_UNITS
from infermeter.workloads.files import notation, plain_name
from infermeter.workloads.files.row import shown

TIME = re.compile(r"time|date|^ts?$|epoch|unix|zeit|datum", re.I)
SPELLINGS = {unit.lower(): unit for unit in (*POWER_UNITS, *ENERGY_UNITS)}
SPELLINGS |= {"watt": "W", "watts": "W", "joule": "J", "joules": "J"}

_UNIT = re.compile(r"(?<![A-Za-z])([kKmu]?[Ww][Hh]?|[kmu]?[Jj]|(?i:watts?|joules?))(?![A-Za-z\d])")
_WATT_HOURS = re.compile(r"(?<![a-z])(k?)(?:w|watts?)[\s_·*-]?(?:h|hrs?|hours?)(?![a-z])", re.I)
# The words that a unit is joined to, as in PowerKW.
_QUANTITY = re.compile(r"(power|energy|draw|load|leistung)", re.I)
_OTHER_UNIT = re.compile(r"kilo|milli|mega|[kKmM][wW][hH]?(?![a-z])|(?<![a-z])(Ws|k?VA|BTU)(?![a-z])", re.I)
# A heading with one of these is not plainly of watts.
_NOT_WATTS = re.compile(r"energy|consum|cumul|hour|[(\[]", re.I)
# Nor is a column with one of these what was drawn.
_NOT_DRAWN = re.compile(
    r"limit|peak|rated|nominal|budget|threshold|setpoint|target|apparent|reactive|capacity|maximum|minimum"
    r"|(?<![a-z])(max|min|cap|tdp)(?![a-z])",
    re.I,
)
_OF_UNITS = re.compile(r"(power|energy|value|reading)?(units?(ofmeasure(ment)?)?|uom|einheit)\d*")
_NAMES_UNIT = re.compile(r"\b(units?|einheit)\b", re.I)
_OF_ZONES = re.compile(r"(time|zeit)zone|tz|(utc|gmt|tz)offset")
_NAMES_ZONE = re.compile(r"zone|\b(tz|offset|times|timestamps)\b", re.I)
_OFFSET = re.compile(
    r"(?:(?:UTC|GMT) ?|(?<![\w:])(?=[-+]\d\d:?\d\d))(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?!\d)",
    re.I,
)
_PLACE = re.compile(r"[A-Z][A-Za-z]+(/[A-Z][A-Za-z_-]+)+")
# Many of these stand for several offsets.
_ABBREVIATED = re.compile(
    r"\b([CEMP][SD]?T|[CEW]ES?T|MES?Z|[ABHIJKN]ST|A[CEW][SD]T|NZ[SD]T|AK[SD]T|HKT|SGT|MSK|BRT"
    r"|\w+ (Standard|Daylight) Time)\b"
)


def time_columns(header: list[str], named: str | None) -> list[str]:
    bare = {re.sub(r"\s*[(\[].*", "", name).lower(): name for name in header}
    for pair in itertools.product(("date", "datum"), ("time", "zeit", "uhrzeit")):
        if not named and set(pair) <= bare.keys():
            return [bare[name] for name in pair]
    matching = [name for name in header if TIME.search(name) and not is_of_zones(name)]
    return [_only(header, [named] if named else matching, "times", "--time-column")]


def reading_column(units: Mapping[str, str | None], named: str | None) -> str:
    drawn = [name for name in units if not _NOT_DRAWN.search(_in_words(name))]
    power = [name for name in drawn if units[name] in POWER_UNITS or name.lower() == "power"]
    energy = [name for name in drawn if units[name] in ENERGY_UNITS]
    return _only(list(units), [named] if named else power or energy, "readings", "--column")


def _only(header: list[str], candidates: list[str], what: str, flag: str) -> str:
    if len(candidates) != 1 or candidates[0] not in header:
        raise ValueError(f"name the column of {what} with {flag}, from: {', '.join(header)[:300]}")
    return candidates[0]


def _in_words(heading: str) -> str:
    return _QUANTITY.sub(r" \1 ", re.sub("[µμ]", "u", heading))


def _units(text: str) -> list[str]:
    written = _UNIT.findall(_WATT_HOURS.sub(r"\1Wh", _in_words(text)))
    return [SPELLINGS[each.lower()] for each in written if each.lower() in SPELLINGS]


@functools.lru_cache(maxsize=64)
def unit(heading: str) -> str | None:
    units = _units(heading)
    return units[-1] if units and not re.search("kilo|milli|mega", heading, re.I) else None


def unit_column(header: list[str], column: str) -> str | None:
    """The nearest after the readings, or else before them."""
    index = header.index(column)
    nearest = [*header[index + 1 :], *reversed(header[:index])]
    return next((name for name in nearest if _OF_UNITS.fullmatch(plain_name(name))), None)


def unit_unknown(column: str) -> ValueError:
    return ValueError(f"give the unit of the column {column!r} with --unit")


@functools.lru_cache(maxsize=64)
def unit_elsewhere(column: str, beside: str, title: tuple[str, ...]) -> str:
    """Of a column that has none: that in the cell `beside` the reading, or in the title. Watts, if nothing is said."""
    said = [beside] if beside else [line for line in title if _NAMES_UNIT.search(line)]
    stated = {each for text in said if unit(text) for each in _units(text)}
    if len(stated) == 1 and not _OTHER_UNIT.search(column):
        [only] = stated
        if not re.search("power" if only in ENERGY_UNITS else "energy", column, re.I):
            return only
    hints = any(_OTHER_UNIT.search(text) or set(_units(text)) - {"W"} for text in (column, *title))
    if beside or hints or _NOT_WATTS.search(column):
        raise unit_unknown(column)
    return "W"


def is_of_zones(heading: str) -> bool:
    return bool(_OF_ZONES.fullmatch(plain_name(heading)))


def stated_zone(times: Sequence[str], title: Sequence[str]) -> tzinfo | None:
    return next(filter(None, map(zone, (*times, *filter(_NAMES_ZONE.search, title)))), None)


@functools.lru_cache(maxsize=64)
def zone(text: str) -> tzinfo | None:
    """A place comes first: Windows writes its winter offset beside it all year."""
    for match in _PLACE.finditer(text := notation.typed_plainly(text)):
        with contextlib.suppress(ValueError, KeyError, OSError):  # Date/Time is none.
            return ZoneInfo(match[0])
    if matched := _OFFSET.search(text):
        offset = timedelta(hours=int(matched["hours"]), minutes=int(matched["minutes"] or 0))
        return timezone(-offset if matched["sign"] == "-" else offset)
    if name := _ABBREVIATED.search(text.replace("_", " ")):
        raise ValueError(f"its times are in {shown(name[0])}. Give that zone with --timezone, as +02:00 or Asia/Tokyo")
    return UTC if re.search("utc|gmt", text, re.I) else None
