import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins
from support.records import failed, record, summary_of, unanswered

from infermeter.analysis.statistics.percentiles import PERCENTILES, describe, describe_counted, rank, requests_needed


@pytest.fixture(scope="module")
def golden(shared):
    return json.loads((shared / "golden/early_stopping.json").read_text())


def verdict(records, slo):
    return summary_of(records, slo=[slo])["verdict"]


def test_percentiles_pick_an_item_and_never_interpolate():
    assert to_builtins(describe(np.arange(1.0, 101))) == {
        "mean": 50.5,
        "p50": 51,
        "p90": 91,
        "p95": 96,
        "p99": 100,
        "max": 100,
    }
    assert describe(np.array([])) is None


def test_exact_ranks_equal_loadgens_floating_point_ones():
    assert all(rank(n, p) == int(n * float(p)) for p in PERCENTILES.values() for n in range(1, 20_000))


@given(st.lists(st.integers(0, 20), min_size=1))
def test_counted_values_give_the_same_statistics(values):
    values = np.array(values, float)
    assert describe_counted(*np.unique(values, return_counts=True)) == pytest.approx(describe(values))


def test_requests_needed_match_loadgen(golden):
    for case in golden["min_queries"]:
        assert requests_needed(case["overlatency"], Fraction(str(case["percentile"]))) == case["min_total_queries"]


def test_verdicts_match_loadgen(golden):
    for case in golden["server_verdicts"]:
        slow = set(np.linspace(0, case["queries"] - 1, case["overlatency"]).astype(int).tolist())
        records = [record(n, due=1000 * n, ttft=900 if n in slow else 100) for n in range(case["queries"])]
        [check] = verdict(records, f"ttft.p{case['percentile'] * 100:g}<=500ms")["checks"]
        assert check["result"] == ("pass" if case["validity"] == "VALID" else "unproven")
        needed = requests_needed(case["overlatency"], Fraction(str(case["percentile"])))
        assert needed - case["queries"] == case["more_queries_needed"] and check["requests_needed"] >= needed


@pytest.mark.parametrize(
    ("name", "result"),
    [("server_valid", "pass"), ("server_invalid_early_stopping", "unproven"), ("server_invalid_tpot", "fail")],
)
def test_real_loadgen_runs_get_the_same_percentiles_and_verdict(shared, name, result):
    stored = json.loads((shared / "golden/loadgen_runs" / name / "queries.json").read_text())
    queries = [dict(zip(stored["columns"], row, strict=True)) for row in stored["rows"]]
    records = [
        record(n, due=q["scheduled_ns"] / 1e6, ttft=q["ttft_ns"] / 1e6, gaps=[(q["latency_ns"] - q["ttft_ns"]) / 1e6],
               output_tokens=q["n_tokens"])
        for n, q in enumerate(queries)
    ]  # fmt: skip
    summary = summary_of(records, slo=["ttft.p99<=200ms", "tpot.p99<=20ms"])
    assert summary["verdict"]["result"] == result
    for ours, theirs in (("e2e_ms", ""), ("ttft_from_due_ms", "first_token_")):
        for p in (50, 90, 99):
            key = f"result_{theirs}{p}.00_percentile_latency_ns"
            assert round(summary[ours][f"p{p}"] * 1e6) == stored["expected"][key]


def test_a_value_on_the_limit_is_within_it():
    assert verdict([record(n, ttft=500) for n in range(44)], "ttft.p90<=500ms")["result"] == "pass"


def test_the_verdict_counts_from_due():
    [check] = verdict([record(n, lag=450) for n in range(50)], "ttft.p90<=500ms")["checks"]
    assert (check["observed_ms"], check["result"]) == (550, "unproven") and "client" in check["doubt"]
    assert verdict([record(n, lag=100, ttft=450) for n in range(50)], "ttft.p90<=500ms")["result"] == "fail"


@pytest.mark.parametrize("metric", ["ttft", "tpot", "e2e"])
def test_a_failed_request_is_over_every_limit(metric):
    check, _ = verdict([*map(record, range(45)), *map(failed, range(45, 50))], f"{metric}.p90<=1s")["checks"]
    assert (check["result"], check["over_limit"], "observed_ms" in check) == ("fail", 5, False)


def test_a_cancelled_request_counts_only_once_it_has_outwaited_the_limit():
    records = [record(0), unanswered(1, "cancelled", after=10), unanswered(2, "cancelled", after=900)]
    check = verdict(records, "ttft.p90<=500ms")["checks"][0]
    assert (check["requests"], check["over_limit"]) == (2, 1)


def test_a_limit_that_nothing_measured_is_unproven():
    assert verdict([record(n, gaps=()) for n in range(500)], "tpot.p90<=1s")["result"] == "unproven"
