"""Tells which earlier call a call goes on from, by the history that it repeats."""

import itertools
from collections import defaultdict, deque
from dataclasses import dataclass

from infermeter.agents.calls import Call, CallMessage
from infermeter.model.records import RequestRecord

_MOST_ALIKE, _MOST_PLAIN = 256, 512
_KEPT_CHARACTERS, _LONGEST_TAIL = 200, 8
# A reply or an id that is shorter may recur by chance.
_DISTINCT_TEXT, _DISTINCT_ID = 64, 12


@dataclass(slots=True, eq=False)
class SeenCall:
    """A call, from when it arrives."""

    system: int
    # An earlier call of the same episode, and the one whose history it continues.
    kin: "SeenCall | None" = None
    parent: "SeenCall | None" = None
    episode: int | None = None
    turn: int = 0
    # Whether a later call has continued it or, if it failed, tried it again.
    is_taken_up: bool = False
    is_answered: bool | None = None
    # The hashes of its last messages.
    tail: tuple[int, ...] = ()
    # The end of the reply, and the ids of its tool calls.
    reply: str = ""
    ids: tuple[str, ...] = ()

    def was_answered_by(self, said: list[CallMessage]) -> bool:
        return any(message.text.strip().endswith(self.reply) for message in said if self.reply) or any(
            name in self.ids for message in said for name in message.ids
        )


class Histories:
    """System prompts are left out of a history, since some agents write the time into theirs."""

    def __init__(self) -> None:
        self._by_history: dict[int, deque[SeenCall]] = defaultdict(lambda: deque(maxlen=_MOST_ALIKE))
        self._by_last: dict[int, deque[SeenCall]] = defaultdict(lambda: deque(maxlen=_MOST_ALIKE))
        # By a reply's end, its tool calls or its id. None where several had the same.
        self._by_reply: dict[str, SeenCall | None] = {}
        self._plain = deque[tuple[str, SeenCall]](maxlen=_MOST_PLAIN)
        # The first characters of those, which mostly show at once that none fits.
        self._plain_heads = deque[str](maxlen=_MOST_PLAIN)

    def link(self, call: Call, said: list[CallMessage]) -> SeenCall:
        seen = SeenCall(hash(tuple(message.text for message in said if message.role == "system")))
        spoken = [message for message in said if message.role != "system"]
        chain = [hash(call.api)]
        for each in spoken:
            chain.append(hash((chain[-1], each)))
        alike = self._by_history[chain[-1] if spoken else hash(call.raw)]
        if failed := next(
            (earlier for earlier in alike if earlier.is_answered is False and not earlier.is_taken_up), None
        ):
            seen.kin, seen.parent = failed, failed.parent
        elif isinstance(previous := call.body.get("previous_response_id"), str):
            seen.kin = seen.parent = self._by_reply.get(previous)
        elif len(spoken) == 1 and call.api != "embeddings":
            seen.kin = seen.parent = self._extended(spoken[0].text, seen)
        elif call.api not in ("completions", "embeddings"):
            continued = self._continued(chain, spoken, seen.system) or self._overlapping(spoken)
            seen.kin = seen.parent = continued or self._quoted(spoken)
        if spoken:
            seen.tail = tuple(map(hash, spoken[-_LONGEST_TAIL:]))
            self._by_last[seen.tail[-1]].append(seen)
        if seen.kin:
            seen.kin.is_taken_up = True
        alike.append(seen)
        return seen

    def ended(
        self, seen: SeenCall, record: RequestRecord | None, ids: tuple[str, ...], response_id: str | None
    ) -> None:
        seen.is_answered = bool(record and record.status == "ok")
        seen.reply, seen.ids = record.text.strip()[-_KEPT_CHARACTERS:] if record else "", ids
        marks = [name for name in ids if len(name) >= _DISTINCT_ID] + [seen.reply] * (len(seen.reply) >= _DISTINCT_TEXT)
        for mark in marks:
            self._by_reply[mark] = None if mark in self._by_reply else seen
        if response_id:
            self._by_reply[response_id] = seen

    def _continued(self, chain: list[int], spoken: list[CallMessage], system: int) -> SeenCall | None:
        """The call whose messages are the longest start of these. Of several, the one whose reply comes next."""
        for length in range(len(spoken) - 1, 0, -1):
            after = spoken[length : length + 3]
            ranks = {
                earlier: (
                    earlier.was_answered_by(after),
                    not earlier.is_taken_up,
                    earlier.system == system,
                    earlier.is_answered is True,
                )
                for earlier in self._by_history.get(chain[length], ())
            }
            # An agent may reword a reply. Then only an episode that still waits for its next call can be meant.
            fitting = [
                earlier for earlier, (quoted, waiting, alike, _) in ranks.items() if quoted or (waiting and alike)
            ]
            if fitting:
                return max(fitting, key=ranks.__getitem__)
        return None

    def _overlapping(self, spoken: list[CallMessage]) -> SeenCall | None:
        """For an agent that keeps only its latest messages: a call that ended with those before its last reply."""
        at = next((index for index in range(len(spoken) - 1, 0, -1) if spoken[index].role == "assistant"), 0)
        kept = [hash(message) for message in spoken[max(0, at - _LONGEST_TAIL) : at]]

        def overlap(earlier: SeenCall) -> int:
            pairs = zip(reversed(earlier.tail), reversed(kept), strict=False)
            return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))

        candidates = self._by_last.get(kept[-1], ()) if kept else ()
        fitting = [
            earlier for earlier in candidates if not earlier.is_taken_up and earlier.was_answered_by(spoken[at:])
        ]
        return max(fitting, key=overlap, default=None)

    def _quoted(self, spoken: list[CallMessage]) -> SeenCall | None:
        """For an agent that drops or rewrites old messages: the one call that gave its last reply."""
        last = next((message for message in reversed(spoken) if message.role == "assistant"), None)
        marks = [*last.ids, last.text.strip()[-_KEPT_CHARACTERS:]] if last else []
        return next(filter(None, map(self._by_reply.get, marks)), None)

    def _extended(self, prompt: str, seen: SeenCall) -> SeenCall | None:
        """A lone text, such as a scratchpad, goes on from a prompt if it also holds the reply to that."""
        fitting = [
            earlier
            for start, earlier in (self._plain if prompt.startswith(tuple(self._plain_heads)) else ())
            if earlier.reply and prompt.startswith(start) and prompt.find(earlier.reply, len(start)) >= 0
        ]
        self._plain.append((prompt, seen))
        self._plain_heads.append(prompt[:_KEPT_CHARACTERS])
        return max(reversed(fitting), key=lambda earlier: (earlier.turn, not earlier.is_taken_up), default=None)
