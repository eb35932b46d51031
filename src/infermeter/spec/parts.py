"""The groups of options that each part is given, where it needs more than one. It can read no others."""

from dataclasses import dataclass, replace
from typing import Self

from infermeter.spec.groups.agent import AgentOptions
from infermeter.spec.groups.cost import CostOptions
from infermeter.spec.groups.energy import EnergyOptions
from infermeter.spec.groups.engine import USUAL_CONTEXT, EngineOptions
from infermeter.spec.groups.limits import LimitOptions
from infermeter.spec.groups.load import LoadOptions
from infermeter.spec.groups.observe import ObserveOptions
from infermeter.spec.groups.output import OutputOptions
from infermeter.spec.groups.server import ServerOptions
from infermeter.spec.groups.suite import SuiteOptions
from infermeter.spec.groups.task import TaskOptions
from infermeter.spec.groups.tracking import TrackingOptions
from infermeter.spec.groups.workload import WorkloadOptions


@dataclass(frozen=True, init=False, repr=False, eq=False)
class ClientOptions(ServerOptions, WorkloadOptions):
    """For `wire/`: the server, and the fields of its requests."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class TrafficOptions(ClientOptions, LoadOptions):
    """For `workloads/`, which reads only as much of a file as the load will send."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class QuestionOptions(WorkloadOptions, TaskOptions, SuiteOptions, AgentOptions):
    """For a task, to make its questions. They are the same on any server and under any load."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class GradedOptions(TrafficOptions, QuestionOptions, EngineOptions):
    """For the run of a task or of an agent, which turns questions into traffic."""

    @property
    def is_greedy(self) -> bool:
        """Whether graded requests get our temperature 0. Repeats would be alike, and reasoning models refuse it."""
        return self.temperature is None and (self.repeats or 1) == 1 and not self.reasoning_effort

    def fitted(self) -> Self:
        """With only those of the usual contexts that the embedded engine has room for."""
        if self.lengths or not self.engine:
            return self
        usual, room = self.context_lengths, self.context or USUAL_CONTEXT
        return replace(self, lengths=tuple(length for length in usual if length <= room) or usual[:1])


@dataclass(frozen=True, init=False, repr=False, eq=False)
class TariffOptions(ServerOptions, CostOptions, LimitOptions):
    """For `cost/`: a price depends on the provider, and a limit on dollars cannot do without one."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class ScrapeOptions(ServerOptions, ObserveOptions):
    """For `telemetry/`, which reaches the metrics as the load reaches the server."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class RunOptions(GradedOptions, TariffOptions, ScrapeOptions, EnergyOptions, TrackingOptions, OutputOptions):
    """All of them."""
