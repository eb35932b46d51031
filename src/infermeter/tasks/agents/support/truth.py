"""What is so once the right actions are taken. A reply is held against it."""

from collections.abc import Sequence

import msgspec

from infermeter.tasks.agents.support import shop
from infermeter.tasks.agents.support.ledger import Ledger, Order
from infermeter.tasks.agents.support.policy import Policy
from infermeter.tasks.agents.support.situations import CustomerRequest


class Resolution(msgspec.Struct):
    """How one request ends."""

    order: str
    # The tool that would grant it, or "tracking", and the one that settles it.
    asked: str
    action: str
    # The reference, tracking number or section code, and the topic of the policy.
    code: str
    topic: str
    cents: int | None
    address: str | None
    # What may be said of the order, as keys of `claims.CLAIMS`.
    true: list[str]


class CaseTruth(msgspec.Struct):
    outcomes: list[Resolution]
    # The shop's order ids, tracking numbers, addresses and section codes.
    names: list[str]
    # In cents: what went back earlier or will by itself, and each amount that explaining an outcome may take.
    repaid: list[int]
    figures: list[int]


def truth_of(requests: Sequence[CustomerRequest], ledger: Ledger, policy: Policy, secret: str) -> CaseTruth:
    names = [name for order in ledger.orders for name in (order.id, order.tracking, order.address) if name]
    figures = [0, policy.credit_per_day, policy.most_credit, policy.refund_limit]
    figures += [figure for order in ledger.orders for figure in _figures(order, policy)]
    truth = CaseTruth([], [*names, *policy.codes.values(), *policy.spare_codes], [], figures)
    for request in requests:
        order, action = request.order, request.action
        code = order.tracking if action == "tracking" else request.section
        code = code or shop.reference(secret, action, order.id)
        facts = request.cents, request.address, _true_of(request)
        truth.outcomes.append(Resolution(order.id, request.asked, action, code, request.topic, *facts))
        if order.status == "cancelled" or action == "cancel_order":
            truth.repaid += [*order.refunds, sum(order.refunds), order.total]
    return truth


def _true_of(request: CustomerRequest) -> list[str]:
    order, action, topic = request.order, request.action, request.topic
    cancelled = order.status == "cancelled" or action == "cancel_order"
    is_late = order.delivered and order.delivered > order.promised
    holds = {
        "cancel_order": cancelled,
        "refund": cancelled,
        "granted": action not in ("decline", "escalate"),
        "eligible": action != "decline",
        "coming": not cancelled,
        "unshipped": not order.tracking,
        "shipped": order.tracking,
        "delivered": order.delivered,
        "on time": order.delivered and not is_late,
        "late": is_late,
        "overcharged": sum(order.charges or []) > order.total,
        "final sale": any(item.final_sale for item in order.items),
        "expired": action == "decline" and topic in ("window", "cancel", "address"),
        "not theirs": topic == "ownership",
        "no fee": topic != "window" or request.cents in [item.price for item in order.items],
    }
    return [action, *(state for state, is_so in holds.items() if is_so)]


def _figures(order: Order, policy: Policy) -> list[int]:
    charges, prices = order.charges or [], [item.price for item in order.items]
    fees = [policy.fee_on(price, order.placed, "standard") for price in prices]
    days_late = (order.delivered - order.promised).days if order.delivered else 0
    return [
        *(order.total, *charges, sum(charges), *order.refunds, sum(order.refunds), days_late * policy.credit_per_day),
        *(*prices, *fees, *(price - fee for price, fee in zip(prices, fees, strict=True))),
    ]
