"""What the simulator answers on the embeddings and rerank routes. The vectors and scores mean nothing."""

import base64
import struct
from typing import Annotated, Literal

import msgspec

_Text = Annotated[str, msgspec.Meta(min_length=1)]
_Texts = Annotated[list[_Text], msgspec.Meta(min_length=1, max_length=10_000)]


class ToEmbed(msgspec.Struct):
    input: _Text | _Texts
    model: str | None = None
    dimensions: Annotated[int, msgspec.Meta(ge=1, le=8192)] = 384
    encoding_format: Literal["float", "base64"] = "float"

    @property
    def texts(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input

    def answer(self) -> dict[str, object]:
        numbers = [(-1) ** index * self.dimensions**-0.5 for index in range(self.dimensions)]
        packed = base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode()
        vector = msgspec.Raw(msgspec.json.encode(packed if self.encoding_format == "base64" else numbers))
        data = [{"object": "embedding", "index": index, "embedding": vector} for index in range(len(self.texts))]
        return {"object": "list", "data": data}


class ToRank(msgspec.Struct):
    query: _Text
    documents: _Texts
    model: str | None = None
    top_n: Annotated[int, msgspec.Meta(ge=1)] | None = None

    @property
    def texts(self) -> list[str]:
        """The query is read with each document."""
        return [f"{self.query} {document}" for document in self.documents]

    def answer(self) -> dict[str, object]:
        indices = range(len(self.documents))[: self.top_n]
        return {"results": [{"index": index, "relevance_score": 1 / (1 + index)} for index in indices]}
