"""The requests that a benchmark's items become, for the server and model at hand."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass

from infermeter.analysis.findings.tokens import LEAST_CONTEXT
from infermeter.errors import InfermeterError
from infermeter.mlperf import harmony
from infermeter.mlperf.data.item import BenchmarkItem
from infermeter.mlperf.rules import Benchmark, Generation
from infermeter.model.episode import Request
from infermeter.tokenizer import Tokenizer

_GPT_J_TOKENS, _GPT_J_CHARACTERS = 1919, 7000
# A hub id, a size such as 7B, or a well-known family.
_NAMES_A_MODEL = re.compile(r"(?i)^[\w.-]+/[\w.-]+$|\d[bm]\b|llama|qwen|gemma|mistral|gpt|claude|deepseek|phi-?\d")
_MBXP_STOP = "\n```\n"


def is_reference(benchmark: Benchmark, model: str) -> bool | None:
    """Whether a served name is that of the benchmark's model. None: it is an alias such as "prod"."""
    if re.search(benchmark.model_pattern, re.sub(r"[^a-z0-9]", "", model.lower())):
        return True
    return False if _NAMES_A_MODEL.search(model) else None


def default_api(benchmark: Benchmark, items: Sequence[BenchmarkItem], reference: bool | None) -> str:
    """The benchmarks use no chat template, but for deepseek-r1's text. Without one, other models may say nothing."""
    if reference is False:
        return "chat"
    has_ids = all(item.ids for item in items)
    needs_template = {"deepseek-r1": not has_ids, "gpt-oss-120b": not (has_ids or reference)}
    return "chat" if needs_template.get(benchmark.name) else "completions"


@dataclass(frozen=True)
class Prompter:
    benchmark: Benchmark
    generation: Generation
    api: str
    server_kind: str | None
    # Whether the model is the benchmark's own. If that is unknown, stored token ids are taken to fit it.
    reference: bool | None
    tokenizer: Tokenizer | None
    # Whether LoadGen will log the replies' token ids.
    wants_ids: bool

    @property
    def gets_ids(self) -> bool:
        return self.server_kind == "vllm" or (self.server_kind, self.api) == ("sglang", "completions")

    def requests(self, items: Sequence[BenchmarkItem]) -> list[Request]:
        fields = self._fields()
        stopping = fields | {"stop": [_MBXP_STOP]}

        def request(item: BenchmarkItem) -> Request:
            # With the length of its ids on record, a server that cuts a prompt shows.
            prompt = self._prompt(item)
            length = len(prompt) if isinstance(prompt, list) and len(prompt) > LEAST_CONTEXT else None
            sent_fields = stopping if item.program else fields
            return Request(prompt, self.generation.max_tokens, fields=sent_fields, input_tokens=length)

        return list(map(request, items))

    def departures(self, items: Sequence[BenchmarkItem]) -> list[str]:
        reasons = []
        if self.reference is None:
            reasons.append(f"the model's name does not show it to be {self.benchmark.model} (see --reference-model)")
        if self.api != "completions" and self.benchmark.name != "deepseek-r1":
            reasons.append(f"the {self.api} route applies the server's own template")
        elif self.benchmark.name == "gpt-oss-120b":
            wanted = self.generation.reasoning_effort
            if others := {harmony.effort_in(item.text or "") for item in items} - {wanted, None}:
                reasons.append(f"the stored prompts ask for {min(map(str, others))} reasoning effort, not {wanted}")
        return reasons

    def _prompt(self, item: BenchmarkItem) -> str | list[int]:
        raw = self.api == "completions"
        if item.ids and raw and self.reference is not False:
            return item.ids
        if item.text is None:
            raise InfermeterError(
                f"The data has only token ids, which need {self.benchmark.model} on the completions route. If that "
                "is the model served, under another name, add --reference-model."
            )
        if self.benchmark.name == "gpt-oss-120b":
            return self._harmony(item.text, raw)
        return self._shortened(item.text) if self.benchmark.name == "gpt-j" else item.text

    def _harmony(self, text: str, raw: bool) -> str | list[int]:
        question = harmony.question_in(text)
        if not raw:
            return question or text
        rendered = text if question else harmony.render(text, str(self.generation.reasoning_effort))
        if not self.reference:
            return rendered
        return self.tokenizer.ids(rendered) if self.tokenizer else harmony.token_ids(rendered)

    def _shortened(self, text: str) -> str:
        if not (tokenizer := self.tokenizer):
            return text[:_GPT_J_CHARACTERS]
        if len(tokenizer.ids(text)) <= _GPT_J_TOKENS:
            return text
        return text[: bisect.bisect(range(len(text)), _GPT_J_TOKENS, key=lambda n: len(tokenizer.ids(text[:n]))) - 1]

    def _fields(self) -> dict[str, object]:
        """Beyond OpenAI's own fields, only those that the server is known to take: others refuse them."""
        generation, kind = self.generation, self.server_kind
        sampled = generation.temperature > 0
        fields: dict[str, object] = {"temperature": generation.temperature, "top_p": 1}
        if kind in ("vllm", "sglang"):
            fields |= {"min_tokens": generation.min_tokens, "top_k": -1 if sampled else 1}
            if generation.reasoning_effort and self.api == "completions" and self.reference is not False:
                fields |= {"skip_special_tokens": False, "stop_token_ids": list(self.benchmark.eos_ids)}
        elif kind == "llama.cpp":
            fields |= {"cache_prompt": False, "top_k": 0 if sampled else 1, "min_p": 0}
        if generation.reasoning_effort and self.api != "completions":
            fields["reasoning_effort"] = generation.reasoning_effort
        return fields | ({"return_token_ids": True} if self.wants_ids and self.gets_ids else {})
