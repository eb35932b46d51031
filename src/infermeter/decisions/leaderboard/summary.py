"""What a leaderboard holds."""

from collections.abc import Iterator

from infermeter.model.figures import Estimate, Part
from infermeter.model.verdict import Check
from infermeter.studies.summaries import StudySummary


class Saturation(Part, kw_only=True):
    index: float | None = None
    headroom: float
    passed_by_all: float | None = None
    pairs: int
    pairs_separated: int
    stage: str | None = None
    reason: str = ""


class Standing(Part, kw_only=True):
    name: str
    folders: list[str]
    measured: str
    energy_boundary: str | None = None
    cost_basis: str | None = None
    figures: dict[str, Estimate]
    rank: int | None = None
    # Why it has no rank.
    unranked: str | None = None


class Board(Part, kw_only=True):
    name: str = ""
    task: str
    data: str
    setup: dict[str, str]
    ranked_by: str
    figures: list[str]
    saturation: Saturation | None = None
    systems: list[Standing]


class Leaderboard(StudySummary, tag="leaderboard", kw_only=True):
    boards: list[Board]

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        if not any(system.rank for board in self.boards for system in board.systems):
            yield Check(rule="ranked", result="unproven", description="No system could be ranked")
