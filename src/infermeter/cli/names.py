"""The names that a value may take where the list is open, for shells and editors to offer."""

import re
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from infermeter.spec import options, values

_PATH = re.compile(r"FILE|DIR|PATH|RUN|VOTES|\.yaml|^[AB]$")


def _tasks() -> list[str]:
    from infermeter.spec.groups.agent import GENERATED, ONE_REPLY
    from infermeter.tasks.catalog import MODULES, installed_names

    return [*MODULES, *GENERATED, *ONE_REPLY, *installed_names()]


def _graders() -> list[str]:
    from infermeter import extensions
    from infermeter.tasks.named_graders import GRADERS

    return [*GRADERS, *extensions.names("grader")]


def _meters() -> list[str]:
    """Those that need a target are offered up to its colon."""
    from infermeter.spec.meter_kinds import KINDS, installed_kinds

    return [*(f"{name}:" if kind.needs else name for name, kind in KINDS.items()), *installed_kinds()]


def _stresses() -> Iterable[str]:
    from infermeter.spec.groups.suite import STRESSES

    return STRESSES


def _cards() -> Iterable[str]:
    from infermeter.decisions.scorecard.card import SHIPPED

    return SHIPPED


def _benchmarks() -> list[str]:
    from infermeter.mlperf.benchmarks import BENCHMARKS

    return [*BENCHMARKS, "edge-agentic"]


def _rounds() -> list[str]:
    from infermeter.mlperf.rules import ROUNDS

    return list(ROUNDS)


def _scenarios() -> list[str]:
    from infermeter.mlperf.rules import SCENARIOS

    return [name.lower() for name in SCENARIOS]


def _modes() -> list[str]:
    from infermeter.mlperf.rules import MODES

    return [name.lower() for name in MODES]


# By the name of an option or an argument.
_NAMES: dict[str, Callable[[], Iterable[str]]] = {
    "task": _tasks,
    "tasks": _tasks,
    "grader": _graders,
    "meter": _meters,
    "stress": _stresses,
    "draft": lambda: ["ngram"],
    "card": _cards,
    "benchmark": _benchmarks,
    "round": _rounds,
    "scenario": _scenarios,
    "mode": _modes,
}


def known_names(parameter: str) -> list[str]:
    return list(dict.fromkeys(_NAMES[parameter]())) if parameter in _NAMES else []


def suggest(param: click.Parameter, is_of_spec: bool, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    """Names, and paths only where no name fits, because bash cannot mix the two."""
    name = str(param.name)
    option = options().get(name) if is_of_spec else None
    parse = option.parse if option else getattr(param.type, "func", None)
    choices = parse.choices if isinstance(parse, values.OneOf) else getattr(param.type, "choices", ())
    if fitting := [word for word in (*choices, *known_names(name)) if word.startswith(incomplete)]:
        return [CompletionItem(word) for word in fitting]
    is_path = name == "task" or (option and option.is_path) or _PATH.search(param.metavar or name.upper())
    return [CompletionItem(incomplete, type="file")] if is_path else []
