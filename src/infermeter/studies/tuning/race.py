"""Decides which configuration to search next, and when one has lost. It sends nothing itself.

A start can take minutes, so most configurations get one or two. In the first, each is scouted and graded. Then the most
promising is searched in full, and each other one only until it cannot match a finished rival.
"""

import math
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from infermeter.studies.capacity.bracket import Bracket
from infermeter.studies.capacity.search import Ended, Goal, SearchResult, Watch

_SCOUTING_SHARE = 0.5
_MOST_IN_TIE = 0.25
# A likely loser is tested at between so many times its likeliest capacity, and so often.
_CLEARLY_OVER, _FAR_OVER, _MOST_TESTS = 1.1, 1.4, 2


class Pace(NamedTuple):
    """The episodes a second at capacity: shown to pass, likeliest, and the least and the most that they may be."""

    passing: float = 0.0
    likely: float = math.inf
    low: float = 0.0
    high: float = math.inf

    @classmethod
    def of(cls, bracket: Bracket, goal: Goal) -> "Pace":
        passed, _ = bracket.ends()
        if not (top := passed or next(reversed(bracket.under), None)):
            return cls(high=_most(bracket) if goal.open_loop else math.inf)
        likely, passing = bracket.plausible.middle if bracket.over else top.load, passed.load if passed else 0
        low = passing if bracket.safe_pass else min(passing, bracket.plausible.low)
        if goal.open_loop:
            return cls(passing, likely, low, _most(bracket))
        # Twice the users finish at most twice as much. A probe is not full while it begins and ends.
        each = (top.last.sustained_per_s or top.last.episodes / max(1e-9, top.last.seconds)) / top.load
        error, ramp = max(goal.tolerance / 2, 2 * top.last.noise), top.load / max(1, top.last.episodes)
        most = max(top.load, _most(bracket) - 1)
        return cls(passing * each, likely * each, low * each / (1 + error), most * each * (1 + error + ramp))


def _most(bracket: Bracket) -> float:
    """A load that is too much. It takes a real failure, and one that the client did not cause."""
    if not (fails := [evidence.load for evidence in bracket.fails if not evidence.last.client_limited]):
        return math.inf
    sure = bracket.safe_fail.load if bracket.safe_fail and bracket.safe_fail.load in fails else math.inf
    return min(sure, max(fails[0], bracket.plausible.high)) if bracket.under else sure


class Contender(ABC):
    """Its merit is its pace, times the share of tasks that it passes, over what that takes."""

    def __init__(self, goal: Goal, result: SearchResult) -> None:
        self.goal, self.search = goal, result
        # None until it is graded.
        self.pass_share: float | None = None

    @abstractmethod
    def visit(self, search_s: float | None, deadline: float, watch: Watch) -> None:
        """Starts its server, goes on with its search for that long, and grades it if that is still to do."""

    @property
    @abstractmethod
    def is_out(self) -> bool:
        """Whether it cannot be shipped, however fast."""

    @property
    @abstractmethod
    def is_sound(self) -> bool:
        """Whether it was shown to meet the floor and every gate."""

    def divisor(self, bracket: Bracket) -> float | None:
        """Its GPUs, watts or dollars a second, if they are known. More load takes no fewer."""
        return 1.0

    def share_margin(self, other: "Contender") -> float:
        """By how much the draw of questions may have moved the difference of their pass shares."""
        return 0.0

    @property
    def bracket(self) -> Bracket:
        return self.search.bracket

    @property
    def is_searched(self) -> bool:
        return self.bracket.confirmed or self.search.ending not in ("confirmed", "time", "stopped")

    @property
    def is_open(self) -> bool:
        return not self.is_out and not (self.is_searched and self.pass_share is not None)

    @property
    def pace(self) -> Pace:
        return Pace.of(self.bracket, self.goal)

    def merit(self, pace: float) -> float:
        """Before anything is known of it, the most that it could be."""
        share = 1.0 if self.pass_share is None else self.pass_share
        return pace if math.isinf(pace) else pace * share / (self.divisor(self.bracket) or 1)

    def bar_for(self, other: "Contender", bracket: Bracket) -> float:
        """The pace at which the other could at best match this one's worst case. `bracket` is the other's."""
        if self is other or not (self.pass_share and self.divisor(self.bracket)):
            return 0.0
        share = 1.0 if other.pass_share is None else other.pass_share + self.share_margin(other)
        needed = self.merit(self.pace.low) * (other.divisor(bracket) or 0)
        return needed / share if share else needed and math.inf

    def outdoes(self, other: "Contender", bracket: Bracket | None = None) -> bool:
        """`bracket` is the other's, while its search goes on."""
        bracket = bracket or other.bracket
        return self.bar_for(other, bracket) > Pace.of(bracket, other.goal).high


C = TypeVar("C", bound=Contender)


def is_beaten(contender: Contender, entrants: Sequence[Contender], bracket: Bracket | None = None) -> bool:
    return any(rival.is_sound and rival.outdoes(contender, bracket) for rival in entrants)


def may_be_far_ahead(contender: Contender, best: Contender) -> bool:
    """A search that was cut short leaves a wide bracket, which overlaps any other. That is no tie."""
    room = 1 + max(_MOST_IN_TIE, contender.goal.tolerance)
    is_cut_short = not (contender.is_searched and best.is_searched)
    return is_cut_short and contender.merit(contender.pace.high) > room * best.merit(best.pace.passing)


def leader(entrants: Sequence[C]) -> C | None:
    """Of those that can be shipped, the one that was shown to do the most."""
    shown = [each for each in entrants if each.is_sound and each.pace.passing and each.divisor(each.bracket)]
    return max(shown, key=lambda each: (each.merit(each.pace.passing), each.pace.passing), default=None)


def race(
    entrants: Sequence[Contender],
    max_time_s: float | None = None,
    *,
    drops: bool = True,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    deadline, tests = clock() + (max_time_s or math.inf), Counter[Contender]()

    def has_lost(contender: Contender, bracket: Bracket | None = None) -> bool:
        return drops and is_beaten(contender, entrants, bracket)

    def until_lost(contender: Contender, bracket: Bracket, _: float) -> float | None:
        if has_lost(contender, bracket):
            raise Ended("stopped")
        if not (drops and (load := _load_to_lose_at(contender, entrants, bracket))) or tests[contender] >= _MOST_TESTS:
            return None
        tests[contender] += 1
        return load

    fresh = [each for each in entrants if each.is_open and not (each.bracket.over and each.bracket.under)]
    for unscouted in fresh:
        if clock() < deadline:
            unscouted.visit(max_time_s and _SCOUTING_SHARE * max_time_s / len(fresh), deadline, _until_edge)

    visits, stuck = Counter[Contender](), set[Contender]()
    while clock() < deadline and (left := [e for e in entrants if e.is_open and e not in stuck and not has_lost(e)]):
        chosen = min(left, key=lambda each: (visits[each], -each.merit(each.pace.likely)))
        likely, before = chosen.merit(chosen.pace.likely), _progress(chosen)
        rivals = sum(each is not chosen and each.merit(each.pace.high) >= likely for each in left)
        chosen.visit(max_time_s and (deadline - clock()) * 2 / (2 + rivals), deadline, partial(until_lost, chosen))
        visits[chosen] += 1
        if _progress(chosen) == before or (chosen.search.ending == "time" and not (rivals and max_time_s)):
            stuck.add(chosen)


def _load_to_lose_at(contender: Contender, entrants: Sequence[Contender], bracket: Bracket) -> float | None:
    """A rate that it should fail, and that would put it out. One probe there saves closing in on its capacity."""
    if not contender.goal.open_loop:
        return None
    bar = max((rival.bar_for(contender, bracket) for rival in entrants if rival.is_sound), default=0)
    likely = bracket.plausible.middle
    return min(bar, _FAR_OVER * likely) if bar > _CLEARLY_OVER * likely else None


def _until_edge(*_: object) -> None:
    raise Ended("stopped")


def _progress(contender: Contender) -> tuple[int, float | None]:
    return sum(evidence.episodes for evidence in contender.bracket.loads), contender.pass_share
