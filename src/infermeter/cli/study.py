"""What the commands that make several runs share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from infermeter.cli import common, decision

if TYPE_CHECKING:
    from infermeter.studies.output import StudyResult
    from infermeter.studies.summaries import OfRuns

_OfRuns = TypeVar("_OfRuns", bound="OfRuns")


def option(names: str, parse: Callable[[Any], Any], metavar: str, help: str, **more: Any) -> click.Option:
    return click.Option(names.split(), type=parse, metavar=metavar, help=help, **more)


def with_run_flags(
    of_command: list[click.Parameter], helps: dict[str, str], hidden: tuple[str, ...] = ()
) -> list[click.Parameter]:
    """The study's flags, then those of `run` that they do not replace.

    Hidden ones are still parsed, so that the study can say why it refuses them.
    """
    flags = [flag for flag in common.spec_flags(helps=helps) if all(flag.name != param.name for param in of_command)]
    for flag in flags:
        if isinstance(flag, click.Option) and flag.name in hidden:
            flag.hidden = True
    return of_command + flags


def show(study: "StudyResult[_OfRuns]", as_json: bool, met: bool) -> int:
    """A study that was cut short, or that has an error, has not met its aim."""
    sound = study.summary.status == "complete" and not study.summary.has_errors
    return decision.show(study, as_json, met=met and sound)
