"""Whether B is better or worse than A, figure by figure and in all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from infermeter.analysis.statistics.ranking import LIKELY, holm
from infermeter.decisions import cautions, pooling, runs, setups
from infermeter.decisions.compare import capacities, gate, likeness
from infermeter.decisions.compare.gate import ANSWERED, RegressionLimits
from infermeter.decisions.compare.summary import Change, Compared, Comparison
from infermeter.decisions.figures import FIGURES, Figure
from infermeter.decisions.pairs import Difference, Pair
from infermeter.decisions.runs import DROPPED, Entry, Measured
from infermeter.errors import InfermeterError
from infermeter.model.figures import Estimate
from infermeter.model.finding import Finding, counted
from infermeter.model.summary import MOST_FAILED_SHARE
from infermeter.spec import Role, Spec, with_role

# Figures that are surely closer than this have no difference.
SAME_WITHIN = 0.05
# Rounds may have been ended for what they showed, which gives chance more than one try.
_SURER_IN_ROUNDS = 5


def of_folders(a: str, b: str, limits: RegressionLimits) -> Comparison:
    """Both are runs, or both are capacity searches."""
    one, other = map(capacities.read_search, (a, b))
    if one and other:
        return capacities.compare(one, other, limits)
    if search := one or other:
        raise InfermeterError(f"{search.path} is a capacity search. Compare it with another, or name one of its runs.")
    return compare(pair_of((a, b), (_repeats(a), _repeats(b))), limits)


def pair_of(written: Sequence[str], sides: Sequence[Sequence[Measured]]) -> Pair:
    """The sides are named by their models if that tells them apart, and otherwise as they were written."""
    firsts = [side[0] for side in sides]
    names = runs.system_names(firsts)
    if names[0] == names[1] or names != [run.called for run in firsts]:
        names = [run.system or label for run, label in zip(firsts, written, strict=True)]
    return Pair(*map(Entry, written if names[0] == names[1] else names, map(list, sides)))


def _repeats(written: str) -> list[Measured]:
    """A restarted server may have moved, and repeats may draw other questions, so those may differ."""
    repeats = runs.read_runs([written])
    facts = [setups.system(run) | setups.conditions(run) | {"on": "", "questions": ""} for run in repeats]
    unlike = (
        f"{repeats[0].folder.path} and {run.folder.path} differ in {', '.join(names)}"
        for run, of_run in zip(repeats, facts, strict=True)
        if (names := setups.differing(facts[0], of_run))
    )
    if why := next(unlike, None) or pooling.split(repeats, by_speed=False)[1]:
        raise InfermeterError(f"The runs in {written} are not repeats: {why}. Name one run, or several with commas.")
    return repeats


def compare(pair: Pair, limits: RegressionLimits) -> Comparison:
    limits.check_is_of_runs()
    figures, unlike = judge(pair, limits), _unlike(pair)
    findings = [*unlike, *_cautions(pair, figures), *cautions.of_runs([pair.a, pair.b])]
    summary = Comparison(
        simulated=pair.a.simulated or pair.b.simulated,
        a=_side(pair.a),
        b=_side(pair.b),
        comparable=not unlike and not _meters_differ(pair),
        paired_items=len(pair.shared),
        figures=figures,
        same_model=likeness.traits(pair),
        gate=gate.of_runs(limits, pair, figures, findings) if limits else None,
        setup_differences=setups.changes(pair.a.runs[0], pair.b.runs[0]),
        may_be_worse=_may_be_worse(pair, figures),
        findings=findings,
    )
    summary.result = "not comparable" if unlike else overall_result(summary)
    return summary


def _side(entry: Entry) -> Compared:
    return Compared(name=entry.name, folders=entry.folders, unanswered=entry.unanswered, overloaded=entry.is_overloaded)


def overall_result(summary: Comparison) -> Literal["better", "worse", "mixed", "no difference", "not enough data"]:
    """A server that cannot keep up is worse, whatever it gains for the few that it serves."""
    discounted = {(False, True): "better", (True, False): "worse"}.get((summary.a.overloaded, summary.b.overloaded))
    results = {change.result for change in summary.figures if change.result != discounted or change.family == "quality"}
    if {"better", "worse"} <= results:
        return "mixed"
    if "worse" in results:
        return "worse"
    if "better" in results and not summary.may_be_worse:
        return "better"
    return "no difference" if results == {"no difference"} else "not enough data"


def judge(pair: Pair, limits: RegressionLimits, surer: float = 1) -> list[Change]:
    """A claim must have a p-value that is `surer` times smaller than usual."""
    surer = max(surer, _SURER_IN_ROUNDS * pair.in_rounds)
    chosen = [figure for figure in FIGURES.values() if figure.name in limits.by_figure or _is_of_interest(pair, figure)]
    differences = {f.name: difference for f in chosen if _is_alike(pair, f) and (difference := pair.difference(f))}
    judged = changes_of(differences, limits, surer)
    return [judged.get(figure.name) or _undecided(pair, figure) for figure in chosen]


def changes_of(differences: Mapping[str, Difference], limits: RegressionLimits, surer: float = 1) -> dict[str, Change]:
    """They are tested together, so that looking at many figures gives chance no more tries."""
    tested = [name for name, difference in differences.items() if difference.error]
    stands = dict(zip(tested, holm([surer * differences[name].chance() for name in tested]), strict=True))
    return {name: _change_of(difference, stands.get(name, False), limits) for name, difference in differences.items()}


def _negligible(figure: Figure) -> float:
    return MOST_FAILED_SHARE if figure.name == ANSWERED else SAME_WITHIN


def _is_of_interest(pair: Pair, figure: Figure) -> bool:
    if figure.way not in figure.metric.compared:
        return False
    values = [measured.value for entry in (pair.a, pair.b) if (measured := entry.value(figure))]
    if figure.name.endswith("_per_gpu") and Spec.of(pair.a.manifest).gpus == Spec.of(pair.b.manifest).gpus:
        return False  # It would only repeat the total.
    if figure.is_throughput:
        return pair.difference(figure) is not None
    if figure.name == "answered_success_rate":
        return bool(values) and _is_of_interest(pair, FIGURES[ANSWERED])
    if figure.name == ANSWERED:
        return any(value < 1 for value in values) or pair.b.has(DROPPED)
    return bool(values)


def _is_alike(pair: Pair, figure: Figure) -> bool:
    return figure.family != "energy" or pair.a.boundary == pair.b.boundary


def _change_of(difference: Difference, stands: bool, limits: RegressionLimits) -> Change:
    figure, change = difference.figure, difference.relative()
    same_within = min(_negligible(figure), limits.limit(figure.name) or 1)
    judged = Change(
        figure=figure.name, family=figure.family, a=difference.a, b=difference.b, difference=difference.absolute(),
        change=change, paired=difference.paired, result="not enough data", doubt=difference.doubt,
    )  # fmt: skip
    if stands:
        judged.result = "better" if difference.is_gain else "worse"
    elif difference.error and (max(-change.low, change.high) <= same_within if change else not difference.error.size):
        judged.result = "no difference"
    return judged


def _undecided(pair: Pair, figure: Figure) -> Change:
    a, b = (value.value if (value := entry.value(figure)) else None for entry in (pair.a, pair.b))
    doubt = "the meters cover different things" if a is not None and b is not None and _meters_differ(pair) else None
    return Change(figure=figure.name, family=figure.family, a=a, b=b, result="not enough data", doubt=doubt)


def _may_be_worse(pair: Pair, figures: Sequence[Change]) -> list[str]:
    """Those that are not decided, though they look worse or B's figure is in doubt, which is then noted on them."""
    names = []
    for judged in (change for change in figures if change.result == "not enough data" and change.difference):
        figure = FIGURES[judged.figure]
        gap, loss = pair.difference(figure), gate.loss_of(judged)
        if not (gap and loss) or (pair.a.is_overloaded > pair.b.is_overloaded and figure.family == "speed"):
            continue
        if looks_worse(gap, loss):
            names.append(figure.name)
        elif figure.grows_with_length and (doubt := pair.doubt(gap, pair.b)):
            names.append(figure.name)
            judged.doubt = judged.doubt or f"for {pair.b.name}, {doubt.why}"
    return names


def looks_worse(gap: Difference, loss: Estimate) -> bool:
    """Whether a loss that was not shown is too likely, or too large, to be passed over."""
    is_likely = gap.chance() < LIKELY or not (gap.error or gap.figure.percentile)
    return loss.value > 1 or (is_likely and loss.value > _negligible(gap.figure))


def _unlike(pair: Pair) -> list[Finding]:
    a, b = pair.a.runs[0], pair.b.runs[0]
    names = setups.differing(setups.conditions(a), setups.conditions(b))
    # Other ways to ask the same graded questions are what such a comparison is for.
    free = ("questions", *(with_role(Role.ASKING) if a.summary.quality else ())) if len(pair.shared) else ()
    names = [name for name in names if name not in free]
    names += ["whether they are simulated"] * (pair.a.simulated != pair.b.simulated)
    names += ["streaming"] * (Spec.of(a.manifest).stream != Spec.of(b.manifest).stream)
    step = (
        "Grade both alike with infermeter score."
        if names == ["grader"]
        else "Run both with the same workload and load."
    )
    return gate.not_comparable("runs", names, step)


def _meters_differ(pair: Pair) -> bool:
    return bool(pair.a.boundary and pair.b.boundary and pair.a.boundary != pair.b.boundary)


def _cautions(pair: Pair, figures: list[Change]) -> Iterator[Finding]:
    if _meters_differ(pair):
        message = f"The energy figures cover different things ({pair.a.boundary}; {pair.b.boundary}): none is judged."
        yield Finding("energy_not_comparable", "warning", message, "Use the same kind of meter for both.")
    doubted: dict[str, list[str]] = defaultdict(list)
    for change in (change for change in figures if change.doubt and change.difference):
        doubted[str(change.doubt)].append(FIGURES[change.figure].label)
    for why, names in doubted.items():
        message = f"These figures are unproven, since {why}: {'; '.join(names)}."
        yield Finding("figures_unreliable", "warning", message, "Repeat that run without the cause.")
    yield from cautions.other_tokens(pair.a, pair.b, pair.work.token_size)
    if pair.unshared:
        message = f"{counted(pair.unshared, 'item')} that only one side ran are left out of every figure."
        yield Finding("items_left_out", "info", message, "The figures may differ from the runs' own reports.")
    if lacking := [FIGURES[change.figure].label for change in figures if (change.a is None) != (change.b is None)]:
        message = f"Only one side has these figures: {'; '.join(lacking)}."
        yield Finding("figure_on_one_side", "warning", message, "See that side's report for the reason.")
    is_open = any(
        change.family == "speed" and change.result == "not enough data" and not change.doubt for change in figures
    )
    if len(pair.a.runs) == len(pair.b.runs) == 1 and is_open:
        message = "One run a side cannot show a small difference in speed, since runs of one system differ too."
        yield Finding("single_runs", "info", message, "To settle it: infermeter compare --url A --url B")
