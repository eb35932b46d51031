"""One user shows an assistant three pictures in turn, asks about each, and then goes back to the first."""

from collections.abc import Mapping
from dataclasses import replace
from random import Random
from typing import Any

import msgspec
import numpy as np

from infermeter.errors import InfermeterError
from infermeter.model.episode import Message, Sample
from infermeter.spec.groups.agent import DIFFICULTIES
from infermeter.spec.groups.suite import DEVICE
from infermeter.spec.parts import GradedOptions, QuestionOptions
from infermeter.tasks.questions import Questions
from infermeter.tasks.stress import SIGNAL_TO_NOISE_DB, StressLevel
from infermeter.tasks.suites import making
from infermeter.tasks.suites.speech import sound
from infermeter.tasks.suites.vision import visual_qa
from infermeter.tasks.suites.vision.scenes import picture
from infermeter.tasks.task import TURN_BREAK, UNPARSED, Grade, GradedTask, Item, ReplyText
from infermeter.workloads.base import Workloads
from infermeter.workloads.conversation import Turn, converse
from infermeter.workloads.media import Part, audio_part

_SPOKEN_STRESSES = ("context", "distractors", "noise", "dim")
# 48 turns, of which a 90th percentile can be proven.
_USUAL = 12
_PICTURES = 3


def generate(spec: QuestionOptions) -> Questions:
    def make(number: int, stress_level: StressLevel) -> Item:
        difficulty, random = number % len(DIFFICULTIES), making.random_for(spec.seed, DEVICE, number)
        kinds = ["labels", *random.sample(["parts", "gauges", "counts"], _PICTURES - 1)]
        shown = [
            picture(kind, difficulty, stress_level, making.random_for(spec.seed, DEVICE, number, kind))
            for kind in kinds
        ]
        queries = [*(queries[0] for _, queries in shown), shown[0][1][1]]
        wording = making.random_for(spec.seed, "wording", number)
        questions = [visual_qa.worded(query, stress_level, wording, random) for query in queries]
        voice = number % len(sound.VOICES)
        clips = [_speech(question, voice, stress_level, random) for question in questions] if spec.spoken else []
        return Item(
            question="\n".join([*questions, stress_level.padding(random)]),
            expected=", ".join(str(query.answer) for query in queries),
            category=DIFFICULTIES[difficulty],
            key=[[query.answer, query.tolerance] for query in queries],
            media=[*(image for image, _ in shown), *clips],
        )

    if spec.stress and spec.stress.kind == "noise" and not spec.spoken:
        raise InfermeterError("--stress noise needs --spoken: a typed question has no sound.")
    return making.generated(spec, DEVICE, _SPOKEN_STRESSES if spec.spoken else visual_qa.STRESSES, _USUAL, make)


def _speech(question: str, voice: int, stress_level: StressLevel, random: Random) -> Part:
    """In lower case, or a label's field would be spelt letter by letter."""
    clip = np.concatenate([sound.silence(0.2), sound.spoken(question.lower(), voice), sound.silence(0.2)])
    return audio_part(sound.as_wav(sound.with_noise(clip, SIGNAL_TO_NOISE_DB[stress_level.of("noise")], random)), "wav")


def _turns(item: Item) -> list[list[Message]]:
    *questions, padding = item.question.split("\n")
    images, clips = item.media[:_PICTURES], item.media[_PICTURES:]
    turns: list[list[Message]] = []
    for index, question in enumerate(questions):
        lines = [padding if index == 0 else "", "" if clips else question, visual_qa.FORM]
        text = {"type": "text", "text": "\n".join(filter(None, lines))}
        content: list[Any] = [*images[index : index + 1], *clips[index : index + 1], text]
        turns.append([{"role": "user", "content": content}])
    return turns


def adapt(spec: GradedOptions, salt: int, items: Mapping[int, Item], plain: Workloads) -> Workloads:
    turns = {index: _turns(item) for index, item in items.items()}

    def rewrite(sample: Sample) -> Sample:
        first, *later = turns[sample.position]
        script = [Turn((), messages, sample.request.max_tokens) for messages in later]
        return msgspec.structs.replace(making.with_prompt(sample, first), script=script)

    others = generate(making.warmup_spec(spec)).items.values() if spec.warmup else ()
    openings = [_turns(other)[0][0]["content"] for other in others]
    description = plain.info.description.replace("question", "conversation")
    return replace(
        plain,
        measured=making.Rewritten(plain.measured, rewrite, converse),
        warmup=making.Warmup(plain.measured, openings) if openings else None,
        info=msgspec.structs.replace(plain.info, description=description, expects_cache=True),
    )


def grade(item: Item, reply: ReplyText) -> Grade:
    """To pass, every turn must be right."""
    texts = [*reply.text.split(TURN_BREAK), *[""] * len(item.key)]
    grades = [
        visual_qa.by_reading(ReplyText(text), answer, tolerance) if text.strip() else UNPARSED
        for text, (answer, tolerance) in zip(texts, item.key, strict=False)
    ]
    if all(grade.score is None for grade in grades):
        return UNPARSED
    share = sum(grade.score or 0 for grade in grades) / len(grades)
    return Grade(share, ", ".join(grade.extracted or "none" for grade in grades), metrics={"turns_right": share})


TASK = GradedTask(
    name=DEVICE,
    about="A typed or spoken conversation about pictures",
    read=making.no_rows,
    generate=generate,
    adapt=adapt,
    conversation=True,
    grade=grade,
    rule="readings-3",
    partial_metrics=("turns_right",),
    pass_mark=1.0,
)
