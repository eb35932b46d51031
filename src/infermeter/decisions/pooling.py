"""Which runs are repeats. A server that was set up anew at the same address is another system."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from infermeter.decisions import setups
from infermeter.decisions.figures import FIGURES
from infermeter.decisions.pairs import Pair
from infermeter.decisions.runs import Entry, Measured, system_names
from infermeter.model.finding import Finding

# True repeats are seldom to be taken apart, however many there are.
_LEVEL = 0.002
# So many runs say enough of their system. Setting each run beside all the others would take the square of the time.
_MOST_COMPARED = 16
_OF_MODEL = ("answered_success_rate", "score")
_OF_SPEED = ("time_to_completion_ms.mean", "tpot_ms.mean")


def entries(runs: Sequence[Measured]) -> tuple[list[Entry], list[Finding]]:
    """Runs of one system with the same workload and load are repeats, unless they show that they are not."""
    grouped: dict[tuple[str, str | None, str], list[Measured]] = defaultdict(list)
    for run, name in zip(runs, system_names(runs), strict=True):
        grouped[name, run.task, repr(setups.conditions(run))].append(run)
    pooled, findings = [], []
    for (name, *_), alike in grouped.items():
        parts, why = split(alike, by_speed=not alike[0].system)
        pooled += [Entry(f"{name} ({part[0].folder.path})" if why else name, part) for part in parts]
        if why:
            message = f"The runs of {name} are not repeats, and stand apart: {why}."
            findings.append(Finding("runs_not_pooled", "warning", message, "Name each system, as in NAME=RUN."))
    return pooled, [*findings, *_pooled(pooled)]


def split(runs: Sequence[Measured], *, by_speed: bool) -> tuple[list[list[Measured]], str | None]:
    """The groups of repeats, and the first thing that set two apart.

    Where the user says that they are one system, a difference in speed only widens its intervals.
    """
    parts: list[tuple[list[Measured], setups.Facts]] = []
    first_reason = None
    for run in runs:
        facts = run.self_description | _build(run)
        for part, said in parts:
            why = _contradiction(said, facts) or _difference(
                part[:_MOST_COMPARED], run, _OF_MODEL + _OF_SPEED * by_speed
            )
            if not why:
                part.append(run)
                said.update(facts)
                break
            first_reason = first_reason or f"{part[0].folder.path} and {run.folder.path} differ in {why}"
        else:
            parts.append(([run], facts))
    return [part for part, _ in parts], first_reason


def _contradiction(one: setups.Facts, two: setups.Facts) -> str | None:
    names = setups.contradicting(one, two)
    return next((f"what the server says of itself ({name} {one[name]}; {two[name]})" for name in names), None)


def _difference(part: Sequence[Measured], run: Measured, figures: Iterable[str]) -> str | None:
    pair = Pair(Entry("", part), Entry("", [run]))
    for figure in (FIGURES[name] for name in figures):
        is_lost = figure.name == "score" and (pair.a.unanswered or pair.b.unanswered)
        if not is_lost and (gap := pair.difference(figure, with_doubts=False)) and gap.chance() < _LEVEL:
            return f"{figure.in_words}, beyond chance ({figure.show(gap.a)}; {figure.show(gap.b)})"
    return None


def _build(run: Measured) -> setups.Facts:
    """A provider with several builds at once says nothing by them."""
    builds = list(run.replies.fingerprint)
    return {"fingerprint": builds[0]} if len(builds) == 1 else {}


def _pooled(chosen: Iterable[Entry]) -> list[Finding]:
    return [
        Finding(
            "runs_pooled",
            "info",
            f"These runs count as repeats of {entry.name}: {', '.join(entry.folders)}.",
            "If they are different systems, name each, as in NAME=RUN.",
        )
        for entry in chosen
        if len(entry.runs) > 1 and not entry.runs[0].system
    ]
