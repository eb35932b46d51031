"""Copies what a reply showed into the request's record."""

import bisect
import itertools
from collections.abc import Mapping

import msgspec

from infermeter.model.episode import Request
from infermeter.model.finding import counted
from infermeter.model.records import EMPTY, KEPT_OF_PROMPT, RequestRecord, pack
from infermeter.wire.blocks import joined
from infermeter.wire.endpoint import Endpoint
from infermeter.wire.reader import ReplyReader
from infermeter.wire.reply import Reply
from infermeter.workloads.reasoning import answer_in, may_hold_reasoning

_LONGEST_NAME = 200
# Chunks that are closer than this, and than half their mean gap, came together.
_TOGETHER_NS = 1_000_000
_MOST_BYTES_IN_A_TOKEN = 11


def describe_prompt(request: Request) -> str:
    """The start of the prompt, or of a conversation's last message."""
    prompt = request.prompt or next(iter(request.batch), "")
    last = prompt if isinstance(prompt, str) or not len(prompt) else prompt[-1]
    content = last.get("content") if isinstance(last, Mapping) else last
    if isinstance(content, list):
        content = " ".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content[:KEPT_OF_PROMPT] if isinstance(content, str) else ""


def prompt_characters(request: Request) -> int | None:
    """Of plain text alone, which is quick to count and is never too many."""
    if isinstance(prompt := request.prompt, str):
        return len(prompt) + sum(map(len, request.batch))
    contents = (message.get("content") for message in prompt if isinstance(message, Mapping))
    return sum(len(text) for text in contents if isinstance(text, str)) if isinstance(prompt[0], Mapping) else None


def fill_record(record: RequestRecord, reader: ReplyReader, endpoint: Endpoint, zero_ns: int, now: int) -> None:
    """A reader that is not done was cancelled."""
    reply, scrub = reader.reply, endpoint.scrub
    record.status = "cancelled" if not reader.done else "failed" if reader.error else "ok"
    if reader.error:
        record.error, record.error_message = reader.error.kind, scrub(joined([reader.error.message]))
        if reader.http.status == 401 and endpoint.held_back:
            record.error_message = f"{record.error_message[:200].rstrip('.')}. {endpoint.held_back}"
    record.http_status, record.decode_ns = reader.http.status, reader.decode_ns
    record.finish_reason = reply.finish_reason and scrub(joined([reply.finish_reason]))
    record.returned_model = reply.model and scrub(reply.model)[:_LONGEST_NAME]
    record.fingerprint = reply.fingerprint and scrub(reply.fingerprint)[:_LONGEST_NAME]
    for name in ("service_tier", "speed", "inference_geo"):
        if served := getattr(reply, name):
            setattr(record, name, scrub(joined([served]))[:_LONGEST_NAME])
    record.ended_ns = (reply.now if reader.http.complete or reply.ended else now) - zero_ns
    record.text, record.reasoning = (
        scrub.from_speech(text := joined(reply.text)),
        scrub.from_speech(joined(reply.reasoning)),
    )
    record.redacted = record.text != text

    if reply.stamps and record.sent_ns is not None:
        record.last_token_ns = reply.stamps[-1] - zero_ns
        # Without streaming there is no first token to time, only the whole reply.
        if endpoint.settings.stream and reply.results is None:
            record.first_token_ns = reply.stamps[0] - zero_ns
            answer = _first_answer(record, reply)
            record.first_answer_ns = answer and answer - zero_ns
        sent = zero_ns + record.sent_ns
        record.chunk_us = pack([(stamp - sent) // 1000 for stamp in reply.stamps])
        record.blurred_chunks = pack(reply.blurred)

    if reply.tool_calls:
        calls = [
            {"id": joined([call.id]), "name": joined([call.name]), "arguments": joined([call.arguments])}
            for call in reply.tool_calls.values()
        ]
        record.tool_calls = scrub.from_speech(written := msgspec.json.encode(calls).decode())
        record.redacted |= record.tool_calls != written
    if reply.stamps:
        record.output_bytes = len(f"{record.reasoning}{record.text}{record.tool_calls or ''}".encode())
    if record.first_token_ns is not None:
        _measure_start(record, reply)
    _count_tokens(record, reply)
    if reply.results is not None:
        _count_results(record, reply.results, endpoint.top_n)
    at_limit = reply.output_tokens and reply.output_tokens == record.requested_output_tokens
    if at_limit and record.finish_reason == "stop" and not endpoint.api.tells_length:
        record.finish_reason = "length"
    # A recording may be silent, an agent may have nothing to add, and hidden reasoning may use up a limit.
    may_be_empty = (
        record.turn
        or record.api
        or not endpoint.api.streams
        or (record.finish_reason == "length" and record.output_tokens)
    )
    is_forced = record.finish_reason == "length" or endpoint.settings.ignore_eos
    has_output = reply.stamps and (is_forced or reply.tool_calls or record.reasoning or not record.text.isspace())
    if record.status == "ok" and not (has_output or may_be_empty):
        record.status, record.error, record.error_message = "failed", EMPTY, "the reply finished with no output"


def _count_results(record: RequestRecord, results: list[int], top_n: int | None) -> None:
    record.output_tokens, record.token_source = 0, "usage"
    record.inputs = inputs = record.inputs or len(results)
    if len(results) not in (inputs, min(inputs, top_n or inputs)):
        problem = f"the reply has {counted(len(results), 'result')} for {counted(inputs, 'input')}"
    elif not 0 <= min(results) <= max(results) < inputs:
        problem = f"the reply has a result for an input that is not among the {inputs}"
    else:
        return
    record.status, record.error, record.error_message = "failed", "wrong_count", problem


def _measure_start(record: RequestRecord, reply: Reply) -> None:
    """What came with the first chunk was made before it, so it is no part of the time after it."""
    stamps, counts, first = reply.stamps, reply.running_counts, 1
    together_ns = min(_TOGETHER_NS, (stamps[-1] - stamps[0]) / (2 * len(stamps)))
    while first < len(stamps) and stamps[first] - stamps[first - 1] < together_ns:
        first += 1
    record.first_chunks = first
    pieces = itertools.islice(itertools.chain(reply.reasoning, reply.text), first)
    record.first_bytes = len("".join(pieces).encode(errors="replace"))
    if first in counts and counts.get(len(stamps), 0) - counts[first] >= len(stamps) - first > 0:
        record.later_tokens = counts[len(stamps)] - counts[first]


def _first_answer(record: RequestRecord, reply: Reply) -> int | None:
    """A server with no reasoning parser leaves the thinking in the text, between tags."""
    if not (may_hold_reasoning(record.text) and len(reply.text) == len(reply.stamps)):
        return reply.first_answer
    text = "".join(reply.text)
    if (span := answer_in(text)) == slice(0, len(text)):
        return reply.first_answer
    if not (answer := text[span].lstrip()):
        return None
    ends = list(itertools.accumulate(map(len, reply.text)))
    return reply.stamps[bisect.bisect_right(ends, span.stop - len(answer))]


def _count_tokens(record: RequestRecord, reply: Reply) -> None:
    # Servers that do not count send zeros: no prompt is empty, and no output has no tokens.
    record.input_tokens = reply.input_tokens or None
    record.cached_tokens, record.reasoning_tokens = reply.cached_tokens, reply.reasoning_tokens
    record.cache_write_tokens, record.long_cache_write_tokens = reply.cache_write_tokens, reply.long_cache_write_tokens
    record.charged_usd = reply.charged_usd
    record.reasoning_summarised = reply.reasoning_summarised
    record.draft_tokens, record.accepted_draft_tokens = reply.draft_tokens, reply.accepted_draft_tokens
    record.draft_histogram = reply.draft_histogram
    # A count that was then overtaken by the chunks is not of the whole reply.
    current = reply.counted_at == len(reply.stamps) or (reply.output_tokens or 0) >= len(reply.stamps)
    if current and (reply.output_tokens or (reply.output_tokens == 0 and not reply.stamps)):
        record.output_tokens, record.token_source = reply.output_tokens, "usage"
    elif reply.token_ids:
        record.output_tokens, record.token_source = len(reply.token_ids), "token_ids"
    elif reply.streamed and not (record.status == "ok" and _holds_several_tokens_a_chunk(record, len(reply.stamps))):
        record.output_tokens, record.token_source = len(reply.stamps), "chunks"


def _holds_several_tokens_a_chunk(record: RequestRecord, chunks: int) -> bool:
    text, cap = record.reasoning + record.text, record.requested_output_tokens or 0
    filled_its_limit = record.finish_reason == "length" and 1.5 * chunks < cap <= len(text) / 2
    return filled_its_limit or len(text.split()) > 1.5 * chunks or len(text.encode()) > _MOST_BYTES_IN_A_TOKEN * chunks
