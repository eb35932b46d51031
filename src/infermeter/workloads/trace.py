"""Replays a trace: generated text of the recorded lengths, at the recorded times, with the recorded prefixes."""

import itertools
import math
import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from infermeter.errors import InfermeterError
from infermeter.model.episode import Request, Sample, single_request
from infermeter.model.manifest import Details, WorkloadInfo
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.parts import TrafficOptions
from infermeter.spec.spans import Span
from infermeter.tokenizer import Tokenizer
from infermeter.workloads import generated, trace_formats, trace_times
from infermeter.workloads.base import Workloads
from infermeter.workloads.dataset import episodes_needed
from infermeter.workloads.files import DataFile
from infermeter.workloads.trace_formats import Arrival
from infermeter.workloads.writers import Passage, Writer

_DEFAULT_BLOCK_TOKENS = 512
_LONGEST_S = 366 * 86400


class Trace:
    """Equal hash ids give equal text. What a request has beyond its ids is its own."""

    episode = staticmethod(single_request)

    def __init__(self, arrivals: Sequence[Arrival], block_tokens: int, writer: Writer, spec: WorkloadOptions) -> None:
        self._arrivals, self._block_tokens, self._writer = arrivals, block_tokens, writer
        self._outputs, self._seed = spec.output_tokens, spec.seed
        self._numbers: dict[int | str, int] = {}
        self._passages: dict[tuple[int, int, bool], Passage] = {}
        self.blocks = self.reused_blocks = 0
        # Laid out now, which leaves only the copying of text to the timing loop.
        self._shared = [self._lay_out(arrival) for arrival in arrivals]

    def sample(self, index: int) -> Sample:
        position, writer = index % len(self._arrivals), self._writer
        arrival, passages = self._arrivals[position], self._shared[position]
        if (rest := arrival.input_tokens - len(passages) * self._block_tokens) > 0:
            start = writer.starts[position % len(writer.starts)]
            passages = [*passages, writer.passage(2 * position + 1, rest, start, first=not passages)]
        limit = self._outputs.draw(generated.generator_for(self._seed, index)) if self._outputs else None
        request = Request(writer.write(passages), limit or arrival.output_tokens, arrival.input_tokens)
        return Sample(arrival.position, request, arrival.group)

    def shared_in(self, episodes: range) -> float:
        """The share of their input tokens in blocks that an earlier one of the same pass had."""
        seen: set[int | str] = set()
        shared = total = 0
        for index in episodes:
            if not (row := index % len(self._arrivals)):
                seen.clear()
            arrival, size = self._arrivals[row], self._block_tokens
            indices = (index for index, hash_id in enumerate(arrival.hash_ids) if hash_id in seen)
            shared += sum(min(size, arrival.input_tokens - index * size) for index in indices)
            total += arrival.input_tokens
            seen.update(arrival.hash_ids)
        return shared / max(1, total)

    def _lay_out(self, arrival: Arrival) -> Sequence[Passage]:
        passages, writer, known = [], self._writer, len(self._numbers)
        for index, hash_id in enumerate(arrival.hash_ids):
            number = self._numbers.setdefault(hash_id, len(self._numbers))
            length = min(self._block_tokens, arrival.input_tokens - index * self._block_tokens)
            if (key := (number, length, index == 0)) not in self._passages:
                start = writer.starts[number % len(writer.starts)]
                self._passages[key] = writer.passage(2 * number, length, start, first=index == 0)
            passages.append(self._passages[key])
            self.blocks += 1
            self.reused_blocks += number < known
        return passages or ()


def load(spec: TrafficOptions, salt: int, tokenizer: Tokenizer | None) -> Workloads:
    if spec.trace_speed and spec.has_load:
        raise InfermeterError(
            "--trace-speed changes the trace's own times, which --rate, --concurrency, --stages and --offline replace."
        )
    source = _source(spec)
    block_tokens, speed = spec.trace_block or _DEFAULT_BLOCK_TOKENS, spec.trace_speed or 1.0
    window = spec.trace_window or Span(0, math.inf)
    own_times = not spec.has_load
    end_s = min(window.high_s, window.low_s + spec.duration * speed) if own_times and spec.duration else window.high_s
    name, recorded, zero_us = _read(source, spec, block_tokens, Span(window.low_s, end_s))
    arrivals = _answered(recorded, source)
    due_ns = (np.array([arrival.time_us for arrival in arrivals]) - zero_us) * (1000 / speed)
    if own_times and due_ns[-1] > _LONGEST_S * 1e9:
        raise InfermeterError(f"Replaying {source.name} would take over a year. Check its times and --trace-speed.")

    lengths = [arrival.input_tokens for arrival in arrivals]
    writer = generated.writer_for(spec, max(lengths), salt, tokenizer)
    trace = Trace(arrivals, block_tokens, writer, spec)
    details = Details(
        format=name.lower(),
        skipped_rows=len(recorded) - len(arrivals),
        blocks=trace.blocks,
        reused_blocks=trace.reused_blocks,
        shared_share=trace.shared_in(range(len(arrivals))) if trace.blocks else None,
    )
    info = WorkloadInfo(
        kind="trace",
        description=f"{name} trace {source.name}"
        + (f", {window}" if spec.trace_window else "")
        + (f", at {speed:g} times its speed" if speed != 1 else ""),
        rows=len(arrivals),
        sha256=source.sha256(),
        fixed_output=True,
        exact_lengths=generated.is_exact(trace, tokenizer),
        expects_cache=bool(trace.reused_blocks),
    ).note(details)
    warmup = generated.warmup_of(spec, salt, int(statistics.median(lengths)))
    return Workloads(
        trace, warmup, info, {writer.form}, due_ns=np.round(due_ns).astype(np.int64),
        # The first pass is fresh by the run's salt.
        pass_of=lambda index: index // len(arrivals) or None,
        shared_in=trace.shared_in if trace.blocks else None,
    )  # fmt: skip


def times_s(spec: TrafficOptions) -> NDArray[np.float64]:
    """When the requests that `load` replays came, in the trace's own time."""
    source, window = _source(spec), spec.trace_window or Span(0, math.inf)
    _, recorded, zero_us = _read(source, spec, spec.trace_block or _DEFAULT_BLOCK_TOKENS, window)
    return np.array([(arrival.time_us - zero_us) / 1e6 for arrival in _answered(recorded, source)])


def _source(spec: WorkloadOptions) -> DataFile:
    return DataFile(str(spec.trace), columns=trace_formats.COLUMNS, encoding=spec.encoding)


def _answered(recorded: list[Arrival], source: DataFile) -> list[Arrival]:
    if not (arrivals := [arrival for arrival in recorded if arrival.is_answered]):
        raise InfermeterError(f"{source.name} has no answered requests to replay.")
    return arrivals


def _read(source: DataFile, spec: TrafficOptions, block_tokens: int, window: Span) -> tuple[str, list[Arrival], int]:
    """The format's name, the requests in the window in order of time, and when the window starts."""
    rows = iter(source)
    if (first := next(rows, None)) is None:
        raise InfermeterError(f"{spec.trace} holds no requests.")
    known = trace_formats.format_of(first)
    # Under another schedule the times only put the rows in order, which any unit does.
    only_order = spec.has_load and not spec.trace_window
    time_us = trace_times.clock(source, first, spec.trace_unit, known.unit, matters=not only_order)
    arrivals = trace_formats.read_arrivals(itertools.chain([first], rows), known, time_us, block_tokens)
    # A large trace must be in order, so that reading can stop where the window ends.
    is_large, most = source.is_large(), episodes_needed(spec) or math.inf
    ordered = arrivals if is_large else iter(sorted(arrivals))
    earliest = next(ordered)
    start_us, end_us = earliest.time_us + round(window.low_s * 1e6), earliest.time_us + window.high_s * 1e6
    inside, answered, reached_us = [], 0, earliest.time_us
    for arrival in itertools.chain([earliest], ordered):
        if arrival.time_us < reached_us:
            raise InfermeterError(f"{spec.trace} is too large to sort, and row {arrival.position + 1} is out of order.")
        if (reached_us := arrival.time_us) >= end_us or answered >= most:
            break
        if arrival.time_us >= start_us:
            inside.append(arrival)
            answered += arrival.is_answered
    if not inside:
        ends = "" if reached_us >= end_us else f", which ends at {(reached_us - earliest.time_us) / 1e6:,.1f} s"
        raise InfermeterError(f"No request falls in the window {window} of {spec.trace}{ends}.")
    return known.name, inside, start_us
