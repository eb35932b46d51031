"""Follow a value from variable to variable through a long text."""

import re
from collections.abc import Iterator
from random import Random

from infermeter.spec.groups.suite import QUESTIONS_PER_CONTEXT
from infermeter.tasks.suites import making
from infermeter.tasks.suites.long.contexts import Ask, ContextPlan, Key, LongSuite, Planted, Setting
from infermeter.tasks.suites.phrases import phrase
from infermeter.tasks.task import UNPARSED, Grade, Item, ReplyText, right_if

# Without vowels, no name is a word.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
# The ways in which one context writes that `to` gets a value.
_NOTATIONS = (
    ("Set {to} = {source}.", "Let {to} = {source}.", "Now {to} = {source}.", "Assign {to} = {source}."),
    ("{to} := {source}.",),
    ("Copy {source} into {to}.", "Store {source} into {to}."),
    ("{to} takes the value of {source}.", "{to} is given the value of {source}."),
    ("{source} -> {to}.",),
)
_HOPS = (1, 3, 7)
_SPREAD = 0.25
# By level of stress.
_OTHER_CHAINS = (0, 2, 6, 16, 48)


def plot(setting: Setting) -> ContextPlan:
    random, hops = setting.random, _HOPS[setting.variant]
    names, values = _names(random), map(str, random.sample(range(10_000, 100_000), 64))
    notation = random.choice(_NOTATIONS)

    def chain(value: str) -> list[tuple[str, str]]:
        variables = [next(names) for _ in range(hops + 1)]
        return list(zip(variables, [value, *variables], strict=False))

    def written(steps: list[tuple[str, str]], depths: list[float]) -> list[Planted]:
        texts = [random.choice(notation).format(to=to, source=source) for to, source in steps]
        return list(zip(sorted(depths), texts, strict=True))

    asks, facts, decoys = [], [], []
    for _ in range(QUESTIONS_PER_CONTEXT):
        steps = chain(value := next(values))
        line = [to for to, _ in steps]
        for twist in random.sample(("branch", "second source", "overwrite"), random.randint(0, 2)):
            if twist == "second source":
                steps.insert(random.randint(0, len(steps)), (next(names), value))
            else:  # After the last hop, so that the chain keeps its length.
                early = random.choice(line[:-1])
                steps.append((next(names), early) if twist == "branch" else (early, next(values)))
        held: dict[str, str] = {}
        for to, source in steps:
            held[to] = held.get(source, source)
        holders = [name for name in held if held[name] == value]
        question = phrase("variables", setting.stress_level.language, random, value=value)
        asks.append(Ask(f"{hops} hop{'s' * (hops > 1)}", question, ", ".join(holders), sorted(holders)))
        facts += written(steps, [setting.near(_SPREAD) for _ in steps])
    for _ in range(_OTHER_CHAINS[setting.stress_level.of("distractors")]):
        decoys += written(steps := chain(next(values)), [random.random() for _ in steps])
    example = notation[0].format(to="B", source="A").removesuffix(".")
    return ContextPlan(asks, facts, decoys, rules=f'"{example}" gives B the value that A holds at that point.')


def _names(random: Random) -> Iterator[str]:
    base = len(_LETTERS)
    for number in random.sample(range(base**4), 512):
        yield "".join(_LETTERS[number // base**power % base] for power in range(4))


def grade(item: Item, reply: ReplyText) -> Grade:
    """Every variable of the chain, and no other."""
    stated = sorted(set(re.findall(rf"(?<![A-Z])[{_LETTERS}]{{4}}(?![A-Z])", making.final_answer(reply).upper())))
    return right_if(stated == Key.of(item).answer, ", ".join(stated)) if stated else UNPARSED


SUITE = LongSuite(
    name="variable-tracing",
    stresses=("distractors", "typos", "languages"),
    plot=plot,
    preface="The text below sets some variables, in order. Only the value that each has at the end counts.",
    form='End your reply with "Answer:" and only the names of those variables.',
)
TASK = SUITE.task(
    about="Follow assignments through a long text",
    grade=grade,
    rule="exact-set-3",
)
