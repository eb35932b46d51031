"""Whether B is still the same model as A."""

import math
from collections import Counter
from collections.abc import Iterator

from infermeter.analysis.columns import known
from infermeter.analysis.statistics.errors import of_mean
from infermeter.decisions import setups
from infermeter.decisions.compare.summary import Trait
from infermeter.decisions.pairs import Pair
from infermeter.decisions.replies import Replies
from infermeter.decisions.runs import Entry
from infermeter.render.text import number, percent
from infermeter.spec import Spec

# In standard errors.
_BEYOND_CHANCE = 3
# Batching alone flips a few answers of one model at temperature 0.
_MANY_FLIPS, _FEWEST_FLIPS = 0.15, 5
_OTHER_LENGTH = 0.1


def traits(pair: Pair) -> list[Trait]:
    a, b = (Replies.joined(run.replies for run in entry.runs) for entry in (pair.a, pair.b))
    listed = [*_said(pair, a, b), *_flips(pair)]
    calls = [_calls(entry, replies) for entry, replies in ((pair.a, a), (pair.b, b))]
    if any(calls):
        shown = [f"{call[True]:,} of {call.total():,}" for call in calls]
        is_lost = not all(calls) and max(call.total() for call in calls) >= _FEWEST_FLIPS
        listed.append(Trait("Valid tool calls", shown[0], shown[1], is_lost or _shares_differ(*calls)))
    if a.finish_reason and b.finish_reason:
        ends = a.finish_reason, b.finish_reason
        listed.append(Trait("Finish reasons", _shares(ends[0]), _shares(ends[1]), _shares_differ(*ends)))
    return [*listed, *_length(pair)]


def _said(pair: Pair, a: Replies, b: Replies) -> Iterator[Trait]:
    if a.returned_model and b.returned_model:
        one, other = (", ".join(sorted(replies.returned_model)[:5]) for replies in (a, b))
        yield Trait("Model name returned", one, other, a.returned_model.keys() != b.returned_model.keys())
    first, second = pair.a.manifest.server.listed, pair.b.manifest.server.listed
    for name in setups.contradicting(first, second):
        # One model may be served with another context.
        yield Trait(f"Listed {name}", first[name], second[name], name != "max_model_len")


def _flips(pair: Pair) -> Iterator[Trait]:
    """A question that was asked several times counts by most of its answers."""
    a, b = (rows.by_item("passed_if_answered") for rows in pair.rows)
    if not len(pair.shared) or not (both := a.keys() & b.keys()):
        return
    lost, won = (sum(one[item] > 0.5 > other[item] for item in both) for one, other in ((a, b), (b, a)))
    is_sampled = any(Spec.of(entry.manifest).temperature for entry in (pair.a, pair.b))
    is_steady = not is_sampled and all(share in (0, 1) for share in (*a.values(), *b.values()))
    many = is_steady and lost + won >= max(_FEWEST_FLIPS, _MANY_FLIPS * len(both))
    differs = many or abs(lost - won) > _BEYOND_CHANCE * math.sqrt(lost + won)
    yield Trait("Right only on this side", f"{lost:,} of {len(both):,}", f"{won:,} of {len(both):,}", differs)


def _calls(entry: Entry, replies: Replies) -> Counter[bool]:
    """A task with tools has checked its calls against them. Elsewhere, the arguments must be a JSON object."""
    agents = (run.summary.agent for run in entry.runs)
    if not (checked := [agent.calls for agent in agents if agent and agent.calls.invalid is not None]):
        return replies.tool_calls
    invalid = sum(calls.invalid or 0 for calls in checked)
    return +Counter({True: sum(calls.total for calls in checked) - invalid, False: invalid})


def _shares(counts: Counter[str]) -> str:
    return ", ".join(f"{name[:40]} {percent(count / counts.total(), 0)}" for name, count in counts.most_common(4))


def _shares_differ(a: Counter[str] | Counter[bool], b: Counter[str] | Counter[bool]) -> bool:
    one, other = Counter[object](a), Counter[object](b)
    for kind, count in (one + other).items() if one and other else ():
        share = count / (one.total() + other.total())
        error = math.sqrt(share * (1 - share) * (1 / one.total() + 1 / other.total()))
        if abs(one[kind] / one.total() - other[kind] / other.total()) > _BEYOND_CHANCE * error:
            return True
    return False


def _length(pair: Pair) -> Iterator[Trait]:
    for column, unit in (("output_tokens", "tokens"), ("characters", "characters")):
        a, b = (known(rows[column]) for rows in pair.rows)
        if len(a) and len(b) and (a.any() or b.any()):
            one, other = of_mean(a.tolist()), of_mean(b.tolist())
            error = one.joined(other).size if one and other else math.inf
            differs = abs(a.mean() - b.mean()) > max(_OTHER_LENGTH * a.mean(), _BEYOND_CHANCE * error)
            yield Trait(f"Output length, {unit}", number(a.mean()), number(b.mean()), bool(differs))
