"""`infermeter capacity`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from infermeter.cli import common, study
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.spec import Role, flag, values, with_role
from infermeter.spec.options import canonical
from infermeter.spec.slo import Limit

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


def _is_of_agents(options: dict[str, Any]) -> bool:
    from infermeter.agents import has_sessions
    from infermeter.spec import Spec

    named = {name: options[name] for name in ("trace", "encoding") if options.get(name)}
    if "trace" in named:
        return has_sessions(Spec.parse({"url": "unused", **named}))
    return bool(options.get("agent") or options.get("replay"))


_OWN: list[click.Parameter] = [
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
    "capacity", cls=common.GroupedCommand, params=study.with_run_flags(_OWN, _HELPS, _LOADS), epilog=_EXAMPLES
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
    from infermeter.spec.sources import build_spec, read_spec_file
    from infermeter.studies.sweep.grid import take_gpus_name

    given = canonical(common.given(flags))
    in_file = read_spec_file(Path(spec_file)) if spec_file else {}
    open_loop = search == "rate" if search else not _is_of_agents(in_file | given)
    if name := next((name for name in _LOADS if name in given), None):
        raise InfermeterError(f"capacity chooses the load, so leave out {flag(name)}. See --search and --start-rate.")
    if start_rate and max_load and start_rate > max_load:
        raise InfermeterError("--start-rate is above --max-load.")
    if not open_loop and any(load and load != int(load) for load in (start_rate, max_load)):
        raise InfermeterError("With --search concurrency, --start-load and --max-load must be whole numbers.")
    if (rank_by or search_all) and not grid:
        raise InfermeterError("--rank-by and --search-all need --grid.")
    gpus_from = take_gpus_name(given) if grid else None
    drain = given.pop("drain", None)
    timed = {"drain": drain, "duration": given.get("duration", "1ms")} if drain else {}
    # A file's own load is replaced, and a trace's speed is one.
    load = {"rate" if open_loop else "concurrency": 1}
    spec = replace(build_spec(spec_file, given | timed | load), stages=None)
    spec = spec if _is_of_agents(in_file | given) else replace(spec, trace_speed=None)
    if spec.cancel:
        raise InfermeterError(
            "capacity takes no --cancel: users who hang up shed load, most of all from a server that is behind. "
            "Find the capacity without it, and try that load with infermeter run."
        )
    if not (spec.slo or spec.slo.others):
        raise InfermeterError("capacity needs a latency limit, such as --slo 'ttft.p99<=500ms'.")

    from infermeter.studies.capacity.search import Goal
    from infermeter.studies.capacity.sizing import Demand
    from infermeter.studies.capacity.study import find_capacity

    # A probe fails by any limit, but its length follows from those that the search counts. This one only sets that.
    limits = spec.slo.searched or [
        Limit(metrics.E2E, limit.percentile, 1e3 * spec.timeout) for limit in spec.slo.others
    ]
    goal = Goal(limits, open_loop, start_rate, max_load, tolerance, max_time, spec.requests or 0, spec.duration or 0)
    sized_for = Demand(*demand) if demand else None
    if grid:
        from infermeter.studies.tuning.grid import read_grid
        from infermeter.studies.tuning.study import tune

        configurations = read_grid(spec, grid, gpus_from)
        tuned = tune(configurations, goal, rank_by=rank_by, drops=not search_all, demand=sized_for, quiet=quiet)
        return study.show(tuned, as_json, met=tuned.summary.result == "pass")
    result = find_capacity(spec, goal, demand=sized_for, quiet=quiet)
    return study.show(result, as_json, met=result.summary.capacity.passing is not None)
