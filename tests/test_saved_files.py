"""Files as people save them give the clean file's result, or a message that names the cause."""

import json
import zipfile
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from random import Random

import openpyxl
import pytest
from support import cli, run, write_jsonl

from infermeter import InfermeterError, workloads
from infermeter.decisions.arena.votes import read_votes
from infermeter.energy.meters import wall
from infermeter.spec import Spec
from infermeter.tasks import outputs
from infermeter.tasks.custom import custom_task
from infermeter.tasks.grading.numbers import in_full, parse_number
from infermeter.tasks.questions import load_questions
from infermeter.tasks.row_choices import options_of
from infermeter.workloads.files import DataFile, Row
from infermeter.workloads.media_reader import listed_options

AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
MOONCAKE = "timestamp,input_length,output_length\n"


def saved(text, name="d.csv"):
    Path(name).write_text(text)
    return name


def spec(**options):
    return Spec.parse({"url": "h"} | options)


def questions(file, grader, **options):
    asked = spec(dataset=file, grader=grader, **options)
    return load_questions(custom_task(asked), asked)


def items(file, grader, **options):
    return list(questions(file, grader, **options).items.values())


def sample(record):
    return workloads.load(spec(dataset=write_jsonl("d.jsonl", [record])), 0, None).measured.sample(0)


def keys(*cells, separator=","):
    text = f"question{separator}answer\n" + "".join(f'q{separator}"{cell}"\n' for cell in cells)
    return items(saved(text), "number")


def trace(file, **options):
    return workloads.load(spec(trace=file, **options), 0, None)


def seconds(header, times, **options):
    return list(trace(saved(header + "".join(f'"{time}",8,1\n' for time in times)), **options).due_ns / 1e9)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("d.xlsx")
    return book


@pytest.mark.parametrize(
    "text",
    [
        "question,A,B,C,D,answer\nq,w,x,y,z,C",
        "D,C,B,A,question,answer,E\nz,y,x,w,q,c,",
        "question,Option A,Option B,Option C,Option D,answer\nq,w,x,y,z,y",
        "question,choice_1,choice_2,choice_3,choice_4,answer\nq,w,x,y,z,3",
        "question,ending0,ending1,ending2,ending3,label\nq,w,x,y,z,2",
        "question;options;answer\nq;['w', 'x', 'y', 'z'];C",
        '{"question": "q", "options": {"A": "w", "B": "x", "C": "y", "D": "z"}, "answer": "C"}',
        '{"question": "q", "choices": {"text": ["w", "x", "y", "z"], "label": ["A", "B", "C", "D"]}, "answer": "C"}',
    ],
)
def test_options_are_sent_however_they_are_laid_out(text):
    [item] = items(saved(text), "choice")
    assert item.question.startswith("q\nA. w\nB. x\nC. y\nD. z\nChoose") and item.expected == "C"


def test_many_options_and_those_that_a_template_places():
    letters = ",".join("ABCDEFGHIJKLMN")
    assert "\nN. n\n" in items(saved(f"question,{letters},answer\nq,{letters.lower()},N"), "choice")[0].question
    [item] = items(saved("question,A,B,answer\nq,x,y,B"), "choice", template="{question} A: {A} B: {B}")
    assert item.question == "q A: x B: y"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,A,B,C,answer\nq,x,,z,A", "'B' is empty"),
        ("question,A,B,D,answer\nq,x,y,z,A", "skip one before 'D'"),
        ("question,option1,option2,answer\nq,2,1,1", "must be a letter"),
        ("question,options,answer\nq,['x' 'y'],A", "must be a list"),
    ],
)
def test_unclear_options_are_refused(text, cause):
    with pytest.raises(InfermeterError, match=cause):
        items(saved(text), "choice")


def test_a_list_as_numpy_prints_it_is_not_read_as_one_option():
    for read in (listed_options, options_of):
        assert read(Row("row 1", {"options": """['a', ' ', "it's 'b' 'c'"]"""})) == ["a", " ", "it's 'b' 'c'"]
        with pytest.raises(InfermeterError, match="'options' must be a list"):
            read(Row("row 1", {"options": "['a' 'b'\n \"c's\"]"}))


@pytest.mark.parametrize(
    "history",
    [
        [["u", "a"]],
        '[["u", "a"]]',
        [{"user": "u", "bot": "a"}],
        [{"from": "human", "value": "u"}, {"from": "gpt", "value": "a"}],
    ],
)
def test_system_and_history_are_sent_with_the_instruction(history):
    prompt = sample({"system": "s", "instruction": "i", "input": "x", "history": history}).request.prompt
    assert [(m["role"], m["content"]) for m in prompt] == [
        ("system", "s"), ("user", "u"), ("assistant", "a"), ("user", "i\n\nx"),
    ]  # fmt: skip


@pytest.mark.parametrize("count", [1, 2])
def test_sharegpt_calls_and_observations_are_replayed(count):
    call = {"name": "f", "arguments": {"x": 1}}
    turns = [
        ("human", "q"),
        ("function_call", json.dumps(call if count == 1 else [call, call])),
        ("observation", "r" if count == 1 else '["r", "r"]'),
        ("gpt", "a"),
    ]
    found = sample({"conversations": [{"from": f, "value": v} for f, v in turns], "tools": '[{"name": "f"}]'})
    assert found.request.fields == {"tools": [{"type": "function", "function": {"name": "f"}}]}
    [turn] = found.script
    calls = turn.reply[0]["tool_calls"]
    assert [call["function"] for call in calls] == [{"name": "f", "arguments": '{"x": 1}'}] * count
    assert turn.messages == [{"role": "tool", "content": "r", "tool_call_id": call["id"]} for call in calls]
    assert len({call["id"] for call in calls}) == count


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["(86.40)", "19-", "\u221219", "($1,200)", "$(5)", "(5 €)", "-$5"], "-86.4 -19 -19 -1200 -5 -5 -5"),
        (["2.500", "0,125", "1.234,50 €", "1,5 million", "19,-"], "2500 0.125 1234.5 1500000 19"),
        (["2.500", "1,250", "1 234", "1'234.5", "1,23,456", "Rs.500"], "2.5 1250 1234 1234.5 123456 500"),
        (["0.30000000000000004", "86.39999999999999", "9007199254740993"], "0.3 86.4 9007199254740993"),
        (["3/4 cup", "42%", "19-year-old", "x = -5", "about (5)", "2+2 #### 4", ".5"], "3/4 42 19 -5 5 4 0.5"),
    ],
)
def test_number_keys(cells, values):
    found = keys(*cells)
    assert [parse_number(in_full(item.expected)) for item in found] == [Fraction(value) for value in values.split()]
    # A run folder may hold one row without the others.
    task = custom_task(spec(dataset="d.csv", grader="number"))
    assert all(task.read(Row("", item.key["row"]), Random(0)).expected == item.expected for item in found)


@pytest.mark.parametrize("cell", ["Err:502", "#DIV/0!", "#N/A", "1-Feb", "1.2.3"])
def test_a_key_that_is_no_number_is_refused(cell):
    with pytest.raises(InfermeterError, match=r"line 2: 'answer' must (hold one number|be a value)"):
        keys(cell)


@pytest.mark.parametrize(("cells", "separator"), [(["2.500", "17"], ";"), (["2.500", "0,125", "1.5"], ",")])
def test_a_mark_that_the_column_leaves_open_is_refused(cells, separator):
    with pytest.raises(InfermeterError, match=r"line 2: .* thousands or decimals"):
        keys(*cells, separator=separator)


def test_a_traces_unit_is_read_or_asked_for():
    times = [0.0, 0.5, 1.25]
    with pytest.raises(InfermeterError, match="--trace-unit"):
        seconds(MOONCAKE, times)
    assert seconds(MOONCAKE, times, trace_unit="s") == times
    assert seconds(MOONCAKE.replace("timestamp", "Timestamp (s)"), times) == times
    assert seconds(MOONCAKE + "s,tokens,tokens\n", times) == times
    assert seconds(MOONCAKE, [0, 500, 1250]) == seconds(MOONCAKE, [0.5, 500.5, 1250.5]) == times
    for unit in (1, 1000, 10**6):
        assert seconds(MOONCAKE, [(1_700_000_000 + time) * unit for time in times]) == times
    assert len(seconds(MOONCAKE, times, concurrency=1)) == 3


@pytest.mark.parametrize(
    "times",
    [
        ["2024/05/31 23:59:58", "2024/06/01 00:00:01"],
        ["5/31/2024 11:59:58 PM", "6/1/2024 12:00:01 AM"],
        ["31/05/2024 23:59:58", "01/06/2024 00:00:01"],
        ["31.05.24 23:59:58,5", "01.06.24 00:00:01,5"],
        ["May 31, 2024 23:59:58 UTC", "1 June 2024 02:00:01 +02:00"],
        ["45443.9999768519", "45444.0000115741"],
        ["01/02/2024 10:00:00", "01/02/2024 10:00:03"],
    ],
)
def test_a_traces_dates(times):
    assert seconds(AZURE, times) == [0, 3]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2024 23:59:58", "02/02/2024 00:00:01"], "day or the month first"),
        (["5/31/2024 23:59"], "with its seconds"),
        (["0", "5"], "--trace-unit"),
    ],
)
def test_unclear_times_are_refused(times, cause):
    with pytest.raises(InfermeterError, match=cause):
        seconds(AZURE, times)


@pytest.mark.parametrize("count", ["4,808", "4.808", "4\u202f808", "4808.0", "4.808E+03"])
def test_counts_with_a_units_row_and_a_total(count):
    text = f'```csv\n{AZURE},-,-\n2024-05-31 23:59:58,"{count}",2\nTotal,4808,2\n```'
    assert trace(saved(text)).measured.sample(0).request.max_tokens == 2
    assert [row.whole("ContextTokens") for row in DataFile("d.csv", columns=["ContextTokens"])] == [4808]


def test_spellings_of_a_model_are_one_model():
    text = "model_a,model_b,winner\nGPT-4o,Caf\u00e9,model_a\ngpt-4o,Cafe\u0301,CAF\u00c9\nGPT 4o ,caf\u00e9\u200b,Tie"
    assert read_votes([saved(text)]).pairs == {("GPT-4o", "Caf\u00e9"): [1, 1, 1]}


def test_spellings_of_a_category_and_of_a_status():
    asked = questions(saved("question,answer,category\nq,a,Maths\nr,b, maths"), "exact")
    assert {item.category for item in asked.items.values()} == {"Maths"}
    rows = DataFile(saved("sample,text,status\n0,a,OK \n1,b,Failed"))
    assert [outputs._record(row, "", 0, asked).status for row in rows] == ["ok", "failed"]


@pytest.mark.parametrize(
    "text",
    [
        "time,reading\n2026-12-29 14:07:48,311.2W\n2026-12-29 14:07:49,1.3 kW\nEnd time,unknown",
        "Meter log\nStart time,2026-12-29 14:07\n\nTIME,WATTS\n12/29/2026 14:07:48,311.2\n12/29/2026 2:07:49 PM,1300",
        "Datum;Zeit;Leistung [W]\n29.12.2026;14:07:48;311,2\n29.12.2026;14:07:49;1.300\nAverage;;805,6",
        "2026-12-29 14:07:48;311,2\n2026-12-29 14:07:49;1300,0",
        "time,power\n,kW\n2026-12-29 14:07:48,0.3112\n# paused\n2026-12-29 14:07:49,1.3\n2026-12-29 14:0",
        "time;watts;°C\n2026-12-29 14:07:48;311.200;20\n2026-12-29 14:07:49;1300;20",
    ],
)
def test_a_wall_meters_log(text):
    Path("wall.log").write_text(text, "windows-1252")
    began = datetime(2026, 12, 29, 14, 7, 48, tzinfo=UTC).timestamp()
    readings = wall.read(Path("wall.log"), wall.WallLayout(UTC))
    assert [(at - began, round(value.watts, 6)) for at, value in readings] == [(0, 311.2), (1, 1300)]


@pytest.mark.parametrize(("month", "day"), [(1, 2), (2, 1)])
def test_the_runs_date_settles_a_logs(month, day):
    began = datetime(2026, month, day, 10, tzinfo=UTC).timestamp()
    file = saved("time,watts\n01/02/2026 10:00:00,5\n01/02/2026 10:00:01,5")
    assert wall.read(Path(file), wall.WallLayout(UTC), near=began)[0][0] == began


def test_a_workbook_reads_as_its_csv():
    rows = [["My test"], [], ["question", "answer", "category"], ["a", 2.125], ["b", "0,125"], ["c", 0.25, 7]]
    book = workbook(notes=[["Read me"]], data=rows)
    book["data"]["B6"].number_format = "0%"
    book.save("d.xlsx")
    found = [(item.question, item.expected, item.category) for item in items("d.xlsx", "number")]
    assert found == [("a", "2.125", None), ("b", "0.125", None), ("c", "25%", "7")]

    moments = [datetime(2024, 5, 31, 23, 59, 58, 500_000), datetime(2024, 6, 1)]
    workbook(trace=[AZURE.strip().split(","), *([moment, 8, 1] for moment in moments)])
    assert list(trace("d.xlsx").due_ns) == [0, 1.5e9]
    workbook(log=[["Time", "Power (W)"], *([moment, 311.2] for moment in moments)])
    assert [value.watts for _, value in wall.read(Path("d.xlsx"), wall.WallLayout(UTC))] == [311.2, 311.2]


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ({"one": [["prompt"], ["a"]], "two": [["prompt"], ["b"]]}, "sheets 'one' and 'two'"),
        ({"one": [["prompt", "max_tokens"], ["a", "=1+1"]]}, "formula in B2 has no stored result"),
        ({"one": [["prompt", "max_tokens"], ["a", "#REF!"]]}, "sheet 'one', row 2: 'max_tokens' must be"),
    ],
)
def test_an_unclear_workbook_is_refused(sheets, cause):
    workbook(**sheets)
    with pytest.raises(InfermeterError, match=cause):
        workloads.load(spec(dataset="d.xlsx"), 0, None)


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [("xl/workbook.xml", 65 << 20, "more than 64 MiB"), ("xl/workbook.xml", 1, "as a workbook"), ("a", 1, "zip")],
)
def test_an_archive_that_is_no_usable_workbook_is_refused(name, size, cause):
    with zipfile.ZipFile("d.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, bytes(size))
    with pytest.raises(InfermeterError, match=cause):
        list(DataFile("d.xlsx"))


def test_a_workbook_is_run_and_graded_again(mock):
    workbook(data=[["question", "A", "B", "answer"], ["q", 1.5, "two", "B"]])
    server = mock()
    result = run(server, dataset="d.xlsx", grader="choice")
    assert server.posts[-1].body["messages"][-1]["content"].startswith("q\nA. 1.5\nB. two\n")
    assert cli("score", result.folder, "--grader", "exact").returncode == 0
