"""The `agent` part of a summary. What was not measured is left out."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from infermeter.analysis.statistics.percentiles import describe
from infermeter.analysis.statistics.scores import estimate
from infermeter.model import metrics
from infermeter.model.figures import Statistic, cached_share
from infermeter.model.metric import OneRequest
from infermeter.model.summary.tasks import Agent, Calls, Rounds, Started
from infermeter.tasks.agents.episodes import PARTS, Episode
from infermeter.tasks.agents.journal import Called


def summarise(episodes: Sequence[Episode], protocol: str, *, runs_tools: bool, alike: int = 1) -> Agent:
    """The intervals take each run of `alike` neighbouring samples for one observation."""
    passed = [episode for episode in episodes if episode.passed]
    return Agent(
        protocol=protocol,
        episodes=len(episodes),
        endings=dict(Counter(episode.end.ending for episode in episodes).most_common()),
        time_to_completion_ms=statistic(episode.duration_ms for episode in passed),
        time_to_completion_split_ms=_split(passed),
        episode_ms=statistic(episode.duration_ms for episode in episodes),
        episode_split_ms=_split(episodes),
        first_useful_action_ms=statistic(episode.first_useful_ms for episode in episodes),
        useful_episodes=sum(episode.first_useful_ms is not None for episode in episodes),
        model_calls=statistic(len(episode.requests) for episode in episodes),
        input_tokens=_tokens(episodes, "input_tokens"),
        output_tokens=_tokens(episodes, "output_tokens"),
        tool_calls=statistic(len(episode.calls) for episode in episodes),
        calls_over_fewest=_over_fewest(passed),
        calls=_calls([call for episode in episodes for call in episode.calls], ran=runs_tools),
        tools=_by_tool(episodes) if runs_tools else None,
        repeats=_repeats(episodes),
        cold=_start([episode for episode in episodes if episode.cold], alike),
        warm=_start([episode for episode in episodes if not episode.cold], alike),
    )


def statistic(values: Iterable[float | None]) -> Statistic | None:
    return describe(np.array([value for value in values if value is not None], float))


def _split(episodes: Sequence[Episode]) -> dict[str, float]:
    """Means, so that they add up."""
    return {part: statistics.fmean(each.spent_ms(part) for each in episodes) for part in PARTS if episodes}


def _tokens(episodes: Sequence[Episode], name: str) -> Statistic | None:
    totals = [episode.total(name) for episode in episodes if episode.requests[0].status == "ok"]
    return None if None in totals else statistic(totals)


def _over_fewest(passed: Sequence[Episode]) -> float | None:
    """Only for those that passed, since giving up takes few calls."""
    known = [episode for episode in passed if episode.end.fewest_calls is not None]
    fewest = sum(episode.end.fewest_calls or 0 for episode in known)
    return sum(len(episode.calls) for episode in known) / fewest if fewest else None


def _calls(calls: Sequence[Called], *, ran: bool) -> Calls:
    outcomes = Counter(call.outcome for call in calls)
    if not ran:
        return Calls(len(calls), outcomes["invalid"])
    return Calls(
        len(calls),
        outcomes["invalid"],
        redundant=sum(call.redundant for call in calls),
        refused=outcomes["refused"],
        injected_failures=outcomes["injected"],
        cache_hits=outcomes["cached"],
        bytes_sent=sum(call.bytes_sent for call in calls),
        bytes_returned=sum(call.bytes_returned for call in calls),
        latency_ms=statistic(call.took_ns / 1e6 for call in calls if call.outcome not in ("invalid", "cached")),
    )


def _by_tool(episodes: Sequence[Episode]) -> dict[str, Calls]:
    """Without the names that the model made up."""
    named: dict[str, list[Called]] = defaultdict(list)
    for call in (call for episode in episodes for call in episode.calls):
        named[call.name].append(call)
    real = (name for name, calls in named.items() if any(call.outcome != "invalid" for call in calls))
    return {name: _calls(named[name], ran=True) for name in sorted(real)}


def _repeats(episodes: Sequence[Episode]) -> Rounds | None:
    """The success rate of each round in which every task was tried."""
    tries: dict[int, list[bool]] = defaultdict(list)
    for episode in episodes:
        if episode.passed is not None:
            tries[episode.requests[0].sample].append(episode.passed)
    rates = [statistics.fmean(round_) for round_ in zip(*tries.values(), strict=False)]
    if len(rates) < 2:
        return None
    mixed = sum(len(set(passes)) > 1 for passes in tries.values())
    return Rounds(rates, statistics.stdev(rates), mixed)


def _start(episodes: Sequence[Episode], alike: int) -> Started | None:
    if not episodes:
        return None
    graded = [episode for episode in episodes if episode.passed is not None]
    passes, samples = [float(bool(e.passed)) for e in graded], [e.requests[0].sample // alike for e in graded]
    firsts = [episode.requests[0] for episode in episodes if episode.requests[0].status == "ok"]
    return Started(
        episodes=len(episodes),
        success_rate=estimate(passes, samples) if graded else None,
        time_to_completion_ms=statistic(episode.duration_ms for episode in episodes if episode.passed),
        episode_ms=statistic(episode.duration_ms for episode in episodes),
        first_ttft_ms=statistic(
            OneRequest(first).value(metrics.TTFT.formula) for first in firsts if first.first_token_ns
        ),
        first_cached_share=cached_share((first.cached_tokens, first.input_tokens) for first in firsts),
    )
