"""A command that builds on runs gives what `run` gives for the same replies."""

import json
import re
import shutil
import signal
from pathlib import Path

import openpyxl
import pytest
from support import cli, findings, run, write_jsonl
from support.answering import asked, graded_run, says
from support.callers import adder, agent, run_agent
from support.deciding import command, decided, stored_run
from support.mock_server import HANG
from support.responses import DONE, END, STREAM_HEAD, delta, stream, usage
from support.watching import once, write_watch

from infermeter import runner, workloads
from infermeter.errors import InfermeterError
from infermeter.runner import stretch
from infermeter.spec import Spec
from infermeter.studies.capacity import backlog, reading, search

SHORT = ("--isl", 16, "--osl", 8)


def capitals(**more):
    rows = [
        {"question": f"What is the capital of land {n}?", "choices": ["Aa", f"Right{n}ville", "Bb"], "answer": "B"}
        | {name: values[n % len(values)] for name, values in more.items()}
        for n in range(12)
    ]
    return write_jsonl("q.jsonl", rows)


def by_text(request):
    return says(f"The answer is {re.search(r'Right[0-9]+ville', asked(request))[0]}.")


def by_adapter(request):
    return by_text(request) if request.body["model"] != "base" else says("I have no idea.")


def test_the_task_time_of_an_agent_has_its_failed_episodes_in_a_comparison_too(mock):
    crashes = agent("chat(prompt)\nif row['n'] % 2: time.sleep(0.4); sys.exit(1)\nprint(2 * row['n'])")
    summary = run_agent(mock(adder), crashes, "--grader", "number", "--concurrency", 4)
    shutil.copytree("out", "twin")
    figures = {each["figure"]: each for each in decided("compare", "out", "twin", "--gate", "task:5%")["figures"]}
    assert figures["episode_ms.mean"]["a"] == pytest.approx(summary["agent"]["episode_ms"]["mean"])
    assert figures["episode_ms.mean"]["a"] > 200


@pytest.mark.parametrize("rows", [{}, {"model": ["lora-a", "lora-b"]}], ids=["by text", "by the rows' own models"])
def test_a_model_that_is_always_right_is_not_flagged_for_moved_options(mock, rows):
    server = mock(by_adapter if rows else by_text, models=["base", "lora-a", "lora-b"])
    graded_run(server, model="base", dataset=capitals(**rows), grader="choice", out="r")
    gap = decided("contamination", "r", "--perturb")["checks"]["perturbation"]
    assert (gap["result"], gap["original_score"], gap["perturbed_score"]) == ("not flagged", 1, 1)


def test_a_watch_asks_the_rows_own_models(mock):
    server = mock(lambda r: by_adapter(r) if "land" in asked(r) else stream(), models=["base", "lora-a", "lora-b"])
    data = capitals(model=["lora-a", "lora-b"])
    write_watch({"e": {"url": server.url, "model": "base", "dataset": data, "grader": "choice"}})
    once()
    assert {post.body["model"] for post in server.posts if "capital of land" in asked(post)} == {"lora-a", "lora-b"}


def test_a_watch_sees_a_prompt_that_is_cut_to_very_little(mock):
    server = mock([*stream(4, with_usage=False)[:-2], usage(128, 4), DONE, END])
    assert "doubt" in findings(run(server, input_tokens=1000, output_tokens=4, requests=2).summary)["input_length"]
    write_watch({"e": {"url": server.url, "input_tokens": 1000}})
    summary, endpoints = once()
    assert summary["exit"] == 1 and "ttft_ms" not in endpoints["e"]


@pytest.mark.parametrize(("chunks", "is_timed"), [(4, True), (3, False)])
def test_a_watch_takes_chunks_for_tokens_where_a_run_does(mock, chunks, is_timed):
    server = mock([STREAM_HEAD, *[0.02, delta(" a")] * chunks, delta(finish="length"), DONE, END])
    counted = findings(run(server, output_tokens=4, requests=2).summary)["tokens_from_chunks"]
    write_watch({"e": {"url": server.url}})
    assert (counted["severity"] == "info", "output_tokens_per_s_per_user" in once()[1]["e"]) == (is_timed, is_timed)


def test_a_watch_sees_a_new_price_of_cache_writes(mock):
    url = mock().url
    for price in (1, 9):
        write_watch({"e": {"url": url, "price": f"input=1,output=2,cache_write={price}"}})
        summary, _ = once()
    assert list(findings(summary)) == ["price_changed"]


def test_a_decision_that_decides_nothing_is_unproven(mock):
    Path("votes.csv").write_text("model_a,model_b,winner\n" + "a,b,a\n" * 5)
    graded_run(mock(by_text), dataset=capitals(), grader="choice", subset=3, out="r")
    down = stored_run("down", failing=range(100))
    for words in (("arena", "rank", "votes.csv"), ("contamination", "r", "--perturb"), ("leaderboard", down)):
        summary = decided(*words)
        assert (summary["verdict"]["result"], summary["exit"]) == ("unproven", 1)
    assert "RANKED" not in command("leaderboard", down).stdout


@pytest.mark.parametrize("aside", ["interrupted/one/t-1", "one/t.unfinished-1"])
def test_a_run_that_was_set_aside_counts_nowhere(aside):
    stored_run("s/one/t", model="m")
    stored_run(f"s/{aside}", model="m", failing=range(100))
    Path("s/suite.json").write_text(json.dumps({"format_version": 1, "runs": {}}))
    [board], plotted = decided("leaderboard", "s")["boards"], decided("plot", "s")
    assert [system["folders"] for system in board["systems"]] == [["s/one/t"]]
    assert plotted["exit"] == 0 and sum(len(curve["points"]) for curve in plotted["curves"]) == 1


def test_a_corpus_may_be_a_workbook(mock):
    graded_run(mock(by_text), dataset=capitals(), grader="choice", out="r")
    book = openpyxl.Workbook()
    for text in ("text", "What is the capital of land 3? A. Aa B. Right3ville C. Bb"):
        book.active.append([text])
    book.save("corpus.xlsx")
    assert decided("contamination", "r", "--corpus", "corpus.xlsx")["checks"]["overlap"]["overlapping"] == [3]


@pytest.fixture
def short_probes(monkeypatch):
    monkeypatch.setattr(search, "_MOST_PROBES", 3)
    monkeypatch.setattr(search, "_FEWEST_DECIDING", 0)
    monkeypatch.setattr(search.Search, "_fitting", lambda *_: 24)
    monkeypatch.setattr(backlog.Backlog, "of", lambda *_: backlog.Backlog("level"))
    monkeypatch.setattr(reading, "_client_limited", lambda *_, **__: False)


@pytest.mark.usefixtures("short_probes")
@pytest.mark.parametrize(
    ("limit", "result"),
    [("joules_per_request<=50", "unproven"), ("chunk_gap.p99.99<=60s", "unproven"), ("chunk_gap.p99<=60s", "pass")],
)
def test_a_capacity_is_no_surer_than_its_passing_probe(mock, limit, result):
    server = mock([STREAM_HEAD, *[0.003, delta(" a")] * 8, delta(finish="length"), usage(16, 8), DONE, END])
    loads = ("--start-rate", 62.5, "--max-load", 62.5, "--meter", "none", "--max-time", "60s")
    done = cli("capacity", "--url", server.url, "--slo", f"ttft.p50<=60s,{limit}", *SHORT, *loads, "--out", "s")
    study = json.loads(Path("s/summary.json").read_text())
    assert (study["verdict"]["result"], done.returncode) == (result, int(result != "pass"))
    assert done.stdout.lstrip().startswith("UNPROVEN") == (result == "unproven")


def test_a_sweep_leaves_out_a_point_with_cut_prompts_although_it_is_also_too_short(mock):
    server = mock([0.05, *stream(8, with_usage=False)[:-2], usage(32, 8), DONE, END])
    flags = ("--isl", 1000, "--osl", 8, "--concurrency", "4,5", "--requests", 6, "--json")
    points = json.loads(cli("sweep", "--url", server.url, *flags).stdout)["points"]
    assert [(point["unreliable"], point["pareto"]) for point in points] == [
        ("the server read 32 of 1,000 input tokens", False)
    ] * 2


def test_a_study_counts_the_cost_of_a_run_that_ended_in_an_error(mock, monkeypatch):
    def dies_at_its_end(*args, execute=runner.execute, **options):
        execute(*args, **options)
        raise InfermeterError("The server ended during the run.")

    monkeypatch.setattr(runner, "execute", dies_at_its_end)
    server, price = mock(stream(4)), "input=0,output=1000000"
    flags = ("--price", price, "--max-cost", 20, "--osl", 4, "--requests", 3, "--concurrency", "1,2,3,4")
    cli("sweep", "--url", server.url, *flags)
    assert len(server.posts) == 5


def first_request(**options):
    return workloads.load(Spec.parse({"url": "h", **options}), 0, None).measured.sample(0).request


def test_a_list_of_inputs_is_the_same_in_a_table():
    Path("e.csv").write_text('id,input\n1,"[""a b"", ""c d""]"\n')
    listed = write_jsonl("e.jsonl", [{"input": ["a b", "c d"]}])
    assert first_request(dataset="e.csv", api="embeddings") == first_request(dataset=listed, api="embeddings")


def test_addresses_of_images_with_no_comma_between_them_are_not_joined():
    Path("i.csv").write_text("prompt,images\nHi,['http://127.0.0.1/1.png' 'http://127.0.0.1/2.png']\n")
    with pytest.raises(InfermeterError, match=r"line 2.*commas"):
        first_request(dataset="i.csv")


def test_an_interrupt_while_a_point_is_written_stops_the_sweep(mock, monkeypatch):
    def interrupted(*args, write=stretch.write_results):
        signal.raise_signal(signal.SIGINT)
        return write(*args)

    monkeypatch.setattr(stretch, "write_results", interrupted)
    done = cli("sweep", "--url", mock().url, *SHORT, "--requests", 2, "--concurrency", "1,2", "--json")
    assert done.returncode == 130 and len(json.loads(done.stdout)["points"]) == 1


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--requests", 10), 1)])
def test_speculation_sends_enough_for_its_limit_or_says_what_is_missing(mock, flags, status):
    sides = ("--baseline", mock().url, "--candidate", mock().url, "--concurrency", 1)
    done = cli("speculation", *sides, *SHORT, "--slo", "e2e.p90<=60s", *flags)
    assert (done.returncode, "needs 44 requests" in " ".join(done.stdout.split())) == (status, bool(status))


def test_an_agent_that_gives_up_a_call_has_the_same_score_in_a_comparison(mock):
    source = """
        host, _, prefix = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
        with socket.create_connection(tuple(host.split(":"))) as s:
            body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hang"}]}).encode()
            head = f"POST /{prefix}/chat/completions HTTP/1.1"
            s.sendall(f"{head}\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n".encode() + body)
            time.sleep(0.2)
        print(talk(prompt))
    """
    server = mock(lambda request: [HANG] if asked(request) == "hang" else adder(request, wrong=()))
    summary = run_agent(server, agent(source), "--grader", "number", "--concurrency", 4)
    [board] = decided("leaderboard", "out")["boards"]
    assert (summary["requests"]["cancelled"], summary["quality"]["passed"]) == (4, 4)
    assert board["systems"][0]["figures"]["success_rate"]["value"] == 1


def test_moved_options_are_graded_although_the_run_had_a_judge(mock):
    rows = [{"question": f"Which is it?\nA. Aa\nB. Right{n}ville\nC. Bb", "answer": "B"} for n in range(12)]
    judged = {"grader": "judge", "judge_url": mock(says("VERDICT: PASS")).url}
    graded_run(mock(by_text), dataset=write_jsonl("q.jsonl", rows), out="r", **judged)
    assert decided("contamination", "r", "--perturb")["checks"]["perturbation"]["perturbed_score"] == 1
