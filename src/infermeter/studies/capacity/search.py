"""Finds the highest load that passes, given a function that probes one load. It sends nothing itself.

Short probes find the edge of capacity. Longer and longer ones then close in on it from both sides, until a pass and a
failure that chance does not explain are within the tolerance.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from infermeter.analysis.statistics.percentiles import requests_needed
from infermeter.spec.slo import PercentileLimit
from infermeter.studies.capacity.bracket import Bracket
from infermeter.studies.capacity.closing import GROWTH, Closing
from infermeter.studies.capacity.evidence import Evidence, not_from_load
from infermeter.studies.capacity.ladder import Ladder
from infermeter.studies.capacity.reading import ProbeResult, Trial

# Why a search ended. "stopped": the probe function gave no reading.
Ending = Literal["confirmed", "time", "none_passes", "ceiling", "unmeasured", "unreliable", "undecided", "stopped"]
Probe = Callable[[Trial], ProbeResult | None]
# Is told, before each probe that closes in, the bracket so far and about how many more seconds it needs.
# It may name a load to try first, or raise `Ended`.
Watch = Callable[[Bracket, float], float | None]

# Without a budget: how long to wait for a server that meets its limits at no load, or for replies that do not come.
PATIENCE_S = 3600.0
_FIRST_ALONE = 4
FEWEST_REQUESTS = 16
_MOST_REQUESTS = 500_000
_MOST_PROBES = 200
# A pass then takes as many requests as would have so many failures at their limit.
_FAILURES_TO_SHOW, _RAREST_FAILURES = 3, 0.001
# The least length of a scouting and of a deciding probe: in seconds, and in replies end to end.
_SCOUT_S, _SCOUT_REPLIES = 1.0, 4
_DECIDING_S, _DECIDING_REPLIES = 3.0, 10
_FEWEST_DECIDING = 200
# Scouting ends when the edge is known to this ratio.
_NEAR = 1.3
# A scouting probe that ends with this share of its load still waiting is near the edge, or over it.
_QUEUED = 0.3
# A budget for fewer episodes than this leaves the range wide, whatever is done.
_SMALL_BUDGET = 3500
# With time for fewer deciding probes than this, the search is in a hurry.
_FEW_PROBES = 12
# No probe takes more of the time that is left, so that both ends can still be brought in.
_MOST_OF_REST = 0.3
# A search usually ends when the bracket is so many times the noise of all its episodes together.
_NOISES_IN_BRACKET = 8
# A server is at ease with this margin to its limits, and with replies at most so many times as long as a lone one.
# Noisier probes than this can look so above the capacity.
_AT_EASE, _HARDLY_SLOWER, _LITTLE_NOISE = -0.5, 1.5, 0.1


@dataclass(frozen=True)
class Goal:
    slo: Sequence[PercentileLimit]
    # Whether loads are rates. If not, they are concurrencies.
    open_loop: bool = True
    start: float | None = None
    ceiling: float | None = None
    tolerance: float = 0.05
    # None: for as long as it takes.
    max_time_s: float | None = None
    # The least length of a probe that may end up as the passing one.
    least_requests: int = 0
    least_duration_s: float = 0.0

    @property
    def load(self) -> str:
        return "rate" if self.open_loop else "concurrency"

    @property
    def most_load(self) -> float:
        return self.ceiling or math.inf


@dataclass(frozen=True)
class SearchResult:
    bracket: Bracket
    ending: Ending
    # The requests that were sent one at a time, to size the probes and to tell whether any load can pass.
    alone: ProbeResult | None
    readings: list[ProbeResult] = field(repr=False)
    # About how much longer it would take to come within the tolerance.
    needs_s: float | None = None


class Ended(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Search:
    def __init__(
        self, probe: Probe, goal: Goal, clock: Callable[[], float] = time.monotonic, watch: Watch = lambda *_: None
    ) -> None:
        self._probe, self._goal, self._clock, self._started = probe, goal, clock, clock()
        self._ladder = Ladder(goal.start or 1.0, goal.tolerance, whole=not goal.open_loop)
        self._watch, self._closing = watch, Closing(self._ladder, goal.most_load)
        self._needed = max(requests_needed(0, limit.percentile) for limit in goal.slo)
        self._loads: dict[float, Evidence] = {}
        self._readings: list[ProbeResult] = []
        self._alone: ProbeResult | None = None
        self._bracket = Bracket([], self._ladder)
        # The time that a probe takes beyond its own load.
        self._overhead_s = 0.0

    def run(self) -> SearchResult:
        ending: Ending = "confirmed"
        try:
            if self._send_alone(_FIRST_ALONE).verdict == "fail":
                self._check_any_passes()
            while not self._bracket.confirmed:
                if len(self._readings) >= _MOST_PROBES:
                    raise Ended("undecided")
                self._step()
        except Ended as ended:
            ending = "ceiling" if ended.ending == "time" and self._is_at_ease_at_ceiling() else ended.ending
        return self.result(ending)

    def result(self, ending: Ending) -> SearchResult:
        needs_s = None if ending == "confirmed" else self._needs_s()
        return SearchResult(self._bracket, ending, self._alone, self._readings, needs_s)

    def take_up(self, readings: Sequence[ProbeResult]) -> None:
        """Those of an earlier search of the same server, in their order."""
        for reading in readings:
            self._readings.append(reading)
            if reading.trial.duration_s is None:
                self._alone = reading
            elif not reading.doubt or reading.verdict == "fail":
                self._note(reading)

    def _step(self) -> None:
        bracket = self._bracket
        if not bracket.loads:
            first = self._goal.start or self._ladder.nearest(2 / self._reply_s() if self._goal.open_loop else 1)
            self._scout(min(first, self._goal.most_load))
        elif not bracket.under:
            self._go_down()
        elif bracket.over and self._has_scouted():
            self._close_in()
        elif not bracket.passes and self._last_chance(safe := self._likely_pass()):
            self._decide(safe)
        elif not bracket.over:
            self._go_up()
        else:
            self._narrow(bracket.under[-1].load, bracket.over[0].load)

    def _go_up(self) -> None:
        top, ceiling = self._bracket.under[-1], self._goal.most_load
        if top.load >= ceiling:
            if self._bracket.clears(top):
                raise Ended("ceiling")
            self._decide(top.load)
            return
        untroubled = self._alone and (top.last.reply_s or math.inf) < 1.1 * (self._alone.reply_s or 0)
        # A probe far above what a server can carry takes long to drain, and bounds the capacity loosely.
        queued = top.last.backlog.queued
        step = _NEAR if queued > _QUEUED and self._is_small(top.load / (1 + queued)) else 3 if untroubled else 2
        self._scout(min(ceiling, self._ladder.nearest(top.load * step)))

    def _is_at_ease_at_ceiling(self) -> bool:
        """Whether it passed so far from its limits, and from any queue, that more time would only say so again."""
        top, _ = self._bracket.ends()
        if not top or self._bracket.over or top.load < self._goal.most_load:
            return False
        unqueued = (top.last.reply_s or math.inf) <= _HARDLY_SLOWER * self._reply_s()
        return unqueued and top.margin <= _AT_EASE and top.noise <= _LITTLE_NOISE

    def _go_down(self) -> None:
        lowest = self._bracket.over[0]
        if self._ladder.whole and lowest.load == 1:
            if lowest.result == "fail" and lowest.firm:
                raise Ended("none_passes")
            self._decide(1)
            return
        if len(self._bracket.over) >= 3 and self._alone and self._alone.trial.requests == _FIRST_ALONE:
            self._check_any_passes()
        if self._goal.open_loop and lowest.load * self._reply_s() < 0.01:
            raise Ended("none_passes")  # Requests hardly ever meet, so a lower rate would change nothing.
        served = lowest.last.backlog.served_per_s or math.inf
        self._scout(self._ladder.nearest(min(lowest.load / 2, max(0.8 * served, lowest.load / 100))))

    def _check_any_passes(self) -> None:
        """If requests miss the limits even one at a time, no load passes."""
        affordable = max(FEWEST_REQUESTS, int(min(self._left_s(), PATIENCE_S) / 4 / self._reply_s()))
        alone = self._send_alone(min(max(self._needed, 2 * FEWEST_REQUESTS), affordable))
        if alone.verdict == "fail" and (Evidence.of([alone]).firm or alone.episodes < alone.trial.requests):
            raise Ended("none_passes")

    def _narrow(self, low: float, high: float) -> None:
        # What an overloaded server finished is close to its capacity, so just under and over it are good guesses.
        served = self._bracket.saturation
        guesses = [guess for guess in self._ladder.around(served) if low < guess < high] if served else []
        self._scout(guesses[0] if guesses else self._ladder.nearest(math.sqrt(low * high)))

    def _close_in(self) -> None:
        bracket = self._bracket
        if asked := self._watch(bracket, self._needs_s() or 0):
            self._decide(min(self._ladder.floor(asked), self._goal.most_load))
            return
        middle, wanted = bracket.plausible.middle, GROWTH * bracket.episodes_near
        if wanted > _MOST_REQUESTS:
            raise Ended("undecided")
        affordable = (_MOST_OF_REST * self._left_s() - self._overhead_s) * self._pace(middle)
        hurried = self._is_short_of_time(middle) or affordable < max(wanted, self._deciding(middle))
        load = self._closing.choose(bracket, hurried, self._deciding(middle) if self._is_small(middle) else None)
        if not bracket.passes and self._room(load) < self._deciding(load):
            # A higher load is proved sooner.
            load = next((e.load for e in bracket.under if self._room(e.load) >= self._deciding(e.load)), load)
        least, wanted = self._deciding(load), wanted * self._closing.share(bracket)
        self._try(load, max(least, round(min(wanted, affordable))), least)
        self._closing.note(self._loads[load])

    def _needs_s(self) -> float | None:
        """The range narrows with the root of the episodes, and at first far faster, while the slope is learnt."""
        if not (self._bracket.under and self._bracket.over):
            return None
        (low, middle, high), episodes = self._bracket.plausible, self._bracket.episodes_near
        goal = math.log(self._ladder.above(rung := self._ladder.floor(middle)) / rung)
        by_range = episodes * (max(1, math.log(high / low) / goal) ** 2 * (1 + GROWTH) - 1)
        edge = self._bracket.under[-1]
        usual = edge.episodes * (_NOISES_IN_BRACKET * edge.noise / goal) ** 2
        return (min(by_range, max(usual - episodes, 4 * episodes)) + self._deciding(middle)) / self._pace(middle)

    def _has_scouted(self) -> bool:
        """In a hurry the saturation is guide enough, and each further probe should be long enough to be an end."""
        bracket = self._bracket
        is_near = bracket.over[0].load <= _NEAR * bracket.under[-1].load + self._ladder.whole
        return is_near or bool(bracket.saturation and self._is_short_of_time(bracket.saturation))

    def _is_short_of_time(self, load: float) -> bool:
        """Not for a high percentile: its deciding probes are so long that it gains more from scouting."""
        few_s = _FEW_PROBES * (self._overhead_s + self._seconds(load, self._deciding(load)))
        return self._is_small(load) and self._needed <= _FEWEST_DECIDING and self._left_s() < few_s

    def _is_small(self, load: float) -> bool:
        """Whether the whole budget is, at this load."""
        return (self._goal.max_time_s or math.inf) * self._pace(load) < _SMALL_BUDGET

    def _likely_pass(self) -> float:
        top = self._bracket.under[-1]
        return self._ladder.floor(top.load * 0.85) if self._bracket.over else top.load

    def _last_chance(self, load: float) -> bool:
        """Whether more scouting would leave no time to prove a pass."""
        proof_s, doubled_s = (self._seconds(each, self._deciding(each)) for each in (load, 2 * load))
        if proof_s > self._left_s() or (not self._bracket.over and doubled_s < 0.7 * proof_s):
            return False  # A higher load is proved sooner.
        scouting_s = self._overhead_s + max(_SCOUT_S, _SCOUT_REPLIES * self._reply_s(load))
        return self._left_s() < 1.2 * proof_s + 3 * scouting_s

    def _scout(self, load: float) -> None:
        if load in self._loads:
            self._decide(load)
        else:
            self._try(load, max(FEWEST_REQUESTS, self._fitting(load, _SCOUT_S, _SCOUT_REPLIES)), FEWEST_REQUESTS)

    def _decide(self, load: float) -> None:
        """Probe for long enough to pass, and for twice as long as the last time."""
        least = self._deciding(load)
        earlier = max((r.trial.requests for r in self._loads[load].readings), default=0) if load in self._loads else 0
        if earlier >= max(least, _MOST_REQUESTS):
            raise Ended("undecided")
        self._try(load, max(least, min(_MOST_REQUESTS, 2 * earlier)), max(least, earlier))

    def _deciding(self, load: float) -> int:
        goal = self._goal
        usual = max(self._fitting(load, _DECIDING_S, _DECIDING_REPLIES), _FEWEST_DECIDING if goal.open_loop else 0)
        # On a slow server a small budget is better spent on several short probes.
        affordable = self._fitting(load, (goal.max_time_s or PATIENCE_S) / 12, _SCOUT_REPLIES)
        asked = max(goal.least_requests, self._fitting(load, goal.least_duration_s, 0))
        for_gaps = self._alone.episodes_for_gaps if self._alone else 0
        return max(min(usual, affordable), self._needed, for_gaps, asked, FEWEST_REQUESTS, self._least_sent)

    def _try(self, load: float, wanted: int, least: int) -> None:
        """Probe with `wanted` requests, or with as few as `least` if time is short."""
        if (requests := int(min(wanted, self._room(load)))) < least:
            raise Ended("time")
        seconds = self._seconds(load, requests)
        trial = Trial(load, self._goal.open_loop, requests, seconds, min(self._left_s(), 3 * seconds + PATIENCE_S))
        self._note(self._read(trial))

    def _note(self, reading: ProbeResult) -> None:
        earlier = self._loads[load].readings if (load := reading.trial.load) in self._loads else ()
        readings = {evidence.load: evidence.readings for evidence in self._loads.values()} | {load: (*earlier, reading)}
        self._loads = {probed: Evidence.of(each, self._least_sent) for probed, each in readings.items()}
        self._bracket = Bracket(self._loads.values(), self._ladder)

    def _room(self, load: float) -> float:
        """The requests that there is still time for."""
        return (self._left_s() - self._overhead_s - 2 * self._reply_s(load)) * self._pace(load)

    def _send_alone(self, requests: int) -> ProbeResult:
        if self._left_s() <= 0:
            raise Ended("time")
        self._alone = self._read(Trial(1, False, requests, None, min(self._left_s(), PATIENCE_S)))
        return self._alone

    def _read(self, trial: Trial, tries: int = 2) -> ProbeResult:
        before = self._clock()
        if (reading := self._probe(trial)) is None:
            raise Ended("stopped")
        self._overhead_s = max(0.0, self._clock() - before - reading.seconds)
        self._readings.append(reading)
        if reading.doubt and reading.verdict != "fail":
            if tries == 1:
                raise Ended("unreliable")
            return self._read(dataclasses.replace(trial, time_left_s=min(trial.time_left_s, self._left_s())), tries - 1)
        if reading.episodes >= FEWEST_REQUESTS and not all(map(len, reading.ratios.values())):
            raise Ended("unmeasured")
        return reading

    def _left_s(self) -> float:
        budget_s = self._goal.max_time_s or (math.inf if self._bracket.under or self._met_alone else PATIENCE_S)
        return self._started + budget_s - self._clock()

    @property
    def _least_sent(self) -> int:
        """A server that failed requests with no queue may do so at any load, and a short probe may meet none."""
        seen = [reading.failures for reading in not_from_load(self._readings)]
        is_failing = sum(failures.failed - failures.allowed for failures in seen) > 0
        return math.ceil(_FAILURES_TO_SHOW / max(_RAREST_FAILURES, seen[0].most_share)) if is_failing else 0

    @property
    def _met_alone(self) -> bool:
        return bool(self._alone and self._alone.verdict != "fail")

    def _reply_s(self, load: float = 0) -> float:
        """How long a reply takes at about this load, when no queue grows."""
        lighter = [e.last for e in self._bracket.under if e.load <= load]
        known = [r.reply_s for r in (self._alone, *lighter) if r and r.reply_s]
        return max(1e-4, known[-1] if known else 1.0)

    def _pace(self, load: float) -> float:
        """Episodes a second. A closed loop goes at the pace of the nearest probe."""
        if self._goal.open_loop:
            return load
        closed = [reading for reading in self._readings if reading.seconds and reading.episodes]
        nearest = min(reversed(closed), key=lambda reading: abs(math.log(reading.trial.load / load)), default=None)
        return nearest.episodes / nearest.seconds * load / nearest.trial.load if nearest else load

    def _fitting(self, load: float, seconds: float, replies: int) -> int:
        """The requests that make a probe last so many seconds, and so many replies end to end."""
        if not self._goal.open_loop:
            return math.ceil(max(self._pace(load) * seconds, load * replies))
        return math.ceil(load * max(seconds, replies * self._reply_s(load)))

    def _seconds(self, load: float, requests: int) -> float:
        return requests / self._pace(load)
