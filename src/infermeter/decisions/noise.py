"""How far two runs of one system may differ, for reasons that neither of them shows."""

import math

import numpy as np

from infermeter.analysis.columns import Floats, known
from infermeter.decisions.figures import Figure
from infermeter.decisions.memoized import memoized
from infermeter.decisions.rows import Rows, is_paced
from infermeter.decisions.runs import Entry
from infermeter.model import metrics

# Standard deviations from run to run: of a server's speed, and of a bill by the token.
OF_SPEED, _OF_BILL = 0.05, 0.007
_LEAST_ROOM = 0.02


def between_runs(figure: Figure, a: Entry, b: Entry) -> float:
    """The standard error of the logarithm of B's figure over A's, before their repeats are looked at."""
    each = [_OF_BILL if figure.family == "cost" and entry.cost_basis == "tokens" else OF_SPEED for entry in (a, b)]
    error = math.sqrt(sum(size**2 / len(entry.runs) for size, entry in zip(each, (a, b), strict=True)))
    if not (is_paced(a.manifest) and is_paced(b.manifest)):
        return error
    # A queue magnifies a change in speed by about 1 / (1 - utilisation), taken over the way from one to the other.
    one, other = _room(a), _room(b)
    magnified = 1 / one if math.isclose(one, other) else math.log(one / other) / (one - other)
    return error * (1 + magnified * (_owed_to_load(a.rows, figure) + _owed_to_load(b.rows, figure)) / 2)


@memoized
def _room(entry: Entry) -> float:
    """The least share of the server that the load may have left unused."""
    used = max(float(entry.rows["occupancy"].mean()), _over_quickest(entry.rows["tpot_ms"]))
    return _LEAST_ROOM if entry.is_overloaded else max(_LEAST_ROOM, 1 - used)


@memoized
def _owed_to_load(rows: Rows, figure: Figure) -> float:
    """The share of a time that a request would be spared if it had the server to itself."""
    metric, waits, whole = figure.metric, known(rows["ttft_ms"]), known(rows["e2e_ms"])
    if metric in (metrics.TPOT, metrics.PER_USER):
        return _over_quickest(rows["tpot_ms"])
    if metric.unit != "ms":
        return 0
    if not (figure.grows_with_length and len(waits) and len(whole)):
        return _over_quickest(rows[metric.name], value.value if (value := figure.of(rows)) else None)
    waiting = float(waits.mean() / whole.mean())
    return waiting * _over_quickest(waits) + (1 - waiting) * _over_quickest(rows["tpot_ms"])


def _over_quickest(values: Floats, usual: float | None = None) -> float:
    """As a share of `usual`, which is otherwise the mean."""
    if not len(values := known(values)) or not (whole := usual or float(values.mean())) > 0:
        return 0
    return max(0, 1 - float(np.quantile(values, 0.05)) / whole)
