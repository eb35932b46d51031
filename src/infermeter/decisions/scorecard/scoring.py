"""Applies a card to runs: targets and quality shortlist, and then the weights choose."""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np

from infermeter.analysis.columns import Floats
from infermeter.analysis.statistics.ranking import LEVEL, LIKELY
from infermeter.decisions import cautions, pooling
from infermeter.decisions.estimates import floor_of
from infermeter.decisions.figures import FIGURES, Figure
from infermeter.decisions.pairs import Pair
from infermeter.decisions.runs import Measured
from infermeter.decisions.scorecard import break_even
from infermeter.decisions.scorecard.card import Card
from infermeter.decisions.scorecard.findings import about_choice
from infermeter.decisions.scorecard.shortlist import Contest, contests, drop_worse_quality, is_weighed, judged
from infermeter.decisions.scorecard.summary import Candidate, Scorecard, Weighed
from infermeter.decisions.scorecard.weighing import Weighing, merits
from infermeter.model.finding import Finding, worst_first
from infermeter.render.text import listed


def score(card: Card, measured: Sequence[Measured], others: Sequence[Finding] = ()) -> Scorecard:
    entries, of_pooling = pooling.entries(measured)
    tasks = contests(card, entries)
    used = [entry for task in tasks for entry in task.entries.values()]
    systems = {name: judged(name, tasks, card) for name in dict.fromkeys(entry.name for entry in used)}
    drop_worse_quality(systems, tasks)
    shortlist = [name for name, system in systems.items() if not system.reasons]
    summary = Scorecard(
        simulated=any(entry.simulated for entry in used),
        card=card.name,
        weights=dict(card.weights),
        tasks=[Weighed(task.name, task.weight, dict(task.targets)) for task in tasks],
        systems=list(systems.values()),
        break_even=[
            volume for t in tasks for volume in break_even.volumes(t.name, list(t.entries.values()), card.api_price)
        ],
        findings=[],
    )
    for name in shortlist:
        systems[name].result = "shortlisted"
    if shortlist:
        summary.reason = _choose(card, tasks, shortlist, systems, summary)
    elif doubted := [name for name in systems if not judged(name, tasks, card, with_doubts=False).reasons]:
        summary.reason = f"{doubted[0]} is out only on a doubt ({systems[doubted[0]].reasons[0]}). Repeat that run."
    if (leader := summary.leader) and (doubt := _unproven_target(systems[leader])):
        summary.reason = f"{leader} leads, but {doubt}. Run more tasks."
    elif leader and all(system.result != "tied" for system in systems.values()):
        if rival := _rival_in_doubt(card, tasks, systems, summary):
            why = f"may be as good, and is out only on a doubt ({rival.reasons[0]})"
            summary.reason = f"{leader} leads, but {rival.name} {why}. Repeat that run, or leave it out."
        else:
            summary.winner, summary.leader, systems[leader].result = leader, None, "winner"
    summary.systems.sort(
        key=lambda candidate: (1 if candidate.score is None else -candidate.score, len(candidate.reasons))
    )
    findings = [*others, *about_choice(card, tasks, systems), *of_pooling, *cautions.of_runs(used)]
    if unused := [folder for entry in entries if entry not in used for folder in entry.folders]:
        message = f"These runs are of no task on the card: {', '.join(unused)}."
        findings.append(Finding("runs_unused", "info", message, "Add their tasks to the card to count them."))
    summary.findings = worst_first(findings)
    return summary


def _rival_in_doubt(
    card: Card, tasks: Sequence[Contest], systems: Mapping[str, Candidate], summary: Scorecard
) -> Candidate | None:
    """One that the leader would not be shown to beat, if doubts kept nobody off the shortlist."""
    if not any(system.reasons for system in systems.values()):
        return None
    supposed = {name: judged(name, tasks, card, with_doubts=False) for name in systems}
    drop_worse_quality(supposed, tasks)
    shortlist = [name for name, system in supposed.items() if not system.reasons]
    if not (back := [name for name in shortlist if systems[name].reasons]):
        return None
    _choose(card, tasks, shortlist, supposed, outcome := copy(summary))
    return next((systems[name] for name in back if name == outcome.leader or supposed[name].result == "tied"), None)


def _choose(
    card: Card, tasks: Sequence[Contest], shortlist: Sequence[str], systems: Mapping[str, Candidate], summary: Scorecard
) -> str:
    """Names the leader and those that tie with it, and gives the reason."""
    if len(shortlist) == 1:
        summary.leader = shortlist[0]
        return "It is the only system on the shortlist."
    figures = [FIGURES[name] for name in card.weights]
    values = [[[task.weighable(name, figure) for name in shortlist] for figure in figures] for task in tasks]
    known = np.array([[is_weighed(card, task, figure, shortlist) for figure in figures] for task in tasks])
    if not known.any():
        return "The card weighs no figure that the systems on the shortlist have."
    shares = [
        [merits(on_task, f.higher_is_better) for on_task, f in zip(of_task, figures, strict=True)] for of_task in values
    ]
    weights = np.outer([task.weight for task in tasks], list(card.weights.values())) * known
    weighing = Weighing(np.array(shares).transpose(2, 0, 1), weights)
    scores = weighing.scores()
    for name, points, share in zip(shortlist, scores.tolist(), weighing.win_shares().tolist(), strict=True):
        systems[name].score, systems[name].win_share = points, share
    first, second = np.argsort(-scores, kind="stable")[:2]
    summary.leader, summary.runner_up = shortlist[first], shortlist[second]
    leads = {
        rival: _proven_lead(tasks, figures, weights * (weighing.merits[first] - merit), shortlist[first], rival)
        for rival, merit in zip(shortlist, weighing.merits, strict=True)
        if rival != shortlist[first]
    }
    if close := {rival: doubt for rival, (proven, doubt) in leads.items() if not proven.sum() > 0}:
        for name in (shortlist[first], *close):
            systems[name].result = "tied"
        why = next(
            (f", since {doubt}" for doubt in close.values() if doubt), " beyond chance. Repeat the runs, or take any"
        )
        return f"{listed([shortlist[first], *close])} lead, and none is shown to be ahead{why}."
    lead = leads[shortlist[second]][0]
    task, index = map(int, np.unravel_index(lead.argmax(), lead.shape))
    ours, theirs = (values[task][index][system] for system in (first, second))
    figure, against = figures[index], f"{shortlist[second]}, the runner-up"
    rival = f"no figure for {against}" if theirs is None else f"{figure.show(theirs)} for {against}"
    reason = f"It leads most in {figure.in_words} on {tasks[task].name}: {figure.show(ours or 0)} against {rival}."
    if dropped := [
        f.in_words
        for index, f in enumerate(figures)
        if not known[:, index].any() and any(any(value[index]) for value in values)
    ]:
        reason += f" Not all have {listed(dropped)}, so that is weighed for nobody."
    tipping = weighing.tipping_points(shortlist, [task.name for task in tasks], list(card.weights))
    summary.tipping = list(tipping)
    return reason


def _proven_lead(
    tasks: Sequence[Contest], figures: Sequence[Figure], lead: Floats, leader: str, rival: str
) -> tuple[Floats, str | None]:
    """The leader's points over the rival, by task and figure, without those that chance or a doubt could explain."""
    proven, doubt, tests = lead.copy(), None, max(1, int(np.count_nonzero(lead)))
    for row, task in enumerate(tasks):
        pair = Pair(task.entries[rival], task.entries[leader])
        for column, figure in enumerate(figures):
            if lost := next((name for name in (leader, rival) if task.went_unmeasured(name, figure)), None):
                proven[row, column] = min(0, lead[row, column])
                doubt = doubt or (f"the run of {lost} gave no {figure.in_words}" if lead[row, column] else None)
            if not lead[row, column] or task.weighable(rival, figure) is None or task.weighable(leader, figure) is None:
                continue
            if lead[row, column] > 0 and (unlike := task.unlike(leader, rival, figure)):
                proven[row, column], doubt = 0, doubt or unlike
                continue
            gap = pair.difference(figure)
            if gap and not (gap.error or gap.doubt) and (floor := floor_of(figure)):
                # A far percentile of few requests goes by their mean.
                of_mean = pair.difference(floor)
                gap = of_mean if of_mean and of_mean.is_gain == gap.is_gain else gap
            doubt = doubt or (gap.doubt if gap else None)
            stands = gap and gap.chance() * tests < LEVEL and gap.is_gain == (lead[row, column] > 0)
            # A rival that may well be ahead in something keeps those points.
            keeps = gap and lead[row, column] < 0 and (gap.doubt or gap.chance() < LIKELY)
            proven[row, column] *= bool(stands or keeps)
    return proven, doubt


def _unproven_target(system: Candidate) -> str | None:
    open_ones = [
        f"{FIGURES[name].in_words} on {task}"
        for task, on_task in system.tasks.items()
        for name, result in on_task.targets.items()
        if result == "unproven"
    ]
    return f"it is not shown to meet the target for {listed(open_ones)}" if open_ones else None
