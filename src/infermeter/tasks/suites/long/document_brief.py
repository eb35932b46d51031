"""Brief a buyer on the terms in force with a supplier, citing the document that sets each."""

import re
from functools import partial
from typing import Any

from infermeter.tasks.grading.numerals import in_digits
from infermeter.tasks.suites import making
from infermeter.tasks.suites.long.contexts import Ask, ContextPlan, Key, LongSuite, Setting
from infermeter.tasks.suites.long.documents import (
    COUNTRIES,
    FAMILIES,
    IN_DOLLARS,
    TERMS,
    TRADES,
    Amendment,
    DocumentWriter,
    shown_day,
)
from infermeter.tasks.task import UNPARSED, Grade, Item, ReplyText

_KINDS = ("contract", "amendment", "exception")
_PRECEDENCE = {
    "exception": "An exception for a country overrides the general terms, even later ones.",
    "latest": "Of the changes that cover an order, exceptions or not, the one with the latest start stands.",
}
_SPREAD = 0.2
# By level of stress: documents about suppliers whose names are like those asked for.
_LOOKALIKES = (0, 3, 9, 27, 81)
_METRICS = ("facts", "citation_precision", "citation_recall")
_LABEL = re.compile(rf"\b({'|'.join(TERMS)})\b[^\n:]{{0,20}}:", re.I)
_CITATION = re.compile(r"\bD[-\u2010-\u2013 ]?(\d{1,9})\b", re.I)
_ORDERS = (
    'We are ordering from "{}" for delivery to "{}" on {}.',
    'A buyer wants "{}" to send an order to "{}" on {}.',
    'The supplier is "{}", the order goes to "{}" on {}.',
    'Consider an order with "{}" that is sent to "{}" on {}.',
    '"{}" will ship goods for us to "{}" on {}.',
    'Finance asks about an order from "{}", bound for "{}" on {}.',
)
_QUESTIONS = (
    "Which terms apply?",
    "What is in force for it?",
    "Brief me on the terms that bind us.",
    "Sum up the terms as they stand on that day.",
    "What have we agreed to, and where is it written?",
)
_AMOUNT = re.compile(
    r"\d{4}-\d\d-\d\d|(?P<before>-?[$€£¥₹]|\b(?:usd|eur|gbp) ?)?(?P<number>\d{1,9}(?:,\d{3}){0,3}(?:\.\d{1,9})?)"
    r"[ *_)-]{0,3}(?:calendar )?(?P<unit>[%$€£¥₹¢]|(?:business|working|work|hour|hr|minute|day|week|month|year|dollar"
    r"|usd|cent|euro?|pound|gbp|yen|percent|thousand|million|k)(?=s?\b))?"
    r"(?:s? ?(?:/|per |an? |each )?(?P<period>hour|week|month|year|annum))?"
)
_DAYS_IN = {"": 1, "day": 1, "week": 7}
_DOLLARS = {"", "$", "usd", "dollar"}


def plot(setting: Setting) -> ContextPlan:
    random = setting.random
    terms, precedence = random.sample(list(TERMS), random.randint(2, 4)), random.choice(list(_PRECEDENCE))
    writer = DocumentWriter(random, setting.tokens, terms)
    families, trades = random.sample(FAMILIES, len(FAMILIES)), random.sample(TRADES, len(TRADES))
    asks, facts, decoys = [], [], []
    for kind, family, trade in zip(random.sample(_KINDS, 3), families, trades, strict=False):
        ask, deciding, traps = _case(kind, f"{family} {trade}", precedence, setting, writer)
        asks.append(ask)
        facts += [(setting.near(_SPREAD), text) for text in deciding]
        decoys += [(random.random(), text) for text in traps]
    random.shuffle(decoys)
    alike = [f"{family} {trade}" for family in families[:3] for trade in trades[3:]]
    count = _LOOKALIKES[setting.stress_level.of("distractors")]
    decoys += [(random.random(), writer.any_document(random.choice(alike))) for _ in range(count)]
    others = [f"{family} {trade}" for family in families[3:] for trade in trades]
    form = "".join(f"\n{term.capitalize()}: {'$N' if term in IN_DOLLARS else 'N days'} [D-ID]" for term in terms)
    return ContextPlan(asks, facts, decoys, lambda _: writer.other_documents(others), _PRECEDENCE[precedence], form)


def _case(
    kind: str, supplier: str, precedence: str, setting: Setting, writer: DocumentWriter
) -> tuple[Ask, list[str], list[str]]:
    """With the documents that decide the answer, and those that only seem to."""
    random, terms = setting.random, writer.terms
    values = {term: iter(random.sample(TERMS[term][0], 12)) for term in terms}
    *past, today, future = sorted(random.sample(range(0, 900, 10), 8))
    random.shuffle(past)
    country, elsewhere = random.sample(COUNTRIES, 2)
    agreed = {term: next(values[term]) for term in terms}
    name, text = writer.contract(supplier, agreed)
    in_force, deciding, traps = {term: (value, name) for term, value in agreed.items()}, [text], list[str]()

    def change(term: str, day: int, **more: Any) -> Amendment:
        return Amendment(term, next(values[term]), day, **more)

    first, second = random.sample(terms, 2)
    # Two changes of one term, of which the later or the exception stands.
    subjects = [first, *random.choice(([], [first], [second]))] * (kind != "contract")
    binding = [change(term, past.pop(), until=random.choice((None, None, future))) for term in subjects]
    binding += [change(random.choice((first, second)), past.pop(), country=country) for _ in range(kind == "exception")]
    ways = [
        partial(change, day=future),
        partial(change, day=past[0], binding=False),
        partial(change, day=past[1], country=elsewhere),
        partial(change, day=past[2], until=today - 5),
    ]
    count = random.randint(2, 4) if kind == "exception" else random.randint(0, 2)
    void = [way(random.choice(terms)) for way in random.sample(ways, count)]
    binding.sort(key=lambda each: (precedence == "exception" and bool(each.country), each.day))
    standing = {each.term: each for each in binding}
    for each in (*binding, *void):
        name, text = writer.change(supplier, each)
        if standing.get(each.term) is each:
            deciding.append(text)
            in_force[each.term] = each.value, name
        else:
            traps.append(text)
    question = f"{random.choice(_ORDERS).format(supplier, country, shown_day(today))} {random.choice(_QUESTIONS)}"
    expected = "\n".join(f"{term.capitalize()}: {value} [{name}]" for term, (value, name) in in_force.items())
    return Ask(kind, question, expected, in_force), deciding, traps


def grade(item: Item, reply: ReplyText) -> Grade:
    """A citation counts for the term on whose line it stands. To pass, all must be right."""
    answer = Key.of(item).answer
    if not (stated := {term: said for term, said in _statements(making.final_answer(reply)).items() if term in answer}):
        return UNPARSED
    facts = sum(numbers == {str(answer[term][0])} for term, (numbers, _) in stated.items())
    supported = sum(answer[term][1] in cited for term, (_, cited) in stated.items())
    citations = sum(len(cited) for _, cited in stated.values())
    shares = (facts / len(answer), supported / citations if citations else 0.0, supported / len(answer))
    extracted = "\n".join(
        f"{term.capitalize()}: {' or '.join(sorted(numbers))} [{', '.join(sorted(cited))}]"
        for term, (numbers, cited) in stated.items()
    )
    return Grade(min(shares), extracted, metrics=dict(zip(_METRICS, shares, strict=True)))


def _statements(text: str) -> dict[str, tuple[set[str], set[str]]]:
    """The amounts and citations of the last statement of each term."""
    stated, (_, *pieces) = {}, _LABEL.split(text)
    for label, rest in zip(pieces[::2], pieces[1::2], strict=True):
        line = rest.lstrip("*_ \n").partition("\n")[0]
        amounts = _AMOUNT.finditer(in_digits(_CITATION.sub("", line).lower()))
        if numbers := {_value(label.casefold(), amount) for amount in amounts if amount["number"]}:
            stated[label.casefold()] = numbers, {f"D-{number}" for number in _CITATION.findall(line)}
    return {term: stated[term] for term in TERMS if term in stated}


def _value(term: str, amount: re.Match[str]) -> str:
    """The number of days or of dollars. An amount in any other unit stays as it was written, and so is wrong."""
    before, unit = (amount["before"] or "").strip(), amount["unit"] or ""
    if term in IN_DOLLARS:
        scale = int({before, unit} <= _DOLLARS and not amount["period"])
    else:
        scale = 0 if before else _DAYS_IN.get(unit, 0)
    return f"{float(amount['number'].replace(',', '')) * scale:.12g}" if scale else amount[0].strip()


SUITE = LongSuite(
    name="document-brief",
    stresses=("distractors", "typos"),
    plot=plot,
    preface="Below are our documents about suppliers, in no order. A signed or approved change applies from its date.",
    form="Reply with these lines, each citing only the document that sets the value in force:",
    separator="\n\n",
)
TASK = SUITE.task(
    about="Cite the terms in force in a stack of documents",
    grade=grade,
    rule="brief-3",
    partial_metrics=_METRICS,
    pass_mark=1.0,
)
