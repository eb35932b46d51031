"""OpenAI's embeddings route: a batch of texts, and a vector for each in one JSON reply."""

import binascii
import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from infermeter.model.episode import Request
from infermeter.wire.apis.base import Api, Settings
from infermeter.wire.apis.usage import Usage, read_usage
from infermeter.wire.decoding import decode, error_text, quote
from infermeter.wire.reply import Reply, ReplyError

# NaN is written as null by some servers. llama.cpp's route without `/v1` wraps each vector in a list.
_Numbers = list[float | list[float | None] | None]


class _Embedding(msgspec.Struct, gc=False):
    index: int | None = None
    embedding: _Numbers | str | None = None


class _Embeddings(msgspec.Struct, gc=False):
    data: list[_Embedding] | None = None
    usage: Usage | None = None
    error: Any = None


class Batched(Api):
    """An API that answers a batch of inputs at once, and writes no text."""

    forms = frozenset({"batch"})
    streams = False

    def read_event(self, data: bytes, reply: Reply) -> None:
        raise ReplyError("malformed", f"the reply came as a stream, which was not asked for: {quote(data)}")

    def count(self, usage: Usage | None, reply: Reply) -> None:
        """First of all, since a reply that fails is billed too."""
        if usage:
            usage.prompt_tokens = usage.prompt_tokens or usage.total_tokens
            read_usage(usage, reply)

    def conclude(self, indexes: Sequence[int | None], reply: Reply) -> None:
        """Whoever knows what was asked checks the count. Gemini leaves an index of 0 out."""
        given = [index for index in indexes if index is not None]
        if len(set(given)) < len(given):
            raise ReplyError("wrong_count", "the reply answers one input twice")
        reply.results = [position if index is None else index for position, index in enumerate(indexes)]
        reply.stamps.append(reply.now)
        reply.finish("stop")


class Embeddings(Batched):
    route = "/embeddings"

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        # OpenAI's SDK asks for base64 too. It is a quarter of the size, and far quicker to write and to check.
        return {"model": settings.model, "input": request.batch, "encoding_format": "base64"}

    def read_body(self, data: bytes, reply: Reply) -> None:
        body = _Embeddings(decode(data, list[_Embedding])) if is_list(data) else decode(data, _Embeddings)
        if body.error:
            raise ReplyError("server_error", error_text(data))
        self.count(body.usage, reply)
        if body.data is None:
            raise ReplyError("malformed", f"the reply holds no embeddings: {quote(data)}")
        if not body.data:
            raise ReplyError("wrong_count", "the reply holds no vector")
        lengths, signs = zip(
            *(_checked(item.embedding, position) for position, item in enumerate(body.data)), strict=True
        )
        if min(lengths) != max(lengths):
            raise ReplyError("bad_vector", f"the vectors differ in length, from {min(lengths)} to {max(lengths)}")
        if not any(signs):  # So llama.cpp answers when it has failed to compute them.
            raise ReplyError("bad_vector", "every vector is all zeros")
        self.conclude([item.index for item in body.data], reply)


def is_list(data: bytes) -> bool:
    return data[:64].lstrip().startswith(b"[")


def _checked(vector: Any, position: int) -> tuple[int, bool]:
    """Its length, and whether it holds anything but zeros."""
    if isinstance(vector, str):
        try:
            numbers = np.frombuffer(binascii.a2b_base64(vector, strict_mode=True), "<f4")
        except ValueError:
            raise ReplyError("bad_vector", f"vector {position} is not float32 in base64") from None
        length, finite, nonzero = len(numbers), bool(np.isfinite(numbers).all()), bool(numbers.any())
    else:
        rows = vector if vector and isinstance(vector[0], list) else [vector or []]
        try:
            length, finite, nonzero = min(map(len, rows)), math.isfinite(sum(map(sum, rows))), any(map(any, rows))
        except TypeError:
            length, finite, nonzero = 1, False, False
    if not length:
        raise ReplyError("bad_vector", f"vector {position} is empty")
    if not finite:
        raise ReplyError("bad_vector", f"vector {position} holds a value that is not a finite number")
    return length, nonzero
