"""`infermeter capacity`."""

import re
from typing import Any

import click

from infermeter.cli import common, decision, study
from infermeter.errors import InfermeterError
from infermeter.spec import Role, flag, values, with_role
from infermeter.spec.options import canonical

_EXAMPLES = """\b
Examples:
  infermeter capacity --url localhost:8000 --slo 'ttft.p99<=500ms,tpot.p99<=30ms'
  infermeter capacity --url localhost:8000 --slo 'e2e.p90<=5s' --search concurrency --max-time 10m
  infermeter capacity --url localhost:8000 --slo 'ttft.p95<=1s' --demand 200 --price hourly=3.2
  infermeter capacity --serve 'vllm serve {m} --port {port}' --grid m=A,B --slo 'e2e.p90<=5s' --task gsm8k

Exit status: 0 a load passes, or with --grid a best is found; 1 none was shown; 2 could not run; 130 interrupted.
"""
_LOADS = tuple(with_role(Role.LOAD))
_HELPS = {
    "requests": "The fewest requests in a probe that may pass. Default: what the percentiles need.",
    "duration": "The least length of a probe that may pass. Default: ten replies end to end, and 3s.",
    "drain": "After a probe's last request, wait at most TIME for replies.",
    "warmup": "Send N generated requests before the first probe.",
    "trace": "Search the speed of a Mooncake, Azure or BurstGPT trace, with its bursts. Loads are its mean rates.",
    "out": "A new or empty folder, or with --grid that of this same tuning to resume it. Default: one under runs/.",
}


def _share(value: Any) -> float:
    if (share := values.share(value)) < 0.005:
        raise ValueError(f"must be at least 0.5%, not {value!r}")
    return share


def _demand(value: Any) -> tuple[float, str | None]:
    """Whether the unit suits the search is known only with the workload."""
    amount, *unit = re.split(r"\s*(?=[a-zA-Z]{2})", str(value).strip(), maxsplit=1)
    try:
        return values.positive(amount), re.sub(r"s?(/s| at a time)$", r"s\1", unit[0].lower()) if unit else None
    except ValueError:
        forms = "a number above 0, alone or with a unit, such as '200 requests/s' or '10 conversations/s'"
        raise ValueError(f"must be {forms}, not {value!r}") from None


_STUDY_FLAGS: list[click.Parameter] = [
    study.option(
        "--search", values.one_of("rate", "concurrency"), "rate|concurrency",
        "What to raise. Default: rate; for --agent and replays of agents, concurrency.",
    ),
    study.option("--start-rate --start-load", values.positive, "LOAD", "The first load. Default: from a reply's time."),
    study.option("--max-load", values.positive, "LOAD", "Never go above this rate or concurrency. Default: no limit."),
    study.option("--tolerance", _share, "SHARE", "How far apart the two ends may be. Default: 5%.", default=0.05),
    study.option("--max-time", values.seconds, "TIME", "The time budget. Default: as long as the tolerance takes."),
    study.option(
        "--demand",
        _demand,
        "LOAD",
        "Give the replicas for this load; with --price hourly=, their cost. "
        "It counts what the search does: requests, conversations or an agent's tasks. "
        "'200 requests/s' counts requests in any case.",
    ),
    study.option(
        "--grid", str, "NAME=A,B",
        "Values for a {NAME} in --serve. Finds the best configuration that meets --min-score. May be repeated.",
        multiple=True,
    ),
    study.option(
        "--rank-by", values.one_of("second", "gpu", "joule", "dollar"), "second|gpu|joule|dollar",
        "With --grid: passed tasks per what. Default: second, or gpu with --gpus '{NAME}'.",
    ),
    click.Option(["--search-all"], is_flag=True, help="With --grid: drop no configuration for being slower."),
]  # fmt: skip


@click.command(
    "capacity", cls=common.GroupedCommand, params=study.with_run_flags(_STUDY_FLAGS, _HELPS, _LOADS), epilog=_EXAMPLES
)
@click.argument("spec_file", metavar="[SPEC.yaml]", required=False)
@common.json_flag
@common.quiet_flag
def command(
    spec_file: str | None,
    as_json: bool,
    quiet: bool,
    search: str | None,
    start_rate: float | None,
    max_load: float | None,
    tolerance: float,
    max_time: float | None,
    demand: tuple[float, str | None] | None,
    grid: tuple[str, ...],
    rank_by: str | None,
    search_all: bool,
    **flags: Any,
) -> int:
    """Find the highest load that meets the latency limits.

    It takes the options of `infermeter run`, and chooses the load itself.
    """
    from infermeter.studies.capacity.options import counted_limits, read_spec
    from infermeter.studies.capacity.search import Goal
    from infermeter.studies.capacity.sizing import Demand
    from infermeter.studies.capacity.study import find_capacity
    from infermeter.studies.sweep.grid import take_gpus_name

    given = canonical(common.given(flags))
    if name := next((name for name in _LOADS if name in given), None):
        raise InfermeterError(f"capacity chooses the load, so leave out {flag(name)}. See --search and --start-rate.")
    if start_rate and max_load and start_rate > max_load:
        raise InfermeterError("--start-rate is above --max-load.")
    if (rank_by or search_all) and not grid:
        raise InfermeterError("--rank-by and --search-all need --grid.")
    gpus_from = take_gpus_name(given) if grid else None
    spec, open_loop = read_spec(spec_file, given, search)
    if not open_loop and any(load and load != int(load) for load in (start_rate, max_load)):
        raise InfermeterError("With --search concurrency, --start-load and --max-load must be whole numbers.")
    limits = counted_limits(spec)
    goal = Goal(limits, open_loop, start_rate, max_load, tolerance, max_time, spec.requests or 0, spec.duration or 0)
    sized_for = Demand(*demand) if demand else None
    if grid:
        from infermeter.studies.tuning.grid import read_grid
        from infermeter.studies.tuning.study import tune

        configurations = read_grid(spec, grid, gpus_from)
        tuned = tune(configurations, goal, rank_by=rank_by, drops=not search_all, demand=sized_for, quiet=quiet)
        return decision.show(tuned, as_json)
    return decision.show(find_capacity(spec, goal, demand=sized_for, quiet=quiet), as_json)
