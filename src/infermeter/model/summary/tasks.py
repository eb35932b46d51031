"""The parts of a summary that come from tasks with a right answer."""

from typing import Self

from infermeter.model.figures import Estimate, Part, Statistic

_MOST_UNGRADED_SHARE = 0.01


class JudgeUsage(Part, kw_only=True):
    """What the judge was asked for. Tokens and dollars are None unless it reported its usage with every reply."""

    requests: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    usd: float | None = None

    def __add__(self, other: Self) -> Self:
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in self.__struct_fields__}
        return type(self)(**{name: sum(pair) for name, pair in pairs.items() if None not in pair})


class Scored(Part, kw_only=True):
    """A grader that gives only partial scores has `scored` in place of `passed` and `wrong`."""

    questions: int
    attempted: int
    passed: int | None = None
    wrong: int | None = None
    scored: int | None = None
    unparsed: int
    truncated: int
    failed: int
    ungraded: int
    cancelled: int
    # The main one first.
    metrics: dict[str, Estimate]

    @property
    def too_many_ungraded(self) -> bool:
        return self.ungraded > _MOST_UNGRADED_SHARE * self.attempted

    def count(self, outcome: str) -> int:
        return getattr(self, outcome) or 0


class Quality(Scored, kw_only=True):
    task: str
    rule: str
    judge: str | None = None
    pass_mark: float | None = None
    judge_usage: JudgeUsage | None = None
    passed_per_s: float | None = None
    passed_per_s_interval: Estimate | None = None
    categories: dict[str, Scored] = {}


class Calls(Part):
    """Of a task whose tools are not run, only the first two are known, and of a user's agent only the first."""

    total: int
    invalid: int | None = None
    redundant: int | None = None
    refused: int | None = None
    injected_failures: int | None = None
    cache_hits: int | None = None
    bytes_sent: int | None = None
    bytes_returned: int | None = None
    latency_ms: Statistic | None = None


class Rounds(Part):
    success_rates: list[float]
    standard_deviation: float
    inconsistent_tasks: int


class Started(Part):
    """The episodes that began cold, or warm."""

    episodes: int
    success_rate: Estimate | None = None
    time_to_completion_ms: Statistic | None = None
    episode_ms: Statistic | None = None
    first_ttft_ms: Statistic | None = None
    first_cached_share: float | None = None


class Agent(Part, kw_only=True):
    protocol: str
    episodes: int
    endings: dict[str, int]
    time_to_completion_ms: Statistic | None = None
    time_to_completion_split_ms: dict[str, float] = {}
    episode_ms: Statistic | None = None
    episode_split_ms: dict[str, float]
    first_useful_action_ms: Statistic | None = None
    useful_episodes: int | None = None
    model_calls: Statistic | None = None
    input_tokens: Statistic | None = None
    output_tokens: Statistic | None = None
    tool_calls: Statistic | None = None
    calls_over_fewest: float | None = None
    calls: Calls
    tools: dict[str, Calls] | None = None
    repeats: Rounds | None = None
    cold: Started | None = None
    warm: Started | None = None


class AtLength(Part, kw_only=True):
    """The questions of one length, or of one depth at it."""

    tokens: int
    depth_percent: int | None = None
    attempted: int
    passed: int
    refused: int
    cut: int
    failed: int
    accuracy: Estimate | None = None
    input_tokens: float | None = None
    first_ttft_ms: float | None = None
    later_ttft_ms: float | None = None

    @property
    def losses(self) -> dict[str, int]:
        return {"refused": self.refused, "cut": self.cut, "failed": self.failed}


class CacheGain(Part):
    later_questions: int
    saved_ms: float
    saved_share: float | None = None
    cached_share: float | None = None


class LongContext(Part, kw_only=True):
    threshold: float
    effective_tokens: int | None = None
    limited_by: str
    lengths: list[AtLength]
    cells: list[AtLength]
    cache: CacheGain | None = None


class AtNoise(Part):
    level: int
    word_error_rate: Estimate


class Transcription(Part):
    word_error_rate: Estimate
    words: int
    errors: int
    levels: list[AtNoise] = []
    audio_s: float | None = None
    real_time_factor: float | None = None
    audio_s_per_s: float | None = None


class AtLevel(Part):
    level: int
    name: str
    attempted: int
    passed: int
    failed: int
    success_rate: Estimate
    # The task's first partial score, if it has one.
    facts: Estimate | None = None
    turns_right: Estimate | None = None
    word_accuracy: Estimate | None = None
    change: Estimate | None = None


class Stressed(Part):
    kind: str
    levels: list[AtLevel]
