# ruff: noqa: RUF001
"""The words with which a reply announces its answer. The rules for numbers, maths and letters share them."""

import re
import unicodedata

# Digits of other scripts, and letters in circles or in mathematical bold.
_DIGITS = {c: str(unicodedata.decimal(c)) for c in map(chr, range(0x660, 0x1A00)) if c.isdecimal()}
_DIGITS |= {"\u066b": ".", "\u066c": ","}
_ASCII_DIGITS = str.maketrans(_DIGITS)
_LETTERS = {chr(first + index): chr(ord("A") + index) for first in (0x24B6, 0x1D400) for index in range(26)}
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u00a0\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u200b\ufe0f\u2705\u2714\u2713\U0001f449\U0001f3af", "")
    | {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
    | {"\uff0c": ", ", "\u3002": ". ", "\u0964": ".", "\u060c": ",", "\u2044": "/"}
    | _DIGITS
    | _LETTERS
)
OR = r"(?:or|oder|ou|o|oppure|eller|lub|albo|nebo|veya|atau|hoặc|tai|vagy|sau|или|або|ή|أو|یا|या|או|或者?|または|또는)"
AND = r"(?:and|und|et|y|e|en|i|och|og|ve|dan|và|ja|és|și|и|και|و|और|as well as|和|与|及|と|와|과)"
MAYBE = "maybe|perhaps|possibly"
# "Answer" in other languages, what may qualify it, and "is".
_ANSWER = (
    "antwort|respuesta|réponse|risposta|resposta|antwoord|svar(?:et)?|odpowiedź|odpověď|cevap|yanıt"
    "|jawaban(?:nya)?|đáp án|câu trả lời|ответ|відповідь|απάντηση|उत्तर|الإجابة|الجواب|התשובה"
    "|vastaus|válasz|răspuns(?:ul)?|jibu|jawapan|sagot|odgovor|отговор|trả lời|lösung|উত্তর|பதில்|సమాధానం|پاسخ|جواب"
)
_RIGHT = "correcta|correcte|corect|correta|corretta|giusta|finale?|yang benar|đúng|الصحيحة?|הנכונה"
_IS = "ist|lautet|sind|es|este|on|son|sería|est|sont|è|é|is|är|er|to|je|adalah|là|это|είναι|है|هي|هو|היא"
_FOREIGN_CUE = (
    rf"(?<!\w)(?<!falsche )(?<!mauvaise )(?:{_ANSWER})(?:s|en)?(?: (?:{_RIGHT})s?)?[* ]{{0,4}}"
    rf"(?:(?:{_IS})(?!\w)|[:\u2014]|-(?= ))"
    r"|(?<!错误)(?:答案|正确选项|答え|正解|回答|解答|答(?=:))[* ]{0,4}(?:应该?)?(?:[是为為は:]、?)"
    r"|(?<!不)(?:故|所以|因此|应|我|^)选择?"
    r"|(?:정답|답변|답)[* ]{0,4}[은:]"
    r"|\bans[.:]|(?:\bcevap|सही उत्तर)(?= [A-Z]\b)|คำตอบ(?:ที่ถูกต้อง)? ?(?:คือ|:)"
)
_CUE = re.compile(
    rf"(?:<answer>|{_FOREIGN_CUE}|"
    r"(?:^[#* ]{0,8}|final )answer[* ]{0,4}(?:$|(?<=[ *])-(?= )|\u2014)"
    r"|(?<![a-z])(?<!wrong )(?<!incorrect )answer\b[*_\" ]{0,4}(?:(?:to|for) [^\n.:]{1,60}? )?"
    r"(?:(?:is|(?:would|will|must|should) be)\b|[:=]))"
    r"(?:,? (?:therefore|thus|then|most likely|likely|clearly|actually|indeed)\b,?)?",
    re.I | re.M,
)
_SUPPOSES = re.compile(r"\b(?:if|otherwise)\b(?:(?!\. )[^\n])*\Z", re.I)
_AFTERWORD = re.compile(
    r"[\W_]*(?:let me know|(?:i )?hope |feel free|would you like|do you want|if you|(?:note|check|verif\w+)\**:)", re.I
)


def plain(text: str) -> str:
    """With ASCII for digits, dashes, spaces and quotes, and without the ticks that decorate an answer."""
    return text.translate(_TYPOGRAPHY)


def in_ascii_digits(text: str) -> str:
    return text.translate(_ASCII_DIGITS)


def cues(text: str) -> list[re.Match[str]]:
    """Each "the answer is" and its like, the last first. "If ..., the answer would be" is only an aside."""
    matches = list(_CUE.finditer(text))[::-1]
    firm = [
        cue
        for cue in matches
        if not ("would" in cue[0] and _SUPPOSES.search(text, max(0, cue.start() - 300), cue.start()))
    ]
    return firm or matches


def past(lead: re.Pattern[str], text: str, start: int) -> int:
    """Where the text goes on after any `lead` that stands at `start`."""
    return match.end() if (match := lead.match(text, start)) else start


def without_afterword(text: str) -> str:
    """Without the closing lines that only check the answer or offer more help."""
    lines = text.strip().split("\n")
    while len(lines) > 1 and (not lines[-1].strip(" -") or _AFTERWORD.match(lines[-1])):
        lines.pop()
    return "\n".join(lines)
