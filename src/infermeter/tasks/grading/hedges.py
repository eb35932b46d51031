"""Tells two numbers that are offered as alternatives, as in "12, or perhaps 13", from two that are merely near."""

import re

from infermeter.tasks.grading.cues import MAYBE, OR

_LONGEST_GAP = 160
_OR = rf"(?:\b{OR}(?!\w)|或者?|または)"
_LIST_GOES_ON = re.compile(rf"(?:, [$€£]?-?[\d.]{{1,30}}){{0,20}},? {OR} [$€£]?-?\d")
_DOUBT = rf"\b(?:{MAYBE}|probably|alternatively|otherwise|(?:could|might|may) (?:\w+ )?be)\b"
_FILLER = (
    rf"(?:[\s,:*$€£(\\{{~]|{_DOUBT}|\b(?:it|is|else|about|around|roughly|approximately|even|the|answer|boxed)\b)"
    r"{0,20}\Z"
)
_JOINED = re.compile(rf"(?P<unit>[^\d\n.,;(]{{0,30}}?)(?P<pause>[.,;(][\s(]{{0,3}})?{_OR}(?P<rest>{_FILLER})", re.I)
_SECOND_THOUGHT = re.compile(
    rf"(?:\b(?:or|but|though|although|however)\b[^\d\n.]{{0,60}}{_DOUBT}|\balternatively\b"
    rf"|\b(?:could|might|may) (?:also|instead|equally) be|[,(] ?(?:{MAYBE})\b){_FILLER}",
    re.I,
)
_CONDITIONAL = re.compile(
    rf"[^\d\n.]{{0,20}}\b(?:if|according to|by the|per the|using)\b[^\n.]*\b(?:or|otherwise)\b{_FILLER}", re.I
)
_BETWEEN = re.compile(r"(?<!difference )\bbetween [$€£*]{0,3}\Z", re.I)
_UNIT = re.compile(
    r"[\s*$}]{0,4}(?!(?:if|depending|according|by|using|when|in)\b)(%|(?:\w{1,20} )?(?:per|an?) \w+|[^\W\d]*)", re.I
)
_WORKING = re.compile(r"[^\n=.,]{0,30}=| ?[-+*/\u00d7] ?\d")


def are_alternatives(first: re.Match[str], second: re.Match[str]) -> bool:
    """Of two numbers in a row. "120 minutes, or 2 hours" gives one answer twice."""
    text = first.string
    if len(gap := text[first.end() : second.start()]) > _LONGEST_GAP:
        return False
    if re.fullmatch(r"[^\d\n.,]{0,20} and [$€£*]{0,3}", gap):
        return bool(_BETWEEN.search(text, max(0, first.start() - 12), first.start()))
    if re.fullmatch(r", [$€£]?", gap) and _LIST_GOES_ON.match(text, second.end()):
        return True
    if _WORKING.match(text, second.end()):
        return False
    if _SECOND_THOUGHT.search(gap) or _CONDITIONAL.match(gap):
        return True
    if not (joined := _JOINED.match(gap)):
        return False
    ours, theirs = _unit(first), _unit(second)
    if ours == theirs or not (theirs or ours == "%"):
        return True
    return not (joined["unit"].strip(" *$}") or joined["pause"] or theirs == "%")


def _unit(number: re.Match[str]) -> str:
    match = _UNIT.match(number.string, number.end())
    return match[1].lower() if match else ""
