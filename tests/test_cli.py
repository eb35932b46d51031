import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys
import threading

import pytest
from support import COMMAND, ROOT, cli, run
from support.responses import stream, whole

import infermeter
from infermeter.model.metrics import TPOT, TTFT
from infermeter.render.progress import Snapshot, describe
from infermeter.render.text import number

HOSTILE = '=1+1 </script><b>[red]x[/red]\x1b[2J "quoted",\nnext\u2028line'


@pytest.mark.parametrize(
    ("flags", "status", "first_word"),
    [
        ("--requests 2", 0, "DONE"),
        ("--requests 50 --slo e2e.p90<=60s", 0, "PASS"),
        ("--requests 2 --slo e2e.p90<=60s", 1, "UNPROVEN"),
        ("--requests 2 --slo e2e.p90<=1us", 1, "FAIL"),
    ],
)
def test_the_verdict_comes_first_and_sets_the_exit_status(simulator, flags, status, first_word):
    done = cli("run", "--url", simulator, "--osl", 2, *flags.split())
    assert (done.returncode, done.stdout.split(":")[0]) == (status, first_word)
    assert "Simulated" in done.stdout


@pytest.mark.parametrize(("failures", "status"), [(1, 0), (2, 1)])
def test_over_one_percent_of_failures_is_a_failed_gate(mock, failures, status):
    server = mock(lambda request: [whole({}, 500)] if request.number < failures else stream())
    assert cli("run", "--url", server.url, "--requests", 100).returncode == status


def test_json_is_one_object_on_standard_output(simulator):
    done = cli("run", "--url", simulator, "--requests", 2, "--osl", 2, "--json", "--out", "out")
    assert json.loads(done.stdout) == infermeter.open_run("out").summary | {"folder": "out"}
    assert "must be above 0" in json.loads(cli("run", "--url", simulator, "--rate", 0, "--json").stdout)["error"]


def test_a_misspelt_flag_gets_the_nearest():
    done = cli("run", "--concurency", 2)
    assert done.returncode == 2 and "--concurrency" in done.stderr


def test_help_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "infermeter", "run", "-h"], capture_output=True)
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert b"--slo" in done.stdout and not imported & {"numpy", "pyarrow", "rich", "jinja2", "huggingface_hub"}


def test_progress_is_plain_lines_in_a_pipe(mock):
    piped = cli("run", "--url", mock([1.0, *stream()]).url, "--requests", 1).stderr
    assert "in flight" in piped and "\x1b" not in piped


def test_progress_is_one_line_on_a_terminal(mock):
    redrawn, shown, (ours, theirs) = threading.Event(), b"", pty.openpty()
    command = [COMMAND, "run", "--url", mock([redrawn.wait, *stream()]).url, "--requests", "1"]
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        while shown.count(b"in flight") < 2:
            shown += os.read(ours, 65536)
        redrawn.set()
    os.close(ours)
    assert shown.count(b"\n") == 1


def test_the_summary_fits_a_small_terminal():
    """On a stored run, since a live one has more findings when the machine is busy."""
    small = os.environ | {"COLUMNS": "80", "LINES": "24", "FORCE_COLOR": "1", "TERM": "xterm"}
    shown = cli("report", shutil.copytree(ROOT / "tests/fixtures/v1-complete", "run"), env=small).stdout
    assert shown.count("\n") < 24 and "Goodput" in shown


def test_the_progress_line():
    now = Snapshot(False, 10, 1000, None, 98, 2, 7, {TTFT: [30, 10, 20], TPOT: [5.0]})
    assert describe(now, 10) == "100/1,000  1 min 30 s left  2 failed  10.0/s  7 in flight  TTFT 20.0 ms  TPOT 5.00 ms"


def test_numbers_keep_three_figures():
    assert [number(n) for n in (0, 0.0123, 1.234, 99.96, 12345.6)] == ["0", "0.012", "1.23", "100", "12,346"]


def test_a_servers_text_cannot_drive_the_terminal(mock):
    done = cli("run", "--url", mock([whole({"error": HOSTILE}, 500)]).url, "--requests", 1)
    assert "[red]x[/red]" in done.stdout and "\x1b" not in done.stdout


def test_export_gives_the_same_rows_in_each_form(mock):
    server = mock(lambda request: [whole({"error": "no"}, 500)] if request.number else stream(1, word=HOSTILE))
    folder = run(server, requests=2).folder
    ok, failed = exported = [
        json.loads(line) for line in cli("export", folder, "--format", "jsonl").stdout.splitlines()
    ]
    assert json.loads(cli("export", folder, "--json").stdout) == {"requests": exported}
    assert (ok["text"], ok["sample"], ok["turn"], ok["status"], ok["output_tokens"]) == (HOSTILE, 0, 0, "ok", 1)
    assert [ok[name] for name in ("error", "tpot_ms", "score")] == [None] * 3
    assert (failed["error"], failed["ttft_ms"], failed["input_tokens"]) == ("http_500", None, None)

    first, second = csv.DictReader(io.StringIO(cli("export", folder, "--format", "csv").stdout))
    assert list(first) == list(ok) and first["text"] == "'" + HOSTILE
    assert (float(first["ttft_ms"]), second["ttft_ms"]) == (ok["ttft_ms"], "")
