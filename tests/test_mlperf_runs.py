"""Performance runs, on our scheduler and on the real LoadGen, with compliance tests and submission folders."""

import hashlib
import json
import math
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import COMMAND, ROOT, cli, findings, wait_until
from support.mlperf import answering, mlperf, news, reply, showing, write_table
from support.mock_server import HANG
from support.responses import END, STREAM_HEAD, delta, stream, usage, whole

import infermeter
from infermeter.analysis import summary as analysis_summary
from infermeter.errors import InfermeterError
from infermeter.mlperf import check, compliance, job, judging, rates, server_rules, trace
from infermeter.mlperf.logs import Log
from infermeter.mlperf.rules import ROUNDS, Benchmark
from infermeter.mlperf.server_rules import ServerFacts, SpeculationFacts
from infermeter.model.finding import EVERYTHING, Doubt, Finding
from infermeter.studies.capacity.summary import Ends

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DRIVERS = pytest.mark.parametrize(
    "driver", [[], pytest.param(["--loadgen"], marks=pytest.mark.needs("loadgen"))], ids=["native", "loadgen"]
)


@pytest.fixture
def vllm(mock):
    def start(script=None, model=MODEL):
        return mock(script or answering([f"Summary of {n}." for n in range(50)]), models=[model], owner="vllm")

    return start


def run(server, *flags, benchmark="llama3.1-8b", rows=8, out="run"):
    data = write_table("cnn_eval.json", news(rows))
    status, summary = mlperf("run", benchmark, "--url", server.url, "--dataset", data, "--out", out, *flags)
    return status, summary["mlperf"] | {"findings": findings(summary)}


def sent(folder="run"):
    return infermeter.open_run(folder).requests().to_pylist()


@pytest.mark.parametrize(
    ("scenario", "flags"),
    [
        ("offline", "--rate 500 --duration 0.05s"),
        ("server", "--rate 300 --quick --subset 24 --round v6.0"),
        ("singlestream", "--rate 1000 --duration 0.01s"),
        ("offline", "--rate 1 --mode accuracy"),
        ("interactive", "--rate 300 --mode accuracy"),
    ],
)
@pytest.mark.needs("loadgen")
def test_our_scheduler_sends_what_the_real_loadgen_sends(vllm, scenario, flags):
    server, benchmark = vllm(), "llama3.1-8b-edge" if scenario == "singlestream" else "llama3.1-8b"
    common = ["--scenario", scenario, *flags.split()]
    _, ours = run(server, *common, benchmark=benchmark, rows=25, out="ours")
    _, theirs = run(server, *common, "--loadgen", benchmark=benchmark, rows=25, out="theirs")
    assert [row["sample"] for row in sent("ours")] == [row["sample"] for row in sent("theirs")]
    assert (ours["result"], ours.get("accuracy")) == (theirs["result"], theirs.get("accuracy"))
    assert not any("LoadGen" in why.replace("LoadGen's exact count", "") for why in theirs["reasons"])
    log = Log(Path("theirs/loadgen"))
    assert not log.errors and log.seeds == ROUNDS[ours["round"]]
    if scenario == "server":
        planned = trace.generate(trace.LoadGenSettings("Server", ROUNDS["v6.0"], 24, 300, 0, 24))
        assert [row["due_ns"] for row in sent("ours")] == planned.due_ns
        assert ours["scheduled_per_s"] == pytest.approx(theirs["scheduled_per_s"], rel=1e-5)
        assert theirs["tpot_ms"]["p50"] > 0


@DRIVERS
def test_a_run_that_meets_every_rule_is_valid(vllm, monkeypatch, driver):
    for module in (job, judging):
        monkeypatch.setattr(module, "MIN_DURATION_S", 0.02)
    server = vllm(lambda request: reply("One two three", pause=0.03))
    status, result = run(server, "--rate", 500, *driver)
    assert (status, result["result"], result["reasons"], result["queries"]) == (0, "VALID", [], 16)
    assert result["tokens_per_s"] == pytest.approx(48 / result["duration_s"], rel=1e-4)
    assert result["unverified"] and result["not_comparable"] == ["other data stood in for MLCommons' 13,368 samples"]
    body = server.posts[0].body
    assert server.posts[0].path == "/v1/completions" and body["prompt"][0] == 1
    assert [body[key] for key in ("max_tokens", "min_tokens", "temperature", "top_k")] == [128, 1, 0, 1]


@pytest.mark.parametrize(
    ("flags", "status", "why"),
    [
        ("--quick", 0, "A quick run uses too few samples to count"),
        ("--subset 4", 1, "Only 4 of the data's 8 samples were used (all are needed)"),
    ],
)
def test_part_of_a_run_is_not_valid_however_long_it_lasts(vllm, monkeypatch, flags, status, why):
    for module in (job, judging):
        monkeypatch.setattr(module, "MIN_DURATION_S", 0.001)
    got, result = run(vllm(), "--rate", 500, *flags.split())
    assert (got, result["valid"], result["reasons"]) == (status, False, [why])


def test_a_comparable_result_says_that_its_file_was_not_checked(vllm, monkeypatch):
    monkeypatch.setattr(Benchmark, "samples_in", lambda self, mode: 8)
    _, result = run(vllm(), "--rate", 500, "--mode", "accuracy")
    assert result["comparable"] and "mlperf_data_unchecked" in result["findings"]


def test_every_server_is_held_to_the_rules(mock):
    pages = ({"speculative_algorithm": None, "disable_radix_cache": True}, SGLANG | {"disable_radix_cache": False})
    script = answering(["One two"] * 8)
    plain, other = (mock(script, models=showing(MODEL, "sglang", {"/get_server_info": page})) for page in pages)
    status, result = run(plain, "--url", other.url, "--quick", "--rate", 500)
    assert status == 1 and "Speculative decoding was on" in result["reasons"][-1]
    assert "mlperf_prefix_cache" in result["findings"]


@DRIVERS
def test_one_failed_request_invalidates(vllm, driver):
    server = vllm(lambda request: [whole({"error": "no"}, 500)] if request.number == 3 else reply("One two"))
    status, result = run(server, "--quick", "--scenario", "server", "--rate", 200, *driver)
    assert (status, result["valid"], result["queries"]) == (1, False, 8 if driver else 7)
    assert "1 of 8 requests failed or were cut off (none may)" in result["reasons"]
    if driver:
        [checked] = mlperf("check", "run")[1]["runs"]
        assert "LoadGen logged errors" in " ".join(checked["reasons"])
        assert (checked["queries"], checked["tokens_per_s"]) == (result["queries"], result["tokens_per_s"])
        with pytest.raises(InfermeterError, match="cannot be submitted"):
            mlperf("package", "run")


@DRIVERS
def test_slow_tokens_miss_interactives_limit(vllm, driver):
    server = vllm(lambda request: reply("One two", pause=0.1))
    status, result = run(server, "--quick", "--scenario", "interactive", "--rate", 200, *driver)
    # LoadGen reads its own clock when it is told of a token, so if it is held up it sees the two come together.
    slow = result["tpot_ms"]["p99"] > 30
    missed = any(why.startswith("TPOT p99") and "limit 30 ms" in why for why in result["reasons"])
    assert (slow or driver) and missed == slow and status >= slow
    assert result["estimated_words_per_minute"]["p50"] == pytest.approx(48_000 / result["tpot_ms"]["p50"])


def test_a_limit_of_the_users_that_fails_leads_the_report(vllm):
    flags = ["--url", vllm(lambda request: reply("One two")).url, "--dataset", write_table("d.json", news(8))]
    done = cli("mlperf", "run", "llama3.1-8b", "--quick", "--max-memory", "1MB", *flags)
    assert done.returncode == 1 and done.stdout.split()[0] == "FAIL:"


def test_a_quick_run_says_what_it_is(vllm, shared):
    server = vllm(lambda request: reply("One two", prompt_tokens_details={"cached_tokens": 3}), model="<b>mine-7b")
    flags = ["--url", server.url, "--dataset", write_table("d.json", news(8)), "--api-key", "sk-secret-1234"]
    table = shared / "data/mlperf/results_v6.0.csv"
    done = cli("mlperf", "run", "llama3.1-8b", "--quick", "--published", table, "--out", "run", *flags)
    text = " ".join(done.stdout.split())
    assert done.returncode == 0 and "Expected duration" in done.stderr
    assert text.startswith("INVALID: Quick run of llama3.1-8b Offline")
    for words in (
        "(unverified, not comparable)",
        "<b>mine-7b stood in",
        "of 30 results are better",
        "no caching across queries",
    ):
        assert words in text
    assert (
        server.posts[-1]
        .body["messages"][0]["content"]
        .startswith("Summarize the following news article in 128 tokens.")
    )
    page, before = Path("run/report.html").read_text(), Path("run/summary.json").read_bytes()
    assert "<b>mine" not in page and "infermeter mlperf run llama3.1-8b --round v6.1" in page
    assert not any(b"sk-secret" in file.read_bytes() for file in Path("run").iterdir())
    assert cli("report", "run").returncode == 0 and Path("run/summary.json").read_bytes() == before


def test_without_a_rate_the_capacity_search_finds_one(simulator, monkeypatch):
    monkeypatch.setattr(rates, "_QUICK_SEARCH_S", 2)
    data = write_table("d.json", news(30))
    flags = ["--url", simulator, "--dataset", data, "--extra-body", '{"max_tokens": 4}', "--out", "run"]
    result = mlperf("run", "llama3.1-8b", "--quick", "--scenario", "server", *flags)[1]["mlperf"]
    probes = json.loads(Path("run/search/summary.json").read_text())["probes"]
    assert result["search"]["probes"] == len(probes) and result["queries"] == len(sent())
    assert "--extra-body changed max_tokens" in result["not_comparable"]
    passed = [probe["rate"] for probe in probes if "rate" in probe and probe["result"] != "fail"]
    passed = [rate for rate in passed if rate < result["search"].get("failing", math.inf)]
    assert result["target_per_s"] in passed or not passed


def test_a_full_run_leaves_room_below_the_rate_that_the_search_passed(vllm, monkeypatch):
    def search(spec, goal, **_):
        assert goal.least_duration_s == pytest.approx(0.01)
        Path(spec.out).mkdir()
        return SimpleNamespace(interrupted=False, summary=SimpleNamespace(capacity=Ends(1000), probes=[]))

    monkeypatch.setattr(rates, "find_capacity", search)
    monkeypatch.setattr(job, "_FEWEST_FOR_P99", 0)
    assert run(vllm(), "--scenario", "server", "--duration", "0.1s")[1]["target_per_s"] == 900
    assert "target 900/s (the search passed 1000/s)" in Path("run/report.html").read_text()


@pytest.mark.needs("loadgen")
def test_a_full_run_states_its_duration_and_an_interrupted_one_is_invalid(vllm):
    server = vllm(lambda request: reply("One two") if request.number < 2 else [HANG])
    flags = f"llama3.1-8b --scenario server --rate 50 --loadgen --out run --url {server.url} --dataset"
    command = [COMMAND, "mlperf", "run", *flags.split(), write_table("d.json", news(8))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(server.posts) > 4)
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=300)
    assert process.returncode == 130 and "Expected duration: 10 min 00 s" in said and "Traceback" not in said
    assert "The run was stopped before its end" in infermeter.open_run("run").summary["mlperf"]["reasons"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--scenario singlestream", "no SingleStream scenario"),
        ("--scenario sever", "Did you mean 'server'"),
        ("--mode test09", "Its compliance tests: TEST06"),
        ("--scenario server --concurrency 4", "only Offline"),
        ("--speculation steps=many", "whole number"),
        pytest.param("--mode accuracy --loadgen", "Give its --tokenizer", marks=pytest.mark.needs("loadgen")),
        ("--published cnn_eval.json", "MlperfModel"),
    ],
)
def test_bad_options_are_refused_before_any_load(mock, flags, message):
    server = mock()
    with pytest.raises(InfermeterError, match=message):
        run(server, *flags.split())
    assert not server.posts and not Path("run").exists()


def test_vllm_shows_its_cache_and_its_draft_length(shared):
    metrics = (shared / "captures/vllm/metrics-spec-ngram.response.http").read_text()
    assert server_rules.read_vllm(metrics) == ServerFacts(SpeculationFacts(used=True, steps=4), True)
    plain = (shared / "captures/vllm/metrics.response.http").read_text()
    assert server_rules.read_vllm(plain).speculation == SpeculationFacts(used=False)


SGLANG = {"speculative_algorithm": "EAGLE", "speculative_num_steps": 3, "speculative_eagle_topk": 1, "api_key": "hush"}
THREE_STEPS = "".join(f'vllm:spec_decode_num_accepted_tokens_per_pos_total{{position="{n}"}} 1\n' for n in range(3))


@pytest.mark.parametrize(
    ("owner", "shown", "flags", "failed", "unknown"),
    [
        ("sglang", SGLANG, "--scenario interactive", [], False),
        (
            "sglang",
            SGLANG | {"speculative_num_steps": 5},
            "--scenario interactive --speculation steps=3",
            ["speculation_steps"],
            False,
        ),
        ("sglang", SGLANG, "--scenario server", ["speculation"], False),
        ("vllm", THREE_STEPS.encode(), "--scenario interactive", [], True),
        (
            "vllm",
            THREE_STEPS.encode(),
            "--scenario interactive --speculation head=mtp,algorithm=eagle,top-k=2",
            ["speculation_top_k"],
            False,
        ),
        ("other", {}, "--scenario interactive --speculation none", [], False),
    ],
)
def test_the_speculation_rule(mock, owner, shown, flags, failed, unknown):
    server = mock(
        answering(["An answer"]),
        models=showing("DeepSeek-R1", owner, {"/metrics" if owner == "vllm" else "/get_server_info": shown}),
    )
    data = write_table("d.json", [{"text_input": "Why?", "tok_input": [0]}])
    _, summary = mlperf(
        "run", "deepseek-r1", "--url", server.url, "--dataset", data, "--quick", "--rate", 9, *flags.split()
    )
    checks = [check for check in summary["verdict"]["checks"] if check["rule"].startswith("spec")]
    assert [check["rule"] for check in checks if check["result"] == "fail"] == failed
    assert ("mlperf_speculation_unknown" in findings(summary)) == unknown
    assert summary["mlperf"]["speculation"]["used"]["source"] == ("declared" if owner == "other" else "server")
    assert "hush" not in Path(summary["folder"], "manifest.json").read_text()


@pytest.mark.parametrize(
    ("script", "broken"),
    [
        (lambda request: reply("One two", ids=[5, 6, 128009]), []),
        (
            lambda request: reply("One two", ids=[5, 128009, 128009]),
            ["100 of 100 replies ended in more than one end token"],
        ),
        (lambda request: reply("One two", counted=9), ["100 of 100 replies had another length than counted"]),
    ],
)
@pytest.mark.needs("loadgen")
def test_test06(vllm, script, broken):
    status, result = run(vllm(script), "--mode", "test06", "--scenario", "server", "--rate", 500)
    assert (status, result["reasons"]) == (int(bool(broken)), broken)
    assert "Found Audit Config" in Path("run/loadgen/mlperf_log_detail.txt").read_text()


@pytest.mark.needs("loadgen")
def test_test06_without_token_ids_holds_the_count_against_the_text(mock):
    flags = ["--mode", "test06", "--scenario", "server", "--rate", 500, "--tokenizer", SMALL]
    _, honest = run(mock(lambda request: stream(4)), *flags)
    _, inflated = run(mock(lambda request: stream(40, word="a")), *flags, out="inflated")
    assert honest["valid"] and "mlperf_retokenized" in honest["findings"]
    assert inflated["reasons"][0].startswith("The server counted 4,000 tokens")
    responses = [compliance.LoggedResponse(0, "0500000006000000", 2, "06000000")]
    assert compliance.test06(responses, (), True, None)[0].result == "fail"


@pytest.mark.parametrize(("tokens", "valid"), [(1151, True), (1150, False)])
@pytest.mark.needs("loadgen")
def test_test09(vllm, tokens, valid):
    server = vllm(lambda request: reply("A summary", ids=[7] * tokens), model="openai/gpt-oss-120b")
    _, result = run(server, "--mode", "test09", "--rate", 1, benchmark="gpt-oss-120b")
    assert result["valid"] == valid and sorted(row["sample"] for row in sent()) == list(range(8))


@pytest.mark.needs("loadgen")
def test_a_submission_folder(vllm):
    server = vllm()
    for mode in ("performance", "accuracy", "test06"):
        length = ["--duration", "0.01s"] * (mode == "performance")
        run(server, "--mode", mode, "--loadgen", "--rate", 100, *length, rows=50, out=f"runs/{mode}")
    Path("mine.json").write_text('{"cooling": "air", "retraining": "No"}')
    _, made = mlperf("package", "runs", "--submitter", "Acme", "--system", "box", "--describe", "mine.json")
    assert made["missing_runs"] == [f"llama3.1-8b Server {mode}" for mode in ("performance", "accuracy", "TEST06")]
    assert "host_networking" in made["empty_fields"] and not {"cooling", "retraining"} & set(made["empty_fields"])
    system = json.loads(Path("submission/closed/Acme/systems/box.json").read_text())
    assert len(system) == 35 and system["framework"] == "vllm" and system["host_memory_capacity"].endswith(" GB")
    offline = Path("submission/closed/Acme/results/box/llama3.1-8b/Offline")
    whole_log = Path("runs/accuracy/loadgen/mlperf_log_accuracy.json").read_bytes()
    assert f"hash={hashlib.sha256(whole_log).hexdigest()}" in (offline / "accuracy/accuracy.txt").read_text()
    assert (offline / "TEST06/accuracy/mlperf_log_accuracy.json").stat().st_size <= 10_240
    assert "First token check pass: Skipped" in (offline / "TEST06/verify_accuracy.txt").read_text()
    assert "*.Offline.target_qps = 100" in (offline / "user.conf").read_text()
    [checked] = mlperf("check", "submission")[1]["runs"]
    assert checked["accuracy"]["rouge1"] == 100 and "The data set had 50 samples (13,368 needed)" in checked["reasons"]
    assert not checked["notes"] and not any("TEST06" in why for why in checked["reasons"])
    for flags, message in [([], "not an empty folder"), (["--system", "../up"], "names a folder")]:
        with pytest.raises(InfermeterError, match=message):
            mlperf("package", "runs", *flags)


def test_a_stored_run_still_opens_and_is_judged_the_same():
    shutil.copytree(ROOT / "tests/fixtures/v1-mlperf", "run")
    stored = json.loads(Path("run/mlperf.json").read_text())
    assert json.loads(cli("report", "run", "--json").stdout)["mlperf"]["tokens_per_s"] == stored["tokens_per_s"]
    Path("run/mlperf.json").unlink()
    assert "was not judged" in cli("report", "run").stdout
    assert mlperf("score", "run")[1]["mlperf"]["reasons"] == stored["reasons"]


@pytest.mark.engine
@pytest.mark.parametrize("flags", ["--scenario server --rate 5", "--mode accuracy --loadgen"])
def test_on_a_real_engine(shared, flags):
    rows = [json.loads(line) for line in (shared / "data/cnn_dailymail/articles.jsonl").open()]
    data = write_table("short.json", [row | {"article": row["article"][:120]} for row in rows[:2]])
    words = f"--quick --engine {SMALL} --threads 1 --dataset {data} --extra-body '{{\"max_tokens\": 6}}' {flags}"
    _, summary = mlperf("run", "llama3.1-8b", *shlex.split(words))
    result = summary["mlperf"]
    assert summary["requests"]["ok"] == 2 and not summary.get("cached_tokens") and not result["comparable"]
    assert result["accuracy"]["gen_num"] == 2 if "accuracy" in flags else result["tokens_per_s"] > 0


@pytest.mark.parametrize(("owner", "results"), [("vllm", ["VALID", "VALID"]), ("other", ["VALID", "INVALID"])])
def test_a_run_on_prompts_that_an_earlier_one_left_in_the_cache_is_not_valid(mock, monkeypatch, owner, results):
    for module in (job, judging):
        monkeypatch.setattr(module, "MIN_DURATION_S", 0.001)
    seen = set()

    def script(request):
        key = str([request.body["prompt"], request.body.get("cache_salt")])
        counts = usage(500, 3, prompt_tokens_details={"cached_tokens": 490 * (key in seen)})
        seen.add(key)
        return [STREAM_HEAD, 0.01, *(delta(word) for word in ("One", " two")), delta(" three", "stop"), counts, END]

    server = mock(script, models=[MODEL], owner=owner)
    assert [run(server, "--rate", 1, out=name)[1]["result"] for name in "ab"] == results


@pytest.mark.parametrize(
    ("read", "finish", "result"), [(800, "stop", "VALID"), (800, "length", "INVALID"), (512, "stop", "INVALID")]
)
def test_a_server_that_cuts_prompts_or_replies_is_not_valid(vllm, monkeypatch, read, finish, result):
    for module in (job, judging):
        monkeypatch.setattr(module, "MIN_DURATION_S", 0.001)
    server = vllm([STREAM_HEAD, 0.01, delta("One"), delta(" two"), delta(" three", finish), usage(read, 3), END])
    data = write_table("cnn_eval.json", [row | {"tok_input": row["tok_input"] * 400} for row in news(8)])
    summary = mlperf("run", "llama3.1-8b", "--url", server.url, "--dataset", data, "--rate", 1)[1]
    assert summary["mlperf"]["result"] == result


@pytest.mark.needs("loadgen")
@pytest.mark.parametrize("flags", ["--loadgen", "--loadgen --quick", "--mode test06", "--mode test06 --quick"])
def test_check_says_of_a_run_what_the_run_said(vllm, monkeypatch, flags):
    for module in (job, judging, check):
        monkeypatch.setattr(module, "MIN_DURATION_S", 0.02)
    server = vllm(lambda request: reply("One two three", pause=0.03))
    _, ran = run(server, "--rate", 500, *flags.split(), benchmark="llama3.1-8b")
    [checked] = mlperf("check", "run")[1]["runs"]
    assert (checked["valid"], checked["reasons"]) == (ran["valid"], ran["reasons"])


def test_a_doubt_that_no_rule_names_still_leaves_no_valid_run(mock, monkeypatch):
    for module in (job, judging):
        monkeypatch.setattr(module, "MIN_DURATION_S", 0.001)
    doubt = Finding("planted", "warning", "", "", doubt=Doubt([EVERYTHING], "it was planted"))
    monkeypatch.setattr(analysis_summary, "find", lambda *given, real=analysis_summary.find: [*real(*given), doubt])
    server = mock([STREAM_HEAD, 0.01, delta("One"), delta(" two"), delta(" three", "stop"), usage(800, 3), END])
    data = write_table("cnn_eval.json", [row | {"tok_input": row["tok_input"] * 400} for row in news(8)])
    judged = mlperf("run", "llama3.1-8b", "--url", server.url, "--dataset", data, "--rate", 1)[1]["mlperf"]
    assert (judged["result"], judged["reasons"]) == (
        "INVALID",
        ["The figures cannot be relied on, since it was planted"],
    )
