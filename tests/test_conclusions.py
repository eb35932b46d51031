"""Headline figures and verdicts, from made-up records and small runs whose truth is known."""

import json
import random
import runpy
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from support import ROOT, cli, findings, rows, run, write_jsonl
from support.answering import asked, graded_run, says
from support.mock_server import HANG, READ
from support.records import MS, failed, record, summary_of, unanswered
from support.responses import DONE, END, STREAM_HEAD, delta, event, usage, whole
from support.simulated import simulating

import infermeter
from infermeter.load.phase import Phase
from infermeter.load.ramp import pause_to_spread_over
from infermeter.load.schedule import Concurrency, Schedule
from infermeter.model.summary import Summary
from infermeter.studies.capacity.findings import about_failures
from infermeter.studies.capacity.reading import Trial
from infermeter.wire.output_limit import OutputLimit
from infermeter.workloads.conversation import Turn

verdicts = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/verdicts.py")))


def test_users_start_spread_over_a_reply_and_wait_as_independent_ones_do():
    """In step they would all wait for 16 prompts. Apart, each waits for its own and for a part of a step."""
    with simulating("--prefill-ms 50 --decode-ms 25") as url:
        result = run(url, concurrency=16, requests=48, input_tokens=2000, output_tokens=32)
    assert len(rows(result)) == 48 and result.summary["concurrency"]["max"] == 16
    assert result.summary["ttft_ms"]["p50"] < 4 * 100 and result.summary["tpot_ms"]["p50"] > 45


def test_users_start_even_if_the_first_is_never_answered(mock):
    server = mock(lambda request: says("a") if request.number else [HANG])
    assert run(server, concurrency=4, duration="4s", drain=0, requests=40).summary["requests"]["ok"] == 39


def test_long_replies_under_a_rate_give_the_sustained_figures():
    records = [record(n, due=200 * n, gaps=[100] * 199) for n in range(150)]
    summary = summary_of(records, rate=5, slo=["output_tokens_per_s>=950"])
    assert (summary["output_tokens_per_s"], summary["requests_per_s"]) == pytest.approx((1000, 5))
    assert summary["whole_run"]["output_tokens_per_s"] == pytest.approx(602, abs=1)
    assert summary["verdict"]["result"] == "pass"


def closed_loop(users, seconds, tokens_of):
    records, free = [], [user * 800 / users for user in range(users)]
    while (due := min(free)) < 1000 * seconds:
        records.append(own := record(len(records), due=due, ttft=25, gaps=[25] * (tokens_of(len(records)) - 1)))
        free[free.index(due)] = own.ended_ns / MS
    return records


def test_one_very_long_reply_does_not_set_the_throughput():
    summary = summary_of(closed_loop(8, 20, lambda n: 4000 if n == 150 else 32), concurrency=8)
    assert summary["output_tokens_per_s"] == pytest.approx(320, rel=0.01)
    assert summary["whole_run"]["output_tokens_per_s"] < 100


@pytest.mark.parametrize("gate", ["output_tokens_per_s>=1", "output_tokens_per_s>=1000000"])
def test_a_run_with_no_steady_part_proves_no_gate_on_a_rate_either_way(gate):
    summary = summary_of([record(n, due=200 * n, gaps=[100] * 199) for n in range(50)], rate=5, slo=[gate])
    assert summary["verdict"]["result"] == "unproven" and "steady" not in summary


def test_joules_and_hourly_dollars_are_sustained_and_the_headline_says_when_they_are_not(mock):
    server = mock([0.5, *says("a")])
    options = {"price": "hourly=3600", "meter": "estimate:100W", "rate": 20, "arrivals": "constant"}
    summary = run(server, requests=50, **options).summary
    assert summary["cost"]["usd_per_request"] == pytest.approx(1 / 20, rel=0.05)
    assert summary["energy"]["joules_per_request"] == pytest.approx(5, rel=0.05)
    assert summary["whole_run"]["usd_per_request"] == pytest.approx(summary["cost"]["usd"] / 50)
    short = run(server, requests=4, **options)
    assert "steady part" in cli("report", short.folder).stdout.split("\n  ")[0].replace("\n", " ")


def counting(text, so_far):
    choice = {"index": 0, "delta": {"content": text}}
    return event({"choices": [choice], "usage": {"prompt_tokens": 16, "completion_tokens": so_far}})


@pytest.mark.parametrize(
    ("chunks", "total", "later"),
    [
        ([delta(" word" * 32)] * 4, 128, 96),
        ([delta(" word"), *[delta(" word" * 3)] * 5], 16, 15),
        ([counting("x", 20), *(counting(" long word", 20 + n) for n in range(1, 6))], 25, 5),
    ],
    ids=["32 a chunk", "speculation", "running usage"],
)
def test_tpot_is_over_the_tokens_after_the_first_chunk(mock, chunks, total, later):
    steps = [step for chunk in chunks for step in (chunk, READ, 0.02)]
    [row] = rows(
        run(mock([STREAM_HEAD, *steps, delta(finish="stop"), usage(16, total), DONE, END]), output_tokens=total)
    )
    assert row["tpot_ms"] == pytest.approx((row["last_token_ns"] - row["first_token_ns"]) / 1e6 / later)


@pytest.mark.parametrize(("ttft", "gap", "has_tpot"), [(1600, 1.8, False), (100, 1.8, True), (1600, 50, True)])
def test_a_buffer_that_lets_go_chunk_by_chunk_gives_no_tpot(ttft, gap, has_tpot):
    summary = summary_of(
        [record(n, due=4000 * n, ttft=ttft, gaps=[gap] * 31) for n in range(50)], slo=["tpot.p90<=60ms"]
    )
    assert ("tpot_ms" in summary, summary["verdict"]["result"]) == (has_tpot, "pass" if has_tpot else "unproven")


@pytest.mark.parametrize(
    ("reply", "limit_ms", "result"),
    [
        # 100 tokens 10 ms apart, and 20 more that were thought before the first.
        ({"ttft": 300, "gaps": (10,) * 99, "output_tokens": 120, "output_bytes": 450}, 9, "unproven"),
        ({"ttft": 300, "gaps": (10,) * 99, "output_tokens": 120, "output_bytes": 450}, 11, "pass"),
        # The same four to a chunk, with 40 more.
        ({"ttft": 500, "gaps": (40,) * 24, "output_tokens": 140, "output_bytes": 500}, 9, "unproven"),
        # Twins that hide nothing: one with no time to, and one whose text holds its count.
        ({"ttft": 20, "gaps": (10,) * 99, "output_tokens": 120, "output_bytes": 450}, 9, "pass"),
        ({"ttft": 500, "gaps": (40,) * 24, "output_tokens": 100, "output_bytes": 500}, 10.5, "pass"),
    ],
)
def test_a_little_reasoning_that_is_not_itemised_passes_no_tpot_limit(reply, limit_ms, result):
    records = [record(n, due=2000 * n, first_bytes=0, **reply) for n in range(50)]
    assert summary_of(records, slo=[f"tpot.p50<={limit_ms}ms"])["verdict"]["result"] == result


def test_a_cold_first_request_is_named_and_the_figures_are_given_without_it():
    summary = summary_of([record(0, ttft=1500), *(record(n, due=1400 + 140 * n) for n in range(1, 30))])
    assert findings(summary)["cold_start"]["severity"] == "warning" and summary["ttft_ms"]["p99"] == 1500
    assert summary["without_cold_start"]["ttft_ms"]["p99"] == 100
    assert summary["requests_per_s"] == pytest.approx(1000 / 140)


def test_a_dead_server_is_an_outage_though_few_requests_failed():
    records = [record(n, due=n, ttft=0.5, gaps=[0.5]) for n in range(5000)]
    records += [failed(5000 + n, due=5000 + 500 * n, error="connect") for n in range(30)]
    summary = summary_of(records, slo=["ttft.p90<=1s"])
    assert summary["failed_share"] < 0.01 and summary["verdict"]["result"] == "fail"
    assert findings(summary)["outage"]["evidence"]["share"] == pytest.approx(0.74, abs=0.01)


@pytest.mark.parametrize(("hang_ms", "kinds"), [(8000, ["outage"]), (0, [])])
def test_a_search_names_the_outage_that_failed_a_probe(hang_ms, kinds):
    records = [record(n, due=140 * n + hang_ms * (n > 8), ttft=100 + hang_ms * (n == 8)) for n in range(16)]
    probe = namedtuple("Probe", "trial")(Trial(1, False, 16))
    runs = {probe: SimpleNamespace(summary=msgspec.convert(summary_of(records), Summary))}
    assert [own.kind for own in about_failures(runs, "requests at a time")] == kinds


def test_one_long_prompt_is_no_outage():
    records = [record(n, due=140 * n + 4900 * (n > 20), ttft=100) for n in range(60)]
    records[20] = record(20, due=2800, ttft=5000, input_tokens=20_000)
    assert "outage" not in findings(summary_of(records))


def verdicts_of(load, tail, slo, seconds):
    server = verdicts.Server(load, tail)
    return [verdicts.run(server, round(server.rate * seconds), seed, [slo])[1] for seed in range(20)]


def test_a_queue_whose_true_p90_is_over_the_limit_does_not_pass_by_luck():
    """The long run's p90 is about 760 ms."""
    assert sum(own.result == "pass" for own in verdicts_of(0.85, "light", "ttft.p90<=600ms", 60)) <= 1
    assert all(own.result == "pass" for own in verdicts_of(0.5, "light", "ttft.p90<=600ms", 60))


def test_an_overloaded_server_passes_no_limit_and_a_stable_one_gets_no_warning():
    assert not any(own.result == "pass" for own in verdicts_of(9 / 8, "light", "ttft.p90<=30s", 30))
    assert not any(own.finding("queue_growing") for own in verdicts_of(0.85, "light", "ttft.p90<=30s", 60))


def test_a_rare_burst_is_unproven_and_a_queue_that_the_load_must_build_fails():
    """At half the load 0.6% of all requests are over this limit, and more than 1% in a fifth of such runs."""
    over = [own.checks[0] for own in verdicts_of(0.5, "heavy", "ttft.p99<=130ms", 240)]
    over = [own for own in over if own.observed_value > own.limit_ms]
    unproven = [own for own in over if own.result == "unproven"]
    assert len(unproven) > len(over) / 2 and all(own.requests_needed > 5000 for own in unproven)
    for load, seconds in ((0.85, 240), (1.5, 15)):
        assert all(own.result == "fail" for own in verdicts_of(load, "light", "ttft.p99<=130ms", seconds))


@pytest.mark.parametrize("slow", [range(200, 210), range(7, 500, 50)], ids=["a stall", "now and then"])
def test_slow_requests_that_found_room_are_no_burst(slow):
    due = np.cumsum(np.random.default_rng(0).exponential(100, 500))
    records = [record(n, due=due[n], ttft=900 if n in slow else 50, gaps=[250] * 4) for n in range(500)]
    assert summary_of(records, rate=10, slo=["ttft.p99<=500ms"])["verdict"]["result"] == "fail"


def test_requests_that_are_lost_while_others_are_answered_are_no_outage():
    records = [
        record(n, due=100 * n) if n % 25 != 5 else unanswered(n, "cancelled", due=100 * n, after=14_000 - 100 * n)
        for n in range(100)
    ]
    summary = summary_of(records, rate=10, slo=["errors<=5%"])
    assert "outage" not in findings(summary) and summary["verdict"]["result"] == "pass"


@pytest.mark.parametrize(
    ("dropped", "result"), [(range(20, 100, 30), "unproven"), (range(1, 9), "pass"), ([90], "pass")]
)
def test_requests_that_the_server_keeps_dropping_do_not_pass_for_being_sent_again(dropped, result):
    records = [record(n, due=140 * n, resent=n in dropped) for n in range(100)]
    assert summary_of(records, slo=["ttft.p50<=1s"])["verdict"]["result"] == result
    assert summary_of(records, slo=["ttft.p50<=1s", "errors<=10%"])["verdict"]["result"] == "pass"


@pytest.mark.parametrize(("chunks", "result"), [(24, "unproven"), (110, "pass"), (128, "pass")])
def test_a_limit_of_the_servers_own_shows_without_its_count(chunks, result):
    fields = {"token_source": "chunks", "finish_reason": "length", "requested_output_tokens": 128}
    records = [record(n, due=1500 * n, gaps=[10] * (chunks - 1), **fields) for n in range(20)]
    assert summary_of(records, slo=["e2e.p50<=2s"])["verdict"]["result"] == result


@pytest.mark.parametrize(("varies", "result"), [(0, "unproven"), (1, "pass")])
def test_one_count_for_many_texts_is_a_cut_and_no_other_tokenizer(varies, result):
    sizes = [{"input_tokens": 800 + varies * (n % 7), "prompt_characters": 4400 + n} for n in range(20)]
    records = [record(n, due=140 * n, requested_input_tokens=1000, **own) for n, own in enumerate(sizes)]
    assert summary_of(records, slo=["ttft.p50<=1s"])["verdict"]["result"] == result


def test_a_short_run_that_drew_no_queue_gives_no_interval_far_under_the_long_runs_wait():
    """The long run's mean TTFT is about 480 ms."""
    server = verdicts.Server(0.85, "heavy")
    found = [verdicts.mean_ttft(*verdicts.run(server, 100, seed, [])) for seed in range(100)]
    assert min(own.value for own in found) < 60 and False not in [verdicts.holds(own, 480) for own in found]


@pytest.mark.parametrize("name", list(verdicts.INTERVALS))
def test_intervals_cover_or_say_that_there_are_too_few(name):
    outcomes = [verdicts.INTERVALS[name](30, np.random.default_rng(seed)) for seed in range(200)]
    assert outcomes.count(False) <= 16


def sorted_file(count=80):
    return write_jsonl(
        "sorted.jsonl",
        [{"prompt": f"{'easy' if n < count * 5 / 8 else 'hard'} {n}", "answer": "yes"} for n in range(count)],
    )


def knows_the_easy(request):
    return says("yes" if "easy" in asked(request) else "no")


def test_a_graded_run_that_may_not_finish_asks_in_a_seeded_order(mock):
    options = {"dataset": sorted_file(), "grader": "contains", "requests": 40, "min_score": 0.9}
    first, again, other = (graded_run(mock(knows_the_easy), seed=seed, **options) for seed in (0, 0, 1))
    orders = [[row["sample"] for row in rows(own)] for own in (first, again, other)]
    assert orders[0] == orders[1] != orders[2] and first.summary["verdict"]["result"] == "fail"
    assert first.summary["quality"]["metrics"]["accuracy"]["value"] == pytest.approx(0.625, abs=0.15)


def test_questions_that_were_cut_off_cannot_raise_a_score_or_a_rank(mock):
    options = {"dataset": sorted_file(), "grader": "contains", "offline": True, "duration": "2s"}
    cut = graded_run(mock(lambda post: says("yes") if "easy" in asked(post) else [HANG]), out="cut", **options)
    graded_run(mock(lambda post: says("no" if asked(post).endswith("9") else "yes")), out="whole", **options)
    assert cut.summary["quality"]["metrics"]["accuracy"]["value"] <= 0.7
    [board] = json.loads(cli("leaderboard", "cut=cut", "whole=whole", "--json").stdout)["boards"]
    assert board["systems"][0]["name"] == "whole"


@pytest.mark.parametrize(("count", "gate", "result"), [(3, 0.6, "unproven"), (80, 0.6, "unproven"), (80, 0.5, "pass")])
def test_a_score_on_a_sample_passes_only_if_its_interval_does(mock, count, gate, result):
    summary = graded_run(mock(knows_the_easy), dataset=sorted_file(count), grader="contains", min_score=gate).summary
    assert summary["verdict"]["result"] == result


def test_the_same_answers_as_a_reference_pass_sooner_for_being_paired(mock):
    options = {"dataset": sorted_file(), "grader": "contains"}
    graded_run(server := mock(knows_the_easy), out="base", **options)
    assert graded_run(server, reference="base", min_score="90%", **options).summary["verdict"]["result"] == "pass"


def test_a_whole_named_test_set_is_judged_by_its_score(shared):
    data = shared / "data/gsm8k/test.jsonl"
    answers = [json.loads(line)["answer"].rpartition("#### ")[2] for line in data.read_text().splitlines()]
    wrong = set(random.Random(0).sample(range(1319), 260))
    write_jsonl(
        "out.jsonl",
        [{"sample": n, "text": f"The answer is {'-1' if n in wrong else a}."} for n, a in enumerate(answers)],
    )
    flags = ["score", "--task", "gsm8k", "--min-score", "0.8", "--outputs"]
    assert cli(*flags, "out.jsonl", "--dataset", data).returncode == 0
    for name, whole_file in (("part.jsonl", data), ("part-out.jsonl", Path("out.jsonl"))):
        Path(name).write_text("".join(whole_file.read_text().splitlines(True)[:1318]))
    assert cli(*flags, "part-out.jsonl", "--dataset", "part.jsonl").stdout.startswith("UNPROVEN")


def test_replies_cut_by_a_limit_leave_a_score_unproven(mock):
    server = mock(lambda post: says("yes") if "easy" in asked(post) else says("Let me think", "length"))
    [check] = graded_run(server, dataset=sorted_file(), grader="contains", min_score=0.9).summary["verdict"]["checks"]
    assert check["result"] == "unproven" and "token limit" in check["doubt"]


def completion(text):
    return [STREAM_HEAD + event({"choices": [{"text": text, "finish_reason": "stop"}]}) + DONE + END]


@pytest.mark.parametrize(
    ("listed", "least", "most"),
    [({"max_tokens": 128_000}, 128_000, 128_000), ({"max_model_len": 8192}, 8000, 8190), ({}, 32_000, 32_000)],
)
@pytest.mark.parametrize("api", ["completions", "anthropic"])
def test_a_route_that_needs_a_limit_gets_the_models_own(mock, api, listed, least, most):
    server = mock(completion("yes"), models=lambda request: [whole({"data": [{"id": "m", **listed}]})])
    graded_run(server, dataset=sorted_file(1), grader="contains", api=api)
    assert least <= server.posts[0].body["max_tokens"] <= most


@pytest.mark.parametrize(
    "refusal",
    [
        "max_tokens: {} > 8192, which is the maximum allowed number of output tokens for m",
        "This model's maximum context length is 8192 tokens. However, you requested {} tokens.",
        "max_tokens is too large",
    ],
)
def test_a_limit_that_is_refused_is_lowered(mock, refusal):
    def script(request):
        cap = request.body["max_tokens"]
        return completion("yes") if cap <= 8192 else [whole({"error": {"message": refusal.format(cap)}}, 400)]

    summary = graded_run(server := mock(script), dataset=sorted_file(2), grader="contains", api="completions").summary
    assert summary["quality"]["passed"] == 2 and server.posts[-1].body["max_tokens"] >= 8000
    assert findings(summary)["limit_lowered"]["severity"] == "info"


def test_another_refusal_leaves_the_limit_alone():
    assert OutputLimit().lowered(None, 32_000, "temperature must be under 2000") is None


def test_a_lag_that_moves_no_figure_is_no_warning_and_one_that_does_is_quoted_as_shown():
    slow = [record(n, due=2000 * n, ttft=900, lag=25 * (n == 9)) for n in range(64)]
    assert "client_behind" not in findings(summary_of(slow))
    summary = summary_of([record(n, due=200 * n, lag=40 + n, connect_wait_ns=3 * MS) for n in range(64)])
    assert findings(summary)["client_behind"]["evidence"]["send_lag_p99_ms"] == summary["send_lag_ms"]["p99"]


def test_the_advice_on_tails_asks_for_more_of_what_ended_the_run():
    records = [record(n, due=140 * n) for n in range(200)]
    assert (
        "--duration 68s" in findings(summary_of(records, duration=28, requests=1000))["too_few_requests"]["next_step"]
    )
    records += [failed(n, due=140 * n) for n in range(200, 1000)]
    assert "--requests 2295" in findings(summary_of(records, requests=1000))["too_few_requests"]["next_step"]


def users_served(users, count, took_ms, **fields):
    """They start one by one. `took_ms` is given a request's number and when it is sent."""
    records, free = [], [20.0 * user for user in range(users)]
    for number in range(count):
        due = min(free)
        records.append(own := record(number, due=due, ttft=took_ms(number, due), **fields))
        free[free.index(due)] = own.ended_ns / MS
    return records


def test_an_ordinary_wait_and_a_long_tail_are_no_outage():
    first = [record(0, ttft=2000, gaps=())]
    rest = [record(n, due=2000 + 100 * (n - 1), ttft=2000, gaps=()) for n in range(1, 60)]
    assert "outage" not in findings(summary_of(first + rest, concurrency=20))
    for seed in range(20):
        times = np.random.default_rng(seed).lognormal(6, 1, 60)
        assert "verdict" not in summary_of(users_served(1, 60, lambda n, _, own=times: own[n], gaps=()))
    hung = users_served(1, 60, lambda n, _: 15_000 if n == 30 else 80 + n % 7, gaps=())
    assert summary_of(hung)["verdict"]["result"] == "fail"


@pytest.mark.parametrize(("hang_ms", "result"), [(0, "pass"), (1300, "unproven")])
def test_short_hangs_that_hold_every_user_do_not_hide_behind_few_requests(hang_ms, result):
    records = users_served(4, 3000, lambda n, due: 5 + max(0, hang_ms - due % 2000) * (due > 100), gaps=[1] * 4)
    assert summary_of(records, concurrency=4, slo=["e2e.p90<=500ms"])["verdict"]["result"] == result


def test_a_server_that_keeps_slowing_or_was_silent_for_most_of_the_run_proves_nothing():
    summary = summary_of(users_served(8, 120, lambda n, due: 200 + 0.1 * due), concurrency=8, slo=["e2e.p50<=9s"])
    assert summary["verdict"]["result"] == "unproven" and "slowing" in findings(summary)
    late = users_served(2, 40, lambda n, due: max(100, 7000 - due))
    assert summary_of(late, concurrency=2, slo=["errors<=1%"])["verdict"]["result"] == "unproven"


def test_a_stream_that_is_cut_off_between_its_usual_chunks_was_answered():
    records = [record(n, due=200 * n, ttft=30, gaps=[1000] * 4) for n in range(50)]
    records.append(record(50, due=10_000, ttft=30, gaps=[1000], status="cancelled", ended_ns=11_900 * MS))
    assert summary_of(records, rate=5)["failed_share"] == 0


@pytest.mark.parametrize("cut", [{"output": 512}, {"input": 700}, {}])
def test_a_cap_on_only_the_longest_work_proves_no_percentile(cut):
    def sized(n):
        asked = {"input": 200 + 6 * n, "output": 6 * n + 10}
        fields = {f"requested_{kind}_tokens": size for kind, size in asked.items()}
        fields |= {f"{kind}_tokens": min(size, cut.get(kind, size)) for kind, size in asked.items()}
        return record(n, due=200 * n, finish_reason="length", **fields)

    summary = summary_of(list(map(sized, range(100))), slo=["e2e.p90<=1s"])
    assert summary["verdict"]["result"] == ("unproven" if cut else "pass")


def test_a_whole_reply_with_no_count_can_still_be_too_short(mock):
    message = {"choices": [{"message": {"content": " word" * 24}, "finish_reason": "stop"}]}
    result = run(mock([whole(message)]), stream=False, requests=20, output_tokens=128, slo="e2e.p50<=60s")
    assert result.summary["verdict"]["result"] == "unproven"


def test_a_reply_of_white_space_is_empty(mock):
    assert run(mock(says("\n")), requests=3).summary["errors"] == {"empty": 3}


def test_goodput_does_not_count_requests_that_a_limit_cannot_judge():
    records = [record(n, due=900 * n, ttft=800, gaps=[0.01] * 39) for n in range(30)]
    assert "goodput" not in summary_of(records, slo=["tpot.p50<=15ms"])


def test_one_very_long_reply_is_no_rate():
    records = [record(n, due=200 * n, ttft=20, gaps=[20] * (4999 if n == 140 else 63)) for n in range(150)]
    assert summary_of(records, rate=5)["output_tokens_per_s"] == pytest.approx(320, rel=0.03)


def test_a_cold_first_request_is_named_though_others_overtake_it():
    records = [record(n, due=200 * n, ttft=50 if n else 2000) for n in range(25)]
    assert summary_of(records, rate=5)["without_cold_start"]["ttft_ms"]["max"] == 50


THINKING = {"dataset": "talks.jsonl", "think_time": "1s"}
TALK = {"messages": [{"role": role, "content": "a"} for role in ("user", "assistant", "user")]}


@pytest.mark.parametrize("workload", [THINKING, {"mix": {"chat": THINKING}, "requests": 4}], ids=["alone", "in a mix"])
def test_users_who_think_start_spread_over_their_pause(mock, workload):
    write_jsonl("talks.jsonl", [TALK] * 4)
    result = infermeter.run(url=mock().url, quiet=True, concurrency=4, **workload)
    starts = sorted(row["due_ns"] / 1e9 for row in rows(result) if not row["turn"])
    assert len(starts) == 4 and all(start >= user / 4 for user, start in enumerate(starts))


def test_no_user_waits_for_a_pause_that_is_never_made_or_that_outlasts_the_run(mock):
    write_jsonl("single.jsonl", [{"prompt": "a"}] * 3)
    single = run(mock(), dataset="single.jsonl", concurrency=3, think_time="1h", out="single")
    assert [row["due_ns"] for row in rows(single)] == [0] * 3
    talks = Phase(
        Schedule(Concurrency(4), None, 20),
        SimpleNamespace(sample=lambda _: SimpleNamespace(script=[Turn((), (), think_s=3600)])),
    )
    assert pause_to_spread_over(talks, 4) == 15


def test_the_users_of_several_workers_do_not_march_together(mock):
    result = run(mock(lambda request: [0.4, *says("a")]), concurrency=2, workers=2, requests=4)
    _, second, _, fourth = sorted(rows(result), key=lambda row: row["episode"])
    assert fourth["due_ns"] - second["ended_ns"] >= 200 * MS


def test_the_interval_of_hourly_dollars_holds_the_truth_although_a_queue_evens_out_the_shares():
    server, true = verdicts.Server(1.1, "heavy"), verdicts.REPLY_S / verdicts.SLOTS
    runs = [verdicts.run(server, 2000, seed, [])[0] for seed in range(20)]
    intervals = [verdicts.dollars_per_pass(analysis, 0, success_rate=1) for analysis in runs]
    assert sum(verdicts.holds(interval, true) for interval in intervals) >= 17
    assert max(interval.high / interval.low for interval in intervals) < 1.6
