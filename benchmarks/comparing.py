"""How often `compare` claims a difference between identical systems, finds a slowdown, and gates rightly.

    python benchmarks/comparing.py [--trials 200] [--seed 770000] [single] [turns] [recipe]

The servers are models on a virtual clock, so nothing depends on the machine's speed. Each run's speed is drawn anew,
with the stated noise. The rules were chosen on seeds from 0, so the default seeds are others. The exit status is 1 if a
figure misses its target.
"""

import argparse
import heapq
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.findings import load
from infermeter.analysis.summary import summarise
from infermeter.decisions.compare import alternating, comparison, gate
from infermeter.decisions.pairs import Pair
from infermeter.decisions.rows import rows_of
from infermeter.decisions.runs import Entry, Measured
from infermeter.load.schedule import arrival_times
from infermeter.model.manifest import Manifest, Outcome, ServerInfo, SystemInfo, WorkloadInfo
from infermeter.model.records import RequestRecord
from infermeter.servers.batching import BatchedRequest, Batcher, Costs
from infermeter.store import tables
from infermeter.store.folder import RunFolder

NOISES = (0, 0.01, 0.05)
# The rounds that the trials in turns draw from, since making runs is what takes the time.
POOL = 200
NO_GATE, RECIPE_GATE = gate.RegressionLimits(), gate.RegressionLimits(0.05)
BLANK = tables.from_records(
    [RequestRecord(request_id="", episode=0, sample=0, due_ns=0, status="ok", kernel_stamps=True, token_source="usage")]
)


@dataclass(frozen=True)
class System:
    """Without `slots` it is the simulator's batching model, which saturates at about 52 requests a second."""

    rate: float | None = None
    concurrency: int | None = None
    slots: int | None = None
    requests: int = 200
    noise: float = 0
    slower: float = 1
    # The share of the questions that it can answer, of its answers that flip by chance, and of requests that fail.
    able: float | None = None
    flips: float = 0
    failing: float = 0
    # Which of two identical servers it is.
    twin: int = 0

    def batched(self, lengths, due, speed, random):
        jobs = {BatchedRequest(*own): place for place, own in enumerate(lengths.tolist())}
        waiting, first, last = list(jobs), [0.0] * self.requests, [0.0] * self.requests
        batcher, now, sent = Batcher(Costs(40 * speed, 10 * speed, seed=int(random.integers(2**31)))), 0.0, 0
        while sent < self.requests or batcher.busy:
            now = now if batcher.busy else max(now, due[sent])
            while sent < min(self.requests, len(due)) and due[sent] <= now:
                batcher.submit(waiting[sent])
                sent += 1
            seconds, batch = batcher.step()
            now += seconds
            for job in batch:
                if job.produced == 1:
                    first[jobs[job]] = now
                if job.produced == job.output_tokens:
                    last[jobs[job]] = now
                    due += [now] * (not self.rate)
        return np.array(due[: self.requests]), np.array(first), np.array(last)

    def queued(self, lengths, due, speed, random):
        """A reply takes 2 s on average, a tenth of it before the first token."""
        prefill = 0.2 * speed * random.lognormal(0, 0.1, self.requests)
        work = prefill + 0.12 * speed * (lengths[:, 1] - 1) * random.lognormal(0, 0.1, self.requests)
        free, starts = [0.0] * self.slots, []
        for at, takes in zip(due, work.tolist(), strict=True):
            starts.append(start := max(at, free[0]))
            heapq.heapreplace(free, start + takes)
        return np.array(due), np.array(starts) + prefill, np.array(starts) + work


LOADS = {
    "Batching, 8 at a time": System(concurrency=8),
    "Batching, 40%": System(rate=20),
    "Batching, 92%": System(rate=48),
    "Batching, 100%": System(rate=52),
    "16 slots, 85%": System(rate=6.8, slots=16),
    "16 slots, 100%": System(rate=8, slots=16),
}
RECIPE = System(concurrency=2, requests=30, able=1)
BRANCHES = {
    "Unchanged": (RECIPE, {}),
    "Unchanged; 70% pass, 2% flip": (replace(RECIPE, able=0.7, flips=0.02), {}),
    "80% pass": (RECIPE, {"able": 0.8}),
    "73% pass": (RECIPE, {"able": 0.73}),
    "4% fail": (RECIPE, {"failing": 0.04}),
    "18 times slower": (RECIPE, {"slower": 18}),
}


@lru_cache(3 * POOL)
def run(system, seed):
    """The seed gives the arrivals, the lengths and the questions. All else is the server's own."""
    asked, count = np.random.default_rng(seed), system.requests
    own = np.random.default_rng([seed, system.twin, int(1000 * system.slower)])
    lengths = asked.integers([128, 8], [385, 25], (count, 2))
    due = (arrival_times(system.rate, 1, seed, count, None) / 1e9).tolist() if system.rate else [0] * system.concurrency
    serve = system.queued if system.slots else system.batched
    due, first, last = serve(lengths, due, system.slower * own.lognormal(0, system.noise), own)
    instants = {"due": due, "sent": due, "first_token": first, "first_answer": first, "last_token": last, "ended": last}
    numbers = {f"{name}_ns": 1e9 * seconds for name, seconds in instants.items()}
    numbers |= {"episode": np.arange(count), "sample": np.arange(count), "later_tokens": lengths[:, 1] - 1}
    numbers |= {"input_tokens": lengths[:, 0], "output_tokens": lengths[:, 1]}
    table, failed = BLANK.take(np.zeros(count, int)), own.random(count) < system.failing
    for name, values in numbers.items():
        table = tables.set_column(table, name, pa.array(values.astype(np.int64)))
    chunks = (1e6 * (np.linspace(first, last, 5) - due)).T.astype(np.int64).ravel()
    table = tables.set_column(table, "chunk_us", pa.ListArray.from_arrays(5 * np.arange(count + 1, dtype="i4"), chunks))
    table = tables.set_column(table, "status", pa.array(np.where(failed, "failed", "ok")))
    manifest = Manifest(
        infermeter_version="", run_id="", created="", system=SystemInfo(), workload=WorkloadInfo(kind="generated"),
        spec={"seed": seed, "rate": system.rate, "concurrency": system.concurrency},
        server=ServerInfo(url="", model="", api="chat"), outcome=Outcome(stopped="finished"),
    )  # fmt: skip
    analysis = Analysis.of(manifest, lambda fields: [tables.select(table, fields)])
    summary = summarise(analysis)
    summary.findings = [found for check in load.CHECKS if (found := check(analysis))]
    rows = analysis.columns.table.append_column("attributed_joules", pa.nulls(count, pa.float64()))
    rows = rows.append_column("usd", pa.nulls(count, pa.float64()))
    if system.able is not None:
        passed = (asked.random(count) < system.able) ^ (own.random(count) < system.flips)
        rows = rows.append_column("passed", pa.array(passed & ~failed))
    return Measured(RunFolder("unused"), manifest, summary, rows_of(rows, manifest, summary))


def pair(a, b, seed, shift=0):
    """With a `shift`, B has other arrivals and lengths than A."""
    return Pair(Entry("a", [run(a, seed)]), Entry("b", [run(replace(b, twin=1), seed + shift)]))


def in_turns(a, b, trial, limits=NO_GATE):
    """Identical servers change places at random, so that no luck of the pool favours a side."""
    random, one, other = np.random.default_rng([trial, int(a.rate or 0)]), [], []
    for seed in (trial // 10**4 * 10**4 + random.permutation(POOL)).tolist():
        twin = int(a == b and random.random() < 0.5)
        one.append(run(replace(a, twin=twin), seed))
        other.append(run(replace(b, twin=1 - twin), seed))
        if len(one) in alternating.LOOKS:
            found = Pair(Entry("a", one), Entry("b", other))
            if len(one) == alternating.LOOKS[-1] or alternating.is_settled(found, limits):
                break
    return found


def results(found):
    return {own.result for own in comparison.judge(found, NO_GATE)}


def single(system, trial):
    """Whether identical systems differ in anything, with one seed and with two; and whether half the speed is worse."""
    pairs = pair(system, system, trial), pair(system, system, trial, 10**6)
    halved = pair(system, replace(system, slower=2), trial)
    return *(bool(results(own) & {"better", "worse"}) for own in pairs), "worse" in results(halved)


def turns(system, trial):
    """Whether identical systems differ, whether a 10% slowdown is found, and the rounds that each took."""
    same, slower = in_turns(system, system, trial), in_turns(system, replace(system, slower=1.1), trial)
    is_found = results(slower) & {"better", "worse"} == {"worse"}
    return bool(results(same) & {"better", "worse"}), is_found, len(same.a.runs), len(slower.a.runs)


def recipe(main, changes, trial):
    found = in_turns(main, replace(main, **changes), trial, RECIPE_GATE)
    verdict = gate.of_runs(RECIPE_GATE, found, comparison.judge(found, RECIPE_GATE))
    return verdict.result == "pass", len(found.a.runs)


def cell(part, name, noise, first, count):
    """The mean of each of a trial's results."""
    if part == "recipe":
        work = partial(recipe, replace(BRANCHES[name][0], noise=noise), BRANCHES[name][1])
    else:
        work = partial(single if part == "single" else turns, replace(LOADS[name], noise=noise))
    return np.mean([work(trial) for trial in range(first, first + (count if part == "single" else count // 2))], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["single", "turns", "recipe"])
    parser.add_argument("--trials", type=int, default=200, help="for a cell; half as many in turns")
    parser.add_argument("--seed", type=int, default=770_000, help="that of the first trial")
    options, missed = parser.parse_args(), False

    systems = {"single": LOADS, "turns": LOADS, "recipe": BRANCHES}
    with ProcessPoolExecutor() as pool:
        rows = {
            (part, name): [pool.submit(cell, part, name, noise, options.seed, options.trials) for noise in NOISES]
            for part in options.parts
            for name in systems[part]
        }
        for (part, name), cells in rows.items():
            columns = np.array([own.result() for own in cells]).T
            shares = {"single": 3, "turns": 2, "recipe": 1}[part]
            shown = [
                [f"{100 * own:g}" if n < shares else f"{own:.0f}" for own in each] for n, each in enumerate(columns)
            ]
            print(f"| {name} | {' | '.join(map(' / '.join, shown))} |", flush=True)
            if part == "recipe":
                missed |= columns[0].max() > 0.05 if BRANCHES[name][1] else columns[0].min() < 0.95
            else:
                missed |= columns[0].max() > 0.05 or (
                    columns[1].min() < 0.95 if part == "turns" else columns[1].max() > 0.05
                )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
