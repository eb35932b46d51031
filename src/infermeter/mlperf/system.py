"""The system description of a submission, filled in as far as this machine shows it."""

import contextlib
import platform
import re
import shutil
from pathlib import Path

from infermeter.telemetry.system import describe_system

# The fields that MLCommons' checker wants filled, and those that need only be there.
REQUIRED = """division submitter status system_name system_type number_of_nodes host_processor_model_name
host_processors_per_node host_processor_core_count host_memory_capacity host_memory_configuration host_storage_capacity
host_storage_type host_networking host_network_card_count host_networking_topology accelerators_per_node
accelerator_model_name accelerator_memory_capacity accelerator_memory_configuration accelerator_host_interconnect
accelerator_interconnect cooling framework operating_system other_software_stack""".split()
OPTIONAL = """host_processor_frequency host_processor_caches host_processor_interconnect accelerator_frequency
accelerator_interconnect_topology accelerator_on-chip_memories hw_notes sw_notes system_type_detail""".split()
# Of measurements.json.
MEASUREMENTS = "input_data_types weight_data_types weight_transformations retraining starting_weights_filename".split()


def detect() -> dict[str, str | int]:
    """Fields about this machine. What it does not show is left out."""
    client = describe_system()
    fields: dict[str, str | int] = {
        "number_of_nodes": 1,
        "host_processor_model_name": client.cpu or "",
        "host_memory_capacity": f"{(client.memory_bytes or 0) / 2**30:.0f} GB",
        "host_storage_capacity": f"{shutil.disk_usage('/').total / 1e9:.0f} GB",
        "operating_system": _operating_system(str(client.os)),
    }
    return fields | _processors(_read("/proc/cpuinfo")) | _devices() | _accelerators()


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def _operating_system(kernel: str) -> str:
    try:
        return f"{platform.freedesktop_os_release()['PRETTY_NAME']} ({kernel})"
    except (OSError, KeyError):
        return kernel


def _processors(cpuinfo: str) -> dict[str, str | int]:
    def values(name: str) -> list[str]:
        return re.findall(rf"^{name}\s*: (.+)", cpuinfo, re.M)

    fields: dict[str, str | int] = {}
    if (sockets := set(values("physical id"))) and (cores := values("cpu cores")):
        fields = {"host_processors_per_node": len(sockets), "host_processor_core_count": int(cores[0])}
    if (khz := _read("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq")).isdigit():
        fields["host_processor_frequency"] = f"{int(khz) / 1e6:.2f} GHz"
    return fields


def _devices() -> dict[str, str | int]:
    disks = {_disk_type(device.parent) for device in Path("/sys/block").glob("*/device")}
    cards = len(list(Path("/sys/class/net").glob("*/device")))
    fields = {"host_storage_type": ", ".join(sorted(disks - {""})), "host_network_card_count": str(cards or "")}
    return {name: value for name, value in fields.items() if value}


def _disk_type(disk: Path) -> str:
    if disk.name.startswith(("nvme", "vd", "xvd")):
        return "NVMe" if disk.name.startswith("nvme") else "Virtual disk"
    return {"0": "SSD", "1": "HDD"}.get(_read(disk / "queue" / "rotational"), "")


def _accelerators() -> dict[str, str | int]:
    """Only NVIDIA's. Finding none does not show that there are none."""
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            first = pynvml.nvmlDeviceGetHandleByIndex(0)
            return {
                "accelerators_per_node": pynvml.nvmlDeviceGetCount(),
                "accelerator_model_name": pynvml.nvmlDeviceGetName(first),
                "accelerator_memory_capacity": f"{pynvml.nvmlDeviceGetMemoryInfo(first).total / 2**30:.0f} GB",
                "other_software_stack": f"NVIDIA driver {pynvml.nvmlSystemGetDriverVersion()}",
            }
        finally:
            pynvml.nvmlShutdown()
    return {}


def without_accelerators() -> dict[str, str]:
    """The checker takes the number 0 for an empty field."""
    fields = dict.fromkeys((name for name in REQUIRED if name.startswith("accelerator_")), "N/A")
    return fields | {"accelerators_per_node": "0"}
