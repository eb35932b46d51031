"""The list of what is stored."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from infermeter.decisions import folders
from infermeter.decisions.compare.summary import Comparison
from infermeter.decisions.scorecard.summary import Scorecard
from infermeter.decisions.speculation.summary import Gains
from infermeter.decisions.tracking import importing, tables
from infermeter.decisions.tracking.summary import Listed
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.model.figures import present
from infermeter.model.finding import counted
from infermeter.model.manifest import Manifest
from infermeter.model.verdict import judge
from infermeter.render import setup
from infermeter.render.text import if_known, number, percent
from infermeter.render.view import Table
from infermeter.runner.results import current_summary
from infermeter.spec import Spec
from infermeter.store.folder import RunFolder
from infermeter.store.versions import read_json
from infermeter.studies.capacity.summary import Capacity
from infermeter.studies.summaries import OfRuns, StudySummary
from infermeter.studies.sweep.summary import HEADINGS, INPUTS, TOTAL, Sweep, figures_of
from infermeter.studies.tuning.grid import label
from infermeter.studies.tuning.summary import Tuning
from infermeter.studies.units import load_unit, with_unit

T = TypeVar("T")
_TTFT = metrics.TTFT.figure("p50")
_RATES = (TOTAL, INPUTS)
_STUDIES: dict[str, type[StudySummary]] = {
    "sweep": Sweep, "capacity": Capacity, "tuning": Tuning, "speculation": Gains, "compare": Comparison,
    "scorecard": Scorecard,
}  # fmt: skip
_PER_GPU = (metrics.PER_GPU.name, metrics.INPUTS_PER_GPU.name)


@dataclass(frozen=True)
class Filter:
    """Texts are patterns as a shell has them, in any letter case. All must match."""

    name: str | None = None
    model: str | None = None
    kind: str | None = None
    # Each KEY=VALUE, or a KEY that may have any value.
    tags: Sequence[str] = ()
    gpus: int | None = None
    since_s: float | None = None

    def admits(self, row: Listed) -> bool:
        texts = [(row.name, self.name), (row.model, self.model), (row.kind, self.kind)]
        for key, _, value in (tag.partition("=") for tag in self.tags):
            texts.append((row.tags.get(key.strip()), value.strip() or "*"))
        return (
            all(_matches(text, pattern) for text, pattern in texts if pattern is not None)
            and self.gpus in (None, row.gpus)
            and not (self.since_s and _moment(row) < time.time() - self.since_s)
        )


def _matches(text: str | None, pattern: str) -> bool:
    return text is not None and (text == pattern or fnmatchcase(text.lower(), pattern.lower()))


def find(roots: Iterable[str], wanted: Filter) -> list[Listed]:
    """The oldest first."""
    by_path: dict[Path, Listed | None] = {}
    for root in (Path(written).expanduser() for written in roots):
        if not root.exists():
            raise InfermeterError(f"{root} does not exist.")
        for path, kind in folders.under(root):
            if path.resolve() not in by_path:
                by_path[path.resolve()] = _row(path, kind)
    return sorted(filter(wanted.admits, filter(None, by_path.values())), key=_moment)


def _moment(row: Listed) -> float:
    """Another tool's time with no zone is taken to be ours."""
    try:
        return datetime.fromisoformat(row.created or "").timestamp()
    except (ValueError, OverflowError):
        return 0


def _row(path: Path, kind: str) -> Listed | None:
    """Nothing for a plot or a decision, which has no runs of its own."""
    row = Listed(folder=str(path), kind=kind, result="unreadable")
    try:
        if kind == "import":
            _add_import(row, path)
        elif manifests := [RunFolder(inner).read_manifest() for inner, _ in folders.under(path, ["run"])]:
            _add_labels(row, manifests)
            (_add_run if kind == "run" else _add_study)(row, RunFolder(path), manifests[0])
        else:
            return None
    except InfermeterError:
        row.result = "unreadable"
    return row


def _add_import(row: Listed, path: Path) -> None:
    stored = importing.read_import(path)
    first, *others = runs = stored.results
    row.name, row.tags, row.gpus, row.simulated = stored.name, stored.tags, stored.gpus, stored.simulated
    row.created, row.model, row.result = first.created, first.model, "imported"
    row.tool = ", ".join(dict.fromkeys(str(run.tool) for run in runs))
    row.load = f"{len(runs):,} results" if others else first.load
    row.figures = {} if others else {name: estimate.value for name, estimate in first.figures.items()}


def _add_labels(row: Listed, manifests: Sequence[Manifest]) -> None:
    """A study has those that all its runs share."""
    specs = [Spec.of(manifest) for manifest in manifests]
    row.name, row.gpus = _shared(spec.name for spec in specs), _shared(spec.gpus for spec in specs)
    row.model = _shared(manifest.server.model for manifest in manifests)
    tags = [spec.tag or {} for spec in specs]
    row.tags = {key: value for key, value in tags[0].items() if _shared(of_run.get(key) for of_run in tags)}
    row.created = min(manifest.created for manifest in manifests)
    row.simulated = any(manifest.server.is_simulator for manifest in manifests)


def _shared(values: Iterable[T]) -> T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _add_run(row: Listed, folder: RunFolder, manifest: Manifest) -> None:
    row.load = setup.describe_load(manifest) if manifest.server.url else None
    if folder.summary.exists() and folder.requests.exists():
        summary = current_summary(folder)
        row.result = "interrupted" if summary.status != "complete" else summary.result or "done"
        row.figures = figures_of(summary)
    else:
        row.result = "no report" if manifest.outcome.stopped == "finished" else "unfinished"


def _add_study(row: Listed, folder: RunFolder, manifest: Manifest) -> None:
    if not (folder.summary.exists() and row.kind in _STUDIES):
        row.result = "done" if folder.summary.exists() else "unfinished"
        return
    study = read_json(folder.summary, _STUDIES[row.kind])
    checks = list(study.conditions())  # The first release stored no verdict.
    row.result = judge(checks).result if checks else study.result if isinstance(study, Comparison) else "done"
    if (folder.path / folders.SUITE_FILE).exists():
        row.kind = "suite"
    elif isinstance(study, Sweep):
        row.load = counted(len(study.points), "point")
    elif isinstance(study, Capacity):
        _add_search(row, folder, manifest)
    elif isinstance(study, Tuning) and (best := study.best):
        _add_search(row, RunFolder(folder.path / best.folder), manifest)
        row.load, row.gpus = f"{label(best.settings)}: {row.load}", best.gpus
        row.figures |= present({"quality.score": best.score.value if best.score else None})
    if isinstance(study, OfRuns) and study.status != "complete":
        row.result = "interrupted"


def _add_search(row: Listed, folder: RunFolder, manifest: Manifest) -> None:
    search = read_json(folder.summary, Capacity)
    if (best := search.at_capacity) and (load := search.capacity.passing):
        row.load = f"{with_unit(load, load_unit(search.load, manifest.workload))} passes"
        probe = RunFolder(folder.path / best.folder)
        at = current_summary(probe) if probe.summary.exists() and probe.requests.exists() else best
        rates = {name: getattr(at, name) for name in (metrics.REQUEST_RATE.name, *_RATES, *_PER_GPU)}
        row.figures = present({**rates, "capacity": load, _TTFT: best.ttft_ms.p50 if best.ttft_ms else None})
    else:
        row.load = "none passed"


def table(rows: Sequence[Listed]) -> Table:
    def figure(*keys: str) -> list[str]:
        return [next((number(row.figures[key]) for key in keys if key in row.figures), "") for row in rows]

    scores = [next((value for key, value in row.figures.items() if key.startswith("quality.")), None) for row in rows]
    cells = {
        "Folder": [row.folder for row in rows],
        "When": [_when(row) for row in rows],
        "Kind": [f"by {row.tool.replace(' bench serve', '')}" if row.tool else row.kind for row in rows],
        "Name, model, tags": [_about(row) for row in rows],
        "Load": [tables.in_brief(row.load or "") for row in rows],
        **{HEADINGS[key]: figure(key) for key in _RATES},
        metrics.PER_GPU.heading(): figure(*_PER_GPU),
        HEADINGS[_TTFT]: figure(_TTFT),
        "Score": [if_known(score, percent) for score in scores],
        "Result": [row.result for row in rows],
    }
    return Table.of_columns("", cells, None, "")


def _when(row: Listed) -> str:
    if not (moment := _moment(row)):
        return ""
    when = datetime.fromtimestamp(moment)
    return f"{when:%m-%d %H:%M}" if when.year == datetime.now().year else f"{when:%Y-%m-%d}"


def _about(row: Listed) -> str:
    """In one column, so that a row fits a line."""
    model = row.model and row.model.rstrip("/").rpartition("/")[2]
    parts = [row.name, model, *map("=".join, row.tags.items()), counted(row.gpus, "GPU") if row.gpus else None]
    return ", ".join(filter(None, parts))
