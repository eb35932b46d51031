"""Weka traces: sessions as counts of tokens, and ids of blocks. Equal ids within a session get equal text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from infermeter.agents.calls import Call
from infermeter.agents.sessions import RecordedSession, ReplayStep, Timed, waits
from infermeter.tokenizer import Tokenizer
from infermeter.workloads.files import Row
from infermeter.workloads.writers import TextWriter

_Ids = NDArray[np.int64]
_Count = Annotated[int, msgspec.Meta(ge=0, le=20_000_000)]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_LONGEST_PASSAGE, _LOOKED_BACK = 4096, 64


class _WekaEntry(msgspec.Struct):
    """A request, or a sub-agent with its own."""

    t: _Seconds
    model: str | None = None
    input: _Count = msgspec.field(name="in", default=0)
    out: _Count = 0
    hash_ids: list[Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]] = []
    api_time: _Seconds | None = None
    requests: "list[_WekaEntry] | None" = None


class _WekaTrace(msgspec.Struct):
    requests: list[_WekaEntry]
    block_size: Annotated[int, msgspec.Meta(ge=1, le=_LONGEST_PASSAGE)]
    tool_tokens: _Count | None = None
    system_tokens: _Count | None = None


class _Prompt(NamedTuple):
    """Its blocks are the first `kept` of an earlier prompt's, and then its own."""

    base: int | None
    kept: int
    own: _Ids
    tokens: int


def read(rows: Iterable[Row], seed: int, salt: int, tokenizer: Tokenizer | None) -> Iterator[RecordedSession]:
    writer = TextWriter(_LONGEST_PASSAGE, seed, salt, tokenizer)
    return filter(None, (_session(row, number, writer) for number, row in enumerate(rows)))


def _session(row: Row, number: int, writer: TextWriter) -> RecordedSession | None:
    try:
        trace = msgspec.convert(row.fields, _WekaTrace)
    except msgspec.ValidationError as error:
        raise row.error(f"this is no Weka trace: {error}") from None
    if not (requests := sorted(_answered(trace.requests), key=lambda each: each[0])):
        return None
    timed, prompts, ids = list[Timed](), list[_Prompt](), list[_Ids]()
    for start_s, agent, entry in requests:
        ids.append(np.array(entry.hash_ids, np.int64))
        earlier = [
            index
            for index, (_, other_agent, other) in enumerate(requests[: len(timed)])
            if other_agent == agent and other.model == entry.model
        ]
        common = {index: _in_common(ids[index], ids[-1]) for index in earlier[-_LOOKED_BACK:]}
        base = max(reversed(common), key=common.__getitem__, default=None)
        kept = 0 if base is None else common[base]
        start_s -= requests[0][0]
        # One that overlaps the others, or shares little with them, is a parallel agent that the trace does not name.
        fitting = [
            index for index in common if 2 * common[index] >= len(ids[index]) - 1 and _is_over(timed[index], start_s)
        ]
        follows = max(reversed(fitting), key=common.__getitem__, default=None)
        timed.append(Timed(start_s, start_s + (entry.api_time or 0), follows))
        prompts.append(_Prompt(base, kept, ids[-1][kept:].copy(), entry.input))
    steps = [
        ReplayStep(wait, call.follows, entry.out, entry.input)
        for wait, call, (_, _, entry) in zip(waits(timed), timed, requests, strict=True)
    ]
    # All users of an agent have its tools and its system prompt.
    common_ids = ids[0][: ((trace.tool_tokens or 0) + (trace.system_tokens or 0)) // trace.block_size]
    common_places = {block: index for index, block in enumerate(common_ids.tolist())}
    return RecordedSession(steps, partial(_copy, prompts, number, trace.block_size, common_places, writer))


def _answered(entries: Sequence[_WekaEntry]) -> Iterator[tuple[float, int, _WekaEntry]]:
    """Each with its time and its agent. Older traces count a sub-agent's times from its own start."""
    for ordinal, entry in enumerate(entries, 1):
        for request in entry.requests or [entry]:
            if request.input and request.out:
                yield request.t + entry.t * (request.t + 1e-6 < entry.t), ordinal * (request is not entry), request


def _is_over(call: Timed, now_s: float) -> bool:
    """A trace's times are not exact."""
    return now_s >= call.end_s - 0.05 * (call.end_s - call.start_s)


def _in_common(one: _Ids, other: _Ids) -> int:
    size = min(len(one), len(other))
    return int(np.argmax(np.append(one[:size] != other[:size], True)))


def _copy(
    prompts: Sequence[_Prompt], trace: int, size: int, common: dict[int, int], writer: TextWriter, words: str
) -> Callable[[int], Call]:
    owner, texts = int(words.strip("[] ") or "0", 16) + (trace << 32), dict[int, str]()

    def passage(key: tuple[int, ...], length: int) -> str:
        number = hash(key)  # Of whole numbers, it is the same in every process.
        return writer.write([writer.passage(number, length, writer.starts[number % len(writer.starts)], first=False)])

    def block(name: int) -> str:
        if name not in texts:
            texts[name] = passage((common[name],) if name in common else (owner, name), size)
        return texts[name]

    def call(step: int) -> Call:
        tokens, names = prompts[step].tokens, _ids_of(prompts, step)
        whole = min(len(names), tokens // size)
        rest = range(whole * size, tokens, _LONGEST_PASSAGE)
        ending = (passage((owner, step, at), min(_LONGEST_PASSAGE, tokens - at)) for at in rest)
        return Call("chat", {"messages": [{"role": "user", "content": "".join([*map(block, names[:whole]), *ending])}]})

    return call


def _ids_of(prompts: Sequence[_Prompt], step: int) -> list[int]:
    parts, index, wanted = [prompts[step].own], prompts[step].base, prompts[step].kept
    while index is not None and wanted:
        earlier = prompts[index]
        parts.append(earlier.own[: max(0, wanted - earlier.kept)])
        index, wanted = earlier.base, min(wanted, earlier.kept)
    ids: list[int] = np.concatenate(parts[::-1]).tolist()
    return ids
