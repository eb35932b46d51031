"""`infermeter capacity`, on real sockets. How near it comes to the truth is tested in test_search.py."""

import json
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, cli, findings, logged_so_far, wait_until, write_jsonl
from support.responses import DONE, END, STREAM_HEAD, delta, stream, usage, whole

import infermeter
from infermeter.model.episode import Request, Sample
from infermeter.model.manifest import WorkloadInfo
from infermeter.model.summary import Outcomes
from infermeter.studies.capacity import backlog, reading, search, view
from infermeter.studies.capacity.options import read_spec
from infermeter.studies.capacity.summary import Probed
from infermeter.workloads.base import Workloads, passes_of
from infermeter.workloads.caching import kept_fresh
from infermeter.workloads.order import spread

SHORT = ("--isl", 16, "--osl", 4)


def capacity(server, *flags):
    done = cli("capacity", "--url", getattr(server, "url", server), "--out", "study", "--json", *flags)
    return done.returncode, json.loads(done.stdout)


class Seats:
    """Serves so many requests at once, and refuses the rest."""

    def __init__(self, seats):
        self._free = threading.Semaphore(seats)
        self._seen = 0

    def _await_others(self):
        """A seat is held while others keep coming, so that an overlap needs no luck."""
        for _ in range(4):
            seen = self._seen
            time.sleep(0.01)
            if seen == self._seen:
                return

    def __call__(self, request):
        self._seen += 1
        if not self._free.acquire(blocking=False):
            yield whole({"error": "full"}, 503)
            return
        yield from (STREAM_HEAD, self._await_others, delta("a"), delta("b", "length"), usage(16, 2))
        self._free.release()
        yield DONE + END


def test_concurrency_with_fresh_prompts_replicas_and_a_page(mock, show):
    server = mock(Seats(3))
    data = write_jsonl("data.jsonl", [{"prompt": f"question {n}"} for n in range(50)])
    status, study = capacity(
        server, "--slo", "ttft.p90<=30s", "--search", "concurrency", "--dataset", data, "--start-load", 3,
        "--demand", 10, "--price", "hourly=2.5",
    )  # fmt: skip
    assert status == 0 and study["capacity"] == {"passing": 3, "failing": 4}
    assert study["sizing"] == {
        "demand": 10, "replicas": 4, "utilisation": 10 / 12, "usd_per_hour": 10, "usd_per_month": 7300,
        "unit": "requests at a time", "fewest_replicas": 3,
    }  # fmt: skip
    assert json.loads(Path("study/summary.json").read_text()) | {"folder": "study"} == study
    prompts = [request.body["messages"][0]["content"] for request in server.posts]
    assert len(set(prompts)) == len(prompts) == study["requests"]["sent"] and "prompts_reused" in findings(study)
    assert {prompt.partition("\n")[2] for prompt in prompts} == {f"question {n}" for n in range(50)}
    assert any(probe["stopped_early"] for probe in study["probes"])
    runs = [infermeter.open_run(Path("study", probe["folder"])).summary for probe in study["probes"]]
    assert not any(run["requests"]["cancelled"] for run in runs)
    assert infermeter.open_run(Path("study", study["at_capacity"]["folder"])).summary["verdict"]["result"] == "pass"

    page = show(Path("study/report.html"), viewport={"width": 375, "height": 700})
    assert "3 requests at a time passes and 4 fails" in page.inner_text("#verdict") and "$10.00" in page.inner_text(
        ".tiles"
    )
    assert page.locator("tbody a").count() == 2 and page.locator(".point").count() > 1
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def after_probes(count, server, *flags, **options):
    """The same, cut off by a count of probes, which unlike a time is the same on any machine."""
    script = (
        "from infermeter import cli; from infermeter.studies.capacity import search; "
        f"search._MOST_PROBES = {count}; cli.main()"
    )
    command = [sys.executable, "-c", script, "capacity", "--url", server.url, "--json", *map(str, flags + SHORT)]
    done = subprocess.run(command, capture_output=True, timeout=300, **options)
    return done.returncode, json.loads(done.stdout)


def test_a_fractional_rate_under_a_ceiling_and_a_missed_gate(mock, monkeypatch):
    monkeypatch.setattr(search, "_MOST_PROBES", 3)
    monkeypatch.setattr(search, "_FEWEST_DECIDING", 0)
    monkeypatch.setattr(search.Search, "_fitting", lambda *_: 24)
    monkeypatch.setattr(backlog.Backlog, "of", lambda *_: backlog.Backlog("level"))  # A stall would look like a queue.
    monkeypatch.setattr(reading, "_client_limited", lambda *_, **__: False)
    limits = ("--slo", "ttft.p50<=60s,usd<=0.0000001", "--price", "hourly=9")
    status, study = capacity(mock(), *limits, *SHORT, "--start-rate", 62.5, "--max-load", 62.5)
    assert [probe.get("rate") for probe in study["probes"]] == [None, 62.5, 62.5]
    assert status == 1 and study["capacity"] == {"passing": 62.5} and "gate_not_met" in findings(study)


def test_a_client_that_runs_out_of_sockets_is_named_as_the_limit(mock):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    def until_one_fails(request):
        if request.number >= 4:
            wait_until(lambda: Path("study/probe-01/summary.json").exists() or logged_so_far("study/probe-01")[1])
        return stream()

    flags = ("--slo", "ttft.p90<=300s", "--start-rate", 600, "--out", "study")
    _, study = after_probes(2, mock(until_one_fails), *flags, preexec_fn=few_files)
    assert study["probes"][1]["client_limited"] and "client_limit" in findings(study) and study["capacity"] == {}


@pytest.mark.parametrize(
    ("result", "trend", "ending"),
    [
        ("unproven", "unclear", "queue not shown to be level"),
        ("unproven", "level", "too few to be sure"),
        ("fail", "unclear", "30 requests"),
    ],
)
def test_an_unproven_probe_says_what_it_lacks(result, trend, ending):
    usual = {"folder": "", "duration_s": 1, "client_limited": False, "stopped_early": False, "observed_ms": {}}
    probe = Probed(rate=2, unit="requests/s", result=result, backlog=trend, requests=Outcomes(sent=30), **usual)
    assert view.describe_probe(probe).endswith(ending)


@pytest.mark.parametrize(
    ("in_file", "given", "open_loop"),
    [
        ("replay: recorded", {}, False),
        ("replay: recorded", {"dataset": "prompts.jsonl"}, True),
        ("trace: trace.jsonl", {"replay": "recorded"}, False),
    ],
)
def test_the_load_to_search_follows_the_workload_that_is_sent(in_file, given, open_loop):
    Path("trace.jsonl").write_text('{"timestamp": 0, "input_length": 8, "output_length": 2}\n')
    Path("spec.yaml").write_text(f"url: localhost:1\n{in_file}")
    assert read_spec("spec.yaml", given, None)[1] == open_loop


def test_a_drain_leaves_the_files_least_length_of_a_probe():
    Path("spec.yaml").write_text("url: localhost:1\nduration: 60s")
    assert read_spec("spec.yaml", {"drain": "5s"}, None)[0].duration == 60
    assert read_spec(None, {"url": "localhost:1", "drain": "5s"}, None)[0].drain == 5


def test_no_load_passes(mock):
    done = cli("capacity", "--url", mock([0.02, *stream()]).url, "--slo", "ttft.p99<=5ms", "--out", "study", *SHORT)
    assert done.returncode == 1 and "No load passes" in done.stdout and "NO CAPACITY" in done.stdout
    assert json.loads(Path("study/summary.json").read_text())["capacity"] == {}


def test_a_probe_that_sent_all_its_requests_was_not_stopped_early(mock, monkeypatch):
    monkeypatch.setattr(search, "_MOST_PROBES", 1)
    monkeypatch.setattr(reading.Trial, "most_over", lambda trial, _: trial.requests)
    _, study = capacity(mock([0.02, *stream()]), "--slo", "ttft.p99<=5ms", *SHORT)
    assert {probe["stopped_early"] for probe in study["probes"]} == {False}


def test_a_limit_that_no_request_can_be_held_to(mock):
    status, study = capacity(mock(stream(1)), "--slo", "tpot.p90<=1s", "--start-rate", 50, *SHORT)
    assert status == 1 and "limit_unmeasured" in findings(study) and study["verdict"]["result"] == "unproven"


def test_a_server_that_hangs_cannot_outlast_the_budget(mock):
    status, study = capacity(mock([STREAM_HEAD, "hang"]), "--slo", "ttft.p90<=100ms", "--max-time", "1s", *SHORT)
    assert status == 2 or (status, study["capacity"]) == (1, {})  # A stall can leave no time for a request.


@pytest.mark.parametrize(("gateway", "cause"), [(False, "Cannot connect"), (True, "answered no request")])
@pytest.mark.parametrize("answered", [1, 4])
def test_a_server_that_goes_away_is_not_taken_for_one_that_is_too_slow(mock, gateway, cause, answered):
    def dying(request):
        if request.number == answered and not gateway:
            server.stop()
        return stream() if request.number < answered else [whole({"error": "no upstream"}, 502)]

    server = mock(dying)
    done = cli("capacity", "--url", server.url, "--slo", "ttft.p90<=60s", "--start-rate", 50, "--out", "study", *SHORT)
    assert done.returncode == 2 and cause in done.stderr and "study/report.html" in done.stderr
    study = json.loads(Path("study/summary.json").read_text())
    assert study["capacity"] == {} and "no_load_passes" not in findings(study) and study["requests"]["ok"] == answered


@pytest.mark.parametrize(("status", "advice"), [(401, "API key"), (403, "API key"), (404, "the model")])
def test_a_key_or_a_model_that_is_taken_away_is_not_taken_for_overload(mock, status, advice):
    server = mock(lambda request: stream() if request.number < 8 else [whole({"error": "gone"}, status)])
    flags = ("--slo", "ttft.p90<=60s", "--search", "concurrency", "--max-time", "5m", "--out", "study")
    done = cli("capacity", "--url", server.url, *flags, *SHORT)
    assert done.returncode == 2 and f"HTTP {status}" in done.stderr and advice in done.stderr
    study, report = json.loads(Path("study/summary.json").read_text()), Path("study/report.md").read_text()
    assert study["capacity"] == {} and [own["kind"] for own in study["findings"]] == ["interrupted"]
    assert f"HTTP {status}" in report and "counts for nothing" in report and study["probes"][-1]["result"] != "fail"


def test_ctrl_c_gives_the_result_so_far(mock):
    server = mock()
    command = [COMMAND, "capacity", "--url", server.url, "--slo", "ttft.p99<=60s", "--start-rate", "2", "--json"]
    with subprocess.Popen([*command, "--isl", "16"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(server.posts) > 4)
        process.send_signal(signal.SIGINT)
        study = json.load(process.stdout)
    assert process.returncode == 130 and study["status"] == "interrupted" and "interrupted" in findings(study)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "needs a latency limit"),
        ("--slo ttft.p90<=1s --request-rate 5", "leave out --rate"),
        ("--slo ttft.p90<=1s --tolerance 5", "0.9 or 90%"),
        ("--slo ttft.p90<=1s --search concurrency --start-load 1.5", "whole numbers"),
        ("--slo ttft.p90<=1s --demand 10conversations/s", "in conversations/s, but this search counts requests/s"),
        ("--slo ttft.p90<=1s --demand many", "a number above 0"),
        ("--slo ttft.p90<=1s --dataset none.jsonl", "none.jsonl"),
    ],
)
def test_bad_input_leaves_nothing(mock, flags, message):
    server = mock()
    done = cli("capacity", "--url", server.url, "--out", "study", *flags.split())
    assert done.returncode == 2 and message in done.stderr and not Path("study").exists() and not server.posts


class Numbered:
    episode = None

    def __init__(self, rows):
        self.rows = rows

    def sample(self, index):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": str(index % self.rows)}]
        return Sample(index % self.rows, Request(messages))


@given(st.integers(1, 300), st.integers(0, 300))
def test_probes_take_each_row_once_in_a_pass_and_no_two_passes_start_alike(rows, skip):
    data = Workloads(Numbered(rows), None, WorkloadInfo(kind="dataset", rows=rows), pass_of=passes_of(rows))
    first, second = (
        spread(kept_fresh(data, str(n), by_salt=False, by_opening=True), n and skip).measured for n in (0, 1)
    )
    prompts = [first.sample(n).request.prompt for n in range(skip)]
    prompts += [second.sample(n).request.prompt for n in range(2 * rows)]
    assert sorted(int(prompt[1]["content"]) for prompt in prompts[:rows]) == list(range(rows))
    assert len(set(map(str, prompts))) == len(prompts)
    assert all(prompt[0]["content"].endswith("Be brief.") for prompt in prompts)


def test_a_short_stretch_of_a_sorted_file_has_every_category():
    data = spread(Workloads(Numbered(480), None, WorkloadInfo(kind="dataset", rows=480)), 100).measured
    assert {data.sample(n).position // 80 for n in range(12)} == set(range(6))
