"""What a comparison finds."""

from collections.abc import Iterator
from typing import Literal

from infermeter.decisions.setups import Differing
from infermeter.model.figures import Estimate, Part
from infermeter.model.verdict import Check, Result
from infermeter.studies.capacity.summary import Ends
from infermeter.studies.summaries import StudySummary


class Compared(Part, kw_only=True):
    name: str
    folders: list[str]
    # Who measured it, unless we did.
    tool: str | None = None
    capacity: Ends | None = None
    # What it did not answer, and whether its queue kept growing.
    unanswered: str | None = None
    overloaded: bool = False


Outcome = Literal["better", "worse", "no difference", "not enough data"]


class Change(Part, kw_only=True):
    """One figure on both sides."""

    figure: str
    family: str
    a: float | None = None
    b: float | None = None
    difference: Estimate | None = None
    change: Estimate | None = None
    paired: bool | None = None
    result: Outcome
    regression: bool = False
    # Why its figures do not decide it.
    doubt: str | None = None


class GateCheck(Check, kw_only=True):
    """`limit` is the share of A's figure by which B's may be worse, and `observed` the share by which it is."""

    runs_needed: int | None = None

    @property
    def in_words(self) -> str:
        words = self.description[0].upper() + self.description[1:] + (f", but {self.doubt}" if self.doubt else "")
        if self.runs_needed:
            return f"{words}. About {self.runs_needed:,} runs a side would settle it"
        return words + (f". About {self.requests_needed:,} requests would settle it" if self.requests_needed else "")


class RegressionGate(Part, kw_only=True):
    result: Result
    threshold: float | None = None
    strict: bool = False
    regressions: list[str]
    checks: list[GateCheck]


class Trait(Part):
    """Something that tells one model from another, on both sides."""

    name: str
    a: str
    b: str
    differs: bool


class Comparison(StudySummary, tag="compare", kw_only=True):
    a: Compared
    b: Compared
    # What two capacity searches looked for: a rate or a concurrency.
    search: str | None = None
    unit: str | None = None
    comparable: bool
    paired_items: int = 0
    result: Outcome | Literal["mixed", "not comparable"] = "not enough data"
    figures: list[Change]
    # The figures in which B may be worse by enough to outweigh what it is better in.
    may_be_worse: list[str] = []
    same_model: list[Trait] = []
    rounds: int | None = None
    gate: RegressionGate | None = None
    setup_differences: list[Differing]

    def conditions(self) -> Iterator[Check]:
        """Without a gate it only reports."""
        if self.gate:
            yield Check(rule="gate", result=self.gate.result, description="B must be no worse than the gate allows")
