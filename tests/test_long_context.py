"""The long-context suites, and --stress."""

import json
import random
import re
from dataclasses import replace

import pytest
from msgspec import to_builtins
from support import cli, findings, solvers
from support.answering import asked, graded_run, marks, outcomes, says
from support.mock_server import HANG
from support.responses import DONE, END, STREAM_HEAD, delta, usage, whole
from support.timers import AN_HOUR

from infermeter import InfermeterError, tasks
from infermeter.analysis.statistics.errors import of_paired
from infermeter.spec import Spec
from infermeter.tasks.stress import StressLevel
from infermeter.tasks.suites import deferred
from infermeter.tasks.suites.long import aggregation, document_brief, needle, variable_tracing
from infermeter.tasks.suites.long.contexts import Setting
from infermeter.tasks.suites.long.figures import GradedRequest, summarise
from infermeter.tokenizer import Tokenizer

SUITES = list(solvers.OF_TEXT)


def requests_of(tokenizer=None, salt=1, **options):
    data = deferred.finished(tasks.prepare(Spec.parse({"url": "unused", **options}), salt).workloads, tokenizer)
    return [data.measured.sample(index).request for index in range(data.info.rows)]


def share_passed(reply_to, **options):
    scores = marks(enumerate(reply_to(request.prompt) for request in requests_of(**options)), **options)
    return sum(score.passed for score in scores) / len(scores)


def chart_in(result, place):
    charts = json.loads(re.search(r'id="chart-data"[^>]*>(.*?)</script>', result.report.read_text())[1])
    return next(chart for chart in charts if chart.get("element") == place)


def section_of(result, name):
    return result.report.read_text().partition(f'<section id="{name}">')[2].partition("</section>")[0]


def solving(task, *, reads=10**9, refuses=10**9, counts=True):
    """A server that reads only the last `reads` tokens of a prompt."""

    def script(request):
        pieces = re.findall(r"\s*(?:\d|[A-Za-z]+|\S)", asked(request))
        if len(pieces) > refuses:
            return [whole({"error": {"message": "This model's maximum context length is 5000 tokens."}}, 400)]
        reply = delta(solvers.OF_TEXT[task]("".join(pieces[-reads:]))) + delta(finish="stop")
        return [STREAM_HEAD + reply + (usage(min(reads, len(pieces)), 4) if counts else b"") + DONE + END]

    return script


@pytest.mark.parametrize("task", SUITES)
def test_a_solver_that_reads_the_prompt_passes_everything(task, mock):
    summary = graded_run(mock(solving(task)), task=task, lengths="1k,4k", subset=18, concurrency=4).summary
    assert (summary["quality"]["passed"], summary["quality"]["attempted"]) == (18, 18)
    assert len(summary["quality"]["categories"]) == 3
    assert (summary["long_context"]["effective_tokens"], summary["long_context"]["limited_by"]) == (4096, "untested")
    assert share_passed(solvers.OF_TEXT[task], task=task, lengths="1000,8k", seed=7, stress="distractors:4") == 1
    assert share_passed(solvers.OF_TEXT[task], task=task, lengths="128k", subset=3) == 1


@pytest.mark.parametrize("task", SUITES)
def test_doing_nothing_guessing_and_listing_everything_score_near_nothing(task):
    generator = random.Random(0)

    def candidates(prompt):
        return re.findall(r"\d{6,8}(?!\. Some)|[A-Z]{4}|(?<=crates of )\w+|\d+(?= crates| days)|(?<=\$)\d+", prompt)

    def guess(prompt):
        ids, pick = re.findall(r"D-\d+", prompt) or [""], generator.choice
        terms = re.findall(r"^(.+): .*\[D-ID\]", prompt, re.M)
        lines = [f"{term}: {pick(candidates(prompt))} [{pick(ids)}]" for term in terms]
        return "\n".join(lines) if task == "document-brief" else pick([*candidates(prompt), *"23456789"])

    options = {"task": task, "lengths": "2k", "subset": 54}
    assert share_passed(lambda prompt: "I cannot tell.", **options) == 0
    assert share_passed(guess, **options) < 0.1
    assert share_passed(lambda prompt: " ".join(candidates(prompt)), **options) == 0


@pytest.mark.engine
@pytest.mark.parametrize("task", SUITES)
def test_prompts_have_their_length_by_a_real_tokenizer(task):
    tokenizer = Tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    for length, subset in ((1000, 90), (16384, 3)):
        exact, rough = (requests_of(each, task=task, lengths=length, subset=subset) for each in (tokenizer, None))
        counts = tokenizer.counts([request.prompt for request in exact])
        assert counts == pytest.approx([request.input_tokens for request in exact], abs=2)
        assert length - 192 - 90 < min(counts) <= max(counts) <= length - 190
        counts = tokenizer.counts([request.prompt for request in rough])
        assert 0.85 * (length - 192 - 90) < min(counts) <= max(counts) <= length - 128


def test_a_needle_lies_at_its_depth_and_contexts_share_no_start():
    for depth in (0, 30, 100):
        first, second, _, other = (r.prompt for r in requests_of(task="needle", lengths="8k", depths=depth, subset=4))
        assert first.index('"') / len(first) == pytest.approx(depth / 100, abs=0.02)
        assert first.split("Question:")[0] == second.split("Question:")[0] and first[:8] != other[:8]
    one, again, salted, reseeded = (
        requests_of(task="needle", subset=1, salt=salt, seed=seed)[0].prompt
        for salt, seed in ((1, 0), (1, 0), (2, 0), (1, 1))
    )
    assert one == again != salted and one[8:] == salted[8:] != reseeded[8:]


@pytest.mark.parametrize("suite", [needle.SUITE, variable_tracing.SUITE, aggregation.SUITE, document_brief.SUITE])
def test_contexts_differ_in_structure_and_not_only_in_words(suite):
    plots = [suite.plot(Setting(random.Random(n), n % 3, 1024, 0.5, StressLevel())) for n in range(34)]
    shapes = {(plot.rules, plot.form, plot.asks[0].category, len(plot.facts), len(plot.decoys)) for plot in plots}
    assert len(shapes) >= 20 and len({plot.rules for plot in plots}) > 1


def test_other_facts_under_the_same_questions_are_not_resumed():
    def moved(setting):
        plot = needle.plot(setting)
        return replace(plot, facts=[(1 - place, text) for place, text in plot.facts])

    spec = Spec.parse({"url": "unused", "task": "needle", "subset": 3})
    ours, theirs = needle.SUITE.generate(spec), replace(needle.SUITE, plot=moved).generate(spec)
    assert ours.items == theirs.items and ours.sha256 != theirs.sha256


def test_citations_are_scored_apart_from_facts():
    options = {"task": "document-brief", "lengths": "1k", "subset": 18}
    briefs = enumerate(solvers.document_brief(request.prompt) for request in requests_of(**options))
    place, right = next((place, brief) for place, brief in briefs if brief.count("\n") == 2)
    payment, notice, fee = right.split("\n")
    replies = {
        right.replace("\n", "; ").replace("D-", "d-"): (1, 1, 1),
        re.sub(r"\[.*?\]", "", right): (1, 0, 0),
        f"{payment} [D-1]\n{notice}\n{fee}": (1, 3 / 4, 1),
        f"{payment} or 999\n{notice}": (1 / 3, 1, 2 / 3),
    }
    scores = marks([(place, reply) for reply in replies], **options)
    assert [tuple(score.metrics.values()) for score in scores] == list(replies.values())
    assert [score.passed for score in scores] == [True, False, False, False]


def test_refused_and_cut_prompts_are_reported_as_that(mock):
    result = graded_run(
        mock(solving("needle", reads=2100, refuses=5000)), task="needle", lengths="1k,2k,4k,8k", subset=24
    )
    figures, found = result.summary["long_context"], findings(result.summary)
    assert [(row["passed"], row["cut"], row["refused"]) for row in figures["lengths"]] == [
        (6, 0, 0), (6, 0, 0), (0, 6, 0), (0, 0, 6),
    ]  # fmt: skip
    assert (figures["effective_tokens"], figures["limited_by"]) == (2048, "cut")
    assert "from 4K up" in found["context_cut"]["message"] and "from 8K up" in found["context_refused"]["message"]
    assert "first_ttft_ms" not in figures["lengths"][2]
    page = section_of(result, "long-context")
    assert re.findall(r">([^<>]+)</td>", page)[:4] == ["100%", "100%", "cut", "refused"]
    assert [sum(y is not None for y in series["y"]) for series in chart_in(result, "by-length")["series"]] == [2, 2]


def test_answers_that_were_cut_off_raise_neither_a_length_nor_a_level(mock, timers):
    def script(post):
        return [STREAM_HEAD, timers.run_out, HANG] if post.number == 3 else solving("needle")(post)

    options = {"task": "needle", "lengths": "1k", "duration": AN_HOUR, "drain": 0}
    summary = graded_run(mock(script), subset=4, requests=4, **options).summary
    [row] = summary["long_context"]["lengths"]
    assert (row["attempted"], row["passed"], row["failed"]) == (4, 3, 1)
    assert summary["long_context"]["limited_by"] == "failed"
    levels = graded_run(mock(script), subset=2, requests=4, stress="typos:0,1", **options).summary["stress"]["levels"]
    assert [level["attempted"] for level in levels] == [2, 2]


def test_a_server_that_counts_nothing_cannot_be_checked_for_cuts(mock):
    summary = graded_run(mock(solving("needle", counts=False)), task="needle", lengths="1k", subset=3).summary
    assert findings(summary)["context_unchecked"]["severity"] == "warning"


def record(sample, sent_ms, ttft_ms, **more):
    usual = {"request_id": "", "server": 0, "stretch": 0, "status": "ok", "http_status": 200, "error_message": None}
    usual |= {"requested_input_tokens": 1000, "input_tokens": 1000, "cached_tokens": None, "tokens": 1024}
    usual |= {"episode": sample, "due_ns": 0, "context": 0, "depth": None, "passed": False}
    return GradedRequest(
        sample=sample, sent_ns=sent_ms * 10**6, first_token_ns=(sent_ms + ttft_ms) * 10**6, **usual | more
    )


def test_the_cache_is_judged_only_by_new_questions_sent_after_the_first_was_read():
    too_early, later, repeated = record(1, 50, 400), record(2, 500, 100, cached_tokens=900), record(0, 700, 1)
    figures = to_builtins(summarise([repeated, later, too_early, record(0, 0, 400)], exact=True))
    assert figures["cache"] == {"later_questions": 1, "saved_ms": 300, "saved_share": 0.75, "cached_share": 0.9}
    assert "effective_tokens" not in figures and figures["limited_by"] == "wrong"
    assert not summarise([record(0, 0, 9), record(1, 20, 1, input_tokens=30)], exact=True).lengths[0].cut


def test_real_servers_refusals_are_known_and_a_rate_limit_is_not_one(shared):
    bodies = [path.read_text() for path in shared.glob("captures/*/error-context.response.http")]
    assert len(bodies) == 4
    assert all(record(0, 0, 0, status="failed", http_status=400, error_message=body).refused for body in bodies)
    for status, message in ((429, "Request too large for tokens per min"), (400, "temperature is not supported")):
        assert not record(0, 0, 0, status="failed", http_status=status, error_message=message).refused


def test_stress_shows_how_success_falls_and_survives_regrading(mock):
    def monoglot(request):
        return says(solvers.needle(asked(request)) if re.search('Question: .* of "', asked(request)) else "¿Qué?")

    result = graded_run(mock(monoglot), task="needle", lengths="1k", subset=18, stress="languages:0,1,4")
    levels = result.summary["stress"]["levels"]
    assert [(row["name"], row["passed"]) for row in levels] == [("English", 18), ("Spanish", 0), ("Chinese", 0)]
    assert levels[1]["change"]["value"] == -1 and levels[1]["change"]["high"] < 0
    # As in a comparison of two runs. The three questions on one context are one observation.
    margin = of_paired([-1] * 18, [question // 3 for question in range(18)]).margin
    assert levels[1]["change"] == pytest.approx({"value": -1, "low": -1, "high": margin - 1})
    assert outcomes(result)[:3] == ["passed", "unparsed", "unparsed"]
    assert chart_in(result, "by-level")["series"][0]["y"] == [1, 0, 0]
    for name in ("questions.parquet", "scores.parquet"):
        (result.folder / name).unlink()
    assert json.loads(cli("score", result.folder, "--json").stdout)["stress"] == result.summary["stress"]


def test_levels_and_the_questions_on_one_context_are_one_observation(mock):
    options = {"task": "needle", "lengths": "1k", "subset": 6, "stress": "typos:0,1", "repeats": 2}
    summary = graded_run(mock(lambda request: says("No idea.")), **options).summary
    metrics, none_of_two = summary["quality"]["metrics"], 1.96**2 / (2 + 1.96**2)
    found = [metrics["accuracy"], metrics["pass@2"], summary["stress"]["levels"][1]["success_rate"]]
    assert [estimate["high"] for estimate in found] == pytest.approx([none_of_two] * 3, abs=1e-4)
    assert "--shots" not in str(findings(summary)["answers_unparsed"])


def test_a_gate_does_not_pass_on_prompts_that_were_cut(mock):
    options = {"task": "needle", "lengths": "4k", "depths": 100, "subset": 3, "min_score": "0.9"}
    summary = graded_run(mock(solving("needle", reads=1000)), **options).summary
    assert (summary["quality"]["passed"], summary["verdict"]["result"]) == (3, "unproven")


def test_a_sweep_shows_success_against_load(mock):
    def overloaded_later(request):
        return solving("needle")(request) if request.number < 5 else [whole({"error": "busy"}, 503)]

    flags = "--task needle --lengths 1k --subset 3 --concurrency 1,3 --json"
    points = json.loads(cli("sweep", "--url", mock(overloaded_later).url, *flags.split()).stdout)["points"]
    assert [point["figures"]["quality.accuracy"]["value"] for point in points] == pytest.approx([1, 2 / 3])


def test_typos_spare_what_the_answer_depends_on():
    text = 'Please refund order A-17, sent to "amber falcon" at anna@example.org for 120 dollars'
    for seed in range(50):
        pairs = zip(text.split(), StressLevel("typos", 4).typos(text, random.Random(seed)).split(), strict=True)
        assert [word for word, typed in pairs if word != typed] == ["Please", "refund", "order", "sent", "dollars"]
    assert StressLevel("dim", 4).typos(text, random.Random(0)) == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "needle", "lengths": "4"}, "from 1000 to 16M"),
        ({"task": "needle", "lengths": "16m"}, "kept in memory"),
        ({"task": "needle", "depths": "0.5"}, "whole number from 0 to 100"),
        ({"task": "needle", "dataset": "x.jsonl"}, "takes no --dataset"),
        ({"task": "needle", "hidden": True}, "keep the seed"),
        ({"task": "needle", "stress": "dim"}, "which takes: distractors, typos, languages"),
        ({"task": "needle", "stress": "typos:5"}, "levels from 0 to 4"),
        ({"task": "needle", "stress": "typo"}, "Did you mean 'typos'"),
        ({"task": "gsm8k", "stress": "typos"}, "--stress needs one of these tasks"),
        ({"lengths": "4k"}, "is for the long-context tasks"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(InfermeterError, match=message):
        requests_of(**options)


def test_the_same_questions_on_other_contexts_are_other_questions():
    def mark(**options):
        spec = Spec.parse({"url": "unused", "task": "needle", "subset": 3, "lengths": 1024, "depths": 50} | options)
        return tasks.prepare(spec, 1).workloads.info.details["questions_sha256"]

    others = [mark(lengths=2048), mark(depths=0), mark(stress="distractors:0,1"), mark(stress="distractors:0,4")]
    assert mark() == mark() and len({mark(), *others}) == 5
