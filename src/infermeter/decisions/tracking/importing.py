"""Stores other tools' results as a folder that `list`, `plot` and `compare` read."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from infermeter.decisions.tracking import peers, tables
from infermeter.decisions.tracking.peers.common import ImportedResult
from infermeter.decisions.tracking.summary import Imported, ImportedRequest, ImportedRun
from infermeter.errors import InfermeterError, reason
from infermeter.model import metrics
from infermeter.model.figures import STATISTICS
from infermeter.model.finding import Finding, counted
from infermeter.model.metric import PerChunk, PerRequest
from infermeter.render.text import if_known, listed, number, printable
from infermeter.render.view import Table, View
from infermeter.render.wording import Headline
from infermeter.servers import simulator
from infermeter.store.folder import RunFolder
from infermeter.store.versions import read_json
from infermeter.studies import output
from infermeter.studies.output import StudyResult

_REQUESTS = "requests.json"
HOW_TO_KEEP_REQUESTS = {
    "vllm bench serve": "Give vllm bench serve --save-detailed.",
    "aiperf": "Keep aiperf's profile_export.jsonl beside its summary.",
    "guidellm": "Have guidellm keep every request, with no sample_size.",
}


def import_files(
    files: Sequence[str], out: str | None, name: str | None, tags: Mapping[str, str], gpus: int | None
) -> StudyResult[Imported]:
    """Of several results, each also gets a folder of its own, for `compare`."""
    folder = output.new_folder(out, "import")
    folder.check_unused()
    results = [read for file in dict.fromkeys(files) for read in peers.read(Path(file).expanduser())]
    for ordinal, result in enumerate(results, 1):
        _complete(result.run, gpus)
        result.run.folder = f"{ordinal:02}" if len(results) > 1 else ""
    labels = {read.run.label for read in results}

    def publish(chosen: Sequence[ImportedResult], path: Path) -> StudyResult[Imported]:
        is_one = len(chosen) == 1
        runs = [msgspec.structs.replace(read.run, folder="") if is_one else read.run for read in chosen]
        summary = Imported(
            name=name or (runs[0].label if is_one or len(labels) == 1 else None),
            tags=dict(tags),
            gpus=gpus,
            simulated=any(run.model == simulator.MODEL for run in runs),
            results=runs,
            findings=list(_findings(runs)),
        )
        more = {_REQUESTS: msgspec.json.encode(chosen[0].requests)} if is_one and runs[0].has_requests else {}
        return output.write(RunFolder(path), summary, _describe(summary), more=more)

    for result in results if len(results) > 1 else ():
        publish([result], folder.path / result.run.folder)
    return publish(results, folder.path)


def read_import(path: Path) -> Imported:
    return read_json(RunFolder(path).summary, Imported, "Import it again.")


def read_requests(path: Path) -> list[ImportedRequest]:
    try:
        return msgspec.json.decode((path / _REQUESTS).read_bytes(), type=list[ImportedRequest])
    except (OSError, msgspec.DecodeError) as error:
        raise InfermeterError(f"Cannot read {path / _REQUESTS}: {reason(error)}. Import it again.") from None


def _complete(run: ImportedRun, gpus: int | None) -> None:
    run.fill({name: printable(text) for name in ("model", "label", "api", "version") if (text := getattr(run, name))})
    if run.requests.too_many_failed or not run.requests.ok:
        run.unreliable = "too many requests failed" if run.requests.failed else "no request was answered"
    run.add_per_gpu((metrics.REQUEST_RATE.name, metrics.TOKEN_RATE.name), gpus)


def by_whom(runs: Sequence[ImportedRun]) -> str:
    return listed(list(dict.fromkeys(" ".join(filter(None, [run.tool, run.version])) for run in runs)))


def _findings(runs: Sequence[ImportedRun]) -> Iterator[Finding]:
    for why in dict.fromkeys(run.unreliable for run in runs if run.unreliable):
        count = counted(sum(run.unreliable == why for run in runs), "result")
        message = f"The speed of {count} is unreliable, since {why}."
        yield Finding("figures_unreliable", "warning", message, "Repeat that run without the cause.")
    if bare := [run for run in runs if not run.has_requests and run.requests.ok]:
        message = f"Only aggregates came with {counted(len(bare), 'result')}, so a comparison gives no interval."
        yield Finding("only_aggregates", "info", message, HOW_TO_KEEP_REQUESTS[str(bare[0].tool)])


def _describe(summary: Imported) -> View:
    runs = summary.results
    models = ", ".join(dict.fromkeys(run.model for run in runs if run.model)) or "an unnamed model"
    sentence = f"{counted(len(runs), 'result')} of {by_whom(runs)}. The figures are theirs, and were not checked."
    sources = ", ".join(dict.fromkeys(run.source for run in runs))
    note = "Times are in milliseconds, and rates are over the whole run."
    names = {"Folder": [run.folder for run in runs]} if len(runs) > 1 else {}
    links = [run.folder for run in runs] if len(runs) > 1 else None
    return View(
        f"{summary.name} ({models})" if summary.name else models,
        f"from {sources}",
        Headline("IMPORTED", "doubt" if any(run.unreliable for run in runs) else "plain", sentence),
        tables=[Table.of_columns("Results", names | tables.columns(runs), links, note), *_times(runs)],
    )


def _times(runs: Sequence[ImportedRun]) -> list[Table]:
    """Of a single result."""
    shown = [
        metric
        for metric in metrics.METRICS.values()
        if isinstance(metric, PerRequest | PerChunk) and metric.unit == "ms" and runs[0].value(metric.figure("mean"))
    ]
    if len(runs) > 1 or not shown:
        return []
    cells = {way: [if_known(runs[0].value(metric.figure(way)), number) for metric in shown] for way in STATISTICS}
    return [Table.of_columns("Times", {"ms": [metric.label for metric in shown], **cells}, None, "")]
