"""Find a code in a long text: the only one, one among lookalikes, or all that belong to one name."""

import itertools
import re

from infermeter.spec.groups.suite import QUESTIONS_PER_CONTEXT as _ASKED
from infermeter.tasks.suites import making
from infermeter.tasks.suites.long.contexts import Ask, ContextPlan, Key, LongSuite, Planted, Setting
from infermeter.tasks.suites.phrases import phrase
from infermeter.tasks.task import UNPARSED, Grade, Item, ReplyText, right_if

_FIRST = "amber silver crimson hollow winter rapid golden misty iron velvet lunar copper distant frozen wild".split()
_SECOND = "falcon otter meadow comet lantern harbor orchid badger glacier violin canyon sparrow anchor cedar".split()
_CODES = ("access code", "ticket number", "serial number", "account number", "order number", "permit number")
# The ways in which one context writes its facts.
_LAYOUTS = (
    (
        'The {code} of "{key}" is {value}.',
        'For "{key}", the {code} is {value}.',
        'Note that "{key}" has the {code} {value}.',
        'Our files on "{key}" give its {code} as {value}.',
        '"{key}" was issued the {code} {value}.',
    ),
    ('{value} is the {code} of "{key}".', 'We gave {value} to "{key}" as its {code}.'),
    ('Record: name = "{key}"; {code} = {value}.',),
    ('{{"name": "{key}", "{code}": {value}}}.',),
    ('Table row: | "{key}" | {code} | {value} |.',),
)
_TWISTS = {
    "none": "",
    "other codes": "",
    "withdrawn": "A number that was withdrawn does not count.",
    "alias": "A name that is filed under another has that one's numbers.",
}
# By level of stress.
_DECOYS = (0, 4, 16, 64, 256)


def plot(setting: Setting) -> ContextPlan:
    random, kind = setting.random, ("single", "multi-key", "multi-value")[setting.variant]
    names = [" ".join(name) for name in itertools.product(_FIRST, _SECOND)]
    random.shuffle(names)
    keys, aliases, others = names[:_ASKED], names[_ASKED : 2 * _ASKED], names[2 * _ASKED :]
    codes, layout, digits = random.sample(_CODES, random.randint(3, 6)), random.choice(_LAYOUTS), random.randint(6, 8)
    twist = "none" if kind == "single" else random.choice(list(_TWISTS))
    values = iter(random.sample(range(10 ** (digits - 1), 10**digits), 512))
    spread = {"single": 0, "multi-key": 0.04, "multi-value": 0.2}[kind]
    asks: list[Ask] = []
    facts: list[Planted] = []

    def sentence(code: str, key: str, value: int) -> str:
        return random.choice(layout).format(code=code, key=key, value=value)

    def plant(code: str, key: str) -> int:
        facts.append((setting.near(spread), sentence(code, key, value := next(values))))
        return value

    def ask(name: str, code: str, key: str, planted: list[int]) -> None:
        question = phrase(name, setting.stress_level.language, random, code=code, key=key)
        asks.append(Ask(kind, question, ", ".join(map(str, planted)), sorted(planted)))

    if kind == "single":
        record = {code: plant(code, keys[0]) for code in codes}
        for code in random.sample(codes, _ASKED):
            ask("one code", code, keys[0], [record[code]])
    for key, alias in zip(keys, aliases, strict=True) if kind != "single" else ():
        filed = alias if twist == "alias" else key
        of_code = [plant(codes[0], filed) for _ in range(random.randint(2, 5) if kind == "multi-value" else 1)]
        ask("all codes" if kind == "multi-value" else "one code", codes[0], key, of_code)
        if twist == "alias":
            facts.append((setting.near(spread), f'"{key}" is filed under "{alias}".'))
        elif twist == "withdrawn":
            facts.append((setting.near(spread), f"The number {plant(codes[0], key)} was withdrawn."))
        elif twist == "other codes":
            plant(codes[1], key)

    # The names that share a word with one that is asked for come first.
    words = set(" ".join(keys).split())
    others.sort(key=lambda name: words.isdisjoint(name.split()))
    count = random.randint(4, 12) * (kind == "multi-key") + _DECOYS[setting.stress_level.of("distractors")]
    decoys = [
        (random.random(), sentence(codes[0], name, next(values)))
        for name in itertools.islice(itertools.cycle(others), count)
    ]
    return ContextPlan(asks, facts, decoys, rules=_TWISTS[twist])


def grade(item: Item, reply: ReplyText) -> Grade:
    """Every code that was asked for, and no other."""
    written = re.findall(r"(?<!\d)(?:\d{5,20}|\d{1,2},\d{3},\d{3}|\d{3},\d{3})(?!\d)", making.final_answer(reply))
    if not (stated := sorted({int(number.replace(",", "")) for number in written})):
        return UNPARSED
    return right_if(stated == Key.of(item).answer, ", ".join(map(str, stated)))


SUITE = LongSuite(
    name="needle",
    stresses=("distractors", "typos", "languages"),
    plot=plot,
    preface="Some numbers are hidden in the text below. Read it, and then answer the question after it.",
    form="Reply with only the number or numbers asked for.",
)
TASK = SUITE.task(
    about="Find codes in a long text",
    grade=grade,
    rule="exact-set-3",
)
