"""Finds the highest speed at which a trace passes.

Its bursts decide that, and they may lie anywhere, so only whole replays are evidence. These have the same arrivals and
lengths every time, which leaves little to chance: the search halves the gap, and repeats a failure that may be a stall.
"""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import replace

from infermeter.studies.capacity.bracket import Bracket
from infermeter.studies.capacity.evidence import Evidence
from infermeter.studies.capacity.reading import ProbeResult, Trial
from infermeter.studies.capacity.search import FEWEST_REQUESTS, PATIENCE_S, Ended, Goal, Probe, Search, Watch
from infermeter.studies.capacity.timetable import Timetable

# A replay that takes longer than this, or than this share of the budget, is worth scouting for.
_LONG_S, _LONG_SHARE = 30.0, 0.1
_SCOUT_S, _SCOUT_REPLIES = 5.0, 10
# A load that so many times the least length leave unproven is on the limit itself.
_MOST_REPEATS = 8


class ReplaySearch(Search):
    """Its loads are mean rates, each of which stands for a speed."""

    def __init__(
        self,
        probe: Probe,
        goal: Goal,
        trace: Timetable,
        clock: Callable[[], float] = time.monotonic,
        watch: Watch = lambda *_: None,
    ) -> None:
        super().__init__(probe, replace(goal, start=goal.start or trace.rate), clock, watch)
        self._trace, self._ceiling, self._start = trace, goal.most_load, goal.start
        # The load of the replay that is under way, or that there was no time for.
        self._next: float | None = None

    def _step(self) -> None:
        under, over = self._bracket.under, self._bracket.over
        if not (under or over):
            self._replay(self._start or self._scouted())
        elif not under:
            apart = self._trace.is_drawn_apart(over[0].load, self._reply_s())
            if apart and over[0].firm:
                raise Ended("none_passes")
            self._replay(over[0].load if apart else self._ladder.nearest(over[0].load / 2))
        elif under[-1].last.backlog.trend == "unclear":
            self._replay(under[-1].load)  # It may be over what the server can sustain.
        elif not over:
            if under[-1].load >= self._ceiling and under[-1].result == "pass":
                raise Ended("ceiling")
            self._replay(min(self._ceiling, self._ladder.nearest(2 * under[-1].load)))
        else:
            self._watch(self._bracket, self._needs_s() or 0)
            self._replay(self._between())

    def _scouted(self) -> float:
        """A load to start at: the trace's own, or as much more as its busiest stretch suggests."""
        load = min(self._ceiling, self._ladder.nearest(self._trace.rate))
        long_s = min(_LONG_S, _LONG_SHARE * (self._goal.max_time_s or math.inf))
        while self._seconds(load, self._deciding(load)) > long_s and load < self._ceiling:
            faster = min(self._ceiling, self._ladder.nearest(2 * load))
            requests = max(FEWEST_REQUESTS, self._fitting(faster, min(_SCOUT_S, long_s / 2), _SCOUT_REPLIES))
            seconds = int(self._trace.due_ns(faster, requests)[-1]) / 1e9 + 1 / faster
            if seconds > self._left_s() / 2 or requests >= self._trace.rows:
                break
            reading = self._read(Trial(faster, True, requests, seconds, self._left_s()))
            if Evidence.of([reading]).margin > 0:
                break
            load = faster
        return load

    def _between(self) -> float:
        """The middle of the widest gap beside an end. Loads that were unproven may lie between those gaps."""
        bracket, ladder = self._bracket, self._ladder
        high = bracket.over[0].load
        if not bracket.passes:
            return ladder.nearest(bracket.under[0].load / 1.25) if len(bracket.under) < 3 else bracket.under[0].load
        if ladder.close(low := bracket.passes[-1].load, high):
            return high
        loads = [evidence.load for evidence in bracket.loads if low <= evidence.load <= high]
        gaps = list(itertools.pairwise(loads))
        below, above = max(gaps[0], gaps[-1], key=lambda gap: gap[1] / gap[0])
        if above / below > 1 + ladder.tolerance / 2:
            return ladder.nearest(math.sqrt(below * above))
        # Either a pass near the failure or a failure near the pass would do.
        useful = [load for load in loads[1:-1] if ladder.close(load, high) or ladder.close(low, load)]
        return min(useful, key=self._requests, default=ladder.below(high))

    def _replay(self, load: float) -> None:
        """A load that was unproven gets twice the replays. The latest probe decides, since a stall does not recur."""
        self._next = load
        requests = self._requests(load)
        if requests > _MOST_REPEATS * self._deciding(load):
            raise Ended("undecided")
        seconds, left_s = self._seconds(load, requests), self._left_s()
        if seconds + self._overhead_s + 2 * self._reply_s(load) > left_s:
            raise Ended("time")
        self._note(self._read(Trial(load, True, requests, seconds, min(left_s, 3 * seconds + PATIENCE_S))))

    def _note(self, reading: ProbeResult) -> None:
        if reading.trial.requests % self._trace.rows:  # It only scouted.
            return
        before, evidence = self._loads.get(load := reading.trial.load), Evidence.of([reading])
        again = bool(before and before.result == evidence.result == "fail")
        self._loads[load] = replace(evidence, firm=evidence.firm or again or evidence.result == "pass")
        self._bracket = Bracket(self._loads.values(), self._ladder)

    def _requests(self, load: float) -> int:
        if not (before := self._loads.get(load)):
            return self._deciding(load)
        return before.last.trial.requests * (2 if before.result == "unproven" else 1)

    def _deciding(self, load: float) -> int:
        goal = self._goal
        return self._trace.whole(max(self._needed, goal.least_requests, self._fitting(load, goal.least_duration_s, 0)))

    def _needs_s(self) -> float | None:
        """One replay for each halving of the gap and one to confirm. An end that is missing is taken to be near."""
        if not self._next:
            return None
        low, high = self._bracket.ends()
        gap = math.log(high.load / low.load if low and high else 4) / math.log1p(self._goal.tolerance)
        load = math.sqrt(low.load * high.load) if low and high else self._next
        return (1 + math.ceil(math.log2(max(1, gap)))) * (self._overhead_s + self._seconds(load, self._requests(load)))


def search_of(probe: Probe, goal: Goal, trace: Timetable | None, watch: Watch) -> Search:
    """That of a trace's speed, if it is replayed at its own times."""
    return ReplaySearch(probe, goal, trace, watch=watch) if trace else Search(probe, goal, time.monotonic, watch)
