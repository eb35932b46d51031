"""Runs two servers in turns, until it is settled which is better."""

import itertools
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace

from infermeter.decisions import runs
from infermeter.decisions.compare import comparison, gate, view
from infermeter.decisions.compare.gate import RegressionLimits
from infermeter.decisions.compare.summary import Change, Comparison, GateCheck
from infermeter.decisions.figures import FIGURES
from infermeter.decisions.pairs import Pair
from infermeter.decisions.runs import Measured
from infermeter.errors import InfermeterError
from infermeter.model.finding import Finding, counted
from infermeter.spec import Spec
from infermeter.spec.groups.server import ServerOptions
from infermeter.store.folder import RunFolder
from infermeter.studies.output import StudyResult
from infermeter.studies.session import Session
from infermeter.studies.summaries import STOP_CAUSES, about_openings
from infermeter.wire.discovery import look_at
from infermeter.wire.url import ServerUrl

# The rounds after which it may stop.
LOOKS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
_MOST_SECONDS = 1800.0
# Each look gives chance another try, so a difference that ends the rounds must be this much surer.
_SURER = 20
_FEWEST_TO_FIND_NOTHING = 4
_CAUSES = STOP_CAUSES | {"error": "the next could not be made"}


def alternate(
    specs: Sequence[Spec],
    folder: RunFolder,
    limits: RegressionLimits,
    *,
    rounds: int | None,
    most_s: float | None,
    quiet: bool,
) -> StudyResult[Comparison]:
    """With `rounds`, it makes that many, settled or not."""
    folder.check_unused()
    graded = [name for name in limits.by_figure if name in FIGURES and FIGURES[name].is_graded]
    if graded and not (specs[0].task or specs[0].grader):
        raise InfermeterError(f"--gate {graded[0]} needs graded questions. Give --task, or --dataset and --grader.")
    for spec in specs:  # Neither is to be run for long if the other cannot be reached.
        for url in () if spec.serve or spec.wait else spec.url:
            look_at(spec, url)
    labels = _labels(specs)
    sides: list[list[Measured]] = [[], []]
    pair, started = None, time.monotonic()
    with Session(folder, quiet=quiet, engines=2) as session:
        with session.stopping():
            for done in itertools.count(1):
                for side, run in _round(session, specs, done).items():
                    sides[side].append(run)
                pair = comparison.pair_of(labels, sides)
                session.progress.say(f"Round {done}: {view.in_brief(comparison.judge(pair, limits))}")
                next_ends_s = (time.monotonic() - started) * (done + 1) / done
                is_last = done == (rounds or LOOKS[-1]) or next_ends_s > (most_s or (1e9 if rounds else _MOST_SECONDS))
                if is_last or _gone(pair) or (not rounds and done in LOOKS and is_settled(pair, limits)):
                    break
        if not pair and session.stopped == "budget":
            raise InfermeterError(f"--max-cost does not cover one round. Raise it. The runs are in {folder.path}.")
        if not pair:
            raise session.why_nothing()
        summary = comparison.compare(pair, limits)
        summary.rounds = len(pair.a.runs)
        summary.findings = [finding for finding in summary.findings if finding.kind != "single_runs"]
        summary.findings += about_openings(pair.a.manifest.workload)
        cause = _CAUSES.get(session.stopped or "") or (f"{gone} stopped answering" if (gone := _gone(pair)) else None)
        if cause or summary.rounds < (rounds or 0):
            _cut_short(summary, cause or "--max-time ran out", limits, is_b_gone=_gone(pair) == "B")
        elif not (rounds or (summary.gate and summary.gate.result == "fail") or is_settled(pair, limits)):
            message = f"The question was still open after {counted(summary.rounds, 'round')}."
            summary.findings.append(Finding("not_settled", "info", message, "Give it a longer --max-time."))
        error = session.error and InfermeterError(f"Round {summary.rounds + 1} could not be made. {session.error}")
        return view.publish(summary, folder, session.stopped, error)


def _gone(pair: Pair) -> str | None:
    """The side that answered at first, and not at all in the last round."""
    ends = {name: [run.summary.requests.ok for run in entry.runs] for name, entry in (("B", pair.b), ("A", pair.a))}
    return next((name for name, answered in ends.items() if answered[0] and not answered[-1]), None)


def _cut_short(summary: Comparison, cause: str, limits: RegressionLimits, *, is_b_gone: bool) -> None:
    """What was shown to be worse stands. Nothing else is proven by rounds that did not end as they should."""
    words = f"the comparison stopped after {counted(summary.rounds or 0, 'round')}, since {cause}"
    summary.findings.insert(0, Finding("interrupted", "warning", f"T{words[1:]}.", "Repeat it without the cause."))
    if summary.result in ("better", "no difference"):
        summary.result = "not enough data"
    if summary.gate:
        check = GateCheck(rule="complete", result="fail" if is_b_gone else "unproven", description=words)
        summary.gate = limits.verdict([check, *summary.gate.checks])


def _labels(specs: Sequence[ServerOptions]) -> list[str]:
    """Their addresses, if those tell them apart."""
    labels = [
        spec.engine or ("" if spec.serve else ServerUrl.parse(spec.url[0]).origin.partition("//")[2]) for spec in specs
    ]
    return labels if labels[0] != labels[1] else ["A", "B"]


def _round(session: Session, specs: Sequence[Spec], number: int) -> dict[int, Measured]:
    """Both get the same arrivals and prompts. The order is A B, B A, so that a drift falls on both alike."""
    salt, made = secrets.randbits(31), {}
    for side in (0, 1) if number % 2 else (1, 0):
        spec = specs[side]
        # Two addresses may lead to one cache. Graded prompts must be the same even so.
        side_salt = salt + side * (not (spec.task or spec.grader) or specs[0].url == specs[1].url)
        spec = replace(spec, seed=(spec.seed + number - 1) % 2**32, salt=side_salt if spec.salt is None else spec.salt)
        results = session.run(spec, f"{'ab'[side]}/{number:03}", for_speed=True)
        made[side] = runs.read_run(results.folder)
    return made


def is_settled(pair: Pair, limits: RegressionLimits) -> bool:
    """Whether more rounds are unlikely to change the answer."""
    rounds = len(pair.a.runs)
    figures = comparison.judge(pair, limits, _SURER)
    if limits:
        verdict = gate.of_runs(replace(limits, strict=True), pair, figures)
        is_open = {check.metric for check in verdict.checks if check.result == "unproven"}
        closed = not any(_can_narrow(pair, change) for change in figures if change.figure in is_open)
        return verdict.result == "fail" or (closed and rounds >= _FEWEST_TO_FIND_NOTHING)
    decided = {change.family for change in figures if change.result in ("better", "worse")}
    left = [change for change in figures if change.family not in decided]
    closed = not any(change.result == "not enough data" and _can_narrow(pair, change) for change in left)
    return closed and (bool(decided) or rounds >= _FEWEST_TO_FIND_NOTHING)


def _can_narrow(pair: Pair, judged: Change) -> bool:
    """Not if the figure is missing or in doubt, or if each round gets the same answers to the same questions."""
    figure = FIGURES[judged.figure]
    # Near saturation, some rounds end with a queue by luck.
    is_by_luck = pair.a.has("queue_unsettled") or pair.b.has("queue_unsettled")
    if not judged.difference or (judged.doubt and not is_by_luck):
        return False
    if figure.in_time or len(pair.shared) > 2 * len(set(pair.a.runs[0].rows.item.tolist())):
        return True
    scores = [
        {value.value for run in entry.runs if (value := FIGURES["score"].of(run.rows))} for entry in (pair.a, pair.b)
    ]
    return any(max(score) - min(score) > 1e-9 for score in scores if score)
