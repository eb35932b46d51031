"""A user's own task: a file of prompts and right answers, and a grader chosen by name."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from infermeter import extensions
from infermeter.errors import InfermeterError, reason
from infermeter.model.episode import Request, as_messages
from infermeter.redaction import REDACTED
from infermeter.spec.groups.task import CUSTOM_TASK, TaskOptions
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.parts import GradedOptions
from infermeter.tasks import multiple_choice, number_keys, row_choices
from infermeter.tasks.grading.choices import lettered
from infermeter.tasks.named_graders import GRADERS, ask_judge, best_grade, right_answers
from infermeter.tasks.task import NO_SERVER, GradedTask, Item, RowKey
from infermeter.tasks.user_code import versioned
from infermeter.tasks.user_function import UserFunction
from infermeter.workloads.files import Row
from infermeter.workloads.files.spellings import Spellings
from infermeter.workloads.media import unwoven
from infermeter.workloads.media_reader import media_columns
from infermeter.workloads.messages import read_message
from infermeter.workloads.prompts import PromptReader, expected_columns
from infermeter.workloads.row_fields import with_row_fields

_ANSWERS = (
    "expected", "expected_answer", "expected_output", "answer", "answers", "reference", "target", "ground_truth",
    "gold", "ideal", "label", "output", "completion", "response", "summary", "pattern",
)  # fmt: skip
_CATEGORIES = ("category", "subject", "topic", "group")
_OTHER_NAMES = {"maths": "math", "token-f1": "f1", "json-match": "json", "exact-match": "exact", "judge": "rubric"}


def custom_task(spec: GradedOptions) -> GradedTask:
    if not (written := spec.grader):  # An agent's work is judged by --check, or not at all.
        return _of_rows(spec, "check", versioned("check", _without_folders(spec.check or "")))
    name = extensions.spelled(written)
    name = _OTHER_NAMES.get(name, name)
    if spec.rubric and name != "rubric":
        raise InfermeterError("--rubric is read only by --grader rubric.")
    return graded_by(name if name in GRADERS else UserFunction.find(written, others=GRADERS), spec)


def _without_folders(command: str) -> bytes:
    return re.sub(r"/\S*/", "", command).encode(errors="replace")


def graded_by(grader: str | UserFunction, spec: GradedOptions) -> GradedTask:
    """`grader` is one of `GRADERS`, or a function."""
    if isinstance(grader, UserFunction):
        task = _of_rows(spec, "function", grader.rule)
        return replace(task, grade=grader.grade, partial_metrics=("score",), pass_mark=1.0)
    named = GRADERS[grader]
    if named.grade:
        return replace(_of_rows(spec, grader, named.rule), partial_metrics=named.partial_metrics, set_up=named.set_up)
    rubric = _read_rubric(spec.rubric)
    rule = versioned(named.rule, rubric.encode(errors="replace")) if rubric else named.rule
    return replace(_of_rows(spec, grader, rule, rubric), grade=partial(ask_judge, rubric), judged=True)


def _of_rows(spec: GradedOptions, grader: str, rule: str, rubric: str | None = None) -> GradedTask:
    """A task that reads the usual columns."""
    return GradedTask(
        name=CUSTOM_TASK,
        about="Your own task",
        columns=(*expected_columns(spec), *_ANSWERS, *filter(None, [spec.answer_column])),
        read=partial(_read, spec, grader, rubric, Spellings()),
        grade=partial(best_grade, grader),
        rule=rule,
    )


def _read(
    spec: GradedOptions, grader: str, rubric: str | None, categories: Spellings, row: Row, random: Random
) -> Item:
    request = _request(reader := PromptReader(spec, row), row)
    *context, last = _messages(request, row)
    question, media = unwoven(last["content"])
    needed = grader in GRADERS and not (grader == "rubric" and (rubric or row.get("rubric")))
    if grader in ("number", "math", "json"):  # These go by value, not by what a workbook shows of it.
        row = row.unformatted(_answer_column(spec, row) or "")
    column, expected = _expected(spec, row, needed=needed)
    if column and grader == "number" and (plain := number_keys.plain_key(row, column, expected)) != expected:
        # The run folder may not hold the other rows, which showed how this one is meant.
        row = replace(row, fields=row.fields | {column: plain}) if row.get(column) == expected else row
        expected = plain
    if grader == "choice":
        expected = row_choices.as_letter(row, expected)
    left_out = media_columns(row) if media else ()
    key = RowKey(_plain({name: value for name, value in row.fields.items() if name not in left_out}), _plain(expected))
    try:
        answers = [] if expected is None else right_answers(grader, key)
    except ValueError as error:
        raise row.error(f"'{column}' {error}") from None
    if grader == "choice" and (options := row_choices.options_of(row)) and not _in_template(spec, row):
        ask = multiple_choice.ASK_FOR_LETTERS if "," in answers[0] else multiple_choice.ASK_FOR_LETTER
        question += f"\n{lettered(options)}\n{ask}"
    if spec.url != (NO_SERVER,) and not spec.agent:  # Otherwise the row is no request of ours.
        request = with_row_fields(row, request, spec, reader.column, *filter(None, [column]))
    category = row.get(*_CATEGORIES)
    return Item(
        question=question,
        expected=" | ".join(answers),
        category=None if category is None else categories.of(str(category)),
        key=msgspec.structs.asdict(key),
        worked=answers[0] if answers and grader != "regex" else "",
        context=context,
        media=media,
        max_tokens=request.max_tokens,
        fields=dict(request.fields or {}),
        model=request.model,
    )


def _in_template(spec: WorkloadOptions, row: Row) -> bool:
    """Whether the user's template has placed the columns of options already."""
    placed = {row.column(name) for name in spec.template.columns} if spec.template else set()
    return not placed.isdisjoint(row_choices.columns_of(row).values())


def _request(reader: PromptReader, row: Row) -> Request:
    asked = reader.read(row)
    if asked is None or asked.later:
        raise row.error("a graded row must ask for one reply, and this is a conversation of several turns or none")
    return asked.request


def _messages(request: Request, row: Row) -> list[Any]:
    messages = as_messages(request.prompt)
    last = messages[-1]
    if not (isinstance(last, dict) and last["role"] == "user" and isinstance(unwoven(last["content"])[0], str)):
        raise row.error("a graded prompt must be text, or messages that end in the user's text")
    return messages


def _answer_column(spec: TaskOptions, row: Row) -> str | None:
    return row.column(spec.answer_column) if spec.answer_column else row.column(*_ANSWERS)


def _expected(spec: TaskOptions, row: Row, *, needed: bool) -> tuple[str | None, Any]:
    """The right answer's column and value. In a file made for fine-tuning, it is the last message."""
    if column := _answer_column(spec, row):
        return column, row.value(column) if needed else row.get(column)
    if not spec.answer_column and (column := row.column("messages", "conversations")):
        last = read_message(row, "the last message", row.items(column)[-1])
        if last["role"] == "assistant":
            return column, last["content"]
    if needed or spec.answer_column:
        wanted = f"'{spec.answer_column}'" if spec.answer_column else "such as 'expected' or 'answer'"
        raise row.error(f"found no column {wanted}; the row has {row.columns()}. Name it with --answer-column")
    return None, None


def _plain(value: Any) -> Any:
    """As it would come back from the run folder."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))


def _read_rubric(written: str | None) -> str | None:
    if written == REDACTED:
        raise InfermeterError("The rubric of a hidden test is not stored. Give --rubric again.")
    if written is None or "\n" in written or len(written) > 250:
        return written
    path = Path(written).expanduser()
    if not (path.is_file() or re.fullmatch(r"\S+\.(txt|md)", written)):
        return written
    try:
        return path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise InfermeterError(f"Cannot read the rubric {path}: {reason(error)}.") from None
