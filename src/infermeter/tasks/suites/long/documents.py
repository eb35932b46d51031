"""Writes contracts, emails and minutes about suppliers' terms."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

from infermeter.workloads import prose

# Each term's values, and the ways in which a document states it.
TERMS = {
    "payment": (range(10, 121), ("invoices are payable within {} days", "payment falls due after {} days")),
    "notice": (range(14, 181), ("ending the contract takes {} days of notice", "the notice period is {} days")),
    "late fee": (range(25, 1000, 5), ("the late fee is ${} a day", "each day of delay costs a fee of ${}")),
    "warranty": (range(30, 731, 5), ("the warranty lasts {} days", "goods are under warranty for {} days")),
    "deposit": (range(100, 5000, 50), ("the deposit is ${}", "each order needs a deposit of ${}")),
}
IN_DOLLARS = ("late fee", "deposit")
COUNTRIES = "Norway Chile Kenya Japan Canada Spain India Brazil Poland Egypt".split()
FAMILIES = "Alder Birch Cobalt Delta Ember Flint Granite Hazel Indigo Juniper Kestrel Maple Nova Opal Quarry".split()
TRADES = "Freight Metals Foods Paper Textiles Optics Timber Plastics Motors Glass Tools Labs".split()
_PEOPLE = "Ana Ben Chen Dara Emil Farah Ivan Jun Lena Omar".split()
_BINDING = (
    "Email from {person}. Both sides have signed this amendment with {supplier}: {change}.",
    "Minutes of the board. Approved, with the consent of {supplier}: {change}.",
    "Letter from {supplier}. We have countersigned your amendment, which now binds us both: {change}.",
    "Note by {person} of the legal team. Agreed and signed with {supplier}: {change}.",
)
_VOID = (
    "Minutes of the board. A proposal from {supplier} was rejected. It read: {change}.",
    "Email from {person}. An unsigned draft from {supplier} suggests this: {change}.",
    "Letter from {supplier}. We have rejected your request, which was: {change}.",
    "Note by {person} of the legal team. Talks with {supplier} ended with this still unsigned: {change}.",
)
_FIRST_DAY = date(2023, 1, 1)


@dataclass(frozen=True)
class Amendment:
    term: str
    value: int
    day: int
    binding: bool = True
    country: str | None = None
    # The day on which a temporary change ends.
    until: int | None = None


class DocumentWriter:
    """Gives each document an id that no other in the stack has, and that says nothing of its place."""

    def __init__(self, random: Random, tokens: int, terms: Sequence[str]) -> None:
        self.random, self.terms = random, terms
        prime = 8999 if tokens <= 2**17 else 899_981
        start, stride = random.randrange(prime), random.randrange(1, prime)
        first = 10 ** (len(str(prime)) - 1)
        self._ids = (f"D-{first + (start + number * stride) % prime}" for number in itertools.count())

    def contract(self, supplier: str, values: Mapping[str, int]) -> tuple[str, str]:
        """The id and the text."""
        clauses = [
            self._clause(term, values[term]).capitalize() for term in self.random.sample(self.terms, len(values))
        ]
        return self._filed(f"Contract with {supplier}. {'. '.join(clauses)}.")

    def change(self, supplier: str, change: Amendment) -> tuple[str, str]:
        scope = f"as an exception for orders sent to {change.country}, " if change.country else ""
        end = f" until {shown_day(change.until)}" if change.until else ""
        words = f"from {shown_day(change.day)}{end}, {scope}{self._clause(change.term, change.value)}"
        form = self.random.choice(_BINDING if change.binding else _VOID)
        return self._filed(form.format(person=self.random.choice(_PEOPLE), supplier=supplier, change=words))

    def any_document(self, supplier: str) -> str:
        random, term = self.random, self.random.choice(self.terms)
        if (lot := random.random()) < 0.3:
            return self.contract(supplier, {term: random.choice(TERMS[term][0]) for term in self.terms})[1]
        if lot < 0.6:
            news = " ".join(itertools.islice(prose.sentences(random), 3))
            return self._filed(f"Email from {random.choice(_PEOPLE)} about a visit to {supplier}. {news}")[1]
        value, day, country = random.choice(TERMS[term][0]), random.randrange(900), random.choice(COUNTRIES)
        return self.change(supplier, Amendment(term, value, day, lot < 0.85, country if lot < 0.7 else None))[1]

    def other_documents(self, suppliers: list[str]) -> Iterator[str]:
        while True:
            yield self.any_document(self.random.choice(suppliers))

    def _clause(self, term: str, value: int) -> str:
        return self.random.choice(TERMS[term][1]).format(value)

    def _filed(self, text: str) -> tuple[str, str]:
        name = next(self._ids)
        return name, f"[{name}] {text}"


def shown_day(day: int) -> str:
    return (_FIRST_DAY + timedelta(day)).isoformat()
