"""`infermeter mlperf list` and `show`."""

from collections.abc import Sequence

import click

from infermeter.cli import common
from infermeter.cli.mlperf.shared import print_rows, round_flag

_LIST_EXAMPLES = """\b
Examples:
  infermeter mlperf list --round v6.0
"""
_SHOW_EXAMPLES = """\b
Examples:
  infermeter mlperf show llama3.1-8b
"""


@click.command("list", cls=common.GroupedCommand, epilog=_LIST_EXAMPLES)
@click.option("--round", metavar="VERSION", help="Only the benchmarks of this round.")
@common.json_flag
def list_(round: str | None, as_json: bool) -> None:
    """List the benchmarks."""
    from infermeter.mlperf import benchmarks, edge_agentic, listing

    chosen = round and benchmarks.parse_round(round)
    listed = [
        benchmarks.find(name, chosen) for name, rounds in benchmarks.BENCHMARKS.items() if chosen in (None, *rounds)
    ]
    edge = chosen in (None, edge_agentic.ROUND)
    if as_json:
        common.print_json({"benchmarks": [*map(listing.as_json, listed), *[edge_agentic.as_json()] * edge]})
    else:
        _print_benchmarks([*map(listing.row, listed), *[edge_agentic.ROW] * edge])


@click.command("show", cls=common.GroupedCommand, epilog=_SHOW_EXAMPLES)
@click.argument("benchmark")
@round_flag
@common.json_flag
def show(benchmark: str, round: str | None, as_json: bool) -> None:
    """Show a benchmark's rules."""
    from infermeter.mlperf import benchmarks, edge_agentic, listing

    if edge_agentic.is_meant(benchmark):
        edge_agentic.check_round(round)
        common.print_json(edge_agentic.as_json()) if as_json else print_rows(edge_agentic.lines())
        return
    rules = benchmarks.find(benchmark, round)
    common.print_json(listing.as_json(rules)) if as_json else print_rows(listing.lines(rules))


def _print_benchmarks(rows: Sequence[Sequence[str]]) -> None:
    from infermeter.render.console import Console
    from infermeter.render.view import Table

    console = Console()
    console.table(Table("", ["Benchmark", "Rounds", "Samples", "Scenarios (p99 TTFT/TPOT in ms)"], rows))
    console.print()
