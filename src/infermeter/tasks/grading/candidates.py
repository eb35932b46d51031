"""Takes out of a reply what it names only as one candidate of several, as in "Sydney, Canberra or Perth"."""

import re
from collections.abc import Callable
from functools import partial

from infermeter.tasks.grading.cues import MAYBE, OR, cues
from infermeter.tasks.grading.numbers import alternatives

# Whether a few words hold a right answer.
IsRight = Callable[[str], bool]

_GONE = "\u2026"
_WORD = r"(?!(?:I|It|The|Or|No|Yes|True|False)\b)[A-ZÀ-ÞΑ-ΩА-Я][\w'-]{0,30}"
_NAME = rf"(?>{_WORD}(?: (?:(?:of|de|da|van|von|and|&) )?{_WORD}){{0,3}})"
_DOUBT = rf"(?:{MAYBE}|probably|else|(?:it )?(?:could|might|may) (?:also |even )?be)"
_OR_ELSE = (
    rf"(?:,? {OR} (?:{_DOUBT} )?|(?:\.| ?\()? ?(?i:or) {_DOUBT} |\. Or (?=[A-Z])"
    rf"|(?:[,;.]| \() ?(?i:(?:but |though |although |alternatively,? )?{_DOUBT}) )(?:(?:in|by|the|an?) )?"
)
_NAMES = re.compile(rf"(?<![\w'-]){_NAME}(?:, {_NAME}){{0,12}}(?:{_OR_ELSE}{_NAME}){{1,12}}")
_BETWEEN = re.compile(rf"{_OR_ELSE}|,? and (?=[^,]*\Z)|[,;] |\u3001| ?/ ?")
_DENIED_NAME = re.compile(rf"(?:(?<=\bnot )|(?<=n't )){_WORD}(?: {_WORD}){{1,3}}")
# Other names of one thing, and a choice that is the reader's, are no guesses.
_NO_GUESS = re.compile(r"\b(?:known as|called|named|aka|you (?:can|may)|accepts?|choose)\b[^.\n]{0,60}\Z", re.I)
_GLOSS = re.compile(r"[^,]+, or (?:[A-Z][A-Z\d]+\b|[A-Z][^,.]{1,60}(?:, (?:is|was|are|were|which)| in| as| to)\b)")
_EITHER = re.compile(r"(?i:\beither) (?P<list>(?:[\w'-]{1,30},? ){1,8}?or(?: [\w'-]{1,30}){1,4})")
_LEAD = r"(?:^|(?<=[.!?:] )|(?<=\bis )|(?<=\bbe )|(?<=t's ))(?i:either |one of:? |maybe |perhaps |probably )?"
_NO_ITEM = (
    r"(?i:i|it|is|are|was|be|you|so|not|no|yes|well|okay|sure|hmm|or|and|as|in|of|more|less|something|(?-i:[a-z]+ly))\b"
)
_PLAIN_WORD = rf"(?!{_NO_ITEM}|{OR} )[^\W\d][\w'-]{{0,30}}"
_ITEM = rf"(?>\d{{1,30}}(?:\.\d{{1,30}})?|{_PLAIN_WORD}(?: {_PLAIN_WORD}){{0,2}})"
# A list that is all that its sentence states.
_BARE_LIST = re.compile(
    rf"{_LEAD}(?P<list>{_ITEM}(?:(?:[,;] |\u3001| ?/ ?){_ITEM}){{0,30}}(?:(?:{_OR_ELSE}"
    rf"|,? and ){_ITEM}){{0,5}})(?=\)?(?:[.!?]|$))",
    re.M,
)
_BULLETS = re.compile(
    r"\A(?:[^\n]{0,80}\b(?:possib\w+|could|might|candidates|options|one of)\b[^\n]{0,40}\n+)?"
    r"((?:[^\n:,]{1,40}(?:\n|\Z)){3,30})\Z",
    re.I,
)
# "Toronto, Ontario, Canada" is one place.
_COUNTRY = re.compile(
    r"(?:the )?(?:USA?|UK|United \w+|England|Scotland|Canada|Mexico|Brazil|Argentina|Australia|New Zealand|India|China"
    r"|Japan|Indonesia|Russia|Germany|Austria|Switzerland|France|Spain|Italy|Belgium|Netherlands|Nigeria|South Africa)"
)
_VERSUS = r" (?i:vs\.?|versus) "
# Other ways to offer two answers. "Roe v. Wade" is one, and "42 vs. 38 last year" is a comparison.
_AS_OR = (
    (r"(?<=[a-z] )OR(?= )|(?<=[(\[])(?:O[Rr]|or,(?: maybe| perhaps)?,?|alternatively,?)(?= )", "or"),
    (r" ?[(\[]or (?=[^\W\d])([^()\[\]\n]{1,60})[)\]](?= \w)", r", or \1,"),
    (r" ?[(\[]or (?=[^\W\d])([^()\[\]\n]{1,60})[)\]]", r", or \1"),
    (r"(?: - | ?\u2014 ?|\.\.\. ?|\u2026 ?)or | and/or ", " or "),
    (rf"(?<![\w'-])({_NAME}){_VERSUS}(?={_WORD})", r"\1 or "),
    (rf"\A((?:\S+ ){{0,2}}\S+)(?:{_VERSUS}| \| )(?=\S+\Z)", r"\1 or "),
    (rf"(?<![\w'-])({_NAME}) \(({_NAME})\?\)", r"\1 or \2"),
    (rf"\A({_NAME})\? (?:Or )?(?={_NAME}\?\Z)", r"\1 or "),
    (r"\b((?:toss-up|torn|undecided|decide) )between ([^.\n]{1,60}?) and ", r"\1either \2 or "),
)
# A bare "v" also joins the parties of a case at law, and it is "in" in Czech.
_NAME_V_NAME = re.compile(rf"(?<![\w'-])({_NAME}) v (?={_NAME}(?:[.!?:]|$))", re.M)
_ASKS_IN_ENGLISH = re.compile(r"\b(?:what|which|who|where|name)\b", re.I)
_OF_LAW = re.compile(r"\b(?:case|court|rul(?:ed|ing)|decision|judge?ment|precedent|law|lawsuit|legal|trial)s?\b", re.I)
# What describes a name. "Oxygen, nitrogen, argon" has none of it.
_DESCRIPTION = re.compile(
    r"(?:an?|the|its) .+|\w+ (?:\d+|in .+|of .+)|\w{3,}(?:ful|ous|ive|ic|al|ed|ern|est|ist|less|able)"
    r"|small|large|big|old|new|inland|quiet"
)
# Answers that are of one kind, whatever their letter case.
_LABELS = re.compile(
    r"red|green|blue|yellow|orange|purple|pink|brown|black|white|gr[ae]y|positive|negative|neutral|mixed|low|medium|high"
)
_VERDICT = re.compile(rf"[\s:\"']{{0,9}}(?:(?P<name>(?=\w\w){_NAME})|[$€£-]?\d[\d,.]{{0,30}})(?=[.!\"']{{0,2}}\s*\Z)")


def without_candidates(text: str, key: str, is_right: IsRight, prompt: str) -> str:
    """Nothing is left of a reply that ends on another name or number as its answer."""
    text = re.sub(r"\*\*|[\"`]", "", text) if not re.search(r"[*\"`]", key) else text
    for pattern, replacement in _AS_OR:
        text = text if re.search(pattern, key) else re.sub(pattern, replacement, text)
    if not re.search(r" v\.? ", key) and _ASKS_IN_ENGLISH.search(prompt) and not _OF_LAW.search(f"{prompt} {text}"):
        text = _NAME_V_NAME.sub(r"\1 or ", text)
    for cue in cues(text)[:1]:
        stated = _VERDICT.match(text, cue.end())
        if stated and (key[:1].isupper() if stated["name"] else re.fullmatch(r"\W?[\d,.]+", key)):
            text = text[cue.end() :]
    if lines := _BULLETS.match(text.strip()):
        listed = ", ".join(re.findall(r"^(?:[-*\u2022] |\d\d?[.)] )?(.+)", lines[1], re.M))
        text = listed if _BARE_LIST.fullmatch(listed) else text
    text = _DENIED_NAME.sub(_GONE, text) if not re.search(r"not\b|n't", key, re.I) else text
    text = _NAMES.sub(partial(_unless_rivals, is_right), text)
    text = _EITHER.sub(partial(_unless_rivals, is_right), text)
    if not _is_described(text, key, prompt):
        text = _BARE_LIST.sub(lambda match: _unless_rivals(is_right, match) if _is_a_choice(match) else match[0], text)
    return _without_hedged_numbers(text)


def _unless_rivals(is_right: IsRight, match: re.Match[str]) -> str:
    text, (start, end) = match.string, match.span()
    is_gloss = ", or " in match[0] and _GLOSS.match(text, start, end + 20)
    if is_gloss or _NO_GUESS.search(text, max(0, start - 80), start):
        return match[0]
    listed = match.groupdict().get("list") or match[0]
    items = re.split(rf"{_OR_ELSE}|, ", listed) if match.re is _NAMES else _BETWEEN.split(listed)
    return _GONE if {*map(is_right, items)} == {True, False} else match[0]


def _is_described(text: str, key: str, prompt: str) -> bool:
    """As in "Canberra, capital, inland": a name, and then what describes it, or a word of the question's."""
    first, *rest = re.split("[,;] ", text.rstrip(".! "))
    if not (rest and key[:1].isupper() and first[:1].isupper() and all(map(str.islower, rest))):
        return False
    asked = [bool(re.search(rf"\b{re.escape(item)}\b", prompt.lower())) for item in rest]
    if not (any(asked) or any(map(_DESCRIPTION.fullmatch, rest))):
        return False
    are_options = all(asked) or all(map(_LABELS.fullmatch, rest))
    return not (are_options or re.search(_OR_ELSE, text) or re.search(r"[.!?\n/;]", ", ".join([first, *rest])))


def _is_a_choice(match: re.Match[str]) -> bool:
    """Without an "or", it takes three names, or a reply that is only a list."""
    listed, is_all = match["list"], match[0] == match.string.rstrip(".!? ")
    items = _BETWEEN.split(listed)
    if len({item[0].isdigit() for item in items}) > 1:
        return False
    if re.search(_OR_ELSE, listed) or (is_all and re.search(r"[a-z] ?/ ?[^\W\d]", listed)):
        return True
    is_address = [bool(_COUNTRY.fullmatch(item)) for item in items] == [False, False, True] and " and " not in listed
    capitals = {item[0].isupper() for item in items[1:]}
    if len(items) < 3 or is_address or len(capitals) > 1 or "/" in listed:
        return False
    are_names = all(re.fullmatch(_NAME, item) for item in items)
    return are_names or (is_all and capitals == {False} and " and " not in listed)


def _without_hedged_numbers(text: str) -> str:
    """Years that something lay between, and "or 60 days for members", are facts."""
    marks = list(text)
    for first, second in alternatives(text):
        before = text[max(0, first.start() - 30) : first.start()]
        is_span = re.search(r"(?<!\bis)(?<!\bbe)(?<!where)(?<!'s) between \W?\Z", before)
        if not (is_span or re.match(r"(?: \w+)? for ", text[second.end() : second.end() + 30])):
            marks[first.start() : second.end()] = _GONE * (second.end() - first.start())
    return "".join(marks)
