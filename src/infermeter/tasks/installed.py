"""A task of another package: an `infermeter.Task`, which is read and graded as a user's own file is."""

import contextlib
import hashlib
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from infermeter import extensions
from infermeter.errors import InfermeterError, reason
from infermeter.spec.parts import GradedOptions
from infermeter.tasks.custom import graded_by
from infermeter.tasks.named_graders import GRADERS
from infermeter.tasks.task import GradedTask
from infermeter.tasks.user_function import UserFunction
from infermeter.workloads.files import Row


def installed_task(name: str, spec: GradedOptions) -> GradedTask:
    given, package = extensions.load("task", name, extensions.Task), extensions.package_of("task", name)
    if broken := _broken_rule(given):
        raise InfermeterError(f"The task {name} of {package} cannot be used: {broken}.")
    source = None if callable(given.rows) else os.fspath(given.rows)
    grader = given.grader if isinstance(given.grader, str) else UserFunction(given.grader, f"of the task {name}")
    # Images and audio are looked for beside the file that names them.
    task = graded_by(grader, replace(spec, dataset=spec.dataset or source))
    if given.pass_mark and not task.partial_metrics:
        raise InfermeterError(f"The task {name} of {package} cannot be used: only partial scores take a pass_mark.")
    return replace(
        task,
        name=name,
        about=given.about,
        package=package,
        published_questions=0 if source and not spec.dataset else None,
        sources=(source,) if source else (),
        supply=partial(_Supplied, f"{name} of {package}", given.rows) if callable(given.rows) else None,
        instruction=given.instruction,
        rule=f"{name}-{given.version}" + (f"+{task.rule}" if isinstance(grader, str) else ""),
        pass_mark=given.pass_mark or task.pass_mark,
    )


def _broken_rule(task: extensions.Task) -> str | None:
    mark = task.pass_mark
    rules = {
        "about and instruction must be text": isinstance(task.about, str) and isinstance(task.instruction, str),
        "rows must be a path, hf:ID or a function of the seed": callable(task.rows)
        or (task.rows and isinstance(task.rows, str | os.PathLike)),
        f"grader must be a function or one of {', '.join(GRADERS)}": callable(task.grader)
        or task.grader in tuple(GRADERS),
        "version must be a whole number": type(task.version) is int,
        "pass_mark must be above 0 and at most 1": mark is None or (isinstance(mark, int | float) and 0 < mark <= 1),
    }
    return next((rule for rule, kept in rules.items() if not kept), None)


class _Supplied:
    """The rows that a function yields, in the place of a file."""

    def __init__(self, name: str, rows: Callable[[int], Iterable[Mapping[str, Any]]], seed: int) -> None:
        self.name, self._rows = name, partial(rows, seed)
        self._digest = hashlib.sha256()

    def __iter__(self) -> Iterator[Row]:
        self._digest = hashlib.sha256()
        for index, fields in enumerate(self._yielded()):
            where = f"{self.name}, row {index}"
            if not isinstance(fields, Mapping):
                raise InfermeterError(f'{where}: a row must be a dict such as {{"prompt": "...", "expected": "..."}}.')
            try:
                written = msgspec.json.encode(dict(fields), enc_hook=_from_numpy)
            except (TypeError, ValueError) as error:
                raise InfermeterError(f"{where}: a row must be plain JSON data ({error}).") from None
            self._digest.update(written)
            yield Row(where, msgspec.json.decode(written))

    def sha256(self) -> str:
        return self._digest.hexdigest()

    def _yielded(self) -> list[object]:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                # Copied at once, since a generator may fill the same dict again.
                return [dict(row) if isinstance(row, Mapping) else row for row in self._rows()]
        except InfermeterError:
            raise
        except (Exception, SystemExit) as error:
            theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
            where = f" ({Path(theirs[0].filename).name}, line {theirs[0].lineno})" if theirs else ""
            cause = f"{type(error).__name__}: {reason(error).rstrip('.')}"
            raise InfermeterError(f"The task {self.name} gave no rows: {cause}{where}.") from None


def _from_numpy(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
