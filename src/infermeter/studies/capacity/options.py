"""From the options of `infermeter capacity` to the spec of its probes, and the limits that it counts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from infermeter.agents import has_sessions
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.spec import Spec
from infermeter.spec.slo import Limit, PercentileLimit
from infermeter.spec.sources import build_spec, read_spec_file


def read_spec(spec_file: str | None, given: Mapping[str, object], search: str | None) -> tuple[Spec, bool]:
    """The spec, and whether its loads are rates. `search` is "rate" or "concurrency", if the user chose one."""
    named = {*given, *(read_spec_file(Path(spec_file)) if spec_file else ())}
    if "drain" in named and "duration" not in named:  # It needs one, which each probe will have.
        given = {**given, "duration": "1ms"}
    spec = build_spec(spec_file, {**given, search or "rate": 1})
    of_agents = has_sessions(spec)
    if of_agents and not search:
        spec, search = build_spec(spec_file, {**given, "concurrency": 1}), "concurrency"
    if spec.cancel:
        raise InfermeterError(
            "capacity takes no --cancel: users who hang up shed load, most of all from a server that is behind. "
            "Find the capacity without it, and try that load with infermeter run."
        )
    # A file's own load is replaced, and a trace's speed is one.
    return replace(spec, stages=None, trace_speed=spec.trace_speed if of_agents else None), search != "concurrency"


def counted_limits(spec: Spec) -> Sequence[PercentileLimit]:
    if not (spec.slo or spec.slo.others):
        raise InfermeterError("capacity needs a latency limit, such as --slo 'ttft.p99<=500ms'.")
    # A probe fails by any limit, but its length follows from those that the search counts. This one only sets that.
    return spec.slo.searched or [Limit(metrics.E2E, limit.percentile, 1e3 * spec.timeout) for limit in spec.slo.others]
