"""Finds the number that a reply gives as its answer. Numbers are compared by value."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import pairwise

from infermeter.tasks.grading import numerals
from infermeter.tasks.grading.boxes import final_boxes
from infermeter.tasks.grading.cues import cues, in_ascii_digits, past, plain, without_afterword
from infermeter.tasks.grading.denials import unless_denied
from infermeter.tasks.grading.hedges import are_alternatives
from infermeter.tasks.grading.numerals import FOREIGN_SCALES, SCALES

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,100})(?:\.\d{1,100})?|\.\d{1,100}"
# A dash is a sign only where it does not join two things, as in "5-3" or "COVID-19".
_NUMBER = re.compile(
    r"(?P<sign>(?<![^\W\u3040-\ud7af])(?<![)%-])-[$€£¥₹]?)?(?<![\d.])(?:(?P<whole>\d{1,9}) (?=\d{1,2}/\d))?"
    rf"(?P<value>{_DIGITS})(?P<power>[eE][-+]?\d{{1,3}}(?!\w))?(?:/(?P<below>{_DIGITS}))?(?!\d)"
)
# GSM8K's mark. In Markdown it opens a heading, which has words after its number and more lines below.
_HASHES = re.compile(r"####(?=[ $*-]{0,20}[\d.,/]{1,200}[ *%]{0,20}$|[^\n]{0,300}\Z)", re.M)
_LEAD = re.compile(
    r"(?:[\s:*_`\"'$€£¥₹≈~(\[{>]|\\[(\[]|\\boxed|(?:about|approximately|exactly|USD|EUR)\b|[a-z] ?=){0,20}", re.I
)
_LIST_ITEM = re.compile(r"[.)] +\*{0,2}[A-Z][^\n]*\n")
_CLAUSE = re.compile(r"(?:(?![.,;:] |\b(?:because|since|which|as|so)\b| \()[^\n]){0,200}")
# What makes a number part of a sum or a range.
_NOT_ALONE = re.compile(
    r"[$*]{0,2} ?(?:(?:[-+*/x\u00d7÷]|to)[ $*]{0,4}\d|\^|\\sqrt|\\pi|[√π])|:\d|[万亿]\d|(?:, -?[\d.]+){2}"
)
_BOLD = re.compile(r"\*\*([^*\n]{1,80})\*\*")
_SCALED = re.compile(
    rf"(?<=\d)(?:[\s~]|\\[,;: ]|\\(?:text|textbf|mathrm|mbox)\{{){{1,6}}({'|'.join(SCALES)})s?\b", re.I
)
_SCALED_ABROAD = re.compile(rf"(?<=\d) ?({'|'.join(FOREIGN_SCALES)})(?![\da-z\u0430-\u044f])", re.I)
_SPELLINGS = (
    (r"(?<=\d) ?(?=\\[dt]?frac)|(?<=\d) and (?=\d/\d\d?(?!\d))", " "),
    (r"(?<![\w.,/^])(?<!\^\{)(?<!\}\{)10\^(?:\{(-?\d\d?)\}|(-?\d\d?)(?!\.?\d))", r"1e\1\2"),
    (r"(?<![\d%])(?<![\d%] )(?:±|\\pm|\+/-) ?(\d[\d,.]{0,30}(?<=\d))", r"\1 or -\1"),
    (r"\\[dt]?frac\s*\{\s*(-?[\d.]+)\s*\}\s*\{\s*([\d.]+)\s*\}", r"\1/\2"),
    (r"(?<=\d)(?:\{,\}|,\\!\s?|\\[, ]|[\u202f\u2009\u00a0])(?=\d{3}(?!\d))| (?<=\d )(?=000(?!\d))", ","),
    (r"\\(?:text|textbf|mathbf|mathrm)\b|\\(?=[$%])|\^\{?\\circ\}?|(?<=[^\W\d]|\})\^\{?[23]\}?", ""),
    (r"\\times|\\cdot|\\div", "*"),
)
# "Minus" is a sign only where nothing stands before it to subtract from.
_SIGN_IN_WORDS = re.compile(
    r"(?:(?P<before>^|[:=({$*] ?|\b(?:is|was|be|equals|of|to|at|gets?|gives|about|it's) )minus"
    r"|(?<![\w-])(?<!tested )negative) (?=[$€£¥₹]?\.?\d)|[负負](?=\d)",
    re.I | re.M,
)
_SHORT_FRACTION = re.compile(r"(\\[dt]?frac) ?(?:(\d)|\{(-?[\d.]{1,30})\}) ?(?:(\d)|\{([\d.]{1,30})\})")
_SUFFIXES = {"k": "thousand", "m": "million", "b": "billion", "t": "trillion"}
# Apart from money and counts of things, "5m", "5M" and "300K" are metres, moles and kelvins.
_SUFFIXED = re.compile(
    r"(?P<money>[$€£¥₹]\d[\d,.]{0,30})(?P<scale>(?i:k|mm|mn|m|bn|b|tn)|T)(?![\w$^/]| ?[-+=] ?\w{1,9}\$)"
    r"|(?<=\d)(?P<bare>k|bn|[KMB](?= (?:[a-z]{3,20}s|people|USD|EUR)\b))(?![\w$^/]| ?[-+=] )"
)
_IRRATIONAL = re.compile(r"\\(?:sqrt|pi|[dt]?frac)|[√∛π]|\bsqrt\(|\d!")
_UNDER_ROOT = re.compile(r"(?:[√∛]|sqrt(?:\[\d\])?|(?:square|cube) root of|\^) ?[({]? ?\Z")
_TIMES_PI = re.compile(r" ?(?:\\?pi\b|π)")
_ONLY_A_NUMBER = re.compile(rf"[#*_`$€£¥₹ ]{{0,9}}(?:{_NUMBER.pattern})[*_`$%. \r]{{0,9}}")
_GOES_ON = re.compile(
    r"\A\s*[-+*/x\u00d7÷=] ?[\d.]+ *(?:\n|=|\Z)|\b(?:wait|actually|correction|sorry|mistake|wrong|maybe|perhaps)\b",
    re.I,
)


def spelled_out(text: str) -> str:
    r"""With "18 thousand" for "18k", -3 for "minus 3" and `\frac{1}{2}` for `\frac12`."""
    text = _SUFFIXED.sub(lambda m: f"{m['money'] or ''} {_SUFFIXES[(m['scale'] or m['bare'])[0].lower()]}", text)
    return with_signs_and_braces(text)


def with_signs_and_braces(text: str) -> str:
    return _SIGN_IN_WORDS.sub(r"\g<before>-", _SHORT_FRACTION.sub(r"\1{\2\3}{\4\5}", text))


def parse_number(text: str) -> Fraction | None:
    """The value of a text that holds exactly one number, such as "$1,250.00" or "3/4 cup"."""
    matches = list(_NUMBER.finditer(_plain(text)))
    return _value(matches[0]) if len(matches) == 1 else None


def final_number(text: str, *, guess: bool = True) -> Fraction | None:
    r"""The number in the last `\boxed{}` or after the last cue, such as "####" or "the answer is".

    Failing that, a number alone on the first line or, if `guess` is set, the result that the closing line gives.
    """
    text = _plain(with_signs_and_braces(numerals.with_decimal_points(in_ascii_digits(text)))).rstrip()
    return unless_denied(_words_as_digits(text), partial(_final_number, guess=guess))


def ends_in_a_hedge(text: str) -> bool:
    """Whether its last number is one of two, as in "either 12 or 13"."""
    numbers = list(_NUMBER.finditer(text))
    return bool(numbers) and _is_hedged(text, numbers[-1].start(), len(text))


def _words_as_digits(text: str) -> str:
    """Only at a cue or where there are no digits, or else "those two steps" would end many a reply."""
    if (value := numerals.chinese_number(text[max((cue.end() for cue in cues(text)), default=0) :])) is not None:
        return str(value)
    if not re.search(r"\d", text):
        return numerals.in_digits(text)
    for cue in cues(text)[:1]:
        clause = _CLAUSE.match(text, past(_LEAD, text, cue.end()))
        if clause and _NUMBER.match(digits := numerals.in_digits(clause[0])) and not re.search(r"\d", clause[0]):
            return text[: clause.start()] + digits + text[clause.end() :]
    return text


def _is_hedged(text: str, start: int, end: int) -> bool:
    """Whether a number that starts in that span has another value beside it as an alternative."""
    return any(start <= number.start() < end for pair in alternatives(text) for number in pair)


def alternatives(text: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """Each two numbers in a row of which it offers either."""
    pairs = pairwise(_NUMBER.finditer(text))
    return (pair for pair in pairs if are_alternatives(*pair) and _value(pair[0]) != _value(pair[1]))


def _final_number(text: str, *, guess: bool) -> Fraction | None:
    boxes = final_boxes(text)
    for cue in sorted([*cues(text), *_HASHES.finditer(text)], key=re.Match.end, reverse=True):
        if boxes and cue.start() < boxes[-1].end:
            break
        number = _NUMBER.match(text, past(_LEAD, text, cue.end()))
        if number and not ("\n" in text[cue.end() : number.start()] and _LIST_ITEM.match(text, number.end())):
            return None if _is_hedged(text, *number.span()) else _stated(number)
    if boxes:
        values = {_boxed(box.content) for box in boxes}
        return values.pop() if len(values) == 1 and not _is_hedged(text, boxes[0].start, boxes[-1].end) else None
    if (opening := _opening(text)) is not None:
        return opening
    if guess:
        return _closing(without_afterword(text))
    return _value(alone) if (alone := _NUMBER.fullmatch(text.strip())) else None


def in_full(text: str) -> str:
    """With "1.2 million" written as one number."""
    text = _SCALED_ABROAD.sub(lambda match: f"{FOREIGN_SCALES.get(match[1].lower(), '')} ", text)
    return _SCALED.sub(lambda match: SCALES[match[1].lower()] + "{" * match[0].count("{"), text)


def counts_in_scale(question: str, reply: str) -> bool:
    """Whether both speak of millions, or the like. The right answer may then be the number of them."""
    return any(word in question.lower() and word in reply.lower() for word in SCALES | FOREIGN_SCALES)


def show_number(value: Fraction) -> str:
    return str(value) if value.denominator == 1 or abs(value) > 1e15 else f"{float(value):.12g}"


def _stated(number: re.Match[str]) -> Fraction | None:
    """The number after a cue, or the result of the sum that it starts."""
    clause = _CLAUSE.match(number.string, number.start())
    working, equals, result = (clause[0] if clause else "").rpartition("=")
    if equals and len(_NUMBER.findall(working)) > 1 and (value := _boxed(result)) is not None:
        return value
    return None if _NOT_ALONE.match(number.string, number.end()) else _value(number)


def _boxed(content: str) -> Fraction | None:
    side = content.rpartition("=")[2]
    # Anything but one plain number, such as 2\sqrt{3}, is not the value of any number in it.
    return None if _IRRATIONAL.search(side) else parse_number(side)


def _opening(text: str) -> Fraction | None:
    """A number alone on the first line, unless it starts a list or a sum, or the reply thinks again."""
    first, _, rest = text.lstrip().partition("\n")
    if not rest or not (number := _ONLY_A_NUMBER.fullmatch(first)) or _GOES_ON.search(rest):
        return None
    is_first_step = first.strip("#* \r") == "1." and re.search(r"^[#* ]{0,9}2\.", rest, re.M)
    return None if is_first_step or any(map(_ONLY_A_NUMBER.fullmatch, rest.split("\n"))) else _value(number)


def _in_formula(number: re.Match[str]) -> bool:
    """Under a root, in a power or before pi."""
    text, (start, end) = number.string, number.span()
    return bool(_UNDER_ROOT.search(text, max(0, start - 20), start) or _TIMES_PI.match(text, end))


def _closing(text: str) -> Fraction | None:
    """Of the last line with numbers: the one in bold, or else the last result of the working, or else the last."""
    if not (numbers := list(_NUMBER.finditer(text))):
        return None
    start = text.rfind("\n", 0, numbers[-1].start()) + 1
    bold = {
        parse_number(span) for span in _BOLD.findall(text, start) if ":" not in span and not _IRRATIONAL.search(span)
    } - {None}
    if len(bold) == 1:
        stated = next((number for number in reversed(numbers) if _value(number) in bold), numbers[-1])
        return None if _is_hedged(text, *stated.span()) else bold.pop()
    if _is_hedged(text, *numbers[-1].span()) or _in_formula(numbers[-1]):
        return None
    values = [_value(number) for number in numbers if number.start() >= start]
    if "=" not in text[start:] and (equals := text.rfind("=")) >= 0:
        result = next((_value(number) for number in numbers if number.start() > equals), None)
        if result in values:
            return result
    return values[-1]


def _plain(text: str) -> str:
    text = numerals.with_slashes(numerals.with_carets(numerals.with_exponents(text)))
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return plain(text)


def _value(number: re.Match[str]) -> Fraction | None:
    value = Fraction(number["value"].replace(",", "") + (number["power"] or ""))
    below = Fraction((number["below"] or "1").replace(",", ""))
    return (-1 if number["sign"] else 1) * (int(number["whole"] or 0) + value / below) if below else None
