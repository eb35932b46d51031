"""Scorecards, suites and leaderboards."""

import json
import math
import shutil
import signal
import subprocess
from pathlib import Path

import msgspec
import pytest
from support import COMMAND, ROOT, findings, wait_until, write_jsonl
from support.answering import asked, graded_run, says
from support.deciding import HOSTILE, below, command, decided, stays_text, stored_run
from support.mock_server import HANG
from support.responses import whole

from infermeter.decisions.leaderboard import saturation
from infermeter.decisions.scorecard import view
from infermeter.decisions.scorecard.card import SHIPPED, read_card
from infermeter.decisions.scorecard.summary import Scorecard
from infermeter.decisions.suite.plan import read_plan
from infermeter.errors import InfermeterError
from infermeter.store.folder import RunFolder
from infermeter.workloads.caching import OPENING


def scorecard(card, *runs):
    Path("card.yaml").write_text(card)
    summary = decided("scorecard", "card.yaml", *runs, "--out", "card")
    return summary, {system["name"]: system for system in summary["systems"]}


def test_quality_shortlists_and_then_the_weights_choose():
    stored_run("r/sloppy", right=below(60), ms=10, hourly=1)
    stored_run("r/quick", right=below(90), ms=50, hourly=6)
    stored_run("r/cheap", right=below(90), ms=100, hourly=1.5)
    summary, systems = scorecard(
        "targets: {success_rate: 80%, time.p90: 1s}\nweights: {time: 2, usd_per_passed_task: 1}", "r"
    )
    assert (summary["winner"], summary["runner_up"], summary["exit"]) == ("quick", "cheap", 0)
    assert "mean time to completion" in summary["reason"]
    assert systems["sloppy"]["reasons"] == ["quiz: success rate is 60.0%, under 80.0%"]
    assert (
        systems["quick"]["score"] == pytest.approx(100 * 2.5 / 3, abs=1) and 0.6 < systems["quick"]["win_share"] < 0.9
    )
    tips = {tip["figure"]: (tip["winner"], tip["factor"]) for tip in summary["tipping"]}
    assert tips["usd_per_passed_task"] == ("cheap", pytest.approx(2, rel=0.1))
    _, systems = scorecard("weights: {usd_per_passed_task: 1}", "r")
    assert [own["result"] for own in systems.values()] == ["winner", "shortlisted", "out"]
    assert "surely under" in systems["sloppy"]["reasons"][0]
    summary, _ = scorecard("targets: {success_rate: 99%}", "r")
    assert summary["exit"] == 1 and "winner" not in summary


def test_a_missing_figure_is_never_rewarded():
    stored_run("r/metered", right=below(90), watts=900)
    stored_run("r/gpu-only", right=below(90), ms=95, watts=100, boundary="gpu")
    stored_run("r/unmetered", right=below(90), ms=90)
    stored_run("r/cut-short", right=below(90), ms=10, watts=1, stopped="signal")
    summary, systems = scorecard("weights: {joules_per_passed_task: 1, time: 1}", "r")
    assert summary["leader"] == "metered" and systems["cut-short"]["result"] == "out"
    assert {"figure_missing", "energy_not_comparable"} <= findings(summary).keys()
    _, systems = scorecard("targets: {joules_per_passed_task: 500}", "r")
    assert systems["unmetered"]["reasons"] == ["quiz: no figure for joules per passed task"]
    assert systems["gpu-only"]["reasons"] == ["quiz: no whole-system figure for joules per passed task"]
    stored_run("r/second", model="unmetered", right=below(90), task="second")
    summary, systems = scorecard("tasks: [quiz, second]", "r")
    assert summary["winner"] == "unmetered" and systems["metered"]["reasons"] == ["second: not run"]


def test_the_volume_at_which_self_hosting_pays():
    own, api = stored_run("own", right=below(80), hourly=2), stored_run("api", right=below(50), per_million=10)
    summary, _ = scorecard("targets: {success_rate: 40%}\napi_price: {input: 1, output: 2}", own, api)
    measured, listed = summary["break_even"]
    assert measured["passed_tasks_per_month"] == pytest.approx(2 * 730 / (100 * 205 * 10e-6 / 50))
    assert listed["passed_tasks_per_month"] == pytest.approx(2 * 730 / (100 * 210e-6 / 80))
    assert measured["capacity_per_month"] == pytest.approx(8 * 3600 * 730, rel=0.03)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_card_names_real_tasks_and_takes_others(name):
    assert len(SHIPPED) == 3 and set(read_card(name).tasks) < set(command("tasks").stdout.split())
    run = stored_run("a", right=below(570), samples=range(600), hourly=1, watts=5)
    with pytest.raises(InfermeterError, match="the runs are of quiz"):
        command("scorecard", name, run)
    assert decided("scorecard", name, run, "--task", "quiz")["winner"] == "a"


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ("targets:\n  sucess: 0.9", "line 2: Unknown name 'sucess'.*Did you mean 'success_rate'"),
        ("targets: {success_rate: 90}", "a share such as"),
        ("targets: {time: 500}", "needs a unit"),
        ("weights: {time: 0}", "must be above 0"),
        ("weights: [time]", "must hold 'name: value'"),
        ("tasks: [a, a]", "same name"),
        ("api_price: hourly=1", "takes input and output"),
    ],
)
def test_a_bad_card_is_explained(card, message):
    with pytest.raises(InfermeterError, match=message):
        scorecard(card, "unused")


def write_suite(systems, more=""):
    write_jsonl("sums.jsonl", [{"prompt": f"Say {n}", "expected": str(n)} for n in range(12)])
    tasks = "tasks:\n  sums: {dataset: sums.jsonl, grader: number}\n"
    Path("suite.yaml").write_text(f"defaults: {{server_metrics: false{more}}}\nsystems: {json.dumps(systems)}\n{tasks}")


def test_a_suite_goes_on_where_it_was_killed_and_ends_in_a_card(mock, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "sk-secret-of-b")
    good = mock(lambda request: says(asked(request)))
    bad = mock(lambda request: [HANG] if request.number == 5 else says("3"))
    systems = {"Good one": {"url": good.url}, "b": {"url": bad.url, "api_key_env": "OTHER_KEY"}}
    write_suite(systems)
    with subprocess.Popen([COMMAND, "suite", "suite.yaml", "--out", "s"], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(bad.posts) == 6)
        process.send_signal(signal.SIGINT)
        assert "--out s to make the rest" in process.communicate()[1] and process.returncode == 130
    summary = decided("suite", "suite.yaml", "--out", "s")
    # Six requests after an unbroken run look for a cache.
    assert (summary["winner"], summary["exit"], len(good.posts), len(bad.posts)) == ("Good one", 0, 12 + 6, 13)
    assert (
        bad.posts[-1].headers["authorization"].endswith("sk-secret-of-b")
        and "authorization" not in good.posts[0].headers
    )
    assert not any(b"sk-secret" in file.read_bytes() for file in Path("s").rglob("*.json"))
    assert [own["name"] for own in decided("leaderboard", "s")["boards"][0]["systems"]] == ["Good one", "b"]
    assert Path("s/leaderboard/index.html").exists()

    (gone := mock()).stop()
    write_suite(systems | {"gone": {"url": gone.url}})
    summary = decided("suite", "suite.yaml", "--out", "s")
    assert summary["exit"] == 1 and "Cannot connect" in findings(summary)["run_failed"]["message"]
    write_suite(systems, ", temperature: 1")
    with pytest.raises(InfermeterError, match="another --temperature"):
        command("suite", "suite.yaml", "--out", "s")


def test_a_suite_asks_again_what_an_outage_lost(mock):
    server = mock(lambda request: [whole({"error": "down"}, 503)] if 6 <= request.number < 12 else says(asked(request)))
    write_suite({"a": {"url": server.url}})
    for share in (0.5, 1):
        [system] = decided("suite", "suite.yaml", "--out", "s")["systems"]
        assert system["tasks"]["sums"]["figures"]["success_rate"]["value"] == share
    assert sum(not OPENING.match(asked(post)) for post in server.posts) == 18


def test_a_suite_resumes_a_hidden_test_with_its_template(mock):
    server = mock(lambda request: [whole({"error": "down"}, 503)] if 6 <= request.number < 12 else says("3"))
    write_suite({"a": {"url": server.url}}, ', hidden: true, template: "{prompt}, please"')
    decided("suite", "suite.yaml", "--out", "s")
    assert "run_failed" not in findings(decided("suite", "suite.yaml", "--out", "s"))
    assert sum(asked(post).startswith("Say") for post in server.posts) == 18


def test_the_first_few_questions_do_not_stand_for_all(mock):
    write_suite({})
    server = mock(lambda request: says(asked(request)))
    for name, more in (("all", {}), ("few", {"requests": 6})):
        graded_run(server, dataset="sums.jsonl", grader="number", out=name, server_metrics=False, **more)
    with pytest.raises(InfermeterError, match="differ in questions"):
        scorecard("name: c", "a=all", "b=few")
    assert len(decided("leaderboard", "all", "few")["boards"]) == 2 and decided("compare", "all", "few")["comparable"]
    manifest = json.loads(Path("few/manifest.json").read_text())
    manifest["spec"] |= {"requests": 12, "duration": 1}
    Path("few/manifest.json").write_text(json.dumps(manifest))
    for summary in (scorecard("name: c", "a=all", "b=few")[0], decided("leaderboard", "a=all", "b=few")):
        assert "a 12; b 6" in findings(summary)["not_comparable"]["message"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"rate": 5, "burstiness": 0.1}, {"rate": 5, "burstiness": 4}),
        ({"offline": True, "concurrency": 2}, {"offline": True, "concurrency": 64}),
        ({"ignore_eos": True}, {"ignore_eos": False}),
        ({"stream": True}, {"stream": False}),
    ],
)
def test_unlike_runs_are_not_taken_for_repeats(one, other):
    stored_run("r/1", model="m", **one), stored_run("r/2", model="m", **other)
    with pytest.raises(InfermeterError, match="not repeats"):
        command("compare", "r", "r/1")


def test_the_first_suite_format_names_its_runs():
    shutil.copytree(ROOT / "tests/fixtures/v1-graded", "s/one/capitals")
    shutil.copy(ROOT / "tests/fixtures/v1-decisions/suite.json", "s")
    [board] = decided("leaderboard", "s")["boards"]
    assert (board["name"], board["systems"][0]["name"]) == ("Capitals", "System one")


@pytest.mark.engine
def test_a_suite_on_two_real_models_ends_in_a_scorecard_and_a_leaderboard():
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    write_jsonl("q.jsonl", [{"prompt": f"What is the capital of {c}?", "expected": a} for c, a in capitals.items()])
    systems = {size.lower(): {"engine": f"HuggingFaceTB/SmolLM2-{size}-Instruct"} for size in ("135M", "360M")}
    defaults = {"threads": 1, "slots": 1, "context": 256, "output_tokens": 10, "price": "hourly=0.1"}
    tasks = {"capitals": {"dataset": "q.jsonl", "grader": "contains"}}
    Path("suite.yaml").write_text(json.dumps({"defaults": defaults, "systems": systems, "tasks": tasks}))
    summary = decided("suite", "suite.yaml", "--out", "s")
    assert (summary.get("winner") or summary["leader"]) in systems
    assert {own["name"] for own in summary["systems"]} == systems.keys()
    [board] = json.loads(Path("s/leaderboard/summary.json").read_text())["boards"]
    assert [own["rank"] for own in board["systems"]] == [1, 1]


def test_ranks_are_shared_and_unlike_workloads_are_kept_apart():
    for name, right in (("a", 80), ("b", 78), ("c", 50)):
        stored_run(f"r/{name}", right=below(right))
    stored_run("r/busy", right=below(99), concurrency=8)
    stored_run("r/stopped", right=below(99), stopped="signal")
    stored_run("r/speed1", ms=200), stored_run("r/speed2"), stored_run("r/speed3", ms=5, failing=range(50))
    boards = {board["name"]: board for board in decided("leaderboard", "r")["boards"]}
    assert {name: [(s["name"], s.get("rank")) for s in board["systems"]] for name, board in boards.items()} == {
        "quiz, load one request at a time": [("a", 1), ("b", 1), ("c", 3), ("stopped", None)],
        "quiz, load 8 requests at a time": [("busy", 1)],
        "generated": [("speed2", 1), ("speed1", 2), ("speed3", None)],
    }
    found = boards["quiz, load one request at a time"]["saturation"]
    assert (found["stage"], found["passed_by_all"], found["pairs_separated"]) == ("separating", 0.5, 2)


@pytest.mark.parametrize(
    ("scores", "stage"), [((99, 98, 98), "retire"), ((93, 60), "saturating"), ((60, 61), "saturating")]
)
def test_a_benchmarks_stage(scores, stage):
    runs = [stored_run(f"s{place}", right=below(score)) for place, score in enumerate(scores)]
    assert decided("leaderboard", *runs)["boards"][0]["saturation"]["stage"] == stage


def test_the_saturation_index_follows_its_formula():
    assert saturation.index([0.9, 0.88, 0.85, 0.82, 0.8, 0.1], 625) == pytest.approx(math.exp(-1))
    assert saturation.index([0.9] * 4, 625) is None and saturation.index([1] * 5, 625) == 1


@pytest.mark.browser
def test_the_pages_sort_filter_and_keep_names_as_text(show):
    stored_run("r/a", model=HOSTILE, right=below(90), ms=300, hourly=2, watts=200)
    stored_run("r/b", right=below(60), hourly=1, watts=300), stored_run("r/c", right=below(40), ms=200)
    stored_run("r/d")
    command("leaderboard", "r", "--out", "site")
    page = show(Path("site/index.html"))

    def names():
        return page.locator(".board").first.locator("tbody th:visible").all_inner_texts()

    assert stays_text(page) and names() == [HOSTILE, "b", "c"] and "days ago" in page.inner_text(".board")
    assert page.locator("figure").count() == 3 and page.locator(".scatterlayer .point").count() == 7
    assert "exact-1" in page.inner_text(".board dl") and not page.locator(".legend a").count()
    for expected in (["b", HOSTILE, "c"], [HOSTILE, "b", "c"]):
        page.click("text=Cost per passed task")
        assert names() == expected
    page.fill("#filter", "IMG")
    page.select_option("#workload", "0")
    assert names() == [HOSTILE] and page.locator(".board:visible").count() == 1

    scorecard("tasks: [quiz]\ntargets: {success_rate: 50%}\napi_price: input=5,output=5", "r")
    page = show(Path("card/report.html"))
    assert stays_text(page) and "self-hosting" in page.inner_text("main")
    assert Path(page.locator("main a").first.evaluate("a => decodeURI(a.pathname)")).exists()
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1

    summary = json.loads(Path("card/summary.json").read_text().replace(json.dumps(HOSTILE)[1:-1], "a"))
    longer = {"systems": summary["systems"] * 2, "tasks": summary["tasks"] * 4, "break_even": summary["break_even"] * 4}
    page = show(view.publish(msgspec.convert(summary | longer, Scorecard), RunFolder("long")).folder)
    assert page.locator("tbody tr").count() == 26 and page.pdf(format="Letter").count(b"/Type /Page\n") == 1


def test_a_system_that_passes_nothing_is_told_so_and_still_has_a_cost():
    _, systems = scorecard("targets: {usd_per_passed_task: 1}", stored_run("a", right=below(0), hourly=3.6))
    assert systems["a"]["reasons"] == ["quiz: no task passed"]
    assert systems["a"]["tasks"]["quiz"]["figures"]["usd_per_task"]["value"] == pytest.approx(1e-4, rel=0.05)


def test_in_a_suite_a_shipped_card_judges_every_task():
    write_suite({"a": {"url": "localhost:8000"}})
    Path("suite.yaml").write_text(Path("suite.yaml").read_text() + "card: contact-centre\n")
    card = read_plan("suite.yaml").card
    assert not card.tasks and card.targets["success_rate"] == 0.85
