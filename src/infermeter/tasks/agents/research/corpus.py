"""Invents towns, people and companies, and writes an entry on each."""

from dataclasses import dataclass, field
from random import Random
from typing import Self

_SYLLABLES = "bal cor dra fen gal hul jor kel lum mar nov ost pel quin ral sor tam ul vor wen yar zan".split()
_ENDINGS = {
    "town": ("wick", "burg", "holm", "mouth"),
    "person": ("son", "ova", "ani", "ez"),
    "company": ("ix", "tek", "ora"),
}
_TRADES = "bicycles glassware pumps maps telescopes paper sails clocks".split()
_OF_EACH_KIND = 16
YEARS = (2022, 2023, 2024)

_WORDS = {
    "population": ("Its population is {:,}.", "The last census counted {:,} residents."),
    "elevation": ("It lies {:,} metres above sea level.", "Its elevation is {:,} metres."),
    "mayor": ("Its mayor is {}.", "{} serves as mayor."),
    "birth year": ("They were born in {}.", "Their year of birth is {}."),
    "number of patents": ("They hold {} patents.", "{} patents bear their name."),
    "birthplace": ("Their birthplace is {}.", "They are a native of {}."),
    "founding year": ("It was founded in {}.", "It has traded since {}."),
    "number of employees": ("It has {:,} employees.", "{:,} people work there."),
    "founder": ("Its founder is {}.", "{} set it up."),
    "home town": ("Its home town is {}.", "It is based in {}."),
    "main supplier": ("Its main supplier is {}.", "It buys mostly from {}."),
}
# For each kind of subject: the kind that each of its links leads to, and the range of each of its figures.
LINKS = {
    "town": {"mayor": "person"},
    "person": {"birthplace": "town"},
    "company": {"founder": "person", "home town": "town", "main supplier": "company"},
}
FIGURES = {
    "town": {"population": (4000, 900_000), "elevation": (12, 2400)},
    "person": {"birth year": (1925, 1965), "number of patents": (11, 240)},
    "company": {"founding year": (1986, 2018), "number of employees": (40, 9000)},
}


@dataclass
class Topic:
    name: str
    kind: str
    figures: dict[str, int]
    links: dict[str, str] = field(default_factory=dict)
    subsidiaries: list[str] = field(default_factory=list)
    # What the entry says, where a correction gives the true figure.
    misprints: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Corpus:
    subjects: dict[str, Topic]

    @classmethod
    def draw(cls, random: Random) -> Self:
        stems = iter(random.sample([a + b for a in _SYLLABLES for b in _SYLLABLES if a != b], 3 * _OF_EACH_KIND))
        subjects = [
            Topic(next(stems).title() + random.choice(_ENDINGS[kind]), kind, _figures(random, kind))
            for kind in LINKS
            for _ in range(_OF_EACH_KIND)
        ]
        names = {kind: [subject.name for subject in subjects if subject.kind == kind] for kind in LINKS}
        for subject in subjects:
            for link, kind in LINKS[subject.kind].items():
                subject.links[link] = random.choice([name for name in names[kind] if name != subject.name])
        return cls({subject.name: subject for subject in subjects})

    def of_kind(self, kind: str) -> list[Topic]:
        return [subject for subject in self.subjects.values() if subject.kind == kind]

    def documents(self, random: Random) -> dict[str, str]:
        """Each text under its title."""
        by_title = {}
        for subject in self.subjects.values():
            by_title[subject.name] = _entry(random, subject)
            for figure, printed in subject.misprints.items():
                true = subject.figures[figure]
                by_title[f"{subject.name}: correction"] = f"The {figure} is {true}, not {printed} as we printed."
        return by_title


def hearsay(random: Random, subject: Topic) -> dict[str, str]:
    """Documents on the same subject that give other figures, and say that they are not to be trusted."""

    def claims() -> str:
        return " ".join(f"The {name} may be {value}." for name, value in _figures(random, subject.kind).items())

    sources = ("forum post", "rumour", "early draft", "anonymous letter")
    return {f"{subject.name}: {source}": f"Unverified, and known to be wrong. {claims()}" for source in sources}


def revenue(year: int) -> str:
    return f"{year} revenue"


def _figures(random: Random, kind: str) -> dict[str, int]:
    figures = {name: random.randint(*ends) for name, ends in FIGURES[kind].items()}
    return figures | {revenue(year): random.randint(90, 9000) * 10_000 for year in YEARS if kind == "company"}


def _entry(random: Random, subject: Topic) -> str:
    facts: dict[str, object] = {**subject.figures, **subject.misprints, **subject.links}
    sentences = [random.choice(_WORDS[name]).format(value) for name, value in facts.items() if name in _WORDS]
    if subject.kind == "company":
        unit, size = random.choice((("million", 10**6), ("thousand", 10**3)))
        amounts = ", ".join(f"{subject.figures[revenue(year)] / size:,g} in {year}" for year in YEARS)
        sentences.append(f"Revenue, in {unit}s of dollars: {amounts}.")
    if subject.subsidiaries:
        sentences.append(f"Its subsidiaries are {', '.join(subject.subsidiaries)}.")
    random.shuffle(sentences)
    what = {"town": "a town", "person": "an inventor", "company": f"a maker of {random.choice(_TRADES)}"}
    return " ".join([f"{subject.name} is {what[subject.kind]}.", *sentences])
