"""Bradley-Terry ratings by maximum likelihood, with sandwich intervals. A tie is half a win for each."""

import math
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from infermeter.analysis.columns import Floats, Mask
from infermeter.analysis.statistics.errors import Z
from infermeter.decisions.arena.votes import MODEL_LABELLED, VoteCount
from infermeter.errors import InfermeterError, did_you_mean
from infermeter.model.figures import Part
from infermeter.model.finding import Finding, counted, some_of
from infermeter.model.verdict import Check
from infermeter.studies.summaries import StudySummary

MEAN = 1000
_SCALE = 400 / math.log(10)
_MOST_STEPS = 200
_FEW_VOTES = 20
_NAMED = 5
_UNRATED = {
    "unbeaten": "never lost or tied, so any higher rating would fit better and none is finite",
    "winless": "never won or tied, so any lower rating would fit better and none is finite",
    "one_sided": "met only models that are always ahead or always behind, which gives an order but no rating",
}


class Rating(Part):
    model: str
    rating: float
    low: float
    high: float
    rank: int
    votes: int
    # Where the votes do not put all on one scale.
    group: int | None = None


class Unrated(Part):
    model: str
    reason: str
    wins: int
    losses: int


class Ratings(StudySummary, tag="arena", kw_only=True):
    votes: int
    model_labelled_votes: int
    ratings: list[Rating]
    unrated: list[Unrated]

    def conditions(self) -> Iterator[Check]:
        yield from super().conditions()
        if not self.ratings:
            yield Check(rule="ranked", result="unproven", description="No rating is finite")


def rank(tally: VoteCount, anchor: tuple[str, float] | None = None) -> Ratings:
    models = sorted({model for pair in tally.pairs for model in pair})
    index_of = {model: index for index, model in enumerate(models)}
    wins, ties = np.zeros((2, len(models), len(models)))
    for (a, b), (a_wins, b_wins, tied) in tally.pairs.items():
        there, back = (index_of[a], index_of[b]), (index_of[b], index_of[a])
        wins[there], wins[back] = wins[there] + a_wins, wins[back] + b_wins
        ties[there] = ties[back] = ties[there] + tied
    # Ratings are finite only among models that each lead to all the others by wins and ties.
    leads = _closure(wins + ties > 0)
    groups = sorted({tuple(np.flatnonzero(row).tolist()) for row in leads & leads.T}, key=lambda g: (-len(g), g))
    rated = [group for group in groups if len(group) > 1]
    ratings = []
    for number, group in enumerate(rated, 1):
        among = np.ix_(group, group)
        of_group = _rated([models[index] for index in group], wins[among], ties[among], anchor)
        ratings += [msgspec.structs.replace(rating, group=number if len(rated) > 1 else None) for rating in of_group]
    if anchor and anchor[0] not in (rating.model for rating in ratings):
        raise InfermeterError(f"--anchor names '{anchor[0]}', which has no rating.{did_you_mean(anchor[0], index_of)}")
    unrated = [_unrated(models[group[0]], wins[group[0]], wins[:, group[0]]) for group in groups if len(group) == 1]
    return Ratings(
        simulated=False,
        votes=tally.sources.total(),
        model_labelled_votes=tally.sources[MODEL_LABELLED],
        ratings=ratings,
        unrated=unrated,
        findings=[*_separations(models, rated, leads), *_cautions(tally, ratings, unrated)],
    )


def _closure(edges: Mask) -> Mask:
    reach = edges | np.eye(len(edges), dtype=bool)
    for through in range(len(reach)):
        reach[reach[:, through]] |= reach[through]
    return reach


def fit(wins: Floats, ties: Floats) -> tuple[Floats, Floats]:
    """Each model's strength, with a mean of 0, and its standard error."""
    games, points, strength = wins + wins.T + ties, wins + ties / 2, np.zeros(len(wins))
    for _ in range(_MOST_STEPS):
        chance = (1 + np.tanh((strength[:, None] - strength) / 2)) / 2
        variance = games * chance * (1 - chance)
        # Adding a constant to all strengths changes nothing, so the Hessian is made whole in that direction.
        hessian = _laplacian(variance) + variance.sum() / len(wins) ** 2
        step = np.linalg.solve(hessian, (points - games * chance).sum(axis=1))
        strength += step / max(1, longest := np.abs(step).max())
        if longest < 1e-9:
            break
    spread = wins * (1 - chance) ** 2 + wins.T * chance**2 + ties * (0.5 - chance) ** 2
    # Two more votes' worth for each model, so that a handful of ties does not pass for certainty.
    spread += 2 * variance / np.minimum.outer(games.sum(axis=1), games.sum(axis=1))
    inverse = np.linalg.inv(hessian)
    return strength - strength.mean(), np.sqrt(np.diag(inverse @ _laplacian(spread) @ inverse))


def _laplacian(weights: Floats) -> Floats:
    return np.asarray(np.diag(weights.sum(axis=1)) - weights)


def _rated(models: list[str], wins: Floats, ties: Floats, anchor: tuple[str, float] | None) -> list[Rating]:
    strength, error = fit(wins, ties)
    shift = anchor[1] - _SCALE * strength[models.index(anchor[0])] if anchor and anchor[0] in models else MEAN
    rating = shift + _SCALE * strength
    low, high = rating - Z * _SCALE * error, rating + Z * _SCALE * error
    votes = (wins + wins.T + ties).sum(axis=1)
    return [
        Rating(
            models[index],
            float(rating[index]),
            float(low[index]),
            float(high[index]),
            1 + int((low > high[index]).sum()),
            int(votes[index]),
        )
        for index in np.argsort(-rating, kind="stable")
    ]


def _unrated(model: str, wins: Floats, losses: Floats) -> Unrated:
    why = "unbeaten" if not losses.any() else "winless" if not wins.any() else "one_sided"
    return Unrated(model, why, int(wins.sum()), int(losses.sum()))


def _some(names: Sequence[str]) -> str:
    return some_of(names, _NAMED)


def _separations(models: list[str], groups: list[tuple[int, ...]], leads: Mask) -> Iterator[Finding]:
    for number, group in enumerate(groups[1:], 2):
        first, main = group[0], groups[0][0]
        how = "is not connected by votes to"
        if leads[first, main] or leads[main, first]:
            how = "has never lost to or tied with" if leads[first, main] else "has never beaten or tied with"
        names = _some([models[index] for index in group])
        message = f"Group {number} ({names}) {how} group 1, so the two have no common scale."
        yield Finding("unconnected", "warning", message, "Compare within a group, or collect votes between them.")


def _cautions(tally: VoteCount, ratings: list[Rating], unrated: list[Unrated]) -> Iterator[Finding]:
    for kind, cause in _UNRATED.items():
        if names := [model.model for model in unrated if model.reason == kind]:
            yield Finding(kind, "warning", f"{_some(names)} {cause}.", "Collect more votes against close rivals.")
    if few := [rating.model for rating in ratings if rating.votes < _FEW_VOTES]:
        message = f"With under {_FEW_VOTES} votes, the intervals are rough for {_some(few)}."
        yield Finding("few_votes", "info", message, "Collect more votes.")
    if by_model := tally.sources[MODEL_LABELLED]:
        message = f"{by_model:,} of {counted(tally.sources.total(), 'vote')} are model-labelled."
        yield Finding("model_labelled", "info", message, "A judge may prefer long replies, or those like its own.")
    if tally.against_itself:
        message = f"Left out: {counted(tally.against_itself, 'vote')} between a model and itself."
        yield Finding("self_votes", "info", message, "If those were different systems, give them different names.")
