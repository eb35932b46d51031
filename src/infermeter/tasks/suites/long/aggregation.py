"""Combine facts that lie all over a long text: the commonest, a count, or a sum."""

import itertools
import re
from collections.abc import Sequence
from random import Random

from infermeter.spec.groups.suite import QUESTIONS_PER_CONTEXT as _ASKED
from infermeter.tasks import graders
from infermeter.tasks.grading.mentions import says
from infermeter.tasks.suites import making
from infermeter.tasks.suites.long.contexts import Ask, ContextPlan, LongSuite, Planted, Setting
from infermeter.tasks.task import UNPARSED, Grade, Item, ReplyText, right_if

_GOODS = """
lemons onions carrots walnuts pears plums olives beans grapes melons peppers cherries almonds lentils figs dates limes
turnips peaches mangoes radishes apricots bananas oranges tomatoes potatoes pumpkins cabbages coconuts raisins
""".split()
_DEPOTS = "Oslo Lima Cairo Perth Dublin Boston Madrid Seoul Denver Vienna Lagos Delhi".split()
# The ways in which one context notes a delivery.
_LAYOUTS = (
    (
        "{depot} received {load} of {goods}.",
        "{load} of {goods} arrived in {depot}.",
        "A lorry brought {depot} {load} of {goods}.",
        "{load} of {goods} were unloaded in {depot}.",
    ),
    ("Delivery: {depot}, {goods}, {load}.",),
    ("[to {depot}; {load}; {goods}].",),
)
_QUESTIONS = {
    "commonest goods": (
        'Which goods were delivered to "{}" most often?',
        'What did "{}" receive most often, counting deliveries and not crates?',
        'Name the goods that come up most often in the deliveries to "{}".',
        'Look at the deliveries to "{}". Which goods appear most often?',
    ),
    "commonest depot": (
        'To which city were "{}" delivered most often?',
        'Which city got "{}" most often, counting deliveries and not crates?',
        'Name the city that comes up most often in the deliveries of "{}".',
    ),
    "count": (
        "How many deliveries {} were there?",
        "Count the deliveries {}.",
        "On how many occasions was there a delivery {}?",
        "Give the number of deliveries {}.",
    ),
    "sum": (
        "How many crates did the deliveries {} bring in all?",
        "Add up the crates in the deliveries {}. How many are there in all?",
        "Over every delivery {}, how many crates arrived in all?",
        "What do the deliveries {} come to in all, in crates?",
    ),
}
# The last two are for sums.
_POLICIES = {
    "plain": "",
    "cancelled": "A delivery that was cancelled does not count.",
    "small": "A delivery of fewer than {least} crates does not count.",
    "returns": "Crates that were sent back are taken off every total.",
    "pallets": "A pallet holds {pallet} crates.",
}
_TOKENS_PER_DELIVERY = 120
# By level of stress: how close the others come to the commonest, and the other deliveries for each that counts.
_RUNNER_UP = (0.5, 0.6, 0.7, 0.8, 0.9)
_OTHERS = (0.5, 1, 2, 4, 8)


class _DeliveryLog:
    """Notes deliveries in one layout and under one policy."""

    def __init__(self, random: Random, policies: Sequence[str]) -> None:
        self._random, self._layout, self.policy = random, random.choice(_LAYOUTS), random.choice(policies)
        self._least = random.randrange(30, 70, 5) if self.policy == "small" else 11
        self._pallet = random.choice((6, 8, 10, 12, 20))
        self.rules = _POLICIES[self.policy].format(least=self._least, pallet=self._pallet)

    def counted(self, depot: str, goods: str) -> tuple[Planted, int]:
        """With its crates."""
        if self.policy == "pallets" and self._random.random() < 0.4:
            pallets = self._random.randint(2, 9)
            return self._note(depot, goods, f"{pallets} pallets"), pallets * self._pallet
        crates = self._random.randint(self._least, 99)
        return self._note(depot, goods, f"{crates} crates"), crates

    def uncounted(self, depot: str, goods: str, count: int) -> list[Planted]:
        """Those that the policy leaves out, if it does any."""
        most, end = (self._least - 1, ".") if self.policy == "small" else (99, " (cancelled).")
        loads = [self._random.randint(11, most) for _ in range(count * (self.policy in ("small", "cancelled")))]
        return [self._note(depot, goods, f"{load} crates", end) for load in loads]

    def _note(self, depot: str, goods: str, load: str, end: str = ".") -> Planted:
        sentence = self._random.choice(self._layout).format(depot=depot, goods=goods, load=load)
        return self._random.random(), sentence.removesuffix(".") + end


def plot(setting: Setting) -> ContextPlan:
    random, kind = setting.random, ("commonest", "count", "sum")[setting.variant]
    log = _DeliveryLog(random, list(_POLICIES)[: None if kind == "sum" else -2])
    goods, depots = random.sample(_GOODS, len(_GOODS)), random.sample(_DEPOTS, len(_DEPOTS))
    if kind == "commonest":
        return _commonest(setting, log, depots, goods)
    return _totals(kind, setting, log, depots, goods)


def _commonest(setting: Setting, log: _DeliveryLog, depots: list[str], goods: list[str]) -> ContextPlan:
    """Each subject also has the others' answers, so only its own deliveries tell."""
    random, most = setting.random, 4 + setting.tokens // (_TOKENS_PER_DELIVERY * 12)
    wanted, subjects, answers = random.choice((("goods", depots, goods), ("depot", goods, depots)))

    def pair(index: int, answer: int) -> tuple[str, str]:
        return (depots[index], goods[answer]) if wanted == "goods" else (depots[answer], goods[index])

    asks, facts, decoys = [], [], []
    for position in range(_ASKED):
        question = random.choice(_QUESTIONS[f"commonest {wanted}"]).format(subjects[position])
        asks.append(Ask("commonest", question, answers[position], answers[position]))
        facts += [log.counted(*pair(position, position))[0] for _ in range(most)]
        decoys += log.uncounted(*pair(position, (position + 1) % _ASKED), most)
    fewer = int(most * _RUNNER_UP[setting.stress_level.of("distractors")])
    for step, position in itertools.product(range(1, 5), range(_ASKED)):
        decoys += [log.counted(*pair(position, (position + step) % 5))[0] for _ in range(fewer)]
    return ContextPlan(asks, facts, decoys, rules=log.rules)


def _totals(kind: str, setting: Setting, log: _DeliveryLog, depots: list[str], goods: list[str]) -> ContextPlan:
    """A question picks its deliveries by their goods, by their city, or by both."""
    random, asks, facts, decoys = setting.random, [], [], []
    other_depots, other_goods = depots[_ASKED:], goods[_ASKED:]
    for depot, what in zip(depots[:_ASKED], goods, strict=False):
        scope, cities, wares = random.choice((
            (f'of "{what}"', other_depots, [what]),
            (f'to "{depot}"', [depot], other_goods),
            (f'of "{what}" to "{depot}"', [depot], [what]),
        ))  # fmt: skip
        count = random.randint(2, min(40, 6 + setting.tokens // 256) if kind == "count" else 8)
        pairs = [(random.choice(cities), random.choice(wares)) for _ in range(count)]
        notes, crates = zip(*(log.counted(*pair) for pair in pairs), strict=True)
        back = random.randint(2, 10) * (log.policy == "returns")
        answer = count if kind == "count" else sum(crates) - back
        asks.append(Ask(kind, random.choice(_QUESTIONS[kind]).format(scope), str(answer), answer))
        facts += [*notes, *[(random.random(), f"{pairs[0][0]} sent back {back} crates of {pairs[0][1]}.")] * bool(back)]
        decoys += log.uncounted(*pairs[-1], random.randint(1, 3))
        if len(cities) == len(wares):
            decoys += [log.counted(*pair)[0] for pair in ((depot, other_goods[0]), (other_depots[0], what))]
    others = int(len(facts) * _OTHERS[setting.stress_level.of("distractors")])
    decoys += [log.counted(random.choice(other_depots), random.choice(other_goods))[0] for _ in range(others)]
    return ContextPlan(asks, facts, decoys, rules=log.rules)


def grade(item: Item, reply: ReplyText) -> Grade:
    if item.expected.isdigit():
        return graders.by_number(reply, item.expected)
    answer = making.final_answer(reply)
    words = set(re.findall(r"[a-z]+", answer.lower()))
    possible = _DEPOTS if item.expected in _DEPOTS else _GOODS
    forms = {name: {name.lower(), _singular(name)} & words for name in possible}
    named = sorted(name for name, of_name in forms.items() if any(says(answer, form) for form in of_name))
    return right_if(named == [item.expected], ", ".join(named)) if named else UNPARSED


def _singular(goods: str) -> str:
    return re.sub(r"(?:(?<=o)|(?<=[cs]h))es$|s$", "", goods.replace("ies", "y"))


SUITE = LongSuite(
    name="aggregation",
    stresses=("distractors", "typos"),
    plot=plot,
    preface="Deliveries of crates are noted all through the text below. Each such note is one delivery.",
    form='End your reply with "Answer:" and one word or number.',
    has_depth=False,
)
TASK = SUITE.task(
    about="Count, add and rank facts in a long text",
    grade=grade,
    rule="one-answer-4",
)
