"""Findings about what a server or a route would not take, and what was sent in its place."""

import numpy as np

from infermeter.analysis.analysis import Analysis
from infermeter.model.finding import EVERYTHING, Doubt, Finding, counted
from infermeter.model.records import TEMPERATURE_REFUSED

# Ollama's smallest default context, and the range of ordinary text.
_OLLAMA_CONTEXT = 4096
_FEWEST_CHARACTERS_A_TOKEN, _MOST_CHARACTERS_A_TOKEN = 3, 6


def _temperature_refused(analysis: Analysis) -> Finding | None:
    if TEMPERATURE_REFUSED not in analysis.superseded:
        return None
    message = "The model refused our default temperature of 0, so none was sent. Its answers may vary between runs."
    return Finding(TEMPERATURE_REFUSED, "info", message, "To see by how much, give --repeats.")


def _ollama_truncates(analysis: Analysis) -> Finding | None:
    server, columns = analysis.manifest.server, analysis.columns
    if server.kind != "ollama" or server.api in ("ollama", "transcriptions") or columns.is_batched:
        return None
    sizes, counts = columns["prompt_characters"], columns["input_tokens"]
    long = columns.ok & (np.fmax(sizes / _FEWEST_CHARACTERS_A_TOKEN, counts) >= _OLLAMA_CONTEXT)
    finding = Finding(
        "ollama_truncates",
        "warning" if long.any() else "info",
        f"On the {server.api} route, Ollama cuts a prompt that is longer than its context, without a word.",
        "Use --api ollama, where such a prompt fails.",
    )
    if cut := int((long & (sizes > _MOST_CHARACTERS_A_TOKEN * counts)).sum()):
        finding.message += f" It counted too few tokens for the text of {counted(cut, 'prompt')}."
        finding.doubt = Doubt([EVERYTHING], "Ollama seems to have cut prompts")
    return finding


def _insecure(analysis: Analysis) -> Finding | None:
    manifest = analysis.manifest
    has_tls = any(server.url.startswith("https:") for server in manifest.servers)
    if not (analysis.spec.insecure and has_tls):
        return None
    message = "The server's certificate was not checked (--insecure), so nothing shows which server answered."
    return Finding("insecure", "info", message, "To check it, give its authority with --ca-cert.")


CHECKS = (_temperature_refused, _ollama_truncates, _insecure)
