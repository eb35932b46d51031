"""Which of a run's requests to time again, and where in each the text begins that the run had not sent before."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import msgspec
import numpy as np

from infermeter.agents.calls import Call, slots, with_words
from infermeter.agents.forwarding import Forwarder
from infermeter.load.tally import Waited
from infermeter.model.cache_check import ENOUGH
from infermeter.model.episode import Request
from infermeter.runner.preparation import Prepared
from infermeter.workloads import caching

# So many are the first, which met no load yet, and as many are spread over the rest.
_FIRST = 4
_MOST_BYTES = 64 << 20
# In about the order in which a model reads them.
_READ = ("tools", "system", "instructions", "messages", "input", "prompt")
# How much shared text may follow the mark, so that it can stand at the start of a line or the end of a text.
_SLACK = 200


@runtime_checkable
class OfProgram(Protocol):
    """A run whose calls the user's program made."""

    forwarder: Forwarder


class SentPrompt(NamedTuple):
    waited: Waited
    call: Call
    # What the call stands for, unless a program made it.
    request: Request | None
    # Where its new text begins, and about how many bytes that has.
    slot: int
    offset: int
    size: int
    picked: bool = False

    def marked(self, mark: str) -> Call:
        return with_words(self.call, caching.opening(mark), self.slot, self.offset)


def choose(ready: Prepared, waits: Sequence[Waited]) -> list[list[SentPrompt]]:
    """For each server that had enough of them."""
    prompts = [] if "recording" in ready.data.forms else list(_with_new_text(_sent(ready, waits)))
    by_server = ([each for each in prompts if each.waited.server == server] for server in range(len(ready.servers)))
    return [_telling(of_server) for of_server in by_server if len(of_server) >= ENOUGH]


def _telling(prompts: Sequence[SentPrompt]) -> list[SentPrompt]:
    """Of those with much new text, the longest first."""
    least = sorted(prompt.size for prompt in prompts)[-ENOUGH] / 4
    long = [prompt for prompt in prompts if prompt.size >= least]
    # Those that were sent before any was answered reached the server in no set order.
    answered_s = min(prompt.waited.sent_s + prompt.waited.wait_s for prompt in prompts)
    burst = sorted((each for each in long if each.waited.sent_s < answered_s), key=lambda each: each.waited.wait_s)
    first = burst[:_FIRST] if len(burst) > _FIRST else long[:_FIRST]
    rest = [prompt for prompt in long if prompt not in first]
    spread = {*np.linspace(0, len(rest) - 1, _FIRST).round()}
    chosen = [prompt._replace(picked=len(burst) > 2 * _FIRST) for prompt in first]
    chosen += [prompt for index, prompt in enumerate(rest) if index in spread]
    return sorted(chosen, key=lambda prompt: -prompt.size)


def _sent(ready: Prepared, waits: Sequence[Waited]) -> Iterator[tuple[Waited | None, Call, Request | None]]:
    """In the run's order. Those whose waits were not kept still show what later prompts share."""
    if isinstance(ready.graded, OfProgram):
        by_id = {waited.request_id: waited for waited in waits}
        yield from ((by_id.get(name), call, None) for name, call in ready.graded.forwarder.early_calls.items())
        return
    by_episode: dict[int, list[Waited]] = {}
    for waited in waits:
        by_episode.setdefault(waited.episode, []).append(waited)
    episodes = 1 + max(by_episode)
    for episode, sample in enumerate(itertools.islice(ready.data.sent(episodes), episodes)):
        turns = by_episode.get(episode, [])
        first = next((waited for waited in turns if not waited.turn and waited.sample == sample.position), None)
        yield first, _as_call(sample.request), sample.request
        for waited in turns:
            if request := ready.data.later_requests.get(waited.request_id):
                yield waited, _as_call(request), request


def _as_call(request: Request) -> Call:
    if isinstance(request.prompt, str):
        return Call("completions", {"prompt": request.prompt})
    if isinstance(request.prompt[0], int):
        return Call("completions", {"prompt": list(request.prompt)})
    # Where an image comes first, a space before it takes the mark.
    first = next(slots(call := _chat(request)), None)
    starts_with_text = first and first.path[1:] in ((0, "content"), (0, "content", 0, "text"))
    return call if starts_with_text else _chat(caching.opened_with(" ", request))


def _chat(request: Request) -> Call:
    return Call("chat", {"tools": (request.fields or {}).get("tools"), "messages": list(request.prompt)})


def _with_new_text(sent: Iterable[tuple[Waited | None, Call, Request | None]]) -> Iterator[SentPrompt]:
    earlier, held, replied = list[bytes](), 0, dict[int, int]()
    for waited, call, request in sent:
        whole = msgspec.json.encode([call.body.get(name) for name in _READ])
        index = bisect.bisect(earlier, whole)
        shared = max((caching.in_common(whole, other) for other in earlier[max(0, index - 1) : index + 1]), default=0)
        if waited and shared < len(whole) and (start := _start(call, whole, shared, replied.get(waited.episode))):
            yield SentPrompt(waited, call, request, *start)
        if waited:
            replied[waited.episode] = waited.output_bytes
        earlier.insert(index, whole)
        if (held := held + len(whole)) > _MOST_BYTES:
            return


def _start(call: Call, whole: bytes, shared: int, replied: int | None) -> tuple[int, int, int] | None:
    """`replied` is the size of the episode's last reply. The server wrote it, so only what follows counts as new."""
    texts, spans, end = [slot.text for slot in slots(call)], [], len(msgspec.json.encode(call.body.get("tools")))
    if not texts:
        return 0, 0, len(whole)  # Token ids.
    for written in map(msgspec.json.encode, texts):
        start = whole.find(written, end)
        spans.append((start, end := start + len(written)))
    if replied is not None:
        goes_on = shared > spans[-1][0] + 1
        shared = min(shared + replied, spans[-1][1]) if goes_on else spans[-1][0]
    number = max(0, bisect.bisect(spans, shared, key=lambda span: span[0]) - 1)
    if shared > spans[number][1] + _SLACK:  # It parts from the others within something that is no text.
        return (number + 1, 0, len(whole) - spans[number + 1][0]) if number + 1 < len(spans) else None
    text, into = texts[number], shared - spans[number][0]
    offset = bisect.bisect(range(len(text)), into, key=lambda size: len(msgspec.json.encode(text[:size])))
    line = text.rfind("\n", 0, offset) + 1
    return number, line if offset - line < _SLACK else offset, len(whole) - shared
