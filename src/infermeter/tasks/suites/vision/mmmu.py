"""MMMU (Yue et al. 2024): college questions with up to seven images, most of them multiple choice."""

import ast
import contextlib
import math
import re
from dataclasses import replace
from functools import partial
from random import Random
from string import ascii_uppercase

from infermeter.spec.parts import QuestionOptions
from infermeter.tasks import graders, multiple_choice
from infermeter.tasks.grading.choices import lettered, letters_for
from infermeter.tasks.grading.mentions import says
from infermeter.tasks.grading.numbers import final_number, parse_number
from infermeter.tasks.questions import Questions, load_questions
from infermeter.tasks.suites import making
from infermeter.tasks.task import Grade, GradedTask, Item, ReplyText, right_if
from infermeter.workloads.files import Row
from infermeter.workloads.media_reader import MediaReader, listed_options

_SUBJECTS = """
Accounting Agriculture Architecture_and_Engineering Art Art_Theory Basic_Medical_Science Biology Chemistry
Clinical_Medicine Computer_Science Design Diagnostics_and_Laboratory_Medicine Economics Electronics Energy_and_Power
Finance Geography History Literature Manage Marketing Materials Math Mechanical_Engineering Music Pharmacy Physics
Psychology Public_Health Sociology
""".split()
_ASK_FOR_ANSWER = 'End your reply with "Answer:" and a single word, phrase or number.'


def generate(spec: QuestionOptions) -> Questions:
    return load_questions(replace(TASK, generate=None, read=partial(_read, MediaReader(spec.dataset))), spec)


def _read(reader: MediaReader, row: Row, random: Random) -> Item:
    question, answer, options = row.text("question"), row.text("answer").strip(), listed_options(row)
    if not (media := reader.in_columns(row)):
        raise row.error(f"expected an image in 'image_1' or 'image'; the row has {row.columns()}")
    if answer == "?" or (options and answer not in letters_for(options)):
        raise row.error(f"'answer' must be the right option's letter or an open answer, not {answer[:60]!r}")
    subject = re.fullmatch(r"[a-z]+_(\w+)_\d+", str(row.get("id")))
    form = [lettered(options), multiple_choice.ASK_FOR_LETTER] if options else [_ASK_FOR_ANSWER]
    return Item(
        question="\n".join([question, *form]),
        expected=answer,
        category=subject[1].replace("_", " ") if subject else None,
        key="".join(letters_for(options)),
        worked="",
        media=media,
    )


def grade(item: Item, reply: ReplyText) -> Grade:
    if item.key:
        return multiple_choice.grade(item, reply)
    grades = [_open_grade(reply, answer, item.question) for answer in _accepted(item.expected)]
    return max(grades, key=lambda grade: grade.score or 0)


def _open_grade(reply: ReplyText, answer: str, question: str) -> Grade:
    """As by MMMU's scorer, numbers are rounded to two places and text need only hold the answer.

    Unlike there, a choice of several is wrong, and a number under 0.1 keeps two digits, so that 0.001 is not 0.004.
    """
    if (wanted := parse_number(answer)) is not None and not re.match(r"[^\W\d]", answer):
        exact, given = graders.by_number(reply, answer, question), final_number(reply.text, guess=reply.finished)
        if exact.score != 0 or given is None:
            return exact
        decimals = max(2, 1 - math.floor(math.log10(abs(wanted)))) if wanted else 2
        return right_if(round(given, decimals) == round(wanted, decimals), exact.extracted)
    final = making.final_answer(reply).strip() or reply.text
    if (exact := graders.by_equality(ReplyText(final), answer)).score:
        return exact
    if len(answer) == 1:
        return graders.by_letter(reply, answer.upper(), ascii_uppercase)
    stated = final.partition("\n")[0] if final != reply.text.strip() else final.rpartition("\n")[2]
    return right_if(reply.finished and says(stated, answer) and (says(answer, "or") or not says(stated, "or")))


def _accepted(written: str) -> list[str]:
    """An open question may have several right answers, as the text of a Python list."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if written.startswith("['") and (answers := ast.literal_eval(written)):
            return [str(answer) for answer in answers]
    return [written]


TASK: GradedTask = GradedTask(
    name="mmmu",
    about="College questions about images",
    licence="Apache-2.0",
    sources=tuple(f"hf:MMMU/MMMU:{subject}:validation" for subject in _SUBJECTS),
    columns=("question", "options", "answer"),
    read=partial(_read, MediaReader(None)),
    generate=generate,
    grade=grade,
    rule="mmmu-4",
    published_questions=900,
)
