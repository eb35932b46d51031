"""The configurations to try: each is `--serve` with one value for each of its names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from infermeter.errors import InfermeterError, did_you_mean
from infermeter.spec import Spec
from infermeter.spec.launch import PORT, grid_values
from infermeter.studies.sweep.grid import GridPoint, combinations, fill_command

_MOST = 1000


@dataclass(frozen=True)
class Grid:
    # With the names still in its command.
    spec: Spec
    points: list[GridPoint]
    # The name whose values are the GPUs.
    gpus_from: str | None


def label(settings: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def read_grid(spec: Spec, grids: Sequence[str], gpus_from: str | None = None) -> Grid:
    """Every combination, each checked before any is started."""
    if not (command := spec.serve):
        raise InfermeterError(
            "--grid fills in the command of --serve, as in --serve 'vllm serve {model} --port {port}'."
        )
    axes: dict[str, list[str]] = {}
    for grid in grids:
        name, equals, written = grid.partition("=")
        if not equals:
            raise InfermeterError("--grid must have the form NAME=A,B,C, as in --grid seqs=32,64,128.")
        if (name := name.strip()) == PORT:
            raise InfermeterError("--grid cannot vary {port}, which is chosen for you.")
        if name in axes:
            raise InfermeterError(f"--grid gives {name} twice.")
        if name not in command.names:
            raise InfermeterError(f"--serve has no {{{name}}} for --grid to fill.{did_you_mean(name, command.names)}")
        axes[name] = grid_values(name, written)
    each = combinations(axes, filter(None, [*command.names, gpus_from]), _MOST, "configurations")
    return Grid(
        spec, [GridPoint(dict(settings), fill_command(spec, settings, gpus_from)) for settings in each], gpus_from
    )
