"""Replays of recorded agents, and of public traces of them."""

import json
import os
import re
import threading
from pathlib import Path

import pytest
from support import cli, findings, rows, write_jsonl
from support.callers import adder, agent, program, record, run_agent, summary_of, sums
from support.responses import stream

import infermeter
from infermeter.agents.sessions import Timed, Wait, waits
from infermeter.spec import Spec
from infermeter.store.folder import RunFolder
from infermeter.studies.session import Session
from infermeter.studies.units import load_unit

MARK = r"\[[0-9a-f]{8}\]\s"


def replay(server, *flags, status=0):
    return summary_of(cli("run", "--url", server.url, "--out", "again", "--json", *flags), status)


def text_of(post):
    return "|".join(own["content"] for own in post.body["messages"])


def by_session(server):
    sessions = {}
    for post in server.posts:
        sessions.setdefault(post.headers["x-session-id"], []).append(post)
    return list(sessions.values())


def test_a_replay_streams_the_same_contexts_with_their_pauses_and_lengths(mock):
    source = """
    messages = [{"role": "system", "content": "You add numbers."}, {"role": "user", "content": prompt}]
    messages += [chat(messages, max_tokens=7, stop=["."]), {"role": "user", "content": "Sure?"}]
    time.sleep(0.15)
    chat(messages)
    """
    run_agent(first := mock(adder), agent(source), rows=2)
    summary = replay(server := mock(adder, owner="llamacpp"), "--replay", "out", "--concurrency", 3, "--requests", 6)
    assert summary["requests"]["ok"] == 12 and summary["agent"]["episodes"] == 6 and summary["ttft_ms"]["mean"] > 0
    assert {re.sub(MARK, "", text_of(post)) for post in server.posts} == set(map(text_of, first.posts))
    for one, two in by_session(server):
        assert text_of(two).startswith(text_of(one)) and two.at - one.at >= 0.15
        assert [(post.body["max_tokens"], post.body["stream"], post.body["ignore_eos"]) for post in (one, two)] == [
            (7, True, True),
            (3, True, True),
        ]
        assert "stop" not in one.body and one.body["model"] == "mock"
    openings = [text_of(posts[0]) for posts in by_session(server)]
    shared = {os.path.commonprefix([one, other]) for one in openings for other in openings if one != other}  # noqa: RUF071
    assert len(set(openings)) == 6 and all(
        re.fullmatch(rf"{MARK}You add numbers.\|What is \[\w*", own) for own in shared
    )


def test_a_task_that_stands_in_the_system_prompt_is_not_shared_by_its_copies(mock):
    record(mock(adder), program("for n in (1, 2): talk('Go.', system=f'Rules for all. Task {n} + {n} in full.')"))
    replay(server := mock(adder), "--replay", "out", "--requests", 4)
    assert all(re.search(rf"Rules for all. Task {MARK}\d \+", text_of(post)) for post in server.posts)


def test_steps_wait_for_their_own_branch_and_a_parent_for_its_sub_agents():
    calls = [
        Timed(1, 2, None),
        Timed(3, 4, None),
        Timed(3, 9, None),
        Timed(5, 6, 1),
        Timed(9.5, 10, 2),
        Timed(12, 13, 0),
    ]
    assert waits(calls) == [
        Wait((), 1),
        Wait((0,), 1),
        Wait((0,), 1),
        Wait((1,), 1),
        Wait((2,), 0.5),
        Wait((0, 3, 4), 2),
    ]
    assert waits([Timed(0, 1, None), Timed(0, 2, None), Timed(9000, 9001, None)])[2] == Wait((0, 1), 300)


def test_no_recorded_call_becomes_a_pause():
    fork = [Timed(0, 1, None), Timed(1, 2, 0), Timed(1, 2, 0), Timed(2, 3, 1), Timed(2, 3.5, 2), Timed(3.5, 4, 0)]
    assert waits(fork)[5] == Wait((0, 3, 4), 0)
    # An agent and a simulated user take turns, each with a history of its own.
    turns = [Timed(0, 1, None), Timed(1, 2, None), Timed(2, 3, 0), Timed(3.5, 4, 1), Timed(4, 5, 2)]
    assert waits(turns, lambda place, other: place == other + 1)[2:4] == [Wait((0, 1), 0), Wait((1, 2), 0.5)]


def test_requests_that_overlap_in_a_weka_trace_are_sent_together(mock):
    together = threading.Barrier(3)
    asked = [{"t": n / 10, "in": 48, "out": 2, "hash_ids": [1, 2, 3 + n], "api_time": 5} for n in range(3)]
    write_jsonl("t.jsonl", [{"block_size": 16, "requests": asked}])
    flags = ("--trace", "t.jsonl", "--trace-speed", 10, "--concurrency", 2)
    assert replay(mock(lambda request: [together.wait, *adder(request)]), *flags)["requests"]["ok"] == 3


def test_lengths_that_were_never_counted_prove_nothing(mock):
    server = mock(stream(2, word=" several words in each chunk", with_usage=False))
    record(server, program("raw('/chat/completions', {'messages': [], 'stream': True})"))
    assert findings(replay(mock(adder), "--replay", "out"))["lengths_guessed"]["doubt"]["either_way"]


def test_a_server_that_writes_less_than_was_recorded_proves_no_limit(mock):
    record(mock(adder), program("for n in range(8): chat(f'{n} + {n}', max_tokens=50)"))

    def brief(request):
        request.body["max_tokens"] = 5
        return adder(request)

    assert replay(mock(brief), "--replay", "out", "--slo", "task.p50<=60s", status=1)["verdict"]["result"] == "unproven"


def weka():
    def asked(t, ids, **more):
        return {
            "t": t,
            "type": "n",
            "model": "m",
            "in": 16 * len(ids) + 3,
            "out": 5,
            "hash_ids": ids,
            "api_time": 1,
            **more,
        }

    helper = {"t": 2, "type": "subagent", "requests": [asked(0, [7, 8], out=2), asked(1.5, [7, 8, 9], out=3)]}
    return {
        "id": "a",
        "block_size": 16,
        "system_tokens": 16,
        "requests": [asked(0, [1, 2]), helper, asked(6, [1, 2, 3, 4], out=9)],
    }


@pytest.mark.parametrize("name", ["one.json", "many.jsonl", "folder"])
def test_a_weka_trace_keeps_its_blocks_sub_agents_and_pauses(mock, name):
    Path("folder").mkdir()
    Path("folder/a.json").write_text(json.dumps(weka()))
    Path("one.json").write_text(json.dumps(weka(), indent=1))
    write_jsonl("many.jsonl", [weka(), weka()])
    replay(server := mock(adder), "--trace", name, "--trace-speed", 50, "--requests", 2)
    (parent, helper, later, last), (copy, *_) = by_session(server)
    assert [post.body["max_tokens"] for post in (parent, helper, later, last)] == [5, 2, 3, 9]
    assert last.at - later.at >= 1.5 / 50

    def shared_words(one, other):
        return len(os.path.commonprefix([text_of(one), text_of(other)]).split()) - 1  # noqa: RUF071

    assert shared_words(parent, helper) < 3 < shared_words(parent, copy) <= 17 < shared_words(parent, last)
    assert [row["follows"] for row in rows(infermeter.open_run("again"))[:4]] == [None, None, 1, 0]


def test_a_study_that_starts_its_server_reads_sessions_as_a_run_does(mock):
    record(mock(adder), program("talk('Go.')"))
    write_jsonl("weka.jsonl", [weka()])
    for source in ({"replay": "out"}, {"trace": "weka.jsonl"}):
        spec = Spec.parse({"serve": "never-started {port}", **source})
        workload = Session(RunFolder("study"), quiet=True).check_data(spec)
        assert (workload.kind, workload.rows, load_unit("rate", workload)) == ("replay", 1, "tasks/s")


def test_agentperf_and_mlperf_traces(mock):
    said = [{"role": ("user", "assistant")[n % 2], "content": f"Message {n}"} for n in range(3)]
    turns = [
        {"task_id": "t", "conversation_id": "c", "messages": said[:count], "target_output_tokens": 3 + count,
         "simulated_tool_delay_ms_after": 60}
        for count in (1, 3)
    ]  # fmt: skip
    Path("set").mkdir()
    write_jsonl("set/t.jsonl", turns)
    Path("set/manifest.json").write_text(json.dumps({"tasks": [{"task_id": "t", "trace": "t.jsonl"}]}))
    write_jsonl(
        "mlperf.jsonl",
        [{"conversation_id": "c", "turn": n + 1, "delay_seconds": 0.06, **own} for n, own in enumerate(said)],
    )
    for name in ("set", "set/manifest.json", "set/t.jsonl", "mlperf.jsonl"):
        summary_of(cli("run", "--url", (server := mock(adder)).url, "--trace", name, "--json"))
        [(one, two)] = by_session(server)
        assert re.sub(MARK, "", text_of(two)) == "Message 0|Message 1|Message 2" and two.at - one.at >= 0.06
        assert name == "mlperf.jsonl" or (one.body["max_tokens"], two.body["max_tokens"]) == (4, 6)


def test_what_cannot_be_replayed_is_named(mock):
    server = mock(adder)
    cli("run", "--url", server.url, "--dataset", sums(1), "--out", "plain")
    record(server, program("talk('1 + 1')"))
    Path("out/calls.jsonl").write_text("")
    write_jsonl("arrivals.jsonl", [{"timestamp": 0, "input_length": 9, "output_length": 4}])
    write_jsonl("bad.jsonl", [weka() | {"block_size": 0}])
    for flags, cause in [
        (("--replay", "plain"), "holds no prompts"),
        (("--replay", "out"), "missing or damaged"),
        (("--replay", "nowhere"), "does not exist"),
        (("--replay", "out", "--output-tokens", 5), "sends what was recorded"),
        (("--trace", "bad.jsonl"), "line 1"),
        (("--trace", "arrivals.jsonl", "--trace-speed", 2, "--rate", 1), "--trace-speed changes"),
    ]:
        done = cli("run", "--url", server.url, *flags)
        assert done.returncode == 2 and cause in done.stderr


def test_capacity_counts_agents_within_a_limit_on_tasks(mock):
    record(mock(adder), program("talk('1 + 1'), talk('2 + 2')"))
    flags = ("--slo", "task.p50<=60s", "--max-load", 2, "--duration", "0.1s", "--gpus", 4, "--meter", "estimate:500W")
    done = cli(
        "capacity", "--url", mock(lambda request: [0.02, *adder(request)]).url, "--replay", "out", *flags, "--json"
    )
    summary = summary_of(done)
    assert (summary["unit"], summary["capacity"]["passing"], summary["agents_per_gpu"]) == ("tasks at a time", 2, 0.5)
    assert summary["agents_per_megawatt"] == pytest.approx(4000) and "ceiling_reached" in findings(summary)


@pytest.mark.engine
def test_a_replay_hits_a_real_prefix_cache_as_the_recording_did():
    source = """
    for n in range(3):
        messages = [{"role": "system", "content": "You keep the books of a small shop, with care. " * 12}]
        for step in range(3):
            messages += [{"role": "user", "content": f"Ledger {n}, page {step}: " + "so many pens were sold. " * 8}]
            messages += [chat(messages, max_tokens=4, temperature=0)]
    """
    engine = ("--engine", "HuggingFaceTB/SmolLM2-135M-Instruct", "--slots", 1, "--json")
    recorded = summary_of(cli("record", *engine, "--out", "out", "--", *program(source)))
    replayed = summary_of(cli("run", *engine, "--replay", "out"))
    assert recorded["cached_share"] > 0.6 and replayed["cached_share"] == pytest.approx(
        recorded["cached_share"], abs=0.05
    )
    assert replayed["output_tokens"] == recorded["output_tokens"]
