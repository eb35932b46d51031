"""Lays out runs that LoadGen drove as a submission folder."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from infermeter.errors import InfermeterError, reason
from infermeter.mlperf import compliance, loadgen, logs, system
from infermeter.mlperf.panel import FILE, read_result
from infermeter.mlperf.rules import ACCURACY, OFFLINE, OPEN_LOOP, PERFORMANCE, SERVER, SINGLE_STREAM
from infermeter.mlperf.setup import Setup
from infermeter.model.manifest import Manifest
from infermeter.model.summary.mlperf import UNVERIFIED, Judged
from infermeter.store.folder import RunFolder, write_json
from infermeter.telemetry.system import describe_system

_KEPT_BYTES = 4096


@dataclass(frozen=True)
class _StoredRun:
    path: Path
    manifest: Manifest
    setup: Setup
    result: Judged

    @property
    def benchmark_folder(self) -> str:
        rules = self.setup.rules
        return rules.folder(rules.tiers[0])


@dataclass(frozen=True)
class Submitter:
    name: str
    system: str
    division: str
    # Fields of the system description and of measurements.json that the user gave.
    described: Mapping[str, object]


class Packaged(msgspec.Struct):
    """Where the folder is, and what it lacks."""

    folder: str
    round: str
    system_file: str
    empty_fields: list[str]
    missing_runs: list[str]
    invalid_runs: list[str]
    not_comparable_runs: list[str]
    unverified: bool


def package(paths: Sequence[Path], out: Path, submitter: Submitter) -> Packaged:
    for flag, name in (("--submitter", submitter.name), ("--system", submitter.system)):
        if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
            raise InfermeterError(f"{flag} names a folder, so it takes only letters, digits and _.+-, not '{name}'.")
    runs = _read_runs(paths)
    RunFolder(out).check_unused()
    description, measurements = _describe(runs, submitter)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
            root = Path(scratch, "all", submitter.division, submitter.name)
            write_json(_made(root / "systems") / f"{submitter.system}.json", description)
            for run in runs:
                _add(run, root, submitter.system, measurements)
            shutil.copytree(Path(scratch, "all"), out, dirs_exist_ok=True)
    except OSError as error:
        raise InfermeterError(f"Cannot make the submission in {out}: {reason(error)}.") from None
    fields = {name: description[name] for name in system.REQUIRED} | measurements
    return Packaged(
        folder=str(out),
        round=runs[0].setup.round,
        system_file=str(out / submitter.division / submitter.name / "systems" / f"{submitter.system}.json"),
        empty_fields=[name for name, value in fields.items() if not value],
        missing_runs=_missing(runs, submitter.division),
        invalid_runs=[str(run.path) for run in runs if not run.result.valid],
        not_comparable_runs=[str(run.path) for run in runs if not run.result.comparable],
        unverified=True,
    )


def _read_runs(paths: Sequence[Path]) -> list[_StoredRun]:
    runs: dict[tuple[str, str, str], _StoredRun] = {}
    for path in dict.fromkeys(folder for given in paths for folder in _run_folders(given)):
        manifest = RunFolder(path).read_manifest()
        run = _StoredRun(path, manifest, Setup.of(manifest), read_result(path))
        if not run.setup.loadgen:
            raise InfermeterError(f"{path} has no LoadGen logs, which a submission needs. Run it with --loadgen.")
        broken = [c for c in run.result.checks or () if c.rule in ("failures", "complete") and c.result != "pass"]
        if broken:  # LoadGen's logs need not show this.
            raise InfermeterError(f"{path} cannot be submitted: {broken[0].description}.")
        key = (run.benchmark_folder, run.setup.scenario, run.setup.mode)
        if (other := runs.setdefault(key, run)) is not run:
            raise InfermeterError(f"{other.path} and {path} are both {' '.join(key)}. Name only one.")
    if len(rounds := {run.setup.round for run in runs.values()}) > 1:
        raise InfermeterError(f"A submission is for one round, and these runs are of {', '.join(sorted(rounds))}.")
    return list(runs.values())


def _run_folders(given: Path) -> list[Path]:
    """A run, or a folder of runs."""
    inside = sorted(file.parent for file in given.glob(f"*/{FILE}"))
    return [given] if (given / "manifest.json").exists() or not inside else inside


def _describe(runs: list[_StoredRun], submitter: Submitter) -> tuple[dict[str, object], dict[str, object]]:
    manifest, engine = runs[0].manifest, runs[0].manifest.server.engine
    known: dict[str, object] = {
        "system_name": submitter.system,
        "system_type": ",".join(sorted({"edge" if _is_edge(run) else "datacenter" for run in runs})),
        "framework": f"llama.cpp (xllamacpp {engine.xllamacpp})" if engine else manifest.server.kind or "",
    }
    if all(_served_here(run.manifest) for run in runs):
        known |= system.detect() | (system.without_accelerators() if engine else {})
    software = f"infermeter {manifest.infermeter_version}"
    driver = known.get("other_software_stack")
    known["other_software_stack"] = f"{driver}, {software}" if driver else software
    measured = {"input_data_types": "int32", "weight_data_types": engine.weights if engine else ""}
    given = {name: value for name, value in submitter.described.items() if value != ""}
    description = dict.fromkeys([*system.REQUIRED, *system.OPTIONAL], "") | known
    description |= {name: value for name, value in given.items() if name not in system.MEASUREMENTS}
    description |= {"division": submitter.division, "submitter": submitter.name}
    return description, {name: (measured | given).get(name, "") for name in system.MEASUREMENTS}


def _is_edge(run: _StoredRun) -> bool:
    return run.setup.rules.edge or run.setup.scenario == SINGLE_STREAM


def _served_here(manifest: Manifest) -> bool:
    """This machine says nothing about a server elsewhere."""
    measured, here = manifest.system, describe_system()
    return manifest.server.is_on_loopback and (measured.cpu, measured.memory_bytes) == (here.cpu, here.memory_bytes)


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _add(run: _StoredRun, root: Path, system_name: str, measurements: dict[str, object]) -> None:
    mode, source = run.setup.mode, run.path / loadgen.FOLDER
    scenario = _made(root / "results" / system_name / run.benchmark_folder / run.setup.scenario)
    version = run.manifest.infermeter_version
    about = f"infermeter {version} ran this benchmark over HTTP. Each scenario's README.md has the commands.\n"
    (_made(root / "src" / run.benchmark_folder) / "README.md").write_text(about)
    write_json(scenario / "measurements.json", measurements)
    _add_to_readme(scenario / "README.md", run)
    if mode == PERFORMANCE or not (scenario / "user.conf").exists():
        shutil.copy(source / "user.conf", scenario)
    test = scenario if mode in (PERFORMANCE, ACCURACY) else scenario / mode
    timing = _made(test / "accuracy" if mode == ACCURACY else test / "performance" / "run_1")
    for name in (logs.DETAIL, logs.SUMMARY):
        shutil.copy(source / name, timing)
    if mode == PERFORMANCE:
        return
    digest = _copy_truncated(source / logs.ACCURACY_LOG, _made(test / "accuracy") / logs.ACCURACY_LOG)
    if mode == ACCURACY:
        scores = {name: round(value, 10) for name, value in run.result.accuracy.items()}
        if not run.setup.rules.length:  # The checker would hold it against a cap that is no rule.
            scores.pop("tokens_per_sample", None)
        (timing / "accuracy.txt").write_text(f"Results\n\n{scores!r}\n\nhash={digest}\n")
    else:
        (test / compliance.REPORTS[mode]).write_text(compliance.report(mode, run.result.checks or []))


def _add_to_readme(path: Path, run: _StoredRun) -> None:
    text = path.read_text() if path.exists() else f"# {run.benchmark_folder} {run.setup.scenario}\n\n{UNVERIFIED}\n"
    command = " ".join(run.setup.command.split("\n"))
    text += f"\n## {run.setup.mode}: {run.result.result}\n\n    {command}\n"
    if departures := run.result.not_comparable:
        text += "\nNot comparable with official results:\n\n" + "".join(
            f"    {' '.join(why.split())}\n" for why in departures
        )
    path.write_text(text)


def _copy_truncated(source: Path, target: Path) -> str:
    """A submission keeps only both ends of an accuracy log. Returns the hash of the whole."""
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        size = file.tell()
        file.seek(0)
        content = file.read(2 * _KEPT_BYTES)
        if size > 2 * _KEPT_BYTES:
            file.seek(size - _KEPT_BYTES)
            content = content[:_KEPT_BYTES] + b"\n\n...\n\n" + file.read()
    target.write_bytes(content)
    return digest


def _missing(runs: list[_StoredRun], division: str) -> list[str]:
    missing = []
    for folder in dict.fromkeys(run.benchmark_folder for run in runs):
        of_benchmark = [run for run in runs if run.benchmark_folder == folder]
        made = {(run.setup.scenario, run.setup.mode) for run in of_benchmark}
        scenarios, modes = {scenario for scenario, _ in made}, [PERFORMANCE, ACCURACY]
        if division == "closed":
            modes += of_benchmark[0].setup.rules.tests
            edge = any(map(_is_edge, of_benchmark))
            scenarios |= (
                {OFFLINE, SINGLE_STREAM} if edge else {OFFLINE} if scenarios & {*OPEN_LOOP} else {OFFLINE, SERVER}
            )
        missing += [f"{folder} {s} {mode}" for s in sorted(scenarios) for mode in modes if (s, mode) not in made]
    return missing
