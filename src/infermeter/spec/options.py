"""The table of run options. Each field of `Spec` is a flag, a YAML key and a Python argument."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from infermeter.errors import InfermeterError, did_you_mean
from infermeter.model.manifest import Manifest
from infermeter.spec import parts
from infermeter.spec.conflicts import first_conflict
from infermeter.spec.groups import (
    agent,
    cost,
    energy,
    engine,
    limits,
    load,
    observe,
    output,
    server,
    suite,
    task,
    tracking,
    workload,
)  # fmt: skip
from infermeter.spec.option import Option, Role, as_it_is, flag

# In the order in which they are listed and stored.
_GROUPS = (
    server.ServerOptions, engine.EngineOptions, workload.WorkloadOptions, task.TaskOptions, suite.SuiteOptions,
    agent.AgentOptions, load.LoadOptions, limits.LimitOptions, energy.EnergyOptions, cost.CostOptions,
    observe.ObserveOptions, tracking.TrackingOptions, output.OutputOptions,
)  # fmt: skip
_OF_QUESTIONS = parts.QuestionOptions.table().keys()


@dataclass(frozen=True, repr=False)
class Spec(parts.RunOptions):
    """A validated run. Build it with `Spec.parse`."""

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate the options. `None` means not given."""
        spec = cls(**parse_each(given))
        if conflict := first_conflict(spec):
            raise InfermeterError(conflict)
        return spec

    @staticmethod
    def of(manifest: Manifest) -> "Spec":
        """A run's options, to be read and never run: they are not checked, and their secrets are redacted."""
        return _StoredSpec(manifest.spec)

    def stored(self) -> dict[str, object]:
        """The options as JSON values that `parse` accepts, without secrets."""
        given = {name: option for name, option in options().items() if getattr(self, name) is not None}
        stored = {name: option.store(getattr(self, name)) for name, option in given.items()}
        return {name: value for name, value in stored.items() if value is not None}

    def __repr__(self) -> str:
        return f"Spec({self.stored()})"


class _StoredSpec(Spec):
    """Each is parsed when it is read, so one that no longer exists or parses keeps no run from opening."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        vars(self)["_stored"] = stored

    def __getattribute__(self, name: str) -> Any:
        if not (entry := Spec.__dataclass_fields__.get(name)) or (value := vars(self)["_stored"].get(name)) is None:
            return super().__getattribute__(name)
        return value if entry.metadata["option"].store is as_it_is else parse_each({name: value})[name]


def headings() -> dict[str, dict[str, Option]]:
    """The options under their headings."""
    return {group.__name__.removesuffix("Options"): group.table() for group in _GROUPS}


def options() -> dict[str, Option]:
    return {name: option for group in headings().values() for name, option in group.items()}


def with_role(*roles: Role) -> list[str]:
    """The options that have any of them."""
    return [name for name, option in options().items() if any(role in option.roles for role in roles)]


def of_questions() -> list[str]:
    """The options that say what is asked, and how it is graded."""
    return [name for name in options() if name in _OF_QUESTIONS]


def outside_of_work() -> set[str]:
    """Those that say neither what is asked nor when. They suit a run whose requests something else decides."""
    return options().keys() - _OF_QUESTIONS - load.LoadOptions.table().keys()


def without_secrets(stored: Mapping[str, Any]) -> dict[str, object]:
    """Stored options as they would be stored now: a folder may hold more of a URL or a body than that."""
    table, kept = options(), dict(stored)
    for name in stored.keys() & table.keys():
        if table[name].secrets:
            with contextlib.suppress(ValueError, InfermeterError):  # Such as a meter that is no longer installed.
                kept[name] = table[name].store(table[name].parse(stored[name]))
    return kept


def parse_each(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have a value, each checked by itself."""
    table, parsed = options(), {}
    for name, value in stated(given).items():
        try:
            parsed[name] = table[name].parse(value)
        except ValueError as error:
            raise InfermeterError(f"{flag(name)} {error}") from None
    return parsed


def stated(given: Mapping[str, Any]) -> dict[str, object]:
    """Those of some flags or arguments that have a value."""
    return {name: value for name, value in canonical(given).items() if value is not None}


def canonical(given: Mapping[str, Any]) -> dict[str, object]:
    """The same options under their own names, with aliases and dashes resolved."""
    names = {alias: name for name, option in options().items() for alias in (name, *option.aliases)}
    renamed: dict[str, object] = {}
    for key, value in given.items():
        name = names.get(str(key).replace("-", "_"))
        if name is None:
            raise InfermeterError(f"Unknown option '{key}'.{did_you_mean(str(key).lower(), names)}")
        if name in renamed:
            raise InfermeterError(f"The option '{name}' is given twice, once as '{key}'.")
        renamed[name] = value
    return renamed
