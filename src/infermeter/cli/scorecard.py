"""`infermeter scorecard`."""

from dataclasses import replace

import click

from infermeter.cli import common, decision

_EXAMPLES = """\b
Examples:
  infermeter scorecard card.yaml runs/*
  infermeter scorecard contact-centre local=runs/a hosted=runs/b --task tickets

\b
A card:
  targets: {success_rate: 85%, time.p90: 30s, ttft.p99: 1s}
  weights: {usd_per_passed_task: 3, time: 2, joules_per_passed_task: 1}

Exit status: 0 there is a winner; 1 there is none; 2 could not run.
"""


@click.command("scorecard", cls=common.GroupedCommand, epilog=_EXAMPLES)
@click.argument("card", metavar="CARD.yaml")
@click.argument("folders", metavar="RUN...", nargs=-1, required=True)
@click.option("--task", "tasks", metavar="NAME", multiple=True, help="Apply the card to this task. May be repeated.")
@decision.out_flag
@common.json_flag
def command(card: str, folders: tuple[str, ...], tasks: tuple[str, ...], out: str | None, as_json: bool) -> int:
    """Choose a system by your targets and weights.

    The card is a file, or one of contact-centre, latency-critical and battery-device. A RUN may be a folder of
    runs, and NAME= before it names its system.
    """
    from infermeter.decisions import runs
    from infermeter.decisions.scorecard import scoring, view
    from infermeter.decisions.scorecard.card import CardTask, read_card
    from infermeter.studies import output

    rules, folder = read_card(card), output.claim(out, "scorecard")
    if tasks:
        rules = replace(rules, tasks={name: rules.tasks.get(name, CardTask()) for name in tasks})
    summary = scoring.score(rules, runs.read_runs(folders))
    return decision.show(view.publish(summary, folder), as_json)
