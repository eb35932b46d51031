"""Grades answers that were made elsewhere, into a run folder that has no timings."""

import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from infermeter.analysis import columns
from infermeter.errors import InfermeterError
from infermeter.model.manifest import Manifest, Outcome, ServerInfo
from infermeter.model.records import RequestRecord
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.store.shelf import Shelf
from infermeter.tasks import details, gates
from infermeter.tasks.catalog import find_task
from infermeter.tasks.changes import grading_spec
from infermeter.tasks.grader import Attempt, Grader
from infermeter.tasks.questions import Questions, load_questions
from infermeter.tasks.run import save, withheld_options
from infermeter.telemetry.system import describe_system
from infermeter.version import __version__
from infermeter.workloads.files import DataFile, Row
from infermeter.workloads.files.spellings import folded

_ANSWERED = ("ok", "success", "succeeded", "completed", "200")


def grade_outputs(outputs: str, options: Mapping[str, Any], say: Callable[[str], None]) -> RunFolder:
    """`options` name the task, and may name the model and the folder."""
    with Shelf() as texts:
        return _grade(outputs, options, say, texts)


def _grade(outputs: str, options: Mapping[str, Any], say: Callable[[str], None], texts: Shelf) -> RunFolder:
    started, run_id = datetime.now().astimezone(), secrets.token_hex(4)
    spec = grading_spec({**options, "repeats": 10_000})  # The answers will show how many there are.
    folder = RunFolder.new(spec.out, started, run_id[:4])
    folder.check_unused()
    task = find_task(spec)
    grader = Grader(task, spec, spec.ca_cert)
    reference = gates.read_reference(spec, task)
    questions = load_questions(task, spec)
    file = DataFile(outputs, columns=("sample", "text"), encoding=spec.encoding)
    records = []
    for episode, row in enumerate(file):
        records.append(record := _record(row, f"{run_id}-{episode}-0", episode, questions))
        texts[episode], record.text = record.text.encode(errors="replace"), ""
    if not records:
        raise InfermeterError(f"{outputs} holds no answers.")

    repeats = min(Counter(record.sample for record in records).values())
    if (k := max(spec.pass_at, default=1)) > repeats:
        raise InfermeterError(f"pass@{k} needs {k} answers to each question, and {outputs} has {repeats} for some.")
    spec = grading_spec({**options, "repeats": repeats if repeats > 1 else None})
    gates.check_metrics(spec, task, grader.has_passes, reference)
    attempts = msgspec.convert(records, list[Attempt], from_attributes=True)
    graded = grader.grade(attempts, questions.items, say, (texts[record.episode].decode() for record in records))
    if graded.interrupted:
        raise KeyboardInterrupt

    kept = {*options, "repeats", "seed"} - {"out"}
    manifest = Manifest(
        infermeter_version=__version__,
        run_id=run_id,
        created=started.isoformat(timespec="seconds"),
        spec={name: value for name, value in spec.stored().items() if name in kept} | withheld_options(spec),
        server=ServerInfo(url="", model=spec.model or file.name, api=""),
        workload=details.describe(task, spec, questions, reference, answers_only=True),
        system=describe_system(),
        outcome=Outcome(stopped="finished"),
    )
    folder.create(manifest)
    with folder.writing():
        whole = (
            msgspec.structs.replace(record, text="" if spec.hidden else texts[record.episode].decode())
            for record in records
        )
        batches = map(tables.from_records, tables.in_blocks(whole, lambda record: len(record.text)))
        schema = columns.with_derived(tables.SCHEMA.empty_table()).schema
        tables.write_tables(folder, map(columns.with_derived, batches), schema)
        shutil.rmtree(folder.log)
        save(folder, task, questions.items, graded, hidden=bool(spec.hidden))
    return folder


def _record(row: Row, request_id: str, episode: int, questions: Questions) -> RequestRecord:
    """A row may also have the `status` and `finish_reason` that `infermeter export` writes."""
    if (sample := row.whole("sample")) not in questions.items:
        raise row.error(
            f"there is no question {sample} in {questions.source}, whose {len(questions.items):,} questions have "
            f"places from {min(questions.items)} to {max(questions.items)}"
        )
    if not (column := row.column("text")):
        raise row.error(f"expected 'text'; the row has {row.columns()}")
    text = row.optional_text("text") or ""
    status = folded(str(row.get("status") or "ok"))
    failed = row.fields[column] is None or status not in _ANSWERED
    finish_reason = row.get("finish_reason")
    return RequestRecord(
        request_id=request_id,
        episode=episode,
        sample=sample,
        group=questions.items[sample].category,
        status="cancelled" if status == "cancelled" else "failed" if failed else "ok",
        finish_reason=None if finish_reason is None else str(finish_reason).strip().lower(),
        due_ns=0,
        text=text,
    )
