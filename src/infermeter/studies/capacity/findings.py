"""What a capacity search leaves in doubt."""

import math
from collections.abc import Iterator, Mapping

from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.model.finding import Finding
from infermeter.model.verdict import Check, doubt_on
from infermeter.render.text import number, span
from infermeter.render.wording import describe_check
from infermeter.runner.results import Results
from infermeter.spec import Spec
from infermeter.studies.capacity.reading import ProbeResult
from infermeter.studies.capacity.search import Goal, SearchResult
from infermeter.studies.capacity.timetable import Timetable
from infermeter.studies.summaries import STOP_CAUSES, about_openings, gathered
from infermeter.studies.units import with_unit

# What the search itself deals with, in the findings of the passing run.
_HANDLED = ("too_few_requests", "queue_growing", "simulated")


def about_search(
    goal: Goal,
    search: SearchResult,
    stopped: str | None,
    error: InfermeterError | None,
    unit: str,
    trace: Timetable | None,
) -> Iterator[Finding]:
    _, high = search.bracket.ends()
    if error:
        yield Finding("interrupted", "warning", f"The search stopped. {error}", "Fix the cause and repeat it.")
    elif stopped:
        yield Finding("interrupted", "warning", f"The search stopped because {STOP_CAUSES[stopped]}.", "Repeat it.")
    if high and high.last.client_limited:
        yield Finding(
            "client_limit",
            "warning",
            f"At {high.load:g} {unit} the client was the limit, not the server, whose capacity may be higher.",
            "Give the client a core that the server does not use, or shorter replies to read. "
            "For an agent, search on a --replay of it.",
            {"load": high.load},
        )
    if pair := search.bracket.contradiction:
        yield Finding(
            "contradictory_evidence",
            "warning",
            f"The server failed at {pair[0].load:g} {unit} and passed at {pair[1].load:g}, so something other "
            "than the load changed.",
            "Look for other clients, autoscaling, throttling or a cold start, then repeat the search.",
            {"failed_at": pair[0].load, "passed_at": pair[1].load},
        )
    if search.ending != "confirmed" and (not error or search.bracket.passes):
        yield _about_ending(goal, search, unit, trace)


def _about_ending(goal: Goal, search: SearchResult, unit: str, trace: Timetable | None) -> Finding:
    if search.ending == "none_passes":
        alone = (search.alone and search.alone.verdict == "fail") or not goal.open_loop
        how = "one at a time" if alone else f"at {search.bracket.loads[0].load:g} {unit}"
        message = f"No load passes: requests failed or missed the limits even {how}."
        failures, step = search.readings[-1].failures, "Loosen --slo, or shorten the prompts or the replies."
        if failures.failed > failures.allowed:
            step = "Find out why requests fail, or are not answered within --drain."
        return Finding("no_load_passes", "error", message, step)
    if search.ending == "unmeasured":
        names = ", ".join(str(limit) for limit, ratios in search.readings[-1].ratios.items() if not len(ratios))
        message = f"No request had a value for {names}, so no load can be shown to pass."
        return Finding("limit_unmeasured", "error", message, "TPOT needs replies of several tokens, in several chunks.")
    if search.ending == "unreliable" and (cause := search.readings[-1].doubt):
        message = f"The search stopped, since its figures say nothing of the limits. {cause.message}"
        return Finding("limit_unmeasured", "error", message, cause.next_step, doubt=cause.doubt)
    if search.ending == "ceiling":
        message = f"The server passed at --max-load {goal.ceiling:g}, so its capacity is at least that."
        return Finding("ceiling_reached", "info", message, "Raise --max-load to find where it fails.")
    message, evidence = _shortfall(goal, search, unit)
    longer = "the search to finish" if search.ending == "stopped" else "a longer --max-time"
    if goal.ceiling and not search.bracket.over and any(e.load >= goal.ceiling for e in search.bracket.under):
        if any(e.load >= goal.ceiling for e in search.bracket.passes):
            message = f"The server passed at --max-load {goal.ceiling:g}, on probes too short to rule out chance."
        advice = f"To be sure of that load, allow {longer}. To find where it fails, raise --max-load."
        return Finding("evidence_short", "warning", message, advice)
    if search.needs_s and search.ending == "time":
        evidence["more_time_s"] = search.needs_s
        longer = f"about {span(search.needs_s)} more of --max-time"
    advice = f"For a bracket within {goal.tolerance * 100:g}%, allow {longer}."
    if trace:
        advice += f" A pass takes a whole replay, {span(trace.period_s)} at the trace's own speed."
    less = "a shorter --trace-window" if trace else "a lower percentile in --slo"
    advice += f" A wider --tolerance, or {less}, needs less."
    return Finding("evidence_short", "warning", message, advice, evidence)


def _shortfall(goal: Goal, search: SearchResult, unit: str) -> tuple[str, dict[str, float]]:
    bracket = search.bracket
    low, high = bracket.ends()
    if not low:
        looked = f", though {bracket.under[-1].load:g} {unit} was not shown to fail" if bracket.under else ""
        return f"No probe was long enough to prove a pass{looked}.", {}
    if not high or high.last.client_limited:
        return "No load was shown to fail, so the capacity may be much higher.", {}
    passed, failed = (
        [evidence.trial.load for evidence in bracket.left_to_chance(result)] for result in ("pass", "fail")
    )
    seen = [f"{max(passed):g} passed"] if passed else []
    seen += [f"{min(failed):g} failed"] if failed else []
    between = f" Between them {' and '.join(seen)}, but on too few requests to rule out chance." if seen else ""
    if bracket.width == math.inf:
        return f"The probes were too short to rule out chance, so the capacity may lie outside the ends.{between}", {}
    apart = f"a factor of {1 + bracket.width:.1f}" if bracket.width >= 1 else f"{bracket.width:.1%}"
    message = f"The bracket's ends are {apart} apart, not {goal.tolerance * 100:g}%."
    return message + (between or " No load between them was shown to pass or to fail."), {"width": bracket.width}


def about_passing_run(best: Results, goal: Goal) -> Iterator[Finding]:
    for check in best.summary.checks:
        if check.result == "pass" or _was_searched_on(check, best, goal):
            continue
        said = describe_check(check).rstrip(".")
        if check.result == "fail":
            message = f"The search goes by latency and power. At the passing load, a gate was not met: {said}."
            yield Finding("gate_not_met", "error", message, "Use a sweep to see it against load.")
        else:
            step = "For longer probes, give --requests or --duration." if check.requests_needed else ""
            yield Finding("limit_unproven", "error", f"At the passing load, a limit is unproven: {said}.", step)
    yield from gathered({"the passing probe": best.summary}, _HANDLED)


def _was_searched_on(check: Check, probe: Results, goal: Goal) -> bool:
    """Whether the search has weighed all that the check rests on, over its probes together."""
    if check.rule or check.metric == metrics.FAILED_SHARE.name:
        return True
    if not check.statistic:
        return False
    by_finding = doubt_on(check, probe.summary.findings)
    return bool(by_finding) or (not check.doubt and any(check.slo == str(limit) for limit in goal.slo))


def about_failures(runs: Mapping[ProbeResult, Results], unit: str) -> Iterator[Finding]:
    """At the lowest load that had too many, and at the first that met an outage."""
    outages = ((reading.trial, finding) for reading, run in runs.items() if (finding := run.summary.finding("outage")))
    for trial, outage in [pair for pair in outages if pair[1].severity == "error"][:1]:
        message = f"The probe at {with_unit(trial.load, unit)} failed by an outage, which its load may not have caused."
        yield Finding("outage", "warning", f"{message} {outage.message}", outage.next_step, outage.evidence)
    failing = [(reading.trial, run.summary) for reading, run in runs.items() if run.summary.too_many_failed]
    for trial, summary in sorted(failing, key=lambda pair: (pair[0].open_loop, pair[0].load))[:1]:
        if cause := summary.finding("requests_failed"):
            where = "One at a time" if trial.duration_s is None else f"At {with_unit(trial.load, unit)}"
            step = "To allow more, add a limit such as errors<=5% to --slo."
            yield Finding("probes_had_failures", "info", f"{where}: {cause.message}", step)


def about_prompts(first: Results, episodes: int) -> Iterator[Finding]:
    workload = first.manifest.workload
    yield from about_openings(workload)
    if (rows := workload.rows) and episodes > rows and not Spec.of(first.manifest).vary_starts:
        how = (
            f"Each pass had a new {workload.kept_fresh_by}" if workload.kept_fresh_by else "They were repeated exactly"
        )
        yield Finding(
            "prompts_reused",
            "info" if workload.kept_fresh_by else "warning",
            f"The search sent {episodes:,} prompts and the data has {rows:,}. {how}.",
            f"To send each only once, the search needs {number(episodes)} different ones or more.",
            {"rows": rows, "episodes": episodes},
        )
