"""Reads runs, sweeps, searches and imports as points: a system on a workload, at one load."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from infermeter.decisions import folders, runs, setups
from infermeter.decisions.tracking import importing
from infermeter.decisions.tracking.summary import Point
from infermeter.errors import InfermeterError
from infermeter.model.figures import Estimate, ratio
from infermeter.model.summary import Summary
from infermeter.model.verdict import worst
from infermeter.spec import Spec
from infermeter.store.folder import RunFolder
from infermeter.store.versions import read_json
from infermeter.studies.capacity.summary import Capacity
from infermeter.studies.sweep.grid import LOADS, show
from infermeter.studies.sweep.summary import (
    INPUTS,
    PER_USER,
    TOTAL,
    Finished,
    Sweep,
    figures_of,
    over_repeats,
    why_unreliable,
)
from infermeter.studies.tuning.grid import label
from infermeter.studies.tuning.summary import Tuning

_KINDS = ("run", "sweep", "capacity", "tuning", "import")
# The fact that holds those of a tuned configuration.
SETTINGS = "="


@dataclass
class PlotPoint:
    """A point, with what decides its curve."""

    point: Point
    name: str
    gpus: int | None
    simulated: bool
    # The most telling first.
    facts: setups.Facts
    # The study that it is part of, or else the folder that sets it apart from runs just like it.
    study: Path | None = None
    # That of --serve.
    command: str | None = None
    # Of our own runs, by folder.
    summaries: dict[str, Summary] = field(default_factory=dict)


def read_points(arguments: Iterable[str], gpus: int | None) -> list[PlotPoint]:
    """Each argument is `[NAME=]RUN`. `gpus` is for those that did not say."""
    by_path: dict[Path, PlotPoint] = {}
    for argument in arguments:
        name, written = runs.split_name(argument)
        for plotted in (point for path in runs.expand(written) for point in _read(path)):
            plotted.name, plotted.gpus = name or plotted.name, plotted.gpus or gpus
            _add_speeds(plotted.point, plotted.gpus)
            by_path.setdefault(Path(plotted.point.folder).resolve(), plotted)
    return list(by_path.values())


def _read(folder: Path) -> Iterator[PlotPoint]:
    """A plot or a decision, as `runs/*` takes in, has nothing to add."""
    if folder.is_file():
        raise InfermeterError(f"{folder} is a file. For another tool's result, first use: infermeter import FILE")
    if not folder.exists():
        raise InfermeterError(f"{folder} does not exist.")
    if not (inside := list(folders.under(folder, _KINDS))) and not folders.kind_of(folder):
        raise InfermeterError(f"{folder} holds no run, sweep, capacity search or import.")
    for path, kind in inside:
        if kind == "run":
            yield of_run(path)
        elif kind == "import":
            yield from _of_import(path)
        else:
            for plotted in {"sweep": _of_sweep, "capacity": _of_search, "tuning": _of_tuning}[kind](path):
                plotted.study = path
                yield plotted


def of_run(path: Path) -> PlotPoint:
    manifest, summary = runs.read_results(RunFolder(path))
    run, spec = Finished(manifest, summary), Spec.of(manifest)
    load = setups.load(run)
    point = Point(
        folder=str(path),
        model=manifest.server.model,
        load=load,
        rate=spec.rate,
        concurrency=spec.concurrency or (1 if load.startswith("one ") else None),
        requests=summary.requests,
        duration_s=summary.duration_s,
        input_length=ratio(summary.input_tokens, summary.requests.ok),
        output_length=ratio(summary.output_tokens, summary.requests.ok),
        figures={name: Estimate(value) for name, value in figures_of(summary).items() if not name.startswith("slo.")},
        result=summary.result,
        unreliable=why_unreliable(summary),
    )
    # Probes of one search ask different numbers of its questions.
    facts = _tags(spec.tag or {}) | setups.system(run) | setups.workload(run) | {"questions": ""}
    name = runs.names_in_suite(path).system or spec.name or manifest.server.model
    return PlotPoint(
        point,
        name,
        spec.gpus,
        bool(summary.simulated),
        facts,
        command=manifest.server.command,
        summaries={str(path): summary},
    )


def _tags(tags: Mapping[str, str]) -> setups.Facts:
    return {f"{key}=": value for key, value in tags.items()}


def _of_sweep(path: Path) -> Iterator[PlotPoint]:
    """Its points are means over their repeats."""
    for row in read_json(RunFolder(path).summary, Sweep).points:
        plotted, *repeats = (of_run(path / folder) for folder in row.folders)
        if repeats:
            plotted.summaries |= {name: summary for other in repeats for name, summary in other.summaries.items()}
            point, each = plotted.point, [other.point for other in (plotted, *repeats)]
            means = over_repeats(list(plotted.summaries.values()))
            point.figures = {name: estimate for name, estimate in means.items() if name in point.figures}
            point.requests, point.result = row.requests, point.result and worst(p.result for p in each if p.result)
            point.unreliable = next((p.unreliable for p in each if p.unreliable), None)
        varied = {name: show(value) for name, value in row.settings.items() if name not in (*LOADS, "trace_speed")}
        plotted.facts = varied | plotted.facts | varied
        yield plotted


def _of_search(path: Path) -> Iterator[PlotPoint]:
    """The longest probe at each load."""
    search = read_json(RunFolder(path).summary, Capacity)
    probes = [probe for probe in search.probes if not (probe.void or probe.part_of_trace)]
    longest = {
        (probe.rate, probe.concurrency): probe for probe in sorted(probes, key=lambda probe: probe.requests.sent)
    }
    for probe in longest.values():
        plotted = of_run(path / probe.folder)
        plotted.facts["load"] = f"by {search.load}"  # With the first probe, which is of one request at a time.
        plotted.point.result = "unproven" if probe.may_be_chance else probe.result
        if probe.backlog == "growing":
            plotted.point.unreliable = "its queue kept growing"
        if probe.trace_speed:
            plotted.point.rate, plotted.point.load = probe.rate, f"{probe.trace_speed:g}x the trace's speed"
        if not (search.at_capacity and search.at_capacity.folder == probe.folder):
            plotted.summaries = {}  # The others are short, or overload the server, on purpose.
        yield plotted


def _of_tuning(path: Path) -> Iterator[PlotPoint]:
    """A probe asks few questions, so the score is that of its configuration's graded run."""
    for configuration in read_json(RunFolder(path).summary, Tuning).configurations:
        for plotted in _of_search(path / configuration.folder) if folders.kind_of(path / configuration.folder) else ():
            floor = {"fail": ", under the floor", "unproven": ", floor unproven"}.get(str(configuration.floor), "")
            plotted.facts = {SETTINGS: label(configuration.settings) + floor} | plotted.facts
            for key in [key for key in plotted.point.figures if key.startswith("quality.")]:
                del plotted.point.figures[key]
                plotted.point.figures |= {key: configuration.score} if configuration.score else {}
            yield plotted


def _of_import(path: Path) -> Iterator[PlotPoint]:
    stored = importing.read_import(path)
    for run in stored.results:
        point = msgspec.convert(run, Point, from_attributes=True)
        point.folder = str(path / run.folder)
        facts = _tags(stored.tags) | {"model": str(run.model), "api": str(run.api)}
        name = stored.name or run.label or run.model or run.source
        yield PlotPoint(point, name, stored.gpus, stored.simulated, facts)


def _add_speeds(point: Point, gpus: int | None) -> None:
    """The median of 1 / TPOT is 1 / the median."""
    point.add_per_gpu((TOTAL, INPUTS), gpus)
    if tpot := point.value("tpot_ms.p50"):
        point.figures.setdefault(PER_USER, Estimate(1000 / tpot))
