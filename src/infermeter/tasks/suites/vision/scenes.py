"""Pictures whose question has one number for its answer: parts, labels, gauges and counts.

A scene draws its distractors last, so that the question and the answer are the same at every level.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random

from infermeter.tasks.stress import BRIGHTNESS, StressLevel
from infermeter.tasks.suites.vision.canvas import COLOURS, SHAPES, SIZE, WHITE, Canvas, Point
from infermeter.workloads.media import Part

FIELDS = ("LOT", "BOX", "RACK", "ORDER", "BATCH", "CRATE", "DOCK", "MODEL", "TRUCK")
_LOOKS = list(itertools.product(SHAPES, COLOURS))
_TICKS = 50
_GREY = (110, 110, 110)


@dataclass(frozen=True)
class Query:
    """The name of a phrase and its slots, and how far from the answer a reply may be."""

    phrase: str
    answer: int
    slots: Mapping[str, str] = field(default_factory=dict)
    tolerance: float = 0


def parts(canvas: Canvas, random: Random, difficulty: int, extra: int) -> list[Query]:
    """Of several parts, it may ask for the largest or the smallest number under one shape."""
    cells, looks = _cells(random, 4, 3, jitter=8), random.sample(_LOOKS, len(_LOOKS))
    asked = random.choice(("parts", "parts", "largest", "smallest") if difficulty else ("parts",))
    shape, colour = looks[0]
    numbers = random.sample(range(100, 1000), len(looks))
    if asked != "parts":
        alike = [index for index, look in enumerate(looks) if look[0] == shape]
        best = (max if asked == "largest" else min)(alike, key=numbers.__getitem__)
        numbers[0], numbers[best] = numbers[best], numbers[0]
        looks.insert(1, looks.pop(alike[1]))  # So that a rival is shown.
        numbers.insert(1, numbers.pop(alike[1]))
    for (x, y), look, number in list(zip(cells, looks, numbers, strict=False))[: (1, 4, 8)[difficulty] + extra]:
        canvas.shape(*look, (x, y - 18), 40)
        canvas.text(str(number), (x, y + 48), (36, 30, 24)[difficulty])
    return [Query(asked, numbers[0], {"shape": shape, "colour": colour})]


def labels(canvas: Canvas, random: Random, difficulty: int, extra: int) -> list[Query]:
    """A name stands before or after its number, and an old number may be struck out. The second query is for later."""
    digits, size = (3, 5, 8)[difficulty], (36, 28, 20)[difficulty]
    *numbers, old = random.sample(range(10 ** (digits - 1), 10**digits), len(FIELDS) + 1)
    rows = list(zip(random.sample(FIELDS, len(FIELDS)), numbers, strict=True))[: (2, 3, 5)[difficulty] + extra]
    name_at, number_at = random.choice(((24, 240), (220, 24)))
    is_ruled, is_corrected = random.random() < 0.5, difficulty and random.random() < 0.5
    shown, step = [*rows, *[(rows[0][0], old)] * is_corrected], size * 1.7
    top, left = (SIZE - step * len(shown)) / 2 + random.randint(-20, 20), random.randint(30, 70)
    canvas.draw.rounded_rectangle((left, top - 16, left + 410, top + step * len(shown) + 16), 14, WHITE)
    for index, (name, number) in enumerate(random.sample(shown, len(shown))):
        y = top + step * (index + 0.5)
        canvas.text(name, (left + name_at, y), size, centred=False)
        canvas.text(str(number), (left + number_at, y), size, centred=False)
        if number == old:
            canvas.draw.line([(left + 12, y), (left + 398, y)], COLOURS["red"], 4)
        if is_ruled and index:
            canvas.draw.line([(left, y - step / 2), (left + 410, y - step / 2)], (190, 190, 190), 2)
    return [Query(phrase, n, {"field": name}) for phrase, (name, n) in zip(("labels", "recall"), rows, strict=False)]


def gauges(canvas: Canvas, random: Random, difficulty: int, extra: int) -> list[Query]:
    """A dial or a straight scale, which need not start at 0 and, if hard, may run backwards.

    An easy needle points at a number, and a harder one between two. The tolerance is one tick, or half of one.
    """
    span = random.choice(((100, 200), (50, 100, 200), (150, 250, 400))[difficulty])
    lowest, form = random.choice((0, 0, 50, 100)), random.choice((180, 240, 270, "across", "upright"))
    numbered, backwards = 5 if isinstance(form, int) else 10, difficulty == 2 and random.random() < 0.3
    tick = random.choice([tick for tick in range(1, _TICKS) if (tick % numbered == 0) == (difficulty == 0)])

    def at(tick: float, out: float) -> Point:
        """`out` is the way from a needle's foot towards the numbers."""
        along = (tick / _TICKS - 0.5) * (-1 if backwards else 1)
        if isinstance(form, int):
            angle = math.radians(along * form)
            return SIZE / 2 + out * math.sin(angle), SIZE / 2 - out * math.cos(angle)
        return (SIZE / 2 + 430 * along, 380 - out) if form == "across" else (130 + out, SIZE / 2 - 430 * along)

    if isinstance(form, int):
        canvas.draw.circle(at(0, 0), 250, WHITE, (120, 120, 120), 4)
    for mark in range(_TICKS + 1):
        canvas.draw.line([at(mark, 160 if mark % 5 else 150), at(mark, 178)], _GREY, 2 if mark % 5 else 4)
        if mark % numbered == 0:
            canvas.text(str(lowest + span * mark // _TICKS), at(mark, 211), 26)
    for colour in [name for name in COLOURS if name != "red"][:extra]:
        other = random.uniform(0, _TICKS)
        canvas.draw.line([at(other, 0), at(other, 140)], COLOURS[colour], 7)
    canvas.draw.line([at(tick, 0), at(tick, 164)], COLOURS["red"], 7)
    canvas.draw.circle(at(tick, 0), 14, _GREY)
    return [Query("gauges", lowest + span * tick // _TICKS, tolerance=span / _TICKS / (2 if difficulty == 2 else 1))]


def counts(canvas: Canvas, random: Random, difficulty: int, extra: int) -> list[Query]:
    """It asks for a colour, a shape, or both. The pieces are scattered, or lie in rows."""
    cells, (shape, colour) = _cells(random, 6, 6, jitter=random.choice((0, 12))), random.choice(_LOOKS)
    asked, wanted = random.choice((("counts", {shape, colour}), ("of a colour", {colour}), ("of a shape", {shape})))
    count = random.randint(*((1, 6), (3, 10), (8, 18))[difficulty])
    right = [look for look in _LOOKS if wanted <= set(look)]
    similar = [look for look in _LOOKS if look not in right and (len(wanted) == 1 or wanted & set(look))]
    looks = random.choices(right, k=count) + random.choices(similar, k=(0, 5, 10)[difficulty] + 2 * extra)
    for cell, look in zip(cells, looks, strict=False):
        canvas.shape(*look, cell, 26)
    return [Query(asked, count, {"shape": shape, "colour": colour})]


Scene = Callable[[Canvas, Random, int, int], list[Query]]
SCENES: dict[str, Scene] = {"parts": parts, "labels": labels, "gauges": gauges, "counts": counts}


def picture(kind: str, difficulty: int, stress_level: StressLevel, random: Random) -> tuple[Part, list[Query]]:
    canvas = Canvas(random)
    queries = SCENES[kind](canvas, random, difficulty, stress_level.of("distractors"))
    return canvas.part(BRIGHTNESS[stress_level.of("dim")], random), queries


def _cells(random: Random, across: int, down: int, jitter: int) -> list[Point]:
    """The centres of a grid's cells, each moved a little, in a random order."""

    def centre(index: int, count: int) -> int:
        return round((index + 0.5) * SIZE / count) + random.randint(-jitter, jitter)

    cells: list[Point] = [(centre(x, across), centre(y, down)) for x in range(across) for y in range(down)]
    return random.sample(cells, len(cells))
