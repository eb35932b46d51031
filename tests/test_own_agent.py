"""`--agent`: a user's own program, behind the proxy."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import COMMAND, cli, findings, rows, wait_until, write_jsonl
from support.callers import adder, agent, run_agent, summary_of, sums
from support.mock_server import CLOSE, HANG
from support.processes import is_gone
from support.responses import STREAM_HEAD, delta, stream, whole

import infermeter

KEY = "sk-real-0123456789abcdef"


def stored(folder="out"):
    return "".join(own.read_bytes().decode(errors="replace") for own in Path(folder).iterdir())


def ends(folder="out"):
    entries = map(json.loads, filter(None, Path(folder, "episodes.jsonl").read_text().splitlines()))
    return [own for own in entries if own["type"] == "end"]


def test_an_agent_is_graded_timed_and_billed(mock):
    server = mock(adder)
    summary = run_agent(server, agent(), "--grader", "number", "--price", "input=1,output=10", "--concurrency", 2)
    assert (summary["quality"]["passed"], summary["quality"]["wrong"], summary["requests"]["ok"]) == (3, 1, 8)
    # The two calls of an episode have 8 and 14 words, and each reply 3 tokens.
    assert summary["agent"]["input_tokens"]["mean"] == 22 and summary["agent"]["model_calls"]["mean"] == 2
    assert summary["cost"]["usd_per_passed_task"] == pytest.approx(4 * 82e-6 / 3)
    bill = summary["task_bill"]
    assert bill["usd"] == pytest.approx(
        {"new_input": 22e-6, "cached_input": 0, "reasoning": 0, "answer": 60e-6, "retries": 0}
    )
    assert (bill["failed_episodes"], bill["failed_usd"]) == (1, pytest.approx(82e-6))
    assert "ttft_ms" not in summary and "calls_not_streamed" in findings(summary)
    table = rows(infermeter.open_run("out"))
    assert [(row["turn"], row["follows"]) for row in table] == [(0, None), (1, 0)] * 4
    sessions = {post.headers["x-request-id"]: post.headers["x-session-id"] for post in server.posts}
    assert len({(row["episode"], sessions[row["request_id"]]) for row in table}) == len(set(sessions.values())) == 4
    again = summary_of(cli("score", "out", "--grader", "exact", "--json"))
    assert again["quality"]["passed"] == 0 and again["agent"]["episodes"] == 4


def test_an_agents_run_is_the_same_run_after_it_is_graded_again(mock):
    run_agent(mock(adder), agent(), "--grader", "number", rows=2)
    before = json.loads(Path("out/manifest.json").read_text())["workload"]
    assert cli("score", "out").returncode == 0
    details = json.loads(Path("out/manifest.json").read_text())["workload"]["details"]
    assert details["unit"] == "task" and details == before["details"]


def test_calls_and_replies_pass_unchanged_with_errors_and_disconnects(mock):
    replies = {
        "/v1/chat/completions": stream(2),
        "/v1/completions": [whole({"error": {"message": "slow down"}}, 429, b"Retry-After: 7\r\n")],
        "/v1/responses": [STREAM_HEAD, delta("x"), CLOSE],
        "/v1/messages?beta=true": [CLOSE],
        "/v1/embeddings": [whole({"data": [{"embedding": [1.0]}], "usage": {"prompt_tokens": 2}})],
    }
    server = mock(lambda request: replies[request.path])
    source = f"""
    body = b'{{ "model" : "own", "stream":true,  "odd": null }}'
    got = [raw(path[3:], body, "X-Mine: 1\\r\\n") for path in {list(replies)}]
    print(json.dumps([own.decode() for own in got]))
    """
    summary = run_agent(server, agent(source), rows=1, status=1)
    sent = [b"".join(step for step in steps if isinstance(step, bytes)).decode() for steps in replies.values()]
    assert json.loads(ends()[0]["answer"]) == sent
    assert {(post.headers["content-length"], post.headers["x-mine"]) for post in server.posts} == {("48", "1")}
    table = rows(infermeter.open_run("out"))
    assert [(row["api"], row["error"]) for row in table] == [
        ("chat", None), ("completions", "http_429"), ("responses", "cut_off"), ("anthropic", "disconnected"),
        ("embeddings", None),
    ]  # fmt: skip
    assert table[0]["ttft_ms"] > 0 and summary["agent"]["endings"] == {"answered": 1}


def test_model_and_extra_body_override_the_agents(mock):
    server = mock(adder, models=["a", "b"])
    run_agent(
        server,
        agent("chat(prompt, temperature=1, seed=5)"),
        "--model",
        "b",
        "--extra-body",
        '{"temperature": 0}',
        rows=1,
    )
    assert server.posts[0].body | {"messages": 0} == {"model": "b", "messages": 0, "temperature": 0, "seed": 5}
    assert run_agent(server, agent(), out="own", rows=1)["model"] == server.posts[-1].body["model"] == "m"


def test_the_key_goes_only_to_the_server_and_the_proxy_wants_its_token(mock, monkeypatch):
    monkeypatch.setenv("INFERMETER_API_KEY", KEY)
    monkeypatch.setenv("UNDER_ANOTHER_NAME", f"Bearer {KEY}")
    server = mock(lambda request: [whole({"error": f"bad key {KEY}"}, 401)] if request.number else adder(request))
    source = """
    chat(prompt)
    root, key = os.environ["OPENAI_BASE_URL"].rsplit("/", 2)[0] + "/v1", os.environ["OPENAI_API_KEY"]
    tries = [
        raw("/chat/completions", {}, f"Authorization: Bearer {key}\\r\\n", base=root),
        raw("/chat/completions", {}, "Authorization: Bearer guess\\r\\n", base=root),
        raw("/../admin", {}),
        raw("/models/../../admin", b"", method="GET"),
    ]
    open(row["seen"], "w").write(repr([dict(os.environ), tries]))
    print(*(own.split()[1].decode() for own in tries))
    """
    data = write_jsonl("one.jsonl", [{"prompt": "Hello", "seen": str(Path("seen").absolute())}])
    cli(
        "run",
        "--url",
        server.url,
        "--agent",
        agent(source) + " --token t0ken-of-its-own",
        "--dataset",
        data,
        "--out",
        "out",
    )
    assert ends()[0]["answer"] == "401 401 404 404" and "bad key ****" in Path("seen").read_text()
    assert [post.headers["authorization"] for post in server.posts] == [f"Bearer {KEY}"] * 2 and "admin" not in str(
        server.gets
    )
    assert KEY not in Path("seen").read_text() + stored() and "t0ken-of-its-own" not in stored()


def test_an_agent_that_crashes_hangs_or_floods_fails_only_its_own_episode(mock):
    source = f"""
    answer = talk(prompt)
    if row["n"] == 1:
        raise RuntimeError("the <b>tool</b> broke")
    if row["n"] == 2:
        if not (child := os.fork()):
            os.setsid()
            time.sleep(600)
        open({str(Path("child").absolute())!r}, "w").write(str(child))
        while True:
            print("x" * 9999)
    print(answer)
    """
    summary = run_agent(
        mock(lambda request: adder(request, ())), agent(source), "--grader", "number", "--concurrency", 4
    )
    assert summary["agent"]["endings"] == {"answered": 2, "crashed": 1, "flooded": 1}
    assert (summary["quality"]["passed"], summary["quality"]["failed"]) == (2, 2)
    assert "RuntimeError: the &lt;b&gt;tool" in Path("out/report.html").read_text() and is_gone(
        Path("child").read_text()
    )
    hung = cli(
        "run",
        "--url",
        mock().url,
        "--agent",
        "sleep 600",
        "--dataset",
        sums(1),
        "--episode-timeout",
        "0.2s",
        "--out",
        "b",
    )
    assert hung.returncode == 2 and "ran past --episode-timeout" in hung.stderr


def test_an_ungraded_run_whose_agent_crashes_does_not_pass(mock):
    summary = run_agent(mock(adder), agent("talk(prompt)\nsys.exit(row['n'] == 2)"), status=1)
    assert summary["verdict"]["result"] == "fail" and findings(summary)["agent_failed"]["evidence"] == {"crashed": 1}


def test_an_agent_that_makes_no_call_is_stopped_with_the_likely_cause(mock):
    done = cli(
        "run", "--url", mock().url, "--agent", "echo 4", "--dataset", sums(500), "--grader", "number", "--out", "out"
    )
    assert done.returncode == 2 and "no call through the proxy" in done.stderr and "OPENAI_BASE_URL" in done.stderr
    assert len(ends()) == 5
    some = run_agent(
        mock(adder), agent("print(4 if row['n'] == 2 else talk(prompt))"), "--grader", "number", out="b", status=1
    )
    assert (some["quality"]["passed"], some["errors"]) == (2, {"no_call": 1})


def test_a_check_judges_what_the_agent_left_in_a_fresh_folder(mock):
    source = 'assert not os.listdir()\nopen("answer.txt", "w").write(talk(prompt))'
    Path("check.py").write_text(
        'import json, os, sys\nwanted = json.loads(os.environ["INFERMETER_TASK"])["answer"]\n'
        'sys.exit(0 if f" {wanted}." in open("answer.txt").read() else "not " + wanted)'
    )
    summary = run_agent(
        mock(adder), agent(source), "--check", f"{sys.executable} -S check.py", "--min-score", 0.9, status=1
    )
    assert summary["quality"]["passed"] == 3 and "not 6" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    "function",
    [
        "def solve(prompt):\n    print('thinking of 99')\n    return talk(prompt)",
        "async def solve(prompt, task):\n    return talk(task['question'])",
        "def solve(prompt):\n    print(talk(prompt))",
    ],
)
def test_a_function_is_an_agent(mock, function):
    from support.callers import program

    program(function, "mine.py")
    assert run_agent(mock(adder), "mine.py:solve", "--grader", "number", rows=1)["quality"]["passed"] == 1
    assert ends()[0]["answer"] == "It is 2."


def test_parallel_calls_are_in_flight_together_and_count_once_in_the_time(mock):
    together = threading.Barrier(3)
    source = """
    threads = [threading.Thread(target=talk, args=(f"{n} + {n}",)) for n in range(3)]
    [own.start() for own in threads], [own.join() for own in threads]
    """
    summary = run_agent(mock(lambda request: [together.wait, *adder(request)]), agent(source), rows=1)
    table = rows(infermeter.open_run("out"))
    assert [table[row["follows"]]["text"] for row in table[3:]] == [row["text"] for row in table[3:]]
    assert sum(summary["agent"]["episode_split_ms"].values()) == pytest.approx(summary["agent"]["episode_ms"]["mean"])


def test_a_limit_on_tasks_counts_the_agents_own_time_and_one_on_ttft_needs_streams(mock):
    source = "time.sleep(0.1)\ntalk(prompt)\ntime.sleep(0.1)"
    flags = ("--slo", "task.p50<=190ms,ttft.p50<=9s", "--concurrency", 1)
    checks = {
        own.get("slo"): own["result"]
        for own in run_agent(mock(adder), agent(source), *flags, status=1)["verdict"]["checks"]
    }
    assert (checks["task.p50<=190ms"], checks["ttft.p50<=9000ms"]) == ("fail", "unproven")


def test_a_hidden_test_keeps_no_text(mock):
    source = "print(prompt, file=sys.stderr)\nprint(talk(prompt))\nsys.exit(row['n'] == 4)"
    assert run_agent(mock(adder), agent(source), "--grader", "number", "--hidden")["quality"]["passed"] == 2
    assert "What is 1" not in stored() and "It is " not in Path("out/episodes.jsonl").read_text()
    assert not any(row["text"] or row["prompt_start"] for row in rows(infermeter.open_run("out")))
    assert "were not stored" in cli("run", "--url", mock().url, "--replay", "out").stderr


def test_shared_history_is_stored_once(mock):
    source = """
    messages = [{"role": "system", "content": "Be exact. " * 2000}]
    for step in range(10):
        messages += [{"role": "user", "content": f"{prompt} {step} " + str(list(range(step, 400)))}]
        messages += [chat(messages)]
    """
    server = mock(adder)
    run_agent(server, agent(source), rows=2)
    assert (
        Path("out/calls.jsonl").stat().st_size < sum(int(post.headers["content-length"]) for post in server.posts) / 8
    )


def test_max_cost_holds(mock):
    command = agent("while True: chat(prompt, max_tokens=1000)")
    done = cli(
        "run",
        "--url",
        mock(adder).url,
        "--agent",
        command,
        "--dataset",
        sums(),
        "--price",
        "input=0,output=1000",
        "--max-cost",
        3.5,
        "--json",
    )
    assert json.loads(done.stdout)["cost"]["usd"] == pytest.approx(3)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_no_agent_and_is_resumed(mock, how):
    released = threading.Event()
    server = mock(lambda request: adder(request) if released.is_set() or "3 +" not in str(request.body) else [HANG])
    command = agent(f'open({str(Path("pid").absolute())!r}, "w").write(str(os.getpid()))\nprint(talk(prompt))')
    words = [
        COMMAND,
        "run",
        "--url",
        server.url,
        "--agent",
        command,
        "--dataset",
        sums(),
        "--grader",
        "number",
        "--out",
        "out",
    ]
    with subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | {"TMPDIR": "."}
    ) as process:
        wait_until(lambda: len(server.posts) == 5)
        process.send_signal(how)
    wait_until(lambda: is_gone(Path("pid").read_text()))
    released.set()
    summary = json.loads(cli("resume", "out", "--json").stdout)
    assert (summary["quality"]["passed"], summary["quality"]["attempted"], summary["agent"]["episodes"]) == (3, 4, 4)
    assert how == signal.SIGKILL or len(server.posts) == 9


def test_agents_that_lack_processor_time_or_are_metered_change_the_verdict(mock):
    run_agent(mock(adder), agent(), "--slo", "task.p50<=1ms", status=1, rows=2)
    use = {"type": "programs", "seconds": 10, "cores": 2, "server_is_here": True, "at_once": 8}
    lines = [own for own in Path("out/episodes.jsonl").read_text().splitlines() if "programs" not in own]
    for cpu_s, result in ((1, "fail"), (18, "unproven")):
        Path("out/episodes.jsonl").write_text("\n".join([*lines, json.dumps(use | {"cpu_s": cpu_s, "busy_s": 19})]))
        summary = json.loads(cli("report", "out", "--json").stdout)
        assert (summary["verdict"]["result"], "agents_cpu" in findings(summary)) == (result, cpu_s == 18)
    meter = f"command:{sys.executable} -S -c 'print(1)',boundary=system"
    flags = ("--meter", meter, "--meter-idle", 0, "--meter-interval", "50ms", "--slo", "joules<=1e9")
    source = "talk(prompt)\nwhile time.process_time() < 0.3: pass"
    assert "agents_metered" in findings(run_agent(mock(adder), agent(source), *flags, out="b", rows=2, status=1))


def test_the_step_at_which_the_cache_stopped_hitting_is_priced(mock):
    def model(request):
        step = len(request.body["messages"]) // 2
        counts = {"prompt_tokens": 1000 * (step + 1), "completion_tokens": 1}
        counts["prompt_tokens_details"] = {"cached_tokens": 0 if step == 2 else 1000 * step}
        return [
            whole(
                {
                    "choices": [{"message": {"role": "assistant", "content": "On."}, "finish_reason": "stop"}],
                    "usage": counts,
                }
            )
        ]

    source = """
    messages = [{"role": "user", "content": prompt}]
    for _ in range(4):
        messages += [chat(messages), {"role": "user", "content": "Go on."}]
    """
    bill = run_agent(mock(model), agent(source), "--price", "input=10,cached=1,output=0", rows=2)["task_bill"]
    assert bill["cache_breaks"] == {"episodes": 2, "step": 3, "tokens": 4000, "usd": pytest.approx(4000 * 9e-6)}


SDKS = """
import sys
import anthropic, openai
asked = [{"role": "user", "content": sys.stdin.read()}]
ours, theirs = openai.OpenAI(), anthropic.Anthropic()
model, short = ours.models.list().data[0].id, {"max_tokens": 4}
said = [
    ours.chat.completions.create(model=model, messages=asked, **short).choices[0].message.content,
    ours.completions.create(model=model, prompt="One, two,", **short).choices[0].text,
    ours.responses.create(model=model, input=asked, max_output_tokens=4).output_text,
    theirs.messages.create(model=model, messages=asked, **short).content[0].text,
]
with theirs.messages.stream(model=model, messages=asked, **short) as stream:
    said.append("".join(stream.text_stream))
streamed = {"stream": True, "stream_options": {"include_usage": True}}
events = ours.chat.completions.create(model=model, messages=asked, **streamed, **short)
said.append("".join(own.choices[0].delta.content or "" for own in events if own.choices))
assert theirs.messages.count_tokens(model=model, messages=asked).input_tokens
print("|".join(said))
"""


@pytest.mark.engine
def test_the_real_sdks_reach_the_real_engine_and_the_tokens_are_its_own():
    Path("sdks.py").write_text(SDKS)
    engine = ("--engine", "HuggingFaceTB/SmolLM2-135M-Instruct", "--threads", 1)
    summary = summary_of(
        cli("run", *engine, "--agent", f"{sys.executable} sdks.py", "--dataset", sums(1), "--out", "out", "--json")
    )
    table, counted = rows(infermeter.open_run("out")), json.loads(Path("out/manifest.json").read_text())["outcome"]
    assert ends()[0]["answer"] == "|".join(row["text"] for row in table).strip()
    assert [row["ttft_ms"] is not None for row in table] == [False] * 4 + [True] * 2
    assert counted["engine_counts"] == {name: summary[name] for name in ("input_tokens", "output_tokens")}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--agent", "no-such-program x"), "Cannot run 'no-such-program'"),
        (("--agent", "missing.py:solve"), "Cannot find"),
        (("--agent", "echo 'open"), "quote that is not closed"),
        (("--agent", "true", "--temperature", 1), "--extra-body"),
        (("--agent", "true", "--check", "true", "--grader", "exact"), "not both"),
        (("--check", "true"), "--agent is not given"),
        (("--agent", "true", "--workers", 2), "in one process"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_sent(mock, flags, message):
    done = cli("run", "--url", (server := mock()).url, "--dataset", sums(), *flags, "--out", "out")
    assert (done.returncode, server.posts, Path("out").exists()) == (2, [], False) and message in done.stderr


def test_a_check_that_cannot_run_is_no_score_unless_it_passed_other_work(mock):
    broken = run_agent(mock(adder), agent(), "--check", "true && no-such-program", rows=2, status=1)
    assert (broken["quality"]["ungraded"], broken["verdict"]["result"]) == (2, "unproven")
    source = "talk(prompt)\nif row['n'] == 1: open('made.sh', 'w').write('true')"
    quality = run_agent(mock(adder), agent(source), "--check", "sh made.sh", rows=2, out="b")["quality"]
    assert (quality["passed"], quality["wrong"]) == (1, 1)


def test_the_page_shows_each_call_with_its_messages_as_text(mock, show):
    def model(request):
        call = {"id": "c", "function": {"name": "look", "arguments": '{"at": "<i>x</i>"}'}}
        message = {"role": "assistant", "content": "<script>fail()</script>", "tool_calls": [call]}
        return [whole({"choices": [{"message": message, "finish_reason": "tool_calls"}]})]

    run_agent(mock(model), agent(), rows=1)
    page = show(Path("out/report.html"))
    page.click("#episodes summary")
    shown = page.inner_text("#episodes .turns")
    assert all(
        text in shown for text in ("You add numbers.", "Are you sure?", "Call 2", "<script>", 'look({"at": "<i>x')
    )
    assert shown.count("What is 1 + 1?") == 1 and page.locator("#episodes .turns .track").count() == 2
