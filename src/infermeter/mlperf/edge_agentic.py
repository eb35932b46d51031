"""`infermeter mlperf` for edge-agentic, whose accuracy gate is a graded task and has no LoadGen."""

import dataclasses

from infermeter import runner
from infermeter.errors import InfermeterError
from infermeter.mlperf import benchmarks
from infermeter.mlperf.job import JobOptions
from infermeter.mlperf.listing import ListedBenchmark
from infermeter.render.progress import Progress
from infermeter.runner.results import Results
from infermeter.spec import Spec, flag
from infermeter.spec.groups.load import LoadOptions
from infermeter.tasks.agents.bfcl import edge

NAME, ROUND = edge.NAME, edge.ROUND
ROW = (NAME, edge.ROUND, f"{edge.SAMPLES:,}", "SingleStream (the accuracy gate only)")
_QUICK_SAMPLES = 20
_SEED = 42
_NOT_TAKEN = ("loadgen", "allow_pickle", "livecodebench", "speculation", "published")


def is_meant(name: str) -> bool:
    return name.lower().replace("_", "-") in (NAME, "qwen3.6-27b")


def check_round(written: str | None) -> None:
    if written and benchmarks.parse_round(written) != ROUND:
        raise InfermeterError(f"{NAME} is only in round {ROUND}.")


def as_json() -> ListedBenchmark:
    return ListedBenchmark(
        name=NAME,
        round=ROUND,
        rounds=[ROUND],
        model=edge.MODEL,
        data="BFCL v4, single turn",
        samples=edge.SAMPLES,
        scenarios={"SingleStream": {}},
        reference=edge.REFERENCE,
        gates={"97": edge.GATES},
    )


def lines() -> list[tuple[str, str]]:
    return [
        ("Benchmark", f"{NAME} ({edge.ROUND}), its accuracy gate"),
        ("Model", edge.MODEL),
        ("Data", f"{edge.SAMPLES} samples of BFCL v4, single turn"),
        ("Decoding", f"temperature 0, seed {_SEED}, at most {edge.MAX_TOKENS:,} tokens, one request at a time"),
        ("97% gate", ", ".join(f"{name} {least}" for name, least in edge.GATES.items())),
    ]


def run(job: JobOptions, spec: Spec, progress: Progress) -> Results:
    _refuse_what_it_lacks(job, spec)
    # Only OpenAI's chat route has these two.
    ruled = {"seed": _SEED, "tool_choice": "auto"} if spec.api in (None, "chat", "azure") else {}
    subset, body = job.samples or (_QUICK_SAMPLES if job.quick else None), ruled | dict(spec.extra_body or {})
    spec = dataclasses.replace(spec, task=NAME, dataset=next(iter(job.datasets), None), subset=subset, extra_body=body)
    return runner.execute(spec, progress)


def _refuse_what_it_lacks(job: JobOptions, load: LoadOptions) -> None:
    given = [name for name in _NOT_TAKEN if getattr(job, name)] + [n for n in ("rate", "duration") if getattr(load, n)]
    if given:
        raise InfermeterError(f"{flag(given[0])} does not apply to {NAME}.")
    check_round(job.round)
    if job.mode is not None and job.mode.lower() != "accuracy":
        raise InfermeterError(
            f"Of {NAME}, only the accuracy gate is here. Replay its conversations with: infermeter run --dataset FILE"
        )
    if job.scenario is not None and job.scenario.lower() != "singlestream":
        raise InfermeterError(f"{NAME} has one scenario, SingleStream.")
    if len(job.datasets) > 1:
        raise InfermeterError(f"{NAME} takes one --dataset: the folder of BFCL's files.")
