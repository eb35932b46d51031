"""Results of other tools. The files in fixtures/peers are trimmed from what they wrote against the simulator."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, cli, findings
from support.deciding import decided, stored_run

from infermeter import InfermeterError

PEERS = ROOT / "tests/fixtures/peers"


def theirs(name):
    return json.loads((PEERS / name).read_text())


def imported(*words):
    """The results, with their figures as plain numbers."""
    results = decided("import", *words)["results"]
    return [own | {"figures": {name: found["value"] for name, found in own["figures"].items()}} for own in results]


def vllm(name, *, ms=100.0, failing=0, detailed=True, flags=(), **changes):
    """An import of 200 requests, one at a time."""
    took = ms / 1e3 * np.random.default_rng(len(name)).lognormal(0, 0.05, 200)
    ok = np.arange(200) % 10 >= failing
    result = {
        "model_id": "m", "backend": "openai", "num_prompts": 200, "request_rate": "inf", "max_concurrency": 1,
        "duration": took.sum(), "completed": int(ok.sum()), "failed": int((~ok).sum()),
        "total_input_tokens": 50 * int(ok.sum()), "total_output_tokens": 11 * int(ok.sum()),
        "request_throughput": ok.sum() / took.sum(), "output_throughput": 11 * ok.sum() / took.sum(),
        "mean_ttft_ms": 500 * took[ok].mean(), "mean_tpot_ms": 50 * took[ok].mean(),
    }  # fmt: skip
    each = {
        "start_times": np.cumsum(took) - took, "ttfts": ok * took / 2, "latencies": ok * took,
        "input_lens": np.full(200, 50), "output_lens": 11 * ok, "errors": np.where(ok, "", "HTTP 500"),
    }  # fmt: skip
    result |= {key: own.tolist() for key, own in each.items() if detailed}
    Path(f"{name}.json").write_text(json.dumps(result | changes))
    decided("import", f"{name}.json", "--out", name, *flags)
    return name


@pytest.mark.parametrize(("name", "has_requests"), [("vllm-detailed.json", True), ("vllm-rust.json", False)])
def test_vllm_gives_its_own_figures_and_no_others(name, has_requests):
    file, [result] = theirs(name), imported(PEERS / name)
    expected = {"requests_per_s": file["request_throughput"], "output_tokens_per_s": file["output_throughput"]}
    for ours, word in {"ttft_ms": "ttft", "tpot_ms": "tpot", "chunk_gap_ms": "itl", "e2e_ms": "e2el"}.items():
        for way, prefix in {"mean": "mean", "p50": "median", "p90": "p90", "p99": "p99"}.items():
            expected |= {f"{ours}.{way}": file[key]} if (key := f"{prefix}_{word}_ms") in file else {}
    assert result["figures"] == expected and len(expected) > 10
    assert (result["tool"], result["load"]) == ("vllm bench serve", "2 requests at a time")
    assert result.get("has_requests", False) == has_requests


def test_appended_results_each_get_a_folder():
    closed, paced = imported(PEERS / "vllm-appended.json", "--out", "both", "--gpus", 4)
    assert (closed["concurrency"], paced["load"]) == (4, "20 requests/s (constant)")
    assert paced["figures"]["output_tokens_per_s_per_gpu"] == paced["figures"]["output_tokens_per_s"] / 4
    with pytest.raises(InfermeterError, match=r"holds 2 results\. Name one: both/01 \(4 requests"):
        decided("compare", "both", "both/02")
    assert decided("compare", "both/01", "both/02")["result"] == "not comparable"


def test_aiperfs_inter_token_latency_is_tpot_and_its_warm_up_counts_for_nothing():
    file, [result] = theirs("profile_export_aiperf.json"), imported(PEERS)
    names = {"ttft_ms": "time_to_first_token", "tpot_ms": "inter_token_latency", "e2e_ms": "request_latency"}
    for ours, name in (names | {"chunk_gap_ms": "inter_chunk_latency"}).items():
        assert [result["figures"][f"{ours}.{way}"] for way in ("mean", "p99")] == [file[name]["avg"], file[name]["p99"]]
    assert result["figures"]["output_tokens_per_s"] == file["output_token_throughput"]["avg"]
    assert (result["load"], result["requests"]["ok"], result["has_requests"]) == ("20 requests/s (Poisson)", 12, True)


def test_aiperfs_units_are_read_and_requests_of_another_run_are_not():
    file = theirs("profile_export_aiperf.json")
    shutil.copy(PEERS / "profile_export.jsonl", ".")
    file["request_latency"]["unit"] = "sec"
    Path("profile_export_aiperf.json").write_text(json.dumps(file | {"was_cancelled": True}))
    [result] = imported("profile_export_aiperf.json")
    assert result["figures"]["e2e_ms.mean"] == 1000 * file["request_latency"]["avg"]
    assert "has_requests" not in result and result["unreliable"] == "the run did not finish"


def test_guidellms_tpot_is_not_taken_and_its_seconds_become_milliseconds():
    benchmarks, results = theirs("guidellm-sweep.json")["benchmarks"], imported(PEERS / "guidellm-sweep.json")
    for benchmark, result in zip(benchmarks, results, strict=True):
        mean = {name: own["successful"]["mean"] for name, own in benchmark["metrics"].items() if "total" not in own}
        assert result["figures"]["tpot_ms.mean"] == mean["inter_token_latency_ms"] < mean["time_per_output_token_ms"]
        assert result["figures"]["e2e_ms.mean"] == 1000 * mean["request_latency"]
        assert result["figures"]["output_tokens_per_s"] == mean["output_tokens_per_second"] and result["has_requests"]
    assert [own["load"] for own in results[:2]] == ["one request at a time", "4 requests at a time"]


def test_a_zero_that_stands_for_unmeasured_is_no_figure():
    [unstreamed], [failed] = (imported(PEERS / f"{own}.json") for own in ("guidellm-unstreamed", "vllm-rust-failed"))
    assert {name.partition(".")[0] for name in unstreamed["figures"] if "_ms" in name} == {"e2e_ms"}
    assert unstreamed["load"] == "20 requests/s (Poisson)" and "has_requests" not in unstreamed  # It kept a sample.
    assert set(failed["figures"].values()) == {0} and not any("_ms" in name for name in failed["figures"])
    assert failed["requests"]["failed"] == 12 and failed["unreliable"] == "too many requests failed"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    Path("r.json").write_text(json.dumps(theirs("vllm-detailed.json"), indent=2).replace("\n", "\r\n"), encoding)
    assert decided("import", "r.json")["name"] == "base"


def test_nothing_that_may_be_secret_is_kept():
    file = theirs("profile_export_aiperf.json")
    file["input_config"]["endpoint"] |= {"urls": ["http://me:SECRET@host"], "api_key": "SECRET"}
    Path("r.json").write_text(json.dumps(file))
    decided("import", "r.json", "--out", "kept")
    assert not any(b"SECRET" in own.read_bytes() for own in Path("kept").iterdir())


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "holds no result"),
        (b"\x1f\x8b\x08\xff\xfe", "is not text"),
        ((PEERS / "vllm-rust.json").read_bytes()[:500], "is not whole JSON"),
        (b"[" * 100_000, "is not whole JSON"),
        (b'{"a": 1}', "is not a result of"),
        ((PEERS / "profile_export.jsonl").read_bytes(), "name the profile_export_aiperf.json beside it"),
        (json.dumps(theirs("vllm-rust.json") | {"completed": -1}).encode(), "cannot be read: .*completed"),
        (json.dumps(theirs("vllm-rust.json") | {"duration": float("nan")}).encode(), "cannot be read: .*duration"),
        ((PEERS / "profile_export_aiperf.json").read_bytes().replace(b'"ms"', b'"ticks"'), "'ticks'"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_by_its_cause_and_leaves_nothing(content, problem):
    Path("r.json").write_bytes(content)
    with pytest.raises(InfermeterError, match=problem):
        decided("import", PEERS / "vllm-rust.json", "r.json", "--out", "out")
    assert not Path("out").exists()


def test_with_requests_a_clear_difference_is_called_on_their_own_figures():
    found = decided("compare", vllm("quick"), vllm("slow", ms=200), "--fail-on-regression", "5%")
    assert (found["result"], found["gate"]["result"], found["exit"]) == ("worse", "fail", 1)
    [ttft] = [own for own in found["figures"] if own["figure"] == "ttft_ms.mean"]
    assert ttft["b"] == json.loads(Path("slow.json").read_text())["mean_ttft_ms"]
    assert ttft["change"]["low"] < 1 < ttft["change"]["high"] and found["a"]["tool"] == "vllm bench serve"
    same = decided("compare", "quick", vllm("as-quick"), "--fail-on-regression", "5%")
    assert (same["result"], same["exit"]) == ("not enough data", 0)


@pytest.mark.parametrize("ms", [50, 200])
def test_aggregates_give_no_interval_and_no_verdict(ms):
    sides = vllm("a"), vllm("bare", ms=ms, detailed=False)
    found = decided("compare", *sides, "--fail-on-regression", "5%")
    assert (found["result"], found["gate"]["result"], found["exit"]) == ("not enough data", "unproven", 1)
    assert {tuple(own["change"]) for own in found["figures"]} == {("value",)} and "only_aggregates" in findings(found)
    assert cli("compare", *sides).stdout.startswith("NOT ENOUGH DATA: Only aggregates came with bare")


def test_shedding_requests_does_not_win():
    found = decided("compare", vllm("a"), vllm("shedding", ms=50, failing=3))
    assert found["result"] == "worse" and "better" not in {own["result"] for own in found["figures"]}


def test_more_gpus_are_weighed():
    found = decided("compare", vllm("a", flags=["--gpus", 1]), vllm("eight", ms=50, flags=["--gpus", 8]))
    assert found["result"] == "mixed"


@pytest.mark.parametrize(
    "changes", [{"total_output_tokens": 200}, {"max_concurrency": 2}, {"ramp_up_strategy": "linear"}, {"backend": "x"}]
)
def test_other_work_is_not_comparable(changes):
    assert decided("compare", vllm("a"), vllm("other", ms=20, **changes))["result"] == "not comparable"


def test_another_tool_is_shown_beside_ours_and_not_judged():
    found = decided("compare", stored_run("ours"), vllm("theirs"), "--gate", "ttft:900%")
    assert (found["result"], found["gate"]["result"]) == ("not comparable", "unproven")
    summary = json.loads(Path("ours/summary.json").read_text())
    values = {own["figure"]: own["a"] for own in found["figures"]}
    assert values["ttft_ms.mean"] == summary["ttft_ms"]["mean"]
    assert values["output_tokens_per_s"] == summary["whole_run"]["output_tokens_per_s"]
    with pytest.raises(InfermeterError, match="another tool's result"):
        decided("leaderboard", "ours", "theirs")


def test_imported_replies_count_as_answered():
    figures = {own["figure"]: own for own in decided("compare", vllm("a"), vllm("other", failing=2))["figures"]}
    answered = figures["answered_share"]
    assert answered["result"] == "worse" and answered["difference"]["high"] - answered["difference"]["low"] > 0.03
