"""`infermeter demo`."""

import shlex
import sys
from pathlib import Path

import click

from infermeter.cli import common
from infermeter.spec import Spec

_SPEC = {
    "engine": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "dataset": Path(__file__).parents[1] / "workloads" / "demo.jsonl",
    "grader": "contains",
    "output_tokens": 96,
    "temperature": 0,
    "concurrency": 2,
    "requests": 64,
    "duration": "60s",
    "warmup": 2,
    "slo": "ttft.p90<=2s,tpot.p90<=100ms",
}
_NEXT = """Next, open the report in a browser, then try:
  {0} run --url localhost:8000    your own server
  {0} --help                      all that it can do"""
_EXAMPLES = """\b
Examples:
  infermeter demo
  infermeter demo --out runs/demo
"""


@click.command("demo", cls=common.GroupedCommand, params=common.spec_flags("out"), epilog=_EXAMPLES)
@common.json_flag
@common.quiet_flag
def command(as_json: bool, quiet: bool, **flags: str | None) -> int:
    """Benchmark a small real model on this machine.

    It measures speed, and how many of 64 questions the model gets right.
    The first run downloads SmolLM2-135M-Instruct (270 MB). It takes about a minute.
    """
    from infermeter.energy.wording import whether_measured
    from infermeter.render.progress import Progress
    from infermeter.runner import execute

    progress = Progress(quiet=quiet)
    finished = execute(Spec.parse(_SPEC | common.given(flags)), progress)
    common.show_results(finished, as_json, spare_lines=5)
    sys.stdout.flush()
    progress.say(whether_measured(finished.summary.energy))
    progress.say(_NEXT.format(_how_we_were_called()))
    status = common.exit_status(finished)
    # The limits are only an example: a slow machine has not failed the demo.
    sound = finished.summary.status == "complete" and not finished.summary.requests.failed
    return 0 if sound else status


def _how_we_were_called() -> str:
    """After `make demo` the command is not on the path, so it is named as it was run."""
    called = Path(sys.argv[0])
    return shlex.quote(str(called)) if called.name == "infermeter" and not called.is_absolute() else "infermeter"
