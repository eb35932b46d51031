"""The stored results of grading: `scores.parquet`, and `questions.parquet` with what was asked."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from infermeter.model.figures import present
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.model.summary.tasks import JudgeUsage
from infermeter.store import parquet, tables
from infermeter.store.folder import RunFolder
from infermeter.store.versions import Versioned, check_version
from infermeter.tasks.task import Item

T = TypeVar("T")
# "scored" is a partial score with no pass mark. "ungraded" is the grader's failure, and "cancelled" is ours.
Outcome = Literal["passed", "wrong", "scored", "unparsed", "truncated", "failed", "ungraded", "cancelled"]

_SCORES = pa.schema(
    [
        *[("request_id", pa.string()), ("sample", pa.int64()), ("category", pa.string()), ("outcome", pa.string())],
        *[("score", pa.float64()), ("passed", pa.bool_()), ("extracted", pa.string()), ("note", pa.string())],
    ]
)
_QUESTIONS_FILE = "questions.parquet"
_QUESTIONS = pa.schema([("sample", pa.int64()), ("item", pa.string())])


class Score(msgspec.Struct, kw_only=True):
    request_id: str
    sample: int
    category: str | None = None
    outcome: Outcome
    # None where there is no grade to count.
    score: float | None = None
    passed: bool | None = None
    extracted: str | None = None
    note: str | None = None
    metrics: dict[str, float] = {}

    @property
    def credit(self) -> float | None:
        """1 or 0 where a reply can pass, and else its partial score."""
        return self.score if self.passed is None else float(self.passed)


class Grading(msgspec.Struct, kw_only=True, omit_defaults=True):
    """How the scores were made."""

    format_version: int
    task: str
    rule: str
    # Each has a column of its own.
    partial_metrics: list[str] = []
    # Whether a reply can pass, which a partial score without a pass mark cannot.
    has_passes: bool = True
    pass_metric: str = "accuracy"
    pass_mark: float | None = None
    judge: str | None = None
    judge_usage: JudgeUsage | None = None
    runs_code: bool = False
    unsandboxed: bool = False
    caveat: str | None = None


def write_scores(folder: RunFolder, grading: Grading, scores: Iterable[Score]) -> None:
    partial = [name for name in grading.partial_metrics if name != "score"]
    schema = pa.schema([*_SCORES, *((name, pa.float64()) for name in partial)])
    with _writing(folder.scores, schema, grading) as writer:
        for block in tables.in_blocks(scores, lambda score: 0):
            columns = [[getattr(score, name) for score in block] for name in _SCORES.names]
            columns += [[score.metrics.get(name) for score in block] for name in partial]
            writer.write_table(pa.table(columns, schema))


def read_scores(folder: RunFolder) -> tuple[Grading, list[Score]]:
    with _reading(folder.scores, Grading) as (grading, batches):
        rows, names = (row for batch in batches for row in batch.to_pylist()), grading.partial_metrics
        return grading, [msgspec.convert(row | {"metrics": present({n: row[n] for n in names})}, Score) for row in rows]


def write_questions(folder: RunFolder, items: Mapping[int, Item]) -> None:
    rows = ((sample, msgspec.json.encode(item).decode()) for sample, item in items.items())
    with _writing(folder.path / _QUESTIONS_FILE, _QUESTIONS, Versioned(FORMAT_VERSION)) as writer:
        for block in tables.in_blocks(rows, lambda row: len(row[1])):
            writer.write_table(pa.table(list(zip(*block, strict=True)), _QUESTIONS))


def read_questions(folder: RunFolder, samples: Sequence[int] | None = None) -> dict[int, Item]:
    """Those that the folder keeps, which for some tasks is none."""
    if not (path := folder.path / _QUESTIONS_FILE).exists() or samples == []:
        return {}
    with _reading(path, Versioned) as (_, batches):
        wanted = (batch.filter(pc.is_in(batch["sample"], pa.array(samples))) if samples else batch for batch in batches)
        return {
            sample: msgspec.json.decode(item, type=Item)
            for batch in wanted
            for sample, item in zip(batch["sample"].to_pylist(), batch["item"].to_pylist(), strict=True)
        }


def _writing(path: Path, schema: pa.Schema, about: object) -> contextlib.AbstractContextManager[pq.ParquetWriter]:
    return parquet.writing(path, schema.with_metadata({"infermeter": msgspec.json.encode(about)}))


@contextlib.contextmanager
def _reading(path: Path, kind: type[T]) -> Iterator[tuple[T, Iterator[pa.Table]]]:
    """What the file says about itself, and its rows. The version is checked first."""
    with parquet.reading(path, "Restore it from a copy, or remove it and run infermeter score.") as file:
        about = (file.schema_arrow.metadata or {})[b"infermeter"]
        check_version(path, msgspec.json.decode(about, type=Versioned).format_version)
        yield msgspec.json.decode(about, type=kind), tables.batches(file, file.schema_arrow.names)
