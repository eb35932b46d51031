"""Every metric, declared once.

The summary, limits, the live view, early stopping, sweeps, capacity, compare, cards, the leaderboard, watch, the export
and the manual's table all read this registry.
"""

from functools import partial
from math import nan
from typing import Any, TypeVar

from infermeter.model.metric import Metric, PerChunk, PerRequest, PerTask, Ratio, Requests, Total

M = TypeVar("M", bound=Metric)

METRICS: dict[str, Metric] = {}


def declare(metric: M) -> M:
    METRICS[metric.name] = metric
    return metric


def of_kind(kind: type[M]) -> list[M]:
    return [metric for metric in METRICS.values() if isinstance(metric, kind)]


def named(name: str | None) -> Metric | None:
    """By its key or its short name."""
    return next(
        (metric for metric in METRICS.values() if name in (metric.name, metric.short_name, *metric.aliases)), None
    )


def hidden_tokens(r: Requests) -> Any:
    """Reasoning tokens that the server counted and did not send, or sent only a summary of."""
    thought = r.where(r.reasoning_tokens > 0, r.reasoning_tokens, 0)
    # More chunks than the answer has tokens show that the thinking came in the text.
    in_text = r.chunks > 1.1 * (r.output_tokens - thought) + 2
    sent = (r.reasoning_bytes > 0) | in_text | (r.first_answer_ns > r.first_token_ns)
    return r.where(sent & (r.reasoning_summarised != 1), 0, thought)


def held_back(r: Requests) -> Any:
    """Whether the reply was kept, as by a proxy, and let go in a rush that says nothing of the model's pace."""
    tokens, span = r.where(r.output_tokens > 0, r.output_tokens, r.chunks), r.last_token_ns - r.first_token_ns
    waited = r.first_token_ns - r.sent_ns > 1e6 * tokens
    in_blocks = (r.first_chunks >= 3) & (8 * r.first_chunks > r.chunks)
    return r.trickled | (waited & (r.blurred == 0) & (tokens >= 3) & (in_blocks | (span < 0.15e6 * tokens)))


def counts_unsent_tokens(r: Requests) -> Any:
    """Whether the text is too short for its count, as when reasoning is billed and neither sent nor itemised."""
    tokens = r.output_tokens - hidden_tokens(r)
    # There was time to write them before the first chunk.
    had_time = 2 * (r.first_token_ns - r.sent_ns) * r.chunks > (tokens - r.chunks) * (
        r.last_token_ns - r.first_token_ns
    )
    too_short = r.output_bytes < r.where(had_time, 3, 1.5) * tokens
    return r.where((r.later_tokens > 0) | (r.draft_tokens > 0), False, too_short & (tokens > 1.25 * r.chunks + 2))


def tpot_at_worst(r: Requests) -> Any:
    """How many times slower the reply may have been written, if its count has reasoning that is not itemised.

    Each chunk is a token at least, a token is seldom over five bytes, and the wait had room for only so many.
    """
    tokens, span = r.output_tokens - hidden_tokens(r), r.last_token_ns - r.first_token_ns
    by_text = r.where(r.output_bytes / 5 > r.chunks, r.output_bytes / 5, r.chunks)
    by_time = tokens * span / (r.last_token_ns - r.sent_ns)
    sent = r.where(by_text > by_time, by_text, by_time)
    is_known = (r.later_tokens > 0) | (r.draft_tokens > 0) | (r.reasoning_tokens > 0) | (r.reasoning_bytes > 0)
    return r.where(is_known | (tokens <= sent + 2) | (sent < 2), 1, (tokens - 1) / (sent - 1))


def _tokens_at_start(r: Requests, tokens: Any) -> Any:
    """Those that came with the first chunk. Where a chunk holds several, they go by the size of its text."""
    chunks = r.where(r.chunks > 0, r.chunks, nan)
    size = r.where(r.output_bytes > 0, r.output_bytes, nan)
    by_size = tokens * r.where(r.first_bytes == 0, r.first_chunks / chunks, r.first_bytes / size)
    return r.where((tokens > 1.1 * chunks + 1) & (by_size > r.first_chunks), by_size, r.first_chunks)


def _tpot(r: Requests) -> Any:
    hidden = hidden_tokens(r)
    tokens, after_summary = r.output_tokens - hidden, (hidden > 0) & (r.first_answer_ns > r.first_token_ns)
    steps = r.where(r.later_tokens > 0, r.later_tokens, tokens - _tokens_at_start(r, tokens))
    steps = r.where(held_back(r) | counts_unsent_tokens(r), nan, r.where(after_summary, tokens - 1, steps))
    span = r.last_token_ns - r.where(hidden > 0, r.first_answer_ns, r.first_token_ns)
    return span / r.where(r.ok & (steps > 0) & (span > 0), steps, nan) / 1e6


def _send_lag(r: Requests) -> Any:
    """The wait for earlier attempts has that for a place in it."""
    excused = r.where(r.cap_wait_ns > r.retry_wait_ns, r.cap_wait_ns, r.retry_wait_ns)
    return (r.sent_ns - r.due_ns - excused) / 1e6


_TAIL = ("p50", "p90", "p99")
_ALWAYS = ("value",)
_first_output = partial(PerRequest, is_wait=True, needs_stream=True, compared=())
_energy_total = partial(Total, family="energy", part="energy")
_energy = partial(Ratio, family="energy", part="energy")
_cost = partial(Ratio, family="cost", part="cost")
_quality = partial(PerTask, family="quality", higher_is_better=True, compared=_ALWAYS)

# fmt: off
declare(_quality(
    "success_rate", "Success rate", "share", "tasks passed / tasks graded", "passed", alike="by question",
    detail="A failed request is a task not passed. A task of single questions calls it `accuracy`."))
declare(_quality("score", "Score", "score", "the mean partial score", "score", alike="by question"))
declare(_quality(
    "answered_success_rate", "Success rate if answered", "share", "tasks passed / tasks in which no request failed",
    "passed_if_answered", alike="by question"))
ANSWERED_SHARE = declare(_quality(
    "answered_share", "Requests answered", "share", "requests that did not fail", "answered"))
TIME_TO_COMPLETION = declare(PerTask(
    "time_to_completion_ms", "Time to completion", "ms",
    "from when a task was due to its end; for an agent, if it passed",
    "time_to_completion_ms", aliases=("time",), compared=("mean", "p90"),
    detail="Leaving out an agent's failures keeps one that gives up early from looking fast. It needs the grades, so "
    "cards and comparisons take it, and `--slo` takes `task`."))
TASK_TIME = declare(PerTask(
    "episode_ms", "Task time", "ms", "from when a task was due to its end, passed or not", "episode_ms",
    aliases=("task",), detail="A task that got no answer misses every limit."))

TTFT = declare(_first_output(
    "ttft_ms", "TTFT", "ms", "from sending to the first token",
    lambda r: (r.first_token_ns - r.start_ns) / 1e6, compared=("mean", "p90"), swept=_TAIL, shown="live",
    detail="It ends at the first chunk with text, reasoning or part of a tool call. Without streaming there is none."))
declare(_first_output(
    "ttft_from_due_ms", "TTFT from due", "ms", "to the first token, from when the request was scheduled",
    lambda r: (r.first_token_ns - r.due_ns) / 1e6, shown="on the page",
    detail="This is what MLPerf calls TTFT."))
FIRST_ANSWER = declare(_first_output(
    "first_answer_ms", "First answer", "ms", "to the first token that is not reasoning",
    lambda r: (r.first_answer_ns - r.start_ns) / 1e6,
    detail="Text between tags such as `<think>` or `[THINK]` counts as reasoning too."))
TPOT = declare(PerRequest(
    "tpot_ms", "TPOT", "ms", "per output token, after the first", _tpot, needs_stream=True, swept=_TAIL, shown="live",
    detail="It is the time from the first chunk to the last, over the tokens that came after the first chunk. Those "
    "are known from running usage or token ids, or else by the first chunk's share of the text. Where reasoning is "
    "counted and not sent, it is over the answer alone. It is absent if the reply was buffered, or if its count is "
    "unknown or far more than its text holds. A limit on it is unproven if over 10% of replies lack it, or if it is "
    "met only by tokens that the text does not account for. If over half lack it, the run has none."))
CHUNK_GAP = declare(PerChunk(
    "chunk_gap_ms", "Chunk gap", "ms", "between chunks of one reply",
    detail="Its statistics are over all gaps, and chunks that were read late share the time that they span. At p99 a "
    "reply of 200 chunks may stall once, so limit p99.9 for rarer stalls."))
E2E = declare(PerRequest(
    "e2e_ms", "End to end", "ms", "from sending to the last token",
    lambda r: r.where(r.ok, r.last_token_ns - r.start_ns, nan) / 1e6, is_wait=True, compared=(), swept=_TAIL))
# Only a reply that ended has these.
WHOLE_TIMES = (E2E, TIME_TO_COMPLETION, TASK_TIME)
SEND_LAG = declare(PerRequest(
    "send_lag_ms", "Send lag", "ms", "how late the client sent",
    _send_lag, compared=(), detail="Time spent on earlier attempts or at a cap is left out."))
CAP_WAIT = declare(PerRequest(
    "cap_wait_ms", "Wait at cap", "ms", "under a capped rate, from due until there was a place",
    lambda r: r.cap_wait_ns / 1e6, of_all=True, compared=(), swept=("p50", "p90")))
declare(PerRequest(
    "connect_ms", "Connect", "ms", "opening a connection; not part of TTFT",
    lambda r: r.connect_ns / 1e6, of_all=True, compared=(), shown="on the page",
    detail="It includes the TLS handshake."))
PER_USER = declare(PerRequest(
    "output_tokens_per_s_per_user", "Tokens/s for one user", "tokens/s", "1 / TPOT",
    lambda r: 1000 / _tpot(r), higher_is_better=True, needs_stream=True, compared=(), swept=("p50",),
    short_label="Per user", shown="on the page",
    detail="Its high percentiles are the fast requests, so limit p10 or p1."))
FAILED_SHARE = declare(Total(
    "failed_share", "Requests failed", "share", "requests that failed, were empty or were never answered",
    family="reliability", aliases=("errors",),
    detail="A request that was cut off counts as never answered if it had been silent for 0.5 s, and for twice as long "
    "as any answered one."))
REQUEST_RATE = declare(Ratio(
    "requests_per_s", "Requests/s", "requests/s", "ok requests a second, sustained",
    "ok", "seconds", short_label="Req/s", higher_is_better=True, swept=_ALWAYS))
PASS_RATE = declare(Ratio(
    "passed_per_s", "Correct work", "tasks/s", "tasks passed a second, sustained",
    "passes", "seconds", higher_is_better=True, part="quality",
    detail="It is absent if a judge left some ungraded, or if the task has only partial scores. Its interval is "
    "that of the success rate."))
TOKEN_RATE = declare(Ratio(
    "output_tokens_per_s", "Output tokens/s", "tokens/s", "output tokens a second, of all users, sustained",
    "tokens", "seconds", short_label="Tokens/s", higher_is_better=True, compared=_ALWAYS, swept=_ALWAYS,
    detail="Tokens of cancelled requests count, and those of failed ones do not."))
declare(Ratio(
    "requests_per_s_per_gpu", "Requests/s per GPU", "requests/s", "requests/s over `--gpus`",
    "ok", "gpu_seconds", higher_is_better=True))
PER_GPU = declare(Ratio(
    "output_tokens_per_s_per_gpu", "Output tokens/s per GPU", "tokens/s", "output tokens/s over `--gpus`",
    "tokens", "gpu_seconds", short_label="Per GPU", higher_is_better=True, compared=_ALWAYS, swept=_ALWAYS))
INPUT_RATE = declare(Ratio(
    "inputs_per_s", "Inputs/s", "inputs/s", "texts embedded or documents ranked a second, sustained",
    "inputs", "seconds", higher_is_better=True, compared=_ALWAYS, swept=_ALWAYS))
INPUTS_PER_GPU = declare(Ratio(
    "inputs_per_s_per_gpu", "Inputs/s per GPU", "inputs/s", "inputs/s over `--gpus`",
    "inputs", "gpu_seconds", higher_is_better=True, compared=_ALWAYS, swept=_ALWAYS))
INPUT_TOKEN_RATE = declare(Ratio(
    "input_tokens_per_s", "Input tokens/s", "tokens/s", "tokens embedded or ranked a second, sustained",
    "batch_tokens", "seconds", higher_is_better=True, swept=_ALWAYS,
    detail="It needs the server's usage. Most servers count a query once for each document."))
ACCEPTANCE = declare(Total(
    "acceptance_rate", "Drafted tokens accepted", "share", "of the tokens that speculative decoding drafted",
    higher_is_better=True, part="speculation", short_label="Accepted"))
declare(Total(
    "real_time_factor", "Real-time factor", "", "seconds of waiting for each second of audio", part="transcription"))
declare(Total(
    "word_error_rate", "Word error rate", "share", "words substituted, lost or added / words said",
    family="quality", part="transcription"))

declare(_energy_total("joules", "Energy", "J", "within the meters' boundary, idle power included"))
declare(_energy_total(
    "mean_watts", "Mean power", "W", "joules / duration", swept=_ALWAYS,
    detail="A gate on it also holds `steady_watts`, the mean over the steady part."))
declare(_energy_total("peak_watts", "Peak power", "W", "the highest mean power over one second"))
declare(_energy("joules_per_request", "Joules per request", "J", "over the ok requests", "joules", "ok"))
declare(_energy(
    "joules_per_task", "Joules per task", "J", "over the tasks that ended", "joules", "tasks", compared=_ALWAYS))
declare(_energy(
    "joules_per_passed_task", "Joules per passed task", "J", "all joules, failures included, over the tasks passed",
    "joules", "passes", alike="by question", compared=_ALWAYS, swept=_ALWAYS,
    detail="It is absent if none passed, or if a judge left some ungraded. Its interval joins Wilson's for the pass "
    "rate with one for a task's mean energy, and covers the choice of tasks, not the meter's error."))
declare(_energy(
    "joules_per_output_token", "Joules per token", "J", "over the output tokens",
    "joules", "tokens", compared=_ALWAYS, swept=_ALWAYS,
    detail="It depends on the load, so compare it only at a stated one."))
declare(_energy(
    "joules_per_input", "Joules per input", "J", "over the texts embedded or documents ranked",
    "joules", "inputs", swept=_ALWAYS))
declare(_energy(
    "output_tokens_per_joule", "Tokens per joule", "tokens/J", "output tokens for each joule",
    "tokens", "joules", higher_is_better=True))

declare(Total(
    "usd", "Cost", "$", "the bill for the tokens, or for the hours and electricity", family="cost", part="cost",
    detail="It includes failed requests and leaves out the warm-up, which is `warmup_usd`."))
declare(_cost("usd_per_request", "Cost per request", "$", "over the ok requests", "usd", "ok"))
declare(_cost("usd_per_task", "Cost per task", "$", "over the tasks that ended", "usd", "tasks", compared=_ALWAYS))
declare(_cost(
    "usd_per_passed_task", "Cost per passed task", "$", "all dollars, failures included, over the tasks passed",
    "usd", "passes", alike="by question", compared=_ALWAYS, swept=_ALWAYS,
    detail="Its interval is made as that of joules per passed task is."))
declare(_cost(
    "usd_per_million_tokens", "Cost per million tokens", "$", "over input and output tokens together",
    "usd", "all_tokens", 1e6))
declare(_cost(
    "usd_per_million_output_tokens", "Cost per million output tokens", "$", "over the output tokens",
    "usd", "tokens", 1e6, swept=_ALWAYS,
    detail="The cost of the input is included."))
declare(_cost(
    "usd_per_million_inputs", "Cost per million inputs", "$", "over the texts embedded or documents ranked",
    "usd", "inputs", 1e6, swept=_ALWAYS))
declare(_cost(
    "output_tokens_per_usd", "Tokens per dollar", "tokens/$", "output tokens for each dollar",
    "tokens", "usd", higher_is_better=True))
# fmt: on
