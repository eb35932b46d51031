"""Each kind of meter, against its documented files or format."""

import json
import os
import socket
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
import trustme
from support import cli
from support.meters import exporter, lay_out, read
from support.mock_server import CLOSE
from support.responses import whole

from infermeter.energy import parts
from infermeter.energy.facts import Channel, MeterInfo, Reading, Zero
from infermeter.energy.meters import amd, command, macos, sampler, survey, web
from infermeter.energy.meters.base import MeterError, Sensor, SensorValue, connect
from infermeter.energy.recording import Recording
from infermeter.errors import InfermeterError
from infermeter.spec import Spec
from infermeter.spec.meters import MeterSource
from infermeter.telemetry import locality


@pytest.fixture(autouse=True)
def _tree(tmp_path, monkeypatch):
    monkeypatch.setenv("INFERMETER_SYSFS", str(tmp_path / "sys"))


def two_sockets():
    zones = {"0": "package-0", "0:0": "core", "0:1": "uncore", "0:2": "dram", "1": "package-1", "2": "psys"}
    for place, (number, name) in enumerate(zones.items(), 1):
        lay_out(f"class/powercap/intel-rapl:{number}", name=name, energy_uj=place * 10**6, max_energy_range_uj=10**9)
    lay_out("class/powercap/intel-rapl-mmio:0", name="package-0", energy_uj=10**6, max_energy_range_uj=10**9)
    lay_out("class/powercap/intel-rapl", enabled=1)


def test_rapl_reads_each_package_and_its_memory_once():
    two_sockets()
    assert read("rapl") == {
        "package-0 (intel-rapl:0)": ("cpu_package", 1, None),
        "dram (intel-rapl:0:2)": ("dram", 4, None),
        "package-1 (intel-rapl:1)": ("cpu_package", 5, None),
    }
    assert read("rapl:psys") == {"psys (intel-rapl:2)": ("platform", 6, None)}
    with pytest.raises(MeterError, match="no zone 'core' to use; this host has: package, dram, psys"):
        read("rapl:core")


def test_looking_for_meters_imports_no_binding_without_its_driver(monkeypatch):
    def missing(name):
        raise OSError

    two_sockets()
    monkeypatch.setattr(survey.ctypes, "CDLL", missing)
    monkeypatch.delitem(sys.modules, "infermeter.energy.meters.nvml", raising=False)
    assert survey.local_meters() == [MeterSource("rapl")] and "infermeter.energy.meters.nvml" not in sys.modules


def test_rapl_says_what_to_do_about_permissions(monkeypatch):
    def denied(path):
        raise PermissionError(13, "Permission denied")

    two_sockets()
    monkeypatch.setattr(Path, "read_bytes", denied)
    with pytest.raises(MeterError, match=r"only root may read .*energy_uj; allow it with chmod"):
        read("rapl")
    assert "rapl" not in [source.kind for source in survey.local_meters()]


def test_hwmon_knows_the_acpi_meter_and_adds_no_others_unasked():
    lay_out("class/hwmon/hwmon0", name="coretemp", temp1_input=45000)
    lay_out("class/hwmon/hwmon1", name="psu", power1_input=410_000_000, power1_label="pin", power2_input=380_000_000)
    lay_out("class/hwmon/hwmon2", name="ina226", in1_input=12000, curr1_input=2500)
    lay_out("class/hwmon/hwmon3", name="i915", energy1_input=7_500_000)
    with pytest.raises(MeterError, match=r"may overlap; choose .* psu/pin, psu/2, ina226/1, i915/1"):
        read("hwmon")
    assert read("hwmon:psu/pin,boundary=system") == {"psu/pin": ("system", None, 410)}
    assert read("hwmon:ina226+i915") == {"ina226/1": ("unknown", None, 30), "i915/1": ("unknown", 7.5, None)}
    lay_out("class/hwmon/hwmon4/device", name="power_meter", power1_average=512_000_000, power1_average_interval=1000)
    assert read("hwmon") == {"power_meter/1": ("system", None, 512)}


def test_amd_reads_the_drivers_files_and_knows_that_an_apu_includes_its_cpu():
    lay_out("class/hwmon/hwmon2", name="amdgpu", power1_average=300_000_000, power1_cap=750_000_000)
    lay_out("class/hwmon/hwmon2/device", unique_id="8f3a1c")
    lay_out("class/hwmon/hwmon3", name="amdgpu", temp1_input=40000)
    lay_out("class/hwmon/hwmon10", name="amdgpu", power1_input=15_000_000, in1_label="vddnb")
    assert read("amd") == {"GPU 0": ("gpu", None, 300), "GPU 2": ("cpu_package", None, 15)}
    assert list(read("amd:8f3a")) == ["GPU 0"]


def test_amd_prefers_the_library_and_its_counter(monkeypatch):
    def energy(handle):
        if handle == 1:
            raise LookupError
        return {"energy_accumulator" if handle else "power": 2_000_000, "counter_resolution": 15.25}

    library = SimpleNamespace(
        amdsmi_init=lambda: None,
        amdsmi_shut_down=lambda: None,
        AmdSmiException=LookupError,
        amdsmi_get_processor_handles=lambda: [0, 1, 2],
        amdsmi_get_gpu_device_uuid=lambda handle: f"id-{handle}",
        amdsmi_get_gpu_device_bdf=lambda handle: f"0000:0{handle}:00.0",
        amdsmi_get_energy_count=energy,
        amdsmi_get_power_info=lambda n: {"current_socket_power": "N/A", "average_socket_power": [90, 0, "N/A"][n]},
    )
    monkeypatch.setitem(sys.modules, "amdsmi", library)
    lay_out("module/amdgpu")
    assert read("amd") == {"GPU 0": ("gpu", pytest.approx(30.5), 90), "GPU 2": ("gpu", pytest.approx(30.5), None)}
    library.amdsmi_get_gpu_device_bdf = lambda handle: f"0000:0c:00.{handle}"
    assert list(read("amd")) == ["GPU 0"]


def rails(address, **labels):
    for n, (label, milliamps) in enumerate(labels.items(), 1):
        files = {f"in{n}_label": label, f"in{n}_input": 5000, f"curr{n}_input": milliamps, f"in{n + 3}_input": 999}
        lay_out(f"bus/i2c/drivers/ina3221/{address}/hwmon/hwmon1", **files, in7_label="sum of shunt voltages")


def test_jetson_takes_the_total_rail_alone():
    rails("1-0040", VDD_IN=2000, VDD_CPU_GPU_CV=800, VDD_SOC=400)
    assert read("jetson") == {"VDD_IN": ("module", None, 10)}


def test_jetson_adds_the_rails_of_a_module_with_no_total():
    rails("1-0040", VDD_GPU_SOC=2000, VDD_CPU_CV=800, VIN_SYS_5V0=400)
    rails("1-0041", NC=0, VDDQ_VDD2_1V8AO=100)
    assert read("jetson") == {"VDD_GPU_SOC+VDD_CPU_CV+VIN_SYS_5V0": ("module", None, 16)}


def test_a_thors_input_is_the_whole_system():
    rails("2-0040", VDD_GPU=2000, VDD_CPU_SOC_MSS=800, VIN_SYS_5V0=400)
    module = {"VDD_GPU+VDD_CPU_SOC_MSS+VIN_SYS_5V0": ("module", None, 16)}
    assert read("jetson") == module
    lay_out("bus/i2c/drivers/ina238/2-0044/hwmon/hwmon5", power1_input=24_000_000)
    assert read("jetson") == module | {"VIN": ("system", None, 24)}


def test_a_reading_with_every_bit_set_is_none():
    lay_out("class/hwmon/hwmon4/device", name="power_meter", power1_average=0xFFFFFFFF * 1000)
    for source in ("hwmon", "command:echo 65535", "command:echo -5"):
        trial = survey.attempt(MeterSource.parse(source))
        assert list(trial.values.values()) == [SensorValue()] and not survey.is_automatic(trial)


def test_an_older_jetson_gives_milliwatts():
    folder = "bus/i2c/drivers/ina3221x/6-0040/iio:device0"
    lay_out(folder, rail_name_0="POM_5V_IN", in_power0_input=4200, rail_name_1="POM_5V_GPU", in_power1_input=900)
    assert read("jetson") == {"POM_5V_IN": ("module", None, 4.2)}


def test_batteries_measure_only_while_unplugged():
    supplies = "class/power_supply"
    lay_out(f"{supplies}/BAT0", type="Battery", status="Discharging", power_now=12_000_000)
    lay_out(f"{supplies}/BAT1", type="Battery", status="Discharging", current_now=-500_000, voltage_now=12_000_000)
    lay_out(f"{supplies}/hidpp_battery_0", type="Battery", status="Discharging", scope="Device", power_now=5)
    lay_out(f"{supplies}/AC", type="Mains", online=0)
    assert read("battery") == {"BAT0+BAT1": ("system", None, 18)}
    lay_out(f"{supplies}/AC", online=1)
    with pytest.raises(MeterError, match="unplug"):
        read("battery")


def test_nvml_chooses_by_uuid_and_takes_what_each_card_has(monkeypatch):
    def energy(handle):
        if handle:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return 5_000_000

    calls = {
        "Init": lambda: None,
        "Shutdown": lambda: None,
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": int,
        "DeviceGetName": ["H100", "P100"].__getitem__,
        "DeviceGetUUID": ["GPU-aa11", "GPU-ab22"].__getitem__,
        "DeviceGetTotalEnergyConsumption": energy,
        "DeviceGetPowerUsage": lambda handle: 70_000,
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", call)
    both = {"GPU 0 (H100)": ("gpu", 5000, 70), "GPU 1 (P100)": ("gpu", None, 70)}
    assert read("nvml") == read("nvml:0,GPU-ab22") == both
    assert list(read("nvml:GPU-AB")) == ["GPU 1 (P100)"]
    for wanted, problem in (("GPU-a", "several GPUs"), ("2", "no GPU")):
        with pytest.raises(MeterError, match=f"names {problem} of these: GPU 0 .H100. GPU-aa11"):
            read(f"nvml:{wanted}")

    def only_the_second(index):
        if not index:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return index

    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", only_the_second)
    assert list(read("nvml")) == list(read("nvml:1")) == ["GPU 1 (P100)"]
    assert connect(MeterSource.parse("nvml")).left_out == ("GPU 0",)


POWERMETRICS = """*** Sampled system activity ***
E-Cluster Power: 20 mW
CPU Power: 4000 mW
GPU Power: 1500 mW
ANE Power: 0 mW
Combined Power (CPU + GPU + ANE): 5500 mW
GPU Power: 1499 mW
"""


def test_macos_follows_powermetrics(tmp_path, monkeypatch):
    assert list(macos.samples((POWERMETRICS * 2).splitlines())) == [5.5, 5.5]
    assert list(macos.samples(POWERMETRICS.replace("4000", "0").splitlines())) == [0]
    program = tmp_path / "powermetrics"
    program.write_text(f"#!/bin/sh\necho '{POWERMETRICS}'\nexec sleep 60\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(macos, "_STALE_AFTER_S", 600)
    monkeypatch.setattr(macos, "_FIRST_WITHIN_S", 600)
    assert read("macos") == {"CPU+GPU+ANE": ("cpu_package", None, 5.5)}


@pytest.mark.parametrize(
    ("output", "settings", "value"),
    [
        ("\n Instantaneous power reading:    220 Watts\n Minimum during sampling period: 70 Watts\n", {}, (None, 220)),
        ("41.5\n", {}, (None, 41.5)),
        ("1.5 kW", {}, (None, 1500)),
        ("2", {"unit": "Wh"}, (7200, None)),
        ('{"meters": [{"power": 88.5}]}', {"field": "meters.0.power"}, (None, 88.5)),
    ],
)
def test_a_commands_output(output, settings, value):
    assert command.parse(output, settings) == value


@pytest.mark.parametrize("output", ["", "error 401", "12 34", "230 V", "nan", "1,5", "Current Power : 90 Watts\n" * 2])
def test_output_that_is_no_reading_is_not_guessed_at(output):
    with pytest.raises(MeterError):
        command.parse(output, {})


DCGM = """# TYPE DCGM_FI_DEV_POWER_USAGE gauge
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-aa",GPU_I_ID="1"} 300.5
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-aa",GPU_I_ID="2"} 300.5
DCGM_FI_DEV_POWER_USAGE{gpu="1",UUID="GPU-bb"} 70
# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter
DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0",UUID="GPU-aa",GPU_I_ID="1"} 9000000
DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="1",UUID="GPU-bb"} 4000000
"""
KEPLER = """kepler_node_cpu_joules_total{path="/sys/class/powercap/intel-rapl:0",zone="package"} 100
kepler_node_cpu_joules_total{path="/sys/class/powercap/intel-rapl:0:0",zone="core"} 60
kepler_node_cpu_active_joules_total{path="/sys/class/powercap/intel-rapl:0",zone="package"} 70
kepler_pod_cpu_joules_total{pod_name="a",zone="package"} 30
kepler_platform_watts{chassis_id="1",source="redfish"} 450
"""
NODE = """node_rapl_package_joules_total{index="0",path="/sys/class/powercap/intel-rapl-mmio:0"} 100
node_rapl_package_joules_total{index="1",path="/sys/class/powercap/intel-rapl:0"} 100
node_rapl_core_joules_total{index="0",path="/sys/class/powercap/intel-rapl:0:0"} 60
node_hwmon_power_average_watt{chip="lnxsybus:00_acpi000d:00",sensor="power1"} 450
node_hwmon_power_cap_watt{chip="lnxsybus:00_acpi000d:00",sensor="power1"} 900
node_power_supply_info{power_supply="BAT0",status="Charging"} 1
node_power_supply_power_watt{power_supply="BAT0"} 30
"""
PLUGGED = """node_power_supply_info{power_supply="BAT0",status="Discharging",type="Battery"} 1
node_power_supply_online{power_supply="AC"} 1
node_power_supply_power_watt{power_supply="BAT0"} 5
node_hwmon_chip_names{chip="apu",chip_name="amdgpu"} 1
node_hwmon_sensor_label{chip="apu",label="vddnb",sensor="in1"} 1
node_hwmon_power_watt{chip="apu",sensor="power1"} 25
"""
PACKAGE = {"package (intel-rapl:0)": ("cpu_package", 100, None)}


@pytest.mark.parametrize(
    ("page", "settings", "channels"),
    [
        (DCGM, "", {"GPU 0": ("gpu", 9000, 300.5), "GPU 1": ("gpu", 4000, 70)}),
        (DCGM, ",gpu=GPU-bb", {"GPU 1": ("gpu", 4000, 70)}),
        (KEPLER, "", PACKAGE | {"platform 1": ("system", None, 450)}),
        (PLUGGED, "", {"apu": ("cpu_package", None, 25)}),
        (NODE, "", PACKAGE | {"lnxsybus:00_acpi000d:00": ("system", None, 450)}),
        (
            'pdu{rack="a",port="1"} 2\npdu{rack="b",port="1"} 3\npdu_limit 9\n',
            ',metric=pdu{rack="a",port="1"},unit=kW,boundary=system',
            {"pdu{port=1,rack=a}": ("system", None, 2000)},
        ),
    ],
)
def test_exporters_are_recognised_and_nothing_counts_twice(mock, page, settings, channels):
    server = exporter(mock, page)
    assert read(f"prometheus:{server.url}{settings}") == channels
    assert server.gets[0].path == "/metrics"


def total_watts(*meters):
    """Of meters, given as kinds and values, that each read the same for a second."""
    lines = [Zero(0)]
    for kind, values in meters:
        lines.append(MeterInfo(kind, kind, 0.1, list(values)))
        for step in range(-1, 12):
            lines.append(Reading(kind, step * 10**8, watts=[value.watts + step % 2 / 1e6 for value in values.values()]))
    recording = Recording.of(lines)
    chosen = parts.choose(parts.measure(recording, 1), [series.meter for series in recording.series.values()])
    return round(sum(part.curve.mean_watts for part in chosen))


@pytest.mark.parametrize(("kind", "watts"), [("PowerSupply", 490), ("PowerControl", 250)])
def test_keplers_supplies_are_added_and_its_power_controls_are_not(mock, kind, watts):
    line = 'kepler_platform_watts{{chassis_id="1",source_id="{}",source_type="{}"}} {}\n'.format
    server = exporter(mock, line(0, kind, 250) + line(1, kind, 240))
    assert total_watts(("prometheus", connect(MeterSource.parse(f"prometheus:{server.url}")).read())) == watts


def test_an_older_keplers_modes_are_added_and_its_estimates_are_no_measurement(mock):
    line = 'kepler_node_{}_joules_total{{package="{}",mode="{}",source="{}"}} {}\n'.format
    modes = {"dynamic": 250, "idle": 50}.items()
    gpus = "".join(line("gpu", n, mode, "nvidia", joules) for n in (0, 1) for mode, joules in modes)
    guessed = line("platform", "estimator0", "dynamic", "trained_power_model", 900)
    page = (
        gpus + guessed + line("package", 0, "dynamic", "rapl-sysfs", 80) + line("core", 0, "dynamic", "rapl-sysfs", 60)
    )
    assert read(f"prometheus:{exporter(mock, page).url}") == {
        "package 0": ("cpu_package", 80, None), "GPU 0": ("gpu", 300, None), "GPU 1": ("gpu", 300, None),
    }  # fmt: skip
    with pytest.raises(MeterError, match="only estimates"):
        read(f"prometheus:{exporter(mock, guessed).url}")


def test_a_wrap_of_node_exporters_rapl_counter_is_no_reset(mock):
    server = exporter(mock, 'node_rapl_package_joules_total{index="0"} 5\n')
    channels = connect(MeterSource.parse(f"prometheus:{server.url}")).channels
    readings = [Reading("m", n * 10**8, joules=[(261_000 + 30 * n) % 262_143]) for n in range(-1, 102)]
    [part] = parts.measure(Recording.of([Zero(0), MeterInfo("m", "prometheus", 0.1, channels), *readings]), 10)
    assert part.curve.mean_watts == pytest.approx(300) and not part.traces[channels[0]].troubles


def test_rapl_is_preferred_to_an_apus_graphics_driver():
    package = Channel("package", "cpu_package")
    assert total_watts(("amd", {package: SensorValue(watts=1)}), ("rapl", {package: SensorValue(watts=160)})) == 160


def test_amds_mark_for_a_missing_field_is_no_reading():
    power = {"current_socket_power": 2**32 - 1, "average_socket_power": "N/A", "socket_power": 310}
    smi = SimpleNamespace(amdsmi_get_energy_count=lambda gpu: {}, amdsmi_get_power_info=lambda gpu: power)
    assert amd._ask(smi, 0) == (None, 310)


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([whole(b"up 1\n")], "no power metric that is known"),
        ([whole(b"DCGM_FI_DEV_POWER_USAGE{gpu= oops\n")], "text format"),
        ([whole(b"DCGM_FI_DEV_POWER_USAGE 300\n")[:-3], CLOSE], "no whole HTTP response"),
        ([whole(b"", 302, b"Location: /elsewhere\r\n")], "HTTP 302"),
    ],
)
def test_an_exporter_that_gives_no_reading_says_why(mock, steps, problem):
    with pytest.raises(MeterError, match=problem):
        read(f"prometheus:{mock(models=lambda request: steps).url}")


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\nDCGM_FI_DEV_POWER_USAGE 3"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_exporter_that_drips_its_headers_or_its_page_is_given_up(mock, monkeypatch, start, scheme):
    monkeypatch.setattr(web, "_WHOLE_WITHIN_S", 0.3)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    server = mock(models=lambda request: [start, *[0.05, b"0"] * 400, CLOSE], tls=tls if scheme == "https" else None)
    assert survey.attempt(MeterSource.parse(f"prometheus:{server.url},verify=no")).problem == "its answer does not end"


def link(path):
    return {"@odata.id": f"/redfish/v1/Chassis{path}"}


def bmc(mock, resources, **more):
    def answer(request):
        if request.headers.get("authorization") != "Basic cm9vdDpwQHNz":
            return [whole({}, 401)]
        resource = resources.get(request.path.removeprefix("/redfish/v1/Chassis"))
        return [whole(resource or {}, 200 if resource else 404)]

    return mock(models=answer, **more)


POWER = {
    "": {"Members": [link("/1"), link("/HGX")]},
    "/1": {"ChassisType": "RackMount", "Power": link("/1/Power")},
    "/1/Power": {"PowerControl": [{"PowerConsumedWatts": 640}, {"PowerConsumedWatts": 200}]},
    "/HGX": {"ChassisType": "Zone", "EnvironmentMetrics": link("/HGX/E")},
    "/HGX/E": {"PowerWatts": {"Reading": 400}},
}
SUPPLIES = {
    "": {"Members": [link("/1")]},
    "/1": {"Power": link("/1/Gone"), "PowerSubsystem": link("/1/S")},
    "/1/S": {"PowerSupplies": link("/1/S/P")},
    "/1/S/P": {"Members": [link(f"/1/S/P/{n}") for n in range(3)]},
    "/1/S/P/2": {"Status": {"State": "Absent"}},
    **{f"/1/S/P/{n}": {"Metrics": link(f"/1/S/P/{n}/M")} for n in range(2)},
    **{f"/1/S/P/{n}/M": {"InputPowerWatts": {"Reading": 300 + 40 * n}, "OutputPowerWatts": 1} for n in range(2)},
}


OLD_SUPPLIES = POWER | {"/1/Power": {"PowerSupplies": [{"PowerInputWatts": 640}, {"Status": {"State": "Absent"}}]}}


@pytest.mark.parametrize("resources", [POWER, SUPPLIES, OLD_SUPPLIES])
def test_redfish_reads_the_whole_server(mock, resources):
    assert read(f"redfish:http://root:p%40ss@127.0.0.1:{bmc(mock, resources).port}") == {"1": ("system", None, 640)}


def test_redfish_checks_certificates_and_logins(mock, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")
    meter = f"redfish:127.0.0.1:{bmc(mock, POWER, tls=tls).port}"
    with pytest.raises(MeterError, match="not trusted"):
        read(meter)
    with pytest.raises(MeterError, match="refused the login") as refused:
        read(f"{meter},verify=no")
    assert refused.value.final
    monkeypatch.setenv("INFERMETER_REDFISH_LOGIN", "root:p@ss")
    assert read(f"{meter}/redfish/v1/Chassis/HGX,ca=ca.pem") == {"HGX": ("system", None, 400)}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_port_that_a_tunnel_listens_on_is_not_this_host(tmp_path):
    (tmp_path / "ssh").symlink_to("/bin/sh")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        assert locality.why_elsewhere(socket.AF_INET, address) is None
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [listener.fileno()]}
        with subprocess.Popen([tmp_path / "ssh", "-c", "echo; read line"], **pipes) as tunnel:
            tunnel.stdout.readline()
            assert "belongs to ssh" in locality.why_elsewhere(socket.AF_INET, address)


def test_the_list_gives_a_reason_for_each_meter_that_is_missing():
    two_sockets()
    rows = {row["meter"]: row for row in json.loads(cli("meter", "list", "--json").stdout)["meters"]}
    assert rows["rapl"]["automatic"] and len(rows["rapl"]["channels"]) == 3
    assert not rows["battery"]["available"] and "has no battery" in rows["battery"]["reason"]
    tried = cli("meter", "list", "--meter", "command:echo 42", "--meter", "command:exit 3")
    assert tried.returncode == 1 and "42.0 W" in tried.stdout and "command#2     no: " in tried.stdout


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"meter": "nvlm"}, "Did you mean 'nvml'"),
        ({"meter": "estimate:0"}, "watts above 0"),
        ({"meter": "redfish:https://root:hunter/2@bmc"}, "percent-encode"),
        ({"meter": "prometheus:host,metric=x"}, "together"),
        ({"meter": ["none", "rapl"]}, "cannot be given with"),
        ({"price": "input=1"}, "both input= and output="),
        ({"price": "input=1,output=-2"}, "output must"),
        ({"price": "hourly=3", "max_cost": 1}, "needs token prices"),
        ({"slo": "joules_per_passed_task<=1"}, "needs answers to grade"),
        ({"slo": "usd<=1"}, "without --price"),
        ({"slo": "output_tokens_per_joule<=1"}, "at least"),
    ],
)
def test_bad_options_name_their_cause_and_no_password(options, problem):
    with pytest.raises(InfermeterError, match=problem) as error:
        Spec.parse({"url": "localhost", **options})
    assert "hunter" not in str(error.value)


def test_a_slow_connection_does_not_put_off_the_next_reading(monkeypatch):
    now, waits = [0], []

    def slow_connect(source):
        now[0] += 10**9
        return Sensor([], dict)

    def wait(seconds):
        waits.append(seconds)
        poller.end()

    monkeypatch.setattr(sampler, "monotonic_ns", lambda: now[0])
    monkeypatch.setattr(sampler, "connect", slow_connect)
    poller = sampler.Poller(Path("meters.jsonl"), MeterInfo("m", "nvml", 0.1), MeterSource("nvml"))
    monkeypatch.setattr(poller._wake, "wait", wait)
    poller.run()
    assert waits == [0.1]
