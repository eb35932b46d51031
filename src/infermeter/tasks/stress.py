"""Degrades a suite's questions by steps.

A stressed suite asks each question at every level, in neighbouring places: `divmod(place, len(levels))` gives the
question and the step. The stored scores therefore need no column for the level.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from infermeter.errors import InfermeterError
from infermeter.spec.groups.suite import Stress
from infermeter.workloads import prose

# By level.
LANGUAGES = {"en": "English", "es": "Spanish", "de": "German", "ru": "Russian", "zh": "Chinese"}
PADDING_TOKENS = (0, 1024, 2048, 4096, 8192)
TYPO_SHARES = (0, 0.15, 0.3, 0.6, 1)
SIGNAL_TO_NOISE_DB = (None, 20, 10, 5, 0)
BRIGHTNESS = (1, 0.5, 0.25, 0.12, 0.06)

_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {key: row[max(0, at - 1) : at] + row[at + 1 : at + 2] for row in _KEY_ROWS for at, key in enumerate(row)}
_QUOTED_OR_WORD = re.compile(r'"[^"\n]*"|\S+')
_PLAIN_WORD = re.compile(r"([A-Za-z])([a-z]{3,})([.,;:!?]*)")


@dataclass(frozen=True)
class StressLevel:
    """One level of one stress. The default is none."""

    kind: str | None = None
    level: int = 0

    def of(self, kind: str) -> int:
        return self.level if kind == self.kind else 0

    @property
    def language(self) -> str:
        return list(LANGUAGES)[self.of("languages")]

    def typos(self, text: str, random: Random) -> str:
        """Only plain words of four letters or more are touched, and none in quotes, so the answer stays knowable."""
        share = TYPO_SHARES[self.of("typos")]

        def mistyped(match: re.Match[str]) -> str:
            word = _PLAIN_WORD.fullmatch(match[0])
            return word[1] + _slip(word[2], random) + word[3] if word and random.random() < share else match[0]

        return _QUOTED_OR_WORD.sub(mistyped, text) if share else text

    def padding(self, random: Random) -> str:
        """Prose that has nothing to do with any question."""
        sentences, chosen, left = prose.sentences(random), [], PADDING_TOKENS[self.of("context")]
        while left > 0:
            chosen.append(next(sentences))
            left -= len(re.findall(r"\w+|\S", chosen[-1]))
        return " ".join(chosen)

    def __str__(self) -> str:
        level = self.level
        described = {
            "context": f"{PADDING_TOKENS[level]:,} more tokens",
            "distractors": f"distractors, step {level}",
            "typos": f"typos in {TYPO_SHARES[level]:.0%} of words",
            "languages": LANGUAGES[self.language],
            "noise": f"{SIGNAL_TO_NOISE_DB[level]} dB signal to noise",
            "dim": f"{BRIGHTNESS[level]:.0%} of the light",
        }
        return described[self.kind] if self.kind and (level or self.kind == "languages") else "no stress"


def stress_levels(stress: Stress | None, task: str, supported: Sequence[str]) -> list[StressLevel]:
    if stress is None:
        return [StressLevel()]
    if stress.kind not in supported:
        raise InfermeterError(f"--stress {stress.kind} does not apply to {task}, which takes: {', '.join(supported)}.")
    return [StressLevel(stress.kind, level) for level in stress.levels]


def _slip(letters: str, random: Random) -> str:
    """A letter is dropped, doubled, swapped with the next, or replaced by a key beside it."""
    at = random.randrange(len(letters) - 1)
    this, following = letters[at], letters[at + 1]
    slips = [following, this * 2 + following, following + this, random.choice(_NEIGHBOURS[this]) + following]
    return letters[:at] + random.choice([slip for slip in slips if slip != this + following]) + letters[at + 2 :]
