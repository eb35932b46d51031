"""Starts episodes when their schedule says, on one event loop with its own connections."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from time import monotonic_ns
from typing import Protocol

from infermeter.load import stages
from infermeter.load.client import ClientSession, EpisodeClient, Recorder
from infermeter.load.phase import Phase, Share
from infermeter.load.ramp import Ramp, pause_to_spread_over
from infermeter.load.schedule import Arrivals, Concurrency, Driven, Offline
from infermeter.model.manifest import StopReason
from infermeter.model.records import NO_CALL, RequestRecord
from infermeter.spec.shapes import Stages
from infermeter.wire.endpoint import Endpoint
from infermeter.wire.pool import Pool
from infermeter.wire.reactor import make_reactor

_FILL_POOL_WITHIN_S = 2.0
# Until the first replies end, every arrival needs a new connection. With TLS, those due this soon get theirs ahead.
_HANDSHAKES_AHEAD_NS = 2_000_000_000
_PREPARE_ONE_NS = 200_000
_STARTS_PER_TURN, _SLOTS_PER_TURN = 8, 16
# A closed loop would otherwise spin through its requests while the server is down.
_LONGEST_PAUSE_S = 0.5
_GIVE_UP_AFTER_NS = 30_000_000_000


@dataclass(frozen=True)
class SendOptions:
    """How every worker of a run sends."""

    run_id: str
    timeout_s: float
    portable: bool
    retries: int


class Supervisor(Recorder, Protocol):
    # Once this is set no episode starts, and those under way may end.
    enough: bool

    def episode_ended(self) -> None: ...

    def stop(self, reason: StopReason) -> None: ...


class Driver:
    """The servers take episodes in turn, so a conversation stays with one. Make it on its loop."""

    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        options: SendOptions,
        supervisor: Supervisor,
        *,
        worker: int = 0,
        admit: Callable[[RequestRecord, int], bool] | None = None,
    ) -> None:
        self._endpoints, self._options, self._supervisor = endpoints, options, supervisor
        self._worker, self._admit = worker, admit
        self._think_s = 0.0
        # Episodes start this long before they are due, to encode their request and open a connection.
        slowest_s = max(endpoint.address.connect_s for endpoint in endpoints)
        self._connect_ns = int(min(2.0, 3 * slowest_s) * 1e9)
        self._lead_ns = max(100_000_000, self._connect_ns)
        self._reactor = make_reactor(portable=options.portable)
        self._pools = [Pool(endpoint.address, self._reactor) for endpoint in endpoints]

    @property
    def clock_steps(self) -> int:
        return self._reactor.clock.steps

    def close(self) -> None:
        for pool in self._pools:
            pool.close()
        self._reactor.close()

    async def prepare(self, phase: Phase, share: Share) -> int:
        """Open connections, and say how long before its start the phase must be begun."""
        if isinstance(load := phase.schedule.load, Arrivals):
            if any(endpoint.address.tls for endpoint in self._endpoints):
                early = min(int(load.due_ns.searchsorted(_HANDSHAKES_AHEAD_NS)), load.cap or len(load.due_ns))
                await self._fill(early * len(share.lanes) // share.period)
            return self._lead_ns
        shape = load.stages if isinstance(load, Concurrency) else None
        has_users = isinstance(load, Concurrency) and share.period > 1
        self._think_s = pause_to_spread_over(phase, share.period) if has_users else 0
        await self._fill(slots := int(shape[0].first) if shape else len(share.lanes))
        if isinstance(load, Driven) and load.ready:
            await load.ready()
            return 0
        return 10_000_000 + min(slots * _PREPARE_ONE_NS, 1_500_000_000)

    async def _fill(self, connections: int) -> None:
        each = -(-connections // len(self._pools))
        await asyncio.gather(*(pool.fill(each, _FILL_POOL_WITHIN_S) for pool in self._pools))

    async def run(self, phase: Phase, share: Share, start: int) -> None:
        """Until all its replies are in. `start` is the monotonic instant at which the phase starts."""
        schedule, load = phase.schedule, phase.schedule.load
        sessions = [self._session(phase, server, start) for server in range(len(self._pools))]
        positions, cut_off_s = share.positions(schedule.count), None
        if schedule.duration_s is not None and schedule.drain_s is not None:
            cut_off_s = (start - monotonic_ns()) / 1e9 + schedule.duration_s + schedule.drain_s
        try:
            async with asyncio.timeout(cut_off_s), asyncio.TaskGroup() as tasks:
                if isinstance(load, Arrivals) and load.cap:
                    await self._start_within_cap(phase, load, sessions, start, tasks)
                elif isinstance(load, Concurrency) and load.stages:
                    await self._follow_stages(phase, load.stages, sessions, start, stages.UserPool(positions), tasks)
                elif isinstance(load, Arrivals):
                    await self._start_on_time(phase, load, sessions, start, positions, tasks)
                elif isinstance(load, Driven):
                    async for position, due in load.starts(start):
                        tasks.create_task(self._run_episode(phase, sessions, position, due))
                else:
                    await self._start_users(phase, share, sessions, start, positions, tasks)
        except TimeoutError:
            pass

    def _session(self, phase: Phase, server: int, start: int) -> ClientSession:
        options = self._options
        labels = [options.run_id, f"resumed{phase.stretch}" if phase.stretch else "", "warmup" if phase.warmup else ""]
        return ClientSession(
            server,
            self._endpoints[server],
            self._pools[server],
            recorder=self._supervisor,
            id_prefix="".join(f"{label}-" for label in labels if label),
            warmup=phase.warmup,
            stretch=phase.stretch,
            worker=self._worker,
            timeout_s=options.timeout_s,
            retries=options.retries,
            lead_ns=self._lead_ns,
            zero_ns=start - phase.start_ns,
            admit=self._admit,
        )

    async def _start_on_time(
        self,
        phase: Phase,
        load: Arrivals,
        sessions: list[ClientSession],
        start: int,
        positions: Iterator[int],
        tasks: asyncio.TaskGroup,
    ) -> None:
        for started, position in enumerate(positions, 1):
            due = load.due_ns.item(position)
            wait_ns = start + due - self._lead_ns - monotonic_ns()
            if wait_ns > 0 or not started % _STARTS_PER_TURN:
                await asyncio.sleep(max(0, wait_ns) / 1e9)
            if self._supervisor.enough:
                return
            tasks.create_task(self._run_episode(phase, sessions, position, due))

    async def _start_within_cap(
        self, phase: Phase, load: Arrivals, sessions: list[ClientSession], start: int, tasks: asyncio.TaskGroup
    ) -> None:
        """In the order in which they are due."""
        free_since = asyncio.Queue[int]()
        for _ in range(load.cap or 0):
            free_since.put_nowait(0)

        async def run(position: int, due: int, waited: int) -> None:
            await self._run_episode(phase, sessions, position, due, cap_wait_ns=waited)
            free_since.put_nowait(monotonic_ns() - start)

        following = 0
        try:
            for following in range(len(load.due_ns)):
                due = load.due_ns.item(following)
                wait_ns = start + due - self._lead_ns - monotonic_ns()
                if wait_ns > 0 or not (following + 1) % _STARTS_PER_TURN:
                    await asyncio.sleep(max(0, wait_ns) / 1e9)
                waited = max(0, await free_since.get() - due)
                if self._supervisor.enough:
                    return
                tasks.create_task(run(following, due, waited))
        except asyncio.CancelledError:
            # Without their records, a run would leave out the very requests that waited longest.
            now = monotonic_ns() - start
            for late in range(following, int(load.due_ns.searchsorted(now))):
                self._record_unsent(phase, sessions, late, load.due_ns.item(late), now)
            raise

    def _record_unsent(self, phase: Phase, sessions: list[ClientSession], position: int, due: int, now: int) -> None:
        episode = phase.episodes[position]
        sample, session = phase.workload.sample(episode), sessions[episode % len(sessions)]
        record = RequestRecord(
            request_id=f"{session.id_prefix}{episode}-0", warmup=phase.warmup, episode=episode, sample=sample.position,
            group=sample.group, model=sample.request.model, server=session.server, stretch=phase.stretch,
            status="cancelled", due_ns=phase.start_ns + due, cap_wait_ns=now - due, ended_ns=phase.start_ns + now,
        )  # fmt: skip
        self._supervisor.ended(record)

    async def _follow_stages(
        self,
        phase: Phase,
        shape: Stages,
        sessions: list[ClientSession],
        start: int,
        pool: stages.UserPool,
        tasks: asyncio.TaskGroup,
    ) -> None:
        """Those who join at a step are spread over a reply, as at the start of a run, but within its first quarter."""
        for step in stages.steps(shape):
            if step.at_ns >= 1e9 * (phase.schedule.duration_s or math.inf):
                return
            while (wait_ns := start + step.at_ns - monotonic_ns()) > 0:
                await asyncio.sleep(min(_LONGEST_PAUSE_S, max(0.001, wait_ns / 1e9)))
                if self._supervisor.enough or pool.is_spent:
                    return
            pool.wanted, joining = step.users, step.users - pool.present
            briefly = replace(phase, schedule=replace(phase.schedule, duration_s=step.seconds / 3))
            ramp = Ramp(briefly, self._endpoints[0], joining, start + step.at_ns) if joining > 1 else None
            for user in range(joining):
                if ramp and user:
                    await ramp.until(user)
                # A little ahead, so that a connection can be opened in time.
                due = max(step.at_ns, monotonic_ns() - start) + self._connect_ns
                first_at = 0 if ramp and not user else None
                tasks.create_task(self._keep_slot_busy(phase, sessions, start, pool.join(), due, ramp, 0, first_at))
                if not (user + 1) % _SLOTS_PER_TURN:
                    await asyncio.sleep(0)

    async def _start_users(
        self,
        phase: Phase,
        share: Share,
        sessions: list[ClientSession],
        start: int,
        positions: Iterator[int],
        tasks: asyncio.TaskGroup,
    ) -> None:
        """Users with only one request each are a burst, and so are the slots of an offline run."""
        schedule = phase.schedule
        think_s = self._think_s if isinstance(schedule.load, Concurrency) else 0
        loops = isinstance(schedule.load, Concurrency) and (think_s or (schedule.count or math.inf) > share.period)
        is_spread = loops and share.period > 1 and not share.from_ns
        ramp = Ramp(phase, self._endpoints[0], share.period, start) if is_spread else None
        for user, lane in enumerate(share.lanes):
            due = share.from_ns
            if ramp and user:
                await ramp.until(lane)
                due = max(0, monotonic_ns() - start) + self._connect_ns
            # A user's cycle is a reply and a pause.
            pause_s = think_s * lane / share.period if ramp else 0
            ramp_share = lane / share.period if ramp and not user else None
            tasks.create_task(self._keep_slot_busy(phase, sessions, start, positions, due, ramp, pause_s, ramp_share))
            if not (user + 1) % _SLOTS_PER_TURN:
                await asyncio.sleep(0)

    async def _keep_slot_busy(
        self,
        phase: Phase,
        sessions: list[ClientSession],
        start: int,
        positions: Iterator[int],
        free_at: int,
        ramp: Ramp | None,
        pause_s: float,
        first_at: float | None,
    ) -> None:
        """Each worker's first user is its clock, and starts at once. `first_at` is where in a cycle it belongs."""
        duration_s, offline = phase.schedule.duration_s, isinstance(phase.schedule.load, Offline)
        last_connected, timing = free_at, None if first_at is None else ramp
        for position in positions:
            if pause_s:
                await asyncio.sleep(pause_s)
                free_at = monotonic_ns() - start
            if self._supervisor.enough or (duration_s is not None and free_at >= duration_s * 1e9):
                return
            client = await self._run_episode(phase, sessions, position, 0 if offline else free_at, timing)
            last = client.last
            if ramp:
                ramp.ended(last)
            free_at = last.ended_ns - phase.start_ns if last and last.ended_ns else monotonic_ns() - start
            free_at = max(free_at, client.busy_until_ns - phase.start_ns)
            if last is None or last.sent_ns is not None or last.error == NO_CALL:
                pause_s = (first_at or 0) * ((timing and timing.reply_s) or 0)
                last_connected, first_at = free_at, None
            elif free_at - last_connected < _GIVE_UP_AFTER_NS:
                pause_s = min(_LONGEST_PAUSE_S, 2 * pause_s + 0.01)
            elif last.error != "client_limit":
                self._supervisor.stop("server_gone")

    async def _run_episode(
        self,
        phase: Phase,
        sessions: list[ClientSession],
        position: int,
        due_ns: int,
        timing: Ramp | None = None,
        *,
        cap_wait_ns: int | None = None,
    ) -> EpisodeClient:
        """`position` and `due_ns` count from the start of the phase."""
        episode = phase.episodes[position]
        sample = phase.workload.sample(episode)
        client = EpisodeClient(sessions[episode % len(sessions)], episode, sample, phase.start_ns + due_ns)
        client.cap_wait_ns = cap_wait_ns
        if timing:
            timing.first_user = client
        await phase.workload.episode(sample, client)
        self._supervisor.episode_ended()
        return client
