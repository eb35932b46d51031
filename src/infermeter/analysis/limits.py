"""Checks a run against its limits on percentiles."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from infermeter.analysis import stages, steady, timeline
from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Columns, Floats, Mask, known
from infermeter.analysis.queueing import Slots
from infermeter.analysis.statistics.errors import Ints
from infermeter.analysis.statistics.percentiles import burst_length, rank, requests_needed, shows_a_miss
from infermeter.analysis.task_times import TaskTimes
from infermeter.model import metrics
from infermeter.model.records import RECORD_LOST
from infermeter.model.verdict import Check, decide
from infermeter.spec.slo import Limit, PercentileLimit

# A reply that was cut off is over a TPOT limit only if it was this many tokens behind, since chunks come unevenly.
_TOKENS_TO_CATCH_UP = 8
_ROOMY = 2
# In replies end to end: the length of a run that needs no model of its queue, and of one that has a fair chance.
_SPEAKS_FOR_ITSELF, _LONG_ENOUGH = 1000, 60
# Of the share of slow requests that the limit allows.
_MOST_PREDICTED = 0.8
_FEWEST_LOADED = 10
_OF_LIMIT = 0.25
_TO_BE_SURE, _MOST_LONGER = 2, 10
# In standard deviations.
_BEYOND_CHANCE = 2.5
# A long tail holds one user for much of a run too. It seldom holds most of them at once.
_MOST_USERS, _HELD_TOGETHER, _HELD_ALONE, _HELD_ALWAYS, _STUCK = 0.75, 0.2, 0.6, 0.7, 0.1


def judged_values(columns: Columns, limit: PercentileLimit) -> Floats:
    """Each request's or task's value from due: infinite if it misses every limit, NaN if it says nothing."""
    if not isinstance(limit, Limit):
        empty = columns.ok & (columns["chunks"] == 0) & (columns["turn"] == 0)
        times = TaskTimes.of(columns, columns.failed | columns.stuck | empty)
        values = np.where(
            columns.hung_up & ~times.ended, np.where(limit.is_missed_by(times.ms), times.ms, np.nan), times.judged
        )
        return _without_survivors(columns, values)
    values = columns.evaluate(limit.metric.judged, from_due=True)
    # Leaving out a request that we cut off after it had missed the limit would flatter the server.
    values[columns.cancelled & np.isnan(values) & _overdue(columns, limit)] = np.inf
    values[columns.stuck & np.isnan(values)] = -np.inf if limit.metric.higher_is_better else np.inf
    values[columns.where("error", RECORD_LOST)] = np.nan
    return _without_survivors(columns, values)


def _without_survivors(columns: Columns, values: Floats) -> Floats:
    """If any user hung up before a limit was known to be met or missed, only the patient ones are a fair sample."""
    if np.isnan(values[columns.hung_up]).any():
        values[columns.impatient] = np.nan
    return values


def in_multiples(values: Floats, limit: PercentileLimit) -> Floats:
    """Above 1 is worse than the limit."""
    with np.errstate(divide="ignore"):
        return limit.value / values.clip(0) if limit.metric.higher_is_better else values / limit.value


def _overdue(columns: Columns, limit: Limit) -> Mask:
    if limit.metric.is_wait:  # Of a request that was open at a kill, it is only known that it had not ended.
        until = np.nan_to_num(
            columns["ended_ns"], nan=np.nan if limit.metric.needs_stream else columns.duration_s * 1e9
        )
        return (until - columns["due_ns"]) / 1e6 > limit.value
    if limit.metric is not metrics.TPOT:
        return np.zeros(len(columns), bool)
    by_chunks = columns.where("token_source", "chunks")
    so_far = columns["output_tokens"] * np.where(by_chunks, max(1, columns.tokens_per_chunk or 1), 1)
    steps = np.fmin(so_far + _TOKENS_TO_CATCH_UP, (columns["requested_output_tokens"] - 1).clip(1))
    behind: Mask = (columns["ended_ns"] - columns["first_token_ns"]) / 1e6 > steps * limit.value
    return behind


def count_good(columns: Columns, slo: Sequence[Limit]) -> tuple[int, int]:
    """The ok requests that met every limit, and all that are known to have met or missed them.

    One too short to have a TPOT does not miss that limit.
    """
    missed, met = columns.failed.copy(), columns.ok.copy()
    for limit in slo:
        missed |= limit.is_missed_by(values := judged_values(columns, limit))
        met &= ~np.isnan(values) | (np.fmax(columns["output_tokens"] - columns.hidden_tokens, columns["chunks"]) < 3)
    return int((met & ~missed).sum()), int((met | missed).sum())


def check_limit(analysis: Analysis, limit: PercentileLimit) -> Check:
    columns, manifest = analysis.columns, analysis.manifest
    if limit.metric is metrics.CHUNK_GAP:
        # What holds up one stream holds up all. A search weighs chance over all its probes.
        at_once = None if manifest.workload.probe else timeline.concurrency(columns)
        return _check(*analysis.gaps_ms, limit, max(1, at_once.mean if at_once else 1))
    values = judged_values(columns, limit)
    in_order = known(values[np.argsort(columns["due_ns"], kind="stable")])
    check = check_values(in_order, limit, 1 if manifest.workload.probe else _burst(in_order, limit))
    if check.result != "fail" and _rests_on_unsent_tokens(columns, values, limit):
        check.result, check.requests_needed = "unproven", None
        check.doubt = "only if all the tokens that were counted were sent (have the server report reasoning_tokens)"
        return check
    if manifest.workload.probe:
        return check
    if check.result == "fail" and not analysis.spec.offline and missed_by_the_client(columns, limit):
        check.result, check.doubt = "unproven", "it was over only by the client's own delays (give it an idle core)"
        return check
    if check.result != "fail" and analysis.stages:
        return _in_each_stage(check, analysis, values, limit)
    if check.result != "fail" and analysis.spec.rate:
        return _allowing_for_queues(check, columns, values, limit)
    if analysis.spec.rate and (needed := _to_tell_from_a_burst(analysis, values, limit)):
        check.result, check.requests_needed = "unproven", needed
        check.doubt = "it was over only in a burst that filled the server, which may be rare at this load"
        return check
    users = analysis.spec.concurrency or 1
    if (
        check.result != "fail"
        and steady.is_sustained(manifest)
        and (why := _held_up(columns, values, limit, users, columns.duration_s))
    ):
        check.result, check.doubt, check.requests_needed = "unproven", why, None
    if check.result == "pass" and (analysis.spec.concurrency or 1) > 1 and steady.is_sustained(manifest):
        _leave_out_the_ramps(check, analysis, values, limit)
    return check


def missed_by_the_client(columns: Columns, limit: PercentileLimit) -> bool:
    """Of a limit that was missed. Near the server's own limit any delay would tip it, so only a large one is blamed."""
    if isinstance(limit, Limit) and not limit.metric.is_wait:
        return False
    lag_ms = np.nan_to_num(columns.client_lag_ms)
    without = known(judged_values(columns, limit) - lag_ms * (lag_ms > _OF_LIMIT * limit.value))
    return check_values(without, limit).result != "fail"


def _in_each_stage(check: Check, analysis: Analysis, values: Floats, limit: PercentileLimit) -> Check:
    """Long calm stages must not hide one that missed the limit by more than chance."""
    columns, allowed = analysis.columns, float(1 - limit.percentile)
    for reached in analysis.stages:
        in_stage = check_values(known(values[reached.due]), limit)
        expected = allowed * (in_stage.requests or 0)
        if (in_stage.over_limit or 0) > expected + max(1, _BEYOND_CHANCE * math.sqrt(expected * (1 - allowed))):
            in_stage.stage = reached.number
            return in_stage
    for reached in (reached for reached in analysis.stages if reached.stage.peak and not reached.stage.is_rate):
        if why := _held_up(columns.only(reached.due), values[reached.due], limit, reached.stage.mean, reached.seconds):
            check.result, check.doubt, check.requests_needed = "unproven", f"in stage {reached.number}, {why}", None
    # A run that ends on a level rate, its highest, claims what --rate does.
    last = stages.last_loaded(analysis.stages)
    if last and last.stage.is_rate and all(reached.stage.peak <= last.stage.mean for reached in analysis.stages):
        alone = _allowing_for_queues(Check(result="pass"), columns.only(last.due), values[last.due], limit)
        if alone.doubt:
            check.result, check.requests_needed = "unproven", None
            check.doubt = f"in stage {last.number}, {alone.doubt}"
    return check


def _rests_on_unsent_tokens(columns: Columns, values: Floats, limit: PercentileLimit) -> bool:
    """Whether a limit on the pace is missed if as much of each count as can be was reasoning before the first chunk."""
    if limit.metric not in (metrics.TPOT, metrics.PER_USER):
        return False
    slower = np.nan_to_num(columns.evaluate(metrics.tpot_at_worst), nan=1)
    at_worst = values / slower if limit.metric.higher_is_better else values * slower
    return check_values(known(at_worst), limit).result == "fail"


def _near_miss(values: Floats, limit: PercentileLimit) -> float:
    """Half way from the median to the limit, as a multiple of the limit."""
    return (1 + min(1, float(np.median(in_multiples(values, limit))))) / 2


def _burst(in_order: Floats, limit: PercentileLimit) -> float:
    """How many requests count as one. The near misses show that too, and there are more of them.

    If even those are few enough, the margin makes up for any bursts.
    """
    if not len(in_order):
        return 1.0
    multiples = in_multiples(in_order, limit)
    near = multiples > _near_miss(in_order, limit)
    if len(near) >= requests_needed(_ROOMY * int(near.sum()), limit.percentile):
        return 1.0
    return max(burst_length(near), burst_length(multiples > 1))


def _allowing_for_queues(check: Check, columns: Columns, values: Floats, limit: PercentileLimit) -> Check:
    """A short run may have met no burst, and a long one says more by its whole queue than by its few slow requests."""
    if not (isinstance(limit, Limit) and limit.metric.is_wait and len(known(values)) and (slots := Slots.of(columns))):
        return check
    seconds, most = values / 1e3, _MOST_PREDICTED * float(1 - limit.percentile)
    near_s = _near_miss(known(values), limit) * limit.value / 1e3
    if slots.share_over(seconds, limit.value / 1e3) <= most:
        explains = slots.share_over(seconds, near_s) >= np.mean(known(seconds) > near_s) / 2
        return check_values(known(values), limit) if explains else check
    if (furthest := _SPEAKS_FOR_ITSELF / slots.replies) > 1:
        lengths = np.geomspace(1, furthest, 12).tolist()
        # Where no length would do, a server that has shown no queue may only have more slots than were used.
        otherwise = furthest if np.any(seconds > near_s) else 1
        enough = (length for length in lengths if slots.share_over(seconds, limit.value / 1e3, length) <= most / 2)
        longer = next(enough, otherwise)
        longer = min(furthest, max(5, 2 * longer, _LONG_ENOUGH / slots.replies))
        check.requests_needed = max(requests_needed(0, limit.percentile), math.ceil(1.2 * longer * len(columns)))
        check.result, check.doubt = "unproven", "the run is too short to have met the queues that this load can build"
    return check


def _to_tell_from_a_burst(analysis: Analysis, values: Floats, limit: PercentileLimit) -> int | None:
    """The requests that would settle a miss which chance explains. Nothing if the miss stands."""
    columns = analysis.columns
    is_sound = isinstance(limit, Limit) and limit.metric.is_wait and analysis.trend.kind != "growing"
    if not (is_sound and not analysis.outages and (slots := Slots.of(columns))):
        return None
    unqueued = known(np.where(slots.found_full, values - 1e3 * slots.queued_s, values))
    slow = limit.is_missed_by(known(values[np.argsort(columns["due_ns"], kind="stable")]))
    burst = burst_length(slow)
    if (
        check_values(unqueued, limit).result == "fail"
        or slots.at_best().share_over(values / 1e3, limit.value / 1e3) > 1 - limit.percentile
        or shows_a_miss(round(len(slow) / burst), round(slow.sum() / burst), limit.percentile)
    ):
        return None
    return math.ceil(len(columns) * max(_TO_BE_SURE**2, 1.2 * _SPEAKS_FOR_ITSELF / slots.replies))


def _held_up(columns: Columns, values: Floats, limit: PercentileLimit, users: float, whole_s: float) -> str | None:
    """Users who wait send nothing, so a bad spell that holds them all counts for only a few requests."""
    slow = limit.is_missed_by(values) & ~np.isnan(columns["ended_ns"] - columns["sent_ns"])
    starts, ends = columns["sent_ns"][slow] / 1e9, columns["ended_ns"][slow] / 1e9
    instants = np.concatenate([starts, ends])
    order = np.argsort(instants, kind="stable")
    at_once = np.cumsum(np.repeat([1, -1], len(starts))[order])
    share = float(np.diff(instants[order]) @ (at_once[:-1] >= _MOST_USERS * users)) / whole_s
    if share > np.clip(3 * float(1 - limit.percentile), _HELD_ALONE if users == 1 else _HELD_TOGETHER, _HELD_ALWAYS):
        return f"the users were held in slow replies for {share:.0%} of the run, and few requests show it (try --rate)"
    if (share := float((ends - starts) @ columns.stuck[slow]) / (users * whole_s)) > _STUCK:
        return f"the users spent {share:.0%} of the run on requests that were never answered"
    return None


def _leave_out_the_ramps(check: Check, analysis: Analysis, values: Floats, limit: PercentileLimit) -> None:
    """While users are still starting, or have stopped, the others have an easier time."""
    columns, users, window = analysis.columns, analysis.spec.concurrency or 1, analysis.steady
    if len(np.unique(columns["episode"])) <= users:
        return  # They all came at once.
    sent = columns["sent_ns"] / 1e9
    loaded = (
        known(values[(sent >= window.from_s) & (columns["ended_ns"] / 1e9 <= window.to_s)]) if window else values[:0]
    )
    far_under = in_multiples(known(values), limit).max() < 1 / 4
    if not far_under and (len(loaded) < min(users, _FEWEST_LOADED) or check_values(loaded, limit).result == "fail"):
        check.result, check.requests_needed = "unproven", max(2 * len(columns), 5 * users)
        check.doubt = "only counting the requests from before all users had started, or after some had stopped"


def check_values(values: Floats, limit: PercentileLimit, burst: float = 1) -> Check:
    """`burst` requests count as one."""
    return _check(np.sort(values), np.ones(len(values), np.int64), limit, burst)


def _check(ascending: Floats, counts: Ints, limit: PercentileLimit, burst: float) -> Check:
    way = -1 if limit.metric.higher_is_better else 1
    count, over = int(counts.sum()), int(counts[limit.is_missed_by(ascending)].sum())
    index = np.searchsorted(np.cumsum(counts[::way]), rank(count, limit.percentile), side="right")
    observed = float(ascending[::way][index]) if count else np.nan
    missed = limit.is_missed_by(observed)
    least = math.ceil(burst * requests_needed(math.ceil(over / burst), limit.percentile))
    check = Check(
        slo=str(limit), metric=limit.metric.short_name, statistic=limit.statistic, requests=count, over_limit=over,
        result=decide(missed=missed, shown=count >= least),
    )  # fmt: skip
    if not missed:
        check.requests_needed = least if count >= least else _to_settle(count, over, limit.percentile, burst)
    shown = observed if np.isfinite(observed) else None
    if limit.metric.unit == "ms":
        check.limit_ms, check.observed_ms = limit.value, shown
    else:
        check.limit, check.observed = limit.value, shown
    return check


def _to_settle(count: int, over: int, percentile: Fraction, burst: float) -> int:
    """A longer run has more slow requests too, and shows longer bursts."""
    if not count or (not over and burst == 1):
        return requests_needed(0, percentile)
    share, needed = min(over / count, 0.9 * float(1 - percentile)), count / burst
    while needed < (least := requests_needed(math.ceil(share * needed), percentile)):
        needed = max(least, 1.1 * needed)
    if burst <= 2:
        return math.ceil(_TO_BE_SURE * needed * burst)
    # A share that comes of a few bursts is too rough to plan far ahead by.
    least = math.ceil(burst * requests_needed(math.ceil(over / burst), percentile))
    return math.ceil(min(2 * _TO_BE_SURE * needed * burst, max(_MOST_LONGER * count, 2 * _TO_BE_SURE * least)))
