"""`infermeter contamination`."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from infermeter.cli import common, decision, study
from infermeter.errors import InfermeterError
from infermeter.spec import Role, values, with_role

if TYPE_CHECKING:
    from infermeter.decisions.contamination.evidence import CheckResult
    from infermeter.decisions.contamination.subject import Subject

_EXAMPLES = """\b
Examples:
  infermeter contamination runs/gsm8k --corpus training/
  infermeter contamination runs/gsm8k --perturb --guided --min-k --unseen new-problems.jsonl

The checks that ask the model use the run's own server and options, unless others are given.
The run's --max-cost holds for them too, counted from 0.
Exit status: 0 not flagged; 1 flagged or undecided, or a check failed; 2 could not run.
"""
_STUDY_FLAGS: list[click.Parameter] = [
    study.option("--corpus corpora", str, "PATH", "Look for the questions in this file or folder.", multiple=True),
    study.option(
        "--ngram", values.whole(3, 100), "N", "Words in a row that count as overlap. Default: 13.", default=13
    ),
    click.Option(["--perturb"], is_flag=True, help="Ask the model reworded questions, and give the gap."),
    study.option("--perturbed", str, "RUN", "Give the gap to this run of your own variants, row for row."),
    study.option("--control", str, "RUN RUN", "A trusted model's original and perturbed runs.", nargs=2),
    click.Option(["--guided"], is_flag=True, help="Ask the model to finish questions from their first half."),
    click.Option(["--min-k"], is_flag=True, help="Ask the server how likely the questions' tokens are."),
    study.option("--unseen", str, "FILE", "Like texts that the model cannot have seen, to judge --min-k by."),
    study.option("--subset", values.whole(1), "N", "The most questions a check asks. Default: 100.", default=100),
]
_OF_RUN = (
    "url", "engine", "api_key", "header", "extra_body", "dataset", "output_tokens", "judge_api_key", "concurrency",
    "max_cost", *with_role(Role.PRICE),
)  # fmt: skip
_HELPS = {
    "url": "The server to ask. Default: the run's.",
    "dataset": "The run's data, if it has moved.",
    "output_tokens": "The longest reply. Default: the run's.",
    "concurrency": "Keep N requests in flight. Default: the run's.",
}
_FLAGS = [*_STUDY_FLAGS, *common.spec_flags(*_OF_RUN, helps=_HELPS)]


class _Checks(NamedTuple):
    """The command's own flags."""

    corpora: tuple[str, ...]
    ngram: int
    perturb: bool
    perturbed: str | None
    control: tuple[str, str] | None
    guided: bool
    min_k: bool
    unseen: str | None
    subset: int
    encoding: str | None


@click.command("contamination", cls=common.GroupedCommand, params=_FLAGS, epilog=_EXAMPLES)
@click.argument("run", metavar="RUN")
@common.encoding_flag("That of --corpus and --unseen, if not UTF-8. The run's data keeps its own.")
@decision.out_flag
@common.json_flag
@common.quiet_flag
def command(run: str, out: str | None, as_json: bool, quiet: bool, **flags: Any) -> int:
    """Look for evidence that a model has seen its test before.

    RUN is a graded run. Choose one check or more.
    """
    from infermeter.decisions.contamination import report
    from infermeter.decisions.contamination.subject import Subject, graded_run
    from infermeter.render.progress import Progress
    from infermeter.spec.options import canonical
    from infermeter.studies import output

    checks = _Checks(**{name: flags.pop(name) for name in _Checks._fields})
    _check_choices(checks)
    folder = output.claim(out, "contamination")
    with contextlib.ExitStack() as stack:
        subject = Subject(graded_run(run), canonical(common.given(flags)), Progress(quiet=quiet), stack)
        summary = report.gather(subject, _wanted(subject, checks))
    done = output.write(folder, summary, report.describe(summary))
    return decision.show(done, as_json)


def _check_choices(checks: _Checks) -> None:
    if not (checks.corpora or checks.perturb or checks.perturbed or checks.guided or checks.min_k or checks.unseen):
        raise InfermeterError("Choose a check: --corpus PATH, --perturb, --perturbed RUN, --guided or --min-k.")
    if checks.perturb and checks.perturbed:
        raise InfermeterError("Give --perturb for our variants or --perturbed RUN for yours, not both.")
    if checks.control and not checks.perturbed:
        raise InfermeterError("--control needs --perturbed RUN.")


def _wanted(subject: "Subject", checks: _Checks) -> dict[str, Callable[[], "CheckResult"]]:
    from infermeter.decisions.contamination import completion, min_k, overlap, perturbation
    from infermeter.decisions.contamination.subject import graded_run

    wanted: dict[str, Callable[[], CheckResult]] = {}
    if checks.corpora:
        wanted["overlap"] = partial(overlap.check, subject, checks.corpora, checks.ngram, checks.encoding)
    if checks.perturbed:
        perturbed, *control = map(graded_run, [checks.perturbed, *(checks.control or ())])
        wanted["perturbation"] = partial(perturbation.compare_runs, subject, perturbed, control)
    if checks.perturb:
        wanted["perturbation"] = partial(perturbation.ask_variants, subject, checks.subset)
    if checks.guided:
        wanted["guided"] = partial(completion.check, subject, checks.subset)
    if checks.min_k or checks.unseen:
        wanted["min_k"] = partial(min_k.check, subject, checks.unseen, checks.subset, checks.encoding)
    return wanted
