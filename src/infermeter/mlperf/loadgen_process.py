"""Runs the real LoadGen once. It is a script of its own, because LoadGen cannot be stopped, and times from Python.

Messages are JSON lines. The first one in is the job; then come `["go"]`, `["first", id, output]` and
`["done", id, count, output]`. Each line out lists the `[id, row]` of queries to send, and an empty list ends the run.
An output is null, token ids, or pieces of text to be tokenized.
"""

import json
import os
import sys
import threading
from array import array
from collections.abc import Callable
from typing import Any

import mlperf_loadgen as lg


def _say(message: Any) -> None:
    try:
        sys.stdout.write(json.dumps(message) + "\n")
        sys.stdout.flush()
    except OSError:
        os._exit(1)


def _encoder(file: str | None) -> Callable[[str], list[int]]:
    if file is None:
        return lambda text: []
    if file == "harmony":
        from infermeter.mlperf import harmony

        harmony.encoding()  # Before the run, since it takes a while.
        return harmony.token_ids
    from infermeter.tokenizer import Tokenizer

    return Tokenizer(file).ids


def _report(encode: Callable[[str], list[int]]) -> None:
    try:
        for line in sys.stdin:
            kind, query, *count, output = json.loads(line)
            if output and isinstance(output[0], str):
                output = [token for piece in output for token in encode(piece)]
                count = count and [len(output)]
            ids = array("i", output or [])
            response = lg.QuerySampleResponse(query, ids.buffer_info()[0], len(ids) * ids.itemsize, *count)
            (lg.FirstTokenComplete if kind == "first" else lg.QuerySamplesComplete)([response])
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
    finally:
        os._exit(1)  # LoadGen would wait for its replies for ever.


def main() -> None:
    job = json.loads(sys.stdin.readline())
    settings, logging = lg.TestSettings(), lg.LogSettings()
    settings.scenario = getattr(lg.TestScenario, job["scenario"])
    settings.mode = getattr(lg.TestMode, job["mode"])
    for name, value in job["settings"].items():
        setattr(settings, name, value)
    logging.log_output.outdir = "."
    logging.log_output.copy_summary_to_stdout = logging.enable_trace = False
    encode = _encoder(job["tokenizer"])
    system = lg.ConstructSUT(lambda samples: _say([[sample.id, sample.index] for sample in samples]), lambda: None)
    library = lg.ConstructQSL(job["samples"], job["samples"], lambda rows: None, lambda rows: None)
    _say("ready")
    if not sys.stdin.readline():
        os._exit(1)
    os.chdir(job["folder"])
    threading.Thread(target=_report, args=(encode,), daemon=True).start()
    lg.StartTestWithLogSettings(system, library, settings, logging, "audit.config")
    _say([])
    os._exit(0)


if __name__ == "__main__":
    main()
