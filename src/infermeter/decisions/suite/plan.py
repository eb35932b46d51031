"""A suite's file: which tasks to run on which systems, and the card that judges them."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from infermeter.decisions import document
from infermeter.decisions.document import DocumentPart
from infermeter.decisions.folders import INTERRUPTED
from infermeter.decisions.scorecard.card import Card, card_in, read_card
from infermeter.errors import InfermeterError
from infermeter.spec import Role, Spec, values, with_role

# Folders of a suite that are no system's.
LEADERBOARD = "leaderboard"


@dataclass(frozen=True)
class Planned:
    system: str
    task: str
    options: Mapping[str, Any]
    spec: Spec

    @property
    def folder(self) -> str:
        return f"{_slug(self.system)}/{_slug(self.task)}"


@dataclass(frozen=True)
class SuitePlan:
    card: Card
    # System by system, so that an engine is started once.
    runs: list[Planned]


def read_plan(path: str) -> SuitePlan:
    with document.reading(path, "suite") as root:
        parts = root.entries(("card", "defaults", "systems", "tasks"))
        if lacking := [name for name in ("systems", "tasks") if name not in parts]:
            raise root.error(f"The suite has no {' and no '.join(lacking)}.")
        defaults = parts["defaults"].options() if "defaults" in parts else {}
        tasks, systems = parts["tasks"].named().values(), parts["systems"].named().values()
        if len({str(system.options().get("model")) for system in systems}) > 1:
            defaults = {"row_models": False, **defaults}  # Rows that name their own would make the systems the same.
        runs = [_planned(defaults, system, task) for system in systems for task in tasks]
        card = _card(parts["card"]) if "card" in parts else Card(root.path.stem)
        if card.is_shipped:  # Its tasks are examples, and its targets hold for the user's own too.
            card = replace(card, tasks={})
        if lacking := [name for name in card.tasks if all(name not in (r.task, r.spec.task) for r in runs)]:
            raise parts["card"].error(f"The card needs tasks that the suite does not run: {', '.join(lacking)}.")
        return SuitePlan(card, runs)


def _card(part: DocumentPart) -> Card:
    return card_in(part) if part.is_mapping else read_card(part.value(values.text), part.path.parent)


def _planned(defaults: Mapping[str, Any], system: DocumentPart, task: DocumentPart) -> Planned:
    """A task that names no workload is the built-in task of its name."""
    options = {**defaults, **task.options(), **system.options()}
    if not any(options.get(name) for name in with_role(Role.SOURCE)):
        options["task"] = task.name
    try:
        if "out" in options:
            raise InfermeterError("A suite chooses its runs' folders. Give the command --out.")
        return Planned(system.name, task.name, options, Spec.parse(options))
    except InfermeterError as error:
        raise system.error(f"{task.name} on {system.name}: {error}") from None


def _slug(name: str) -> str:
    """A folder's name, which no other name shares even where letter case is ignored."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:60]
    return (
        name if plain == name and name not in (LEADERBOARD, INTERRUPTED) else f"{plain}_{zlib.crc32(name.encode()):08x}"
    )
