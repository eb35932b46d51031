"""The shapes that the rules take, and each round's seeds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

OFFLINE, SERVER, INTERACTIVE, SINGLE_STREAM = SCENARIOS = ("Offline", "Server", "Interactive", "SingleStream")
OPEN_LOOP = (SERVER, INTERACTIVE)
PERFORMANCE, ACCURACY, TEST06, TEST07, TEST09 = MODES = ("performance", "accuracy", "TEST06", "TEST07", "TEST09")

MIN_DURATION_S = 600
SERVER_PERCENTILE, SINGLE_STREAM_PERCENTILE = Fraction(99, 100), Fraction(90, 100)


def in_loadgen(scenario: str) -> str:
    """LoadGen knows Interactive as Server."""
    return SERVER if scenario in OPEN_LOOP else scenario


class Seeds(NamedTuple):
    qsl: int
    sample_index: int
    schedule: int


ROUNDS = {
    "v5.0": Seeds(6023615788873153749, 15036839855038426416, 9933818062894767841),
    "v5.1": Seeds(1780908523862526354, 14771362308971278857, 18209322760996052031),
    "v6.0": Seeds(2465351861681999779, 14276810075590677512, 3936089224930324775),
    "v6.1": Seeds(2085463073848966840, 2747215439041700203, 16159082839903944936),
}


@dataclass(frozen=True)
class Limits:
    """What the 99th percentile must stay below, in milliseconds."""

    ttft: float | None = None
    tpot: float | None = None
    e2e: float | None = None

    def given(self) -> dict[str, float]:
        return {metric: limit for metric, limit in vars(self).items() if limit is not None}


@dataclass(frozen=True)
class Length:
    """Inclusive bounds on how much the model writes: `gen_len` (characters in all) or `tokens_per_sample`."""

    metric: str
    low: float
    high: float | None
    # The rules' own upper bound, where it is stricter than the submission checker's.
    doubtful_above: float | None = None


@dataclass(frozen=True)
class Generation:
    min_tokens: int
    max_tokens: int
    temperature: float = 0
    reasoning_effort: str | None = None


@dataclass(frozen=True)
class SpeculationRule:
    """The one form of speculative decoding that Interactive allows."""

    head: str
    algorithm: str
    steps: int = 3
    top_k: int = 1


@dataclass(frozen=True)
class Benchmark:
    """One benchmark as one round defines it."""

    name: str
    model: str
    # Matches the model's name, in lower case and with only letters and digits left.
    model_pattern: str
    data: str
    file: str
    samples: int
    scenarios: Mapping[str, Limits]
    generation: Generation
    # The reference model's scores, of which a tier asks a share.
    reference: Mapping[str, float]
    length: Length | None
    tiers: tuple[str, ...] = ("99",)
    # Whether the results folder is named after the tier, as in llama2-70b-99.
    tier_in_folder: bool = False
    tests: tuple[str, ...] = (TEST06,)
    eos_ids: tuple[int, ...] = (2,)
    accuracy_samples: int | None = None
    accuracy_generation: Generation | None = None
    speculation: SpeculationRule | None = None
    # Where LoadGen counts no tokens, it assumes this many for each sample.
    assumed_tokens: int | None = None
    edge: bool = False
    # What keeps a run over HTTP from being exact.
    caveats: tuple[str, ...] = ()
    round: str = field(default="", kw_only=True)

    def samples_in(self, mode: str) -> int:
        if mode == TEST07:
            return TEST07_SAMPLES
        return (self.accuracy_samples if mode == ACCURACY else None) or self.samples

    def generation_in(self, mode: str) -> Generation:
        thorough = self.accuracy_generation or self.generation
        if mode == TEST07:
            return replace(thorough, max_tokens=self.generation.max_tokens)
        return thorough if mode == ACCURACY else self.generation

    def thresholds(self, tier: str) -> dict[str, float]:
        return {name: float(Decimal(str(score)) * Decimal(tier) / 100) for name, score in self.reference.items()}

    def folder(self, tier: str) -> str:
        return f"{self.name.replace('gpt-j', 'gptj')}-{tier}" if self.tier_in_folder else self.name


TEST06_QUERIES = 100
TEST07_SAMPLES, TEST07_THRESHOLD = 990, 60.698
TEST09_TOKENS = (1150.38, 1406.02)
