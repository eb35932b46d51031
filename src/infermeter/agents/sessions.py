"""A recorded session as steps that wait for one another, so that a slower server delays what came after them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from infermeter.agents.calls import Call

# Longer ones are people away from their desks.
_LONGEST_PAUSE_S = 300.0
_AT_ONCE_S = 0.05


class Timed(NamedTuple):
    """A call as it happened, in seconds from the start of its session."""

    start_s: float
    end_s: float
    # The place of the call whose history it continues.
    follows: int | None


class Wait(NamedTuple):
    """A step is due `pause_s` after the last of these earlier ones has ended."""

    after: tuple[int, ...]
    pause_s: float


class ReplayStep(NamedTuple):
    wait: Wait
    follows: int | None
    # None for a call that failed, and so only took time.
    output_tokens: int | None
    input_tokens: int | None = None


class RecordedSession(NamedTuple):
    steps: Sequence[ReplayStep]
    # Given the words that set one copy apart from all others, it gives what makes the call of each step.
    copy: Callable[[str], Callable[[int], Call]]
    # How long it went on after its last call.
    tail_s: float = 0
    group: str | None = None


def capped_pause(pause_s: float) -> float:
    return min(max(0, pause_s), _LONGEST_PAUSE_S)


def waits(calls: Sequence[Timed], repeats: Callable[[int, int], bool] = lambda *_: False) -> list[Wait]:
    """`calls` are in the order in which they began. `repeats` says whether one holds the reply to another.

    One waits for the call that it continues, and for the branches that came to their end since. It waits for a call of
    a branch that goes on, as a simulated user's does, if it repeats that reply or began right after it. One that
    continues none waits for the latest to have ended, and for the branches that ended while that ran.
    """
    continued, every_wait = {timed.follows for timed in calls}, []
    for index, call in enumerate(calls):
        ended = [other for other in range(index) if calls[other].end_s <= call.start_s]
        since_s = 0.0
        if (first := call.follows) is not None:
            since_s = calls[first].end_s
        elif (first := max(ended, key=lambda other: calls[other].end_s, default=None)) is not None:
            since_s = calls[first].start_s
        after = {first} if first is not None else set()
        for other in (other for other in ended if calls[other].end_s > since_s):
            is_trigger = calls[other].start_s >= since_s and call.start_s - calls[other].end_s < _AT_ONCE_S
            if other not in continued or is_trigger or repeats(index, other):
                after.add(other)
        pause_s = call.start_s - max((calls[other].end_s for other in after), default=0)
        every_wait.append(Wait(tuple(sorted(after)), capped_pause(pause_s)))
    return every_wait
