"""The rules, LoadGen's trace and the verdict, against real LoadGen runs and published results."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec import to_builtins
from support import cli

from infermeter.errors import InfermeterError
from infermeter.mlperf import benchmarks, check, figures, published, trace
from infermeter.mlperf.check import Filing
from infermeter.mlperf.logs import DETAIL, SUMMARY, Log
from infermeter.mlperf.rules import ROUNDS, Limits
from infermeter.mlperf.validity import Requirements, judge_accuracy, judge_performance, reasons
from infermeter.model.figures import Statistic
from infermeter.model.summary.mlperf import Performance

GOLDEN = ["offline", "server_valid", "server_invalid_early_stopping", "server_invalid_tpot", "single_stream"]
AMD = "closed/AMD/results/8xMI300X_2xEPYC_9575F/llama2-70b-99"


def check_folder(*given):
    return to_builtins(check.check_folder(*given))


def golden(shared, name):
    run = json.loads((shared / "golden/loadgen_runs" / name / "queries.json").read_text())
    given = run["settings"]
    rate = given.get("server_target_qps") or given.get("offline_expected_qps")
    settings = trace.LoadGenSettings(
        run["scenario"], ROUNDS["v6.1"], run["qsl_size"], rate or 1e9 / given["single_stream_expected_latency_ns"],
        given["min_duration_ms"] / 1000, given["min_query_count"],
    )  # fmt: skip
    return (
        settings,
        dict(zip(run["columns"], map(np.array, zip(*run["rows"], strict=True)), strict=True)),
        run["expected"],
    )


@pytest.mark.parametrize("name", GOLDEN)
def test_the_trace_is_loadgens(shared, name):
    settings, columns, _ = golden(shared, name)
    made = trace.generate(settings)
    assert made.samples == columns["sample_index"].tolist()
    assert made.due_ns == (columns["scheduled_ns"].tolist() if settings.scenario == "Server" else [])


def test_the_trace_at_full_size_is_that_of_published_runs(shared):
    assert trace.generate(trace.LoadGenSettings("Offline", ROUNDS["v6.1"], 13368, 1, 0, 13368)).samples[:5] == [
        6441,
        10121,
        8818,
        5723,
        5717,
    ]
    log = Log(shared / "data/mlperf" / AMD / "Server/performance/run_1")
    made = trace.generate(trace.LoadGenSettings("Server", ROUNDS["v5.1"], 24576, 83.5, 600, 100))
    assert len(made.samples) == log.queries == 73728
    assert f"{73727e9 / made.due_ns[-1]:.6g}" == str(log.number("result_scheduled_samples_per_sec"))


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_runs_recompute_exactly(shared, name):
    settings, columns, expected = golden(shared, name)
    scenario = settings.scenario
    ours = figures.measure(scenario, *(columns[key] for key in ("scheduled_ns", "latency_ns", "ttft_ns", "n_tokens")))
    theirs = Log(shared / "golden/loadgen_runs" / name).figures()
    assert {m: each.statistics for m, each in ours.latencies.items()} == {
        m: each.statistics for m, each in theirs.latencies.items()
    }
    assert ours.latencies["e2e"].statistics["p99"] == expected["result_99.00_percentile_latency_ns"]
    for rate in ("tokens_per_s", "samples_per_s", "scheduled_per_s", "duration_s"):
        assert (getattr(ours, rate) or 0) == pytest.approx(getattr(theirs, rate) or 0, rel=1e-5)

    limits = Limits(200, 20) if scenario == "Server" else Limits()
    checks = judge_performance(ours, Requirements(scenario, limits, settings.min_duration_s, settings.required_queries))
    unmet = {check.rule for check in checks if check.result != "pass"}
    assert ("INVALID" if unmet else "VALID") == expected["result_validity"]
    assert expected["early_stopping_met"] == (not any("early" in rule for rule in unmet))
    assert expected.get("result_perf_constraints_met", True) == (not unmet & {"ttft", "tpot"})
    if scenario == "SingleStream":
        assert ours.latencies["ttft"].early_stopping_estimate() == expected["early_stopping_latency_ss"]
    [checked] = check_folder(shared / "golden/loadgen_runs" / name, Filing())
    assert checked["valid"] == (not unmet) and "own settings" in checked["notes"][0]


def test_single_stream_estimates_are_loadgens(shared):
    for case in json.loads((shared / "golden/early_stopping.json").read_text())["single_stream_estimates"]:
        assert figures.Latencies.of(np.array(case["latencies_ns"])).early_stopping_estimate() == case["estimate_ns"]


def test_percentiles_bound_the_number_of_slow_queries():
    values = np.random.RandomState(1).randint(1, 10_000, 2345)
    exact = figures.Latencies.of(values)
    for limit in (0, 5000, 9800, 9950, 9995, 10_000):
        fewest, most = figures.Latencies(len(values), exact.statistics).over(limit)
        assert fewest <= exact.over(limit)[0] == (values > limit).sum() <= most


def test_check_reproduces_the_published_results(shared):
    table = shared / "data/mlperf/results_v6.0.csv"
    done = cli("mlperf", "check", shared / "data/mlperf", "--json", "--published", table)
    runs = json.loads(done.stdout)["runs"]
    assert done.returncode == 0
    assert [(run["benchmark"], run["scenario"], run["valid"], run["reasons"], run["tokens_per_s"]) for run in runs] == [
        ("llama2-70b-99", "Interactive", True, [], 8840.42),
        ("llama2-70b-99", "Offline", True, [], 27803.9),
        ("llama2-70b-99", "Server", True, [], 24593.77),
        ("llama3.1-405b", "Interactive", True, [], 9897.52),
        ("llama3.1-8b-edge", "SingleStream", True, [], 31.3015),
    ]
    assert (runs[0]["system"], runs[0]["round"]) == ("8xMI300X_2xEPYC_9575F", "v5.1")
    assert runs[4]["e2e_ms"]["p90"] == 4145.546277
    assert runs[1]["published"]["above"]["result"] > 27803.9 > runs[1]["published"]["below"]["result"]
    text = cli("mlperf", "check", shared / "data/mlperf").stdout
    assert "24,594 tokens/s" in text and "5 of 5 runs are VALID. Unverified" in text


def alter(folder, key, value):
    path = next(folder.rglob(DETAIL))
    text, count = re.subn(rf'("key": "{key}", "value": )[^,]+', rf"\g<1>{value}", path.read_text())
    assert count
    path.write_text(text)


@pytest.fixture
def copy(shared):
    return Path(shutil.copytree(shared / "data/mlperf" / AMD, "system/llama2-70b-99"))


@pytest.mark.parametrize(
    ("scenario", "key", "value", "why"),
    [
        ("Server", "result_first_token_99.00_percentile_latency_ns", 2_000_000_000, "TTFT p99 was 2,000 ms"),
        ("Interactive", "result_time_per_output_token_99.00_percentile_ns", 41_000_000, "TPOT p99 was 41.0 ms"),
        ("Server", "result_first_token_99.00_percentile_latency_ns", 1000, "ascending"),
        ("Server", "effective_min_duration_ms", 60_000, "set to 60 s"),
        ("Server", "generated_query_duration", 10**11, "duration was 100.0 s"),
        ("Server", "result_query_count", 400, "needs at least"),
        ("Server", "result_completed_tokens_per_second", 30000, "other figures imply 24,593"),
        ("Server", "effective_schedule_rng_seed", 1, "seeds"),
        ("Server", "num_errors", 2, "logged errors (2)"),
        ("Server", "early_stopping_met", "false", "does not show"),
        ("Server", "requested_server_ttft_latency", 9 * 10**9, "does not show"),
        ("Server", "requested_use_token_latencies", "false", "TTFT was not measured"),
        ("Server", "result_query_count", '"many"', "no figure"),
        ("Offline", "result_tokens_per_second", 37803.9, "The summary gives"),
        ("Offline", "result_max_latency_ns", 5 * 10**11, "duration was 500.0 s"),
        ("Offline", "effective_performance_sample_count", 1000, "had 1,000 samples"),
        ("Offline", "generated_samples_per_query", 245761, "whole passes"),
        ("Offline", "effective_sample_concatenate_permutation", "false", "equally often"),
        ("Offline", "effective_test_mode", '"AccuracyOnly"', "mode was AccuracyOnly"),
        ("Server", "result_time_per_output_token_99.00_percentile_ns", 0, "ascending"),
        ("Server", "result_time_per_output_token_50.00_percentile_ns", 10**8, "'50.00 percentile time to output"),
        ("Server", "early_stopping_ttft_result", '" * Run unsuccessful."', "does not show"),
    ],
)
def test_check_rejects_altered_figures(copy, scenario, key, value, why):
    alter(copy / scenario, key, value)
    runs = {run["scenario"]: run for run in check_folder(copy, Filing())}
    assert why in " ".join(runs[scenario]["reasons"])
    assert [name for name, run in runs.items() if not run["valid"]] == [scenario]


JETSON = "open/NVIDIA/results/Jetson-Thor_TRT/llama3.1-8b-edge/SingleStream"


@pytest.mark.parametrize(
    ("source", "key", "value", "why"),
    [
        (f"{AMD}/Offline", "result_tokens_per_second", 0, "gives 0 tokens/s"),
        (f"{AMD}/Offline", "result_tokens_per_second", 278039, "3,017.1 tokens a reply, and at most 1,024"),
        (f"{AMD}/Offline", "result_mean_latency_ns", 1, "cannot all be true"),
        (f"{AMD}/Server", "result_completed_samples_per_sec", 0, "other figures imply 0"),
        (JETSON, "result_completed_tokens_per_second", 30, "other figures imply 31.30"),
        (JETSON, "result_qps_with_loadgen_overhead", 0.3, "other figures imply 38.39"),
    ],
)
def test_check_rejects_a_detail_log_that_contradicts_itself(shared, source, key, value, why):
    Path("logs").mkdir()
    shutil.copyfile(shared / "data/mlperf" / source / "performance/run_1" / DETAIL, Path("logs", DETAIL))
    assert check_folder(Path("logs"), Filing())[0]["valid"]
    alter(Path("logs"), key, value)
    assert why in " ".join(check_folder(Path("logs"), Filing())[0]["reasons"])


def test_check_passes_over_no_run_and_no_error(copy):
    next((copy / "Interactive").rglob(DETAIL)).unlink()
    summary = next((copy / "Server").rglob(SUMMARY))
    summary.write_text(summary.read_text().replace("No errors encountered during test.", "3 ERRORS encountered."))
    alter(copy / "Offline", "result_tokens_per_second", 55607.8)
    next((copy / "Offline").rglob(SUMMARY)).unlink()
    lost, doubled, erring = check_folder(copy, Filing())
    assert f"Cannot read {DETAIL}" in lost["reasons"][0] and erring["reasons"] == ["LoadGen logged errors (3)"]
    assert "603.4 tokens a reply, while the accuracy run must have 265.0 to 323.9" in doubled["notes"][0]
    [misfiled] = check_folder(copy / "Offline", Filing.given("mixtral-8x7b", None, None))
    assert "The data set had 24,576 samples (15,000 needed)" in misfiled["reasons"]


def test_check_ignores_the_printed_verdict_and_the_logs_own_limits(copy):
    alter(copy / "Offline", "result_validity", '"INVALID"')
    shutil.rmtree(copy / "Interactive")
    (copy / "Server").rename(copy / "Interactive")
    done = cli("mlperf", "check", copy, "--json")
    interactive, offline = json.loads(done.stdout)["runs"]
    assert done.returncode == 1 and offline["valid"]
    assert "TTFT p99 was 1,915 ms (limit 450 ms)" in interactive["reasons"]


def test_check_judges_accuracy_compliance_and_damage(copy):
    scores = copy / "Offline/accuracy/accuracy.txt"
    scores.write_text(scores.read_text().replace("44.4465", "43.9").replace("301.1", "324"))
    (copy / "Server/TEST06").mkdir()
    (copy / "Server/TEST06/verify_accuracy.txt").write_text("First token check pass: True\nEOS check pass: False\n")
    log = copy / "Interactive/performance/run_1" / DETAIL
    log.write_bytes(log.read_bytes()[:-9000])
    cut, offline, server = (run["reasons"] for run in check_folder(copy, Filing()))
    assert "damaged" in cut[0] and server == ["The compliance test TEST06 failed"]
    assert [why.split()[1] for why in offline] == ["rouge1", "tokens_per_sample"]


def test_check_knows_loose_logs_by_their_size_and_limits(copy):
    Path("logs").mkdir()
    shutil.copy(copy / "Interactive/performance/run_1" / DETAIL, "logs")
    [run] = check_folder(Path("logs"), Filing())
    assert (run["benchmark"], run["scenario"], run["valid"]) == ("llama2-70b", "Interactive", True)
    assert "not those of round v6.0" in check_folder(Path("logs"), Filing.given(None, None, "6.0"))[0]["reasons"][0]
    Path("logs", DETAIL).unlink()
    with pytest.raises(InfermeterError, match="holds no"):
        check_folder(Path("logs"), Filing())


def test_every_published_closed_result_passes_our_gates(shared):
    judged = 0
    for row in csv.DictReader((shared / "data/mlperf/results_v6.0.csv").open()):
        if row["Division"] == "closed" and benchmarks.parse_name(row["MlperfModel"]):
            benchmark = benchmarks.find(row["MlperfModel"], "v6.0")
            names = {name.lower(): name for name in (*benchmark.reference, "gen_len", "tokens_per_sample")}
            found = re.findall(r"(\w+?)(?:_accuracy)?: ([\d.]+)", row["Accuracy"])
            scores = {names[name.lower()]: float(value) for name, value in found}
            assert reasons(judge_accuracy(benchmark, benchmark.tiers[0], scores)) == [], row["Location"]
            judged += 1
    assert judged == 372


def test_gates_are_inclusive_and_have_two_tiers():
    benchmark = benchmarks.find("llama2-70b", "v6.0")
    edge = {"rouge1": 43.986888, "rouge2": 21.814848, "rougeL": 28.330038, "tokens_per_sample": 323.895}
    assert benchmark.thresholds("99.9") == {"rouge1": 44.3867688, "rouge2": 22.0131648, "rougeL": 28.5875838}
    assert not reasons(judge_accuracy(benchmark, "99", edge))
    assert len(reasons(judge_accuracy(benchmark, "99.9", edge | {"tokens_per_sample": 265}))) == 4


def test_a_result_is_placed_among_published_ones(shared):
    table = str(shared / "data/mlperf/results_v6.0.csv")
    entries = published.read(table, "llama3.1-8b", "Offline")
    assert len(entries) == 30
    placed = published.rank(entries, "Offline", Performance(tokens_per_s=entries[2].result + 5))
    assert (placed.better, placed.below.result) == (2, entries[2].result)
    [edge] = published.read(table, "llama3.1-8b-edge", "SingleStream")
    assert published.rank([edge], "SingleStream", Performance(e2e_ms=Statistic(*[edge.result * 2] * 6))).better == 1


def test_list_and_show():
    listed = {each["name"]: each for each in json.loads(cli("mlperf", "list", "--json").stdout)["benchmarks"]}
    assert len(listed) == 9 and listed["llama3.1-405b"]["round"] == "v6.0"
    assert listed["deepseek-r1"]["scenarios"]["Interactive"] == {"ttft_p99_ms": 1500, "tpot_p99_ms": 15}
    assert listed["gpt-oss-120b"]["gates"] == {"99": {"exact_match": 82.2987}}
    assert "gpt-j" not in cli("mlperf", "list", "--round", "v6.1").stdout
    assert "only in round" in cli("mlperf", "show", "edge-agentic", "--round", "v5.0").stderr
    assert "beam search" in cli("mlperf", "show", "gpt-j").stdout
    assert "Interactive" not in benchmarks.find("deepseek-r1", "v5.1").scenarios
    for name, round, message in [
        ("llama3-8b", None, "mean 'llama3.1-8b'"),
        ("gpt-j", "v6.0", "only in v5.0"),
        ("gpt-j", "7", "Unknown round"),
    ]:
        with pytest.raises(InfermeterError, match=message):
            benchmarks.find(name, round)
