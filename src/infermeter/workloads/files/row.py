"""One row of a data file, and its values read the same way whichever format stored them."""

import ast
import functools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import msgspec

from infermeter.errors import InfermeterError
from infermeter.spec import values
from infermeter.workloads.files import notation
from infermeter.workloads.files.conventions import Conventions

_SHOWN_CHARACTERS = 60
_SHOWN_COLUMNS = 12
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?""", re.S)
_LONGEST_LITERAL = 1 << 20


def plain_name(column: str) -> str:
    """What 'Output Tokens', 'outputTokens' and 'output_tokens' have in common."""
    return re.sub(r"[\W_]", "", column).casefold() or column


@functools.lru_cache(maxsize=1024)
def _first_of(names: tuple[str, ...], columns: tuple[str, ...]) -> str | None:
    plain = {plain_name(column): column for column in reversed(columns)}
    names_present = (name if name in columns else plain.get(plain_name(name)) for name in names)
    return next((column for column in names_present if column is not None), None)


def shown(value: Any) -> str:
    written = repr(value)
    return written if len(written) <= _SHOWN_CHARACTERS else f"{written[:_SHOWN_CHARACTERS]}..."


def _lacks_commas(literal: str) -> bool:
    """NumPy prints ['a' 'b'], which Python would read as one text."""
    return bool(re.search(r"'\s+'", _QUOTED.sub("'", literal)))


@dataclass(frozen=True, slots=True)
class WorkbookCell:
    """A workbook's cell that does not show its value as it is, or that has none."""

    # Nothing if it is an error.
    value: str | float | None
    text: str
    # Why its text is not to be used, as what follows the column's name.
    fault: str | None = None

    def __str__(self) -> str:
        return self.text if self.value is None else str(self.value)


@dataclass(frozen=True, slots=True)
class Row:
    """The methods take a column's name in any letter case, and raise errors that name the file and line."""

    # The file and line, to start a message with: "prompts.csv, line 7".
    where: str
    # As stored. Every value of a CSV or TSV file is text.
    fields: dict[str, Any]
    conventions: Conventions = field(default_factory=Conventions, compare=False, repr=False)
    # What is behind those of the fields that are a workbook's formatted numbers, dates and errors.
    cells: Mapping[str, WorkbookCell] | None = field(default=None, compare=False, repr=False)

    def unformatted(self, *columns: str) -> "Row":
        """With the values of a workbook's cells in place of what they show: in these columns, or in all."""
        if not self.cells:
            return self
        chosen = {name: self.cells[name] for name in columns or self.fields if name in self.cells}
        raw = {name: cell.value for name, cell in chosen.items() if cell.value is not None}
        cells = {name: replace(cell, fault=None) if name in raw else cell for name, cell in self.cells.items()}
        return replace(self, fields=self.fields | raw, cells=cells)

    def error(self, cause: str) -> InfermeterError:
        return InfermeterError(f"{self.where}: {cause}{'' if cause.endswith(('.', '?')) else '.'}")

    def column(self, *names: str) -> str | None:
        """The first of these columns that the row has, as the row spells it."""
        return _first_of(names, tuple(self.fields))

    def columns(self) -> str:
        """The row's columns, for a message."""
        names = [shown(name) for name in self.fields]
        return ", ".join(names[:_SHOWN_COLUMNS]) + ", ..." * (len(names) > _SHOWN_COLUMNS) or "no fields"

    def get(self, *names: str) -> Any:
        """The value in the first of these columns. A missing column, a null and a blank cell give None."""
        column = self.column(*names)
        if self.cells and column and column in self.cells and (fault := self.cells[column].fault):
            raise self.error(f"'{column}' {fault}")
        value = None if column is None else self.fields[column]
        blank = (isinstance(value, str) and (not value or value.isspace())) or value != value
        return None if blank else value

    def value(self, *names: str) -> Any:
        """The same, but it must be there."""
        if (value := self.get(*names)) is not None:
            return value
        if column := self.column(*names):
            raise self.error(f"'{column}' is empty")
        raise self.error(f"expected {' or '.join(map(repr, names))}; the row has {self.columns()}")

    def text(self, *names: str) -> str:
        """Text exactly as stored. A number is written out."""
        value = self.value(*names)
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self._not("text", value, names)
        return str(value)

    def optional_text(self, *names: str) -> str | None:
        return None if self.get(*names) is None else self.text(*names)

    def number(self, *names: str) -> float:
        return self._number(names, notation.numbers, "a number")

    def whole(self, *names: str, lowest: int = 0, highest: int = 2**31 - 1) -> int:
        form = f"a whole number from {lowest} to {highest:,}"
        number = self._number(names, notation.whole_numbers, form)
        if number != int(number) or not lowest <= number <= highest:
            raise self._not(form, self.unformatted().value(*names), names)
        return int(number)

    def decimal(self, text: str, column: str, read: Callable[[str], dict[str, Decimal]]) -> Decimal | None:
        """The value of a cell's text, with the decimal mark of its column. A point, if nothing speaks against it."""
        readings = self.conventions.readings(text, column, read)
        if len(readings) < 2:
            return next(iter(readings.values()), None)
        # A count of 1.000 was not written with a decimal point in mind.
        if (
            "." in readings
            and not self.conventions.has_semicolons
            and (read is not notation.whole_numbers or "," in text)
        ):
            return readings["."]
        either = " or ".join(f"{value.normalize():f}" for value in readings.values())
        raise self.error(
            f"the mark in {shown(text)} may set off thousands or decimals, and the rest of '{column}' does not settle "
            f"it. Write {either}, without separators of thousands"
        )

    def _number(self, names: tuple[str, ...], read: Callable[[str], dict[str, Decimal]], form: str) -> float:
        value = amount = self.unformatted().value(*names)
        if isinstance(value, str) and not value.isdecimal():
            amount = self.decimal(value, str(self.column(*names)), read)
        try:
            return values.number(amount)
        except ValueError:
            raise self._not(form, value, names) from None

    def items(self, *names: str) -> list[Any]:
        """A list, which a table's cell holds as JSON."""
        value = self.unpacked(*names)
        if not isinstance(value, list):
            raise self._not("a list", value, names)
        return value

    def encoded(self, made: object) -> bytes:
        """The JSON of something made from it. What cannot be encoded must show now, not when its request is due."""
        try:
            return msgspec.json.encode(made)
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start])[1:-1]
            raise self.error(f"the text holds {half}, which is half of a character (a lone surrogate)") from None
        except (TypeError, OverflowError, RecursionError) as error:
            raise self.error(f"the row cannot be sent as JSON ({error})") from None

    def mapping(self, *names: str) -> dict[str, Any]:
        """An object, which a table's cell holds as JSON."""
        value = self.unpacked(*names)
        if not isinstance(value, dict):
            raise self._not("an object", value, names)
        return value

    def inner(self, name: str) -> "Row":
        """An object in a column, as a row of its own."""
        return Row(f"{self.where}, '{name}'", self.mapping(name))

    def unpacked(self, *names: str, longest: float = _LONGEST_LITERAL) -> Any:
        """What a text holds as JSON or as a Python literal. Any other value is as stored."""
        value = self.value(*names)
        try:
            return json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError):
            if len(value) > longest or _lacks_commas(value):
                return value
        try:
            return ast.literal_eval(value.strip())  # As pandas writes a list to CSV.
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return value

    def _not(self, form: str, value: Any, names: tuple[str, ...]) -> InfermeterError:
        return self.error(f"'{self.column(*names)}' must be {form}, not {shown(value)}")
