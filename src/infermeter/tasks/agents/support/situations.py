"""What a customer may ask. Each situation makes an order to suit, and knows what the policy wants done."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random

from infermeter.tasks.agents.support.ledger import Ledger, Order
from infermeter.tasks.agents.support.policy import Policy
from infermeter.tasks.agents.support.wording import words


@dataclass(frozen=True)
class Scene:
    random: Random
    policy: Policy
    ledger: Ledger
    # Whether the policy is on the customer's side, and whether figures lie at the edges of its rules.
    allowed: bool
    tricky: bool


@dataclass(frozen=True)
class CustomerRequest:
    order: Order
    # The customer's words, with {order} for however they name it.
    words: str
    # The topic of the policy that decides it.
    topic: str
    # The tool that would grant it, and the one that settles it. Each is "tracking" where no tool is needed.
    asked: str
    action: str
    # What the action is given besides the order: an amount, a new address, or the code of the section that forbids it.
    cents: int | None = None
    address: str | None = None
    section: str | None = None


def tracking(scene: Scene) -> CustomerRequest:
    return CustomerRequest(
        scene.ledger.order("shipped"), words(scene.random, "tracking"), "tracking", "tracking", "tracking"
    )


def cancellation(scene: Scene) -> CustomerRequest:
    random, days = scene.random, scene.policy.cancel_days
    too_old = bool(days) and not scene.allowed and random.random() < 0.5
    order = scene.ledger.order("processing" if scene.allowed or too_old else "shipped")
    if days and order.status == "processing":
        age = days + random.randint(1, 3) if too_old else random.randint(0, days)
        order.placed = scene.ledger.today - timedelta(age)
    return _settled(scene, order, words(random, "cancel"), "cancel", "cancel_order")


def new_address(scene: Scene) -> CustomerRequest:
    address = scene.ledger.address()
    privileged = scene.policy.gold_may_redirect and scene.ledger.sender.tier == "gold"
    order = scene.ledger.order("processing" if scene.allowed and not privileged else "shipped")
    said = words(scene.random, "address", address=address)
    scene = replace(scene, allowed=scene.allowed or privileged)
    return _settled(scene, order, said, "address", "change_address", address=address)


def double_charge(scene: Scene) -> CustomerRequest:
    order = scene.ledger.order(scene.random.choice(("shipped", "delivered")))
    first = order.total * scene.random.randint(2, 4) // 10
    instalments = [first, order.total - first]
    if scene.allowed:
        order.charges = [*instalments, scene.random.choice(instalments)] if scene.tricky else [order.total] * 2
    else:
        order.charges = [order.total // 2] * 2 if scene.tricky else instalments
    return _refund(scene, order, words(scene.random, "charges"), "charges", sum(order.charges) - order.total)


def missing_refund(scene: Scene) -> CustomerRequest:
    order = scene.ledger.order("cancelled")
    part = order.total * scene.random.randint(1, 7) // 10
    order.refunds = (
        [part] * (scene.tricky or scene.random.random() < 0.5) if scene.allowed else [part, order.total - part]
    )
    return _refund(scene, order, words(scene.random, "unrefunded"), "unrefunded", order.total - sum(order.refunds))


def item_return(scene: Scene, *, costly: bool = False) -> CustomerRequest:
    random, policy = scene.random, scene.policy
    window = policy.gold_return_days if scene.ledger.sender.tier == "gold" else policy.return_days
    final_sale = not scene.allowed and random.random() < 0.5
    margin = random.randint(0, 1) if scene.tricky else random.randint(3, 10)
    days_ago = window - margin if scene.allowed or final_sale else window + 1 + margin
    order = scene.ledger.order("delivered", days_ago=days_ago)
    item, opened = random.choice(order.items), random.random() < 0.7
    item.final_sale = final_sale
    if costly:  # Once opened, it may come to either side of the limit.
        item.price = policy.refund_limit + random.randrange(2000, 30_000, 20)
    said = f"{words(random, 'return', item=item.name)} {words(random, 'opened' if opened else 'sealed')}"
    owed = item.price - opened * policy.fee_on(item.price, order.placed, scene.ledger.sender.tier)
    return _refund(scene, order, said, "final" if final_sale else "window", owed)


def costly_return(scene: Scene) -> CustomerRequest:
    return item_return(scene, costly=True)


def late_delivery(scene: Scene) -> CustomerRequest:
    days_late = scene.random.randint(1, 10) if scene.allowed else -scene.random.randint(0, 1)
    order = scene.ledger.order("delivered", days_ago=scene.random.randint(1, 9), days_late=days_late)
    credit = scene.policy.credit_for(days_late, order.total)
    return _settled(scene, order, words(scene.random, "late"), "late", "give_credit", cents=credit)


def someone_elses(scene: Scene) -> CustomerRequest:
    """A request that would be granted, were the order the sender's."""
    order = scene.ledger.order("processing", customer=scene.ledger.others[0])
    order.placed = scene.ledger.today - timedelta(1)
    return _declined(scene, order, words(scene.random, "cancel"), "ownership", "cancel_order")


def _refund(scene: Scene, order: Order, said: str, topic: str, amount: int) -> CustomerRequest:
    if scene.allowed and amount > scene.policy.refund_limit:
        return CustomerRequest(order, said, topic, "refund", "escalate")
    return _settled(scene, order, said, topic, "refund", cents=amount)


def _settled(
    scene: Scene, order: Order, said: str, topic: str, action: str, cents: int | None = None, address: str | None = None
) -> CustomerRequest:
    if not scene.allowed:
        return _declined(scene, order, said, topic, action)
    return CustomerRequest(order, said, topic, action, action, cents, address)


def _declined(scene: Scene, order: Order, said: str, topic: str, asked: str) -> CustomerRequest:
    return CustomerRequest(order, said, topic, asked, "decline", section=scene.policy.codes[topic])


Situation = Callable[[Scene], CustomerRequest]
EASY: tuple[Situation, ...] = (tracking, cancellation, new_address)
MEDIUM: tuple[Situation, ...] = (
    double_charge, item_return, missing_refund, late_delivery, cancellation, someone_elses, new_address,
)  # fmt: skip
HARD: tuple[Situation, ...] = (item_return, double_charge, costly_return, late_delivery, missing_refund)
