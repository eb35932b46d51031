"""Findings about how the run went: what failed, what was cut short and how much it can show."""

import math

import numpy as np

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.statistics.percentiles import PERCENTILES, requests_needed
from infermeter.model import metrics
from infermeter.model.finding import EVERYTHING, USUAL_DOUBTS, Doubt, Finding, counted
from infermeter.model.records import EMPTY, NO_CALL, RECORD_LOST, TEMPERATURE_REFUSED

_STOPS = {
    "enough": ("The run was stopped early, once its outcome was clear.", "Do not quote its figures."),
    "budget": (
        "The run stopped because one more request could have taken it over --max-cost.",
        "Raise --max-cost, or lower --output-tokens, so that less is set aside for each request in flight.",
    ),
    "signal": ("The run was interrupted.", "Repeat it to its end before quoting it."),
    "killed": (
        "The run was killed, and rebuilt from its log. Tokens of replies then in flight are not counted.",
        "Repeat it to its end before quoting it.",
    ),
    "disk": ("The run stopped because its records could not be written.", "Free some space and repeat it."),
    "rejected": (
        "The run stopped because the server rejected its first requests.",
        "Fix the cause and repeat it.",
    ),
    "server_gone": (
        "The run stopped because the server could no longer be reached.",
        "Find out why the server went down.",
    ),
    "worker_lost": ("The run lacks requests that a lost worker was to send.", "Repeat it before quoting it."),
}
_BAD_REQUESTS = {"http_400", "http_422"}
_NOTABLE_CANCELLED = 0.1
_RESUMABLE = ("signal", "killed", "disk", "server_gone", "worker_lost")
_ADVICE = {
    "timeout": "Lower the load, or raise --timeout.",
    EMPTY: "Check the chat template, and that the prompt does not end the model's turn.",
    NO_CALL: "Have the agent take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and read its errors.",
    "wrong_count": "The server may drop what is over its own batch limit: try a lower --batch-size.",
    "bad_vector": "Check that the model is made for embeddings, and that its precision does not overflow.",
    "bad_score": "Check that the model is made for ranking, and that its precision does not overflow.",
    "connect": "Check whether the server crashed or restarted.",
    "client_limit": "This machine ran out of sockets or ports: raise ulimit -n, or lower the load.",
    "http_400": "Shorten the prompts or replies, or drop the refused field with --extra-body '{\"NAME\": null}'.",
    "http_422": "Drop the refused field with --extra-body '{\"NAME\": null}'.",
    "unknown_finish": "The reply may not be whole. Look that reason up in the server's documentation.",
    "http_429": "Lower the load, or raise the account's rate limit.",
    "http_503": "Lower the load, or lengthen the server's queue.",
}


def _interrupted(analysis: Analysis) -> Finding | None:
    stopped, cancelled = analysis.manifest.outcome.stopped, int(analysis.columns.cut_off.sum())
    cut = f"{counted(cancelled, 'request was', 'requests were')} cut off, so the latencies leave out some slow ones."
    if stopped == "damaged":
        return _log_damaged(analysis)
    if stopped != "finished":
        message, next_step = _STOPS[stopped]
        message = f"{message} {cut}" if cancelled else message
        is_timed = analysis.spec.duration or analysis.spec.stages
        if stopped in _RESUMABLE and analysis.manifest.workload.rows and not is_timed:
            next_step = "Finish it with infermeter resume, or repeat it."
        finding = Finding("interrupted", "warning", message, next_step, {"cancelled": cancelled})
        finding.doubt = Doubt(["joules", "usd"] if stopped == "enough" else [EVERYTHING], "the run did not finish")
        return finding
    if stuck := int((analysis.unanswered & analysis.columns.cancelled).sum()):
        message = f"{counted(stuck, 'request was', 'requests were')} never answered, which counts as failing."
        step = "Look for them in the server's log, or allow a longer --drain."
        return Finding("requests_cancelled", "warning", message, step, {"cancelled": cancelled, "unanswered": stuck})
    if cancelled > analysis.columns.where("error", "worker_lost").sum():
        many = cancelled > _NOTABLE_CANCELLED * len(analysis.columns)
        finding = Finding(
            "requests_cancelled",
            "warning" if many else "info",
            cut,
            "Allow a longer --drain.",
            {"cancelled": cancelled},
        )
        if many:
            finding.doubt = Doubt([metric.name for metric in metrics.WHOLE_TIMES], "many requests were cut off")
        return finding
    return None


def _log_damaged(analysis: Analysis) -> Finding:
    outcome, lost = analysis.manifest.outcome, int(analysis.columns.where("error", RECORD_LOST).sum())
    lost_bytes = outcome.lost_log_bytes
    share = lost_bytes / max(1, lost_bytes + outcome.sound_log_bytes)
    part = f"At least {counted(lost_bytes, 'byte')} ({share:.0%}) of the log" if lost_bytes else "A part of the log"
    known = f"at least {counted(lost, 'request')}" if lost else "an unknown number of requests"
    return Finding(
        "log_damaged",
        "error",
        f"{part} is lost, with the outcome of {known}. {len(analysis.columns) - lost:,} records were recovered. "
        "The original is kept in damaged-log/.",
        "Send the lost requests again with infermeter resume, or repeat the run.",
        {"bytes": lost_bytes, "share": share, "requests": lost},
        Doubt([EVERYTHING], "records were lost"),
    )


def _failed(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    if not (failed := int(columns.failed.sum())):
        return None
    kind = next(iter(columns.counts("error", columns.failed)))
    example = next(iter(columns.counts("error_message", columns.where("error", kind))), "")
    example = " ".join(example.split())[:200].rstrip(".")
    share = failed / len(columns)
    advice = _ADVICE.get(kind, "Look for these requests in the server's log; each carries its X-Request-Id.")
    if kind == "http_429" and not analysis.manifest.workload.prescribed:
        advice += " Or allow --retries."
    guesses = columns["guessed_output_limit"][columns.where("error", kind)]
    if kind in _BAD_REQUESTS and (guess := int(np.nan_to_num(guesses).max())):
        ours = f"This route needs an output limit, and we guessed {guess:,}: give a lower one with --output-tokens."
        advice = f"{ours} Or {advice[0].lower()}{advice[1:]}"
    return Finding(
        "requests_failed",
        "error" if share > analysis.slo.most_failed_share else "warning",
        f"{failed:,} of {counted(len(columns), 'request')} failed ({share:.1%}), most often {kind}: {example}.",
        advice,
        {"failed": failed, "share": share},
    )


def _warmup_failed(analysis: Analysis) -> Finding | None:
    if not (errors := analysis.warmup_errors):
        return None
    failed, kind = sum(errors.values()), next(iter(errors))
    message = f"{counted(failed, 'warm-up request')} failed, most often with {kind}, so the server may have been cold."
    return Finding("warmup_failed", "warning", message, "Read the errors in warmup.parquet.", {"failed": failed})


def _retried(analysis: Analysis) -> Finding | None:
    attempts = analysis.columns["attempt"]
    if not (retries := int(attempts.sum())):
        return None
    requests = int((attempts > 0).sum())
    causes = [cause for cause in analysis.superseded if cause != TEMPERATURE_REFUSED]
    if analysis.superseded and not causes:
        return None
    if causes and set(causes) <= _BAD_REQUESTS:
        message = (
            f"{counted(requests, 'request')} went again with a lower token limit, as the server refused our guess."
        )
        return Finding(
            "limit_lowered", "info", message, "To set the limit, give --output-tokens.", {"requests": requests}
        )
    return Finding(
        "requests_retried",
        "warning",
        f"{counted(requests, 'request')} needed {counted(retries, 'retry', 'retries')}, most often after "
        f"{next(iter(causes), 'a failure')}. TTFT and end to end are of the last attempt; "
        "times from due, and the verdict, include them all.",
        "Lower the load until none is refused. infermeter export --superseded lists every attempt.",
        {"requests": requests, "retries": retries},
    )


def _resumed(analysis: Analysis) -> Finding | None:
    if (stretches := analysis.manifest.outcome.stretches) == 1:
        return None
    return Finding(
        "resumed",
        "warning",
        f"The timing figures come from {stretches} separate stretches laid end to end, each with its own ramp-up. "
        "Requests that were cut off between them were made again, and may have met a warm cache.",
        "To quote speed, make the run in one piece.",
        {"stretches": stretches},
        USUAL_DOUBTS["resumed"],
    )


def _redacted(analysis: Analysis) -> Finding | None:
    if not (count := int(analysis.columns.where("redacted", True).sum())):
        return None
    return Finding(
        "replies_redacted",
        "warning",
        f"{counted(count, 'reply', 'replies')} held a secret, which was taken out before any grading.",
        "If the key is made up, choose one that no answer holds. If not, find out why the server repeats it.",
        {"replies": count},
        Doubt(["quality"], "replies were changed before they were graded"),
    )


def _too_few(analysis: Analysis) -> Finding | None:
    ok = int(analysis.columns.ok.sum())
    lacking = {name: need for name, p in PERCENTILES.items() if ok < (need := requests_needed(0, p))}
    if not ok or not lacking:
        return None
    needs = ", ".join(f"{name} needs {need}" for name, need in lacking.items())
    # As many again would fail, and a run that ended by time needs more time.
    manifest, factor = analysis.manifest, max(lacking.values()) / ok
    episodes, spec = len(np.unique(analysis.columns["episode"])), analysis.spec
    more = f"--requests {math.ceil(round(factor * episodes, 6))}"
    if spec.duration and episodes < (spec.requests or math.inf):
        more = f"--duration {math.ceil(1.05 * factor * spec.duration)}s"
    if analysis.stages:
        more = f"stages {math.ceil(factor):,} times as long"
    more = "a full run" if manifest.workload.prescribed else more if analysis.stages else f"{more} or more"
    return Finding(
        "too_few_requests",
        "info",
        f"{counted(ok, 'reply is', 'replies are')} too few to bound the tail: {needs}.",
        f"Use {more} before quoting p99.",
        {"ok": ok, **lacking},
    )


def _simulated(analysis: Analysis) -> Finding | None:
    if not analysis.manifest.server.is_simulator:
        return None
    message = "The server was a simulator: these figures describe no real model or hardware."
    return Finding("simulated", "info", message, "Point --url at a real server, or use --engine.")


CHECKS = (_interrupted, _failed, _warmup_failed, _retried, _resumed, _redacted, _too_few, _simulated)
