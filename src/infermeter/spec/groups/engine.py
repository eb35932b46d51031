"""How the embedded engine is set up."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from infermeter.spec import values
from infermeter.spec.option import flag, option

if TYPE_CHECKING:
    from infermeter.spec.options import Spec


@dataclass(frozen=True, init=False, repr=False, eq=False)
class EngineOptions:
    slots: int | None = option(values.whole(1, 256), "N", "Requests that the engine serves at once. Default: 4.")
    context: int | None = option(
        values.whole(64, 2**22), "TOKENS", "Room for one request's prompt and reply. Default: 4096."
    )
    threads: int | None = option(values.whole(1, 1024), "N", "CPU threads. Default: the available cores, at most 8.")
    draft: str | None = option(
        values.text,
        "ngram|MODEL",
        "Speculate: draft from the text so far, or with a smaller model of the same vocabulary.",
        is_path=True,
    )
    draft_tokens: int | None = option(values.whole(1, 64), "N", "The most tokens in one draft. Default: 4.")
    mmproj: str | None = option(
        values.text, "FILE", "The GGUF projector that lets the model take images or audio.", is_path=True
    )


def conflicts(spec: "Spec") -> dict[str, object]:
    without_engine: dict[str, object] = {
        f"{flag(name)} sets up --engine, which is not given.": getattr(spec, name) and not spec.engine
        for name in EngineOptions.__dataclass_fields__
    }
    return without_engine | {
        "--draft-tokens sets up --draft, which is not given.": spec.draft_tokens and not spec.draft
    }
