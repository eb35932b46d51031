"""Decides who sends a run's load, this process or several workers, and has them ready."""

import contextlib
import ipaddress
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import msgspec

from infermeter.cost.budget import Budget
from infermeter.errors import InfermeterError, reason
from infermeter.load.client import Recorder
from infermeter.load.driver import SendOptions
from infermeter.load.phase import Phase, Share
from infermeter.load.pool import processes, sizing
from infermeter.load.pool.processes import Launched
from infermeter.load.schedule import Arrivals, Driven
from infermeter.load.scheduler import Observer, Scheduler
from infermeter.load.worker import Worker
from infermeter.runner.preparation import Prepared
from infermeter.telemetry import locality
from infermeter.telemetry.system import usable_cores

if TYPE_CHECKING:
    from infermeter.model.episode import Helper

_ASSIGNED_WITHIN_S = 120
_MOST_WORKERS_ANYWHERE = 64
_PATIENCE_ON_RAY_S = 20


class WorkerPool:
    """Enter it before anything is written: whatever keeps a worker from starting is raised there."""

    def __init__(self, ready: Prepared, phases: Sequence[Phase], run_id: str, budget: Budget | None) -> None:
        self._ready, self.phases, self.budget = ready, phases, budget
        self._options = SendOptions(run_id, ready.spec.timeout, ready.spec.clock == "read", ready.spec.retries)
        self._stack = contextlib.ExitStack()
        self.launched: list[Launched] = []
        self._helpers: list[Helper] = []

    def __enter__(self) -> Self:
        with self._stack as stack:
            self.launched = stack.enter_context(self._launch())
            if self.launched:
                self._assignment()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def dismiss(self) -> None:
        self._stack.close()

    def scheduler(self, log: Recorder, observer: Observer | None) -> Scheduler:
        if self.launched:
            from infermeter.load.pool.coordinator import Coordinator

            return Coordinator(self.launched, self._helpers, self.phases, log, observer)
        endpoints = [server.endpoint for server in self._ready.servers]
        return Worker(endpoints, self.phases, log, self._options, observer=observer, budget=self.budget)

    def _launch(self) -> contextlib.AbstractContextManager[list[Launched]]:
        spec, measured = self._ready.spec, self.phases[-1]
        has_calls = self._ready.is_of_calls
        if self.budget or has_calls or isinstance(measured.schedule.load, Driven):
            if spec.ray or (spec.workers or 1) > 1:
                cause = "--max-cost is held to" if self.budget else "This scenario is driven"
                cause = "An agent's calls are passed on" if has_calls else cause
                raise InfermeterError(f"{cause} request by request, in one process. Leave out --workers and --ray.")
            return contextlib.nullcontext([])
        if (spec.has_rate and spec.concurrency) or (spec.stages and not spec.has_rate):
            if spec.ray or (spec.workers or 1) > 1:
                counted = "The cap on a rate is" if spec.has_rate else "The users of --stages are"
                raise InfermeterError(f"{counted} counted in one process. Leave out --workers and --ray.")
            return contextlib.nullcontext([])
        schedule = measured.schedule
        # More workers than that would have nothing to send.
        useful = (schedule.count or 1) if isinstance(schedule.load, Arrivals) else schedule.load.slots
        peak_rate = spec.stages.peak if spec.stages else 0
        wanted = spec.workers or sizing.workers_wanted(measured, streamed=spec.stream, peak_rate=peak_rate)
        if spec.ray:
            from infermeter.load.pool import on_ray

            return on_ray.launch(
                spec.ray, lambda nodes, cpus: min(useful, spec.workers or max(1, nodes, min(wanted, cpus)))
            )
        if (spec.workers or 0) > (most := max(_MOST_WORKERS_ANYWHERE, 2 * usable_cores())):
            raise InfermeterError(f"--workers can be at most {most} on this machine. For more hosts, use --ray.")
        if not spec.workers and (wanted := min(wanted, sizing.spare_cores(usable_cores(), server_is_here=False))) > 1:
            address = self._ready.servers[0].endpoint.address
            is_here = not locality.why_elsewhere(address.family, address.peer)
            wanted = min(wanted, sizing.spare_cores(usable_cores(), server_is_here=is_here))
        return processes.launch(workers) if (workers := min(wanted, useful)) > 1 else contextlib.nullcontext([])

    def _assignment(self) -> None:
        from infermeter.load.pool import channel, messages
        from infermeter.load.pool.assignment import Assignment, Target

        targets = [Target.of(server.endpoint, server.contact) for server in self._ready.servers]
        on_ray = bool(self._ready.spec.ray)
        every_s = sizing.report_every_s(len(self.launched), on_ray=on_ray)
        patience_s = _PATIENCE_ON_RAY_S if on_ray else None
        packed, self._helpers = Assignment(targets, self.phases, self._options, every_s, patience_s).pack()
        schedule = self.phases[-1].schedule
        shares = Share.whole(schedule).split(len(self.launched))
        try:
            for worker in self.launched:
                worker.sock.settimeout(_ASSIGNED_WITHIN_S)
                channel.send_blocking(worker.sock, packed)
            for worker, share in zip(self.launched, shares, strict=True):
                hello = msgspec.msgpack.decode(channel.receive_blocking(worker.sock), type=messages.Hello)
                slots = 0 if isinstance(schedule.load, Arrivals) else len(share.lanes)
                self._check(worker, hello.loopback_scope, hello.problem, slots, hello.most_connections)
        except OSError as error:
            raise InfermeterError(f"{worker.name} did not start: {reason(error)}.") from None

    def _check(self, worker: Launched, where: str, problem: str | None, slots: int, most_connections: int) -> None:
        for server in self._ready.servers if where != processes.loopback_scope() else ():
            if ipaddress.ip_address(server.endpoint.address.peer[0]).is_loopback:
                proxy = server.contact.proxy
                url, what, flag = (proxy.url, "proxy", "--proxy") if proxy else (server.url, "server", "--url")
                raise InfermeterError(
                    f"{worker.name} is on another host, where {url.origin} is not this {what}. "
                    f"Give {flag} an address that every node can reach."
                )
        if problem:
            raise InfermeterError(f"{worker.name} cannot start. {problem}")
        if slots > most_connections:
            raise InfermeterError(
                f"{worker.name} needs {slots:,} sockets and may open {most_connections:,}. "
                "Raise the hard limit on open files there (ulimit -Hn), or give more --workers."
            )
