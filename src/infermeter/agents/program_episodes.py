"""The episodes of `--agent`. Each is a process in a fresh folder, behind a proxy of its own."""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple

from infermeter.agents import environment, program
from infermeter.agents.calls import Call, CallMessage
from infermeter.agents.forwarding import Forwarder, Routing
from infermeter.agents.histories import Histories
from infermeter.agents.program import Program, ProgramEnd
from infermeter.agents.proxy import RecordingProxy, listening
from infermeter.agents.upstream import CacheBuster
from infermeter.errors import InfermeterError, reason
from infermeter.load.branch import Branch, Trunk
from infermeter.load.local import MOST_CONNECTIONS
from infermeter.model.episode import Client, Sample
from infermeter.model.records import NO_CALL
from infermeter.spec.parts import GradedOptions
from infermeter.store.lines import LineWriter
from infermeter.tasks.agents import journal, scoring
from infermeter.wire.discovery import Server

# Linux takes 128 KiB in one variable.
_LONGEST_VARIABLE = 120_000
_KEPT_OUTPUT = 4000
# If the first so many episodes end with no call, the agent is talking to someone else, or to nobody.
_SILENT_EPISODES = 5
# As Python, pytest and the shell say it.
_NO_SCRIPT = re.compile(r"can't open file|No module named|file or directory not found|sh: (\d+: )?[Cc]an(no|')t open")


class AgentInput(NamedTuple):
    prompt: str
    # As JSON.
    row: str


class ProgramEpisodes:
    """`keep` is given each answer that must stay out of the folder."""

    _journal: LineWriter

    def __init__(
        self,
        spec: GradedOptions,
        samples: Sequence[Sample],
        forwarder: Forwarder,
        keep: Callable[[str, str], None] | None,
        *,
        is_private: bool,
    ) -> None:
        self._spec, self._samples, self._forwarder, self._keep = spec, samples, forwarder, keep
        self._is_private, self._timeout_s = is_private, spec.episode_timeout or 0
        self._agent = program.checked(str(spec.agent), "--agent", may_be_function=True)
        self._check = program.checked(spec.check, "--check") if spec.check else None
        self._running: set[Program] = set()
        self._checks: dict[Future[None], Program] = {}
        self._started = self._silent = self.most_at_once = 0
        self._silence: str | None = None
        self.failure: str | None = None

    def connect(self, spec: GradedOptions, servers: list[Server]) -> None:
        self._forwarder.connect(spec, servers)
        self._variables = environment.inherited(self._forwarder)
        # So that `python -m` finds the user's modules from the episode's folder.
        paths = [str(Path(path).absolute()) for path in self._variables.get("PYTHONPATH", "").split(os.pathsep) if path]
        self._variables["PYTHONPATH"] = os.pathsep.join([*paths, str(Path.cwd())])

    def sample(self, index: int) -> Sample:
        return self._samples[index % len(self._samples)]

    @contextlib.contextmanager
    def running(self, writer: LineWriter, interrupted: Callable[[], bool]) -> Iterator[None]:
        """Checks go on beside the load, and are awaited after it."""
        self._journal = writer
        with contextlib.ExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="infermeter-episodes-", ignore_cleanup_errors=True)
            self._root = Path(stack.enter_context(folder))
            self._background = stack.enter_context(
                ThreadPoolExecutor(max(self._spec.concurrency or 16, os.cpu_count() or 1))
            )
            self._threads = stack.enter_context(ThreadPoolExecutor(MOST_CONNECTIONS))
            try:
                yield
                while self._checks and not interrupted():
                    wait(list(self._checks), timeout=0.1)
            finally:
                for future, check in list(self._checks.items()):
                    future.cancel()
                    check.stop()
        if not self._forwarder.models:
            self.failure = self.failure or self._silence

    def note(self, entry: journal.Entry) -> None:
        try:
            self._journal.write(entry)
        except OSError as error:
            self.failure = f"Cannot write episodes.jsonl: {reason(error)}."

    async def episode(self, sample: Sample, client: Client) -> None:
        try:
            await self._episode(sample, Trunk(client))
        except* InfermeterError as errors:
            self.failure = str(errors.exceptions[0])
        if self.failure:
            await asyncio.Future()  # Until the run is stopped.

    async def _episode(self, sample: Sample, trunk: Trunk) -> None:
        task, histories, number = sample.script, Histories(), self._started
        fresh, self._started = CacheBuster.of(sample, task.prompt), number + 1

        async def route(call: Call, said: list[CallMessage]) -> Routing:
            return Routing(trunk, fresh, histories, histories.link(call, said))

        folder, variables = await asyncio.wrap_future(self._threads.submit(self._lay_out, number, task))
        async with listening(partial(self._forwarder.handle, router=route, server=trunk.session.server)) as proxy:
            words = [word.replace("{url}", proxy.url) for word in self._agent]
            agent = Program(words, folder, variables | environment.pointing_at(proxy))
            await trunk.until(trunk.due_ns + (trunk.client.cap_wait_ns or 0))
            self._running.add(agent)
            self.most_at_once = max(self.most_at_once, len(self._running))
            try:
                ended = await asyncio.wrap_future(self._threads.submit(agent.run, task.prompt, self._timeout_s))
            finally:
                self._running.discard(agent)
                agent.stop()
        end = self._end(trunk, ended, proxy, is_early=number < _SILENT_EPISODES)
        trunk.client.worked()
        if self._check and end.ending == "answered":
            check = Program(self._check, folder, variables, urgent=False)
            self._checks[future := self._background.submit(self._judge, check, folder, end.request_id, ended)] = check
            future.add_done_callback(self._checks.pop)
        else:
            self._background.submit(shutil.rmtree, folder.parent, ignore_errors=True)

    def _lay_out(self, number: int, task: AgentInput) -> tuple[Path, dict[str, str]]:
        folder, file = self._root / str(number) / "work", self._root / str(number) / "task.json"
        try:
            folder.mkdir(parents=True)
            file.write_bytes(row := task.row.encode())
        except OSError as error:
            raise InfermeterError(f"Cannot make a folder for an episode: {reason(error)}.") from None
        of_task = {
            "INFERMETER_TASK": task.row if len(row) <= _LONGEST_VARIABLE else "",
            "INFERMETER_TASK_FILE": str(file),
        }
        return folder, self._variables | of_task | {"PWD": str(folder)}

    def _end(self, trunk: Trunk, ended: ProgramEnd, proxy: RecordingProxy, *, is_early: bool) -> journal.End:
        at_ns, has_called = ended.at_ns - trunk.session.zero_ns, trunk.client.last is not None
        ending, cause = _ending(ended, has_called=has_called)
        lines = self._forwarder.scrubbed(ended.last_errors)
        if not has_called:
            hint = "" if ending != "no_call" and not proxy.refusal else environment.likely_cause(proxy, self._forwarder)
            Branch(trunk, at_ns).never_sent(NO_CALL, cause if ending == "no_call" else f"{cause}, before any call")
            self._silence = f"The agent made no call through the proxy{'' if ending == 'no_call' else f': {cause}'}. "
            self._silence = f"{self._silence}{hint}".strip() + f"\nIts last error lines:\n{lines}" * bool(lines)
            self._silent += is_early
            if self._silent == _SILENT_EPISODES and not self._forwarder.models:
                self.failure = self._silence
        last = trunk.client.last
        assert last and last.ended_ns is not None
        answer = self._forwarder.scrubbed(ended.output if ending == "answered" else ended.output[-_KEPT_OUTPUT:])
        if self._keep:
            self._keep(last.request_id, answer)
        is_graded = self._spec.graded and not self._check
        end = journal.End(
            last.request_id,
            ending,
            after_ns=max(0, at_ns - last.ended_ns),
            answer="" if self._spec.hidden else answer if is_graded else answer[-_KEPT_OUTPUT:],
            why=f"{cause}:\n{lines}" if cause and lines and not self._is_private else cause,
        )
        self.note(end)
        return end

    def _judge(self, check: Program, folder: Path, request_id: str, agent: ProgramEnd) -> None:
        try:
            ended = check.run(agent.output, self._timeout_s)
        except InfermeterError as error:
            self.note(journal.EpisodeGrade(request_id, None, str(error)))
            return
        finally:
            shutil.rmtree(folder.parent, ignore_errors=True)
        cuts = {"time_limit": "the check ran past --episode-timeout", "flooded": "the check flooded its output"}
        said = "" if self._is_private else program.last_lines(f"{ended.output}\n{ended.last_errors}")
        why = cuts.get(ended.cut or "", f"the check ended with {ended.how}") + f":\n{said}" * bool(said)
        if ended.cut != "stopped":
            passed = not (ended.status or ended.cut)
            note = None if passed else self._forwarder.scrubbed(why)
            is_odd = bool(ended.cut or ended.status in (126, 127) or _NO_SCRIPT.search(ended.last_errors))
            self.note(journal.EpisodeGrade(request_id, passed, note, is_odd and not passed))


def _ending(ended: ProgramEnd, *, has_called: bool) -> tuple[journal.Ending, str]:
    if ended.cut == "time_limit":
        return "time_limit", scoring.LIMITS["time_limit"]
    if ended.cut == "flooded":
        return "flooded", f"it flooded its output, of which {program.MOST_OUTPUT_BYTES >> 20} MiB are taken"
    if ended.status:
        return "crashed", f"it ended with {ended.how}"
    return ("answered", "") if has_called else ("no_call", "it made no call through the proxy")
