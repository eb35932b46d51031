"""`infermeter plot`."""

import click

from infermeter.cli import common, decision
from infermeter.spec import options, values

_EXAMPLES = """\b
Examples:
  infermeter plot runs/* --out plot
  infermeter plot fp8=runs/before int4=runs/after --gpus 2 --title 'Llama on two H100s'
"""


@click.command("plot", cls=common.GroupedCommand, epilog=_EXAMPLES)
@click.argument("folders", metavar="RUN...", nargs=-1, required=True)
@click.option("--gpus", type=options()["gpus"].parse, metavar="N", help="The GPUs of each run that did not say.")
@click.option("--title", type=values.text, metavar="TEXT", default="Throughput and speed", help="The page's heading.")
@decision.out_flag
@common.json_flag
def command(folders: tuple[str, ...], gpus: int | None, title: str, out: str | None, as_json: bool) -> int:
    """Overlay runs, sweeps, searches and imports on one page.

    The first chart has tokens/s per GPU against tokens/s for one user. A RUN may be a folder of them, a pattern or a
    list with commas, and NAME= before it names its curve.
    """
    from infermeter.decisions.tracking.plot import plot

    return decision.show(plot(folders, out, title, gpus), as_json)
