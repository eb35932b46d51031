"""What the summaries of the studies share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from infermeter.model import metrics
from infermeter.model.figures import Part
from infermeter.model.finding import Finding, some_of, worst_first
from infermeter.model.manifest import FORMAT_VERSION, WorkloadInfo
from infermeter.model.summary import Completeness, Summary
from infermeter.model.verdict import Check, Result, Verdict, decide
from infermeter.render.wording import describe_check

# Why a study stopped, to follow "because".
STOP_CAUSES = {"signal": "it was interrupted", "budget": "--max-cost was spent", "error": "of an error"}
# The errors that show no miss, and only keep a study from passing.
_UNPROVEN = ("limit_unmeasured", "limit_unproven")


def result_of(error: Finding) -> Result:
    return decide(missed=error.kind not in _UNPROVEN, shown=False)


class StudySummary(Part, kw_only=True, tag_field="study"):
    """The `summary.json` of a study or a decision. Each kind has its name as its tag."""

    format_version: int = msgspec.field(default_factory=lambda: FORMAT_VERSION)
    simulated: bool
    findings: list[Finding]
    # Of its `conditions`, set when it is written. With no check there is none, and nothing is wrong.
    verdict: Verdict | None = None

    def __post_init__(self) -> None:
        self.findings = worst_first(self.findings)

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def conditions(self) -> Iterator[Check]:
        """All that decides its exit status."""
        for error in (finding for finding in self.findings if finding.severity == "error"):
            yield Check(rule=error.kind, result=result_of(error), description=error.message.rstrip("."))


class OfRuns(StudySummary, kw_only=True):
    """Of a study that makes its own runs."""

    status: Completeness

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        if self.status != "complete":
            yield Check(rule="complete", result="unproven", description="It stopped before its end")


def at_best(results: Sequence[Result | None], what: str) -> Iterator[Check]:
    """One that meets its limits is enough. None is of one that had no limit, and no fault."""
    if None not in results:
        result = decide(missed=set(results) == {"fail"}, shown="pass" in results)
        said = {"pass": "A {} met", "fail": "No {} met", "unproven": "No {} was shown to meet"}[result]
        yield Check(rule="limits", result=result, description=f"{said.format(what)} the limits")


def why_unproven(summary: Summary) -> str | None:
    """A doubt comes first, since more requests would not settle it."""
    if not (checks := [check for check in summary.checks if check.result == "unproven"]):
        return None
    if doubt := next((check.doubt for check in checks if check.doubt), None):
        return doubt
    short = [check for check in checks if check.requests and (check.requests_needed or 0) > check.requests]
    if neediest := max(short, key=lambda check: check.requests_needed or 0, default=None):
        what = "gaps" if metrics.named(neediest.metric) is metrics.CHUNK_GAP else "requests"
        return f"needs {neediest.requests_needed:,} {what}"
    return describe_check(checks[0])


def gathered(summaries: Mapping[str, Summary], skip: Sequence[str] = ()) -> Iterator[Finding]:
    """The warnings and errors of several runs: each kind once, in the words of the first run that had it."""
    seen = defaultdict(list)
    for name, summary in summaries.items():
        for finding in summary.findings:
            if finding.severity != "info" and finding.kind not in skip:
                seen[finding.kind, finding.severity].append((name, finding))
    for alike in seen.values():
        first, where = alike[0][1], some_of([name for name, _ in alike], 1)
        yield msgspec.structs.replace(first, message=f"In {where}: {first.message}")


def errors_of(summary: Summary) -> str:
    """The messages of a run's errors, or nothing if it had none."""
    return " ".join(finding.message for finding in summary.findings if finding.severity == "error")


def about_openings(workload: WorkloadInfo) -> Iterator[Finding]:
    if workload.kind == "task" and workload.kept_fresh_by == "opening":
        message = "Graded prompts were varied: each pass began with a fresh mark, so that no cache had seen it."
        yield Finding("prompts_varied", "info", message, "For the score on the exact prompts, use infermeter run.")
