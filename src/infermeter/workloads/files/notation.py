"""Numbers and dates as people write them. A cell may have several readings, one for each convention."""

import contextlib
import re
import unicodedata
from datetime import UTC, datetime, timedelta
from decimal import Decimal

# By decimal mark. India groups digits in twos.
_NUMBERS = {
    mark: re.compile(
        rf"(?P<whole>[1-9]\d{{0,2}}(?P<by>[{group} '])(?:\d\d(?P=by))*\d{{3}}(?:(?P=by)\d{{3}})*|\d*)"
        rf"(?:[{mark}](?P<part>\d*))?(?P<power>[eE][-+]?\d{{1,3}})?"
    )
    for mark, group in (".,", ",.")
}
_SIGNED = re.compile(r"\((?P<bracketed>.*)\)|-(?P<after>.*)|(?P<before>.*)-|\+?(?P<plus>.*)")
_TYPOGRAPHY = str.maketrans("\u2212\u2010\u2013\u2019\u066b\u066c", "---'.,")
_LONGEST = 120
_CLOCK = re.compile(
    r"(?P<date>.+?)(?:T|,? +|_)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)?"
    r" ?(?:(?P<half>[AP])\.?M\.?)? ?(?P<zone>Z|UTC|GMT)? ?(?P<offset>[-+]\d\d(?::?\d\d)?)?",
    re.I,
)
# Not the `calendar` module's, which follow the locale.
MONTHS = "January February March April May June July August September October November December".split()
SHORT_MONTHS = [month[:3].lower() for month in MONTHS]
SPREADSHEET_ZERO = datetime(1899, 12, 30)


def typed_plainly(text: str) -> str:
    """Without full-width digits, no-break spaces and typographic signs. A power or a fraction stays one."""
    kinds = ("<wide>", "<noBreak>", "<compat> 0020")
    letters = (unicodedata.normalize("NFKC", c) if unicodedata.decomposition(c).startswith(kinds) else c for c in text)
    return (text if text.isascii() else "".join(letters).translate(_TYPOGRAPHY)).strip()


def numbers(text: str) -> dict[str, Decimal]:
    """Its value by each decimal mark that fits: 1,234 has two. Accountants' (5) and 5- are negative."""
    if len(text) > _LONGEST or not (signed := _SIGNED.fullmatch(typed_plainly(text))):
        return {}
    sign, digits = "" if signed.lastgroup == "plus" else "-", signed[str(signed.lastgroup)].strip()
    values = {}
    for mark, form in _NUMBERS.items():
        if (match := form.fullmatch(digits)) and (match["whole"] or match["part"]) and not _is_both(match):
            whole = re.sub(r"\D", "", match["whole"])
            values[mark] = Decimal(f"{sign}{whole}.{match['part'] or ''}{match['power'] or ''}")
    return values


def _is_both(match: re.Match[str]) -> bool:
    """Digits are grouped or have a power of ten, never both: 4.808E+03 has a decimal point."""
    return bool(match["by"] and match["power"])


def whole_numbers(text: str) -> dict[str, Decimal]:
    return {mark: value for mark, value in numbers(text).items() if value == value.to_integral()}


def dates(text: str) -> dict[str, datetime]:
    """A date with its time, by each order of day, month and year that fits: 01/02/2024 10:00 has two."""
    written = typed_plainly(text[:_LONGEST])
    with contextlib.suppress(ValueError):
        return {"iso": datetime.fromisoformat(written)}
    if not (match := _CLOCK.fullmatch(written)):
        return {}
    hour = int(match["hour"]) % 12 + 12 * (match["half"] in "Pp") if match["half"] else int(match["hour"])
    clock = f"{hour:02}:{match['minute']}{match['second'] or ':00'}{match['offset'] or 'Z' * bool(match['zone'])}"
    moments = {}
    for order, (year, month, day) in _days(match["date"]).items():
        with contextlib.suppress(ValueError):
            moments[order] = datetime.fromisoformat(f"{year + 2000 * (year < 100)}-{month:02}-{day:02}T{clock}")
    return moments


def _days(written: str) -> dict[str, tuple[int, int, int]]:
    parts = re.findall(r"\d+", written)
    words = re.findall(r"([a-z]{3})[a-z]*", written.lower())
    months = [SHORT_MONTHS.index(word) + 1 for word in words if word in SHORT_MONTHS]
    if len(months) == 1 and len(parts) == 2:
        day, year = map(int, reversed(parts) if len(parts[0]) == 4 else parts)
        return {"named": (year, months[0], day)}
    if len(parts) != 3:
        return {}
    first, second, third = map(int, parts)
    orders = {"mdy": (third, first, second), "dmy": (third, second, first), "ymd": (first, second, third)}
    if len(parts[0]) == 4:
        return {"ymd": orders["ymd"]}
    fitting = ["dmy"] if "." in written and second <= 12 else ["mdy", "dmy"] if len(parts[2]) == 4 else orders
    return {order: orders[order] for order in fitting}


def counted_date(count: float) -> datetime | None:
    """A spreadsheet's days, or Unix time in any unit from seconds to nanoseconds. In this century they differ."""
    if 36_526 <= count < 73_051:
        return SPREADSHEET_ZERO + timedelta(milliseconds=round(count * 86_400_000))
    seconds = next((count / unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 <= count / unit < 4e9), None)
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
