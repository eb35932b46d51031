"""What the commands that turn runs into a decision share."""

from typing import TYPE_CHECKING

import click

from infermeter.cli import common

if TYPE_CHECKING:
    from infermeter.studies.output import S, StudyResult

out_flag = click.option(
    "--out", metavar="DIR", help="Where the JSON, the Markdown and the page go. Default: a new folder under runs/."
)


def show(decision: "StudyResult[S]", as_json: bool) -> int:
    """Print the result, and give the exit status."""
    if isinstance(kept := click.get_current_context().obj, list):  # The Python API is calling.
        kept.append(decision)
    elif as_json:
        common.print_json(decision.summary, folder=str(decision.folder.path))
    else:
        from infermeter.studies.output import print_study

        print_study(decision)
    return common.status_of(decision.summary.verdict, interrupted=decision.interrupted)
