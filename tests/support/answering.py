"""Scripted models for graded runs."""

import pyarrow.parquet as pq

import infermeter
from infermeter.spec import Spec
from infermeter.tasks.catalog import find_task
from infermeter.tasks.grader import Attempt, Grader
from infermeter.tasks.questions import load_questions
from support.responses import DONE, END, STREAM_HEAD, delta, usage


def says(text, finish="stop", **more):
    """The writes of a streamed reply."""
    return [STREAM_HEAD + delta(text, **more) + delta(finish=finish) + usage(16, 4) + DONE + END]


def asked(request):
    return request.body.get("prompt") or request.body["messages"][-1]["content"]


def answering(replies):
    """A script that gives the reply, text or writes, of the first key that is in the prompt."""

    def script(request):
        reply = next(reply for key, reply in replies.items() if key in asked(request))
        return says(reply) if isinstance(reply, str) else reply

    return script


def graded_run(server, **options):
    return infermeter.run(url=server.url, quiet=True, **options)


def scores(result):
    return pq.read_table(result.folder / "scores.parquet").to_pylist()


def outcomes(result):
    return [score["outcome"] for score in scores(result)]


def marks(answers, **options):
    """The scores of (sample, text) pairs, without a run."""
    spec = Spec.parse({"url": "unused", **options})
    task = find_task(spec)
    attempts = [Attempt(str(place), sample, "ok", text) for place, (sample, text) in enumerate(answers)]
    return (
        Grader(task, spec, spec.ca_cert)
        .grade(attempts, load_questions(task, spec).items, say=lambda message: None)
        .scores
    )
