"""What MLPerf's rules make of a run: `mlperf.json`, and the summary's `mlperf` and `edge_agentic`."""

import msgspec

from infermeter.model.figures import Part, Statistic
from infermeter.model.finding import Finding
from infermeter.model.verdict import Check

UNVERIFIED = "Unverified: MLCommons has not reviewed this result. MLPerf is a trademark of MLCommons."


class Published(msgspec.Struct, frozen=True):
    """A result in a table of MLCommons."""

    organization: str
    system: str
    division: str
    accelerators: int | None
    result: float


class AmongPublished(Part):
    """How many published results are better, and the nearest on either side."""

    results: int
    unit: str
    better: int | None = None
    above: Published | None = None
    below: Published | None = None


class RateSearch(Part):
    probes: int
    passing: float | None = None
    failing: float | None = None


class Tier(Part):
    met: bool
    official: bool
    reasons: list[str]


class Fact(Part):
    value: bool | int | float | str
    # "declared" or "server".
    source: str


class Performance(Part, kw_only=True):
    """By LoadGen's definitions."""

    tokens_per_s: float | None = None
    samples_per_s: float | None = None
    scheduled_per_s: float | None = None
    target_per_s: float | None = None
    queries: int | None = None
    duration_s: float | None = None
    ttft_ms: Statistic | None = None
    tpot_ms: Statistic | None = None
    e2e_ms: Statistic | None = None
    early_stopping_p90_ms: float | None = None
    estimated_words_per_minute: dict[str, float] = {}
    search: RateSearch | None = None
    published: AmongPublished | None = None
    accuracy: dict[str, int | float] = {}


class RunKind(msgspec.Struct, kw_only=True):
    """The part of a run's set-up that its result repeats."""

    # With its tier, if the user chose one.
    benchmark: str
    round: str
    scenario: str
    mode: str
    quick: bool
    loadgen: bool


class Judged(Performance, kw_only=True):
    format_version: int
    benchmark: str
    round: str
    scenario: str
    mode: str
    quick: bool
    loadgen: bool
    samples: int | None = None
    result: str
    valid: bool
    reasons: list[str]
    unverified: bool
    comparable: bool
    not_comparable: list[str]
    by_set: dict[str, float] = {}
    gates: dict[str, Tier] = {}
    speculation: dict[str, Fact] = {}
    # In the summary, a statement stands in place of the checks and findings, which join the run's own.
    statement: str = ""
    checks: list[Check] | None = None
    findings: list[Finding] | None = None


class EdgeAgentic(Part):
    round: str
    samples: int
    scores: dict[str, float]
    gates: dict[str, float]
    unverified: bool
    comparable: bool
