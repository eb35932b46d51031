"""From the journal to `scores.parquet`, which has one row for each episode, under its last request."""

import msgspec

from infermeter.model.manifest import FORMAT_VERSION
from infermeter.model.records import REPLAYED, RequestRecord
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import journal
from infermeter.tasks.scores import Grading, Outcome, Score, write_scores

_FIELDS = ("group", "error", "finish_reason", "ended_ns")
LIMITS = {
    "step_limit": "it still called tools at --max-steps",
    "error_limit": "it made more bad calls than --max-tool-errors",
    "time_limit": "it ran past --episode-timeout",
}


def has_passed(end: journal.End, known: journal.Journal) -> bool | None:
    """None if that is not known."""
    if end.ending not in ("answered", "broken", "replayed", "last_failed"):
        return False
    verdict = known.verdicts.get(end.request_id)
    # A check that has passed some work is sound, so what it missed was the agent's to make.
    return verdict.passed if verdict and (known.has_a_pass or not verdict.may_be_broken) else None


def with_verdicts(known: journal.Journal) -> set[str]:
    """The last requests of the episodes that passed or failed."""
    return {name for name, end in known.ends.items() if has_passed(end, known) is not None}


def end_of(last: RequestRecord, known: journal.Journal) -> journal.End | None:
    """None if we cut the episode off, or were killed before its last request was stored."""
    if last.ending == REPLAYED and last.status != "cancelled":
        return journal.End(last.request_id, "replayed")
    return None if last.ended_ns is None else known.ends.get(last.request_id)


def write(folder: RunFolder) -> None:
    known = journal.read(folder)
    if not (heading := known.heading):
        return
    last = tables.last_of_episodes(folder.requests, _FIELDS)
    grading = Grading(
        format_version=FORMAT_VERSION, task=heading.task, rule=heading.rule, pass_metric=heading.pass_metric
    )
    write_scores(folder, grading, (_score(row, known) for row in last))


def _score(last: RequestRecord, known: journal.Journal) -> Score:
    score = Score(request_id=last.request_id, sample=last.sample, category=last.group, outcome="cancelled")
    if not (end := end_of(last, known)):
        return score
    verdict, passed = known.verdicts.get(end.request_id), has_passed(end, known)
    note = verdict.note if verdict else end.why or LIMITS.get(end.ending, last.error or "its check did not finish")
    return msgspec.structs.replace(
        score,
        outcome=_outcome(end, passed, last.finish_reason),
        score=None if passed is None else float(passed),
        passed=passed,
        note=note,
    )


def _outcome(end: journal.End, passed: bool | None, finish_reason: str | None) -> Outcome:
    if passed is not False:
        return "passed" if passed else "ungraded"
    if end.ending == "request_failed" or end.why:
        return "failed"
    return "truncated" if end.ending == "answered" and finish_reason == "length" else "wrong"
