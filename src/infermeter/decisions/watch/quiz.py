"""An endpoint's graded task: the same few questions in every round."""

import hashlib
import threading
from dataclasses import replace

import msgspec

from infermeter.cost import tariff as tariffs
from infermeter.decisions.watch.history import UNGRADED, History, ProbeAnswer
from infermeter.decisions.watch.probing import signature
from infermeter.decisions.watch.sending import NotSentError, error_message, send
from infermeter.errors import InfermeterError
from infermeter.model.records import RequestRecord
from infermeter.spec import Spec
from infermeter.tasks.catalog import find_task
from infermeter.tasks.grader import Attempt, Grader
from infermeter.tasks.questions import load_questions
from infermeter.tasks.scores import Score
from infermeter.tasks.workload import QuestionWorkload
from infermeter.wire.discovery import discover
from infermeter.workloads import media

# For a question with no limit of its own, where its tokens count against a daily cap.
_OUTPUT_TOKENS = 1024
_CUT = (
    f"The reply was cut at the {_OUTPUT_TOKENS:,} tokens that max_daily_cost sets aside. "
    "Leave that out, or give the rows a max_tokens of their own"
)
# Grading forks, and a child must not inherit the pipes of another endpoint's graders.
_grading = threading.Lock()


class TaskProbe:
    def __init__(self, name: str, spec: Spec, history: History, cap: float | None) -> None:
        self._name, self._spec, self._history, self._cap = name, spec, history, cap
        try:
            self._task = task = find_task(spec)
            if task.judged or task.adapt:
                raise InfermeterError(
                    "a watch takes no task that needs a judge or makes its prompts as it runs. "
                    "Give one such as gsm8k or mmlu, or a dataset and another grader."
                )
            self._grader, questions = Grader(task, spec, spec.ca_cert), load_questions(task, spec)
            workload = QuestionWorkload(task, spec, questions)
        except InfermeterError as error:
            raise InfermeterError(f"The task of {name}: {error}") from None
        samples, self._models = workload.samples, workload.models
        self._items, self._numbers = questions.items, [sample.position for sample in samples]
        self._requests = [sample.request for sample in samples]
        self._limited = [
            msgspec.structs.replace(sample.request, max_tokens=sample.request.max_tokens or _OUTPUT_TOKENS)
            for sample in samples
        ]
        expected = [item.expected for item in self._items.values()]
        alike = [signature(spec), task.rule, spec.pass_mark, self._numbers, self._limited, expected]
        self._signature = hashlib.sha256(msgspec.json.encode(alike)).hexdigest()[:12]

    def answers_since(self, time: float) -> list[ProbeAnswer]:
        return [answer for answer in self._history.answers_since(self._name, time) if answer.task == self._signature]

    def ask(self, time: float) -> list[ProbeAnswer]:
        spec, blank = self._spec, ProbeAnswer(self._name, time, self._signature)
        forms = media.forms_of(request.prompt for request in self._requests)
        try:
            server = discover(spec, spec.url[0], fixed_output=False, forms=forms, row_models=self._models)
        except InfermeterError as error:
            failed = replace(blank, error="unreachable", message=str(error)[:500])
            return self._keep([replace(failed, question=index) for index in self._numbers])
        try:
            tariff = tariffs.resolve(spec, server.info, self._models)
            requests = self._limited if self._cap and tariff and tariff.tiers else self._requests
            records, refund = send(spec, server, tariff, requests, self._history, time, self._cap)
        except NotSentError as why:
            return self._keep([replace(blank, error=why.kind, message=why.message)])
        attempts = [
            Attempt(
                record.request_id,
                self._numbers[record.sample],
                record.status or "failed",
                record.text,
                record.finish_reason,
            )
            for record in records
        ]
        with _grading:
            scores = self._grader.grade(attempts, self._items, say=lambda _: None).scores
        return self._keep([self._answer(blank, *pair) for pair in zip(records, scores, strict=True)], refund)

    def _answer(self, blank: ProbeAnswer, record: RequestRecord, score: Score) -> ProbeAnswer:
        """An error may quote a question, which a private task's must not."""
        blank, private = replace(blank, question=score.sample), self._task.private
        if record.status != "ok":
            return replace(blank, error=record.error or "empty", message=None if private else error_message(record))
        is_our_limit = record.requested_output_tokens == _OUTPUT_TOKENS and not self._requests[record.sample].max_tokens
        if score.outcome == "truncated" and is_our_limit:
            return replace(blank, error="truncated", message=_CUT)
        if score.score is None:
            return replace(blank, error=UNGRADED, message=(score.note or "").partition(":")[0])
        return replace(blank, score=score.credit)

    def _keep(self, answers: list[ProbeAnswer], refund_usd: float = 0) -> list[ProbeAnswer]:
        self._history.record_answers(answers, refund_usd)
        return answers
