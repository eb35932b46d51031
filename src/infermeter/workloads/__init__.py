"""What is asked: generated text, a data set, a trace, or a mix."""

from functools import partial

from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.parts import TrafficOptions
from infermeter.tokenizer import Tokenizer
from infermeter.workloads import generated
from infermeter.workloads.base import Workloads
from infermeter.workloads.generated import warmup_like

__all__ = ["load", "wants_tokenizer", "warmup_like"]


def wants_tokenizer(spec: WorkloadOptions) -> bool:
    """Whether `load` should wait for the engine, which brings one."""
    return any("dataset" not in part.options for part in spec.mix) if spec.mix else not spec.dataset


def load(spec: TrafficOptions, salt: int, tokenizer: Tokenizer | None) -> Workloads:
    """Only the kind that is asked for is imported."""
    if spec.batched:
        from infermeter.workloads import batches

        return batches.load(spec, salt, tokenizer)
    if spec.mix:
        from infermeter.workloads import mix

        return mix.load(spec, salt, partial(_part, tokenizer=tokenizer))
    if spec.trace:
        from infermeter.workloads import trace

        return trace.load(spec, salt, tokenizer)
    if spec.dataset:
        from infermeter.workloads import dataset

        return dataset.load(spec, salt, dataset.episodes_needed(spec), one_pass=not spec.length_s)
    return generated.load(spec, salt, tokenizer)


def _part(spec: TrafficOptions, salt: int, needed: int | None, tokenizer: Tokenizer | None) -> Workloads:
    from infermeter.workloads import dataset

    return dataset.load(spec, salt, needed, one_pass=False) if spec.dataset else generated.load(spec, salt, tokenizer)
