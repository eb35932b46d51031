"""The optional parts of a result. Each reads the run folder, and gives a section if it applies."""

from importlib import import_module

from infermeter.analysis.analysis import Analysis
from infermeter.model.summary import Summary
from infermeter.render.section import Section
from infermeter.spec.groups.agent import has_episodes
from infermeter.store.folder import RunFolder

_OF_TASKS = ("quality", "edge_agentic", "agent", "long_context", "transcription", "stress")


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> list[Section]:
    """Each fills in its part of the summary, and may read those before it."""
    features = (
        import_module(f"infermeter.{name}") for name, is_wanted in _wanted(folder, analysis).items() if is_wanted
    )
    return [section for feature in features if (section := feature.build(folder, analysis, summary))]


def _wanted(folder: RunFolder, analysis: Analysis) -> dict[str, object]:
    """By module. Only those that may apply are imported, which spares other runs their time."""
    manifest, workload = analysis.manifest, analysis.manifest.workload
    has_calls = workload.driven_by or workload.kind == "replay"
    is_priced = analysis.spec.price or manifest.tariff
    return {
        "mlperf.panel": workload.kind == "mlperf",
        **{f"tasks.panels.{name}": workload.kind == "task" for name in _OF_TASKS},
        "agents.panel": has_calls,
        "render.stages": analysis.stages,
        "render.breakdown": True,
        "telemetry.server_panel": True,
        "telemetry.diagnosis_panel": True,
        "telemetry.memory_panel": True,
        "runner.spending": folder.meters.exists() or is_priced or has_calls or has_episodes(manifest),
        "servers.launch_panel": True,
        "agents.findings": has_calls,
    }
