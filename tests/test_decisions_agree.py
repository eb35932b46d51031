"""A comparison or a card concludes nothing that the runs' own figures and doubts deny."""

import json
from pathlib import Path

import pytest
from support import cli, write_jsonl
from support.answering import asked, graded_run, says
from support.deciding import below, card, decided, stored_run, with_doubt
from support.records import MS, record, summary_of

from infermeter.errors import InfermeterError
from infermeter.store.folder import RunFolder


def cut_off(every, *, silent):
    """Those requests are still open at the end of the run."""
    fields = {"status": "cancelled", "ended_ns": 50_500 * MS, "last_token_ns": 50_490 * MS, "finish_reason": None}
    if silent:
        fields |= dict.fromkeys(["first_token_ns", "first_answer_ns", "last_token_ns"]) | {"chunk_us": b""}
    return lambda sample: {} if sample % every else fields


def sums(count=40):
    return write_jsonl("q.jsonl", [{"question": f"{n}", "answer": f"{n}"} for n in range(count)])


def test_requests_that_were_never_answered_are_a_regression():
    summary = decided("compare", stored_run("a"), stored_run("b", reply=cut_off(5, silent=True)), "--gate", "errors:1%")
    assert RunFolder("b").read_summary().failed_share == 0.2
    assert (summary["gate"]["result"], summary["gate"]["checks"][0]["observed"]) == ("fail", pytest.approx(0.2))


def test_the_slowest_replies_do_not_drop_out_of_a_decision_by_being_cut_off():
    sound = stored_run("sound", ms=200, samples=range(500))
    crawls = stored_run("crawls", samples=range(500), reply=cut_off(20, silent=False), slo=["e2e.p99<=600ms"])
    assert RunFolder(crawls).read_summary().result == "fail"
    [check] = decided("compare", sound, crawls, "--gate", "e2e.p99:5%")["gate"]["checks"]
    assert check["result"] == "unproven" and "slowest replies were cut off" in check["doubt"]
    won, lost = card("targets: {e2e.p99: 600ms}", sound, crawls)["systems"]
    assert won["result"] == "winner" and [[*task["targets"].values()] for task in lost["tasks"].values()] == [
        ["missed"]
    ]


def test_a_card_and_a_limit_agree_near_the_limit():
    folder = stored_run("a", slo=["e2e.p90<=112ms"])
    assert RunFolder(folder).read_summary().result == "pass"
    assert card("targets: {time.p90: 112ms}", folder)["winner"] == "a"


def test_dropped_requests_keep_a_gate_and_a_card_open():
    a, b = (
        stored_run("a", ms=200),
        stored_run("b", slo=["e2e.p50<=9s"], reply=lambda sample: {"resent": sample % 20 == 19}),
    )
    assert RunFolder(b).read_summary().result == "unproven"
    assert decided("compare", a, b, "--fail-on-regression", "5%")["gate"]["result"] == "unproven"
    assert "winner" not in card("weights: {time: 1}", a, b)


@pytest.mark.parametrize(("weighed", "winner"), [("time", None), ("usd_per_task", "light")])
def test_a_lighter_load_wins_nothing_that_depends_on_the_load(weighed, winner):
    light = stored_run("light", ms=100, per_million=1, concurrency=1)
    summary = card(f"weights: {{{weighed}: 1}}", light, stored_run("heavy", ms=300, per_million=3, concurrency=32))
    assert summary.get("winner") == winner and (winner or "at different loads" in summary["reason"])


def test_a_system_that_is_quicker_under_more_load_wins():
    quick, slow = stored_run("quick", ms=100, concurrency=16), stored_run("slow", ms=300, concurrency=8)
    assert card("weights: {time: 1}", quick, slow)["winner"] == "quick"


def test_repeats_of_the_same_questions_do_not_prove_a_cost_per_passed_task():
    runs = [stored_run(f"r/{n}", model="m", samples=range(10), right=below(10), per_million=1) for n in range(2)]
    [task] = card("name: any", *runs)["systems"][0]["tasks"].values()
    cost = task["figures"]["usd_per_passed_task"]
    assert cost["high"] == pytest.approx(cost["value"] / task["figures"]["success_rate"]["low"])


def test_a_card_whose_only_system_is_in_doubt_is_unproven():
    summary = card("targets: {time.p90: 9s}", with_doubt(stored_run("a")))
    assert summary["verdict"]["result"] == "unproven" and "a is out only on a doubt" in summary["reason"]
    assert card("targets: {time.p90: 1ms}", stored_run("b"))["verdict"]["result"] == "fail"


def test_a_stall_of_the_client_is_not_the_servers_failure():
    records = [record(n, due=50 * n, lag=max(0, 3000 - 50 * n) * (n >= 40)) for n in range(100)]
    assert summary_of(records, rate=20, slo=["ttft.p90<=300ms"])["verdict"]["result"] == "unproven"
    assert summary_of(records, rate=20, slo=["ttft.p90<=50ms"])["verdict"]["result"] == "fail"


def test_replies_with_no_grade_keep_a_comparison_open(mock):
    Path("g.py").write_text("def grade(reply, expected, row=None):\n    return int(reply) == int(expected)\n")
    for name, script in {"a": lambda r: says(asked(r)), "b": lambda r: says(asked(r) if r.number % 2 else "?")}.items():
        graded_run(mock(script), dataset=sums(), grader="g.py:grade", out=name)
    assert RunFolder("b").read_summary().quality.ungraded == 20
    assert decided("compare", "a", "b", "--gate", "success_rate:2%")["gate"]["result"] == "unproven"
    graded_run(mock(says("-1")), dataset=sums(), grader="g.py:grade", out="wrong")
    figures = {each["figure"]: each["result"] for each in decided("compare", "b", "wrong")["figures"]}
    assert figures["success_rate"] == "worse"


@pytest.mark.parametrize(("rate", "result"), [(2, "pass"), (4.6, "unproven"), (6, "fail")])
def test_a_limit_on_correct_work_allows_for_the_draw_of_questions(rate, result):
    folder = stored_run("a", samples=range(60), right=below(30), slo=[f"passed_per_s>={rate}"])
    assert RunFolder(folder).read_summary().result == result


def test_a_reference_whose_requests_failed_sets_no_bar(mock):
    server = mock(lambda request: says(asked(request)) if request.number % 2 or request.number >= 40 else [b"x"])
    graded_run(server, dataset=sums(), grader="number", slo="errors<=60%", out="flaky")
    with pytest.raises(InfermeterError, match="20 answers that failed"):
        graded_run(server, dataset="q.jsonl", grader="number", reference="flaky", min_score="99%")


def test_a_reference_that_hit_a_token_limit_sets_a_bar_only_under_that_limit(mock):
    server = mock(lambda request: says(asked(request)) if request.number % 2 else says("Let me", "length"))
    options = {"dataset": sums(), "grader": "number"}
    graded_run(server, output_tokens=4, out="short", **options)
    assert graded_run(server, output_tokens=4, reference="short", min_score="10%", **options).summary["verdict"]
    with pytest.raises(InfermeterError, match="20 answers that hit another token limit"):
        graded_run(server, reference="short", min_score="10%", **options)


def test_a_reference_that_was_graded_another_way_proves_nothing(mock):
    server = mock(lambda request: says(asked(request)))
    graded_run(server, dataset=sums(), grader="exact", out="r")
    results = [
        graded_run(server, dataset="q.jsonl", grader=grader, reference="r", min_score="50%").summary["verdict"]
        for grader in ("exact", "number")
    ]
    assert [verdict["result"] for verdict in results] == ["pass", "unproven"]


def test_grading_again_reads_all_of_a_long_question(mock):
    question = f"{'Words. ' * 300} How many are there, in millions? {'Words. ' * 300}"
    data = write_jsonl("q.jsonl", [{"question": question, "answer": "So.\n#### 5"}])
    done = graded_run(mock(says("The answer is 5 million.")), task="gsm8k", dataset=data, out="r")
    Path(data).unlink()
    assert done.summary["quality"]["passed"] == json.loads(cli("score", "r", "--json").stdout)["quality"]["passed"] == 1


def test_score_exits_with_1_if_new_grades_miss_a_limit_on_passed_tasks(mock):
    server, limit = mock(lambda r: says(f"It is {asked(r)}" if r.number % 2 else asked(r))), "usd_per_passed_task<=6"
    done = graded_run(server, dataset=sums(), grader="number", price="input=0,output=1000000", slo=limit, out="r")
    assert done.summary["verdict"]["result"] == "pass"
    again = cli("score", "r", "--grader", "exact")
    assert (again.returncode, again.stdout.split()[0]) == (1, "FAIL:")


def test_answers_that_the_run_cut_off_do_not_put_a_system_behind_in_quality():
    graded = {"samples": range(150), "right": below(150)}
    slow = stored_run("slow", ms=400, **graded)
    fast = stored_run("fast", reply=lambda sample: {"status": "cancelled"} if sample >= 138 else {}, **graded)
    figures = {each["figure"]: each for each in decided("compare", slow, fast)["figures"]}
    assert (figures["success_rate"]["b"], figures["success_rate"]["result"]) == (0.92, "not enough data")
    chosen = card("weights: {time: 1}", slow, fast)
    assert chosen["winner"] == "fast" and chosen["systems"][0]["tasks"]["quiz"]["figures"]["success_rate"]["high"] == 1
    assert "winner" not in card("targets: {success_rate: 95%}\nweights: {time: 1}", slow, fast)
    worse = stored_run("worse", samples=range(150), right=below(135))
    worst = stored_run("worst", samples=range(150), right=below(120))
    gates = [
        (slow, fast, 20, "pass"),
        (slow, fast, 5, "unproven"),
        (fast, worse, 5, "unproven"),
        (fast, worst, 5, "fail"),
    ]
    for a, b, share, result in gates:
        checks = decided("compare", a, b, "--gate", f"success_rate:{share}%")["gate"]["checks"]
        assert [check["result"] for check in checks if check["metric"] == "success_rate"] == [result]


def test_a_run_that_was_killed_before_its_grades_can_be_read():
    folder = stored_run("a", right=below(50), reply=lambda sample: {"status": "cancelled"} if sample == 99 else {})
    for stored in (RunFolder(folder).scores, RunFolder(folder).summary):
        stored.unlink()
    assert decided("leaderboard", folder)["boards"][0]["systems"][0]["unranked"]


def test_repeats_that_each_miss_a_target_in_one_stage_miss_it_together():
    def slow_at_the_end(sample):
        due = 100 * sample * MS
        times = dict.fromkeys(["first_token_ns", "last_token_ns", "ended_ns"], due + (90 if sample >= 190 else 9) * MS)
        return times | {"due_ns": due, "sent_ns": due}

    options = {"model": "m", "samples": range(200), "reply": slow_at_the_end, "stages": "1users:19s,2users:1s"}
    runs = [stored_run(f"r/{seed}", seed=seed, **options) for seed in range(2)]
    assert "in one of its stages" in card("targets: {e2e.p90: 50ms}", *runs)["systems"][0]["reasons"][0]
