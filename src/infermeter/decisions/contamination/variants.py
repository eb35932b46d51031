"""Changes how a question is written, and not what it asks."""

import re
from dataclasses import dataclass, replace
from random import Random

from infermeter.tasks.task import Item

_NAMES = (
    """James John Robert Michael David Richard Joseph Thomas Charles Daniel Matthew Anthony Paul Steven Andrew Kevin
    Brian George Edward Jason Jacob Gary Eric Larry Justin Scott Brandon Greg Patrick Jack Dennis Jerry Tyler Aaron
    Adam Henry Nathan Peter Kyle Josh Tom Tim Bob Jim Ben Dan Mike Tony Harry Fred Carl Carlos Ted Billy""".split(),
    """Mary Patricia Jennifer Linda Elizabeth Barbara Susan Jessica Sarah Karen Nancy Lisa Betty Sandra Ashley Emily
    Donna Michelle Carol Amanda Melissa Laura Amy Angela Anna Emma Nicole Helen Rachel Janet Maria Julie Olivia Lauren
    Megan Hannah Martha Sara Alice Sophia Jane Sally Jenny Kate Lucy Jill Wendy Tina Claire Carla Lily Mia""".split(),
)
_NUMBERS = "two three four five six seven eight nine ten eleven twelve".split()
_SMALL_NUMBER = re.compile(r"(?<=[A-Za-z,] )([2-9]|1[0-2])(?= [a-z]{3})")
_PHRASES = {
    "How many more": "How many additional",
    "How much": "Exactly how much",
    "How many": "Exactly how many",
    "What is": "What exactly is",
    "What was": "What exactly was",
    "Which of the following": "Which of these",
    "in total": "altogether",
    "per day": "each day",
    "per week": "each week",
    "buys": "purchases",
    "bought": "purchased",
    "wants to": "would like to",
    "needs to": "has to",
}
_PHRASE = re.compile(rf"\b(?:{'|'.join(_PHRASES)})\b")
_OPTIONS = re.compile(r"^A\. .*(?:\n[B-Z]\. .*)+", re.M)
_REFERS_TO_OTHERS = re.compile(r"\b(?i:above|below|neither|both)\b|\b[A-J],? (?:and|or) [A-J]\b")


@dataclass(frozen=True)
class Variant:
    question: str
    # If the options were moved: the letter that is right now, and the options in their new order.
    letter: str | None = None
    options: tuple[str, ...] = ()


def vary(item: Item, random: Random) -> Variant | None:
    """Nothing if no rule applies. Names change only in word problems, since elsewhere they may be of real people."""
    match = _OPTIONS.search(item.question)
    stem, rest = (item.question[: match.start()], item.question[match.start() :]) if match else (item.question, "")
    if "```" not in stem:
        stem = _PHRASE.sub(lambda phrase: _PHRASES[phrase[0]], stem)
    if re.fullmatch(r"-?[\d,.]+", item.expected) and len(re.findall(r"\d+", stem)) > 1:
        stem = _SMALL_NUMBER.sub(lambda digits: _NUMBERS[int(digits[0]) - 2], _renamed(stem, random))
    if match and (moved := _moved(match[0].split("\n"), item.expected, random)):
        return replace(moved, question=stem + moved.question + item.question[match.end() :])
    return Variant(stem + rest) if stem + rest != item.question else None


def _renamed(text: str, random: Random) -> str:
    """A name that is part of a longer one stays."""
    present, new = set(re.findall(r"\w+", text)), dict[str, str]()
    for names in _NAMES:
        in_text = [
            name for name in names if name in present and not re.search(rf"\b{name} [A-Z]|(?:St\.|King) {name}", text)
        ]
        free = [name for name in names if name not in present]
        new |= dict(zip(in_text, random.sample(free, min(len(in_text), len(free))), strict=False))
    return re.sub(r"\w+", lambda word: new.get(word[0], word[0]), text)


def _moved(lines: list[str], right: str, random: Random) -> Variant | None:
    """Every option gets another letter."""
    letters, options = [line[0] for line in lines], [line[3:] for line in lines]
    if right not in letters or any(map(_REFERS_TO_OTHERS.search, options)):
        return None
    shift = random.randrange(1, len(lines))
    moved = tuple(options[index - shift] for index in range(len(lines)))
    listed = "\n".join(f"{letter}. {option}" for letter, option in zip(letters, moved, strict=True))
    return Variant(listed, letters[(letters.index(right) + shift) % len(lines)], moved)
