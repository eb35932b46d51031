"""The `long_context` part of a summary: success by length and depth, refused and cut prompts, and the cache."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from infermeter.analysis.statistics.scores import estimate
from infermeter.model import metrics
from infermeter.model.figures import cached_share
from infermeter.model.metric import OneRequest
from infermeter.model.records import RequestRecord
from infermeter.model.summary.tasks import AtLength, CacheGain, LongContext

K = TypeVar("K", bound=Hashable)

# The share of passes that a length needs, with all those below it, to count as effective.
THRESHOLD = 0.85
# A prompt was cut if the server counted less than this share of our tokens, by whether we had a tokenizer.
_WHOLE = {True: 0.97, False: 0.75}
_TOO_LONG = re.compile(
    r"context[ _-]?(length|size|window|limit)|too (long|large|many tokens)|max(imum)?[ _](model|seq|input|prompt)"
    r"|(input|prompt).{0,80}(exceed|longer than|at most|must have less|must be <)|exceeds? .{0,60}(tokens|length)",
    re.I,
)


RECORD_FIELDS = (
    "server", "stretch", "status", "http_status", "error_message", "sent_ns", "first_token_ns",
    "requested_input_tokens", "input_tokens", "cached_tokens",
)  # fmt: skip


class GradedRequest(RequestRecord, kw_only=True):
    """A graded request, with its place in the test."""

    context: int
    tokens: int
    depth: int | None
    passed: bool
    cut: bool = False

    @property
    def refused(self) -> bool:
        """A limit on the rate of tokens is not one on the context."""
        if self.status != "failed" or self.http_status in (None, 429):
            return False
        return self.http_status == 413 or bool(_TOO_LONG.search(self.error_message or ""))

    @property
    def ttft_ms(self) -> float:
        return OneRequest(self).value(metrics.TTFT.formula)


def summarise(asked: Sequence[GradedRequest], *, exact: bool) -> LongContext:
    for requests in _grouped(asked, lambda each: (each.context, each.server)).values():
        _mark_cut(requests, _WHOLE[exact])
    by_length = sorted(_grouped(asked, lambda each: each.tokens).items())
    by_cell = sorted(_grouped(asked, lambda each: (each.tokens, each.depth)).items())
    lengths = [_of_length(of_length) for _, of_length in by_length]
    effective, limit = _effective(lengths)
    return LongContext(
        threshold=THRESHOLD,
        effective_tokens=effective,
        limited_by=limit,
        lengths=lengths,
        cells=[_counts(of_cell, depth) for (_, depth), of_cell in by_cell],
        cache=_cache(asked),
    )


def _mark_cut(requests: Sequence[GradedRequest], whole: float) -> None:
    """By the largest count for the context, since some servers leave cached tokens out of theirs."""
    shares = [
        r.input_tokens / r.requested_input_tokens for r in requests if r.input_tokens and r.requested_input_tokens
    ]
    for request in requests:
        request.cut = (request.status == "ok" or bool(request.input_tokens)) and max(shares, default=1) < whole


def _counts(asked: Sequence[GradedRequest], depth: int | None = None) -> AtLength:
    """A right answer from a prompt that was cut shows nothing about that length."""
    return AtLength(
        tokens=asked[0].tokens,
        depth_percent=depth,
        attempted=len(asked),
        passed=sum(each.passed and not each.cut for each in asked),
        refused=sum(each.refused for each in asked),
        cut=sum(each.cut for each in asked),
        failed=sum(each.status != "ok" and not (each.refused or each.cut) for each in asked),
    )


def _of_length(asked: Sequence[GradedRequest]) -> AtLength:
    row, pairs = _counts(asked), _first_and_later(asked)
    row.accuracy = estimate([each.passed and not each.cut for each in asked], [each.context for each in asked])
    row.input_tokens = _median(each.input_tokens for each in asked if each.input_tokens)
    row.first_ttft_ms = _median(first.ttft_ms for first, _ in pairs)
    row.later_ttft_ms = _median(each.ttft_ms for _, later in pairs for each in later)
    return row


def _effective(lengths: Sequence[AtLength]) -> tuple[int | None, str]:
    """The length, and what ended it: the commonest cause at the next one."""
    effective = None
    for row in lengths:
        if row.passed / row.attempted < THRESHOLD:
            causes = row.losses | {"wrong": row.attempted - row.passed - sum(row.losses.values())}
            return effective, max(causes, key=causes.__getitem__)
        effective = row.tokens
    return effective, "untested"


def _first_and_later(asked: Sequence[GradedRequest]) -> list[tuple[GradedRequest, list[GradedRequest]]]:
    """For each context: its first request, and the other questions sent after the server had read that one.

    A question that is asked again is left out, and so is a resumed stretch, whose cache may be warm or cold.
    """
    sent = sorted(
        (each for each in asked if each.sent_ns is not None and not each.stretch), key=lambda e: e.sent_ns or 0
    )
    pairs = []
    for requests in _grouped(sent, lambda each: (each.context, each.server)).values():
        first, *others = (of_sample[0] for of_sample in _grouped(requests, lambda each: each.sample).values())
        if _is_timed(first):
            read_ns = first.first_token_ns or 0
            pairs.append((first, [each for each in others if _is_timed(each) and (each.sent_ns or 0) >= read_ns]))
    return pairs


def _is_timed(asked: GradedRequest) -> bool:
    return asked.status == "ok" and not asked.cut and asked.first_token_ns is not None


def _cache(asked: Sequence[GradedRequest]) -> CacheGain | None:
    """Each later question against the first of its own context."""
    if not (pairs := [(first, each) for first, later in _first_and_later(asked) for each in later]):
        return None
    without, with_cache = (sum(pair[side].ttft_ms for pair in pairs) for side in (0, 1))
    cached = cached_share((each.cached_tokens, each.input_tokens) for _, each in pairs)
    return CacheGain(len(pairs), without - with_cache, 1 - with_cache / without if without > 0 else None, cached)


def _grouped(asked: Iterable[GradedRequest], key: Callable[[GradedRequest], K]) -> dict[K, list[GradedRequest]]:
    groups = defaultdict(list)
    for each in asked:
        groups[key(each)].append(each)
    return groups


def _median(values: Iterable[float]) -> float | None:
    listed = list(values)
    return statistics.median_high(listed) if listed else None
