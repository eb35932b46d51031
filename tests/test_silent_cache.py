"""Servers that take no salt and count no cache hits, whose hits show only in time."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from support import COMMAND, agents, callers, cli, findings, write_jsonl
from support.planted import Cache
from support.responses import whole

from infermeter.agents.calls import Call
from infermeter.load.tally import Waited
from infermeter.model.cache_check import CacheCheck, Control, is_sooner
from infermeter.runner.cache_check import prompts
from infermeter.workloads.caching import in_common

MARK = re.compile(r"\[[0-9a-f]{8}\]")
SLO = ("--slo", "e2e.p50<=60s")
silent = Cache(reports=False)


class Prefill:
    """A prompt waits only if more than its last few words are new."""

    def __init__(self, script=silent, *, keeps=True, cold_s=0.15, least=40):
        self._script, self._lock, self.seen = script, threading.Lock(), []
        self.keeps, self.cold_s, self._least = keeps, cold_s, least

    def __call__(self, request):
        text = json.dumps(request.body["messages"]).encode()
        with self._lock:
            known = max((in_common(text, other) for other in self.seen), default=0)
            self.seen += [text] * self.keeps
        return [self.cold_s * (len(text) - known > self._least), *self._script(request)]


def graded(numbers=range(8), name="questions.jsonl"):
    rows = [{"question": f"Question {n}: " + f"word{n} " * 20, "answer": "word"} for n in numbers]
    return "--dataset", write_jsonl(name, rows), "--grader", "contains", "--concurrency", 4


def ran(server, out, *flags, command="run", program=()):
    done = cli(command, "--url", server.url, "--json", "--out", out, *flags, *program)
    return json.loads(done.stdout)


def result(summary):
    """With the finding about the cache that casts a doubt, if any."""
    doubts = [kind for kind, finding in findings(summary).items() if "cache" in kind and "doubt" in finding]
    return (summary.get("verdict") or {}).get("result"), *doubts


def controls(server):
    return [post for post in server.posts if MARK.search(json.dumps(post.body))]


def compared(*folders):
    return {figure["result"] for figure in json.loads(cli("compare", *folders, "--json").stdout)["figures"]}


def test_behind_several_urls_and_under_a_budget(mock):
    for number, more in enumerate([("--url", mock(Prefill()).url), ("--price", "input=1,output=1", "--max-cost", 5)]):
        server = mock(Prefill())
        first, second = (ran(server, f"{name}{number}", *graded(range(12)), *SLO, *more) for name in "ab")
        assert (result(first), result(second)) == (("pass",), ("unproven", "cache_hits"))


def test_a_run_with_no_limit_is_timed_afresh_only_where_it_looks_too_good(mock):
    server = mock(Prefill())
    assert result(ran(server, "a", *graded())) == (None,) and not controls(server)
    assert result(ran(server, "b", *graded())) == (None, "cache_hits")
    assert "better" not in compared("a", "b")


def test_an_earlier_run_counts_wherever_its_folder_is_and_once_it_is_gone(mock):
    server = mock(Prefill())
    assert result(ran(server, "monday/run", *graded())) == (None,)
    shutil.rmtree("monday")
    for out in ("monday/run", "tuesday/run"):
        assert result(ran(server, out, *graded())) == (None, "cache_hits")
    [kept] = (path for path in Path(os.environ["XDG_STATE_HOME"]).rglob("*") if path.is_file())
    assert float(kept.read_text()) >= 0.15


def test_a_run_goes_on_where_its_wait_cannot_be_noted(mock, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    assert result(ran(mock(Prefill()), "a", *graded(), *SLO)) == ("pass",)


def test_a_comparison_doubts_a_quicker_run_that_was_not_checked(mock, monkeypatch, tmp_path):
    server = mock(Prefill())
    for user in ("monday", "tuesday"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / user / "state"))
        assert result(ran(server, f"{user}/run", *graded())) == (None,)
    assert "better" not in compared("monday/run", "tuesday/run")


@pytest.mark.parametrize("keeps", [True, False], ids=["emptied cache", "no cache"])
def test_a_server_that_became_faster_is_not_doubted(mock, keeps):
    server = mock(prefill := Prefill(keeps=keeps, cold_s=0.6))
    ran(server, "a", *graded(range(16)))
    prefill.seen, prefill.cold_s = [], 0.15
    assert result(ran(server, "b", *graded(range(16)))) == (None,) and controls(server)
    # A machine that stalls may blur the gain, but no cache is blamed for it.
    figures = json.loads(cli("compare", "a", "b", "--json").stdout)["figures"]
    assert figures and not any("cache" in figure.get("doubt", "") for figure in figures)


def test_the_second_servers_cache_counts_too(mock):
    first, second = mock(emptied := Prefill()), mock(Prefill())
    flags = ("--url", second.url, *graded(range(16)), *SLO)
    ran(first, "a", *flags)
    emptied.seen = []
    assert result(ran(first, "b", *flags)) == ("unproven", "cache_hits")


def test_a_queue_does_not_hide_the_hits_of_an_offline_run(mock):
    prefill, slots = Prefill(cold_s=0.2), threading.Semaphore(4)

    def queued(request):
        with slots:
            wait_s, *steps = prefill(request)
            time.sleep(wait_s + 0.04)
        return steps

    server, flags = mock(queued), (*graded(range(40))[:-2], "--offline", *SLO)
    assert result(ran(server, "a", *flags))[1:] == ()
    assert result(ran(server, "b", *flags))[1:] in (("cache_hits",), ("cache_unchecked",))
    assert "better" not in compared("a", "b")


def test_new_rows_at_the_top_do_not_hide_the_cached_rest(mock):
    server = mock(Prefill())
    ran(server, "a", *graded(range(5, 20), "old.jsonl"))
    assert result(ran(server, "b", *graded(range(20)), *SLO)) == ("unproven", "cache_hits")


def test_what_rows_really_share_is_no_hit(mock):
    rows = [{"question": f"Text {n // 2}: {'word ' * 100} Question {n}?", "answer": "word"} for n in range(14)]
    flags = ("--dataset", write_jsonl("shared.jsonl", rows), "--grader", "contains", *SLO)
    server = mock(Prefill())
    assert [result(ran(server, out, *flags)) for out in "ab"] == [("pass",), ("unproven", "cache_hits")]


def test_a_reply_that_comes_whole_is_timed_again_at_its_own_length(mock):
    ran(server := mock(callers.adder), "a", *graded(), *SLO, "--no-stream")
    assert {post.body["max_tokens"] for post in controls(server)} == {3}


def test_a_check_that_the_budget_cuts_short_proves_nothing(mock):
    flags = (*graded(), *SLO, "--concurrency", 1, "--output-tokens", 8, "--price", "input=0,output=10000")
    # It is the output that costs: 8 cents a reply, and 16 for each check.
    summary = ran(server := mock(Prefill(cold_s=0)), "a", *flags, "--max-cost", 0.9)
    assert summary["requests"]["ok"] == 8 and len(controls(server)) < 6
    assert result(summary) == ("unproven", "cache_unchecked")


def test_an_interrupt_during_the_check_proves_nothing_even_after_resuming(mock):
    def interrupting(request):
        if MARK.search(json.dumps(request.body)):
            process.send_signal(signal.SIGINT)
            return [5.0, *silent(request)]
        return silent(request)

    words = [COMMAND, "run", "--url", mock(interrupting).url, *graded(), *SLO, "--out", "a"]
    process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert process.wait(60) == 130
    assert result(json.loads(cli("resume", "a", "--json").stdout)) == ("unproven", "cache_unchecked")


def test_a_server_that_fails_the_check_is_doubted_only_if_it_got_quicker(mock):
    prefill = Prefill()
    server = mock(lambda request: [whole({}, status=404)] if MARK.search(str(request.body)) else prefill(request))
    first, second = (ran(server, out, *graded(), *SLO) for out in "ab")
    assert (result(first), result(second)) == (("pass",), ("unproven", "cache_unchecked"))


# Only the second of its four calls has much new text.
STEPS = """
def work(question, session=None):
    messages = [{"role": "system", "content": "You add numbers."}, {"role": "user", "content": question}]
    for told in ["A long result. " * 50, "Go on.", "Go on.", ""]:
        messages += [chat(messages, session), {"role": "user", "content": told}]
"""


@pytest.mark.parametrize("keeps", [True, False], ids=["cache", "no cache"])
@pytest.mark.parametrize("kind", ["ours", "own", "harness"])
def test_an_agents_costly_turns_that_a_cache_kept_prove_nothing(mock, kind, keeps):
    script, how = callers.adder, {}
    if kind == "ours":
        script, flags = agents.serving(agents.fixed([("get_order", {"order_id": "1"})])), ("--task", "support-agent")
        flags += ("--subset", 7)
        flags += ("--concurrency", 4, "--workers", 2)
    elif kind == "own":
        flags = ("--agent", callers.agent(f"\n{STEPS}work(prompt)"), "--dataset", callers.sums(7), "--concurrency", 4)
    else:
        harness = callers.program(f"{STEPS}for n in range(1, 8): work(f'What is {{n}} + {{n}}?', n)")
        flags, how = (), {"command": "record", "program": ("--", *harness)}
    prefill = Prefill(script, keeps=keeps, least=100, cold_s=0.15 * keeps)
    # It takes no limit, so the checks must go as the calls did.
    server = mock(lambda request: [whole({}, status=400)] if "max_tokens" in request.body else prefill(request))
    first, second = (ran(server, out, *flags, *SLO, **how) for out in "ab")
    assert (result(first)[1:], result(second)[1:]) == ((), ("cache_hits",) * keeps) and controls(server)
    assert len({post.headers["x-session-id"] for post in controls(server)}) <= (7 if kind == "harness" else 2)


def marked(*conversations, replied=0):
    """The last of them, as it is sent again."""
    sent = [
        (Waited("", 0 if replied else n, n, 0, 0, 0.0, 1.0, 0, replied), Call("chat", {"messages": each}), None)
        for n, each in enumerate(conversations)
    ]
    return list(prompts._with_new_text(sent))[-1].marked("M").body["messages"]


def user(*parts):
    return {"role": "user", "content": parts[0] if isinstance(parts[0], str) else list(parts)}


def test_the_mark_stands_where_the_new_text_begins():
    system, text = {"role": "system", "content": "Be brief."}, 'Caf\u00e9 "x" ' * 100
    assert marked([system, user("Is 1 odd?")], [system, user("Is 2 odd?")]) == [system, user("[M]\nIs 2 odd?")]
    assert marked([user(f"{text}\nQ: a?")], [user(f"{text}\nQ: b?")]) == [user(f"{text}\n[M]\nQ: b?")]
    assert marked([user(f"{text}a?")], [user(f"{text}b?")]) == [user(f"{text}[M]\nb?")]
    said = {"role": "assistant", "content": text}
    assert marked([user("Go.")], [user("Go."), said, user("On.")], replied=len(text)) == [
        user("Go."),
        said,
        user("[M]\nOn."),
    ]
    # The reply may be a part of the one text that grows.
    assert marked([user("Go.")], [user(f"Go.{'x' * 500}\nOn.")], replied=501) == [user(f"Go.{'x' * 500}\n[M]\nOn.")]

    def image(letter):
        return {"type": "image_url", "image_url": {"url": letter * 999}}

    def words(text):
        return {"type": "text", "text": text}

    look = words("Look.")
    another = marked([user(look, image("a"), words("Who?"))], [user(look, image("b"), words("Who?"))])
    assert another == [user(words("[M]\nLook."), image("b"), words("Who?"))]
    same = marked([user(look, image("a"), words("Who?"))], [user(look, image("a"), words("How?"))])
    assert same == [user(look, image("a"), words("[M]\nHow?"))]


@pytest.mark.parametrize(
    ("in_run_s", "again_s", "least", "most"),
    [(0.063, 0.063, 0, 0.02), (0.063, 0.015, 0, 0.02), (0.015, 0.015, 0.95, 1)],
    ids=["no cache", "emptied cache", "cached"],
)
def test_noisy_waits_seldom_mislead(in_run_s, again_s, least, most):
    chance, found = random.Random(1), 0
    for _ in range(1000):
        check = CacheCheck()
        while len(check.controls) < 8 and not (check.found_hits or check.found_no_cache):
            waited, again, *new = (s * chance.lognormvariate(0, 0.5) for s in (in_run_s, again_s, *[0.063] * 3))
            tried = next((n for n in (1, 2) if not is_sooner(waited, min(new[:n]))), 3)
            check.controls.append(Control(waited, min(new[:tried]), again))
        found += check.found_hits
    assert least <= found / 1000 <= most
