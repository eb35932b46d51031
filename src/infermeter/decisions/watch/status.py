"""The state of a watch, worked out from its history."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import fmean, median
from typing import TypeVar

import numpy as np

from infermeter.analysis.statistics.percentiles import rank
from infermeter.decisions.watch.changes import FEWEST_BEFORE, USUAL_PROBES, lasting_change
from infermeter.decisions.watch.history import UNGRADED, UNSENT, Observation, ProbeAnswer
from infermeter.decisions.watch.plan import WatchPlan
from infermeter.decisions.watch.score_changes import score_change
from infermeter.decisions.watch.speed_changes import Drift, Stalls, speed_change
from infermeter.decisions.watch.summary import (
    FIGURES,
    PERCENTILES,
    Moved,
    Outage,
    Shortfall,
    ShortfallKind,
    Switch,
    Watch,
    Watched,
    WatchedQuality,
)
from infermeter.decisions.watch.trouble import trouble_since
from infermeter.decisions.watch.wording import findings, why
from infermeter.model.figures import ratio
from infermeter.model.finding import worst_first

Row = TypeVar("Row", Observation, ProbeAnswer)
# This share of the last probe or round is a shortfall, whatever came before.
_AT_ONCE = 0.25


@dataclass(frozen=True)
class EndpointHistory:
    """An endpoint's history. It reaches back before the window, to show what is usual."""

    observations: Sequence[Observation]
    # None without a graded task.
    answers: Sequence[ProbeAnswer] | None = None


def summarise(plan: WatchPlan, seen: Mapping[str, EndpointHistory], spent_usd: float, now: float) -> Watch:
    endpoints = [_endpoint(name, history, now - plan.window_s) for name, history in seen.items()]
    priced = any("input" in (spec.price or ()) or spec.price_table for spec in plan.endpoints.values())
    return Watch(
        simulated=False,
        name=plan.name,
        updated_unix_s=now,
        every_s=plan.every_s,
        window_s=plan.window_s,
        spent_today_usd=spent_usd if priced else None,
        max_daily_usd=plan.max_daily_usd,
        endpoints=endpoints,
        findings=worst_first([finding for endpoint in endpoints for finding in findings(endpoint)]),
    )


def rounds(rows: Iterable[Row], start: float = 0) -> list[list[Row]]:
    """Those of each probe, from `start` on."""
    return [list(of_round) for time, of_round in itertools.groupby(rows, lambda row: row.time) if time >= start]


def known(rows: Iterable[Row], figure: str) -> list[float]:
    return [value for row in rows if (value := getattr(row, figure)) is not None]


def _endpoint(name: str, seen: EndpointHistory, start: float) -> Watched:
    if not (probes := rounds(seen.observations, start)):
        return Watched(name=name, state="waiting", requests=0, changes=[])
    sent = [observation for probe in probes for observation in probe if observation.error not in UNSENT]
    latest = probes[-1]
    switches = _new_model(seen.observations, start), _new_price(seen.observations, start)
    endpoint = Watched(
        name=name,
        state="paused" if latest[0].error in UNSENT else "down" if _is_down(latest) else "up",
        last_probe_unix_s=latest[0].time,
        model=next((observation.model for observation in reversed(sent) if observation.model), None),
        requests=len(sent),
        availability=ratio(sum(not observation.error for observation in sent), len(sent)),
        usd_per_million_tokens=next(reversed(known(itertools.chain(*probes), "usd_per_million_tokens")), None),
        changes=[],
        switches=[switch for switch in switches if switch],
        outages=list(_outages(probes)),
        quality=None if seen.answers is None else _quality(seen.answers, start),
    )
    if endpoint.state != "up":
        endpoint.error, endpoint.message = latest[0].error, latest[0].message
    elif shortfalls := _shortfalls(endpoint, seen, start):
        endpoint.state, endpoint.shortfalls = "degraded", shortfalls
    for figure in FIGURES:
        _add_change(endpoint, figure, seen.observations, start)
    return endpoint.fill({figure: _spread(known(sent, figure)) for figure in FIGURES})


def _shortfalls(endpoint: Watched, seen: EndpointHistory, start: float) -> list[Shortfall]:
    sent = rounds((observation for observation in seen.observations if observation.error not in UNSENT), start)
    answered = rounds(observation for probe in sent for observation in probe if not observation.error)
    shortfalls = [
        _shortfall("requests_failed", sent, lambda observation: bool(observation.error)),
        _shortfall("replies_short", answered, lambda observation: observation.is_short),
        _shortfall("prompts_cut", answered, lambda observation: observation.is_cut),
    ]
    if endpoint.quality and not endpoint.quality.error:
        asked = rounds((answer for answer in seen.answers or () if answer.error not in UNSENT), start)
        shortfalls.append(
            _shortfall("questions_unanswered", asked, lambda answer: answer.error not in (None, UNGRADED))
        )
        shortfalls.append(_shortfall("answers_ungraded", asked, lambda answer: answer.error == UNGRADED))
    return [shortfall for shortfall in shortfalls if shortfall]


def _shortfall(kind: ShortfallKind, probes: list[list[Row]], is_bad: Callable[[Row], bool]) -> Shortfall | None:
    bad = np.array([sum(map(is_bad, probe)) for probe in probes], float)
    of = np.array([len(probe) for probe in probes], float)
    since = trouble_since(bad, of, usual=0.03, least=0.1, fewest=3, chance=1e-4)
    if since is None:
        if not probes or bad[-1] < _AT_ONCE * of[-1]:
            return None
        since = -1
    last = [observation for probe in probes[since:] for observation in probe if is_bad(observation)][-1]
    count, asked = int(bad[since:].sum()), int(of[since:].sum())
    return Shortfall(kind, probes[since][0].time, count, asked, why(last.error, last.message))


def _spread(values: Sequence[float]) -> dict[str, float]:
    ordered = sorted(values)
    return {f"p{n}": ordered[rank(len(ordered), Fraction(n, 100))] for n in PERCENTILES if ordered}


def _is_down(probe: list[Observation]) -> bool:
    return all(observation.error not in (None, *UNSENT) for observation in probe)


def _outages(probes: list[list[Observation]]) -> Iterator[Outage]:
    for is_down, run in itertools.groupby(probes, _is_down):
        if is_down:
            firsts = [probe[0] for probe in run]
            yield Outage(firsts[0].time, firsts[-1].time, len(firsts), str(firsts[0].error))


def _add_change(endpoint: Watched, figure: str, observations: Sequence[Observation], start: float) -> None:
    probes = rounds(observation for observation in observations if getattr(observation, figure) is not None)
    times = np.array([probe[0].time for probe in probes])
    values = np.array([median(known(probe, figure)) for probe in probes])
    higher_is_better = FIGURES[figure].higher_is_better
    if shift := speed_change(times, values, start, higher_is_better=higher_is_better):
        endpoint.changes.append(moved := Moved(figure, float(times[shift.index]), shift.before, shift.after))
        if isinstance(shift, Drift):
            moved.shape = "creep"
        elif isinstance(shift, Stalls):
            moved.shape, moved.share = "stalls", shift.share
        return
    shift = lasting_change(times, values, higher_is_better=higher_is_better, wary=False)
    if shift and times[shift.index] >= start:
        endpoint.possible_changes.append(Moved(figure, float(times[shift.index]), shift.before, shift.after))


def _new_model(observations: Sequence[Observation], start: float) -> Switch | None:
    """Replicas that go by several names in turn are no news."""
    named = rounds(observation for observation in observations if observation.model)
    names = [probe[0].model for probe in named]
    last_seen, switch = dict[str | None, int](), None
    for index, (first, *_) in enumerate(named):
        is_new = index - last_seen.get(first.model, -np.inf) > USUAL_PROBES
        if is_new and first.time >= start and not _is_of_first_pool(names, index):
            switch = Switch("model", first.time, str(named[index - 1][0].model), str(first.model))
        last_seen[first.model] = index
    return switch


def _is_of_first_pool(names: Sequence[str | None], index: int) -> bool:
    """A name among the first few is a replica's if an earlier one comes back. A single probe shows no habit."""
    if index >= FEWEST_BEFORE:
        return False
    later = names[index + 1 : index + FEWEST_BEFORE]
    return not index or (index == 1 and len(later) < 2) or not set(names[:index]).isdisjoint(later)


def _new_price(observations: Sequence[Observation], start: float) -> Switch | None:
    """Rows without every price have their blend."""
    priced = [row for row in observations if row.price or row.usd_per_million_tokens is not None]
    switch = None
    for pair in itertools.pairwise(priced):
        prices = [observation.price for observation in pair if observation.price]
        if len(prices) < 2:
            prices = [f"${usd:g} for a million tokens" for usd in known(pair, "usd_per_million_tokens")]
        if pair[1].time >= start and len(set(prices)) == 2:
            switch = Switch("price", pair[1].time, *prices)
    return switch


def _quality(answers: Sequence[ProbeAnswer], start: float) -> WatchedQuality:
    recent = rounds(answers, start)
    asked = [answer for round in recent for answer in round if answer.error not in UNSENT]
    scores, ungraded = known(asked, "score"), sum(answer.error == UNGRADED for answer in asked)
    quality = WatchedQuality(
        asked=len(asked),
        unanswered=len(asked) - len(scores) - ungraded,
        ungraded=ungraded,
        answered_share=ratio(len(scores) + ungraded, len(asked)),
        score=ratio(sum(scores), len(scores)),
        change=_score_change(answers, start),
    )
    if recent and (latest := known(recent[-1], "score")):
        quality.last_score = fmean(latest) if 2 * len(latest) >= len(recent[-1]) else None
    elif recent:
        quality.error, quality.message = recent[-1][0].error, recent[-1][0].message
    return quality


def _score_change(answers: Sequence[ProbeAnswer], start: float) -> Moved | None:
    scored = rounds(answer for answer in answers if answer.score is not None)
    rows = [{answer.question: answer.score for answer in round} for round in scored]
    questions = {question for row in rows for question in row}
    shift = score_change(np.array([[row.get(question, np.nan) for question in questions] for row in rows]))
    if not shift or (time := scored[shift.index][0].time) < start:
        return None
    return Moved("score", time, shift.before, shift.after)
