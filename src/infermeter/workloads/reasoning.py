"""Finds the reasoning that a server with no parser for it leaves in a reply's text."""

import itertools
import re
from collections.abc import Iterator

_TAGS = "think|thinking|thought|reasoning|seed:think"
_OPENS = re.compile(
    rf"<(?:{_TAGS})>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought)\|>|<\|channel>thought", re.I
)
_CLOSES = re.compile(rf"</(?:{_TAGS})>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought)\|>|<channel\|>", re.I)
_LEADS = re.compile(rf"\s*(?:{_OPENS.pattern})", re.I)
_HARMONY_FINAL = re.compile(r"<\|channel\|>\s*final\b[^\n]{0,60}?<\|message\|>|(?<![a-z] )assistantfinal")
_HARMONY_ANALYSIS = re.compile(r"<\|channel\|>analysis")
_IN_A_SENTENCE = re.compile(r"[\w,:] \Z|\(\Z")
_SENTENCE_GOES_ON = re.compile(r" [a-z(]|[.,;:!?)]|\s*\Z")
_MOST_TAGS, _LONGEST_LINE = 100, 500


def after_reasoning(text: str) -> str:
    return text[answer_in(text)]


def may_hold_reasoning(text: str) -> bool:
    """Far quicker than looking for the tags."""
    return any(sign in text for sign in ("</", "[/", "|>", "◁", "assistantfinal")) or bool(_LEADS.match(text))


def answer_in(text: str) -> slice:
    """What follows the reasoning that a reply starts with. Reasoning that never closes leaves no answer.

    A closing tag is enough, since many chat templates put the opening one in the prompt.
    """
    may_be_harmony = "<|channel|>" in text or "assistantfinal" in text  # Its pattern is slow on a long text.
    before, start, nothing = 0, 0, slice(len(text), len(text))
    if may_be_harmony and (finals := list(_used(_HARMONY_FINAL, text))):
        text = text[(before := finals[-1].end()) :]
    elif any(_used(_HARMONY_ANALYSIS, text)):
        return nothing
    if (closing := next(_used(_CLOSES, text), None)) and not _OPENS.search(text, 0, closing.start()):
        start = closing.end()
    while opening := _LEADS.match(text, start):
        if not (closing := _closing(opening)):
            return nothing
        start = closing.end()
    # A model that has reasoned may fall to it again after its answer.
    if start and (opening := next(_used(_OPENS, text, start), None)):
        closing = _closing(opening)
        if not closing or not text[closing.end() :].strip():
            return slice(before + start, before + opening.start())
    return slice(before + start, before + len(text))


def _closing(opening: re.Match[str]) -> re.Match[str] | None:
    """Reasoning may speak of tags too. If none seems to be in use, the first must be."""
    text, start = opening.string, opening.end()
    return next(_used(_CLOSES, text, start), None) or _CLOSES.search(text, start)


def _used(tags: re.Pattern[str], text: str, start: int = 0) -> Iterator[re.Match[str]]:
    return (tag for tag in itertools.islice(tags.finditer(text, start), _MOST_TAGS) if not _is_mentioned(tag))


def _is_mentioned(tag: re.Match[str]) -> bool:
    """A tag in quotes, in a block of code or in the middle of a sentence is only text."""
    text, (start, end) = tag.string, tag.span()
    before = text[max(0, start - _LONGEST_LINE) : start].rpartition("\n")[2]
    after = text[end : end + _LONGEST_LINE].partition("\n")[0].replace("```", "")
    if any(before.count(quote) % 2 and after.count(quote) % 2 for quote in '`"') or before[-1:] == after[:1] == "'":
        return True
    if text.count("```", 0, start) % 2 and text.count("```", end) % 2:
        return True
    return bool(_IN_A_SENTENCE.search(before) and (tag.re is _OPENS or _SENTENCE_GOES_ON.match(text, end)))
