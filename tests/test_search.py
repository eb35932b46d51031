"""The capacity search, on simulated servers and a virtual clock."""

import math
import runpy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from infermeter.load.schedule import arrival_times
from infermeter.servers.batching import BatchedRequest, Batcher, Costs
from infermeter.spec.slo import parse_slo
from infermeter.studies.capacity.arrivals import typical_seed
from infermeter.studies.capacity.backlog import unevenness
from infermeter.studies.capacity.bracket import Bracket
from infermeter.studies.capacity.evidence import Evidence
from infermeter.studies.capacity.findings import about_search
from infermeter.studies.capacity.ladder import Ladder
from infermeter.studies.capacity.reading import Failures, ProbeResult, Trial
from infermeter.studies.capacity.search import Goal, Search

virtual = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/capacity.py")))
# Its capacity is 40 requests/s.
STEADY = replace(virtual.SERVERS["steady"], reply_s=0.1)


def find(server, seed=0, wrap=lambda probe: probe, **goal):
    probe = virtual.VirtualProbe(server, seed)
    found = Search(wrap(probe), Goal(server.slo, **goal), lambda: probe.now).run()
    return found, probe


def ends(found):
    return [end and end.load for end in found.bracket.ends()]


def test_it_brackets_capacities_from_half_a_request_a_second_to_500():
    held = 0
    for seed, capacity, server in virtual.cases(virtual.SERVERS["steady"], 20):
        passing, failing, confirmed, *_ = virtual.searched(server, seed)
        assert confirmed and failing / passing <= 1.05
        held += passing <= capacity <= failing
    assert held >= 19


def test_it_agrees_with_erlangs_formula_and_lengthens_doubtful_probes():
    server = virtual.SERVERS["erlang"]
    found, _ = find(server, tolerance=0.15)
    passing, failing = ends(found)
    assert found.ending == "confirmed" and passing <= virtual.true_capacity(server) <= failing <= 1.15 * passing
    assert max(reading.trial.requests for reading in found.readings) > 1000 > found.readings[8].trial.requests


@pytest.mark.parametrize("start", [0.01, 39, 5000])
def test_any_start_leads_to_the_same_place(start):
    found, _ = find(STEADY, start=start)
    assert found.readings[1].trial.load == start and ends(found)[0] <= 40 <= ends(found)[1]


def test_a_burst_that_the_queue_absorbs_does_not_pass():
    reading = virtual.VirtualProbe(STEADY, 0)(Trial(42, True, 600))
    assert reading.verdict == "pass" and Evidence.of([reading]).result == "fail"
    assert reading.backlog.served_per_s == pytest.approx(40, rel=0.01)


@pytest.mark.parametrize(("share", "passes"), [(0.04, False), (0.001, True)])
def test_a_short_probe_that_met_no_failure_does_not_pass_a_server_that_fails_at_every_load(share, passes):
    for seed in range(5):
        random = np.random.default_rng(seed)

        def failing(probe, random=random):
            def read(trial):
                found = probe(trial)
                return replace(
                    found, failures=Failures(int(random.binomial(found.episodes, share)), found.episodes, 0.01)
                )

            return read

        found, _ = find(replace(STEADY, percentile=50), seed, failing, max_time_s=30)
        assert (ends(found)[0] is not None) == passes


def refusing(seats, share=0.0, seed=0):
    """Half of the requests fail with more users than seats, and `share` of them with any number."""
    random = np.random.default_rng(seed)

    def wrap(probe):
        def read(trial):
            found = probe(replace(trial, requests=19) if trial.load > seats else trial)
            failed = 10 if trial.load > seats else int(random.binomial(found.episodes, share))
            return replace(found, trial=trial, failures=Failures(failed, found.episodes, 0.01))

        return read

    return wrap


def test_users_that_are_turned_away_do_not_lengthen_the_probes_of_fewer():
    found, _ = find(virtual.Server(100, 90, 3, reply_s=0.2), wrap=refusing(8), open_loop=False, max_time_s=25)
    assert ends(found) in ([7, 9], [8, 9]) and max(own.episodes for own in found.readings) < 300


@pytest.mark.parametrize("seed", range(5))
def test_users_that_are_turned_away_do_not_excuse_failures_at_every_concurrency(seed):
    server = virtual.Server(100, 90, 3, reply_s=0.2)
    assert ends(find(server, wrap=refusing(8, 0.04, seed), open_loop=False, max_time_s=25)[0])[0] is None


def said(server, seed=0, **goal):
    found, _ = find(server, seed, **goal)
    return found, list(about_search(Goal(server.slo, **goal), found, None, None, "requests/s", None))


@pytest.mark.parametrize("budget", [20, 60])
def test_a_ceiling_that_passes_with_ease_asks_for_no_more_time(budget):
    found, [finding] = said(virtual.Server(4, 90, 3, reply_s=0.2), ceiling=6, max_time_s=budget)
    assert ends(found) == [6, None] and finding.kind == "ceiling_reached"


def test_a_ceiling_that_may_have_passed_by_chance_is_named_and_not_trusted():
    server = replace(virtual.SERVERS["erlang"], reply_s=0.6)
    ceiling = round(1.1 * virtual.true_capacity(server) / 0.6, 1)
    each = [said(server, seed, ceiling=ceiling, max_time_s=budget) for seed in range(10) for budget in (15, 25)]
    lucky = [finding for found, [finding, *_] in each if ends(found)[0] == ceiling]
    assert lucky and all(own.kind == "evidence_short" and "raise --max-load" in own.next_step for own in lucky)


def test_jitter_in_a_short_tail_after_a_long_prefill_is_not_uneven_work():
    due = np.arange(100) * 1.0
    tails = np.random.default_rng(0).exponential(0.002, 100)
    assert unevenness(virtual.columns_of(due, due + 0.2, due + 0.2 + tails), open_loop=False) < 0.16


def test_results_between_the_ends_are_not_denied():
    between = 0
    for seed in range(6):
        found, [finding] = said(virtual.Server(4, 90, 3, reply_s=0.2), seed, max_time_s=60)
        low, high = ends(found)
        inside = [own for own in found.readings[1:] if low < own.trial.load < high]
        decided = {own for own in inside if Evidence.of([own]).result != "unproven"}
        assert decided == {*found.bracket.left_to_chance("pass"), *found.bracket.left_to_chance("fail")}
        assert not decided or "to rule out chance" in finding.message
        between += "Between them" in finding.message
    assert between


def test_a_hopeless_probe_stops_early():
    assert virtual.VirtualProbe(STEADY, 0)(Trial(80, True, 5000)).episodes < 1000


@pytest.mark.parametrize(("budget", "seed"), [(20, 0), (20, 1), (20, 2), (60, 3), (120, 4)])
def test_a_budget_is_kept_and_still_gives_a_passing_load(budget, seed):
    found, probe = find(virtual.Server(4, 90, 3, reply_s=0.1), seed, max_time_s=budget)
    assert probe.now <= budget + 1 and found.ending == "time" and found.needs_s > 0
    assert 15 < ends(found)[0] < 42


@pytest.mark.parametrize("reply_s", [0.01, 8])
def test_by_default_poisson_arrivals_are_bracketed_within_5_percent_however_slow_the_server(reply_s):
    # The capacity is 3.65 a reply, from runs of two million requests.
    found, probe = find(replace(virtual.SERVERS["even"], reply_s=reply_s))
    passing, failing = ends(found)
    assert passing <= 3.65 / reply_s <= failing <= 1.05 * passing and probe.requests < 30_000


def test_a_short_budget_widens_the_bracket_and_does_not_move_it():
    # Short probes flatter a p99 most. The capacity is 25.34, from runs of two million requests.
    brackets = [ends(find(virtual.SERVERS["tail"], seed, max_time_s=200)[0]) for seed in range(3)]
    assert all(0.5 * 25.34 < passing <= 25.34 <= failing for passing, failing in brackets)


def test_a_slow_server_is_not_given_up_on_because_a_pass_at_its_first_load_would_take_too_long():
    passing, failing = ends(find(replace(virtual.SERVERS["tail"], reply_s=25.34 / 0.5), tolerance=0.3)[0])
    assert 0.25 < passing <= 0.5 <= failing


def test_the_chosen_arrivals_are_as_bursty_as_in_the_long_run():
    # One slot that is 80% busy: by Erlang's formula for M/D/1, 13.01% of requests wait over 4.4 replies.
    server, trial = virtual.Server(1, 90, 4.4), Trial(0.8, True, 1000)

    def miss(seed):
        due, first, _ = server.serve(trial, seed)
        return abs(np.mean(first - due > 4.4) - 0.1301)

    chosen = [typical_seed(100 * n, 1000, 1.0, server.slo) for n in range(8)]
    assert np.mean([miss(seed) for seed in chosen]) < np.mean([miss(seed) for seed in range(8)]) / 2


def test_a_saturation_that_a_short_probe_put_too_low_yields_to_a_long_one():
    short, long = (virtual.VirtualProbe(STEADY, 0)(trial) for trial in (Trial(60, True, 100), Trial(39.8, True, 3000)))
    short = replace(short, backlog=replace(short.backlog, served_per_s=39))
    brackets = [Bracket([Evidence.of([r]) for r in rs], Ladder(1, 0.05, False)) for rs in ([short], [short, long])]
    assert [bracket.saturation for bracket in brackets] == [39, None]


def test_one_burst_in_a_short_probe_is_no_firm_failure():
    trial = Trial(20, True, 150)
    due, first, ended = (server := virtual.SERVERS["erlang"]).serve(trial, 0)
    evidence = Evidence.of([ProbeResult.of(virtual.columns_of(due, first + 1, ended + 1), server.slo, trial)])
    assert (evidence.result, evidence.firm) == ("fail", False)


@pytest.mark.parametrize("slots", [1, 3, 8, 100])
def test_concurrency(slots):
    server = virtual.Server(slots, 99, 0.001)
    found, _ = find(server, open_loop=False)
    passing, failing = ends(found)
    assert passing <= slots + slots // 100 and slots < failing <= max(passing + 1, 1.05 * passing)
    assert passing == int(passing) and found.ending == "confirmed"


@pytest.mark.parametrize(("name", "ceiling"), [("steady", 25), ("even", 33)])
def test_a_ceiling_is_never_exceeded_and_soon_shown_to_pass(name, ceiling):
    found, probe = find(replace(virtual.SERVERS[name], reply_s=0.1), ceiling=ceiling)
    assert found.ending == "ceiling" and ends(found) == [ceiling, None] and probe.requests < 5000
    assert max(reading.trial.load for reading in found.readings) == ceiling


@pytest.mark.parametrize("open_loop", [True, False])
def test_no_load_passes(open_loop):
    slo = parse_slo("e2e.p99<=50ms")
    probe = lambda trial: ProbeResult.of(virtual.columns_of(*STEADY.serve(trial, 0)), slo, trial)  # noqa: E731
    found = Search(probe, Goal(slo, open_loop), lambda: 0).run()
    assert found.ending == "none_passes" and ends(found)[0] is None and len(found.readings) == 2


def test_a_cold_start_is_not_taken_for_no_capacity():
    def cold(probe):
        def first_is_slow(trial):
            due, first, ended = STEADY.serve(trial, 0)
            slow = ProbeResult.of(virtual.columns_of(due, first + 60, ended + 60), STEADY.slo, trial)
            return slow if trial.requests == 4 else probe(trial)

        return first_is_slow

    passing, failing = ends(find(STEADY, wrap=cold)[0])
    assert passing <= 40 <= failing


def test_a_server_that_changes_gives_a_contradiction():
    def losing_slots(probe):
        def halves_after_a_pass(trial):
            if (reading := probe(trial)).verdict == "pass":
                probe.server = replace(STEADY, slots=2)
            return reading

        return halves_after_a_pass

    low, high = find(STEADY, wrap=losing_slots, max_time_s=3000)[0].bracket.contradiction
    assert 20 < low.load < high.load < 40
    assert find(STEADY)[0].bracket.contradiction is None


def test_one_stall_is_no_firm_failure():
    trial = Trial(20, True, 2000)
    due, first, ended = STEADY.serve(trial, 0)
    stall = np.where((due > 50) & (due < 56), 56 - due, 0)
    evidence = Evidence.of([ProbeResult.of(virtual.columns_of(due, first + stall, ended + stall), STEADY.slo, trial)])
    assert (evidence.result, evidence.firm) == ("fail", False)


def test_a_client_that_falls_behind_is_not_the_servers_failure():
    trial = Trial(20, True, 500)
    due, first, ended = STEADY.serve(trial, 0)
    columns = virtual.columns_of(due, first + 0.3 * due, ended + 0.3 * due)
    assert not ProbeResult.of(columns, STEADY.slo, trial).client_limited
    late = type(columns)(columns.table.drop_columns("sent_ns").append_column("sent_ns", [1.3e9 * due]))
    assert ProbeResult.of(late, STEADY.slo, trial).client_limited


def batched(trial, costs, tokens):
    """The instants of each request on the simulator's own model."""
    due = arrival_times(trial.load, None, 0, trial.requests, None) / 1e9 if trial.open_loop else None
    count, batcher, now, places = trial.requests, Batcher(costs), 0.0, {}
    times = np.zeros((3, count))
    while len(places) < count or batcher.busy:
        if not batcher.busy:
            now = now if due is None else max(now, due[len(places)])
        while len(places) < count and (not batcher.busy if due is None else due[len(places)] <= now):
            times[0, len(places)] = now if due is None else due[len(places)]
            batcher.submit(job := BatchedRequest(0, tokens))
            places[job] = len(places)
        seconds, jobs = batcher.step()
        now += seconds
        for job in jobs:
            times[1 if job.produced == 1 else 2, places[job]] = now
    return times


@pytest.mark.parametrize(
    ("max_batch", "limit", "capacity"), [(16, "ttft.p90<=5s", 160), (10**6, "e2e.p90<=200ms", 200)]
)
def test_a_batching_server_whose_replies_slow_with_load(max_batch, limit, capacity):
    # A step takes 9 ms and 1 ms for each request, and a reply is four steps, or 4.5 with the wait for the first.
    costs, slo = Costs(decode_ms=10, slowdown=0.1, max_batch=max_batch), parse_slo(limit)
    found = Search(
        lambda t: ProbeResult.of(virtual.columns_of(*batched(t, costs, 4)), slo, t), Goal(slo), lambda: 0
    ).run()
    passing, failing = ends(found)
    assert found.ending == "confirmed" and 0.93 * capacity < passing <= capacity * 1.001 and failing > 0.97 * capacity


@given(st.floats(0.01, 1e5), st.floats(0.01, 1e4), st.floats(0.005, 1), st.booleans())
def test_a_ladders_bracket_is_within_the_tolerance(load, anchor, tolerance, whole):
    ladder = Ladder(math.ceil(anchor) if whole else anchor, tolerance, whole)
    low, high = ladder.around(load)
    assert 0 < low < high and ladder.close(low, high) and ladder.close(ladder.below(high), high)
