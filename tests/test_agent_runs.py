"""Agent runs, against scripted agents."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import COMMAND, ROOT, cli, findings, logged_so_far, rows, wait_until
from support.agents import calling, fixed, persistently, research_solver, results_in, serving, support_solver
from support.answering import graded_run, outcomes, says, scores
from support.mock_server import HANG, READ
from support.responses import whole
from support.timers import AN_HOUR

import infermeter
from infermeter import InfermeterError
from infermeter.spec import Spec
from infermeter.tasks.agents.catalog import find_suite

COUNTER = """
import os, time
TASKS = [{"prompt": f"task {n}", "n": n, "calls": [{"name": "add", "arguments": {"amount": 1}}]} for n in range(COUNT)]
def setup(task):
    return []
def add(state, amount: int):
    "Add to the list."
    print("noise on standard output")
    state.append(amount)
def look(state):
    return state
async def fail():
    raise KeyError(os.environ.get("OTHER_API_KEY", "nothing"))
def hang():
    open("hung", "w").close() or time.sleep(600)
def die():
    os._exit(3)
TOOLS, READ_ONLY = [add, look, fail, hang, die], [look]
def check(state, reply):
    return CHECK
"""
RESEARCH = {"task": "research-agent"}
ADD, LOOK = ("add", {"amount": 1}), ("look", {})


def counter(count=1, check="state == [1]", more=""):
    Path("Counter_task.py").write_text(COUNTER.replace("COUNT", str(count)).replace("CHECK", check) + more)
    return "Counter_task.py"


def journal(result, kind):
    entries = map(json.loads, filter(None, (result.folder / "episodes.jsonl").read_text().splitlines()))
    return [entry for entry in entries if entry["type"] == kind]


def test_200_episodes_at_once_share_no_state(mock):
    """All act on the same order, and none goes on until all have cancelled it."""
    together, solve = threading.Barrier(200), serving(support_solver)

    def script(request):
        if len(results_in(request.body)) == 2 and "cancel_order" in str(request.body["messages"]):
            together.wait(120)
        return solve(request)

    options = {"task": "support-agent", "difficulty": "easy", "subset": 2, "repeats": 200, "concurrency": 201}
    server = mock(script)
    result = graded_run(server, **options)
    seen = {results_in(post.body)[0][0] for post in server.posts if results_in(post.body)}
    assert len(seen) == 2 and not together.broken and '"cancelled"' not in str(seen)
    assert outcomes(result) == ["passed"] * 400
    assert result.summary["concurrency"]["max"] >= 200


def test_a_solver_passes_through_the_command_despite_failing_tools(mock):
    flags = "--task support-agent --tool-protocol text --subset 9 --repeats 2 --concurrency 4 --tool-failures 20%"
    server = mock(serving(support_solver))
    done = cli("run", "--url", server.url, *flags.split(), "--max-steps", 60, "--min-score", "pass^2=1", "--json")
    summary = json.loads(done.stdout)
    assert done.returncode == 0 and list(summary["quality"]["metrics"])[:2] == ["success_rate", "pass^2"]
    assert summary["quality"]["passed"] == 18 and summary["quality"]["categories"].keys() == {"easy", "medium", "hard"}
    calls = summary["agent"]["calls"]
    assert 0.08 < calls["injected_failures"] / calls["total"] < 0.35 and calls["redundant"] == calls["invalid"] == 0
    useful = calls["total"] - calls["injected_failures"]
    assert summary["agent"]["calls_over_fewest"] == pytest.approx(calls["total"] / useful)
    assert not any("tools" in post.body for post in server.posts)
    shown = [message["content"] for message in server.posts[0].body["messages"]]
    assert shown[2] == '<tool_call>{"name": "get_order", "arguments": {"order_id": "A00417"}}</tool_call>'
    assert "tool_faults_injected" in findings(summary)


def test_the_figures_of_episodes_of_several_requests(mock):
    def agent(system, user, tools):
        yield [LOOK, LOOK]
        yield [LOOK]
        yield [ADD] * (1 if user != "task 3" else 2)
        yield [LOOK]
        return "Done."

    options = {"tool_latency": "20ms", "price": "input=1e6,output=1e6", "meter": "estimate:100W", "meter_idle": 0}
    result = graded_run(mock(serving(agent)), task=counter(4), repeats=2, **options)
    summary, agent = result.summary, result.summary["agent"]
    assert (summary["quality"]["attempted"], summary["quality"]["passed"], summary["requests"]["ok"]) == (8, 6, 40)
    assert summary["cost"]["usd_per_passed_task"] == pytest.approx(40 * 20 / 6)
    assert summary["energy"]["joules_per_passed_task"] == pytest.approx(100 * summary["duration_s"] / 6, rel=1e-3)
    assert [agent[name]["mean"] for name in ("model_calls", "input_tokens", "output_tokens")] == [5, 80, 20]
    assert (agent["calls"]["total"], agent["calls_over_fewest"]) == (42, 5)
    assert (agent["tools"]["look"]["redundant"], agent["tools"]["add"]["redundant"]) == (16, 2)
    assert agent["calls"]["cache_hits"] == 8 and agent["tools"]["add"]["bytes_sent"] == 10 * len('{"amount": 1}')
    assert agent["repeats"] == {"success_rates": [0.75, 0.75], "standard_deviation": 0, "inconsistent_tasks": 0}
    assert (agent["cold"]["episodes"], agent["warm"]["episodes"]) == (1, 7)

    episodes = [rows(result)[start : start + 5] for start in range(0, 40, 5)]
    passed = [(own[-1]["ended_ns"] - own[0]["due_ns"]) / 1e6 for own in episodes if own[-1]["score"]]
    assert agent["time_to_completion_ms"]["mean"] == pytest.approx(sum(passed) / 6)
    assert sum(agent["time_to_completion_split_ms"].values()) == pytest.approx(sum(passed) / 6)
    assert agent["episode_split_ms"]["tool"] >= 3 * 20 and agent["calls"]["latency_ms"]["p50"] >= 20
    useful = [(own[2]["ended_ns"] - own[0]["due_ns"]) / 1e6 for own in episodes]
    assert agent["first_useful_action_ms"]["mean"] == pytest.approx(sum(useful) / 8)


def test_bad_calls_go_back_to_the_model_and_no_key_reaches_the_folder(mock, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "sk-7Hq2Vx9Lm4Tz8Rw1")
    bad = [("ad", {}), ("add", '{"amount": '), ("add", {"amount": "x"}), ("add", {"amount": 1, "b": 2}), ("fail", {})]
    server = mock(serving(fixed(bad, [ADD])))
    result = graded_run(server, task=counter())
    told = results_in(server.posts[1].body)[0]
    causes = ["Did you mean 'add'", "JSON object", "Expected `int`", "unknown field `b`", "KeyError"]
    assert all(text.startswith("Error: ") and cause in text for text, cause in zip(told, causes, strict=True))
    assert outcomes(result) == ["passed"]
    assert [result.summary["agent"]["calls"][kind] for kind in ("invalid", "refused")] == [4, 1]
    assert not any(b"7Hq2Vx9Lm4Tz8Rw1" in path.read_bytes() for path in result.folder.iterdir())


def test_each_way_to_end_is_told_apart_and_resume_leaves_them(mock, timers):
    def only_the_stuck_are_left():
        wait_until(lambda: len(server.posts) >= 8 and len(timers.pending) == 2 and Path("hung").exists())

    refused = threading.Event()
    replies = {
        "task 0": calling(LOOK),
        "task 1": calling(("nope", {}), ("nope", {})),
        "task 2": calling(("hang", {})),
        "task 3": [only_the_stuck_are_left, 0.2, timers.run_out, HANG],
        "task 4": [whole({"error": "too long"}, 400), READ, refused.set],
        "task 5": says("I would", "length"),
        # A success comes after the failure, which would otherwise be taken for the end of the server.
        "task 6": [refused.wait, *says('<tool_call>{"name": "add"}</tool_call>')],
        "task 7": says("break the check"),
    }
    server = mock(lambda request: replies[request.body["messages"][0]["content"]])
    task = counter(8, check="'no' if 'break' in reply else False")
    result = graded_run(server, task=task, concurrency=8, max_steps=3, max_tool_errors=1, episode_timeout=AN_HOUR)
    assert outcomes(result) == ["wrong"] * 4 + ["failed", "truncated", "wrong", "ungraded"]
    endings = {"step_limit": 1, "error_limit": 1, "time_limit": 2, "request_failed": 1, "answered": 3}
    assert result.summary["agent"]["endings"] == endings and "time_to_completion_ms" not in result.summary["agent"]
    assert "True or False" in scores(result)[7]["note"]
    assert {"episodes_stopped", "tool_calls_unparsed", "answers_ungraded"} <= findings(result.summary).keys()
    assert "infermeter resume" in findings(result.summary)["answers_ungraded"]["next_step"]
    assert result.summary["agent"]["episode_split_ms"]["tool"] > 200 / 8

    sent, replies["task 7"] = len(server.posts), says("no")
    cli("resume", result.folder)
    assert [post.body["messages"][0]["content"] for post in server.posts[sent:]] == ["task 7"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_can_be_scored_and_resumed(mock, stop):
    held, solve = [True], serving(fixed([LOOK], [ADD]))

    def script(request):
        waits = held and request.body["messages"][0]["content"] == "task 2" and len(results_in(request.body)) == 2
        return [HANG] if waits else solve(request)

    server, episodes = mock(script), Path("run/episodes.jsonl")
    with subprocess.Popen(
        [COMMAND, "run", "--url", server.url, "--task", counter(4), "--out", "run", "--quiet"]
    ) as run:
        wait_until(lambda: logged_so_far("run") == (9, 8) and len(server.posts) == 9)
        wait_until(lambda: episodes.read_text().count('"type":"verdict"') == 2)
        run.send_signal(stop)
    assert cli("score", "run", "--min-score", "1").returncode == 1
    assert outcomes(infermeter.open_run("run")) == ["passed", "passed", "cancelled"]

    held.clear()
    assert cli("resume", "run").returncode == 0
    result = infermeter.open_run("run")
    assert outcomes(result) == ["passed"] * 4 and len(server.posts) == 9 + 6
    assert result.summary["agent"]["calls"]["total"] == 8 and result.summary["agent"]["cold"]["episodes"] == 2


def test_a_tool_that_ends_its_process_stops_the_run_with_the_cause(mock):
    with pytest.raises(InfermeterError, match="runs the tools ended, with status 3"):
        graded_run(mock(calling(("die", {}))), task=counter(3), out="run")
    assert outcomes(infermeter.open_run("run")) == ["cancelled"]


def test_a_world_that_cannot_be_made_is_not_the_models_failure(mock):
    task = counter(
        2, more="def setup(task):\n    yield [] if task['n'] == 0 else 1 / 0\n    open('closed', 'a').write('x')"
    )
    result = graded_run(mock(serving(fixed([ADD]))), task=task)
    assert outcomes(result) == ["passed", "ungraded"] and "ZeroDivisionError" in scores(result)[1]["note"]
    assert Path("closed").read_text() == "xx"


def test_a_hidden_run_keeps_no_text(mock):
    result = graded_run(mock(serving(research_solver)), task="research-agent", subset=3, hidden=True)
    assert outcomes(result) == ["passed"] * 3 and not (result.folder / "questions.parquet").exists()
    assert {call["arguments"] + call["result"] for step in journal(result, "step") for call in step["calls"]} == {""}
    assert "The answer is" not in result.report.read_text() + str(rows(result))


def test_a_number_at_which_a_reply_was_cut_off_is_no_answer(mock):
    [case] = (
        find_suite("research-agent").cases(Spec.parse({"url": "unused", "subset": 1, **RESEARCH})).by_index.values()
    )
    replies = iter([f"It may be {case.expected}", f"The answer is {case.expected}. Moreover"])
    result = graded_run(mock(lambda request: says(next(replies), "length")), subset=1, repeats=2, **RESEARCH)
    assert outcomes(result) == ["truncated", "passed"]


def test_the_terminal_speaks_of_tasks_and_episodes(mock):
    shown = cli("run", "--url", mock(serving(research_solver)).url, "--task", "research-agent", "--subset", 3).stdout
    assert "research-agent, 3 tasks" in shown and "Turn 1" not in shown
    assert re.search(r"Episodes +3 passed of 3.*\nBy category +easy 100.0%, medium.*\nCompletion", shown)


def test_a_server_without_tools_is_pointed_to_the_text_protocol(mock):
    for reply, kind in ((says("Hello."), "no_tool_calls"), ([whole({"error": "no tools here"}, 500)], "tools_refused")):
        found = findings(graded_run(mock(reply), task="support-agent", subset=1).summary)
        assert "--tool-protocol text" in found[kind]["next_step"]


MCP_SERVER = """
from mcp.server import MCPServer
server, items = MCPServer("counter"), []
@server.tool()
def add(amount: int) -> str:
    "Add to the list."
    if amount < 0:
        raise ValueError("negative")
    items.append(amount)
    return "Added."
@server.tool()
def look() -> str:
    return str(items)
server.run()
"""


def test_each_episode_has_an_mcp_server_of_its_own(mock):
    Path("server.py").write_text(MCP_SERVER)
    Path("tasks.csv").write_text("prompt,expected\nfirst,[1]\nsecond,[1]\n")
    check = "def check(task, tool):\n    return tool('look') == task['expected']"
    Path("task.py").write_text(f"MCP_SERVER = [{sys.executable!r}, 'server.py']\n{check}")
    server = mock(serving(fixed([("add", {"amount": "x"}), ("add", {"amount": -1}), ADD])))
    result = graded_run(server, task="task.py", dataset="tasks.csv", concurrency=2)
    assert outcomes(result) == ["passed"] * 2
    assert [call["outcome"] for call in journal(result, "step")[0]["calls"]] == ["invalid", "refused", "ok"]
    assert server.posts[0].body["tools"][0]["function"]["description"] == "Add to the list."


def test_the_example_and_its_page(mock, show):
    hostile = "<img src=x onerror=alert(1)>"

    def agent(system, user, tools):
        hour = int("".join(filter(str.isdigit, user.split(" at ")[1])))
        yield from persistently(("free_rooms", {"hour": hour}))
        room = "Attic" if "3" in user else "Birch"
        yield [(hostile, {hostile: 1}), ("book", {"room": room, "hour": hour})]
        return f"{room} {hostile}"

    server = mock(serving(agent))
    result = graded_run(server, task=str(ROOT / "examples/meeting_rooms.py"))
    assert outcomes(result) == ["passed", "passed", "wrong"]
    hour = {"hour": {"type": "integer", "description": "From 0 to 23"}}
    assert server.posts[0].body["tools"][0]["function"]["parameters"]["properties"] == hour
    before = result.report.read_bytes()
    assert cli("report", result.folder).returncode == 0 and result.report.read_bytes() == before

    page = show(result)
    assert page.locator("#episodes .track .model").count() == 9 and page.locator("#agent img").count() == 0
    page.select_option("#agent select", "failed")
    page.locator("#episodes summary:visible").click()
    shown = page.locator("#episodes details:visible").inner_text()
    assert all(text in shown for text in (hostile, "Six of us meet at 14.", "Birch is not free", "the bookings are"))


def test_a_sweep_gives_success_against_load(mock):
    server = mock(serving(research_solver))
    done = cli(
        "sweep", "--url", server.url, "--task", "research-agent", "--subset", 3, "--concurrency", "1,3", "--json"
    )
    assert done.returncode == 0 and done.stdout.count('"quality.success_rate"') >= 2


def test_a_stored_run_of_version_1_still_opens():
    shutil.copytree(ROOT / "tests/fixtures/v1-agent", "run")
    summary = json.loads(cli("score", "run", "--json").stdout)
    assert summary["quality"]["passed"] == 2 and summary["agent"]["calls"]["total"] == 6
    assert "checked as they end" in cli("score", "run", "--grader", "exact").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "gsm8k", "max_steps": 3}, "--max-steps needs --agent, or an agent task"),
        ({"task": "support-agent", "dataset": "d.jsonl"}, "takes no --dataset"),
        ({"task": "support-agent", "shots": 2}, "--shots does not apply"),
        ({"task": "support-agent", "tool_failures": "120%"}, "such as 0.9 or 90%"),
        ({"task": "support-agent", "api": "completions"}, "chat"),
        ({"task": "support-agnet"}, "Did you mean 'support-agent'"),
        ({"task": "bfcl", "tool_latency": "1s"}, "runs no tools"),
        ({"task": "missing.py"}, "no such file"),
        ({"more": "1 / 0"}, "Counter_task.py, line 21: ZeroDivisionError"),
        ({"more": "def check(answer): pass"}, "may take only reply, task"),
        ({"more": "TOOLS = [lambda x: x]"}, "parameter 'x' has no type"),
        ({"more": "TOOLS = [add, add]"}, "two tools are called add"),
        ({"more": "TASKS = [{'question': 'q'}]"}, r"TASKS\[0\].*prompt"),
        ({"more": "TASKS = []"}, "no tasks"),
        ({"more": "MCP_SERVER = './no-such-server'"}, "MCP server ./no-such-server gave no tools"),
    ],
)
def test_bad_input_is_refused_before_any_load(mock, options, message):
    server = mock()
    with pytest.raises(InfermeterError, match=message):
        graded_run(server, **({"task": counter(**options)} if "more" in options else options))
    assert server.posts == []
