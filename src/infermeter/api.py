"""The functions behind `infermeter.capacity`, `infermeter.sweep` and `infermeter.compare`.

Each calls its command, so that the two have the same options, defaults and refusals.
"""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import click

from infermeter.cli import capacity as capacity_command
from infermeter.cli import compare as compare_command
from infermeter.cli import sweep as sweep_command
from infermeter.cli.help import SpecFlag
from infermeter.errors import InfermeterError, did_you_mean
from infermeter.runner.results import Run, SavedResult
from infermeter.spec import flag
from infermeter.spec.options import canonical
from infermeter.studies import output
from infermeter.studies.sweep.grid import LISTED


class Study(SavedResult):
    """A finished search, sweep or comparison."""


Side = str | os.PathLike[str] | Run | Study


def capacity(
    spec: str | os.PathLike[str] | None = None,
    /,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Study:
    """Find the highest load that meets the limits, as in `capacity(url="localhost:8000", slo="ttft.p99<=500ms")`.

    `options` are the flags of `infermeter capacity` with underscores for dashes. They override those of the YAML file
    `spec`. Raises `InfermeterError` if the search cannot be made. An interrupted one writes its report and then raises
    `KeyboardInterrupt`. With `grid`, which has the values for the names in `serve`, it tunes that server.
    """
    options["grid"] = _written_axes(_checked(grid))
    return _call(capacity_command.command, options, spec_file=spec and os.fspath(spec), quiet=quiet)


def sweep(
    spec: str | os.PathLike[str] | None = None,
    /,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Study:
    """Run a grid, as in `sweep(url="localhost:8000", concurrency=[1, 2, 4], grid={"extra_body.top_p": [0.5, 1]})`.

    `options` are the flags of `infermeter sweep`, and those that take a list there take one here. It raises as
    `capacity` does.
    """
    of_command = {name: options.pop(name) for name in list(options) if name == "runs"}
    fixed, axes = canonical(options), _checked(grid)
    for name in (name for name in LISTED if fixed.get(name) is not None):
        if not _is_list(listed := fixed[name]):
            fixed[name] = str(listed)
        elif name not in axes:
            axes[name] = listed
            del fixed[name]
    written = _written_axes(axes)
    return _call(
        sweep_command.command, fixed | of_command | {"grid": written}, spec_file=spec and os.fspath(spec), quiet=quiet
    )


def compare(*sides: Side | Sequence[Side], quiet: bool = False, **options: Any) -> Study:
    """Say whether B is better or worse than A, as in `compare(before, after, fail_on_regression="5%")`.

    A side is a run, a search, a folder, or a list of repeats. To run two servers in turns, give `url=[A, B]` instead.
    `options` are the flags of `infermeter compare`. It raises as `capacity` does.
    """
    return _call(compare_command.command, options, sides=tuple(map(_written, sides)), quiet=quiet)


def _checked(grid: Mapping[str, Sequence[Any]] | None) -> dict[str, Sequence[Any]]:
    if not all(map(_is_list, grid.values())) if isinstance(grid, Mapping) else grid is not None:
        raise InfermeterError("grid must give each name a list, as in grid={'extra_body.top_p': [0.5, 1]}.")
    return dict(grid or {})


def _written_axes(axes: Mapping[str, Sequence[Any]]) -> list[str]:
    return [
        f"{name}={','.join(each) if name == 'url' else json.dumps(list(each), default=str)}"
        for name, each in axes.items()
    ]


def _written(side: Any) -> str:
    if _is_list(side):
        return ",".join(map(_written, side))
    return str(side.folder if isinstance(side, SavedResult) else side)


def _is_list(value: object) -> TypeGuard[Sequence[object]]:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _call(command: click.Command, options: Mapping[str, Any], **arguments: object) -> Study:
    flags = {name: param for param in command.params if isinstance(param, click.Option) for name in param.opts}
    shown: list[output.StudyResult[Any]] = []
    with command.make_context(command.name, [], obj=shown) as context:
        values = context.params | arguments
        for name, value in options.items():
            if not (param := flags.get(flag(name))):
                known = [written[2:].replace("-", "_") for written in flags]
                raise InfermeterError(f"Unknown option '{name}'.{did_you_mean(name, known)}")
            if value is not None:
                values[str(param.name)] = _value(param, value, context)
        assert command.callback
        command.callback(**values)
    if shown[-1].interrupted:
        raise KeyboardInterrupt(f"What was measured so far is in {shown[-1].folder.path}")
    return Study(shown[-1].folder.path)


def _value(param: click.Option, value: Any, context: click.Context) -> Any:
    """The spec reads its own options as they are. A command's are read as if typed."""
    if isinstance(param, SpecFlag) or param.hidden:
        if isinstance(value, Mapping) and param.name in ("header", "tag"):
            return value
        return (tuple(value) if _is_list(value) else (value,)) if param.multiple else value
    try:
        return param.type_cast_value(
            context, list(map(str, value if _is_list(value) else [value])) if param.multiple else str(value)
        )
    except click.BadParameter as error:
        raise InfermeterError(f"{param.opts[0]} {error.message}") from None
