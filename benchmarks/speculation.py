"""SmolLM2-135M drafting for 360M on the embedded engine: the speed-up, and acceptance against the engine's counters.

    python benchmarks/speculation.py QUESTIONS.jsonl [--requests 6] [--threads N]

QUESTIONS.jsonl is Spec-Bench's question file. The speed-up needs an otherwise idle machine; the counts do not.
"""

import argparse
import re
import tempfile
import urllib.request
from dataclasses import replace
from pathlib import Path

from infermeter.decisions.speculation.study import compare
from infermeter.servers.engine import Engine, EngineSettings
from infermeter.spec import Spec
from infermeter.studies.output import print_study

TARGET, DRAFT = "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("--requests", type=int, default=6)
    parser.add_argument("--threads", type=int, default=EngineSettings().threads)
    options = parser.parse_args()
    settings = EngineSettings(slots=1, threads=options.threads)
    with (
        Engine(TARGET, settings, print) as plain,
        Engine(TARGET, replace(settings, draft=DRAFT), print) as drafting,
    ):
        shared = {"dataset": options.questions, "turns": 1, "output_tokens": 64, "temperature": 0}
        shared |= {"requests": options.requests, "out": Path(tempfile.mkdtemp(), "study")}
        specs = [Spec.parse(shared | {"url": engine.url}) for engine in (plain, drafting)]
        study = compare(*specs, "concurrency", [1], 1, quiet=True)
        with urllib.request.urlopen(f"{drafting.root}/metrics") as response:
            counters = dict(re.findall(r"^llamacpp:spec_decode_num_(\w+)_total (\d+)", response.read().decode(), re.M))
    print_study(study)
    for name in ("drafts", "draft_tokens", "accepted_tokens"):
        print(f"{name}: reported {getattr(study.summary.speculation, name)}, the engine counted {counters[name]}")


if __name__ == "__main__":
    main()
