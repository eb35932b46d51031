"""The options in a user's row: a list or an object in one cell, or a column for each."""

import functools
import itertools
from typing import Any

from infermeter.tasks import multiple_choice
from infermeter.tasks.grading.choices import LETTERS
from infermeter.workloads.files import Row, plain_name

_LISTS = ("options", "choices", "answer_choices")
_PREFIXES = ("", "option", "options", "choice", "choices", "opt", "op", "answer", "ans", "ending", "alternative")


def options_of(row: Row) -> list[str]:
    if row.get(*_LISTS) is None:
        return _in_columns(row)
    if not str(row.value(*_LISTS)).lstrip().startswith("{"):
        return multiple_choice.options_in(row, *_LISTS)
    inner = Row(row.where, row.mapping(*_LISTS))
    if options := multiple_choice.options_in(inner, "text") if inner.column("text") else _in_columns(inner):
        return options
    raise row.error(f"'{row.column(*_LISTS)}' must be a list, or have the keys A, B and so on")


def columns_of(row: Row) -> dict[str, str]:
    """Each option's column by its letter or number, in order."""
    return {} if row.get(*_LISTS) is not None else _series(tuple(row.fields))[0]


def as_letter(row: Row, answer: Any) -> Any:
    """Under headings such as `option 1`, a number names its column, unless it is also another option's text."""
    columns, written = columns_of(row), str(answer).strip()
    if written.isdigit() and written in columns:
        options, index = options_of(row), list(columns).index(written)
        if written not in options[:index] + options[index + 1 :]:
            return LETTERS[index]
    return answer


@functools.lru_cache(maxsize=64)
def _series(names: tuple[str, ...]) -> tuple[dict[str, str], str | None]:
    """The longest run of columns such as A, B, C or choice_1, choice_2, and one that follows it after a gap."""
    plain = {plain_name(name): name for name in names}
    letters, numbers = [letter.lower() for letter in LETTERS], [str(number) for number in range(len(names) + 2)]
    runs: list[tuple[dict[str, str], str | None]] = [({}, None)]
    for prefix, labels in itertools.product(_PREFIXES, (letters, numbers, numbers[1:])):
        present = [prefix + label in plain for label in labels]
        length = [*present, False].index(False)
        if length > 1:
            stray = plain.get(prefix + "".join(labels[length + 1 : length + 2])) if length + 1 < len(labels) else None
            runs.append(({label: plain[prefix + label] for label in labels[:length]}, stray))
    return max(runs, key=lambda series: len(series[0]))


def _in_columns(row: Row) -> list[str]:
    """A row with fewer options than the table has columns leaves the last ones empty."""
    series, stray = _series(tuple(row.fields))
    if stray:
        raise row.error(f"the columns of options skip one before '{stray}'")
    columns = list(series.values())
    while columns and row.get(columns[-1]) is None:
        columns.pop()
    if len(columns) == 1:
        raise row.error(f"only the option '{columns[0]}' is filled in")
    return [str(row.value(column)).strip() for column in columns]
