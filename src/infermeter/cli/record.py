"""`infermeter record`."""

import shlex
from typing import Any

import click

from infermeter.cli import common
from infermeter.errors import InfermeterError
from infermeter.spec import Role, with_role
from infermeter.spec.options import canonical, outside_of_work

_EXAMPLES = """\b
Examples:
  infermeter record --url localhost:8000 --outcomes results.csv -- python harness.py
  infermeter record --url localhost:8000 --outcomes logs -- inspect eval task.py --model openai/NAME

Exit status: 0 done; 1 a gate was not met, or the program failed; 2 could not run; 130 interrupted.
"""
_OPTIONS = (
    *(outside_of_work() - {*with_role(Role.OUR_REQUESTS), "api"}), "min_score", "reference", "hidden", "timeout",
)  # fmt: skip
_STANDARD_ERROR = 2
_HELPS = {
    "model": "Put this model in every call but for embeddings. Default: the one that the call names.",
    "extra_body": "Set these fields in every call, as JSON.",
    "hidden": "Store no prompt and no reply. Such a run cannot be replayed, and only sessions or times join outcomes.",
}


@click.command(
    "record", cls=common.GroupedCommand, params=common.spec_flags(*_OPTIONS, helps=_HELPS), epilog=_EXAMPLES,
    context_settings={"allow_interspersed_args": False},
)  # fmt: skip
@click.argument("words", metavar="-- COMMAND...", nargs=-1)
@common.outcomes_flag
@common.outcome_score_flag
@common.json_flag
@common.quiet_flag
def command(
    words: tuple[str, ...],
    outcomes: tuple[str, ...],
    outcome_score: str | None,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> int:
    """Run any program behind a proxy, and measure its calls.

    It gets the proxy's address in OPENAI_BASE_URL and ANTHROPIC_BASE_URL, and wherever its command has {url}.
    """
    from infermeter.spec.sources import build_spec

    given = canonical(common.given(flags))
    if not words:
        raise InfermeterError("Give the program after --, as in: infermeter record --url URL -- python harness.py")
    if not outcomes and (outcome_score or given.keys() & {"min_score", "reference"}):
        raise InfermeterError("--min-score, --reference and --outcome-score need --outcomes.")
    if "price_table" in given and not given.keys() & {"model", "price_model"}:
        raise InfermeterError("With record, --price-table needs --model or --price-model.")

    from infermeter.agents import joining
    from infermeter.agents.harness_run import HarnessRun
    from infermeter.render.progress import Progress
    from infermeter.runner import execute

    spec = build_spec(None, given | {"task": joining.TASK})
    run = HarnessRun(spec, words, outcomes, outcome_score, stdout=_STANDARD_ERROR if as_json else None)
    finished = execute(spec, Progress(quiet=quiet, shares_terminal=True), graded=run, planned=run.schedule)
    if run.unjoined:
        again = f"infermeter score {shlex.quote(str(finished.folder.path))} --outcomes FILE"
        raise InfermeterError(f"{run.unjoined}\nThe run is kept, with no grades. To add them: {again}")
    common.show_results(finished, as_json)
    return common.exit_status(finished)
