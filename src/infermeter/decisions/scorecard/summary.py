"""What a scorecard finds."""

from collections.abc import Iterator
from typing import Literal

from infermeter.model.figures import Estimate, Part
from infermeter.model.verdict import Check, decide
from infermeter.studies.summaries import StudySummary


class Weighed(Part):
    """A task of the card."""

    name: str
    weight: float
    targets: dict[str, float]


class OnTask(Part, kw_only=True):
    folders: list[str]
    model: str = ""
    price: str | None = None
    energy_boundary: str | None = None
    figures: dict[str, Estimate]
    # Whether each was met.
    targets: dict[str, str]


class Candidate(Part, kw_only=True):
    name: str
    # Why it is out.
    reasons: list[str]
    tasks: dict[str, OnTask]
    score: float | None = None
    win_share: float | None = None
    result: Literal["winner", "tied", "shortlisted", "out"]


class TippingPoint(Part, kw_only=True):
    """The winner is another if the weight of that task or figure is `factor` times as much."""

    task: str | None = None
    figure: str | None = None
    factor: float
    winner: str


class BreakEven(Part):
    task: str
    system: str
    api: str
    api_usd_per_passed_task: float
    usd_per_month: float
    capacity_per_month: float
    passed_tasks_per_month: float | None = None


class Scorecard(StudySummary, tag="scorecard", kw_only=True):
    card: str
    weights: dict[str, float]
    tasks: list[Weighed]
    winner: str | None = None
    runner_up: str | None = None
    # Without a winner: the one with the best score, and why that does not make it one.
    leader: str | None = None
    reason: str | None = None
    tipping: list[TippingPoint] | None = None
    systems: list[Candidate]
    break_even: list[BreakEven]

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        result = decide(missed=not (self.winner or self.reason), shown=bool(self.winner))
        yield Check(rule="winner", result=result, description="A winner must be shown")
