"""How the embedded engine is set up."""

from dataclasses import dataclass

from infermeter.spec import values
from infermeter.spec.option import Options, Role, option

USUAL_CONTEXT = 4096


@dataclass(frozen=True, init=False, repr=False, eq=False)
class EngineOptions(Options):
    slots: int | None = option(
        values.whole(1, 256), "N", "Requests that the engine serves at once. Default: 4.", roles=[Role.SWEPT]
    )
    context: int | None = option(
        values.whole(64, 2**22), "TOKENS", f"Room for one request's prompt and reply. Default: {USUAL_CONTEXT}."
    )
    threads: int | None = option(
        values.whole(1, 1024), "N", "CPU threads. Default: the available cores, at most 8.", roles=[Role.SWEPT]
    )
    draft: str | None = option(
        values.text,
        "ngram|MODEL",
        "Speculate: draft from the text so far, or with a smaller model of the same vocabulary.",
        is_path=True,
    )
    draft_tokens: int | None = option(
        values.whole(1, 64), "N", "The most tokens in one draft. Default: 4.", roles=[Role.SWEPT]
    )
    mmproj: str | None = option(
        values.text, "FILE", "The GGUF projector that lets the model take images or audio.", is_path=True
    )
