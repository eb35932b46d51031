"""What a workload hands to the runner."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infermeter.model.episode import PromptForm, Request, Sample, Workload
from infermeter.model.manifest import WorkloadInfo


@dataclass(frozen=True, eq=False)
class Workloads:
    measured: Workload
    # Generated text, so that warming up puts no measured prompt in a cache. Set if the spec asks for one.
    warmup: Workload | None
    info: WorkloadInfo
    # The forms that its prompts take, so that a route which cannot take one is refused beforehand.
    forms: Set[PromptForm] = frozenset({"text"})
    # Options whose defaults the workload decided, for the manifest.
    resolved: Mapping[str, Any] = field(default_factory=dict)
    # The workload's own arrival times from 0, as in a trace. A load in the spec replaces them.
    due_ns: NDArray[np.int64] | None = None
    # The pass over stored prompts that an episode belongs to. None: its prompt is new, or is to stay as it is.
    pass_of: Callable[[int], int | None] | None = None
    # The share of these episodes' input tokens that an earlier one had, where that depends on which were sent.
    shared_in: Callable[[range], float] | None = None
    # The first request of each episode as it was sent, where a sample does not show that.
    first_requests: Callable[[], Iterable[Sample]] | None = None
    # What an agent sent in the later turns that are early in the run, by request id.
    later_requests: Mapping[str, Request] = field(default_factory=dict)
    # The models that its rows ask for. None is the run's.
    models: Sequence[str | None] = (None,)

    def sent(self, episodes: int) -> Iterable[Sample]:
        """The first request of each episode, in order, once so many have run."""
        return self.first_requests() if self.first_requests else map(self.measured.sample, range(episodes))

    @property
    def known_models(self) -> Sequence[str | None]:
        """An agent's calls name theirs only as they are made."""
        return () if "own_models" in self.forms else self.models


def passes_of(rows: int) -> Callable[[int], int]:
    return lambda index: index // rows
