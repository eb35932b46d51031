"""Writes docs/reference/ from the product's own tables. `make docs` runs this, and a test fails if a page is stale."""

import importlib
import json
import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
import finding_kinds
from click.testing import CliRunner
from msgspec import inspect

from infermeter import decisions, studies
from infermeter.cli import commands
from infermeter.cli.help import SpecFlag, by_title
from infermeter.model import figures
from infermeter.model.finding import Finding
from infermeter.model.manifest import Manifest
from infermeter.model.metric import Metric, PerChunk, PerRequest, PerTask
from infermeter.model.metrics import METRICS
from infermeter.model.records import RequestRecord
from infermeter.model.summary import Summary
from infermeter.model.verdict import Check
from infermeter.spec import flag, options
from infermeter.studies.calibrate.summary import Calibrated
from infermeter.studies.summaries import StudySummary

FOLDER = Path(__file__).resolve().parents[1] / "docs/reference"
# What a help text leaves bare and Markdown would garble: a quoted value, a flag, a variable, or a word with markup.
CODE = re.compile(
    r"""`[^`]*`|(?<!\w)'[^' ][^']*'(?!\w)|\{".*\}|(?<![\w-])--[a-z][a-z-]*|\$[A-Z_]+|\S*[<*\\{\[][^\s,;]*(?<![.:])"""
)


def marked(text: str) -> str:
    return CODE.sub(lambda found: f"`{found[0].strip('`')}`", " ".join(text.split()))


def coded(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def every_command(group: click.Group, path: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield f"{path}{name}", command
        if isinstance(command, click.Group):
            yield from every_command(command, f"{path}{name} ")


def option_table(params: Iterable[click.Option]) -> str:
    def row(param: click.Option) -> tuple[str, str]:
        value = "" if param.is_flag else " " + param.make_metavar(None)
        aliases = options()[param.name].aliases if isinstance(param, SpecFlag) else ()
        also = f" Also written {coded(map(flag, aliases))}." if aliases else ""
        return coded(name + value for name in param.opts + param.secondary_opts), marked(param.help) + also

    return table(("Option", "Meaning"), map(row, params))


def command_section(name: str, command: click.Command) -> Iterator[str]:
    usage = " ".join(command.collect_usage_pieces(click.Context(command)))
    yield f"## {name}\n\n`infermeter {name} {usage}`"
    yield from map(marked, command.help.split("\n\n"))
    shown = [param for param in command.params if isinstance(param, click.Option) and not param.hidden]
    usual = [param for param in shown if isinstance(param, SpecFlag) and param.help == options()[param.name].help]
    if own := [param for param in shown if param not in usual]:
        yield option_table(own)
    if name != "run" and usual:
        lacking = options().keys() - {param.name for param in shown}
        if len(lacking) < len(usual):
            but = f", except {coded(sorted(map(flag, lacking)))}" if lacking else ""
            yield f"It also takes the other options of [`run`](#run){but}."
        else:
            yield f"It also takes these options of [`run`](#run): {coded(param.opts[0] for param in usual)}."
    for paragraph in (command.epilog or "").strip("\n").split("\n\n"):
        if paragraph.startswith("\b"):
            yield f"```text\n{paragraph[2:]}\n```"
        elif paragraph:
            yield marked(paragraph)
    for title, params in by_title(usual) if name == "run" else ():
        yield f"### {title}\n\n{option_table(params)}"


def commands_page() -> Iterator[str]:
    every = dict(every_command(commands))
    yield (
        "`infermeter COMMAND --help` prints the same. [Specs and conventions](../specs.md) says how times, shares and "
        "sizes are written. An option with no stated default is off unless you give it."
    )
    yield table(
        ("Command", "Job"),
        ((f"[`{name}`](#{name})", own.get_short_help_str(200)) for name, own in every.items() if " " not in name),
    )
    for name, command in every.items():
        yield from command_section(name, command)


def metrics_page() -> Iterator[str]:
    def row(metric: Metric) -> tuple[str, ...]:
        names = [metric.short_name, *metric.aliases[1:]]
        also = f" ({coded(names)})" if names != [metric.name] else ""
        each = {PerRequest: "request", PerChunk: "chunk", PerTask: "task"}.get(type(metric), "run")
        meaning = f"{metric.label}: {metric.meaning}. {metric.detail}".strip()
        return f"`{metric.name}`{also}", meaning, metric.unit, each, "higher" if metric.higher_is_better else "lower"

    yield (
        "Every command knows a metric by the same key and formula. The name in brackets is the one to write in `--slo` "
        "or a card. A metric with a value for each request or chunk is limited at a percentile, as in "
        "`ttft.p99<=500ms`. A run's quality is gated by `--min-score` instead. "
        "[Results](../results.md#how-figures-are-taken) says how the figures are taken, and what other tools call them."
    )
    for family in dict.fromkeys(metric.family for metric in METRICS.values()):
        rows = (row(metric) for metric in METRICS.values() if metric.family == family)
        yield f"## {family.capitalize()}\n\n{table(('Key', 'Meaning', 'Unit', 'One for each', 'Better'), rows)}"


def findings_page() -> Iterator[str]:
    yield (
        "A finding is something that infermeter noticed about a run or a study. Its severity is `error`, `warning` or "
        "`info`, and its message has the figures and a next step. Scripts should rely on its `kind`, not on its "
        'wording. "Unproven" below means that [no check on those figures can pass](../verdicts.md#doubts). A finding '
        "with no stated effect changes no verdict by itself."
    )
    for subject, kinds in finding_kinds.BY_SUBJECT.items():
        rows = ((f"`{kind.name}`", kind.meaning, kind.effect, kind.remedy) for kind in kinds)
        yield f"## {subject}\n\n{table(('Kind', 'Meaning', 'Effect on the verdict', 'What to do'), rows)}"
    yield "## Kinds of failure\n\nA request that failed has one of these as its `error`."
    yield table(("Kind", "Meaning"), ((f"`{name}`", meaning) for name, meaning in finding_kinds.FAILURES.items()))


def tasks_page() -> Iterator[str]:
    listed = json.loads(CliRunner().invoke(commands, ["tasks", "--json"], catch_exceptions=False).stdout)

    def row(task: dict) -> tuple[str, ...]:
        needs = f". Needs {' and '.join(task['needs'])}." if task.get("needs") else ""
        return f"`{task['name']}`", marked(task["about"] + needs), coded(task["metrics"]), f"`{task['rule']}`"

    headings = ("`--task`", "What it asks", "Scores", "Rule")
    yield "`infermeter tasks` lists the same. [Graded tasks](../tasks.md) and [Grading](../grading.md) explain them."
    public = ((*row(task), coded(task["sources"]), task["licence"]) for task in listed["tasks"] if task["sources"])
    yield f"## Public data sets\n\n{table((*headings, 'Source', 'Licence'), public)}"
    yield f"## Generated tasks\n\n{table(headings, (row(task) for task in listed['tasks'] if not task['sources']))}"
    yield f"## Agent tasks\n\n{table(headings, map(row, listed['agent_tasks']))}"


SHAPES = {
    "statistic": figures.Statistic,
    "estimate": figures.Estimate,
    "level": figures.Level,
    "check": Check,
    "finding": Finding,
}


def within(kind: inspect.Type, path: str) -> Iterator[tuple[str, inspect.Type]]:
    """The objects and the choices of words that a value may hold, with their paths."""
    if isinstance(kind, inspect.StructType | inspect.LiteralType):
        yield path, kind
    elif isinstance(kind, inspect.UnionType):
        for own in kind.types:
            yield from within(own, path)
    elif isinstance(kind, inspect.CollectionType):
        yield from within(kind.item_type, f"{path}[]")
    elif isinstance(kind, inspect.DictType):
        yield from within(kind.value_type, f"{path}.*")


def key_rows(struct: inspect.StructType, path: str, seen: dict[type, str]) -> list[tuple[str, str]]:
    """An object's own row, and then those of the objects in it. `seen` says how to refer to one that has its row."""
    keys, inner = [f"`{struct.tag_field}`"] * bool(struct.tag_field), []
    for field in struct.fields:
        notes = []
        for place, kind in within(field.type, f"{path}.{field.encode_name}".lstrip(".")):
            if isinstance(kind, inspect.LiteralType):
                notes.append(" or ".join(map(str, kind.values)))
            elif kind.cls in seen:
                notes.append(seen[kind.cls])
            else:
                seen[kind.cls] = f"as `{place}`"
                inner += key_rows(kind, place, seen)
        keys.append(f"`{field.encode_name}`" + f" ({' or '.join(notes)})" * bool(notes))
    return [(f"`{path}`" if path else "The top", ", ".join(keys)), *inner]


def tagged(base: type) -> Iterator[type]:
    for own in base.__subclasses__():
        yield from tagged(own) if own.__subclasses__() else [own]


def keys_page() -> Iterator[str]:
    for package in (studies, decisions):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    named = {struct: name for name, struct in SHAPES.items()}
    yield (
        "These are the keys that results can have. One that was not measured is left out. `[]` marks a list, and `*` a "
        "name from the data. [Results](../results.md#json) has the conventions, and explains the keys that need it."
    )
    rows = ((name, key_rows(inspect.type_info(struct), "", dict(named))[0][1]) for name, struct in SHAPES.items())
    yield f"## Shared shapes\n\n{table(('Shape', 'Keys'), rows)}"
    of_studies = {f"The summary of `{own.__struct_config__.tag}`": own for own in tagged(StudySummary)}
    roots = {"A run's summary": Summary, "A run's manifest": Manifest, "A request's record": RequestRecord}
    for title, struct in (roots | dict(sorted(of_studies.items())) | {"The result of `calibrate`": Calibrated}).items():
        yield f"## {title}\n\n{table(('Object', 'Keys'), key_rows(inspect.type_info(struct), '', dict(named)))}"


PAGES = {
    "commands.md": ("Commands and options", "the help texts in `cli/` and `spec/groups/`", commands_page),
    "metrics.md": ("Metrics", "`model/metrics.py`", metrics_page),
    "findings.md": ("Findings", "`scripts/finding_kinds.py`", findings_page),
    "tasks.md": ("Built-in tasks", "the tasks' declarations in `tasks/`", tasks_page),
    "keys.md": ("Keys of results", "the structs of the results", keys_page),
}


def pages() -> dict[Path, str]:
    return {
        FOLDER / name: "\n\n".join([f"# {title}", f"*Generated by `make docs` from {source}. Do not edit.*", *parts()])
        + "\n"
        for name, (title, source, parts) in PAGES.items()
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
