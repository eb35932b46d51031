"""Real prompts and conversations from a file, in file order."""

import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from infermeter.errors import InfermeterError
from infermeter.model.episode import Request, Sample
from infermeter.model.manifest import Details, WorkloadInfo
from infermeter.spec.groups.load import LoadOptions
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.parts import TrafficOptions
from infermeter.workloads import agent_replay, generated, media
from infermeter.workloads.base import Workloads, passes_of
from infermeter.workloads.caching import opened_with
from infermeter.workloads.conversation import converse
from infermeter.workloads.files import DataFile, Row
from infermeter.workloads.files.spellings import Spellings
from infermeter.workloads.openings import Openings
from infermeter.workloads.prompts import Prompted, PromptReader, expected_columns
from infermeter.workloads.row_fields import EachModel, about_models, with_row_fields

# For a run of unknown length. It starts again at the first row when it has used this much text.
MOST_BYTES_HELD = 256 << 20
_BYTES_PER_ITEM = 200
_PROMPTS_SIZED = 1000


class Dataset:
    episode = staticmethod(converse)

    def __init__(self, items: Sequence[Prompted], positions: Sequence[int], spec: WorkloadOptions, salt: int) -> None:
        self._items, self._positions = items, positions
        self._outputs, self._think, self._seed = spec.output_tokens, spec.think_time, spec.seed
        self._openings = Openings(salt) if spec.vary_starts else None

    def sample(self, index: int) -> Sample:
        position = index % len(self._items)
        item, outputs, think = self._items[position], self._outputs, self._think
        request, later = item.request, item.later
        if outputs or think:
            generator = generated.generator_for(self._seed, index)
            if outputs:
                request = replace(request, max_tokens=outputs.draw(generator))
                later = [replace(turn, max_tokens=outputs.draw(generator)) for turn in later]
            if think:
                later = [replace(turn, think_s=generator.uniform(think.low_s, think.high_s)) for turn in later]
        if self._openings:
            request = opened_with(" ".join(self._openings.words(index)) + "\n\n", request)
        return Sample(self._positions[position], request, item.category, later or None)


def episodes_needed(spec: LoadOptions) -> int | None:
    """The most that the run can start, where that is known beforehand."""
    by_rate = math.ceil(min(spec.rate * spec.duration, 2**31)) if spec.rate and spec.duration else None
    if spec.stages and spec.has_rate:
        by_rate = math.ceil(sum(stage.mean * stage.seconds for stage in spec.stages))
    return min(filter(None, (spec.requests, by_rate)), default=None)


def load(spec: TrafficOptions, salt: int, needed: int | None, *, one_pass: bool) -> Workloads:
    """Checks rows before any load is sent: all of a small file, and of a large one those that are held.

    It holds the `needed` rows, or else every row for `one_pass`, or else as many as fit a budget.
    """
    source = DataFile(str(spec.dataset), columns=[*expected_columns(spec), "conversation_id"], encoding=spec.encoding)
    reading = _Reading(spec, source)
    reading.read(needed or math.inf, math.inf if needed or one_pass else MOST_BYTES_HELD)
    reading.settle_models()
    items = reading.items
    if not items:
        raise InfermeterError(f"{spec.dataset} holds no prompts.")
    forms = media.forms_of(item.request.prompt for item in items)
    forms.update(*(media.forms(turn.messages) for item in items for turn in item.later))
    if spec.vary_starts and "token_ids" in forms:
        raise InfermeterError(f"--vary-starts adds words, but {source.name} holds token ids.")
    data = Dataset(items, reading.positions, spec, salt)
    tokens = statistics.median(_rough_tokens(item.request) for item in items[:_PROMPTS_SIZED])
    warmup, models = generated.warmup_of(spec, salt, int(tokens)), list(dict.fromkeys(i.request.model for i in items))
    loaded = Workloads(data, warmup and EachModel(warmup, models), reading.info(needed), forms, models=models)
    return loaded if spec.vary_starts else dataclasses.replace(loaded, pass_of=passes_of(len(items)))


class _Reading:
    def __init__(self, spec: TrafficOptions, source: DataFile) -> None:
        self._spec, self._source = spec, source
        self.items: list[Prompted] = []
        self.positions: list[int] = []
        self._column: str | None = None
        self._categories = Spellings()
        self._rows = self._skipped = 0
        self._to_the_end = True
        self._models_ignored = False

    def read(self, most_items: float, most_bytes: float) -> None:
        held, is_large = 0, self._source.is_large()
        for position, (row, item) in enumerate(self._stored_items()):
            if item is None:
                self._skipped += 1
                continue
            item = self._as_asked(row, item)
            self._rows, size = self._rows + 1, len(row.encoded(item))
            if len(self.items) < most_items and held < most_bytes:
                held += size + _BYTES_PER_ITEM
                self.items.append(item)
                self.positions.append(position)
            if is_large and (len(self.items) >= most_items or held >= most_bytes):
                self._to_the_end = False
                return

    def settle_models(self) -> None:
        """Every line of a batch file names a model. If all name the same, the file is for whichever is run."""
        named, wanted = {item.request.model for item in self.items}, self._spec.row_models
        if wanted is False or (wanted is None and self._column == "body" and len(named) == 1):
            self._models_ignored = wanted is None and not named <= {None, self._spec.model}
            self.items = [replace(item, request=replace(item.request, model=None)) for item in self.items]

    def info(self, needed: int | None) -> WorkloadInfo:
        spec, later = self._spec, [turn for item in self.items for turn in item.later]
        history = None if not later else "recorded" if all(turn.reply for turn in later) else "own"
        description = f"{'conversations' if later else 'prompts'} from {self._source.name}"
        if self._column not in (None, "prompt", "messages", "conversations", "turns", "body", "text"):
            description += f" ({self._column})"
        if history:
            replies = "the recorded replies" if history == "recorded" else "the model's own replies"
            description += f" with {replies}" + (f", {spec.think_time} between turns" if spec.think_time else "")
        description += about_models(item.request.model for item in self.items)
        unlimited = 0 if spec.output_tokens else sum(item.request.max_tokens is None for item in self.items)
        details = Details(
            rows_without_limit=unlimited if unlimited < len(self.items) else 0,
            column=self._column,
            history=history,
            skipped_rows=self._skipped,
            models_ignored=self._models_ignored,
            exact_text=spec.vary_starts is False,
        )
        return WorkloadInfo(
            kind="dataset",
            description=description + (f", up to {spec.output_tokens} tokens out" if spec.output_tokens else ""),
            rows=len(self.items) if not needed else self._rows if self._to_the_end else None,
            sha256=self._source.sha256(),
            expects_cache=bool(later),
        ).note(details)

    def _stored_items(self) -> Iterator[tuple[Row, Prompted | None]]:
        rest = iter(self._source)
        if (first := next(rest, None)) is None:
            return
        rows = itertools.chain([first], rest)
        if agent_replay.is_replay(first) and not (self._spec.prompt_column or self._spec.template):
            yield from agent_replay.read_replay(rows)
        else:
            reader = PromptReader(self._spec, first)
            self._column = reader.column
            yield from ((row, reader.read(row)) for row in rows)

    def _as_asked(self, row: Row, item: Prompted) -> Prompted:
        """With the turns and the history that the spec asks for, and one spelling for each category."""
        later = item.later[: self._spec.turns - 1] if self._spec.turns else item.later
        if self._spec.history == "recorded" and not all(turn.reply for turn in later):
            raise row.error("--history recorded needs the replies, and this conversation has only the user's turns")
        if self._spec.history == "own":
            if any(message["role"] in ("tool", "function") for turn in later for message in turn.messages):
                raise row.error("--history own cannot be used here: the tool results answer the recorded calls")
            later = [replace(turn, reply=()) for turn in later]
        return Prompted(
            with_row_fields(row, item.request, self._spec, self._column),
            later,
            item.category and self._categories.of(item.category),
        )


def _rough_tokens(request: Request) -> int:
    if media.form_of(request.prompt) == "token_ids":
        return len(request.prompt)
    return media.characters(request.prompt) // generated.CHARACTERS_PER_TOKEN
