"""Raises the load step by step, until the timing can no longer be trusted."""

import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from infermeter.errors import InfermeterError
from infermeter.spec import Spec
from infermeter.studies.calibrate import step as steps
from infermeter.studies.calibrate.cores import Cores
from infermeter.studies.calibrate.judging import JudgedStep, bracket, judge

_WITHIN_S = 56.0
_LIGHT_RATE, _FIRST_HEAVY_RATE = 20.0, 200.0
_LEAST_RATE, _MOST_RATE = 1, 100_000
_NEAR_ENOUGH = 1.15
_MOST_REPEATS = 2


@dataclass(frozen=True)
class Calibration:
    cores: Cores
    workers: int
    steps: list[JudgedStep]
    # The one load that was asked for, in place of a search.
    rate: float | None
    interrupted: bool


def calibrate(spec: Spec, say: Callable[[str], None]) -> Calibration:
    """The spec's `rate` takes the place of the search, and its `out` keeps the runs."""
    if spec.rate and not _LEAST_RATE <= spec.rate <= _MOST_RATE:
        raise InfermeterError(f"--rate must be from {_LEAST_RATE} to {_MOST_RATE:,} here, not {spec.rate:g}.")
    workers = spec.workers or 1
    cores, done, interrupted = Cores.share(workers), list[JudgedStep](), False
    if len(cores.client) < workers:
        raise InfermeterError(
            f"--workers {workers} needs {workers + 1} cores here: one for each worker, and one for the server."
        )
    spec = replace(spec, workers=workers)  # Left to itself, a run could take more than are reported.
    deadline, longest_s = time.monotonic() + _WITHIN_S, 0.0
    try:
        with cores.confining_client(), tempfile.TemporaryDirectory(prefix="infermeter-") as scratch:
            while (rate := next_rate(done, workers, spec.rate)) and (began := time.monotonic()) + longest_s < deadline:
                say(f"Trying {rate:,g} requests/s")
                out = Path(spec.out or scratch, f"{len(done) + 1}_rate-{rate:g}")
                done.append(judge(steps.measure(spec, rate, cores, out), cores.shared))
                longest_s = max(longest_s, time.monotonic() - began)
    except KeyboardInterrupt:
        interrupted = True
    return Calibration(cores, workers, done, spec.rate, interrupted)


def next_rate(done: Sequence[JudgedStep], workers: int, only: float | None = None) -> float | None:
    """Double the load until it fails, then halve the gap. A failure that one hiccup could explain is tried again."""
    if not done:
        return only or _LIGHT_RATE
    tried = [judged.step.rate for judged in done]
    if done[-1].may_be_chance and tried.count(tried[-1]) == 1 and len(tried) - len(set(tried)) < _MOST_REPEATS:
        return tried[-1]
    passed, failed = bracket(done)
    if only or not passed:
        return None
    low = passed.step.rate
    if not failed:
        return max(2 * low, _FIRST_HEAVY_RATE * workers)
    return float(round(math.sqrt(low * failed.step.rate))) if failed.step.rate > _NEAR_ENOUGH * low else None
