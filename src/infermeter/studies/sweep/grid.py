"""The points of a sweep: which options vary, over which values, and the folder of each."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from infermeter import redaction
from infermeter.errors import InfermeterError
from infermeter.spec import Role, Spec, flag, headings, options, with_role
from infermeter.spec.launch import ServeCommand, grid_values
from infermeter.spec.options import canonical, of_questions
from infermeter.spec.sources import build_spec, read_spec_file
from infermeter.spec.values import as_list

LOADS = ("rate", "concurrency")
LISTED = with_role(Role.SWEPT)
_FIXED = ("out", "api_key", "header", "slo", "tag")
_MOST_POINTS = 10_000
_BODY = "extra_body."
# Options of the questions that set the load, draw another sample of the same work, or only read or grade it.
_SAME_WORK = ("trace_speed", "batch_size", *with_role(Role.SAME_WORK, Role.GRADING, Role.GATE))
_WORK_IN_BODY = ("max_tokens", "max_completion_tokens", "min_tokens", "n", "ignore_eos")

Axes = dict[str, list[object]]
T = TypeVar("T")


@dataclass(frozen=True)
class GridPoint:
    # The varied options, as they may be stored and shown.
    settings: dict[str, object]
    spec: Spec
    # --serve with the grid's names still in it.
    command: str | None = None
    # The name in it whose values are the GPUs.
    gpus_from: str | None = None

    def folder(self, repeat: int) -> str:
        """The same whatever else is in the grid, so that a sweep can be resumed and extended."""
        written = "_".join(f"{name}-{show(value)}" for name, value in self.settings.items())
        name = re.sub(r"[^a-z0-9_.-]+", "-", written.lower())[:80]
        if name != written:
            name += "_" + hashlib.sha256(written.encode()).hexdigest()[:6]
        return (name or "run") + suffix(repeat)


def workload_of(settings: Mapping[str, object]) -> dict[str, object]:
    """The settings that change what is asked. Speeds can be ranked only where these are equal."""
    names = set(of_questions()) - set(_SAME_WORK)
    names |= {_BODY + name for name in _WORK_IN_BODY}
    return {name: value for name, value in settings.items() if name in names}


def suffix(repeat: int) -> str:
    """What sets the folder of a later run apart from that of the first."""
    return f"_run-{repeat + 1}" if repeat else ""


def show(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else "default" if value is None else json.dumps(value)


def split(name: str, written: str) -> list[Any]:
    """Values from a comma-separated text, or from a JSON list where they hold commas themselves."""
    if written.lstrip().startswith("[") and name != "url":
        try:
            return list(json.loads(written))
        except (ValueError, RecursionError):
            raise InfermeterError(f"The values of {name} start with [ but are no JSON list.") from None
    if name == "url":
        return re.split(r",(?=https?://|(?:[^,/@]*@)?(?:[\w.-]+|\[[\w:.]+\]):\d+(?:[/,]|$))", written)
    parts = re.findall(r"\s*(?:log)?normal:[^,]*,[^,]*|[^,]+", written)
    return [_typed(name, part.strip()) for part in parts if part.strip()]


def _typed(name: str, written: str) -> Any:
    if written == "default":
        return None
    if name.startswith(_BODY) or options()[name].metavar is None:
        try:
            return json.loads(written)
        except (ValueError, RecursionError):
            pass
    return written


def read_axes(
    given: Mapping[str, Any], grids: Sequence[str], spec_file: str | None = None
) -> tuple[dict[str, object], Axes]:
    """Parts the options into those that stay the same and those that vary."""
    fixed, axes = canonical(given), {}
    in_command = _names_in_command(spec_file, fixed)
    for name in LISTED:
        written = fixed.get(name, ())
        lists = [split(name, str(text)) for text in as_list(written)]
        if any(len(values) > 1 for values in lists):
            if len(lists) > 1:
                raise InfermeterError("Give one --url with a list to compare servers, or repeat it to share a load.")
            axes[name] = lists[0]
            del fixed[name]
    for grid in grids:
        name, _, written = grid.partition("=")
        name, values = (name, grid_values(name, written)) if name in in_command else _read_grid(grid)
        if name in axes or (name in fixed and name not in in_command):
            raise InfermeterError(f"{name} is given twice, once in --grid.")
        axes[name] = values
    # The engine's options change slowest, so that it is started as seldom as possible, and the load fastest.
    engine, loads = ("engine", "serve", *in_command, *headings()["Engine"]), (*LOADS, "trace_speed")
    return fixed, dict(sorted(axes.items(), key=lambda axis: (axis[0] not in engine, axis[0] in loads, axis[0])))


def _names_in_command(spec_file: str | None, given: Mapping[str, Any]) -> list[str]:
    """A name in --serve takes its values from the grid, even if an option has that name too."""
    written = given.get("serve") or (spec_file and "url" not in given and read_spec_file(Path(spec_file)).get("serve"))
    try:
        return ServeCommand.parse(written).names if written else []
    except ValueError as error:
        raise InfermeterError(f"--serve {error}") from None


def _read_grid(grid: str) -> tuple[str, list[Any]]:
    key, equals, written = grid.partition("=")
    option, dot, field = key.strip().lstrip("-").partition(".")
    if not equals:
        raise InfermeterError("--grid must have the form NAME=A,B,C, as in --grid extra_body.top_p=0.5,0.9.")
    [name] = canonical({option: None})
    if name in _FIXED or (dot and not (name == "extra_body" and field)):
        raise InfermeterError(f"--grid cannot vary {flag(name)}{dot}{field}.")
    if not (values := split(name + dot + field, written)):
        raise InfermeterError(f"--grid {key} has no values.")
    return name + dot + field, values


def points(spec_file: str | None, fixed: Mapping[str, Any], axes: Axes) -> list[GridPoint]:
    """Every combination, each checked before any is run."""
    in_command = _names_in_command(spec_file, fixed)
    each = combinations(axes, in_command, _MOST_POINTS, "points")
    every_point = [_point(spec_file, fixed, chosen, in_command) for chosen in each]
    _tell_apart(every_point, each)
    if len({point.folder(0) for point in every_point}) < len(every_point):
        raise InfermeterError("The grid has the same point twice. Use --runs to repeat points.")
    return every_point


def combinations(axes: Mapping[str, Sequence[T]], needed: Iterable[str], most: int, called: str) -> list[dict[str, T]]:
    """`needed` are the names that must have values, and `called` is what a message calls the combinations."""
    if missing := [name for name in needed if name not in axes]:
        raise InfermeterError(f"{{{missing[0]}}} has no values. Give --grid {missing[0]}=A,B.")
    if (count := math.prod(map(len, axes.values()))) > most:
        raise InfermeterError(f"That grid has {count:,} {called}; the most is {most:,}.")
    return [dict(zip(axes, chosen, strict=True)) for chosen in itertools.product(*axes.values())]


def _tell_apart(every_point: list[GridPoint], each: Sequence[Mapping[str, object]]) -> None:
    """Values that differ only in what is redacted, such as a key, are numbered from the second on."""
    alike: dict[tuple[str, str], list[object]] = {}
    for point, chosen in zip(every_point, each, strict=True):
        for name, value in chosen.items():
            if redaction.REDACTED in (shown := show(point.settings[name])):
                if value not in (values := alike.setdefault((name, shown), [])):
                    values.append(value)
                if index := values.index(value):
                    point.settings[name] = f"{shown} #{index + 1}"


def _point(
    spec_file: str | None, fixed: Mapping[str, Any], chosen: dict[str, object], in_command: list[str]
) -> GridPoint:
    filled, fixed = {name: str(chosen[name]) for name in in_command}, dict(fixed)
    if (gpus_from := take_gpus_name(fixed)) and gpus_from not in filled:
        raise InfermeterError(f"--gpus takes {{{gpus_from}}} from --serve, which has no such name.")
    given = {
        **fixed,
        **{name: value for name, value in chosen.items() if not name.startswith(_BODY) and name not in filled},
    }
    if "model" in chosen and "model" not in filled:  # Rows that name their own would make every point the same.
        given.setdefault("row_models", False)
    spec = build_spec(spec_file, given)
    if fields := {name.removeprefix(_BODY): value for name, value in chosen.items() if name.startswith(_BODY)}:
        spec = build_spec(spec_file, given | {"extra_body": {**(spec.extra_body or {}), **fields}})
    stored = spec.stored() | {_BODY + name: value for name, value in redaction.redact_json(fields).items()}
    settings = {name: stored.get(name) for name in chosen} | filled
    if spec.serve and filled:
        return GridPoint(settings, fill_command(spec, filled, gpus_from), str(spec.serve), gpus_from)
    return GridPoint(settings, spec)


def take_gpus_name(given: dict[str, object]) -> str | None:
    """The name in `--gpus '{NAME}'`, which then leaves the options."""
    if match := re.fullmatch(r"\{(.+)\}", str(given.get("gpus"))):
        del given["gpus"]
    return match[1] if match else None


def fill_command(spec: Spec, settings: Mapping[str, str], gpus_from: str | None) -> Spec:
    """With these values in --serve. No one price would suit every number of GPUs, so the hourly one is that of each."""
    spec = replace(spec, serve=spec.serve and spec.serve.at(settings))
    if not gpus_from:
        return spec
    try:
        gpus = options()["gpus"].parse(settings[gpus_from])
    except ValueError as error:
        raise InfermeterError(f"--gpus {{{gpus_from}}} {error}") from None
    price = spec.price and {kind: usd * (gpus if kind == "hourly" else 1) for kind, usd in spec.price.items()}
    return replace(spec, gpus=gpus, price=price)
