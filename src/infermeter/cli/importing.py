"""`infermeter import`."""

from typing import Any

import click

from infermeter.cli import common, decision
from infermeter.spec.options import parse_each

_EXAMPLES = """\b
Examples:
  infermeter import vllm-result.json --name fp8 --gpus 2 --out runs/fp8
  infermeter import artifacts/profile_export_aiperf.json --tag quant=int4
  infermeter import benchmarks.json
"""
_HELPS = {
    "name": "What to call it in lists, plots and comparisons. Default: the file's label, or its model.",
    "out": "A new or empty folder. Default: one under runs/.",
}


@click.command(
    "import",
    cls=common.GroupedCommand,
    params=common.spec_flags("tag", "gpus", *_HELPS, helps=_HELPS),
    epilog=_EXAMPLES,
)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@common.json_flag
def command(files: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Read results of vllm bench serve, aiperf or guidellm.

    The folder that it makes works in list, plot and compare, where its figures are marked as theirs.
    """
    from infermeter.decisions.tracking.importing import import_files

    given = parse_each(common.given(flags))
    imported = import_files(files, given.get("out"), given.get("name"), given.get("tag", {}), given.get("gpus"))
    return decision.show(imported, as_json)
