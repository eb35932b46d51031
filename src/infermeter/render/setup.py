"""Describes how a run was set up, and gives the command that repeats it."""

import json
import shlex
from dataclasses import fields

from infermeter.model.manifest import Manifest, WorkloadInfo
from infermeter.redaction import redact_url
from infermeter.spec import Spec, flag, options
from infermeter.spec.options import without_secrets


def title(manifest: Manifest, models: str | None = None) -> str:
    name, models = Spec.of(manifest).name, models or manifest.server.model
    return f"{name} ({models})" if name else models


def describe_server(manifest: Manifest) -> str:
    server = manifest.server
    if server.engine:
        return f"the embedded engine (llama.cpp, {server.engine.weights})"
    if server.command:  # Its port is another each time.
        return server.command
    named = [redact_url(each.url) + (f" ({each.kind})" if each.kind else "") for each in manifest.servers]
    return ", ".join(named) + (f", through {proxy}" if (proxy := Spec.of(manifest).proxy) else "")


def describe_load(manifest: Manifest) -> str:
    share, _, time = str(Spec.of(manifest).cancel or "").partition(":")
    return _describe_schedule(manifest) + f", {share} hanging up after {time}" * bool(share)


def _describe_schedule(manifest: Manifest) -> str:
    spec, unit = Spec.of(manifest), unit_of_workload(manifest.workload)
    if manifest.workload.driven_by == "harness":
        return "as the program sent it"
    rate, concurrency = spec.rate, spec.concurrency
    arrivals = spec.arrivals or ("gamma" if spec.burstiness else "poisson")
    arrivals = "Poisson" if arrivals == "poisson" else arrivals
    if stages := spec.stages:
        return f"stages {', '.join(map(str, stages))}" + _open_loop(arrivals, concurrency) * stages.are_rates
    if manifest.workload.kind == "trace" and not (rate or concurrency or spec.offline):
        return "at the trace's own times"
    at_once = concurrency if rate else None if spec.offline else concurrency or 1
    return load_in_words(rate, arrivals, at_once, unit)


def load_in_words(rate: float | None, arrivals: str, concurrency: int | None, unit: str = "request") -> str:
    """With neither a rate nor a concurrency, the load is offline."""
    if rate:
        return f"{rate:g} {unit}s/s{_open_loop(arrivals, concurrency)}"
    if not concurrency:
        return f"offline (all {unit}s at once)"
    return f"one {unit} at a time" if concurrency == 1 else f"{concurrency:,} {unit}s at a time"


def _open_loop(arrivals: str, cap: int | None) -> str:
    return f" ({arrivals})" + (f", at most {cap:,} at a time" if cap else "")


def unit_of_workload(workload: WorkloadInfo) -> str:
    each = [workload, *workload.about.parts.values()]
    return "conversation" if any(part.about.history for part in each) else workload.about.unit


def repeat_command(manifest: Manifest) -> str:
    """The folder and the salt are left out, since a repeat needs new ones."""
    if command := manifest.workload.about.command:
        return command
    implied = {"model": manifest.server.engine, "api": Spec.of(manifest).api == "chat"}
    spec = {name: value for name, value in without_secrets(manifest.spec).items() if not implied.get(name)}
    return shlex.join(["infermeter", "run", *written_flags(spec | {"serve": manifest.server.command})])


def written_flags(spec: dict[str, object]) -> list[str]:
    """The stored options that are not defaults, as the words of a command."""
    defaults = {field.name: field.default for field in fields(Spec)}
    words: list[str] = []
    for name, option in options().items():
        value = spec.get(name)
        if name in ("out", "salt") or value in (None, defaults[name], []):
            continue
        if option.metavar is None:
            words += [flag(name)] if value else [flag(f"no_{name}")] * option.negatable
        elif name == "header" and isinstance(value, dict):
            words += [word for header in value.items() for word in (flag(name), ": ".join(header))]
        elif name == "tag" and isinstance(value, dict):
            words += [word for pair in value.items() for word in (flag(name), "=".join(pair))]
        elif isinstance(value, dict):
            words += [flag(name), json.dumps(value, ensure_ascii=False)]
        elif isinstance(value, list) and option.repeatable and name != "slo":
            words += [word for item in value for word in (flag(name), str(item))]
        elif isinstance(value, list):
            words += [flag(name), ",".join(value)]
        else:
            words += [flag(name), str(value).removesuffix(".0") if isinstance(value, float) else str(value)]
    return words
