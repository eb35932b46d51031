"""Sends recorded sessions as load: streamed, with their pauses, their branches and the lengths of their replies."""

import asyncio
import hashlib
from collections.abc import Sequence

import msgspec

from infermeter.agents.calls import Call, conversation
from infermeter.agents.sessions import RecordedSession, ReplayStep
from infermeter.agents.upstream import CacheBuster, Upstream, as_request
from infermeter.load.branch import Branch, Trunk
from infermeter.load.recording import prompt_characters
from infermeter.model.episode import Client, Request, Sample
from infermeter.model.finding import counted
from infermeter.model.manifest import Details, WorkloadInfo
from infermeter.model.records import REPLAYED
from infermeter.spec.parts import TrafficOptions
from infermeter.wire.discovery import Server
from infermeter.workloads import generated
from infermeter.workloads.base import Workloads
from infermeter.workloads.caching import FirstRequests

_PROMPT = "-"


def workloads(
    spec: TrafficOptions, salt: int, sessions: Sequence[RecordedSession], source: str, sha256: str
) -> Workloads:
    calls = sum(step.output_tokens is not None for session in sessions for step in session.steps)
    info = WorkloadInfo(
        kind="replay",
        description=f"replay of {counted(len(sessions), 'episode')} with {counted(calls, 'call')}, from {source}",
        rows=len(sessions),
        sha256=sha256,
        fixed_output=True,
        expects_cache=True,
    ).note(Details(unit="task"))
    replay = Replay(spec, salt, sessions)
    # Copies part by themselves, so only the run as a whole needs a fresh start.
    return Workloads(
        replay, generated.warmup_of(spec, salt, 256), info, {"calls"},
        pass_of=lambda _: 0, first_requests=replay.first_requests.in_order,
    )  # fmt: skip


class Replay:
    def __init__(self, spec: TrafficOptions, salt: int, sessions: Sequence[RecordedSession]) -> None:
        self._spec, self._salt, self._sessions = spec, salt, sessions
        self._slower = 1 / (spec.trace_speed or 1)
        self.first_requests = FirstRequests()

    def connect(self, spec: TrafficOptions, servers: list[Server]) -> None:
        self._upstreams = [Upstream(spec, server) for server in servers]

    def sample(self, index: int) -> Sample:
        position = index % len(self._sessions)
        mark = hashlib.blake2b(f"{self._salt} {index}".encode(), digest_size=4).hexdigest()
        words = "" if self._spec.vary_starts is False else f"[{mark}] "
        return Sample(position, Request(_PROMPT), self._sessions[position].group, words)

    async def episode(self, sample: Sample, client: Client) -> None:
        session, trunk = self._sessions[sample.position], Trunk(client)
        call_of, fresh = session.copy(sample.script), CacheBuster.of(sample, _PROMPT)
        upstream, start_ns = self._upstreams[trunk.session.server], trunk.due_ns + (trunk.client.cap_wait_ns or 0)
        count, turns = sum(step.output_tokens is not None for step in session.steps), dict[int | None, int]()
        ends: list[asyncio.Task[int]] = []

        async def take(number: int, step: ReplayStep) -> int:
            """Gives when it ended."""
            due_ns = max([await ends[other] for other in step.wait.after], default=start_ns)
            due_ns += round(step.wait.pause_s * self._slower * 1e9)
            if step.output_tokens is None:
                return due_ns
            await trunk.until(due_ns, to_prepare=True)
            call = self._as_sent(call_of(number), step.output_tokens, upstream, fresh)
            request = msgspec.structs.replace(as_request(call, conversation(call)), input_tokens=step.input_tokens)
            last = {"ending": REPLAYED, "after_ns": tail_ns} if trunk.turns == count - 1 else {}
            branch = Branch(
                trunk, due_ns, upstream.endpoint(call), None, api=call.api, follows=turns.get(step.follows), **last
            )
            turns[number] = branch.turn
            if not branch.turn:
                opening = Sample(sample.position, request)
                self.first_requests.add(trunk.episode, opening, prompt_characters(request) or 0)
            return (await branch.send(request)).ended_ns or trunk.now_ns

        tail_ns = round(session.tail_s * self._slower * 1e9)
        async with asyncio.TaskGroup() as tasks:
            ends.extend(tasks.create_task(take(number, step)) for number, step in enumerate(session.steps))
        await trunk.until(max(end.result() for end in ends) + tail_ns)
        client.worked()

    def _as_sent(self, call: Call, length: int, upstream: Upstream, fresh: CacheBuster) -> Call:
        if call.api == "embeddings":
            return call
        asked = upstream.with_length(call, length, stream=self._spec.stream, ignore_eos=self._spec.ignore_eos)
        return upstream.overridden(asked, upstream.server.info.model, fresh)
