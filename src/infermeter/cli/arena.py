"""`infermeter arena`."""

import contextlib
import json
import signal

import click
from msgspec.structs import asdict

from infermeter.cli import common, decision
from infermeter.cli.help import Subcommands
from infermeter.errors import InfermeterError
from infermeter.spec import values

_EXAMPLES = """\b
Examples:
  infermeter arena vote runs/before runs/after
  infermeter arena rank votes.jsonl
"""
_RANK_EXAMPLES = """\b
Examples:
  infermeter arena rank votes.jsonl
  infermeter arena rank votes.jsonl --anchor baseline=1000 --out ratings
"""
_VOTE_EXAMPLES = """\b
Examples:
  infermeter arena vote runs/before runs/after
  infermeter arena vote runs/before runs/after --judge-url localhost:9000 --pairs 200
"""


@click.group("arena", cls=Subcommands, epilog=_EXAMPLES)
def command() -> None:
    """Collect blind votes on pairs of replies, and rate models."""


def _anchor(written: str) -> tuple[str, float]:
    model, _, rating = written.rpartition("=")
    if not model:
        raise ValueError("write MODEL=RATING, as in baseline=1000")
    return model, values.number(rating)


@command.command("rank", epilog=_RANK_EXAMPLES)
@click.argument("files", metavar="VOTES...", nargs=-1, required=True)
@click.option("--anchor", type=_anchor, metavar="MODEL=RATING", help="Fix one rating. Default: a mean of 1000.")
@common.encoding_flag("The encoding of votes that are not UTF-8, such as windows-1252.")
@decision.out_flag
@common.json_flag
def rank(
    files: tuple[str, ...], anchor: tuple[str, float] | None, encoding: str | None, out: str | None, as_json: bool
) -> int:
    """Fit Bradley-Terry ratings to votes.

    A row is one vote (model_a, model_b, winner) or a pair's counts (model_a, model_b, a_wins, b_wins, ties).
    """
    from infermeter.decisions.arena import ratings, view, votes
    from infermeter.studies import output

    folder = output.claim(out, "arena")
    summary = ratings.rank(votes.read_votes(files, encoding), anchor)
    return decision.show(output.write(folder, summary, view.describe(summary)), as_json)


@command.command("vote", params=common.spec_flags("judge_url", "judge_model", "judge_api_key"), epilog=_VOTE_EXAMPLES)
@click.argument("folders", metavar="RUN...", nargs=-1, required=True)
@click.option("--votes", metavar="FILE", default="votes.jsonl", help="Where votes are added. Default: votes.jsonl.")
@click.option("--pairs", type=values.whole(1), metavar="N", help="Offer only N new pairs, drawn at random.")
@click.option(
    "--port",
    type=values.port,
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. Default: as before, or a free one.",
)
@common.json_flag
@common.quiet_flag
def vote(
    folders: tuple[str, ...], votes: str, pairs: int | None, port: int, as_json: bool, quiet: bool, **judge: str | None
) -> int:
    """Vote blind on pairs of replies in a browser, or let a judging model vote."""
    from infermeter.decisions import runs
    from infermeter.decisions.arena import judging, matches, voting_page
    from infermeter.decisions.arena.votes import VoteLog
    from infermeter.render.progress import Progress
    from infermeter.render.text import printable
    from infermeter.tasks.grading.judge import Judge

    if any(judge.values()) and not judge["judge_url"]:
        raise InfermeterError("--judge-model and --judge-api-key need --judge-url.")
    candidates, progress = matches.find_matches(runs.read_runs(folders)), Progress(quiet=quiet)
    model = Judge(url, judge["judge_model"], judge["judge_api_key"]) if (url := judge["judge_url"]) else None
    log = VoteLog(votes)
    if model:
        if pairs:
            decided = log.decided(model.model)
            candidates = [match for match in candidates if match.key not in decided][:pairs]
        counts = judging.judge_all(candidates, model, log, progress.say)
        said = (
            f"{counts.votes:,} model-labelled votes were added; in {counts.order_dependent:,} the order decided, which "
            f"is a tie. {counts.no_verdict:,} pairs got no verdict, and {counts.voted_before:,} had a vote before.\n"
        ) + printable(f"For the ratings, run: infermeter arena rank {votes}")
        click.echo(json.dumps(asdict(counts) | {"judge": model.model, "file": votes}) if as_json else said)
        return common.GATE_NOT_MET if counts.no_verdict else 0
    with (
        voting_page.serving(candidates, log, pairs, port) as address,
        contextlib.suppress(KeyboardInterrupt),
    ):
        click.echo(json.dumps({"url": address, "file": votes}) if as_json else address)
        progress.say(f"Open that in a browser; Ctrl-C stops it. Each vote is stored at once in {votes}.")
        signal.pause()
    return 0
