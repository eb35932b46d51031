"""The verdict of MLPerf's edge-agentic accuracy gate."""

from collections import defaultdict
from collections.abc import Iterator

from infermeter.analysis.analysis import Analysis
from infermeter.model.finding import Finding
from infermeter.model.summary import Summary
from infermeter.model.summary.mlperf import UNVERIFIED, EdgeAgentic
from infermeter.model.verdict import Check, decide, misses
from infermeter.render.section import Section
from infermeter.spec.parts import GradedOptions
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import episodes, journal
from infermeter.tasks.agents.bfcl import edge


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section | None:
    if analysis.spec.task != edge.NAME:
        return None
    passes: dict[str, list[bool]] = defaultdict(list)
    graded = [episode for episode in episodes.read(folder, journal.read(folder)) if episode.passed is not None]
    for episode in graded:
        passes[str(episode.requests[0].group)].append(bool(episode.passed))
    scores = edge.scores({subset: (sum(passed), len(passed)) for subset, passed in passes.items()})
    count = len({episode.requests[0].sample for episode in graded})
    departures = list(_departures(analysis.spec, analysis.manifest.server.model, count))
    findings = [Finding("mlperf_unverified", "info", UNVERIFIED, "Say so wherever you quote it.")]
    if departures:
        message = f"This is not the gate as MLPerf sets it: {'; '.join(departures)}."
        findings.append(Finding("edge_agentic_differs", "warning", message, "Do not compare it with MLPerf's results."))
    summary.edge_agentic = EdgeAgentic(
        edge.ROUND, count, scores, edge.GATES, unverified=True, comparable=not departures
    )
    listed = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
    return Section(
        findings=findings,
        checks=[_check(name, scores.get(name), whole=count == edge.SAMPLES) for name in edge.GATES],
        lines=[("Edge agentic", f"{listed or 'no scores'} (unverified)")],
    )


def _check(name: str, score: float | None, *, whole: bool) -> Check:
    limit = edge.GATES[name]
    known = score is not None and whole
    shown = "not measured" if score is None else f"{score:.2f}"
    part = "" if whole else f"; the gate is on {edge.SAMPLES} samples"
    return Check(
        slo=f"{name}>={limit}", metric=name, limit=limit, observed=score,
        result=decide(missed=known and misses(score or 0, limit, higher_is_better=True), shown=known),
        description=f"the {name} score was {shown} (minimum {limit}{part})",
    )  # fmt: skip


def _departures(spec: GradedOptions, model: str, count: int) -> Iterator[str]:
    if count != edge.SAMPLES:
        yield f"it has {count:,} samples, not {edge.SAMPLES}"
    if edge.MODEL.partition("/")[2].lower() not in model.lower():
        yield f"the model's name is not {edge.MODEL}"
    if (spec.temperature, str(spec.output_tokens)) != (0, str(edge.MAX_TOKENS)):
        yield f"it is not at temperature 0 and {edge.MAX_TOKENS:,} tokens"
    if spec.tool_protocol != "native":
        yield "the tools were offered as text"
    if not spec.has_one_user:
        yield "it is not one request at a time"
