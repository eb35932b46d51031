# ruff: noqa: RUF001
"""Multiple choice: lays out the options, and finds the letter that a reply chose."""

import re
from collections.abc import Sequence
from functools import partial
from string import ascii_uppercase

from infermeter.tasks.grading.cues import AND, MAYBE, OR, cues, plain, without_afterword
from infermeter.tasks.grading.denials import unless_denied
from infermeter.tasks.grading.statements import Options, bare, stated_letter, with_letters_at_cues

# After Z come AA, AB and so on.
LETTERS = (*ascii_uppercase, *(first + second for first in ascii_uppercase for second in ascii_uppercase))

WRAP = (
    r"(?:[\s:*_`\"'$(\[{>#«「【]|\\(?:[(\[,; ]|boxed|displaystyle|text(?:bf)?|math(?:bf|rm))"
    r"|(?i:options?|choices?|letters?|opci[oó]n|opzione|opção|alternativa|letra|lettre"
    r"|вариант|la|die|a(?= (?:op|alt|let)))\b"
    r"|选项|ข้อ){0,20}"
)
# Not the start of a word, a formula or an abbreviation.
WHOLE = r"(?![^\W\u3040-\ud7af]|[\^+=]|(?!'d[iı]r)['/.-][^\W\u3040-\ud7af]| ?=|\}[_^]|\)\(|では|じゃ|[가이] 아)"
_LETTER = rf"(?P<letter>[A-Z]{{2}}|[A-Za-z]){WHOLE}"
OR_ELSE = rf"(?:{OR}|of|か)"
_NEXT = re.compile(WRAP + _LETTER)
_NAMED = re.compile(r"[^\n.()]{1,80}(?:\. [a-z]+ )?\((?i:option |choice )?(?P<letter>[A-Z])\)(?=[*.]* *(?:\n|\Z))")
OTHER_CUE = re.compile(
    r"(?i:\b(?:correct|best|right|final) (?:option|choice|letter)[*_ ]{0,4}(?:is\b|:)"
    r"|\b(?:opci[oó]n|opção|alternativa) correc?ta (?:es|é)\b|\brichtig ist\b)|(?=\\boxed)"
)
_BEFORE_CUE = re.compile(
    r"(?<![\w'])(?<!nor )(?<!nor \()(?P<letter>[A-Z])[)*]{0,3}"
    r" is (?:the )?(?:correct|best|right) (?:answer|option|choice)"
)
# These count only in the closing sentence, since a reply may say them of each option in turn.
_CONCLUDES = re.compile(
    r"(?i:\b(?:corresponds to|matches)(?=[ *(]+(?:option|choice))"
    r"|\bI(?:'d| would| will|'ll)? (?:choose|pick|select|go with)"
    rf"|\b(?:correct|best|most \w+) (?:ending|statement|continuation|match) is\b){WRAP}{_LETTER}"
)
_IS_RIGHT = re.compile(r"(?i:option|choice) [(*]{0,3}(?P<letter>[A-Z])[)*]{0,3} is (?:correct|right|the best)\b")
_OPENS_LINE = re.compile(rf"{WRAP}{_LETTER}(?=[*_`\"$]{{0,4}}(?:[.:)\]}}]|[ \t]*(?:\n|\Z)))")
_OPTION_LINE = re.compile(r"^[ \t*(]{0,6}([A-Z])[.):]", re.M)
_ANOTHER = re.compile(
    rf"[)*]{{0,3}}(?:(?:,|,? {AND}| &) |/|,? ?\(?{OR_ELSE}(?: (?:{MAYBE}))? ?)[(*]{{0,3}}[A-Z]"
    r"(?:[).,*\u3040-\ud7af]|[ \t]*(?:\n|\Z)| or | and )"
    r"(?![^\n.]{0,20}\b(?:is|are) (?:wrong|incorrect|not)\b)(?<![是错不都均は])"
)
_CONNECTIVES = "because since as which and or the it this weil da porque ya pois car parce perché потому так".split()
_WORD_AFTER = re.compile(r"(?P<stop>\.?) +(?P<word>\w+)")
_ENDS = re.compile(r"[)\]}*]|\.?[ \t]*(?:\n|\Z)")
# Cyrillic and Greek capitals that look like A, B, C and so on.
_LOOK_ALIKES = dict(zip("\u0410\u0412\u0421\u0415\u041d\u0391\u0392\u0395\u0397", "ABCEHABEH", strict=True))
_LOOK_ALIKE = rf"(?<!\w)[{''.join(_LOOK_ALIKES)}](?!\w)"


def in_latin(text: str) -> str:
    """With C for its Cyrillic double. In Russian or Greek, one that comes before a word is a word too."""
    before_word = r"(?! [\w«\"])" if re.search("[\u03b1-\u03c9\u0430-\u044f]", text) else ""
    return re.sub(_LOOK_ALIKE + before_word, lambda match: _LOOK_ALIKES[match[0]], text)


def letters_for(options: Sequence[str]) -> list[str]:
    return list(LETTERS[: len(options)])


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {option}" for letter, option in zip(letters_for(options), options, strict=True))


def chosen_letter(text: str, letters: Sequence[str], options: Sequence[str] = ()) -> str | None:
    """The letter at the last cue, such as "the answer is", or else one that opens or closes the reply.

    A letter with no such anchor never counts, and neither does a choice of several. The options' own words tell
    "E. coli" from the choice "E. mitochondria".
    """
    texts = dict.fromkeys(letters, "") | {a: bare(in_latin(b)) for a, b in zip(letters, options, strict=False)}
    text = with_letters_at_cues(in_latin(plain(text)), texts)
    return unless_denied(text, partial(_chosen_letter, letters=list(letters), options=options, texts=texts))


def _chosen_letter(text: str, letters: Sequence[str], options: Sequence[str], texts: Options) -> str | None:
    text = text.strip()
    ending = without_afterword(text)
    for match in (*_cued(text), *_uncued(ending)):
        if _is_option(match, letters, options):
            return None if _ANOTHER.match(match.string, match.end("letter")) else match["letter"].upper()
    return stated_letter(ending, texts)


def _cued(text: str) -> list[re.Match[str]]:
    """The last first."""
    matches = list(_BEFORE_CUE.finditer(text))
    for cue in (*cues(text), *OTHER_CUE.finditer(text)):
        if (letter := _NEXT.match(text, cue.end())) and not ("\n" in letter[0] and _opens_list(letter)):
            matches.append(letter)
        if cue[0] and (named := _NAMED.match(text, cue.end())) and not (letter and _ENDS.match(text, letter.end())):
            matches.append(named)
    return sorted(matches, key=re.Match.end, reverse=True)


def _uncued(text: str) -> list[re.Match[str]]:
    first, last = _OPENS_LINE.match(text), text.rpartition("\n")[2]
    closing = _OPENS_LINE.match(last)
    if len(set(_OPTION_LINE.findall(text))) > 1:  # It goes through the options.
        first = None if not first or _opens_list(first) else first
        closing = closing if closing and len(last.strip("*(). ")) == 1 and last[-1] != "." else None
    said = [*_CONCLUDES.finditer(last), *_IS_RIGHT.finditer(last)]
    agreed = said[:1] if len({match["letter"] for match in said}) == 1 else []
    return [*agreed, *filter(None, [closing, first])]


def _opens_list(match: re.Match[str]) -> bool:
    """Whether it is the A of a list whose next item is B."""
    following = _OPTION_LINE.search(match.string, match.end())
    return match["letter"] == "A" and following is not None and following[1] == "B" and not _stands_out(match)


def _stands_out(match: re.Match[str]) -> bool:
    """Alone on its line, or set apart from the list below by a line such as "Explanation:"."""
    rest, _, below = match.string[match.end() : match.end() + 2000].partition("\n")
    return not rest.strip("*). ") or bool(re.match(r"\W*(?:explanation|reasoning|why|here's why)\b", below, re.I))


def _is_option(match: re.Match[str], letters: Sequence[str], options: Sequence[str]) -> bool:
    letter, text, end = match["letter"], match.string, match.end("letter")
    if letter.upper() not in letters:
        return False
    if letter.islower():  # "(a) First, ..." opens the first part of an answer.
        return not text[end:].strip(".)]*") if match.re is _OPENS_LINE else bool(_ENDS.match(text, end))
    after = _WORD_AFTER.match(text, end)
    if not after or match.re in (_BEFORE_CUE, _IS_RIGHT) or after["word"] in _CONNECTIVES:
        return True
    word, its_text = after["word"], options[letters.index(letter)] if options else ""
    if word.lower() in re.findall(r"\w+", its_text.lower())[:1] and (after["stop"] or letter not in "AI"):
        return True
    if any(re.search(rf"\b{re.escape(letter + after[0])}\b", option) for option in options):
        return False  # It quotes an option, such as "B cells".
    if not after["stop"]:
        return letter not in "AI" or (word[0].isupper() and not options)
    is_initial = len(word) == 1 and word.isupper() and text.startswith(".", after.end())
    return not (options and (word.islower() or is_initial)) or word.lower() in its_text.lower()
