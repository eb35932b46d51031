"""Everything that can be checked without load, the quickest first: the data, the engine, the servers."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from infermeter import agents, tasks, workloads
from infermeter.cost.budget import Budget
from infermeter.errors import InfermeterError
from infermeter.load import local, schedule
from infermeter.load.phase import Phase
from infermeter.model.manifest import Manifest, WorkloadInfo
from infermeter.model.prices import Tariff
from infermeter.render.progress import Progress
from infermeter.servers.engine import Engine, EngineSettings
from infermeter.spec import Spec
from infermeter.spec.groups.load import LoadOptions
from infermeter.store.folder import RunFolder
from infermeter.tasks.suites import deferred
from infermeter.tokenizer import Tokenizer
from infermeter.wire.discovery import Server, discover_all
from infermeter.workloads import caching, order, patience
from infermeter.workloads.base import Workloads

if TYPE_CHECKING:
    from infermeter.servers.launch import Launch


@runtime_checkable
class WithTools(Protocol):
    """A graded run whose episodes use tools, and so have no set number of requests."""

    def tools_running(
        self, folder: RunFolder, interrupted: Callable[[], bool]
    ) -> contextlib.AbstractContextManager[None]:
        """Entered for as long as the load runs."""

    def tools_failure(self) -> str | None:
        """Why the run cannot go on, if it cannot."""

    def last_requests(self, folder: RunFolder) -> set[str]:
        """The ids of the requests after which an episode came to its end."""


@runtime_checkable
class OfCalls(Protocol):
    """A workload of whole calls, which go to the routes that they name."""

    def connect(self, spec: Spec, servers: list[Server]) -> None: ...


@dataclass(frozen=True)
class Prepared:
    spec: Spec
    data: Workloads
    graded: tasks.GradedRun | None
    tokenizer: Tokenizer | None
    engine: Engine | None
    servers: list[Server]
    most_connections: int
    launch: "Launch | None" = None

    @property
    def with_tools(self) -> WithTools | None:
        return self.graded if isinstance(self.graded, WithTools) else None

    @property
    def is_of_calls(self) -> bool:
        return "calls" in self.data.forms

    def warmup(self, stretch: int = 0) -> list[Phase]:
        if not self.data.warmup:
            return []
        planned = schedule.plan_warmup(self.spec, self.spec.seed, self.most_connections)
        return [Phase(planned, self.data.warmup, warmup=True, stretch=stretch)]

    def budget(
        self, tariff: Tariff | None, phases: Sequence[Phase], say: Callable[[str], None], billed_usd: float = 0
    ) -> Budget | None:
        first, endpoint = phases[0].workload, self.servers[0].endpoint
        return Budget.of(self.spec, tariff, first, endpoint, say, billed_usd, is_known_ahead=not self.is_of_calls)


def prepare(
    spec: Spec,
    salt: int,
    progress: Progress,
    stack: contextlib.ExitStack,
    *,
    graded: tasks.GradedRun | None = None,
    engine: Engine | None = None,
    launch: "Launch | None" = None,
    adapt: Callable[[Workloads], Workloads] | None = None,
    for_speed: bool = False,
    resuming: Manifest | None = None,
) -> Prepared:
    """An engine or a server that is started here is stopped by `stack`."""
    started_here = None
    if not launch and (spec.serve or spec.wait):
        from infermeter.servers.launch import Launch

        launch = started_here = Launch(spec, progress.say)
    tokenizer = Tokenizer(spec.tokenizer) if spec.tokenizer else None
    graded = graded or prepare_graded(launch.running(spec) if launch else spec, salt)
    data = graded.workloads if graded else None
    if not data and not (spec.engine and workloads.wants_tokenizer(spec)):
        data = load_ungraded(spec, salt, tokenizer)
    if engine:
        engine = engine.lent()
    elif spec.engine:
        engine = stack.enter_context(Engine(spec.engine, EngineSettings.of(spec, spec.batched), progress.say))
    tokenizer = tokenizer or (engine.tokenizer if engine else None)
    data = deferred.finished(data, tokenizer) if data else load_ungraded(spec, salt, tokenizer)
    if started_here:
        started_here.models = data.known_models
        stack.enter_context(started_here)
    urls = [engine.url] if engine else launch.urls if launch else spec.url
    servers = discover_all(spec, urls, fixed_output=data.info.fixed_output, forms=data.forms, row_models=data.models)
    if servers[0].info.api == "transcriptions" and any(limit.metric.needs_stream for limit in spec.slo):
        raise InfermeterError("A transcript comes whole, so --slo can limit only e2e.")
    if isinstance(data.measured, OfCalls):
        data.measured.connect(spec, servers)
    varied = spec.vary_starts is not False
    data = caching.kept_fresh(
        data,
        f"{salt} {resuming.outcome.stretches if resuming else 0}",
        by_salt=varied and all(server.endpoint.takes_cache_salt for server in servers),
        by_opening=varied and (for_speed or not graded),
    )
    if adapt:
        data = adapt(data)
    elif resuming.workload.shuffled if resuming else _may_not_finish(spec, data.info):
        data = order.shuffled(data, data.info.about.questions, spec.samples_alike(data.info.about.task), spec.seed)
    if spec.cancel:
        data = patience.limited(data, spec.cancel, spec.seed)
    return Prepared(spec, data, graded, tokenizer, engine, servers, _most_connections(spec), launch)


def prepare_graded(spec: Spec, salt: int) -> tasks.GradedRun | None:
    """The user's agent or the task that the spec names, if any."""
    return (agents.prepare if spec.agent else tasks.prepare)(spec, salt)


def load_ungraded(spec: Spec, salt: int, tokenizer: Tokenizer | None) -> Workloads:
    return agents.replayed(spec, salt, tokenizer) or workloads.load(spec, salt, tokenizer)


def _may_not_finish(spec: Spec, workload: WorkloadInfo) -> bool:
    """Whether a graded run may end before its last question. Its score must then be of a fair sample."""
    count = spec.requests or 0
    return workload.kind == "task" and bool(spec.length_s or spec.max_cost or count % workload.about.questions)


def _most_connections(spec: LoadOptions) -> int:
    """For all workers together. Those on other hosts say later whether they can open theirs."""
    here = min(local.MOST_CONNECTIONS, local.raise_file_limit() * (spec.workers or 1))
    return max(here, spec.concurrency or 0) if spec.ray else here
