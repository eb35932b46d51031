"""Every command reads one registry of metrics, so they agree, and a new metric is one declaration."""

import contextlib
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import msgspec
import pytest
from support import ROOT, cli, findings, run, write_jsonl
from support.answering import says
from support.planted import TOKENS, reply
from support.responses import stream, whole

import infermeter
from infermeter import InfermeterError
from infermeter.analysis.columns import Columns, slim
from infermeter.cli import commands
from infermeter.cli.common import given
from infermeter.cost.figures import bills
from infermeter.cost.task_bill import explain
from infermeter.decisions.watch.probing import signature
from infermeter.model import metrics
from infermeter.model.metric import OneRequest, Total
from infermeter.model.prices import Rates, Tariff
from infermeter.model.records import RequestRecord, pack
from infermeter.model.summary import Summary
from infermeter.model.summary.mlperf import Judged
from infermeter.model.summary.server import Speculation
from infermeter.model.summary.spending import Cost, Energy
from infermeter.model.summary.tasks import Quality, Transcription
from infermeter.render.setup import written_flags
from infermeter.spec import Role, Spec, options, with_role
from infermeter.store import tables

DECLARATION = """
declare(PerRequest("decode_ms", "Decode", "ms", "from the first token to the last",
    lambda r: (r.last_token_ns - r.first_token_ns) / 1e6))
"""
QUESTIONS = [{"question": f"Is it {n}?", "answer": "yes", "category": "ab"[n % 2]} for n in range(8)]


def test_a_new_metric_is_one_declaration(mock):
    package = shutil.copytree(Path(infermeter.__file__).parent, Path("patched/infermeter"))
    with (package / "model/metrics.py").open("a") as registry:
        registry.write(DECLARATION)

    def patched(*words):
        environment = os.environ | {"PYTHONPATH": str(package.parent.resolve())}
        return subprocess.run([sys.executable, "-m", "infermeter", *words], env=environment, capture_output=True).stdout

    url = mock(reply).url
    for name, limit, result in (("a", "60s", "pass"), ("b", "0.000001ms", "fail")):
        flags = [
            "--url",
            url,
            "--requests",
            "30",
            "--input-tokens",
            "16",
            "--output-tokens",
            str(TOKENS),
            "--slo",
            f"decode.p50<={limit}",
            "--out",
            name,
        ]
        summary = json.loads(patched("run", *flags, "--json"))
        assert (summary["verdict"]["result"], summary["verdict"]["checks"][0]["metric"]) == (result, "decode")
    rows = [json.loads(line) for line in patched("export", "b", "--format", "jsonl").splitlines()]
    decode = [(row["last_token_ns"] - row["first_token_ns"]) / 1e6 for row in rows]
    assert [row["decode_ms"] for row in rows] == pytest.approx(decode)
    assert summary["decode_ms"]["mean"] == pytest.approx(sum(decode) / 30)
    compared = json.loads(patched("compare", "a", "b", "--json"))["figures"]
    assert [own["b"] for own in compared if own["figure"] == "decode_ms.mean"] == [pytest.approx(sum(decode) / 30)]
    Path("card.yaml").write_text("targets: {decode.mean: 60s}\nweights: {decode.p50: 1}")
    [system] = json.loads(patched("scorecard", "card.yaml", "b", "--json"))["systems"]
    assert [task["targets"] for task in system["tasks"].values()] == [{"decode_ms.mean": "met"}]


def test_every_rate_of_a_run_is_over_the_same_time(mock):
    data = write_jsonl("q.jsonl", QUESTIONS)
    summary = run(mock(says("yes")), dataset=data, grader="exact", rate=20, arrivals="constant").summary
    assert summary["quality"]["passed_per_s"] == pytest.approx(summary["requests_per_s"])
    assert sum(group["output_tokens_per_s"] for group in summary["groups"]) == pytest.approx(
        summary["output_tokens_per_s"]
    )


def test_the_timing_loop_has_the_reports_tpot_with_hidden_reasoning():
    """1,000 tokens of thought were not sent, and 11 of the answer came over 100 ms."""
    record = RequestRecord(
        request_id="r", episode=0, sample=0, status="ok", due_ns=0, sent_ns=0, first_token_ns=10**9,
        first_answer_ns=10**9, last_token_ns=11 * 10**8, chunk_us=pack(range(11)), output_tokens=1011,
        reasoning_tokens=1000,
    )  # fmt: skip
    assert OneRequest(record).value(metrics.TPOT.formula) == OneRequest(record).value(metrics.TPOT.judged) == 10


def test_a_sweeps_accuracy_stays_a_share(mock):
    server = mock(lambda request: says("no" if request.number == 1 else "yes"))
    flags = ["--dataset", write_jsonl("q.jsonl", QUESTIONS), "--grader", "exact", "--concurrency", "1,2", "--runs", 2]
    for point in json.loads(cli("sweep", "--url", server.url, *flags, "--json").stdout)["points"]:
        accuracy = point["figures"]["quality.accuracy"]
        assert 0 <= accuracy["low"] <= accuracy["value"] <= accuracy["high"] <= 1


@pytest.mark.parametrize("change", [{"stream": False}, {"temperature": 0}])
def test_a_watch_keeps_unlike_probes_apart(change):
    assert signature(Spec.parse({"url": "h:1"})) != signature(Spec.parse({"url": "h:1"} | change))


def test_a_gate_on_memory_does_not_make_runs_unlike():
    for name in "ab":
        manifest = shutil.copytree(ROOT / "tests/fixtures/v1-kinds/graded", Path(name)) / "manifest.json"
    stored = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(stored | {"run_id": "b", "spec": stored["spec"] | {"max_memory": "8GB"}}))
    assert "not_comparable" not in findings(json.loads(cli("compare", "a", "b", "--json").stdout))


def test_answers_and_votes_are_read_in_the_given_encoding():
    data = Path("q.csv")
    data.write_text("question,answer\nЩИ?,ЖИЛ\n", "koi8-r")
    Path("said.csv").write_text("sample,text\n0,ЖИЛ\n", "koi8-r")
    flags = ["--dataset", data, "--grader", "exact", "--encoding", "koi8-r", "--json"]
    assert json.loads(cli("score", "--outputs", "said.csv", *flags).stdout)["quality"]["passed"] == 1
    Path("votes.csv").write_text("model_a,model_b,winner\n" + "Кот,Пёс,model_a\n" * 3 + "Кот,Пёс,model_b\n", "koi8-r")
    assert "Пёс" in cli("arena", "rank", "votes.csv", "--encoding", "koi8-r").stdout


# A value for each option that is not a switch or a whole number, and some that are hard to write.
VALUES = {
    "url": ["h:1", ["h:1", "https://i/v1"]], "engine": ["m"], "model": ["-a 'b'"], "api": ["completions"],
    "api_key": [None], "header": [{"X-A": "REDACTED"}], "extra_body": [{"a": [1.5, None, "é\n"]}],
    "serve": ["A='b c' x --port {port} '' '{\"d\": 1}'", ["x", "-p={port}", "it's"]], "wait": ["1m"],
    "trace_unit": ["ms"],
    "stages": ["2/s:1m,0.1-20/s:0.5s", "1-8:9s"], "cancel": ["0.1%:1s-2s"], "client_cert": ["c"], "client_key": ["k"],
    "reasoning_effort": ["low"], "proxy": ["http://p:1"], "ca_cert": ["c a.pem"], "context": [4096], "draft": ["ngram"],
    "mmproj": ["p.gguf"], "dataset": ["a,b.csv"], "prompt_column": ["1"], "template": ["{a},\n$b"],
    "encoding": ["cp1252"], "history": ["own"], "think_time": ["1s-2.5s", "0.1s"], "trace": ["t.csv"],
    "trace_speed": [1 / 3], "trace_window": ["1m-2m", "5s-"], "input_tokens": [7, "5-9"], "prefix_share": [1 / 3],
    "mix": [[{"weight": 1 / 3, "input_tokens": 5}, {"weight": 2, "dataset": "d.csv"}]], "output_tokens": [7, "5-9"],
    "temperature": [0, 1e-7], "tokenizer": ["t.json"], "task": ["gsm8k", "needle", "support-agent", "device-assistant"],
    "grader": ["exact", "rubric"], "answer_column": ["a"], "repeats": [9], "pass_at": [[1, 3]], "shots_from": ["s.csv"],
    "pass_mark": [0.3], "min_score": ["80%", ["accuracy=0.5", "0.1"]], "reference": ["r"], "rubric": ["Be, brief"],
    "judge_url": ["j:1"], "judge_model": ["j"], "judge_price": ["input=1,output=2"], "judge_api_key": [None],
    "stress": ["distractors"], "lengths": ["1k,2k"], "depths": ["0,50"], "max_memory": ["1.5GB"],
    "difficulty": ["hard"], "tool_protocol": ["native"], "episode_timeout": ["1m"], "tool_latency": ["1s-2s"],
    "tool_failures": ["10%", 0], "rate": [1 / 3, 1e5], "arrivals": ["gamma"], "burstiness": [0.1 + 0.2],
    "duration": ["1ms", "2h"], "drain": [0, "1s"], "timeout": [1 / 3], "ray": ["auto"], "clock": ["read"],
    "meter_interval": ["0.5s"], "meter_idle": [0], "meter": [["nvml", "rapl"]], "max_cost": [0.01],
    "slo": ["ttft.p99.9<=0.3s,usd<=5", "output_tokens_per_s_per_user.p10>=20"], "price_table": ["p.json"],
    "price": ["input=0.15,output=0.6", "hour=2"], "price_model": ["m"], "metrics_url": ["http://m:1/metrics"],
    "agent": ["python -m 'a b' | tee $X", "/a.py:f"], "check": ["test -f 'a b'"], "replay": ["r"],
    "out": [None], "salt": [None], "name": ["-a 'b'"], "tag": [{"a": "b=c, d", "e": 1.5}],
}  # fmt: skip
STARTS = [{}, {"dataset": "d"}, {"trace": "t"}, {"dataset": "d", "grader": "rubric", "judge_url": "j:1"}]
STARTS += [{"task": task} for task in VALUES["task"]]
STARTS += [{"api": "embeddings"}, {"dataset": "d", "agent": "a"}]


def test_the_command_that_repeats_a_run_parses_back_to_its_spec():
    chance, table, tried = random.Random(0), options(), set()

    def meaning(spec):
        """Where a switch has no --no- form, off is the same as not given."""
        stored = spec.stored()
        return {name: own for name, own in stored.items() if own is not False or table[name].negatable}

    for count in range(600):
        if count >= 120 and tried == table.keys():
            break
        chosen = chance.choice([{"url": "h:1"}, {"engine": "m"}]) | chance.choice(STARTS)
        for name in chance.sample(sorted(table), 40):
            value = chance.choice([True, False] if table[name].metavar is None else VALUES.get(name, [8, 9]))
            with contextlib.suppress(InfermeterError):
                Spec.parse(chosen | {name: value})
                chosen[name] = value
        spec = Spec.parse(chosen)
        words = shlex.split(shlex.join(written_flags(json.loads(json.dumps(spec.stored())))))
        flags = commands.get_command(None, "run").make_context("run", words).params
        again = Spec.parse(given({name: flags[name] for name in table}))
        assert meaning(again) == meaning(spec), words
        tried |= chosen.keys()
    assert tried == table.keys()


def card_on(folder, targets):
    Path("card.yaml").write_text(json.dumps({"targets": targets}))
    card = json.loads(cli("scorecard", "card.yaml", folder, "--json").stdout)
    [system] = card["systems"]
    return card, system, *system["tasks"].values()


@pytest.mark.parametrize("limit", ["ttft.p90<=60s", "output_tokens_per_s_per_user.p10>=0.001"])
def test_a_card_and_a_limit_agree_where_requests_failed(mock, limit):
    paced = [*stream()[:3], partial(time.sleep, 0.05), *stream()[3:]]
    server = mock(lambda request: [whole({"error": "no"}, 500)] if request.number % 4 == 0 else paced)
    done = run(server, dataset=write_jsonl("q.jsonl", QUESTIONS * 3), grader="contains", slo=limit)
    name, value = re.split("[<>]=", limit)
    _, _, task = card_on(done.folder, {name: value, "success_rate": "0%"})
    assert done.summary["verdict"]["result"] == "fail" and "missed" in task["targets"].values()


def test_a_card_heeds_a_stored_doubt_and_names_it():
    path = shutil.copytree(ROOT / "tests/fixtures/v1-kinds/graded", Path("run")) / "summary.json"
    resumed = {"kind": "resumed", "severity": "warning", "message": "", "next_step": "", "evidence": {}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"findings": [resumed], "whole_run": {}}))
    _, system, task = card_on("run", {"ttft.p50": "60s"})
    assert task["targets"] == {"ttft_ms.p50": "unproven"} and "resumed run" in system["reasons"][0]


def test_tasks_that_all_failed_have_no_cost_each(mock):
    summary = run(mock([whole({"error": "no"}, 500)]), price="input=1,output=1", slo="usd_per_task<=1").summary
    assert [check["result"] for check in summary["verdict"]["checks"]] == ["unproven", "fail"]


def test_a_tasks_bill_is_split_at_the_prices_of_the_model_that_answered():
    tariff = Tariff((Rates(input=1, output=1),), by_model={"dear": Tariff((Rates(input=1, output=10),))})
    record = RequestRecord(
        request_id="r", episode=0, sample=0, status="ok", due_ns=0, sent_ns=0, ended_ns=1, input_tokens=100,
        output_tokens=100, token_source="usage", model="dear",
    )  # fmt: skip
    table = tables.from_records([record])
    parts = explain(Columns(slim(table)), table, tariff, bills(tariff, table).usd, None).usd
    assert (parts.new_input, parts.answer) == pytest.approx((100e-6, 1000e-6))


def test_a_tasks_bill_has_no_more_cached_tokens_than_input():
    record = RequestRecord(
        request_id="r", episode=0, sample=0, status="ok", due_ns=0, sent_ns=0, ended_ns=1, input_tokens=100,
        cached_tokens=128, output_tokens=10, token_source="usage",
    )  # fmt: skip
    table = tables.from_records([record])
    parts = explain(Columns(slim(table)), table, None, None, None).tokens
    assert (parts.new_input, parts.cached_input) == (0, 100)


def test_a_run_opens_with_options_that_are_gone_or_redacted():
    path = shutil.copytree(ROOT / "tests/fixtures/v1-kinds/graded", Path("run")) / "manifest.json"
    stored = json.loads(path.read_text())
    odd = {"no_longer": 1, "meter": ["uninstalled:x"], "template": "REDACTED", "header": {"X-Key": "REDACTED"}}
    path.write_text(json.dumps(stored | {"spec": stored["spec"] | odd}))
    assert json.loads(cli("report", "run", "--json").stdout)["quality"]["passed"]
    assert json.loads(cli("compare", "run", "run", "--json").stdout)["comparable"]


def test_whatever_may_hold_a_secret_can_be_given_again():
    assert {name for name, option in options().items() if option.secrets} - set(with_role(Role.AGAIN)) == {"meter"}


def test_mlperfs_counts_stay_whole():
    stored = json.loads((ROOT / "tests/fixtures/v1-kinds/mlperf/mlperf.json").read_text()) | {
        "accuracy": {"gen_num": 4}
    }
    assert repr(msgspec.convert(stored, Judged).accuracy) == "{'gen_num': 4}"


def test_each_total_has_its_field():
    parts = {None: Summary, "energy": Energy, "cost": Cost, "quality": Quality}
    parts |= {"speculation": Speculation, "transcription": Transcription}
    assert all(metric.name in parts[metric.part].__struct_fields__ for metric in metrics.of_kind(Total))
