"""A benchmark's data: MLCommons' own file, a set built from its public source, or anything that stands in."""

import contextlib
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from infermeter import hub
from infermeter.errors import InfermeterError
from infermeter.mlperf.data import pickles, recipes
from infermeter.mlperf.data.item import BenchmarkItem
from infermeter.mlperf.data.layouts import IDS, LAYOUTS, PROMPTS
from infermeter.mlperf.data.pickles import is_pickle
from infermeter.mlperf.rules import ACCURACY, TEST07, Benchmark
from infermeter.tokenizer import Tokenizer
from infermeter.workloads.files import DataFile, Row

__all__ = ["Data", "is_pickle", "load", "read_rows"]

_CNN_DAILYMAIL_ROWS = 13368


@dataclass(frozen=True)
class Data:
    items: list[BenchmarkItem]
    sources: tuple[str, ...]
    # Why it is not the official data set, if it is not.
    departure: str | None

    @property
    def name(self) -> str:
        return ", ".join(source if source.startswith("hf:") else Path(source).name for source in self.sources)

    def subset(self, count: int | None) -> "Data":
        """Evenly spaced samples, so that each part of a mix is there."""
        total = len(self.items)
        if count is None or count >= total:
            return self
        chosen = [self.items[index * total // count] for index in range(count)]
        why = f"only {count:,} of {total:,} samples were used"
        return Data(chosen, self.sources, f"{self.departure}, and {why}" if self.departure else why)

    def sha256(self) -> str:
        """Of the items, so that a pickle and its Parquet copy agree."""
        digest = hashlib.sha256()
        for item in self.items:
            digest.update(msgspec.json.encode(item))
        return digest.hexdigest()


def load(
    benchmark: Benchmark, mode: str, sources: Sequence[str], allow_pickle: bool, tokenizer: Callable[[], Tokenizer]
) -> Data:
    """With no `sources`, from the public ones. `tokenizer` is called only if a recipe needs one."""
    public = recipes.public_sources(benchmark, mode)
    give = f"Give MLCommons' file ({benchmark.file}) with --dataset, or any other data to stand in."
    if not (sources := tuple(sources) or public):
        raise InfermeterError(f"MLCommons publishes no recipe for this data set of {benchmark.name}. {give}")
    rows = itertools.chain.from_iterable(read_rows(source, allow_pickle) for source in sources)
    with hub.advising(give) if sources == public else contextlib.nullcontext():
        first = next(rows, None)
    if first is None:
        raise InfermeterError(f"{sources[0]} holds no samples.")
    rows, wanted = itertools.chain([first], rows), benchmark.samples_in(mode)
    rebuilt = "the data set was rebuilt from its public source, and may differ from MLCommons' file"
    if sources == (recipes.OPEN_ORCA,) == public:
        return Data(recipes.open_orca(rows, wanted, tokenizer()), sources, rebuilt)
    items = [_checked(row, LAYOUTS[benchmark.name](row), mode) for row in rows]
    if benchmark.name == "gpt-oss-120b" and mode in (ACCURACY, TEST07):
        items = items if first.column("text_input", *IDS) else recipes.with_repeats(items)
        items = [item for item in items if mode == ACCURACY or item.kind == "gpqa"]
        if not items:
            raise InfermeterError(f"TEST07 needs GPQA questions, and {sources[0]} has none.")
    if benchmark.edge and len(items) == _CNN_DAILYMAIL_ROWS:
        return Data(recipes.edge_subset(items, wanted), sources, rebuilt)
    if sources == public:
        return Data(items, sources, None if sources == (recipes.CNN_DAILYMAIL,) and len(items) == wanted else rebuilt)
    official_form = first.column("instruction") if benchmark.name == "gpt-j" else all(item.ids for item in items)
    stand_in = f"other data stood in for MLCommons' {wanted:,} samples"
    return Data(items, sources, None if official_form and len(items) == wanted else stand_in)


def read_rows(source: str, allow_pickle: bool = False) -> Iterator[Row]:
    if is_pickle(source):
        return pickles.read_rows(Path(source).expanduser(), allow_pickle)
    return iter(DataFile(source, columns=PROMPTS))


def _checked(row: Row, item: BenchmarkItem, mode: str) -> BenchmarkItem:
    row.encoded(f"{item.text}{item.answer}")
    if mode in (ACCURACY, TEST07):
        if item.answer is None:
            raise row.error(f"scoring needs a reference answer, and the row has {row.columns()}")
        if not item.kind:
            raise row.error("scoring needs 'dataset' to name aime, gpqa, mmlu_pro, math500 or livecodebench")
    return item
