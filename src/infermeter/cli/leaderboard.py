"""`infermeter leaderboard`."""

import click

from infermeter.cli import common, decision
from infermeter.errors import InfermeterError

_EXAMPLES = """\b
Examples:
  infermeter leaderboard runs/* --out site
  infermeter leaderboard local=runs/before hosted=runs/after --title 'Help desk'
"""


@click.command("leaderboard", cls=common.GroupedCommand, epilog=_EXAMPLES)
@click.argument("folders", metavar="RUN...", nargs=-1, required=True)
@click.option("--title", metavar="TEXT", default="Leaderboard", help="The site's heading.")
@decision.out_flag
@common.json_flag
def command(folders: tuple[str, ...], title: str, out: str | None, as_json: bool) -> int:
    """Build a static site that ranks systems.

    Each workload gets a board of its own. A RUN may be a folder of runs, and NAME= before it names its system.
    Results of `infermeter contamination` may be named among them.
    """
    from infermeter.decisions.leaderboard import boards
    from infermeter.studies import output

    folder = output.claim(out, "leaderboard")
    measured, checks = boards.read_inputs(folders)
    if not measured:
        raise InfermeterError("These are only contamination checks. Name the runs too.")
    return decision.show(boards.publish(measured, checks, folder, title), as_json)
