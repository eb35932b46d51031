"""What the generated suites share: seeded questions at each level of a stress, and requests of their own."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import msgspec

from infermeter.errors import InfermeterError
from infermeter.model.episode import Episode, Sample, Workload, single_request
from infermeter.spec import flag
from infermeter.spec.parts import GradedOptions, QuestionOptions
from infermeter.tasks.generating import generate
from infermeter.tasks.grading.replies import before_follow_up
from infermeter.tasks.questions import Questions
from infermeter.tasks.stress import StressLevel, stress_levels
from infermeter.tasks.task import Item, ReplyText
from infermeter.workloads.files import Row

_MOST_WARMUPS = 16
_ANSWER_CUE = re.compile(r"\banswer[*_ ]{0,3}:", re.I)


def random_for(seed: int, *purpose: object) -> Random:
    return Random(" ".join(map(str, (seed, *purpose))))


def no_rows(row: Row, random: Random) -> None:
    raise row.error("this task is generated, and reads no rows")


def generated(
    spec: QuestionOptions, name: str, stresses: Sequence[str], usual: int, make: Callable[[int, StressLevel], Item]
) -> Questions:
    """Question n is the same however many are asked, so a smaller --subset is the start of a larger."""
    refused = {
        "dataset": "For your own questions, give --dataset FILE --grader NAME.",
        "shots": "It has no worked examples.",
        "hidden": "The stored seed would give them away: keep the seed and the run folder private instead.",
    }
    for option, why in refused.items():
        if getattr(spec, option):
            raise InfermeterError(f"--task {name} makes its questions from --seed, and takes no {flag(option)}. {why}")
    levels, count = stress_levels(spec.stress, name, stresses), spec.subset or usual
    items = generate(name, count, lambda number: [make(number, stress_level) for stress_level in levels])
    questions = Questions(dict(enumerate(items)), len(items), f"seed {spec.seed}", "")
    return replace(questions, sha256=questions.fingerprint())


def final_answer(reply: ReplyText) -> str:
    """What follows the last "Answer:", or else the whole reply."""
    answer = before_follow_up(reply.text, lambda part: part.strip() or None) or ""
    return _ANSWER_CUE.split(answer)[-1]


class Rewritten:
    """The plain requests of a task, with their order, limits and fields, and what `rewrite` makes of each."""

    def __init__(self, plain: Workload, rewrite: Callable[[Sample], Sample], episode: Episode = single_request) -> None:
        self._plain, self._rewrite, self.episode = plain, rewrite, episode

    def sample(self, index: int) -> Sample:
        return self._rewrite(self._plain.sample(index))


def with_prompt(sample: Sample, prompt: Any, input_tokens: int | None = None) -> Sample:
    request = msgspec.structs.replace(sample.request, prompt=prompt, input_tokens=input_tokens)
    return msgspec.structs.replace(sample, request=request)


def warmup_spec(spec: GradedOptions) -> QuestionOptions:
    """For other questions of the same suite, so that a warm-up loads the encoders and caches nothing measured."""
    return replace(spec, seed=spec.seed + 2**32, subset=min(spec.warmup, _MOST_WARMUPS), stress=None)


class Warmup:
    """Each of the `contents` in turn, as the user's one message."""

    episode = staticmethod(single_request)

    def __init__(self, plain: Workload, contents: Sequence[object]) -> None:
        self._plain, self._prompts = plain, [[{"role": "user", "content": content}] for content in contents]

    def sample(self, index: int) -> Sample:
        return Sample(index, with_prompt(self._plain.sample(index), self._prompts[index % len(self._prompts)]).request)
