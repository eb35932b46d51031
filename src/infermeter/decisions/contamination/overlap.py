"""Finds questions that share a long run of words with a corpus. Memory does not grow with the corpus."""

import gzip
import io
import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from infermeter.analysis.statistics.scores import estimate
from infermeter.decisions.contamination.evidence import CheckResult, Overlap, undecided, words
from infermeter.decisions.contamination.subject import Subject, bare
from infermeter.errors import InfermeterError, reason
from infermeter.model.finding import counted
from infermeter.render.text import percent
from infermeter.workloads.files import DataFile
from infermeter.workloads.files.data_file import TABLE_SUFFIXES
from infermeter.workloads.files.text import encoding_of

Gram = tuple[str, ...]

# A shorter question is looked for whole, unless it is so short that any text might hold it.
_SHORTEST = 6
# A run of words in over this share of the questions, and more than a few, is their template.
_TEMPLATE_SHARE, _FEW = 0.2, 3
_LEAST_SHARE = 0.01
_BLOCK = 1 << 20
# Zstandard, xz, bzip2, zip, Parquet and PDF.
_UNREADABLE = (b"\x28\xb5\x2f\xfd", b"\xfd7zX", b"BZh", b"PK\x03\x04", b"PAR1", b"%PDF")


def check(subject: Subject, corpora: Sequence[str], length: int, encoding: str | None = None) -> CheckResult:
    index = grams_of({index: bare(item) for index, item in subject.items.items()}, length)
    if not (checked := set[int]().union(*index.values())):
        return undecided(f"No question has {min(length, _SHORTEST)} words of its own to look for.")
    overlapping, read = search(index, (document for corpus in corpora for document in _documents(corpus, encoding)))
    if not read:
        raise InfermeterError(f"There is no text in {', '.join(corpora)}.")
    parts = {"score": subject.scores.keys(), "clean_score": checked - overlapping, "overlapping_score": overlapping}
    scores = {
        name: estimate([subject.scores[p] for p in texts], range(len(texts))) for name, texts in parts.items() if texts
    }
    why = (
        f"{len(overlapping):,} of {counted(len(checked), 'question')} are in the corpus, "
        f"whole or by {length} words in a row."
    )
    if overlapping and (clean := scores.get("clean_score")):
        why += f" The score is {percent(scores['score'].value)}, and {percent(clean.value)} on the clean rest."
    if short := len(subject.items) - len(checked):
        why += f" {short:,} more are too short to look for."
    flagged = len(overlapping) >= _LEAST_SHARE * len(checked)
    return Overlap(
        "flagged" if flagged else "not flagged",
        why,
        len(checked),
        ngram=length,
        corpus_words=read,
        overlapping=sorted(overlapping),
        **scores,
    )


def grams_of(texts: Mapping[int, str], length: int) -> dict[Gram, set[int]]:
    index: dict[Gram, set[int]] = defaultdict(set)
    for position, text in texts.items():
        if len(its_words := words(text)) >= min(length, _SHORTEST):
            for start in range(max(1, len(its_words) - length + 1)):
                index[tuple(its_words[start : start + length])].add(position)
    most = max(_FEW, _TEMPLATE_SHARE * len(texts))
    return {gram: questions for gram, questions in index.items() if len(questions) <= most}


def search(index: Mapping[Gram, set[int]], documents: Iterable[Iterable[str]]) -> tuple[set[int], int]:
    """The questions that were found, and the number of words read. A document comes in pieces."""
    lengths = sorted({len(gram) for gram in index})
    opening = lengths[0]
    openings = {gram[:opening] for gram in index}
    overlapping, read = set[int](), 0
    for document in documents:
        carried: list[str] = []
        for piece in document:
            so_far = carried + words(piece)
            read += len(so_far) - len(carried)
            grams = zip(*(so_far[shift:] for shift in range(opening)), strict=False)
            for start in itertools.compress(itertools.count(), map(openings.__contains__, grams)):
                overlapping.update(*(index.get(tuple(so_far[start : start + length]), ()) for length in lengths))
            carried = so_far[-lengths[-1] :]
    return overlapping, read


def _documents(corpus: str, encoding: str | None = None) -> Iterator[Iterable[str]]:
    path = Path(corpus).expanduser()
    if path.is_dir():
        inside = (file for file in sorted(path.rglob("*")) if file.is_file())
        for file in (file for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts)):
            yield from _documents(str(file), encoding)
    elif corpus.startswith("hf:") or path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES):
        yield from (_texts(row.fields) for row in DataFile(corpus, encoding=encoding))
    else:
        yield _blocks(path, encoding)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(inner)


def _blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """Plain text, in pieces that end between words."""
    try:
        with path.open("rb") as raw:
            start = raw.peek(4)[:4]
            if start.startswith(_UNREADABLE):
                raise InfermeterError(f"{path} is packed in a way that cannot be read. Unpack it, or pipe it in.")
            file = gzip.GzipFile(fileobj=raw) if start.startswith(b"\x1f\x8b") else raw
            text, rest = io.TextIOWrapper(file, encoding_of(file.peek(4), encoding), errors="replace"), ""
            while block := text.read(_BLOCK):
                cut = max(block.rfind(" "), block.rfind("\n")) + 1 or len(block)
                yield rest + block[:cut]
                rest = block[cut:]
            yield rest
    except (OSError, EOFError, zlib.error) as error:
        raise InfermeterError(f"Cannot read {path}: {reason(error)}.") from None
