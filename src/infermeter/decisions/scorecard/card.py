"""A buyer's card: the tasks, the targets that must be met, and the weights that choose among the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from infermeter.decisions import document
from infermeter.decisions.document import DocumentPart
from infermeter.decisions.figures import FIGURES, WRITTEN
from infermeter.errors import InfermeterError
from infermeter.spec import values
from infermeter.spec.prices import parse_price
from infermeter.spec.slo import amount_of

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("cards").glob("*.yaml"))}
_EQUAL_WEIGHTS = {WRITTEN[name]: 1.0 for name in ("time", "joules_per_passed_task", "usd_per_passed_task")}


@dataclass(frozen=True)
class CardTask:
    weight: float = 1.0
    # Limits by the name of a figure, over those of the whole card.
    targets: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Card:
    name: str = "Scorecard"
    # With none, the card is for every task that was run.
    tasks: Mapping[str, CardTask] = field(default_factory=dict)
    targets: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=lambda: _EQUAL_WEIGHTS)
    # Dollars per million tokens of an API that was not run.
    api_price: Mapping[str, float] | None = None
    is_shipped: bool = False

    @property
    def demands_its_figures(self) -> bool:
        """Whether the user wrote the weights. A system that lacks such a figure earns nothing for it."""
        return not self.is_shipped and self.weights is not _EQUAL_WEIGHTS


def read_card(written: str, folder: Path = Path()) -> Card:
    """From a file, or by the name of a shipped card."""
    path = folder / Path(written).expanduser()
    if not path.is_file():
        if not (shipped := SHIPPED.get(written.removesuffix(".yaml").replace("center", "centre"))):
            raise InfermeterError(f"{written} is neither a card's file nor a shipped card: {', '.join(SHIPPED)}.")
        path = shipped
    with document.reading(path, "card") as root:
        return replace(card_in(root), is_shipped=path in SHIPPED.values())


def card_in(root: DocumentPart) -> Card:
    parts = root.entries(("name", "tasks", "targets", "weights", "api_price"))
    return Card(
        name=parts["name"].value(values.text) if "name" in parts else root.path.stem,
        tasks={name: _task(part) for name, part in parts["tasks"].named().items()} if "tasks" in parts else {},
        targets=_targets(parts.get("targets")),
        weights=_weights(parts["weights"]) if "weights" in parts else _EQUAL_WEIGHTS,
        api_price=_api_price(parts["api_price"]) if "api_price" in parts else None,
    )


def _task(task: DocumentPart) -> CardTask:
    parts = task.entries(("weight", "targets"))
    return CardTask(parts["weight"].value(values.positive) if "weight" in parts else 1, _targets(parts.get("targets")))


def _targets(targets: DocumentPart | None) -> dict[str, float]:
    parts = targets.entries(WRITTEN) if targets else {}
    return {
        WRITTEN[name]: part.value(partial(amount_of, FIGURES[WRITTEN[name]].metric)) for name, part in parts.items()
    }


def _weights(weights: DocumentPart) -> dict[str, float]:
    weights_given = {WRITTEN[name]: part.value(values.non_negative) for name, part in weights.entries(WRITTEN).items()}
    if not any(weights_given.values()):
        raise weights.error("At least one weight must be above 0.")
    return {name: weight for name, weight in weights_given.items() if weight}


def _api_price(price: DocumentPart) -> dict[str, float]:
    if price.is_mapping:
        prices = {name: part.value(values.non_negative) for name, part in price.entries(("input", "output")).items()}
    else:
        prices = price.value(parse_price)
    if prices.keys() != {"input", "output"}:
        raise price.error("api_price takes input and output, in dollars per million tokens.")
    return prices
