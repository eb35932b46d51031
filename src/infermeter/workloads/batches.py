"""Batches of texts to embed, or of documents to rank against a query: generated, or from a file."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from infermeter.errors import InfermeterError
from infermeter.model.episode import Request, Sample, Workload, single_request
from infermeter.model.manifest import Details, WorkloadInfo
from infermeter.spec import Lengths
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.parts import TrafficOptions
from infermeter.tokenizer import Tokenizer
from infermeter.workloads import dataset, generated
from infermeter.workloads.base import Workloads, passes_of
from infermeter.workloads.files import DataFile, Row
from infermeter.workloads.files.row import shown
from infermeter.workloads.prompts import Prompted, category, fill_template, named_column
from infermeter.workloads.writers import TextWriter

_DEFAULT_DOCUMENTS = 10
_QUERY_TOKENS = Lengths("fixed", 16)
_MOST_TOKENS = 10_000_000
# In order of preference.
_QUERIES = ("query", "question")
_DOCUMENTS = ("documents", "passages", "texts", "docs", "document", "passage", "text")
_TEXTS = ("input", "inputs", *_DOCUMENTS, "sentence", "sentences", "content", "article", "prompt", *_QUERIES)


class _Generated:
    episode = staticmethod(single_request)

    def __init__(self, texts: Workload, size: int, queries: Workload | None) -> None:
        self._texts, self._size, self._queries = texts, size, queries

    def sample(self, index: int) -> Sample:
        texts = [self._texts.sample(index * self._size + position).request for position in range(self._size)]
        query = self._queries.sample(index).request if self._queries else Request("")
        tokens = sum(each.input_tokens or 0 for each in (query, *texts))
        return Sample(index, Request(query.prompt, input_tokens=tokens, batch=[str(text.prompt) for text in texts]))


def load(spec: TrafficOptions, salt: int, tokenizer: Tokenizer | None) -> Workloads:
    return _stored(spec, salt) if spec.dataset else _generated(spec, salt, tokenizer)


def _generated(spec: TrafficOptions, salt: int, tokenizer: Tokenizer | None) -> Workloads:
    size, texts = _size(spec), generated.load(spec, salt, tokenizer)
    lengths = texts.resolved["input_tokens"]
    if size * Lengths.parse(lengths).largest > _MOST_TOKENS:
        raise InfermeterError(f"A request can hold {_MOST_TOKENS:,} tokens. Lower --batch-size or --input-tokens.")
    queries = _queries(spec, salt, tokenizer)
    description = f"generated text, {'about ' * (not texts.info.exact_lengths)}{lengths} tokens each"
    info = msgspec.structs.replace(
        texts.info,
        description=f"{_described(spec, size)}: {description}",
        fixed_output=False,
        # A server reads the query again with each document.
        expects_cache=texts.info.expects_cache or bool(queries),
    ).note(Details(batched=spec.batched))
    warmup = texts.warmup and _Generated(texts.warmup, size, queries and queries.for_warmup())
    resolved = {"input_tokens": lengths, "batch_size": size}
    return Workloads(_Generated(texts.measured, size, queries), warmup, info, {"batch"}, resolved)


def _size(spec: TrafficOptions) -> int:
    return spec.batch_size or (_DEFAULT_DOCUMENTS if spec.batched == "rerank" else 1)


def _queries(spec: TrafficOptions, salt: int, tokenizer: Tokenizer | None) -> generated.Generated | None:
    if spec.batched != "rerank":
        return None
    writer = TextWriter(_QUERY_TOKENS.largest, spec.seed, salt + 1, tokenizer)
    return generated.Generated(writer, _QUERY_TOKENS, _QUERY_TOKENS, spec.seed)


def _described(spec: TrafficOptions, size: float) -> str:
    noun, verb = ("document", "rank") if spec.batched == "rerank" else ("text", "embed")
    return f"{round(size, 1):,g} {noun}{'s' * (size != 1)} a request to {verb}"


def _stored(spec: TrafficOptions, salt: int) -> Workloads:
    """All of a small file is checked, and of a large one as much as the run can use."""
    columns = spec.template.columns if spec.template else [spec.prompt_column] if spec.prompt_column else _TEXTS
    source = DataFile(str(spec.dataset), columns=columns, encoding=spec.encoding)
    needed, is_large = dataset.episodes_needed(spec), source.is_large()
    items, held = list[Prompted](), 0
    for item in _requests(spec, salt, source):
        items.append(item)
        held += sum(map(len, item.request.batch))
        is_enough = len(items) >= needed if needed else spec.duration and held >= dataset.MOST_BYTES_HELD
        if is_large and is_enough:
            break
    if not items:
        raise InfermeterError(f"{spec.dataset} holds no texts.")
    sizes = [len(item.request.batch) for item in items]
    if max(sizes) < (spec.batch_size or 0):
        raise InfermeterError(f"--batch-size is {spec.batch_size:,}, but {source.name} fills at most {max(sizes):,}.")
    info = WorkloadInfo(
        kind="dataset",
        description=f"{_described(spec, sum(sizes) / len(sizes))}, from {source.name}",
        rows=None if is_large and needed else len(items),
        sha256=source.sha256(),
    ).note(Details(batched=spec.batched, exact_text=spec.vary_starts is False))
    texts, queries = generated.warmup_like(spec, salt, held / sum(sizes)), _queries(spec, salt, None)
    warmup = texts and _Generated(texts, math.ceil(sum(sizes) / len(sizes)), queries and queries.for_warmup())
    data = Workloads(dataset.Dataset(items, range(len(items)), spec, salt), warmup, info, {"batch"})
    return data if spec.vary_starts else replace(data, pass_of=passes_of(len(items)))


def _requests(spec: TrafficOptions, salt: int, source: DataFile) -> Iterator[Prompted]:
    """A row with a query is one request, and so is a row's own list. Other texts are gathered into batches."""
    queries, waiting, size, made = _queries(spec, salt, None), list[str](), _size(spec), 0

    def of_texts(texts: Sequence[str]) -> Prompted:
        nonlocal made
        made += 1
        return Prompted(Request(queries.sample(made).request.prompt if queries else "", batch=texts))

    has_queries = None
    for row in source:
        if has_queries is None:
            has_queries = bool(queries and row.column(*_QUERIES))
        texts = _texts(spec, row, _DOCUMENTS if has_queries else _TEXTS)
        if has_queries:
            query = _sendable(row, row.text(*_QUERIES))
            yield Prompted(Request(query, batch=texts[: spec.batch_size]), category=category(row))
        elif len(texts) > 1 and not spec.batch_size:
            yield of_texts(texts)
        else:
            waiting += texts
            while len(waiting) >= size:
                yield of_texts(waiting[:size])
                del waiting[:size]
    if waiting:
        yield of_texts(waiting)


def _texts(spec: WorkloadOptions, row: Row, usual: Sequence[str]) -> list[str]:
    if spec.template:
        return [_sendable(row, fill_template(spec.template, row))]
    if not spec.prompt_column and isinstance(row.get("body"), dict):  # A line of an OpenAI batch file.
        row = row.inner("body")
    column = named_column(row, spec.prompt_column, "--prompt-column") if spec.prompt_column else row.column(*usual)
    if column is None:
        raise row.error(
            f"found no column such as {usual[0]} or text; the row has {row.columns()}. "
            "Name one with --prompt-column, or several with --template"
        )
    value = row.value(column)
    # A table's cell holds a list as JSON.
    takes_list = column.lower().endswith(("s", "input"))
    is_list = isinstance(value, list) or (takes_list and str(value).startswith(('["', "['", "[{")))
    if not (values := row.items(column) if is_list else [row.text(column)]):
        raise row.error(f"'{column}' is empty")
    return [_sendable(row, value.get("text") if isinstance(value, dict) else value) for value in values]


def _sendable(row: Row, text: object) -> str:
    if not (isinstance(text, str) and text.strip()):
        raise row.error(f"each input must be text that is not empty, not {shown(text)}")
    row.encoded(text)
    return text
