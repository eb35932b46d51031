"""The replies that did not pass, as the report lists them."""

from collections.abc import Sequence

from infermeter.model.figures import Part
from infermeter.model.records import RequestRecord
from infermeter.render.text import both_ends
from infermeter.store.folder import RunFolder
from infermeter.tasks.agents import journal
from infermeter.tasks.panels.browsing import evenly, replies_to, within_room
from infermeter.tasks.scores import Score, read_questions
from infermeter.tasks.task import Item

# Each outcome that counts as an attempt, with its tone on the page.
OUTCOMES = {
    "passed": "good", "scored": "plain", "wrong": "bad", "unparsed": "doubt", "truncated": "doubt", "failed": "bad",
    "ungraded": "plain",
}  # fmt: skip
_MOST_SHOWN = 300
_SHOWN_CHARACTERS = 3000


class Miss(Part):
    outcome: str
    category: str | None
    score: float | None
    sample: int
    tone: str
    opening: str
    brief: str
    texts: dict[str, str]


def to_browse(folder: RunFolder, missed: Sequence[Score], *, lowest: bool) -> list[Miss]:
    """The lowest scores, or else misses from all through the run, in which every outcome has its place."""
    if lowest:
        chosen = sorted(missed, key=lambda score: score.score or 0)[: _MOST_SHOWN // 6]
    else:
        kinds = [
            of_outcome for name in OUTCOMES if (of_outcome := [score for score in missed if score.outcome == name])
        ]
        spread = [evenly(of_outcome, max(10, len(of_outcome) * _MOST_SHOWN // len(missed))) for of_outcome in kinds]
        chosen = sorted((score for of_outcome in spread for score in of_outcome), key=lambda score: score.sample)
    items = read_questions(folder, sorted({score.sample for score in chosen}))
    replies = replies_to(folder, [score.request_id for score in chosen])
    for name, end in journal.read(folder).ends.items():
        if name in replies and (end.answer or end.why):  # A user's agent answers for itself.
            replies[name].text, replies[name].error_message = end.answer, end.why
    return within_room([_entry(score, items.get(score.sample), replies[score.request_id]) for score in chosen])


def _entry(score: Score, item: Item | None, reply: RequestRecord) -> Miss:
    question, expected = (item.question, item.expected) if item else ("", "")
    texts = {
        "Question": question,
        "Reasoning": "" if reply.text.strip() else reply.reasoning,
        "Reply": reply.text,
        "Answer found": score.extracted,
        "Expected": expected,
        "Why": reply.error_message or score.note,
    }
    brief = score.extracted is not None and max(len(score.extracted), len(expected)) <= 24
    return Miss(
        score.outcome, score.category, score.score, score.sample, OUTCOMES[score.outcome],
        opening=" ".join(question.removeprefix("Question:").removeprefix("Problem:").split())[:200],
        brief=f"{score.extracted}, not {expected}" if brief and score.outcome == "wrong" else "",
        texts={label: both_ends(text, _SHOWN_CHARACTERS) for label, text in texts.items() if text},
    )  # fmt: skip
