"""Finds a mathematical answer, and compares it with the right one through `math-verify`.

A comparison is timed by a signal, so call these on a main thread, as the workers of `parallel` do.
"""

import logging
import re
import signal
from dataclasses import replace
from decimal import Decimal
from functools import cache, lru_cache, partial
from types import ModuleType
from typing import Any

from infermeter.tasks.grading import from_extra, numerals
from infermeter.tasks.grading.boxes import final_boxes
from infermeter.tasks.grading.cues import cues, past, plain, without_afterword
from infermeter.tasks.grading.denials import unless_denied
from infermeter.tasks.grading.numbers import ends_in_a_hedge, in_full, parse_number, with_signs_and_braces
from infermeter.tasks.grading.numerals import SCALES
from infermeter.tasks.grading.quantities import ending_in_a_variable
from infermeter.tasks.grading.small_values import same_small_values

_CPU_S = 5.0
_LEAD = re.compile(r"[\s:*]*")
_FORMULA = re.compile(r"\$\$([^$]+)\$\$|(?<!\\)\$((?:\\.|[^$\\])+)\$|\\\((.{1,500}?)\\\)|\\\[(.{1,500}?)\\\]", re.S)
_CLAUSE = re.compile(r"[^\n]{1,200}?(?=\.?(?:\*\*|</answer>|\n|\Z)|\. |,? \(?(?:because|since|which|when|as)\b)")
_OR = re.compile(r",? (?:or|and) ")
_BOLD = re.compile(r"\*\*([^*\n:]{1,80})\*\*")
_DISPLAY_ENDS = re.compile(r"(?:\$\$[^$]+\$\$|\\\[(?:(?!\\\[).)+\\\])\Z", re.S)
# Ways to write maths that the library misreads.
_SPELLINGS = (
    (r"√\s*(?:\(([^()]*)\)|\{([^{}]*)\}|([\d.]+|[a-z]))", r"\\sqrt{\1\2\3}"),
    *(("°", r"^\\circ"), ("²", "^2"), ("³", "^3"), ("∞", r"\\infty ")),
    (r"\\[Bb]igg?[lr]?(?![a-z])", ""),
    (r"(?<=\d)\\[, ](?=\d{3}(?!\d))", ""),
    (r"^\([a-z\\]+(?:, ?[a-z\\]+)+\) ?=", ""),
    (r"^\((\d+)\)_", r"\1_"),
    (r"^(-?\d+) ?([a-z])$", r"\2 \\cdot \1"),  # It would take the letter of "2t" for a unit.
)
_DRESSING = re.compile(r"\\(?:left|right|text|textbf|mathrm|mbox)(?![a-z])|\\[,;! ]|[\s$]")
_DECIMAL = re.compile(r"-?\d*\.\d+")
_SCALE = re.compile(rf"(?i:{'|'.join(SCALES)})s?\b")
_COLUMN = re.compile(r"\\begin\{[pb]matrix\}([^&]+?)(?:\\\\\s*)?\\end\{[pb]matrix\}")
_TUPLE = re.compile(r"(?:\(|\[|\\langle)(.+)(?:\)|\]|\\rangle)(?:\^\{?(?:T|\\top|\\math\w\w\{T\})\}?)?")
_MIXED = re.compile(r"(?<![\w.^/])(\d{1,9})(?:(?: |\\[,; ]|~){1,3}| and )(\d{1,4})/(\d{1,4})(?![\d.^])")
_E_NOTATION = re.compile(r"(?<=\d)[eE]([-+]?\d{1,3})(?![\w.])")
_TIMES_TEN = r"\times 10^{{{}}}"
_MANTISSA = re.compile(r"(?<![\d^/,])(\d{1,30})\.(\d{1,30})\\times 10\^\{(-?\d{1,3})\}")
_EULER = re.compile(r"(?<![a-zA-Z\\])e(?![a-zA-Z])")
_IN_PROSE = re.compile(
    r"(?<![\w)])-?(?:\d{1,9} (?:and )?(?=\d{1,4}/\d))?\d+(?:[.,]\d+){0,9}(?:/\d+)?(?:[eE][-+]?\d{1,3}\b)?"
    rf"(?: ?[¼-¾⅐-⅞])?(?: {_SCALE.pattern})?(?: ?\*? ?(?:\\?pi\b|π)(?:/\d+)?)?"
)
_PI = re.compile(r"(?:(?<=[\d)}]) ?\* ?)?(?<![a-zA-Z\\])[Pp]i(?![a-zA-Z])")
_LISTED = re.compile(r"(?:-?[\d./]{1,30}, ){0,20}-?[\d./]{1,30},? and -?[\d.]{1,30}")
_BASE = re.compile(r"(\w+)_\{?(\d+)\}?")


@cache
def library() -> ModuleType:
    """Call it before the load, so that a missing extra shows then."""
    logging.getLogger("math_verify").setLevel(logging.CRITICAL)  # Its warnings quote the reply.
    return from_extra("math_verify")


def final_expression(text: str, *, guess: bool = True) -> str | None:
    r"""The last `\boxed{}`, or else what follows the last "answer is". Answers listed together are all taken.

    Failing that, and if `guess` is set: what the last line has in bold, or its last formula or number.
    """
    return unless_denied(plain(text), partial(_final_expression, guess=guess))


def _final_expression(text: str, *, guess: bool) -> str | None:
    if boxes := final_boxes(text):
        return ", ".join(dict.fromkeys(box.content for box in boxes))
    for cue in cues(text):
        start = past(_LEAD, text, cue.end())
        if listed := _formulas_from(text, start):
            return ", ".join(listed)
        if (clause := _CLAUSE.match(text, start)) and (expression := _in_prose(clause[0])):
            return expression
    if not guess:
        return None
    ending = without_afterword(text)[-2000:]
    line = display[0] if (display := _DISPLAY_ENDS.search(ending)) else ending.rpartition("\n")[2]
    bold = [
        expression for span in _BOLD.findall(line) if re.search(r"[\d$\\]", span) and (expression := _in_prose(span))
    ]
    return bold[0] if len(bold) == 1 else _in_prose(line)


def _formulas_from(text: str, start: int) -> list[str]:
    formulas = []
    while formula := _FORMULA.match(text, start):
        formulas.append(formula[formula.lastindex or 0].strip())
        if not (joined := _OR.match(text, formula.end())):
            break
        start = joined.end()
    return formulas


def _in_prose(text: str) -> str | None:
    if formulas := list(_FORMULA.finditer(text)):
        return formulas[-1][formulas[-1].lastindex or 0].strip()
    if re.fullmatch(r"-?[\d.]+", digits := numerals.in_digits(with_signs_and_braces(text).strip(" .*"))):
        return digits
    if _LISTED.fullmatch(text.strip(" .*")):
        return re.sub(r",? and ", ", ", text.strip(" .*"))
    if " " not in text.strip() or not re.search(r"(?<![\\a-zA-Z{])[a-zA-Z]{3}", text):
        return text.strip(" .*") or None
    numbers = _IN_PROSE.findall(text := numerals.with_exponents(with_signs_and_braces(text)))
    return numbers[-1] if numbers and not ends_in_a_hedge(text) else None


def same_maths(answer: str, expected: str, *, as_mlperf: bool = False) -> bool:
    """Whether two pieces of LaTeX have the same value. A comparison that takes 5 s of CPU counts as no.

    MLPerf's scorer takes no tuple for a vector, and reads mixed and very small numbers as the library does.
    """
    if not as_mlperf:
        answer, expected = _as_latex(answer, expected), _as_latex(expected, answer)
    answer, expected = _respelled(_scaled(answer)), _respelled(_scaled(expected))
    ours, theirs = _bare(answer), _bare(expected)
    if ours == theirs:
        return True
    if not as_mlperf and (pairs := _vector_and_tuple(answer, expected)):
        return all(same_maths(*pair) for pair in pairs)
    if (based := _BASE.fullmatch(theirs)) and based[1].isdigit():
        given = _BASE.fullmatch(ours)  # The library would drop both bases.
        return given.groups() == based.groups() if given else ours == based[1]
    if all(_DECIMAL.fullmatch(side) for side in (ours, theirs)):
        return Decimal(ours) == Decimal(theirs)  # The library would round both to six places.
    if any(sign in expected for sign in ("\\in", "(", "[")) and re.search(r"[<>]|\\[lg]eq?(?![a-z])", answer):
        # An inequality may stand for an interval.
        return _verified(answer, expected.rpartition("\\in ")[2], None if as_mlperf else expected)
    return _verified(expected, answer, None if as_mlperf else expected)


def _as_latex(text: str, other: str) -> str:
    """Respells "2 1/2", "2½", "five", "3pi" and "3e-8". Against Euler's number, "2e-1" is a difference."""
    text = numerals.with_slashes(text)
    text = _MIXED.sub(r"\1\\frac{\2}{\3}", _unwrapped(text) if _MIXED.search(text) else text)
    if re.fullmatch(r"-?[\d.]+", digits := numerals.in_digits(_unwrapped(text))):
        return digits
    text = re.sub(r"^(-?(?:\\[dt]?frac\{\d+\}\{\d+\}|\d*\.\d+)) ?([a-z])$", r"\2 \\cdot \1", text)  # As for "2t".
    text = re.sub(r"(?<![a-zA-Z\\])sqrt\(([^()]{1,80})\)", r"\\sqrt{\1}", _PI.sub(r"\\pi ", text))
    text = numerals.with_carets(numerals.with_exponents(text, _TIMES_TEN))
    if not _EULER.search(_E_NOTATION.sub("", other)):
        text = _E_NOTATION.sub(lambda match: _TIMES_TEN.format(int(match[1])), text)
    # With a whole number before the power, the library's arithmetic is exact.
    return _MANTISSA.sub(lambda m: f"{int(m[1] + m[2])}{_TIMES_TEN.format(int(m[3]) - len(m[2]))}", text)


def _unwrapped(latex: str) -> str:
    return match[1].strip() if (match := re.fullmatch(r"\\text\{([^{}]*)\}", latex)) else latex


class _TooHard(BaseException):
    """Not an `Exception`, which the library would swallow."""


def _verified(gold: str, target: str, key: str | None) -> bool:
    """The library's own limits are on the wall clock, so on a busy machine they would fail right answers.

    The `key` tells variables from units. Without it, as in MLPerf, the library's reading stands.
    """

    def give_up(*_: object) -> None:
        raise _TooHard

    verify, before = library().verify, signal.signal(signal.SIGVTALRM, give_up)
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_S)
            kept = [key and ending_in_a_variable(side, key) for side in (gold, target)]
            sides = [_parsed(part or side, not part) for part, side in zip(kept, (gold, target), strict=True)]
            if key and all(sides):
                sides[1] = [_with_symbols_of(sides[0][0], reading) for reading in sides[1]]
            if not verify(*sides, timeout_seconds=None):
                return False
            return key is None or "%" in gold + target or same_small_values(sides[0][0], sides[1][0])
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _TooHard:
        return False
    finally:
        signal.signal(signal.SIGVTALRM, before)


def _with_symbols_of(gold: Any, target: Any) -> Any:
    """By the spaces around an i, the library takes one side's letters for real and the other's for complex."""
    ours, theirs = (getattr(side, "free_symbols", ()) for side in (target, gold))
    same = {symbol: other for symbol in ours for other in theirs if symbol != other and str(symbol) == str(other)}
    return target.xreplace(same) if same else target


def without_scale(latex: str) -> str:
    return _SCALE.sub("", latex)


def _scaled(latex: str) -> str:
    """The library would drop "million" as a unit."""
    if not (word := _SCALE.search(latex)) or not re.search(r"\d", latex):
        return latex
    if "frac" not in latex and (value := parse_number(in_full(latex))) is not None and in_full(latex) != latex:
        return str(value)
    amount = re.sub(r"\\[a-z]+\{\s*\Z", "", latex[: word.start()])
    return rf"({amount}) \cdot 10^{{{SCALES[word[0].lower().removesuffix('s')][1:]}}}"


def _vector_and_tuple(answer: str, expected: str) -> list[tuple[str, str]]:
    """The pairs of entries, if one is a column vector and the other a tuple as long. The library tells them apart."""
    ours, theirs = (re.sub(r"\\(?:left|right)(?![a-z])|\$", "", side).strip() for side in (answer, expected))
    if bool(_COLUMN.fullmatch(ours)) == bool(_COLUMN.fullmatch(theirs)) or "[" in theirs[:1] or "]" in theirs[-1:]:
        return []  # A right answer in square brackets is an interval.
    given, wanted = _entries(ours), _entries(theirs)
    return list(zip(given, wanted, strict=True)) if len(given) == len(wanted) > 1 else []


def _entries(latex: str) -> list[str]:
    if column := _COLUMN.fullmatch(latex):
        return re.split(r"\\\\(?:\[\w+\])?", column[1])
    return re.split(r"(?<!\\),(?:\\[,; ])?", listed[1]) if (listed := _TUPLE.fullmatch(latex)) else []


def _respelled(latex: str) -> str:
    for pattern, replacement in _SPELLINGS:
        latex = re.sub(pattern, replacement, latex.strip())
    return latex


def _bare(latex: str) -> str:
    text = re.sub(r"\\[dt]frac", r"\\frac", _DRESSING.sub("", latex)).rstrip(".")
    word = re.fullmatch(r"\{?\(?([a-zA-Z]+)\)?\}?", text)
    return text if not word else word[1].lower() if len(word[1]) > 2 else word[1]


@lru_cache(maxsize=256)
def _parsed(latex: str, drops_units: bool) -> Any:
    usual = library().LatexExtractionConfig()
    config = replace(usual, normalization_config=replace(usual.normalization_config, units=drops_units))
    boxed = rf"\boxed{{{latex.strip().strip('$')}}}"
    return library().parse(boxed, [config, library().ExprExtractionConfig()], parsing_timeout=None)
