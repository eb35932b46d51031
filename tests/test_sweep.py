"""`infermeter sweep`."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from msgspec import to_builtins
from support import COMMAND, ROOT, cli, findings, wait_until, write_jsonl
from support.mock_server import READ
from support.responses import DONE, END, STREAM_HEAD, delta, stream, usage, whole

import infermeter
from infermeter import InfermeterError
from infermeter.analysis.statistics import errors
from infermeter.model.figures import Estimate
from infermeter.model.summary import Outcomes
from infermeter.studies.sweep import grid, summary

SHORT = ("--isl", 16, "--osl", 4, "--requests", 8)


def sweep(*flags):
    done = cli("sweep", "--out", "sweep", "--json", *flags)
    return done.returncode, json.loads(done.stdout)


def planned(*grids, **given):
    return grid.points(None, *grid.read_axes({"url": ("host:1",)} | given, grids))


def test_a_grid_with_repeats_and_its_page(mock, show):
    server = mock([STREAM_HEAD, delta("It is"), READ, 0.005, delta(" 4", "stop"), usage(16, 3), DONE, END])
    data = write_jsonl("data.jsonl", [{"question": f"{n}?", "answer": str(4 + n % 2)} for n in range(8)])
    status, study = sweep(
        "--url", server.url, "--dataset", data, "--grader", "number", "--concurrency", "1,4", "--runs", 2,
        "--grid", "extra_body.style=<b>bold</b>,0.5", "--slo", "ttft.p50<=60s", "--price", "hourly=2",
        "--meter", "estimate:100W",
    )  # fmt: skip
    assert status == 0 and study["runs"] == {"planned": 8, "finished": 8}
    assert [request.body["style"] for request in server.posts] == (["<b>bold</b>"] * 16 + [0.5] * 16) * 2
    for point in study["points"]:
        runs = [infermeter.open_run(Path("sweep", name)).summary for name in point["folders"]]
        total = point["figures"]["output_tokens_per_s"]
        assert total["value"] == pytest.approx(sum(run["output_tokens_per_s"] for run in runs) / 2)
        assert total["low"] <= total["value"] <= total["high"] and point["result"] == "pass"
        assert point["figures"]["quality.accuracy"] == pytest.approx(runs[0]["quality"]["metrics"]["accuracy"])

    page = show(Path("sweep/report.html"))
    titles = page.locator("figcaption").all_inner_texts()
    assert titles[:2] == ["Throughput against speed for one user", "TTFT p50"]
    assert {"Quality: accuracy", "Joules per passed task (estimated)", "Cost per passed task"} <= set(titles)
    assert {"Pareto front", "extra_body.style <b>bold</b>"} <= set(page.locator(".legendtext").all_text_contents())
    assert page.locator(".shapelayer path").count() == 1
    assert all(Path("sweep", link.get_attribute("href")).exists() for link in page.locator("tbody a").all())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_resumes_where_it_stopped(mock, number):
    server = mock(lambda request: ["hang"] if request.number == 10 else stream())
    flags = ("--url", server.url, "--temperature", "0,0.5,1", *SHORT)
    with subprocess.Popen([COMMAND, "sweep", "--out", "sweep", *map(str, flags)], stdout=subprocess.PIPE) as process:
        wait_until(lambda: len(server.posts) == 11)
        process.send_signal(number)
        assert (b"--out sweep" in b" ".join(process.stdout.read().split())) == (number == signal.SIGINT)
    before = Path("sweep/temperature-0/summary.json").stat().st_mtime_ns
    status, study = sweep(*flags)
    assert status == 0 and study["status"] == "complete" and len(server.posts) == 11 + 16
    assert Path("sweep/temperature-0/summary.json").stat().st_mtime_ns == before
    assert Path("sweep/temperature-0.5.unfinished-1/manifest.json").exists()
    assert "differs in --seed" in sweep(*flags, "--seed", 1)[1]["error"] and len(server.posts) == 11 + 16


def test_a_sweep_begun_by_the_first_release_is_resumed():
    shutil.copytree(ROOT / "tests/fixtures/v1-sweep", "sweep")
    shutil.copytree(ROOT / "tests/fixtures/v1-complete", "sweep/concurrency-1")
    shutil.copytree(ROOT / "tests/fixtures/v1-complete", "sweep/concurrency-2")
    status, study = sweep("--url", "127.0.0.1:1", "--concurrency", "1,2", "--requests", 8)
    assert study["runs"] == {"planned": 2, "finished": 2} and status != 2


def test_an_endpoint_that_fails_does_not_stop_the_others_and_no_secret_is_stored(mock):
    good, bad = mock(), mock([whole({"error": "who?"}, 401)])
    urls = [server.url.replace("//", "//user:hunter2hunter2@") for server in (bad, good)]
    done = cli("sweep", "--url", ",".join(urls), "--out", "sweep", *SHORT)
    study = json.loads(Path("sweep/summary.json").read_text())
    assert done.returncode == 1 and len(study["points"]) == 1 and "401" in findings(study)["points_failed"]["message"]
    assert "401" in next(line for line in done.stderr.splitlines() if "could not run" in line)
    written = [str(path).encode() + (path.read_bytes() if path.is_file() else b"") for path in Path("sweep").rglob("*")]
    assert b"hunter2" not in b"".join(written) + (done.stdout + done.stderr).encode()


def test_errors_unreliable_points_and_unproven_ones_are_told_apart(mock, show):
    def answer(request):
        if request.body["style"] == "broken" and request.number % 2:
            return [whole({"error": "no"}, 500)]
        tokens = 2 if request.body["style"] == "cut" else 4
        return [STREAM_HEAD, delta("a"), READ, 0.005, delta("b", "length"), usage(16, tokens), DONE, END]

    flags = ("--grid", "extra_body.style=sound,cut,broken", "--slo", "ttft.p90<=60s")
    _, study = sweep("--url", mock(answer).url, *flags, *SHORT)
    sound, cut, broken = study["points"]
    assert sound["unproven"] == "needs 44 requests" and cut["unproven"] == cut["unreliable"]
    page = show(Path("sweep/report.html"))
    assert "1 had errors" in page.inner_text("#verdict")
    reasons = [sound["unproven"], cut["unreliable"], broken["unreliable"]]
    assert all(why in row for why, row in zip(reasons, page.locator("tbody tr").all_inner_texts(), strict=True))
    drawn = page.evaluate("document.querySelector('.js-plotly-plot').data.map((own) => [own.name, own.mode])")
    assert [mode for name, mode in drawn if name.startswith("Left out")] == ["markers"] * 2


def test_a_sweep_that_measured_nothing_leaves_nothing(mock):
    status, study = sweep("--url", mock([whole({"error": "who?"}, 401)]).url, "--concurrency", "1,2", *SHORT)
    assert status == 2 and "401" in study["error"] and not Path("sweep").exists()


def test_lists_are_split_where_a_person_would():
    assert grid.split("input_tokens", "128, normal:512,64,100-200") == ["128", "normal:512,64", "100-200"]
    assert grid.split("url", "a:1,http://b/v1?x=1,2,c:3") == ["a:1", "http://b/v1?x=1,2", "c:3"]
    assert grid.split("extra_body.stop", '[["a,b"], null]') == [["a,b"], None]
    assert [point.spec.stream for point in planned("stream=true,false")] == [True, False]
    assert [point.spec.temperature for point in planned(temperature="default,0")] == [None, 0]


def test_a_repeated_url_shares_one_load_as_in_run():
    assert [point.spec.url for point in planned(url=("a:1", "b:2"), rate="1,2")] == [("a:1", "b:2")] * 2
    assert [point.spec.url for point in planned(url=("a:1,[::1]:2",))] == [("a:1",), ("[::1]:2",)]


def test_the_engine_varies_slowest_and_the_load_fastest():
    points = planned("draft=default,ngram", url=(), engine="m", concurrency="1,2", isl="8,16")
    assert list(points[0].settings) == ["draft", "input_tokens", "concurrency"]
    assert points[1].folder(1) == "draft-default_input_tokens-8_concurrency-2_run-2"


@pytest.mark.parametrize(
    ("grids", "given", "message"),
    [
        (["rate"], {}, "NAME=A,B,C"),
        (["rat=1,2"], {}, "Did you mean 'rate'"),
        (["api_key=a,b"], {}, "cannot vary --api-key"),
        ([], {"url": ("a:1,b:2", "c:3")}, "one --url with a list"),
        (["rate="], {}, "no values"),
        (["rate=1,2"], {"rate": "3"}, "twice"),
        ([], {"rate": "1,1.0"}, "same point twice"),
        ([], {"rate": "1,x"}, "--rate must be a number"),
        ([], {"rate": "1,2", "offline": True}, "Choose one load"),
    ],
)
def test_bad_grids(grids, given, message):
    with pytest.raises(InfermeterError, match=message):
        planned(*grids, **given)


def test_the_front_has_the_points_that_none_beats_on_both_speeds():
    def row(total, per_user, unreliable=None):
        figures = {summary.TOTAL: Estimate(total), summary.PER_USER: Estimate(per_user)}
        return summary.AtPoint(
            settings={}, folders=[], requests=Outcomes(100), figures=figures, unreliable=unreliable, pareto=False
        )

    rows = [row(100, 90), row(300, 50), row(250, 40), row(300, 45), row(90, 90), row(900, 99, "failures")]
    summary._mark_front(rows)
    assert [row.pareto for row in rows] == [True, True, False, False, False, False]


def test_intervals_over_repeats_are_students():
    assert errors.of_repeats([5]) == Estimate(5)
    assert to_builtins(errors.of_repeats([1, 2, 3])) == pytest.approx(
        {"value": 2, "low": -0.484, "high": 4.484}, abs=1e-3
    )


def test_a_hidden_tests_template_is_in_no_file(mock):
    data = write_jsonl("data.jsonl", [{"question": "2 + 2?", "answer": "4"}])
    flags = ("--url", mock(stream(1, word="4")).url, "--dataset", data, "--grader", "number", "--concurrency", "1,2")
    for _ in ("begun", "taken up"):
        done = cli("sweep", *flags, "--hidden", "--template", "Riddle me: {question}", "--out", "sweep")
        assert done.returncode == 0, done.stderr
        assert [path for path in Path("sweep").rglob("*") if path.is_file() and b"Riddle" in path.read_bytes()] == []
    done = cli("sweep", *flags, "--hidden", "--template", "Another: {question}", "--out", "sweep")
    assert done.returncode == 2 and "differs in --template" in done.stderr


def test_a_scores_interval_over_repeats_is_not_that_of_the_first(mock):
    data = write_jsonl("data.jsonl", [{"question": f"{n} + {4 - n}?", "answer": "4"} for n in range(4)])
    # The repeats get 1, 3 and 3 of the four right.
    server = mock(lambda request: stream(1, word="4" if request.number in (0, 4, 5, 6, 8, 9, 10) else "5"))
    flags = ("--dataset", data, "--grader", "number", "--runs", 3, "--grid", "concurrency=1", "--json")
    [point] = json.loads(cli("sweep", "--url", server.url, *flags).stdout)["points"]
    score = point["figures"]["quality.accuracy"]
    # Wilson's for 7 of 12 is from 32% to 81%, and these are only four questions.
    assert score["value"] == pytest.approx(7 / 12) and 0.1 < score["low"] < 0.32 and 0.81 < score["high"] < 0.95
