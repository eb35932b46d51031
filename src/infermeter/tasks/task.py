"""What a task is: where its rows come from, how one becomes a question, and how a reply to it is graded."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any, Protocol, Self

import msgspec

if TYPE_CHECKING:
    from infermeter.spec.parts import GradedOptions, QuestionOptions
    from infermeter.tasks.grading.sandbox import Sandbox
    from infermeter.tasks.questions import Questions
    from infermeter.workloads.base import Workloads
    from infermeter.workloads.files import Row

# Between the replies of a conversation that is graded as a whole.
TURN_BREAK = "\x1e"
# The URL in the spec of answers that are only to be graded.
NO_SERVER = "unused"


class Item(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One question."""

    # As the model sees it, after the task's instruction and any examples.
    question: str
    # The right answer, as a report shows it.
    expected: str
    category: str | None = None
    # Whatever else grading needs, as plain data.
    key: Any = None
    # A good reply, for when the question serves as an example. Default: `expected`.
    worked: str | None = None
    # Chat messages that come before the question, such as a system prompt.
    context: list[dict[str, Any]] = []
    # The row's own token limit, and more of its request's body, such as a response format.
    max_tokens: int | None = None
    fields: dict[str, Any] = {}
    # The model that the row names, such as an adapter.
    model: str | None = None
    # Image and audio parts, which `<image 1>` in the question may place. The run folder does not keep them.
    media: list[dict[str, Any]] = []


class RowKey(msgspec.Struct):
    """The key of a user's own question. It has the whole row, so that any other grader can read it again."""

    row: dict[str, Any]
    expected: Any

    @classmethod
    def of(cls, item: Item) -> Self:
        return cls(**item.key)


@dataclass(frozen=True)
class ReplyText:
    # Without its reasoning, and never blank.
    text: str
    # False if the token limit cut it off. Its last number is then no answer.
    finished: bool = True


class Grade(msgspec.Struct, omit_defaults=True):
    # From 0 to 1. None if the reply holds no answer.
    score: float | None
    extracted: str | None = None
    note: str | None = None
    # Each metric of a task that gives partial scores.
    metrics: dict[str, float] = {}


UNPARSED = Grade(None)


def right_if(right: bool, extracted: str | None = None, note: str | None = None) -> Grade:
    return Grade(float(right), extracted, note)


@dataclass(frozen=True)
class RunCode:
    """A grade that takes the sandbox. `check` gives why the code failed, or None."""

    check: Callable[["Sandbox"], str | None]


@dataclass(frozen=True)
class AskJudge:
    """A grade that takes the judge."""

    prompt: str


class RowSource(Protocol):
    """A data file, or what takes its place."""

    name: str

    def __iter__(self) -> Iterator["Row"]: ...

    def sha256(self) -> str:
        """Called once the rows have been read."""


@dataclass(frozen=True, kw_only=True)
class TaskInfo:
    """What gates, the manifest and reports know of any task, be it one of questions or an agent's."""

    name: str
    about: str = ""
    # The name and version of its grading. A change in any grade, or in an agent's cases, needs a new version.
    rule: str
    instruction: str = ""
    max_tokens: int | None = None
    # The metrics that give partial scores, the main one first. Without any, a reply is right or wrong.
    partial_metrics: tuple[str, ...] = ()
    # What the share of passes is called: "success_rate" for a whole task, which with repeats also has pass^k.
    pass_metric: str = "accuracy"
    runs_code: bool = False
    # For a published test set, the fewest questions that a whole copy of it has. Other tasks are always samples.
    published_questions: int | None = None
    # Whether its makers ask that the questions not be published.
    private: bool = False


@dataclass(frozen=True, kw_only=True)
class GradedTask(TaskInfo):
    licence: str = ""
    # The name and version of the package that brings it, if that is not infermeter.
    package: str = ""
    # The hub's splits that hold the questions, and those that hold examples.
    sources: tuple[str, ...] = ()
    example_sources: tuple[str, ...] = ()
    # In place of `sources`: the rows for a seed.
    supply: Callable[[int], RowSource] | None = None
    # Columns by which a table's header is known.
    columns: tuple[str, ...] = ()
    # How many questions are drawn from the hub's, where nobody would ask them all.
    subset: int | None = None

    # Whether a base model on the completions route gets the instruction too.
    instructs_base_models: bool = True
    # Gives None for a row that is left out. The random source is the row's own, and follows from the seed.
    read: Callable[["Row", Random], Item | None]
    # For a suite: what makes its questions, and what turns their plain requests, with the salt, into its own.
    generate: Callable[["QuestionOptions"], "Questions"] | None = None
    adapt: Callable[["GradedOptions", int, Mapping[int, Item], "Workloads"], "Workloads"] | None = None
    # Whether `grade` is given the replies of all the turns, joined by `TURN_BREAK`.
    conversation: bool = False

    grade: Callable[[Item, ReplyText], Grade | RunCode | AskJudge]
    # The score that passes unless --pass-mark is given.
    pass_mark: float | None = None
    # Imports what grading needs, and raises if it is missing.
    set_up: Callable[[], object] = lambda: None
    judged: bool = False
    # Whether the keys are too large to keep in each run folder.
    bulky: bool = False
    # What a reader of its scores must know.
    caveat: str | None = None
