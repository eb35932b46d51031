"""Reads the episodes of `record` or `--agent`, to replay them."""

import hashlib
from collections.abc import Sequence

import msgspec

from infermeter.agents import copies, replay
from infermeter.agents.call_log import LoggedCalls
from infermeter.agents.calls import Call, Json, conversation
from infermeter.agents.sessions import ReplayStep, Timed, capped_pause, waits
from infermeter.errors import InfermeterError
from infermeter.model.manifest import Details
from infermeter.model.records import RequestRecord, read_calls
from infermeter.spec.parts import TrafficOptions
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents.episodes import requests_by_episode
from infermeter.workloads.base import Workloads

_FIELDS = (
    "follows", "group", "status", "ended_ns", "before_ns", "after_ns", "ending", "output_tokens", "output_bytes",
    "text", "tool_calls",
)  # fmt: skip
_BYTES_IN_A_TOKEN = 4


def load(spec: TrafficOptions, salt: int) -> Workloads:
    folder = RunFolder(str(spec.replay))
    workload = (manifest := folder.read_manifest()).workload
    if not workload.driven_by:
        raise InfermeterError(f"{folder.path} holds no prompts. Only runs of infermeter record and of --agent do.")
    if workload.private:
        raise InfermeterError(f"{folder.path} is of a hidden or private test, so its prompts were not stored.")
    if not folder.requests.exists():
        raise InfermeterError(f"{folder.path} has no table of requests yet. Run: infermeter report {folder.path}")
    calls, recorded, guessed = LoggedCalls(folder), list[copies.SessionCalls](), 0
    for episode in requests_by_episode(folder, _FIELDS):
        # An episode that was cut off would pass for a short one.
        if episode[-1].ending and any(record.status == "ok" for record in episode):
            made = _calls(episode, calls)
            recorded.append(copies.SessionCalls(_steps(episode, made), made, _tail_s(episode), episode[0].group))
            guessed += sum(record.status == "ok" and record.output_tokens is None for record in episode)
    if not recorded:
        raise InfermeterError(f"{folder.path} has no episode that came to its end with a call that was answered.")
    steps = [session.steps for session in recorded]
    digest = hashlib.sha256(msgspec.json.encode([manifest.run_id, steps], enc_hook=tuple))
    data = replay.workloads(spec, salt, copies.apart(recorded), folder.path.resolve().name, digest.hexdigest())
    data.info.note(Details(guessed_share=guessed / sum(map(len, steps))))
    return data


def _tail_s(records: Sequence[RequestRecord]) -> float:
    tail_ns = (records[-1].ended_ns or 0) + records[-1].after_ns - max(record.ended_ns or 0 for record in records)
    return capped_pause(tail_ns / 1e9)


def _steps(records: Sequence[RequestRecord], calls: Sequence[Call]) -> list[ReplayStep]:
    """A retry waits for the attempt that failed, whose time is left out."""

    def repeats(index: int, other: int) -> bool:
        reply, said = records[other].text.strip(), conversation(calls[index])
        return bool(reply) and any(reply in message.text for message in said[-1:])

    zero_ns, index_of = records[0].due_ns - records[0].before_ns, {record.turn: n for n, record in enumerate(records)}
    timed = [
        Timed(
            (record.due_ns - zero_ns) / 1e9,
            ((record.ended_ns or record.due_ns) - zero_ns) / 1e9,
            None if record.follows is None else index_of.get(record.follows),
        )
        for record in records
    ]
    return [
        ReplayStep(wait, call.follows, _length(record))
        for wait, call, record in zip(waits(timed, repeats), timed, records, strict=True)
    ]


def _length(record: RequestRecord) -> int | None:
    """A reply that its agent hung up on is sent for as much as had come."""
    if record.status != "ok" and not (record.status == "cancelled" and record.output_bytes):
        return None
    return max(1, record.output_tokens or (record.output_bytes or 0) // _BYTES_IN_A_TOKEN)


def _calls(records: Sequence[RequestRecord], logged: LoggedCalls) -> list[Call]:
    by_turn: dict[int | None, tuple[Call, RequestRecord]] = {}
    for record in records:
        if not (call := logged.call(record.request_id)):
            raise InfermeterError(f"{logged.path} is missing or damaged: it lacks the call {record.request_id}.")
        if call.body.get("previous_response_id"):  # Another server never gave that response.
            before = by_turn.get(record.follows)
            history = [*_items(before[0].body), *_said(before[1])] if before else []
            body = {name: value for name, value in call.body.items() if name != "previous_response_id"}
            call = call.with_body(body | {"input": [*history, *_items(body)]})
        by_turn[record.turn] = call, record
    return [call for call, _ in by_turn.values()]


def _items(body: Json) -> list[Json]:
    given = body.get("input") or []
    return given if isinstance(given, list) else [{"role": "user", "content": given}]


def _said(record: RequestRecord) -> list[Json]:
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in read_calls(record.tool_calls)
    ]
    return [{"role": "assistant", "content": record.text}] * bool(record.text) + calls
