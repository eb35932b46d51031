"""Reads a server's model list, and settles on a model."""

import json
import re
from typing import Any

from infermeter.errors import InfermeterError, did_you_mean
from infermeter.model.finding import some_of
from infermeter.spec.groups.server import ServerOptions

ModelList = list[dict[str, Any]]
_SHOWN = 20
WITHOUT_ROWS = "To ask every row of the run's model, add --no-row-models."


def parse_list(body: bytes) -> ModelList:
    """The entries that have a name, which each then has as `id`."""
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return []
    entries = (parsed.get("data") or parsed.get("models")) if isinstance(parsed, dict) else parsed
    if not isinstance(entries, list):
        return []
    named = [{"id": entry.get("name"), **entry} for entry in entries if isinstance(entry, dict)]
    return [entry for entry in named if isinstance(entry["id"], str) and entry["id"].isprintable()]


def without_routing(model: str) -> str:
    """OpenRouter takes these suffixes on any model, and lists none of them. They only choose the provider."""
    return re.sub(r":(nitro|floor|exacto)(?=:|$)", "", model)


def describe(ids: list[str]) -> str:
    return some_of(ids, _SHOWN)


def choose(spec: ServerOptions, origin: str, listed: ModelList) -> str:
    ids: list[str] = [entry["id"] for entry in listed]
    if not spec.model:
        if len(set(ids)) > 1:
            raise InfermeterError(f"{origin} serves several models; choose with --model: {describe(ids)}.")
        return ids[0]
    # Some servers answer to any name, and the result would then carry the wrong one.
    if listed and spec.check_model and not {spec.model, without_routing(spec.model)} & _names(listed):
        raise InfermeterError(
            f"{origin} has no model '{spec.model}'.{did_you_mean(spec.model, ids)} "
            f"It serves: {describe(ids)}. If that list is incomplete, add --no-check-model."
        )
    return spec.model


def check_rows(spec: ServerOptions, origin: str, listed: ModelList, asked: list[str]) -> None:
    """A server that lacks an adapter may answer with its base model."""
    names, ids = _names(listed), [entry["id"] for entry in listed]
    if (
        listed
        and spec.check_model
        and (lacking := [name for name in asked if not {name, without_routing(name)} & names])
    ):
        raise InfermeterError(
            f"Rows of the data ask for {describe([repr(name) for name in lacking])}, which {origin} does not list."
            f"{did_you_mean(lacking[0], ids)} It serves: {describe(ids)}. {WITHOUT_ROWS} "
            "If that list is incomplete, add --no-check-model."
        )


def _names(listed: ModelList) -> set[str]:
    names = {
        form for entry in listed for form in (entry["id"], re.sub(r"^models/|:latest$|-20\d{6}$", "", entry["id"]))
    }
    for entry in listed:
        if isinstance(aliases := entry.get("aliases"), list):
            names.update(map(str, aliases))
    return names
