"""`infermeter mlperf check` and `package`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from infermeter.cli import common
from infermeter.cli.mlperf.shared import print_rows, published_flag
from infermeter.errors import InfermeterError, reason

if TYPE_CHECKING:
    from infermeter.mlperf.check import Checked

_CHECK_EXAMPLES = """\b
Examples:
  infermeter mlperf check submission
  infermeter mlperf check logs --benchmark llama3.1-8b --scenario server
"""
_PACKAGE_EXAMPLES = """\b
Examples:
  infermeter mlperf run llama3.1-8b --loadgen --url localhost:8000 --out runs/performance
  infermeter mlperf run llama3.1-8b --loadgen --url localhost:8000 --mode accuracy --out runs/accuracy
  infermeter mlperf package runs/performance runs/accuracy --submitter Acme --system one-gpu
"""


@click.command("check", cls=common.GroupedCommand, epilog=_CHECK_EXAMPLES)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--round", metavar="VERSION", help="The round to judge by. Default: the one whose seeds the log has.")
@click.option("--benchmark", metavar="NAME", help="Default: what the folders or the size of the data set show.")
@click.option("--scenario", metavar="NAME", help="Default: what the folders or the log show.")
@published_flag
@common.json_flag
def check(
    folder: Path, round: str | None, benchmark: str | None, scenario: str | None, published: str | None, as_json: bool
) -> int:
    """Judge anyone's LoadGen logs from their figures and the round's limits.

    Exit status: 0 all are VALID; 1 some are not; 2 could not check.
    """
    from infermeter.mlperf.check import Filing, check_folder

    runs = check_folder(folder, Filing.given(benchmark, scenario, round), published)
    if as_json:
        common.print_json({"runs": runs, "unverified": True})
    else:
        _print_checks(runs)
    return 0 if all(each.valid for each in runs) else common.GATE_NOT_MET


@click.command("package", cls=common.GroupedCommand, epilog=_PACKAGE_EXAMPLES)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    default="submission",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new folder. Default: submission.",
)
@click.option("--submitter", default="unnamed", metavar="NAME", help="Your organization. Default: unnamed.")
@click.option("--system", default="system", metavar="NAME", help="A short name of the system. Default: system.")
@click.option(
    "--division",
    type=click.Choice(["closed", "open"]),
    default="closed",
    help="The division to submit to. Default: closed.",
)
@click.option("--describe", metavar="FILE", help="JSON with fields of the system description and measurements.json.")
@common.json_flag
def package(
    runs: Sequence[Path], out: Path, submitter: str, system: str, division: str, describe: str | None, as_json: bool
) -> None:
    """Lay out runs made with --loadgen as a submission folder."""
    from infermeter.mlperf.package import Submitter, package

    made = package(runs, out.expanduser(), Submitter(submitter, system, division, _read_fields(describe)))
    if as_json:
        common.print_json(made)
        return
    lacking = {
        "Fill in (see --describe)": made.empty_fields,
        "Runs still needed": made.missing_runs,
        "INVALID": made.invalid_runs,
        "Not comparable": made.not_comparable_runs,
    }
    rows = [("Submission", f"{out} (round {made.round}, unverified)"), ("System", made.system_file)]
    print_rows(rows + [(label, ", ".join(names)) for label, names in lacking.items() if names])


def _read_fields(file: str | None) -> dict[str, object]:
    try:
        fields = json.loads(Path(file).expanduser().read_bytes()) if file else {}
    except (OSError, ValueError, RecursionError) as error:
        raise InfermeterError(f"Cannot read {file} as JSON: {reason(error)}.") from None
    if not isinstance(fields, dict):
        raise InfermeterError(f'{file} must hold one JSON object, such as {{"cooling": "air"}}.')
    return fields


def _print_checks(runs: list["Checked"]) -> None:
    from infermeter.mlperf.check import describe
    from infermeter.model.summary.mlperf import UNVERIFIED
    from infermeter.render.console import Console

    console = Console()
    for each in runs:
        title, *details = describe(each)
        console.text(title, "bold", "good" if each.valid else "bad")
        for line in details:
            console.text(f"  {line}")
        console.gap()
    console.text(f"{sum(each.valid for each in runs):,} of {len(runs):,} runs are VALID. {UNVERIFIED}")
    console.print()
