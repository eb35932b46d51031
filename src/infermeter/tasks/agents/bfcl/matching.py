"""BFCL's rules for whether calls match an answer, which lists the accepted values of each parameter."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from infermeter.model.finding import counted
from infermeter.tasks.agents.bfcl.data import ExpectedCall, OfferedFunction, json_type, sent_name
from infermeter.tasks.agents.bfcl.literals import read_literal
from infermeter.tasks.agents.tools import AskedCall

# Among the accepted values, this lets a parameter be left out.
_OPTIONAL = ""
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


def mismatch(
    calls: Sequence[AskedCall],
    truth: Sequence[ExpectedCall],
    functions: Sequence[OfferedFunction],
    language: str | None,
) -> str | None:
    """Why the calls are wrong, or None. Each expected call takes the first unused one that fits it."""
    if len(calls) != len(truth):
        return f"it made {counted(len(calls), 'call')}, not {len(truth)}"
    unused = list(calls)
    for expected in truth:
        [(name, accepted)] = expected.items()
        function = next((each for each in functions if each.name == name), functions[0])
        faults = [_fault(call, function, accepted, language) for call in unused]
        if None not in faults:
            named = [fault for call, fault in zip(unused, faults, strict=True) if call.name == sent_name(name)]
            return (named or faults)[0]
        del unused[faults.index(None)]
    return None


def _fault(
    call: AskedCall, function: OfferedFunction, accepted: Mapping[str, list[Any]], language: str | None
) -> str | None:
    name, parameters, given = sent_name(function.name), function.parameters, call.arguments
    if call.name != name:
        return f"it did not call {name}"
    if given is None:
        return f"the arguments of {name} are not a JSON object"
    needed = [*parameters.required, *(each for each, values in accepted.items() if _OPTIONAL not in values)]
    if missing := [each for each in needed if each not in given]:
        return f"{name} lacks {missing[0]}"
    for each, value in given.items():
        if each not in accepted or each not in parameters.properties:
            return f"{name} should not be given {each}"
        if not _fits(value, parameters.properties[each], accepted[each], language):
            return f"{name} has {each}={value!r}, not one of {accepted[each]}"
    return None


def _fits(value: Any, schema: Mapping[str, Any], accepted: Sequence[Any], language: str | None) -> bool:
    kind = _TYPES[json_type(schema.get("type"))]
    item_name = schema.get("items", {}).get("type") if kind is list else None
    item_kind = _TYPES[json_type(item_name)] if item_name else None
    if language:
        if not isinstance(value, str):
            return False
        value = read_literal(value, language, str(schema.get("type")), item_name)
    elif kind is float and type(value) is int and abs(value) < 1e300:
        value = float(value)

    # An answer of another type than the schema's, such as a variable's name, is compared as it is.
    shown = _type_of(accepted)
    if type(value) is not kind:
        return type(value) is shown and value in accepted
    if not _items_fit(value, item_kind, accepted):
        return False
    if shown not in (None, kind):
        return value in accepted
    if kind is dict:
        return any(_dict_fits(value, option) for option in accepted)
    if isinstance(value, list) and item_kind is dict:
        return any(len(value) == len(option) and all(map(_dict_fits, value, option)) for option in accepted)
    if isinstance(value, list):
        return any(list(map(_loose, value)) == list(map(_loose, o)) for o in accepted if isinstance(o, Sequence))
    return _loose(value) in map(_loose, accepted)


def _type_of(accepted: Sequence[Any]) -> type | None:
    return next((type(option) for option in accepted if option != _OPTIONAL), None)


def _items_fit(value: Any, kind: type | None, accepted: Sequence[Any]) -> bool:
    """One level deep, against any one of the accepted values."""
    return kind is None or any(
        not isinstance(option, list) or all(type(item) in (kind, _type_of(option)) for item in value)
        for option in accepted
    )


def _dict_fits(value: Any, accepted: Any) -> bool:
    if not (isinstance(value, dict) and isinstance(accepted, dict) and value.keys() <= accepted.keys()):
        return False
    options = {name: value if isinstance(value, list | str) else [value] for name, value in accepted.items()}
    return all(
        _loose(value[name]) in map(_loose, accepted_values) if name in value else _OPTIONAL in accepted_values
        for name, accepted_values in options.items()
    )


def _loose(value: Any) -> Any:
    return re.sub(r"[ ,./\-_*^]", "", value).lower().replace("'", '"') if isinstance(value, str) else value
