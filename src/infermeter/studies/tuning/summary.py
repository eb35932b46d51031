"""The summary of a tuning: how each configuration did, and the one to ship."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from infermeter.model.figures import Estimate, Part, ratio
from infermeter.model.finding import Finding, counted, some_of
from infermeter.model.manifest import ColdStart
from infermeter.model.summary import Outcomes
from infermeter.model.verdict import Check, Result, decide
from infermeter.render.text import listed
from infermeter.studies.capacity.sizing import Sizing
from infermeter.studies.capacity.summary import Ends
from infermeter.studies.summaries import STOP_CAUSES, OfRuns, gathered
from infermeter.studies.tuning import race
from infermeter.studies.tuning.candidate import ServerCandidate
from infermeter.studies.tuning.grid import label

# "dropped" is beaten before its search ended. "unproven" is of the floor, and "unsettled" of the search.
Standing = Literal["winner", "tied", "beaten", "dropped", "unproven", "unsettled", "out", "failed"]
_ORDER = {"winner": 0, "tied": 1, "unproven": 2, "beaten": 3, "dropped": 3, "unsettled": 4, "out": 5, "failed": 6}
# For each choice of --rank-by.
FIGURES = {
    "second": "passed_per_s",
    "gpu": "passed_per_s_per_gpu",
    "joule": "passed_per_joule",
    "dollar": "passed_per_usd",
}
_MOST_NAMED = 3


class Bounds(Part):
    """Of the figure that ranks. An end that was not found is absent."""

    low: float | None = None
    high: float | None = None


class Configuration(Part, kw_only=True):
    settings: dict[str, str]
    command: str
    capacity: Ends
    folder: str
    standing: Standing
    why: str | None = None
    # Among those that meet the floor and were not dropped. Those that cannot be told apart share one.
    rank: int | None = None
    floor: Result | None = None
    # The task's main score, and the share of its questions that passed.
    score: Estimate | None = None
    pass_share: float | None = None
    gpus: int | None = None
    # At the passing load.
    passed_per_s: float | None = None
    passed_per_s_per_gpu: float | None = None
    passed_per_joule: float | None = None
    passed_per_usd: float | None = None
    bounds: Bounds
    sizing: Sizing | None = None
    cold_start: ColdStart | None = None
    requests: Outcomes


class Tuning(OfRuns, tag="tuning", kw_only=True):
    result: Result
    best: Configuration | None = None
    rank_by: str
    # Whether tasks can pass. If not, each one that is answered counts.
    graded: bool
    models: list[str]
    slo: list[str]
    min_score: list[str] = []
    load: str
    unit: str
    configurations: list[Configuration]
    requests: Outcomes
    duration_s: float

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        yield Check(rule="best", result=self.result, description="A best configuration must be shown")

    def standing(self, *wanted: Standing) -> list[Configuration]:
        return [configuration for configuration in self.configurations if configuration.standing in wanted]


def summarise(
    candidates: Sequence[ServerCandidate], rank_by: str, stopped: str | None, how_to_resume: str, duration_s: float
) -> Tuning:
    best = race.leader(candidates)
    rows = {candidate: _row(candidate, best, candidates) for candidate in candidates}

    def standing(*wanted: Standing) -> list[ServerCandidate]:
        return [candidate for candidate in candidates if rows[candidate].standing in wanted]

    def order(candidate: ServerCandidate) -> tuple[int, float]:
        pace = candidate.pace.passing if candidate.is_searched else candidate.pace.likely
        return _ORDER[rows[candidate].standing], -candidate.merit(pace)

    ranked = [candidate for candidate in standing("winner", "tied", "beaten") if candidate.is_sound]
    for candidate in ranked:
        rows[candidate].rank = 1 + sum(other.outdoes(candidate) for other in ranked)
    unsettled = [rows[candidate] for candidate in standing("unsettled")]
    # One that merely ties with the best would change nothing.
    faster = [candidate for candidate in standing("unproven") if not best or candidate.outdoes(best)]
    is_firm = bool(best and best.bracket.safe_pass)
    searched = [candidate.capacity for candidate in candidates if candidate.capacity]
    findings = [
        *_about_unsettled(unsettled if is_firm or not best else [rows[best], *unsettled], stopped, how_to_resume),
        *_about_floors(faster),
        *_about_failures(standing("failed")),
        *(_about_best(best, standing("tied"), stopped) if best else ()),
    ]
    qualities = [candidate.graded.quality for candidate in candidates if candidate.graded and candidate.graded.quality]
    return Tuning(
        status="interrupted" if stopped else "complete",
        simulated=any(capacity.simulated for capacity in searched),
        result=decide(
            missed=all(candidate.is_out for candidate in candidates), shown=is_firm and not (unsettled or faster)
        ),
        best=rows[best] if best else None,
        rank_by=rank_by,
        graded=any(quality.passed is not None for quality in qualities),
        models=list(dict.fromkeys(capacity.model for capacity in searched)),
        slo=searched[0].slo,
        min_score=[str(gate) for gate in candidates[0].spec.min_score],
        load=searched[0].load,
        unit=str(searched[0].unit),
        configurations=[rows[candidate] for candidate in sorted(candidates, key=order)],
        requests=sum((row.requests for row in rows.values()), Outcomes()),
        duration_s=duration_s,
        findings=findings,
    )


def _standing(
    candidate: ServerCandidate, best: ServerCandidate | None, candidates: Sequence[ServerCandidate]
) -> tuple[Standing, str | None]:
    if candidate.error:
        return "failed", candidate.error
    if candidate.floor == "fail":
        return "out", candidate.why_not_floor
    if candidate.is_out and candidate.fault:
        return "out", candidate.fault.message
    if candidate is best:
        return "winner", None
    if race.is_beaten(candidate, candidates):
        return "beaten" if candidate.is_searched else "dropped", None
    if candidate.floor == "unproven":
        return "unproven", candidate.why_not_floor
    if not candidate.pace.passing:
        return "unsettled", "no load was shown to pass" if candidate.capacity else "not tried"
    if not candidate.is_sound:
        return "unsettled", candidate.fault.message if candidate.fault else "not graded"
    if not candidate.divisor(candidate.bracket):
        return "unsettled", "it has no reliable figure to rank by"
    if best and race.may_be_far_ahead(candidate, best):
        return "unsettled", "more time may put it well ahead"
    return "tied", None


def _row(
    candidate: ServerCandidate, best: ServerCandidate | None, candidates: Sequence[ServerCandidate]
) -> Configuration:
    (standing, why), pace, bracket = _standing(candidate, best, candidates), candidate.pace, candidate.bracket
    is_known = candidate.pass_share is not None and standing != "failed"
    work = pace.passing * (candidate.pass_share or 0) if is_known and pace.passing else None
    ends = [candidate.merit(end) if 0 < end < math.inf else None for end in (pace.low, pace.high)]
    quality, searched = candidate.graded and candidate.graded.quality, candidate.capacity
    return Configuration(
        settings={name: str(value) for name, value in candidate.point.settings.items()},
        command=str(candidate.spec.serve),
        capacity=searched.capacity if searched else Ends(),
        folder=candidate.folder.path.name,
        standing=standing,
        why=why,
        floor=candidate.floor if candidate.spec.min_score else None,
        score=next(iter(quality.metrics.values()), None) if quality else None,
        pass_share=candidate.pass_share if quality and quality.passed is not None else None,
        gpus=candidate.spec.gpus,
        bounds=Bounds(*ends) if is_known and candidate.divisor(bracket) else Bounds(),
        sizing=searched.sizing if searched else None,
        cold_start=candidate.cold_start,
        requests=(searched.requests if searched else Outcomes())
        + (candidate.graded.requests if candidate.graded else Outcomes()),
    ).fill({name: ratio(work, candidate.taken(per, bracket)) for per, name in FIGURES.items()})


def named(names: Sequence[str]) -> str:
    return some_of(names, _MOST_NAMED) if len(names) > _MOST_NAMED else listed(names)


def _about_unsettled(rows: Sequence[Configuration], stopped: str | None, how_to_resume: str) -> Iterator[Finding]:
    if stopped:
        yield Finding("interrupted", "warning", f"The tuning stopped because {STOP_CAUSES[stopped]}.", how_to_resume)
    if rows:
        names = named([f"{label(row.settings)} ({(row.why or 'its pass may be chance').rstrip('.')})" for row in rows])
        step = "" if stopped else how_to_resume
        yield Finding("not_settled", "warning", f"Too little is known of {names}.", step)


def _about_floors(faster: Sequence[ServerCandidate]) -> Iterator[Finding]:
    if faster:
        message = f"{named([row.name for row in faster])} may or may not meet the floor: {faster[0].why_not_floor}."
        yield Finding("floor_unproven", "warning", message, "Settle that and tune again, or lower --min-score.")


def _about_failures(failed: Sequence[ServerCandidate]) -> Iterator[Finding]:
    if failed:
        others = f", and so did {counted(len(failed) - 1, 'other')}" * (len(failed) > 1)
        message = f"{failed[0].name} failed{others}. {failed[0].error}"
        yield Finding("configuration_failed", "warning", message, "Each one's folder has its server.log.")


def _about_best(best: ServerCandidate, tied: Sequence[ServerCandidate], stopped: str | None) -> Iterator[Finding]:
    if tied:
        message = f"{named([row.name for row in (best, *tied)])} cannot be told apart."
        step = "A smaller --tolerance, or more questions, may part them; or choose on other grounds."
        if any(math.isinf(row.pace.high) for row in (best, *tied) if row.is_searched):
            step = "No load was shown to be too much for one of them. Raise --max-load, or give the client more room."
        elif not all(row.is_searched for row in (best, *tied)):
            step = "Their searches were cut short. More time may part them."
        yield Finding("not_told_apart", "info", message, step)
    for finding in best.capacity.findings if best.capacity else ():
        matters = finding.severity != "info" or finding.kind == "ceiling_reached"
        if matters and not (stopped and finding.kind == "evidence_short"):
            yield msgspec.structs.replace(finding, message=f"Of {best.name}: {finding.message}")
    if best.graded:
        of_quality = [each for each in best.graded.findings if each.doubt and "quality" in each.doubt.metrics]
        yield from gathered({"its graded run": msgspec.structs.replace(best.graded, findings=of_quality)})
