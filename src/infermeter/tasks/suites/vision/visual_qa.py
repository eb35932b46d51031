"""Read a number off a drawn picture: a part's, a label's, a gauge's, or a count."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from random import Random

from infermeter.spec.groups.agent import DIFFICULTIES
from infermeter.spec.parts import GradedOptions, QuestionOptions
from infermeter.tasks.grading import numbers
from infermeter.tasks.grading.numerals import foreign_count
from infermeter.tasks.grading.replies import before_follow_up
from infermeter.tasks.questions import Questions
from infermeter.tasks.stress import StressLevel
from infermeter.tasks.suites import making
from infermeter.tasks.suites.phrases import phrase
from infermeter.tasks.suites.vision.scenes import SCENES, Query, picture
from infermeter.tasks.task import UNPARSED, Grade, GradedTask, Item, ReplyText, right_if
from infermeter.workloads.base import Workloads
from infermeter.workloads.media import woven

NAME = "visual-qa"
STRESSES = ("context", "distractors", "typos", "languages", "dim")
FORM = "Reply with only the number."
_USUAL = 120


def generate(spec: QuestionOptions) -> Questions:
    def make(number: int, stress_level: StressLevel) -> Item:
        lap, index = divmod(number, len(SCENES))
        kind, difficulty = list(SCENES)[index], lap % len(DIFFICULTIES)
        image, (query, *_) = picture(kind, difficulty, stress_level, making.random_for(spec.seed, NAME, number))
        wording, random = (making.random_for(spec.seed, purpose, number) for purpose in ("wording", "stress"))
        lines = [stress_level.padding(random), worded(query, stress_level, wording, random), FORM]
        return Item(
            question="\n".join(filter(None, lines)),
            expected=str(query.answer),
            category=f"{kind}, {DIFFICULTIES[difficulty]}",
            key=query.tolerance,
            media=[image],
        )

    return making.generated(spec, NAME, STRESSES, _USUAL, make)


def worded(query: Query, stress_level: StressLevel, wording: Random, random: Random) -> str:
    """The wording has a random source of its own, so that it is the same at every level of a stress."""
    return stress_level.typos(phrase(query.phrase, stress_level.language, wording, **query.slots), random)


def adapt(spec: GradedOptions, salt: int, items: Mapping[int, Item], plain: Workloads) -> Workloads:
    if not spec.warmup:
        return plain
    others = generate(making.warmup_spec(spec)).items.values()
    return replace(plain, warmup=making.Warmup(plain.measured, [woven(o.question, o.media) for o in others]))


def by_reading(reply: ReplyText, expected: int, tolerance: float) -> Grade:
    value = before_follow_up(reply.text, partial(numbers.final_number, guess=reply.finished))
    if value is None and reply.finished and (count := foreign_count(reply.text)) is not None:
        value = Fraction(count)
    return UNPARSED if value is None else right_if(abs(value - expected) <= tolerance, numbers.show_number(value))


TASK = GradedTask(
    name=NAME,
    about="Read parts, labels, gauges and counts in drawn images",
    read=making.no_rows,
    generate=generate,
    adapt=adapt,
    grade=lambda item, reply: by_reading(reply, int(item.expected), item.key),
    rule="reading-3",
)
