"""Gathers points into curves: a system on a workload, over its loads."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from infermeter.decisions.tracking.points import SETTINGS, PlotPoint
from infermeter.decisions.tracking.summary import LoadCurve, Point
from infermeter.model import metrics

# Mean lengths further apart than this ratio are different work.
OTHER_WORK = 1.25


def gather(points: Sequence[PlotPoint]) -> list[LoadCurve]:
    _add_facts(points)
    for group in _grouped(points):
        _set_apart(group)
    groups = _grouped(points)
    return [
        LoadCurve(name=name, gpus=group[0].gpus, points=sorted((point.point for point in group), key=_by_load))
        for name, group in zip(_names([group[0] for group in groups]), groups, strict=True)
    ]


def _add_facts(points: Sequence[PlotPoint]) -> None:
    """Another tool's workload is known only by its mean lengths, and its sweep may mix rates with concurrencies."""
    usual: dict[str, list[float]] = defaultdict(list)
    for plot_point in points:
        point = plot_point.point
        plot_point.facts |= {"gpus": str(plot_point.gpus)} if plot_point.gpus else {}
        if not point.tool:
            kind = "by rate" if point.rate else "by concurrency" if point.concurrency else "otherwise"
            plot_point.facts.setdefault("load", kind)
        for name, length in (("input_tokens", point.input_length), ("output_tokens", point.output_length)):
            if point.tool and length:
                like = next((other for other in usual[name] if 1 / OTHER_WORK < other / length < OTHER_WORK), length)
                usual[name].append(like)
                plot_point.facts[name] = f"about {like:,.0f}"


def _grouped(points: Sequence[PlotPoint]) -> list[list[PlotPoint]]:
    groups: dict[tuple[object, ...], list[PlotPoint]] = defaultdict(list)
    for point in points:
        groups[point.name, point.point.tool, point.study, *sorted(point.facts.items())].append(point)
    return list(groups.values())


def _set_apart(group: Sequence[PlotPoint]) -> None:
    """Runs with no name that share a load may be of a server that was set up anew. Their folders tell them apart."""
    first = group[0]
    if first.study or first.name != first.point.model or len({point.point.load for point in group}) == len(group):
        return
    by_parent = len({(Path(point.point.folder).parent, point.point.load) for point in group}) == len(group)
    for plot_point in group:
        plot_point.study = Path(plot_point.point.folder).parent if by_parent else Path(plot_point.point.folder)


def _by_load(point: Point) -> tuple[bool, float, float]:
    """The lightest load first."""
    if point.tool:
        return False, point.value(metrics.REQUEST_RATE.name) or 0, 0
    return not (point.rate or point.concurrency), point.rate or 0, point.concurrency or 0


def _names(firsts: Sequence[PlotPoint]) -> list[str]:
    """Each name gets only the facts that help to tell it from its namesakes, and at last its folder."""
    namesakes = defaultdict(list)
    for index, point in enumerate(firsts):
        namesakes[point.name, point.point.tool].append(index)
    names = [""] * len(firsts)
    for (name, tool), indices in namesakes.items():
        said = _told_apart([firsts[index] for index in indices])
        for index, words in zip(indices, said, strict=True):
            added = ", ".join(filter(None, [*words, tool and f"by {tool}"]))
            names[index] = f"{name} ({added})" if added else name
    return names


def _told_apart(alike: Sequence[PlotPoint]) -> list[tuple[str, ...]]:
    """Tags and what a study varied come before `model`, and are tried first. One that is set apart gets no more."""
    commands = [re.split(r" (?=-[-a-zA-Z])", point.command) if point.command else [] for point in alike]
    facts = [{**point.facts, "": str(point.study or point.point.folder)} for point in alike]
    chosen = [key for fact in facts for key in itertools.takewhile("model".__ne__, fact)]
    said: list[tuple[str, ...]] = [()] * len(alike)
    for key in dict.fromkeys([*chosen, *(key for fact in facts for key in fact if key), ""]):
        for words in set(said):
            indices = [index for index, so_far in enumerate(said) if so_far == words]
            more = [_fact(key, facts[index].get(key)) for index in indices]
            if key == "on":
                others = [commands[index] for index in indices]
                more = [
                    _unshared(command, others) if command else fact for command, fact in zip(others, more, strict=True)
                ]
            if len(set(more)) > 1 or key == SETTINGS:
                for position, fact in zip(indices, more, strict=True):
                    said[position] = (*words, fact)
    return said


def _unshared(command: list[str], others: Sequence[list[str]]) -> str:
    """The program and the options, each with its values, that not all the commands have. Alone, it needs none."""
    return " ".join(part for part in command if not all(part in other for other in others if other))


def _fact(key: str, value: str | None) -> str:
    if value is None or key in ("", SETTINGS):
        return value or ""
    return key + value if key.endswith("=") else f"{key} {value}"
