"""Where the evidence so far puts the capacity."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cached_property

from infermeter.studies.capacity import chance
from infermeter.studies.capacity.backlog import LEVEL
from infermeter.studies.capacity.evidence import Evidence
from infermeter.studies.capacity.ladder import Ladder
from infermeter.studies.capacity.reading import ProbeResult

_FEWEST_SERVED = 30
_SATURATION_ERROR = 1.03
_FAR_LONGER = 20
# So many times the noise of two probes is more than chance.
_NO_CHANCE = 3
_NEAR = 1.1


def _saturation(loads: list[Evidence]) -> float | None:
    """The most that the server can finish in a second, by the longest probe that overloaded it."""
    overloaded = [r for e in loads for r in e.readings if r.backlog.served_per_s and r.episodes >= _FEWEST_SERVED]
    longest = max(overloaded, key=lambda reading: reading.episodes, default=None)
    if not longest or not (served := longest.backlog.served_per_s):
        return None
    # It was measured too low if a load well above it passed, or one just above was kept up with for far longer.
    passed = any(e.result == "pass" and e.load > _SATURATION_ERROR * served for e in loads)
    level = [e for e in loads if e.last.backlog.trend == "level" and e.last.episodes > _FAR_LONGER * longest.episodes]
    return None if passed or any(e.load > (1 + LEVEL) * served for e in level) else served


class Bracket:
    """Splits the probed loads into those under the capacity and those over, against as little evidence as it can."""

    def __init__(self, loads: Iterable[Evidence], ladder: Ladder) -> None:
        self._ladder = ladder
        self.loads = sorted(loads, key=lambda evidence: evidence.load)
        self.saturation = _saturation(self.loads)
        split = min(range(len(self.loads) + 1), key=self._against)
        self.under, self.over = self.loads[:split], self.loads[split:]
        self.passes = [evidence for evidence in self.under if evidence.result == "pass"]
        self.fails = [evidence for evidence in self.over if evidence.result == "fail"]

    def _looks_over(self, evidence: Evidence) -> bool:
        """A short probe above saturation has missed no limit only because the queue took the rest."""
        absorbed = evidence.load > (self.saturation or math.inf) and not evidence.firm
        return absorbed or evidence.margin > 0

    def _against(self, split: int) -> float:
        wrong = [e for index, e in enumerate(self.loads) if self._looks_over(e) != (index >= split)]
        return sum(evidence.episodes * (4 if evidence.firm else 1) for evidence in wrong)

    @property
    def confirmed(self) -> bool:
        return bool(self.safe_pass and self.sure_fail and self._ladder.close(self.safe_pass.load, self.sure_fail.load))

    @property
    def contradiction(self) -> tuple[Evidence, Evidence] | None:
        """A load that failed and a higher one that passed, where chance is a poor excuse."""
        # A later failure at the same load does not undo a pass that was seen.
        each = [Evidence.of([reading]) for e in self.loads if e.result == "fail" for reading in e.readings[:-1]]
        passes = [e for e in (*self.loads, *each) if e.result == "pass"]
        fails = [e for e in self.loads if e.result == "fail" and not e.last.client_limited]

        def clear(low: Evidence, high: Evidence) -> bool:
            gap = max(4 * self._ladder.tolerance, _NO_CHANCE * math.hypot(low.noise, high.noise))
            return high.load > (low.load if low.firm and high.firm else low.load * (1 + gap) + self._ladder.whole)

        pairs = [pair for pair in itertools.product(fails, passes) if clear(*pair)]
        return max(pairs, key=lambda pair: pair[1].load / pair[0].load, default=None)

    @cached_property
    def plausible(self) -> chance.Range:
        """The range in which chance leaves the capacity. Until an edge is seen, nothing says that one is near."""
        if not (self.under and self.over):
            return chance.Range(math.inf, math.nan, 0.0)
        return chance.plausible(list(self._probe_odds()), math.sqrt(self.under[-1].load * self.over[0].load))

    def clears(self, evidence: Evidence) -> bool:
        """Whether a load passed beyond chance, though no edge has been seen."""
        if evidence.result != "pass":
            return False
        return evidence.firm or chance.plausible(list(self._probe_odds()), evidence.load).low >= evidence.load

    def _probe_odds(self) -> Iterator[chance.ProbeOdds]:
        for reading in (reading for evidence in self.loads for reading in evidence.sound):
            trend = reading.backlog.trend
            absorbed = trend == "unclear" and reading.trial.load > (self.saturation or math.inf)
            refusing = reading.missed_other or reading.failures.failed > max(2, reading.failures.allowed)
            if reading.client_limited or reading.over_power or trend == "growing" or absorbed or refusing:
                yield chance.ProbeOdds.over(reading)
            elif any(map(len, reading.ratios.values())):
                yield chance.ProbeOdds.of(reading)

    @property
    def episodes_near(self) -> int:
        """The episodes that bear on the range."""
        low, _, high = self.plausible
        return sum(evidence.episodes for evidence in self.loads if low / _NEAR <= evidence.load <= high * _NEAR)

    @property
    def safe_pass(self) -> Evidence | None:
        """The highest pass that chance does not explain."""
        return next((e for e in reversed(self.passes) if e.firm or e.load <= self.plausible.low), None)

    @property
    def safe_fail(self) -> Evidence | None:
        """The lowest such failure. A single stall of the client counts only if the server never failed."""
        of_server = [evidence for evidence in self.fails if not evidence.last.client_limited]
        fails = [evidence for evidence in self.fails if evidence.firm or evidence in of_server or not of_server]
        return next((e for e in fails if e.firm or e.last.client_limited or e.load >= self.plausible.high), None)

    @property
    def sure_fail(self) -> Evidence | None:
        """The same, unless it is such a stall."""
        return failed if (failed := self.safe_fail) and (failed.firm or not failed.last.client_limited) else None

    @property
    def width(self) -> float:
        """How far apart those two are, as a share. Whole numbers that are next to each other have no gap."""
        if not ((low := self.safe_pass) and (high := self.safe_fail)):
            return math.inf
        return 0.0 if self._ladder.whole and high.load - low.load <= 1 else high.load / low.load - 1

    def ends(self) -> tuple[Evidence | None, Evidence | None]:
        """The passing and the failing load to report: the nearest that are safe, or else the least unsafe."""
        of_server = (evidence for evidence in reversed(self.fails) if not evidence.last.client_limited)
        return self.safe_pass or next(iter(self.passes), None), self.safe_fail or next(of_server, None)

    def left_to_chance(self, result: str) -> list[ProbeResult]:
        """The probes between the ends that had this result, and were too short to be an end."""
        low, high = self.ends()
        inside = [e for e in self.loads if (low.load if low else 0) < e.load < (high.load if high else math.inf)]
        readings = (reading for evidence in inside for reading in evidence.readings if not reading.client_limited)
        return [reading for reading in readings if Evidence.of([reading]).result == result]
