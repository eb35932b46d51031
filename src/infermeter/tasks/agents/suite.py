"""What an agent task is: cases, and for each episode a fresh world to act in."""

import hashlib
import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import msgspec

from infermeter.errors import InfermeterError
from infermeter.spec.groups.agent import DIFFICULTIES
from infermeter.spec.parts import QuestionOptions
from infermeter.tasks import generating, stress
from infermeter.tasks.agents.tools import AskedCall, Tool
from infermeter.tasks.task import TaskInfo

_GENERATED_CASES = 90


class Case(msgspec.Struct, kw_only=True):
    """One task, as plain data."""

    messages: list[dict[str, Any]]
    # In OpenAI's form.
    tools: list[dict[str, Any]]
    # The right outcome, as a report shows it.
    expected: str = ""
    category: str | None = None
    # The calls of an agent that guesses nothing and wastes nothing.
    fewest_calls: int | None = None
    # Whatever its world is made from.
    key: Any = None


@dataclass(frozen=True)
class Cases:
    # By their 0-based place.
    by_index: Mapping[int, Case]
    available: int
    source: str


@dataclass(frozen=True)
class Example:
    """A worked episode, on facts that no case has."""

    question: str
    # Each call's tool, arguments and result.
    steps: Sequence[tuple[str, dict[str, Any], str]]
    reply: str


class World(ABC):
    """The state of one episode."""

    tools: Mapping[str, Tool] = {}

    @abstractmethod
    def is_useful(self, call: AskedCall, result: str) -> bool:
        """Whether a call that worked is one that the task needs."""

    @abstractmethod
    def fault(self, reply: str, calls: Sequence[AskedCall]) -> str | None:
        """Why the task was not done, or None if it was."""

    def has_answer(self, reply: str) -> bool:
        """Whether a reply that hit the token limit got far enough to be checked."""
        return True

    def close(self) -> None:  # noqa: B027
        """Release what it holds."""


@dataclass(frozen=True, kw_only=True)
class Suite(TaskInfo):
    cases: Callable[[QuestionOptions], Cases]
    open: Callable[[Case], World]
    # With "accuracy", no tool is run, and the first reply's calls are the answer.
    pass_metric: str = "success_rate"
    # Shown by the text protocol, whose form a model may never have been trained on.
    examples: Sequence[Example] = ()

    @property
    def runs_tools(self) -> bool:
        return self.pass_metric == "success_rate"


@dataclass(frozen=True)
class Draw:
    """What one generated case is made from."""

    difficulty: str
    # Its place among the cases of its difficulty, by which the kinds of case take turns.
    number: int
    seed: str
    stress_level: stress.StressLevel

    def random(self, purpose: str) -> Random:
        return Random(f"{self.seed} {purpose}")

    def stressed(self, text: str) -> str:
        padding = self.stress_level.padding(self.random("padding"))
        text = self.stress_level.typos(text, self.random("typos"))
        return f"{text}\n\n--\n{padding}" if padding else text


def drawn(cases: Sequence[Case], spec: QuestionOptions, source: str) -> Cases:
    """The --subset of them. A smaller one lies within a larger."""
    if not cases:
        raise InfermeterError(f"{source} holds no tasks.")

    def lot(index: int) -> bytes:
        return hashlib.sha256(f"{spec.seed} {index}".encode()).digest()

    chosen = sorted(heapq.nsmallest(spec.subset or len(cases), range(len(cases)), key=lot))
    return Cases({index: cases[index] for index in chosen}, len(cases), source)


def generate(name: str, spec: QuestionOptions, make: Callable[[Draw], Case]) -> Cases:
    """A case depends only on the seed, its difficulty and its number, so a smaller suite lies within a larger."""
    levels = [spec.difficulty] if spec.difficulty else DIFFICULTIES
    stress_steps = stress.stress_levels(spec.stress, name, ("typos", "distractors", "context"))

    def at_each_level(index: int) -> list[Case]:
        number, level = divmod(index, len(levels))
        return [
            make(Draw(levels[level], number, f"{name} {spec.seed} {levels[level]} {number}", s)) for s in stress_steps
        ]

    cases = dict(enumerate(generating.generate(name, spec.subset or _GENERATED_CASES, at_each_level)))
    return Cases(cases, len(cases), "generated")
