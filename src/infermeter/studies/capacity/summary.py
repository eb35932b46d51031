"""The summary of a capacity search: its bracket, its probes, and the replicas that a demand needs."""

from collections.abc import Iterator

from infermeter.errors import InfermeterError
from infermeter.model.figures import Part, Statistic, present, ratio
from infermeter.model.manifest import ColdStart
from infermeter.model.summary import Outcomes
from infermeter.model.summary.spending import Cost, Energy
from infermeter.model.summary.tasks import Quality
from infermeter.model.verdict import Check, Result, decide, doubt_on_metric
from infermeter.runner.results import Results
from infermeter.spec import Spec
from infermeter.studies.capacity import findings as capacity_findings
from infermeter.studies.capacity.evidence import Evidence
from infermeter.studies.capacity.reading import ProbeResult
from infermeter.studies.capacity.search import Goal, SearchResult
from infermeter.studies.capacity.sizing import REQUESTS_PER_S, Demand, Sizing, size
from infermeter.studies.capacity.timetable import Timetable
from infermeter.studies.summaries import OfRuns
from infermeter.studies.units import load_unit


class Ends(Part):
    """A load that was shown to pass, and a higher one that was shown to fail."""

    passing: int | float | None = None
    failing: int | float | None = None


class Probed(Part, kw_only=True):
    folder: str
    rate: float | None = None
    concurrency: float | None = None
    unit: str | None = None
    trace_speed: float | None = None
    # Whether it had only the trace's busiest stretch, which counts for neither end.
    part_of_trace: bool = False
    result: Result
    # Whether it lies between the ends, since chance could explain its result.
    may_be_chance: bool = False
    # Whether the search stopped on it, for a cause other than its load.
    void: bool = False
    episodes: int | None = None
    requests: Outcomes
    duration_s: float
    stopped_early: bool
    backlog: str | None = None
    client_limited: bool
    # By limit: those on a time, and the others.
    observed_ms: dict[str, float]
    observed: dict[str, float] = {}
    requests_per_s: float | None = None
    shared_prefix_share: float | None = None
    cached_share: float | None = None


class AtCapacity(Part):
    """Of the passing probe."""

    folder: str
    requests_per_s: float | None = None
    output_tokens_per_s: float | None = None
    requests_per_s_per_gpu: float | None = None
    output_tokens_per_s_per_gpu: float | None = None
    inputs_per_s_per_gpu: float | None = None
    inputs_per_s: float | None = None
    input_tokens_per_s: float | None = None
    ttft_ms: Statistic | None = None
    tpot_ms: Statistic | None = None
    e2e_ms: Statistic | None = None
    quality: Quality | None = None
    energy: Energy | None = None
    cost: Cost | None = None


class Capacity(OfRuns, tag="capacity", kw_only=True):
    model: str
    slo: list[str]
    load: str
    # Of the loads. The first release did not store it.
    unit: str | None = None
    tolerance: float
    capacity: Ends
    # The same ends as speeds of the trace, if it was replayed at its own times.
    trace_speed: Ends | None = None
    # The requests that an episode made at the passing load, unless each is one.
    requests_per_episode: float | None = None
    # Where the load is of agents at a time. The power is the metered mean at that load.
    agents_per_gpu: float | None = None
    agents_per_megawatt: float | None = None
    at_capacity: AtCapacity | None = None
    sizing: Sizing | None = None
    requests: Outcomes
    probes: list[Probed]
    duration_s: float = 0
    cold_start: ColdStart | None = None

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        none_passes = any(finding.kind == "no_load_passes" for finding in self.findings)
        result = decide(missed=none_passes, shown=self.capacity.passing is not None)
        yield Check(rule="capacity", result=result, description="Some load must be shown to pass")


def summarise(
    spec: Spec,
    goal: Goal,
    search: SearchResult,
    runs: dict[ProbeResult, Results],
    stopped: str | None,
    error: InfermeterError | None,
    demand: Demand | None,
    trace: Timetable | None,
) -> Capacity:
    first, (low, high) = next(iter(runs.values())), search.bracket.ends()
    low = None if search.ending == "unreliable" else low
    best = runs[low.last] if low else None
    unit = load_unit(goal.load, first.manifest.workload)
    by_chance = [reading for result in ("pass", "fail") for reading in search.bracket.left_to_chance(result)]
    findings = [
        *capacity_findings.about_search(goal, search, stopped, error, unit, trace),
        *(capacity_findings.about_passing_run(best, goal) if best else ()),
        *capacity_findings.about_failures({reading: runs[reading] for reading in search.readings}, unit),
        *(() if trace else capacity_findings.about_prompts(first, sum(reading.episodes for reading in runs))),
    ]
    failing = high.load if high and not high.last.client_limited else None
    ends = Ends(low.load if low else None, failing)
    each = best.summary.requests.sent / low.last.episodes if low and best else 1
    agents = low.load if low and unit == "tasks at a time" else None
    sizing = None
    if low and best and demand:
        # A user of a closed loop sends at the server's pace.
        requests_per_load = each if goal.open_loop else (best.summary.requests_per_s or 0) / low.load
        scale, of_demand = (requests_per_load, REQUESTS_PER_S) if demand.unit == REQUESTS_PER_S else (1, unit)
        sizing = size(spec, demand.amount, of_demand, low.load * scale, failing and failing * scale) if scale else None
    return Capacity(
        status="interrupted" if stopped else "complete",
        model=first.manifest.server.model,
        simulated=bool(first.summary.simulated),
        slo=Spec.of(first.manifest).slo.written(),
        load=goal.load,
        unit=unit,
        tolerance=goal.tolerance,
        capacity=ends,
        trace_speed=Ends(*(end and trace.speed(end) for end in (ends.passing, ends.failing))) if trace else None,
        requests_per_episode=None if unit.startswith("request") or not low else each,
        agents_per_gpu=ratio(agents, spec.gpus),
        agents_per_megawatt=ratio(agents, _watts(best) if best else None, 1e6),
        at_capacity=_at_capacity(best) if best else None,
        sizing=sizing,
        requests=sum((results.summary.requests for results in runs.values()), Outcomes()),
        probes=[
            probe_row(reading, run, void=reading not in search.readings, by_chance=reading in by_chance)
            for reading, run in runs.items()
        ],
        cold_start=first.manifest.server.cold_start,
        findings=findings,
    )


def _watts(best: Results) -> float | None:
    energy, findings = best.summary.energy, best.summary.findings
    is_doubted = doubt_on_metric("mean_watts", findings)
    return None if not energy or is_doubted else energy.steady_watts or energy.mean_watts


def _at_capacity(best: Results) -> AtCapacity:
    return AtCapacity(
        best.folder.path.name, *(getattr(best.summary, name) for name in AtCapacity.__struct_fields__[1:])
    )


def probe_row(reading: ProbeResult, results: Results, *, void: bool, by_chance: bool = False) -> Probed:
    trial, summary = reading.trial, results.summary
    checks = [check for check in summary.checks if check.statistic]
    speed = Spec.of(results.manifest).trace_speed
    is_part = bool(speed) and trial.requests < (results.manifest.workload.rows or 0)
    is_open = void or is_part or (reading.doubt and reading.verdict != "fail")
    return Probed(
        folder=results.folder.path.name,
        rate=trial.load if trial.open_loop else None,
        concurrency=None if trial.open_loop else trial.load,
        unit=load_unit("rate" if trial.open_loop else "concurrency", results.manifest.workload),
        trace_speed=speed,
        part_of_trace=is_part,
        result="unproven" if is_open else Evidence.of([reading]).result,
        may_be_chance=by_chance,
        void=void,
        episodes=reading.episodes,
        requests=summary.requests,
        duration_s=reading.seconds,
        stopped_early=results.manifest.outcome.stopped == "enough" and reading.episodes < trial.requests,
        backlog=reading.backlog.trend if trial.open_loop else None,
        client_limited=reading.client_limited,
        observed_ms=present({str(check.slo): check.observed_ms for check in checks}),
        observed=present({str(check.slo): check.observed for check in checks}),
        requests_per_s=summary.requests_per_s,
        shared_prefix_share=summary.shared_prefix_share,
        cached_share=summary.cached_share,
    )
