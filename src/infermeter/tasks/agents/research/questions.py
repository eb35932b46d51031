"""Asks questions of a corpus, and notes which of its subjects lead to the answer."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from random import Random

from infermeter.tasks.agents.research.corpus import FIGURES, LINKS, YEARS, Corpus, Topic, revenue

_MOST_WALKS = 2000
_ROUNDED = "Round to one decimal place."
_WORDS = {
    "lookup": ("What is {}?", "Look up {}.", "I need {} for an article.", "Can you tell me {}?", "Find {}."),
    "total": ("What is the sum of {} and {}?", "Add {} to {}.", "Taken together, what do {} and {} come to?",
              "Find {} and {}, and give their total."),
    "mean": ("What is the mean of {} and {}?", "Give the average of {} and {}.",
             "Which number is halfway between {} and {}?"),
    "larger": ("Give the larger of two figures: {} and {}.", "Compare {} with {}. What is the higher figure?",
               "Of {} and {}, report the greater number."),
    "difference": ("By how much does {} exceed {}?", "How far is {} above {}?", "From {}, subtract {}.",
                   "What is {} minus {}?"),
    "years": ("How many years lie between {} and {}?", "Count the years from {} to {}.",
              "How long after {}, in years, is {}?"),
    "growth": ("By what percentage did the revenue of {} change from {} to {}?",
               "For {}, give the change in revenue between {} and {}, in percent.",
               "How did the revenue of {} move from {} to {}, as a percentage?"),
    "share": ("What is {} as a percentage of {}?", "Express {} as a percentage of {}.",
              "Divide {} by {}, and give the result as a percentage."),
    "group": ("Taking the subsidiaries of {} together, what was their {} revenue per employee, in dollars?",
              "Pool the subsidiaries of {}. How many dollars of {} revenue did they earn for each employee?",
              "For all subsidiaries of {} as one group, divide the {} revenue in dollars by the staff."),
}  # fmt: skip
_AMOUNTS = (
    ("town", "population"),
    ("town", "elevation"),
    ("person", "number of patents"),
    ("company", "number of employees"),
)


@dataclass(frozen=True)
class Question:
    text: str
    answer: Fraction
    rounded: bool = False


class Questioner:
    """`hops` is how many links lie between a name in the question and the subject that it means."""

    def __init__(self, corpus: Corpus, random: Random, hops: int, misprints: bool) -> None:
        self._corpus, self._random, self._hops, self._misprints = corpus, random, hops, misprints
        # The subjects that have to be read.
        self.route: set[str] = set()
        self._meant: set[str] = set()

    def lookup(self) -> Question:
        kind = self._random.choice(list(FIGURES))
        phrase, value = self._quantity(kind, self._random.choice(list(FIGURES[kind])))
        return Question(self._worded("lookup", phrase), value)

    def total(self) -> Question:
        (first, a), (second, b) = self._two_amounts()
        return Question(self._worded("total", first, second), a + b)

    def mean(self) -> Question:
        (first, a), (second, b) = self._two_amounts()
        return Question(self._worded("mean", first, second), (a + b) / 2)

    def larger(self) -> Question:
        (first, a), (second, b) = self._two_amounts()
        return Question(self._worded("larger", first, second), max(a, b))

    def difference(self) -> Question:
        (low, a), (high, b) = sorted(self._two_amounts(), key=lambda match: match[1])
        return Question(self._worded("difference", high, low), b - a)

    def years_between(self) -> Question:
        (born, a), (founded, b) = self._quantity("person", "birth year"), self._quantity("company", "founding year")
        return Question(self._worded("years", born, founded), b - a)

    def growth(self) -> Question:
        phrase, company = self._subject("company")
        first, last = sorted(self._random.sample(YEARS, 2))
        change = Fraction(company.figures[revenue(last)], company.figures[revenue(first)]) - 1
        text = f"{self._worded('growth', phrase, first, last)} A fall is negative."
        return Question(f"{text} {_ROUNDED}", 100 * change, rounded=True)

    def share(self) -> Question:
        (part, a), (whole, b) = self._two_amounts()
        return Question(f"{self._worded('share', part, whole)} {_ROUNDED}", 100 * a / b, rounded=True)

    def group_revenue(self) -> Question:
        phrase, parent = self._subject("company")
        others = [company for company in self._corpus.of_kind("company") if company is not parent]
        group, year = self._random.sample(others, self._random.randint(3, 5)), self._random.choice(YEARS)
        parent.subsidiaries = [company.name for company in group]
        self.route.update(parent.subsidiaries)
        dollars = sum(company.figures[revenue(year)] for company in group)
        staff = sum(self._read(company, "number of employees") for company in group)
        text = self._worded("group", phrase, year)
        return Question(f"{text} {_ROUNDED}", Fraction(dollars, staff), rounded=True)

    def _worded(self, kind: str, *slots: object) -> str:
        return self._random.choice(_WORDS[kind]).format(*slots)

    def _two_amounts(self) -> list[tuple[str, Fraction]]:
        """The same figure of two subjects."""
        kind, figure = self._random.choice(_AMOUNTS)
        return [self._quantity(kind, figure) for _ in range(2)]

    def _quantity(self, kind: str, figure: str) -> tuple[str, Fraction]:
        phrase, subject = self._subject(kind)
        return f"the {figure} of {phrase}", Fraction(self._read(subject, figure))

    def _read(self, subject: Topic, figure: str) -> int:
        if self._misprints and self._random.random() < 0.5:
            subject.misprints[figure] = subject.figures[figure] + self._random.choice((-9, -7, 6, 9))
        return subject.figures[figure]

    def _subject(self, kind: str) -> tuple[str, Topic]:
        """One of that kind that the question has not meant yet, and the words that lead to it. There may be none."""
        subjects = self._corpus.subjects
        for _ in range(_MOST_WALKS):
            path = [self._random.choice(list(subjects.values()))]
            phrase = f'"{path[0].name}"'
            for _ in range(self._hops):
                link = self._random.choice(list(LINKS[path[-1].kind]))
                path.append(subjects[path[-1].links[link]])
                phrase = f"the {link} of {phrase}"
            names = {subject.name for subject in path}
            if path[-1].kind == kind and path[-1].name not in self._meant and len(names) == len(path):
                self._meant.add(path[-1].name)
                self.route |= names
                return phrase, path[-1]
        raise LookupError


# For each difficulty: the kinds of question, which take turns, each with its hops.
KINDS: dict[str, tuple[tuple[Callable[[Questioner], Question], int], ...]] = {
    "easy": ((Questioner.lookup, 0), (Questioner.total, 0), (Questioner.difference, 0), (Questioner.larger, 0)),
    "medium": (
        (Questioner.difference, 1),
        (Questioner.growth, 1),
        (Questioner.years_between, 1),
        (Questioner.total, 2),
        (Questioner.share, 1),
        (Questioner.mean, 1),
        (Questioner.larger, 2),
    ),
    "hard": (
        (Questioner.group_revenue, 1),
        (Questioner.difference, 3),
        (Questioner.share, 3),
        (Questioner.group_revenue, 2),
        (Questioner.total, 4),
        (Questioner.mean, 3),
        (Questioner.growth, 3),
    ),
}
