"""Workloads with a right answer."""

from collections.abc import Callable
from typing import Protocol

from infermeter.load.client import Recorder
from infermeter.model.manifest import Manifest
from infermeter.spec.groups.agent import is_agent_task
from infermeter.spec.parts import GradedOptions
from infermeter.store.folder import RunFolder
from infermeter.workloads.base import Workloads


class GradedRun(Protocol):
    @property
    def workloads(self) -> Workloads: ...

    def recorder(self, log: Recorder) -> Recorder:
        """What the timing loop writes its records to: the log, or a filter before it."""

    def grade(self, folder: RunFolder, manifest: Manifest, say: Callable[[str], None]) -> None:
        """Writes `scores.parquet` after the load. Unless the test is hidden, the tables are there by then."""


def prepare(spec: GradedOptions, salt: int) -> GradedRun | None:
    """The task that the spec names, if any, loaded and checked before any load is sent."""
    if not spec.graded:
        return None
    if is_agent_task(spec.task):
        from infermeter.tasks.agents.run import AgentRun

        return AgentRun(spec, salt)
    from infermeter.tasks.run import TaskRun

    return TaskRun(spec, salt)
