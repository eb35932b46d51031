"""Findings that comparisons, cards and leaderboards have in common."""

from collections.abc import Iterable

import numpy as np

from infermeter.decisions.runs import Entry
from infermeter.model.finding import Finding
from infermeter.render.text import percent


def unevenly_asked(rivals: Iterable[Entry], task: str) -> list[Finding]:
    """Under --duration a slow system gets less far into the data, and the rest may be harder or easier."""
    counts = {
        entry.name: len(np.unique(entry.rows.item))
        for entry in rivals
        if entry.manifest.workload.kind != "generated" and entry.summary.status == "complete"
    }
    if len(set(counts.values())) < 2:
        return []
    each = "; ".join(f"{name} {count:,}" for name, count in counts.items())
    message = f"The figures for {task} rest on different numbers of its items: {each}."
    return [Finding("not_comparable", "warning", message, "Give every run the same --requests, and no --duration.")]


def other_tokens(first: Entry, other: Entry, size: float) -> list[Finding]:
    """`size` is that of the other's tokens, as a multiple of the first's."""
    message = (
        f"A token of {other.name} holds {percent(abs(size - 1), 0)} {'more' if size > 1 else 'less'} text than one of "
        f"{first.name}. Figures by the token are compared by characters, in the tokens of {first.name}."
    )
    return [Finding("tokens_differ", "info", message, "They differ from the run's own report.")] * (size != 1)


def of_runs(chosen: Iterable[Entry]) -> list[Finding]:
    """What the runs' own reports warn of, which a decision would otherwise hide."""
    findings = []
    for entry in chosen:
        if len(entry.boundaries) > 1:
            covered = "; ".join(boundary or "nothing" for boundary in entry.boundaries)
            message = f"The repeats of {entry.name} were not metered alike ({covered}), so it has no energy figure."
            findings.append(Finding("energy_not_comparable", "warning", message, "Use one --meter for all of them."))
        grave = [
            (finding, run)
            for run in entry.runs
            for finding in run.summary.findings
            if finding.severity != "info" and finding.kind != "too_few_requests"
        ]
        for finding, run in {finding.kind: (finding, run) for finding, run in reversed(grave)}.values():
            message = f"In a run of {entry.name}: {finding.message}"
            findings.append(Finding("run_has_findings", "warning", message, f"See {run.folder.report}."))
    return findings
