"""Apple's `powermetrics`: the chip's CPU, GPU and Neural Engine together."""

import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator

from infermeter.energy.facts import Channel
from infermeter.energy.meters.base import MeterError, Sensor, SensorValue
from infermeter.spec.meters import MeterSource

_CHANNEL = Channel("CPU+GPU+ANE", "cpu_package")
_OPTIONS = ("--samplers", "cpu_power", "--sample-rate", "100", "--buffer-size", "1")
_PART = re.compile(r"(CPU|GPU|ANE) Power: (\d+) mW")
_INTEL = re.compile(r"Intel energy model derived package power.*: (\d+\.?\d*)W")
_FIRST_WITHIN_S, _STALE_AFTER_S = 5, 1


def connect(source: MeterSource) -> Sensor:
    if not (program := shutil.which("powermetrics")):
        raise MeterError("there is no powermetrics, which is part of macOS", final=True)
    command = [program, *_OPTIONS] if os.geteuid() == 0 else ["sudo", "-n", program, *_OPTIONS]
    stream = _Powermetrics(command)
    if not stream.answered():
        stream.close()
        raise MeterError("powermetrics gave no reading; it needs root, so run sudo -v first", final=True)
    return Sensor([_CHANNEL], stream.read, stream.close)


def samples(lines: Iterable[str]) -> Iterator[float]:
    """Watts, once for each block of output. They are 0 until the CPU has a figure, which some releases never give."""
    parts: dict[str, float] = {}
    has_cpu = False
    for line in lines:
        if match := _PART.match(line):
            parts[match[1]] = int(match[2]) / 1e3
        elif match := _INTEL.match(line):
            yield float(match[1])
        elif line.startswith(("Combined Power", "*** Sampled")):
            if "CPU" in parts:  # A later section repeats the GPU's line alone.
                has_cpu = has_cpu or parts["CPU"] > 0
                yield sum(parts.values()) * has_cpu
            parts = {}


class _Powermetrics:
    """It runs as root, so a `children.child` could not kill it. If we are killed, it ends at its next write."""

    def __init__(self, command: list[str]) -> None:
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self._latest: tuple[float, float] | None = None
        self._heard = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for watts in samples(lines):
                self._latest = time.monotonic(), watts
                self._heard.set()
        self._heard.set()

    def answered(self) -> bool:
        self._heard.wait(_FIRST_WITHIN_S)
        return self._latest is not None

    def read(self) -> dict[Channel, SensorValue]:
        if not self._latest or time.monotonic() - self._latest[0] > _STALE_AFTER_S:
            raise MeterError("powermetrics has stopped reporting")
        if not self._latest[1]:
            raise MeterError("powermetrics gives 0 mW for the CPU, so its total would leave the CPU out")
        return {_CHANNEL: SensorValue(watts=self._latest[1])}

    def close(self) -> None:
        self._process.terminate()  # sudo passes it on.
        self._process.wait()
