"""research-agent: a question whose answer takes several searches of an invented corpus, and a calculation."""

import contextlib
from collections.abc import Sequence
from fractions import Fraction
from random import Random

import msgspec

from infermeter.tasks.agents.calculator import calculate
from infermeter.tasks.agents.research.corpus import Corpus, hearsay
from infermeter.tasks.agents.research.questions import KINDS, Question, Questioner
from infermeter.tasks.agents.search import Index
from infermeter.tasks.agents.suite import Case, Draw, Example, Suite, World, generate
from infermeter.tasks.agents.tools import AskedCall, Tool, by_name, from_function
from infermeter.tasks.grading.numbers import final_number, show_number

NAME = "research-agent"
_SYSTEM = """Answer the question from an encyclopedia of towns, people and companies that you do not know: search it \
for each name. A correction overrides an entry. End your reply with "The answer is N", where N is a number."""
_EXAMPLES = (
    Example(
        'What is the elevation of "Ashford"?',
        [("search", {"query": "Ashford"}, "[Ashford] Ashford is a town. Its population is 2,750. "
          "It lies 8 metres above sea level. Its mayor is Brisk.")],
        "It lies 8 metres above sea level. The answer is 8",
    ),
    Example(
        'What is the birth year of "Brisk"?',
        [("search", {"query": "Brisk"}, "[Brisk] Brisk is an inventor. They were born in 1901. They hold 3 patents.")],
        "They were born in 1901. The answer is 1901",
    ),
)  # fmt: skip
# The entries that a search gives.
_FOUND = {"easy": 1, "medium": 3, "hard": 3}
# Half of the last place, so that a tie may go either way.
_ROUNDING = Fraction(1, 20)


class _ResearchKey(msgspec.Struct):
    documents: dict[str, str]
    # How many entries a search gives, and the subjects that have to be read.
    found: int
    route: list[str]
    # As a fraction, and whether the question asks for one decimal place.
    answer: str
    rounded: bool


def search(state: tuple[Index, int], query: str) -> str:
    """Search the encyclopedia, best for one name at a time."""
    index, most = state
    return index.search(query, most)


def make_case(draw: Draw) -> Case:
    corpus, question, route = _ask(draw, draw.random("case"))
    documents, noise = corpus.documents(draw.random("words")), draw.stress_level.of("distractors")
    random = draw.random("hearsay")
    rumours = [entry for name in route for entry in list(hearsay(random, corpus.subjects[name]).items())[:noise]]
    answer = question.answer
    found = _FOUND[draw.difficulty] + noise
    key = _ResearchKey(dict(rumours) | documents, found, route, str(answer), question.rounded)
    return Case(
        messages=[{"role": "system", "content": _SYSTEM}, {"role": "user", "content": draw.stressed(question.text)}],
        tools=[tool.schema() for tool in _tools(Index({}), 0).values()],
        expected=f"{float(answer):.1f}" if question.rounded else show_number(answer),
        category=draw.difficulty,
        fewest_calls=len(route),
        key=msgspec.to_builtins(key),
    )


def _ask(draw: Draw, random: Random) -> tuple[Corpus, Question, list[str]]:
    """A corpus whose links lead nowhere far enough is drawn again."""
    kinds = KINDS[draw.difficulty]
    ask, hops = kinds[draw.number % len(kinds)]
    while True:
        corpus = Corpus.draw(random)
        writer = Questioner(corpus, random, hops, misprints=draw.difficulty == "hard")
        with contextlib.suppress(LookupError):
            return corpus, ask(writer), sorted(writer.route)


def _tools(index: Index, most: int) -> dict[str, Tool]:
    return by_name(from_function(function, state=(index, most), reads_only=True) for function in (search, calculate))


class ResearchWorld(World):
    def __init__(self, case: Case) -> None:
        self._key, self._expected = msgspec.convert(case.key, _ResearchKey), case.expected
        self.tools = _tools(Index(self._key.documents), self._key.found)

    def is_useful(self, call: AskedCall, result: str) -> bool:
        return call.name == "search" and any(f"[{name}]" in result for name in self._key.route)

    def has_answer(self, reply: str) -> bool:
        return final_number(reply, guess=False) is not None

    def fault(self, reply: str, calls: Sequence[AskedCall]) -> str | None:
        if (given := final_number(reply)) is None:
            return "the reply does not settle on one number"
        right = abs(given - Fraction(self._key.answer)) <= _ROUNDING * self._key.rounded
        return None if right else f"it answered {show_number(given)}, not {self._expected}"


SUITE = Suite(
    name=NAME,
    about="Answer a question by several searches and a calculation",
    rule="research-4",
    cases=lambda spec: generate(NAME, spec, make_case),
    open=ResearchWorld,
    examples=_EXAMPLES,
)
