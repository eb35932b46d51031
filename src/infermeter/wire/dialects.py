"""Recognises a server's software, and knows which fields it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from infermeter.wire.constraints import has_grammar


@dataclass(frozen=True)
class Dialect:
    """The defaults suit a server that is not recognised: they send nothing that one might refuse."""

    kind: str | None = None
    # OpenAI's newer models refuse the old name, and Ollama silently ignores the new one.
    chat_cap: str = "max_tokens"
    # The routes on which it acts on `ignore_eos`, and those on which it is known not to.
    ignore_eos_routes: tuple[str, ...] = ()
    deaf_routes: tuple[str, ...] = ()
    takes_token_ids: bool = True
    # The routes on which it keeps the caches of different `cache_salt`s apart.
    salted_routes: tuple[str, ...] = ()
    # llama.cpp says that it will keep a connection alive, then closes it after each stream.
    keeps_streams_alive: bool = True
    # A hosted service's API, if it is not OpenAI's chat.
    api: str | None = None

    def ignores_eos(self, route: str, body: Mapping[str, object], given: bool | None, *, fixed_output: bool) -> bool:
        """Whether to send `ignore_eos`."""
        usual = fixed_output and route in self.ignore_eos_routes and not has_grammar(body)
        return (usual if given is None else given) and route not in self.deaf_routes


_CHAT = "/chat/completions"
_TWO, _THREE = (_CHAT, "/completions"), (_CHAT, "/completions", "/responses")
_BY_OWNER = {
    "vllm": Dialect("vllm", ignore_eos_routes=_THREE, salted_routes=_THREE),
    "sglang": Dialect("sglang", ignore_eos_routes=_TWO, deaf_routes=("/responses",), salted_routes=_TWO),
    "tensorrt_llm": Dialect("tensorrt-llm", ignore_eos_routes=_TWO, salted_routes=(_CHAT,)),
    "llamacpp": Dialect("llama.cpp", ignore_eos_routes=_THREE, keeps_streams_alive=False),
    "infermeter-simulator": Dialect("simulator", ignore_eos_routes=_THREE),
}
_OLLAMA = Dialect("ollama", takes_token_ids=False)
_TGI = Dialect("tgi", takes_token_ids=False)
_AZURE = Dialect("azure", "max_completion_tokens", api="azure")
_BY_DOMAIN = {
    "api.openai.com": Dialect("openai", "max_completion_tokens"),
    "openai.azure.com": _AZURE,
    "cognitiveservices.azure.com": _AZURE,
    "services.ai.azure.com": _AZURE,
    "api.cognitive.microsoft.com": _AZURE,
    "api.anthropic.com": Dialect("anthropic", api="anthropic"),
    "generativelanguage.googleapis.com": Dialect(),
    "api.groq.com": Dialect(),
    "api.cerebras.ai": Dialect(),
    "openrouter.ai": Dialect(),
}


def of_host(host: str) -> Dialect | None:
    return next((known for domain, known in _BY_DOMAIN.items() if f".{host}".endswith(f".{domain}")), None)


def of_models(listed: Sequence[Mapping[str, Any]]) -> Dialect:
    """By the model list alone, so that nothing else needs to be asked."""
    for entry in listed:
        name, owner = entry["id"], str(entry.get("owned_by"))
        if owner in _BY_OWNER:
            return _BY_OWNER[owner]
        if owner == name:
            return _TGI
        # Ollama's names are [[host/]namespace/]model:tag. It gives the namespace as the owner, or natively a digest.
        namespace = ["library", *name.split("/")][-2]
        if ":" in name and (owner == namespace or "digest" in entry):
            return _OLLAMA
    return Dialect()
