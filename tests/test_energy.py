"""Metered runs, from the options to the report."""

import itertools
import json
import os
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from msgspec import to_builtins
from support import COMMAND, ROOT, cli, findings, logged_so_far, rows, run, wait_until, write_jsonl
from support.meters import exporter, lay_out, logged, read_on_time, wave_joules, wave_watts, zero_s
from support.processes import descendants, is_gone
from support.responses import stream, whole

import infermeter
from infermeter.energy.meters import wall
from infermeter.energy.meters.attach import Attachment, attach
from infermeter.energy.wording import whether_measured
from infermeter.errors import InfermeterError
from infermeter.runner import results
from infermeter.store.folder import RunFolder
from infermeter.telemetry import locality

QUICK = {"meter_interval": "20ms", "meter_idle": 0}


@pytest.fixture(autouse=True)
def _tree(tmp_path, monkeypatch):
    monkeypatch.setenv("INFERMETER_SYSFS", str(tmp_path / "sys"))


def slow(mock, seconds=0.1):
    return mock([seconds, *stream()])


def by_meter(summary):
    return {meter["meter"]: meter for meter in summary["energy"]["meters"]}


def test_readings_are_the_meters_own_on_the_requests_clock_from_before_the_load_until_after_it(mock):
    def page():
        """Its nth answer is n joules."""
        return f'DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{{gpu="0"}} {1000 * len(meter.gets)}\n'

    server, meter = slow(mock), exporter(mock, page)
    result = run(server, warmup=1, requests=2, meter=f"prometheus:{meter.url}", **QUICK | {"meter_idle": 0.1})
    zero, [idle], readings = zero_s(result.folder), logged(result.folder, "idle"), logged(result.folder, "reading")
    for row, post in zip(rows(result), server.posts[1:], strict=True):
        assert row["sent_ns"] / 1e9 < post.at - zero < row["first_token_ns"] / 1e9
    assert idle["from_ns"] + 10**8 <= idle["to_ns"] < 1e9 * server.posts[0].at < 1e9 * zero
    assert readings[0]["at_ns"] < idle["from_ns"] and meter.gets[-1].at > zero + result.summary["duration_s"]

    answered = [0, *(request.at for request in meter.gets), time.monotonic()]
    numbers = [int(reading["joules"][0]) for reading in readings]
    assert numbers == list(range(numbers[0], len(meter.gets) + 1))
    assert all(answered[n - 1] < own["at_ns"] / 1e9 < answered[n + 1] for n, own in zip(numbers, readings, strict=True))


def test_joules_are_within_one_percent_of_a_known_curve_through_a_reset_too(mock):
    counter, gauge = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "DCGM_FI_DEV_POWER_USAGE"
    urls = [exporter(mock, f'{name}{{gpu="0",UUID="GPU-a"}} 7\n').url for name in (counter, counter, gauge)]
    result = run(slow(mock), requests=6, meter=[f"prometheus:{url}" for url in urls], **QUICK)
    zero = zero_s(result.folder)
    summary = read_on_time(
        result.folder,
        lambda at: {"joules": [wave_joules(at - zero)]},
        lambda at: {"joules": [wave_joules(at - zero) - (at - zero > 0.31) * wave_joules(0.31)]},
        lambda at: {"watts": [wave_watts(at - zero)]},
    )
    energy, truth = summary["energy"], wave_joules(summary["duration_s"]) - wave_joules(0)
    assert [meter["joules"] for meter in energy["meters"]] == pytest.approx([truth] * 3, rel=0.01)
    assert energy["joules"] == energy["meters"][0]["joules"]
    assert {"meter_reset", "meter_overlap"} <= set(findings(summary))
    assert sum(row["attributed_joules"] for row in rows(result)) == pytest.approx(energy["joules"])


def test_f35_energy_is_of_the_tokens_own_window_summed_over_devices_and_says_what_was_metered(mock):
    def counts(at):
        """Two GPUs, at 50 W before any load, 900 W in the warm-up and 200 W from then on."""
        warm, measured = min(at, server.posts[0].at), min(at, zero)
        return {"joules": [50 * warm + 900 * (measured - warm) + 200 * (at - measured)] * 2}

    server, page = slow(mock), "".join(f'DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{{gpu="{n}"}} 7\n' for n in (0, 1))
    meter = f"prometheus:{exporter(mock, page).url}"
    folder = run(server, warmup=1, requests=3, meter=meter, **QUICK | {"meter_idle": 0.2}).folder
    zero = zero_s(folder)
    energy = (summary := read_on_time(folder, counts))["energy"]
    assert (energy["mean_watts"], energy["idle_watts"]) == pytest.approx((400, 100), rel=0.001)
    assert energy["joules"] == pytest.approx(energy["mean_watts"] * summary["duration_s"])
    assert energy["output_tokens_per_joule"] == pytest.approx(summary["output_tokens_per_s"] / energy["mean_watts"])
    assert (energy["boundary"], energy["estimated"]) == ("gpu", False)
    assert whether_measured(RunFolder(folder).read_summary().energy).startswith("Energy was measured")


@pytest.fixture
def package():
    """A RAPL package whose counter wraps at 70 J. Gives what sets it."""
    zone = "class/powercap/intel-rapl:0"
    lay_out(zone, name="package-0", max_energy_range_uj=70_000_000, energy_uj=5_000_000)
    return lambda joules: lay_out(zone, energy_uj=joules % 70 * 10**6)


def test_a_local_meter_is_found_and_is_the_same_when_served_wraps_included(mock, package):
    def counts():
        """Each meter's values in turn, without repeats."""
        readings = sorted(logged("run", "reading"), key=lambda reading: reading["meter"])
        each = (own for _, own in itertools.groupby(readings, lambda reading: reading["meter"]))
        return [[joules for joules, _ in itertools.groupby(r["joules"][0] for r in own)] for own in each]

    def use_30_joules(request):
        package(5 + 30 * (request.number + 1))
        wait_until(lambda: [len(own) for own in counts()] == [request.number + 2] * 2)
        return [0.1, *stream()]

    with subprocess.Popen([COMMAND, "meter", "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as service:
        try:
            url = service.stdout.readline().strip()
            run(mock(use_30_joules), requests=3, meter=["auto", f"prometheus:{url}"], out="run", **QUICK)
        finally:
            service.terminate()
    assert url.startswith("http://127.0.0.1:") and service.returncode == 0
    assert counts() == [[5, 35, 65, 25]] * 2
    summary = read_on_time("run", *[lambda at: {"joules": [400 * at % 70]}] * 2)
    packages = [meter for meter in summary["energy"]["meters"] if meter["boundary"] == "cpu_package"]
    assert [meter["mean_watts"] for meter in packages] == pytest.approx([400, 400])
    assert [meter["counted"] for meter in packages] == [True, False] and "meter_reset" not in findings(summary)


def test_power_that_the_load_does_not_raise_is_doubted(mock):
    lay_out("class/power_supply/BAT0", type="Battery", status="Discharging", power_now=9_000_000)
    run(slow(mock), requests=2, slo="mean_watts<=10", out="run", **QUICK | {"meter_idle": 0.2})
    assert {reading["watts"][0] for reading in logged("run", "reading")} == {9}
    summary = read_on_time("run", lambda at: {"watts": [9]})
    assert summary["verdict"]["result"] == "unproven"
    assert summary["energy"]["mean_watts"] == pytest.approx(9)
    assert {"energy_near_idle", "energy_includes_client"} <= set(findings(summary))


def test_the_clients_energy_is_never_the_servers(mock, package, monkeypatch):
    monkeypatch.setattr(locality, "is_ours", lambda family, peer: False)
    found, named = run(mock()), run(mock(), meter="rapl")
    assert "energy" not in found.summary and not (found.folder / "meters.jsonl").exists()
    assert "energy" not in named.summary and "meter_not_server" in findings(named.summary)
    assert not logged(named.folder, "reading")
    assert whether_measured(RunFolder(found.folder).read_summary().energy).startswith("Energy was not measured")


def test_meters_that_fail_stop_nothing_and_no_password_is_kept(mock):
    server, refusing = slow(mock), mock(models=lambda request: [whole(b"bad login hunter22", 401)])
    vanishing = mock(models=lambda get: [whole(b"DCGM_FI_DEV_POWER_USAGE 70\n", 500 if get.number > 1 else 200)])
    meters = [
        f"redfish:http://root:hunter22@127.0.0.1:{refusing.port}",
        f"prometheus:{vanishing.url}/metrics?token=hunter22",
        "command:echo hunter22; echo hunter22 >&2; exit 1",
    ]
    flags = "--requests 3 --meter-idle 0 --meter-interval 20ms --slo joules<=1000 --json --out run".split()
    done = cli("run", "--url", server.url, *flags, *(word for meter in meters for word in ("--meter", meter)))
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["status"], summary["verdict"]["result"]) == (1, "complete", "unproven")
    assert "energy" not in summary and {"meter_failed", "meter_vanished"} <= set(findings(summary))
    assert len(refusing.gets) == 1
    assert "hunter22" not in done.stdout + done.stderr
    assert not [path for path in Path("run").iterdir() if b"hunter22" in path.read_bytes()]


def test_a_killed_run_keeps_its_readings_and_leaves_no_sampler(mock):
    server, meter = slow(mock), exporter(mock, "DCGM_FI_DEV_POWER_USAGE 100\n")
    flags = ["--duration", "600", "--meter", f"prometheus:{meter.url}", "--meter-idle", "0", "--out", "run", "--quiet"]
    with subprocess.Popen([COMMAND, "run", "--url", server.url, *flags]) as process:
        wait_until(lambda: logged_so_far("run")[1] > 4 and logged("run", "zero") and len(meter.gets) > 4)
        [sampler] = descendants(process.pid, "meters.sampler")
        process.kill()
    wait_until(lambda: is_gone(sampler))
    assert [reading["watts"] for reading in logged("run", "reading")][:4] == [[100]] * 4
    assert read_on_time("run", lambda at: {"watts": [100]})["energy"]["mean_watts"] == pytest.approx(100)


def test_a_run_that_measured_nothing_leaves_no_folder(mock):
    with pytest.raises(InfermeterError, match="HTTP 401"):
        run(mock([whole({}, 401)]), meter="estimate:100", out="run")
    assert not Path("run").exists()


@pytest.fixture
def estimated(mock):
    """Eight tasks, of which four pass."""
    data = write_jsonl("tasks.jsonl", [{"prompt": f"Say {n}", "answer": n % 2} for n in range(8)])
    slo = "joules_per_passed_task<=1e6,usd_per_passed_task<=1e-9"
    options = {"meter": "estimate:360W", "price": "hourly=3.6,kwh=0.5", "slo": slo}
    return run(mock([0.05, *stream(1, word="1")]), dataset=data, grader="exact", **options)


def test_per_task_figures_count_the_failures_energy_and_are_gated(estimated):
    summary = estimated.summary
    energy, cost, seconds = summary["energy"], summary["cost"], summary["duration_s"]
    assert energy["joules_per_passed_task"] == pytest.approx(360 * seconds / 4)
    interval = energy["joules_per_passed_task_interval"]
    assert interval["low"] < interval["value"] == energy["joules_per_passed_task"] < interval["high"]
    assert (cost["hardware_usd"], cost["electricity_usd"]) == pytest.approx((seconds / 1000, seconds / 20_000))
    assert cost["usd_per_passed_task"] == pytest.approx(seconds * 0.00105 / 4)
    assert [check["result"] for check in summary["verdict"]["checks"]] == ["pass", "fail"]


def test_an_estimate_is_labelled_everywhere(estimated):
    summary = estimated.summary
    assert summary["energy"]["estimated"] and summary["cost"]["estimated"] and "energy_estimated" in findings(summary)
    assert "peak_watts" not in summary["energy"] and "estimated" in whether_measured(
        RunFolder(estimated.folder).read_summary().energy
    )
    for text in (cli("report", estimated.folder).stdout, page := estimated.report.read_text()):
        assert "Energy (estimate)" in text and "Cost (estimate)" in text
    assert page.count("Power in W (whole system, an estimate)") == 1


def test_a_resumed_run_has_its_whole_cost_and_no_energy(mock):
    server, options = mock(), {"meter": "estimate:100", "price": "input=0,output=1e6", "out": "run"}
    assert "energy" in run(server, requests=6, max_cost=10, **options).summary and len(server.posts) == 2
    summary = json.loads(cli("resume", "run", "--max-cost", 21, "--json").stdout)
    assert summary["cost"]["usd"] == 20 and len(server.posts) == 5
    assert "energy" not in summary and "energy_resumed" in findings(summary)


@pytest.fixture
def stored():
    """A copy of a metered run of format 1, and when it began."""
    folder = RunFolder(shutil.copytree(ROOT / "tests/fixtures/v1-metered", "run"))
    return folder, folder.read_manifest().outcome.zero_unix_ns / 1e9


def test_a_stored_metered_run_keeps_its_figures(stored):
    folder, _ = stored
    assert sum(row["usd"] for row in rows(infermeter.Run(folder.path))) == pytest.approx(0.016)
    summary = to_builtins(results.rebuild(folder).summary)
    assert summary["energy"]["mean_watts"] == pytest.approx(150, rel=0.01) and summary["energy"]["boundary"] == "gpu"
    assert summary["cost"]["usd"] == pytest.approx(0.016)


def ramp(began, line, header=""):
    """A reading a second of 600 W at the start of the run, and 10 W more each second."""
    seconds = range(int(began) - 30, int(began) + 30)
    return header + "".join(line(at, 600 + 10 * (at - began)) + "\n" for at in seconds)


def spl(at, watts):
    when = datetime.fromtimestamp(at, timezone(timedelta(hours=2)))
    return f"Time,{when:%m-%d-%Y %H:%M:%S}.000,Watts,{watts:.6f},Volts,228.1,Amps,2.7,PF,0.98,Mark,run_testing"


def test_an_spl_file_is_attached_once_its_clock_is_right(stored):
    folder, began = stored
    Path("spl.txt").write_text(ramp(began, spl))
    before = folder.meters.read_bytes()
    refused = cli("meter", "attach", "run", "spl.txt", "--timezone", "UTC")
    assert refused.returncode == 2 and "does not cover the run" in refused.stderr
    assert folder.meters.read_bytes() == before
    summary = json.loads(cli("meter", "attach", "run", "spl.txt", "--timezone", "+02:00", "--json").stdout)
    assert summary["energy"]["mean_watts"] == pytest.approx(600 + 5 * summary["duration_s"], rel=1e-6)
    assert summary["energy"]["boundary"] == "system" and len(by_meter(summary)) == 2


def iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("timestamp,volts,watts\n", lambda at, watts: f"{iso(at)},230,{watts}"),
        ("", lambda at, watts: f"{at * 1000},{watts}"),
        ("\ufeffDate;Time;Power (kW)\n", lambda at, w: f"{iso(at)[:10]};{iso(at)[11:19]};{w / 1000}".replace(".", ",")),
        ("time\tenergy_wh\n", lambda at, watts: f"{at}\t{watts**2 / 20 / 3600}"),
    ],
)
def test_wall_meters_csv_files(stored, header, line):
    folder, began = stored
    Path("wall.csv").write_text(ramp(began, line, header))
    folder.meters.unlink()
    duration_s = to_builtins(results.rebuild(folder).summary)["duration_s"]
    for _ in range(2):
        attach(
            folder,
            folder.read_manifest(),
            duration_s,
            Attachment(Path("wall.csv"), wall.WallLayout(UTC), 0, "system", None),
        )
    assert len(logged("run", "meter")) == 1
    assert to_builtins(results.rebuild(folder).summary)["energy"]["mean_watts"] == pytest.approx(
        600 + 5 * duration_s, rel=0.001
    )


@pytest.mark.parametrize(
    ("heading", "cells", "value"),
    [
        ("kw_avg", ["1.2", "1.3"], (None, 1200)),
        ("Active power [kW] L1", ["1,234", "1,250"], (None, 1234)),
        ("Watt hours", ["2", "3"], (7200, None)),
        ("watts", ["1,234.5", "998.0"], (None, 1234.5)),
        ("watts", ["1.234,5", "998,0"], (None, 1234.5)),
        ("J1", ["5", "6"], (None, 5)),
    ],
)
def test_a_logs_units_and_commas(heading, cells, value):
    Path("wall.csv").write_text(f"time\t{heading}\n1700000000\t{cells[0]}\n1700000001\t{cells[1]}\n")
    assert wall.read(Path("wall.csv"), wall.WallLayout(UTC, column=heading))[0][1] == value


@pytest.mark.parametrize("heading", ["Energy", "Power (MW)", "kilowatts"])
def test_a_column_that_may_not_be_of_watts_needs_its_unit(heading):
    Path("wall.csv").write_text(f"time,{heading}\n1700000000,1\n1700000001,2\n")
    with pytest.raises(InfermeterError, match="--unit"):
        wall.read(Path("wall.csv"), wall.WallLayout(UTC, column=heading))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "empty"),
        ("time;watts\n1700000000;1,002\n1700000001;998\n", "thousands or decimals"),
        ("time,a_w,b_w\n1700000000,1,2\n", "--column, from: time, a_w, b_w"),
        ("time,watts\n12/03/2025 10:00,5\n", "line 2: '12/03/2025 10:00' may have the day"),
        ("time,watts\n1700000000,n/a\n", "fewer than two"),
    ],
)
def test_a_log_that_cannot_be_understood_is_not_guessed_at(text, problem):
    Path("wall.csv").write_text(text)
    with pytest.raises(InfermeterError, match=problem):
        wall.read(Path("wall.csv"), wall.WallLayout(UTC))


def test_a_run_goes_on_if_the_meters_process_cannot_start(mock, monkeypatch):
    monkeypatch.setattr("infermeter.children.python", lambda module: ["/no/such/python"])
    summary = run(mock(), meter="command:echo 100", meter_idle=0).summary
    assert summary["requests"]["ok"] == 1 and "energy" not in summary and "meter_failed" in findings(summary)


FAKE_NVML = """
import os, time, types
class NVMLError(Exception): pass
WATTS = [300, 700, 700, 800]
nvmlInit = nvmlShutdown = lambda: None
nvmlDeviceGetCount = lambda: len(WATTS)
nvmlDeviceGetHandleByIndex = int
nvmlDeviceGetName = lambda gpu: "H100"
nvmlDeviceGetUUID = lambda gpu: f"GPU-{gpu}"
nvmlDeviceGetTotalEnergyConsumption = lambda gpu: int(1000 * WATTS[gpu] * time.monotonic())
nvmlDeviceGetPowerUsage = lambda gpu: 1000 * WATTS[gpu] + time.monotonic_ns() % 100
def nvmlDeviceGetComputeRunningProcesses(gpu):
    return [types.SimpleNamespace(pid=int(pid)) for pid in (os.environ["ON_GPU_0"].split() if gpu == 0 else [2**30])]
"""


@pytest.mark.parametrize(
    ("meter", "on_gpu_0", "watts", "result"),
    [
        ("nvml", "{server}", 300, "pass"),
        ("nvml", "{server} 1073741824", 300, "unproven"),
        ("nvml", "1073741824", 2500, "unproven"),
        ("nvml:0", "1073741824", 300, "pass"),
        ("nvml:all", "{server}", 2500, "fail"),
    ],
)
def test_only_the_servers_own_gpus_are_counted(mock, monkeypatch, meter, on_gpu_0, watts, result):
    Path("fake").mkdir()
    Path("fake/pynvml.py").write_text(FAKE_NVML)
    monkeypatch.setenv("PYTHONPATH", str(Path("fake").resolve()))
    monkeypatch.setenv("ON_GPU_0", on_gpu_0.format(server=os.getpid()))
    summary = run(mock([0.1, *stream()]), meter=meter, meter_idle=0, requests=15, slo="mean_watts<=1000").summary
    assert summary["energy"]["mean_watts"] == pytest.approx(watts, rel=0.1) and summary["verdict"]["result"] == result
    assert ("gpus_shared" in findings(summary)) == (result == "unproven")
