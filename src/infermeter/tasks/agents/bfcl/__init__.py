"""BFCL (Patil et al.), single turn: the model's calls are matched against an answer, and nothing is run."""

from collections.abc import Sequence

import msgspec

from infermeter.spec.parts import QuestionOptions
from infermeter.tasks.agents.bfcl import data
from infermeter.tasks.agents.bfcl.matching import mismatch
from infermeter.tasks.agents.suite import Case, Cases, Suite, World, drawn
from infermeter.tasks.agents.tools import AskedCall

RULE = "bfcl-ast-1"


class ExpectedCalls(World):
    def __init__(self, case: Case) -> None:
        self._case, self._answer = case, msgspec.convert(case.key, data.AnswerKey)

    def is_useful(self, call: AskedCall, result: str) -> bool:
        return False

    def fault(self, reply: str, calls: Sequence[AskedCall]) -> str | None:
        case, answer = self._case, self._answer
        if answer.truth:
            return mismatch(calls, answer.truth, answer.functions, data.LANGUAGES.get(str(case.category)))
        made = [call for call in calls if call.arguments is not None]
        if case.fewest_calls:
            return None if made else "it made no call"
        return "it made a call, though no function fits" if made else None


def _cases(spec: QuestionOptions) -> Cases:
    path = data.locate(spec.dataset)
    files = data.files_in(path).items()
    return drawn([case for entry in files for case in data.read_subset(*entry, literals_as_text=True)], spec, path.name)


SUITE = Suite(
    name="bfcl",
    about="Berkeley Function Calling Leaderboard, single turn",
    rule=RULE,
    cases=_cases,
    open=ExpectedCalls,
    pass_metric="accuracy",
)
