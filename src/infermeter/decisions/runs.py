"""Reads the runs that a command names, and names the systems that were measured."""

import glob
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec

from infermeter.analysis.analysis import Analysis
from infermeter.decisions import folders, setups
from infermeter.decisions.figures import Figure, Value
from infermeter.decisions.memoized import memoized
from infermeter.decisions.replies import Replies
from infermeter.decisions.rows import Rows, is_paced, read_rows
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.model.finding import Doubt, Finding
from infermeter.model.manifest import Manifest
from infermeter.model.summary import MOST_FAILED_SHARE, Summary
from infermeter.model.verdict import doubt_on_metric
from infermeter.render.text import percent
from infermeter.runner.results import current_summary, ensure_results
from infermeter.spec import Spec
from infermeter.spec.options import without_secrets
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.store.versions import read_json
from infermeter.studies import output

QUEUED = ("queue_growing", "queue_unsettled")
# One of many repeats may have these by chance, so they count only if most do.
_BY_LUCK = (*QUEUED, "no_steady_part", "slowing")
DROPPED = "requests_resent"
_MANY_CUT_OFF = 0.1


@dataclass(frozen=True, eq=False)
class Measured:
    folder: RunFolder
    manifest: Manifest
    summary: Summary
    rows: Rows
    # What the user or a suite called its system and its task.
    system: str | None = None
    task: str | None = None

    @property
    def called(self) -> str:
        """Its system's name, before anything is added to tell it from others."""
        return self.system or Spec.of(self.manifest).name or self.manifest.server.model

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis.of(self.manifest, partial(tables.read_batches, self.folder.requests))

    @cached_property
    def replies(self) -> Replies:
        return Replies.read(self.folder)

    @cached_property
    def self_description(self) -> setups.Facts:
        """What the server said of the model, where it said anything."""
        names = ", ".join(sorted(self.replies.returned_model))
        return self.manifest.server.listed | ({"answering as": names} if names else {})


@dataclass(frozen=True, eq=False)
class Entry:
    """One system on one workload: a run, or repeats of it."""

    name: str
    runs: Sequence[Measured]

    @property
    def manifest(self) -> Manifest:
        return self.runs[0].manifest

    @property
    def summary(self) -> Summary:
        return self.runs[0].summary

    @property
    def folders(self) -> list[str]:
        return [str(run.folder.path) for run in self.runs]

    @property
    def simulated(self) -> bool:
        return self.manifest.server.is_simulator

    @property
    def boundary(self) -> str | None:
        """What its energy figures cover, if that is the same for all its runs."""
        return self.boundaries[0] if len(self.boundaries) == 1 else None

    @property
    def findings(self) -> list[Finding]:
        return [finding for run in self.runs for finding in run.summary.findings]

    @property
    def prices(self) -> Mapping[str, float]:
        """Those of --price."""
        return Spec.of(self.manifest).price or {}

    @property
    def cost_basis(self) -> str | None:
        return self.summary.cost.basis if self.summary.cost else None

    @property
    def boundaries(self) -> list[str | None]:
        energies = (run.summary.energy for run in self.runs)
        return list(
            dict.fromkeys(energy.boundary + ", estimated" * energy.estimated if energy else None for energy in energies)
        )

    @property
    def incomplete(self) -> str | None:
        """Why it can neither win nor be ranked, if so."""
        if any(run.summary.status != "complete" for run in self.runs):
            return "interrupted"
        return "missing a lost worker's requests" if any(run.summary.lost_workers for run in self.runs) else None

    @property
    def has_ungraded(self) -> bool:
        return any(run.summary.ungraded for run in self.runs)

    @memoized
    def has(self, *kinds: str) -> bool:
        """Whether most of its runs have one of those findings, with a doubt."""
        count = sum(
            any(finding.kind in kinds and finding.doubt for finding in run.summary.findings) for run in self.runs
        )
        return 2 * count > len(self.runs)

    @property
    def is_overloaded(self) -> bool:
        return self.has("queue_growing")

    @property
    def unanswered(self) -> str | None:
        """What it did not answer, as a clause, if that is more than its runs allowed."""
        if not any(run.summary.too_many_failed for run in self.runs):
            return None
        errors = sum((Counter(run.summary.errors or {}) for run in self.runs), Counter[str]())
        cause = f" (mostly {errors.most_common(1)[0][0].replace('http_', 'HTTP ').replace('_', ' ')})" if errors else ""
        sent = sum(run.summary.requests.sent for run in self.runs)
        lost = sum((run.summary.failed_share or 0) * run.summary.requests.sent for run in self.runs)
        return f"did not answer {percent(max(lost, errors.total()) / sent)} of requests{cause}"

    def _share_of_answers(self, outcome: str) -> float:
        graded = [quality for run in self.runs if (quality := run.summary.quality)]
        count = sum(quality.attempted + quality.cancelled for quality in graded)
        return sum(quality.count(outcome) for quality in graded) / max(1, count)

    @property
    def cut_off(self) -> str | None:
        """As a clause, if its runs ended with so many answers under way that they say little of the score."""
        share = self._share_of_answers("cancelled")
        return f"the run cut off {percent(share, 0)} of the answers" if share > _MANY_CUT_OFF else None

    def at_its_ends(self, figure: Figure, value: float) -> tuple[float, float]:
        """The least and the most that a score may be. It has cut-off answers as wrong, and leaves out ungraded ones."""
        if not figure.is_graded:
            return value, value
        cut_off, ungraded = map(self._share_of_answers, ("cancelled", "ungraded"))
        return value * (1 - ungraded), min(1, value * (1 - ungraded) + ungraded + cut_off)

    @memoized
    def doubt(self, figure: Figure, *excused: str) -> Doubt | None:
        """What makes that figure unreliable in its runs, apart from the `excused` kinds of finding."""
        if figure.is_graded and self.cut_off:
            return Doubt([], self.cut_off, either_way=True)
        excused += tuple(kind for kind in _BY_LUCK if not self.has(kind))
        findings = [finding for finding in self.findings if finding.kind not in excused]
        doubt = doubt_on_metric(figure.metric.name, findings)
        if figure.metric is metrics.ANSWERED_SHARE:
            return doubt or doubt_on_metric(metrics.FAILED_SHARE.name, findings)
        if not doubt and figure.is_whole_time and self.rows["outlasted"].mean() > MOST_FAILED_SHARE:
            return Doubt([], "its slowest replies were cut off")
        return doubt

    @cached_property
    def rows(self) -> Rows:
        return Rows.joined([run.rows for run in self.runs])

    def value(self, figure: Figure, rows: Rows | None = None, rival: "Entry | None" = None) -> Value | None:
        """Nothing where the run's own summary withholds the figure, or where it says nothing about the system."""
        quality = self.summary.quality
        if figure.is_per_pass and self.has_ungraded:
            return None
        if figure.metric is metrics.PASS_RATE and any(run.summary.value(figure.metric) is None for run in self.runs):
            return None
        if figure.family == "energy" and not self.boundary:
            return None
        if figure.name == "score" and quality and next(iter(quality.metrics), None) in ("accuracy", "success_rate"):
            return None
        damaged = any(run.manifest.outcome.stopped == "damaged" for run in self.runs)
        # A server that keeps up gives as much as the load asks for, which counts only beside one that does not.
        is_set_by_load = is_paced(self.manifest) and not (self.is_overloaded or (rival and rival.is_overloaded))
        if figure.is_throughput and (damaged or is_set_by_load):
            return None
        return figure.of(self.rows if rows is None else rows)


def read_runs(arguments: Iterable[str]) -> list[Measured]:
    """Each argument is `[NAME=]RUN`, where RUN may be a folder of runs, a pattern, or a list with commas."""
    by_path: dict[Path, Measured] = {}
    for argument in arguments:
        name, written = split_name(argument)
        for path in itertools.chain.from_iterable(map(_runs_in, expand(written))):
            if path.resolve() not in by_path:
                by_path[path.resolve()] = read_run(RunFolder(path), name)
    return list(by_path.values())


def split_name(argument: str) -> tuple[str | None, str]:
    name, equals, rest = argument.partition("=")
    named = bool(equals and name and rest) and "/" not in name and not Path(argument).exists()
    return (name, rest) if named else (None, argument)


def expand(written: str) -> list[Path]:
    """A path, a pattern of folders, or a list of those with commas. What matches nothing is given as it is."""
    if not written:
        raise InfermeterError("The name of a run folder is empty.")
    if (path := Path(written).expanduser()).exists():
        return [path]
    parts = written.split(",") if "," in written else _matching(path)
    return [each for part in parts for each in expand(part)] or [path]


def _matching(pattern: Path) -> list[str]:
    matches = sorted(glob.glob(f"{pattern}/"))  # noqa: PTH207
    return [match for match in matches if not folders.was_set_aside(Path(match))]


def _runs_in(path: Path) -> list[Path]:
    return [inner for inner, _ in folders.under(path, ["run"], levels=2)] or [path]


def read_results(folder: RunFolder) -> tuple[Manifest, Summary]:
    """As they would be if the run were made now."""
    ensure_results(folder)
    manifest, summary = folder.read_manifest(), current_summary(folder)
    manifest.spec = without_secrets(manifest.spec)
    return manifest, summary


def read_run(folder: RunFolder, system: str | None = None) -> Measured:
    if output.kind_in(folder.path) == "import":
        raise InfermeterError(f"{folder.path} is another tool's result. Only plot takes those, and compare one a side.")
    manifest, summary = read_results(folder)
    in_suite = names_in_suite(folder.path)
    rows = read_rows(folder, manifest, summary)
    if not len(rows):
        raise InfermeterError(f"The run in {folder.path} has no requests.")
    return Measured(folder, manifest, summary, rows, system or in_suite.system, in_suite.task)


class SuiteRun(msgspec.Struct):
    """What a suite calls a run's system and its task, and the options that it began with."""

    system: str | None = None
    task: str | None = None
    spec: dict[str, object] = {}


class SuiteRuns(msgspec.Struct):
    """suite.json: the runs that were begun, by their folders."""

    format_version: int
    runs: dict[str, SuiteRun]


def names_in_suite(run: Path) -> SuiteRun:
    run = run.resolve()
    try:
        return read_json(run.parent.parent / folders.SUITE_FILE, SuiteRuns).runs[f"{run.parent.name}/{run.name}"]
    except (InfermeterError, KeyError):
        return SuiteRun()


def system_names(runs: Sequence[Measured]) -> list[str]:
    """The run's name or the model's, and whatever else it takes to tell its systems apart."""
    systems = [setups.system(run) for run in runs]
    rivals, seen = Counter[str](), Counter[tuple[str, str, str]]()
    said: dict[object, set[str]] = defaultdict(set)
    for run, system in zip(runs, systems, strict=True):
        if not run.system:
            rivals[run.called] += 1
            seen.update((run.called, *fact) for fact in system.items())
            for key, value in run.self_description.items():
                said[run.called, frozenset(system.items()), key].add(value)
    names = []
    for run, system in zip(runs, systems, strict=True):
        telling = [
            f"{key} {value}" for key, value in system.items() if seen[run.called, key, value] < rivals[run.called]
        ]
        for key, value in run.self_description.items():
            telling += [f"{key} {value}"] * (len(said[run.called, frozenset(system.items()), key]) > 1)
        names.append(run.system or run.called + (f" ({', '.join(telling)})" if telling else ""))
    return names
