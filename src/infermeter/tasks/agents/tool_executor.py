"""Runs one episode's calls in its world, with the latency and the failures that the user asked for."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random

from infermeter.errors import did_you_mean, reason
from infermeter.tasks.agents.journal import Called, CallOutcome
from infermeter.tasks.agents.suite import World
from infermeter.tasks.agents.tools import AskedCall, InvalidCall, Refused, Tool

_MOST_AT_ONCE = 16
_QUOTED_CHARACTERS = 200
_UNAVAILABLE = "Error: the service is unavailable for the moment, and nothing was done. Try again."


class ToolExecutor:
    def __init__(self, world: World, latency_s: tuple[float, float], failure_share: float) -> None:
        self._world, self._latency_s, self._failure_share = world, latency_s, failure_share
        # Results of tools that only read, until another tool has run.
        self._cache: dict[str, str] = {}
        self._seen: set[tuple[str, str]] = set()

    def run(self, calls: Sequence[AskedCall], since_ns: int, seed: str) -> list[Called]:
        """Side by side if all of them only read, and otherwise in their order."""
        randoms = [Random(f"{seed} {index}") for index in range(len(calls))]
        tools = [self._world.tools.get(call.name) for call in calls]
        together = len(calls) > 1 and all(tool.reads_only for tool in tools if tool)
        with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
            each = pool.map if together else map
            done = list(each(lambda call, random: self._timed(call, random, since_ns), calls, randoms))
        for call, called in zip(calls, done, strict=True):
            if called.outcome in ("ok", "cached"):
                called.useful = self._world.is_useful(call, called.result)
                called.redundant = (_identity(call), called.result) in self._seen
                self._seen.add((_identity(call), called.result))
        return done

    def _timed(self, call: AskedCall, random: Random, since_ns: int) -> Called:
        start_ns = time.monotonic_ns()
        outcome, result = self._outcome(call, random)
        return described(call, outcome, result, start_ns - since_ns, time.monotonic_ns() - start_ns)

    def _outcome(self, call: AskedCall, random: Random) -> tuple[CallOutcome, str]:
        try:
            tool = self._tool_for(call)
            if (cached := self._cache.get(_identity(call))) is not None:
                return "cached", cached
            time.sleep(random.uniform(*self._latency_s))
            checked = tool.check(call.arguments or {})  # First, so that no injected failure hides a bad call.
            if random.random() < self._failure_share:
                return "injected", _UNAVAILABLE
            if not tool.reads_only:
                self._cache.clear()
            result = tool.act(checked)
        except InvalidCall as error:
            return "invalid", f"Error: {error}"
        except Refused as error:
            return "refused", f"Error: {error}"
        except (Exception, SystemExit) as error:
            return "refused", f"Error: {type(error).__name__}: {reason(error)}"
        if tool.reads_only:
            self._cache[_identity(call)] = result
        return "ok", result

    def _tool_for(self, call: AskedCall) -> Tool:
        tools, quoted = self._world.tools, call.written[:_QUOTED_CHARACTERS]
        if not call.name:
            raise InvalidCall(f'a call must be JSON with a "name" and "arguments", not: {quoted}')
        if call.name not in tools:
            name = call.name[:_QUOTED_CHARACTERS]
            raise InvalidCall(f"there is no tool '{name}'.{did_you_mean(name, tools)} Tools: {', '.join(tools)}.")
        if call.arguments is None:
            raise InvalidCall(f"the arguments must be a JSON object, not: {quoted}")
        return tools[call.name]


def described(call: AskedCall, outcome: CallOutcome, result: str, start_ns: int = 0, took_ns: int = 0) -> Called:
    returned = result.encode(errors="replace")
    return Called(
        name=call.name,
        arguments=call.written,
        result=returned.decode(),
        outcome=outcome,
        start_ns=start_ns,
        took_ns=took_ns,
        bytes_sent=len(call.written.encode()),
        bytes_returned=len(returned),
    )


def _identity(call: AskedCall) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True)
