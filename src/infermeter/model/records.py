"""What happened. Records hold facts only; every figure is derived from them."""

import struct
from collections.abc import Iterable
from typing import Literal

import msgspec

Status = Literal["ok", "failed", "cancelled"]
TokenSource = Literal["usage", "token_ids", "tokenizer", "chunks"]
# Whole numbers of eight bytes each. A list with one for every token would cost more than all the rest of a record.
Packed = bytes
# The `error` of a cancelled request whose end may have been in the lost part of a damaged log.
RECORD_LOST = "record_lost"
# That of one whose user hung up, as --cancel asked.
HUNG_UP = "hung_up"
# That of a reply which finished properly, with no output.
EMPTY = "empty"
# That of an attempt which was made again without our default temperature.
TEMPERATURE_REFUSED = "temperature_refused"
# That of the record which stands for an agent's episode without a request.
NO_CALL = "no_call"
# The `ending` of an episode that got to its answer, and of a replay that got to its last request.
ANSWERED, REPLAYED = "answered", "replayed"
# The characters in `prompt_start`.
KEPT_OF_PROMPT = 300
_EARLY_EPISODES, _EARLY_TURNS = 64, 5


def pack(numbers: Iterable[int]) -> Packed:
    listed = tuple(numbers)
    return struct.pack(f"{len(listed)}q", *listed)  # Several times quicker than `array`.


class RecordedCall(msgspec.Struct):
    """A tool call of a reply."""

    id: str
    name: str
    arguments: str


def read_calls(tool_calls: str | None) -> list[RecordedCall]:
    """From that field of a record."""
    return msgspec.json.decode(tool_calls, type=list[RecordedCall]) if tool_calls else []


class RequestRecord(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One request. Instants are nanoseconds on the monotonic clock since its phase began.

    `None` means unknown. A record is logged twice: without a `status` when the request leaves, so
    that a killed run knows what was in flight, and whole when it ends.
    """

    request_id: str
    warmup: bool = False
    episode: int
    sample: int
    turn: int = 0
    group: str | None = None
    # The turn whose history it continues, if any does.
    follows: int | None = None
    # The API of a call that a user's program made, or that is replayed.
    api: str | None = None
    # On an episode's first request, how long the episode had been going. On its last, how long that went on, and how
    # it ended. Only agents' episodes and replays have these.
    before_ns: int = 0
    after_ns: int = 0
    ending: str | None = None
    # The model that was asked for, if its row named one.
    model: str | None = None
    # Places, from 0: of the server among the URLs, of this try at the request, and of the stretch of a resumed run.
    server: int = 0
    attempt: int = 0
    stretch: int = 0
    # The process that sent it, from 0.
    worker: int = 0
    # Whether a later attempt took its place.
    superseded: bool = False

    status: Status | None = None
    error: str | None = None
    error_message: str | None = None
    http_status: int | None = None
    finish_reason: str | None = None
    # What the reply called the model, and its `system_fingerprint`.
    returned_model: str | None = None
    fingerprint: str | None = None
    due_ns: int
    # The time after `due_ns` that went on earlier attempts and the waits between them.
    retry_wait_ns: int = 0
    # Under a capped rate, the time after `due_ns` that it waited for a place.
    cap_wait_ns: int | None = None
    # How long after sending its user would hang up, whether or not it came to that.
    patience_ns: int | None = None
    sent_ns: int | None = None
    first_token_ns: int | None = None
    first_answer_ns: int | None = None
    last_token_ns: int | None = None
    ended_ns: int | None = None
    # When each chunk that held output arrived, in microseconds after `sent_ns`.
    chunk_us: Packed = b""
    # Places in `chunk_us` of chunks that were read late, together with a later one. The kernel keeps
    # only the newest stamp, so these times are upper bounds.
    blurred_chunks: Packed = b""
    kernel_stamps: bool = False
    # The chunks that came together at the start, the size of their text, and that of all the output.
    first_chunks: int = 1
    first_bytes: int | None = None
    output_bytes: int | None = None
    # The tokens that came after those chunks, if the server counted as it went.
    later_tokens: int | None = None
    # Time to open the connection, if it was opened for this request, and the part of that after due.
    connect_ns: int | None = None
    connect_wait_ns: int = 0
    resent: bool = False
    # The processor time that the client took to decode and check a batch's reply.
    decode_ns: int | None = None

    # The texts to embed or the documents to rank: those asked for or, if that is not known, those answered.
    inputs: int | None = None
    prompt_characters: int | None = None
    requested_input_tokens: int | None = None
    requested_output_tokens: int | None = None
    # The limit that we chose in its place, on a route that needs one.
    guessed_output_limit: int | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    # The input that was written to a cache, and the part of that with the longer, dearer lifetime.
    cache_write_tokens: int | None = None
    long_cache_write_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    # Whether `reasoning` is only a summary of those tokens.
    reasoning_summarised: bool = False
    token_source: TokenSource | None = None
    # How the reply says that it was served, and what it says that it cost.
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    charged_usd: float | None = None
    # Speculative decoding, where the server gives figures with each reply.
    draft_tokens: int | None = None
    accepted_draft_tokens: int | None = None
    # How many steps had 0, 1, 2... of their draft tokens accepted.
    draft_histogram: list[int] = []

    prompt_start: str = ""
    text: str = ""
    reasoning: str = ""
    # Whether a secret was taken out of the text or the tool calls.
    redacted: bool = False
    # A JSON list of `RecordedCall`.
    tool_calls: str | None = None

    @property
    def wait_s(self) -> float | None:
        """Of one that was answered: until its first output, or its end if none was streamed."""
        first_ns = self.first_token_ns or self.ended_ns
        is_timed = self.status == "ok" and first_ns is not None and self.sent_ns is not None
        return ((first_ns or 0) - (self.sent_ns or 0)) / 1e9 if is_timed else None

    @property
    def is_early(self) -> bool:
        """Whether it is one of the run's first requests, which are kept so that they can be timed again."""
        return self.episode < _EARLY_EPISODES and self.turn < _EARLY_TURNS and not self.warmup
