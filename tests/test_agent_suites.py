"""The generated suites and the statistics, without a run."""

import gzip
import hashlib
import json
import re
from collections import Counter
from statistics import mean
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agents import at_random, fixed, play, research_solver, support_solver
from support.records import manifest_of

from infermeter.spec import Spec
from infermeter.tasks import figures, findings
from infermeter.tasks.agents.calculator import calculate
from infermeter.tasks.agents.catalog import find_suite
from infermeter.tasks.agents.protocols import NativeCalls, TextCalls
from infermeter.tasks.agents.tool_executor import ToolExecutor
from infermeter.tasks.agents.tools import AskedCall, Refused, from_function
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.scores import Grading, Score

SOLVERS = {"support-agent": support_solver, "research-agent": research_solver}


def cases(task, **options):
    return list(find_suite(task).cases(Spec.parse({"url": "unused", "task": task, **options})).by_index.values())


@pytest.mark.parametrize("task", SOLVERS)
@pytest.mark.parametrize("options", [{}, {"subset": 15, "seed": 7, "stress": "distractors:4"}])
def test_a_solver_that_sees_only_the_prompt_and_the_tools_passes_with_the_fewest_calls(task, options):
    for case, fault, calls in play(SOLVERS[task], task, **options):
        assert fault is None, case.messages
        assert len(calls) == case.fewest_calls
        assert all(call.useful and not call.redundant for call in calls)


@pytest.mark.parametrize("task", SOLVERS)
def test_doing_nothing_never_passes_and_chance_hardly_ever(task):
    assert all(fault for _, fault, _ in play(fixed(reply="I am sorry, I cannot do that."), task))
    assert mean(fault is None for _, fault, _ in play(at_random, task)) <= 0.02


def test_a_support_case_needs_the_right_state_and_the_right_words():
    def silent(*prompt):
        yield from support_solver(*prompt)
        return "All done."

    def generous(system, email, tools):
        reply = yield from support_solver(system, email, tools)
        [orders] = yield [("list_orders", {"email": email.split()[1]})]
        yield [("give_credit", {"order_id": min(json.loads(orders)), "amount": 0.01})]
        return reply

    assert all(fault.startswith("the reply does not ") for _, fault, _ in play(silent, "support-agent", subset=21))
    assert all(re.match(r"A\d+ credit: ", fault) for _, fault, _ in play(generous, "support-agent", subset=21))


def test_a_hundred_tasks_are_not_a_few_templates():
    def templates(texts):
        return len({re.sub(r'(the [a-z ]+ of )*"[^"]*"|\d[\d.-]*', "_", text) for text in texts})

    support, research = (cases(task, subset=100) for task in SOLVERS)
    assert templates(" ".join(list(case.key["shop"][1].values())[:11]) for case in support) >= 90
    assert templates(case.messages[1]["content"] for case in research) >= 25


def test_the_support_suite_calls_for_every_action():
    actions = Counter(name for case in cases("support-agent") for name, _ in case.key["actions"])
    assert actions.keys() == {"cancel_order", "change_address", "refund", "give_credit", "escalate", "decline"}


@pytest.mark.parametrize(("task", "digest"), [("support-agent", "626d8d7616e2"), ("research-agent", "c1faed92b816")])
def test_a_seed_gives_the_same_cases_for_good(task, digest):
    made = cases(task, subset=30)
    assert hashlib.sha256(msgspec.json.encode(made)).hexdigest()[:12] == digest, "a change needs a new rule version"
    assert cases(task, subset=4, difficulty="hard") == made[2:12:3]
    assert not {str(case.messages) for case in made} & {str(c.messages) for c in cases(task, subset=30, seed=1)}
    easy, medium, hard = (mean(case.fewest_calls for case in made[level::3]) for level in range(3))
    assert easy < medium < hard


@pytest.mark.parametrize("task", SOLVERS)
@pytest.mark.parametrize("kind", ["typos", "distractors", "context"])
def test_stress_changes_what_is_read_and_not_the_answer(task, kind):
    stressed, plain = cases(task, subset=6, stress=f"{kind}:0,4"), cases(task, subset=6)
    assert stressed[::2] == plain
    assert all(a != b and a.expected == b.expected for a, b in zip(stressed[1::2], plain, strict=True))


def test_pass_hat_k_of_tau_bench_is_as_published(shared):
    with gzip.open(shared / "data/tau_bench/gpt-4o-airline_trajectories.jsonl.gz") as file:
        trials = [(row["task_id"], row["reward"]) for row in map(json.loads, file)]
    scores = [Score(request_id="", sample=task, outcome="wrong", score=r, passed=r == 1) for task, r in trials]
    found = figures.metrics(Grading(format_version=1, task="", rule="", pass_metric="success_rate"), scores, [], [4])
    published = {"success_rate": 0.420, "pass^2": 0.273, "pass^3": 0.220, "pass^4": 0.200}
    assert {name: round(found[name].value, 3) for name in published} == published
    assert all(found[name].low < found[name].value < found[name].high for name in published)


def test_the_calculator_does_arithmetic_and_nothing_else():
    assert [calculate(s) for s in ("0.1 + 0.2", " -(3 - 5) * 50", "1/3", "0")] == ["0.3", "100", "0.333333", "0"]
    for bad in ("9**9**9", "abs(1)", "1/0", "1,000 + 2", "", "1e999", "'a'*3", "(" * 400, "\0"):
        with pytest.raises(Refused):
            calculate(bad)


ODD = st.text('f.{}[]": 1é\n', max_size=8)
CALL = '{"name": "f", "arguments": {"x": 1}}'


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f"Let me see.<tool_call>{CALL}</tool_call>\n<tool_call>\n{CALL}", [("f", {"x": 1})] * 2),
        (f"<tool_call>[{CALL}, {CALL}]</tool_call>", [("f", {"x": 1})] * 2),
        (f"```json\n{CALL}\n```", [("f", {"x": 1})]),
        (f"<tool_call>{CALL}</tool_call><tool_response>7</tool_response><tool_call>{CALL}", [("f", {"x": 1})]),
        ('<tool_call>{"name": "f", "arguments": "{\\"x\\": 1}"}', [("f", {"x": 1})]),
        ('<tool_call>{"name": "f", "arguments": [1]}', [("f", None)]),
        ('<tool_call>{"name": "f", "arguments": {"x": NaN}}', [("", None)]),
        ('<tool_call>{"name": "f\\ud800"}', [("", None)]),
        ("<tool_call>f(x=1)</tool_call>", [("", None)]),
        ('{"name": "Ada", "age": 36}', []),
    ],
)
def test_calls_in_text(text, calls):
    assert [(call.name, call.arguments) for call in TextCalls().calls(text, None, 0)] == calls


@given(st.lists(st.tuples(st.sampled_from(["", "a"]), ODD, ODD | st.just('{"x": 1}')), min_size=1, max_size=4))
def test_whatever_was_called_the_history_is_one_that_servers_take(written):
    calls = NativeCalls().calls("", json.dumps([{"id": i, "name": n, "arguments": a} for i, n, a in written]), 3)
    said, *answers = NativeCalls().follow_up("", calls, ["result"] * len(calls))
    ids = [call["id"] for call in said["tool_calls"]]
    assert ids == [answer["tool_call_id"] for answer in answers] and len(set(filter(None, ids))) == len(written)
    for call in said["tool_calls"]:
        assert isinstance(json.loads(call["function"]["arguments"]), dict)
        assert re.fullmatch(r"[\w.-]+", call["function"]["name"], re.A)


def test_an_injected_failure_does_not_hide_a_bad_call():
    def add(amount: int):
        return amount

    bench = ToolExecutor(SimpleNamespace(tools={"add": from_function(add)}), (0, 0), failure_share=1)
    calls = [AskedCall("add", arguments, "") for arguments in ({"amount": "many"}, {"amount": 1})]
    assert [called.outcome for called in bench.run(calls, 0, "seed")] == ["invalid", "injected"]


def test_an_agents_findings_speak_of_episodes_and_tasks():
    grading = Grading(format_version=1, task="support-agent", rule="1", pass_metric="success_rate")
    outcomes = enumerate(["truncated", "cancelled", "ungraded"])
    scores = [Score(request_id=str(n), sample=n, outcome=outcome) for n, outcome in outcomes]
    details = TaskDetails(task=grading.task, source="", questions=9, available=9, questions_sha256="")
    found = findings.find(
        figures.summarise(grading, scores, []), details, manifest_of(task=grading.task), grading, scores
    )
    said = " ".join(f"{finding.message} {finding.next_step}" for finding in found)
    assert len(found) == 4 and "1 of 2 episodes" in said and "2 of 9 tasks" in said
    assert not re.search("repl|question|infermeter score", said)
