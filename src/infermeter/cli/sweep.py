"""`infermeter sweep`."""

from typing import Any

import click

from infermeter.cli import common, decision, study
from infermeter.errors import InfermeterError
from infermeter.spec import values

_EXAMPLES = """\b
Examples:
  infermeter sweep --url localhost:8000 --concurrency 1,2,4,8,16 --slo 'ttft.p90<=500ms' --out sweep
  infermeter sweep --url localhost:8000 --rate 2,4,8 --input-tokens 256,2048 --runs 3
  infermeter sweep --url one:8000,two:8000 --concurrency 1,8 --grid extra_body.top_p=0.5,1

Exit status: 0 done; 1 a point could not run or had over 1% failures, or none met --slo; 2 could not run;
130 interrupted.
"""
_HELPS = {
    "url": "The server: a host, a /v1 base or a full route. A list, as in one:8000,two:8000, compares servers.",
    "rate": "Rates to try, as in 1,2,4. They count requests, or conversations or an agent's tasks.",
    "concurrency": "Numbers of requests, conversations or tasks at a time to try, as in 1,2,4.",
    "out": "A new folder, or that of this same sweep to resume it. Default: a new one under runs/.",
}
_STUDY_FLAGS: list[click.Parameter] = [
    study.option(
        "--grid",
        str,
        "NAME=A,B",
        "Vary any option of run, extra_body.FIELD, or a {NAME} in --serve. May be repeated. Loads, lengths, "
        "--temperature and --model also take lists directly.",
        multiple=True,
    ),
    study.option(
        "--runs",
        values.whole(1, 1000),
        "N",
        "Runs for each point, with the seeds --seed and up. Default: 1.",
        default=1,
    ),
]


@click.command("sweep", cls=common.GroupedCommand, params=study.with_run_flags(_STUDY_FLAGS, _HELPS), epilog=_EXAMPLES)
@click.argument("spec_file", metavar="[SPEC.yaml]", required=False)
@common.json_flag
@common.quiet_flag
def command(spec_file: str | None, as_json: bool, quiet: bool, grid: tuple[str, ...], runs: int, **flags: Any) -> int:
    """Run a grid of loads, lengths, parameters or servers.

    Each point is an ordinary run folder. The same command with the same --out resumes a sweep.
    """
    from infermeter.studies.sweep.grid import points, read_axes

    fixed, axes = read_axes(common.given(flags), grid, spec_file)
    if not axes and runs == 1:
        raise InfermeterError("Nothing varies. Give a list, as in --concurrency 1,2,4, or --grid NAME=A,B.")
    planned = points(spec_file, fixed, axes)

    from infermeter.studies.sweep.study import sweep

    return decision.show(sweep(planned, runs, quiet=quiet), as_json)
