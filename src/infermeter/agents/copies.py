"""Where copies of a recorded session must part, so that they share in a cache only what separate users would."""

import itertools
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from infermeter.agents.calls import Call, slots, with_words
from infermeter.agents.sessions import RecordedSession, ReplayStep

# A slot of the prompt, and an offset in it.
_Offset = tuple[int, int]


class SessionCalls(NamedTuple):
    """A session whose calls were kept, one for each step."""

    steps: Sequence[ReplayStep]
    calls: Sequence[Call]
    tail_s: float
    group: str | None = None


def apart(recorded: Sequence[SessionCalls]) -> list[RecordedSession]:
    """Separate users share what the recording's different tasks shared, or with only one task, its system prompt."""
    openings = [
        {index: _as_text(session.calls[index]) for index, step in enumerate(session.steps) if step.follows is None}
        for session in recorded
    ]
    tasks = {text: number for number, text in enumerate(opening[0] for opening in openings)}
    shared = _shared_with_other_tasks({(text, tasks[opening[0]]) for opening in openings for text in opening.values()})
    sessions = []
    for (steps, calls, tail_s, group), texts in zip(recorded, openings, strict=True):
        offsets: list[_Offset] = []
        for number, (step, call) in enumerate(zip(steps, calls, strict=True)):
            length = shared[texts[number], tasks[texts[0]]] if step.follows is None and len(tasks) > 1 else None
            offsets.append(_offset(call, length) if step.follows is None else offsets[step.follows])
        sessions.append(RecordedSession(steps, partial(_copy, calls, offsets), tail_s, group))
    return sessions


def _copy(calls: Sequence[Call], offsets: Sequence[_Offset], words: str) -> Callable[[int], Call]:
    return lambda step: with_words(calls[step], words, *offsets[step]) if words else calls[step]


def _tools(call: Call) -> str:
    return msgspec.json.encode(call.body.get("tools")).decode()


def _as_text(call: Call) -> str:
    return "\0".join([_tools(call), *(slot.text for slot in slots(call))])


def _shared_with_other_tasks(openings: set[tuple[str, int]]) -> dict[tuple[str, int], int]:
    """In sorted order, the longest common start is with the nearest neighbour of another task."""
    shared = dict.fromkeys(openings, 0)
    for order in (sorted(openings), sorted(openings, reverse=True)):
        other = ""
        for before, opening in itertools.pairwise(order):
            other = before[0] if before[1] != opening[1] else other
            shared[opening] = max(shared[opening], len(os.path.commonprefix([other, opening[0]])))  # noqa: RUF071
    return shared


def _offset(call: Call, shared: int | None) -> _Offset:
    """The start of the word in which so many characters end."""
    texts = list(slots(call))
    if shared is None:
        return next((number for number, slot in enumerate(texts) if not slot.is_system), 0), 0
    left = max(0, shared - len(_tools(call)) - 1)
    for number, candidate in enumerate(texts):
        if left <= len(candidate.text):
            start = max(candidate.text.rfind(space, max(0, left - 32), left) for space in " \n") + 1
            return number, start or (left if left > 32 else 0)
        left -= len(candidate.text) + 1
    return 0, 0
