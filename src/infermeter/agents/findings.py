"""Doubts about a run of a user's agent or harness."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from infermeter.analysis.analysis import Analysis
from infermeter.model import metrics
from infermeter.model.finding import OF_WORK, Doubt, Finding, Severity, counted
from infermeter.model.manifest import Manifest
from infermeter.model.metric import PerRequest
from infermeter.model.summary import Summary
from infermeter.model.verdict import Check, decide, misses
from infermeter.render.section import Section
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import journal
from infermeter.tasks.agents.journal import End, ProgramUse

# Of the cores: the agents' share at which they wait for one, alone or on a machine that is this busy.
_ALONE, _BESIDE_OTHERS, _BUSY = 0.7, 0.25, 0.85
# A busy core's power, on the high side, and the share of the energy that would matter.
_CORE_WATTS, _NOTABLE_ENERGY = 20, 0.01
_NOTABLE_SHARE = 0.05


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section | None:
    manifest = analysis.manifest
    if not manifest.workload.driven_by:
        return Section(findings=list(_guessed_lengths(manifest)))
    known, requests = journal.read(folder), set(analysis.columns.table["request_id"].to_pylist())
    ends = [end for name, end in known.ends.items() if name in requests]
    findings = [
        *_failed(ends),
        *_not_streamed(analysis),
        *_several_models(folder, analysis),
        *_processors(known.uses, analysis, summary),
        *_inferred(manifest),
        *_unmatched(analysis),
    ]
    checks, failed = [], sum(bool(end.why) for end in ends)
    if failed and not summary.quality:  # A score would have counted them.
        too_many = misses(failed / len(ends), analysis.slo.most_failed_share, higher_is_better=False)
        result = decide(missed=too_many, shown=True)
        described = f"the agent failed in {failed:,} of {counted(len(ends), 'episode')}"
        checks.append(Check(metric="agent", result=result, description=described))
    if status := known.uses[-1].status if known.uses else None:
        described = f"the program ended with exit status {status}"
        checks.append(Check(metric="program", result="fail", description=described))
    return Section(findings=findings, checks=checks)


def _failed(ends: Sequence[End]) -> Iterator[Finding]:
    if not (failed := [end for end in ends if end.why]):
        return
    endings = Counter[str](end.ending for end in failed)
    cause, _, lines = next(end.why for end in failed if end.ending == endings.most_common(1)[0][0]).partition(":\n")
    last = f" Its last error line: {lines.splitlines()[-1][:200].rstrip('.')}." if lines else ""
    severity: Severity = "error" if len(failed) > _NOTABLE_SHARE * len(ends) else "warning"
    message = f"The agent failed in {len(failed):,} of {counted(len(ends), 'episode')}, most often as {cause}.{last}"
    yield Finding("agent_failed", severity, message, "Read those episodes in the report.", dict(endings))


def _not_streamed(analysis: Analysis) -> Iterator[Finding]:
    columns = analysis.columns
    answered = columns.ok & (columns["chunks"] > 0) & np.isnan(columns["inputs"])
    if not (whole := int((answered & np.isnan(columns["first_token_ns"])).sum())):
        return
    timed = [metric.name for metric in metrics.of_kind(PerRequest) if metric.needs_stream] + [metrics.CHUNK_GAP.name]
    yield Finding(
        "calls_not_streamed",
        "info",
        f"{whole:,} of {counted(answered.sum(), 'call')} did not stream, and have no TTFT or TPOT.",
        "To measure those on this traffic, replay it: infermeter run --replay with this folder.",
        {"calls": whole},
        Doubt(timed, "calls that did not stream have no such time (infermeter run --replay streams them)", True),
    )


def _several_models(folder: RunFolder, analysis: Analysis) -> Iterator[Finding]:
    manifest = analysis.manifest
    records = tables.read_records(folder.requests, ["model", "status"])
    models = Counter(record.model or manifest.server.model for record in records if record.status == "ok")
    if manifest.tariff and len(models) > 1:
        yield Finding(
            "several_models",
            "warning",
            f"The calls went to {len(models):,} models, such as {' and '.join(list(models)[:2])}, at one price.",
            "Send them all to one with --model.",
            {"models": len(models)},
            Doubt(["cost"], "several models were given one price", either_way=True),
        )


def _processors(uses: Sequence[ProgramUse], analysis: Analysis, summary: Summary) -> Iterator[Finding]:
    if not uses:
        return
    use, manifest = uses[0], analysis.manifest
    whose = "agents" if manifest.workload.driven_by == "agent" else "program"
    share, busy = (seconds / (use.cores * use.seconds) for seconds in (use.cpu_s, use.busy_s))
    is_crowded = use.cores > 1 if use.at_once is None else use.at_once > use.cores / 2 and use.at_once > 1
    if is_crowded and (share > _ALONE or (share > _BESIDE_OTHERS and busy > _BUSY)):
        yield Finding(
            "agents_cpu",
            "warning",
            f"The {whose} took {share:.0%} of this machine's {use.cores:g} cores, so they, and not only the server, "
            "set the load and the times.",
            "Use more cores, or load the server with infermeter run --replay and this folder.",
            {"share": share, "busy": busy},
            Doubt(["speed", "energy", *["cost"] * (not manifest.tariff)], f"the {whose} lacked processor time", True),
        )
    energy = summary.energy
    meters = [meter for meter in energy.meters if meter.counted and not meter.estimated] if energy else []
    is_inside = use.server_is_here and any(meter.boundary != "gpu" for meter in meters)
    if energy and is_inside and use.cpu_s * _CORE_WATTS > _NOTABLE_ENERGY * energy.joules:
        is_priced = summary.cost and summary.cost.electricity_usd is not None
        yield Finding(
            "agents_metered",
            "warning",
            f"The meter's boundary holds the {whose} too, which took {use.cpu_s:,.1f} s of processor time.",
            "Run infermeter on another host than the server, meter only GPUs, or replay this folder.",
            {"cpu_s": use.cpu_s},
            Doubt(["energy", *["cost"] * bool(is_priced)], f"the energy includes that of the {whose}", True),
        )


def _guessed_lengths(manifest: Manifest) -> Iterator[Finding]:
    if (share := manifest.workload.about.guessed_share) > _NOTABLE_SHARE:
        yield Finding(
            "lengths_guessed",
            "warning",
            f"The recording has no token count for {share:.0%} of its replies, so their lengths come from their text.",
            """Record it with --extra-body '{"stream_options": {"include_usage": true}}'.""",
            {"share": share},
            Doubt(OF_WORK, "the lengths of the recorded replies are not known", either_way=True),
        )


def _inferred(manifest: Manifest) -> Iterator[Finding]:
    """Outcomes that account for every episode confirm them."""
    about = manifest.workload.about
    if (count := about.inferred_episodes) and (not about.unmatched or about.unmatched.episodes):
        per_task = [metrics.TIME_TO_COMPLETION.name, metrics.TASK_TIME.name]
        per_task += [name for name in metrics.METRICS if name.endswith("per_task")]
        yield Finding(
            "episodes_inferred",
            "info",
            f"{counted(count, 'episode was', 'episodes were')} told apart only by the history that calls repeat. "
            "A sub-agent with a history of its own counts as a task, which makes tasks look quicker and cheaper.",
            "Have the program send an X-Session-ID header for each task, or give --outcomes.",
            {"episodes": count},
            Doubt(per_task, "no session header or outcome says which calls made a task"),
        )


def _unmatched(analysis: Analysis) -> Iterator[Finding]:
    if not (lost := analysis.manifest.workload.about.unmatched):
        return
    step = "Have the harness send an X-Session-ID header with each task's id, or run one task at a time."
    if lost.outcomes:
        per_pass = [name for name in metrics.METRICS if "passed" in name]
        yield Finding(
            "outcomes_unmatched",
            "warning",
            f"{lost.outcomes:,} of {counted(lost.total, 'outcome')} matched no episode, and are left out: "
            f"{', '.join(lost.outcome_names)}. The harness passed {lost.passed:,} in all.",
            f"{step} A task that broke before any call has nothing to measure: run it again.",
            {"outcomes": lost.outcomes, "total": lost.total, "passed": lost.passed},
            Doubt(["quality", *per_pass], "some outcomes matched no episode", either_way=True),
        )
    if lost.extra_calls:
        message = f"No outcome names {' or '.join(lost.extra_calls)}. It counts with a task that was then under way."
        yield Finding("extra_calls", "info", message, "A harness may try a model out so.")
    if lost.episodes:
        message = f"{counted(lost.episodes, 'episode')} matched no outcome: {', '.join(lost.episode_names)}."
        yield Finding("episodes_unmatched", "warning", message, step, {"episodes": lost.episodes})
