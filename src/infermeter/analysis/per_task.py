"""What a passed task took, in joules or dollars, with a 95% interval."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infermeter.analysis import amounts, queueing
from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Columns, Floats
from infermeter.analysis.statistics.errors import wilson
from infermeter.analysis.statistics.skew import FEWEST, on_log_scale, skewed_margins
from infermeter.model.figures import Estimate, ratio
from infermeter.model.metric import Family
from infermeter.model.summary.spending import Cost, Energy


@dataclass(frozen=True)
class Tasks:
    """Tries at the same problem are not independent, so they are taken together."""

    # For each request its problem, and for each problem how often it was tried and passed.
    problem: NDArray[np.intp]
    tried: Floats
    passed: Floats

    @classmethod
    def of(cls, columns: Columns, scores: pa.Table, alike: int = 1) -> Self | None:
        """A task is an episode, which passes if its last graded request does. Nothing if none was graded.

        Each run of `alike` neighbouring samples is one problem.
        """
        rows = pc.index_in(columns.table["request_id"], scores["request_id"].combine_chunks())
        grades = scores["passed"].cast(pa.float64()).take(rows).to_numpy()
        if np.isnan(grades).all():
            return None
        _, problem = np.unique(columns["sample"] // alike, return_inverse=True)
        order = np.lexsort((columns["turn"], ~np.isnan(grades), columns["episode"]))
        last = order[np.append(np.diff(columns["episode"][order]) != 0, True)]
        count = problem.max() + 1
        tried, passed = (np.bincount(problem[last], w, count) for w in (np.ones(len(last)), grades[last] == 1))
        return cls(problem, tried.astype(np.float64), passed.astype(np.float64))


def add_ratios(
    figures: Energy | Cost,
    amount: Literal["joules", "usd"],
    total: float,
    steady_per_s: float | None,
    shares: Floats,
    analysis: Analysis,
    tasks: Tasks | None,
) -> dict[str, float]:
    """Fills in the figures for each token and task, and gives those of the whole run.

    What goes by time is sustained at `steady_per_s`. `shares` has each request's part of the total.
    """
    family: Family = "energy" if amount == "joules" else "cost"
    passes = float(tasks.passed.sum()) if tasks else None
    sums = amounts.of_whole_run(analysis.columns)
    whole = sustained = amounts.ratios(family, {**sums, amount: total, "passes": passes})
    weights, counted = [shares], 1.0
    if (window := analysis.steady) and steady_per_s is not None:
        steady = amounts.of_steady_part(analysis.columns)
        counted = ratio(steady["ok"], sums["ok"]) or 0
        passes = passes and passes * counted
        weights = [as_if_steady(shares, analysis.columns, window.from_s, window.to_s)]
        if not window.offered_s:  # The server set the pace, so requests may have queued.
            weights.append(_work(analysis.columns))
        sustained = amounts.ratios(family, {**steady, amount: steady_per_s * window.seconds, "passes": passes})
    figures.fill(sustained)
    if tasks and (value := sustained.get(name := f"{amount}_per_passed_task")) is not None:
        each = [interval(value, used, tasks, counted) for used in weights if used is weights[0] or used.any()]
        widest = max(each, key=lambda found: found.high - found.low if found else math.inf)
        figures.fill({f"{name}_interval": widest})
    return whole


def _work(columns: Columns) -> Floats:
    """What sets one request's time apart from another's. A queue evens out their shares, but not this."""
    is_streamed = len(columns.of_ok("ttft_ms"))
    return np.nan_to_num(queueing.service_s(columns) if is_streamed else columns["output_tokens"])


def as_if_steady(shares: Floats, columns: Columns, from_s: float, to_s: float) -> Floats:
    """In the ramp-up and the drain, few requests share what goes by time. Each gets what it would have in between."""
    sent, ended = columns["sent_ns"] / 1e9, columns["ended_ns"] / 1e9
    seconds, within = np.nan_to_num(ended - sent), (sent >= from_s) & (ended <= to_s)
    if not (seconds[within].sum() > 0 and shares[within].sum() > 0):
        return shares
    return np.where(within, shares, seconds * shares[within].sum() / seconds[within].sum())


def interval(value: float, shares: Floats, tasks: Tasks, counted: float = 1) -> Estimate | None:
    """Nothing if the tasks are too few to tell. The mean use rests on the share `counted` of them."""
    used = np.bincount(tasks.problem, shares, len(tasks.tried)).astype(np.float64)
    if not value:
        return Estimate(0, 0, 0)
    if len(used) < FEWEST or not used.sum():
        return None
    down, up = _log_margins(used, tasks, counted)
    return on_log_scale(value, down, up)


def _log_margins(used: Floats, tasks: Tasks, counted: float) -> tuple[float, float]:
    """The ratio is the mean use of a task over the pass rate.

    Their margins are joined by the method of variance estimates recovery, on a log scale. The pass rate's is
    Wilson's, which stays honest when all tasks pass, or few.
    """
    problems, tries = len(used), float(tasks.tried.sum())
    rate = float(tasks.passed.sum()) / tries
    of_use, of_rate = (amounts / amounts.sum() - tasks.tried / tries for amounts in (used, tasks.passed))
    use_variance, rate_variance = float(of_use @ of_use), float(of_rate @ of_rate)
    varied = min(use_variance, rate_variance) > 1e-18
    correlation = float(of_use @ of_rate) / math.sqrt(use_variance * rate_variance) if varied else 0
    worth = float(np.clip((1 - rate) / rate / rate_variance, problems, tries)) if rate_variance > 1e-18 else problems
    low, high = wilson(rate, worth)
    use_down, use_up = (m / math.sqrt(min(1, counted)) for m in skewed_margins(of_use, used / tasks.tried.clip(1)))

    def joined(use: float, margin: float) -> float:
        if math.isinf(use):
            return use
        return math.sqrt(max(0, use**2 + margin**2 - 2 * correlation * use * margin))

    return joined(use_down, math.log(high / rate)), joined(use_up, math.log(rate / low))
