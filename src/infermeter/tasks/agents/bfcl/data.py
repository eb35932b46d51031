"""Reads BFCL's single-turn files, and turns their functions into JSON Schema."""

import importlib.util
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from infermeter.errors import InfermeterError
from infermeter.tasks.agents.suite import Case
from infermeter.tasks.agents.tools import tool_schema
from infermeter.workloads.files import DataFile, Row

T = TypeVar("T")

# Each group's subsets, in the order in which they are asked.
GROUPS = {
    "non_live": ("simple_python", "simple_java", "simple_javascript", "multiple", "parallel", "parallel_multiple"),
    "live": ("live_simple", "live_multiple", "live_parallel", "live_parallel_multiple"),
    "hallucination": ("irrelevance", "live_irrelevance"),
}
LANGUAGES = {"simple_java": "Java", "simple_javascript": "JavaScript"}
_ANY_CALL = "live_relevance"
_SUBSETS = (*(name for names in GROUPS.values() for name in names), _ANY_CALL)
_JSON_TYPES = {
    "integer": ("integer", "byte", "short", "long", "Bigint"),
    "number": ("number", "float", "double"),
    "boolean": ("boolean", "bool", "Boolean"),
    "array": ("array", "list", "tuple", "Array", "ArrayList", "Queue", "Stack"),
    "object": ("object", "dict", "HashMap", "Hashtable"),
}
_JSON_TYPE_OF = {theirs: ours for ours, names in _JSON_TYPES.items() for theirs in names}
_WHERE = "Give --dataset FOLDER with its BFCL_v4_*.json files and possible_answer/, or: pip install --no-deps bfcl-eval"
# Under its function's name, the accepted values of each parameter.
ExpectedCall = dict[str, dict[str, list[Any]]]


class Parameters(msgspec.Struct):
    properties: dict[str, dict[str, Any]] = {}
    required: list[str] = []


class OfferedFunction(msgspec.Struct):
    name: str
    parameters: Parameters
    description: str = ""


class AnswerKey(msgspec.Struct):
    """A case's key."""

    functions: list[OfferedFunction]
    # None if it only matters whether there is a call.
    truth: list[ExpectedCall] | None


class _QuestionMessage(msgspec.Struct):
    role: str
    content: str | None = None


def locate(dataset: str | None) -> Path:
    """The makers' package holds the data, and is not imported."""
    if dataset:
        return Path(dataset).expanduser()
    if (package := importlib.util.find_spec("bfcl_eval")) and package.origin:
        return Path(package.origin).parent / "data"
    raise InfermeterError(f"BFCL's data is needed. {_WHERE}")


def files_in(path: Path) -> dict[str, Path]:
    """By subset. `path` is a folder or one file."""
    named = {_subset_of(file): file for file in (sorted(path.glob("BFCL_*.json")) if path.is_dir() else [path])}
    if not path.exists() or not (known := {name: named[name] for name in _SUBSETS if name in named}):
        problem = "holds no single-turn subset of BFCL" if path.exists() else "does not exist"
        raise InfermeterError(f"{path} {problem}. {_WHERE}")
    return known


def read_subset(subset: str, file: Path, *, literals_as_text: bool) -> Iterator[Case]:
    """BFCL wants Java and JavaScript values as text, and with `literals_as_text` the schemas say so."""
    graded_by_calls = subset not in (*GROUPS["hallucination"], _ANY_CALL)
    answers = list(DataFile(str(file.parent / "possible_answer" / file.name))) if graded_by_calls else []
    by_id = {row.text("id"): row for row in answers}
    language = LANGUAGES.get(subset) if literals_as_text else None
    for index, row in enumerate(DataFile(str(file))):
        functions = _typed(row, "function", list[OfferedFunction])
        messages = [message for turn in _typed(row, "question", list[list[_QuestionMessage]]) for message in turn]
        if not messages:
            raise row.error("'question' has no message")
        truth = _truth(row, by_id.get(row.text("id")), answers[index:], functions) if graded_by_calls else None
        yield Case(
            messages=[{"role": message.role, "content": message.content or ""} for message in messages],
            tools=[_tool(function, language) for function in functions],
            expected=msgspec.json.encode(truth).decode() if truth else "Any call" if subset == _ANY_CALL else "No call",
            category=subset,
            fewest_calls=len(truth) if truth else int(subset == _ANY_CALL),
            key=msgspec.to_builtins(AnswerKey(functions, truth)),
        )


def sent_name(name: str) -> str:
    return name.replace(".", "_")


def json_type(written: object) -> str:
    """The type that the model is told of, and that its value is held to."""
    return _JSON_TYPE_OF.get(str(written), "string")


def _truth(row: Row, answer: Row | None, rest: Sequence[Row], functions: list[OfferedFunction]) -> list[ExpectedCall]:
    """BFCL pairs its files by line, and a few of its ids differ between them."""
    if not (answer := answer or next(iter(rest), None)):
        raise row.error("possible_answer/ has no answer to it")
    truth = _typed(answer, "ground_truth", list[ExpectedCall])
    if not truth or not functions or any(len(call) != 1 for call in truth):
        raise answer.error("'ground_truth' must list calls of the question's functions")
    return truth


def _typed(row: Row, name: str, kind: type[T]) -> T:
    try:
        return msgspec.convert(row.fields.get(name), kind)
    except msgspec.ValidationError as error:
        raise row.error(f"'{name}' is not in BFCL's form: {error}") from None


def _subset_of(file: Path) -> str:
    name = re.sub(r"^BFCL_v\d_", "", file.stem)
    return {"simple": "simple_python", "java": "simple_java", "javascript": "simple_javascript"}.get(name, name)


def _tool(function: OfferedFunction, language: str | None) -> dict[str, Any]:
    given = function.parameters
    properties = {
        name: _as_text(schema, language) if language else _schema(schema) for name, schema in given.properties.items()
    }
    parameters = {"type": "object", "properties": properties, "required": given.required}
    return tool_schema(sent_name(function.name), function.description, parameters)


def _schema(given: dict[str, Any]) -> dict[str, Any]:
    schema = given | {"type": json_type(given.get("type"))}
    if isinstance(items := given.get("items"), dict):
        schema["items"] = _schema(items)
    if isinstance(inner := given.get("properties"), dict):
        schema["properties"] = {
            name: _schema(schema) if isinstance(schema, dict) else schema for name, schema in inner.items()
        }
    return schema


def _as_text(given: dict[str, Any], language: str) -> dict[str, Any]:
    inner = {name: given[name] for name in ("items", "properties") if name in given}
    holds = f", with {msgspec.json.encode(inner).decode()}" if inner else ""
    form = f"Give {language} source text for a value of type {given.get('type')}{holds}."
    return {"type": "string", "description": f"{given.get('description', '')} {form}".strip()}
