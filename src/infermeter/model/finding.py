"""The shape of a finding, and the phrases that messages share."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import msgspec

Severity = Literal["error", "warning", "info"]
EVERYTHING = "*"
# The families of metrics that look better if the server did less work.
OF_WORK = ["speed", "energy", "cost"]


class Doubt(msgspec.Struct, omit_defaults=True):
    """What a finding makes unreliable: metrics, their families, or everything."""

    metrics: list[str]
    # A clause, to follow "but".
    why: str
    # Whether the figures may also be worse than the truth. If not, they can still miss a limit or lose to a rival.
    either_way: bool = False


# Of the kinds of finding that always have one, and that a run which finished may have.
USUAL_DOUBTS = {
    "resumed": Doubt(["speed"], "each stop of a resumed run emptied the queue and dropped slow requests"),
    "energy_partial": Doubt(["energy"], "some hosts may not be metered"),
    "energy_near_idle": Doubt(["energy"], "the load did not raise the power"),
}


class Finding(msgspec.Struct):
    kind: str
    severity: Severity
    message: str
    next_step: str
    evidence: dict[str, float] = {}
    doubt: Doubt | msgspec.UnsetType = msgspec.UNSET


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


def counted(number: float, singular: str, plural: str | None = None) -> str:
    return f"{number:,.0f} {singular if number == 1 else plural or singular + 's'}"


def some_of(names: Sequence[str], most: int) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
