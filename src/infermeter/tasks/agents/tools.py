"""Tools and calls, and how a typed Python function becomes a tool."""

import functools
import inspect
import json
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

# A function's parameter of this name is the episode's state, which the model does not see.
STATE = "state"


class InvalidCall(Exception):
    """The call does not fit any tool, so nothing ran."""


class Refused(Exception):
    """The tool ran and said no. The model reads the message."""


class AskedCall(msgspec.Struct, frozen=True):
    """What the model asked for."""

    name: str
    # None if they are not a JSON object.
    arguments: dict[str, Any] | None
    written: str
    id: str = ""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    # Raises `InvalidCall` if the arguments do not fit, and else gives them as `act` takes them.
    check: Callable[[dict[str, Any]], dict[str, Any]]
    act: Callable[[dict[str, Any]], str]
    # Whether it changes nothing. Such calls run side by side, and their results are cached.
    reads_only: bool = False

    def run(self, arguments: dict[str, Any]) -> str:
        return self.act(self.check(arguments))

    def schema(self) -> dict[str, Any]:
        return tool_schema(self.name, self.description, self.parameters)


def tool_schema(name: str, description: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """In OpenAI's form."""
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    return {tool.name: tool for tool in tools}


def from_function(
    function: Callable[..., Any],
    *,
    state: object = None,
    reads_only: bool = False,
    finish: Callable[[Any], Any] = lambda result: result,
) -> Tool:
    """Raises TypeError if its parameters cannot be described. `finish` waits for the result of an async function."""
    given, parameters, takes_state = _signature(function)

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(msgspec.convert(arguments, given, strict=False))
        except msgspec.ValidationError as error:
            raise InvalidCall(f"bad arguments for {function.__name__}: {error}") from None

    def act(checked: dict[str, Any]) -> str:
        return as_text(finish(function(**checked, **({STATE: state} if takes_state else {}))))

    return Tool(function.__name__, " ".join((function.__doc__ or "").split()), parameters, check, act, reads_only)


def as_text(result: object) -> str:
    if isinstance(result, str):
        return result
    return "Done." if result is None else json.dumps(result, ensure_ascii=False, default=_plain)


def _plain(value: object) -> object:
    return msgspec.to_builtins(value, enc_hook=str)


@functools.cache
def _signature(function: Callable[..., Any]) -> tuple[type[msgspec.Struct], dict[str, Any], bool]:
    """The type that checks the arguments, their JSON schema, and whether the state is wanted."""
    hints, listed = typing.get_type_hints(function, include_extras=True), inspect.signature(function).parameters
    fields: list[Any] = []
    for name, parameter in listed.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"its parameter '{name}' cannot be given by name")
        if name != STATE:
            if name not in hints:
                raise TypeError(f"its parameter '{name}' has no type")
            default = [] if parameter.default is parameter.empty else [parameter.default]
            fields.append((name, _described(hints[name]), *default))
    given = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
    _, definitions = msgspec.json.schema_components([given])
    arguments = definitions.pop("Arguments")
    schema = {"type": "object", "properties": arguments["properties"], "required": arguments["required"]}
    for described in arguments["properties"].values():
        if "enum" in described and all(isinstance(value, str) for value in described["enum"]):
            described["type"] = "string"  # Chat templates expect every parameter to have one.
    return given, schema | ({"$defs": definitions} if definitions else {}), STATE in listed


def _described(hint: Any) -> Any:
    """Plain text in `Annotated` is the parameter's description."""
    if typing.get_origin(hint) is not Annotated:
        return hint
    kind, *notes = typing.get_args(hint)
    return Annotated[(kind, *(msgspec.Meta(description=note) if isinstance(note, str) else note for note in notes))]
