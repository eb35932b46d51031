"""From made-up readings to joules, with no clock and no socket."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.meters import wave_joules, wave_watts
from support.records import failed, record

from infermeter.analysis import columns
from infermeter.analysis.gates import check_gate
from infermeter.analysis.per_task import Tasks, interval
from infermeter.energy import findings, parts
from infermeter.energy.attribution import attribute
from infermeter.energy.curve import Curve, MeteredSpan, trace
from infermeter.energy.facts import Channel, Idle, MeterInfo, Reading, Zero
from infermeter.energy.meters.base import in_unit, polled
from infermeter.energy.meters.survey import read_once
from infermeter.energy.recording import Recording
from infermeter.model.figures import Estimate
from infermeter.model.finding import Doubt, Finding
from infermeter.model.summary import Summary
from infermeter.model.verdict import judge
from infermeter.spec.slo import parse_slo
from infermeter.store import tables

T = np.arange(-2.03, 12.2, 0.1)
COUNTS, WATTS, NONE = wave_joules(T), wave_watts(T), np.full(len(T), np.nan)
TRUTH = wave_joules(11.0) - wave_joules(0.0)


def traced(joules=NONE, watts=NONE, wrap=None, end=11.0):
    return trace(T, joules, watts, wrap, 0.1, MeteredSpan(0, end))


def between(start, end):
    return (start < T) & (end > T)


@pytest.mark.parametrize(
    ("readings", "troubles"),
    [
        ({"joules": COUNTS}, []),
        ({"watts": WATTS}, []),
        ({"watts": np.where(between(4, 4.1), 140737488355328, WATTS)}, ["impossible"]),
        ({"watts": np.where(between(4, 4.2), 65535, WATTS)}, ["impossible"]),
        ({"joules": COUNTS, "watts": WATTS}, []),
        ({"joules": COUNTS, "watts": np.full(len(T), 65535.0)}, []),
        ({"joules": COUNTS % 500, "wrap": 500}, []),
        ({"joules": wave_joules(T // 0.25 * 0.25)}, []),
        ({"joules": np.where(between(4, 4.3), 0, COUNTS)}, []),
        ({"joules": COUNTS - (T > 4) * wave_joules(4.0)}, ["reset"]),
        ({"joules": COUNTS - (T > 4) * wave_joules(4.0), "wrap": 262_143}, ["reset"]),
        ({"joules": np.where(between(4, 4.1), 7, COUNTS)}, ["reset"]),
        ({"joules": np.where(between(4, 7), np.nan, COUNTS)}, ["stale"]),
        ({"joules": np.where(between(4, 7), COUNTS[T < 4][-1], COUNTS)}, ["stale"]),
        ({"joules": COUNTS - np.clip(COUNTS, wave_joules(4.4), wave_joules(5.6)) + 10_000}, ["stuck"]),
        ({"joules": np.full(len(T), 5.0), "watts": WATTS}, ["stuck"]),
        ({"watts": np.where(between(4.4, 5.6), 0, WATTS)}, ["vanished"]),
        ({"joules": COUNTS, "watts": WATTS * 1.7}, ["disagrees"]),
    ],
)
def test_joules_are_within_one_percent_and_each_trouble_is_named(readings, troubles):
    result = traced(**readings)
    assert result.curve.total == pytest.approx(TRUTH, rel=0.01)
    assert list(result.troubles) == troubles


@pytest.mark.parametrize(
    ("usual", "mark"),
    [(8, 4095), (8, 999.9), (600, 9999.9), (2000, 32767), (4000, 65535), (300, 6553.5), (300, -1), (200, 12_345)],
)
def test_a_mark_for_no_value_is_dropped_and_its_time_counts_as_filled_in(usual, mark):
    result = traced(watts=np.where(between(4, 4.1), mark, usual + np.arange(len(T)) % 2 / 100))
    assert result.curve.mean_watts == pytest.approx(usual, rel=0.001)
    assert (list(result.troubles), result.bridged_s) == (["impossible"], pytest.approx(0.1))


@pytest.mark.parametrize(
    ("usual", "load", "end"), [(250, 5600, 4.2), (300, 8000, 4.7), (10, 5600, 4.5), (990, 1023, 4.1)]
)
def test_a_real_load_is_kept(usual, load, end):
    result = traced(watts=np.where(between(4, end), load, usual + np.arange(len(T)) % 2 / 100))
    assert result.curve.total == pytest.approx(11 * usual + (end - 4) * (load - usual), rel=0.001)
    assert not result.troubles


@pytest.mark.parametrize("amount", [-32768, 65535, 9.91e37, float("inf")])
def test_a_meter_passes_an_impossible_number_on_to_be_reported(amount):
    [value] = read_once(polled({Channel("a", "system"): lambda: in_unit(amount, "W")})).values()
    assert list(traced(watts=np.where(between(4, 4.1), value.watts, WATTS)).troubles) == ["impossible"]


@pytest.mark.parametrize(
    ("readings", "trouble"),
    [
        ({}, "vanished"),
        ({"watts": np.zeros(len(T))}, "stuck"),
        ({"joules": np.zeros(len(T))}, "stuck"),
        ({"joules": np.full(len(T), 5.0)}, "stuck"),
        ({"joules": np.full(len(T), 5.0), "watts": np.full(len(T), 70.0)}, "stuck"),
        ({"joules": wave_joules(np.minimum(T, 5))}, "stuck"),
        ({"joules": np.where(T > 5, np.nan, COUNTS)}, "vanished"),
        ({"watts": np.where(T < 5, np.nan, WATTS)}, "vanished"),
        ({"joules": wave_joules(T // 5 * 5)}, "window_short"),
        ({"joules": wave_joules(T // 5 * 5), "watts": wave_watts(T // 5 * 5.1)}, "window_short"),
        ({"joules": COUNTS, "end": 0.2}, "window_short"),
        ({"joules": COUNTS[::-1]}, "reset"),
    ],
)
def test_readings_that_support_no_figure_give_none_and_never_zero(readings, trouble):
    result = traced(**readings)
    assert result.curve is None and list(result.troubles) == [trouble]


def test_a_gauge_that_repeats_itself_keeps_its_figure_with_a_doubt():
    steady = traced(watts=np.full(len(T), 250.0))
    assert steady.curve.total == pytest.approx(2750) and list(steady.troubles) == ["stuck"]
    assert list(traced(watts=wave_watts(T // 3 * 3)).troubles) == ["stale"]
    assert list(traced(watts=wave_watts(T // 1), end=1.5).troubles) == ["stale"]


VALUES = st.lists(st.sampled_from([np.nan, 0, 1, 2, 50, 51, 1e9]), min_size=len(T), max_size=len(T))


@given(VALUES, VALUES, st.sampled_from([None, 60]), st.floats(0.01, 20))
def test_any_readings_give_a_positive_figure_or_a_trouble(joules, watts, wrap, end):
    with np.errstate(all="raise"):
        result = traced(np.array(joules, float), np.array(watts, float), wrap, end)
    assert result.curve.total > 0 and (np.diff(result.curve.joules) >= 0).all() if result.curve else result.troubles


def test_peak_is_the_highest_mean_over_a_second():
    assert traced(COUNTS).curve.peak_watts == pytest.approx(wave_joules(1.75) - wave_joules(0.75), rel=0.002)


def test_idle_power_takes_nothing_from_the_load_that_follows():
    counts = {0: 1000, 9: 1045, 18: 1090, 27: 1800, 36: 2600}
    readings = [Reading("m", tenths * 10**8, joules=[joules]) for tenths, joules in counts.items()]
    lines = [MeterInfo("m", "nvml", 0.9, [Channel("a", "gpu")]), *readings, Idle(0, 2 * 10**9), Zero(2 * 10**9)]
    assert parts.measure(Recording.of(lines), 1.5)[0].idle_watts == pytest.approx(50)


def total(*meters):
    """Each meter is (kind, host, [(boundary, watts, device)]). Gives the boundary and the mean watts."""
    lines = [Zero(0)]
    for place, (kind, host, sensors) in enumerate(meters):
        channels = [Channel(str(n), boundary, device) for n, (boundary, _, device) in enumerate(sensors)]
        stated = sensors[0][1] if kind == "estimate" else None
        lines.append(MeterInfo(str(place), kind, 1, channels, host, stated_watts=stated))
        lines += [Reading(str(place), n * 10**9, watts=[watts for _, watts, _ in sensors]) for n in range(11)]
    recording = Recording.of(lines)
    chosen = parts.choose(parts.measure(recording, 10), [series.meter for series in recording.series.values()])
    return parts.boundary_of(chosen), sum(part.curve.mean_watts for part in chosen)


GPUS = ("nvml", None, [("gpu", 300, "a"), ("gpu", 200, "b")])
RAPL = ("rapl", None, [("cpu_package", 100, None), ("dram", 10, None), ("platform", 150, None)])


def system(watts, host=None, kind="redfish"):
    return kind, host, [("system", watts, None)]


@pytest.mark.parametrize(
    ("meters", "expected"),
    [
        ([GPUS, RAPL], ("gpu+cpu_package+dram", 610)),
        ([GPUS, RAPL, system(900)], ("system", 900)),
        ([GPUS, system(900, "a")], ("system", 900)),
        ([("prometheus", None, [("gpu", 310, "a")]), GPUS], ("gpu", 500)),
        ([GPUS, ("prometheus", None, [("gpu", 50, "c")])], ("gpu", 550)),
        ([GPUS, ("command", None, [("gpu", 50, None)])], ("gpu", 500)),
        ([GPUS, ("amd", None, [("gpu", 50, None)])], ("gpu", 550)),
        ([system(900), system(800)], ("system", 900)),
        ([system(900, "a"), system(800, "b"), GPUS], ("system", 1700)),
        ([system(900, "a"), system(None, "b")], ("", 0)),
        ([("nvml", None, [("gpu", 300, "a"), ("gpu", None, "b")])], ("", 0)),
        ([GPUS, ("prometheus", None, [("gpu", None, "c")])], ("", 0)),
        ([GPUS, system(None)], ("gpu", 500)),
        ([system(999, kind="estimate"), GPUS], ("gpu", 500)),
        ([system(999, kind="estimate"), system(None)], ("system", 999)),
    ],
)
def test_meters_that_may_overlap_are_never_added_and_no_device_is_left_out(meters, expected):
    assert total(*meters) == expected


def judged(*meters, urls=("a",)):
    """Each meter is (kind, host, boundary, devices, readings). Gives the first one counted, and the doubt."""
    lines = [Zero(0)]
    for place, (kind, host, boundary, devices, readings) in enumerate(meters):
        lines.append(MeterInfo(str(place), kind, 0.1, [Channel(str(d), boundary, d) for d in devices], host))
        for n, at in enumerate(T):
            values = {name: [series[n]] * len(devices) for name, series in readings.items()}
            lines.append(Reading(str(place), round(at * 1e9), **values))
    recording = Recording.of(lines)
    measured = parts.measure(recording, 11)
    chosen = parts.choose(measured, [series.meter for series in recording.series.values()])
    found = findings.find(recording, measured, chosen, [f"http://{host}" for host in urls])
    return int(chosen[0].meter.meter), findings.doubt(recording, measured, chosen, found)


@pytest.mark.parametrize(
    ("meter", "given", "is_doubted"),
    [
        ("node1:9400", ["prometheus:http://REDACTED@node1:9400/metrics,gpu=0+1", "uninstalled:x"], False),
        ("node1:9400", ["prometheus:node1:9400", "prometheus:gpunode1:9400,gpu=0"], True),
        ("node1:9400", ["prometheus:node1:9400/a", "prometheus:node1:9400/b,gpu=all"], True),
        ("node1:9400#2", ["prometheus:node1:9400/a", "prometheus:node1:9400/b,gpu=all"], False),
    ],
)
def test_an_exporters_gpus_are_named_only_by_its_own_setting(meter, given, is_doubted):
    info = MeterInfo(f"prometheus:{meter}", "prometheus", 0.1, [Channel(f"GPU {n}", "gpu") for n in (0, 1)])
    recording = Recording.of([info, *(Reading(info.meter, round(at * 1e9), watts=[at + 99] * 2) for at in T)])
    found = findings.about_tenants(recording, parts.measure(recording, 11), SimpleNamespace(spec={"meter": given}), [])
    assert [finding.kind for finding in found] == ["gpus_shared"] * is_doubted


def box(kind="redfish", host=None, **readings):
    return kind, host, "system", [None], readings or {"watts": WATTS}


def cards(*devices, boundary="gpu"):
    return "prometheus", None, boundary, devices, {"joules": COUNTS}


FROZEN = box(watts=np.full(len(T), 60.0))


@pytest.mark.parametrize(
    ("meters", "urls", "counted", "doubt"),
    [
        ([box()], "a", 0, None),
        ([box(joules=COUNTS - (T > 4) * wave_joules(4.0))], "a", 0, None),
        ([FROZEN], "a", 0, "repeating"),
        ([box(watts=np.where(T < 6, 60, WATTS))], "a", 0, "repeating"),
        ([box(joules=COUNTS / 2, watts=WATTS)], "a", 0, "disagree"),
        ([box(watts=np.where(T > 9.5, np.nan, WATTS))], "a", 0, "14% of"),
        ([FROZEN, box("command")], "a", 1, None),
        ([box(), box("file")], "a", 1, None),
        ([box(), box()], "a", 0, "another machine"),
        ([box(host="a"), box(host="a")], "a", 0, None),
        ([cards("x", "y"), cards("y")], "a", 0, None),
        ([cards("x", "y"), cards("y", "z")], "a", 0, "another machine"),
        ([box()], "ab", 0, "not be metered"),
        ([cards("x"), cards(None, boundary="cpu_package")], "ab", 0, "not be metered"),
        ([cards("x"), cards("y")], "ab", 0, None),
        ([box(host="a+b")], "ab", 0, None),
    ],
)
def test_the_soundest_meter_counts_and_a_total_that_may_be_too_low_is_doubted(meters, urls, counted, doubt):
    place, why = judged(*meters, urls=urls)
    assert place == counted and (doubt in why if doubt else why is None)


def as_columns(records):
    return columns.Columns(columns.slim(tables.from_records(records)))


def test_shares_follow_time_in_flight_and_add_up_to_the_total():
    # Alone for a second, both for a second, nothing for a second, and a failure for a second.
    records = [record(0, ttft=2000, gaps=()), record(1, due=1000, ttft=1000, gaps=()), failed(2, due=3000, after=1000)]
    assert attribute(Curve.steady(90, 0, 4), as_columns(records)) == pytest.approx([180, 60, 120])


def test_a_task_is_an_episode_and_tries_at_one_problem_are_taken_together():
    records = [record(n) for n in range(5)]
    records[1].episode, records[1].turn = 0, 1
    records[1].sample = records[2].sample = 0
    scores = pa.table({"request_id": ["r4", "r3", "r2", "r1", "r0"], "passed": [None, False, True, True, False]})
    tasks = Tasks.of(as_columns(records), scores)
    assert (tasks.tried.tolist(), tasks.passed.tolist()) == ([2, 1, 1], [2, 0, 0])
    on_one_context = Tasks.of(as_columns(records), scores, alike=3)
    assert (on_one_context.tried.tolist(), on_one_context.passed.tolist()) == ([2, 2], [2, 0])
    assert Tasks.of(as_columns(records), scores.set_column(1, "passed", pa.nulls(5, pa.bool_()))) is None


@pytest.mark.parametrize(("problems", "tries", "rate"), [(30, 1, 0.5), (30, 1, 0.95), (200, 1, 0.1), (30, 4, 0.5)])
def test_the_interval_covers_the_true_ratio(problems, tries, rate):
    """Failures use three times the energy, and all tries at a problem end alike."""
    random, covered = np.random.default_rng(0), 0
    truth = (rate + 3 * (1 - rate)) / rate
    for _ in range(1000):
        passed = random.random(problems) < rate
        used = tries * np.where(passed, 1, 3) * random.gamma(4, 1 / 4, problems)
        tasks = Tasks(np.arange(problems), np.full(problems, float(tries)), passed * float(tries))
        found = interval(used.sum() / tasks.passed.sum(), used, tasks)
        covered += not found or found.low <= truth <= found.high
    assert 920 <= covered <= 990


PER_TASK = {"joules_per_passed_task": 40, "joules_per_passed_task_interval": Estimate(40, 33, 48)}


@pytest.mark.parametrize(
    ("gate", "figures", "passed", "doubt", "result"),
    [
        ("joules_per_passed_task<=50", PER_TASK, 1, None, "pass"),
        ("joules_per_passed_task<=45", PER_TASK, 1, None, "unproven"),
        ("joules_per_passed_task<=39", PER_TASK, 1, "a meter failed", "fail"),
        ("joules_per_passed_task<=50", PER_TASK, 1, "a meter failed", "unproven"),
        ("joules_per_passed_task<=50", {"joules": 9}, 0, None, "fail"),
        ("output_tokens_per_usd>=1", {"usd": 0}, 1, None, "unproven"),
        ("output_tokens_per_usd>=1", {"usd": 0, "usd_per_million_output_tokens": 0}, 1, None, "pass"),
        ("joules<=50", {}, 1, None, "unproven"),
        ("usd<=0.3", {"usd": 0.1 + 0.2}, 1, None, "pass"),
        ("output_tokens_per_joule>=2", {"output_tokens_per_joule": 1.9}, 1, None, "fail"),
    ],
)
def test_gates(gate, figures, passed, doubt, result):
    findings = [Finding("any", "warning", "", "", doubt=Doubt(["energy", "cost"], doubt))] if doubt else []
    [gate] = parse_slo(gate).gates
    summary = Summary(format_version=1, status="complete", model="", findings=[])
    summary.quality = SimpleNamespace(passed=passed, attempted=1, ungraded=0)
    setattr(
        summary, gate.metric.part, SimpleNamespace(estimated=False, **{"usd_per_million_output_tokens": None} | figures)
    )
    assert judge([check_gate(gate, summary)], findings).result == result
