"""The server's own metrics: reading them, and what is made of them."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, cli, findings, run, wait_until
from support.responses import stream, whole
from support.simulated import simulating
from support.timers import AN_HOUR

from infermeter.spec import Spec
from infermeter.store.folder import RunFolder
from infermeter.studies.session import Session
from infermeter.telemetry import server_names
from infermeter.telemetry.server_history import ServerHistory
from infermeter.telemetry.server_log import Scrape


def publishing(mock, page, script=stream(), path="/metrics"):  # noqa: B008
    """A server whose metrics are `page(requests so far)`: text, or an HTTP status."""

    def get(request):
        if request.path.endswith("/models"):
            return [whole({"data": [{"id": "mock"}]})]
        shown = page(len(server.posts)) if request.path == path else 404
        return [whole(b"", shown) if isinstance(shown, int) else whole(shown.encode())]

    server = mock(script, models=get)
    return server


def history(*pages):
    ends = len(pages) - 1
    values = [server_names.parse(page.encode()) for page in pages]
    return ServerHistory([Scrape(0, n * 10**9, n * 10**9, v, n == 0, n == ends) for n, v in enumerate(values)])


def test_real_pages(shared):
    def total(capture, name):
        found = server_names.of(name, server_names.parse((shared / f"captures/{capture}.response.http").read_bytes()))
        return sum(found.values()) if found else None

    vllm = {"running": 0, "waiting": 0, "kv_use": 0, "cached_tokens": 256, "cache_queries": 1192, "output_tokens": 433}
    vllm |= {"preemptions": 0, "queued_requests": 20, "drafts": 40, "draft_tokens": 159, "accepted_tokens_per_pos": 61}
    assert {name: total("vllm/metrics-spec-ngram", name) for name in vllm} == vllm
    llama = {"running": 0, "output_tokens": 174, "uncached_tokens": 87, "kv_use": None, "drafts": None}
    assert {name: total("llamacpp/metrics-spec-draft", name) for name in llama} == llama
    assert total("xllamacpp/metrics-spec-draft", "accepted_tokens") > 0
    assert total("transformers/metrics", "running") is None


def test_lines_that_are_no_samples_are_left_out():
    page = b'vllm:num_requests_running{a="x\\"} 7"} 2 1700000000\r\nvllm:num_requests_waiting NaN\n'
    page += b"vllm:num_preemptions_total{ 3\nvllm:kv_cache_usage_perc \xff\nvllm:num_requests_running_more 9"
    assert list(server_names.parse(page).values()) == [2]


def test_engines_are_summed_and_one_restart_loses_no_other_count():
    def page(first, second, hits):
        lines = [f'vllm:generation_tokens_total{{engine="{n}"}} {count}' for n, count in enumerate((first, second))]
        shares = ['vllm:kv_cache_usage_perc{engine="0"} 0.2', 'vllm:kv_cache_usage_perc{engine="1"} 0.6']
        return "\n".join([*lines, *shares, f'vllm:prefix_cache_hits_total{{engine="1"}} {hits}'])

    seen = history(page(100, 500, 1), page(110, 520, 2), page(130, 5, 8), page(140, 25, 9))
    assert seen.gained("output_tokens") == 40 + 20 + 25 and seen.gained("cached_tokens") == 1 + 9
    assert seen.resets == 1 and not seen.whole and seen.gauge("kv_use") == pytest.approx([0.4] * 4)
    assert seen.gained("preemptions") is None


def test_priorities_count_once_and_a_connectors_hits_count_too():
    def page(n):
        running = [
            f'sglang:num_running_reqs{{priority="{name}"}} {count}'
            for name, count in {"": 8, "0": 5, "None": 3}.items()
        ]
        counts = {"prefix_cache_queries": 1000, "prefix_cache_hits": 200}
        counts |= {"external_prefix_cache_queries": 800, "external_prefix_cache_hits": 600}
        return "\n".join([*running, *(f"vllm:{name}_total {n * count}" for name, count in counts.items())])

    seen = history(page(0), page(1))
    assert (seen.gauge("running")[0], seen.gained("cached_tokens"), seen.gained("cache_queries")) == (8, 800, 1000)


def test_counters_behind_a_balancer_are_left_out():
    assert history(*(f"vllm:generation_tokens_total {n}" for n in [9000, 10] * 4)).gained("output_tokens") is None


def test_the_simulator_counts_the_tokens_that_we_do():
    with simulating("--decode-ms 0.2") as url:
        summary = run(url, concurrency=2, requests=4, output_tokens=6).summary
    assert summary["server_metrics"]["output_tokens"] == summary["output_tokens"] == 24


def test_a_queue_is_drawn_and_explained(mock, show):
    def page(n):
        return f"vllm:num_requests_running {min(n, 1)}\nvllm:num_requests_waiting {max(0, n - 1)}"

    def after_some_readings(request):
        wait_until(lambda: len(server.posts) == 6)
        seen = len(server.gets)
        wait_until(lambda: len(server.gets) >= seen + 4)
        return stream()

    result = run(server := publishing(mock, page, after_some_readings), concurrency=6, requests=6)
    figures, found = result.summary["server_metrics"], findings(result.summary)
    assert (figures["running"]["max"], figures["waiting"]["max"]) == (1, 5)
    assert "server_queued" in found
    assert "Requests, by the server's count" in show(result).locator("figcaption").all_inner_texts()
    before = (result.folder / "summary.json").read_bytes()
    assert cli("report", result.folder).returncode == 0 and (result.folder / "summary.json").read_bytes() == before


def test_sglang_memory_and_cache_without_the_warmup(mock):
    def page(_):
        n = len(answered)
        series = {"num_running_reqs": 1, "token_usage": 0.97, "num_retracted_requests_total": 50 + n}
        series |= {"prompt_tokens_total": 16 * n, "cached_tokens_total": 4 * n, "spec_accept_length": 2.5}
        return "".join(f'sglang:{name}{{model_name="mock"}} {value}\n' for name, value in series.items())

    def after_the_first_reading(request):
        if request.number >= 20:
            wait_until(Path("out/server_metrics.jsonl").exists)
        answered.append(request)
        return stream()

    answered = []
    summary = run(publishing(mock, page, after_the_first_reading), rate=50, requests=3, warmup=20, out="out").summary
    figures = summary["server_metrics"]
    assert figures["preemptions"] == 3 and figures["cache_hit_rate"] == 0.25
    assert "preemptions" in findings(summary) and "other_client" not in findings(summary)
    assert summary["speculation"] == {"source": "gauges", "mean_accepted_length": 2.5}


@pytest.mark.parametrize(
    ("page", "kinds"),
    [
        (lambda n: f"vllm:generation_tokens_total {1000 + 4 * n}", set()),
        (lambda n: f"vllm:generation_tokens_total {1000 + 9 * n}", {"other_client"}),
        (lambda n: "llamacpp:requests_processing 3", {"other_client"}),
        (lambda n: f"vllm:generation_tokens_total {4 * n if n else 1000}", {"server_counters_reset"}),
        (lambda n: 500 if n else "vllm:num_requests_running 0", set()),
        (lambda n: 404, set()),
        (lambda n: "<html>", set()),
    ],
)
def test_findings(mock, page, kinds):
    summary = run(publishing(mock, page), requests=5).summary
    assert set(findings(summary)) & {"other_client", "server_counters_reset", "no_server_metrics"} == kinds
    assert summary["requests"]["ok"] == 5


def test_a_missing_route_is_asked_once_and_only_missed_if_wanted(mock):
    server = publishing(mock, lambda n: 404)
    assert "server_metrics" not in run(server, duration=0.6, rate=5).summary
    assert "no_server_metrics" not in findings(run(server, server_metrics=False).summary)
    assert [request.path for request in server.gets].count("/metrics") == 1
    assert "no_server_metrics" in findings(run(server, server_metrics=True).summary)


def test_other_places_and_several_servers(mock):
    def counting(**more):
        return publishing(mock, lambda n: f"vllm:generation_tokens_total {4 * n}", **more)

    prefixed, plain, aside = counting(path="/team/metrics"), counting(), counting()
    both = run([f"{prefixed.url}/team/v1", plain.url], requests=6).summary
    assert both["server_metrics"]["output_tokens"] == 24
    assert "server_metrics" in run(mock(), metrics_url=aside.url, api_key="sk-for-the-api-only").summary
    assert not any("authorization" in request.headers for request in aside.gets)


def test_a_study_waits_until_the_server_has_dropped_what_was_given_up_on(mock, timers):
    busy = iter([2, 1, 1])
    script = [timers.run_out, "hang"]
    server = publishing(mock, lambda n: f"vllm:num_requests_running {next(busy, 0) if draining else 0}", script)
    draining = False
    with Session(RunFolder("study"), quiet=True) as session:
        session.run(Spec.parse({"url": server.url, "requests": 1, "timeout": AN_HOUR}), "first")
        draining = True
        session.drain()
    assert next(busy, None) is None


def test_a_log_that_cannot_be_read_is_named():
    shutil.copytree(ROOT / "tests/fixtures/v1-complete", "run")
    Path("run/server_metrics.jsonl").mkdir()
    done = cli("report", "run")
    assert done.returncode == 2 and "Cannot read run/server_metrics.jsonl" in done.stderr


def test_the_first_format_is_read_even_if_cut_short():
    shutil.copytree(ROOT / "tests/fixtures/v1-complete", "run")
    Path("run/server_metrics.jsonl").write_bytes((ROOT / "tests/fixtures/v1-server_metrics.jsonl").read_bytes())
    figures = json.loads(cli("report", "run", "--json").stdout)["server_metrics"]
    assert (figures["readings"], figures["preemptions"]) == (2, 2)
