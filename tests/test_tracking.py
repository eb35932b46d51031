"""Names, tags and GPUs; `list` and `plot`; and studies from Python."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, cli, findings, run
from support.deciding import HOSTILE, command, decided, stays_text, stored_run
from support.pages import PHONE, clashes, fits
from support.responses import stream

import infermeter
from infermeter import InfermeterError
from infermeter.spec import Spec
from infermeter.spec.sources import build_spec

FIXTURES = ROOT / "tests/fixtures"
PER_GPU = "output_tokens_per_s_per_gpu"


def labelled(folder, **spec):
    """`stored_run` has a name of its own."""
    name = spec.pop("name", None)
    stored_run(folder, model=spec.pop("model", "m"), samples=range(30), **spec)
    manifest = json.loads((path := Path(folder, "manifest.json")).read_text())
    manifest["spec"] |= {"name": name} if name else {}
    path.write_text(json.dumps(manifest))
    return folder


def charts(folder):
    page = Path(folder, "report.html").read_text()
    return json.loads(re.search(r'<script id="chart-data"[^>]*>(.*?)</script>', page)[1])


def names(*words):
    return [curve["name"] for curve in decided("plot", *words)["curves"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tag": "fp8"}, "KEY=VALUE"),
        ({"tag": ["a=1", "a=2"]}, "two values"),
        ({"tag": {"a": [1]}}, "a text or a number"),
        ({"name": "two\nlines"}, "one line"),
        ({"gpus": 0}, "whole number from 1"),
        ({"slo": f"{PER_GPU}>=5"}, "needs --gpus"),
    ],
)
def test_bad_labels_are_refused(options, message):
    with pytest.raises(InfermeterError, match=message):
        Spec.parse({"url": "h"} | options)


def test_a_files_tags_are_read_as_written_and_flags_add_to_them():
    Path("spec.yaml").write_text("url: h\ntag: {version: 1.10, quant: fp8}")
    assert build_spec("spec.yaml", {"tag": ("quant=int4", "x=a=b")}).tag == {
        "version": "1.10",
        "quant": "int4",
        "x": "a=b",
    }


def test_a_run_has_its_labels_and_figures_per_gpu(mock):
    server = mock(stream())
    done = run(server, requests=3, name="base", tag={"quant": "fp8"}, gpus=4, slo=f"{PER_GPU}>=1e9")
    summary = done.summary
    assert (summary["name"], summary["tags"], summary["gpus"]) == ("base", {"quant": "fp8"}, 4)
    for part in (summary, summary["whole_run"]):
        assert part[PER_GPU] == pytest.approx(part["output_tokens_per_s"] / 4)
        assert part["requests_per_s_per_gpu"] == pytest.approx(part["requests_per_s"] / 4)
    assert summary["verdict"]["checks"][0]["observed"] == summary[PER_GPU]
    assert "--name base --tag quant=fp8 --gpus 4" in done.report.read_text()
    assert not {"name", "tag", "gpus"} & server.posts[0].body.keys()
    assert PER_GPU not in run(server, requests=1).summary


def test_labels_leave_runs_comparable_and_more_gpus_are_weighed():
    one = labelled("a", name="small", gpus=1, tag={"tp": "1"})
    found = decided("compare", one, labelled("b", name="large", gpus=8, tag={"tp": "8"}, ms=50))
    assert (found["a"]["name"], found["b"]["name"], found["comparable"]) == ("small", "large", True)
    results = {own["figure"]: own["result"] for own in found["figures"]}
    assert (results["output_tokens_per_s"], results[PER_GPU], found["result"]) == ("better", "worse", "mixed")
    assert {own["setting"] for own in found["setup_differences"]} == {"gpus", "tag tp"}
    for other in (labelled("same", gpus=1, ms=50), labelled("unsaid", ms=50)):
        found = decided("compare", one, other)
        assert found["result"] == "better" and PER_GPU not in {own["figure"] for own in found["figures"]}
    with pytest.raises(InfermeterError, match="differ in gpus"):
        decided("compare", "a,b", "same")


def test_list_shows_and_filters_and_changes_nothing():
    labelled("runs/a", name="Base", tag={"quant": "fp8", "tp": "2"}, gpus=2, model="org/Llama")
    labelled("runs/deep/b", tag={"quant": "int4"})
    for kind in ("sweep", "capacity", "killed", "suite"):
        shutil.copytree(FIXTURES / "v1-kinds" / kind, f"runs/{kind}")
    decided("import", FIXTURES / "peers/vllm-detailed.json", "--tag", "quant=fp8", "--out", "theirs")
    decided("plot", "runs/a", "--out", "runs/plot")
    Path(labelled("runs/broken"), "manifest.json").write_text("{")
    Path("web").mkdir()
    Path("web/manifest.json").write_text('{"name": "an app"}')
    before = sorted(Path().rglob("*"))

    rows = {row["folder"]: row for row in decided("list")["runs"]}
    assert {folder: (row["kind"], row["result"]) for folder, row in rows.items()} == {
        "runs/a": ("run", "done"), "runs/deep/b": ("run", "done"), "runs/broken": ("run", "unreadable"),
        "runs/killed": ("run", "unfinished"), "runs/sweep": ("sweep", "pass"), "runs/capacity": ("capacity", "pass"),
        "runs/suite": ("suite", "pass"), "theirs": ("import", "imported"),
    }  # fmt: skip
    assert rows["runs/a"]["figures"][PER_GPU] == json.loads(Path("runs/a/summary.json").read_text())[PER_GPU]
    assert "model" not in rows["runs/suite"] and rows["theirs"]["tool"] == "vllm bench serve"
    for flags, expected in {
        "--tag quant": "runs/a runs/deep/b theirs",
        "--tag quant=fp* --tag tp=2": "runs/a",
        "--name base": "runs/a theirs",
        "--model *llama --gpus 2": "runs/a",
        "--kind sweep": "runs/sweep",
        "--tag quant --last 1": "theirs",
        "runs/deep runs/deep/b": "runs/deep/b",
        "runs/a --since 1d": "",
    }.items():
        assert command("list", *flags.split(), "--paths").stdout.split() == expected.split(), flags
    assert re.search(r"runs/a +2025-01-0\d +run +Base, Llama, quant=fp8, tp=2, 2 GPUs", cli("list", "runs/a").stdout)
    assert sorted(Path().rglob("*")) == before
    assert cli("list", "nowhere").returncode == 2


def test_a_traces_speed_is_a_load_to_a_plot_as_to_a_sweep(mock):
    Path("t.csv").write_text("timestamp,input_length,output_length\n" + "".join(f"{n},8,2\n" for n in range(6)))
    cli("sweep", "--url", mock().url, "--trace", "t.csv", "--grid", "trace_speed=1,2", "--out", "s")
    [curve] = decided("plot", "s")["curves"]
    assert [point["load"].partition(", ")[2] for point in curve["points"]] == ["", "2x as fast"]


def test_the_first_chart_is_per_gpu_and_guesses_no_count():
    folders = [labelled(f"c{n}", name="fp8", gpus=2, concurrency=n, ms=50 * n) for n in (2, 1)]
    found = decided("plot", *folders, labelled("unsaid"), "--out", "plot")
    per_gpu, total, *_ = charts("plot")
    summaries = [json.loads(Path(folder, "summary.json").read_text()) for folder in ("c1", "c2")]
    [line] = per_gpu["series"]
    assert (line["name"], line["y"]) == ("fp8", [own["output_tokens_per_s"] / 2 for own in summaries])
    assert line["x"] == [own["output_tokens_per_s_per_user"]["p50"] for own in summaries]
    assert [own["name"] for own in total["series"]] == ["fp8", "m"] and "gpus_unknown" in findings(found)
    assert "gpus_unknown" not in findings(decided("plot", *folders, "unsaid", "--gpus", 8, "--out", "plot"))
    assert charts("plot")[0]["series"][0]["y"] == line["y"]


def test_curves_are_told_apart_by_no_more_than_it_takes():
    for quant in ("fp8", "int4"):
        labelled(quant, tag={"quant": quant, "team": "a"}, temperature=len(quant))
    assert names("fp8", "int4") == ["m (quant=fp8)", "m (quant=int4)"]
    assert names("A=fp8", "int4") == ["A", "m"]
    for folder in ("old/1", "old/2", "new/1", "new/2"):
        labelled(folder, concurrency=int(folder[-1]))
    assert names("old", "new/*") == ["m (old)", "m (new)"]
    assert names("old/1,new/1", "old/1") == ["m (old)", "m (new)"]


def test_launched_servers_go_by_the_options_in_which_they_differ():
    for n in (8, 64):
        manifest = json.loads((path := Path(labelled(f"s{n}"), "manifest.json")).read_text())
        manifest["server"]["command"] = f"vllm serve m --port {{port}} --max-num-seqs {n} --seed -1"
        path.write_text(json.dumps(manifest))
    assert names("s8", "s64") == ["m (--max-num-seqs 8)", "m (--max-num-seqs 64)"]


def test_energy_and_cost_are_charted_and_unlike_meters_are_flagged():
    a, b = (labelled(own, name=own, watts=100, boundary=own, hourly=2) for own in ("system", "gpu"))
    summary = json.loads((path := Path(a, "summary.json")).read_text())
    summary["energy"]["joules_per_output_token"] = 2.5
    path.write_text(json.dumps(summary))
    found = decided("plot", a, b, "--out", "plot")
    drawn = {chart["title"].partition(" against")[0]: chart["series"] for chart in charts("plot")}
    assert drawn["Joules per token"][0]["y"] == [2.5]
    assert drawn["Cost per million output tokens"][0]["y"] == [summary["cost"]["usd_per_million_output_tokens"]]
    assert "different boundaries" in findings(found)["not_comparable"]["message"]


def test_an_unreliable_point_is_on_no_line_and_unlike_work_is_flagged():
    sound = labelled("sound", name="a", concurrency=1)
    shedding = labelled("shedding", name="a", concurrency=2, failing=range(10))
    long = labelled("long", name="b", reply=lambda sample: {"input_tokens": 9000})
    found = decided("plot", sound, shedding, long, "--out", "plot")
    styles = {own["name"]: (own.get("style", "line"), len(own["x"])) for own in charts("plot")[0]["series"]}
    assert styles == {"a": ("line", 1), "Unreliable": ("crosses", 1), "b": ("line", 1)}
    assert {"not_comparable", "requests_failed"} <= set(findings(found))


@pytest.mark.parametrize(
    ("word", "problem"), [("nowhere", "does not exist"), (".", "holds no run"), (__file__, "infermeter import")]
)
def test_plot_names_what_it_cannot_take(word, problem):
    with pytest.raises(InfermeterError, match=problem):
        decided("plot", word)


@pytest.mark.browser
def test_the_pages_in_a_browser(show):
    for kind in ("sweep", "capacity"):
        shutil.copytree(FIXTURES / "v1-kinds" / kind, kind)
    decided("import", FIXTURES / "peers/guidellm-sweep.json", "--name", HOSTILE, "--gpus", 2, "--out", "their sweep")
    found = decided("plot", "s=sweep", "c=capacity", "their sweep", "--gpus", 1, "--out", "plot")
    assert [len(curve["points"]) for curve in found["curves"]] == [2, 2, 3] and "tools_differ" in findings(found)
    page = show(Path("plot/report.html"), viewport={"width": 390, "height": 700})
    assert fits(page)
    assert page.locator("figcaption").first.inner_text() == "Throughput per GPU against speed for one user"
    assert page.locator("#wide-charts .scatterlayer .point").count() == 7
    assert "by guidellm" in page.text_content("#wide-charts .legend") and stays_text(page) and not clashes(page)
    page.locator("tbody a").last.click()
    page.wait_for_selector("text=IMPORTED")
    assert "1 result of guidellm 0.8.1" in page.inner_text("#verdict") and stays_text(page)
    assert fits(show(Path("their sweep/report.html"), **PHONE))
    decided("compare", "their sweep/01", "their sweep/02", "--out", "compared")
    assert "by guidellm (A)" in show(Path("compared/report.html")).inner_text("h1")


def test_runs_help_begins_with_the_common_options():
    shown = cli("run", "--help").stdout
    common = shown.partition("\nCommon options:\n")[2].partition("\nServer:\n")[0]
    assert re.findall(r"^  (--\S+)", common, re.M)[:5] == ["--url", "--model", "--api-key", "--rate", "--concurrency"]
    assert shown.count("\n  --rate ") == 1


def test_a_sweep_from_python(mock, capsys):
    server = mock(stream())
    done = infermeter.sweep(
        url=server.url, concurrency=[1, 2], output_tokens=3, requests=2, grid={"extra_body.top_p": [0.5, 1]}, runs=1,
        tag={"a": "b"}, gpus=2, header={"X-A": "b"}, quiet=True,
    )  # fmt: skip
    assert {(own.body["top_p"], own.headers["x-a"]) for own in server.posts} == {(0.5, "b"), (1, "b")}
    assert [PER_GPU in point["figures"] for point in done.summary["points"]] == [True] * 4
    assert done.report.exists() and capsys.readouterr().out == ""
    assert names(done.folder) == ["mock (extra_body.top_p 0.5)", "mock (extra_body.top_p 1)"]


def test_a_search_from_python(mock, monkeypatch):
    monkeypatch.setattr("infermeter.studies.capacity.search._MOST_PROBES", 2)
    done = infermeter.capacity(
        url=mock(stream()).url, slo="e2e.p50<=60s", search="concurrency", start_load=1, max_load=1, duration=0.01,
        tolerance="10%", name="base", quiet=True,
    )  # fmt: skip
    assert (done.summary["load"], done.summary["tolerance"]) == ("concurrency", 0.1)
    assert [row["name"] for row in decided("list")["runs"]] == ["base"]


def test_a_comparison_from_python(mock):
    before = [infermeter.open_run(labelled(name)) for name in "ab"]
    done = infermeter.compare(before, Path(labelled("slow", ms=300)), fail_on_regression=0.05, strict=True)
    assert (done.summary["gate"]["result"], done.summary["gate"]["strict"]) == ("fail", True)
    assert done.summary["a"]["folders"] == ["a", "b"]
    live = infermeter.compare(
        url=[mock(stream()).url for _ in "ab"], name=["x", "y"], extra_body={"a": 1}, requests=2, rounds=1, quiet=True
    )
    assert (live.summary["a"]["name"], live.summary["b"]["name"], live.summary["rounds"]) == ("x", "y", 1)


@pytest.mark.parametrize(
    ("function", "options", "problem"),
    [
        ("capacity", {"url": "h"}, "needs a latency limit"),
        ("capacity", {"tolerence": 0.1}, "Did you mean 'tolerance'"),
        ("capacity", {"max_time": "soon"}, "--max-time must be a time"),
        ("sweep", {"url": "h", "rate": 1}, "Nothing varies"),
        ("sweep", {"url": "h", "grid": {"rate": 1}}, "a list"),
        ("sweep", {"url": "h", "rate": [1, 0]}, "above 0"),
        ("compare", {}, "Name two runs"),
    ],
)
def test_python_refuses_as_the_command_does(function, options, problem):
    with pytest.raises(InfermeterError, match=problem):
        getattr(infermeter, function)(**options)
