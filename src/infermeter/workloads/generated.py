"""Generated prompts of a chosen length, which share nothing or a chosen part of their start."""

import copy
import random
from collections.abc import Callable
from typing import Self

from infermeter.errors import InfermeterError
from infermeter.model.episode import Request, Sample, Workload
from infermeter.model.manifest import Details, WorkloadInfo
from infermeter.spec import Lengths
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.parts import TrafficOptions
from infermeter.spec.spans import Span
from infermeter.tokenizer import Tokenizer
from infermeter.workloads.base import Workloads
from infermeter.workloads.conversation import Turn, converse
from infermeter.workloads.writers import IdWriter, Passage, TextWriter, Writer

_DEFAULT_INPUT = Lengths("fixed", 256)
_DEFAULT_OUTPUT = Lengths("fixed", 128)
CHARACTERS_PER_TOKEN = 4
_TOKENS_CHECKED = 500_000
_PROMPTS_CHECKED = 64


def generator_for(seed: int, index: int) -> random.Random:
    """The random numbers of one episode, the same whichever worker asks and whenever."""
    return random.Random(seed << 40 | index)


class Generated:
    episode = staticmethod(converse)

    def __init__(
        self,
        writer: Writer,
        inputs: Lengths,
        outputs: Lengths,
        seed: int,
        share: float = 0,
        prefixes: int = 1,
        turns: int = 1,
        think: Span | None = None,
    ) -> None:
        self._writer, self._inputs, self._outputs, self._seed = writer, inputs, outputs, seed
        self._share, self._prefixes = share, prefixes
        self._turns, self._think = turns, think or Span(0, 0)
        self._opening: Callable[[int], int] = lambda number: number

    def for_warmup(self) -> Self:
        """The same kind of prompts, with the openings that come before the first measured one."""
        other = copy.copy(self)
        other._seed += 2**32
        other._opening = lambda number: -1 - number
        return other

    def sample(self, index: int) -> Sample:
        generator, writer = generator_for(self._seed, index), self._writer
        length, start = self._inputs.draw(generator), generator.choice(writer.starts)
        limit = self._outputs.draw(generator)
        shared = round(length * self._share)
        passages = [self._prefix(generator.randrange(self._prefixes), shared)] if shared else []
        if length > shared:
            passages.append(writer.passage(self._opening(index), length - shared, start, first=not shared))
        later = [self._turn(index, generator) for _ in range(1, self._turns)]
        return Sample(index, Request(writer.write(passages), limit, input_tokens=length), script=later or None)

    def _turn(self, index: int, generator: random.Random) -> Turn:
        writer, think = self._writer, self._think
        passage = writer.passage(self._opening(index), self._inputs.draw(generator), generator.choice(writer.starts))
        asked = [{"role": "user", "content": writer.write([passage])}]
        return Turn((), asked, self._outputs.draw(generator), generator.uniform(think.low_s, think.high_s))

    def _prefix(self, number: int, length: int) -> Passage:
        """A shorter prompt gets the start of the same prefix. No run gets as far as these openings."""
        writer = self._writer
        opening = self._opening(writer.openings.count // 3 + number)
        return writer.passage(opening, length, writer.starts[number % len(writer.starts)])


def load(spec: TrafficOptions, salt: int, tokenizer: Tokenizer | None) -> Workloads:
    inputs, outputs = spec.input_tokens or _DEFAULT_INPUT, spec.output_tokens or _DEFAULT_OUTPUT
    writer = writer_for(spec, inputs.largest, salt, tokenizer)
    share, prefixes = spec.prefix_share or 0, spec.prefixes or 1
    turns = spec.turns or 1
    text = Generated(writer, inputs, outputs, spec.seed, share, prefixes, turns, spec.think_time)
    exact = is_exact(text, tokenizer)
    form = "token ids" if spec.token_ids else "text"
    description = f"generated {form}, {'' if exact else 'about '}{inputs} tokens in, {outputs} out"
    if share:
        description += f", {share:.0%} from {'one shared prefix' if prefixes == 1 else f'{prefixes:,} shared prefixes'}"
    if turns > 1:
        description += f", in each of {turns:,} turns" + (f", {spec.think_time} apart" if spec.think_time else "")
    details = Details(shared_share=share, history="own") if turns > 1 else Details(shared_share=share or None)
    info = WorkloadInfo(
        kind="generated",
        description=description,
        fixed_output=True,
        exact_lengths=exact,
        expects_cache=bool(share) or turns > 1,
    ).note(details)
    resolved = {"input_tokens": str(inputs), "output_tokens": str(outputs)}
    return Workloads(
        text, text.for_warmup() if spec.warmup else None, info, {"messages" if turns > 1 else writer.form}, resolved
    )


def writer_for(spec: WorkloadOptions, longest: int, salt: int, tokenizer: Tokenizer | None) -> Writer:
    if not spec.token_ids:
        return TextWriter(longest, spec.seed, salt, tokenizer)
    if tokenizer is None:
        raise InfermeterError("--token-ids needs --tokenizer, since this model does not bring one.")
    return IdWriter(longest, spec.seed, salt, tokenizer)


def warmup_like(spec: TrafficOptions, salt: int, prompt_characters: float) -> Workload | None:
    """Generated text about as long as the measured prompts, if the spec asks for a warm-up."""
    return warmup_of(spec, salt, int(prompt_characters // CHARACTERS_PER_TOKEN))


def warmup_of(spec: TrafficOptions, salt: int, prompt_tokens: int) -> Workload | None:
    if not spec.warmup:
        return None
    lengths = Lengths("fixed", max(8, prompt_tokens))
    writer = TextWriter(lengths.largest, spec.seed, salt, None)
    return Generated(writer, lengths, spec.output_tokens or _DEFAULT_OUTPUT, spec.seed).for_warmup()


def is_exact(workload: Workload, tokenizer: Tokenizer | None) -> bool:
    """Whether word costs really add up under this tokenizer, tried on the first prompts."""
    if tokenizer is None:
        return False
    checked = 0
    for index in range(_PROMPTS_CHECKED):
        request = workload.sample(index).request
        if checked > _TOKENS_CHECKED or not isinstance(request.prompt, str):
            break
        if tokenizer.counts([request.prompt]) != [request.input_tokens]:
            return False
        checked += request.input_tokens or 0
    return True
