"""A watch's `summary.json`."""

from collections.abc import Iterator
from typing import Literal

from infermeter.model import metrics
from infermeter.model.figures import Part
from infermeter.model.verdict import Check
from infermeter.studies.summaries import StudySummary

# Those that the history has a column for.
FIGURES = {metric.name: metric for metric in (metrics.TTFT, metrics.PER_USER, metrics.E2E)}
PERCENTILES = (5, 25, 50, 75, 95)
ShortfallKind = Literal["requests_failed", "replies_short", "prompts_cut", "questions_unanswered", "answers_ungraded"]


class Moved(Part):
    figure: str
    since_unix_s: float
    before: float
    after: float
    # A creep goes from one day's median to another's. With stalls, only a `share` of the probes are at `after`.
    shape: Literal["step", "creep", "stalls"] = "step"
    share: float | None = None


class Shortfall(Part):
    """Too many of the latest requests or questions went wrong. `kind` is that of its finding."""

    kind: ShortfallKind
    since_unix_s: float
    count: int
    of: int
    # Of the latest.
    why: str


class Switch(Part):
    what: Literal["price", "model"]
    since_unix_s: float
    before: str
    after: str


class Outage(Part):
    """Probes in a row of which no request was answered."""

    first_unix_s: float
    last_unix_s: float
    probes: int
    error: str


class WatchedQuality(Part, kw_only=True):
    # Questions over the window, and those of them that got no reply, or one that the grader broke on.
    asked: int
    unanswered: int
    ungraded: int
    answered_share: float | None = None
    # Of the rest.
    score: float | None = None
    # Absent if under half of the last round got a score.
    last_score: float | None = None
    # Why the last round gave no score.
    error: str | None = None
    message: str | None = None
    change: Moved | None = None


class Watched(Part, kw_only=True):
    name: str
    state: Literal["waiting", "up", "degraded", "down", "paused"]
    last_probe_unix_s: float | None = None
    error: str | None = None
    message: str | None = None
    model: str | None = None
    requests: int
    availability: float | None = None
    usd_per_million_tokens: float | None = None
    # Each has the `PERCENTILES`, as "p5" and so on.
    ttft_ms: dict[str, float] = {}
    output_tokens_per_s_per_user: dict[str, float] = {}
    e2e_ms: dict[str, float] = {}
    changes: list[Moved]
    # Those that a daily rush could explain, as no earlier day was watched at that time.
    possible_changes: list[Moved] = []
    shortfalls: list[Shortfall] = []
    switches: list[Switch] = []
    outages: list[Outage] = []
    quality: WatchedQuality | None = None

    @property
    def answers(self) -> bool:
        return self.state in ("up", "degraded")

    @property
    def changed(self) -> list[str]:
        """Figures, "score", "price" and "model"."""
        score = ["score"] if self.quality and self.quality.change else []
        return [*(switch.what for switch in self.switches), *score, *(moved.figure for moved in self.changes)]


class Watch(StudySummary, tag="watch", kw_only=True):
    name: str
    updated_unix_s: float
    every_s: float
    window_s: float
    spent_today_usd: float | None = None
    max_daily_usd: float | None = None
    endpoints: list[Watched]

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        for warning in (finding for finding in self.findings if finding.severity == "warning"):
            yield Check(rule=warning.kind, result="unproven", description=warning.message.rstrip("."))
