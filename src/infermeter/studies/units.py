"""What a load counts. Under a rate or a concurrency that is episodes: requests, conversations or an agent's tasks."""

from infermeter.model.manifest import WorkloadInfo
from infermeter.render.setup import unit_of_workload


def load_unit(load: str, workload: WorkloadInfo) -> str:
    """`load` is "rate" or "concurrency"."""
    return f"{unit_of_workload(workload)}s{'/s' if load == 'rate' else ' at a time'}"


def episode_of(unit: str) -> str:
    """The singular of what a unit counts."""
    return unit.removesuffix("s/s").removesuffix("s at a time")


def with_unit(load: float, unit: str) -> str:
    return f"{load:g} {unit.replace('s at a time', ' at a time') if load == 1 else unit}"
