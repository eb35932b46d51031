"""The graders that several tasks share. Each applies one rule to a reply and one right answer."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from infermeter.tasks.grading import maths, numbers, quantities, rouge
from infermeter.tasks.grading.choices import chosen_letter
from infermeter.tasks.grading.code import code_blocks
from infermeter.tasks.grading.cues import plain
from infermeter.tasks.grading.mentions import says
from infermeter.tasks.grading.numerals import in_digits
from infermeter.tasks.grading.replies import before_follow_up
from infermeter.tasks.grading.selections import chosen_letters
from infermeter.tasks.grading.words import by_value, is_word
from infermeter.tasks.task import UNPARSED, Grade, ReplyText, right_if

# The name and version of each rule.
NUMBER, MATH, LETTER, ROUGE, MLPERF_ROUGE = "number-5", "math-5", "letter-4", "rouge-2", "rouge-1"
EXACT, CONTAINS, F1, JSON, REGEX = "exact-4", "contains-6", "f1-4", "json-3", "regex-3"

_HEADING = re.compile(r"\b(?:Q|Question|Problem|User|Human)\b.{0,8}:")
_BOLD = re.compile(r"(?<![\w*])\*\*(?=\S)([^*\n]{1,200})\*\*")
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_QUOTES = str.maketrans(dict.fromkeys("«»„「」", '"'))
_ARTICLES = {"a", "an", "the"}
_CURRENCIES = {"dollars", "euros", "pounds"}
_MOST_JSON_STARTS = 200


def by_number(reply: ReplyText, expected: str, question: str = "") -> Grade:
    """A reply of "5 million" is 5,000,000. It is also 5 where the question counts in millions."""
    find = partial(numbers.final_number, guess=reply.finished)
    text, expected, question = map(numbers.spelled_out, (reply.text, expected, question))
    if (value := before_follow_up(numbers.in_full(text), find)) is None:
        return UNPARSED
    wanted = numbers.parse_number(numbers.in_full(expected))
    if numbers.counts_in_scale(question, text) and before_follow_up(text, find) == wanted:
        value = wanted or value
    return right_if(value == wanted, numbers.show_number(value))


def by_maths(reply: ReplyText, expected: str, question: str = "") -> Grade:
    if (answer := before_follow_up(reply.text, partial(maths.final_expression, guess=reply.finished))) is None:
        return UNPARSED
    readings = [answer, *[maths.without_scale(answer)] * numbers.counts_in_scale(question, answer)]
    pairs = (quantities.comparable(reading, plain(expected), question) for reading in readings)
    return right_if(any(pair and maths.same_maths(*pair) for pair in pairs), answer)


def by_letter(reply: ReplyText, expected: str, letters: Sequence[str], options: Sequence[str] = ()) -> Grade:
    """Where several are right, as in "A, C", a reply must choose them all, and no other."""
    several = before_follow_up(reply.text, partial(chosen_letters, letters=letters, options=options)) or []
    letter = before_follow_up(reply.text, partial(chosen_letter, letters=letters, options=options))
    if len(several) > 1 and ("," in expected or letter is None or letter in several):
        letter = ", ".join(several)
    return UNPARSED if letter is None else right_if(letter == expected, letter)


def by_rouge(reply: ReplyText, expected: str, *, any_script: bool = True) -> Grade:
    scores = rouge.rouge(expected, reply.text, any_script=any_script)
    return Grade(scores[rouge.KINDS[0]], metrics=scores)


def by_equality(reply: ReplyText, expected: str) -> Grade:
    return right_if(_bare(_own_answer(reply, expected)) == _bare(expected))


def by_containing(reply: ReplyText, expected: str, question: str = "", accepted: Sequence[str] = ()) -> Grade:
    """`accepted` are all the right answers, of which a reply may give several."""
    return right_if(says(_own_answer(reply, expected), expected, question, accepted))


def by_pattern(reply: ReplyText, expected: str) -> Grade:
    match = re.search(_composed(expected), _composed(_own_answer(reply, expected)))
    return right_if(match is not None, match[0] if match else None)


def by_token_f1(reply: ReplyText, expected: str) -> Grade:
    """A hyphen may join two words, as in "e-mail", or part them, as in "Jean-Paul". The better reading counts."""

    def overlap(hyphen: str) -> float:
        ours, theirs = _words(_own_answer(reply, expected), hyphen), _words(expected, hyphen)
        total = ours.total() + theirs.total()
        return 2 * (ours & theirs).total() / total if total else float(_bare(reply.text) == _bare(expected))

    score = max(overlap(""), overlap(" "))
    return Grade(score, metrics={"f1": score})


def by_json(reply: ReplyText, expected: str) -> Grade:
    wanted = json.loads(expected)
    values = [*_json_values(_own_answer(reply, expected))]
    if not (values := [value for value in values if type(value) is type(wanted)] or values):
        return UNPARSED
    return right_if(_same_json(values[-1], wanted), json.dumps(values[-1]))


def _own_answer(reply: ReplyText, expected: str) -> str:
    """Where the right answer has a heading such as "Question:" in it, the reply is meant to have one too."""
    if _HEADING.search(expected):
        return reply.text.strip()
    return before_follow_up(reply.text, lambda part: part.strip() or None) or ""


def _composed(text: str) -> str:
    """An accent may be a part of its letter or follow it."""
    return unicodedata.normalize("NFC", text)


def _folded(text: str) -> str:
    text = _composed(plain(text)).translate(_SUBSCRIPTS)
    return " ".join(_BOLD.sub(r"\1", text).casefold().split())


def _bare(text: str) -> str:
    if (
        (fenced := text.strip()).startswith("```")
        and fenced.endswith("```")
        and len(blocks := code_blocks(fenced)) == 1
    ):
        text = blocks[0][1]
    folded = _folded(text).translate(_QUOTES).removesuffix(".")
    wrapped = re.fullmatch(r"([*\"'`])(?P<inner>.+?)\.?\1", folded) or re.fullmatch(
        r"<answer> ?(?P<inner>.+?)\.? ?</answer>", folded
    )
    return wrapped["inner"] if wrapped else folded


def _words(text: str, hyphen: str) -> Counter[str]:
    """Without articles and punctuation. "U.S." is "US", but "C++" is not "C"."""
    text = re.sub(r"(?<=[^\W\d])-(?=[^\W\d])", hyphen, in_digits(plain(text)))
    text = re.sub(r"(?<=[^\W\d])['.](?=[^\W\d])", "", text)
    text = re.sub(r"(?<=[^\W\d])(?:\+\+|#)", lambda sign: "sharp" if sign[0] == "#" else "plusplus", text)
    words = [word for word in by_value(text) if (is_word(word) or word in "<>≤≥") and word not in _ARTICLES]
    return Counter(word.removesuffix("s") if word in _CURRENCIES else word for word in words)


def _json_values(text: str) -> Iterator[Any]:
    """The whole reply or its fenced blocks if they are JSON, or else each outermost object and list in it."""
    for candidates in ([text], [code for _, code in code_blocks(text)]):
        try:
            if values := [json.loads(candidate) for candidate in candidates]:
                yield from values
                return
        except (ValueError, RecursionError):
            pass
    decode, end = json.JSONDecoder().raw_decode, 0
    for start in [match.start() for match in re.finditer(r"[{\[]", text)][:_MOST_JSON_STARTS]:
        try:
            if start >= end:
                value, end = decode(text, start)
                yield value
        except json.JSONDecodeError as error:
            end = error.pos  # What lies inside a broken object is not the answer.
        except (ValueError, RecursionError):
            return


def _same_json(ours: Any, theirs: Any) -> bool:
    """Python alone would take true for 1."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        ours, theirs = ({_composed(name): value for name, value in each.items()} for each in (ours, theirs))
        return ours.keys() == theirs.keys() and all(_same_json(ours[name], theirs[name]) for name in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_same_json, ours, theirs))
    if isinstance(ours, str) and isinstance(theirs, str):
        return _composed(ours) == _composed(theirs)
    return bool(ours == theirs) and isinstance(ours, bool) == isinstance(theirs, bool)
