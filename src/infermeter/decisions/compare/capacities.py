"""Compares two capacity searches by their brackets: the highest load that passed, and the lowest that failed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from infermeter.decisions import runs, setups
from infermeter.decisions.compare.gate import CAPACITY, RegressionLimits, not_comparable
from infermeter.decisions.compare.summary import Change, Compared, Comparison
from infermeter.errors import InfermeterError
from infermeter.model.figures import Estimate
from infermeter.model.finding import Doubt, Finding
from infermeter.model.verdict import doubt_on_metric
from infermeter.store.folder import RunFolder
from infermeter.store.versions import read_json
from infermeter.studies import output
from infermeter.studies.capacity.summary import Capacity
from infermeter.studies.tuning.summary import Tuning
from infermeter.studies.units import load_unit

# A search chooses these for each of its probes.
_OF_PROBE = ("load", "rate", "concurrency", "requests", "duration", "seed", "warmup", "timeout")


@dataclass(frozen=True)
class StoredSearch:
    name: str
    path: Path
    summary: Capacity
    # By NAME= before its folder.
    is_named: bool = False

    @property
    def bracket(self) -> tuple[float, float]:
        return self.summary.capacity.passing or 0, self.summary.capacity.failing or math.inf

    @property
    def warnings(self) -> list[str]:
        return [finding.kind for finding in self.summary.findings if finding.severity != "info"]

    @property
    def is_unproven(self) -> bool:
        return "limit_unproven" in self.warnings

    @property
    def has_first_rules(self) -> bool:
        """The first release, which stored no unit, passed a load in spite of failures, cache hits or short replies."""
        return self.summary.unit is None

    def probe(self) -> runs.Measured:
        if not self.summary.probes:
            raise InfermeterError(f"The search in {self.path} ended before its first probe.")
        return runs.read_run(RunFolder(self.path / self.summary.probes[0].folder))


def read_search(argument: str) -> StoredSearch | None:
    name, written = runs.split_name(argument)
    if output.kind_in(path := Path(written).expanduser()) == "tuning":
        if not (best := read_json(RunFolder(path).summary, Tuning).best):
            raise InfermeterError(f"The tuning in {path} names no configuration. Give the folder of one inside it.")
        written = str(path := path / best.folder)
    if output.kind_in(path) != "capacity":
        return None
    return StoredSearch(name or written, path, read_json(RunFolder(path).summary, Capacity), bool(name))


def compare(a: StoredSearch, b: StoredSearch, limits: RegressionLimits) -> Comparison:
    if strays := sorted(limits.by_figure.keys() - {CAPACITY}):
        raise InfermeterError(f"Capacity searches have only the figure capacity, not {', '.join(strays)}.")
    if (search := a.summary.load) != b.summary.load:
        raise InfermeterError(f"{a.path} searched for a {search}, and {b.path} for a {b.summary.load}.")
    one, other = a.probe(), b.probe()
    if (unit := load_unit(search, one.manifest.workload)) != (other_unit := load_unit(search, other.manifest.workload)):
        raise InfermeterError(f"{a.path} counts {unit}, and {b.path} counts {other_unit}.")
    unlike = _unlike(a, b, setups.differing(setups.workload(one), setups.workload(other)))
    if not any(search.is_named for search in (a, b)) and one.summary.name != other.summary.name:
        a, b = replace(a, name=one.summary.name or a.name), replace(b, name=other.summary.name or b.name)
    figure = _judged(a, b)
    findings = [*unlike, *_findings_of(a, b)]
    gate = limits.verdict([limits.check(figure, doubt_on_metric(CAPACITY, findings))]) if limits else None
    if gate and gate.result == "unproven" and not unlike:
        message = "A regression is neither shown nor ruled out."
        findings.append(Finding("gate_unproven", "warning", message, "Give the searches a longer --max-time."))
    return Comparison(
        simulated=a.summary.simulated or b.summary.simulated,
        a=Compared(name=a.name, folders=[str(a.path)], capacity=a.summary.capacity),
        b=Compared(name=b.name, folders=[str(b.path)], capacity=b.summary.capacity),
        search=search,
        unit=unit,
        comparable=not unlike,
        figures=[figure],
        gate=gate,
        result="not comparable" if unlike else figure.result,
        setup_differences=[differing for differing in setups.changes(one, other) if differing.setting not in _OF_PROBE],
        findings=findings,
    )


def _unlike(a: StoredSearch, b: StoredSearch, in_workload: list[str]) -> list[Finding]:
    one, other, step = a.summary, b.summary, "Search both with the same workload and --slo."
    names = in_workload + ["their limits"] * (set(one.slo) != set(other.slo))
    names += ["whether they kept a trace's times"] * ((one.trace_speed is None) != (other.trace_speed is None))
    names += ["whether they are simulated"] * (one.simulated != other.simulated)
    if a.has_first_rules != b.has_first_rules:
        earlier = a.path if a.has_first_rules else b.path
        names.append(f"their rules for a passing load ({earlier} is an earlier release's, which passed more)")
        step = f"Repeat the search in {earlier} with this release."
    return not_comparable("searches", names, step)


def _judged(a: StoredSearch, b: StoredSearch) -> Change:
    """One is better if it passed a load that the other failed. The change lies between the brackets' ends."""
    (a_passes, a_fails), (b_passes, b_fails) = a.bracket, b.bracket
    change = Estimate(b_passes / a_passes - 1) if a_passes and b_passes else None
    if change and math.isfinite(a_fails + b_fails):
        change.low, change.high = b_passes / a_fails - 1, b_fails / a_passes - 1
    judged = Change(
        figure=CAPACITY,
        family="speed",
        a=a_passes or None,
        b=b_passes or None,
        change=change,
        result="not enough data",
    )
    if a.is_unproven or b.is_unproven:
        return judged
    if b_passes >= a_fails or a_passes >= b_fails:
        judged.result = "better" if b_passes >= a_fails else "worse"
    elif change and _is_narrow(a) and _is_narrow(b):
        judged.result = "no difference"
    return judged


def _is_narrow(search: StoredSearch) -> bool:
    passes, fails = search.bracket
    is_open = {"evidence_short", "contradictory_evidence"} & set(search.warnings)
    return passes > 0 and math.isfinite(fails) and not is_open


def _findings_of(a: StoredSearch, b: StoredSearch) -> Iterator[Finding]:
    for search in (a, b):
        if search.warnings:
            message = f"The search {search.name} has findings of its own: {', '.join(search.warnings)}."
            finding = Finding("run_has_findings", "warning", message, f"See {search.path / 'report.html'}.")
            if search.is_unproven:
                finding.doubt = Doubt([CAPACITY], f"the capacity of {search.name} is unproven", either_way=True)
            yield finding
