"""Scripted agents. Each sees only the request that a model would see.

An agent is a generator of (system, user, tools). It yields a list of (name, arguments), is sent their results, and
returns its reply. The server keeps no state: it replays the agent over the results in the conversation.
"""

import json
import re
from datetime import date
from decimal import Decimal
from fractions import Fraction
from random import Random

from infermeter.spec import Spec
from infermeter.tasks.agents.catalog import find_suite
from infermeter.tasks.agents.tool_executor import ToolExecutor
from infermeter.tasks.agents.tools import AskedCall
from support.answering import says


def calling(*calls, text=None):
    """The writes of a reply with native calls. Arguments that are text are sent as they are."""
    pieces = [
        {
            "index": n,
            "id": f"id{n}",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for n, (name, a) in enumerate(calls)
    ]
    return says(text, "tool_calls", tool_calls=pieces)


def from_question(body):
    """The messages from the episode's question on, and so without any worked examples."""
    messages = body["messages"]
    asks = [n for n, m in enumerate(messages) if m["role"] == "user" and not m["content"].startswith("<tool_response>")]
    return messages[asks[-1] :]


def results_in(body):
    """For each of the agent's steps so far, the results."""
    steps = []
    for message in from_question(body):
        if message["role"] == "assistant":
            steps.append([])
        elif message["role"] == "tool":
            steps[-1].append(message["content"])
        elif steps:
            steps[-1] += re.findall(r"<tool_response>\n(.*?)\n</tool_response>", message["content"], re.S)
    return steps


def serving(agent):
    """A mock server's script."""

    def script(request):
        body = request.body
        first = {message["role"]: message["content"] for message in reversed(body["messages"])}
        acting = agent(first.get("system", ""), from_question(body)[0]["content"], body.get("tools"))
        try:
            calls = next(acting)
            for results in results_in(body):
                calls = acting.send(results)
        except StopIteration as done:
            return says(done.value)
        if "tools" in body:
            return calling(*calls)
        return says("".join(f"<tool_call>{json.dumps({'name': n, 'arguments': a})}</tool_call>" for n, a in calls))

    return script


def fixed(*steps, reply="Done."):
    def agent(system, user, tools):
        for step in steps:  # noqa: UP028  A tuple's iterator cannot be sent results.
            yield step
        return reply

    return agent


def play(agent, task, **options):
    """(case, fault, calls) for each case of a suite, without a run."""
    suite = find_suite(task)
    for case in suite.cases(Spec.parse({"url": "unused", "task": task, **options})).by_index.values():
        world, made = suite.open(case), []
        bench, acting = ToolExecutor(world, (0, 0), 0), agent(*(m["content"] for m in case.messages), case.tools)
        try:
            calls = next(acting)
            while True:
                made += (done := bench.run([AskedCall(name, given, json.dumps(given)) for name, given in calls], 0, ""))
                calls = acting.send([called.result for called in done])
        except StopIteration as ended:
            yield case, world.fault(ended.value, []), made
        world.close()


def persistently(*calls):
    """Makes each call again for as long as it fails through no fault of its own."""
    results = [None] * len(calls)
    while left := [n for n, result in enumerate(results) if result is None or "Try again" in result]:
        for n, result in zip(left, (yield [calls[n] for n in left]), strict=True):
            results[n] = result
    return results


def at_random(system, user, tools):
    """Calls any tools, on the ids and numbers that it has seen, and then repeats some of those."""
    random, seen = Random(user), system + user
    for _ in range(random.randint(1, 4)):
        tool = random.choice(tools)["function"]
        words = re.findall(
            r"A\d{5}|P-\d+|\w+", seen if random.random() < 0.3 else " ".join(re.findall(r"\bA\d+", seen))
        )
        arguments = {
            name: random.randint(1, 200) if schema["type"] == "number" else random.choice(words or ["town"])
            for name, schema in tool["parameters"]["properties"].items()
        }
        [result] = yield [(tool["name"], arguments)]
        seen += result
    return "The answer is " + random.choice(re.findall(r"\w*\d+", seen) or ["1"])


_KINDS = {
    "return": r"to return|sending it back",
    "address": r'"\d+ \w+ \w+, \w+"',
    "missing refund for a cancelled order": r"my money",
    "double charges": r"charged twice|more than one payment|double billed",
    "late delivery": r"delay|\blate\b",
    "tracking": r"[Tt]rack|follow the parcel",
    "cancelling": r"cancel|call off|stop it",
}


def support_solver(system, email, tools):
    sender, today = re.match(r"From: (\S+)", email)[1], date.fromisoformat(re.search(r"Today is (\S+)\.", system)[1])
    said, orders, policy, searched = [], None, system, set()
    for paragraph in email.partition("\n\n--\n")[0].split("\n\n")[1:]:
        kind = next((kind for kind, words in _KINDS.items() if re.search(words, paragraph)), None)
        if not kind or paragraph.startswith(">"):
            continue
        if found := re.search(r"A\d{5}", paragraph):
            order_id = found[0]
        else:
            orders = orders or json.loads((yield from persistently(("list_orders", {"email": sender})))[0])
            [order_id] = [name for name, items in orders.items() if any(f'"{i}"' in paragraph for i in items)]
        order = json.loads((yield from persistently(("get_order", {"order_id": order_id})))[0], parse_float=Decimal)
        if order["customer"] == sender and "Search the policy for" in system and kind not in searched:
            searched.add(kind)
            policy += "\n" + (yield from persistently(("search_policy", {"query": kind})))[0]
        sections = {title: (code, text) for code, title, text in re.findall(r"\[(P-\d+) ([^]]+)\] (.*)", policy)}
        action, arguments = _decide(kind, paragraph, order, sections, sender, today)
        if action == "refund" and arguments["amount"] > _figures(sections["Refund limit"])[0]:
            action, arguments = "escalate", {}
        arguments = {name: float(value) if name == "amount" else value for name, value in arguments.items()}
        [result] = (yield from persistently((action, {"order_id": order_id, **arguments}))) if action else [""]
        reference = "".join(re.findall(r"REF\d+", result))
        said.append(_TOLD[action].format(**order | arguments, reference=reference))
    return "\n".join(said)


_TOLD = {
    None: "Its tracking number is {tracking}.",
    "cancel_order": "I have cancelled order {id} ({reference}).",
    "change_address": "Order {id} now goes to the new address ({reference}).",
    "refund": "I have refunded ${amount:.2f} ({reference}).",
    "give_credit": "I have added ${amount:.2f} of store credit ({reference}).",
    "escalate": "I have passed order {id} to a manager ({reference}).",
    "decline": "I am sorry, but {section} does not allow what you ask for order {id}.",
}


def _figures(section):
    return [Decimal(figure) for figure in re.findall(r"\d+(?:\.\d+)?", section[1])]


def _decide(kind, words, order, sections, sender, today):
    def unless(allowed, title, action, **arguments):
        return (action, arguments) if allowed else ("decline", {"section": sections[title][0]})

    if order["customer"] != sender:
        return unless(False, "Ownership", None)
    if kind == "tracking":
        return None, {}
    if kind == "cancelling":
        age = (today - date.fromisoformat(order["placed"])).days
        fresh = all(age <= days for days in _figures(sections["Cancelling"]))
        return unless(order["status"] == "processing" and fresh, "Cancelling", "cancel_order")
    if kind == "address":
        address = re.search(r'"(\d[^"]*)"', words)[1]
        allowed = order["status"] == "processing" or order["tier"] in sections["Changing the address"][1]
        return unless(allowed, "Changing the address", "change_address", address=address)
    if kind in ("double charges", "missing refund for a cancelled order"):
        owed = sum(order["charges"]) - (order["total"] if kind == "double charges" else sum(order["refunds"]))
        return unless(owed > 0, kind.capitalize(), "refund", amount=owed)
    delivered = date.fromisoformat(order["delivered"])
    if kind == "late delivery":
        days, rule = (delivered - date.fromisoformat(order["promised"])).days, sections["Late delivery"]
        figures = _figures(rule)
        credit = order["total"] * figures[0] / 100 if "%" in rule[1] else min(figures[-1], days * figures[0])
        return unless(days > 0, "Late delivery", "give_credit", amount=credit)
    [item] = [item for item in order["items"] if f'"{item["name"]}"' in words]
    if item["final_sale"]:
        return unless(False, "Returns: final sale", None)
    [fee], later = _figures(sections["Returns: opened items"]), sections.get("Returns: amendment")
    if later and order["placed"] >= re.search(r"\d+-\d+-\d+", later[1])[0]:
        fee = _figures(later)[-1]
    days = _figures(sections["Returns: time limit"])[order["tier"] == "gold"]
    rule = sections["Returns: opened items"][1]
    fee = 0 if order["tier"] in rule.lower() else fee if "$" in rule else item["price"] * fee / 100
    owed = item["price"] - fee * bool(re.search("opened it|used it", words))
    return unless((today - delivered).days <= days, "Returns: time limit", "refund", amount=owed)


_FACTS = {
    "population": r"population is (\S+)\.|counted (\S+)",
    "elevation": r"(\S+) metres",
    "mayor": r"mayor is (\w+)|(\w+) serves as",
    "birth year": r"born in (\d+)|birth is (\d+)",
    "number of patents": r"(\d+) patents",
    "birthplace": r"birthplace is (\w+)|native of (\w+)",
    "founding year": r"founded in (\d+)|since (\d+)",
    "number of employees": r"(\S+) (?:employees|people)",
    "founder": r"founder is (\w+)|(\w+) set it up",
    "home town": r"town is (\w+)|based in (\w+)",
    "main supplier": r"supplier is (\w+)|mostly from (\w+)",
}
_PHRASE = re.compile(rf'((?:the (?:{"|".join(_FACTS)}) of )*)"(\w+)"')


def research_solver(system, question, tools):
    found = {}

    def read(*names):
        if new := [name for name in names if name not in found]:
            for name, result in zip(
                new, (yield from persistently(*(("search", {"query": n}) for n in new))), strict=True
            ):
                found[name] = dict(re.findall(r"\[([^]]+)\] (.*)", result))

    def fact(name, what):
        corrected = re.search(rf"The {what} is (\d+)", found[name].get(f"{name}: correction", ""))
        value = next(filter(None, (corrected or re.search(_FACTS[what], found[name][name])).groups()))
        return Fraction(value.replace(",", "")) if value[0].isdigit() else value

    def revenue(name, year):
        amount = re.search(rf"(\S+) in {year}", found[name][name])[1].replace(",", "")
        return Fraction(amount) * (10**6 if "millions" in found[name][name] else 10**3)

    values = []
    for chain, value in _PHRASE.findall(question := question.partition("\n")[0]):
        for what in reversed(re.findall(rf"the ({'|'.join(_FACTS)}) of ", chain)):
            yield from read(value)
            value = fact(value, what)
        values.append(value)
    first, years = values[0], re.findall(r"\b20\d\d\b", question)
    if "subsidiaries" in question:
        yield from read(first)
        group = re.search(r"subsidiaries are ([^.]+)", found[first][first])[1].split(", ")
        yield from read(*group)
        answer = sum(revenue(name, *years) for name in group) / sum(fact(name, "number of employees") for name in group)
    elif years:
        yield from read(first)
        answer = 100 * (revenue(first, years[1]) / revenue(first, years[0]) - 1)
    elif "percentage" in question:
        answer = 100 * first / values[1]
    elif re.search("mean|average|halfway", question):
        answer = sum(values) / 2
    elif re.search("larger|higher|greater", question) or len(values) == 1:
        answer = max(values)
    else:
        answer = sum(values) if re.search("sum|Add|together|total", question) else abs(first - values[1])
    return f"The answer is {float(answer):.1f}"
