"""Checks model-written Python against tests, in the sandbox. Each check gives why it failed, or None for a pass."""

import base64
import io
import json
import pickle
import secrets
import zlib
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, Literal, NoReturn

import msgspec

from infermeter.children import last_words
from infermeter.tasks.grading.sandbox import (
    MOST_OUTPUT_BYTES,
    PYTHON,
    Exited,
    Sandbox,
    SandboxLimits,
    numpy_folder,
)

_HARNESS = Path(__file__).with_name("harness.py")
_MOST_TEST_BYTES = 2**30
_NO_RESULT = object()


class TestCase(msgspec.Struct):
    """One of LiveCodeBench's tests."""

    input: str
    output: str
    testtype: Literal["stdin", "functional"]


class TestCases(msgspec.Struct):
    cases: list[TestCase]
    # The method that functional tests call.
    function: str | None = None


def check_with_tests(sandbox: Sandbox, code: str, tests: str, cpu_s: int = 3) -> str | None:
    """Run the code and then the tests, as HumanEval does. Only reaching their end is a pass."""
    done, result = _run(sandbox, cpu_s, kind="tests", code=code, tests=tests)
    return _why_stopped(done) if result is _NO_RESULT else None


def check_with_cases(sandbox: Sandbox, code: str, tests: TestCases, cpu_s: int = 6) -> str | None:
    """Run the code on each case in a new sandbox, as far as the first failure. The right outputs stay outside."""
    for number, case in enumerate(tests.cases, 1):
        if failure := _check_case(sandbox, code, case, tests.function, cpu_s):
            return f"test {number} of {len(tests.cases)}: {failure}"
    return None


def livecodebench_cases(row: Mapping[str, Any]) -> TestCases:
    """The public and private tests of one of LiveCodeBench's rows. Raises `ValueError` if they cannot be read."""
    try:
        listed = [*_unpacked(row["public_test_cases"]), *_unpacked(row.get("private_test_cases"))]
        metadata = row.get("metadata") or {}
        function = (json.loads(metadata) if isinstance(metadata, str) else metadata).get("func_name")
        tests = msgspec.convert({"cases": listed, "function": function}, TestCases)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"its tests cannot be read ({type(error).__name__}: {error})") from None
    if not tests.cases:
        raise ValueError("it has no tests")
    if not tests.function and any(case.testtype == "functional" for case in tests.cases):
        raise ValueError("it has functional tests, but no func_name in its metadata")
    return tests


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it is a pickle that asks for {module}.{name}, and only plain data is read")


def _unpacked(tests: Any) -> Any:
    """Tests are JSON, or base64 of zlib of a pickle that holds that JSON."""
    if isinstance(tests, str) and tests.strip() and not tests.lstrip().startswith("["):
        pickled = zlib.decompressobj().decompress(base64.b64decode(tests), _MOST_TEST_BYTES)
        tests = _PlainData(io.BytesIO(pickled)).load()
    return json.loads(tests.strip() or "[]") if isinstance(tests, str) else tests or []


def _check_case(sandbox: Sandbox, code: str, case: TestCase, function: str | None, cpu_s: int) -> str | None:
    if case.testtype == "stdin":
        done, _ = _run(sandbox, cpu_s, case.input, kind="stdin", code=code)
        crashed = done.timed_out or (done.status != 0 and (done.stderr or done.status > 127 or done.status < 0))
        if crashed:
            return _why_stopped(done)
        return None if _same_output(done.stdout.decode(errors="replace"), case.output) else "wrong output"
    arguments = [json.loads(line) for line in case.input.split("\n") if line.strip()]
    done, result = _run(sandbox, cpu_s, kind="call", code=code, function=function, arguments=arguments)
    if result is _NO_RESULT:
        return _why_stopped(done)
    return None if result == json.loads(case.output) else "wrong result"


def _run(sandbox: Sandbox, cpu_s: int, stdin: str = "", **job: object) -> tuple[Exited, Any]:
    """The result counts only under a mark that is new for each run, which the harness writes last."""
    mark = secrets.token_hex(16)
    files = {
        "harness.py": _HARNESS.read_text(),
        "job.json": json.dumps(job | {"mark": mark, "packages": numpy_folder()}),
    }
    command = ["/usr/bin/env", "PYTHONHASHSEED=0", PYTHON, "-S", "-B", "-X", "utf8", "harness.py"]
    done = sandbox.run(command, files=files, stdin=stdin, limits=SandboxLimits(cpu_s))
    try:
        return done, json.loads(done.stdout)[mark]
    except (ValueError, LookupError, TypeError, RecursionError):
        return done, _NO_RESULT


def _why_stopped(done: Exited) -> str:
    if done.timed_out:
        return "out of time"
    if max(len(done.stdout), len(done.stderr)) > MOST_OUTPUT_BYTES - 100:
        return "too much output"
    return (done.status and last_words(done.stderr)) or f"exited early, with status {done.status}"


def _same_output(given: str, expected: str) -> bool:
    ours, theirs = ([line.strip() for line in text.strip().split("\n")] for text in (given, expected))
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _same_line(given: str, expected: str) -> bool:
    try:
        return given == expected or [*map(Decimal, given.split())] == [*map(Decimal, expected.split())]
    except InvalidOperation:
        return False
