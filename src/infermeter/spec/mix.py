"""The parts of a weighted mix, each with workload options of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from infermeter.errors import did_you_mean
from infermeter.spec import values
from infermeter.spec.option import Option

_EXAMPLE = """'{"chat": {"weight": 3, "dataset": "chat.jsonl"}, "long": {"input_tokens": 8000}}'"""


@dataclass(frozen=True)
class MixPart:
    name: str
    weight: float
    # Parsed, under their own names.
    options: Mapping[str, Any]


def parse_mix(value: Any, table: Mapping[str, Option]) -> tuple[MixPart, ...]:
    """From a mapping of names to options, or a list of options that each hold a `name`."""
    if isinstance(value, str):
        value = values.json_object(f'{{"mix": {value}}}')["mix"]
    if isinstance(value, list | tuple) and all(isinstance(part, Mapping) for part in value):
        named = [(part.get("name", f"part {ordinal}"), part) for ordinal, part in enumerate(value, 1)]
    elif isinstance(value, Mapping) and all(isinstance(part, Mapping | None) for part in value.values()):
        named = [(name, part or {}) for name, part in value.items()]
    else:
        named = []
    if not named:
        raise ValueError(f"must give each part a name and its options, as in {_EXAMPLE}")
    parts = tuple(_part(values.text(str(name)), given, table) for name, given in named)
    if len({part.name for part in parts}) < len(parts):
        raise ValueError("has two parts with the same name")
    return parts


def _part(name: str, given: Mapping[Any, Any], table: Mapping[str, Option]) -> MixPart:
    parsers = {"weight": values.positive} | {option_name: option.parse for option_name, option in table.items()}
    names = {"weight": "weight"} | {
        alias: option_name for option_name, option in table.items() for alias in (option_name, *option.aliases)
    }
    parsed: dict[str, Any] = {}
    for key, value in given.items():
        if key == "name" or value is None:
            continue
        if (known := names.get(str(key).replace("-", "_"))) is None:
            hint = did_you_mean(str(key), names) or f" A part takes: {', '.join(parsers)}."
            raise ValueError(f"has an unknown option in '{name}'.{hint}")
        if known in parsed:
            raise ValueError(f"has '{known}' twice in '{name}'")
        if isinstance(value, Mapping | list):
            raise ValueError(f"part '{name}': {known} must be a single value")
        try:
            parsed[known] = parsers[known](value)
        except ValueError as error:
            raise ValueError(f"part '{name}': {known} {error}") from None
    return MixPart(name, parsed.pop("weight", 1.0), parsed)


def store_mix(parts: tuple[MixPart, ...], table: Mapping[str, Option]) -> dict[str, object]:
    return {
        part.name: {"weight": part.weight} | {name: table[name].store(value) for name, value in part.options.items()}
        for part in parts
    }
