"""MATH-500: the test problems that Lightman et al. (2023) drew from MATH (Hendrycks et al. 2021)."""

from random import Random

from infermeter.tasks import graders
from infermeter.tasks.grading import maths
from infermeter.tasks.grading.boxes import last_boxed
from infermeter.tasks.task import GradedTask, Item
from infermeter.workloads.files import Row


def read(row: Row, random: Random) -> Item:
    problem, solution = row.text("problem"), str(row.get("solution") or "")
    # MATH's own files give the answer only as the solution's box.
    answer = (row.get("answer") is None and last_boxed(solution)) or row.text("answer")
    return Item(
        question=f"Problem: {problem}\nSolution:",
        expected=answer,
        category=row.optional_text("subject", "type"),
        worked=solution or rf"The answer is $\boxed{{{answer}}}$.",
    )


TASK = GradedTask(
    name="math500",
    about="Competition maths in seven subjects",
    licence="MIT; problems from competitions",
    sources=("hf:HuggingFaceH4/MATH-500:test",),
    published_questions=500,
    columns=("problem", "answer"),
    instruction=r"Solve the problem step by step. Put the final answer in \boxed{}.",
    read=read,
    grade=lambda item, reply: graders.by_maths(reply, item.expected, item.question),
    rule=graders.MATH,
    set_up=maths.library,
)
