"""A workbook's cells are what the sheet shows, or are refused. What each format shows is model-labelled."""

import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path
from random import Random

import openpyxl
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from infermeter import InfermeterError, workloads
from infermeter.spec import Spec
from infermeter.tasks.custom import custom_task, graded_by
from infermeter.tasks.questions import load_questions
from infermeter.tasks.task import ReplyText
from infermeter.workloads.files import DataFile

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


def save(*rows, merged=()):
    """A pair is a value and its format."""
    book = openpyxl.Workbook()
    for line, row in enumerate(rows, 1):
        for place, content in enumerate(row, 1):
            cell = book.active.cell(line, place)
            cell.value, cell.number_format = content if isinstance(content, tuple) else (content, "General")
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("d.xlsx")


def rewrite(*changes, more=None):
    """As another program would have written it."""
    with zipfile.ZipFile("d.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in changes:
        assert any(old in text for text in parts.values())
        parts = {name: text.replace(old, new) for name, text in parts.items()}
    with zipfile.ZipFile("d.xlsx", "w") as archive:
        for name, text in (parts | (more or {})).items():
            archive.writestr(name, text)


def rows():
    return list(DataFile("d.xlsx", columns=["prompt"]))


def items(grader, **options):
    spec = Spec.parse({"url": "h", "dataset": "d.xlsx", "grader": grader} | options)
    return list(load_questions(custom_task(spec), spec).items.values())


def test_cells_are_text_as_the_sheet_shows_them():
    shown = {
        (2134, "00000"): "02134", (5551234, "000-0000"): "555-1234", (3.1, "0.00"): "3.10", (2.5, "0"): "3",
        (0.5, "#.##"): ".5", (-1234.5, "#,##0.0"): "-1,234.5", (12.5, "$0.00"): "$12.50", (1234, '0.0,"k"'): "1.2k",
        (12.5, "#,##0.00\\ [$€-407]"): "12.50 €", (-5, "0;[Red](0)"): "(5)", (-5, ACCOUNTING): "$(5.00)",
        (0, ACCOUNTING): "$-", (0.075, "0.0%"): "7.5%", (12345, "0.00E+00"): "1.23E+04", (5, 'General" kg"'): "5 kg",
        (1 / 3, "# ?/?"): "1/3", (2.5, "# ??/??"): "2 1/2", (0.5, "?/8"): "4/8", (2, "# ?/?"): "2",
        (time(9, 30), "hh:mm"): "09:30", (time(21, 5), "h:mm AM/PM"): "9:05 PM", (date(2024, 1, 2), "m/d"): "1/2",
        (date(1969, 7, 20), "[$-809]d\\ mmmm\\ yyyy;@"): "20 July 1969", (date(1969, 7, 20), "mm-dd-yy"): "1969-07-20",
        (datetime(2024, 3, 1, 0, 4, 5, 260_000), "ddd mmm-yy mm:ss.0"): "Fri Mar-24 04:05.3",
        (timedelta(hours=26, minutes=5), "[h]:mm"): "26:05",
    }  # fmt: skip
    save(["prompt"], *([cell] for cell in shown))
    assert [row.text("prompt") for row in rows()] == list(shown.values())


def test_options_and_keys_are_as_shown_but_numbers_go_by_value():
    save(["prompt", "A", "B", "answer", "max_tokens"], ["q", (12.5, "$0.00"), (0.5, "?/?"), "B", (1200, '0.0,"k"')])
    [item] = items("choice")
    assert item.question.startswith("q\nA. $12.50\nB. 1/2\n") and item.max_tokens == 1200
    save(["prompt", "answer"], [(7, "000"), (3.125, "0.00")])
    assert [(item.question, item.expected) for item in items("exact") + items("number")] == [
        ("007", "3.13"),
        ("007", "3.13 | 3.125"),
    ]


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ((10 / 3, "0.00"), ["3.33", "3.33333333333333"], ["3.3", "3"]),
        ((-1234.567, "$#,##0.00;($#,##0.00)"), ["-$1,234.57", "-1234.567"], ["1234.57"]),
        ((0.256, "0%"), ["26%", "25.6%"], ["25%"]),
        ((1 / 3, "?/?"), ["1/3"], ["3"]),
        ((1200, '0.0,"k"'), ["1200"], ["1.2"]),
    ],
)
def test_a_number_passes_as_its_key_is_shown_or_stored(cell, right, wrong):
    save(["prompt", "answer"], ["q", cell])
    task, [item] = graded_by("number", Spec.parse({"url": "h"})), items("number")
    assert [reply for reply in right + wrong if task.grade(item, ReplyText(reply)).score] == right


@pytest.mark.parametrize("grader", ["exact", "contains", "f1", "number", "math", "regex"])
@pytest.mark.parametrize("error", ["#REF!", " #N/A", "Err:502", "#WERT!"])
def test_an_error_that_was_saved_as_csv_is_refused_where_it_is_used(grader, error):
    Path("d.csv").write_text(f"prompt,answer,note\nWhat is {error}?,1,{error}\nq,{error},\n")
    task = graded_by(grader, Spec.parse({"url": "h"}))
    first, second = DataFile("d.csv", columns=("prompt",))
    assert task.read(first, Random(0)).expected == "1"
    with pytest.raises(InfermeterError, match="line 3: 'answer' must be a value, not a spreadsheet's error"):
        task.read(second, Random(0))


def test_a_traces_times_are_not_cut_to_what_is_shown():
    times = (datetime(2024, 5, 31, 23, 59, 59) + timedelta(seconds=seconds) for seconds in (0, 1.25))
    save(["TIMESTAMP", "ContextTokens", "GeneratedTokens"], *([(at, "mm:ss.0"), 8, 1] for at in times))
    assert list(workloads.load(Spec.parse({"url": "h", "trace": "d.xlsx"}), 0, None).due_ns) == [0, 1.25e9]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("#REF!", "not the error '#REF!'"),
        ((5, '[>9]0;"few"'), "has the format"),
        ((date(2024, 1, 2), "[$-407]mmmm"), "format"),
    ],
)
def test_a_cell_with_no_known_text_is_refused_where_it_is_used(cell, cause):
    save(["prompt", "answer", "note"], ["q", "a", cell])
    assert len(items("exact")) == 1
    for options in ({"answer_column": "note"}, {"prompt_column": "note"}, {"template": "{prompt} {note}"}):
        with pytest.raises(InfermeterError, match=f"row 2: 'note' .*{cause}"):
            items("exact", **options)


def test_a_cell_that_is_merged_over_rows_counts_for_each():
    table = [["system", "prompt"], ["Be brief.", "a"], [None, "b"], [], [None, "c"], [None, "d"]]
    save(["Title"], [], *table, merged=["A1:B1", "A4:A7", "B5:B6"])
    assert [(row.get("system"), row.get("prompt")) for row in rows()] == [
        *(("Be brief.", prompt) for prompt in "abc"),
        (None, "d"),
    ]


@pytest.mark.parametrize(("result", "calculated"), [(0, False), (42, False), (0, True)])
def test_a_librarys_placeholder_is_no_result(result, calculated):
    save(["prompt"], ["=6*7"])
    rewrite(("</f>", f"</f><v>{result}</v>"), *[('fullCalcOnLoad="1"', "")] * calculated)
    if result or calculated:
        assert rows()[0].get("prompt") == result
    else:
        with pytest.raises(InfermeterError, match="formula in A2 has no stored result"):
            rows()


def test_escapes_in_text_are_undone_once():
    save(["prompt"], [0])
    runs = "<r><t>a_x000D_b </t></r><r><t>_x005F_x000D_ x005F_</t></r><rPh><t>reading</t></rPh>"
    listed = f'<Override PartName="/xl/strings.xml" ContentType="{SHARED_STRINGS}"/><Override PartName="/xl/styles'
    strings = {"xl/strings.xml": f'<sst xmlns="{SHEET_MAIN_NS}"><si>{runs}</si></sst>'}
    rewrite(('t="n"', 't="s"'), ('<Override PartName="/xl/styles', listed), more=strings)
    assert rows()[0].get("prompt") == "a\rb _x000D_ x005F_"


def test_a_rows_request_fields_have_their_values_and_not_what_the_sheet_shows():
    save(["prompt", "temperature", "seed"], ["Hi", (0.75, "0.0"), (1234567, "0.00E+00")])
    request = workloads.load(Spec.parse({"url": "h", "dataset": "d.xlsx"}), 0, None).measured.sample(0).request
    assert request.fields == {"temperature": 0.75, "seed": 1234567}
