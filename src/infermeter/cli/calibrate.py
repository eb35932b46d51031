"""`infermeter calibrate`."""

from typing import Any

import click

from infermeter.cli import common

_HELPS = {
    "rate": "Check only this load, in requests a second. Default: search for the highest.",
    "workers": "Check N workers together. It needs N + 1 cores, and is best with 3N + 1. Default: 1.",
    "clock": "Check the times with kernel stamps (auto) or without them (read). Default: auto.",
    "out": "Keep the runs in DIR. Default: discard them.",
}
_FLAGS = common.spec_flags(*_HELPS, helps=_HELPS)
_EXAMPLES = """\b
Examples:
  infermeter calibrate
  infermeter calibrate --rate 400

Exit status: 0 a load was trustworthy; 1 none was; 2 could not run; 130 interrupted.
"""


@click.command("calibrate", cls=common.GroupedCommand, params=_FLAGS, epilog=_EXAMPLES)
@common.json_flag
@common.quiet_flag
def command(as_json: bool, quiet: bool, **flags: Any) -> int:
    """Check infermeter's timing on this machine, and find the highest load that it can be trusted with.

    It makes short runs against a local server that logs when it really sent each reply. That takes under a minute,
    and the machine should be otherwise idle.
    """
    from infermeter.render.progress import Progress
    from infermeter.studies.calibrate import step, study, summary, view

    calibration = study.calibrate(step.spec_of(common.given(flags)), Progress(quiet=quiet).say)
    result = summary.summarise(calibration)
    if as_json:
        common.print_json(result)
    else:
        view.print_calibration(result)
    return common.status_of(result.verdict, interrupted=calibration.interrupted)
