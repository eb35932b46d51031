"""LiveCodeBench (Jain et al. 2024), release v6: contest problems. Every public and private test must pass."""

import os
import re
import tempfile
import zlib
from functools import cache
from random import Random
from typing import IO

import msgspec

from infermeter.tasks.grading.code import parsed, python_blocks
from infermeter.tasks.grading.programs import TestCases, check_with_cases, livecodebench_cases
from infermeter.tasks.task import UNPARSED, Grade, GradedTask, Item, ReplyText, RunCode
from infermeter.workloads.files import Row

# The hub's copy is made by a loading script, which is never run. These are the files that it would read.
_FILES = ("test.jsonl", "test2.jsonl", "test3.jsonl", "test4.jsonl", "test5.jsonl", "test6.jsonl")
_READS_INPUT = r"\binput\(|stdin|\b(?:open|read)\(0"


def read(row: Row, random: Random) -> Item:
    problem = row.text("question_content")
    row.value("public_test_cases")
    try:
        tests = livecodebench_cases(row.fields)
    except ValueError as error:
        raise row.error(str(error)) from None
    form = "Read the input from standard input, and write the answer to standard output."
    if starter := row.get("starter_code"):
        form = f"Complete this starter code:\n```python\n{starter}\n```"
    return Item(
        question=f"Problem:\n{problem}\n\n{form}\n\nSolution:",
        expected="",
        category=row.optional_text("difficulty"),
        key=_put_aside(tests),
    )


def grade(item: Item, reply: ReplyText) -> Grade | RunCode:
    tests = _take_back(*item.key)
    solves = re.compile(rf"\bdef {re.escape(tests.function)}\b" if tests.function else _READS_INPUT)
    if not (
        blocks := python_blocks(reply.text) or [reply.text] * bool(solves.search(reply.text) and parsed(reply.text))
    ):
        return UNPARSED
    # A block after the solution may only show how to call it, or quote a line of it.
    solutions = [block for block in blocks if solves.search(block)]
    return RunCode(lambda sandbox: check_with_cases(sandbox, (solutions or blocks)[-1], tests))


@cache
def _spool() -> IO[bytes]:
    """The tests take gigabytes, so they wait in a file without a name."""
    return tempfile.TemporaryFile()


def _put_aside(tests: TestCases) -> tuple[int, int]:
    start = _spool().seek(0, os.SEEK_END)
    length = _spool().write(zlib.compress(msgspec.json.encode(tests), 1))
    _spool().flush()
    return start, length


def _take_back(start: int, length: int) -> TestCases:
    return msgspec.json.decode(zlib.decompress(os.pread(_spool().fileno(), length, start)), type=TestCases)


TASK = GradedTask(
    name="livecodebench",
    about="Programming contests (release v6)",
    licence="Creative Commons; problems by LeetCode, AtCoder and Codeforces",
    sources=tuple(f"hf:livecodebench/code_generation_lite:{file}" for file in _FILES),
    published_questions=400,
    columns=("question_content", "public_test_cases"),
    instruction="Solve the problem in Python. Think it through, then give the whole solution in one ```python block.",
    read=read,
    grade=grade,
    rule="livecodebench-2",
    runs_code=True,
    bulky=True,
)
