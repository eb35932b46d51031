"""`infermeter score`."""

from functools import partial
from typing import Any

import click

from infermeter.cli import common
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.model.verdict import Check, judge
from infermeter.spec import Role, flag
from infermeter.spec.groups.task import TaskOptions
from infermeter.spec.options import canonical

_GRADING = ("dataset", "encoding", *set(TaskOptions.with_role(Role.GRADING, Role.GATE)) - {"check"})
# A saved run has settled these.
_FOR_OUTPUTS = ("task", "prompt_column", "template", "model", "seed", "hidden", "name", "tag", "out")
_EXAMPLES = """\b
Examples:
  infermeter score runs/latest --min-score 99% --reference runs/baseline
  infermeter score --task gsm8k --dataset test.jsonl --outputs answers.jsonl --out graded

Exit status: 0 done; 1 a gate that rests on the grades was not met, or over 1% of the replies got none;
2 could not grade.
"""
_HELP = {
    "dataset": "The questions and right answers. Default: those of the run, or the task's on the hub.",
    "model": "The model's name in the report. Default: the name of --outputs.",
    "seed": "The seed that ordered GPQA's options. Default: 0.",
    "pass_at": "Report pass@K. Default: for the number of answers to each question.",
}
_FLAGS = common.spec_flags(*_GRADING, *_FOR_OUTPUTS, helps=_HELP)


@click.command("score", cls=common.GroupedCommand, params=_FLAGS, epilog=_EXAMPLES)
@click.argument("run", required=False)
@click.option("--outputs", metavar="FILE", help="Answers made elsewhere: rows of sample (from 0) and text.")
@common.outcomes_flag
@common.outcome_score_flag
@common.json_flag
@common.quiet_flag
def command(
    run: str | None,
    outputs: str | None,
    outcomes: tuple[str, ...],
    outcome_score: str | None,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> int:
    """Grade a saved run again, or answers that were made elsewhere.

    A run is graded by its own options, except for those that are given here.
    """
    options = canonical(common.given(flags))
    if (run is None) == (outputs is None):
        raise InfermeterError("Give either a run folder, or --outputs FILE with the task that it answers.")
    if run and (settled := [flag(name) for name in _FOR_OUTPUTS if name in options]):
        raise InfermeterError(f"{settled[0]} goes with --outputs. A saved run is graded in place, as the task it was.")
    if (outcomes or outcome_score) and not (run and outcomes):
        raise InfermeterError(
            "--outcomes goes with a folder of infermeter record, and --outcome-score with --outcomes."
        )
    if outputs and not options.keys() & {"task", "grader"}:
        raise InfermeterError("Name what --outputs answers: --task NAME, or --dataset FILE and --grader NAME.")

    from infermeter.render.progress import Progress
    from infermeter.runner.results import rebuild, write_results
    from infermeter.store.folder import RunFolder
    from infermeter.tasks.outputs import grade_outputs
    from infermeter.tasks.regrade import regrade

    say = Progress(quiet=quiet).say
    if run:
        manifest = (folder := RunFolder(run)).read_manifest()
        grade = partial(regrade, folder, manifest, options, say)
        if outcomes:
            from infermeter.agents.joining import join

            grade = partial(join, folder, manifest, outcomes, outcome_score, options)
        with folder.locked():
            results = write_results(folder, manifest, grade=grade)
    else:
        results = rebuild(grade_outputs(str(outputs), options, say))
    common.show_results(results, as_json)
    return common.status_of(judge(filter(_rests_on_grades, results.summary.checks)))


def _rests_on_grades(check: Check) -> bool:
    metric = metrics.named(check.metric)
    return bool(metric and metric.counts_passes) or check.metric == "ungraded" or check.rests_on(["quality"])
