"""The rerank route of Cohere, Jina, vLLM and llama.cpp: a query and documents, and a score for each document."""

import math
from typing import Any

import msgspec

from infermeter.model.episode import Request
from infermeter.wire.apis.base import Settings
from infermeter.wire.apis.embeddings import Batched, is_list
from infermeter.wire.apis.usage import Usage
from infermeter.wire.decoding import decode, error_text, quote
from infermeter.wire.reply import Reply, ReplyError


class _Ranked(msgspec.Struct, gc=False):
    index: int | None = None
    relevance_score: float | None = None
    score: float | None = None


class _Ranking(msgspec.Struct, gc=False):
    results: list[_Ranked] | None = None
    usage: Usage | None = None
    error: Any = None


class Rerank(Batched):
    route = "/rerank"

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        return {"model": settings.model, "query": request.prompt, "documents": request.batch}

    def read_body(self, data: bytes, reply: Reply) -> None:
        body = _Ranking(decode(data, list[_Ranked])) if is_list(data) else decode(data, _Ranking)
        if body.error:
            raise ReplyError("server_error", error_text(data))
        self.count(body.usage, reply)
        if body.results is None:
            raise ReplyError("malformed", f"the reply holds no ranking: {quote(data)}")
        if not body.results:
            raise ReplyError("wrong_count", "the reply holds no score")
        for position, result in enumerate(body.results):
            score = result.score if result.relevance_score is None else result.relevance_score
            if score is None or not math.isfinite(score):
                raise ReplyError("bad_score", f"result {position} has no score that is a finite number")
        self.conclude([result.index for result in body.results], reply)


class TeiRerank(Rerank):
    """Text Embeddings Inference has another name for the documents."""

    base = ""

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        return {"query": request.prompt, "texts": request.batch}
