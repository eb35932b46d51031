"""Several worker processes: the same run as one would make, and what a death costs."""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, ROOT, cli, findings, logged_so_far, rows, run, wait_until, write_jsonl
from support.agents import serving, support_solver
from support.answering import says
from support.mock_server import HANG
from support.processes import is_gone, workers_of
from support.responses import STREAM_HEAD, stream, whole

import infermeter
from infermeter import runner
from infermeter.cli.common import exit_status
from infermeter.load.phase import Phase, Share
from infermeter.load.pool import coordinator, sizing
from infermeter.load.pool.assignment import Assignment
from infermeter.load.pool.clocks import ClockOffset
from infermeter.load.pool.work_queue import WorkerQueue, WorkQueue
from infermeter.load.schedule import Arrivals, Concurrency, Schedule
from infermeter.model.episode import Request, Sample
from infermeter.render.progress import Progress
from infermeter.runner.results import rebuild
from infermeter.spec import Spec
from infermeter.store.folder import RunFolder


@given(st.integers(1, 9), st.integers(1, 5), st.integers(1, 60), st.data())
def test_every_place_falls_to_one_worker_however_many_are_lost(slots, workers, count, data):
    held = [[share] for share in Share.whole(Schedule(Concurrency(slots), count)).split(workers)]
    begun, made = bytearray(), []
    while held:
        lost = held.pop()
        for place in itertools.chain(*(share.positions(count) for share in lost)):
            if not held or data.draw(st.booleans()):
                begun += bytes(max(0, place + 1 - len(begun)))
                begun[place] = 1
                made.append(place)
        for share in lost if held else ():
            for heir, part in zip(held, share.rest(bytes(begun), 0, 0).split(len(held)), strict=True):
                heir.append(part)
    assert sorted(made) == list(range(count))


@given(st.integers(1, 9), st.integers(1, 5), st.integers(0, 40), st.randoms(use_true_random=True))
def test_a_closed_loop_makes_each_episode_once_in_as_many_slots_as_were_asked(slots, workers, more, random):
    async def pause():
        for _ in range(random.choice([0, 1, 8])):
            await asyncio.sleep(0)

    async def keep_busy(places):
        for place in places:
            made.append(place)
            busy.add(place)
            assert len(busy) <= slots
            await pause()
            busy.remove(place)

    async def drive(share):
        places = share.positions(count)
        await asyncio.gather(*(keep_busy(places) for _ in share.lanes))

    async def draw(wanted):
        await pause()
        return queue.draw(wanted)

    async def play():
        shares = queue.open(Share.whole(Schedule(Concurrency(slots), count)).split(workers))
        await asyncio.gather(*(WorkerQueue(share, count, 0, drive).play(draw) for share in shares))

    made, busy, queue = [], set(), WorkQueue(count := slots + more)
    asyncio.run(play())
    assert sorted(made) == list(range(count))


def test_a_worker_with_slow_episodes_leaves_the_rest_to_the_others(mock):
    """Were the parts fixed, worker 0 would have every episode of the first server, and the first would never end."""

    def script(request):
        if request.headers["x-request-id"].endswith("-0-0"):
            wait_until(lambda: len(slow.posts) + len(quick.posts) >= 19)
        return stream()

    slow, quick = mock(script), mock(stream())
    result = run([slow.url, quick.url], concurrency=2, requests=20, workers=2)
    assert [row["episode"] for row in rows(result) if row["worker"] == 0] == [0, 2]
    assert (len(slow.posts), len(quick.posts)) == (10, 10)


def test_arrivals_that_are_long_overdue_are_not_handed_on():
    begun = bytes([1, 0, 1, 0, 1])
    assert list(Share(2, [1]).rest(begun, 3, 0).positions(9)) == [3, 5, 7]
    assert list(Share(2, [1]).rest(begun, 6, 0).positions(9)) == [7]


def test_a_clock_offset_comes_from_the_quickest_ping_and_drift_is_noticed():
    clock = ClockOffset()
    clock.add(1000, 51_900, 2000, 0)
    clock.add(3000, 53_060, 3100, 650)
    clock.settle()
    assert (clock.offset_ns, clock.error_ns, clock.wall_ahead_ns) == (50_010, 50, 700)
    clock.add(9000, 59_500, 9100, 0)
    assert (clock.offset_ns, clock.error_ns) == (50_010, 390)
    clock.settle()
    assert (clock.offset_ns, clock.error_ns) == (50_450, 50)


@pytest.mark.parametrize(("rate", "tokens", "wanted"), [(10, 128, 1), (150, 128, 1), (800, 128, 6), (100, 2000, 9)])
def test_the_number_of_workers_follows_the_load(rate, tokens, wanted):
    class Even:
        def sample(self, index):
            return Sample(index, Request("", tokens))

    due = np.linspace(0, 60e9, 60 * rate).astype(np.int64)
    assert sizing.workers_wanted(Phase(Schedule(Arrivals(due), len(due)), Even()), streamed=True) == wanted


def test_a_large_team_reports_less_often():
    assert [sizing.report_every_s(workers, on_ray=True) for workers in (1, 10, 400)] == [0.02, 0.1, 0.25]
    assert [sizing.report_every_s(workers, on_ray=False) for workers in (2, 20, 100)] == [0.02, 0.02, 0.1]


def test_a_large_load_gets_workers_where_there_are_cores(mock, monkeypatch):
    monkeypatch.setattr("infermeter.runner.worker_pool.usable_cores", lambda: 6)
    server = mock(stream())
    assert "workers" not in run(server, rate=1000, requests=20).summary
    assert len(run(server, rate=1000, requests=20, output_tokens=9000).summary["workers"]) == 2


def test_arrivals_and_prompts_are_the_same_with_any_number_of_workers(mock, tls, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    seen = []
    for workers in (1, 3):
        server = mock(tls=tls)
        options = {"rate": 100, "requests": 30, "warmup": 2, "salt": 1, "input_tokens": "8-40", "api_key": "sk-123456"}
        result = run(server, workers=workers, ca_cert="ca.pem", **options)
        bodies = {post.headers["x-request-id"]: (post.body, post.headers["authorization"]) for post in server.posts}
        seen.append([(row["due_ns"], row["status"], bodies[row["request_id"]]) for row in rows(result)])
    assert seen[0] == seen[1] and len(server.posts) == 32
    assert [row["worker"] for row in rows(result)] == [0, 1, 2] * 10
    assert all(row["sent_ns"] >= row["due_ns"] for row in rows(result))
    assert [worker["requests"]["ok"] for worker in result.summary["workers"]] == [10] * 3
    assert result.summary["ttft_ms"]["p90"] == sorted(row["ttft_ms"] for row in rows(result))[27]


def test_conversations_keep_their_history_and_the_concurrency_is_that_asked_for(mock):
    together = threading.Barrier(3)
    server = mock(lambda request: [lambda: together.wait(120), *stream(1, word="heard")])
    data = write_jsonl("chats.jsonl", [{"turns": [f"first {n}", f"second {n}"]} for n in range(6)])
    result = run(server, dataset=data, concurrency=3, workers=2)
    assert result.summary["requests"]["ok"] == 12 and not together.broken
    told = {tuple(message["content"] for message in post.body["messages"]) for post in server.posts}
    assert {(f"first {n}", "heard", f"second {n}") for n in range(6)} < told


def test_agents_use_their_tools_from_any_worker_and_a_hidden_test_stays_hidden(mock):
    options = {"task": "support-agent", "subset": 6, "concurrency": 4, "workers": 2, "hidden": True}
    result = infermeter.run(url=mock(serving(support_solver)).url, quiet=True, **options)
    assert result.summary["quality"]["passed"] == 6
    assert {(row["worker"], row["text"], row["prompt_start"]) for row in rows(result)} == {(0, "", ""), (1, "", "")}


@pytest.mark.parametrize(
    "workload",
    [
        {"prefix_share": 0.5, "input_tokens": "20-90"},
        {"trace": "trace.jsonl"},
        {"dataset": "own.jsonl", "grader": "exact"},
        {"mix": [{"weight": 1, "input_tokens": 20}, {"weight": 1, "dataset": "own.jsonl"}], "requests": 4},
        {"task": "needle", "subset": 2, "context_lengths": "1k"},
        {"task": "visual-qa", "subset": 2},
        pytest.param({"task": "transcribe", "subset": 2}, marks=pytest.mark.needs("espeak-ng")),
        {"task": str(ROOT / "examples/meeting_rooms.py")},
        {"task": "device-assistant", "subset": 2},
    ],
    ids=lambda workload: Path(workload.get("task") or next(iter(workload))).stem,
)
def test_each_kind_of_workload_reaches_a_worker_whole(mock, monkeypatch, workload):
    def compare(self):
        [phase] = self.phases
        [copy] = Assignment.unpack(Assignment([], self.phases, None, 1).pack()[0], lambda helper: None).phases
        assert [copy.workload.sample(n) for n in range(2)] == [phase.workload.sample(n) for n in range(2)]
        raise InterruptedError

    write_jsonl("trace.jsonl", [{"timestamp": n, "input_length": 20, "output_length": 2} for n in range(2)])
    write_jsonl("own.jsonl", [{"prompt": f"Say {n}", "expected": "1"} for n in range(2)])
    monkeypatch.setattr("infermeter.runner.worker_pool.WorkerPool.__enter__", compare)
    with pytest.raises(InterruptedError):
        infermeter.run(url=mock().url, quiet=True, **workload)


def test_an_observer_and_a_wrong_key_stop_all_workers(mock):
    spec = Spec.parse({"url": mock().url, "requests": 10**6, "concurrency": 2, "workers": 2})
    finished = runner.execute(spec, Progress(quiet=True), lambda record: True)
    assert finished.manifest.outcome.stopped == "enough" and not finished.summary.requests.cancelled
    refusing = mock([whole({"error": "bad key"}, 401)]).url
    done = cli("run", "--url", refusing, "--requests", 10**6, "--concurrency", 2, "--workers", 2, "--out", "out")
    assert done.returncode == 2 and "bad key" in done.stderr and not Path("out").exists()


def test_what_needs_one_process_refuses_workers(mock):
    flags = ("--price", "input=1,output=1", "--max-cost", 1, "--concurrency", 2, "--workers", 2, "--out", "out")
    done = cli("run", "--url", mock().url, *flags)
    assert done.returncode == 2 and "Leave out --workers" in done.stderr and not Path("out").exists()


@pytest.mark.parametrize(("how", "told"), [(signal.SIGKILL, "ended"), (signal.SIGSTOP, "fell silent")])
def test_a_lost_worker_costs_only_its_requests_in_flight(mock, monkeypatch, how, told):
    def strike():
        wait_until(lambda: logged_so_far("out") == (8, 4))
        victims.append(workers_of(os.getpid())[1])
        os.kill(victims[0], how)
        victim = coordinators[0]._workers[1]
        while victim.present:
            victim.unanswered = 10**6 if how == signal.SIGSTOP else 0
            release.wait(0.01)
        release.set()

    release, victims, coordinators = threading.Event(), [], []
    monkeypatch.setattr(
        coordinator.Coordinator,
        "_begin",
        lambda self, *a: (coordinators.append(self), coordinator.Scheduler._begin(self, *a)),
    )
    server = mock(lambda request: stream() if request.number < 4 else [lambda: release.wait(120), *stream()])
    threading.Thread(target=strike, daemon=True).start()
    result = run(server, requests=40, concurrency=4, workers=2, out="out", slo="ttft.p50<=1h")
    summary = result.summary
    assert (summary["status"], summary["verdict"]["result"]) == ("complete", "unproven")
    assert summary["requests"] == {"sent": 40, "ok": 38, "failed": 0, "cancelled": 2} and len(server.posts) == 40
    assert {(row["worker"], row["error"]) for row in rows(result) if row["status"] != "ok"} == {(1, "worker_lost")}
    assert f"worker 1 {told}" in findings(summary)["worker_lost"]["message"] and is_gone(victims[0])
    assert "requests_cancelled" not in findings(summary)
    assert json.loads(cli("resume", "out", "--json").stdout)["requests"]["ok"] == 40 == len(server.posts) - 2


def test_a_graded_run_that_lost_a_worker_does_not_pass(mock):
    def answer(request):
        if request.number == 4:
            os.kill(workers_of(os.getpid())[1], signal.SIGKILL)
        return says("yes")

    data = write_jsonl("q.jsonl", [{"question": f"{n}?", "answer": "yes"} for n in range(40)])
    flags = f"--dataset {data} --grader exact --min-score 0.5 --concurrency 2 --workers 2 --out out"
    done = cli("run", "--url", mock(answer).url, *flags.split())
    assert done.returncode == 1 and done.stdout.startswith("PARTIAL")
    assert {check["result"] for check in infermeter.open_run("out").summary["verdict"]["checks"]} == {"unproven"}


@pytest.mark.parametrize(("too_late_ns", "status", "sent"), [(10**15, "complete", 6), (-(10**15), "interrupted", 4)])
def test_a_lost_workers_arrivals_are_handed_on_unless_too_late(mock, monkeypatch, too_late_ns, status, sent):
    """The coordinator is kept from hearing of the last two arrivals of worker 1, as if it had died before them."""

    def take(self, worker, report):
        if worker is self._workers[1]:
            report.sent, report.ended = [record for record in report.sent if record.episode == 1], []
        hear(self, worker, report)
        if worker is self._workers[1] and worker.in_flight:
            self._lose(worker, "ended")

    hear = coordinator.Coordinator._take
    monkeypatch.setattr(coordinator.Coordinator, "_take", take)
    monkeypatch.setattr(coordinator, "_TOO_LATE_NS", too_late_ns)
    result = run(mock(stream()), rate=50, arrivals="constant", requests=6, workers=2)
    made = [(row["episode"], row["worker"], row["status"], row["due_ns"]) for row in rows(result)]
    planned = [(n, int(n == 1), "cancelled" if n == 1 else "ok", n * 20_000_000) for n in range(6)]
    assert made == (planned if sent == 6 else [planned[n] for n in (0, 1, 2, 4)])
    assert result.summary["status"] == status and "worker_lost" in findings(result.summary)
    shown = cli("report", result.folder)
    assert ("PARTIAL" if status == "complete" else "INTERRUPTED") in shown.stdout
    assert exit_status(rebuild(RunFolder(result.folder))) == 1


def test_workers_that_hear_no_more_from_the_lead_end_themselves(mock, monkeypatch):
    pack = Assignment.pack
    monkeypatch.setattr(Assignment, "pack", lambda self: pack(replace(self, patience_s=0.2)))
    monkeypatch.setattr(coordinator, "_PING_EVERY_S", 3600)
    summary = run(mock([STREAM_HEAD, HANG]), concurrency=2, requests=9, workers=2).summary
    assert summary["status"] == "interrupted" and "2 of 2 workers" in findings(summary)["worker_lost"]["message"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_parent(mock, how):
    server = mock([STREAM_HEAD, HANG])
    command = [COMMAND, "run", "--url", server.url, "--concurrency", "2", "--requests", "9", "--workers", "2"]
    with subprocess.Popen([*command, "--out", "out", "--quiet"], stdout=subprocess.DEVNULL) as parent:
        wait_until(lambda: logged_so_far("out") == (2, 0))
        workers = workers_of(parent.pid)
        parent.send_signal(how)
    wait_until(lambda: all(map(is_gone, workers)))
    summary = infermeter.open_run("out").summary
    assert (len(workers), summary["status"], summary["requests"]["cancelled"]) == (2, "interrupted", 2)
    assert "worker_lost" not in findings(summary)
