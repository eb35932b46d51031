"""Meters a run: chooses the meters, starts their process, and tells it when the measured window begins."""

import contextlib
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from time import monotonic_ns

import msgspec

from infermeter import children
from infermeter.energy.facts import Channel, Fault, Idle, MeterInfo, Start, Zero
from infermeter.energy.meters import log, sampler, survey
from infermeter.errors import InfermeterError
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.spec.groups.energy import EnergyOptions
from infermeter.spec.meter_kinds import kind_of
from infermeter.spec.meters import MeterSource, stated_watts, unique_names
from infermeter.store.folder import RunFolder
from infermeter.telemetry import locality
from infermeter.wire.discovery import Server

_IDLE_S = 2.0
_LOOK_FOR_ZERO_S = 0.005


@contextlib.contextmanager
def metering(
    spec: EnergyOptions,
    gates: Sequence[object],
    servers: Sequence[Server],
    folder: RunFolder,
    zero_ns: Callable[[], int | None],
    say: Callable[[str], None],
    interrupted: Callable[[], bool],
) -> Iterator[None]:
    """Entered before the warm-up, where it measures idle power, and left right after the last reply.

    `gates` are the limits that need a meter.
    """
    path = folder.meters
    job = _plan(spec, servers, path, say)
    if not job.meters:
        if not path.exists() and gates:
            say(f"No meter is in use, so {', '.join(map(str, gates))} will be unproven. See infermeter meter list.")
        yield
        return
    with contextlib.ExitStack() as stack:
        try:
            process, working = stack.enter_context(_sampler(job, say, interrupted))
        except InfermeterError as error:
            say(f"{error} The run goes on.")
            process, working = None, []
        idle_s = _IDLE_S if spec.meter_idle is None else spec.meter_idle
        if working and idle_s:
            say(f"Metering with {', '.join(working)}; idle power first, for {idle_s:g} s")
            _measure_idle(path, idle_s, interrupted)
        with children.threads("zero", partial(_pass_on_zero, zero_ns, path, process)):
            yield


def _plan(
    spec: EnergyOptions, servers: Sequence[Server], path: Path, say: Callable[[str], None]
) -> sampler.SamplingJob:
    """Logs every meter, and gives those that are to be read."""
    addresses = [server.endpoint.address for server in servers]
    named = [source for source in spec.meter if source.kind not in ("auto", "none")]
    automatic, elsewhere = not spec.meter or MeterSource("auto") in spec.meter, None
    is_proxied = any(server.contact.proxy for server in servers)
    is_here = not is_proxied and all(locality.is_ours(address.family, address.peer) for address in addresses)
    local = survey.local_meters() if automatic and is_here else []
    if local or any(kind_of(source.kind).local for source in named):
        reasons = (locality.why_elsewhere(address.family, address.peer) for address in addresses)
        elsewhere = "the server is behind a proxy" if is_proxied else next(filter(None, reasons), None)
    sources = named + [
        source for source in local if not elsewhere and source.kind not in {other.kind for other in named}
    ]

    job = sampler.SamplingJob(str(path), [], [address.peer[1] for address in addresses if is_here])
    if sources:
        log.append(path, Start(FORMAT_VERSION))
    for name, source in unique_names(sources).items():
        meter = _describe(name, source, spec.meter_interval)
        log.append(path, meter)
        if meter.local and elsewhere and not meter.host:
            log.append(path, Fault(name, monotonic_ns(), elsewhere, not_server=True))
            say(f"The meter {name} is not used: it would measure the client, and {elsewhere}.")
        elif meter.stated_watts is None:
            job.meters.append((meter, source))
    return job


def _describe(name: str, source: MeterSource, interval_s: float | None) -> MeterInfo:
    kind = kind_of(source.kind)
    meter = MeterInfo(
        name, source.kind, interval_s or kind.interval_s, host=source.settings.get("host"), local=kind.local
    )
    if source.kind == "estimate":
        meter.stated_watts = stated_watts(source.target)
        meter.channels = [Channel("stated", source.settings.get("boundary", "system"))]
    return meter


@contextlib.contextmanager
def _sampler(
    job: sampler.SamplingJob, say: Callable[[str], None], interrupted: Callable[[], bool]
) -> Iterator[tuple["subprocess.Popen[bytes]", list[str]]]:
    """The process, and the meters that gave a first reading. The job goes by pipe, since it may hold passwords."""
    uses_sudo = any(source.kind == "macos" for _, source in job.meters)
    with children.child(
        children.python(sampler.__name__),
        "the meters",
        grace_s=3,
        keeps_terminal=uses_sudo,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    ) as process:
        try:
            _tell(process, msgspec.json.encode(job))
            problems = _await_ready(process, interrupted)
            for name in filter(problems.get, problems):
                say(f"The meter {name} gives no reading: {problems[name]}. The run goes on.")
            yield process, [name for name, problem in problems.items() if not problem]
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=sampler.DONE_WITHIN_S + 2)


def _tell(process: "subprocess.Popen[bytes] | None", line: bytes) -> None:
    """If the process has died, its readings end, and that becomes a finding."""
    with contextlib.suppress(OSError):
        if process and process.stdin:
            process.stdin.write(line + b"\n")


def _await_ready(process: "subprocess.Popen[bytes]", interrupted: Callable[[], bool]) -> dict[str, str | None]:
    said = children.first_line(process.stdout, 2 * sampler.READY_WITHIN_S, interrupted)
    return msgspec.json.decode(said or "{}", type=dict[str, str | None])


def _measure_idle(path: Path, seconds: float, interrupted: Callable[[], bool]) -> None:
    began = monotonic_ns()
    while (left_s := seconds - (monotonic_ns() - began) / 1e9) > 0 and not interrupted():
        time.sleep(min(0.1, left_s))
    log.append(path, Idle(began, monotonic_ns()))


def _pass_on_zero(
    zero_ns: Callable[[], int | None], path: Path, process: "subprocess.Popen[bytes] | None", ended: threading.Event
) -> None:
    """The zero is set a little ahead of time, so this thread is gone before the first measured request."""
    while zero_ns() is None and not ended.wait(_LOOK_FOR_ZERO_S):
        pass
    if (zero := zero_ns()) is not None:
        _tell(process, b"%d" % zero)
        log.append(path, Zero(zero))
