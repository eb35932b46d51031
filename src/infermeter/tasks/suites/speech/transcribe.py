"""Transcribe generated speech, or a user's recordings."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from random import Random

import msgspec
import numpy as np

from infermeter.errors import InfermeterError
from infermeter.spec.parts import GradedOptions, QuestionOptions
from infermeter.tasks.questions import Questions, load_questions
from infermeter.tasks.stress import SIGNAL_TO_NOISE_DB, StressLevel, stress_levels
from infermeter.tasks.suites import making
from infermeter.tasks.suites.speech import sound
from infermeter.tasks.suites.speech.asian_numbers import spelt_as_in
from infermeter.tasks.suites.speech.words import errors, words
from infermeter.tasks.task import Grade, GradedTask, Item, ReplyText
from infermeter.wire.url import ServerUrl
from infermeter.workloads.base import Workloads
from infermeter.workloads.files import Row
from infermeter.workloads.media import Part, audio_part, woven
from infermeter.workloads.media_reader import MediaReader, media_columns

NAME = "transcribe"
# A sentence is one phrase from each. No word has a second spelling.
PHRASES = (
    (
        "please send", "we have moved", "do not forget", "the driver left", "my sister carried", "someone should take",
        "the nurse brought", "they never returned", "remember to bring", "our teacher sent", "the captain ordered",
        "a stranger delivered",
    ),
    (
        "the yellow basket", "a broken window", "the heavy engine", "some fresh bread", "the silver camera",
        "an empty bottle", "the morning paper", "a wooden ladder", "those purple flowers", "the missing package",
        "a dozen candles", "the leather jacket",
    ),
    (
        "to the station", "across the river", "into the kitchen", "behind the library", "to the old market",
        "through the garden", "near the hospital", "up the mountain", "inside the factory", "around the corner",
        "to the village school", "under the bridge",
    ),
    (
        "before breakfast", "on Friday evening", "after the meeting", "early next month", "during the storm",
        "late at night", "without any help", "in the winter", "as soon as possible", "every other day",
        "just after sunset", "at the last minute",
    ),
)  # fmt: skip
_INSTRUCTION = "Transcribe the recording. Reply with only its words."
_TEXTS = ("text", "transcript", "transcription", "sentence", "expected", "answer", "reference")
_FILES = ("file", "path", "file_name", "filename", "wav")
_SECONDS = ("seconds", "duration", "duration_s")
_STRESSES = ("noise",)
_USUAL = 60
_SENTENCES = (1, 2, 4)
_PAUSE_S, _FULL_STOP_S = 0.08, 0.4


def generate(spec: QuestionOptions) -> Questions:
    if spec.dataset:
        return _recorded(spec)

    def make(number: int, stress_level: StressLevel) -> Item:
        random, count = making.random_for(spec.seed, NAME, number), _SENTENCES[number % len(_SENTENCES)]
        sentences = [[random.choice(phrases) for phrases in PHRASES] for _ in range(count)]
        voice, pieces = number % len(sound.VOICES), []
        for sentence in sentences:
            pieces.append(sound.silence(_FULL_STOP_S))
            pieces += [each for phrase in sentence for each in (sound.spoken(phrase, voice), sound.silence(_PAUSE_S))]
        clip = sound.with_noise(np.concatenate(pieces), SIGNAL_TO_NOISE_DB[stress_level.of("noise")], random)
        text = ". ".join(" ".join(sentence) for sentence in sentences)
        category = f"{count} sentence{'s' * (count > 1)}"
        return _item(text, audio_part(sound.as_wav(clip), "wav"), len(clip) / sound.RATE, category)

    return making.generated(spec, NAME, _STRESSES, _USUAL, make)


def _item(text: str, audio: Part, seconds: float | None, category: str | None) -> Item:
    return Item(question=_INSTRUCTION, expected=text, category=category, key=seconds, worked="", media=[audio])


def _recorded(spec: QuestionOptions) -> Questions:
    levels = stress_levels(spec.stress, NAME, _STRESSES)
    read = partial(_read, MediaReader(spec.dataset), bool(spec.stress))
    questions = load_questions(replace(TASK, generate=None, read=read), spec)
    if not spec.stress:
        return questions
    items = {
        index * len(levels) + step: _noisy(item, stress_level, making.random_for(spec.seed, "noise", index))
        for index, item in questions.items.items()
        for step, stress_level in enumerate(levels)
    }
    return replace(questions, items=items, available=questions.available * len(levels))


def _read(reader: MediaReader, needs_samples: bool, row: Row, random: Random) -> Item:
    columns = [column for column in media_columns(row) if "audio" in column.lower()] or ["audio", *_FILES]
    audio = reader.part(row, f"'{row.column(*columns)}'", "audio", row.value(*columns))
    data, form = audio["input_audio"].values()
    if not words(text := row.text(*_TEXTS)):
        raise row.error(f"'{row.column(*_TEXTS)}' holds no words, so no error rate could be given")
    try:
        if needs_samples:
            sound.read_wav(data)
    except ValueError as error:
        raise row.error(f"--stress noise needs 16-bit PCM WAV files, and this is not one ({error})") from None
    seconds = sound.duration_s(data, form)
    if seconds is None and row.get(*_SECONDS) is not None and (seconds := row.number(*_SECONDS)) <= 0:
        raise row.error(f"'{row.column(*_SECONDS)}' must be above 0")
    return _item(text, audio, seconds, None if row.get("category") is None else row.text("category"))


def _noisy(item: Item, stress_level: StressLevel, random: Random) -> Item:
    samples, rate = sound.read_wav(item.media[0]["input_audio"]["data"])
    noisy = sound.with_noise(samples, SIGNAL_TO_NOISE_DB[stress_level.of("noise")], random)
    return msgspec.structs.replace(item, media=[audio_part(sound.as_wav(noisy, rate), "wav")])


def adapt(spec: GradedOptions, salt: int, items: Mapping[int, Item], plain: Workloads) -> Workloads:
    own_route = (spec.api or (spec.url and ServerUrl.parse(spec.url[0]).api) or "transcriptions") == "transcriptions"
    if own_route and spec.output_tokens:
        raise InfermeterError("The transcriptions route has no limit on its reply, so it takes no --output-tokens.")
    resolved = {**plain.resolved, **({"stream": False} if own_route else {})}
    warmup = making.Warmup(plain.measured, [woven(_INSTRUCTION, [_hum()])]) if spec.warmup else None
    return replace(plain, warmup=warmup, forms={"recording"}, resolved=resolved)


def _hum() -> Part:
    """For a warm-up, which must need no synthesiser and send no measured clip."""
    return audio_part(sound.as_wav(1000 * np.sin(np.arange(sound.RATE) * 2 * np.pi * 220 / sound.RATE)), "wav")


def word_errors(expected: str, heard: str) -> tuple[int, int]:
    """The words that were said, and the errors in what was heard."""
    heard = spelt_as_in(expected, heard)
    said = words(spelt_as_in(heard, expected))
    return len(said), errors(said, words(heard))


def grade(item: Item, reply: ReplyText) -> Grade:
    said, wrong = word_errors(item.expected, reply.text)
    accuracy = max(0.0, (said - wrong) / said)
    return Grade(accuracy, note=f"{wrong} of {said} words wrong", metrics={"word_accuracy": accuracy})


TASK: GradedTask = GradedTask(
    name=NAME,
    about="Transcribe generated speech, or your recordings",
    columns=("audio", *_FILES, *_TEXTS),
    read=making.no_rows,
    generate=generate,
    adapt=adapt,
    grade=grade,
    rule="words-4",
    partial_metrics=("word_accuracy",),
    pass_mark=0.9,
)
