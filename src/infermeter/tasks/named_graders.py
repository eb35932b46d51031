"""The graders that a user names with --grader, and how each takes a row's right answers."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase

from infermeter.tasks import graders, multiple_choice, row_choices
from infermeter.tasks.grading import maths, rouge
from infermeter.tasks.grading.choices import letters_for
from infermeter.tasks.grading.judge import RULE, judge_prompt
from infermeter.tasks.grading.numbers import parse_number
from infermeter.tasks.task import AskJudge, Grade, Item, ReplyText, RowKey
from infermeter.workloads.files import Row

_AGAINST_ANSWER = "Pass the response only if its answer means the same as the expected answer."


@dataclass(frozen=True)
class NamedGrader:
    about: str
    rule: str
    # Of a reply and one right answer. A judge has none.
    grade: Callable[..., Grade] | None
    # As in `GradedTask`.
    partial_metrics: tuple[str, ...] = ()
    set_up: Callable[[], object] = lambda: None


GRADERS = {
    "exact": NamedGrader(
        "the whole reply, apart from letter case, spacing, quotes and a final stop", graders.EXACT, graders.by_equality
    ),
    "contains": NamedGrader("the answer occurs in the reply, as whole words", graders.CONTAINS, graders.by_containing),
    "regex": NamedGrader(
        "the answer is a regular expression that is found in the reply", graders.REGEX, graders.by_pattern
    ),
    "number": NamedGrader("the final number, by value", graders.NUMBER, graders.by_number),
    "math": NamedGrader(
        "the final LaTeX expression, by math-verify", graders.MATH, graders.by_maths, set_up=maths.library
    ),
    "choice": NamedGrader("the letter chosen", graders.LETTER, graders.by_letter),
    "f1": NamedGrader("overlap of words, from 0 to 1", graders.F1, graders.by_token_f1, ("f1",)),
    "rouge": NamedGrader("ROUGE-1, 2, L and Lsum", graders.ROUGE, graders.by_rouge, rouge.KINDS, rouge.scorer),
    "json": NamedGrader("the JSON in the reply, by value", graders.JSON, graders.by_json),
    "rubric": NamedGrader("a judge's verdict, by --rubric or the answer", RULE, None),
}


def right_answers(grader: str, key: RowKey) -> list[str]:
    """The row's right answers as its grader takes them. Raises `ValueError` for one that no reply could match."""
    expected = key.expected
    if grader == "json":
        try:
            return [json.dumps(json.loads(expected) if isinstance(expected, str) else expected, ensure_ascii=False)]
        except (ValueError, RecursionError) as error:
            raise ValueError(f"is not JSON ({error})") from None
    listed = expected if isinstance(expected, list) else [expected]
    answers = [answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False) for answer in listed]
    if grader in GRADERS and not (answers and all(answer.strip() for answer in answers)):
        raise ValueError("is empty")
    return [_checked(grader, answer, key) for answer in answers]


def _checked(grader: str, answer: str, key: RowKey) -> str:
    if grader == "number" and parse_number(answer := answer.rpartition("####")[2].strip()) is None:
        raise ValueError(f"must hold one number, not {answer[:60]!r}")
    if grader == "regex":
        try:
            re.compile(answer)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"is not a regular expression ({error})") from None
    return multiple_choice.right_letters(answer.strip(), _options(key)) if grader == "choice" else answer


def _options(key: RowKey) -> list[str]:
    return row_choices.options_of(Row("", key.row))


def best_grade(grader: str, item: Item, reply: ReplyText) -> Grade:
    """By whichever of the row's right answers gives the highest."""
    key, rule = RowKey.of(item), GRADERS[grader].grade
    assert rule
    answers = right_answers(grader, key)
    match grader:
        case "choice":
            options = _options(key)
            rule = partial(rule, letters=letters_for(options) or ascii_uppercase, options=options)
        case "number" | "math":
            rule = partial(rule, question=item.question)
        case "contains":
            rule = partial(rule, question=item.question, accepted=answers)
    return max((rule(reply, answer) for answer in answers), key=lambda grade: grade.score or 0)


def ask_judge(rubric: str | None, item: Item, reply: ReplyText) -> AskJudge:
    rubrics = [str(text) for text in (rubric, Row("", RowKey.of(item).row).get("rubric")) if text]
    task = "Pass it only if it meets all of this rubric:\n\n" + "\n".join(rubrics) if rubrics else _AGAINST_ANSWER
    earlier = "\n".join(f"{message['role']}: {message.get('content')}" for message in item.context)
    material = {"earlier_messages": earlier, "question": item.question, "expected_answer": item.expected}
    given = {name: text for name, text in material.items() if text}
    return AskJudge(judge_prompt(task, given | {"response": reply.text.strip()}))
