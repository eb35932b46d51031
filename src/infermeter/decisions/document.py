"""A part of a card, suite or watch file. Its errors give the line, and repeat no text that could be a key."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import yaml

from infermeter.errors import InfermeterError, did_you_mean
from infermeter.spec import sources, values

_T = TypeVar("_T")


@dataclass(frozen=True)
class DocumentPart:
    name: str
    node: yaml.Node
    path: Path
    loader: yaml.SafeLoader

    def error(self, message: str) -> InfermeterError:
        return InfermeterError(f"{self.path}, line {self.node.start_mark.line + 1}: {message}")

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    def value(self, parse: Callable[[Any], _T]) -> _T:
        """`parse` is given the text as it was written."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"{self.name} must be one value. Check the indentation below it.")
        try:
            return parse(self.node.value)
        except ValueError as error:
            raise self.error(f"{self.name} {error}") from None

    def entries(self, known: Collection[str] | None = None) -> dict[str, Self]:
        """The parts of a mapping, by their keys."""
        parts = {key.value: replace(self, name=key.value, node=node) for key, node in self._pairs()}
        for key, node in self._pairs():
            if known is not None and key.value not in known:
                named = f" '{key.value}'" if re.fullmatch(r"[a-z_]{1,24}(\.\w{1,4})?", key.value, re.I) else ""
                hint = did_you_mean(key.value, known) or f" Use {', '.join(known)}."
                raise replace(self, node=key).error(f"Unknown name{named} in {self.name}.{hint}")
            if known is not None and _is_null(node):
                del parts[key.value]
        return parts

    def named(self) -> dict[str, Self]:
        """Parts that the user named: a mapping, or a list of names or of mappings with a `name`."""
        if not isinstance(self.node, yaml.SequenceNode):
            parts = self.entries()
        else:
            parts = {}
            for part in (replace(self, node=node)._by_its_name() for node in self.node.value):
                if parts.setdefault(part.name, part) is not part:
                    raise part.error(f"Two of the {self.name} have the same name.")
        if not parts or not all(name.strip() for name in parts):
            raise self.error(f"{self.name} must hold at least one entry, each with a name.")
        return parts

    def _by_its_name(self) -> Self:
        if not self.is_mapping:
            nothing = yaml.MappingNode("", [], self.node.start_mark)
            return replace(self, name=self.value(values.text), node=nothing)
        if not (name := self.entries().get("name")):
            raise self.error(f"Each of the {self.name} in a list needs a name.")
        return replace(self.without("name"), name=name.value(values.text))

    def without(self, *names: str) -> Self:
        rest = [pair for pair in self._pairs() if pair[0].value not in names]
        return replace(self, node=yaml.MappingNode("", rest, self.node.start_mark))

    def options(self) -> dict[str, object]:
        """Options of `infermeter run`."""
        return sources.options_in(self._pairs(), self.loader, self.path)

    def _pairs(self) -> list[tuple[yaml.Node, yaml.Node]]:
        if _is_null(self.node):
            return []
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error(f"{self.name} must hold 'name: value' lines.")
        self.loader.flatten_mapping(self.node)
        return list({key.value: (key, node) for key, node in self.node.value}.values())


def _is_null(node: yaml.Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


@contextmanager
def reading(path: str | Path, what: str) -> Iterator[DocumentPart]:
    path = Path(path).expanduser()
    with sources.reading(path, f"a {what}: 'name: value' lines, with a space after the colon") as (root, loader):
        yield DocumentPart(f"the {what}", root, path, loader)
