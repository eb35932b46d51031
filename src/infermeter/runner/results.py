"""From a run's records to its results: the Parquet tables, the summary and the report."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from infermeter.analysis import columns
from infermeter.analysis.analysis import SET_ASIDE_FIELDS, Analysis
from infermeter.analysis.summary import conclude, summarise
from infermeter.errors import InfermeterError, reason
from infermeter.model.manifest import Manifest
from infermeter.model.records import TEMPERATURE_REFUSED
from infermeter.model.summary import Summary
from infermeter.render import page
from infermeter.render.section import Section
from infermeter.runner import answers_only, features
from infermeter.spec import Spec
from infermeter.store import tables
from infermeter.store.folder import REBUILD, RunFolder, write_bytes, write_json
from infermeter.store.log import has_lengths
from infermeter.store.versions import read_json
from infermeter.tasks.agents import journal
from infermeter.tokenizer import Tokenizer


class SavedResult:
    """What a run and a study have in common, for the Python API."""

    _IF_UNREADABLE = ""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = RunFolder(folder)

    @property
    def folder(self) -> Path:
        return self._folder.path

    @property
    def report(self) -> Path:
        """The path of `report.html`."""
        return self._folder.report

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return read_json(self._folder.summary, dict[str, Any], self._IF_UNREADABLE)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"


class Run(SavedResult):
    """A finished run, as `infermeter.run` and `infermeter.open_run` return it."""

    _IF_UNREADABLE = REBUILD

    def requests(self, columns: Sequence[str] | None = None, *, superseded: bool = False) -> pa.Table:
        """A row for each measured request, in the order of the schedule. Try `.to_pandas()`.

        Only the `columns` that are named are held, which for a long run spares the memory of its texts and chunks.
        With `superseded`, attempts that were retried, or made again on resuming, have rows too.
        """
        from infermeter.runner.rows import ExportRows

        rows = ExportRows(self._folder, superseded=superseded)
        return rows.table(rows.names if columns is None else [columns] if isinstance(columns, str) else columns)


@dataclass(frozen=True)
class Results:
    folder: RunFolder
    manifest: Manifest
    summary: Summary
    sections: list[Section]
    # Whether a signal came too late to stop the run, and should stop what follows it.
    signalled: bool = False


def rebuild(folder: RunFolder) -> Results:
    """Write the results of a stored run anew."""
    manifest = folder.read_manifest()
    with folder.locked():
        return write_results(folder, manifest)


def ensure_results(folder: RunFolder) -> None:
    """Build the results only if the run was stopped before it could."""
    folder.read_manifest()
    if not (folder.requests.exists() and folder.summary.exists()):
        rebuild(folder)


def current_summary(folder: RunFolder) -> Summary:
    """The stored one, or else what it would be now, so that it can stand beside a new run's. It writes nothing."""
    summary = folder.read_summary()
    return analyse(folder, folder.read_manifest())[1] if summary.is_outdated else summary


def write_results(
    folder: RunFolder, manifest: Manifest, tokenizer: Tokenizer | None = None, grade: Callable[[], None] | None = None
) -> Results:
    """The caller holds the folder's lock. `grade` is called once the tables are written."""
    try:
        if not folder.requests.exists():
            _tabulate_logs(folder, manifest, tokenizer)
        folder.retire_log(damaged=manifest.outcome.stopped == "damaged")
        try:
            if grade:
                grade()
        except KeyboardInterrupt:  # The report then says what is still ungraded.
            write_results(folder, manifest)
            raise
        if answers_only.applies(manifest):
            return Results(folder, manifest, *answers_only.write(folder, manifest))
        analysis, summary, parts = analyse(folder, manifest)
        for part in parts:
            part.save()
        samples = tables.read_rows(folder.requests, page.sample_rows(analysis), page.SAMPLE_FIELDS)
        write_bytes(folder.report, page.render(analysis, summary, parts, samples))
        write_json(folder.summary, summary)
    except OSError as error:
        raise InfermeterError(
            f"Cannot write the results in {folder.path}: {reason(error)}. The records are kept: when that is "
            f"put right, run: infermeter report {shlex.quote(str(folder.path))}"
        ) from None
    return Results(folder, manifest, summary, parts)


def analyse(folder: RunFolder, manifest: Manifest) -> tuple[Analysis, Summary, list[Section]]:
    """From the tables. It writes nothing."""
    others = [path for path in (folder.warmup, folder.superseded) if path.exists()]
    set_aside = [tables.read_table(path, SET_ASIDE_FIELDS) for path in others]
    analysis = Analysis.of(manifest, partial(tables.read_batches, folder.requests), set_aside)
    parts = features.build(folder, analysis, summary := summarise(analysis))
    conclude(
        summary, analysis, [f for part in parts for f in part.findings], [c for part in parts for c in part.checks]
    )
    return analysis, summary, parts


def _tabulate_logs(folder: RunFolder, manifest: Manifest, tokenizer: Tokenizer | None) -> None:
    if not folder.log.is_dir():
        raise InfermeterError(f"{folder.path} has no records: neither requests.parquet nor log/ is there.")
    if tokenizer is None and (name := Spec.of(manifest).tokenizer):
        with contextlib.suppress(InfermeterError):  # Counts by chunks then stand, with their finding.
            tokenizer = Tokenizer(name)
    if manifest.workload.about.hidden:
        tokenizer = None  # The log of a hidden test has no text to count.

    def logged() -> Iterator[pa.Table]:
        count, outcome, episodes = 0, manifest.outcome, journal.read(folder)
        for records in tables.read_logs(folder, outcome):
            count += len(records)
            if "temperature" in manifest.spec and pc.any(pc.equal(records["error"], TEMPERATURE_REFUSED)).as_py():
                del manifest.spec["temperature"]  # It was only our default, and no reply was made with it.
                folder.write_manifest(manifest)
            yield episodes.with_ends(records) if episodes.ends else records
        # A log with no note of its length may have been cut between two frames.
        is_counted = outcome.stopped == "finished" and not (Spec.of(manifest).duration or has_lengths(folder.log))
        if is_counted and count < (Spec.of(manifest).requests or 0):
            outcome.stopped = "damaged"
        if manifest.outcome.stopped == "damaged":  # Before the tables appear, which would otherwise pass for whole.
            folder.write_manifest(manifest)

    counted = (_count_tokens(records, tokenizer) if tokenizer else records for records in logged())
    schema = columns.with_derived(tables.SCHEMA.empty_table()).schema
    tables.write_tables(folder, map(columns.with_derived, counted), schema)


def _count_tokens(records: pa.Table, tokenizer: Tokenizer) -> pa.Table:
    """Count with the tokenizer where the server gave neither usage nor token ids."""
    uncounted = pc.equal(pc.fill_null(records["token_source"], "chunks"), "chunks")
    # The tokens of a tool call depend on a template that we do not see.
    countable = pc.and_(pc.is_valid(records["last_token_ns"]), pc.is_null(records["tool_calls"]))
    mask = pc.and_(uncounted, countable).combine_chunks()
    chosen = records.filter(mask)
    parts = (tokenizer.counts(chosen[name].to_pylist()) for name in ("reasoning", "text"))
    counts = pa.array(map(sum, zip(*parts, strict=True)), pa.int64())
    for name, values in (("output_tokens", counts), ("token_source", pa.repeat("tokenizer", len(chosen)))):
        replaced = pc.replace_with_mask(records[name].combine_chunks(), mask, values)
        records = tables.set_column(records, name, replaced)
    return records
