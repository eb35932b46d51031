"""`infermeter mlperf run` and `score`, and `convert` for their data."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from infermeter.cli import common
from infermeter.cli.mlperf.shared import pickle_flag, published_flag, round_flag
from infermeter.spec import Role, Spec, values, with_role
from infermeter.spec.options import canonical, outside_of_work

if TYPE_CHECKING:
    from infermeter.runner.results import Results

# The rules decide the rest of a run's options.
_RULED = {*with_role(Role.OUR_REQUESTS), "slo", "max_cost"}
_OPEN = {
    "tokenizer", "unsafe_no_sandbox", "max_memory", "tool_protocol", "rate", "concurrency", "duration", "warmup",
    "timeout", "clock",
}  # fmt: skip
_SPEC_NAMES = _OPEN | (outside_of_work() - _RULED)
_HELP = {
    "rate": "Queries a second: the target of Server and Interactive, or what the others expect. Default: found.",
    "concurrency": "Offline: keep at most N requests in flight. Default: all, up to 25,000.",
    "duration": "The least duration. Default: 600s, which a VALID run needs; 20s with --quick.",
    "timeout": "Fail a request that takes longer. Default: 24 hours, as Offline's requests queue for long.",
    "tokenizer": "The served model's tokenizer: a hub id, folder or tokenizer.json. Accuracy logs need it if the "
    "server gives no token ids.",
}
_EXAMPLES = """\b
Examples:
  infermeter mlperf run llama3.1-8b --scenario server --url localhost:8000
  infermeter mlperf run llama3.1-8b --quick --engine HuggingFaceTB/SmolLM2-135M-Instruct
  infermeter mlperf run llama2-70b --mode accuracy --loadgen --dataset open_orca.parquet --url localhost:8000

Exit status: 0 VALID, or a quick run that was only too short; 1 INVALID; 2 could not run; 130 interrupted.
"""
_SCORE_EXAMPLES = """\b
Examples:
  infermeter mlperf score runs/before
"""
_CONVERT_EXAMPLES = """\b
Examples:
  infermeter mlperf convert open_orca.pkl --allow-pickle
"""

dataset_flag = click.option(
    "--dataset", "datasets", multiple=True, metavar="FILE",
    help="MLCommons' file, or other data to stand in. May be repeated. Default: the public source, if there is one.",
)  # fmt: skip


@click.command("run", cls=common.GroupedCommand, epilog=_EXAMPLES)
@click.argument("benchmark")
@click.option("--scenario", metavar="NAME", help="offline (default), server, interactive or singlestream.")
@click.option("--mode", metavar="NAME", help="performance (default), accuracy, test06, test07 or test09.")
@round_flag
@click.option(
    "--quick",
    is_flag=True,
    help="A short run, labelled as one: the samples that fit 20s, or 16 in the other modes. It cannot be VALID.",
)
@click.option("--loadgen", is_flag=True, help="Have MLCommons' LoadGen drive the run. `package` needs its logs.")
@dataset_flag
@click.option(
    "--subset",
    "samples",
    type=values.whole(1),
    metavar="N",
    help="Use only N samples, evenly spaced. If that leaves any out, the run is not VALID.",
)
@pickle_flag
@click.option(
    "--livecodebench", multiple=True, metavar="FILE", help="LiveCodeBench's rows, for their tests. Default: the hub's."
)
@click.option(
    "--reference-model/--no-reference-model",
    default=None,
    help="Whether the server has the benchmark's own model. Default: what its name shows.",
)
@click.option(
    "--speculation", metavar="FACTS", help="Declare it: none, or as in head=mtp,algorithm=eagle,steps=3,top_k=1."
)
@published_flag
@common.json_flag
@common.quiet_flag
def run(benchmark: str, as_json: bool, **flags: Any) -> int:
    """Run a benchmark, and judge it by the round's rules."""
    from infermeter.mlperf import edge_agentic
    from infermeter.mlperf.job import Job, JobOptions
    from infermeter.render.progress import Progress

    own = {field.name: flags.pop(field.name) for field in dataclasses.fields(JobOptions) if field.name != "name"}
    options, given = JobOptions(name=benchmark, **own), canonical(common.given(flags))
    # A plain run takes a rate or a concurrency, but here --concurrency only caps Offline.
    cap = Spec.parse(given | {"rate": None}).concurrency if "concurrency" in given else None
    spec = dataclasses.replace(Spec.parse({"timeout": 86_400} | given | {"concurrency": None}), concurrency=cap)
    progress = Progress(quiet=options.quiet)
    if edge_agentic.is_meant(benchmark):
        return _conclude(edge_agentic.run(options, spec, progress), as_json, is_quick=options.quick)

    from infermeter.mlperf.run import run as make

    return _conclude(make(Job.of(options, spec), spec, progress), as_json, is_quick=options.quick)


run.params += common.spec_flags(*_SPEC_NAMES, helps=_HELP)


@click.command(
    "score", cls=common.GroupedCommand, params=common.spec_flags("unsafe_no_sandbox"), epilog=_SCORE_EXAMPLES
)
@click.argument("folder", metavar="RUN")
@click.option("--dataset", "datasets", multiple=True, metavar="FILE", help="The run's data, if it has moved.")
@pickle_flag
@published_flag
@common.json_flag
@common.quiet_flag
def score(
    folder: str, datasets: Sequence[str], allow_pickle: bool, unsafe_no_sandbox: bool | None, published: str | None,
    as_json: bool, quiet: bool,
) -> int:  # fmt: skip
    """Score and judge a stored run again, sending nothing."""
    from infermeter.mlperf.run import score_again
    from infermeter.render.progress import Progress
    from infermeter.store.folder import RunFolder

    unsafe, progress = bool(unsafe_no_sandbox), Progress(quiet=quiet)
    results = score_again(RunFolder(folder), list(datasets), allow_pickle, unsafe, published, progress)
    return _conclude(results, as_json, is_quick=bool(results.summary.mlperf and results.summary.mlperf.quick))


def _conclude(results: "Results", as_json: bool, *, is_quick: bool) -> int:
    common.show_results(results, as_json)
    status, summary = common.exit_status(results), results.summary
    only_short = is_quick and summary.result == "unproven" and not summary.requests.failed
    return 0 if only_short and status == common.GATE_NOT_MET else status


@click.command("convert", cls=common.GroupedCommand, epilog=_CONVERT_EXAMPLES)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Default: FILE, ending in .parquet.")
@pickle_flag
@common.json_flag
def convert(file: Path, out: Path | None, allow_pickle: bool, as_json: bool) -> None:
    """Convert one of MLCommons' pickles to Parquet, which is safe to read."""
    from infermeter.mlperf.data import pickles

    out = out or file.parent / f"{Path(file.name.removesuffix('.gz')).stem}.parquet"
    rows = pickles.convert(file, out, allow_pickle)
    click.echo(
        json.dumps({"file": str(out), "rows": rows}) if as_json else f"Wrote {rows:,} rows. Use: --dataset {out}"
    )
