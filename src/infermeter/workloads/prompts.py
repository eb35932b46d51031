"""Finds what a row asks: text, token ids, chat messages, a conversation or a batch body."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import msgspec

from infermeter.errors import did_you_mean
from infermeter.model.episode import Message, Request, as_messages
from infermeter.spec.groups.workload import WorkloadOptions
from infermeter.spec.template import Template
from infermeter.workloads.conversation import Turn
from infermeter.workloads.files import Row, plain_name
from infermeter.workloads.files.row import shown
from infermeter.workloads.media import has_placeholder
from infermeter.workloads.media_reader import MediaReader
from infermeter.workloads.media_rows import with_media
from infermeter.workloads.messages import TurnMessages, exchanges, read_history, read_messages, with_system

# In order of preference.
_CHATS = ("messages", "conversations", "conversation", "turns")
_TEXTS = ("prompt", "question", "instruction", "input", "problem", "query", "article", "text", "text_input")
_IDS = ("prompt_token_ids", "input_ids", "token_ids", "tok_input")
_SYSTEM = ("system_prompt", "system", "system_message")
_OUTPUT_LENGTHS = (
    "output_tokens", "max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "output_length",
    "output_len", "output_tokens_count",
)  # fmt: skip
# Fields of a batch body that the run decides, or that become the prompt.
NOT_PASSED_ON = {"model", "stream", "stream_options", "messages", "prompt", *_OUTPUT_LENGTHS}


class Prompted(msgspec.Struct, frozen=True, gc=False):
    """What one episode asks."""

    request: Request
    later: Sequence[Turn] = ()
    category: str | None = None


def expected_columns(spec: WorkloadOptions) -> Sequence[str]:
    if spec.template:
        return spec.template.columns
    return [spec.prompt_column] if spec.prompt_column else [*_CHATS, *_TEXTS, *_IDS]


def fill_template(template: Template, row: Row) -> str:
    def value_of(column: str) -> str:
        row.get(name := named_column(row, column, "--template"))  # It refuses a workbook's error.
        value = row.fields[name]
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False, default=str)
        return "" if value is None else str(value)

    prompt = template.fill(value_of)
    if all(row.get(column) is None for column in template.columns):
        raise row.error("the columns of --template are empty")
    return prompt


def output_length(row: Row) -> int | None:
    return None if row.get(*_OUTPUT_LENGTHS) is None else row.whole(*_OUTPUT_LENGTHS, lowest=1)


def category(row: Row) -> str | None:
    return row.optional_text("category")


class PromptReader:
    """The first row decides which column holds the prompt."""

    def __init__(self, spec: WorkloadOptions, first: Row) -> None:
        self._spec = spec
        self.column = None if spec.template else _prompt_column(spec, first)
        self._name = plain_name(self.column or "")
        self._joins_input = self._name == "instruction" and not spec.prompt_column
        self._media = MediaReader(spec.dataset)

    def read(self, row: Row) -> Prompted | None:
        """None for a conversation in which the user never speaks. A template takes media only if it places some."""
        if (item := self._without_media(row)) is None:
            return None
        request, later = item.request, item.later
        if not self._spec.template or has_placeholder(str(request.prompt)):
            request, later = with_media(self._media, row, request, later)
        return Prompted(request, later, category(row))

    def _without_media(self, row: Row) -> Prompted | None:
        if self.column is None:
            assert self._spec.template
            return Prompted(Request(fill_template(self._spec.template, row), output_length(row)))
        value = row.value(self.column)
        if self._name == "body" and not self._spec.prompt_column:
            return Prompted(_batch_request(row))
        if isinstance(value, list) or self.column.lower() in (*_CHATS, *_IDS):
            return self._from_list(row, self.column)
        text = row.text(self.column)
        if self._joins_input and (more := row.optional_text("input", "context")):
            text += "\n\n" + more
        if self._spec.prompt_column or not ((history := read_history(row)) or row.optional_text(*_SYSTEM)):
            return Prompted(Request(text, output_length(row)))
        messages = with_system(row.optional_text(*_SYSTEM), [*history, *as_messages(text)])
        return Prompted(Request(messages, output_length(row)))

    def _from_list(self, row: Row, column: str) -> Prompted | None:
        values, limit = row.items(column), output_length(row)
        if not values and self._name.startswith("conversation"):
            return None
        if values and type(values[0]) is int:
            return Prompted(Request(_token_ids(row, column), limit))
        if values and isinstance(values[0], str):
            if self._name not in _CHATS and not self._spec.prompt_column:
                raise row.error(
                    f"'{column}' is a list of texts. Give each a row, or call it 'turns' for a conversation"
                )
            turns = [TurnMessages([_user_turn(row, column, text)], []) for text in values]
        else:
            messages = _messages(row, column)
            is_one_request = self._name not in _CHATS[1:] and messages[-1]["role"] != "assistant"
            whole = is_one_request and not (self._spec.history or self._spec.turns or self._spec.think_time)
            turns = [TurnMessages(messages, [])] if whole else exchanges(messages)
        if not turns:
            return None
        request = Request(with_system(row.optional_text(*_SYSTEM), turns[0].asked), limit, fields=chat_fields(row))
        later = [Turn(before.reply, turn.asked, limit) for before, turn in itertools.pairwise(turns)]
        return Prompted(request, later)


def _tool(stored: Any) -> Any:
    """ShareGPT lists bare functions."""
    is_bare = isinstance(stored, dict) and "name" in stored and not {"type", "input_schema"} & stored.keys()
    return {"type": "function", "function": stored} if is_bare else stored


def chat_fields(row: Row) -> dict[str, Any] | None:
    fields = {
        "tools": row.get("tools") and [_tool(tool) for tool in row.items("tools")],
        "tool_choice": row.get("tool_choice"),
        "response_format": row.get("response_format") and row.mapping("response_format"),
    }
    return {name: value for name, value in fields.items() if value} or None


def is_batch_body(body: dict[str, Any]) -> bool:
    return any(body.get(name) is not None for name in ("messages", "prompt", "input"))


def check_one_reply(body: Row) -> None:
    if body.get("n") not in (None, 1):
        raise body.error("'n' cannot be above 1: TPOT needs one reply in a stream")


def _prompt_column(spec: WorkloadOptions, row: Row) -> str:
    if spec.prompt_column:
        return named_column(row, spec.prompt_column, "--prompt-column")
    if isinstance(body := row.get("body"), dict) and (is_batch_body(body) or not row.column(*_CHATS, *_TEXTS, *_IDS)):
        return str(row.column("body"))
    for name in (*_CHATS, *_TEXTS, *_IDS):
        # A column of that name may hold something else, such as the number of turns.
        value = row.get(name)
        counts_turns = name in _CHATS and str(value).strip().isdigit()
        if (column := row.column(name)) and not (counts_turns or isinstance(value, dict)):
            return column
    if column := row.column(*_CHATS, *_TEXTS):
        return column  # Reading it will say what is wrong with it.
    if row.column("input_length", "ContextTokens", "Request tokens"):
        raise row.error("this has lengths and no prompts, so it looks like a trace. Give it to --trace")
    raise row.error(
        f"found no column such as prompt, question, text or messages; the row has {row.columns()}. "
        "Name one with --prompt-column, or several with --template"
    )


def named_column(row: Row, name: str, flag: str) -> str:
    if (column := row.column(name)) is None:
        raise row.error(f"{flag} names '{name}', but the row has {row.columns()}.{did_you_mean(name, row.fields)}")
    return column


def _user_turn(row: Row, column: str, text: Any) -> Message:
    if not (isinstance(text, str) and text.strip()):
        raise row.error(f"each turn in '{column}' must be text that is not empty, not {shown(text)}")
    return {"role": "user", "content": text}


def _token_ids(row: Row, column: str) -> list[int]:
    ids = row.items(column)
    if set(map(type, ids)) != {int} or min(ids) < 0 or max(ids) >= 2**32:
        raise row.error(f"'{column}' must hold only token ids, which are whole numbers from 0")
    return ids


def _messages(row: Row, column: str) -> list[Message]:
    if not (stored := row.items(column)):
        raise row.error(f"'{column}' is empty")
    return read_messages(row, column, stored)


def _batch_request(row: Row) -> Request:
    """One line of an OpenAI batch file, for the chat, completions or responses route."""
    body = row.inner("body")
    route = str(row.get("url") or "").rstrip("/").rpartition("/")[2]
    if route not in ("", "completions", "responses"):
        raise row.error(f"the request is for {shown(row.get('url'))}, which generates no text")
    check_one_reply(body)
    value = body.value("messages", "prompt", "input")
    column = str(body.column("messages", "prompt", "input"))
    prompt: str | list[Message] | list[int]
    if column != "messages" and not isinstance(value, list):
        prompt = body.text(column)
    else:
        prompt = _token_ids(body, column) if column == "prompt" else _messages(body, column)
    if column != "input":
        fields = {name: value for name, value in body.fields.items() if name not in NOT_PASSED_ON}
        return Request(prompt, output_length(body), fields=fields or None)
    if others := set(body.fields) - NOT_PASSED_ON - {"input", "instructions", "temperature", "top_p"}:
        raise body.error(f"cannot pass on {shown(min(others))} from a responses body. Give it with --extra-body")
    if instructions := body.optional_text("instructions"):
        prompt = with_system(instructions, as_messages(prompt))
    fields = {name: body.number(name) for name in ("temperature", "top_p") if body.get(name) is not None}
    return Request(prompt, output_length(body), fields=fields or None)
