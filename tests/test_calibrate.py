"""`infermeter calibrate`, and the truth server that it runs against."""

import http.client
import json
import os
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import numpy as np
import pytest
from support import cli, findings

import infermeter
from infermeter.errors import InfermeterError
from infermeter.servers.truth_server import TrueReply, TruthServer
from infermeter.studies.calibrate import cores, step
from infermeter.studies.calibrate.cores import Cores
from infermeter.studies.calibrate.judging import judge
from infermeter.studies.calibrate.step import LoadStep


def statistic(value):
    return dict.fromkeys(("mean", "p50", "p90", "p95", "p99", "max"), value)


def made_step(rate=400.0, *, lag=1.0, error=0.02, **changes):
    sound = LoadStep(
        rate=rate, requests=1000, unanswered=0, delivered_per_s=rate, ttft_error_ms=statistic(error),
        send_lag_ms=statistic(lag), unclear=0, kernel_stamps=True, server_lost_share=0, server_pause_ms=1,
        server_refusals=0, others_cpu_share=0.01,
    )  # fmt: skip
    return msgspec.structs.replace(sound, **changes)


@pytest.fixture
def pretend(monkeypatch):
    """Calibrates a machine with three cores on which `changes(rate, tries so far)` says how each step goes."""

    def calibrate(changes, *flags):
        tried = []

        def measure(spec, rate, *_):
            assert spec.workers == (int(flags[flags.index("--workers") + 1]) if "--workers" in flags else 1)
            tried.append(rate)
            return made_step(rate, **changes(rate, tried.count(rate)))

        monkeypatch.setattr(step, "measure", measure)
        monkeypatch.setattr(Cores, "share", lambda workers: Cores((0, 1), (2,), pinned=False))
        return cli("calibrate", *flags), tried

    return calibrate


def ask(server, tokens, request_id):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60)
    body = json.dumps({"messages": [{"role": "user", "content": "hi"}], "max_completion_tokens": tokens})
    connection.request("POST", "/v1/chat/completions", body, {"X-Request-Id": request_id})
    return connection


@pytest.mark.parametrize("tokens", [1, 2, 5])
def test_the_truth_servers_log_agrees_with_what_an_ordinary_client_saw(tokens):
    with TruthServer() as server:
        before = time.time_ns()
        connection = ask(server, tokens, "mine")
        *events, usage, done = connection.getresponse().read().decode().removesuffix("\n\n").split("\n\n")
        after = time.time_ns()
        connection.close()
        truth = server.stop()
    reasons = [json.loads(event.removeprefix("data: "))["choices"][0]["finish_reason"] for event in events]
    assert reasons == [None] * (tokens - 1) + ["length"]
    assert json.loads(usage.removeprefix("data: "))["usage"]["completion_tokens"] == truth.tokens == tokens
    assert done == "data: [DONE]"
    (reply,) = truth.replies
    assert reply.request_id == "mine"
    assert before <= reply.arrived_ns <= reply.first_ns - 100_000_000
    assert reply.first_ns <= reply.last_ns <= after


def test_a_client_that_leaves_costs_only_its_own_reply():
    with TruthServer() as server:
        leaving = ask(server, 1_000_000, "left")
        response = leaving.getresponse()
        response.read1()
        leaving.sock.shutdown(socket.SHUT_RDWR)
        response.close()
        leaving.close()
        staying = ask(server, 3, "stayed")
        assert staying.getresponse().read().count(b" word") == 3
        staying.close()
        left, stayed = server.stop().replies
    assert (bool(left.first_ns), left.last_ns, bool(stayed.last_ns)) == (True, None, True)


def test_the_truth_server_ends_when_its_parents_pipe_closes():
    with TruthServer() as server:
        server._process.stdin.close()
        server._process.stdout.close()
        assert server._process.wait(60) == 0


def test_a_truth_server_that_dies_is_an_error():
    with TruthServer() as server:
        server._process.kill()
        server._process.wait()
        with pytest.raises(InfermeterError, match="truth server stopped"):
            server.stop()


def test_a_step_is_an_ordinary_run_matched_with_the_servers_log(monkeypatch):
    for name, value in {"TOKENS": 3, "LOAD_S": 0.25, "DRAIN_S": 3600}.items():
        monkeypatch.setattr(step, name, value)
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    done = cli("calibrate", "--rate", 40, "--json", "--out", "kept")
    summary = json.loads(done.stdout)
    first = summary["steps"][0]
    assert done.returncode == (0 if "trustworthy" in summary else 1)
    assert (first["requests"], first["unanswered"]) == (10, 0)
    assert first["ttft_error_ms"]["max"] > 0
    assert infermeter.open_run(Path("kept/1_rate-40")).summary["output_tokens"] == 30
    assert usable is None or os.sched_getaffinity(0) == usable


def test_an_error_that_an_interrupted_write_explains_is_left_out():
    def reply(first_write_ms):
        return TrueReply("", 11, 0, 100_000_000, int(first_write_ms * 1e6), 300_000_000, 10_000)

    said = {100.02: reply(0.01), 104.0: reply(5), 120.0: reply(5), 99.0: reply(5), 107.0: reply(0.01), 150.0: None}
    ttft, tpot, unclear = step.errors(np.array(list(said)), np.full(6, 20.5), list(said.values()))
    assert (list(ttft), list(tpot), unclear) == (pytest.approx([0.02, 20, 1, 7]), [0.5] * 4, 1)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({}, None),
        ({"others_cpu_share": 0.9}, None),
        ({"lag": 900}, "client"),
        ({"lag": 900, "others_cpu_share": None}, "client"),
        ({"error": 6}, "client"),
        ({"delivered_per_s": 380}, "client"),
        ({"unanswered": 1, "first_error": "cannot connect"}, "client"),
        ({"unanswered": 5}, "client"),
        ({"lag": 900, "server_lost_share": 0.2}, "client"),
        ({"server_lost_share": 0.2}, "server"),
        ({"server_lost_share": 0.2, "unanswered": 5}, "server"),
        ({"unclear": 500}, "server"),
        ({"server_refusals": 1, "lag": 900}, "server"),
        ({"lag": 900, "others_cpu_share": 0.5}, "machine"),
        ({"server_lost_share": 0.2, "others_cpu_share": 0.5}, "machine"),
        ({"lag": 80, "server_pause_ms": 100}, "machine"),
    ],
)
def test_a_failure_is_put_down_to_its_cause(changes, limit):
    assert judge(made_step(**changes), shared_core=False).limit == limit


def test_on_a_shared_core_the_client_is_not_blamed():
    assert judge(made_step(lag=900), shared_core=True).limit == "server"


@pytest.mark.parametrize(
    ("overload", "limit", "finding"),
    [
        ({"lag": 900}, "client", "client_limit"),
        ({"server_lost_share": 0.2}, "server", "truth_server_limit"),
        ({"lag": 900, "others_cpu_share": 0.5}, "machine", "machine_busy"),
    ],
)
def test_the_search_closes_in_on_the_limit_and_names_it(pretend, overload, limit, finding):
    def changes(rate, _):
        return overload if rate > 700 else {}

    summary = json.loads(pretend(changes, "--json")[0].stdout)
    best = summary["trustworthy"]
    assert 700 / 1.15 < best["requests_per_s"] <= 700
    assert (summary["limit"], best["lower_bound"]) == (limit, limit != "client")
    assert [each["kind"] for each in summary["findings"]] == [finding]
    shown, _ = pretend(changes)
    assert shown.returncode == 0
    assert f"up to {'at least ' * best['lower_bound']}{best['requests_per_s']:g} requests/s" in shown.stdout


@pytest.mark.parametrize(("most", "each", "slow"), [(800, 400, False), (20, 10, True)])
def test_the_figure_for_one_worker_is_set_beside_what_a_run_gives_one(pretend, most, each, slow):
    def changes(rate, _):
        return {"lag": 900} if rate > most else {}

    summary = json.loads(pretend(changes, "--json", "--workers", 2)[0].stdout)
    assert summary["per_worker"] == {
        "requests_per_s": each, "output_tokens_per_s": each * 128, "default_requests_per_s": 25_000 / 158,
    }  # fmt: skip
    assert ("slow_cores" in findings(summary)) == slow
    assert f"count on {each * 128:,} tokens/s for each" in pretend(changes, "--workers", 2)[0].stdout


def test_more_workers_than_cores_are_refused():
    done = cli("calibrate", "--workers", 100_000)
    assert (done.returncode, "needs 100001 cores" in done.stderr) == (2, True)


def test_one_hiccup_does_not_end_the_search(pretend):
    done, tried = pretend(lambda rate, tries: {"lag": 900 if rate > 800 else 30 if (rate, tries) == (200, 1) else 1})
    assert tried[:5] == [20, 200, 200, 400, 800]
    assert "up to 800 requests/s" in done.stdout


def test_a_busy_machine_gives_no_load_and_exit_status_1(pretend):
    done, tried = pretend(lambda *_: {"lag": 50, "others_cpu_share": 0.9})
    assert (done.returncode, tried) == (1, [20, 20])
    assert "the machine was busy" in done.stdout


def test_an_interrupted_calibration_gives_what_it_has(pretend):
    def changes(rate, _):
        if rate > 200:
            raise KeyboardInterrupt
        return {}

    done, _ = pretend(changes, "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["status"]) == (130, "interrupted")
    assert (summary["trustworthy"]["requests_per_s"], summary["trustworthy"]["lower_bound"]) == (200, True)


@pytest.mark.parametrize("rate", ["0.1", "1e9", "fast"])
def test_a_rate_that_cannot_be_checked_is_refused(rate):
    done = cli("calibrate", "--rate", rate)
    assert (done.returncode, "--rate" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("workers", "usable", "client", "servers"),
    [
        (1, [3], (3,), (3,)),
        (1, [0, 1], (0,), (1,)),
        (2, [0, 1], (0,), (1,)),
        (1, range(8), (0,), (6, 7)),
        (2, range(8), (0, 1, 2), (4, 5, 6, 7)),
        (4, range(6), (0, 1, 2, 3), (4, 5)),
    ],
)
def test_client_and_servers_get_cores_of_their_own(workers, usable, client, servers):
    shared = Cores.share(workers, usable)
    assert (shared.client, shared.servers) == (client, servers)


def test_other_work_is_what_is_neither_ours_nor_idle(monkeypatch):
    monkeypatch.setattr(cores, "_STAT", stat := Path("stat"))
    monkeypatch.setattr(cores, "monotonic", iter([0, 10, 10]).__next__)
    stat.write_text("cpu  2 0 0 0 0 0 0 0\ncpu0 1 0 0 0 0 0 0 0\ncpu1 1 0 0 0 0 0 0 0\nctxt 5\n")
    usage, second = cores.CoreUsage(Cores((0,), (1,), pinned=True)), os.sysconf("SC_CLK_TCK")
    stat.write_text(f"cpu0 9 0 0 {2 * second} 0 0 {second} 0\ncpu1 9 0 0 {8 * second} 0 0 0 0\n")
    assert usage.others_share(client_s=3, servers_s=2) == pytest.approx(0.4)
    stat.unlink()
    assert usage.others_share(client_s=3, servers_s=2) is None
