"""Reads a task's questions, draws the subset, and chooses each one's examples."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random

import msgspec

from infermeter import hub
from infermeter.errors import InfermeterError
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.parts import QuestionOptions
from infermeter.tasks.task import GradedTask, Item, RowSource
from infermeter.workloads.files import DataFile, Row
from infermeter.workloads.files.data_file import sha256_of


@dataclass(frozen=True)
class Questions:
    # By their 0-based place in the data, in that order.
    items: Mapping[int, Item]
    # How many the data has, of which a subset holds fewer.
    available: int
    source: str
    sha256: str
    # What else shapes the prompts, where an item holds only a part of its own.
    setting: str = ""

    def fingerprint(self) -> str:
        """The same for the same questions in the same places, whatever the answers and the file's format."""
        digest = hashlib.sha256(self.setting.encode())
        for index, item in self.items.items():
            digest.update(msgspec.json.encode([index, item.context, item.question, *item.media]))
        return digest.hexdigest()


def load_questions(task: GradedTask, spec: QuestionOptions) -> Questions:
    """Every row is checked, and only those that are drawn are kept."""
    if task.generate:
        return task.generate(spec)
    if spec.dataset or task.package:
        return _load(task, spec, _sources(task, spec), spec.subset)
    with hub.advising("To use a copy of your own, give --dataset FILE."):
        return _load(task, spec, task.sources, spec.subset or task.subset)


def choose_examples(task: GradedTask, spec: QuestionOptions, questions: Questions) -> dict[int, list[Item]]:
    """The same examples for each question of a category, except that no question is its own example."""
    if not spec.shots:
        return {}
    drawn = sorted(
        _example_pool(task, spec, questions).items(), key=lambda entry: _sort_key(spec.seed, "shot", entry[0])
    )
    pool = [item for _, item in drawn if (item.expected if item.worked is None else item.worked)]
    by_category: dict[str | None, list[Item]] = defaultdict(list)
    for item in pool:
        by_category[item.category].append(item)

    def examples_for(asked: Item) -> list[Item]:
        for candidates in (by_category[asked.category], pool):
            chosen = list(islice((item for item in candidates if item.question != asked.question), spec.shots))
            if len(chosen) == spec.shots:
                return chosen
        raise InfermeterError(
            f"--shots {spec.shots} needs that many other rows with a worked answer, and there are {len(chosen)}. "
            "Ask for fewer, or name more with --shots-from FILE."
        )

    return {index: examples_for(item) for index, item in questions.items.items()}


def _example_pool(task: GradedTask, spec: QuestionOptions, questions: Questions) -> Mapping[int, Item]:
    if spec.shots_from:
        return _load(task, spec, [spec.shots_from], None).items
    if spec.dataset or not task.example_sources:
        # The examples must not depend on which questions were drawn.
        whole = len(questions.items) == questions.available
        return questions.items if whole else _load(task, spec, _sources(task, spec), None).items
    with hub.advising("To use examples of your own, give --shots-from FILE."):
        return _load(task, spec, task.example_sources, None).items


def _sources(task: GradedTask, spec: WorkloadOptions) -> Sequence[str | RowSource]:
    if spec.dataset:
        return [spec.dataset]
    return [task.supply(spec.seed)] if task.supply else task.sources


def _load(task: GradedTask, spec: WorkloadOptions, sources: Sequence[str | RowSource], subset: int | None) -> Questions:
    files: list[RowSource] = [
        DataFile(source, columns=task.columns, encoding=spec.encoding) if isinstance(source, str) else source
        for source in sources
    ]
    available = 0

    def read() -> Iterator[tuple[int, Item]]:
        nonlocal available
        for index, row in enumerate(row for file in files for row in file):
            if item := _checked(task, row, Random(_sort_key(spec.seed, "row", index))):
                available += 1
                yield index, item

    drawn = (
        heapq.nsmallest(subset, read(), key=lambda entry: _sort_key(spec.seed, "subset", entry[0]))
        if subset
        else read()
    )
    items = dict(sorted(drawn, key=lambda entry: entry[0]))
    source = ", ".join(file.name for file in files)
    if not items:
        raise InfermeterError(f"{source} holds no questions that this task can ask.")
    return Questions(items, available, source, sha256_of([file.sha256() for file in files]))


def _checked(task: GradedTask, row: Row, random: Random) -> Item | None:
    row.encoded(item := task.read(row, random))
    return item


def _sort_key(seed: int, purpose: str, index: int) -> int:
    """A hash, so that a draw is the same in every version of Python and a smaller subset lies within a larger."""
    return int.from_bytes(hashlib.blake2b(f"{seed} {purpose} {index}".encode(), digest_size=8).digest())
