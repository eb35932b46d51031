"""`infermeter compare`, and the statistics under it."""

import itertools
import json
import math
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT, cli, findings
from support.agents import serving, support_solver
from support.answering import graded_run
from support.deciding import HOSTILE, below, command, decided, stays_text, stored_run

import infermeter
from infermeter.analysis.statistics import ranking, student
from infermeter.analysis.statistics.errors import clustered
from infermeter.errors import InfermeterError
from infermeter.store.folder import write_json

virtual = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/comparing.py")))


def figures(summary):
    return {own["figure"]: own for own in summary["figures"]}


@pytest.mark.parametrize("load", ["Batching, 8 at a time", "16 slots, 85%", "16 slots, 100%"])
def test_one_run_a_side_claims_nothing_of_identical_systems_that_vary(load):
    """A sample of what benchmarks/comparing.py tries, as are the next two."""
    system = replace(virtual.LOADS[load], noise=0.05)
    assert not any(any(virtual.single(system, seed)[:2]) for seed in range(5))


def test_turns_find_a_slowdown_that_is_smaller_than_two_runs_may_differ_by():
    system = replace(virtual.LOADS["16 slots, 85%"], noise=0.05, requests=100)
    assert [virtual.turns(system, seed)[:2] for seed in range(2)] == [(False, True)] * 2


@pytest.mark.parametrize("branch", virtual.BRANCHES)
def test_the_recipe_passes_only_an_unchanged_system(branch):
    main, changes = virtual.BRANCHES[branch]
    assert virtual.recipe(replace(main, noise=0.01), changes, 0)[0] == (not changes)


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (2, 4.303), (5, 2.571), (30, 2.042), (1000, 1.962)])
def test_students_t_matches_the_tables(freedom, t):
    assert student.critical(freedom) == pytest.approx(t, abs=1e-3)
    assert (student.beyond(0, freedom), student.beyond(math.inf, freedom)) == pytest.approx((1, 0), abs=1e-12)


def test_holm_stops_at_the_first_test_that_fails():
    assert ranking.holm([0.04, 0.001, 0.02, 0.03]) == [False, True, False, False]


def test_intervals_hold_for_correlated_values():
    random, held, naive = np.random.default_rng(0), 0, 0
    for _ in range(200):
        values = np.convolve(random.normal(size=700), 0.95 ** np.arange(201), "valid")
        error = clustered((values - values.mean()) / 500, np.arange(500) // 10, in_time=True)
        held += abs(values.mean()) <= error.margin
        naive += abs(values.mean()) <= 1.96 * values.std() / 500**0.5
    assert held >= 180 and naive < 100


def test_every_family_is_judged_and_a_regression_fails_the_gate():
    a = stored_run("a", right=below(70), hourly=2, watts=300)
    b = stored_run("b", ms=150, right=below(50), hourly=2, watts=300, temperature=0.0)
    summary = decided("compare", a, b, "--fail-on-regression", "5%", "--out", "out")
    found = figures(summary)
    assert summary["exit"] == 1 and {own["result"] for own in found.values()} == {"worse"}
    assert {own["family"] for own in found.values()} == {"quality", "speed", "energy", "cost"}
    own = infermeter.open_run(b).summary
    assert found["time_to_completion_ms.p90"]["b"] == own["e2e_ms"]["p90"]
    assert found["usd_per_passed_task"]["b"] == pytest.approx(own["cost"]["usd_per_passed_task"])
    assert found["output_tokens_per_s"]["b"] == pytest.approx(own["output_tokens_per_s"])
    assert (
        found["time_to_completion_ms.mean"]["change"]["low"]
        < 0.5
        < found["time_to_completion_ms.mean"]["change"]["high"]
    )
    assert [own["setting"] for own in summary["setup_differences"]] == ["model", "temperature"]
    assert (
        "| Success rate | 70.0% | 50.0% | -20.0 points (-28.5 to -11.5) | worse |" in Path("out/report.md").read_text()
    )
    assert decided("compare", a, b, "--fail-on-regression", "200%", "--out", "out")["exit"] == 0
    assert decided("compare", b, a, "--fail-on-regression", "5%", "--out", "out")["exit"] == 0


def test_pairing_sees_what_separate_intervals_cannot():
    a, b = stored_run("a", right=below(50)), stored_run("b", right=below(62), samples=range(120))
    summary = decided("compare", a, b)
    assert (
        figures(summary)["success_rate"] | {"a": 0.5, "b": 0.62, "result": "better"} == figures(summary)["success_rate"]
    )
    assert summary["paired_items"] == 100 and summary["comparable"] and "items_left_out" in findings(summary)
    other = decided("compare", a, stored_run("c", right=below(62), task="other"))
    assert figures(other)["success_rate"]["result"] == "not enough data" and "not_comparable" in findings(other)


def test_no_difference_takes_evidence():
    for side, number in itertools.product("ab", range(4)):
        stored_run(f"{side}/{number}", model=side, right=below(70))
    assert decided("compare", "a", "b")["result"] == "no difference"
    single = decided("compare", "a/0", "b/0", "--fail-on-regression", "5%")
    assert (single["result"], single["gate"]["result"], single["exit"]) == ("not enough data", "pass", 0)
    strict = decided("compare", "a/0", "b/0", "--fail-on-regression", "5%", "--strict")
    assert (strict["gate"]["result"], strict["exit"]) == ("unproven", 1)
    assert decided("compare", "a", "b", "--fail-on-regression", "5%", "--strict")["exit"] == 0
    few = [stored_run(name, ms=ms, right=below(2), samples=range(3)) for name, ms in (("c", 100), ("d", 200))]
    summary = decided("compare", *few, "--fail-on-regression", "5%")
    assert {own["result"] for own in summary["figures"]} == {"not enough data"} and summary["exit"] == 1


def test_repeats_show_what_one_run_cannot():
    for side, speeds in (("a", (100, 130, 85)), ("b", (115, 90, 125))):
        for number, ms in enumerate(speeds):
            stored_run(f"{side}/{number}", model=side, ms=ms)
    assert (
        figures(decided("compare", "a/0", "b/0", "--out", "out"))["time_to_completion_ms.mean"]["result"]
        == "not enough data"
    )
    assert "One run a side cannot show a small difference" in Path("out/report.md").read_text()
    for sides in (("a", "b"), ("a/0,a/1,a/2", "b/*"), ("a", "b/0")):
        assert figures(decided("compare", *sides))["time_to_completion_ms.mean"]["result"] == "not enough data"
    stored_run("a/3", model="a", concurrency=4)
    with pytest.raises(InfermeterError, match=r"not repeats.*differ in load"):
        command("compare", "a", "b")


def test_a_side_that_only_fails_is_a_regression():
    summary = decided("compare", stored_run("a"), stored_run("b", failing=range(100)), "--fail-on-regression", "5%")
    assert summary["gate"]["regressions"][0] == "answered_share" and "figure_on_one_side" in findings(summary)


def test_an_agents_time_to_completion_is_that_of_its_own_report(mock):
    result = graded_run(mock(serving(support_solver)), task="support-agent", subset=6, out="agent")
    found = figures(decided("compare", "agent", "agent"))
    assert found["time_to_completion_ms.mean"]["a"] == pytest.approx(
        result.summary["agent"]["time_to_completion_ms"]["mean"]
    )
    assert found["success_rate"]["a"] == 1 and "score" not in found


def test_unlike_meters_are_not_judged():
    summary = decided("compare", stored_run("a", watts=500), stored_run("b", watts=200, boundary="gpu"))
    assert figures(summary)["joules_per_task"]["result"] == "not enough data"
    assert "energy_not_comparable" in findings(summary)


def test_the_installed_command_compares_real_runs_and_overwrites_none(finished_run):
    done = cli("compare", finished_run, finished_run, "--fail-on-regression", "5%")
    assert done.returncode == 0 and "Time to completion" in done.stdout and "(Simulated.)" in done.stdout
    with pytest.raises(InfermeterError, match="not an empty folder"):
        command("compare", finished_run, finished_run, "--out", finished_run)
    with pytest.raises(InfermeterError, match="missing is not a run folder"):
        command("compare", finished_run, "missing")


@pytest.mark.browser
def test_names_stay_text_on_the_page_and_in_markdown(show):
    command("compare", stored_run("a"), stored_run("b", model=HOSTILE, ms=150), "--out", "out")
    page = show(Path("out/report.html"), viewport={"width": 375, "height": 700})
    assert stays_text(page) and page.inner_text("#verdict").startswith("WORSE")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert not any(part in Path("out/report.md").read_text() for part in ("<img", "[x]", "@team", "http://a", "} |"))


def test_a_gate_is_not_passed_by_losing_the_meter():
    a, b = stored_run("a", watts=300), stored_run("b")
    summary = decided("compare", a, b, "--fail-on-regression", "50%", "--out", "out")
    assert summary["exit"] == 1 and "joules_per_task" in summary["gate"]["regressions"]
    assert "B has no figure for joules per task" in Path("out/report.md").read_text()
    assert decided("compare", b, a, "--fail-on-regression", "50%")["exit"] == decided("compare", a, b)["exit"] == 0


def test_repeats_with_unlike_meters_have_no_energy_figure():
    stored_run("a/1", model="m", watts=500), stored_run("a/2", model="m", watts=200, boundary="gpu")
    summary = decided("compare", "a", stored_run("b", watts=500))
    assert "a" not in figures(summary)["joules_per_task"]
    assert "(system; gpu)" in findings(summary)["energy_not_comparable"]["message"]


def searched(name, slo="ttft.p90<=1000ms", **capacity):
    stored_run(f"{name}/probe-00", samples=range(5))
    summary = json.loads((ROOT / "tests/fixtures/v1-kinds/capacity/summary.json").read_text())
    summary |= {"simulated": False, "load": "rate", "slo": [slo], "findings": [], "capacity": capacity}
    write_json(Path(name, "summary.json"), summary)
    return name


@pytest.mark.parametrize(
    ("capacity", "result", "status"),
    [
        ({"passing": 21}, "better", 0),
        ({"passing": 19.5, "failing": 20.4}, "no difference", 0),
        ({"passing": 15}, "not enough data", 1),
        ({"passing": 19.2, "failing": 20}, "worse", 0),
        ({"passing": 10, "failing": 10.5}, "worse", 1),
        ({"failing": 1}, "worse", 1),
    ],
)
def test_capacity_searches_are_compared_by_their_brackets(capacity, result, status):
    a, b = searched("a", passing=20, failing=21), searched("b", **capacity)
    summary = decided("compare", a, b, "--fail-on-regression", "5%")
    assert (figures(summary)["capacity"]["result"], summary["exit"], summary["comparable"]) == (result, status, True)


def test_a_change_of_capacity_spans_both_brackets_and_needs_like_limits():
    a, b = searched("a", passing=20, failing=25), searched("b", "e2e.p90<=1000ms", passing=30, failing=40)
    summary = decided("compare", a, b)
    assert figures(summary)["capacity"]["change"] == pytest.approx({"value": 0.5, "low": 0.2, "high": 1})
    assert "their limits" in findings(summary)["not_comparable"]["message"]
    with pytest.raises(InfermeterError, match="a is a capacity search"):
        command("compare", a, "b/probe-00")


def test_a_search_of_the_first_release_is_not_set_against_a_later_one():
    """It passed a load at which 5% of requests fail, so one server would seem to have lost half its capacity."""
    old, new = searched("old", passing=20, failing=21), searched("new", passing=10, failing=10.5)
    summary = json.loads(Path("new/summary.json").read_text())
    write_json(Path("new/summary.json"), summary | {"unit": "requests/s"})
    for sides in ((old, new), (new, old)):
        summary = decided("compare", *sides, "--fail-on-regression", "5%")
        assert (summary["result"], summary["gate"]["result"], summary["exit"]) == ("not comparable", "unproven", 1)
        assert "their rules for a passing load (old " in findings(summary)["not_comparable"]["message"]
    assert decided("compare", new, new)["comparable"]


def test_a_loss_between_unlike_runs_is_no_regression():
    a, b = stored_run("a"), stored_run("b", ms=300, concurrency=8)
    summary = decided("compare", a, b, "--fail-on-regression", "5%", "--out", "out")
    assert (summary["gate"]["result"], summary["gate"]["regressions"], summary["exit"]) == ("unproven", [], 1)
    assert not any(own.get("regression") for own in summary["figures"])
    assert "but the runs differ in load" in Path("out/report.md").read_text().split("\n\n")[1]


def test_the_set_up_has_the_models_that_rows_asked_and_not_the_switch():
    plain, off = stored_run("a", model="m"), stored_run("b", model="m", row_models=False)
    assert decided("compare", plain, off)["setup_differences"] == []
    asking = stored_run("c", model="m", reply=lambda sample: {"model": "sql"})
    assert decided("compare", off, asking)["setup_differences"] == [{"setting": "rows asking", "b": "sql"}]


def test_a_fall_to_nearly_nothing_is_not_shown_as_one_to_nothing():
    command("compare", stored_run("a", ms=100_000), stored_run("b", ms=30), "--out", "out")
    page = Path("out/report.md").read_text()
    assert "| -99.97% (" in page and "-100.0%" not in page
    command("compare", searched("c", passing=1000, failing=1001), searched("d", passing=1, failing=2), "--out", "out")
    assert "The change is -99.9% (-99.9% to -99.8%)." in Path("out/report.md").read_text()


def test_one_reply_a_side_does_not_show_another_model():
    a = stored_run("a", samples=range(1))
    b = stored_run("b", samples=range(1), reply=lambda sample: {"output_tokens": 7})
    assert [own["differs"] for own in decided("compare", a, b)["same_model"] if "tokens" in own["name"]] == [False]
