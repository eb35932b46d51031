"""Each broken server against each command that judges, beside a healthy twin that passes with no warning."""

import itertools
import json
import re
from pathlib import Path

import pytest
import yaml
from support import cli, findings, write_jsonl
from support.mock_server import HANG
from support.planted import FAULTS, TOKENS, Cache, Outage, reply, text_of

from infermeter.store.folder import RunFolder

LENGTHS = ("--input-tokens", 64, "--output-tokens", TOKENS)
# These tell of the machine that the tests run on.
OF_THIS_MACHINE = {"client_behind", "late_reads", "slow_connections", "cold_start"}
EACH_FAULT = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
MARK = re.compile(r"\[[0-9a-f]{8}\]\n")
HEALTHY_SLO = "e2e.p50<=60s,tpot.p50<=10s,task.p50<=60s,chunk_gap.p50<=10s"


def printed(*words):
    done = cli(*words, "--json")
    return done.returncode, json.loads(done.stdout)


def warnings_of(summary):
    return {kind for kind, own in findings(summary).items() if own["severity"] != "info"} - OF_THIS_MACHINE


def ran(server, slo, *more):
    """The JSON, once the headline and the exit status have been seen to agree with it."""
    done = cli("run", "--url", server.url, "--slo", slo, "--out", "run", *more)
    summary = json.loads(Path("run/summary.json").read_text())
    result = summary["verdict"]["result"]
    assert done.stdout.startswith(result.upper()) and done.returncode == (result != "pass")
    return summary


def swept(server, slo):
    return printed("sweep", "--url", server.url, *LENGTHS, "--slo", slo, "--concurrency", "1,2", "--requests", 30)


def searched(server, slo, *more):
    flags = ["--search", "concurrency", "--max-load", 2, "--max-time", "10m"]
    return printed("capacity", "--url", server.url, "--slo", slo, *flags, *(more or LENGTHS))


def in_a_suite(server, slo):
    plan = {
        "systems": {"it": {"url": server.url}},
        "tasks": {"chat": {"input_tokens": 64, "output_tokens": TOKENS, "requests": 30}},
        "card": {"targets": dict([slo.split("<=")])},
    }
    Path("suite.yaml").write_text(yaml.safe_dump(plan))
    return printed("suite", "suite.yaml")


def resumed(server, slo):
    """A run that lacks nothing but its last word."""
    cli("run", "--url", server.url, *LENGTHS, "--slo", slo, "--requests", 30, "--out", "run")
    manifest = RunFolder("run").read_manifest()
    manifest.outcome.stopped = "signal"
    RunFolder("run").write_manifest(manifest)
    return printed("resume", "run")


def test_the_healthy_twin_passes_everywhere(mock):
    server = mock(reply)
    summary = ran(server, HEALTHY_SLO, *LENGTHS, "--requests", 40, "--concurrency", 2)
    assert (
        summary["verdict"]["result"] == "pass" and len(summary["verdict"]["checks"]) == 4 and not warnings_of(summary)
    )
    for status, summary in (
        swept(server, HEALTHY_SLO),
        searched(server, HEALTHY_SLO),
        in_a_suite(server, "e2e.p50<=60s"),
    ):
        assert status == 0 and warnings_of(summary) <= {"run_has_findings"}


def test_the_healthy_twin_passes_when_it_is_taken_up(mock):
    status, summary = resumed(mock(reply), HEALTHY_SLO)
    assert status == 0 and not warnings_of(summary)


@EACH_FAULT
def test_run(mock, fault):
    summary = ran(mock(fault.script()), fault.slo, *LENGTHS, "--requests", 30)
    assert summary["verdict"]["result"] == fault.result and fault.finding in warnings_of(summary)
    assert ("tpot_ms" in summary) == (not fault.slo.startswith("tpot"))


@EACH_FAULT
def test_resume(mock, fault):
    status, summary = resumed(mock(fault.script()), fault.slo)
    assert status == 1 and summary["verdict"]["result"] == fault.result


@EACH_FAULT
def test_sweep(mock, fault):
    status, summary = swept(mock(fault.script()), fault.slo)
    assert status == 1 and [point["result"] for point in summary["points"]] == [fault.result] * 2


@EACH_FAULT
def test_capacity(mock, fault):
    status, summary = searched(mock(fault.script()), fault.slo)
    assert status == 1 and "passing" not in summary["capacity"]


@EACH_FAULT
def test_suite(mock, fault):
    status, summary = in_a_suite(mock(fault.script()), fault.slo)
    assert status == 1 and not summary.get("winner")


@EACH_FAULT
def test_compare_does_not_call_it_better(mock, fault):
    for name, script in (("a", lambda request: reply(request, wait=0.03)), ("b", fault.script())):
        cli("run", "--url", mock(script).url, *LENGTHS, "--requests", 20, "--out", name)
    flattered = "tpot_ms.mean" if fault.slo.startswith("tpot") else "answered_share" if fault.result == "fail" else ""
    figures = printed("compare", "a", "b")[1]["figures"]
    assert not [own for own in figures if own["result"] == "better" and own["figure"].startswith(flattered)]


@pytest.mark.parametrize(
    ("name", "absent"),
    [
        (None, set()),
        ("buffering proxy", {"output_tokens_per_s_per_user"}),
        ("unlisted reasoning", {"output_tokens_per_s_per_user"}),
        ("no usage", {"output_tokens_per_s_per_user"}),
        ("stops early", {"e2e_ms"}),
    ],
)
def test_watch_keeps_no_figure_that_a_fault_flatters(mock, name, absent):
    server = mock(FAULTS[name].script() if name else reply)
    Path("watch.yaml").write_text(yaml.safe_dump({"endpoints": {"it": {"url": server.url, "output_tokens": TOKENS}}}))
    [endpoint] = json.loads(cli("watch", "watch.yaml", "--once", "--json").stdout)["endpoints"]
    assert {"ttft_ms", "output_tokens_per_s_per_user", "e2e_ms"} - endpoint.keys() == absent


def test_watch_names_a_server_that_cuts_prompts(mock):
    server = mock(lambda request: reply(request, read=512))
    Path("watch.yaml").write_text(yaml.safe_dump({"endpoints": {"it": {"url": server.url, "output_tokens": TOKENS}}}))
    status, summary = printed("watch", "watch.yaml", "--once")
    assert status == 1 and warnings_of(summary) == {"prompts_cut"} and "ttft_ms" not in summary["endpoints"][0]


def test_an_outage_fails_a_closed_loop_and_leads_its_report(mock):
    summary = ran(mock(Outage()), "ttft.p90<=2s", *LENGTHS, "--concurrency", 2, "--requests", 100)
    assert summary["verdict"]["result"] == "fail" and summary["findings"][0]["kind"] == "outage"
    assert cli("report", "run").stdout.startswith("FAIL: The server gave no output for")


def test_requests_that_were_never_answered_are_failures(mock):
    server = mock(lambda request: [HANG] if request.number in (2, 3) else reply(request))
    summary = ran(
        server,
        "ttft.p50<=60s",
        *LENGTHS,
        "--concurrency",
        4,
        "--duration",
        "3s",
        "--drain",
        "0.5s",
        "--slo",
        "errors<=0%",
    )
    assert (
        summary["verdict"]["result"] == "fail"
        and findings(summary)["requests_cancelled"]["evidence"]["unanswered"] == 2
    )


def test_a_limit_on_errors_takes_the_place_of_the_usual_one(mock):
    server = mock(
        lambda request: (
            reply(request) if request.number % 20 != 7 else FAULTS["refuses a third"].script()(server.posts[0])
        )
    )
    assert ran(server, "errors<=5%,e2e.p50<=60s", *LENGTHS, "--requests", 40)["verdict"]["result"] == "pass"
    status, summary = printed("run", "--url", server.url, *LENGTHS, "--requests", 40)
    assert (status, summary["verdict"]["result"], summary["verdict"]["checks"][0]["slo"]) == (1, "fail", "errors<=1%")


SYSTEM = "You are a careful assistant, and you answer in very few words. " * 6


def questions(count=12):
    rows = [
        {
            "messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"{n} is it? " * 150}],
            "answer": "word",
        }
        for n in range(count)
    ]
    return write_jsonl("questions.jsonl", rows)


@pytest.mark.parametrize("owner", ["vllm", "other"])
def test_no_pass_hits_what_another_left_and_rows_still_share(mock, owner):
    server = mock(cache := Cache(salts=owner == "vllm"), owner=owner)
    for _ in range(2):
        status, summary = printed(
            "run", "--url", server.url, "--dataset", questions(), "--requests", 24, "--slo", "ttft.p50<=60s"
        )
        assert status == 0 and not warnings_of(summary)
    assert [hit == 0 for hit in cache.hits] == [n % 12 == 0 for n in range(48)] and max(cache.hits) < 0.3
    salts = {post.body.get("cache_salt") for post in server.posts}
    exact = all(post.body["messages"][0]["content"] == SYSTEM for post in server.posts)
    assert (len(salts), exact) == ((4, True) if owner == "vllm" else (1, False))


def test_no_vary_starts_sends_the_exact_text_and_its_hits_prove_nothing(mock):
    server = mock(Cache(salts=True), owner="vllm")
    summary = ran(server, "ttft.p50<=60s", "--dataset", questions(), "--requests", 36, "--no-vary-starts")
    assert not any("cache_salt" in post.body or post.body["messages"][0]["content"] != SYSTEM for post in server.posts)
    assert summary["verdict"]["result"] == "unproven" and "cache_hits" in warnings_of(summary)


@pytest.mark.parametrize("reports", [True, False])
def test_a_graded_run_keeps_its_prompts_and_a_second_one_is_not_better(mock, reports):
    server = mock(Cache(reports=reports, cold_s=0.2))
    flags = ["run", "--url", server.url, "--dataset", questions(), "--grader", "contains", "--slo", "ttft.p50<=60s"]
    first, second = (printed(*flags, "--out", name)[1] for name in "ab")
    # Where hits are not counted, some prompts are timed again after each run, with a mark.
    exact = [not MARK.search(text_of(post)) for post in server.posts]
    runs = [(is_exact, len(list(posts))) for is_exact, posts in itertools.groupby(exact)]
    assert [count for is_exact, count in runs if is_exact] == ([24] if reports else [12, 12])
    assert (first["verdict"]["result"], second["verdict"]["result"]) == ("pass", "unproven")
    assert not warnings_of(first) and warnings_of(second) == {"cache_hits"}
    compared = printed("compare", "a", "b")[1]
    assert "better" not in {own["result"] for own in compared["figures"]} and "figures_unreliable" in findings(compared)


def test_an_energy_gate_without_a_meter_names_the_cause(mock):
    summary = ran(mock(reply), "joules_per_output_token<=50", *LENGTHS, "--requests", 4, "--meter", "none")
    [check] = summary["verdict"]["checks"]
    assert check["result"] == "unproven" and "no meter" in check["description"]


def test_a_suite_does_not_choose_by_what_a_silent_cache_kept(mock):
    plan = {
        "systems": {"it": {"url": mock(Cache(reports=False, cold_s=0.2)).url}},
        "tasks": {"quiz": {"dataset": str(questions()), "grader": "contains", "concurrency": 4}},
        "card": {"targets": {"ttft.p50": "60s"}},
    }
    Path("suite.yaml").write_text(yaml.safe_dump(plan))
    assert [printed("suite", "suite.yaml", "--out", name)[0] for name in "ab"] == [0, 1]


def test_repeats_that_a_silent_cache_answers_sooner_prove_nothing(mock):
    flags = ["--dataset", questions(), "--grader", "contains", "--repeats", 2]
    summary = ran(mock(Cache(reports=False, cold_s=0.3)), "ttft.p50<=60s", *flags)
    assert summary["verdict"]["result"] == "unproven" and "repeated_prompts" in warnings_of(summary)


def test_studies_vary_graded_prompts_and_say_so(mock):
    server, flags = mock(cache := Cache()), ["--dataset", questions(), "--grader", "contains"]
    sweep = printed("sweep", "--url", server.url, *flags, "--concurrency", "1,2,3")[1]
    search = searched(server, "ttft.p50<=60s", *flags)[1]
    assert max(cache.hits) < 0.3 and "prompts_varied" in findings(sweep).keys() & findings(search)


def test_a_search_keeps_to_a_drain_of_zero(mock):
    server = mock(lambda request: reply(request, wait=0.5))
    flags = ["--slo", "e2e.p50<=60s", "--start-rate", 50, "--max-load", 50, "--max-time", "5s", "--drain", 0]
    cli("capacity", "--url", server.url, *LENGTHS, *flags, "--out", "search")
    assert any(RunFolder(probe).read_summary().requests.cancelled for probe in Path("search").glob("probe-*"))
