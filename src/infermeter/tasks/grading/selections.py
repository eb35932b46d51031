"""Finds the letters of a reply that chooses several options, as in "Answer: A, C"."""

import re
from collections.abc import Sequence

from infermeter.tasks.grading.boxes import final_boxes
from infermeter.tasks.grading.choices import OR_ELSE, OTHER_CUE, WHOLE, WRAP, in_latin
from infermeter.tasks.grading.cues import AND, MAYBE, cues, plain, without_afterword

_PLURAL_CUE = re.compile(
    r"\b(?:answers|(?:correct|right|true) (?:options|choices|letters|statements|ones))[*_ ]{0,4}(?:are\b|:)"
    r"|\banswer\(s\)[* ]{0,4}:|\bI(?:'d| would)? (?:choose|pick|select)\b",
    re.I,
)
_NAME = rf"(?P<name>[A-Z]{{1,26}}|[a-z](?=[,)]| and |\.?$))(?:(?=[/+][A-Z])|{WHOLE})"
_FIRST = re.compile(rf"{WRAP}(?:[-•] |(?i:both) ){{0,1}}{WRAP}{_NAME}", re.M)
_CLOSE = r"[)\]}*_`\"'$」】]{0,6}(?: \([^()\n]{2,80}\))?"
_OPEN = r"(?:[ (\[{*_`\"'$「【]|\\boxed|\\text|(?i:option) ){0,8}"
_NEXT = re.compile(
    rf"{_CLOSE}(?:(?P<or>,? ?(?:{OR_ELSE}|(?:and )?(?:{MAYBE})))|,? ?{AND}| ?[,;&+/、]| (?!\([A-Z][^)])){_OPEN}{_NAME}",
    re.M,
)
_NEXT_LINE = re.compile(rf"{_CLOSE}[.,]? {{0,3}}\n[-•* ]{{0,6}}{_OPEN}{_NAME}(?={_CLOSE}[.,]? {{0,3}}$)", re.M)
# A letter that these follow is the subject of a remark, and is not chosen.
_REMARK = re.compile(
    rf"{_CLOSE}(?: (?!(?:{AND}|{OR_ELSE}|because|since|as|only|too|are (?:both |all |the )?(?:correct|right|true))\b)"
    r"(?P<plural>are|were|sind|son|sont)?[a-z\u0430-\u044f]?(?<=[a-z\u0430-\u044f])|(?:选项|项)?(?P<all>都|均)?[是错不は])"
)
_ARE_RIGHT = re.compile(r" are (?:both |all |the )?(?:correct|right|true)\b")


def chosen_letters(text: str, letters: Sequence[str], options: Sequence[str] = ()) -> list[str] | None:
    """In order, those listed at the last cue, or else in the last sentence or at the start. "A or C" lists none."""
    text, letters = _without_option_texts(in_latin(plain(text)).strip(), letters, options), list(letters)
    cued = [cue.end() for cue in (*cues(text), *OTHER_CUE.finditer(text), *_PLURAL_CUE.finditer(text))]
    if boxes := final_boxes(text):  # Boxes that are listed together are one answer.
        cued = [start for start in cued if not boxes[0].start < start <= boxes[-1].start]
    ending = without_afterword(text)
    last_line = ending.rfind("\n") + 1
    concluded = [
        max(last_line, *(ending.rfind(mark, 0, said.start()) + len(mark) for mark in (". ", "So ", "Thus ", "ore, ")))
        for said in list(_ARE_RIGHT.finditer(ending, last_line))[-1:]
    ]
    for start in sorted(cued, reverse=True)[:20]:
        if (listed := _listed(text, start, letters)) is not None:
            return listed
    lists = [_listed(text, start, letters) or [] for start in (*concluded, last_line, 0)]
    return next((listed for listed in lists if len(listed) > 1), None)


def _without_option_texts(text: str, letters: Sequence[str], options: Sequence[str]) -> str:
    for letter, option in zip(letters, options, strict=False):
        if (option_text := in_latin(plain(option)).strip()) and option_text.lower() in text.lower():
            text = re.sub(rf"\b({letter}[)*]{{0,3}})(?:[.:]| -)?\** (?i:{re.escape(option_text)})(?!\w)", r"\1", text)
    return text


def _listed(text: str, start: int, letters: list[str]) -> list[str] | None:
    """None if no letter stands there."""
    if not (match := _FIRST.match(text, start)) or not (chosen := _letters_in(match["name"], letters)):
        return None
    first, link = chosen, _NEXT if _NEXT.match(text, match.end()) else _NEXT_LINE
    for _ in letters:
        following = link.match(text, match.end())
        if not following or not (more := _letters_in(following["name"], letters)):
            break
        if remark := _REMARK.match(text, following.end()):
            chosen = first if remark["plural"] or remark["all"] else chosen
            break
        if following.groupdict().get("or"):
            return []
        match, chosen = following, chosen | more
    return sorted(chosen, key=letters.index)


def _letters_in(name: str, letters: list[str]) -> set[str]:
    """Letters that are run together, as in "ACD", are in order. Otherwise they are a word."""
    if name.upper() in letters:
        return {name.upper()}
    return set(name) if list(name) == sorted(set(name)) and set(name) <= set(letters) else set()
