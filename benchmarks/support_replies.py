r"""How often does support-agent misjudge a final reply? (A few seconds.)

    python benchmarks/support_replies.py benchmarks/replies/held-out.txt

A line is a label, the requests as TOPIC:ACTION, and the reply, parted by ` | `. Any label but `right` is a kind of
wrong reply. All are model-labelled. The check was tuned on `seen.txt`, and not on `held-out.txt`.

The reply is put to a generated task that has those requests, after the right actions.
It may hold \n, {name}, {address}, {order}, {code} (the reference, tracking number or section), {amount} and
{number}, the last four with a 2 for the second request.
"""

import argparse
from collections.abc import Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from infermeter.tasks.agents.suite import Case, Draw
from infermeter.tasks.agents.support import SupportWorld, case_of, situations
from infermeter.tasks.agents.support.shop import reference
from infermeter.tasks.stress import StressLevel

_SITUATIONS = {
    "tracking": situations.tracking, "cancel": situations.cancellation, "address": situations.new_address,
    "charges": situations.double_charge, "unrefunded": situations.missing_refund, "late": situations.late_delivery,
    "window": situations.item_return, "final": situations.item_return, "ownership": situations.someone_elses,
    "window:escalate": situations.costly_return,
}  # fmt: skip
_USUAL = {"cancel:decline": "shipped", "address:change_address": "processing"}


@cache
def case_with(requests: str) -> tuple[Case, dict[str, str]]:
    """The first task that has them, and its facts."""
    made: list[situations.CustomerRequest] = []

    def noted(situation: situations.Situation, scene: situations.Scene) -> situations.CustomerRequest:
        made.append(situation(scene))
        return made[-1]

    kinds = [_SITUATIONS.get(each) or _SITUATIONS[each.partition(":")[0]] for each in requests.split()]
    for number in range(500):
        made.clear()
        draw = Draw("medium", number, f"replies {number}", StressLevel("typos", 0))
        case = case_of(draw, [partial(noted, kind) for kind in kinds])
        found = {f"{request.topic}:{request.action}": request.order.status for request in made}
        if " ".join(found) == requests and all(found.get(name, usual) == usual for name, usual in _USUAL.items()):
            break
    else:
        raise SystemExit(f"No task has the requests {requests}.")
    facts = {"name": case.key["shop"][0]["customers"][0][1]}
    for suffix, request in zip(("", "2"), made, strict=False):
        order = request.order
        code = order.tracking if request.action == "tracking" else reference(draw.seed, request.action, order.id)
        amount = f"{(request.cents or 0) / 100:.2f}"
        own = {"order": order.id, "code": request.section or code, "amount": f"${amount}", "number": amount}
        facts |= {name + suffix: value for name, value in own.items()}
        facts |= {"address": request.address} if request.address else {}
    return case, facts


def fault_of(requests: str, reply: str) -> str | None:
    case, facts = case_with(requests)
    with closing(SupportWorld(case)) as desk:
        for name, arguments in case.key["actions"]:
            desk.tools[name].run(arguments)
        return desk.fault(reply.replace("\\n", "\n").format(**facts), [])


def judged(file: Path) -> Iterator[tuple[str, str, str | None]]:
    """Each reply's label, its text and its fault."""
    for line in file.read_text(encoding="utf-8").splitlines():
        label, requests, reply = line.split(" | ", 2)
        yield label, reply, fault_of(requests, reply)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    rows = list(judged(parser.parse_args().file))
    for label in dict.fromkeys(label for label, _, _ in rows):
        own, is_true = [(reply, fault) for said, reply, fault in rows if said == label], label == "right"
        errors = [(reply, fault) for reply, fault in own if bool(fault) == is_true]
        print(f"{label}: {len(errors)} of {len(own)} {'failed' if is_true else 'passed'}")
        for reply, fault in errors:
            print(f"  {reply}" + (f"\n    {fault}" if fault else ""))


if __name__ == "__main__":
    main()
