"""Choices that are made without a cue's letter: "It is C.", "Mercury (C)" or the option's text alone."""

import re
from collections.abc import Mapping

from infermeter.tasks.grading.cues import MAYBE, cues, past, plain

# Each letter's option, as `bare` leaves it. The text is empty where only the letters are known.
Options = Mapping[str, str]

_LONGEST = 400
# The stop of "E. coli" or "C. S. Lewis" ends no sentence.
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?![a-z]|[A-Z]\.)")
_REASON = re.compile(r",? (?:because|since|as it)\b| - (?:it|because)\b")
_SO = r"so|thus|therefore|hence"
_LEAD = re.compile(
    rf"(?:(?:{_SO}|well|clearly|I (?:think|believe|would say)(?: that)?|I'd say)[,:]? ){{0,3}}"
    r"(?:(?:it|that)(?:'s| is| (?:must|would|should) be) )?",
    re.I,
)
_IS_RIGHT = re.compile(r" is (?:correct|right|the (?:correct |right |best )?(?:answer|one))\Z")
_SUBJECT = re.compile(r"(?:(?!\. ).){1,200} (?:is|be|was):? ")
_DOUBTS = re.compile(
    r"n't\b|\b(?:not|no|never|cannot|wrong|incorrect|if|unless|whether|may|might|could|doubt|distractor|tempting"
    r"|mistake|trap|another|other|eliminat\w+|rule[ds]? out)\b",
    re.I,
)
_LETTER = r"(?:[Oo]ption |[Cc]hoice )?\(?(?P<letter>[A-Z]{1,2})\)?"
_LETTER_FIRST = re.compile(rf"{_LETTER}(?:(?:[.:,]| ?[-\u2014])? (?P<text>.+))?")
_LETTER_LAST = re.compile(rf"(?P<text>.+) \({_LETTER}\)")
_HEDGE = re.compile(rf"\b(?i:or|{MAYBE}),? (?:option )?\(?(?:[B-HJ-Z]\b|[AI]\b(?! [a-z]|'))")
_AFTER_CUE = re.compile(r"[\s:*]{0,9}(?:not )?")
_CLAUSE_END = re.compile(rf"\n|\Z|</answer>|[.!]\**(?= (?![a-z]))|{_REASON.pattern}")


def bare(text: str) -> str:
    return " ".join(re.sub(r"\*\*|[`$\"]", "", plain(text)).split()).strip("*_ ").removesuffix(".")


def with_letters_at_cues(text: str, options: Options) -> str:
    """With "The answer is (C)" for "The answer is Mercury"."""
    for cue in cues(text)[:20]:  # The last comes first, so the others keep their places.
        start = past(_AFTER_CUE, text, cue.end())
        rest = text[start : start + _LONGEST]
        if not (end := _CLAUSE_END.search(rest)) or not (letter := _by_text(rest[: end.start()], options)):
            continue
        below = rest[end.end() :].strip().partition("\n")[0]
        if not (_by_text(below, options) or below.lower().startswith("or ")):
            text = f"{text[:start]}({letter}){text[start + end.start() :]}"
    return text


def stated_letter(text: str, options: Options) -> str | None:
    """What the first or the last sentence chooses. Only a conclusion, as in "So, C.", may differ from the others."""
    lines = [line for line in text.split("\n") if line.strip()]
    spans = [span for line in lines[:20] + lines[20:][-20:] for span in _spans(line)]
    if not spans:
        return None
    stated = [_stated(span, options) for span in spans]
    first, last = bare(lines[0]), bare(lines[-1])
    by_letter = {
        letter: span
        for span, letter in zip(spans, stated, strict=True)
        if letter and (first.startswith(span) or last.endswith(span))
    }
    concluded = [one for one, span in by_letter.items() if last.endswith(span) and re.match(rf"(?i:{_SO})\b", span)]
    if concluded:
        return concluded[0]
    if len(by_letter) != 1 or len(set(stated) - {None}) > 1 or _HEDGE.search(text):
        return None
    letter = next(iter(by_letter))
    return None if re.search(rf"\b{letter}[)*]{{0,3}} is (?:wrong|incorrect)|\b(?i:wait)\b", text) else letter


def _spans(line: str) -> list[str]:
    """Its sentences, alone and in pairs since "C. Mercury" looks like two, and the whole of it."""
    sentences = _SENTENCE_END.split(whole := bare(line))
    sentences = sentences[:10] + sentences[10:][-10:]
    pairs = [" ".join(sentences[index : index + 2]) for index in range(len(sentences) - 1)]
    return [span.removesuffix(".") for span in dict.fromkeys([whole, *pairs, *sentences]) if len(span) <= _LONGEST]


def _stated(sentence: str, options: Options) -> str | None:
    if letter := _by_text(sentence, options) or _marked(sentence, options):
        return letter
    if _HEDGE.search(sentence) or sentence.endswith("?"):
        return None
    claim = _IS_RIGHT.sub("", _REASON.split(sentence, maxsplit=1)[0].rstrip("!"))
    named = claim[past(_LEAD, claim, 0) :]
    if named != sentence and named in options:
        return named
    if letter := _by_text(named, options) or _marked(named, options):
        return letter
    subject = _SUBJECT.match(claim)
    return _marked(claim[subject.end() :], options) if subject and not _DOUBTS.search(subject[0]) else None


def _marked(phrase: str, options: Options) -> str | None:
    """A letter that is plainly an option's: "option C", "(C)", or one beside its own text."""
    for match in filter(None, (_LETTER_FIRST.fullmatch(phrase), _LETTER_LAST.fullmatch(phrase))):
        letter, text = match["letter"], match["text"]
        if letter not in options or phrase == letter:
            continue
        if not text or text.strip("()").casefold() == options[letter].strip("()").casefold():
            return letter
    return None


def _by_text(phrase: str, options: Options) -> str | None:
    """Of the one option that reads so. Where that is itself a letter, as blood groups are, the letter is meant."""
    if not (phrase := bare(phrase)) or phrase.strip("()").upper() in options:
        return None
    same = [letter for letter, text in options.items() if text == phrase]
    same = same or [letter for letter, text in options.items() if text.casefold() == phrase.casefold()]
    return same[0] if len(same) == 1 else None
