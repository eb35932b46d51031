"""What a watch says: its headline and its findings."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from statistics import fmean, median

from infermeter.decisions.watch.history import CAPPED, UNGRADED, UNSENT, Observation, ProbeAnswer
from infermeter.decisions.watch.summary import FIGURES, Moved, Watched, WatchedQuality
from infermeter.model.finding import Finding, counted
from infermeter.render.text import in_unit, listed, milliseconds, percent
from infermeter.render.wording import Headline

_SWAPPED = "Another model may be answering. Ask its provider, or compare a longer run with an earlier one."
_SHORTFALLS = {
    "requests_failed": ("requests failed", "Look at the server's log, or at its rate limit."),
    "replies_short": ("replies stopped short", "If the model ends its replies early by nature, lower output_tokens."),
    "prompts_cut": ("prompts were cut", "Raise the server's context, or lower input_tokens."),
    "questions_unanswered": ("questions got no answer", "The score leaves them out. Try the task with infermeter run."),
    "answers_ungraded": ("answers broke the grader", "The score leaves them out. Try the task with infermeter run."),
}


def when(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"


def outcome(probe: Sequence[Observation]) -> str:
    times = [observation.e2e_ms for observation in probe if observation.e2e_ms is not None]
    if not (others := [observation for observation in probe if observation.e2e_ms is None]):
        return f"answered in {milliseconds(median(times))}"
    worst = next((observation for observation in others if observation.error), others[0])
    reason = f"{worst.error or 'short'}: {worst.message}"
    return (
        f"{len(times)} of {len(probe)} answered in full, in {milliseconds(median(times))}; {reason}"
        if times
        else reason
    )


def describe_scores(answers: Sequence[ProbeAnswer]) -> str:
    """Of one round."""
    if not (scores := [answer.score for answer in answers if answer.score is not None]):
        return f"no score: {why(answers[0].error, answers[0].message)}"
    rest = f"; {len(answers) - len(scores)} more got no grade" * (len(scores) < len(answers))
    return f"scored {percent(fmean(scores), 0)} on {counted(len(scores), 'answer')}{rest}"


def headline(endpoints: list[Watched]) -> Headline:
    states, of_all = [watched.state for watched in endpoints], f"of {counted(len(endpoints), 'endpoint')}"
    task_errors = [
        watched.quality.error for watched in endpoints if watched.quality and watched.quality.error and watched.answers
    ]
    if down := states.count("down"):
        return Headline("DOWN", "bad", f"{down} {of_all} did not answer the last probe.")
    if degraded := states.count("degraded"):
        what = listed(list(dict.fromkeys(_SHORTFALLS[o.kind][0] for watched in endpoints for o in watched.shortfalls)))
        return Headline("DEGRADED", "bad", f"At {degraded} {of_all}, {what}.")
    if changed := [watched.changed for watched in endpoints if watched.changed]:
        what = listed(
            list(dict.fromkeys("speed" if key in FIGURES else key for endpoint in changed for key in endpoint))
        )
        return Headline("CHANGED", "doubt", f"{len(changed)} {of_all} changed: {what}.")
    if paused := states.count("paused") + sum(error in UNSENT for error in task_errors):
        return Headline("PAUSED", "doubt", f"The daily cap held back the probe or the task of {paused} {of_all}.")
    if task_errors:
        return Headline("UNGRADED", "doubt", f"The last questions to {len(task_errors)} {of_all} gave no score.")
    if "waiting" in states:
        return Headline("WAITING", "plain", "The first probes are under way.")
    if moved := sum(bool(watched.possible_changes) for watched in endpoints):
        doubt = f"The speed of {moved} has moved, which may be a daily rush."
        return Headline("UP", "plain", f"Every endpoint answered its last probe. {doubt}")
    return Headline("UP", "good", "Every endpoint answered its last probe.")


def findings(endpoint: Watched) -> Iterator[Finding]:
    name = endpoint.name
    if endpoint.state == "down":
        message = f"{name} is down ({endpoint.error}): {why(None, endpoint.message)}."
        yield Finding("endpoint_down", "error", message, "It is tried again at each probe.")
    for short in endpoint.shortfalls:
        what, next_step = _SHORTFALLS[short.kind]
        message = f"At {name}, {short.count:,} of {short.of:,} {what} since {when(short.since_unix_s)} ({short.why})."
        yield Finding(short.kind, "warning", message, next_step)
    if endpoint.state == "paused":
        yield _not_sent(f"{name} was not probed. {endpoint.message}", endpoint.error)
    for switch in endpoint.switches:
        went = f"went from '{switch.before}' to '{switch.after}' at {when(switch.since_unix_s)}."
        if switch.what == "price":
            yield Finding("price_changed", "warning", f"The price of {name} {went}", "Check that max_daily_cost fits.")
        else:
            now = f" It is now '{endpoint.model}'." * (endpoint.model != switch.after)
            yield Finding("model_changed", "warning", f"The model that {name} names {went}{now}", _SWAPPED)
    if endpoint.quality:
        yield from _of_task(name, endpoint.quality, is_up=endpoint.answers)
    for change in endpoint.changes:
        message = _went(name, change) + (", and has stayed there." if change.shape == "step" else ".")
        yield Finding("lasting_change", "warning", message, "If all endpoints moved, suspect this machine's network.")
    for change in endpoint.possible_changes:
        message = f"{_went(name, change)}. No earlier day shows whether that is a daily rush."
        yield Finding("possible_change", "info", message, "Keep watching: within a day it is settled.")


def _of_task(name: str, quality: WatchedQuality, *, is_up: bool) -> Iterator[Finding]:
    if change := quality.change:
        message = (
            f"The score of {name} went from {percent(change.before, 0)} to {percent(change.after, 0)} "
            f"at {when(change.since_unix_s)}, on the same questions. Only those that it answered count."
        )
        yield Finding("score_changed", "warning", message, _SWAPPED)
    if is_up and quality.error in UNSENT:
        yield _not_sent(f"The task of {name} was not sent. {quality.message}", quality.error)
    elif is_up and quality.error:
        what = "The grader broke on the replies of {}" if quality.error == UNGRADED else "{} answered no question"
        message = f"{what.format(name)}, so its quality is unknown ({why(quality.error, quality.message)})."
        yield Finding("task_not_scored", "warning", message, "Try the task with infermeter run.")


def _not_sent(message: str, error: str | None) -> Finding:
    next_step = "Raise max_daily_cost, or wait for midnight UTC." if error == CAPPED else "Give a price."
    return Finding("probe_not_sent", "warning", message, next_step)


def why(error: str | None, message: str | None) -> str:
    return ": ".join(filter(None, [error, message])).rstrip(".")


def _went(name: str, change: Moved) -> str:
    metric = FIGURES[change.figure]
    before, after = (in_unit(value, metric.unit) for value in (change.before, change.after))
    what, since = f"{metric.label} of {name}", when(change.since_unix_s)
    if change.shape == "creep":
        return f"{what} has crept from {before} to {after}, as a day's median, since about {since}"
    if change.share is not None:
        return f"{what} has been {after} instead of {before} in {percent(change.share, 0)} of the probes since {since}"
    return f"{what} went from {before} to {after} at {since}"
