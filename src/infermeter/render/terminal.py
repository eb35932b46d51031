"""A result on the terminal. A run's summary that does not fit the screen is given in brief."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from infermeter.model import metrics
from infermeter.model.figures import STATISTICS
from infermeter.model.finding import Finding
from infermeter.model.manifest import Manifest
from infermeter.model.summary import Summary
from infermeter.render import setup, wording
from infermeter.render.console import Console
from infermeter.render.section import Section
from infermeter.render.view import Reported, Table, View

# What a short screen does without. The page has it all.
_MINOR = (
    metrics.CHUNK_GAP.label,
    metrics.SEND_LAG.label,
    "Tokens",
    "Whole run",
    "Per user",
    "Starts",
    "Useful action",
    "Categories",
)
_MOST_NOTES = 3


def print_view(view: View, summary: Reported, report: Path, lines: Sequence[tuple[str, str]] = ()) -> None:
    """Without `lines`, the tiles are given."""
    console = _begun(view, summary)
    console.labelled(lines or [(tile.label, f"{tile.value} {tile.note}") for tile in view.tiles])
    for table in view.tables:
        if table.on_terminal:
            console.heading(table.title)
            console.table(table)
    console.findings(summary.findings)
    console.path("Report", report)
    if view.command:
        console.path("Launch", view.command)
    console.print()


def print_summary(
    manifest: Manifest, summary: Summary, sections: Sequence[Section], report: Path, spare_lines: int = 0
) -> None:
    """`spare_lines` of the screen are left for what the command prints next."""
    about = f"{setup.describe_load(manifest)}; {manifest.workload.description}"
    view = View(setup.title(manifest), about, wording.headline(summary), checks=wording.checks(summary))
    lines = [*wording.totals(summary), *(line for section in sections for line in section.lines)]
    for is_brief in (False, True):
        console = _begun(view, summary)
        times = [row for row in wording.latency_rows(summary, brief=True) if not (is_brief and _is_minor(row.name))]
        if rows := [[f"{row.name:12}", *(f"{value:>6}" for value in row.values)] for row in times]:
            console.table(Table("", ["ms", *STATISTICS], rows), dim=wording.unsupported_statistics(summary))
        console.labelled(line for line in lines if not (is_brief and _is_minor(line[0])))
        console.findings(_findings(summary, is_brief))
        console.path("Report", report)
        console.lines = [line for line in console.lines if line or not is_brief]
        if console.height is None or len(console.lines) + spare_lines < console.height:
            break
    console.print()


def _begun(view: View, summary: Reported) -> Console:
    console = Console()
    simulated = " (Simulated.)" if summary.simulated else ""
    console.headline(replace(view.headline, sentence=view.headline.sentence + simulated))
    console.checks(view.checks)
    console.note(f"{view.title}: {view.subtitle}")
    console.gap()
    return console


def _is_minor(label: str) -> bool:
    """An indented line is a part of the one above."""
    return label in _MINOR or label.startswith(" ")


def _findings(summary: Summary, is_brief: bool) -> list[Finding]:
    """Errors, warnings, and what left the run unproven always are shown."""
    findings = [finding for finding in summary.findings if finding.kind != "simulated"]
    grave = [f for f in findings if f.severity != "info" or (f.doubt and summary.result == "unproven")]
    shown = [f for index, f in enumerate(findings) if f in grave or (index < _MOST_NOTES and not is_brief)]
    if rest := ", ".join(finding.kind for finding in findings if finding not in shown):
        shown.append(Finding("more", "info", f"Also in the report: {rest}.", ""))
    return [f if f.doubt or not is_brief else msgspec.structs.replace(f, next_step="") for f in shown]
