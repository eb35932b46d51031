"""When requests are made."""

from dataclasses import dataclass

from infermeter.spec import values
from infermeter.spec.option import Options, Role, option
from infermeter.spec.shapes import HangUps, Stages


@dataclass(frozen=True, init=False, repr=False, eq=False)
class LoadOptions(Options):
    rate: float | None = option(
        values.rate,
        "R",
        "Start R requests a second, whether or not earlier ones have finished.",
        aliases=("request_rate", "target_qps"),
        roles=[Role.LOAD, Role.SWEPT],
    )
    arrivals: str | None = option(
        values.one_of("poisson", "constant", "gamma"),
        "poisson|constant|gamma",
        "How a rate spaces the requests. Default: poisson.",
    )
    burstiness: float | None = option(
        values.positive,
        "SHAPE",
        "Shape of gamma arrivals: 1 is Poisson, lower is burstier. Default: 0.5.",
        roles=[Role.SWEPT],
    )
    concurrency: int | None = option(
        values.whole(1),
        "N",
        "Keep N requests in flight; with a rate, at most N. The default load is one at a time.",
        aliases=("max_concurrency",),
        roles=[Role.LOAD, Role.SWEPT],
    )
    stages: Stages | None = option(
        Stages.parse,
        "LOAD:TIME,...",
        "Steps, ramps and spikes of a rate, as in 2/s:60s,2-20/s:5m,50/s:10s, or of users: 1-32users:5m.",
        store=str,
        roles=[Role.LOAD],
    )
    cancel: HangUps | None = option(
        HangUps.parse,
        "SHARE:TIME",
        "That share of users hangs up on a reply after TIME: 10%:2s, or 10%:1s-5s.",
        store=str,
    )
    offline: bool = option(
        values.boolean,
        None,
        "Make every request due at the start: 256 of them, unless --requests or a data set says otherwise.",
        False,
        roles=[Role.LOAD],
    )
    requests: int | None = option(
        values.whole(1),
        "N",
        "Stop after N requests, conversations or tasks. Default with a data set: one pass.",
        aliases=("num_prompts", "num_requests", "request_count"),
    )
    duration: float | None = option(
        values.seconds,
        "TIME",
        "Stop starting requests after TIME. Default for generated text: 30s. The default load also stops at "
        "1,000 requests.",
        aliases=("benchmark_duration",),
    )
    drain: float | None = option(
        values.seconds_or_zero,
        "TIME",
        "After --duration, wait at most TIME for replies. Default: until they finish; 0 with --offline.",
    )
    warmup: int = option(
        values.whole(0),
        "N",
        "First send N generated requests at the same load. They count in no figure.",
        0,
        aliases=("num_warmups", "warmup_request_count"),
    )
    timeout: float = option(
        values.seconds, "TIME", "Fail a request that takes longer. Default: 600s.", 600.0, roles=[Role.AGAIN]
    )
    workers: int | None = option(
        values.whole(1),
        "N",
        "Split the load between N processes. Default: as many as it needs and the cores allow.",
        roles=[Role.AGAIN],
    )
    ray: str | None = option(
        values.text, "ADDRESS", "Run the workers on this Ray cluster: HOST:PORT, or auto.", roles=[Role.AGAIN]
    )
    clock: str = option(
        values.one_of("auto", "read"),
        "auto|read",
        "auto uses kernel receive stamps where they exist; read stamps bytes when they are read. Default: auto.",
        "auto",
    )

    @property
    def has_rate(self) -> bool:
        return bool(self.rate or (self.stages and self.stages.are_rates))

    @property
    def has_load(self) -> bool:
        """If not, a trace keeps its own times."""
        return bool(self.rate or self.concurrency or self.offline or self.stages)

    @property
    def has_one_user(self) -> bool:
        return not (self.rate or self.stages or self.offline) and (self.concurrency or 1) == 1

    @property
    def length_s(self) -> float | None:
        """After this nothing more is due."""
        return min(filter(None, [self.duration, self.stages[-1].to_s if self.stages else None]), default=None)
