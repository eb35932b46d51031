"""The engine's child process: llama.cpp's server, for as long as the parent lives.

It takes an `EngineJob` as JSON in its argument, and writes its address to standard output.
"""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A draft is what followed the last time that this many tokens were the same.
_NGRAM_TOKENS = 3
# A GGUF file starts with its settings.
_SETTINGS_BYTES = 2**20


@dataclass(frozen=True)
class EngineJob:
    name: str
    # The path that all routes are under.
    prefix: str
    file: str
    draft_file: str | None
    mmproj: str | None
    slots: int
    context: int
    threads: int
    draft: str | None
    draft_tokens: int
    batched: str | None


def _speculate(params: Any, kinds: Any, job: EngineJob) -> None:
    speculative, most = params.speculative, job.draft_tokens
    if file := job.draft_file:
        draft = speculative.draft
        speculative.types = [kinds.COMMON_SPECULATIVE_TYPE_DRAFT_SIMPLE]
        draft.mparams.path, draft.n_max = file, most
        draft.cpuparams.n_threads = draft.cpuparams_batch.n_threads = job.threads
    else:
        speculative.types = [kinds.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
        # llama.cpp drops a draft that is shorter than the text it looked up.
        speculative.ngram_simple.size_n, speculative.ngram_simple.size_m = min(_NGRAM_TOKENS, most), most


def _pool(params: Any, kinds: Any, job: EngineJob) -> None:
    """An encoder reads each input in one piece. A model that names no pooling, as a language model, is averaged."""
    params.embedding, params.n_batch, params.n_ubatch = True, job.context, job.context
    with Path(job.file).open("rb") as file:
        names_pooling = b".pooling_type" in file.read(_SETTINGS_BYTES)
    if job.batched == "rerank":
        params.pooling_type = kinds.LLAMA_POOLING_TYPE_RANK
    elif not names_pooling:
        params.pooling_type = kinds.LLAMA_POOLING_TYPE_MEAN


def main() -> None:
    job = EngineJob(**json.loads(sys.argv[1]))
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever llama.cpp prints belongs in the log.

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.model_alias = job.file, {job.name}
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_prefix, params.cors_origins = job.prefix, "localhost"
    params.n_parallel, params.n_ctx = job.slots, job.slots * job.context
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = job.threads
    params.endpoint_metrics, params.ui, params.verbosity = True, False, 1
    if job.mmproj:
        params.mmproj.path = job.mmproj
    if job.batched:
        _pool(params, xllamacpp.llama_pooling_type, job)
    if job.draft:
        _speculate(params, xllamacpp.common_speculative_type, job)
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:  # The parent shows the end of the log, where a traceback would hide the cause.
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    print(server.listening_address, file=to_parent, flush=True)
    os.read(sys.stdin.fileno(), 1)  # The pipe closes however the parent ends.
    os._exit(0)


if __name__ == "__main__":
    main()
