"""`infermeter record`, and the joining of a harness's outcomes."""

import json
import signal
import subprocess
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import COMMAND, cli, findings, rows, wait_until, write_jsonl
from support.callers import adder, program, record, summary_of
from support.processes import is_gone

import infermeter
from infermeter.agents.calls import Call, conversation
from infermeter.agents.histories import Histories
from infermeter.agents.matching import EpisodeEvidence, match
from infermeter.agents.outcomes import HarnessOutcome
from infermeter.model.records import RequestRecord

FOUR = """
spans = []
for n in range(1, 5):
    began = time.time()
    talk(f"What is {n} + {n}? See pkg__mod-{n}.", session=sys.argv[1:] and f"task-{n}")
    spans.append((began, time.time()))
    time.sleep(0.12)
json.dump(spans, open("spans.json", "w"))
"""


def passed(folder="out"):
    return [row["score"] for row in rows(infermeter.open_run(folder)) if row["score"] is not None]


def test_calls_are_grouped_by_their_history_though_they_interleave(mock):
    source = """
    threads = [threading.Thread(target=talk, args=(f"What is {n % 3} + {n % 3}?",)) for n in range(6)]
    [own.start() for own in threads], [own.join() for own in threads]
    """
    summary = record(mock(adder), program(source))
    assert summary["agent"]["episodes"] == 6 and summary["agent"]["model_calls"]["max"] == 2
    assert "quality" not in summary and "infermeter record --url" in Path("out/report.html").read_text()
    assert "Record it again" in cli("resume", "out").stderr


def test_a_plain_table_is_joined_by_session_and_gives_the_cost_of_a_solved_task(mock):
    Path("results.csv").write_text("Session;Passed\ntask-4;TRUE\ntask-1;yes\ntask-2;1\ntask-3;FALSE\n", "utf-8-sig")
    server = mock(adder)
    summary = record(server, [*program(FOUR), "named"], "--outcomes", "results.csv", "--price", "input=0,output=1e6")
    assert passed() == [1, 1, 0, 1] and summary["cost"]["usd_per_passed_task"] == pytest.approx(8)
    assert [post.headers["x-session-id"] for post in server.posts[::2]] == [f"task-{n}" for n in range(1, 5)]
    assert summary_of(cli("score", "out", "--min-score", 0.99, "--json"), 1)["quality"]["passed"] == 3


def test_what_does_not_match_is_named_and_proves_nothing(mock):
    Path("results.csv").write_text("session,passed\ntask-1,true\ntask-2,true\ntask-3,true\ntask-9,false\n")
    flags = ("--outcomes", "results.csv", "--min-score", 0.1)
    summary = record(mock(adder), [*program(FOUR), "named"], *flags, status=1)
    found = findings(summary)
    assert "task-9" in found["outcomes_unmatched"]["message"] and "task-4" in found["episodes_unmatched"]["message"]
    assert summary["verdict"]["result"] == "unproven" and summary["quality"]["ungraded"] == 1


def test_a_run_outlives_outcomes_that_cannot_be_read(mock):
    done = cli(
        "record", "--url", mock(adder).url, "--outcomes", "none.csv", "--out", "out", "--", *program(FOUR), "named"
    )
    assert done.returncode == 2 and "none.csv" in done.stderr and "infermeter score out --outcomes" in done.stderr
    for text, cause in [
        ("session,passed\ntask-1,maybe\n", "line 2"),
        ("session,passed\nother,true\n", "None of the 1 outcomes"),
        ("session,passed\ntask-1,true\ntask-1,false\n", "twice"),
        ("id,passed\ntask-1,true\n", "'session'"),
    ]:
        Path("results.csv").write_text(text)
        assert cause in cli("score", "out", "--outcomes", "results.csv").stderr
    assert "quality" not in infermeter.open_run("out").summary


def test_a_later_join_holds_the_run_to_its_reference_and_one_that_is_refused_changes_nothing(mock):
    server, command = mock(adder), [*program(FOUR), "named"]
    table = "session,passed,task\ntask-1,true,é\ntask-2,true,b\ntask-3,false,c\ntask-4,false,d\n"
    Path("results.csv").write_text(table, "utf-8")
    Path("excel.csv").write_text(table, "windows-1252")
    record(server, command, "--outcomes", "results.csv")
    Path("out").rename("base")
    flags = ("--outcomes", "none.csv", "--min-score", "90%", "--reference", "base", "--out", "out")
    assert cli("record", "--url", server.url, *flags, "--", *command).returncode == 2

    def stored():
        return {path.name: path.read_bytes() for path in Path("out").iterdir()}

    before = stored()
    assert "'speed'" in cli("score", "out", "--outcomes", "results.csv", "--min-score", "speed=0.5").stderr
    assert stored() == before
    assert "--encoding windows-1252" in cli("score", "out", "--outcomes", "excel.csv").stderr
    cli("score", "out", "--outcomes", "excel.csv", "--encoding", "windows-1252")
    checks = infermeter.open_run("out").summary["verdict"]["checks"]
    assert [check["limit"] for check in checks if check["metric"] == "success_rate"] == [pytest.approx(0.45)]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def test_the_files_of_each_harness_give_its_own_passes(mock):
    record(mock(adder), program(FOUR))
    spans, tasks = json.loads(Path("spans.json").read_text()), range(1, 5)
    asked = {n: f"What is {n} + {n}? See pkg__mod-{n}." for n in tasks}
    samples = [
        {"id": n, "epoch": 1, "scores": {"match": {"value": "CICP"[n - 1]}}, "attachments": {"a": asked[n]},
         "messages": [{"role": "user", "content": [{"type": "text", "text": "attachment://a"}]}]}
        for n in tasks
    ]  # fmt: skip
    Path("log.json").write_text(json.dumps({"eval": {"task": "sums"}, "samples": samples}))
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps({"eval": {"task": "sums"}}))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    for n, (began, ended) in enumerate(spans, 1):
        Path(f"job/t{n}").mkdir(parents=True)
        trial = {
            "task_name": f"t{n}",
            "trial_name": f"t{n}__x",
            "agent_execution": {"started_at": iso(began), "finished_at": iso(ended)},
        }
        trial |= (
            {"verifier_result": {"rewards": {"reward": n % 2}}} if n > 1 else {"exception_info": {"type": "Timeout"}}
        )
        Path(f"job/t{n}/result.json").write_text(json.dumps(trial))
    Path("job/result.json").write_text('{"n_total_trials": 4}')
    names = [f"pkg__mod-{n}" for n in tasks]
    Path("swe.json").write_text(
        json.dumps({"submitted_ids": names, "resolved_ids": names[3:], "unresolved_ids": names[:2]})
    )
    lines = [
        {"doc_id": n, "filter": name, "metrics": ["exact_match"], "exact_match": float(n > most), "resps": [["x"]],
         "arguments": {"gen_args_0": {"arg_0": [json.dumps([{"role": "user", "content": asked[n]}])], "arg_1": {}}}}
        for n in tasks for name, most in (("strict", 2), ("flexible", 1))
    ]  # fmt: skip
    lm_eval = write_jsonl("samples_sums_2026-12-31T10-00-00.jsonl", lines)
    assert "exact_match,flexible or exact_match,strict" in cli("score", "out", "--outcomes", lm_eval).stderr
    for flags, truth in [
        (["log.json"], [1, 0, 1, 0]),
        (["job"], [0, 0, 1, 0]),
        (["log.eval"], [1, 0, 1, 0]),
        (["job/result.json"], [0, 0, 1, 0]),
        (["swe.json"], [0, 0, 0, 1]),
        ([lm_eval, "--outcome-score", "exact_match,strict"], [0, 0, 1, 1]),
    ]:
        summary = summary_of(cli("score", "out", "--json", "--outcomes", *flags))
        assert (passed(), summary["quality"]["passed"]) == (truth, sum(truth)), flags


def test_a_judges_calls_belong_to_the_task_and_a_later_join_parts_them_again(mock):
    record(mock(adder), program("talk('1 + 1', session='a'), chat('Judge it.', session='b')"))
    messages = [{"role": "user", "content": text} for text in ("1 + 1", "Judge it.")]
    sample = {
        "id": 1,
        "scores": {"s": {"value": "C"}},
        "messages": messages[:1],
        "events": [{"event": "model", "input": messages[1:]}],
    }
    Path("log.json").write_text(json.dumps({"eval": {"task": "t"}, "samples": [sample]}))
    assert summary_of(cli("score", "out", "--outcomes", "log.json", "--json"))["agent"]["model_calls"]["mean"] == 3
    write_jsonl("two.jsonl", [{"session": "a", "passed": False}, {"session": "b", "passed": True}])
    cli("score", "out", "--outcomes", "two.jsonl")
    table = rows(infermeter.open_run("out"))
    assert [(row["episode"], row["turn"], row["score"]) for row in table] == [(0, 0, None), (0, 1, 0), (1, 0, 1)]


@pytest.mark.parametrize(
    ("results", "replies", "matched"),
    [([True, True], "aa", [0, 1]), ([True, False], "aa", [None, None]), ([True, False], "ba", [1, 0])],
)
def test_attempts_that_look_alike_are_never_guessed_apart(results, replies, matched):
    episodes = [EpisodeEvidence(None, ["q"], {"a"}, None), EpisodeEvidence(None, ["q"], {replies[0]}, None)]
    assert match(episodes, [HarnessOutcome("t", prompts={"q"}, replies={own}) for own in replies], results) == matched


def test_overlapping_times_join_nothing():
    outcomes = [HarnessOutcome("a", span=(0, 10)), HarnessOutcome("b", span=(5, 20))]
    episodes = [EpisodeEvidence(None, ["q"], set(), span) for span in ((1, 4), (6, 9), (11, 12))]
    assert match(episodes, outcomes, [True, False]) == [0, None, 1]


def test_what_continues_what():
    histories = Histories()

    def call(api, reply="", status="ok", ids=(), named=None, **body):
        seen = histories.link(own := Call(api, body), conversation(own))
        histories.ended(
            seen, RequestRecord(request_id="", episode=0, sample=0, due_ns=0, status=status, text=reply), ids, named
        )
        return seen

    def said(*texts):
        return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]

    one, two = call("chat", "A", messages=said("q")), call("chat", "B", messages=said("q"))
    refused = call("chat", status="failed", messages=said("q", "B", "and?"))
    retry = call("chat", "long " * 20, messages=said("q", "B", "and?"))
    assert (two.kin, refused.parent, retry.kin, retry.parent) == (None, two, refused, two)
    assert call("chat", messages=said("q", "A", "and?")).parent is one
    assert call("chat", messages=said("(a summary)", "long " * 20, "then?")).parent is retry
    marked = [{"role": "user", "content": [{"type": "text", "text": "z", "cache_control": {}}]}]
    first = call("anthropic", ids=("t1",), system="at 10:00", messages=marked)
    uses = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t1"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1"}]},
    ]
    assert call("anthropic", system="at 10:01", messages=[*said("z"), *uses]).parent is first
    stored = call("responses", named="resp_1", input="r")
    assert call("responses", previous_response_id="resp_1", input="s").parent is stored
    plain = call("completions", " 4", prompt="Q: 2+2 A:")
    assert call("completions", prompt="Q: 2+2 A: 4 Q: 3+3 A:").parent is plain
    assert call("completions", prompt="Q: 2+2 A: five").parent is None


def test_a_program_gets_the_address_in_its_command_and_its_failure_is_ours(mock):
    source = """
    raw("/v1/chat/completions", {"messages": []}, base=sys.argv[1].removeprefix("base="))
    print("mine")
    sys.exit(3)
    """
    summary = record(mock(adder), [*program(source), "base={url}", "--api-key", "harness-s3cret"], status=1, stdin=None)
    assert summary["requests"]["ok"] == 1 and "exit status 3" in str(summary["verdict"])
    assert "harness-s3cret" not in Path("out/manifest.json").read_text() + Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("command", "cause"), [((), "after --"), (("nothing-here",), "Cannot run"), (("true",), "OPENAI_BASE_URL")]
)
def test_a_program_that_cannot_be_recorded(mock, command, cause):
    done = cli("record", "--url", mock().url, "--out", "out", "--", *command)
    assert done.returncode == 2 and cause in done.stderr


def test_a_call_that_only_tries_the_model_is_no_task(mock):
    record(mock(adder), program("chat('Say hello.'), talk('1 + 1')"))
    sample = {"id": 1, "scores": {"s": {"value": "C"}}, "messages": [{"role": "user", "content": "1 + 1"}]}
    sample |= {"started_at": iso(1e9), "completed_at": iso(4e9)}
    Path("log.json").write_text(json.dumps({"eval": {"task": "t"}, "samples": [sample]}))
    summary = summary_of(cli("score", "out", "--outcomes", "log.json", "--json"))
    assert summary["quality"]["attempted"] == 1 and "Say hello." in findings(summary)["extra_calls"]["message"]


def test_scratchpads_and_windows_are_one_episode_and_only_a_header_proves_a_limit_on_tasks(mock):
    source = """
    session = lambda name: sys.argv[1:] and name
    for n in range(4):
        pad, window = f"{n} + {n}?", [{"role": "user", "content": f"Work on {n}."}]
        for step in range(3):
            pad += chat(pad, session(f"pad {n}"))["content"] + " Observation: go on."
            window = [*window, chat(window, session(f"window {n}")), {"role": "user", "content": f"{n}.{step}"}][-3:]
    """
    flags = ("--slo", "task.p50<=60s")
    summary = record(mock(adder), program(source), *flags, status=1)
    assert (summary["agent"]["episodes"], summary["verdict"]["result"]) == (8, "unproven")
    assert "episodes_inferred" not in findings(record(mock(adder), [*program(source), "named"], out="b"))


def test_the_programs_own_start_is_no_part_of_the_run(mock):
    record(mock(adder), program("open('began', 'w').write(str(time.time_ns()))\ntalk('1 + 1')"))
    zero_ns = json.loads(Path("out/manifest.json").read_text())["outcome"]["zero_unix_ns"]
    assert zero_ns > int(Path("began").read_text()) - 1e6 and rows(infermeter.open_run("out"))[0]["due_ns"] >= 0


@pytest.mark.parametrize("calls", [0, 1])
def test_ctrl_c_ends_the_program(mock, calls):
    source = "chat('1 + 1')\n" * calls + "os.symlink(str(os.getpid()), 'pid')\nwhile True: time.sleep(9)"
    words = [COMMAND, "record", "--url", mock(adder).url, "--out", "out", "--json", "--", *program(source)]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        wait_until(Path("pid").is_symlink)
        process.send_signal(signal.SIGINT)
        summary = json.loads(process.stdout.read())
    assert (process.returncode, summary["requests"]["sent"]) == (130, calls) and is_gone(str(Path("pid").readlink()))
