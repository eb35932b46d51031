"""Lays a suite's facts in filler of each length, and asks several questions of each context."""

import functools
import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import msgspec

from infermeter.errors import InfermeterError
from infermeter.model.episode import Sample
from infermeter.spec.groups.suite import QUESTIONS_PER_CONTEXT
from infermeter.spec.parts import QuestionOptions
from infermeter.tasks.questions import Questions
from infermeter.tasks.stress import StressLevel, stress_levels
from infermeter.tasks.suites import making
from infermeter.tasks.suites.deferred import Deferred
from infermeter.tasks.task import Grade, GradedTask, Item, ReplyText
from infermeter.tokenizer import Tokenizer
from infermeter.workloads import prose
from infermeter.workloads.base import Workloads

# Of each length, this is left for the chat template and the reply.
RESERVED_TOKENS = 192
_USUAL_DEPTHS = (0, 25, 50, 75, 100)
_VARIANTS = 3
_MOST_TOKENS_HELD = 2**28
_SENTENCES = 4096
_BATCH = 64
# Without a tokenizer a prompt is made this much shorter, so that it still fits.
_CAUTION = 0.94
# Most tokenizers join a space to the word after it, but not to a digit.
_ROUGH_TOKEN = re.compile(r"[A-Z]{2}|[A-Za-z][a-z]{0,7}|\S|\n| (?=\d)")

# A text, and where it goes in the filler, from 0 to 1.
Planted = tuple[float, str]


@dataclass(frozen=True)
class Setting:
    """What one context is to be. `random` is the same at every level of a stress, so decoys are drawn last."""

    random: Random
    variant: int
    tokens: int
    depth: float
    stress_level: StressLevel

    def near(self, spread: float) -> float:
        """A place within a stretch of that width, as close about the depth as the ends allow."""
        return min(max(self.depth - spread / 2, 0), 1 - spread) + spread * self.random.random()


@dataclass(frozen=True)
class Ask:
    category: str
    question: str
    expected: str
    answer: Any


def prose_filler(random: Random) -> Iterator[str]:
    while True:
        yield from random.choices(_sentences(), k=_BATCH)


@dataclass(frozen=True)
class ContextPlan:
    asks: Sequence[Ask]
    facts: Sequence[Planted]
    # No answer depends on them, so they are left out where there is no room.
    decoys: Sequence[Planted] = ()
    filler: Callable[[Random], Iterator[str]] = prose_filler
    # What this context adds to the suite's preface, and to its form of a reply.
    rules: str = ""
    form: str = ""


class Key(msgspec.Struct):
    """An item's key."""

    context: int
    tokens: int
    # In percent. None where the facts lie everywhere.
    depth: int | None
    answer: Any

    @classmethod
    def of(cls, item: Item) -> "Key":
        return msgspec.convert(item.key, cls)


@dataclass(frozen=True)
class LongSuite:
    name: str
    stresses: tuple[str, ...]
    plot: Callable[[Setting], ContextPlan]
    # Before the context, and after the question.
    preface: str
    form: str
    separator: str = " "
    has_depth: bool = True

    def task(self, *, about: str, grade: Callable[[Item, ReplyText], Grade], rule: str, **more: Any) -> GradedTask:
        return GradedTask(
            name=self.name, about=about, read=making.no_rows, generate=self.generate, adapt=self.adapt, grade=grade,
            rule=rule, **more,
        )  # fmt: skip

    def generate(self, spec: QuestionOptions) -> Questions:
        plot_of = functools.lru_cache(maxsize=8)(functools.partial(self._plot, spec))
        planted = hashlib.sha256(f"{self.preface} {self.form}".encode())

        def make(number: int, stress_level: StressLevel) -> Item:
            context, turn = divmod(number, QUESTIONS_PER_CONTEXT)
            tokens, depth, _ = self._cell(spec, context)
            plot = plot_of(context, stress_level)
            ask = plot.asks[turn]
            planted.update(msgspec.json.encode([plot.rules, plot.form, plot.facts, plot.decoys]) if not turn else b"")
            question = stress_level.typos(ask.question, making.random_for(spec.seed, "typos", number))
            key = msgspec.to_builtins(Key(context, tokens, depth, ask.answer))
            return Item(question=question, expected=ask.expected, category=ask.category, key=key)

        lengths = spec.context_lengths
        usual = len(lengths) * len(spec.depths or _USUAL_DEPTHS) * _VARIANTS * QUESTIONS_PER_CONTEXT
        count = (spec.subset or usual) * len(spec.stress_levels)
        if (held := count * sum(lengths) // len(lengths)) > _MOST_TOKENS_HELD:
            raise InfermeterError(
                f"These prompts would hold {held:,} tokens, and at most {_MOST_TOKENS_HELD:,} are kept in memory. "
                "Lower --subset, or give fewer --lengths or --depths."
            )
        questions = making.generated(spec, self.name, self.stresses, usual, make)
        # The same question may be asked of contexts that differ in these.
        setting = f"{lengths} {spec.depths or _USUAL_DEPTHS} {spec.stress} {planted.hexdigest()}"
        questions = replace(questions, setting=setting)
        return replace(questions, sha256=questions.fingerprint())

    def adapt(self, spec: QuestionOptions, salt: int, items: Mapping[int, Item], plain: Workloads) -> Workloads:
        def make(tokenizer: Tokenizer | None) -> Workloads:
            prompts = dict(self._prompts(spec, salt, items, tokenizer))

            def rewrite(sample: Sample) -> Sample:
                return making.with_prompt(sample, *prompts[sample.position])

            lengths = spec.context_lengths
            span = " to ".join(map(shown_length, sorted({lengths[0], lengths[-1]})))
            info = msgspec.structs.replace(
                plain.info,
                description=f"{plain.info.description}, contexts of {'' if tokenizer else 'about '}{span} tokens",
                exact_lengths=bool(tokenizer),
                expects_cache=True,
            )
            resolved = {**plain.resolved, "lengths": ",".join(map(str, lengths))}
            return replace(plain, measured=making.Rewritten(plain.measured, rewrite), info=info, resolved=resolved)

        return Deferred(plain.measured, plain.warmup, plain.info, make=make)

    def _cell(self, spec: QuestionOptions, context: int) -> tuple[int, int | None, int]:
        """The length changes fastest, so any first few contexts are spread over the grid."""
        lengths, depths = spec.context_lengths, spec.depths or _USUAL_DEPTHS
        turn, length = divmod(context, len(lengths))
        lap, depth = divmod(turn, len(depths))
        return lengths[length], depths[depth] if self.has_depth else None, (depth + lap) % _VARIANTS

    def _plot(self, spec: QuestionOptions, context: int, stress_level: StressLevel) -> ContextPlan:
        tokens, depth, variant = self._cell(spec, context)
        random = making.random_for(spec.seed, self.name, context)
        return self.plot(Setting(random, variant, tokens, (depth or 0) / 100, stress_level))

    def _prompts(
        self, spec: QuestionOptions, salt: int, items: Mapping[int, Item], tokenizer: Tokenizer | None
    ) -> Iterator[tuple[int, tuple[str, int]]]:
        """Each context opens with a mark of its own, so that only its later questions can find it in a cache."""
        levels, counter = stress_levels(spec.stress, self.name, self.stresses), _TokenCounter(tokenizer, self.separator)
        by_context = defaultdict[tuple[int, int], list[int]](list)
        for index, item in items.items():
            by_context[Key.of(item).context, index % len(levels)].append(index)
        for (context, step), samples in by_context.items():
            plot, tokens = self._plot(spec, context, levels[step]), self._cell(spec, context)[0]
            preface, form = f"{self.preface} {plot.rules}".strip(), self.form + plot.form
            opening = f"{making.random_for(salt, spec.seed, context, step).randrange(10**8):08}. {preface}\n\n"
            endings = [f"\n\nQuestion: {items[index].question}\n{form}" for index in samples]
            opening_cost, *ending_costs = counter.counts([opening, *endings])
            # By the unstressed questions, so that the context is the same whichever are asked.
            longest = max(counter.counts([f"\n\nQuestion: {ask.question}\n{form}" for ask in plot.asks]))
            room = round(tokens * (1 if tokenizer else _CAUTION)) - RESERVED_TOKENS - opening_cost - longest
            body, cost = _fill(plot, room, making.random_for(spec.seed, "filler", context), counter)
            for index, ending, ending_cost in zip(samples, endings, ending_costs, strict=True):
                yield index, (opening + self.separator.join(body) + ending, opening_cost + cost + ending_cost)


def shown_length(tokens: int) -> str:
    return f"{tokens >> 20}M" if tokens % 2**20 == 0 else f"{tokens >> 10}K" if tokens % 1024 == 0 else f"{tokens:,}"


class _TokenCounter:
    """Counts tokens with the tokenizer, or else roughly."""

    def __init__(self, tokenizer: Tokenizer | None, separator: str) -> None:
        self._tokenizer, self._separator = tokenizer, separator
        self._known: dict[str, int] = {}

    def counts(self, texts: Sequence[str]) -> list[int]:
        return self._tokenizer.counts(texts) if self._tokenizer else [len(_ROUGH_TOKEN.findall(t)) for t in texts]

    def with_costs(self, texts: Sequence[str]) -> list[tuple[str, int]]:
        """What each adds after a separator that follows a sentence, since tokenizers merge across such a join."""
        if len(self._known) > 4 * _SENTENCES:
            self._known.clear()
        if new := [text for text in texts if text not in self._known]:
            before, *costs = self.counts(["end.", *(f"end.{self._separator}{text}" for text in new)])
            self._known |= {text: max(1, cost - before) for text, cost in zip(new, costs, strict=True)}
        return [(text, self._known[text]) for text in texts]


def _fill(plot: ContextPlan, room: int, random: Random, counter: _TokenCounter) -> tuple[list[str], int]:
    """The pieces of the context in order, and their tokens."""
    planted = list(plot.facts)
    used = sum(cost for _, cost in counter.with_costs([text for _, text in planted]))
    for decoy, (_, cost) in zip(plot.decoys, counter.with_costs([text for _, text in plot.decoys]), strict=True):
        if used + cost <= room:
            planted.append(decoy)
            used += cost
    source, filler = plot.filler(random), []
    batches = (counter.with_costs(list(itertools.islice(source, _BATCH))) for _ in itertools.count())
    for text, cost in itertools.chain.from_iterable(batches):
        if used + cost > room:
            break
        filler.append(text)
        used += cost
    spaced = [((index + 0.5) / len(filler), text) for index, text in enumerate(filler)]
    return [text for _, text in sorted([*planted, *spaced], key=lambda piece: piece[0])], used


@functools.cache
def _sentences() -> list[str]:
    return list(itertools.islice(prose.sentences(Random(0)), _SENTENCES))
