"""Planted changes of speed and of score, each beside a healthy twin."""

import runpy
import time

import numpy as np
import pytest
from support import ROOT
from support.watching import plant, state, write_watch

from infermeter.decisions.watch.changes import lasting_change
from infermeter.decisions.watch.score_changes import score_change
from infermeter.decisions.watch.speed_changes import speed_change

MADE_UP = runpy.run_path(str(ROOT / "benchmarks/watch.py"))
speeds, scores, A_DAY = MADE_UP["speeds"], MADE_UP["scores"], MADE_UP["A_DAY"]
DAYS, MODELS = MADE_UP["DAYS"], MADE_UP["MODELS"]


@pytest.mark.parametrize("day", DAYS)
def test_a_daily_rush_is_no_change_and_a_real_one_is_found_through_it(day):
    times, values = speeds(np.random.default_rng(0), *DAYS[day])
    assert not any(speed_change(times[:end], values[:end]) for end in range(1, len(times), 29))
    for factor in (2, 0.5):
        changed = values * np.where(np.arange(len(times)) < 4 * A_DAY, 1, factor)
        for end in (5 * A_DAY, 7 * A_DAY):
            found = lasting_change(times[:end], changed[:end])
            assert abs(found.index - 4 * A_DAY) <= 6 and found.after / found.before == pytest.approx(factor, rel=0.15)


@pytest.mark.parametrize(
    ("factors", "counts", "since"),
    [
        ([1, 1.5], [494, 6], 494),
        ([1, 5], [497, 3], None),
        ([1, 1.1], [300, 200], None),
        ([1, 2, 1], [450, 40, 10], None),
        ([1, 2, 4], [170, 320, 10], 490),
        ([1, 1.1, 2], [200, 290, 10], 490),
    ],
)
def test_only_a_large_change_that_still_holds_is_flagged(factors, counts, since):
    values = np.repeat(factors, counts) * np.random.default_rng(0).lognormal(0, 0.03, 500)
    found = lasting_change(np.arange(500) * 600.0, values)
    assert (found and found.index) == since


@pytest.mark.parametrize("every_s", [3600, 6 * 3600, 86400])
def test_a_slow_cadence_finds_a_change_too(every_s):
    times, values = np.arange(60.0) * every_s, np.random.default_rng(0).lognormal(0, 0.05, 60)
    assert not lasting_change(times, values)
    assert lasting_change(times, values * np.repeat([1, 1.5], [52, 8])).index == 52


@pytest.mark.parametrize(
    ("days", "rush", "kinds"), [(3, True, []), (3, False, ["lasting_change"]), (0.5, True, ["possible_change"])]
)
def test_two_slow_hours_are_judged_by_earlier_days_even_outside_the_window(days, rush, kinds):
    write_watch({"e": {"url": "localhost:1"}}, window="12h")
    ago = np.arange(days * A_DAY, 0, -1) * 600
    slow = (ago % 86400 if rush else ago) <= 7200
    plant(time.time() - ago, output_tokens_per_s_per_user=np.where(slow, 25.0, 50.0))
    summary, view = state()
    assert [finding.kind for finding in summary.findings] == kinds
    assert view.headline.label == ("UP" if rush else "CHANGED")
    assert all("from 50.0 to 25.0" in finding.message for finding in summary.findings)


@pytest.mark.parametrize("model", MODELS)
def test_a_swapped_model_is_found_and_the_luck_of_sampling_is_not(model):
    for random in map(np.random.default_rng, range(5)):
        assert MADE_UP["score_alarm"](scores(random, MODELS[model], 60), 0) is None
        found = score_change(scores(random, MODELS[model], 60, swapped_at=50))
        assert abs(found.index - 50) <= 2 and found.before - found.after > 0.15


def test_a_score_is_not_moved_by_which_questions_were_answered():
    table = np.tile(np.repeat([1.0, 0.0], 10), (40, 1))
    table[30:, :8] = np.nan
    assert not score_change(table)
    table[30:, 8:10] = 0
    assert score_change(table).index == 30


def test_partial_scores_and_a_recovery():
    table = np.random.default_rng(0).uniform(0.4, 0.8, (40, 20))
    assert not score_change(table)
    table[20:26] -= 0.3
    assert score_change(table[:26]).index == 20 and not score_change(table)
