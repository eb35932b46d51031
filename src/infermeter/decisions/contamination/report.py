"""Gathers the checks of one run, and puts them into words."""

from collections.abc import Callable, Iterator, Mapping

from infermeter.decisions import cautions, runs
from infermeter.decisions.contamination import evidence
from infermeter.decisions.contamination.evidence import CheckResult, Overlap
from infermeter.decisions.contamination.subject import Subject
from infermeter.errors import InfermeterError
from infermeter.model.finding import Finding
from infermeter.model.verdict import Check
from infermeter.render.text import listed, percent
from infermeter.render.view import Cell, Table, View, with_interval
from infermeter.render.wording import Headline
from infermeter.studies.summaries import StudySummary

# Each check's name, and what can mislead it.
_CHECKS = {
    "overlap": ("N-gram overlap", "It misses paraphrase, and says nothing of text that is not in this corpus."),
    "perturbation": ("Perturbation gap", "Harder variants cause a gap too. Check a model that you trust beside it."),
    "guided": ("Guided completion", "A model can know a text and decline to recite it."),
    "min_k": ("Min-K%", "Any difference in style between the questions and the unseen text shows as familiarity."),
}
_SCORES = {"score": "All", "clean_score": "The clean rest", "overlapping_score": "Overlapping"}


class Contamination(StudySummary, tag="contamination", kw_only=True):
    run: str
    run_id: str
    model: str
    data: str
    flagged: bool
    checks: dict[str, CheckResult]

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        if self.flagged:
            yield Check(rule="flagged", result="fail", description="There is evidence that the test was seen before")
        elif all(check.result == "undecided" for check in self.checks.values()):
            yield Check(rule="flagged", result="unproven", description="No check could be judged")


def gather(subject: Subject, wanted: Mapping[str, Callable[[], CheckResult]]) -> Contamination:
    """A check that cannot be made does not cost the results of the others."""
    checks, errors = {}, {}
    for name, check in wanted.items():
        try:
            checks[name] = check()
        except InfermeterError as error:
            checks[name], errors[name] = evidence.undecided("It could not be made."), error
    if len(errors) == len(wanted):
        raise next(iter(errors.values()))
    run = subject.run
    entry = runs.Entry(run.manifest.server.model, [run])
    findings = [Finding("check_failed", "error", f"{_CHECKS[name][0]}: {why}", "") for name, why in errors.items()]
    findings += [
        Finding("not_proof", "info", f"{_CHECKS[name][0]} is evidence, not proof.", _CHECKS[name][1])
        for name, check in checks.items()
        if check.result != "undecided"
    ]
    findings += [*subject.findings, *cautions.of_runs([entry])]
    return Contamination(
        simulated=entry.simulated,
        run=str(run.folder.path),
        run_id=run.manifest.run_id,
        model=entry.name,
        data=run.manifest.workload.description,
        flagged=any(check.result == "flagged" for check in checks.values()),
        checks=checks,
        findings=findings,
    )


def describe(summary: Contamination) -> View:
    checks = summary.checks
    rows = [[_CHECKS[name][0], check.result, check.evidence] for name, check in checks.items()]
    tables = [Table("Checks", ["Check", "Result", "Evidence"], rows)]
    if isinstance(overlap := checks.get("overlap"), Overlap) and overlap.overlapping:
        scores: list[list[str | Cell]] = [
            [label, with_interval(getattr(overlap, name), percent)] for name, label in _SCORES.items()
        ]
        tables.append(Table("The score without the overlap", ["Questions", "Score (95% interval)"], scores))
    return View(summary.model, f"{summary.data}; recorded in {summary.run}.", _headline(checks), tables=tables)


def _headline(checks: Mapping[str, CheckResult]) -> Headline:
    if flagged := [_CHECKS[name][0] for name, check in checks.items() if check.result == "flagged"]:
        return Headline("FLAGGED", "bad", f"There is evidence that the test was seen before, from: {listed(flagged)}.")
    if all(check.result == "undecided" for check in checks.values()):
        return Headline("UNDECIDED", "doubt", "No check could be judged.")
    return Headline("NOT FLAGGED", "good", "These checks found no evidence. That does not prove the test is unseen.")
