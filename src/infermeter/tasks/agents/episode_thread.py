"""One episode, as the host sees it."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from infermeter.errors import reason
from infermeter.redaction import Scrubber
from infermeter.tasks.agents.journal import Called, End, Ending, Entry, EpisodeGrade, ToolStep
from infermeter.tasks.agents.messages import HostSetup, Next, Replied
from infermeter.tasks.agents.protocols import PROTOCOLS
from infermeter.tasks.agents.suite import Case, Suite, World
from infermeter.tasks.agents.tool_executor import ToolExecutor, described
from infermeter.tasks.agents.tools import AskedCall
from infermeter.tasks.grading.replies import without_reasoning

_KEPT_CHARACTERS = 4000


@dataclass(frozen=True)
class HostContext:
    """What all episodes share, none of which they change."""

    suite: Suite
    setup: HostSetup
    scrub: Scrubber
    write: Callable[[Entry], None]
    tell: Callable[[Next], None]


class EpisodeThread:
    """Its world is made, used and checked on a thread of its own, so a slow tool holds up no other episode.

    The world is made while the first request is under way, and nobody waits for the check.
    """

    def __init__(self, context: HostContext, key: int, case: Case, on_closed: Callable[[], object]) -> None:
        self._context, self._key, self._case, self._on_closed = context, key, case, on_closed
        self._protocol = PROTOCOLS[context.setup.protocol]
        self._jobs: queue.SimpleQueue[Callable[[World, ToolExecutor], None] | None] = queue.SimpleQueue()
        self._calls: list[AskedCall] = []
        self._errors = 0
        self._lock, self._over, self._answered = threading.RLock(), False, False
        # The latest reply and when it came, and why the world cannot be used.
        self._request_id, self._replied_ns = "", 0
        self._broken: str | None = None
        self.thread = threading.Thread(target=self._live, daemon=True)

    def replied(self, reply: Replied) -> None:
        context, text = self._context, without_reasoning(reply.text).strip()
        calls = self._protocol.calls(text, reply.tool_calls, reply.turn) if reply.ok else []
        with self._lock:
            self._request_id, self._replied_ns = reply.request_id, time.monotonic_ns()
            if self._broken:
                self._end("broken")
            elif not reply.ok:
                self._end("request_failed")
            elif not (calls and context.suite.runs_tools):
                self._jobs.put(partial(self._check, reply, text, calls))
                self._end("answered")
            elif reply.turn + 1 >= context.setup.max_steps:
                self._end("step_limit")
            else:
                self._jobs.put(partial(self._use_tools, reply, text, calls, self._replied_ns))

    def time_up(self, request_id: str | None) -> None:
        with self._lock:
            in_tools = request_id == self._request_id
            self._request_id = request_id or ""
            self._end("time_limit", in_tools=in_tools)

    def abandon(self) -> bool:
        """The run has stopped. Returns whether a check may still be to come."""
        with self._lock:
            self._over = True
            self._jobs.put(None)
            return self._answered

    def _end(self, ending: Ending, *, in_tools: bool = False) -> None:
        with self._lock:
            if self._over:
                return
            self._over, self._answered = True, ending == "answered"
            if self._request_id:
                after_ns = time.monotonic_ns() - self._replied_ns if in_tools else 0
                self._context.write(End(self._request_id, ending, self._case.fewest_calls, after_ns))
            if ending == "broken":
                self._give_verdict(self._request_id, None, self._broken)
            self._context.tell(Next(self._key, []))
            self._jobs.put(None)

    def _live(self) -> None:
        setup, world = self._context.setup, None
        try:
            world = self._context.suite.open(self._case)
            executor = ToolExecutor(world, setup.latency_s, setup.failure_share)
            while job := self._jobs.get():
                job(world, executor)
        except (Exception, SystemExit) as error:
            self._break(f"the task's own code failed: {type(error).__name__}: {reason(error)}")
            while self._jobs.get():
                pass
        with contextlib.suppress(Exception):  # The outcome is settled by now.
            if world:
                world.close()
        self._on_closed()

    def _break(self, why: str) -> None:
        """If a reply is still awaited, the episode ends when that comes."""
        with self._lock:
            self._broken = why
            if self._answered:
                self._give_verdict(self._request_id, None, why)
            elif self._request_id:
                self._end("broken", in_tools=True)

    def _use_tools(
        self, reply: Replied, text: str, calls: Sequence[AskedCall], since_ns: int, world: World, executor: ToolExecutor
    ) -> None:
        setup = self._context.setup
        done = executor.run(calls, since_ns, f"{setup.seed} {reply.episode} {reply.turn}")
        self._record(reply.request_id, done)
        self._calls += [call for call, called in zip(calls, done, strict=True) if called.outcome in ("ok", "cached")]
        self._errors += sum(called.outcome in ("invalid", "refused") for called in done)
        if self._errors > setup.max_tool_errors:
            self._end("error_limit", in_tools=True)
        else:
            results = [self._context.scrub.from_speech(each.result) for each in done]
            said = self._protocol.repeated(reply.text, text)
            self._context.tell(Next(self._key, self._protocol.follow_up(said, calls, results)))

    def _check(
        self, reply: Replied, text: str, calls: Sequence[AskedCall], world: World, executor: ToolExecutor
    ) -> None:
        """`calls` are those of a task that runs no tools."""
        if calls:
            offered = {tool["function"]["name"] for tool in self._case.tools}
            done = [
                described(c, "ok" if c.name in offered and c.arguments is not None else "invalid", "") for c in calls
            ]
            self._record(reply.request_id, done)
        unfinished = reply.cut_off and not world.has_answer(text)
        fault = "it hit the token limit first" if unfinished else world.fault(text, [*self._calls, *calls])
        self._give_verdict(reply.request_id, fault is None, fault)

    def _give_verdict(self, request_id: str, passed: bool | None, note: str | None) -> None:
        self._context.write(EpisodeGrade(request_id, passed, self._kept(note or "") or None))

    def _record(self, request_id: str, done: Sequence[Called]) -> None:
        names_are_the_answer = not self._context.suite.runs_tools
        kept = [
            replace(
                each,
                name=self._kept(each.name) if each.outcome == "invalid" or names_are_the_answer else each.name,
                arguments=self._kept(each.arguments),
                result=self._kept(each.result),
            )
            for each in done
        ]
        self._context.write(ToolStep(request_id, kept))

    def _kept(self, text: str) -> str:
        if self._context.setup.hidden:
            return ""
        text = self._context.scrub.from_speech(text).encode(errors="replace").decode()
        return text if len(text) <= _KEPT_CHARACTERS else f"{text[:_KEPT_CHARACTERS]}[...]"
