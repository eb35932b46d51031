"""What the commands that make several runs share."""

from collections.abc import Callable
from typing import Any

import click

from infermeter.cli import common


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
