"""Public traces of coding agents, which hold sessions: Weka's, agentperf-local's and MLPerf's."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from infermeter.agents import copies, replay, weka
from infermeter.agents.calls import Call, Json
from infermeter.agents.sessions import RecordedSession, ReplayStep, Wait, capped_pause
from infermeter.errors import InfermeterError
from infermeter.spec.groups.workload import OF_TRACE, WorkloadOptions
from infermeter.spec.option import flag
from infermeter.spec.parts import TrafficOptions
from infermeter.tokenizer import Tokenizer
from infermeter.workloads import agent_replay, dataset, trace_formats
from infermeter.workloads.base import Workloads
from infermeter.workloads.files import DataFile, Row
from infermeter.workloads.files.data_file import sha256_of

Format = Literal["weka", "agentperf", "agentperf manifest", "mlperf"]
_COLUMNS = (*trace_formats.COLUMNS, *agent_replay.COLUMNS, "block_size", "tasks", "target_output_tokens")


def format_of(spec: WorkloadOptions) -> Format | None:
    """Nothing for a trace of single requests. A pipe can be read only once, so it is taken for such a one."""
    if Path(str(spec.trace)).expanduser().is_fifo() or not (first := next(iter(_files(spec)[0]), None)):
        return None
    if first.column("requests") and first.column("block_size"):
        return "weka"
    if first.column("messages") and first.column("target_output_tokens", "recorded_completion_tokens"):
        return "agentperf"
    if isinstance(tasks := first.get("tasks"), list) and tasks and isinstance(tasks[0], dict) and "trace" in tasks[0]:
        return "agentperf manifest"
    return "mlperf" if agent_replay.is_replay(first) else None


def load(spec: TrafficOptions, salt: int, tokenizer: Tokenizer | None) -> Workloads:
    kind, files = format_of(spec), _files(spec)
    taken = {"trace"} if kind == "mlperf" else {"trace", "trace_speed"}
    refused = [name for name in (*OF_TRACE, "token_ids") if name not in taken]
    if name := next((option for option in refused if getattr(spec, option)), None):
        raise InfermeterError(f"{flag(name)} does not apply to {spec.trace}, which holds an agent's sessions.")
    if kind == "mlperf":
        as_data = replace(spec, dataset=spec.trace, trace=None)
        return dataset.load(as_data, salt, dataset.episodes_needed(spec), one_pass=not spec.length_s)
    if spec.output_tokens:
        raise InfermeterError(f"--output-tokens does not apply to {spec.trace}, whose replies keep their lengths.")
    if kind == "agentperf manifest":
        folder, tasks = Path(str(spec.trace)).expanduser(), next(iter(files[0])).items("tasks")
        folder = folder if folder.is_dir() else folder.parent
        files = [_file(str(folder / str(Row(str(spec.trace), task).value("trace"))), spec) for task in tasks]
    rows = itertools.chain.from_iterable(files)
    if kind == "weka":
        sessions = list(itertools.islice(weka.read(rows, spec.seed, salt, tokenizer), dataset.episodes_needed(spec)))
    else:
        sessions = _agentperf(rows)
    if not sessions:
        raise InfermeterError(f"{spec.trace} has no answered requests to replay.")
    return replay.workloads(
        spec, salt, sessions, Path(str(spec.trace)).name, sha256_of([file.sha256() for file in files])
    )


def _file(name: str, spec: WorkloadOptions) -> DataFile:
    return DataFile(name, columns=_COLUMNS, encoding=spec.encoding)


def _files(spec: WorkloadOptions) -> list[DataFile]:
    """A folder holds a manifest, or a file for each session."""
    path = Path(str(spec.trace)).expanduser()
    inside = sorted(path.glob("*manifest*.json")) or sorted(path.glob("*.json*")) if path.is_dir() else []
    return [_file(name, spec) for name in [*map(str, inside)] or [str(spec.trace)]]


def _agentperf(rows: Iterable[Row]) -> list[RecordedSession]:
    """A line is a whole request, and the pause after it."""
    recorded, known = [], dict[bytes, Json]()
    for _, together in itertools.groupby(rows, lambda row: (row.get("task_id"), row.get("conversation_id"))):
        steps, calls, pause_s = list[ReplayStep](), list[Call](), 0.0
        for row in together:
            follows = len(steps) - 1 if steps else None
            name = "target_output_tokens" if row.get("target_output_tokens") else "recorded_completion_tokens"
            wait = Wait(() if follows is None else (follows,), pause_s)
            steps.append(ReplayStep(wait, follows, max(1, row.whole(name))))
            tools = {"tools": list(_shared(row, "tools", known))} if row.get("tools") else {}
            calls.append(Call("chat", {"messages": list(_shared(row, "messages", known)), **tools}))
            delay = "simulated_tool_delay_ms_after"
            pause_s = capped_pause(row.number(delay) / 1e3) if row.get(delay) is not None else 0
        recorded.append(copies.SessionCalls(steps, calls, pause_s))
    return copies.apart(recorded)


def _shared(row: Row, column: str, known: dict[bytes, Json]) -> Iterator[Json]:
    """Every line repeats the history, which is held once."""
    for item in row.items(column):
        if not isinstance(item, dict):
            raise row.error(f"'{column}' must be a list of objects")
        yield known.setdefault(row.encoded(item), item)
