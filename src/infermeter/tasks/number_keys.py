"""A right answer for the `number` grader, as a spreadsheet or an accountant writes it."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from infermeter.tasks.grading.numbers import parse_number, spelled_out
from infermeter.tasks.grading.numerals import SCALES
from infermeter.workloads.files import Row, notation
from infermeter.workloads.files.row import shown

# An error such as #DIV/0! or Err:502, or what a spreadsheet made of 1/2: 1-Feb.
_NO_NUMBER = re.compile(
    r"#[^\s\d#]\S*|(?:err(?:or)?|fehler)\W*\d+|\d+[- ](?:{0})|(?:{0})[- ]\d+".format("|".join(notation.SHORT_MONTHS)),
    re.I,
)
# Currencies and words around one number, inside or outside its brackets and signs.
_AMOUNT = re.compile(
    r"(?:[^\d(.,-]|(?<=[^\W\d])\.)*(?P<open>[(-]?)[^\d(.,\\-]{0,4}"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)(?P<unit>[^\d()-]*)(?P<close>[)-]?)(?P<rest>\D*)"
)
_LONGEST = 200


def plain_key(row: Row, column: str, answer: Any) -> Any:
    """Where a workbook shows its value rounded, as 3.33 for 10/3, both are right."""
    key, cell = _plain(row, column, answer), (row.cells or {}).get(column)
    if not cell:
        return key
    if isinstance(cell.value, float) and re.fullmatch(r"-?(\d+ )?\d+/\d+", cell.text):
        return [cell.text, key]
    rounded, value = (_readings(str(text)).get(".") for text in (cell.text, cell.value))
    if rounded and value and rounded != value and abs(rounded - value) <= _last_digit(rounded) / 2:
        return [f"{rounded:f}{'%' * str(answer).endswith('%')}", key]
    return key


def _last_digit(value: Decimal) -> Decimal:
    return Decimal(1).scaleb(int(value.as_tuple().exponent))


def _plain(row: Row, column: str, answer: Any) -> Any:
    """Written again only where the grader, which reads replies, would take it for another number or for none."""
    if isinstance(answer, list):
        return [_plain(row, column, one) for one in answer]
    if isinstance(answer, float) and math.isfinite(answer):
        return float(_without_noise(Decimal(repr(answer))))
    if not isinstance(answer, str):
        return answer
    working, mark, written = answer.rpartition("####")
    if _NO_NUMBER.fullmatch(written.strip()):
        raise row.error(f"'{column}' must hold one number, not {shown(answer)}, which is a spreadsheet's error or date")
    value = row.decimal(written, column, _readings)
    if value is None and _amount(written):  # Such as 1.2.3, of which the grader would take the start.
        raise row.error(f"'{column}' must hold one number, not {shown(answer)}")
    if value is None or Fraction(value := _without_noise(value)) == parse_number(written):
        return answer
    scale = "".join(f" {word}" for word in SCALES if word in spelled_out(written).lower())
    return f"{working}{mark}{' ' * bool(mark)}{value:f}{scale}"


def _without_noise(value: Decimal) -> Decimal:
    """A computed column holds 0.30000000000000004 for 0.3, which no reply would give."""
    rounded = Decimal(f"{value:.15g}").normalize()
    is_noise = value != value.to_integral() and len(value.as_tuple().digits) in (16, 17)
    return rounded if is_noise and len(rounded.as_tuple().digits) <= 12 else value


def _amount(text: str) -> re.Match[str] | None:
    return _AMOUNT.fullmatch(notation.typed_plainly(text)) if len(text) <= _LONGEST else None


def _readings(text: str) -> dict[str, Decimal]:
    if not (match := _amount(text)):
        return {}
    before = match.string[: match.start("open")]
    in_brackets = match["open"] + match["close"] == "()" and len(before.strip()) <= 3 and "\\" not in before
    # A dash that joins a word is no sign, as in "top-5" and "19-year-old", nor is the German "19,-".
    leads = match["open"] == "-" and not before[-1:].isalpha()
    trails = match["close"] == "-" and not match["rest"][:1].isalpha() and match["unit"] not in (",", ".")
    return notation.numbers("-" * (in_brackets or leads or trails) + match["digits"])
