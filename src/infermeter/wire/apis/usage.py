"""A reply's `usage`, under the names that the routes and their many speakers give it."""

from typing import Any

import msgspec

from infermeter.wire.reply import Reply


class Lifetimes(msgspec.Struct, gc=False):
    """The tokens written to a cache, by how long they stay."""

    ephemeral_5m_input_tokens: int | None = None
    ephemeral_1h_input_tokens: int | None = None
    ttl_12h_tokens: int | None = None

    @property
    def long(self) -> int | None:
        return self.ephemeral_1h_input_tokens or self.ttl_12h_tokens


class TokenDetails(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_tokens_details: Lifetimes | None = None
    reasoning_tokens: int | None = None
    thinking_tokens: int | None = None


class Usage(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    reasoning_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None
    # The same on the responses and messages routes.
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None
    # DeepSeek's, Moonshot's and Mistral's names.
    prompt_cache_hit_tokens: int | None = None
    cached_tokens: int | None = None
    num_cached_tokens: int | None = None
    # Anthropic's, which gateways pass on.
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: Lifetimes | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    # What OpenRouter charged.
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None


_NO_DETAILS = TokenDetails()


def read_usage(usage: Usage, reply: Reply) -> None:
    prompt, output = (
        _given(usage.prompt_tokens, usage.input_tokens),
        _given(usage.completion_tokens, usage.output_tokens),
    )
    details = usage.prompt_tokens_details or usage.input_tokens_details or _NO_DETAILS
    thought = usage.completion_tokens_details or usage.output_tokens_details or _NO_DETAILS
    reasoning = _given(thought.reasoning_tokens, thought.thinking_tokens or None, usage.reasoning_tokens)
    cached = _given(
        details.cached_tokens, usage.cache_read_input_tokens, usage.prompt_cache_hit_tokens, usage.cached_tokens,
        usage.num_cached_tokens,
    )  # fmt: skip
    written = _given(details.cache_write_tokens, usage.cache_creation_input_tokens)
    if prompt is not None and output is not None:
        prompt += _left_out_of_prompt(usage, prompt, output, cached or 0, written or 0, reasoning or 0)
        # Some services leave the thinking out of the completion, and in the total.
        if prompt and (unlisted := (usage.total_tokens or 0) - prompt - output) > 0:
            output, reasoning = output + unlisted, reasoning or unlisted
    reply.count(prompt, cached, output, reasoning)
    lifetimes = details.cache_write_tokens_details or usage.cache_creation
    reply.count_writes(written, lifetimes.long if lifetimes else None)
    reply.service_tier = usage.service_tier or reply.service_tier
    reply.speed, reply.inference_geo = usage.speed or reply.speed, usage.inference_geo or reply.inference_geo
    if usage.cost is not None:
        reply.charged_usd = _charged(usage)


def _given(*counts: int | None) -> int | None:
    """A gateway may fill the usual field with 0 and give the count under another name."""
    return next(filter(None, counts), 0 if 0 in counts else None)


def _left_out_of_prompt(usage: Usage, prompt: int, output: int, cached: int, written: int, reasoning: int) -> int:
    """Anthropic counts the cache apart from the prompt. Some gateways add it in, and some do not."""
    unlisted = (usage.total_tokens or 0) - prompt - output
    must_be_apart = cached + written > prompt
    may_be_apart = (usage.cache_read_input_tokens or usage.cache_creation_input_tokens) and unlisted != reasoning
    if must_be_apart or may_be_apart:
        for apart in (cached + written, written):
            if apart and unlisted in (apart, apart + reasoning):
                return apart
    return cached + written if must_be_apart else 0


def _charged(usage: Usage) -> float | None:
    """With the user's own key, `cost` is only OpenRouter's fee."""
    upstream = usage.cost_details.get("upstream_inference_cost") if isinstance(usage.cost_details, dict) else None
    parts: list[Any] = [usage.cost, upstream] if usage.is_byok else [usage.cost]
    return float(sum(parts)) if all(type(part) in (int, float) and 0 <= part < 1e9 for part in parts) else None
