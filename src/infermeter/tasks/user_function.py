"""A grader that the user wrote: `FILE.py:NAME`, `MODULE:NAME`, or an entry point in the group `infermeter.graders`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Self

import numpy as np

from infermeter import extensions
from infermeter.errors import InfermeterError, did_you_mean, reason
from infermeter.tasks.task import UNPARSED, Grade, Item, ReplyText, RowKey
from infermeter.tasks.user_code import import_file, versioned

_FORM = "def grade(reply, expected) or def grade(reply, expected, row)"


class UserFunction:
    def __init__(self, function: Any, name: str) -> None:
        self._function, self.name = function, name
        counts = [count for count in (3, 2) if _takes(function, count)]
        if not counts or inspect.iscoroutinefunction(function):
            raise InfermeterError(f"The grader {name} must have the form {_FORM}.")
        # A third parameter with a default is the row only if it is called that.
        self._count = 2 if len(counts) == 2 and "row" not in inspect.signature(function).parameters else counts[0]

    @classmethod
    def find(cls, written: str, others: Iterable[str]) -> Self:
        """`others` are the names that a mistyped one may have meant."""
        if ":" in written:
            return cls(_load(written), Path(written).name)
        if extensions.spelled(written) in (installed := extensions.names("grader")):
            return cls(extensions.load("grader", written, object), written)
        known = [*others, *installed]
        hint = (
            f" Name its function, as in {written}:grade." if written.endswith(".py") else did_you_mean(written, known)
        )
        raise InfermeterError(f"Unknown grader '{written}'.{hint} Give FILE.py:FUNCTION or one of: {', '.join(known)}.")

    @property
    def rule(self) -> str:
        """Its name, and the version of the file that defines it if there is one."""
        try:
            return versioned(self.name, Path(inspect.getfile(inspect.unwrap(self._function))).read_bytes())
        except (TypeError, OSError):
            return self.name

    def grade(self, item: Item, reply: ReplyText) -> Grade:
        key = RowKey.of(item)
        result = self._function(*(reply.text.strip(), key.expected, key.row)[: self._count])
        if result is None:
            return UNPARSED
        if not isinstance(result, int | float | np.number | np.bool_) or not 0 <= result <= 1:
            raise ValueError(f"a grader must return True, False, a number from 0 to 1 or None, not {result!r:.60}")
        return Grade(float(result), metrics={"score": float(result)})


def _load(written: str) -> Any:
    file, _, name = written.rpartition(":")
    try:
        with redirect_stdout(sys.stderr):
            if file.endswith(".py"):
                return getattr(import_file(Path(file).expanduser().resolve(), "grader"), name)
            return getattr(importlib.import_module(file), name)
    except (Exception, SystemExit) as error:
        raise InfermeterError(f"Cannot load the grader {written}: {type(error).__name__}: {reason(error)}") from None


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
