"""The peak resident memory of a server on this machine, read from /proc beside the load."""

import contextlib
import glob
import os
import re
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil

from infermeter import children
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.store.folder import RunFolder, write_json
from infermeter.telemetry.listeners import listeners, with_descendants
from infermeter.telemetry.locality import why_elsewhere
from infermeter.telemetry.memory import Memory, path_in
from infermeter.wire.endpoint import Address

_EVERY_S = 0.1
_READINGS_PER_LOOK = 5
# They hold the port for a server that is not among their children.
_FRONTS = {"docker-proxy", "rootlessport", "slirp4netns", "pasta", "nginx", "haproxy", "envoy", "caddy", "systemd"}
_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/nvgpu", "/dev/nvmap")


@contextlib.contextmanager
def watching(address: Address, folder: RunFolder) -> Iterator[None]:
    """Follows the processes that listen at the address, and their descendants."""
    memory = Memory(format_version=FORMAT_VERSION)
    owners, memory.unknown = _find_server(address)
    try:
        with children.threads("memory", partial(_watch, owners, memory)):
            yield
    finally:
        with contextlib.suppress(OSError):  # A full disk is for the run's own log to report.
            write_json(path_in(folder), memory)


def _find_server(address: Address) -> tuple[set[psutil.Process], str | None]:
    if elsewhere := why_elsewhere(address.family, address.peer):
        return set(), elsewhere
    if not psutil.LINUX:
        return set(), "it is read from /proc, which this system lacks"
    port = address.peer[1]
    owners = listeners(port)
    if fronts := _FRONTS.intersection(owners.values()):
        return set(), f"port {port} belongs to {min(fronts)}, which stands before the server"
    return set(owners), None if owners else f"no process that this user may look at listens on port {port}"


def _watch(owners: set[psutil.Process], memory: Memory, ended: threading.Event) -> None:
    """The kernel's own mark catches a peak between readings, but counts only if it was set during the run."""
    family, last, turn = with_descendants(owners), False, 0
    marks_before = {process: _resident(process)[1] for process in family}
    while owners and not last:
        last, turn = ended.wait(_EVERY_S), turn + 1
        if last or turn % _READINGS_PER_LOOK == 0:  # Finding the children reads every process of the machine.
            family = with_descendants(owners)
        readings = {process: _resident(process) for process in family}
        marks = [mark for process, (_, mark) in readings.items() if mark > marks_before.get(process, 0)]
        if (peak := max([sum(now for now, _ in readings.values()), *marks])) > (memory.peak_bytes or 0):
            memory.peak_bytes, memory.processes = peak, sum(bool(now) for now, _ in readings.values())
    memory.uses_gpu = any(map(_uses_gpu, with_descendants(owners)))


def _resident(process: psutil.Process) -> tuple[int, int]:
    """Its bytes now and at their highest, which psutil does not give. A process that has ended has none."""
    with contextlib.suppress(OSError, KeyError):
        sizes = dict(re.findall(rb"^Vm(RSS|HWM):\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_bytes(), re.M))
        return int(sizes[b"RSS"]) * 1024, int(sizes[b"HWM"]) * 1024
    return 0, 0


def _uses_gpu(process: psutil.Process) -> bool:
    """psutil lists only regular files, not devices."""
    return any(os.path.realpath(file).startswith(_GPU_DEVICES) for file in glob.glob(f"/proc/{process.pid}/fd/*"))  # noqa: PTH207
