"""Runs a server without speculation and one with it on the same prompts, at several loads."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from infermeter.analysis.statistics.percentiles import requests_needed
from infermeter.decisions.runs import Measured, read_run
from infermeter.decisions.speculation import summary as speculation_summary
from infermeter.decisions.speculation import view as speculation_view
from infermeter.decisions.speculation.pairing import RunPair
from infermeter.load import local, schedule
from infermeter.render.text import number
from infermeter.spec import Spec
from infermeter.studies import output
from infermeter.studies.session import Session
from infermeter.studies.sweep import grid
from infermeter.wire.discovery import look_at
from infermeter.workloads.order import spread

_FEWEST_REQUESTS = 24
_REQUESTS_PER_SLOT = 4
_RATE_FOR_S = 20


def compare(
    baseline: Spec, candidate: Spec, kind: str, loads: Sequence[float], repeats: int, *, quiet: bool = False
) -> output.StudyResult[speculation_summary.Gains]:
    """`kind` is the option that the loads are values of: rate or concurrency."""
    folder = output.new_folder(baseline.out, "speculation")
    folder.check_unused()
    pairs: dict[float, list[RunPair]] = {}
    with Session(folder, quiet=quiet, engines=2) as session:
        rounds = _Rounds(session, {"baseline": baseline, "candidate": candidate}, kind)
        with session.stopping():
            rounds.check_servers()
            for repeat in range(repeats):
                for index, load in enumerate(loads):
                    pair = rounds.make(load, repeat, candidate_first=(index + repeat) % 2 == 1)
                    pairs.setdefault(load, []).append(pair)
        if not pairs:
            raise session.why_nothing()
        summary = speculation_summary.summarise(kind, pairs, session.stopped)
        manifest = next(iter(pairs.values()))[0].candidate.manifest
        return output.write(
            folder, summary, speculation_view.describe(summary, manifest), session.stopped, session.error
        )


class _Rounds:
    """In a round both servers get the same prompts, which no earlier round has had while the data lasts."""

    def __init__(self, session: Session, specs: dict[str, Spec], kind: str) -> None:
        self._session, self._specs, self._kind = session, specs, kind
        self._salt = secrets.randbits(32) if (given := specs["baseline"].salt) is None else given
        self._rounds = self._episodes = 0

    def check_servers(self) -> None:
        """So that a wrong second URL or draft model shows before the first server has been run."""
        for spec in self._specs.values():
            if not (self._session.engine(spec) or self._session.launch(spec)):
                look_at(spec, spec.url[0])

    def make(self, load: float, repeat: int, *, candidate_first: bool) -> RunPair:
        """They take turns to go first, so that a machine which drifts favours neither."""
        usual = load * (_RATE_FOR_S if self._kind == "rate" else _REQUESTS_PER_SLOT)
        for_limits = (requests_needed(0, limit.percentile) for limit in self._specs["candidate"].slo.searched)
        requests = self._specs["baseline"].requests or max(_FEWEST_REQUESTS, math.ceil(usual), *for_limits)
        order = sorted(self._specs, reverse=candidate_first)
        results = {side: self._run(side, load, repeat, requests) for side in order}
        self._rounds, self._episodes = self._rounds + 1, self._episodes + requests
        return RunPair(results["baseline"], results["candidate"], requests)

    def _run(self, side: str, load: float, repeat: int, requests: int) -> Measured:
        given = self._specs[side]
        loaded = replace(given, rate=load) if self._kind == "rate" else replace(given, concurrency=int(load))
        # Without --requests the whole data set is loaded, so that each round can take its own part.
        spec = replace(
            loaded, requests=None, seed=(given.seed + self._rounds) % 2**32, salt=(self._salt + self._rounds) % 2**32
        )
        results = self._session.run(
            spec,
            f"{self._kind}-{load:.12g}_{side}{grid.suffix(repeat)}",
            planned=schedule.plan(replace(spec, requests=requests), spec.seed, None, local.raise_file_limit()),
            adapt=partial(spread, skip=self._episodes),
            for_speed=True,
        )
        speed = number(results.summary.output_tokens_per_s or 0)
        self._session.progress.say(f"{self._kind} {load:g}, {side}: {speed} tokens/s")
        return read_run(results.folder)
