"""The MLCommons agent replay format: one message a row, with the rows of a conversation together."""

import itertools
from collections.abc import Iterable, Iterator

from infermeter.model.episode import Message, Request
from infermeter.workloads.conversation import Turn
from infermeter.workloads.files import Row
from infermeter.workloads.files.row import shown
from infermeter.workloads.messages import read_message, with_system
from infermeter.workloads.prompts import Prompted, category, chat_fields, output_length

COLUMNS = ("conversation_id", "turn", "role")


def is_replay(first: Row) -> bool:
    return _is_metadata(first) or all(first.column(name) for name in COLUMNS)


def read_replay(rows: Iterable[Row]) -> Iterator[tuple[Row, Prompted]]:
    """Each conversation, with its first row."""
    seen: set[str] = set()
    messages = itertools.filterfalse(_is_metadata, rows)
    for name, together in itertools.groupby(messages, lambda row: row.text("conversation_id")):
        turns = list(together)
        if name in seen:
            raise turns[0].error(f"the rows of conversation {shown(name)} must follow one another")
        seen.add(name)
        turns.sort(key=lambda row: row.whole("turn"))
        for before, row in itertools.pairwise(turns):
            if row.whole("turn") != before.whole("turn") + 1:
                raise row.error(f"turn {row.whole('turn')} follows turn {before.whole('turn')} in {shown(name)}")
        yield turns[0], _conversation(turns)


def _is_metadata(row: Row) -> bool:
    return row.fields.get("_type") == "dataset_metadata"


def _conversation(rows: list[Row]) -> Prompted:
    """Each user or tool row is a request. `delay_seconds` is the pause before it."""
    turns: list[Turn] = []
    before: list[Message] = []
    usual_limit = output_length(rows[0])
    for row in rows:
        messages = _messages(row)
        if messages[0]["role"] not in ("user", "tool"):
            before += messages
            continue
        if turns and not before:
            raise row.error("the turn before this one has no recorded reply")
        if (delay := 0 if row.get("delay_seconds") is None else row.number("delay_seconds")) < 0:
            raise row.error("'delay_seconds' must be 0 or more")
        turns.append(Turn(before, messages, output_length(row) or usual_limit, delay))
        before = []
    if not turns:
        raise rows[0].error("the conversation has no user row")
    first, *later = turns
    system = next(filter(None, (row.optional_text("system") for row in rows)), None)
    fields = next(filter(None, map(chat_fields, rows)), None)
    request = Request(with_system(system, [*first.reply, *first.messages]), first.max_tokens, fields=fields)
    return Prompted(request, later, category(rows[0]))


def _messages(row: Row) -> list[Message]:
    if results := row.get("tool_results") and row.items("tool_results"):
        tagged = [result | {"role": "tool"} if isinstance(result, dict) else result for result in results]
        return [read_message(row, f"tool result {ordinal}", result) for ordinal, result in enumerate(tagged, 1)]
    fields = {name: value for name, value in row.fields.items() if name == "content" or row.get(name) is not None}
    if row.get("tool_calls") is not None:
        fields["tool_calls"] = row.items("tool_calls") or None
    return [read_message(row, "the message", fields)]
