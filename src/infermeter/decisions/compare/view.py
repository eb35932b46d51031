"""A comparison, in words and tables."""

from collections.abc import Sequence
from functools import partial

from infermeter.decisions.compare import junit
from infermeter.decisions.compare.comparison import SAME_WITHIN
from infermeter.decisions.compare.summary import Change, Compared, Comparison, RegressionGate
from infermeter.decisions.figures import FIGURES
from infermeter.errors import InfermeterError
from infermeter.model.finding import counted
from infermeter.render.text import if_known, listed, percent
from infermeter.render.view import UNKNOWN, Cell, Table, View, with_interval
from infermeter.render.wording import TONES, Headline, Tone
from infermeter.store.folder import RunFolder
from infermeter.studies import output
from infermeter.studies.capacity.summary import Ends
from infermeter.studies.output import StudyResult

_NEARLY_ALL = 0.999999
_OTHER_MODEL = "It does not look like the same model"


def publish(
    summary: Comparison, folder: RunFolder, stopped: str | None = None, error: InfermeterError | None = None
) -> StudyResult[Comparison]:
    return output.write(folder, summary, describe(summary), stopped, error, more={"junit.xml": junit.render(summary)})


def describe(summary: Comparison) -> View:
    unit = summary.unit
    tables = [_brackets(summary, unit) if unit else _figures(summary)]
    if traits := summary.same_model:
        likeness = [[trait.name, trait.a, trait.b, "differs" if trait.differs else "alike"] for trait in traits]
        tables.append(Table("Is it the same model?", ["Trait", "A", "B", "B is"], likeness))
    if changed := summary.setup_differences:
        rows = [
            [differing.setting, *(UNKNOWN if side is None else side for side in (differing.a, differing.b))]
            for differing in changed
        ]
        tables.append(Table("What differed in the set-up", ["Setting", "A", "B"], rows))
    title = f"{_side(summary.a)} (A) and {_side(summary.b)} (B)"
    paired = f"Paired on {counted(summary.paired_items, 'item')}." if summary.paired_items else "Not paired."
    about = "Two capacity searches." if unit else f"In turns. {paired}" if summary.rounds else paired
    headline = _capacity_headline(summary, unit) if unit else _headline(summary)
    if not (gate := summary.gate):
        return View(title, about, headline, tables=tables)
    checks = [(str(check.result), check.in_words) for check in gate.checks if check.result != "pass"]
    return View(title, about, _gate_headline(gate, headline, summary.b), tables=tables, checks=checks)


def _gate_headline(gate: RegressionGate, without: Headline, b: Compared) -> Headline:
    if gate.result == "pass":
        shown = "A regression is ruled out" if gate.strict else "No figure is worse by more than its threshold"
        is_news = without.label in ("BETTER", "WORSE", "MIXED") or _OTHER_MODEL in without.sentence
        return Headline("PASS", "good", f"{shown}." + f" {without.sentence}" * is_news)
    if gate.result == "fail" and without.label in ("WORSE", "MIXED"):
        return Headline("REGRESSION", "bad", without.sentence)
    first = next(check.in_words for check in gate.checks if check.result == gate.result)
    return Headline(
        "REGRESSION" if gate.result == "fail" else "UNPROVEN",
        TONES[gate.result],
        f"{first}." + f" B {b.unanswered}." * bool(b.unanswered),
    )


def in_brief(figures: Sequence[Change]) -> str:
    """For a line of progress."""
    main = [change for change in figures if change.figure in ("success_rate", "score", "time_to_completion_ms.mean")]
    return "; ".join(f"{FIGURES[change.figure].in_words} {_row(change)[3]}" for change in main) or "no figures"


def _figures(summary: Comparison) -> Table:
    note = (
        "Better and worse allow for testing all these figures at once. "
        f"No difference means that the whole interval is within {SAME_WITHIN:.0%}, and within its gate."
    )
    columns = ["Figure", "A", "B", "Change (95% interval)", "B is"]
    return Table("Figures", columns, [_row(change) for change in summary.figures], note=note)


def _brackets(summary: Comparison, unit: str) -> Table:
    a, b = summary.a.capacity or Ends(), summary.b.capacity or Ends()
    loads = {"Highest load that passed": (a.passing, b.passing), "Lowest load that failed": (a.failing, b.failing)}
    rows = [[label, *(if_known(load, "{:g}".format, UNKNOWN) for load in both)] for label, both in loads.items()]
    return Table("Capacity", [unit, "A", "B"], rows)


def _capacity_headline(summary: Comparison, unit: str) -> Headline:
    [judged], a, b = summary.figures, summary.a.capacity or Ends(), summary.b.capacity or Ends()
    in_whole_percent = with_interval(judged.change, partial(_signed, decimals=0))
    change = f" The change is {in_whole_percent}." * bool(judged.change)
    if not summary.comparable:
        return Headline("NOT COMPARABLE", "doubt", _message(summary, "not_comparable"))
    has_doubts = any(finding.kind == "run_has_findings" for finding in summary.findings)
    doubts = " A search has doubts of its own." * has_doubts
    if judged.result == "better":
        sentence = f"B passes {b.passing:g} {unit}, and A fails {a.failing:g}.{change}{doubts}"
        return Headline("BETTER", "doubt" if doubts else "good", sentence)
    if judged.result == "worse":
        sentence = f"B fails {b.failing:g} {unit}, and A passes {a.passing:g}.{change}{doubts}"
        return Headline("WORSE", "bad", sentence)
    tone: Tone = "plain" if judged.result == "no difference" else "doubt"
    return Headline(judged.result.upper(), tone, f"Neither passed a load that the other failed.{change}{doubts}")


def _side(side: Compared) -> str:
    if side.tool:
        return f"{side.name}, by {side.tool}"
    return f"{side.name}, {len(side.folders)} runs" if len(side.folders) > 1 else str(side.name)


def _row(judged: Change) -> list[str | Cell]:
    figure = FIGURES[judged.figure]
    if figure.is_share:
        change = with_interval(judged.difference, lambda share: _signed(share).removesuffix("%"), " points")
    elif judged.change is not None:
        change = with_interval(judged.change, _signed)
    else:
        change = with_interval(judged.difference, figure.show)
    values = [if_known(value, figure.show, UNKNOWN) for value in (judged.a, judged.b)]
    return [figure.label, *values, change, judged.result]


def _signed(change: float, decimals: int = 1) -> str:
    """A fall to nearly nothing is not rounded to one of 100%."""
    if -1 < change < -0.5:
        return f"-{percent(min(-change, _NEARLY_ALL), decimals)}"
    return f"{change:+,.{decimals}%}"


def _message(summary: Comparison, kind: str) -> str:
    return next(finding.message for finding in summary.findings if finding.kind == kind)


def _headline(summary: Comparison) -> Headline:
    tones: dict[str, Tone] = {"better": "good", "worse": "bad", "no difference": "plain"}
    stops = [finding.message for finding in summary.findings if finding.kind == "interrupted"]
    sentence = " ".join([*stops, _sentence(summary)])
    if traits := [f"'{trait.name}'" for trait in summary.same_model if trait.differs]:
        sentence += f" {_OTHER_MODEL}: see {', '.join(traits)}."
    return Headline(summary.result.upper(), tones.get(summary.result, "doubt"), sentence)


def _sentence(summary: Comparison) -> str:
    if summary.result == "not comparable":
        return _message(summary, "not_comparable")
    if summary.result == "no difference":
        return "Every figure is the same, within its margin."
    better, worse = (_led_by(summary, result) for result in ("better", "worse"))
    said = [f"better in {better}"] * bool(better and summary.result != "worse")
    said += [f"worse in {worse}"] * bool(worse and summary.result != "better")
    sides = {"A": summary.a, "B": summary.b}
    facts = [f"{name} {side.unanswered}." for name, side in sides.items() if side.unanswered]
    facts += [f"{name} could not sustain the load." for name, side in sides.items() if side.overloaded]
    by_name = {change.figure: change for change in summary.figures}
    answered = by_name.get("answered_success_rate")
    if facts and answered and answered.a is not None and answered.b is not None:
        facts.append(f"Of the tasks that they answered, A passed {percent(answered.a)} and B {percent(answered.b)}.")
    if summary.result != "not enough data":
        return " ".join([*facts, f"B is {', and '.join(said)}."])
    if any(finding.kind == "only_aggregates" for finding in summary.findings):
        return " ".join([*facts, _message(summary, "only_aggregates")])
    if doubted := next((by_name[name] for name in summary.may_be_worse if by_name[name].doubt), None):
        rest = f"{FIGURES[doubted.figure].in_words} is unproven, since {doubted.doubt}"
    elif summary.may_be_worse:
        rest = f"B may be worse in {_with_change(by_name[summary.may_be_worse[0]])}"
    else:
        families = dict.fromkeys(change.family for change in summary.figures if change.result == "not enough data")
        rest = f"one is not ruled out in {listed(list(families), 'or')}" if families else "that is not proven"
    return " ".join([*facts, f"B is {said[0]}, but {rest}." if said else f"No difference was shown, but {rest}."])


def _led_by(summary: Comparison, result: str) -> str:
    """Each family with that result, by its first figure. Tasks that were lost to failures say nothing of quality."""
    by_name = {change.figure: change for change in summary.figures}
    is_by_failures = (answered := by_name.get("answered_success_rate")) and answered.result != result
    firsts: dict[str, Change] = {}
    for each in summary.figures:
        family = (
            "reliability"
            if each.figure == "answered_share" or (is_by_failures and each.family == "quality")
            else each.family
        )
        if each.result == result:
            firsts.setdefault(family, each)
    return listed([f"{family} ({_with_change(change)})" for family, change in firsts.items()]) if firsts else ""


def _with_change(judged: Change) -> str:
    figure = FIGURES[judged.figure]
    return f"{figure.in_words} {figure.show(judged.b or 0)} against {figure.show(judged.a or 0)}"
