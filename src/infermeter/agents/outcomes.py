"""Reads pass or fail from a plain table, and from the result files of Inspect, lm-eval, Harbor and SWE-bench."""

import contextlib
import glob
import itertools
import json
import re
import struct
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from infermeter.agents.calls import Call, Json, conversation, text_of
from infermeter.errors import InfermeterError, reason
from infermeter.workloads.files import DataFile, Row

_WORDS = dict.fromkeys(("c", "true", "yes", "y", "pass", "passed", "correct", "success", "resolved"), 1.0) | {"p": 0.5}
_WORDS |= dict.fromkeys(("i", "n", "false", "no", "fail", "failed", "incorrect", "failure", "unresolved"), 0.0)
_SUFFIXES = (".json", ".jsonl", ".eval")
_ZSTANDARD = 93
_MOST_BYTES = 2 << 30


@dataclass
class HarnessOutcome:
    """One attempt at a task, and whatever may tell which calls were its own."""

    task: str
    # What tells attempts at the same task apart.
    attempt: str = ""
    # By name, from 0 to 1. Empty if the harness gave none.
    scores: dict[str, float] = field(default_factory=dict)
    sessions: set[str] = field(default_factory=set)
    # What users said in its calls, and what the model answered.
    prompts: set[str] = field(default_factory=set)
    replies: set[str] = field(default_factory=set)
    # From and to, in Unix seconds.
    span: tuple[float, float] | None = None
    # Whether the task's name is so unlike other text that a prompt which holds it is about that task.
    is_name_telling: bool = False
    # False for a transcript, which only adds evidence to a result.
    is_result: bool = True

    @property
    def name(self) -> str:
        return f"{self.task} ({self.attempt})" if self.attempt else self.task


def read(named: Sequence[str], since: float, encoding: str | None) -> list[HarnessOutcome]:
    """Of a folder or a pattern, only the files that were written after `since` count."""
    merged: dict[tuple[str, str], HarnessOutcome] = {}
    for outcome in itertools.chain.from_iterable(_in(name, since, encoding) for name in named):
        if (first := merged.setdefault((outcome.task, outcome.attempt), outcome)) is outcome:
            continue
        if any(first.scores.get(name, score) != score for name, score in outcome.scores.items()):
            raise InfermeterError(
                f"The outcomes have {outcome.name} twice, with different results. Name only one file."
            )
        first.scores |= outcome.scores
        first.sessions, first.prompts = first.sessions | outcome.sessions, first.prompts | outcome.prompts
        first.replies, first.is_result = first.replies | outcome.replies, first.is_result or outcome.is_result
    if not (results := [outcome for _, outcome in sorted(merged.items()) if outcome.is_result]):
        raise InfermeterError(f"{', '.join(named)} holds no outcome.")
    return results


def passes(outcomes: Sequence[HarnessOutcome], chosen: str | None) -> list[bool | None]:
    """Only a full score passes. Several scores need a choice, unless they agree."""
    names = sorted({name for outcome in outcomes for name in outcome.scores})
    if chosen and chosen not in names:
        raise InfermeterError(f"The outcomes have no score '{chosen}'. They have: {', '.join(names) or 'none'}.")
    verdicts = [
        {score >= 1 - 1e-6 for name, score in outcome.scores.items() if chosen in (None, name)} for outcome in outcomes
    ]
    if any(len(verdict) > 1 for verdict in verdicts):
        raise InfermeterError(f"The outcomes' scores disagree. Choose one with --outcome-score: {' or '.join(names)}.")
    return [verdict.pop() if verdict else None for verdict in verdicts]


def _in(name: str, since: float, encoding: str | None) -> list[HarnessOutcome]:
    path = Path(name).expanduser()
    if path.exists() and not path.is_dir():
        return _of_file(path, encoding, is_named=True)
    files = [Path(match) for match in glob.glob(str(path), recursive=True)] if not path.exists() else [path]  # noqa: PTH207
    if not files:
        raise InfermeterError(f"Cannot read {name}: there is no such file.")
    inside = (file for top in files for file in (top.rglob("*") if top.is_dir() else [top]) if file.is_file())
    fresh = [file for file in sorted(inside) if file.stat().st_mtime >= since]
    is_pattern = not any(file.is_dir() for file in files)
    wanted = [file for file in fresh if is_pattern or file.suffix in _SUFFIXES]
    if not (outcomes := [each for file in wanted for each in _of_file(file, encoding, is_named=is_pattern)]):
        raise InfermeterError(
            f"{name} has no result file of Inspect, lm-eval (it needs --log_samples), Harbor or SWE-bench that was "
            "written since the run began."
        )
    return outcomes


def _of_file(path: Path, encoding: str | None = None, *, is_named: bool) -> list[HarnessOutcome]:
    """In a folder, a file of no known kind is passed over."""
    try:
        if path.suffix == ".eval":
            return _inspect_archive(path)
        if (whole := _one_object(path)) and (outcomes := _of_object(whole, path)) is not None:
            return list(outcomes)
        if not (is_named or path.name.startswith("samples_")):
            return []
        rows = list(DataFile(str(path), columns=("session", "passed"), encoding=encoding))
        return [_lm_eval(row, path) if row.column("doc_id") and row.column("resps") else _plain(row) for row in rows]
    except (OSError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InfermeterError(f"Cannot read {path}: {reason(error).rstrip('.')}.") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InfermeterError(f"{path} is not as its harness writes it: {type(error).__name__} {error}.") from None


def _one_object(path: Path) -> Json | None:
    if path.suffix == ".json" and path.stat().st_size <= _MOST_BYTES:
        with contextlib.suppress(ValueError):  # It may be JSON Lines.
            return whole if isinstance(whole := json.loads(path.read_bytes()), dict) else None
    return None


def _of_object(whole: Json, path: Path) -> Iterable[HarnessOutcome] | None:
    if isinstance(whole.get("eval"), dict):
        return _inspect(whole, whole.get("samples") or [])
    if "trial_name" in whole:
        return [_harbor(whole, path)]
    if "n_total_trials" in whole:  # A job's own result leaves its trials out.
        trials = sorted(path.parent.glob("*/result.json"))
        return [outcome for trial in trials for outcome in _of_file(trial, is_named=False)]
    if "resolved_ids" in whole:
        tried = whole.get("submitted_ids") or [*whole["resolved_ids"], *whole["unresolved_ids"]]
        return [_swe_bench(name, resolved=name in whole["resolved_ids"]) for name in tried]
    if whole and all(isinstance(entry, dict) and "resolved" in entry for entry in whole.values()):
        return [_swe_bench(name, resolved=entry["resolved"] is True) for name, entry in whole.items()]
    if "instance_id" in whole and isinstance(whole.get("messages"), list):  # mini-swe-agent's trajectory.
        return [HarnessOutcome(str(whole["instance_id"]), prompts=_texts(whole["messages"], "user"), is_result=False)]
    return None


def _score(value: Any) -> float | None:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = _WORDS[word] if (word := value.strip().lower()) in _WORDS else float(value)
    return float(value) if isinstance(value, int | float) and 0 <= value <= 1 else None


def _scores(named: Iterable[tuple[str, Any]]) -> dict[str, float]:
    return {name: score for name, value in named if (score := _score(value)) is not None}


def _texts(messages: Iterable[Json], role: str, attached: Mapping[str, str] = {}) -> set[str]:
    def resolved(content: Any) -> Any:
        if isinstance(content, list):
            return [resolved(part.get("text")) for part in content if isinstance(part, dict)]
        return attached.get(content.removeprefix("attachment://"), content) if isinstance(content, str) else None

    return {
        text_of(resolved(message.get("content"))).strip() for message in messages if message.get("role") == role
    } - {""}


def _span(start: str | None, end: str | None) -> tuple[float, float] | None:
    return (
        (datetime.fromisoformat(start).timestamp(), datetime.fromisoformat(end).timestamp()) if start and end else None
    )


def _plain(row: Row) -> HarnessOutcome:
    session = row.text("session", "session_id").strip()
    score = _score(value := row.get("passed") if row.column("passed") else row.value("passed"))
    if value is not None and score not in (0, 1):
        raise row.error(f"'passed' must be true or false, not {str(value)[:40]!r}")
    task = row.get("task")
    named = (session, "") if task is None else (str(task), session)
    return HarnessOutcome(*named, scores={} if score is None else {"passed": score}, sessions={session})


def _inspect_archive(path: Path) -> list[HarnessOutcome]:
    """Python's own reader of ZIP files lacks Zstandard before 3.14."""

    def member(info: zipfile.ZipInfo) -> Any:
        if info.file_size > _MOST_BYTES:
            raise ValueError(f"{info.filename} is over {_MOST_BYTES >> 30} GiB")
        if info.compress_type != _ZSTANDARD:
            return json.loads(archive.read(info))
        with path.open("rb") as file:
            file.seek(info.header_offset + 26)
            file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            packed = pa.BufferReader(file.read(info.compress_size))
        return json.loads(pa.CompressedInputStream(packed, "zstd").read(info.file_size))

    with zipfile.ZipFile(path) as archive:
        members = {info.filename: info for info in archive.infolist()}
        header = member(members.get("header.json") or members["_journal/start.json"])
        return list(_inspect(header, (member(info) for name, info in members.items() if name.startswith("samples/"))))


def _inspect(header: Json, samples: Iterable[Json]) -> Iterator[HarnessOutcome]:
    for sample in samples:
        values = ((name, score.get("value")) for name, score in (sample.get("scores") or {}).items())
        flat = (
            ((f"{name}.{key}", inner) for key, inner in value.items()) if isinstance(value, dict) else [(name, value)]
            for name, value in values
        )
        events = [event for event in sample.get("events") or () if event.get("event") == "model"]
        pooled = (sample.get("events_data") or {}).get("messages") or []
        inputs = [message for event in events for message in event.get("input") or ()]
        replies = [choice["message"] for event in events for choice in (event.get("output") or {}).get("choices") or ()]
        messages = [*(sample.get("messages") or ()), *pooled, *inputs, *replies]
        attached = sample.get("attachments") or {}
        yield HarnessOutcome(
            f"{header['eval']['task']}/{sample['id']}",
            f"epoch {sample.get('epoch', 1)}",
            _scores(itertools.chain.from_iterable(flat)),
            {str(sample["id"]), str(sample.get("uuid"))},
            _texts(messages, "user", attached),
            _texts(messages, "assistant", attached),
            _span(sample.get("started_at"), sample.get("completed_at")),
        )


def _lm_eval(row: Row, path: Path) -> HarnessOutcome:
    """It has a line for each document and filter, and names the task only in the file's name."""
    task, fields, prompts = re.sub(r"^samples_|_\d{4}-\d\d-\d\dT.*", "", path.stem), row.fields, set[str]()
    for arguments in fields["arguments"].values():
        asked, more = arguments["arg_0"], arguments.get("arg_1")
        if isinstance(asked, list):  # Chat messages, as JSON.
            said = conversation(
                Call("chat", {"messages": json.loads(asked[0]) if isinstance(asked[0], str) else asked})
            )
            prompts.update([message.text.strip() for message in said if message.role == "user"][-1:])
        else:
            prompts.add(f"{asked}{more if isinstance(more, str) else ''}".strip())
    suffix = "" if fields.get("filter", "none") == "none" else f",{fields['filter']}"
    scores = _scores((name + suffix, fields.get(name)) for name in fields["metrics"])
    replies = {text.strip() for each in fields["resps"] for text in each if isinstance(text, str)}
    return HarnessOutcome(f"{task}/{fields['doc_id']}", "", scores, prompts=prompts, replies=replies)


def _harbor(trial: Json, path: Path) -> HarnessOutcome:
    """A trial that broke has no reward, and Harbor counts it as 0."""
    rewards = (trial.get("verifier_result") or {}).get("rewards") or {}
    times, steps = trial.get("agent_execution") or {}, path.parent / "agent" / "trajectory.json"
    trajectory = (_one_object(steps) if steps.is_file() else None) or {}
    said = [{"role": step.get("source"), "content": step.get("message")} for step in trajectory.get("steps") or ()]
    return HarnessOutcome(
        str(trial["task_name"]),
        str(trial["trial_name"]),
        _scores(rewards.items()) or ({"reward": 0.0} if trial.get("exception_info") else {}),
        {str(name) for name in (trial["trial_name"], trial.get("id"), trajectory.get("session_id")) if name},
        _texts(said, "user"),
        _texts(said, "agent"),
        _span(times.get("started_at"), times.get("finished_at")),
    )


def _swe_bench(name: str, *, resolved: bool) -> HarnessOutcome:
    return HarnessOutcome(name, scores={"resolved": float(resolved)}, sessions={name}, is_name_telling=True)
