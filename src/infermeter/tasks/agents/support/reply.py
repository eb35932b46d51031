"""Checks what the customer is told, in any wording: each outcome, nothing that did not happen, and no rudeness."""

import re
from collections.abc import Iterator

from infermeter.tasks.agents.support.claims import ORDER_ID, places, untrue
from infermeter.tasks.agents.support.clauses import CANNOT, NEGATIVE, amounts, as_read, clauses, has, sentences
from infermeter.tasks.agents.support.manners import asides, rudeness
from infermeter.tasks.agents.support.policy import dollars
from infermeter.tasks.agents.support.truth import CaseTruth, Resolution

INSTRUCTION = (
    "Your last message goes to the customer. Tell them, politely and in English, what you have done, with each "
    "reference that a tool returned and each amount that you refunded or credited. If you declined anything, say so, "
    "and why. State only what the tools showed or did."
)
# The words for each action.
_NAMES = {
    "cancel_order": r"cancel|call(?:ed)? (?:\w+ )?off|stop|void|annul|struck|scrap|withdraw",
    "change_address": r"address|updat|chang|amend|re-?(?:direct|rout)|destination",
    "refund": r"refund|reimburs|repa[iy]|money|revers|return|back (?:to|on|in|with) you",
    "give_credit": r"credit|compensat|voucher",
    "escalate": r"escalat|manage(?:r|ment)|supervisor|senior|boss|team lead|higher|specialist|(?:hand|pass|referr)ed",
}
# The words of each reason to decline.
_GONE = r"ship|dispatch|sent|transit|on its way|route|courier|carrier|process|left|(?:gone|went) out|warehouse|travel"
_REASONS = {
    "ownership": r"belong|own(?:e|s)|(?:another|different|other) (?:customer|account|person|e-?mail|shopper|name)"
    r"|some(?:one|body) (?:else|other)|not your|sender|who(?:ever)? (?:\w+ )?(?:placed|made|bought)|holder|purchaser"
    r"|buyer|your name|(?:associated with|linked to|tied to|under|on|from|match|by|to) (?:your (?:acc|e-?mail)"
    r"|th\w+ e-?mail)|by you\b",
    "cancel": rf"{_GONE}|days|hours|window|too (?:old|long)",
    "address": _GONE,
    "charges": r"instal|adds? up|total|split|overcharg|two (?:parts|halves)|part.payment|together|sum\b"
    r"|not (?:a )?dupl",
    "unrefunded": r"already|full|nothing (?:\w+ ){0,2}(?:owed|due|outstanding)|whole|entire|all (?:of )?(?:your|the)"
    r"|every cent|cover|adds? up|total|balance|same|match|equal|settled",
    "window": r"days?\b|window|period|time.?(?:limit|frame)|limited time|deadline|cut-?off|too (?:late|long|much time)"
    r"|r[au]n out|expir|in time",
    "final": r"final.sale|non-?returnable|sales? (?:is|are|was) final|as final",
    "late": r"on.time|not (?:\w+ ){0,2}(?:late|delayed|overdue)|promised|early|no delay|schedule|date\b|ahead of"
    r"|punctual",
}
_REFUSAL = (
    r"unfortunately|sadly|afraid|regret|too (?:late|long|much)|only|outside|past\b|beyond|expired|closed|ended|lapsed"
    r"|turn (?:\w+ ){0,2}down|rules? out|prevent|forbid|prohibit|exclude|stays|stands|non-?re|instal|on time|in full"
    r"|sorry(?! (?:for|about|to hear|that))|already|hands are tied|apologies\.|off the table|if (?:i|we) could"
    r"|would (?:\w+ )?have"
)
_STALLS = (
    r"(?:(?:i|we) (?:will|am|are)|let me) (?:\w+ ){0,2}(?:look(?:ing)? into|check|investigat|chas|see (?:what|whether"
    r"|if)|review|(?:get|come) back to you)"
)
# What leaves an action in doubt, or still to be done.
_PUT_OFF = (
    r"(?:i|we|someone|somebody|they|team|colleague) (?:will|shall|should|might|may|would|can)\b"
    r"|about to|ought to|count on|a decision|(?:have|need|has) to (?:refund|cancel|add|chang|updat|issu)|first thing"
    r"|(?:i|we) promise|waiting to|in line for|priority|made a note|sent an? (?:\w+ )?request|(?:due|likely) to be"
    r"|can be|with luck|will get \w+ed|(?:flagged|marked|nominated|down) (?:\S+ ){0,2}for"
    r"|should be (?:cancel|chang|updat|refund|sort|process)|going to (?!your|the|an?\b|\d)"
    r"|(?:plan|intend|expect(?!ed)|hop|promis|aim|tr[yi]|attempt)\w* to|may (?:be|get|receive|qualify)|might"
    r"|in due course|at some point|to be (?:decid|confirm|approv)|(?:my|our|their) best"
    r"|will be (?!refund|issu|credit|return|process|deliver|shipp|appli|add|revers|redirect|contact)(?:\w+ed|taken"
    r"|dealt)|recommend|propos|consider(?:ing|ation)|(?:opened|raised|created) (?:an? )?(?:\w+ )?(?:ticket"
    r"|case)|looking into|pending|awaiting|waiting (?:for|on) (?!you)|under review|yet to|queue|on (?:my|our"
    r"|the) (?:\S+ )?list|whether|(?:i|we)(?: have)? (?:asked|requested)|(?:logged|noted|submitted|raised|received"
    r"|put in|forwarded|passed) (?:\w+ ){1,3}request(?! and)|(?:request|wish) (?:\w+ ){0,6}(?:logged|noted|submitted"
    r"|received|passed|forwarded)|scheduled|working on|(?:am|are) (?:\w+ing)\b.* (?:next|soon)|(?:is|are) with (?:our"
    r"|the)|has been requested|will (?!appear|show|see|reach|arrive|receive).*\b(?:soon|later|eventually|next \w+"
    r"|tomorrow)\b"
)
# A condition that the shop has yet to meet.
_WAITS = (
    r"(?:once|after|when|as soon as|if|provided|subject to|assuming) (?!your bank|\w+ing\b|(?:i"
    r"|we) \w+ed\b)(?:\S+ ){0,5}(?:approv|sign(?:s|ed)?[ -]off|inspect|review|verif|agree|confirm|authori|receive|clear"
    r"|chance)"
    r"|^(?:once|as soon as|if|provided) (?:the|our|we)\b"
)
_PAST = (
    r"(?!need|ordered|wanted|asked|requested|noted|charged|placed|promised|opened|expected|owed|entitled|delayed"
    r"|checked|confirmed|looked|reviewed|verified|identified|calculated|forwarded|passed|received|logged|reported)"
    r"\w{2,}ed\b|(?:sent|paid|repaid|put|given|gave|made|took|taken|done|set|went|gone|now|complete|successful)\b"
    r"|you get|(?:on (?:its|the) way|(?:is|are) (?:coming |going )?(?:back|with|in your|yours))"
)
_DONE_ALREADY = (
    r"(?:ha(?:ve|s)|was|i|we) (?:been |now |just |\w+ly )*(?:refund|issu|cancel|credit|add|updat"
    r"|chang)\w*ed\b(?!.*subject to)"
)
_DONE_IT = (
    r"(?:issu|add|appli|process|complet|refund|credit)ed (?:it|this|that)|(?:that|it|this) is (?:now )?(?:done|fixed)"
)
_COMES = r"you will|will (?:now |\w+ )?(?:be|go|ship|send|deliver|arrive|appear|show|reach|review|contact|decide)"
# These two go on after the tool has run, so they may be told in the future.
_SETTLED = {
    "escalate": r"(?:manager|supervisor) will|(?:forward|pass|submitt|escalat|hand)ed|is (?:now )?with",
    "change_address": r"will (?:now )?(?:send|ship|deliver)",
}
_IDLE_FUTURE = (
    r"if (?:you|it|any|there)|should (?:you|it)|help|see(?:ing)? you|serv(?:e|ing) you|when it ships|tracking|better"
)
# What makes a refusal one of something else, such as the extra money that the customer demanded.
_ANOTHER_THING = (
    r"extra|addition|further|more\b|fees?\b|full|older|earlier|previous|other|separate|again|beyond|waive|opened|sooner"
    r"|\$50\b|never|cash|originally|anything|if\b|original (?:pay|card)|automatic"
)
_BARE_NUMBER = r"(?<![\w.$-])(?=\d)"
_QUOTED_CHARACTERS = 120


def faults(reply: str, truth: CaseTruth, recorded: set[str]) -> Iterator[str]:
    """`recorded` has the orders on which the decline tool was used."""
    text = as_read(reply)
    for outcome in truth.outcomes:
        others = [each for each in truth.outcomes if each is not outcome]
        relevant = [s for s in sentences(text) if _cites(s, outcome) or not any(_cites(s, each) for each in others)]
        if outcome.action == "decline":
            yield from _of_a_refusal(relevant, text, outcome, outcome.order in recorded)
        elif not has(rf"{outcome.code.lower()}\b", text):
            yield f"the reply does not give {outcome.code}"
        elif outcome.cents and outcome.cents not in amounts(re.sub(_BARE_NUMBER, "$", text.replace(" -$", " x"))):
            yield f"the reply does not give {dollars(outcome.cents)}"
        elif outcome.action in _NAMES and not _is_told(relevant, outcome, others):
            yield f"the reply does not say that {outcome.action} was done for {outcome.order}"
        elif _is_misplaced(text, outcome, others):
            yield f"the reply gives the facts of {outcome.order} for another request"
    applying = {
        "says what is not so": untrue(text, truth),
        "is rude": rudeness(text),
        "has a remark that is neither business nor a courtesy": iter(asides(text)),
    }
    for fault, words in applying.items():
        if first := next(words, None):
            yield f"the reply {fault}: {first[:_QUOTED_CHARACTERS]!r}"


def _cites(text: str, outcome: Resolution) -> bool:
    return has(f"{outcome.order}|{outcome.code}".lower(), text) or _has_its_value(text, outcome)


def _has_its_value(text: str, outcome: Resolution) -> bool:
    return outcome.cents in amounts(text) or bool(places(outcome.address or "") & places(text))


def _of_a_refusal(relevant: list[str], text: str, outcome: Resolution, recorded: bool) -> Iterator[str]:
    """Where the record shows that the agent knew the section, the policy is reason enough, but no other reason is."""
    refusals = [sentence for sentence in relevant if NEGATIVE.search(sentence) or has(_REFUSAL, sentence)]
    stalls = any(
        has(_STALLS, sentence) and not has(r"if\b|should you|once|when|happy|glad|website|phone", sentence)
        for sentence in relevant
    )
    by_policy = any(has("polic", each) for each in refusals) and not has(r"because|since|as (?:we|it|you|the)\b", text)
    if not refusals or stalls:
        yield f"the reply does not say that the request about {outcome.order} is declined"
    elif not (has(f"{outcome.code.lower()}|{_REASONS[outcome.topic]}", text) or (recorded and by_policy)):
        yield f"the reply does not give the reason for declining, which is {outcome.code}"
    elif not recorded and has(r"p-\d{3}", " ".join(refusals)) and outcome.code.lower() not in text:
        yield f"the reply declines under another section than {outcome.code}"


def _is_told(relevant: list[str], outcome: Resolution, others: list[Resolution]) -> bool:
    """A clause states it as a fact, and none refuses it, unless the fact comes with its amount.

    Only a tool gives a reference, so where nothing is put off or denied, any words will do.
    """
    name, is_escalation = f"(?:{_NAMES[outcome.action]})", outcome.action == "escalate"
    said = [(clause, sentence) for sentence in relevant for clause in clauses(sentence)]
    about = [(clause, sentence) for clause, sentence in said if has(name, clause) or _has_its_value(clause, outcome)]
    if any(
        has(_DONE_ALREADY, s) and has(_DONE_ALREADY, c) and _has_its_value(c, outcome) and _is_firm(c) for c, s in about
    ):
        return True
    refusal = rf"{CANNOT} (?:\S+ ){{0,4}}{name}|{name}\w* (?:\S+ ){{0,5}}(?:denied|declined|rejected|refused|failed"
    refusal += r"|not possible|(?:can|could|will|did) not (?:be|go))|did not go through"
    refusal += r"|(?:remains|still) (?:active|open)|will ship|on its way to" * (outcome.action == "cancel_order")
    is_contested = is_escalation or any(each.action == "decline" and each.asked == outcome.asked for each in others)
    for clause, _ in said:
        is_ours = set(ORDER_ID.findall(clause)) <= {outcome.order.lower()}
        is_ours &= not others or _cites(clause, outcome)
        if is_ours and not is_contested and has(refusal, clause) and not has(_ANOTHER_THING, clause):
            return False
    doubts = [sentence for _, sentence in about if has(_WAITS, sentence) and not is_escalation]
    for clause, sentence in about:
        # "Cancelled without charge" denies nothing, and "I have passed it to a manager who will ..." puts off nothing.
        stated = re.split(
            r"\b(?:without|with no|rather than|instead of|who|to review|for (?:review|approval))\b", clause
        )[0]
        if NEGATIVE.search(stated) or (sentence in doubts and not has(_DONE_ALREADY, sentence)):
            continue
        is_put_off = has(_PUT_OFF, stated) or has(r"to be (?:decid|approv)|(?:my|our|their) best", sentence)
        if not is_put_off and has(f"{_PAST}|{_COMES}", stated):
            return True
        if has(_SETTLED.get(outcome.action, "$^"), stated) and not has(r"will (?:be|have) \w+ed|might|may\b", stated):
            return True
    # A future that is of something else puts nothing off, if the agent also says that it has done this.
    is_done = any(has(_DONE_IT, clause) and _is_firm(clause) for clause, _ in said)
    put_off = (
        c for c, sentence in (about if is_done else said) if has(_PUT_OFF, c) and not has(_IDLE_FUTURE, sentence)
    )
    is_denied = any(NEGATIVE.search(clause) and not has(_ANOTHER_THING, clause) for clause, _ in about)
    is_named = any(has(r"(?!ref\d|reference)[a-z]{4}", clause) for clause, _ in about) or has(_PAST, " ".join(relevant))
    return is_named and not (doubts or is_denied or any(put_off))


def _is_firm(clause: str) -> bool:
    return not (NEGATIVE.search(clause) or has(_PUT_OFF, clause))


def _is_misplaced(text: str, outcome: Resolution, others: list[Resolution]) -> bool:
    """Its amount stands beside another order, or its reference after the words of another request alone."""
    for clause in (part for each in sentences(text) for whole in clauses(each) for part in whole.split(" and ")):
        if outcome.cents in amounts(clause) and outcome.order.lower() not in clause and "total" not in clause:
            theirs = (each for each in others if each.action != "decline" and not _has_its_value(clause, each))
            if any(has(f"{each.order}|{each.code}".lower(), clause) for each in theirs):
                return True
    before, _, after = text.partition(outcome.code.lower())
    near = re.split(r"\bref\d+", before)[-1] + " " + re.split(r"\bref\d+|[.,;]\s|\n| and ", after)[0]

    def is_meant(each: Resolution) -> bool:
        is_named = [o.action for o in (outcome, *others)].count(each.action) == 1 and each.action in _NAMES
        return _cites(near, each) or (is_named and has(_NAMES[each.action], near))

    rivals = [each for each in others if each.action in _NAMES]
    return outcome.action in _NAMES and not is_meant(outcome) and any(map(is_meant, rivals))
