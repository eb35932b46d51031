"""Runs on a batching server with a planted bottleneck, made on a virtual clock."""

import itertools
import random
from functools import partial

from infermeter.analysis.columns import with_derived
from infermeter.model.manifest import Manifest, Outcome, ServerInfo, WorkloadInfo
from infermeter.servers.batching import BatchedRequest, Batcher, Costs
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.telemetry import server_log
from infermeter.telemetry.system import describe_system
from support.records import MS, record


def planted(
    name, *, seed=0, rate=5, prompt=(200, 200), kv=0.3, watched=True, change=None, slo=(), slowed=None, cap=None,
    growth=0, **costs,
):  # fmt: skip
    """150 requests of 20 tokens. `kv` is the cache's use with every slot taken, and `change` alters each record.

    `slowed` gives a factor on the server's times, by the share of the requests that have come. Each prompt is
    `growth` tokens longer than the last.
    """
    draw, costs = random.Random(seed), Costs(seed=seed, **costs)
    batcher, due, coming = Batcher(costs), 0.0, []
    for episode in range(150):
        coming.insert(0, (episode, due))
        due += 1e3 * draw.expovariate(rate)
    now, jobs, records, states, held, freed = 0.0, {}, [], [], {}, 0.0
    while coming or batcher.busy:
        if not batcher.busy:
            states.append((now := max(now, coming[-1][1]), 0, 0))
        while coming and coming[-1][1] <= now and len(jobs) - len(records) < (cap or 999):
            episode, due = coming.pop()
            jobs[job := BatchedRequest(draw.randint(*prompt) + growth * episode, 20)] = [episode, due]
            held[job] = max(0.0, freed - due) if cap else 0
            batcher.submit(job)
        seconds, stepped = batcher.step()
        seconds *= slowed(len(jobs) / 150) if slowed else 1
        states.append((now := now + 1e3 * seconds, len(stepped), batcher.waiting))
        for job in stepped:
            jobs[job].append(now)
            if job.produced == job.output_tokens:
                episode, due, *times = jobs[job]
                gaps = [after - before for before, after in itertools.pairwise(times)]
                fields = {"due": due, "ttft": times[0] - due, "gaps": gaps, "input_tokens": job.prompt_tokens}
                if cap:
                    freed = now if len(jobs) - len(records) == cap else freed
                    fields |= {"lag": held[job], "ttft": fields["ttft"] - held[job], "cap_wait_ns": int(held[job] * MS)}
                records.append(record(episode, **fields | (change(episode) if change else {})))

    folder = RunFolder(name)
    folder.create(
        Manifest(
            infermeter_version="0", run_id="planted", created="2025-01-02T03:04:05+00:00", system=describe_system(),
            spec={"seed": seed, "salt": 0, "rate": rate, "slo": list(slo)} | ({"concurrency": cap} if cap else {}),
            outcome=Outcome(stopped="finished"),
            server=ServerInfo(url="http://server/v1", model="m", api="chat"), workload=WorkloadInfo(kind="generated"),
        )
    )  # fmt: skip
    table = with_derived(tables.from_records(records))
    tables.write_tables(folder, [table], table.schema)
    for at in range(0, int(now), 250) if watched else ():
        _, running, waiting = next(state for state in states if state[0] >= at)
        values = {"num_requests_running": running, "num_requests_waiting": waiting}
        values["kv_cache_usage_perc"] = kv * running / costs.max_batch
        series = {f"vllm:{key}{{}}": own for key, own in values.items()}
        server_log.append(folder, server_log.Scrape(0, at * MS, at * MS, series))
    return folder


def late(ms, **fields):
    return lambda episode: {"lag": ms, **fields}


# Each with the cause that is to be named.
CASES = {
    "healthy": (None, {}),
    "healthy and unwatched": (None, {"watched": False}),
    "healthy and busy": (None, {"rate": 30}),
    "healthy with mixed prompts": (None, {"prompt": (50, 1000)}),
    "slow for everyone": (None, {"decode_ms": 100, "slowdown": 0}),
    "one bad moment of the client": (None, {"change": lambda episode: {"lag": 3000 * (70 < episode < 80)}}),
    "a queue that nothing shows": (None, {"max_batch": 1, "rate": 3, "watched": False, "prompt": (50, 2000)}),
    "slots": ("queue", {"max_batch": 2, "rate": 12}),
    "slots, unwatched": ("queue", {"max_batch": 2, "rate": 16, "watched": False}),
    "memory": ("kv_cache", {"max_batch": 2, "rate": 12, "kv": 0.98}),
    "long prompts": ("prefill", {"prompt": (100, 20_000), "rate": 0.2}),
    "a crowded batch": ("decode", {"slowdown": 0.9, "rate": 3.5}),
    "a late client": ("client", {"change": late(400)}),
    "slow connections": ("connections", {"change": late(400, connect_wait_ns=399 * MS)}),
    "retries": ("retries", {"change": late(400, retry_wait_ns=399 * MS, attempt=1)}),
}


def _pulses(draw):
    count, factor = draw.randint(1, 3), draw.uniform(3, 8)
    return lambda share: factor if share * count % 1 > 0.5 else 1


# The same, with settings that are drawn anew for each run. Each has the answers that are right.
DRAWN = {
    "a neighbour slows the server at times": ({None}, lambda d: {
        "slowdown": 0, "prefill_ms": 1, "max_batch": 256, "rate": d.uniform(5, 30), "slowed": _pulses(d)}),
    "the server slows as it heats up": ({None}, lambda d: {
        "slowdown": 0, "prefill_ms": 1, "max_batch": 256, "rate": d.uniform(5, 30),
        "slowed": partial(lambda most, share: 1 + most * share, d.uniform(3, 8))}),
    "a queue grows, and so do the prompts": ({"queue", None}, lambda d: {
        "max_batch": d.randint(1, 3), "rate": d.uniform(20, 30), "prefill_ms": 1, "growth": d.randint(5, 40),
        "watched": d.random() < 0.5}),
    "prompts grow, with no queue": ({"prefill", None}, lambda d: {
        "rate": d.uniform(0.1, 0.3), "growth": d.randint(60, 150), "watched": d.random() < 0.5}),
    "a cap that is too low": ({"cap"}, lambda d: {
        "cap": d.randint(1, 3), "rate": d.uniform(18, 30), "watched": d.random() < 0.5}),
    "too few slots behind a cap": ({"queue"}, lambda d: {
        "cap": d.randint(6, 12), "max_batch": d.randint(1, 2), "rate": d.uniform(15, 30)}),
    "a crowded batch, of any size": ({"decode"}, lambda d: {
        "slowdown": (slowdown := d.uniform(0.3, 0.9)), "rate": d.uniform(0.6, 0.8) * 5 / slowdown, "prefill_ms": 5}),
    "long prompts, of any size": ({"prefill"}, lambda d: {
        "prompt": (d.randint(50, 1000), d.randint(10_000, 60_000)), "rate": d.uniform(0.03, 0.1)}),
    "healthy, at any load": ({None}, lambda d: {
        "rate": d.uniform(1, 30), "prompt": (50, d.randint(100, 800)), "cap": d.choice([None, 64]),
        "watched": d.random() < 0.5}),
}  # fmt: skip


def drawn(name, case, seed):
    return planted(name, seed=seed, **DRAWN[case][1](random.Random(f"{case} {seed}")))
