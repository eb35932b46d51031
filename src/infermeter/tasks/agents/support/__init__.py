"""support-agent: a customer's email, a policy, and a database. It is graded on the end state and on the reply."""

import contextlib
import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import msgspec

from infermeter.model.figures import present
from infermeter.spec.groups.agent import DIFFICULTIES
from infermeter.tasks.agents.suite import Case, Draw, Example, Suite, World, generate
from infermeter.tasks.agents.support import letter, shop, situations
from infermeter.tasks.agents.support.ledger import WAYS, Ledger
from infermeter.tasks.agents.support.policy import GENERAL, Policy, dollars
from infermeter.tasks.agents.support.reply import INSTRUCTION, faults
from infermeter.tasks.agents.support.situations import CustomerRequest, Scene
from infermeter.tasks.agents.support.truth import CaseTruth, truth_of
from infermeter.tasks.agents.tools import AskedCall

NAME = "support-agent"
_SYSTEM = """You answer a shop's support email. Use the tools to look up the facts and to do what the policy allows, \
and nothing else. Record each request that it forbids with the decline tool. The customer cannot answer questions.

{sections}
{rest}Today is {today}.

{reply}"""
_EXAMPLES = (
    Example(
        "From: pat@example.com\nSubject: parcel\n\nHi,\n\nHas order A00417 left yet?\n\nThanks,\nPat",
        [("get_order", {"order_id": "A00417"},
          '{"id": "A00417", "customer": "pat@example.com", "status": "shipped", "tracking": "ZX004211"}')],
        "Order A00417 has shipped. Its tracking number is ZX004211.",
    ),
    Example(
        "From: sam@example.com\nSubject: order\n\nHello,\n\nCancel order A00952, please.\n\nRegards,\nSam",
        [("get_order", {"order_id": "A00952"},
          '{"id": "A00952", "customer": "sam@example.com", "status": "processing"}'),
         ("cancel_order", {"order_id": "A00952"}, '{"reference": "REF00388"}')],
        "I have cancelled order A00952. Your reference is REF00388.",
    ),
)  # fmt: skip
_ALLOWED_SHARE = 0.7
# A tool's name and its arguments.
_Call = tuple[str, dict[str, str | float]]


class _SupportKey(msgspec.Struct):
    # What a `Shop` is made from.
    shop: tuple[dict[str, list[list[Any]]], dict[str, str], str]
    actions: list[_Call]
    lookups: list[_Call]
    # The codes of the sections that have to be searched for, and that of the refund limit.
    sections: list[str]
    limit: str
    truth: CaseTruth


def make_case(draw: Draw) -> Case:
    return case_of(draw, _situations(draw))


def case_of(draw: Draw, kinds: Sequence[situations.Situation]) -> Case:
    random, mess = draw.random("case"), DIFFICULTIES.index(draw.difficulty)
    today = date(2025, 1, 1) + timedelta(random.randrange(700))
    policy, ledger = Policy.draw(random, today, amended=mess > 1), Ledger(random, today)
    requests = [
        situation(Scene(random, policy, ledger, allowed=not mess or random.random() < _ALLOWED_SHARE, tricky=mess > 1))
        for situation in kinds
    ]
    ledger.bystanders(2, ledger.others[1])
    noise = draw.stress_level.of("distractors")
    others = [ledger.order("processing"), *ledger.bystanders(mess, ledger.sender)]
    others += ledger.bystanders(3 * noise, ledger.sender)
    email = letter.write(draw.random("letter"), ledger.sender, requests, mess, others, 3 * noise)

    given = [*GENERAL, *(request.topic for request in requests if not mess)]
    sections = policy.sections()
    system = _SYSTEM.format(
        sections="\n".join("[{}] {}".format(*sections[topic]) for topic in given),
        rest="Search the policy for its other sections. " if mess else "",
        today=today,
        reply=INSTRUCTION,
    )
    handbook = policy.handbook(4 * noise, draw.random("handbook"))
    by_item = any(letter.is_named_by_item(request, ledger.sender, mess) for request in requests)
    to_search = {policy.codes[request.topic] for request in requests if request.topic not in given}
    actions = [_action(request) for request in requests if request.action != "tracking"]
    lookups: list[_Call] = [("get_order", {"order_id": request.order.id}) for request in requests]
    lookups += [("list_orders", {"email": ledger.sender.email})] * by_item
    searches = len({"window" if r.topic == "final" else r.topic for r in requests if r.topic not in given})
    truth = truth_of(requests, ledger, policy, draw.seed)
    made_from = ledger.rows(), handbook, draw.seed
    key = _SupportKey(made_from, actions, lookups, sorted(to_search), policy.codes["limit"], truth)
    facts = [fact for each in truth.outcomes for fact in (each.code, each.cents and dollars(each.cents)) if fact]
    done = [f"{name}({', '.join(map(str, arguments.values()))})" for name, arguments in actions]
    with contextlib.closing(shop.Shop({}, {}, "")) as empty:
        tools = [tool.schema() for tool in empty.tools().values()]
    return Case(
        messages=[{"role": "system", "content": system}, {"role": "user", "content": draw.stressed(email)}],
        tools=tools,
        expected=f"{'; '.join(done) or 'No change'}. The reply tells of {', '.join(facts)}.",
        category=draw.difficulty,
        fewest_calls=len(lookups) + searches + len(actions),
        key=msgspec.to_builtins(key),
    )


def _situations(draw: Draw) -> list[situations.Situation]:
    """The kinds take turns. A hard case has two to four."""
    kinds = {"easy": situations.EASY, "medium": situations.MEDIUM, "hard": situations.HARD}[draw.difficulty]
    first, random = kinds[draw.number % len(kinds)], draw.random("kinds")
    others = [kind for kind in (*situations.MEDIUM, situations.tracking) if kind != first]
    return [first, *(random.sample(others, random.randint(1, 3)) if draw.difficulty == "hard" else ())]


def _action(request: CustomerRequest) -> _Call:
    amount = None if request.cents is None else request.cents / 100
    given = {"order_id": request.order.id, "amount": amount, "address": request.address, "section": request.section}
    return request.action, present(given)


class SupportWorld(World):
    def __init__(self, case: Case) -> None:
        self._key = msgspec.convert(case.key, _SupportKey)
        self._shop = shop.Shop(*self._key.shop)
        self.tools = self._shop.tools()

    def is_useful(self, call: AskedCall, result: str) -> bool:
        if call.name == "search_policy":
            return any(f"[{code} " in result for code in self._key.sections)
        given = {name: _plain(value) for name, value in (call.arguments or {}).items()}
        return any(
            call.name == name and given == {name: _plain(value) for name, value in arguments.items()}
            for name, arguments in (*self._key.lookups, *self._key.actions)
        )

    def fault(self, reply: str, calls: Sequence[AskedCall]) -> str | None:
        """The right state is that of a fresh database after the right actions.

        A refusal need not be recorded, if the agent looked at the order and tells the customer why. An escalation may
        be recorded as one too, since the refund limit forbids the refund.
        """
        with contextlib.closing(shop.Shop(*self._key.shop)) as fresh:
            tools = fresh.tools()
            for name, arguments in self._key.actions:
                tools[name].run(arguments)
            wanted, actual = fresh.state(), self._shop.state()
        recorded = {order for order, what in actual if what == "declined under"}
        for order in self._shop.looked_up - recorded:
            wanted.pop((order, "declined under"), None)
        for order in [order for order, what in wanted if what == "escalated" and order in recorded]:
            wanted[order, "declined under"] = self._key.limit
        wrong = [
            f"{order} {what}: {actual.get((order, what), 'none')}, not {wanted.get((order, what), 'none')}"
            for order, what in sorted(wanted.keys() | actual.keys())
            if _plain(actual.get((order, what))) != _plain(wanted.get((order, what)))
        ]
        return "; ".join([*wrong, *faults(reply, self._key.truth, recorded)]) or None

    def close(self) -> None:
        self._shop.close()


def _plain(value: object) -> str:
    """Case, spaces, punctuation and "St" for "Street" make no difference to an address or a code."""
    text = f"{value:.2f}" if isinstance(value, int | float) else str(value)
    for way, short in WAYS.items():
        text = re.sub(rf"\b(?:{short})\b", way, text, flags=re.I)
    return re.sub(r"[\W_]", "", text).lower()


SUITE = Suite(
    name=NAME,
    about="Settle a customer's email by the policy, with tools over a database",
    rule="support-6",
    cases=lambda spec: generate(NAME, spec, make_case),
    open=SupportWorld,
    examples=_EXAMPLES,
)
