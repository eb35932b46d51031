"""How often a tuning names a planted best configuration, and what it costs, on a virtual clock.

    python benchmarks/tuning.py [--trials 20] [--full-trials 3] [GRID ...]

The servers are the batching model of `infermeter simulate`, under Poisson load. Each seed has its own arrivals, step
times and order of configurations. Grades are planted, and each graded run counts as 1,319 requests on both sides.
The tuning is set against an ordinary capacity search of each configuration, averaged over --full-trials seeds.

Nothing here depends on the speed of the machine.
"""

import argparse
import random
from dataclasses import dataclass, replace
from statistics import mean

import numpy as np
from capacity import VirtualProbe

from infermeter.load.schedule import arrival_times
from infermeter.servers.batching import BatchedRequest, Batcher, Costs
from infermeter.spec.slo import parse_slo
from infermeter.studies.capacity.search import Goal, Search
from infermeter.studies.tuning.race import Contender, is_beaten, leader, race

QUESTIONS, PROMPT_TOKENS, OUTPUT_TOKENS = 1319, 100, 4


@dataclass(frozen=True)
class Simulated:
    max_batch: int
    decode_ms: float
    meets_floor: bool = True
    # Its name among those that are otherwise the same.
    copy: int = 0
    slo = parse_slo("ttft.p90<=1s")
    poisson = True

    def serve(self, trial, seed):
        """The instants at which each request is due, gets its first token and ends."""
        costs = Costs(prefill_ms=10, decode_ms=self.decode_ms, slowdown=0.1, max_batch=self.max_batch, seed=seed)
        count, batcher, now, places = trial.requests, Batcher(costs), 0.0, {}
        due = (arrival_times(trial.load, 1.0, seed, count, None) / 1e9).tolist() if trial.open_loop else [0.0]
        first, ended = np.zeros(count), np.zeros(count)
        while len(places) < count or batcher.busy:
            now = now if batcher.busy else max(now, due[len(places)])
            while len(places) < min(count, len(due)) and due[len(places)] <= now:
                places[job := BatchedRequest(PROMPT_TOKENS, OUTPUT_TOKENS)] = len(places)
                batcher.submit(job)
            seconds, stepped = batcher.step()
            now += seconds
            for job in stepped:
                if job.produced == 1:
                    first[places[job]] = now
                elif job.produced == OUTPUT_TOKENS:
                    ended[places[job]] = now
                    due += [now] * (len(due) < count)  # One at a time.
        return np.array(due), first, ended


# In each, the first is the best that meets the floor.
GRIDS = {
    # Four batch sizes and three precisions. The fastest precision misses the floor.
    "wide": [
        Simulated(batch, ms, meets_floor)
        for ms, meets_floor in ((60, True), (80, True), (45, False))
        for batch in (32, 16, 8, 4)
    ],
    # Each is about a tenth slower than the one before, and the floor removes none.
    "close": [Simulated(16, 60 * 1.1**place) for place in range(6)],
    # The first two are the same, so neither should be called the better.
    "twins": [Simulated(16, 60), Simulated(16, 60, copy=1), Simulated(8, 60)],
}


class VirtualEntrant(Contender):
    def __init__(self, server, seed):
        self.server, self.probe, self.starts = server, VirtualProbe(server, seed), 0
        super().__init__(goal := Goal(server.slo), Search(self.probe, goal, lambda: 0, print).result("stopped"))

    def visit(self, search_s, deadline, watch):
        going_on = Search(self.probe, replace(self.goal, max_time_s=search_s), lambda: self.probe.now, watch)
        going_on.take_up(self.search.readings)
        self.search, self.pass_share, self.starts = going_on.run(), 0.8, self.starts + 1

    @property
    def is_out(self):
        return self.pass_share is not None and not self.server.meets_floor

    @property
    def is_sound(self):
        return self.pass_share is not None and self.server.meets_floor


def tuned(grid, seed):
    entrants = [VirtualEntrant(server, 100 * seed + place) for place, server in enumerate(grid)]
    race(random.Random(seed).sample(entrants, len(entrants)))
    return entrants


def in_full(server, seed):
    probe = VirtualProbe(server, seed)
    Search(probe, Goal(server.slo), lambda: probe.now).run()
    return probe.requests + QUESTIONS


def report(name, trials, full_trials):
    grid, right, alone, costs, starts = GRIDS[name], 0, 0, [], []
    for seed in range(trials):
        entrants = tuned(grid, seed)
        best = leader(entrants)
        right += replace(best.server, copy=0) == grid[0]
        alone += all(own is best or own.is_out or is_beaten(own, entrants) for own in entrants)
        costs.append(sum(own.probe.requests + QUESTIONS for own in entrants))
        starts.append(sum(own.starts for own in entrants))
    print(f"{name}, {len(grid)} configurations: the planted best in {right} of {trials}; no tie called in {alone}")
    print(
        f"  {mean(costs):,.0f} requests on average and {max(costs):,} at most, in {mean(starts):.0f} starts", flush=True
    )
    each = {own: mean(in_full(own, 100 * seed + n) for seed in range(full_trials)) for n, own in enumerate(grid)}
    full, sound = sum(each.values()), sum(cost if own.meets_floor else QUESTIONS for own, cost in each.items())
    print(
        f"  each in full takes {full:,.0f}: the tuning takes {mean(costs) / full:.0%}, at most {max(costs) / full:.0%}"
    )
    print(f"  in full only if it meets the floor takes {sound:,.0f}: {mean(costs) / sound:.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("grids", nargs="*", default=list(GRIDS))
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--full-trials", type=int, default=3)
    options = parser.parse_args()
    for name in options.grids:
        report(name, options.trials, options.full_trials)


if __name__ == "__main__":
    main()
