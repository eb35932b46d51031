"""Gives a recording its grades, from a harness's outcomes. It can be done again, with other files."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from infermeter.agents import outcomes as outcome_files
from infermeter.agents.call_log import LoggedCalls
from infermeter.agents.calls import conversation
from infermeter.agents.matching import EpisodeEvidence, during, match
from infermeter.agents.outcomes import HarnessOutcome
from infermeter.errors import InfermeterError
from infermeter.model.manifest import Details, Manifest, Unmatched
from infermeter.model.records import RequestRecord
from infermeter.spec.options import parse_each
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import journal, rescoring
from infermeter.tasks.details import KIND, TaskDetails
from infermeter.tasks.scores import write_questions
from infermeter.tasks.task import Item, TaskInfo

TASK = "harness"
HARNESS = TaskInfo(name=TASK, rule="harness-1", pass_metric="success_rate")
_MOST_TRIALS = 2
_MOST_NAMED, _KEPT_CHARACTERS = 5, 3000


def join(
    folder: RunFolder, manifest: Manifest, files: Sequence[str], score: str | None, changes: Mapping[str, Any]
) -> None:
    """`changes` are of the gates, or give the files' encoding. Whatever is refused, nothing has been written."""
    if manifest.workload.driven_by != "harness":
        raise InfermeterError("--outcomes is for a run that infermeter record made.")
    of_gates = {name: value for name, value in changes.items() if name != "encoding"}
    changed = rescoring.changed_gates(manifest, HARNESS, of_gates)
    encoding = parse_each(changes).get("encoding")
    outcomes = outcome_files.read(files, datetime.fromisoformat(manifest.created).timestamp(), encoding)
    passes, calls = outcome_files.passes(outcomes, score), LoggedCalls(folder)
    episodes = _as_recorded(folder, calls)
    evidence = [_evidence(episode, calls, manifest.outcome.zero_unix_ns) for episode in episodes]
    matched = match(evidence, outcomes, passes)
    if not any(index is not None for index in matched):
        raise InfermeterError(
            f"None of the {len(outcomes):,} outcomes, such as {outcomes[0].name[:80]}, matches a recorded episode, "
            f"such as {_name_of(evidence[0]) if evidence else 'none'}. They are joined by the X-Session-ID header, by "
            "a prompt that was sent as text, or by times that overlap no other task's."
        )
    # Inspect tries a model out with a call that it does not log. It is a part of the task that it held up.
    lone = [number for number, index in enumerate(matched) if index is None]
    is_tidy = len(set(matched) - {None}) == len(outcomes) and len(lone) <= _MOST_TRIALS
    trials = [number for number in lone if is_tidy and len(episodes[number]) == 1 and not evidence[number].session]
    for number in trials:
        matched[number] = during(evidence[number], outcomes)
    merged = defaultdict[tuple[int | None, int], list[RequestRecord]](list)
    for number, (records, position) in enumerate(zip(episodes, matched, strict=True)):
        merged[position, number if position is None else 0] += records
    tasks = {name: number for number, name in enumerate(dict.fromkeys(outcome.task for outcome in outcomes))}
    groups = [(index, sorted(records, key=lambda record: record.due_ns)) for (index, _), records in merged.items()]
    samples = [len(tasks) + n if index is None else tasks[outcomes[index].task] for n, (index, _) in enumerate(groups)]
    _renumber(folder, [records for _, records in groups], samples, calls)
    journal.append(folder, HARNESS, (_grade(records[-1], index, outcomes, passes) for index, records in groups))
    if not manifest.workload.private:
        openings = (_prompts(records[0], calls)[-1:] for _, records in groups)
        items = (Item(question="".join(opening)[:_KEPT_CHARACTERS], expected="") for opening in openings)
        write_questions(folder, dict(zip(samples, items, strict=True)))
    lost = [outcome.name[:80] for index, outcome in enumerate(outcomes) if (index, 0) not in merged]
    strays = [_name_of(evidence[number]) for number in lone if matched[number] is None]
    unmatched = Unmatched(
        len(lost), lost[:_MOST_NAMED], len(strays), strays[:_MOST_NAMED], len(outcomes), passes.count(True)
    )
    unmatched.extra_calls = [_name_of(evidence[number]) for number in trials if matched[number] is not None]
    manifest.workload.kind, manifest.workload.rows = KIND, len(groups)
    manifest.workload.note(Details(unmatched=unmatched))
    rescoring.save(folder, manifest, _details(files, list(tasks), hidden=manifest.workload.about.hidden), changed)


def _grade(
    last: RequestRecord, index: int | None, outcomes: Sequence[HarnessOutcome], passes: Sequence[bool | None]
) -> journal.EpisodeGrade:
    if index is None:
        return journal.EpisodeGrade(last.request_id, None, "no outcome matches it")
    passed = passes[index]
    note = f"the harness {'gave no score for' if passed is None else 'failed'} {outcomes[index].name[:200]}"
    return journal.EpisodeGrade(last.request_id, passed, None if passed else note)


def _as_recorded(folder: RunFolder, calls: LoggedCalls) -> list[list[RequestRecord]]:
    """Each episode's requests, before any join merged them."""
    records = list(tables.read_records(folder.requests, ["status", "ended_ns", "text"]))
    if not all(record.request_id in calls.entries for record in records):
        raise InfermeterError(f"{calls.path} lacks some of the run's calls, so outcomes cannot be joined.")
    records.sort(key=lambda record: ((logged := calls.entries[record.request_id]).episode, logged.turn))
    together = itertools.groupby(records, lambda record: calls.entries[record.request_id].episode)
    return [list(episode) for _, episode in together]


def _prompts(record: RequestRecord, calls: LoggedCalls) -> list[str]:
    if not (call := calls.call(record.request_id)):
        return []
    prompts = [message.text.strip() for message in conversation(call) if message.role == "user"]
    # Several plain prompts in one call are as many tasks.
    return [] if call.api == "completions" and len(prompts) > 1 else prompts


def _evidence(records: Sequence[RequestRecord], calls: LoggedCalls, zero_ns: int | None) -> EpisodeEvidence:
    # A call that the harness gave up on may have ended after its task.
    end_ns = max((record.ended_ns if record.status == "ok" else None) or record.due_ns for record in records)
    return EpisodeEvidence(
        calls.entries[records[0].request_id].session,
        _prompts(records[0], calls),
        {record.text.strip() for record in records if record.status == "ok"} - {""},
        None if zero_ns is None else ((zero_ns + records[0].due_ns) / 1e9, (zero_ns + end_ns) / 1e9),
    )


def _name_of(episode: EpisodeEvidence) -> str:
    if episode.session:
        return f"session {episode.session[:80]}"
    return f"'{' '.join(episode.prompts[-1].split())[:60]}'" if episode.prompts else "one with no single text prompt"


def _renumber(
    folder: RunFolder, groups: Sequence[list[RequestRecord]], samples: Sequence[int], calls: LoggedCalls
) -> None:
    numbers: dict[str, tuple[int, int, int, int | None]] = {}
    for episode, (records, sample) in enumerate(zip(groups, samples, strict=True)):
        entries = [calls.entries[record.request_id] for record in records]
        turns: dict[tuple[int, int | None], int] = {
            (logged.episode, logged.turn): turn for turn, logged in enumerate(entries)
        }
        for turn, entry in enumerate(entries):
            numbers[entry.request_id] = episode, sample, turn, turns.get((entry.episode, entry.follows))
    tables.revise(folder.requests, ("episode", "sample", "turn", "follows"), numbers)


def _details(files: Sequence[str], tasks: list[str], *, hidden: bool) -> TaskDetails:
    return TaskDetails(
        task=TASK,
        source=", ".join(Path(name).name for name in files),
        questions=len(tasks),
        available=len(tasks),
        questions_sha256=hashlib.sha256(msgspec.json.encode(tasks)).hexdigest(),
        hidden=hidden,
        named_set=False,
    )
