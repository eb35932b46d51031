"""A run's set-up in three parts: the system that was measured, the workload, and the load."""

import json
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Protocol

from infermeter.decisions.memoized import memoized
from infermeter.model.figures import Part
from infermeter.model.manifest import Manifest
from infermeter.model.summary import Summary
from infermeter.redaction import REDACTED
from infermeter.render import setup
from infermeter.spec import Role, Spec, headings, with_role
from infermeter.spec.options import of_questions

Facts = dict[str, str]

_OF_SYSTEM = (*with_role(Role.SYSTEM), *headings()["Engine"])
# They change neither what is asked nor how it is graded, or stand for something that is compared by its content.
_NOT_OF_WORKLOAD = {
    *with_role(Role.SAME_WORK, Role.GRADING, Role.GATE), *_OF_SYSTEM, "dataset", "trace", "replay", "task", "subset",
    "repeats", "row_models", "trace_speed",
} - {"answer_column", "pass_mark"}  # fmt: skip
# They change no figure, or are shown in another form.
_NOT_COMPARED = (*with_role(Role.INCIDENTAL), "salt", "url", "engine", "model", "row_models", "name", "tag")


class Summarised(Protocol):
    @property
    def manifest(self) -> Manifest: ...
    @property
    def summary(self) -> Summary: ...


def _facts(values: Mapping[str, object]) -> Facts:
    return {name: _written(value) for name, value in values.items() if value is not None}


def _written(value: object) -> str:
    if value and isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)


def system(run: Summarised) -> Facts:
    manifest = run.manifest
    server = setup.describe_server(manifest)
    local = manifest.server.engine or manifest.server.is_on_loopback
    facts = {"model": manifest.server.model, "on": server, "cpu": manifest.system.cpu if local else None}
    return _facts(facts | _routing(run) | {name: manifest.spec.get(name) for name in _OF_SYSTEM})


def _routing(run: Summarised) -> Facts:
    """What else may choose a deployment. A key in the query is no part of the system."""
    parts = re.findall(r"[?&]([^&\s']+)", " ".join(Spec.of(run.manifest).url))
    query = "&".join(part for part in parts if not part.endswith(REDACTED))
    models = ", ".join(sorted(str(figures.model) for figures in run.summary.models))
    return _facts({"query": query or None, "rows asking": models or None})


@memoized
def workload(run: Summarised) -> Facts:
    """Equal for two runs only if they were asked the same and graded alike."""
    info, spec, quality = run.manifest.workload, run.manifest.spec, run.summary.quality
    names = of_questions()
    facts = {
        "kind": info.kind,
        "route": info.about.batched,
        "data": info.sha256 and info.sha256[:12],
        "questions": _questions(run.manifest),
        # Where the workload sets the length, ignore_eos is only some servers' way of keeping to it.
        "ignore_eos": (not info.fixed_output and Spec.of(run.manifest).ignore_eos) or None,
        "MLPerf run": info.description if info.kind == "mlperf" else None,
        "task": quality and quality.task,
        "grader": quality and quality.rule,
        "judge": quality and quality.judge,
    }
    return _facts(facts | {name: spec.get(name) for name in names if name not in _NOT_OF_WORKLOAD})


def _questions(manifest: Manifest) -> str | None:
    """--requests may end a run before its last question."""
    about, spec = manifest.workload.about, Spec.of(manifest)
    if not (mark := about.questions_sha256[:12]):
        return None
    which = f"by seed {spec.seed}," if manifest.workload.shuffled else "the first"
    whole = about.questions * (spec.repeats or 1)
    return f"{mark}, {which} {count:,}" if (count := spec.requests or whole) < whole else mark


def load(run: Summarised) -> str:
    if run.summary.duration_s is None:
        return "answers made elsewhere"
    spec, words = Spec.of(run.manifest), setup.describe_load(run.manifest)
    if spec.trace_speed not in (None, 1):
        words += f", {spec.trace_speed:g}x as fast"
    if spec.burstiness:
        words += f", burstiness {spec.burstiness:g}"
    if spec.concurrency and spec.offline:
        words += f", at most {spec.concurrency:,} at a time"
    return words


def is_heavier(run: Summarised, other: Summarised) -> bool:
    """Only more users than another's, or a higher rate than another's, is known to be."""
    ours, theirs = Spec.of(run.manifest), Spec.of(other.manifest)
    if any(spec.offline or spec.stages for spec in (ours, theirs)) or bool(ours.rate) != bool(theirs.rate):
        return False
    return (ours.rate or ours.concurrency or 1) > (theirs.rate or theirs.concurrency or 1)


def conditions(run: Summarised) -> Facts:
    """What must be equal for two systems to be set side by side."""
    return workload(run) | {"load": load(run)}


def _everything(run: Summarised) -> Facts:
    manifest, energy, cost = run.manifest, run.summary.energy, run.summary.cost
    options = {name: value for name, value in (Spec().stored() | manifest.spec).items() if name not in _NOT_COMPARED}
    others = {
        **{f"tag {key}": value for key, value in (Spec.of(manifest).tag or {}).items()},
        "energy boundary": energy and energy.boundary,
        "energy estimated": energy and energy.estimated,
        "cost basis": cost and cost.basis,
        "infermeter": manifest.infermeter_version,
        **{f"client {name}": getattr(manifest.system, name) for name in ("cpu", "cores", "os")},
    }
    identity = {"model": manifest.server.model, "server": setup.describe_server(manifest)}
    return identity | _routing(run) | _facts(options) | conditions(run) | _facts(others)


class Differing(Part):
    """A setting, with its value on each side that has one."""

    setting: str
    a: str | None = None
    b: str | None = None


def changes(a: Summarised, b: Summarised) -> list[Differing]:
    return differences(_everything(a), _everything(b))


def differences(a: Facts, b: Facts) -> list[Differing]:
    return [Differing(name, a.get(name), b.get(name)) for name in differing(a, b)]


def differing(one: Facts, other: Facts) -> list[str]:
    return [name for name in one | other if one.get(name) != other.get(name)]


def contradicting(one: Facts, other: Facts) -> list[str]:
    """Those that both have, with different values."""
    return [name for name in differing(one, other) if name in one and name in other]


def same_items(one: Summarised, other: Summarised) -> bool:
    """Whether equal sample numbers stand for the same question or prompt."""
    a, b = one.manifest, other.manifest
    if questions := a.workload.about.questions_sha256:
        if questions == b.workload.about.questions_sha256:
            return True
    elif not a.workload.sha256 or a.workload.kind == "mix":
        return Spec.of(a).seed == Spec.of(b).seed and workload(one) == workload(other)
    return bool(a.workload.sha256) and a.workload.sha256 == b.workload.sha256


def task_name(run: Summarised) -> str:
    """A built-in task's name, or that of the data file."""
    info, spec = run.manifest.workload, Spec.of(run.manifest)
    if (quality := run.summary.quality) and quality.task != "custom":
        return quality.task
    source = info.about.source or spec.dataset or spec.trace
    return PurePath(source).name.partition(".")[0] or source if source else info.kind
