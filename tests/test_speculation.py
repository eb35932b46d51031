"""Acceptance in one run, and `infermeter speculation`."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from support import cli, findings, run, write_jsonl
from support.responses import stream
from support.simulated import simulating

from infermeter.model.figures import Estimate
from infermeter.studies.speculation import pairing, view
from infermeter.studies.speculation import summary as speculation_summary


def study_of(baseline, candidate, *flags):
    done = cli("speculation", "--baseline", baseline, "--candidate", candidate, "--out", "study", "--json", *flags)
    return done.returncode, json.loads(done.stdout)


def test_vllms_recorded_reply_gives_length_and_positions_without_counters(mock, shared):
    reply = (shared / "captures/vllm/spec-ngram-request-metrics-stream.response.http").read_bytes()
    summary = run(mock([reply, "close"]), requests=2).summary
    figures = summary["speculation"]
    assert (figures["acceptance_rate"], figures["mean_accepted_length"], figures["drafts"]) == (1, 5, 8)
    assert figures["by_position"] == [1] * 4 and "generated_prompts" in findings(summary)


def test_llama_cpps_recorded_reply_gives_no_length(mock, shared):
    reply = (shared / "captures/llamacpp/spec-draft-stream.response.http").read_bytes()
    figures = run(mock([reply, "close"])).summary["speculation"]
    assert (figures["draft_tokens"], figures["wasted_tokens"]) == (16, 0) and "mean_accepted_length" not in figures


def test_a_server_that_does_not_speculate_has_no_section(finished_run):
    assert "speculation" not in json.loads((finished_run / "summary.json").read_text())


def test_it_finds_the_load_at_which_drafts_stop_paying(show, monkeypatch):
    def matches(pair, real=pairing.RunPair.matches.func):
        """A busy machine would move real times. Here drafts double the speed alone, and halve it at 30."""
        factor = 0.5 if pair.baseline.manifest.spec["concurrency"] == 1 else 2
        return [
            (replace(a, e2e_ms=100 + a.sample, tpot_ms=4), replace(b, e2e_ms=factor * 130, tpot_ms=4 * factor))
            for a, b in real(pair)
        ]

    monkeypatch.setattr(pairing.RunPair, "matches", property(matches))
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


def reply(sample, tokens, ms, **more):
    usual = {"status": "ok", "token_source": "usage", "text": "same", "reasoning": ""}
    usual |= {"episode": sample, "turn": 0, "tpot_ms": None, "tool_calls": None, "score": None}
    return pairing.ExportedRequest(sample=sample, output_tokens=tokens, e2e_ms=ms, **usual | more)


def test_a_shorter_reply_or_a_fuller_chunk_is_no_change_of_speed():
    assert pairing.speed_up([(reply(0, 100, 1000), reply(0, 50, 500))], pairing.whole_reply) == Estimate(1)
    chunks = [(reply(0, 100, 1000, token_source="chunks"), reply(0, 25, 500, token_source="chunks"))]
    assert pairing.speed_up(chunks, pairing.whole_reply).value == pytest.approx(2)


def test_a_few_changed_grades_or_none_do_not_pass_for_certainty():
    def change(lost):
        matches = [(reply(n, 9, 9, score=1), reply(n, 9, 9, score=int(n >= lost))) for n in range(24)]
        return pairing.scores(matches).change

    assert change(0).low < -0.1 and change(0).high > 0.1
    assert change(4).low < 0 < change(4).high  # Four flips that all go one way come by chance one time in eight.
    assert change(12).high < 0


def test_the_interval_holds_the_true_speed_up_about_19_times_in_20():
    random, held = np.random.default_rng(0), 0
    for _ in range(200):
        draws = zip(random.integers(20, 200, 24), random.lognormal(-(0.3**2) / 2, 0.3, 24), strict=True)
        matches = [(reply(n, t, 15 * t), reply(n, t, 10 * t * noise)) for n, (t, noise) in enumerate(draws)]
        found = pairing.speed_up(matches, pairing.whole_reply)
        held += found.low <= 1.5 <= found.high
    assert 182 <= held <= 198


def test_a_tool_call_has_changed_if_its_arguments_have_and_not_if_its_id_has():
    def call(id, city):
        calls = [{"id": id, "name": "weather", "arguments": json.dumps({"id": city, "days": 1}, separators=",:")}]
        return reply(0, 9, 90, turn=0, tool_calls=json.dumps(calls, separators=",:"))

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
