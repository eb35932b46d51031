"""The gate on a comparison: by how much each figure may get worse."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from infermeter.analysis.statistics.skew import FEWEST
from infermeter.decisions.compare.summary import Change, GateCheck, RegressionGate
from infermeter.decisions.figures import FIGURES, WRITTEN
from infermeter.decisions.pairs import Pair
from infermeter.errors import InfermeterError, did_you_mean
from infermeter.model.figures import Estimate
from infermeter.model.finding import EVERYTHING, Doubt, Finding
from infermeter.model.summary import MOST_FAILED_SHARE
from infermeter.model.verdict import decide, doubt_on_metric, judge, misses, under
from infermeter.render.text import percent
from infermeter.spec import values

ANSWERED, CAPACITY = "answered_share", "capacity"
# A difference is likely to stand when it is this many margins, with the correction for many figures.
_MARGINS_TO_STAND = 1.8
_FEWEST_RUNS = 4
# A larger estimate says only that the error is not known yet.
_MOST_TIMES = 50


@dataclass(frozen=True)
class RegressionLimits:
    # The share for every figure, and those for some.
    threshold: float | None = None
    by_figure: Mapping[str, float] = field(default_factory=dict)
    strict: bool = False

    def __bool__(self) -> bool:
        return self.threshold is not None or bool(self.by_figure)

    def limit(self, figure: str) -> float | None:
        """The other figures are of the requests that were answered, so every gate limits failures too."""
        if figure == ANSWERED and self and figure not in self.by_figure:
            return min(MOST_FAILED_SHARE, 1 if self.threshold is None else self.threshold)
        return self.by_figure.get(figure, self.threshold)

    def check_is_of_runs(self) -> None:
        if CAPACITY in self.by_figure:
            raise InfermeterError("Only capacity searches have the figure capacity, and these are runs.")

    def verdict(self, checks: Sequence[GateCheck]) -> RegressionGate:
        return RegressionGate(
            result=judge(checks).result,
            threshold=self.threshold,
            strict=self.strict,
            regressions=[str(check.metric or check.rule) for check in checks if check.result == "fail"],
            checks=list(checks),
        )

    def check(self, judged: Change, doubt: Doubt | None) -> GateCheck:
        """It also marks the change as a regression, if it is one."""
        limit, loss = self.limit(judged.figure) or 0, loss_of(judged)
        label = CAPACITY if judged.figure == CAPACITY else FIGURES[judged.figure].in_words
        if loss is None:
            result, words = decide(missed=judged.regression, shown=False), _why_no_change(judged, label)
        else:
            is_over, may_be_over = (misses(end, limit, higher_is_better=False) for end in (loss.value, loss.high))
            is_shown = not (is_over or (self.strict and may_be_over))
            result = decide(missed=is_over and judged.result == "worse", shown=is_shown)
            words = f"{label} is {_amount(loss.value)} (limit {100 * limit:g}%)"
            why = "not beyond chance among all the figures" if is_over else "a regression is not ruled out"
            words += f", but {why}" * (result == "unproven" and not doubt)
        result = under(doubt, result)
        judged.regression = result == "fail"
        return GateCheck(
            metric=judged.figure,
            limit=limit,
            observed=loss.value if loss and math.isfinite(loss.value) else None,
            result=result,
            description=words,
            doubt=doubt.why if doubt and result == "unproven" else None,
        )


def not_comparable(sides: str, unlike: Sequence[str], next_step: str) -> list[Finding]:
    """Another set-up may help B or harm it, so the gate can neither pass nor fail."""
    why = f"{sides} differ in {', '.join(unlike)}"
    message = f"The {why}, so a difference need not come from the system."
    doubt = Doubt([EVERYTHING], f"the {why}", either_way=True)
    return [Finding("not_comparable", "warning", message, next_step, doubt=doubt)] if unlike else []


def _why_no_change(judged: Change, label: str) -> str:
    if judged.a is None and judged.b is None:
        return f"Neither side has a figure for {label}"
    if judged.a is None or judged.b is None:
        return f"{'B' if judged.b is None else 'A'} has no figure for {label}"
    return f"{label} cannot be compared"


def _amount(loss: float) -> str:
    if math.isinf(loss) or not loss:
        return "unchanged" if not loss else "worse" if loss > 0 else "better"
    return f"{loss + 1:,.1f} times A's" if loss > 1 else f"{percent(abs(loss))} {'worse' if loss > 0 else 'better'}"


def parse(written: Iterable[str]) -> dict[str, float]:
    """`FIGURE:SHARE,...`"""
    shares: dict[str, float] = {}
    known = WRITTEN | {"errors": ANSWERED, CAPACITY: CAPACITY}
    for part in filter(str.strip, ",".join(written).split(",")):
        name, colon, share = (word.strip() for word in part.partition(":"))
        if not (colon and share):
            raise ValueError(f"takes FIGURE:SHARE, as in 'success_rate:2%,ttft_ms.p90:10%', not {part.strip()!r}")
        if name not in known:
            raise ValueError(f"knows no figure {name[:40]!r}.{did_you_mean(name, known)}")
        if shares.setdefault(known[name], threshold(share)) != threshold(share):
            raise ValueError(f"has two thresholds for {name}")
    return shares


def threshold(written: str) -> float:
    if written.strip() == "1":
        raise ValueError("write 1% or 100%")
    return values.proportion(written)


def loss_of(judged: Change) -> Estimate | None:
    """The share of A's figure by which B's is worse."""
    if judged.figure == CAPACITY and judged.a and not judged.b:  # No load passed.
        return Estimate(1, 1, 1)
    if judged.a is None or judged.b is None:
        return None
    higher_is_better = judged.figure == CAPACITY or FIGURES[judged.figure].higher_is_better
    if not judged.a:
        loss = 0 if not judged.b else -math.inf if higher_is_better else math.inf
        return Estimate(loss, loss, loss)
    if not (change := judged.change):
        return None
    return Estimate(-change.value, -change.high, -change.low) if higher_is_better else change


def of_runs(
    gate: RegressionLimits, pair: Pair, figures: Sequence[Change], findings: Sequence[Finding] = ()
) -> RegressionGate:
    """`findings` are the comparison's own."""
    checks = []
    for judged in figures:
        figure = FIGURES[judged.figure]
        # A gate is not passed by losing a figure, as when a meter breaks or no task passes.
        is_lost = judged.a is not None and judged.b is None and figure.name != "output_tokens_per_s"
        is_implied = figure.name == "answered_success_rate" or None in (judged.a, judged.b)
        if gate.limit(figure.name) is None or (is_implied and not is_lost and figure.name not in gate.by_figure):
            continue
        judged.regression = is_lost and (figure.family != "speed" or figure.name.startswith("time_to_"))
        doubt = doubt_on_metric(figure.metric.name, findings) or _doubt_of_a_side(gate, pair, judged)
        doubt = doubt or _doubt_of_open_answers(gate, pair, judged)
        check = gate.check(judged, doubt)
        if judged.difference and (loss := loss_of(judged)) and check.result == "unproven" and not check.doubt:
            _add_what_settles(check, pair, loss)
        checks.append(check)
    checks += if_nothing_shared(gate, checks)
    if any(change.figure == "success_rate" and change.a == change.b == 0 for change in figures):
        checks.append(GateCheck(rule="passed", result="unproven", description="Neither side passed any task"))
    return gate.verdict(checks)


def _doubt_of_a_side(gate: RegressionLimits, pair: Pair, judged: Change) -> Doubt | None:
    """It excuses no loss: a doubt that could explain one has already kept the change from being worse."""
    difference = pair.difference(FIGURES[judged.figure], with_doubts=False) if judged.difference else None
    if difference and (of_b := pair.doubt(difference, pair.b)):
        return Doubt([], f"for {pair.b.name}, {of_b.why}")
    of_a, loss = difference and pair.doubt(difference, pair.a), loss_of(judged)
    keeps_up = loss and loss.value <= (gate.limit(judged.figure) or 0)
    # B need only keep up with an A that looks better than it is.
    if of_a and not of_a.either_way and keeps_up and not gate.strict:
        return None
    return Doubt([], judged.doubt) if judged.doubt else None


def _doubt_of_open_answers(gate: RegressionLimits, pair: Pair, judged: Change) -> Doubt | None:
    """If those that were cut off or have no grade could put the loss on either side of its limit."""
    figure, kept = FIGURES[judged.figure], 1 - (gate.limit(judged.figure) or 0)
    if judged.a is None or judged.b is None or not figure.is_graded:
        return None
    (a_least, a_most), (b_least, b_most) = pair.a.at_its_ends(figure, judged.a), pair.b.at_its_ends(figure, judged.b)
    ends = {misses(b, kept * a, higher_is_better=True) for a, b in ((a_most, b_least), (a_least, b_most))}
    why = "the answers that were cut off or have no grade could change that"
    return Doubt([], why, either_way=True) if len(ends) > 1 else None


def if_nothing_shared(gate: RegressionLimits, checks: Sequence[GateCheck]) -> list[GateCheck]:
    """A gate does not pass on the share of requests that were answered alone, unless that is all it asks."""
    if checks and gate.threshold is None and set(gate.by_figure) == {ANSWERED}:
        return []
    nothing = GateCheck(rule="figures", result="unproven", description="The runs have no figure in common")
    return [] if any(check.metric != ANSWERED for check in checks) else [nothing]


def _add_what_settles(check: GateCheck, pair: Pair, loss: Estimate) -> None:
    """Errors fall with the square root of what is measured. For speed that must be runs, since one may be lucky."""
    figure, limit = FIGURES[str(check.metric)], check.limit or 0
    difference, requests = pair.difference(figure), min(len(rows) for rows in pair.rows)
    if not (difference and difference.error):
        tail = min(figure.percentile, 1 - figure.percentile) if figure.percentile else 1
        check.requests_needed = max(2 * requests, math.ceil(2 * FEWEST / tail))
        return
    if loss.value > limit:
        times = (_MARGINS_TO_STAND * difference.error.margin / abs(difference.size)) ** 2
    else:
        room = math.log((1 + limit) / (1 + loss.value)) if difference.is_ratio and loss.value > -1 else 0
        times = (difference.error.margin / max(room or (limit - loss.value) * difference.a, 1e-3)) ** 2
    times = min(times, _MOST_TIMES)
    if figure.family == "quality":
        check.requests_needed = math.ceil(max(2, times) * requests)
    else:
        runs = min(len(pair.a.runs), len(pair.b.runs))
        # One run's error is mostly what runs are taken to vary by, which repeats soon replace with their own.
        check.runs_needed = max(_FEWEST_RUNS, math.ceil(runs * max(2, times if runs > 1 else times**0.5)))
