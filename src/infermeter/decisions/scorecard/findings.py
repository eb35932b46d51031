"""Doubts about a scorecard's choice."""

from collections.abc import Iterator, Mapping, Sequence

from infermeter.decisions import cautions, setups
from infermeter.decisions.figures import FIGURES
from infermeter.decisions.scorecard.card import Card
from infermeter.decisions.scorecard.shortlist import Contest, is_weighed
from infermeter.decisions.scorecard.summary import Candidate
from infermeter.model.finding import Finding


def about_choice(card: Card, tasks: Sequence[Contest], systems: Mapping[str, Candidate]) -> Iterator[Finding]:
    shortlist = [name for name, system in systems.items() if not system.reasons]
    for task in tasks:
        if len({setups.load(entry.runs[0]) for entry in task.entries.values()}) > 1:
            message = f"The systems ran {task.name} at different loads, which changes time, joules and cost."
            yield Finding("not_comparable", "warning", message, "Use the load that you expect for all of them.")
        yield from cautions.unevenly_asked(task.entries.values(), task.name)
        if any(FIGURES[weighed].token_power for weighed in card.weights):
            for name, entry in task.entries.items():
                yield from cautions.other_tokens(task.first, entry, task.token_size(name))
        if len({entry.simulated for entry in task.entries.values()}) > 1:
            message = f"Simulated and real systems are rivals on {task.name}."
            yield Finding("not_comparable", "warning", message, "Leave the simulated runs out.")
        if len({entry.boundary for entry in task.entries.values()} - {None}) > 1:
            message = f"The energy figures for {task.name} cover different things. Only whole systems' are weighed."
            yield Finding("energy_not_comparable", "warning", message, "Use the same kind of meter for all of them.")
        for figure in (FIGURES[name] for name in card.weights if len(shortlist) > 1):
            lacking = [name for name in shortlist if task.weighable(name, figure) is None]
            if lacking == shortlist:
                message = f"No shortlisted system has {figure.in_words} for {task.name}, so it is not weighed."
                yield Finding("figure_missing", "info", message, _HOW_TO_GET[figure.family])
            elif lacking and not is_weighed(card, task, figure, shortlist):
                message = f"{figure.label} on {task.name} is weighed for nobody, for lack of it: {', '.join(lacking)}."
                yield Finding("figure_missing", "info", message, "To demand it, give it a weight or a target.")
            elif lacking:
                message = f"No points for {figure.in_words} on {task.name}, for lack of it: {', '.join(lacking)}."
                yield Finding("figure_missing", "warning", message, _HOW_TO_GET[figure.family])


_HOW_TO_GET = {
    "quality": "Run a graded task.",
    "speed": "See the run's report.",
    "energy": "Give the runs a --meter.",
    "cost": "Give the runs a --price.",
}
