"""An episode of several turns, each sent when the reply before it has ended."""

from collections.abc import Sequence

import msgspec

from infermeter.model.episode import Client, Message, Request, Sample, as_messages
from infermeter.model.records import HUNG_UP
from infermeter.workloads.reasoning import after_reasoning


class Turn(msgspec.Struct, frozen=True, gc=False):
    """A turn after the first."""

    # The recorded reply to the turn before. If there is none, the model's own takes its place.
    reply: Sequence[Message]
    messages: Sequence[Message]
    max_tokens: int | None = None
    think_s: float = 0


def _answer(text: str) -> str:
    """A chat keeps no reasoning in its history. A reply with none stays as it is, and so matches the server's cache."""
    answer = after_reasoning(text)
    return text if answer == text else answer.lstrip()


async def converse(sample: Sample, client: Client) -> None:
    """`sample.script` holds the later turns, if there are any."""
    request = sample.request
    if sample.script:
        client.keep_together()
    record = await client.send(request)
    turn: Turn
    for turn in sample.script or ():
        if record.error == HUNG_UP or (not turn.reply and record.status != "ok"):
            return  # The user has left, or there is no reply to go on from.
        reply = turn.reply or [{"role": "assistant", "content": _answer(record.text)}]
        history = [*as_messages(request.prompt), *reply, *turn.messages]
        request = Request(history, turn.max_tokens, fields=request.fields, model=request.model)
        record = await client.send(request, turn.think_s)
