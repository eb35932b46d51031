"""`infermeter suite`."""

import click

from infermeter.cli import common, decision

_EXAMPLES = """\b
Examples:
  infermeter suite suite.yaml --out choice

\b
A suite:
  card: {targets: {success_rate: 85%, time.p90: 30s}, weights: {usd_per_passed_task: 3, time: 2}}
  systems:
    local: {url: "localhost:8000", price: hourly=3.2}
    hosted: {url: "https://api.example.com/v1", model: m, api_key_env: HOSTED_KEY, price: "input=2.5,output=10"}
  tasks:
    support-agent: {subset: 100, concurrency: 8}
    faq: {dataset: questions.csv, grader: contains}

Exit status: 0 there is a winner; 1 there is none, or a run could not be made; 2 could not run; 130 interrupted.
"""


@click.command("suite", cls=common.GroupedCommand, epilog=_EXAMPLES)
@click.argument("suite_file", metavar="SUITE.yaml")
@click.option("--out", metavar="DIR", help="A new folder, or this suite's to resume it. Default: one under runs/.")
@common.json_flag
@common.quiet_flag
def command(suite_file: str, out: str | None, as_json: bool, quiet: bool) -> int:
    """Run several tasks on several systems, and choose one.

    It ends in a scorecard and a leaderboard. The same command with the same --out resumes it.
    """
    from infermeter.decisions.suite.plan import read_plan
    from infermeter.decisions.suite.running import run_suite

    done = run_suite(read_plan(suite_file), out, quiet=quiet)
    return decision.show(done, as_json)
