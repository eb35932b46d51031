"""The journeys, from the files under examples/ as they are."""

import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from support import COMMAND, ROOT
from support.agents import fixed, research_solver, serving
from support.answering import asked, says
from support.mlperf import reply
from support.responses import whole

from infermeter.workloads.caching import OPENING

EXAMPLES = ROOT / "examples"
QUIET_METER = ("--meter-idle", "0")


@pytest.fixture(autouse=True)
def _command_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(COMMAND).parent), prepend=os.pathsep)


def journey(name, *args):
    command = [EXAMPLES / name / "run.sh", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert "Traceback" not in done.stderr and "Error:" not in done.stderr, done.stderr
    return done


def summary(folder):
    return json.loads(Path("runs", folder, "summary.json").read_text())


def test_the_index_names_every_example():
    index = (EXAMPLES / "README.md").read_text()
    names = {path.name for path in EXAMPLES.iterdir()} - {"README.md", "__pycache__"}
    assert {name for name in names if f"]({name}" not in index} == set()


def test_an_engineer_compares_the_capacity_before_and_after(mock):
    """What a search finds depends on the machine, so this holds the comparison to whatever was found."""
    small = ("--input-tokens", 16, "--output-tokens", 4, "--slo", "e2e.p50<=60s")
    small += ("--max-load", 50, "--duration", "0.2s", "--max-time", "3s")
    for name in ("before", "after"):
        server = mock(models=[name])
        done = journey("1-capacity", name, server.url, *small)
        assert done.returncode in (0, 1) and server.posts
    comparison = summary("capacity/comparison")
    assert comparison["a"]["capacity"] == summary("capacity/before")["capacity"]
    assert comparison["b"]["capacity"] == summary("capacity/after")["capacity"]
    assert {"setting": "model", "a": "before", "b": "after"} in comparison["setup_differences"]


@pytest.mark.parametrize("example", [("1-capacity", "before"), ("3-mlperf",)])
def test_a_command_that_cannot_run_is_not_taken_for_a_missed_gate(example):
    command = [EXAMPLES / example[0] / "run.sh", *example[1:], "localhost:1", "--no-such-option"]
    assert subprocess.run(command, capture_output=True, timeout=600).returncode == 2


def test_a_buyer_is_told_to_take_the_system_that_gets_the_work_done(mock):
    rows = (EXAMPLES / "2-choose/questions.csv").read_text()

    def able(request):
        if re.search(OPENING.pattern.lstrip("^"), "".join(str(m["content"]) for m in request.body["messages"])):
            return says("A check for a cache.")
        return says(rows) if asked(request) in rows else serving(research_solver)(request)

    weak = mock(says("I do not know."))
    done = journey("2-choose", weak.url, mock(able).url, 2)
    card = summary("choose")
    assert (done.returncode, card["winner"]) == (0, "b")
    page = Path("runs/choose/report.md").read_text()
    assert all(word in page for word in ("questions", "research-agent", "$"))
    assert summary("choose/b/questions")["cost"]["usd_per_passed_task"] > 0
    assert Path("runs/choose/report.html").is_file()


@pytest.mark.needs("loadgen")
def test_a_vendor_packages_a_trial_which_is_never_called_valid(mock):
    server = mock(reply("The footbridge has reopened."), models=["meta-llama/Llama-3.1-8B-Instruct"], owner="vllm")
    done = journey("3-mlperf", server.url)
    assert done.returncode == 1 and "0 of 1 runs are VALID" in done.stdout
    assert json.loads(Path("runs/mlperf/submission/open/Example/systems/box.json").read_text())["cooling"] == "air"
    results = Path("runs/mlperf/submission/open/Example/results/box/llama3.1-8b/Offline")
    assert "rouge1" in (results / "accuracy/accuracy.txt").read_text()
    assert "Tokens per second" in (results / "performance/run_1/mlperf_log_summary.txt").read_text()


def test_a_team_stops_a_branch_that_fails_its_tasks(mock, monkeypatch):
    monkeypatch.setenv("ROUNDS", "1")
    main, branch = mock(serving(research_solver)), mock(serving(fixed(reply="I give up.")))
    done = journey("4-gate", main.url, branch.url, "--subset", 12, *QUIET_METER)
    figures = {figure["figure"]: figure for figure in summary("gate/comparison")["figures"]}
    success = figures["success_rate"]
    assert (done.returncode, success["a"], success["b"], success["result"]) == (1, 1, 0, "worse")
    assert {"time_to_completion_ms.mean", "joules_per_task"} <= figures.keys()


def test_a_researcher_adds_a_task_and_a_meter_and_reads_the_records(mock, monkeypatch):
    install(EXAMPLES / "5-extend", monkeypatch)

    def knows_only_time(request):
        hours = re.search(r"(\d+) hours", asked(request))
        return says(f"The answer is {int(hours[1]) * 60 if hours else 0}.")

    done = journey("5-extend", mock(knows_only_time).url, *QUIET_METER)
    assert done.returncode == 0
    assert re.findall(r"^(length|time) +([\d.]+) ", done.stdout, re.M)[-2:] == [("length", "0.0"), ("time", "1.0")]
    lines = map(json.loads, Path("runs/extend/meters.jsonl").read_text().splitlines())
    assert "42.0" in json.dumps(next(line for line in lines if line["type"] == "reading"))


def install(package, monkeypatch):
    """What pip would leave, without the registry that building needs."""
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    info = Path("site", f"{project['name'].replace('-', '_')}-{project['version']}.dist-info").absolute()
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in points.items()), sep="\n", file=file)
    monkeypatch.setenv("PYTHONPATH", f"{info.parent}{os.pathsep}{package}", prepend=os.pathsep)


def test_an_unmodified_agent_reaches_a_scorecard_of_two_systems(mock):
    def model(request, error=0):
        messages = request.body["messages"]
        if counts := [int(own["content"]) for own in messages if own["role"] == "tool"]:
            message = {"content": str(sum(counts) + error)}
        else:
            parts = re.findall(r"(?:many|and) (\w+)", messages[1]["content"])
            functions = [{"name": "stock", "arguments": json.dumps({"part": part})} for part in parts]
            message = {
                "tool_calls": [{"id": f"c{n}", "type": "function", "function": f} for n, f in enumerate(functions)]
            }
        choice = {"message": {"role": "assistant", **message}, "finish_reason": "stop"}
        return [whole({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})]

    done = journey("6-agent", mock(lambda request: model(request, 1)).url, mock(model).url, 4)
    assert (done.returncode, summary("agent")["winner"]) == (0, "b"), done.stdout
    assert summary("agent/b/stock")["cost"]["usd_per_passed_task"] == pytest.approx(2 * (100 * 2.5 + 10 * 10) / 1e6)
    assert len((EXAMPLES / "6-agent/agent.py").read_text().splitlines()) <= 30
