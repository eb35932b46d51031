"""The summary of a speculation study: what it gained at each load, what it wasted and what it changed."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from infermeter.decisions.runs import Measured
from infermeter.decisions.speculation import pairing
from infermeter.decisions.speculation.pairing import RunPair
from infermeter.model.figures import Estimate, Part, present
from infermeter.model.finding import Finding, worst_first
from infermeter.model.summary.server import Speculation
from infermeter.model.verdict import Check, Result, worst
from infermeter.spec import Spec
from infermeter.studies import summaries
from infermeter.studies.summaries import OfRuns
from infermeter.telemetry.speculation_panel import unreal_prompts

# Findings of single runs that the study says once, or that do not bear on a comparison of means.
_HANDLED = ("generated_prompts", "too_few_requests", "repeated_prompts")


class Side(Part):
    folders: list[str]
    output_tokens_per_s: float | None = None


class AtLoad(Part, kw_only=True):
    rate: float | None = None
    concurrency: float | None = None
    speedup: Estimate | None = None
    decode_speedup: Estimate | None = None
    # Why the speed-up has no interval, if a doubt could change which side is ahead.
    doubt: str | None = None
    # Of the candidate's runs, by their limits.
    result: Result | None = None
    unproven: str | None = None
    pairs: int
    speculation: Speculation | None = None
    outputs: pairing.Changed | None = None
    score: pairing.ScoreChange | None = None
    baseline: Side
    candidate: Side

    @property
    def load(self) -> float:
        return self.rate or self.concurrency or 0


class Gains(OfRuns, tag="speculation", kw_only=True):
    model: str
    load: str
    helps_up_to: float | None = None
    stops_helping_at: float | None = None
    speculation: Speculation | None = None
    outputs: pairing.Changed | None = None
    score: pairing.ScoreChange | None = None
    loads: list[AtLoad]

    def __post_init__(self) -> None:
        # It helps where the whole interval is above 1. It stops at the next load after the last such.
        lows = {row.load: row.speedup.low for row in self.loads if row.speedup and row.speedup.has_interval}
        self.helps_up_to = max((load for load, low in lows.items() if low > 1), default=None)
        self.stops_helping_at = min((load for load in lows if load > (self.helps_up_to or 0)), default=None)

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        if any(row.speedup is None for row in self.loads):
            yield Check(rule="answered", result="fail", description="At a load, no prompt was answered by both servers")
        for check in summaries.at_best([row.result for row in self.loads], "load with the candidate"):
            why = next((row.unproven for row in self.loads if row.unproven), None)
            check.description += f" ({why})" * (check.result == "unproven" and bool(why))
            yield check


def summarise(kind: str, pairs: Mapping[float, Sequence[RunPair]], stopped: str | None) -> Gains:
    first, *_ = every = [pair for at_load in pairs.values() for pair in at_load]
    summary = Gains(
        status="interrupted" if stopped else "complete",
        model=first.candidate.manifest.server.model,
        simulated=bool(first.candidate.summary.simulated or first.baseline.summary.simulated),
        load=kind,
        loads=[_at_load(pairs[load]).fill({kind: load}) for load in sorted(pairs)],
        findings=[],
    )
    _add_effects(summary, every)
    summary.findings = worst_first(_findings(summary, every, stopped))
    return summary


def _add_effects(to: Gains | AtLoad, pairs: Sequence[RunPair]) -> None:
    matches = [match for pair in pairs for match in pair.matches]
    to.speculation = _pooled([pair.candidate.summary.speculation for pair in pairs])
    to.score = pairing.scores(pairing.joined(pairs))
    if Spec.of(pairs[0].candidate.manifest).temperature == 0:
        to.outputs = pairing.changed_outputs(matches)


def _at_load(pairs: Sequence[RunPair]) -> AtLoad:
    def side(runs: Sequence[Measured]) -> Side:
        return Side([run.folder.path.name for run in runs], _mean([run.summary.output_tokens_per_s for run in runs]))

    both = pairing.joined(pairs)
    difference = both.difference(pairing.WHOLE_REPLY)
    results = [result for pair in pairs if (result := pair.candidate.summary.result)]
    row = AtLoad(
        speedup=pairing.speed_up(both, pairing.WHOLE_REPLY),
        decode_speedup=pairing.speed_up(both, pairing.DECODING),
        doubt=difference.doubt if difference else None,
        result=worst(results) if results else None,
        unproven=next(filter(None, (summaries.why_unproven(pair.candidate.summary) for pair in pairs)), None),
        pairs=sum(len(pairing.answered(pair.matches)) for pair in pairs),
        baseline=side([pair.baseline for pair in pairs]),
        candidate=side([pair.candidate for pair in pairs]),
    )
    _add_effects(row, pairs)
    return row


def _mean(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values)) / len(values)


def _pooled(runs: Sequence[Speculation | None]) -> Speculation | None:
    """Several runs' speculation figures as one. Gauges are no counts, so they can only be averaged."""
    if not (known := [figures for figures in runs if figures]):
        return None
    if not all(run.draft_tokens for run in known):
        return Speculation().fill(
            {name: _mean([getattr(run, name) for run in known]) for name in ("acceptance_rate", "mean_accepted_length")}
        )
    pooled = Speculation.counted(
        sum(run.draft_tokens or 0 for run in known), sum(run.accepted_tokens or 0 for run in known)
    )
    if all(drafts := [run.drafts or 0 for run in known]):
        reached = ([share * count for share in run.by_position] for run, count in zip(known, drafts, strict=True))
        pooled.add_drafts(sum(drafts), list(map(sum, itertools.zip_longest(*reached, fillvalue=0))))
    groups = sorted({name for run in known for name in run.by_group})
    pooled.by_group = present({name: _pooled([run.by_group.get(name) for run in known]) for name in groups})
    return pooled


def _findings(summary: Gains, every: Sequence[RunPair], stopped: str | None) -> Iterator[Finding]:
    manifest = every[0].candidate.manifest
    if stopped:
        yield Finding("interrupted", "warning", "The study stopped before its last load.", "Repeat it.")
    yield from unreal_prompts(manifest.workload)
    yield from _about_servers(summary, every)
    if (outputs := summary.outputs) and outputs.changed:
        yield Finding(
            "outputs_changed",
            "warning",
            f"{outputs.changed:,} of {outputs.compared:,} replies differed at temperature 0. Exact speculation "
            "changes none, but rounding that depends on the batch can.",
            "Use --task to see whether the score changed." if summary.score is None else "Go by the score.",
            msgspec.structs.asdict(outputs),
        )
    if summary.score and ((change := summary.score.change).low > 0 or change.high < 0):
        message = f"The score changed by {change.value:+.3f} ({change.low:+.3f} to {change.high:+.3f})."
        advice = "Check that the candidate verifies every draft, and serves the same weights."
        yield Finding(
            "score_changed", "error" if change.value < 0 else "warning", message, advice, msgspec.structs.asdict(change)
        )
    yield from summaries.about_openings(manifest.workload)
    rows, sent = manifest.workload.rows, sum(pair.episodes for pair in every)
    if rows and sent > rows and not (manifest.workload.kept_fresh_by or Spec.of(manifest).vary_starts):
        message = f"Each server was sent {sent:,} prompts and the data has {rows:,}, so their caches had seen some."
        yield Finding("prompts_reused", "warning", message, "Use more rows, or --vary-starts.", {"rows": rows})
    runs = {run.folder.path.name: run.summary for pair in every for run in (pair.baseline, pair.candidate)}
    yield from summaries.gathered(runs, _HANDLED)


def _about_servers(summary: Gains, every: Sequence[RunPair]) -> Iterator[Finding]:
    before, after = every[0].baseline.manifest.server.model, summary.model
    if before != after:
        message = f"The baseline serves '{before}' and the candidate '{after}'."
        yield Finding("models_differ", "warning", message, "Make sure that they are the same weights.")
    if any(pair.baseline.summary.speculation is not None for pair in every):
        message = "The baseline speculates too, so this compares two kinds of speculation."
        yield Finding("baseline_speculates", "warning", message, "Check that the two URLs are the right way round.")
    if summary.speculation is None:
        message = "The candidate reported no drafts: it made none, or it does not say."
        advice = "Check that speculation is on, and that its /metrics can be reached."
        yield Finding("no_drafts", "warning", message, advice)
