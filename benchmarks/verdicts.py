"""How often a run's verdict, intervals and throughput are wrong, on simulated servers and a virtual clock.

    python benchmarks/verdicts.py [--seeds 200] [--first 500000] [queues] [intervals]

Records are made up, and go through the same analysis as a real run's. The rules were chosen on seeds from 0, so the
default seeds are others. The exit status is 1 if a figure misses its target. Nothing depends on the machine's speed.
"""

import argparse
import heapq
import sys
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.per_task import Tasks, interval
from infermeter.analysis.statistics import scores
from infermeter.analysis.summary import conclude, summarise
from infermeter.cost.figures import by_time
from infermeter.decisions.estimates import estimate
from infermeter.decisions.figures import FIGURES
from infermeter.decisions.rows import rows_of
from infermeter.decisions.runs import Entry, Measured
from infermeter.load.schedule import arrival_times
from infermeter.model.manifest import Manifest, Outcome, ServerInfo, SystemInfo, WorkloadInfo
from infermeter.model.records import RequestRecord
from infermeter.store import tables
from infermeter.store.folder import RunFolder

SLOTS, REPLY_S, PREFILL_S, TPOT_S, CHUNK_S = 16, 2.0, 0.05, 0.02, 0.9
LOADS = (0.3, 0.5, 0.7, 0.85, 0.95, 1.05, 1.1)
# The standard deviation of the logarithm of a reply's length.
TAILS = {"light": 0.25, "heavy": 1.0}
# The seeds take turns with these lengths of a first run.
DURATIONS_S = (15, 30, 60, 240)
SUCCESS_RATES = (0.7, 1)
LIMITS = (("ttft", 90), ("ttft", 99), ("e2e", 90))
# An overloaded server misses every limit in the long run. It is held to one that a short run does not reach,
# and to one that it should fail.
LAX_S, STRICT_S = 30.0, 2.0
MOST_ASKS = 3
BLANK = tables.from_records(
    [RequestRecord(request_id="", episode=0, sample=0, due_ns=0, status="ok", kernel_stamps=True, token_source="usage")]
)


@dataclass(frozen=True)
class Server:
    """It serves `SLOTS` requests at once, in order of arrival."""

    load: float
    tail: str

    @property
    def rate(self):
        return self.load * SLOTS / REPLY_S

    @property
    def tokens_per_s(self):
        return min(1, self.load) * SLOTS / REPLY_S * ((REPLY_S - PREFILL_S) / TPOT_S + 1)

    def serve(self, count, seed):
        """When each request is due, gets its first token and ends."""
        random, spread = np.random.default_rng([seed, count]), TAILS[self.tail]
        prefill = PREFILL_S * random.lognormal(-0.005, 0.1, count)
        work = prefill + (REPLY_S - PREFILL_S) * random.lognormal(-(spread**2) / 2, spread, count)
        due, free, starts = arrival_times(self.rate, 1.0, seed, count, None) / 1e9, [0.0] * SLOTS, []
        for at, takes in zip(due.tolist(), work.tolist(), strict=True):
            starts.append(start := max(at, free[0]))
            heapq.heapreplace(free, start + takes)
        return due, np.array(starts) + prefill, np.array(starts) + work


@cache
def truth(server):
    """The long run's percentiles in seconds, and its mean TTFT."""
    due, first, ended = server.serve(2_000_000, 12345)
    times = {"ttft": first - due, "e2e": ended - due}
    return {(name, p): float(np.percentile(times[name], p)) for name, p in LIMITS}, float(times["ttft"].mean())


def run(server, count, seed, slo):
    due, first, ended = server.serve(count, seed)
    gaps = np.ceil((ended - first) / CHUNK_S).astype(int)
    offsets, request = np.cumsum([0, *(gaps + 1)]), np.repeat(np.arange(count), gaps + 1)
    chunk_us = 1e6 * (
        (first - due)[request] + ((ended - first) / gaps)[request] * (np.arange(len(request)) - offsets[request])
    )
    instants = {
        "due_ns": due,
        "sent_ns": due,
        "first_token_ns": first,
        "first_answer_ns": first,
        "last_token_ns": ended,
        "ended_ns": ended,
    }
    steps = np.rint((ended - first) / TPOT_S).clip(1)
    numbers = {name: 1e9 * own for name, own in instants.items()}
    numbers |= {
        "episode": np.arange(count),
        "sample": np.arange(count),
        "output_tokens": steps + 1,
        "later_tokens": steps,
    }
    table = BLANK.take(np.zeros(count, int))
    for name, values in numbers.items():
        table = tables.set_column(table, name, pa.array(values.astype(np.int64)))
    lists = pa.ListArray.from_arrays(offsets.astype(np.int32), chunk_us.astype(np.int64))
    table = tables.set_column(table, "chunk_us", lists)
    manifest = Manifest(
        infermeter_version="", run_id="", created="", system=SystemInfo(), workload=WorkloadInfo(kind="generated"),
        spec={"rate": server.rate, "slo": slo}, server=ServerInfo(url="", model="", api="chat"),
        outcome=Outcome(stopped="finished"),
    )  # fmt: skip
    analysis = Analysis.of(manifest, lambda fields: [tables.select(table, fields)])
    conclude(summary := summarise(analysis), analysis, [], [])
    return analysis, summary


def limit(name, percentile, seconds):
    return f"{name}.p{percentile}<={seconds:.6f}s"


def result_as_asked(server, count, seed, slo):
    """The result with as many requests as an unproven run asks for, and how many that came to."""
    for ask in range(MOST_ASKS + 1):
        summary = run(server, count, seed + ask * 10**6, [slo])[1]
        asked = [
            summary.checks[0].requests_needed or 0,
            *(f.evidence.get("requests_needed", 0) for f in summary.findings),
        ]
        if summary.result != "unproven" or max(asked) <= count or ask == MOST_ASKS:
            break
        count = max(asked)
    return summary.result, count


def mean_ttft(analysis, summary):
    table = analysis.columns.table
    for name in ("attributed_joules", "usd"):
        table = table.append_column(name, pa.nulls(len(table), pa.float64()))
    measured = Measured(RunFolder("unused"), analysis.manifest, summary, rows_of(table, analysis.manifest, summary))
    return estimate(Entry("", [measured]), FIGURES["ttft_ms.mean"])


def dollars_per_pass(analysis, seed, success_rate):
    """At a dollar a second."""
    count = len(analysis.columns)
    passed = (np.random.default_rng([seed, 1]).random(count) < success_rate).astype(float)
    tasks = Tasks(np.arange(count), np.ones(count), passed)
    return by_time({"hourly": 3600}, None, None, analysis, tasks).figures.usd_per_passed_task_interval


def holds(found, value):
    """None for "too few to tell"."""
    return found.low <= value <= found.high if found and found.has_interval else None


def share(outcomes):
    known = [outcome for outcome in outcomes if outcome is not None]
    return float(np.mean(known)) if known else float("nan")


def coverage_of(outcomes):
    """And how often there was no interval."""
    return f"{share(outcomes):.1%} ({outcomes.count(None) / len(outcomes):.0%})".replace("nan%", "none")


def of_queue(server, seeds):
    stable = server.load < 1
    true, true_mean_s = truth(server) if stable else (dict.fromkeys(LIMITS, 1.1 * LAX_S), None)
    strict = {own: true[own] / 2 if stable else STRICT_S for own in LIMITS}
    slo = [limit(*own, true[own] / 1.1) for own in LIMITS] + [limit(*own, strict[own]) for own in LIMITS]
    wrong, right, failed, covered, priced, errors, warned = [], [], [], [], [], [], []
    for seed in seeds:
        count = round(server.rate * DURATIONS_S[seed % len(DURATIONS_S)])
        analysis, summary = run(server, count, seed, slo)
        wrong.append([check.result == "pass" for check in summary.checks[: len(LIMITS)]])
        failed += [
            own.result == "fail" for own in summary.checks[len(LIMITS) : len(slo)] if own.observed_value > own.limit_ms
        ]
        if summary.steady:
            errors.append(summary.output_tokens_per_s / server.tokens_per_s - 1)
            passes = SUCCESS_RATES[seed // len(DURATIONS_S) % len(SUCCESS_RATES)]
            true_usd = REPLY_S / SLOTS / min(1, server.load) / passes
            priced.append(holds(dollars_per_pass(analysis, seed, passes), true_usd))
        warned.append(bool(summary.finding("queue_growing")))
        if stable:
            covered.append(holds(mean_ttft(analysis, summary), 1e3 * true_mean_s))
            own = LIMITS[seed // len(DURATIONS_S) % len(LIMITS)]
            right.append(result_as_asked(server, count, seed, limit(*own, 2.01 * true[own])))
    false_pass, passed, coverage, bias = (
        np.mean(wrong, axis=0).max(),
        share(result == "pass" for result, _ in right),
        share(covered),
        np.mean(errors),
    )
    cells = [
        f"{server.load:.0%}", server.tail, f"{false_pass:.1%}",
        f"{passed:.1%} ({np.median([count for _, count in right]):,.0f})" if stable else "",
        f"{share(result == 'fail' for result, _ in right):.1%}" if stable else "", f"{share(failed):.1%}",
        coverage_of(covered) if stable else "", coverage_of(priced),
        f"{bias:+.1%} ({np.median(np.abs(errors)):.1%})", f"{share(warned):.1%}",
    ]  # fmt: skip
    return cells, false_pass > 0.05 or passed < 0.9 or coverage < 0.92 or share(priced) < 0.92 or abs(bias) > 0.03


def partial_scores(count, random):
    """Most answers are nearly right, and one in ten is wrong."""
    values = random.beta(30, 2, count) * (random.random(count) > 0.1)
    return holds(scores.estimate(values.tolist(), range(count)), 0.9 * 30 / 32)


def pass_at_4(count, random):
    """Of 8 tries at questions whose chances have a beta distribution."""
    passes = random.random((count, 8)) < random.beta(3, 1, (count, 1))
    found = scores.pass_at(4, passes.ravel().astype(float), np.repeat(np.arange(count), 8))
    return holds(found, 1 - 1 / 35)


def cost_per_pass(draw, mean, count, random):
    used, passed = draw(random, count), (random.random(count) < 0.7).astype(float)
    tasks = Tasks(np.arange(count), np.ones(count), passed)
    return holds(interval(used.sum() / passed.sum(), used, tasks), mean / 0.7) if passed.any() else None


INTERVALS = {
    "Partial scores, a tenth of them 0": partial_scores,
    "pass@4": pass_at_4,
    "Cost per passed task, log-normal with sigma 1": partial(
        cost_per_pass, lambda r, n: r.lognormal(0, 1, n), np.exp(0.5)
    ),
    "The same with sigma 2": partial(cost_per_pass, lambda r, n: r.lognormal(0, 2, n), np.exp(2)),
    "The same, Pareto with shape 1.5": partial(cost_per_pass, lambda r, n: 1 + r.pareto(1.5, n), 3),
}


def of_interval(name, seeds):
    each = [
        [INTERVALS[name](count, np.random.default_rng([seed, count])) for seed in seeds]
        for count in (10, 30, 100, 1000)
    ]
    return [name, *map(coverage_of, each)], any(share(own) < 0.92 for own in each)


def table(columns, rows):
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    missed = False
    for cells, is_missed in rows:
        print(f"| {' | '.join(cells)} |", "missed" if is_missed else "", flush=True)
        missed |= is_missed
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["queues", "intervals"])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=500_000)
    options, missed = parser.parse_args(), False
    seeds = range(options.first, options.first + options.seeds)
    if "queues" in options.tables:
        columns = [
            "Load",
            "Tails",
            "False PASS",
            "Right PASS (requests)",
            "False FAIL",
            "Right FAIL",
            "Coverage of mean TTFT (too few)",
            "Of hourly dollars per pass",
            "Throughput (one run)",
            "Queue warning",
        ]
        missed |= table(columns, (of_queue(Server(load, tail), seeds) for tail in TAILS for load in LOADS))
    if "intervals" in options.tables:
        missed |= table(
            ["Interval", "10 tasks", "30", "100", "1,000"], (of_interval(name, seeds) for name in INTERVALS)
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
