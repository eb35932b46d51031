import numpy as np
import pytest

from infermeter import InfermeterError
from infermeter.load.schedule import Concurrency, Offline, arrival_times, plan
from infermeter.spec import Spec


def planned(rows=None, most_connections=1000, **options):
    return plan(Spec.parse({"url": "h"} | options), options.get("seed", 0), rows, most_connections)


@pytest.mark.parametrize(
    ("options", "variation"),
    [({}, 1), ({"arrivals": "constant"}, 0), ({"arrivals": "gamma"}, 2**0.5), ({"burstiness": 0.25}, 2)],
)
def test_gaps_have_the_right_spread_and_the_exact_rate(options, variation):
    due = planned(rate=40, requests=20_001, **options).load.due_ns
    gaps = np.diff(due)
    assert (due[0], due[-1]) == (0, 500 * 10**9)
    assert gaps.min() >= 0
    assert gaps.std() / gaps.mean() == pytest.approx(variation, rel=0.05, abs=1e-6)


def test_a_seed_fixes_the_schedule():
    first, again, other = (arrival_times(10, 1.0, seed, 100, None) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("rate", "duration", "requests", "count"),
    [(10, 3, None, 30), (0.1, 30, None, 3), (0.01, 1, None, 1), (10, 3, 7, 7)],
)
def test_the_first_limit_reached_ends_the_schedule(rate, duration, requests, count):
    due = planned(rate=rate, duration=duration, requests=requests).load.due_ns
    assert len(due) == count and due[-1] < duration * 1e9


def test_defaults():
    bare, data = planned(), planned(rows=77)
    assert (bare.load, bare.count, bare.duration_s) == (Concurrency(1), 1000, 30)
    assert (data.count, data.duration_s) == (77, None)


def test_the_limit_on_sockets_bounds_offline_and_refuses_a_concurrency():
    assert planned(offline=True, requests=5000).load == Offline(1000)
    with pytest.raises(InfermeterError, match="ulimit"):
        planned(concurrency=5000)


def test_an_absurd_schedule_is_refused_before_it_fills_memory():
    with pytest.raises(InfermeterError, match="too long"):
        planned(rate=1e9, duration="1h")
