"""Ratings, in words, tables and a chart."""

import itertools

from infermeter.decisions.arena.ratings import Rating, Ratings, Unrated
from infermeter.model.figures import Estimate
from infermeter.model.finding import counted
from infermeter.render.chart import Chart, Series
from infermeter.render.view import Table, View
from infermeter.render.wording import Headline

_CHARTED = 25
_REASONS = {"unbeaten": "unbeaten", "winless": "never won", "one_sided": "no close rival"}


def describe(summary: Ratings) -> View:
    ratings, unrated = summary.ratings, summary.unrated
    groups = [list(group) for _, group in itertools.groupby(ratings, lambda rating: rating.group)]
    tables = [_table(group) for group in groups]
    if unrated:
        rows = [[model.model, _REASONS[model.reason], f"{model.wins:,}", f"{model.losses:,}"] for model in unrated]
        tables.append(Table("No finite rating", ["Not rated", "Why", "Wins", "Losses"], rows))
    labelled = f", {by_model:,} of them model-labelled" if (by_model := summary.model_labelled_votes) else ""
    subtitle = f"{counted(summary.votes, 'vote')} on {counted(len(ratings) + len(unrated), 'model')}{labelled}."
    return View("Arena ratings", subtitle, _headline(groups, unrated), [], [_chart(g) for g in groups[:1]], tables)


def _headline(groups: list[list[Rating]], unrated: list[Unrated]) -> Headline:
    if not groups:
        return Headline("NO RATINGS", "doubt", "The votes are too one-sided for any rating to be finite.")
    if unrated or len(groups) > 1:
        return Headline("PARTLY RANKED", "doubt", "The votes do not put every model on one scale.")
    first = sum(rating.rank == 1 for rating in groups[0])
    shared = f" It shares the first rank with {counted(first - 1, 'other')}." if first > 1 else ""
    return Headline("RANKED", "plain", f"{groups[0][0].model} has the highest rating.{shared}")


def _table(group: list[Rating]) -> Table:
    rows = [[r.model, str(r.rank), f"{r.rating:.1f}", f"{r.low:.1f} to {r.high:.1f}", f"{r.votes:,}"] for r in group]
    name = f"Group {group[0].group}" if group[0].group is not None else None
    note = "A model 100 points ahead wins 64% of votes. A rank is 1 plus the models whose interval is wholly above."
    return Table(name or "Ratings", [name or "Model", "Rank", "Rating", "95% interval", "Votes"], rows, note=note)


def _chart(group: list[Rating]) -> Chart:
    """Only differences between ratings mean anything, so it shows those."""
    top = group[:_CHARTED]
    above = [
        Estimate(rating.rating, rating.low, rating.high).mapped(lambda end: end - top[-1].rating) for rating in top
    ]
    series = Series.of("Rating", [rating.model for rating in top], above, "dots")
    return Chart(
        f"The best {len(top)}, with 95% intervals",
        "",
        "Points above the last of them",
        [series],
        element="wide-charts",
        height=380,
    )
