"""From a spec to a run folder. This is the only place that joins the parts."""

import contextlib
import secrets
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec

from infermeter import tasks
from infermeter.cost import tariff as tariffs
from infermeter.load import schedule
from infermeter.load.phase import Phase
from infermeter.load.scheduler import Observer
from infermeter.model.manifest import Manifest
from infermeter.render.progress import Progress
from infermeter.runner.preparation import Prepared, prepare
from infermeter.runner.results import Results
from infermeter.runner.stretch import Stretch
from infermeter.runner.worker_pool import WorkerPool
from infermeter.servers.engine import Engine
from infermeter.spec import Spec
from infermeter.store.folder import RunFolder
from infermeter.telemetry.system import describe_system
from infermeter.version import __version__
from infermeter.workloads.base import Workloads

if TYPE_CHECKING:
    from infermeter.servers.launch import Launch

__all__ = ["Observer", "execute"]


def execute(
    spec: Spec,
    progress: Progress,
    observer: Observer | None = None,
    graded: tasks.GradedRun | None = None,
    *,
    planned: schedule.Schedule | None = None,
    engine: Engine | None = None,
    launch: "Launch | None" = None,
    adapt: Callable[[Workloads], Workloads] | None = None,
    for_speed: bool = False,
    ranked: bool = False,
) -> Results:
    """Make the run.

    `observer` is given each measured request as it ends, on the timing loop, and returns whether to stop.
    `graded` takes the place of the spec's workload, `planned` that of its load, and `adapt` changes the workload.
    `engine` or `launch` is the spec's server, if the caller has started it for several runs; it is left running.
    Only a run `for_speed` may open graded prompts with words of its own. A `ranked` one is judged on speed later.
    """
    started, run_id = datetime.now().astimezone(), secrets.token_hex(4)
    folder = RunFolder.new(spec.out, started, run_id[:4])
    folder.check_unused()
    tariffs.check(spec)
    salt = secrets.randbits(32) if spec.salt is None else spec.salt

    with contextlib.ExitStack() as stack:
        ready = prepare(
            spec, salt, progress, stack, graded=graded, engine=engine, launch=launch, adapt=adapt, for_speed=for_speed
        )
        data, server = ready.data, ready.servers[0]
        measured = planned or schedule.plan(spec, spec.seed, data.info.rows, ready.most_connections, data.due_ns)
        phases = [*ready.warmup(), Phase(measured, data.measured)]
        tariff = tariffs.resolve(spec, server.info, data.models)
        budget = ready.budget(tariff, phases, progress.say)
        manifest = Manifest(
            infermeter_version=__version__,
            run_id=run_id,
            created=started.isoformat(timespec="seconds"),
            spec=_resolved(ready, measured, salt),
            server=msgspec.structs.replace(
                server.info,
                engine=ready.engine.description if ready.engine else None,
                command=ready.launch.command if ready.launch else None,
                cold_start=ready.launch.cold_start if ready.launch else None,
            ),
            other_servers=[other.info for other in ready.servers[1:]],
            workload=data.info,
            system=describe_system(),
            tariff=tariff,
        )

        pool = stack.enter_context(WorkerPool(ready, phases, run_id, budget))
        stretch = stack.enter_context(Stretch(ready, folder, manifest, progress))
        folder.create(manifest)
        stack.enter_context(folder.locked())
        return stretch.run(pool, observer, ranked=ranked)


def _resolved(ready: Prepared, measured: schedule.Schedule, salt: int) -> dict[str, object]:
    """The spec with every default that was decided for this run written out."""
    spec, server = ready.spec, ready.servers[0]
    resolved = spec.stored() | {
        "serve": None,
        "model": server.info.model,
        "api": server.info.api,
        "ignore_eos": server.endpoint.settings.ignore_eos,
        "stream": spec.stream and not spec.batched,
        "salt": salt,
        "requests": spec.requests or (None if spec.rate and measured.duration_s else measured.count),
        "duration": measured.duration_s,
    }
    if spec.stages:  # They set the length themselves.
        resolved |= {"requests": spec.requests, "duration": spec.duration}
    return {name: value for name, value in (resolved | dict(ready.data.resolved)).items() if value is not None}
