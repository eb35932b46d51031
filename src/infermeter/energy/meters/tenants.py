"""Which of a host's GPUs the server's processes use."""

import contextlib
from collections.abc import Mapping, Sequence, Set

import psutil

from infermeter.energy.facts import Channel, Serving
from infermeter.energy.meters.base import MeterError
from infermeter.energy.meters.gpus import choose_gpus
from infermeter.telemetry.listeners import listeners, with_descendants


def serving(meter: str, users: Mapping[Channel, Set[int]], ports: Sequence[int]) -> Serving | None:
    """`users` has the processes on each GPU. Nothing if the server's cannot be told from others."""
    roots = [process for port in ports for process in listeners(port)]
    ours, visible = {process.pid for process in with_descendants(roots)}, ""
    for process in roots:
        with contextlib.suppress(psutil.Error):
            visible = process.environ().get("CUDA_VISIBLE_DEVICES", visible)
    # A Ray cluster's workers may be the server's, and are not its children.
    if any(_is_of_ray(pid) for pids in users.values() for pid in pids - ours):
        return None
    if used := [gpu for gpu, pids in users.items() if pids & ours]:
        return Serving(meter, [gpu.name for gpu in used], shared=any(users[gpu] - ours for gpu in used))
    # In a container the driver gives the host's process ids. Only among like GPUs are CUDA's numbers the driver's.
    are_alike = len({gpu.name.partition("(")[2] for gpu in users}) == 1
    with contextlib.suppress(MeterError):
        if visible and (are_alike or visible.startswith("GPU-")):
            return Serving(meter, [gpu.name for gpu in choose_gpus(list(users), visible)])
    return None


def _is_of_ray(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).name().startswith("ray::"))
    except psutil.Error:
        return False
