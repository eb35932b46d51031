"""BFCL's matching rules, and MLPerf's edge-agentic gate."""

import json
from pathlib import Path

import pytest
from support import cli, findings, write_jsonl
from support.agents import calling
from support.answering import graded_run, says

from infermeter import InfermeterError
from infermeter.spec import Spec
from infermeter.tasks.agents.bfcl import SUITE, edge
from infermeter.tasks.agents.bfcl.data import OfferedFunction, Parameters
from infermeter.tasks.agents.bfcl.literals import read_literal
from infermeter.tasks.agents.bfcl.matching import mismatch
from infermeter.tasks.agents.tools import AskedCall


def concrete(accepted):
    """The last accepted value of everything that has one."""
    if isinstance(accepted, dict):
        given = {name: [value for value in values if value != ""] for name, values in accepted.items()}
        return {name: concrete(values[-1]) for name, values in given.items() if values}
    return [concrete(item) for item in accepted] if isinstance(accepted, list) else accepted


def right_calls(case):
    return [(name.replace(".", "_"), concrete(own)) for call in case.key["truth"] or () for name, own in call.items()]


def load(dataset, **options):
    return list(
        SUITE.cases(Spec.parse({"url": "unused", "task": "bfcl", "dataset": dataset, **options})).by_index.values()
    )


def test_the_published_answers_pass_and_silence_passes_only_irrelevance(shared):
    cases = load(shared / "data/bfcl")
    faults = [SUITE.open(c).fault("", [AskedCall(name, given, "") for name, given in right_calls(c)]) for c in cases]
    # Two answers allow an optional parameter that their function lacks, which BFCL's rules refuse.
    assert len(cases) == 1240 and [fault.split()[-1] for fault in faults if fault] == ["permeability", "type"]
    assert [case.category for case in cases if not SUITE.open(case).fault("No.", [])] == ["irrelevance"] * 240
    assert not any(f'"type": "{kind}"' in json.dumps([c.tools for c in cases]) for kind in ("dict", "float", "tuple"))


@pytest.mark.parametrize(
    ("schema", "accepted", "right", "wrong"),
    [
        ({"type": "integer"}, [5], [5], [5.0, "5", 6, None]),
        ({"type": "float"}, [2.0], [2, 2.0], ["2.0", 10**400]),
        ({"type": "number"}, [2.0], [2, 2.0], ["2.0"]),
        ({"type": "object"}, [{"a": ["X"]}], [{"a": "x"}], [{"a": "y"}]),
        ({"type": ["string", "null"]}, ["a"], ["A"], [1]),
        ({"type": "boolean"}, [True, ""], [True], [1, "true"]),
        ({"type": "string"}, ["New York, NY", "-1.5"], ["new-york ny", "15"], ["York", 15]),
        ({"type": "integer"}, ["my_count"], ["my_count"], ["MY_COUNT", 3]),
        ({"type": "array", "items": {"type": "string"}}, [["a b", "c"]], [["AB", "c"]], [["c", "a b"], "a b"]),
        ({"type": "array", "items": {"type": "integer"}}, [[1, 2]], [[1, 2]], [[1.0, 2], [1]]),
        (
            {"type": "dict"},
            [{"a": ["X"], "b": [1, ""]}],
            [{"a": "x"}, {"a": "X", "b": 1}],
            [{"b": 1}, {"a": "X", "c": 1}],
        ),
        (
            {"type": "array", "items": {"type": "dict"}},
            [[{"a": [1]}, {"a": [2]}]],
            [[{"a": 1}, {"a": 2}]],
            [[{"a": 2}, {"a": 1}], [3, 4]],
        ),
    ],
)
def test_values(schema, accepted, right, wrong):
    functions = [OfferedFunction("m.f", Parameters({"x": schema}))]
    found = [
        mismatch([AskedCall("m_f", {"x": x}, "")], [{"m.f": {"x": accepted}}], functions, None) for x in right + wrong
    ]
    assert [fault is None for fault in found] == [True] * len(right) + [False] * len(wrong)


def test_calls_match_in_any_order_but_in_number_name_and_parameters():
    number = {"type": "integer"}
    functions = [OfferedFunction("f", Parameters(dict.fromkeys("xyz", number), required=["x"]))]
    truth = [{"f": {"x": [1], "y": [0, ""]}}, {"f": {"x": [2], "y": [7]}}]

    def fault(*arguments, name="f"):
        return mismatch([AskedCall(name, given, "") for given in arguments], truth, functions, None)

    second = {"x": 2, "y": 7}
    assert fault(second, {"x": 1}) is None
    assert fault(second) == "it made 1 call, not 2" and fault(second, second, name="g") == "it did not call f"
    assert fault({"x": 1}, {"x": 2}) == "f lacks y" and fault({"x": 1, "z": 1}, second) == "f should not be given z"


@pytest.mark.parametrize(
    ("text", "kinds", "value"),
    [
        ("42L", ("Java", "long"), 42),
        ("42", ("Java", "long"), "42"),
        ("new int[]{1, 2}", ("Java", "Array", "integer"), [1, 2]),
        ('new ArrayList<>(Arrays.asList("a", "b"))', ("Java", "ArrayList", "String"), ["a", "b"]),
        ('new HashMap<String, Object>() {{ put("a", 1); put("b", "x"); }}', ("Java", "HashMap"), {"a": 1, "b": "x"}),
        ("[[1, 2], [3]]", ("JavaScript", "array", "array"), [[1, 2], [3]]),
        ("{a: true, 'b': ['x', 1.5]}", ("JavaScript", "dict"), {"a": True, "b": ["x", 1.5]}),
    ],
)
def test_literals(text, kinds, value):
    assert read_literal(text, *kinds) == value


def test_a_run_on_the_public_data(mock, shared):
    data = shared / "data/bfcl"
    calls = {case.messages[-1]["content"]: right_calls(case) for case in load(data, subset=30)}
    server = mock(lambda post: calling(*c) if (c := calls[post.body["messages"][-1]["content"]]) else says("No."))
    summary = graded_run(server, task="bfcl", dataset=data, subset=30, concurrency=4).summary
    assert summary["quality"]["metrics"]["accuracy"]["value"] == 1 and len(server.posts) == 30
    assert summary["agent"]["calls"] == {"total": sum(map(len, calls.values())), "invalid": 0}
    made_up = graded_run(mock(calling(("TOOL", {}))), task="bfcl", dataset=data, subset=2).summary
    assert made_up["agent"]["calls"] == {"total": 2, "invalid": 2}


def test_the_normalised_score_weighs_each_group_in_its_own_way():
    counts = {"simple_python": (10, 10), "simple_java": (0, 2), "parallel": (3, 4)}
    counts |= {"live_simple": (1, 1), "live_multiple": (0, 3), "irrelevance": (1, 1), "live_irrelevance": (0, 9)}
    assert edge.scores(counts) == {
        "overall": 50,
        "normalised": 45.83,
        "non_live": 62.5,
        "live": 25,
        "hallucination": 50,
    }


SIZES = {
    "simple_python": 400, "simple_java": 100, "simple_javascript": 50, "multiple": 200, "parallel": 200,
    "parallel_multiple": 200, "live_simple": 258, "live_multiple": 1053, "live_parallel": 16,
    "live_parallel_multiple": 24, "irrelevance": 240, "live_irrelevance": 884, "live_relevance": 16,
}  # fmt: skip


def test_the_gate_is_judged_only_on_the_whole_sample(mock):
    """The files have the sizes of BFCL v4's. The model fails the live group, which sinks only the normalised score."""
    Path("data/possible_answer").mkdir(parents=True)
    for subset, size in SIZES.items():
        row = {"question": [[{"role": "user", "content": subset}]], "function": [{"name": "f", "parameters": {}}]}
        write_jsonl(f"data/BFCL_v4_{subset}.json", [row | {"id": str(n)} for n in range(size)])
        answers = [{"id": str(n), "ground_truth": [{"f": {}}]} for n in range(size)]
        write_jsonl(f"data/possible_answer/BFCL_v4_{subset}.json", answers)
    silent = ("irrelevance", "live_irrelevance", "live_multiple")
    server = mock(lambda post: says("No.") if post.body["messages"][0]["content"] in silent else calling(("f", {})))
    command = ["mlperf", "run", "edge-agentic", "--url", server.url, "--dataset", "data", "--json"]

    done = cli(*command, "--concurrency", 8)
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["edge_agentic"]["samples"]) == (1, 995)
    assert [(c["observed"], c["result"]) for c in summary["verdict"]["checks"]] == [(89.45, "pass"), (79.41, "fail")]
    assert "one request at a time" in findings(summary)["edge_agentic_differs"]["message"]
    assert {"temperature": 0, "seed": 42, "tool_choice": "auto", "max_tokens": 1024}.items() <= server.posts[
        0
    ].body.items()

    quick = cli(*command, "--quick")
    assert (quick.returncode, json.loads(quick.stdout)["verdict"]["result"]) == (0, "unproven")
    repeated = graded_run(server, task="edge-agentic", dataset="data", subset=5, requests=995, concurrency=8).summary
    assert (repeated["edge_agentic"]["samples"], repeated["verdict"]["result"]) == (5, "unproven")
    missed = cli(*command, "--quick", "--subset", 995, "--concurrency", 8)
    assert (missed.returncode, json.loads(missed.stdout)["verdict"]["result"]) == (1, "fail")
    assert "only the accuracy gate" in cli(*command, "--mode", "performance").stderr


def test_bad_data_is_named():
    with pytest.raises(InfermeterError, match="does not exist"):
        load("nowhere")
    with pytest.raises(InfermeterError, match="no single-turn subset"):
        load(".")
    with pytest.raises(InfermeterError, match="possible_answer"):
        load(write_jsonl("BFCL_v4_multiple.json", [{"id": "1"}]))
    with pytest.raises(InfermeterError, match=r"line 1.*'function' is not in BFCL's form"):
        load(write_jsonl("BFCL_v4_irrelevance.json", [{"id": "1", "function": 3}]))
