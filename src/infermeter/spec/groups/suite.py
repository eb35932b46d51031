"""How a generated suite is shaped and stressed, and the memory that a local server may take."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from infermeter.spec import values
from infermeter.spec.option import Options, Role, option
from infermeter.spec.values import as_list

STRESSES = ("context", "distractors", "typos", "languages", "noise", "dim")
HIGHEST_LEVEL = 4
LONG_CONTEXT = ("needle", "variable-tracing", "aggregation", "document-brief")
QUESTIONS_PER_CONTEXT = 3
DEVICE = "device-assistant"
STRESSED = (*LONG_CONTEXT, "visual-qa", "transcribe", DEVICE, "support-agent", "research-agent")

_USUAL_LENGTHS = tuple(2**power for power in range(10, 16))
_SHORTEST, _LONGEST = 1000, 2**24
_TOKENS_PER = {"": 1, "k": 2**10, "m": 2**20}
_BYTES_PER = {"mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30, "tib": 2**40}


@dataclass(frozen=True)
class Stress:
    kind: str
    levels: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.kind}:{','.join(map(str, self.levels))}"


def parse_stress(value: Any) -> Stress:
    kind, colon, written = values.text(str(value)).partition(":")
    kind = values.one_of(*STRESSES)(kind.strip())
    try:
        levels = _several(values.whole(0, HIGHEST_LEVEL))(written) if colon else tuple(range(HIGHEST_LEVEL + 1))
    except ValueError:
        raise ValueError(f"takes levels from 0 to {HIGHEST_LEVEL}, as in {kind}:0,2,4, not {value!r}") from None
    return Stress(kind, levels)


def _several(parse: Callable[[str], int]) -> Callable[[Any], tuple[int, ...]]:
    def parse_all(value: Any) -> tuple[int, ...]:
        texts = as_list(value)
        return tuple(sorted({parse(part.strip()) for text in texts for part in str(text).split(",")}))

    return parse_all


def _length(written: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([km]?)", written.lower())
    if not match or not _SHORTEST <= (tokens := round(float(match[1]) * _TOKENS_PER[match[2]])) <= _LONGEST:
        raise ValueError(f"must be token counts from 1000 to 16M, such as 4k,32k,128k, not {written!r}")
    return tokens


def _depth(written: str) -> int:
    return values.whole(0, 100)(written.removesuffix("%"))


def parse_size(value: Any) -> int:
    """Bytes."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", str(value).strip().lower())
    if not match or match[2] not in _BYTES_PER or not (size := round(float(match[1]) * _BYTES_PER[match[2]])):
        raise ValueError(f"must be a size with its unit, such as 800MB, 4GB or 7.5GiB, not {value!r}")
    return size


def _joined(numbers: tuple[int, ...]) -> str | None:
    return ",".join(map(str, numbers)) or None


@dataclass(frozen=True, init=False, repr=False, eq=False)
class SuiteOptions(Options):
    stress: Stress | None = option(
        parse_stress,
        "KIND[:LEVELS]",
        f"Ask each question at levels 0 to {HIGHEST_LEVEL} of one stress: {', '.join(STRESSES)}.",
        store=str,
    )
    lengths: tuple[int, ...] = option(
        _several(_length),
        "TOKENS,...",
        "The contexts of a long-context task, as in 4k,32k,128k. Default: 1k to 32k, doubling.",
        (),
        aliases=("context_lengths",),
        store=_joined,
    )
    depths: tuple[int, ...] = option(
        _several(_depth), "PERCENT,...", "Where in them the facts lie. Default: 0,25,50,75,100.", (), store=_joined
    )
    spoken: bool | None = option(values.boolean, None, "Send the questions of device-assistant as speech.")
    max_memory: int | None = option(
        parse_size,
        "SIZE",
        "Fail if the resident memory of a server on this machine peaks above SIZE, such as 4GB.",
        store=lambda size: f"{size / 1e6:.6f}".rstrip("0").rstrip(".") + "MB",
        roles=[Role.GATE],
    )

    @property
    def context_lengths(self) -> tuple[int, ...]:
        return self.lengths or _USUAL_LENGTHS

    @property
    def stress_levels(self) -> tuple[int, ...]:
        """Without a stress there is only level 0."""
        return self.stress.levels if self.stress else (0,)

    def samples_alike(self, task: str | None) -> int:
        """How many neighbouring samples are one observation: a question at each level, and those on its context."""
        return len(self.stress_levels) * (QUESTIONS_PER_CONTEXT if task in LONG_CONTEXT else 1)
