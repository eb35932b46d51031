"""What a spreadsheet shows of a number or a date, by the cell's format code. It speaks English."""

import functools
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction

from infermeter.workloads.files.notation import MONTHS, SPREADSHEET_ZERO

# The dates among these are shown as the reader's system writes them, which no file tells.
_PLAIN = re.compile(r"general|@|mm-dd-yy|m/d/yy h:mm|\[\$-(F[48]00|x-sys\w+)\].*|", re.I)
_LITERAL = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|[_*].|\[\$(?P<currency>[^]-]*)[^]]*\]|\[(?![hms]+\])[a-z]+ ?\d*\]', re.I
)
# Other languages' names, and other numerals.
_FOREIGN = re.compile(r"\[\$-(?![0-9A-F]{0,2}09\]|en)[^]]*\].*(mmm|ddd)|\[(DB|Nat)Num", re.I)
# Stands for a literal while the code around it is filled in.
_HELD = "\0"
_AROUND = r"[^0#?.\[A-Za-z/]*"
_DECIMAL = re.compile(
    rf"(?P<before>{_AROUND})(?P<whole>[0#?](?:[0#?,\0 ()-]*[0#?])?)?(?P<point>\.(?P<part>[0#?]*))?(?P<thousands>,*)"
    rf"(?:[Ee](?P<sign>[-+])(?P<power>0+))?(?P<after>{_AROUND})"
)
_FRACTION = re.compile(r"(?P<whole>[0#?]+[ \0])?[0#?]+/(?:(?P<free>[#?]{1,5})|(?P<fixed>[1-9]\d{0,4}))")
_OF_DATES = re.compile(r"AM/PM|\[(?:h+|m+|s+)\]|y+|m+|d+|h+|s+|\.0{1,6}|[a-z[]", re.I)
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_LONGEST = 255


def is_plain(code: str) -> bool:
    return bool(_PLAIN.fullmatch(code))


def formatted(value: float | date | time | timedelta, code: str) -> str | None:
    """Nothing if the code is beyond this module, as one with conditions is."""
    if len(code) > _LONGEST or _FOREIGN.search(code):
        return None
    sections = _sections(code)
    if any(re.search(r"\[[<>=]", pattern) for pattern, _ in sections):
        return None
    if isinstance(value, int | float):
        index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
        index *= sections[index][0] != "@"
        text = _number(Decimal(f"{abs(value):.15g}"), sections[index][0])
        if text and value < 0 and not index and re.search("[1-9]", text):
            text = f"-{text}"
    else:
        index, text = 0, _moment(value, sections[0][0])
    literals = iter(sections[index][1])
    return text and re.sub(_HELD, lambda _: next(literals), text).strip()


@functools.lru_cache(maxsize=256)
def _sections(code: str) -> list[tuple[str, list[str]]]:
    """Those for positive numbers, negative ones and zero, each with its literals taken out."""
    literals = (match["quoted"] or match["escaped"] or match["currency"] or "" for match in _LITERAL.finditer(code))
    patterns = _LITERAL.sub(_HELD, code).split(";")
    return [(pattern, [next(literals) for _ in range(pattern.count(_HELD))]) for pattern in patterns]


def _number(amount: Decimal, pattern: str) -> str | None:
    if "general" in pattern.lower():
        return re.sub("(?i)general", f"{amount:f}", pattern)
    if match := _FRACTION.search(pattern):
        return pattern[: match.start()] + _fraction(Fraction(amount), match) + pattern[match.end() :]
    if not (match := _DECIMAL.fullmatch(pattern)):
        return None
    whole, part, exponent = match["whole"] or "", match["part"] or "", ""
    amount = amount.scaleb(2 * pattern.count("%") - 3 * len(match["thousands"]))
    with localcontext(rounding=ROUND_HALF_UP):
        if match["power"]:
            if whole != "0":
                return None
            digits, _, power = f"{amount:.{len(part)}E}".partition("E")
            raised = int(power) if amount else 0
            exponent = f"E{'-' if raised < 0 else match['sign'].strip('-')}{abs(raised):0{len(match['power'])}}"
        else:
            digits = f"{amount:.{len(part)}f}"
    integer, _, decimals = digits.partition(".")
    decimals = decimals.rstrip("0").ljust(part.rfind("0") + 1, "0")
    shown = _integer(integer.lstrip("0"), whole) if whole or match["point"] else ""
    return f"{match['before']}{shown}{'.' * bool(match['point'])}{decimals}{exponent}{match['after']}"


def _integer(digits: str, pattern: str) -> str:
    """The digits fill the pattern from the right, as in 000-0000."""
    placeholders = re.sub("[^0#?]", "", pattern)
    digits = digits.rjust(len(placeholders.lstrip("#?")), "0")
    if "," in pattern:
        return re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits) + _HELD * pattern.count(_HELD)
    left, filled = list(digits), ""
    for mark in reversed(pattern):
        filled = (mark if mark not in "0#?" else left.pop() if left else "") + filled
    return "".join(left) + filled


def _fraction(amount: Fraction, form: re.Match[str]) -> str:
    below = int(form["fixed"] or 0) or amount.limit_denominator(10 ** len(form["free"]) - 1).denominator
    above = int(amount * below + Fraction(1, 2))
    if not form["whole"]:
        return f"{above}/{below}"
    whole, above = divmod(above, below)
    return f"{whole or ('' if above else 0)}{form['whole'][-1]}" + f"{above}/{below}" * bool(above)


def _moment(value: date | time | timedelta, pattern: str) -> str | None:
    if isinstance(value, timedelta):
        if value < timedelta():
            return None
        moment = SPREADSHEET_ZERO + value
    elif isinstance(value, time):
        moment = datetime.combine(SPREADSHEET_ZERO, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    codes = [code.lower() for code in _OF_DATES.findall(pattern)]
    decimals = max((len(code) - 1 for code in codes if code[0] == "."), default=0)
    moment = moment.replace(microsecond=0) + timedelta(microseconds=round(moment.microsecond, decimals - 6))
    parts = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        is_minute = code in ("m", "mm") and ("h" in before or "s" in after)
        parts.append(f"{moment.minute:0{len(code)}}" if is_minute else _part(moment, code, "am/pm" in codes))
    left = iter(parts)
    return None if None in parts else _OF_DATES.sub(lambda _: str(next(left)), pattern)


def _part(moment: datetime, code: str, has_halves: bool) -> str | None:
    width = len(code)
    match code[0]:
        case "a" if width > 1:
            return "AM" if moment.hour < 12 else "PM"
        case "[" if width > 1:
            unit = timedelta(seconds={"h": 3600, "m": 60, "s": 1}[code[1]])
            return f"{(moment - SPREADSHEET_ZERO) // unit:0{width - 2}}"
        case ".":
            return f".{moment.microsecond:06}"[:width]
        case "y":
            return str(moment.year) if width > 2 else f"{moment.year % 100:02}"
        case "m" if width > 2:
            return MONTHS[moment.month - 1][: {3: 3, 5: 1}.get(width)]
        case "d" if width > 2:
            return _DAYS[moment.weekday()][: 3 if width == 3 else None]
    hour = (moment.hour - 1) % 12 + 1 if has_halves else moment.hour
    count = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}.get(code[0])
    return None if count is None else f"{count:0{min(width, 2)}}"
