"""Keeps a task's text out of the record log, and so out of the run folder."""

from msgspec.structs import replace

from infermeter.errors import InfermeterError
from infermeter.load.client import Recorder
from infermeter.model.records import RequestRecord
from infermeter.spec.parts import GradedOptions
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.tasks.catalog import find_task
from infermeter.tasks.scores import read_scores

WITHHELD = "(withheld)"
# The messages of these failures are ours. A server's may quote the prompt.
_OUR_ERRORS = (None, "timeout", "connect", "client_limit")


def check_rule(folder: RunFolder, spec: GradedOptions) -> None:
    """A hidden test's earlier scores stand when it is resumed, so the rest must be graded alike."""
    if folder.scores.exists() and (before := read_scores(folder)[0].rule) != (now := find_task(spec).rule):
        raise InfermeterError(
            f"This hidden test was graded by the rule {before}, and the rest would be by {now}. Start a new run."
        )


def lost_episodes(folder: RunFolder) -> set[int]:
    """Those of a hidden test that were answered but not graded. Their replies are gone, so they are asked again."""
    scores = read_scores(folder)[1] if folder.scores.exists() else []
    graded = {score.request_id for score in scores if score.outcome != "ungraded"}
    records = list(tables.read_records(folder.requests, ["episode", "request_id", "status"]))
    answered = {record.episode for record in records if record.status == "ok"}
    return answered - {record.episode for record in records if record.request_id in graded}


class Withholding:
    """Withholds the prompts. With `replies_too`, the replies are kept only in memory, to be graded."""

    def __init__(self, log: Recorder, *, replies_too: bool) -> None:
        self._log, self._replies_too = log, replies_too
        self.replies: dict[str, str] = {}
        self.first_error: str | None = None

    def sent(self, record: RequestRecord) -> None:
        self._log.sent(self._withheld(record))

    def ended(self, record: RequestRecord) -> None:
        if self._replies_too:
            self.replies[record.request_id] = record.text
        if record.error not in _OUR_ERRORS:
            self.first_error = self.first_error or record.error_message
        self._log.ended(self._withheld(record))

    def _withheld(self, record: RequestRecord) -> RequestRecord:
        message = record.error_message if record.error in _OUR_ERRORS else WITHHELD
        record = replace(record, prompt_start="", error_message=message)
        if not self._replies_too:
            return record
        # TPOT depends on whether there was any reasoning, so a mark stays in its place.
        return replace(record, text="", reasoning=record.reasoning and WITHHELD, tool_calls=record.tool_calls and "[]")
