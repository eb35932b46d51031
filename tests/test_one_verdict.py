"""The headline, the JSON, the exit status and every other command say the same of one result."""

import json
from pathlib import Path

import pytest
from support import cli, findings, run, write_jsonl
from support.answering import asked, graded_run
from support.deciding import card, command, decided, stored_run, with_doubt
from support.records import record, summary_of
from support.responses import DONE, END, STREAM_HEAD, delta, usage

from infermeter.errors import InfermeterError
from infermeter.spec import Spec
from infermeter.store.folder import RunFolder


@pytest.mark.parametrize(
    ("slo", "result", "status"),
    [("e2e.p50<=0.001ms", "fail", 1), ("e2e.p99<=9s", "unproven", 1), ("e2e.p50<=9s", "pass", 0), (None, None, 0)],
)
def test_a_sweep_is_listed_as_it_ended(mock, slo, result, status):
    flags = ("--requests", 30, "--isl", 16, "--grid", "seed=1,2", *(["--slo", slo] if slo else []))
    done = cli("sweep", "--url", mock().url, *flags, "--out", "runs/sweep", "--json")
    assert (done.returncode, json.loads(done.stdout).get("verdict", {}).get("result")) == (status, result)
    assert [row["result"] for row in decided("list")["runs"]] == [result or "done"]


def test_a_suite_with_a_run_missing_does_not_lead_with_its_winner(mock):
    (gone := mock()).stop()
    data = write_jsonl("q.jsonl", [{"question": f"{n}?", "answer": "word"} for n in range(8)])
    systems = {"up": {"url": mock().url}, "down": {"url": gone.url}}
    Path("s.yaml").write_text(json.dumps({"systems": systems, "tasks": {"t": {"dataset": data, "grader": "contains"}}}))
    done = cli("suite", "s.yaml", "--out", "runs/suite")
    assert done.returncode == 1 and "FAIL" in done.stdout and "WINNER" not in done.stdout
    assert "WINNER" not in Path("runs/suite/report.html").read_text()
    assert [row["result"] for row in decided("list")["runs"]] == ["fail"]


@pytest.mark.parametrize(("count", "result", "target"), [(42, "unproven", "unproven"), (60, "pass", "met")])
@pytest.mark.parametrize("name", ["e2e", "task"])
def test_a_card_tests_a_percentile_as_a_limit_does(name, count, result, target):
    folder = stored_run("a", samples=range(count), slo=[f"{name}.p90<=1s"])
    assert RunFolder(folder).read_summary().result == result
    [system] = card(f"targets: {{{name}.p90: 1s}}", folder)["systems"]
    assert [list(task["targets"].values()) for task in system["tasks"].values()] == [[target]]


def test_a_chance_finding_of_one_repeat_in_three_leaves_a_target_met():
    *sound, lucky = (stored_run(f"r/{n}", model="m", seed=n) for n in range(3))
    assert card("targets: {output_tokens_per_s: 10}", *sound, with_doubt(lucky, "no_steady_part"))["winner"] == "m"


@pytest.mark.parametrize(("ms", "winner"), [(50, None), (400, "sound")])
@pytest.mark.parametrize("cause", ["doubt", "interrupted"])
def test_nobody_wins_by_a_doubt_about_a_rival_that_looks_better(cause, ms, winner):
    rival = with_doubt(stored_run("rival", ms=ms)) if cause == "doubt" else stored_run("rival", ms=ms, stopped="signal")
    summary = card("targets: {time.p90: 9s}\nweights: {time: 1}", stored_run("sound", ms=100), rival)
    assert (summary.get("winner"), summary["exit"]) == (winner, int(not winner))
    assert winner or "sound leads, but rival may be as good" in summary["reason"]


def test_the_time_of_passed_tasks_is_not_taken_for_that_of_all():
    with pytest.raises(InfermeterError, match="passed or not, is task"):
        Spec.parse({"url": "h", "slo": "time_to_completion_ms.p50<=1s"})


def test_a_task_ends_with_its_last_token_for_a_limit_as_for_a_card():
    records = [record(n, due=1000 * n, ttft=50, gaps=[10] * 5) for n in range(20)]
    for late in records:
        late.ended_ns += 500_000_000
    [check] = summary_of(records, slo=["task.p50<=200ms"])["verdict"]["checks"]
    assert (check["result"], check["observed_ms"]) == ("pass", pytest.approx(100))


def test_correct_work_can_be_limited_gated_and_weighed():
    able = stored_run("able", right=lambda n: n % 10 < 9, slo=["passed_per_s>=7"])
    quick = stored_run("quick", ms=80, right=lambda n: n % 10 < 4, slo=["passed_per_s>=7"])
    checks = [RunFolder(folder).read_summary().checks[0] for folder in (able, quick)]
    assert [(check.result, check.observed) for check in checks] == [
        ("pass", pytest.approx(9, rel=0.05)), ("fail", pytest.approx(5, rel=0.05)),
    ]  # fmt: skip
    assert decided("compare", able, quick, "--gate", "passed_per_s:10%")["exit"] == 1
    assert card("targets: {success_rate: 10%}\nweights: {passed_per_s: 1}", able, quick)["winner"] == "able"
    assert "winner" not in card("targets: {passed_per_s: 0.1}", stored_run("ungraded"))
    with pytest.raises(InfermeterError, match="needs answers to grade"):
        Spec.parse({"url": "h", "slo": "passed_per_s>=1"})


def test_a_gate_on_failures_alone_is_judged():
    sound, failing = stored_run("a"), stored_run("c", failing=range(0, 100, 4))
    assert decided("compare", sound, stored_run("b"), "--gate", "errors:5%")["gate"]["result"] == "pass"
    assert decided("compare", sound, failing, "--gate", "errors:5%")["gate"]["result"] == "fail"


def test_the_ramps_do_not_widen_the_interval_of_equal_tasks(mock):
    server = mock([0.1, STREAM_HEAD + delta("4") + delta(finish="stop") + usage(16, 4) + DONE + END])
    data = write_jsonl("q.jsonl", [{"question": f"{n}?", "answer": "4"} for n in range(130)])
    done = graded_run(server, dataset=data, grader="number", concurrency=16, price="hourly=3600")
    cost = done.summary["cost"]
    assert cost["usd_per_passed_task_interval"]["high"] < 1.4 * cost["usd_per_passed_task"]
    [task] = card("name: any", done.folder)["systems"][0]["tasks"].values()
    assert task["figures"]["usd_per_task"]["high"] < 1.6 * task["figures"]["usd_per_task"]["value"]


@pytest.mark.parametrize(("seen_before", "severity"), [(0, "info"), (10, "warning"), (30, "warning")])
def test_a_system_prompt_that_is_warm_already_is_no_stale_cache_and_hides_none(mock, seen_before, severity):
    system = "Answer with care. " * 900

    def script(request):
        read = 4000 + len(asked(request)) // 4
        counts = usage(
            read, 1, prompt_tokens_details={"cached_tokens": read - 1 if request.number < seen_before else 4000}
        )
        return [STREAM_HEAD + delta("4") + delta(finish="stop") + counts + DONE + END]

    rows = [
        {"system": system, "question": f"{n} is what part of the sum of these? " * 20, "answer": "4"} for n in range(30)
    ]
    summary = run(mock(script), dataset=write_jsonl("q.jsonl", rows), grader="number", requests=30).summary
    assert findings(summary)["cache_hits"]["severity"] == severity


def test_a_comparison_names_the_doubt_that_keeps_an_equal_figure_open():
    a, b = stored_run("a", ms=100), with_doubt(stored_run("b", ms=101))
    said = " ".join(command("compare", a, b).stdout.split())
    assert "is unproven, since for b," in said and "may be worse" not in said


def test_shared_text_with_many_tokens_for_its_length_is_no_stale_cache(mock):
    seen = set()

    def script(request):
        table = asked(request)[:600]
        counts = usage(1300, 1, prompt_tokens_details={"cached_tokens": 500 * bool(seen) + 600 * (table in seen)})
        seen.add(table)
        return [STREAM_HEAD + delta("4") + delta(finish="stop") + counts + DONE + END]

    system, question = "Answer with care. " * 170, "What is the sum of them all? " * 40
    rows = [{"system": system, "question": f"{n % 4} " * 300 + f"{n} {question}", "answer": "4"} for n in range(40)]
    summary = run(mock(script), dataset=write_jsonl("q.jsonl", rows), grader="number", requests=40).summary
    assert findings(summary)["cache_hits"]["severity"] == "info"
