"""A user's agent task: a Python file with tools, tasks and a check."""

import asyncio
import contextlib
import functools
import inspect
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import msgspec
import numpy as np

from infermeter.errors import InfermeterError, reason
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.parts import QuestionOptions
from infermeter.tasks.agents import tools
from infermeter.tasks.agents.suite import Case, Cases, Suite, World, drawn
from infermeter.tasks.agents.tools import AskedCall, Tool
from infermeter.tasks.user_code import import_file, versioned
from infermeter.workloads.files import DataFile, Row

_FOR_CHECK = ("reply", "task", "state", "calls", "tool")
_LOOP_LOCK = threading.Lock()


class _NeededCall(NamedTuple):
    name: str
    # A call may have more.
    arguments: dict[str, Any]


def custom_suite(written: str) -> Suite:
    path = Path(written).expanduser().resolve()
    if not path.is_file():
        raise InfermeterError(f"Cannot read the agent task {written}: there is no such file.")
    with _explained(path):
        module = import_file(path, "agent")
        _check_form(module, path)
    return Suite(
        name=path.stem,
        about="Your own agent task",
        rule=versioned(path.name, path.read_bytes()),
        cases=functools.partial(_cases, module, path),
        open=lambda case: _CustomWorld(module, case.key),
    )


class _CustomWorld(World):
    def __init__(self, module: ModuleType, task: dict[str, Any]) -> None:
        self._module, self._task = module, msgspec.json.decode(msgspec.json.encode(task))
        with contextlib.ExitStack() as stack:
            self._state = self._set_up(stack)
            declared = [self._tool(function) for function in getattr(module, "TOOLS", ())] + self._served(stack)
            if twice := [name for name, count in Counter(tool.name for tool in declared).items() if count > 1]:
                raise InfermeterError(f"two tools are called {twice[0]}")
            self.tools, self._stack = tools.by_name(declared), stack.pop_all()

    def _set_up(self, stack: contextlib.ExitStack) -> Any:
        """One that yields its state goes on when the episode has ended."""
        set_up: Any = getattr(self._module, "setup", lambda task: {})
        if inspect.isgeneratorfunction(set_up):
            return stack.enter_context(contextlib.contextmanager(set_up)(self._task))
        return _finished(set_up(self._task))

    def _tool(self, function: Callable[..., Any]) -> Tool:
        try:
            return tools.from_function(
                function, state=self._state, reads_only=function.__name__ in self._read_only, finish=_finished
            )
        except (TypeError, NameError, AttributeError) as error:
            name = getattr(function, "__name__", repr(function))
            raise InfermeterError(f"{name} cannot be a tool: {error}") from None

    def _served(self, stack: contextlib.ExitStack) -> list[Tool]:
        if not (server := getattr(self._module, "MCP_SERVER", None)):
            return []
        from infermeter.tasks.agents.mcp_tools import served_tools

        given = _call_with(server, {"task": self._task, "state": self._state}) if callable(server) else server
        return stack.enter_context(served_tools(given, self._read_only))

    @property
    def _read_only(self) -> set[str]:
        return {getattr(tool, "__name__", str(tool)) for tool in getattr(self._module, "READ_ONLY", ())}

    def is_useful(self, call: AskedCall, result: str) -> bool:
        return any(
            call.name == needed.name and needed.arguments.items() <= (call.arguments or {}).items()
            for needed in _needed(Row("", self._task)) or ()
        )

    def fault(self, reply: str, calls: Sequence[AskedCall]) -> str | None:
        made = [{"name": call.name, "arguments": call.arguments} for call in calls]
        offered = dict(zip(_FOR_CHECK, (reply, self._task, self._state, made, self._use), strict=True))
        try:
            passed = _call_with(self._module.check, offered)
        except AssertionError as error:
            return str(error) or f"failed: {traceback.extract_tb(error.__traceback__)[-1].line}"
        if not isinstance(passed, bool | np.bool_):
            raise TypeError(f"check must return True or False, not {passed!r:.60}")
        return None if passed else "check returned False"

    def _use(self, name: str, /, **arguments: Any) -> str:
        return self.tools[name].run(arguments)

    def close(self) -> None:
        self._stack.close()


def _cases(module: ModuleType, path: Path, spec: QuestionOptions) -> Cases:
    """The first task's world is made once here, to find faults before the load and to list the tools."""
    with _explained(path):
        rows = list(_rows(module, path, spec))
        tasks = [_task(row) for row in rows]
        if not tasks:
            raise InfermeterError("it has no tasks. List them in TASKS, or give --dataset FILE")
        with contextlib.closing(_CustomWorld(module, tasks[0])) as trial:
            schemas = [tool.schema() for tool in trial.tools.values()]
    system = [{"role": "system", "content": module.SYSTEM}] if getattr(module, "SYSTEM", None) else []

    def case(row: Row, task: object) -> Case:
        needed = _needed(row)
        return Case(
            messages=[*system, {"role": "user", "content": row.text("prompt")}],
            tools=schemas,
            expected=tools.as_text(row.get("expected")) if row.get("expected") is not None else "",
            category=row.text("category") if row.get("category") is not None else None,
            fewest_calls=None if needed is None else len(needed),
            key=task,
        )

    return drawn(list(map(case, rows, tasks)), spec, Path(spec.dataset or path).name)


def _rows(module: ModuleType, path: Path, spec: WorkloadOptions) -> Iterator[Row]:
    if spec.dataset:
        yield from DataFile(spec.dataset, columns=["prompt"], encoding=spec.encoding)
        return
    for index, task in enumerate(getattr(module, "TASKS", ())):
        if not isinstance(task, dict):
            raise InfermeterError(f'TASKS[{index}] must be a dict such as {{"prompt": "..."}}')
        yield Row(f"TASKS[{index}]", task)


def _task(row: Row) -> dict[str, Any]:
    row.text("prompt")
    _needed(row)
    try:
        return msgspec.json.decode(msgspec.json.encode(dict(row.fields)), type=dict[str, Any])
    except (TypeError, ValueError) as error:
        raise row.error(f"a task must be plain JSON data: {error}") from None


def _needed(row: Row) -> list[_NeededCall] | None:
    if row.get("calls") is None:
        return None
    listed: list[Any] = [{"name": call} if isinstance(call, str) else call for call in row.items("calls")]
    if not all(isinstance(c, dict) and "name" in c and isinstance(c.get("arguments", {}), dict) for c in listed):
        raise row.error("'calls' must list names of tools, or objects with a name and arguments")
    return [_NeededCall(call["name"], call.get("arguments", {})) for call in listed]


def _check_form(module: ModuleType, path: Path) -> None:
    if not (getattr(module, "TOOLS", None) or getattr(module, "MCP_SERVER", None)):
        raise InfermeterError("it must list its functions in TOOLS, or name an MCP_SERVER")
    if not isinstance(getattr(module, "SYSTEM", ""), str):
        raise InfermeterError("SYSTEM must be text")
    if not callable(check := getattr(module, "check", None)):
        raise InfermeterError("it must have a function check, such as def check(reply, task, state)")
    if unknown := [name for name in inspect.signature(check).parameters if name not in _FOR_CHECK]:
        raise InfermeterError(f"check has a parameter '{unknown[0]}', but may take only {', '.join(_FOR_CHECK)}")


def _call_with(function: Callable[..., Any], offered: dict[str, Any]) -> Any:
    wanted = inspect.signature(function).parameters
    return _finished(function(**{name: value for name, value in offered.items() if name in wanted}))


def _finished(result: Any) -> Any:
    if not inspect.iscoroutine(result):
        return result
    with _LOOP_LOCK:
        loop = _loop()
    return asyncio.run_coroutine_threadsafe(result, loop).result()


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all of a user's async functions, since a client that they share is bound to it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except InfermeterError as error:
        raise InfermeterError(f"Cannot use the agent task {path.name}: {str(error).rstrip('.')}.") from None
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path.name}, line {lines[-1]}" if lines else path.name
        raise InfermeterError(f"Cannot use the agent task {where}: {type(error).__name__}: {reason(error)}") from None
