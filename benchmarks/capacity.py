"""How often the capacity search brackets the truth, and what it costs, on simulated servers and a virtual clock.

    python benchmarks/capacity.py [--trials 20] [SERVER ...]

The search has its default settings. The grid goes up in steps of 5% with runs of one length, and stops at the first run
whose percentile is over the limit. Unlike the search it is told where to look: it starts at half the true capacity. Its
length is doubled, from the least that can pass, until it is right in 19 of 20 trials too.

Nothing here depends on the speed of the machine.
"""

import argparse
import heapq
import math
import statistics
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa

from infermeter.analysis.columns import Columns, slim
from infermeter.analysis.statistics.percentiles import rank, requests_needed
from infermeter.load.schedule import arrival_times
from infermeter.model.records import RequestRecord
from infermeter.spec.slo import parse_slo
from infermeter.store.tables import from_records
from infermeter.studies.capacity.arrivals import CANDIDATES, typical_seed
from infermeter.studies.capacity.reading import ProbeResult, Trial
from infermeter.studies.capacity.search import Goal, Search

SLOWEST, FASTEST = 0.5, 500
TRUTH_REQUESTS = 2_000_000
LONGEST_GRID_RUN = 500_000
BLANK = slim(from_records([RequestRecord(request_id="", episode=0, sample=0, due_ns=0, status="ok")]))


@dataclass(frozen=True)
class Server:
    """`slots` requests are served at once, in order of arrival. Times are in units of the mean reply."""

    slots: int
    percentile: int
    ttft_limit: float
    poisson: bool = True
    # The spread of a reply's time, as the standard deviation of its logarithm. None: exponential.
    spread: float | None = 0.0
    reply_s: float = 1.0

    @property
    def slo(self):
        return parse_slo(f"ttft.p{self.percentile}<={self.ttft_limit * self.reply_s:.9f}s")

    def serve(self, trial, seed):
        """The instants at which each request is due, gets its first token and ends."""
        random, count = np.random.default_rng(seed), trial.requests
        if self.spread is None:
            work = random.exponential(self.reply_s, count)
        else:
            work = self.reply_s * random.lognormal(-(self.spread**2) / 2, self.spread, count)
        if not trial.open_loop:
            due = np.zeros(count)
        else:
            due = arrival_times(trial.load, 1.0 if self.poisson else None, seed, count, None) / 1e9
        free, starts = [0.0] * self.slots, []
        users = None if trial.open_loop else [0.0] * int(trial.load)
        for index, (at, takes) in enumerate(zip(due.tolist(), work.tolist(), strict=True)):
            if users:
                due[index] = at = users[0]
            starts.append(start := max(at, free[0]))
            heapq.heapreplace(free, start + takes)
            if users:
                heapq.heapreplace(users, start + takes)
        return due, np.array(starts), np.array(starts) + work


SERVERS = {
    # Steady arrivals and a lax limit: a queue absorbs any short overload. The capacity is slots / reply.
    "steady": Server(4, 99, 20, poisson=False, spread=0.05),
    # Poisson arrivals and replies of one length, as with generated prompts.
    "even": Server(4, 90, 3, spread=0.05),
    # A lax limit, which is met until very near saturation.
    "lax": Server(8, 90, 20, spread=0.05),
    # M/M/16, whose waiting time has a closed form.
    "erlang": Server(16, 90, 0.25, spread=None),
    # A p99 limit, which only rare bursts miss.
    "tail": Server(32, 99, 0.25, spread=0.3),
}


@cache
def true_capacity(server):
    """The highest rate at which the percentile is within the limit in the long run, for a reply of one second."""
    if not server.poisson:
        return server.slots
    low, high = 0.3 * server.slots, server.slots
    for _ in range(12):
        rate = (low + high) / 2
        low, high = (rate, high) if _share_over(server, rate) <= 1 - server.percentile / 100 else (low, rate)
    return (low + high) / 2


def _share_over(server, rate):
    if server.spread is None:
        blocked = 1.0
        for slots in range(1, server.slots + 1):
            blocked = rate * blocked / (slots + rate * blocked)
        waits = blocked / (1 - rate / server.slots * (1 - blocked))  # Erlang's C formula.
        return waits * math.exp(-(server.slots - rate) * server.ttft_limit)
    due, first, _ = server.serve(Trial(rate, True, TRUTH_REQUESTS), seed=12345)
    return float(np.mean(first - due > server.ttft_limit))


def columns_of(due, first, ended):
    count = len(due)
    numbers = {"due_ns": due, "sent_ns": due, "first_token_ns": first, "first_answer_ns": first}
    table = {name: values * 1e9 for name, values in (numbers | {"last_token_ns": ended, "ended_ns": ended}).items()}
    table |= {"episode": np.arange(count), "output_tokens": np.full(count, 16), "chunks": np.full(count, 16)}
    defaults = {
        name: pa.repeat(column[0], count) for name, column in zip(BLANK.column_names, BLANK.columns, strict=True)
    }
    return Columns(pa.table(defaults | table))


class VirtualProbe:
    """Probes a simulated server, and stops a hopeless probe as the real one does."""

    def __init__(self, server, seed):
        self.server, self.seed, self.now, self.requests = server, seed * 100_000, 0.0, 0

    def __call__(self, trial):
        self.seed += CANDIDATES
        [limit] = slo = self.server.slo
        shape = 1.0 if self.server.poisson and trial.open_loop else None
        due, first, ended = self.server.serve(trial, typical_seed(self.seed, trial.requests, shape, slo))
        slow = np.sort(ended[first - due > limit.value / 1e3])
        sent = due <= (slow[enough - 1] if len(slow) >= (enough := trial.most_over(limit)) else math.inf)
        self.requests += int(sent.sum())
        self.now += float(ended[sent].max())
        return ProbeResult.of(columns_of(due[sent], first[sent], ended[sent]), slo, trial)


def cases(server, trials):
    """The server at speeds that spread its capacity from the slowest to the fastest."""
    for seed, capacity in enumerate(np.geomspace(SLOWEST, FASTEST, trials).tolist()):
        yield seed, capacity, replace(server, reply_s=true_capacity(server) / capacity)


def searched(server, seed, max_time_s=None):
    """The bracket, whether it was confirmed, and the requests and seconds that it took."""
    probe = VirtualProbe(server, seed)
    found = Search(probe, Goal(server.slo, max_time_s=max_time_s), lambda: probe.now).run()
    passing, failing = (end.load if end else math.nan for end in found.bracket.ends())
    return passing, failing, found.bracket.confirmed, probe.requests, probe.now


def gridded(server, capacity, seed, length):
    """Whether the grid's bracket holds the capacity, and its requests."""
    [limit], rate = server.slo, capacity / 2 * 1.05 ** np.random.default_rng(seed).random()
    runs = 0
    while rate <= 1.05 * capacity:
        runs += 1
        if rate > 0.9 * capacity:  # In the grid's favour, lower rates are taken to pass.
            due, first, _ = server.serve(Trial(rate, True, length), seed * 1000 + runs)
            if np.sort(first - due)[rank(length, limit.percentile)] > limit.value / 1e3:
                return capacity <= rate, runs * length
        rate *= 1.05
    return False, runs * length  # A rate over the capacity passed.


def right_grid(trials, length):
    """The grid's mean requests at this length, or None as soon as it is wrong in over a twentieth of the trials."""
    wrong, spent = 0, []
    for seed, capacity, server in trials:
        right, requests = gridded(server, capacity, seed, length)
        spent.append(requests)
        if (wrong := wrong + (not right)) > len(trials) / 20:
            return None
    return statistics.mean(spent)


def report_search(name, trials):
    found = [(capacity, *searched(server, seed)) for seed, capacity, server in trials]
    held = sum(low <= capacity <= high and high / low <= 1.05 for capacity, low, high, *_ in found)
    cost = statistics.mean(requests for *_, requests, _ in found)
    minutes = statistics.median(seconds * capacity / 40 / 60 for capacity, *_, seconds in found)
    print(f"{name}: right and within 5% in {held} of {len(trials)}, with {cost:,.0f} requests on average")
    print(f"  the median search would take {minutes:.0f} minutes at 40 requests/s", flush=True)
    return cost


def report_grid(trials, cost):
    length = requests_needed(0, trials[0][2].slo[0].percentile)
    while not (spent := right_grid(trials, length)) and 2 * length <= LONGEST_GRID_RUN:
        length *= 2
    over = "" if spent else "over "
    spent = spent or length * math.log(2, 1.05)
    print(f"  the grid needs {over}{length:,} a run and {spent:,.0f} in all: the search takes {cost / spent:.1%} of it")


def report_budget(trials, requests):
    found = [(capacity, *searched(server, seed, requests / capacity)) for seed, capacity, server in trials]
    held = sum(low <= capacity <= high for capacity, low, high, *_ in found)
    width = np.nanmedian([high / low - 1 for _, low, high, *_ in found])
    print(f"  with time for {requests:,} requests: right in {held}, and {width:.0%} wide", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("servers", nargs="*", default=list(SERVERS))
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    for name in options.servers:
        trials = list(cases(SERVERS[name], options.trials))
        report_grid(trials, report_search(name, trials))
        report_budget(trials, 5000)


if __name__ == "__main__":
    main()
