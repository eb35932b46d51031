"""Reads a YAML spec, and lays flags or Python arguments over it.

A slip in a spec can put a key anywhere: in an option's name, or in the value above it. So no message
here repeats the file's text unless that has been checked.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from infermeter import redaction
from infermeter.errors import InfermeterError, did_you_mean, reason
from infermeter.spec import shell_command, values, yaml_size
from infermeter.spec.groups.tracking import tags
from infermeter.spec.groups.workload import OF_CONVERSATIONS, OF_DATASET, OF_GENERATED, OF_TRACE
from infermeter.spec.option import Role
from infermeter.spec.options import Spec, canonical, headings, options, stated, with_role
from infermeter.spec.variables import Variables

# Choosing one option of a set on the command line replaces the file's choice from that set.
_ALTERNATIVES = (
    ({"url"}, {"engine", *headings()["Engine"]}, {"serve"}),
    ({"wait"}, {"engine"}),
    ({"rate"}, {"stages"}),
    (set(OF_DATASET), set(OF_GENERATED), set(OF_TRACE), {"mix"}, {"replay"}),
    ({"prompt_column"}, {"template"}),
)
_OF_RATES = {"rate", "stages", "arrivals", "burstiness"}
_FORM = "'option: value' lines, with a space after the colon, such as 'url: localhost:8000'"
_PLAIN_NAME = re.compile(r"[A-Za-z]{1,14}([ _-]+[A-Za-z]{1,14}){0,3}")
_NAME_AND_VALUE = re.compile(r"([A-Za-z][\w-]*)\s*[:=：]")  # noqa: RUF001
_KEY_ENDINGS = ("_key", "-key", "apikey", "authorization")
_NO_BREAK_SPACE = re.compile(r"^ *([\w-]+:|-)?\xa0", re.M)
_PASTED = "it has a no-break space, as in text copied from a web page. Type an ordinary one"
_SECRET_FOLLOWS = re.compile(r"(key|secret|passw\w*|auth\w*|cookie|token|header|url|proxy)\W{0,3}[:=]|://", re.I)
# In a file only: the name of the environment variable that holds `api_key`.
KEY_VARIABLE = "api_key_env"
_MOST_BYTES = 2**20
_NULL = "tag:yaml.org,2002:null"


def build_spec(file: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> Spec:
    overrides = stated(given)
    base = read_spec_file(Path(file)) if file is not None else {}
    # Beside a rate, the file's concurrency is a cap, and so no other choice of load.
    is_capped = base.get("concurrency") and (base.get("rate") or base.get("stages"))
    loads = (_OF_RATES | {"concurrency"},) if is_capped else (_OF_RATES, {"concurrency"})
    # These would cut the new stages short, or make conversations of other prompts than they were meant for.
    stale = ["duration", "requests"] if overrides.get("stages") else []
    others = (*OF_TRACE, "mix", "replay", *(OF_GENERATED if base.get("dataset") else ()))
    stale += OF_CONVERSATIONS if any(overrides.get(name) for name in others) else []
    base = {name: value for name, value in base.items() if name not in stale}
    for choices in (*_ALTERNATIVES, (*loads, {"offline"})):
        chosen = [names for names in choices if any(overrides.get(name) for name in names)]
        replaced = {name for names in choices if chosen and names not in chosen for name in names}
        base = {name: value for name, value in base.items() if name not in replaced}
    spec = Spec.parse(base | overrides)
    return replace(spec, tag=tags(base["tag"]) | dict(spec.tag)) if base.get("tag") and spec.tag else spec


def read_spec_file(path: Path) -> dict[str, object]:
    """The file's options, each checked, with paths taken from the file's own folder."""
    with reading(path) as (root, loader):
        return options_in(root.value, loader, path)


def options_in(pairs: Iterable[tuple[yaml.Node, yaml.Node]], loader: yaml.SafeLoader, path: Path) -> dict[str, object]:
    """The same for the entries of one mapping, which may be a part of a larger file."""
    given: dict[str, object] = {}
    for key, node in pairs:
        with _at(path, key):
            if key.value.strip().replace("-", "_") == KEY_VARIABLE:
                _add_key(given, node)
            else:
                _add_option(given, key.value.strip(), node, loader, path.parent)
    return given


@contextmanager
def reading(path: Path, form: str = _FORM) -> Iterator[tuple[yaml.MappingNode, yaml.SafeLoader]]:
    """A file's top mapping. YAML's errors, also those raised within the block, are explained."""
    try:
        with path.open("rb") as file:
            if len(written := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
                raise InfermeterError(f"{path} is over {_MOST_BYTES >> 20} MiB, the most for a YAML file.")
        loader = yaml.SafeLoader(written)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise InfermeterError(f"{path} must hold {form}.")
        if yaml_size.is_too_large(root):
            raise InfermeterError(
                f"{path} is over {yaml_size.MOST_CHARACTERS >> 20} MiB once its aliases are written out."
            )
        _check_slips(root, path, set())
        yield root, loader
    except OSError as error:
        if re.match(r"https?:/|[\w.-]+:\d+(/|$)", str(path)):  # It may hold a key.
            raise InfermeterError("An address stands where a file is expected. For a server, give --url.") from None
        raise InfermeterError(f"Cannot read the spec {path}: {reason(error)}.") from None
    except yaml.MarkedYAMLError as error:
        raise InfermeterError(f"{path}{_describe(error)}.") from None
    except yaml.reader.ReaderError as error:
        problem = "holds a control character" if error.encoding == "unicode" else "is not UTF-8 or UTF-16 text"
        line = written.count(b"\n", 0, error.position) + 1
        raise InfermeterError(f"{path}, line {line} {problem}. Save it as plain UTF-8.") from None
    except RecursionError:
        raise InfermeterError(f"{path} is nested too deeply.") from None


def _describe(error: yaml.MarkedYAMLError) -> str:
    """The error's own text quotes the line, and its problem may quote an alias or a tag."""
    mark, problem = error.problem_mark, str(error.problem)
    text = (mark and mark.buffer) or ""
    if pasted := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, pasted.end()) + 1
        return f", line {line}: not valid YAML: {_PASTED}"
    if problem == "could not find expected ':'":
        mark, problem = error.context_mark, "expected 'option: value', with a space after the colon"
    elif problem == "mapping values are not allowed here":
        problem = "text that holds ': ' needs quotes, or the line above is indented wrongly or lacks a space"
    elif problem.startswith("found unknown escape") or "escape sequence" in problem:
        problem = "a backslash in double quotes starts an escape, so put a Windows path in single quotes"
    elif mark and text[max(0, mark.pointer - 1) : mark.pointer + 1] == "${":
        problem = "within braces or brackets, a variable needs quotes. Or give each entry a line of its own"
    elif problem.startswith("found character '\\t'"):
        problem = "indent with spaces, not tabs"
    problem = re.sub(r"(alias|anchor|tag|handle) ['\"].*", r"\1", problem)
    return f"{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}"


@contextmanager
def _at(path: Path, node: yaml.Node) -> Iterator[None]:
    try:
        yield
    except InfermeterError as error:
        raise InfermeterError(f"{path}, line {node.start_mark.line + 1}: {error}") from None


def _check_slips(node: yaml.Node, path: Path, seen: set[int]) -> None:
    """Refuse what is valid YAML, but not what was meant."""
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        if _runs_on(node):
            with _at(path, node):
                raise InfermeterError(f"This value runs on into another option. Check its quotes: a spec has {_FORM}.")
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_slips(item, path, seen)
    else:
        keys: set[str] = set()
        for key, value in node.value:
            with _at(path, key):
                if not isinstance(key, yaml.ScalarNode):
                    raise InfermeterError("Text that starts with a bracket or a brace needs quotes.")
                if key.value.startswith("\xa0"):
                    raise InfermeterError(f"The indentation is lost, since {_PASTED}.")
                if key.style is None and value.tag == _NULL and _NAME_AND_VALUE.match(key.value):
                    raise InfermeterError("Write 'name: value', with a space after the colon.")
                if key.value in keys:
                    raise InfermeterError(f"{_named(key.value, 'A name')} is given twice.")
            keys.add(key.value)
            _check_slips(value, path, seen)


def _runs_on(node: yaml.ScalarNode) -> bool:
    """A stray indent or an open quote makes the next line part of a value."""
    later = [match[1].lower() for word in node.value.split()[1:] if (match := _NAME_AND_VALUE.match(word))]
    is_plain, spans_lines = node.style is None, node.end_mark.line > node.start_mark.line
    if any(name.endswith(_KEY_ENDINGS) for name in later):
        return is_plain or (spans_lines and node.style in ("'", '"'))
    telling = options().keys() - {"name", "tag"}  # Prompts use these words too.
    return is_plain and spans_lines and any(name.replace("-", "_") in telling for name in later)


def _named(key: str, otherwise: str) -> str:
    """The key in quotes, if it is only a name."""
    words = key.replace("-", " ").split()
    has_value = any(redaction.is_secret_name(word) or word == "sk" for word in words[:-1])
    return f"'{key}'" if _PLAIN_NAME.fullmatch(key) and not has_value else otherwise


def _add_key(given: dict[str, object], variable: yaml.Node) -> None:
    if "api_key" in given:
        raise InfermeterError(f"Give api_key or {KEY_VARIABLE}, not both.")
    if variable.tag == _NULL:
        return
    if not (key := isinstance(variable, yaml.ScalarNode) and os.environ.get(variable.value.replace("\0", ""))):
        raise InfermeterError(f"The environment variable that {KEY_VARIABLE} names is not set.")
    given["api_key"] = key


def _add_option(given: dict[str, object], key: str, node: yaml.Node, loader: yaml.SafeLoader, folder: Path) -> None:
    try:
        [name] = canonical({key: None})
    except InfermeterError:
        if _NAME_AND_VALUE.match(key):
            raise InfermeterError("Write 'name: value', with a space after the colon.") from None
        hint = did_you_mean(key.lower(), [*options(), KEY_VARIABLE])
        raise InfermeterError(f"Unknown option {_named(key, 'on this line')}.{hint}") from None
    if name in given:
        raise InfermeterError(f"'{name}' is given twice.")
    if name != "header" and not name.endswith("_key"):
        _refuse_swallowed_key(node)
    node = (variables := Variables(loader)).filled(name, node)
    value = _parts(node, loader, folder) if name == "mix" else _value(name, node, loader, folder)
    try:
        parsed = None if value is None else options()[name].parse(value)
    except (ValueError, InfermeterError) as error:
        if variables.secrets and name not in with_role(Role.UNQUOTED):
            raise InfermeterError(f"{key} is not valid with the value of ${min(variables.secrets)}.") from None
        if isinstance(error, InfermeterError):
            raise
        problem = str(error) if name in with_role(Role.UNQUOTED) else _without_secrets(str(error), node)
        raise InfermeterError(f"{key} {problem}") from None
    _keep_secret(name, parsed, variables.secrets)
    given[name] = value


def _keep_secret(name: str, parsed: Any, secrets: Mapping[str, str]) -> None:
    if name == "extra_body":
        redaction.hide_in_json(secrets.values())
    for variable, secret in secrets.items():
        if json.dumps(secret)[1:-1].lower() in json.dumps(options()[name].store(parsed), default=str).lower():
            allowed = "api_key, header, extra_body, or a URL's login or query"
            allowed = "an option or a NAME= that is named like one" if name == "serve" else allowed
            raise InfermeterError(
                f"${variable} looks like a secret, and here it would be stored with the run. Put it in {allowed}. "
                "If it is no secret, rename the variable."
            )


def _without_secrets(problem: str, node: yaml.Node) -> str:
    """A parser quotes the value, or a piece of it. Options that were indented by mistake end up in there."""
    if _SECRET_FOLLOWS.search(yaml.serialize(node)):
        unquoted = re.split(r"""[,:]? (?:not |in )?(?:["'\[{(])""", problem)[0].rstrip(".")
        return f"{unquoted}. Check the indentation and the quotes: the value, not shown, may hold a key."
    return problem


def _refuse_swallowed_key(node: yaml.Node) -> None:
    """Below an option, an indented `api_key:sk-1` is that option's value."""
    for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        match = isinstance(item, yaml.ScalarNode) and item.style is None and _NAME_AND_VALUE.match(item.value)
        if match and match[1].lower().endswith(_KEY_ENDINGS):
            raise InfermeterError("This value is another option. Unindent it, and put a space after the colon.")


def _value(name: str, node: yaml.Node, loader: yaml.SafeLoader, folder: Path) -> Any:
    option = options().get(name)
    if name == "tag" and isinstance(node, yaml.MappingNode):
        loader.flatten_mapping(node)
        return {key.value: _value("tag", item, loader, folder) for key, item in node.value}
    if not isinstance(node, yaml.ScalarNode) or (option and option.parse is values.boolean):
        try:
            return loader.construct_object(node, deep=True)
        except (ValueError, LookupError, AttributeError):  # Such as 2024-13-45, which YAML takes for a date.
            raise InfermeterError("A value here is not what it looks like to YAML. Put it in quotes.") from None
    if not node.tag.startswith("tag:yaml.org,2002:"):
        raise InfermeterError("Text that starts with ! needs quotes.")
    if node.tag == _NULL:
        return None
    # As written, like a flag: YAML would make 1.10 a float, 010 eight and 1:30 ninety.
    file = node.value if option and option.is_path else ""
    if name in ("agent", "check") and option:
        with suppress(ValueError):  # The option's own parser says what is wrong.
            return (shell_command.parse_agent if name == "agent" else shell_command.parse_check)(node.value, folder)
    if name == "task" and node.value.endswith(".py"):
        file = node.value
    if name == "grader":  # NAME, or FILE.py:FUNCTION.
        file = node.value.rpartition(":")[0]
    is_beside_spec = file and os.path.exists(folder / file)  # noqa: PTH110
    return str(folder / node.value) if is_beside_spec else node.value


def _parts(node: yaml.Node, loader: yaml.SafeLoader, folder: Path) -> Any:
    """The parts of a mix, with their options read like the spec's own."""

    def part(item: yaml.Node) -> Any:
        if not isinstance(item, yaml.MappingNode):
            return _value("mix", item, loader, folder)
        loader.flatten_mapping(item)
        return {key.value: _value(_canonical_name(key.value), value, loader, folder) for key, value in item.value}

    if isinstance(node, yaml.MappingNode):
        return {key.value: part(item) for key, item in node.value}
    return [part(item) for item in node.value] if isinstance(node, yaml.SequenceNode) else part(node)


def _canonical_name(key: str) -> str:
    try:
        return next(iter(canonical({key: None})))
    except InfermeterError:
        return key
