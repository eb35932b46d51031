"""Humanity's Last Exam (Phan et al. 2025): the questions without an image, graded by a judge."""

from random import Random

from infermeter.tasks.grading.judge import RULE, judge_prompt
from infermeter.tasks.task import AskJudge, GradedTask, Item, ReplyText
from infermeter.workloads.files import Row

_RUBRIC = (
    "Find the response's final answer, and compare it with the correct answer. Pass it only if the two mean the same, "
    "allowing for rounding in numbers. Fail it if it gives no final answer, or several. Do not solve the question."
)


def read(row: Row, random: Random) -> Item | None:
    if row.get("image"):
        return None
    return Item(
        question=row.text("question"),
        expected=row.text("answer"),
        category=row.optional_text("category"),
        worked=f"Answer: {row.text('answer')}",
    )


def grade(item: Item, reply: ReplyText) -> AskJudge:
    material = {"question": item.question, "correct_answer": item.expected, "response": reply.text.strip()}
    return AskJudge(judge_prompt(_RUBRIC, material))


TASK = GradedTask(
    name="hle",
    about="Humanity's Last Exam, text only; gated",
    licence="MIT; not to be republished",
    sources=("hf:cais/hle:test",),
    published_questions=2000,
    columns=("question", "answer"),
    instruction='Answer the question. Explain briefly, then end with a line "Answer: " and your final answer.',
    read=read,
    grade=grade,
    rule=RULE,
    judged=True,
    private=True,
)
