"""The layout of `--help`, which every command has."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import click

# In the order shown, by the names of the spec's groups.
_TITLES = {
    "Server": "Server",
    "Workload": "Workload",
    "Load": "Load",
    **dict.fromkeys(["Limit", "Energy", "Cost"], "Limits, energy and cost"),
    "Task": "Graded tasks",
    "Agent": "Agent tasks",
    "Suite": "Long context, devices and stress",
    "Engine": "Embedded engine",
    "Observe": "Server metrics",
    "Tracking": "Keeping track",
}
# `run` shows these first, and its other options under their headings.
_COMMON = (
    "url", "model", "api_key", "rate", "concurrency", "duration", "requests", "input_tokens", "output_tokens",
    "dataset", "task", "slo",
)  # fmt: skip
_OF_OUTPUT = ("--out", "--json", "--quiet", "--help")
# A command that shares more options than this with `run` only names those that mean the same there.
_FEW = 30
_FIRM_DASH = "\N{NON-BREAKING HYPHEN}"


class SpecFlag(click.Option):
    """An option of the spec. `brief` says that a command which has many need not describe it again."""

    def __init__(self, names: list[str], *, group: str, brief: bool, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.group, self.brief = group, brief


class Examples(click.Command):
    """Its epilog starts with a heading, like the sections above it."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.epilog:
            formatter.write_paragraph()
            formatter.write_text(self.epilog.strip("\n"))


class GroupedCommand(Examples):
    """Lists its own options, then those of the spec under their headings, then those of its output."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        shown = [param for param in self.get_params(ctx) if isinstance(param, click.Option) and not param.hidden]
        output = [param for name in _OF_OUTPUT for param in shown if name in param.opts]
        shared = [param for param in shown if isinstance(param, SpecFlag) and param not in output]
        of_command = [param for param in shown if param not in (*output, *shared)]
        is_run = ctx.command_path.split()[1:] == ["run"]
        common: list[click.Option] = [param for name in _COMMON * is_run for param in shared if param.name == name]
        shared = [param for param in shared if param not in common]
        many = len(shared) > _FEW and not is_run
        named = [param for param in shared if many and param.brief]
        described = [("Each run", [param for param in shared if param not in named])] if many else by_title(shared)
        for title, params in [("Common options", common), ("Options", of_command), *described, ("Output", output)]:
            _write(formatter, title, [record for param in params if (record := param.get_help_record(ctx))])
        rows = [(title, " ".join(param.opts[0] for param in params)) for title, params in by_title(named)]
        _write(formatter, "Also, as described in infermeter run --help", rows)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # A shell is asking.
            from infermeter.cli.names import suggest

            for param in self.params:
                param.shell_complete = partial(suggest, param, isinstance(param, SpecFlag))  # type: ignore[method-assign]
        return super().parse_args(ctx, args)


class Subcommands(Examples, click.Group):
    command_class = GroupedCommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_commands(formatter, "Commands", self.commands)


def write_commands(formatter: click.HelpFormatter, title: str, commands: Mapping[str, click.Command]) -> None:
    """Each with the whole first paragraph of its help."""
    rows = [(name.ljust(13), command.get_short_help_str(limit=200)) for name, command in commands.items()]
    _write(formatter, title, rows)


def by_title(flags: Iterable[SpecFlag]) -> list[tuple[str, list[click.Option]]]:
    groups: dict[str, list[click.Option]] = {title: [] for title in _TITLES.values()}
    for flag in flags:
        groups.setdefault(_TITLES.get(flag.group, flag.group), []).append(flag)
    return [(title, params) for title, params in groups.items() if params]


def _write(formatter: click.HelpFormatter, title: str, rows: list[tuple[str, str]]) -> None:
    """Lines break only at spaces: a flag that was split at one of its dashes could not be copied or found."""
    if rows:
        with formatter.section(title):
            start = len(formatter.buffer)
            formatter.write_dl([(term, text.replace("-", _FIRM_DASH)) for term, text in rows], col_max=24)
            formatter.buffer[start:] = [part.replace(_FIRM_DASH, "-") for part in formatter.buffer[start:]]
