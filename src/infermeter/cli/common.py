"""What the commands share: flags made from the spec's table, and the way results are shown."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from infermeter.cli.help import GroupedCommand as GroupedCommand
from infermeter.cli.help import SpecFlag
from infermeter.spec import Option, flag, headings, options, values

if TYPE_CHECKING:
    from infermeter.model.verdict import Verdict
    from infermeter.runner.results import Results

GATE_NOT_MET, COULD_NOT_RUN, INTERRUPTED = 1, 2, 130
_Function = TypeVar("_Function", bound=Callable[..., Any])
_ALWAYS_DESCRIBED = ("url", "engine", "serve", "model", "dataset", "task", "slo")

json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
quiet_flag = click.option("--quiet", is_flag=True, help="Show no progress.")
outcomes_flag = click.option(
    "--outcomes", multiple=True, metavar="FILE",
    help="Pass or fail for a recording: a table of session and passed, or the result files or folder of Inspect, "
    "lm-eval, Harbor or SWE-bench. May be repeated.",
)  # fmt: skip
outcome_score_flag = click.option("--outcome-score", metavar="NAME", help="Which of the outcomes' scores decides.")
port_flag = click.option(
    "--port", type=values.port, default=8000, metavar="N",
    help="The port on 127.0.0.1; 0 takes a free one. Default: 8000.",
)  # fmt: skip


def encoding_flag(help: str) -> Callable[[_Function], _Function]:
    return click.option("--encoding", type=options()["encoding"].parse, metavar="NAME", help=help)


def spec_flags(*names: str, helps: Mapping[str, str] = {}) -> list[click.Parameter]:
    """Flags for those options of the spec, or for all. They pass text on: the spec validates it.

    `helps` has the text of those that mean something else in this command.
    """
    flags: list[click.Parameter] = []
    for group, table in headings().items():
        for name, option in table.items():
            if not names or name in names:
                flags += _flags(name, option, group, helps.get(name))
    return flags


def _flags(name: str, option: Option, group: str, help: str | None) -> list[click.Parameter]:
    written = f"{flag(name)}/{flag('no_' + name)}" if option.negatable else flag(name)
    settings: dict[str, Any] = {"multiple": option.repeatable, "metavar": option.metavar}
    if option.metavar is None:
        settings = {"is_flag": True, "default": None}
    brief = not help and name not in _ALWAYS_DESCRIBED
    aliases = [click.Option([flag(alias), alias], hidden=True, **settings) for alias in option.aliases]
    return [SpecFlag([written, name], group=group, brief=brief, help=help or option.help, **settings), *aliases]


def given(flags: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in flags.items() if value is not None and value != ()}


def print_json(result: object, **more: object) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(result) | more))


def show_results(results: "Results", as_json: bool, spare_lines: int = 0) -> None:
    if as_json:
        print_json(results.summary, folder=str(results.folder.path))
    else:
        from infermeter.render import terminal
        from infermeter.runner import answers_only

        shown = results.manifest, results.summary, results.sections, results.folder.report
        if answers_only.applies(results.manifest):
            answers_only.print_summary(*shown)
        else:
            terminal.print_summary(*shown, spare_lines)


def exit_status(results: "Results") -> int:
    return status_of(results.summary.verdict, interrupted=results.manifest.outcome.stopped == "signal")


def status_of(verdict: "Verdict | None", *, interrupted: bool = False) -> int:
    """With no verdict, nothing was asked and nothing is wrong."""
    return INTERRUPTED if interrupted else 0 if not verdict or verdict.result == "pass" else GATE_NOT_MET


def announce_server(url: str, model: str, as_json: bool) -> None:
    click.echo(json.dumps({"url": url, "model": model}) if as_json else url)
    click.echo(f"Serving {model}; Ctrl-C stops it. In another terminal, try: infermeter run --url {url}", err=True)
