"""Which systems meet a card's targets and are good enough, and why the others are out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from infermeter.analysis import limits
from infermeter.analysis.columns import known
from infermeter.analysis.statistics.ranking import LEVEL
from infermeter.decisions import setups
from infermeter.decisions.estimates import estimate
from infermeter.decisions.figures import FIGURES, Figure, quality_of
from infermeter.decisions.pairs import Pair
from infermeter.decisions.runs import DROPPED, Entry
from infermeter.decisions.scorecard.card import Card, CardTask
from infermeter.decisions.scorecard.summary import Candidate, OnTask
from infermeter.decisions.work import Work
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.model.figures import Estimate, present
from infermeter.model.metric import Ratio
from infermeter.model.verdict import Result, decide, misses, under, worst
from infermeter.render.text import dollars, percent
from infermeter.spec import Spec
from infermeter.spec.slo import PercentileLimit, on_percentile

_TARGET_WORDS = {"pass": "met", "fail": "missed", "unproven": "unproven"}


@dataclass(frozen=True)
class Contest:
    """A task of the card, with the systems that ran it."""

    name: str
    weight: float
    targets: Mapping[str, float]
    # By the system's name.
    entries: Mapping[str, Entry]

    @property
    def first(self) -> Entry:
        return next(iter(self.entries.values()))

    @property
    def quality(self) -> Figure | None:
        return quality_of(self.first.summary) if self.entries else None

    def weighable(self, system: str, figure: Figure) -> float | None:
        """In the first system's tokens. The figure of a meter that covers less than a rival's counts as missing."""
        entry = self.entries[system]
        is_partial = (
            len({rival.boundary for rival in self.entries.values()} - {None}) > 1 and entry.boundary != "system"
        )
        if not (value := entry.value(figure)) or (figure.family == "energy" and is_partial):
            return None
        return value.value * self.token_size(system) ** figure.token_power

    def went_unmeasured(self, system: str, figure: Figure) -> bool:
        """Whether it lacks a figure that it could have had, as when it has a price and sends no usage."""
        entry = self.entries[system]
        if figure.family == "cost":
            return bool(entry.prices or entry.manifest.tariff) and not entry.value(FIGURES["usd_per_task"])
        is_metered = figure.family == "energy" and "meter" in entry.manifest.spec
        return is_metered and not entry.value(FIGURES["joules_per_task"])

    def unlike(self, leader: str, rival: str, figure: Figure) -> str | None:
        """What else could explain a lead. A lighter load flatters times, and a heavier one rates, joules and cost."""
        a, b = self.entries[leader], self.entries[rival]
        if a.simulated != b.simulated:
            return "one of them is simulated"
        is_free_of_load = figure.is_graded or (figure.family == "cost" and a.cost_basis == b.cost_basis == "tokens")
        if is_free_of_load or setups.load(a.runs[0]) == setups.load(b.runs[0]):
            return None
        heavier, lighter = (b, a) if isinstance(figure.metric, Ratio) else (a, b)
        is_against_it = setups.is_heavier(heavier.runs[0], lighter.runs[0])
        return None if is_against_it else f"they ran {self.name} at different loads"

    def token_size(self, system: str) -> float:
        return Work.of(self.first.rows, self.entries[system].rows).token_size


def is_weighed(card: Card, task: Contest, figure: Figure, shortlist: Sequence[str]) -> bool:
    """A figure that one of them cannot have is weighed for nobody, unless the card demands it."""
    lacking = [name for name in shortlist if task.weighable(name, figure) is None]
    is_owed = card.demands_its_figures or all(task.went_unmeasured(name, figure) for name in lacking)
    return is_owed and len(lacking) < len(shortlist)


def contests(card: Card, entries: Sequence[Entry]) -> list[Contest]:
    labels = {entry: entry.runs[0].task or setups.task_name(entry.runs[0]) for entry in entries}
    tasks = []
    for name, task in (card.tasks or dict.fromkeys(labels.values(), CardTask())).items():
        of_task = [entry for entry in entries if labels[entry] == name]
        of_task += [
            e for e in entries if labels[e] not in card.tasks and setups.task_name(e.runs[0]) == name != labels[e]
        ]
        _check_alike(name, of_task)
        tasks.append(Contest(name, task.weight, {**card.targets, **task.targets}, {e.name: e for e in of_task}))
    if not any(task.entries for task in tasks):
        wanted, run = ", ".join(card.tasks), ", ".join(dict.fromkeys(labels.values()))
        raise InfermeterError(
            f"The card is for {wanted}, and the runs are of {run}. To apply it to those, give --task NAME."
        )
    return tasks


def _check_alike(task: str, entries: Sequence[Entry]) -> None:
    for index, entry in enumerate(entries):
        if names := setups.differing(setups.workload(entries[0].runs[0]), setups.workload(entry.runs[0])):
            raise InfermeterError(
                f"{entries[0].folders[0]} and {entry.folders[0]} are both runs of {task}, but differ in "
                f"{', '.join(names)}. A card needs the same workload for every system."
            )
        if twin := next((other for other in entries[:index] if other.name == entry.name), None):
            raise InfermeterError(
                f"{twin.folders[0]} and {entry.folders[0]} are the same system on {task} at different loads. "
                "Leave one out, or name each, as in NAME=RUN."
            )


def judged(name: str, tasks: Sequence[Contest], card: Card, *, with_doubts: bool = True) -> Candidate:
    results, reasons = {}, []
    for task in tasks:
        if not (entry := task.entries.get(name)):
            reasons.append(f"{task.name}: not run")
            continue
        # A buyer sees the cost even if the card does not weigh it, or no task passed.
        costs = "usd_per_passed_task", "usd_per_task"
        names = dict.fromkeys([*([task.quality.name] if task.quality else []), *task.targets, *card.weights, *costs])
        figures = present({name: estimate(entry, FIGURES[name]) for name in names})
        targets = {
            written: _verdict(FIGURES[written], figures.get(written), limit, entry)
            for written, limit in task.targets.items()
        }
        if entry.boundary != "system" and any(rival.boundary == "system" for rival in task.entries.values()):
            # A part of the joules can miss a target that a rival is held to in full, but cannot meet it.
            energy = (
                target for target in targets if FIGURES[target].family == "energy" and targets[target] != "missed"
            )
            targets |= dict.fromkeys(energy, "not measured")
        results[task.name] = OnTask(
            folders=entry.folders,
            model=_model(entry),
            price=_price(entry),
            energy_boundary=entry.boundary,
            figures=figures,
            targets=targets,
        )
        faults = [*(_doubts(entry, targets) if with_doubts else ()), *_faults(task, entry, figures, targets)]
        if (lost := entry.unanswered) and not any(lost in why for why in faults):
            faults.insert(0, f"it {lost}")
        reasons += [f"{task.name}: {why}" for why in faults]
    return Candidate(name=name, reasons=reasons, tasks=results, result="out")


def _model(entry: Entry) -> str:
    asked, returned = entry.manifest.server.model, entry.runs[0].self_description.get("answering as")
    return asked + (f", answering as {returned}" if returned not in (None, asked) else "")


def _price(entry: Entry) -> str | None:
    if (tariff := entry.manifest.tariff) and tariff.tiers:
        rates = tariff.tiers[0]
        return f"{dollars(rates.input)} in and {dollars(rates.output)} out for a million tokens"
    prices = entry.prices
    units = {"hourly": "an hour", "kwh": "a kWh"}
    return " and ".join(f"{dollars(usd)} {units[name]}" for name, usd in prices.items() if name in units) or None


def _verdict(figure: Figure, measured: Estimate | None, limit: float, entry: Entry) -> str:
    """A target is unproven if the figure meets it, and its interval does not or a finding makes it unreliable."""
    if not measured:
        return "not measured"
    over = partial(misses, limit=limit, higher_is_better=figure.higher_is_better)
    far_end = measured.far_end(higher_is_better=figure.higher_is_better)
    result = decide(missed=over(entry.at_its_ends(figure, measured.value)[1]), shown=not over(far_end))
    if as_limit := _as_limit(figure, limit, entry):
        # A limit counts the unanswered requests too, and has its own test. Only repeats show how much runs vary.
        result = worst([_check_limit(entry, as_limit), *[result] * (len(entry.runs) > 1)])
    return _TARGET_WORDS[under(entry.doubt(figure), result)]


def _as_limit(figure: Figure, value: float, entry: Entry) -> PercentileLimit | None:
    """As `--slo` would have it. An agent's time to completion needs the grades, which no limit has."""
    if not (share := figure.percentile) or (figure.metric is metrics.TIME_TO_COMPLETION and entry.summary.agent):
        return None
    metric = metrics.TASK_TIME if figure.metric is metrics.TIME_TO_COMPLETION else figure.metric
    return on_percentile(metric, share, value)


def _check_limit(entry: Entry, limit: PercentileLimit) -> Result:
    """Repeats are pooled. A doubt, or a stage that missed the limit, counts if most of them have one."""
    checks = [limits.check_limit(run.analysis, limit) for run in entry.runs]
    if len(checks) == 1:
        return checks[0].result
    if 2 * sum(bool(check.stage) for check in checks) > len(checks):
        return worst(check.result for check in checks)
    if 2 * sum(bool(check.doubt) for check in checks) > len(checks):
        return "unproven"
    values = np.concatenate([limits.judged_values(run.analysis.columns, limit) for run in entry.runs])
    return limits.check_values(known(values), limit).result


def _doubts(entry: Entry, targets: Mapping[str, str]) -> Iterator[str]:
    """Why it is out although it was shown to miss nothing. Another run might bring it back."""
    if entry.incomplete:
        yield f"the run was {entry.incomplete}"
    if entry.has_ungraded:
        yield "some replies are not graded"
    if entry.has(DROPPED) and (dropped := entry.doubt(FIGURES["answered_share"])):
        yield dropped.why
    if entry.cut_off and not entry.incomplete:
        yield entry.cut_off
    for figure in (FIGURES[name] for name, verdict in targets.items() if verdict == "unproven"):
        if doubt := entry.doubt(figure):
            yield f"{figure.in_words} is unproven, since {doubt.why}"


def _faults(task: Contest, entry: Entry, figures: Mapping[str, Estimate], targets: Mapping[str, str]) -> Iterator[str]:
    if entry.is_overloaded:
        yield "it could not sustain the load"
    for kind in ("output_length", "input_length"):
        if entry.has(kind) and not all(rival.has(kind) for rival in task.entries.values()):
            yield next(finding.doubt.why for finding in entry.findings if finding.kind == kind and finding.doubt)
    if outage := next((c for run in entry.runs for c in run.summary.checks if c.rule == "outage"), None):
        yield outage.description[0].lower() + outage.description[1:]
    if "success_rate" in figures and not figures["success_rate"].value:
        yield "no task passed" + _by_failures(entry)
        return
    for name, verdict in targets.items():
        figure = FIGURES[name]
        if verdict == "not measured":
            yield f"no {'whole-system ' * (name in figures)}figure for {figure.in_words}"
        elif verdict == "missed":
            value, limit = figure.show(figures[name].value), figure.show(task.targets[name])
            beyond = f"{'under' if figure.higher_is_better else 'over'} {limit}"
            as_shown = misses(figures[name].value, task.targets[name], higher_is_better=figure.higher_is_better)
            how = " in one of its stages" if Spec.of(entry.manifest).stages else ", counting failures"
            yield (
                f"{figure.in_words} is "
                + (f"{value}, {beyond}" if as_shown else beyond + how)
                + (_by_failures(entry) if figure.is_graded else "")
            )
    if task.quality and task.quality.name not in targets and not figures.get(task.quality.name, Estimate(0)).value:
        yield "no answer was right" + _by_failures(entry)


def _by_failures(entry: Entry) -> str:
    """A task that got no answer is lost too, but says nothing of the model."""
    if not entry.unanswered:
        return ""
    rest = entry.value(FIGURES["answered_success_rate"])
    return f": it {entry.unanswered}" + (f", and passed {percent(rest.value)} of the other tasks" if rest else "")


def drop_worse_quality(systems: Mapping[str, Candidate], tasks: Sequence[Contest]) -> None:
    """Where the card does not say what is good enough, that is whatever cannot be told from the best."""
    for task in tasks:
        left = [task.entries[name] for name, system in systems.items() if not system.reasons]
        if not left or not (figure := task.quality) or {"success_rate", "score"} & task.targets.keys():
            continue
        best = max(left, key=lambda entry: systems[entry.name].tasks[task.name].figures[figure.name].value)
        for entry in left:
            if (gap := Pair(best, entry).difference(figure)) and gap.chance() * max(1, len(left) - 1) < LEVEL:
                why = f"{figure.in_words} is {figure.show(gap.b)}, surely under the {figure.show(gap.a)} of {best.name}"
                systems[entry.name].reasons.append(f"{task.name}: {why}{_by_failures(entry)}")
