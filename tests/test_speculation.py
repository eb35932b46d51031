"""Acceptance in one run, and `infermeter speculation`."""

import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import cli, findings, run, write_jsonl
from support.deciding import decided, stored_run
from support.responses import stream
from support.simulated import simulating

from infermeter.decisions import runs
from infermeter.decisions.speculation import pairing, view
from infermeter.decisions.speculation import summary as speculation_summary
from infermeter.model.figures import Estimate
from infermeter.store.folder import RunFolder

NUMBERS = itertools.count()


def study_of(baseline, candidate, *flags):
    done = cli("speculation", "--baseline", baseline, "--candidate", candidate, "--out", "study", "--json", *flags)
    return done.returncode, json.loads(done.stdout)


def test_vllms_recorded_reply_gives_length_and_positions_without_counters(mock, shared):
    reply = (shared / "captures/vllm/spec-ngram-request-metrics-stream.response.http").read_bytes()
    summary = run(mock([reply, "close"]), requests=2, slo="acceptance_rate>=90%").summary
    figures = summary["speculation"]
    assert {"metric": "acceptance_rate", "observed": 1}.items() <= summary["verdict"]["checks"][0].items()
    assert (figures["acceptance_rate"], figures["mean_accepted_length"], figures["drafts"]) == (1, 5, 8)
    assert figures["by_position"] == [1] * 4 and "generated_prompts" in findings(summary)


def test_llama_cpps_recorded_reply_gives_no_length(mock, shared):
    reply = (shared / "captures/llamacpp/spec-draft-stream.response.http").read_bytes()
    figures = run(mock([reply, "close"])).summary["speculation"]
    assert (figures["draft_tokens"], figures["wasted_tokens"]) == (16, 0) and "mean_accepted_length" not in figures


def test_a_server_that_does_not_speculate_has_no_section(finished_run):
    assert "speculation" not in json.loads((finished_run / "summary.json").read_text())


def test_it_finds_the_load_at_which_drafts_stop_paying(show, monkeypatch):
    def read_rows(folder, manifest, summary, real=runs.read_rows):
        """A busy machine would move real times. Here drafts double the speed alone, and halve it at 30."""
        rows = real(folder, manifest, summary)
        factor = 1 if "baseline" in folder.path.name else 0.5 if manifest.spec["concurrency"] == 1 else 2
        noise = np.random.default_rng(len(folder.path.name)).lognormal(0, 0.05, len(rows))
        rows.values.update(e2e_ms=130 * factor * noise, tpot_ms=4 * factor * noise)
        return rows

    monkeypatch.setattr(runs, "read_rows", read_rows)
    rows = [{"prompt": f"Question {n}", "category": "<i>early</i>" if n < 30 else "late"} for n in range(60)]
    costs = "--decode-ms 0.2 --slowdown 0.1 --prefill-ms 0"
    with simulating(costs) as plain, simulating(f"{costs} --draft-tokens 4 --acceptance 0.8") as drafting:
        flags = ("--dataset", write_jsonl("data.jsonl", rows), "--osl", 24, "--concurrency", "1,30", "--requests", 30)
        status, study = study_of(plain, drafting, *flags)
    light, heavy = study["loads"]
    assert status == 0 and (study["helps_up_to"], study["stops_helping_at"]) == (1, 30)
    assert light["speedup"]["low"] > 1 > heavy["speedup"]["value"]
    figures = study["speculation"]
    assert figures["by_position"][0] == pytest.approx(0.8, abs=0.1)
    assert 1 + sum(figures["by_position"]) == pytest.approx(figures["mean_accepted_length"])
    assert sum(group["wasted_tokens"] for group in figures["by_group"].values()) == figures["wasted_tokens"] > 0
    assert study["outputs"] == {"compared": 60, "changed": 0}
    assert not {"generated_prompts", "prompts_reused", "no_drafts"} & set(findings(study))
    page = show(Path("study/report.html"))
    assert f"stops helping at concurrency 30, where it gives {heavy['speedup']['value']:.2f}x" in page.inner_text(
        "#verdict"
    )
    assert "<i>early</i>" in page.inner_text("main")
    assert "<i>early</i>" in show(Path("study/concurrency-1_candidate/report.html")).inner_text("#speculation")


def test_changed_outputs_and_a_lower_score(mock):
    def wrong_on_odd(request):
        return stream(1, word="5" if int(request.body["messages"][-1]["content"].split("?")[0][-1]) % 2 else "4")

    baseline, candidate = mock(stream(1, word="4")), mock(wrong_on_odd)
    data = write_jsonl("data.jsonl", [{"question": f"{n}?", "answer": "4"} for n in range(24)])
    status, study = study_of(baseline.url, candidate.url, "--dataset", data, "--grader", "number", "--concurrency", 1)
    assert [request.body for request in baseline.posts] == [request.body for request in candidate.posts]
    assert status == 1 and study["outputs"] == {"compared": 24, "changed": 12}
    assert (study["score"]["baseline"], study["score"]["candidate"]) == (1, 0.5)
    assert {"score_changed", "outputs_changed", "no_drafts"} <= set(findings(study))


@pytest.mark.parametrize(
    ("flags", "kinds"),
    [((), set()), (("--no-vary-starts",), {"prompts_reused"}), (("--grader", "number"), {"prompts_varied"})],
)
def test_repeated_prompts_are_said_to_be_cached_only_if_they_may_be(mock, flags, kinds):
    baseline = mock()
    data = write_jsonl("data.jsonl", [{"question": f"{n}?", "answer": "4"} for n in range(2)])
    _, study = study_of(baseline.url, mock().url, "--dataset", data, "--concurrency", 1, "--requests", 4, *flags)
    assert len({str(request.body["messages"]) for request in baseline.posts}) == (2 if "prompts_reused" in kinds else 4)
    assert findings(study).keys() & {"prompts_reused", "prompts_varied"} == kinds


def test_generated_prompts_are_the_same_for_both_and_warned_of(mock):
    baseline, candidate = mock(), mock()
    _, study = study_of(baseline.url, candidate.url, "--isl", 16, "--concurrency", 1, "--requests", 3, "--runs", 2)
    prompts = [[str(request.body["messages"]) for request in server.posts] for server in (baseline, candidate)]
    assert prompts[0] == prompts[1] and len(set(prompts[0])) == 6 and "generated_prompts" in findings(study)
    assert baseline.posts[0].at < candidate.posts[0].at and candidate.posts[3].at < baseline.posts[3].at


@pytest.mark.parametrize(("flags", "kind", "load"), [((), "rate", 200), (("--concurrency", 2), "concurrency", 2)])
def test_a_load_in_a_spec_file_is_used_unless_a_flag_gives_one(mock, flags, kind, load):
    Path("spec.yaml").write_text("rate: 200\nrequests: 2\ninput_tokens: 16\noutput_tokens: 2")
    _, study = study_of(mock().url, mock().url, "spec.yaml", *flags)
    assert study["load"] == kind and [row[kind] for row in study["loads"]] == [load]


def test_bad_input_sends_no_load(mock):
    server, gone = mock(), mock()
    gone.stop()
    for flags, message in [
        (["--baseline", server.url], "Give --baseline URL and --candidate URL"),
        (["--engine", "model.gguf"], "--draft ngram"),
        (["--baseline", server.url, "--candidate", server.url, "--concurrency", "1,x"], "must be a number"),
        (["--baseline", server.url, "--candidate", gone.url], "Cannot connect"),
    ]:
        done = cli("speculation", "--out", "study", *flags)
        assert done.returncode == 2 and message in done.stderr
    assert not server.posts and not Path("study").exists()


def paired(baseline, candidate):
    """Each has the arguments of a stored run."""
    sides = [
        runs.read_run(RunFolder(stored_run(f"{next(NUMBERS)}", model="m", **side))) for side in (baseline, candidate)
    ]
    return pairing.joined([pairing.RunPair(*sides, 0)])


def test_a_shorter_reply_or_a_fuller_chunk_is_no_change_of_speed():
    def of(ms, tokens, text, source="usage"):
        return {"ms": ms, "reply": lambda sample: {"output_tokens": tokens, "text": text, "token_source": source}}

    shorter = paired(of(1000, 100, "word " * 100), of(500, 50, "word " * 50))
    assert pairing.speed_up(shorter, pairing.WHOLE_REPLY).value == pytest.approx(1, rel=0.03)
    chunks = paired(of(1000, 100, "word " * 100, "chunks"), of(500, 25, "word " * 100, "chunks"))
    assert pairing.speed_up(chunks, pairing.WHOLE_REPLY).value == pytest.approx(2, rel=0.03)


def test_a_few_changed_grades_or_none_do_not_pass_for_certainty():
    def change(lost):
        sides = ({"samples": range(24), "right": lambda sample, n=n: sample >= n} for n in (0, lost))
        return pairing.scores(paired(*sides)).change

    assert change(0).low < -0.1 and change(0).high > 0.1
    assert change(4).low < 0 < change(4).high  # Four flips that all go one way come by chance one time in eight.
    assert change(12).high < 0


@pytest.mark.parametrize(("ms", "result"), [(97, "not enough data"), (60, "better")])
def test_a_gain_is_called_exactly_where_compare_calls_it(ms, result):
    pair = paired({"ms": 100}, {"ms": ms})
    gain = pairing.speed_up(pair, pairing.WHOLE_REPLY)
    compared = decided("compare", *pair.a.folders, *pair.b.folders, "--gate", "e2e:50%")
    [change] = [change for change in compared["figures"] if change["figure"] == "e2e_ms.mean"]
    assert gain.low < 100 / ms < gain.high and (change["result"], gain.low > 1) == (result, result == "better")
    assert gain.low == pytest.approx(1 / (1 + change["change"]["high"]))


def test_a_candidate_that_misses_its_limit_at_every_load_fails(mock):
    flags = ("--isl", 16, "--concurrency", 1, "--requests", 6, "--slo", "e2e.p50<=0.001ms")
    status, study = study_of(mock().url, mock().url, *flags)
    assert (status, study["verdict"]["result"], study["loads"][0]["result"]) == (1, "fail", "fail")
    assert "No load with the candidate met the limits" in Path("study/report.md").read_text()


def test_a_tool_call_has_changed_if_its_arguments_have_and_not_if_its_id_has():
    def call(id, city):
        calls = [{"id": id, "name": "weather", "arguments": json.dumps({"id": city, "days": 1}, separators=",:")}]
        return pairing.ExportedRequest(0, 0, "ok", "", "", json.dumps(calls, separators=",:"))

    matches = [(call("a", "Oslo"), call("b", "Oslo")), (call("a", "Oslo"), call("a", "Rome"))]
    assert [pairing.changed_outputs([match]).changed for match in matches] == [0, 1]


def gains(*speedups):
    """At the rates 1, 2, 4 and so on."""
    loads = [SimpleNamespace(load=2**place, speedup=speedup) for place, speedup in enumerate(speedups)]
    return speculation_summary.Gains(
        status="complete", simulated=False, findings=[], model="", load="rate", loads=loads
    )


@pytest.mark.parametrize("heavy", [None, Estimate(1.3, 0.9, 1.7)])
def test_a_load_with_too_little_evidence_is_not_said_to_help_or_to_have_stopped(heavy):
    assert view._at_higher_loads(gains(Estimate(2, 1.5, 3), heavy)) == "No gain is shown at rate 2."


def test_it_helps_only_where_the_whole_interval_is_above_one():
    summary = gains(*(Estimate(2, low, 3) for low in (1.2, 0.99, 0.5)))
    assert (summary.helps_up_to, summary.stops_helping_at) == (1, 2)
