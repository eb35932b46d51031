"""`infermeter watch`."""

import contextlib
import json

import click

from infermeter.cli import common, decision
from infermeter.spec import values

_EXAMPLES = """\b
Examples:
  infermeter watch watch.yaml
  infermeter watch watch.yaml --once --out status

\b
A watch:
  every: 10m
  max_daily_cost: 1
  endpoints:
    ours: {url: "localhost:8000", price: hourly=3.2, task: gsm8k}
    hosted: {url: "https://api.example.com/v1", model: m, api_key_env: HOSTED_KEY, price: "input=2.5,output=10"}

Exit status with --once: 0 all is well; 1 an endpoint is down, degraded, changed, or not probed or scored;
2 could not run.
"""


@click.command("watch", cls=common.GroupedCommand, epilog=_EXAMPLES)
@click.argument("watch_file", metavar="WATCH.yaml")
@click.option("--once", is_flag=True, help="Probe each endpoint once, write the results and exit, as for cron.")
@click.option("--out", metavar="DIR", help="With --once, where the results go. Default: beside the history.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where the page is served. Default: 127.0.0.1.")
@click.option("--port", type=values.port, default=9464, metavar="N", help="0 takes a free one. Default: 9464.")
@common.json_flag
@common.quiet_flag
def command(watch_file: str, once: bool, out: str | None, host: str, port: int, as_json: bool, quiet: bool) -> int:
    """Probe live endpoints on a cadence.

    It keeps their speed, price and score in SQLite, and serves a live page and Prometheus /metrics.
    """
    from infermeter.decisions.watch.plan import read_plan
    from infermeter.decisions.watch.watcher import Watcher
    from infermeter.render.progress import Progress
    from infermeter.servers import web
    from infermeter.studies import output

    if out and not once:
        raise click.UsageError("--out needs --once. A running watch serves its page and /summary.json.")
    plan, progress = read_plan(watch_file), Progress(quiet=quiet)
    watcher = Watcher(plan, progress.say)
    if once:
        folder = output.claim(out or f"{plan.history.with_suffix('')}-status", "watch")
        watcher.once()
        summary, view = watcher.state()
        return decision.show(output.write(folder, summary, view), as_json)
    with web.serving(watcher.routes, port, host) as url, contextlib.suppress(KeyboardInterrupt):
        click.echo(json.dumps({"url": url, "history": str(plan.history)}) if as_json else url)
        progress.say(f"Watching; Ctrl-C stops it. Prometheus can read {url}metrics")
        watcher.forever()
    return 0
