"""`infermeter record`: one program behind the proxy, whose calls are grouped into episodes as they come."""

import asyncio
import contextlib
import shlex
import shutil
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from infermeter import children, redaction
from infermeter.agents import environment, joining
from infermeter.agents.calls import Call, CallMessage
from infermeter.agents.forwarding import Forwarder, Routing
from infermeter.agents.histories import Histories
from infermeter.agents.proxy import listening
from infermeter.agents.upstream import CacheBuster
from infermeter.agents.usage import ProcessorUsage
from infermeter.errors import InfermeterError, reason
from infermeter.load.branch import Trunk
from infermeter.load.client import Recorder
from infermeter.load.schedule import Driven, Schedule
from infermeter.model.episode import Client, Request, Sample
from infermeter.model.manifest import Details, Manifest, WorkloadInfo
from infermeter.render.setup import written_flags
from infermeter.spec import Spec
from infermeter.spec.options import without_secrets
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import journal
from infermeter.tasks.secrecy import Withholding
from infermeter.wire.discovery import Server
from infermeter.workloads.base import Workloads

# As harnesses and agents name a session, the likeliest first.
_SESSION_HEADERS = (
    "X-Session-Id", "X-Claude-Code-Session-Id", "Session-Id", "Session_Id", "X-Session-Affinity", "X-Dynamo-Session-Id",
)  # fmt: skip
_GRACE_S = 10
# So many are always ready, so that no call waits for the scheduler.
_SPARE_EPISODES = 8
_PROMPT = "-"


@dataclass
class _HarnessEpisode:
    # Its trunk, once the scheduler has started it.
    begun: asyncio.Future[tuple[Trunk, CacheBuster]]
    histories: Histories = field(default_factory=Histories)


class HarnessRun:
    """Both the run and its workload."""

    def __init__(
        self, spec: Spec, command: Sequence[str], outcomes: Sequence[str], score: str | None, *, stdout: int | None
    ) -> None:
        """`stdout` is the descriptor for the program's output, if not ours."""
        if not shutil.which(command[0]):
            raise InfermeterError(f"Cannot run '{command[0]}': it is not an executable file, nor on the PATH.")
        self._spec, self._command, self._stdout = spec, command, stdout
        self._outcomes, self._score = outcomes, score
        shown, secrets = redaction.redact_command(command)
        self.forwarder, self._unnamed = Forwarder(spec, secrets), Histories()
        self._episodes: list[_HarnessEpisode] = []
        self._used_episodes = 0
        self._sessions: dict[str, int] = {}
        self._failure: str | None = None
        self._status: int | None = None
        self._longest_pause_ns = 0
        # Why the outcomes could not be joined. The run stands without them.
        self.unjoined: InfermeterError | None = None
        flags = written_flags(without_secrets(spec.stored()) | {"task": None})
        flags += [word for path in outcomes for word in ("--outcomes", path)]
        flags += ["--outcome-score", score] if score else []
        again = shlex.join(["infermeter", "record", *flags, "--", *shown])
        info = WorkloadInfo(
            kind="recording",
            description=f"calls of {shlex.join([Path(shown[0]).name, *shown[1:]])[:80]}",
            expects_cache=True,
            private=bool(spec.hidden),
            driven_by="harness",
        ).note(Details(unit="task", command=again, hidden=bool(spec.hidden)))
        self.workloads = Workloads(
            self, None, info, {"calls", "own_models"}, {"model": spec.model, "task": None},
            pass_of=lambda _: 0, first_requests=self.forwarder.first_requests.in_order,
        )  # fmt: skip
        self.schedule = Schedule(Driven(self._starts, 1, self._first_call), None)

    def connect(self, spec: Spec, servers: list[Server]) -> None:
        self.forwarder.connect(spec, servers)

    def sample(self, index: int) -> Sample:
        return Sample(index, Request(_PROMPT))

    async def _first_call(self) -> None:
        """Starts the program. Its own start-up is no part of the run."""
        self._arrivals, self._has_called = asyncio.Queue[int | None](), asyncio.Event()
        self._add_spares()
        self._serving = asyncio.create_task(self._run_program())
        try:
            await self._has_called.wait()
        except asyncio.CancelledError:
            self._serving.cancel()
            await asyncio.wait([self._serving])
            raise

    async def _run_program(self) -> None:
        try:
            await self._serve()
        except* InfermeterError as errors:
            self._failure = str(errors.exceptions[0])
        finally:
            self._arrivals.put_nowait(None)
            self._has_called.set()

    async def episode(self, sample: Sample, client: Client) -> None:
        """It only lends its client, since nothing tells when its last call has come. The first awaits the program."""
        self._episodes[sample.position].begun.set_result((Trunk(client), CacheBuster.of(sample, _PROMPT)))
        if sample.position == 0:
            await self._serving

    async def _starts(self, zero_ns: int) -> AsyncIterator[tuple[int, int]]:
        while (episode := await self._arrivals.get()) is not None:
            yield episode, 0

    def _add_spares(self) -> None:
        for episode in range(len(self._episodes), self._used_episodes + _SPARE_EPISODES):
            self._arrivals.put_nowait(episode)
            self._episodes.append(_HarnessEpisode(asyncio.get_running_loop().create_future()))

    async def _serve(self) -> None:
        async with listening(partial(self.forwarder.handle, router=self._route)) as proxy:
            words = [word.replace("{url}", proxy.url) for word in self._command]
            variables = environment.inherited(self.forwarder) | environment.pointing_at(proxy)
            tree = children.tree(words, words[0], grace_s=_GRACE_S, stdin=None, stdout=self._stdout, env=variables)
            self._status = await asyncio.wrap_future(self._waiting.submit(self._program.enter_context(tree).wait))
        if not self.forwarder.models:
            cause = f"It ended with exit status {self._status}." if self._status and not proxy.refusal else None
            cause = cause or environment.likely_cause(proxy, self.forwarder)
            self._failure = f"The program made no call through the proxy. {cause}"

    async def _route(self, call: Call, said: list[CallMessage]) -> Routing:
        self._has_called.set()
        session = next(filter(None, map(call.headers.get, _SESSION_HEADERS)), None)
        if session:
            if session not in self._sessions:
                self._sessions[session] = self._next()
            number = self._sessions[session]
            seen = (histories := self._episodes[number].histories).link(call, said)
        else:
            seen = (histories := self._unnamed).link(call, said)
            number = seen.episode = self._next() if not seen.kin or seen.kin.episode is None else seen.kin.episode
        trunk, fresh = await asyncio.shield(self._episodes[number].begun)
        if not trunk.turns:
            trunk.due_ns = trunk.now_ns
        elif (last := trunk.client.last) and last.ended_ns is not None:
            self._longest_pause_ns = max(self._longest_pause_ns, trunk.now_ns - last.ended_ns)
        return Routing(trunk, fresh, histories, seen, session)

    def _next(self) -> int:
        if self._used_episodes == len(self._episodes):
            self._add_spares()
        self._used_episodes += 1
        asyncio.get_running_loop().call_soon(self._add_spares)  # Once the call is on its way.
        return self._used_episodes - 1

    def recorder(self, log: Recorder) -> Recorder:
        return Withholding(log, replies_too=True) if self._spec.hidden else log

    @contextlib.contextmanager
    def tools_running(self, folder: RunFolder, interrupted: Callable[[], bool]) -> Iterator[None]:
        log, usage = self.forwarder.open_log(folder, keeps_prompts=not self._spec.hidden), ProcessorUsage()
        with log.writing(), ThreadPoolExecutor(1) as self._waiting, contextlib.ExitStack() as self._program:
            yield
            stopped_ns = time.monotonic_ns()
        entries: list[journal.Entry] = [usage.so_far(self.forwarder.upstreams, None, self._status)]
        for episode in self._episodes:
            if not (episode.begun.done() and (last := (trunk := episode.begun.result()[0]).client.last)):
                continue
            # Of a program that was stopped, an episode had ended only if it was silent for longer than any paused.
            silent_ns = stopped_ns - trunk.session.zero_ns - (last.ended_ns or 0)
            is_over = (self._status is not None and self._status >= 0) or silent_ns > 2 * self._longest_pause_ns + 10**9
            if is_over and (last.status != "cancelled" or last.error):
                entries.append(journal.End(last.request_id, "answered" if last.status == "ok" else "last_failed"))
        try:
            journal.append(folder, joining.HARNESS, entries)
        except OSError as error:
            self._failure = f"Cannot write episodes.jsonl: {reason(error)}."

    def tools_failure(self) -> str | None:
        return self._failure or self.forwarder.log.failure

    def last_requests(self, folder: RunFolder) -> set[str]:
        return set(journal.read(folder).ends)

    def grade(self, folder: RunFolder, manifest: Manifest, say: Callable[[str], None]) -> None:
        if len(self._sessions) < self._used_episodes:
            manifest.workload.note(Details(inferred_episodes=self._used_episodes - len(self._sessions)))
            folder.write_manifest(manifest)
        self.forwarder.name_model(folder, manifest)
        if self._outcomes and self.forwarder.models and self._status is not None:
            try:
                joining.join(folder, manifest, self._outcomes, self._score, {})
            except InfermeterError as error:
                self.unjoined = error
