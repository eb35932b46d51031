"""Stages: their schedules, their figures and verdict on a virtual clock, and the time to recover."""

import heapq
import json
import random

import numpy as np
import pytest
from support import cli, findings, rows, run, write_jsonl
from support.pages import PHONE, clashes, fits
from support.records import failed, record, summary_of

from infermeter import InfermeterError
from infermeter.load import stages
from infermeter.load.schedule import plan, plan_warmup
from infermeter.model.manifest import Outcome
from infermeter.runner import results
from infermeter.spec import Spec
from infermeter.spec.shapes import Stages
from infermeter.store import tables
from infermeter.store.folder import RunFolder

SPIKE = "2/s:60s,50/s:10s,2/s:90s"


def parse(**options):
    return Spec.parse({"url": "h"} | options)


def due_s(written, **options):
    return plan(parse(stages=written, **options), options.get("seed", 0), None, 1000).load.due_ns / 1e9


def queued(written, seed=0, *, slots=4, spread=0.0, **options):
    """The records of a server with that many slots and replies of 0.4 s, and when each request got its slot."""
    free, records, starts, generator = [0.0] * slots, [], [], random.Random(seed)
    for episode, due in enumerate(due_s(written, seed=seed, **options)):
        starts.append(start := max(due, heapq.heappop(free)))
        tokens = round(36 * generator.lognormvariate(-(spread**2) / 2, spread))
        heapq.heappush(free, start + 0.04 + tokens / 100)
        records.append(record(episode, due=1e3 * due, ttft=1e3 * (start - due) + 40, gaps=[10] * tokens))
    return records, starts


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("2/s:1m, 2/s-20/s:5m,0:500ms", "2/s:60s,2-20/s:300s,0/s:0.5s"),
        (["1:10", "1-8 users:1m", "4u:2s"], "1user:10s,1-8users:60s,4users:2s"),
    ],
)
def test_stages_are_stored_as_they_are_read(written, stored):
    spec = parse(stages=written)
    assert spec.stored()["stages"] == stored and Spec.parse(spec.stored()) == spec


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages": "2/s"}, "LOAD:TIME"),
        ({"stages": ","}, "from 1 to 1,000"),
        ({"stages": "2/s:0s"}, "longer than 0"),
        ({"stages": "2/s:1s,4:1s"}, "not both"),
        ({"stages": "0/s:1s"}, "no load"),
        ({"stages": "1.5:1s"}, "whole number of users"),
        ({"stages": "2/s:1s", "rate": 1}, "--rate and --stages exclude"),
        ({"stages": "2:1s", "concurrency": 1}, "--stages and --concurrency exclude"),
        ({"stages": "2:1s", "arrivals": "constant"}, "--arrivals"),
        ({"stages": "1e8/s:1h"}, "The most is"),
        ({"stages": "5000:1s"}, "ulimit"),
        ({"stages": "0/s:9s,1/s:9s", "duration": 5}, "No request"),
    ],
)
def test_bad_stages_name_the_cause(options, message):
    with pytest.raises(InfermeterError, match=message):
        plan(parse(**options), 0, None, 1000)


@pytest.mark.parametrize("arrivals", ["constant", "poisson", "gamma"])
def test_each_stage_offers_exactly_its_load_and_a_ramp_rises_evenly(arrivals):
    due = due_s("2/s:10s,0/s:5s,0-200/s:100s,50/s:2s,20-0/s:10s", arrivals=arrivals)
    assert np.diff(due).min() >= 0
    assert np.histogram(due, [0, 10, 15, 115, 117, 127])[0].tolist() == [20, 0, 10_000, 100, 100]
    assert np.histogram(due, [15, 65, 115])[0] == pytest.approx([2500, 7500], rel=0.06)


def test_the_warm_up_has_the_first_load_and_a_count_ends_the_stages_early():
    assert plan_warmup(parse(stages="0:1s,3:1s,9:1s", warmup=20), 0, 100).load.slots == 3
    assert len(due_s(SPIKE, requests=7)) == 7 and due_s(SPIKE, duration=30).max() < 30


def test_users_join_at_their_times_and_leave_between_episodes():
    found = [(step.at_ns / 1e9, step.users) for step in stages.steps(Stages.parse("2:5s,3-1:6s"))]
    assert found == [(0, 2), (5, 3), (7, 2), (9, 1)]
    crowd = stages.UserPool(iter(range(4)))
    crowd.wanted, (one, other) = 2, (crowd.join(), crowd.join())
    assert (next(one), next(other)) == (0, 1)
    crowd.wanted = 1
    assert (list(one), list(other), crowd.present) == ([], [2, 3], 0)


def test_a_stage_has_the_latencies_of_what_was_due_and_the_rates_of_what_was_served():
    summary = summary_of(queued(SPIKE, arrivals="constant")[0], stages=SPIKE)
    calm, spike, after = summary["stages"]
    assert [(own["load"], own["requests"]["ok"], own["queue"]) for own in summary["stages"]] == [
        ("2/s", 120, "level"), ("50/s", 500, "growing"), ("2/s", 180, "level"),
    ]  # fmt: skip
    assert calm["ttft_ms"]["max"] == pytest.approx(40) and spike["ttft_ms"]["p50"] == pytest.approx(20_000, rel=0.02)
    assert (calm["requests_per_s"], spike["requests_per_s"]) == pytest.approx((2, 10), rel=0.02)
    assert (spike["output_tokens_per_s"], spike["rate"], after["from_s"]) == pytest.approx((370, 50, 70), rel=0.02)
    assert summary["requests_per_s"] == 5 and "steady" not in summary and summary["findings"] == []
    # 400 requests are left after the spike, and the queue shrinks by 8 a second.
    assert summary["recovery_s"] == after["recovery_s"] == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize("written", [SPIKE, "5/s:30s,20/s:3s,5/s:30s", "2/s:20s,2-8/s:20s,50/s:2s,0/s:3s,2/s:30s"])
@pytest.mark.parametrize("seed", range(4))
def test_the_time_to_recover_is_within_a_tenth_of_when_the_queue_emptied(written, seed):
    records, starts = queued(written, seed, spread=0.3)
    ended_s = max(Stages.parse(written), key=lambda stage: stage.peak).to_s
    due = [own.due_ns / 1e9 for own in records]
    first_at_once = next(n for n, start in enumerate(starts) if due[n] >= ended_s and start - due[n] < 1e-6)
    emptied_s = starts[first_at_once - 1] - ended_s
    assert summary_of(records, stages=written)["recovery_s"] == pytest.approx(emptied_s, rel=0.1)


@pytest.mark.parametrize("harm", [{"ttft": 900}, {"gaps": [40] * 4}, None])
@pytest.mark.parametrize("planted_s", [0, 8, 40, 1000])
def test_a_planted_spell_of_slow_or_failed_replies_is_measured(harm, planted_s):
    def answer(episode, due):
        if not 60 <= due < 70 + planted_s:
            return record(episode, due=1e3 * due)
        return record(episode, due=1e3 * due, **harm) if harm else failed(episode, due=1e3 * due)

    summary = summary_of([answer(*own) for own in enumerate(due_s(SPIKE, arrivals="constant"))], stages=SPIKE)
    never = planted_s == 1000
    assert summary["stages"][2]["recovered"] != never and ("not_recovered" in findings(summary)) == never
    assert summary.get("recovery_s") == (None if never else pytest.approx(planted_s, rel=0.1))


def test_with_no_earlier_stage_to_go_by_no_recovery_is_claimed():
    summary = summary_of(queued(written := "50/s:2s,2/s:30s")[0], stages=written)
    assert "recovery_s" not in summary and "recovered" not in summary["stages"][1]


def test_calm_stages_do_not_hide_one_that_misses_a_limit():
    written, slo = "4/s:200s,30/s:2s,4/s:200s", ["ttft.p90<=500ms"]
    records = queued(written)[0]
    assert np.mean([own.first_token_ns - own.due_ns > 5e8 for own in records]) < 0.1
    [check] = summary_of(records, stages=written, slo=slo)["verdict"]["checks"]
    assert (check["result"], check["stage"], check["requests"]) == ("fail", 2, 60)
    assert summary_of(records, stages=written, slo=["ttft.p90<=20s"])["verdict"]["result"] == "pass"


def test_a_queue_that_grows_in_the_last_stage_leaves_a_limit_unproven():
    summary = summary_of(queued(written := "2/s:30s,14/s:30s")[0], stages=written, slo=["ttft.p90<=60s"])
    assert summary["verdict"]["result"] == "unproven"
    assert "the last stage, 14/s" in findings(summary)["queue_growing"]["message"]


def test_an_interrupted_run_has_only_the_stages_that_it_reached():
    summary = summary_of(queued(SPIKE)[0][:60], Outcome(stopped="signal"), stages=SPIKE)
    [stage] = summary["stages"]
    assert stage["to_s"] == summary["duration_s"] < 60


@pytest.mark.parametrize("workers", [1, 2])
def test_rates_are_sent_as_planned_and_cannot_be_resumed(mock, workers):
    written = "100/s:0.1s,0/s:0.1s,100-300/s:0.1s"
    result = run(mock(), stages=written, requests=None, workers=workers)
    assert [own["due_ns"] / 1e9 for own in rows(result)] == due_s(written).tolist()
    assert [own["requests"]["ok"] for own in result.summary["stages"]] == [10, 0, 20]
    assert "Run them again" in cli("resume", result.folder).stderr


def test_a_stage_of_users_has_that_many_in_flight(mock, timers):
    def script(request):
        return [*[timers.run_out] * (request.number == 2), "hang"]

    data = write_jsonl("d.jsonl", [{"prompt": "a"}])
    result = run(mock(script), stages="1:50ms,3:1h", dataset=data, drain=0)
    assert [own["requests"]["cancelled"] for own in result.summary["stages"]] in ([1, 2], [0, 3])
    assert result.summary["concurrency"]["max"] == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --stages 2:1s --workers 2", "counted in one process"),
        ("run --rate 2 --concurrency 2 --workers 2", "counted in one process"),
        ("capacity --slo e2e.p50<=1s --stages 2/s:1s", "leave out --stages"),
        ("capacity --slo e2e.p50<=1s --cancel 5%:1s", "takes no --cancel"),
        ("run --task gsm8k --cancel 5%:1s", "graded task"),
    ],
)
def test_what_cannot_be_combined_is_refused_before_any_load(mock, words, message):
    done = cli(*words.split(), "--url", (server := mock()).url)
    assert (done.returncode, server.posts) == (2, []) and message in done.stderr


@pytest.mark.browser
def test_the_report_shows_each_stage_and_the_recovery(show, mock):
    folder = RunFolder(run(mock(), stages=SPIKE, arrivals="constant").folder)
    manifest = json.loads(folder.manifest.read_text())
    del manifest["spec"]["requests"]
    folder.manifest.write_text(json.dumps(manifest))
    table = results.columns.with_derived(tables.from_records(queued(SPIKE, arrivals="constant")[0]))
    tables.write_tables(folder, [table], table.schema)
    seconds = f"{results.rebuild(folder).summary.recovery_s:.1f} s"
    page = show(folder)
    lines = page.locator("section:has(h2:text('By stage')) tbody tr").all_inner_texts()
    assert len(lines) == 3 and "50/s for\xa010\xa0s" in lines[1] and "growing" in lines[1] and seconds in lines[2]
    assert "Time to recover" in page.inner_text("main") and "recovery shaded" in page.inner_text("#timeline")
    assert f"--stages {SPIKE}" in page.inner_text(".command") and clashes(page) == []
    assert fits(show(folder, **PHONE))
