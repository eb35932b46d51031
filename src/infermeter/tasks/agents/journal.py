"""`episodes.jsonl`: what the tools did and how each episode ended, under the id of the request that led to it."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from infermeter.model.manifest import FORMAT_VERSION
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.store.lines import LineWriter, read_lines

if TYPE_CHECKING:
    from infermeter.tasks.task import TaskInfo

# "invalid" fitted no tool, "refused" is the tool's own error, and "injected" is a failure that the user asked for.
CallOutcome = Literal["ok", "cached", "invalid", "refused", "injected"]
Ending = Literal[
    "answered", "request_failed", "step_limit", "error_limit", "time_limit", "broken", "crashed", "flooded", "no_call",
    "replayed", "last_failed",
]  # fmt: skip


class Heading(msgspec.Struct, tag="heading"):
    """Opens each stretch of the run."""

    format_version: int
    task: str
    rule: str
    pass_metric: str


class Called(msgspec.Struct, kw_only=True, omit_defaults=True):
    name: str
    arguments: str
    result: str
    outcome: CallOutcome
    # From when the reply reached the tools.
    start_ns: int
    took_ns: int
    bytes_sent: int
    bytes_returned: int
    useful: bool = False
    redundant: bool = False


class ToolStep(msgspec.Struct, tag="step"):
    request_id: str
    calls: list[Called]


class End(msgspec.Struct, tag="end", omit_defaults=True):
    request_id: str
    ending: Ending
    fewest_calls: int | None = None
    # How long the episode went on after that request, if it ended in its tools.
    after_ns: int = 0
    # Of a user's own agent: its standard output, and why it failed, with its last error lines.
    answer: str = ""
    why: str = ""


class EpisodeGrade(msgspec.Struct, tag="verdict", omit_defaults=True):
    request_id: str
    # None if the task's own code failed.
    passed: bool | None
    note: str | None = None
    # Whether a user's check failed as a broken one would: it found no program, or never ended.
    may_be_broken: bool = False


class ProgramUse(msgspec.Struct, tag="programs"):
    """What the user's agents, or the harness, took of this machine in one stretch."""

    seconds: float
    cores: float
    cpu_s: float
    # That of all processes on those cores.
    busy_s: float
    server_is_here: bool
    # The most agents that ran together, and a harness's exit status.
    at_once: int | None = None
    status: int | None = None


Entry = Heading | ToolStep | End | EpisodeGrade | ProgramUse


@dataclass
class Journal:
    heading: Heading | None = None
    steps: dict[str, list[Called]] = field(default_factory=dict)
    ends: dict[str, End] = field(default_factory=dict)
    verdicts: dict[str, EpisodeGrade] = field(default_factory=dict)
    uses: list[ProgramUse] = field(default_factory=list)

    @cached_property
    def has_a_pass(self) -> bool:
        return any(verdict.passed for verdict in self.verdicts.values())

    def with_ends(self, records: pa.Table) -> pa.Table:
        """The last request of an episode is logged before the episode has ended."""
        ends = [self.ends.get(name) for name in records["request_id"].to_pylist()]
        for name in ("ending", "after_ns"):
            values = pa.array([getattr(end, name, None) for end in ends], records[name].type)
            records = tables.set_column(records, name, pc.coalesce(values, records[name]))
        return records


def path_in(folder: RunFolder) -> Path:
    return folder.path / "episodes.jsonl"


def writer(path: Path, task: "TaskInfo") -> LineWriter:
    return LineWriter(path, Heading(FORMAT_VERSION, task.name, task.rule, task.pass_metric))


def append(folder: RunFolder, task: "TaskInfo", entries: Iterable[Entry]) -> None:
    with contextlib.closing(writer(path_in(folder), task)) as lines:
        for entry in entries:
            lines.write(entry)


def read(folder: RunFolder) -> Journal:
    """Empty if the run never got so far."""
    journal = Journal()
    for _, entry in read_lines(path_in(folder), msgspec.json.Decoder(Entry)):
        if isinstance(entry, Heading):
            journal.heading = entry
        elif isinstance(entry, ToolStep):
            journal.steps[entry.request_id] = entry.calls
        elif isinstance(entry, End):
            journal.ends[entry.request_id] = entry
        elif isinstance(entry, ProgramUse):
            journal.uses.append(entry)
        else:
            journal.verdicts[entry.request_id] = entry
    return journal
