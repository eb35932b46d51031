"""Schedules: when episodes start. They are made from a seed before the clock starts."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from infermeter.errors import InfermeterError
from infermeter.load import stages
from infermeter.spec.groups.load import LoadOptions
from infermeter.spec.shapes import Stages

_DEFAULT_DURATION_S = 30.0
_DEFAULT_MOST_REQUESTS = 1000
_DEFAULT_OFFLINE_REQUESTS = 256
_DEFAULT_BURSTINESS = 0.5
_MOST_ARRIVALS = 10_000_000


@dataclass(frozen=True, eq=False)
class Arrivals:
    """Open loop: episodes start at fixed times, whatever the server does."""

    due_ns: NDArray[np.int64]
    # With a cap, an episode waits while so many are under way. It is still due at its time.
    cap: int | None = None


@dataclass(frozen=True)
class Concurrency:
    """Closed loop: each of `slots` starts its next episode when its last one ends."""

    slots: int
    # If the number of users changes. `slots` is then the most.
    stages: Stages | None = None


@dataclass(frozen=True)
class Offline:
    """Every episode is due at the start. At most `slots` are in flight."""

    slots: int


@dataclass(frozen=True)
class Driven:
    """Something else, such as LoadGen, decides as the run goes.

    `starts` is given the monotonic instant that records count from, and yields each episode's index and due time.
    """

    starts: Callable[[int], AsyncIterator[tuple[int, int]]]
    # Connections to open beforehand.
    slots: int
    # If given, the clock starts the moment that it returns.
    ready: Callable[[], Awaitable[None]] | None = None


@dataclass(frozen=True)
class Schedule:
    """No episode starts after `count` have, or after `duration_s`. At least one of the two is set."""

    load: Arrivals | Concurrency | Offline | Driven
    count: int | None
    duration_s: float | None = None
    # How long episodes may go on after `duration_s`. None: until they end.
    drain_s: float | None = None


def plan(
    spec: LoadOptions, seed: int, rows: int | None, most_connections: int, arrivals_ns: NDArray[np.int64] | None = None
) -> Schedule:
    """The measured schedule. `rows` is the length of one pass, and `arrivals_ns` the workload's own arrivals."""
    count, duration = spec.requests, spec.duration
    if spec.stages:
        return _in_stages(spec, seed, spec.stages, most_connections)
    if arrivals_ns is not None and not spec.has_load:
        due = (arrivals_ns if duration is None else arrivals_ns[arrivals_ns < duration * 1e9])[:count]
        return Schedule(Arrivals(due), len(due), duration, spec.drain)
    if count is None and duration is None:
        if rows is not None:
            count = rows
        elif spec.offline:
            count = _DEFAULT_OFFLINE_REQUESTS
        else:
            duration = _DEFAULT_DURATION_S
            count = None if spec.rate or spec.concurrency else _DEFAULT_MOST_REQUESTS
    drain = 0.0 if spec.offline and spec.drain is None else spec.drain
    return _schedule(spec, seed, count, duration, drain, most_connections)


def plan_rest(
    spec: LoadOptions, seed: int, episodes: list[int], most_connections: int, arrivals_ns: NDArray[np.int64] | None
) -> Schedule:
    """The same load, for the episodes that an interrupted run left."""
    if arrivals_ns is not None and len(arrivals_ns):
        arrivals_ns = arrivals_ns[[min(episode, len(arrivals_ns) - 1) for episode in episodes]]
        arrivals_ns = arrivals_ns - arrivals_ns[0]
    return plan(replace(spec, requests=len(episodes)), seed, None, most_connections, arrivals_ns)


def plan_warmup(spec: LoadOptions, seed: int, most_connections: int) -> Schedule:
    if spec.stages:  # At the first load that they have.
        load = next(stage.first or stage.mean for stage in spec.stages if stage.peak)
        spec = replace(spec, rate=load) if spec.has_rate else replace(spec, concurrency=math.ceil(load))
    return _schedule(spec, seed, spec.warmup, None, None, most_connections)


def _in_stages(spec: LoadOptions, seed: int, shape: Stages, most_connections: int) -> Schedule:
    if not shape.are_rates:
        users = _within_sockets(int(shape.peak), "--stages with {:,} users", most_connections)
        return Schedule(Concurrency(users, stages=shape), spec.requests, spec.length_s, spec.drain)
    if (wanted := sum(stage.mean * stage.seconds for stage in shape)) > _MOST_ARRIVALS:
        raise InfermeterError(f"Those --stages have {wanted:,.0f} requests. The most is {_MOST_ARRIVALS:,}.")
    due = stages.arrival_times(shape, gamma_shape(spec), seed)
    if not len(due := due[due < 1e9 * (spec.duration or math.inf)][: spec.requests]):
        raise InfermeterError("No request of those --stages is due in time. Raise a rate, or leave out --duration.")
    return Schedule(_capped(spec, due, most_connections), len(due), spec.length_s, spec.drain)


def _capped(spec: LoadOptions, due_ns: NDArray[np.int64], most_connections: int) -> Arrivals:
    cap = spec.concurrency and _within_sockets(min(spec.concurrency, len(due_ns)), "--concurrency {}", most_connections)
    return Arrivals(due_ns, cap)


def _within_sockets(slots: int, asked_by: str, most_connections: int) -> int:
    if slots > most_connections:
        raise InfermeterError(
            f"{asked_by.format(slots)} needs more sockets than the {most_connections} that can be opened "
            "here. Raise the hard limit on open files (ulimit -Hn), or spread the load with --workers or --ray."
        )
    return slots


def _schedule(
    spec: LoadOptions, seed: int, count: int | None, duration: float | None, drain: float | None, most_connections: int
) -> Schedule:
    if spec.rate:
        shape = gamma_shape(spec)
        due = arrival_times(spec.rate, shape, seed, count, duration)
        return Schedule(_capped(spec, due, most_connections), len(due), duration, drain)
    if spec.offline:
        slots = min(count or _DEFAULT_OFFLINE_REQUESTS, most_connections)
        return Schedule(Offline(slots), count, duration, drain)
    slots = spec.concurrency or 1
    slots = _within_sockets(min(slots, count or slots), "--concurrency {}", most_connections)
    return Schedule(Concurrency(slots), count, duration, drain)


def gamma_shape(spec: LoadOptions) -> float | None:
    if spec.arrivals == "constant":
        return None
    return spec.burstiness or (_DEFAULT_BURSTINESS if spec.arrivals == "gamma" else 1.0)


def arrival_times(
    rate: float, shape: float | None, seed: int, count: int | None, duration_s: float | None
) -> NDArray[np.int64]:
    """Due times from 0, with gamma gaps of that shape (1 is Poisson, None is constant).

    The gaps are scaled so that the run as a whole offers exactly the rate. For Poisson arrivals this
    is the same process, given its number of arrivals; it removes one source of run-to-run noise.
    """
    in_duration = np.inf if duration_s is None else max(1.0, np.ceil(rate * duration_s - 1e-9))
    if (wanted := min(count or np.inf, in_duration)) > _MOST_ARRIVALS or (wanted - 1) / rate > 4e7:
        raise InfermeterError(
            f"That schedule is too long: {wanted:,.0f} requests at {rate:g} a second. The most is {_MOST_ARRIVALS:,} "
            "requests, within about a year. Lower --rate, --duration or --requests."
        )
    n = int(wanted)
    if shape is None or n == 1:
        return np.round(np.arange(n) * (1e9 / rate)).astype(np.int64)
    # NumPy promises that this generator's streams never change.
    due = np.concatenate([[0.0], np.random.RandomState(seed).gamma(shape, size=n - 1)])
    due[1:] += np.finfo(float).tiny
    due.cumsum(out=due)
    due /= due[-1]
    due *= (n - 1) * 1e9 / rate
    return due.round(out=due).astype(np.int64)
