"""`infermeter speculation`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from infermeter.cli import common, decision, study
from infermeter.errors import InfermeterError
from infermeter.spec import Lengths, Spec, flag, values
from infermeter.spec.options import canonical

_EXAMPLES = """\b
Examples:
  infermeter speculation --baseline plain:8000 --candidate drafting:8000 --dataset prompts.jsonl
  infermeter speculation --engine HuggingFaceTB/SmolLM2-135M-Instruct --draft ngram --dataset prompts.jsonl

Exit status: 0 done, faster or not; 1 the score fell, over 1% of requests failed, or no load met --slo;
2 could not run; 130 interrupted.
"""
_REFUSED = ("url", "offline", "metrics_url", "stages", "cancel", "serve")
_HELPS = {
    "engine": "Instead of two URLs: serve MODEL on the embedded engine, without --draft and with it.",
    "concurrency": "The loads to try. Default: 1,4,16, or 1 and --slots with --engine.",
    "rate": "Rates to try instead, as in 1,2,4.",
    "requests": "Prompts for each server at each load. Default: four times the concurrency, and at least 24 or "
    "what --slo needs.",
    "temperature": "Default: 0, so that replies can be compared.",
    "output_tokens": "The longest reply. Default: 256, or a task's own.",
    "out": "A new or empty folder for the study. Default: one under runs/.",
}
_STUDY_FLAGS: list[click.Parameter] = [
    study.option("--baseline", values.text, "URL", "The server without speculation."),
    study.option("--candidate", values.text, "URL", "The server with it."),
    study.option("--candidate-model", values.text, "NAME", "The model to ask the candidate for, if not --model."),
    study.option("--runs", values.whole(1, 1000), "N", "Runs of each server at each load. Default: 1.", default=1),
]
_DEFAULT_LOADS = "1,4,16"
_DEFAULT_OUTPUT = Lengths("fixed", 256)


@click.command(
    "speculation",
    cls=common.GroupedCommand,
    params=study.with_run_flags(_STUDY_FLAGS, _HELPS, _REFUSED),
    epilog=_EXAMPLES,
)
@click.argument("spec_file", metavar="[SPEC.yaml]", required=False)
@common.json_flag
@common.quiet_flag
def command(
    spec_file: str | None,
    as_json: bool,
    quiet: bool,
    baseline: str | None,
    candidate: str | None,
    candidate_model: str | None,
    runs: int,
    **flags: Any,
) -> int:
    """Measure what speculative decoding buys.

    Both servers get the same prompts at each load, one server at a time.
    """
    from infermeter.spec.sources import build_spec, read_spec_file

    given = canonical(common.given(flags))
    if name := next((name for name in _REFUSED if name in given), None):
        raise InfermeterError(
            f"speculation takes no {flag(name)}: it runs --baseline and --candidate at several loads."
        )
    urls = bool(baseline and candidate)
    if not urls and (baseline or candidate or not (spec_file or "engine" in given)):
        raise InfermeterError("Give --baseline URL and --candidate URL, or --engine MODEL with --draft.")
    in_file = read_spec_file(Path(spec_file)) if spec_file else {}
    kind, listed = _load_in(given) or _load_in(in_file) or ("concurrency", None)
    written = [part for part in (_DEFAULT_LOADS if listed is None else listed).split(",") if part.strip()] or [""]
    specs = [build_spec(spec_file, given | {"url": candidate, kind: part}) for part in written]
    if specs[0].cancel or specs[0].stages or (specs[0].rate and specs[0].concurrency):
        raise InfermeterError(
            "speculation compares whole replies at plain loads: no --stages, --cancel or capped rate."
        )
    after, loads = _with_defaults(specs[0]), sorted({getattr(spec, kind) for spec in specs})
    if not urls and not after.draft:
        raise InfermeterError("With --engine, say how to speculate: --draft ngram, or --draft MODEL.")

    from infermeter.decisions.speculation.study import compare
    from infermeter.servers.engine import EngineSettings

    if after.engine and listed is None:
        loads = sorted({1, EngineSettings.of(after, after.batched).slots})
    if candidate_model and after.row_models is None:  # The two sides would otherwise ask for the same.
        after = replace(after, row_models=False)
    before = replace(after, url=(baseline,) if baseline else (), draft=None, draft_tokens=None)
    done = compare(before, replace(after, model=candidate_model or after.model), kind, loads, runs, quiet=quiet)
    return decision.show(done, as_json)


def _load_in(options: dict[str, object]) -> tuple[str, str] | None:
    return next(((kind, str(options[kind])) for kind in ("rate", "concurrency") if options.get(kind) is not None), None)


def _with_defaults(spec: Spec) -> Spec:
    longest = spec.output_tokens or (_DEFAULT_OUTPUT if spec.dataset and not spec.graded else None)
    return replace(spec, temperature=spec.temperature or 0.0, output_tokens=longest)
