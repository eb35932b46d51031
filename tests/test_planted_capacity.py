"""Searches and sweeps whose right answer is known, each beside a twin without the trap."""

import json
import runpy
from dataclasses import astuple, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import ROOT, cli, findings, write_jsonl
from support.planted import TOKENS, reply
from support.responses import whole

from infermeter.model.finding import Finding
from infermeter.model.summary import Outcomes
from infermeter.spec.slo import parse_slo
from infermeter.studies.capacity import backlog, reading, view
from infermeter.studies.capacity.bracket import Bracket
from infermeter.studies.capacity.reading import ProbeResult
from infermeter.studies.capacity.replay import ReplaySearch
from infermeter.studies.capacity.search import Goal, Search
from infermeter.studies.capacity.summary import Capacity, Ends
from infermeter.studies.capacity.timetable import Timetable
from infermeter.studies.sweep import grid

virtual = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/capacity.py")))
REPLY_S = 0.05
# Each has a mean of 2 requests/s, and the server finishes 20.
BURSTS = np.add.outer(np.arange(10) * 10.0, np.arange(20) * 0.1).ravel()
EVEN = np.arange(200) * 0.5
LATE_BURST = np.concatenate([np.arange(3000) * 0.6, 1800 + np.arange(1000) * 0.2])
OVERLAPPING = """[...document.querySelectorAll(".plot")].flatMap((plot) => {
  const texts = [...plot.querySelectorAll("text")].map((own) => [own.textContent, own.getBoundingClientRect()]);
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  return texts.flatMap(([one, a], at) =>
    texts.slice(0, at).filter(([, b]) => meet(a, b)).map(([other]) => [one, other]));
})"""


def starts(due):
    """On one slot."""
    places = np.arange(len(due)) * REPLY_S
    return places + np.maximum.accumulate(due - places)


def replayed(times, limit="ttft.p90<=200ms", stalls=0, **goal):
    """What the search found, its ends as speeds, and the time that it took."""
    trace, slo, state = Timetable(times), parse_slo(limit), SimpleNamespace(now=0.0, stalls=stalls)

    def probe(trial):
        due = trace.due_ns(trial.load, trial.requests) / 1e9 if trial.open_loop else np.arange(trial.requests) * REPLY_S
        first = starts(due)
        if trial.open_loop and state.stalls:
            state.stalls -= 1
            first = np.where(due < due[-1] / 3, np.maximum(first, due[-1] / 3), first)
        state.now += first[-1] + REPLY_S
        columns = virtual.columns_of(due, first, first + REPLY_S)
        return ProbeResult.of(columns, slo, trial, trace.rows if trial.open_loop else None)

    found = ReplaySearch(probe, Goal(slo, **goal), trace, lambda: state.now).run()
    return found, [end and trace.speed(end.load) for end in found.bracket.ends()], state.now


def true_speed(times):
    speeds = np.geomspace(1, 20, 2000)
    return max(speed for speed in speeds if np.mean(starts(times / speed) - times / speed > 0.2) < 0.1)


@pytest.mark.parametrize("stalls", [0, 1])
@pytest.mark.parametrize("times", [BURSTS, LATE_BURST], ids=["bursts", "a late burst"])
def test_a_traces_bursts_decide_its_capacity(times, stalls):
    found, (passing, failing), _ = replayed(times, stalls=stalls, start=2)
    assert found.ending == "confirmed" and passing <= true_speed(times) <= failing <= 1.05 * passing < 5


@pytest.mark.parametrize("limit", ["ttft.p90<=200ms", "ttft.p90<=60s"])
def test_an_even_trace_passes_up_to_what_the_server_can_sustain_however_lax_the_limit(limit):
    found, (passing, failing), _ = replayed(EVEN, limit)
    assert found.ending == "confirmed" and 9.5 < passing <= 10.2 and 10 < failing <= 1.05 * passing


def test_a_trace_that_ends_on_a_queue_which_would_drain_is_not_taken_for_overload():
    found, (passing, _), _ = replayed(LATE_BURST, "ttft.p90<=60s")
    assert found.ending == "confirmed" and 9.4 < passing <= 10.2


def test_a_long_trace_is_scouted_by_its_busiest_stretch_and_passed_only_whole():
    found, (passing, failing), seconds = replayed(LATE_BURST)
    assert passing <= true_speed(LATE_BURST) <= failing and seconds < 2.5 * LATE_BURST[-1]
    found, ends, seconds = replayed(LATE_BURST, max_time_s=120)
    assert (found.ending, ends) == ("time", [None, None]) and seconds <= 120 < found.needs_s


def test_requests_of_one_instant_that_miss_the_limit_do_so_at_any_speed():
    assert replayed(np.repeat(np.arange(10.0), 20))[0].ending == "none_passes"
    assert replayed(np.repeat(np.arange(100.0), 2))[0].ending == "confirmed"


@pytest.fixture
def unhurried(monkeypatch):
    """A stall of this machine is taken neither for a queue nor for the client's limit."""
    monkeypatch.setattr(reading, "_client_limited", lambda *_, **__: False)
    for name in ("of", "of_replays"):
        monkeypatch.setattr(backlog.Backlog, name, lambda *_: backlog.Backlog("level", firm=True))


def searched(server, *flags):
    done = cli("capacity", "--url", server.url, "--slo", "ttft.p50<=60s", "--max-time", "10m", "--out", "study", *flags)
    return done, json.loads(Path("study/summary.json").read_text())


def trace_file(times_ms):
    """After the first four, every request shares half of its prompt."""
    ids = [[n if n < 4 else 0, 100 + n] for n in range(len(times_ms))]
    lengths = {"input_length": 32, "output_length": 8}
    return write_jsonl(
        "t.jsonl", [lengths | {"timestamp": t, "hash_ids": h} for t, h in zip(times_ms, ids, strict=True)]
    )


def test_probes_keep_a_traces_times_and_report_the_prefixes_that_they_sent(mock, unhurried):
    times_ms = [burst * 1000 + n * 10 for burst in range(2) for n in range(10)]
    rate = 20 / (1.09 + 0.91)
    flags = ("--trace", trace_file(times_ms), "--trace-block", 16, "--start-rate", 4 * rate, "--max-load", 4 * rate)
    done, study = searched(mock(reply), *flags)
    assert done.returncode == 0 and "4x speed (40 requests/s) passes" in done.stdout
    assert (study["capacity"], study["trace_speed"]) == ({"passing": 40}, {"passing": 4})
    alone, whole = study["probes"]
    assert "shared_prefix_share" not in alone and whole["shared_prefix_share"] == 16 / 40
    due_ns = pq.read_table("study/probe-01/requests.parquet")["due_ns"].to_pylist()
    assert sorted(due_ns) == pytest.approx([ms * 1e6 / 4 for ms in times_ms], abs=1)
    assert {own["severity"] for own in study["findings"] if own["kind"].startswith("prompts")} == set()


def test_a_trace_without_gaps_is_refused(mock):
    server, flags = mock(reply), ("--trace", trace_file([0] * 20), "--trace-block", 16)
    done = cli("capacity", "--url", server.url, "--slo", "ttft.p50<=60s", *flags)
    assert done.returncode == 2 and "one instant" in done.stderr and not server.posts


@pytest.mark.parametrize(
    ("turns", "demand", "unit", "replicas"),
    [
        (3, "500 requests/s", "conversations/s", 5),
        (3, "500 conversations/s", "conversations/s", 13),
        (1, "500", "requests/s", 13),
    ],
)
def test_a_demand_is_sized_in_its_own_unit(mock, unhurried, monkeypatch, turns, demand, unit, replicas):
    monkeypatch.setattr("infermeter.studies.capacity.search.Search._fitting", lambda *_: 16)
    monkeypatch.setattr(Bracket, "clears", lambda _, evidence: evidence.result == "pass")
    monkeypatch.setattr("infermeter.studies.capacity.search._FEWEST_DECIDING", 0)
    data = write_jsonl("chat.jsonl", [{"turns": [f"{n} {turn}" for turn in range(turns)]} for n in range(200)])
    done, study = searched(mock(reply), "--dataset", data, "--start-rate", 40, "--max-load", 40, "--demand", demand)
    assert (study["unit"], study["sizing"]["replicas"]) == (unit, replicas)
    assert study["sizing"]["unit"] == ("requests/s" if "requests" in demand else unit)
    assert study.get("requests_per_episode", 1) == turns and f"at most {replicas} for" in done.stdout
    assert all(f"40 {unit} passes" in text for text in (done.stdout, Path("study/report.html").read_text()))


@pytest.mark.parametrize("seed", range(4))
def test_a_short_budget_is_spent_near_the_capacity(seed):
    # The capacity is 9.1 requests/s, and the server finishes 10.
    probe = virtual.VirtualProbe(server := replace(virtual.SERVERS["even"], reply_s=0.4), seed)
    found = Search(probe, Goal(server.slo, max_time_s=60), lambda: probe.now).run()
    passing, failing = (end.load for end in found.bracket.ends())
    assert 5 < passing < 10 and 9.1 < failing < 16 and max(own.trial.load for own in found.readings) < 22


@pytest.mark.parametrize(
    ("failing", "evidence", "word"),
    [
        (32, {"width": 5.1}, "WIDE BRACKET"),
        (32, {}, "WIDE BRACKET"),
        (5.88, {"width": 0.12}, "CAPACITY, WITHIN 12%"),
        (5.5, None, "CAPACITY"),
    ],
)
def test_a_wide_bracket_is_called_wide(failing, evidence, word):
    short = [] if evidence is None else [Finding("evidence_short", "warning", "", "", evidence)]
    usual = {"simulated": False, "status": "complete", "model": "", "slo": [], "requests": Outcomes(), "probes": []}
    ends = Ends(5.25, failing)
    summary = Capacity(load="rate", unit="requests/s", tolerance=0.05, capacity=ends, findings=short, **usual)
    assert astuple(view._headline(summary))[0] == word


def test_a_sweep_has_one_front_for_each_workload_and_names_its_unit_and_limit(mock, show):
    data = write_jsonl("chat.jsonl", [{"turns": [f"{n}?", "And?"]} for n in range(8)])
    flags = ("--dataset", data, "--output-tokens", "4,8", "--concurrency", "1,2", "--slo", "ttft.p50<=60s")
    done = cli("sweep", "--url", mock(reply).url, *flags, "--out", "sweep")
    study = json.loads(Path("sweep/summary.json").read_text())
    assert {point["workload"]["output_tokens"] for point in study["points"] if point["pareto"]} == {"4", "8"}
    assert {point["unit"] for point in study["points"]} == {"conversations at a time"}
    assert "conversations at a time" in done.stdout and "points_failed" not in findings(study)
    page = show(Path("sweep/report.html"))
    titles = page.locator("figcaption").all_inner_texts()[:2]
    assert titles == ["Front for output_tokens 4", "Front for output_tokens 8"]
    assert "within ttft.p50<=60000ms" in page.inner_text("main") and "limit 60,000 ms" in page.inner_text("main")
    page.emulate_media(media="print")
    page.evaluate("drawCharts(true)")
    assert page.evaluate(OVERLAPPING) == []


def test_only_what_changes_the_work_makes_another_workload():
    same = {"url": "a", "model": "m", "rate": 1, "trace_speed": 2, "seed": 1, "slots": 2, "extra_body.top_p": 1}
    other = {"input_tokens": "8", "dataset": "d", "prefix_share": 0.5, "task": "t", "extra_body.max_tokens": 9}
    assert grid.workload_of(same | other) == other


@pytest.mark.parametrize(("errors", "is_stopped"), [("errors<=1%", True), ("errors<=20%", False)])
def test_a_probe_that_is_refused_too_often_is_not_sent_to_its_end(mock, errors, is_stopped):
    def script(request):
        return [whole({"error": "full"}, 503)] if request.number % 8 == 7 else reply(request)

    flags = ["--search", "concurrency", "--start-load", 8, "--max-load", 8, "--requests", 300, "--max-time", "10m"]
    lengths = ["--input-tokens", 64, "--output-tokens", TOKENS]
    cli("capacity", "--url", mock(script).url, "--slo", f"e2e.p50<=60s,{errors}", *flags, *lengths, "--out", "search")
    sent = [json.loads(own.read_text())["requests"]["sent"] for own in Path("search").rglob("probe-*/summary.json")]
    assert sent and (max(sent) < 300) == is_stopped
