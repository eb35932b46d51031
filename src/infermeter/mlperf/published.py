"""Places a result among those of a table that MLCommons' submission checker wrote."""

import math

from infermeter.mlperf import benchmarks
from infermeter.mlperf.rules import SINGLE_STREAM
from infermeter.model.summary.mlperf import AmongPublished, Performance, Published
from infermeter.workloads.files import DataFile


def read(source: str, benchmark: str, scenario: str) -> list[Published]:
    """The table's results in that scenario, best first. One that is listed under both tiers counts once."""
    entries = set()
    unit = "latency (ms)" if scenario == SINGLE_STREAM else "tokens/s"
    for row in DataFile(source, columns=("MlperfModel", "Scenario", "Result")):
        name = benchmarks.parse_name(row.text("MlperfModel"))
        if not name or (name[0], row.text("Scenario").lower()) != (benchmark, scenario.lower()):
            continue
        if str(row.get("Units") or unit).lower() == unit:
            count = str(row.get("total_accelerators"))
            names = (str(row.get(column) or "") for column in ("Organization", "SystemName", "Division"))
            organization, system, division = names
            accelerators = int(count) if count.isdigit() else None
            entries.add(Published(organization, system, division, accelerators, row.number("Result")))
    sign = 1 if scenario == SINGLE_STREAM else -1
    return sorted(entries, key=lambda entry: (sign * entry.result, entry.organization, entry.system))


def rank(entries: list[Published], scenario: str, figures: Performance) -> AmongPublished:
    latency = scenario == SINGLE_STREAM
    ours = (figures.e2e_ms.p90 if figures.e2e_ms else None) if latency else figures.tokens_per_s
    placed = AmongPublished(len(entries), "ms" if latency else "tokens/s")
    if ours is not None:
        others = [entry for entry in entries if not math.isclose(entry.result, ours, rel_tol=1e-5)]
        placed.better = better = sum((entry.result < ours) == latency for entry in others)
        placed.above, placed.below = next(reversed(others[:better]), None), next(iter(others[better:]), None)
    return placed
