"""A watch, for people."""

from collections.abc import Mapping
from functools import partial

from infermeter.decisions.watch.charts import charts
from infermeter.decisions.watch.status import EndpointHistory
from infermeter.decisions.watch.summary import FIGURES, Watch, Watched, WatchedQuality
from infermeter.decisions.watch.wording import headline, when
from infermeter.model.figures import Estimate
from infermeter.render.section import Tile
from infermeter.render.text import dollars, if_known, in_unit, percent, span
from infermeter.render.view import UNKNOWN, Cell, Table, View, with_interval

_MOST_OUTAGES = 5


def describe(summary: Watch, seen: Mapping[str, EndpointHistory]) -> View:
    endpoints, days = summary.endpoints, summary.window_s / 86400
    window = f"{days:g} days" if days > 3 and days.is_integer() else span(summary.window_s)
    subtitle = f"The last {window}, as of {when(summary.updated_unix_s)}."
    tiles = []
    if summary.spent_today_usd is not None:
        cap = f"of {dollars(summary.max_daily_usd)}" if summary.max_daily_usd is not None else "with no cap"
        tiles.append(Tile("Spent today (UTC)", dollars(summary.spent_today_usd), f"at most, {cap}"))
    columns = ["Endpoint", "Now", *(metric.label for metric in FIGURES.values()), "Availability", "Price"]
    note = "Medians, with the 5th to 95th percentile. A price is for a million tokens, three in for each one out."
    speeds = Table("Endpoints", columns, [_row(endpoint) for endpoint in endpoints], note=note)
    tables = [table for table in (speeds, _scores(endpoints), _outages(endpoints)) if table.rows]
    return View(summary.name, subtitle, headline(endpoints), tiles, charts(summary, seen), tables)


def _row(endpoint: Watched) -> list[str | Cell]:
    spreads = [
        with_interval(Estimate(value["p50"], value["p5"], value["p95"]), partial(in_unit, unit=metric.unit))
        if (value := getattr(endpoint, figure))
        else Cell(UNKNOWN)
        for figure, metric in FIGURES.items()
    ]
    price = if_known(endpoint.usd_per_million_tokens, dollars, UNKNOWN)
    return [endpoint.name, endpoint.state, *spreads, _share(endpoint.availability, endpoint.requests), price]


def _share(share: float | None, count: int) -> Cell:
    return Cell(UNKNOWN) if share is None else Cell(percent(share), f"of {count:,}")


def _scores(endpoints: list[Watched]) -> Table:
    rows = [
        [watched.name, Cell(watched.model or UNKNOWN), *_marks(watched.quality)]
        for watched in endpoints
        if watched.quality
    ]
    note = "A score is of the questions that were answered."
    return Table("Quality", ["Endpoint", "Model", "Last score", "Score", "Answered"], rows, note=note)


def _marks(quality: WatchedQuality) -> list[str | Cell]:
    scored = quality.asked - quality.unanswered - quality.ungraded
    last = if_known(quality.last_score, percent, UNKNOWN)
    return [last, _share(quality.score, scored), _share(quality.answered_share, quality.asked)]


def _outages(endpoints: list[Watched]) -> Table:
    every = sorted(
        ((watched.name, outage) for watched in endpoints for outage in watched.outages), key=lambda o: -o[1].last_unix_s
    )
    longest = [
        max(watched.outages, key=lambda o: (o.probes, o.last_unix_s)) for watched in endpoints if watched.outages
    ]
    shown = [pair for n, pair in enumerate(every) if n < _MOST_OUTAGES or any(pair[1] is outage for outage in longest)]
    rows: list[list[str | Cell]] = [
        [name, when(outage.first_unix_s), when(outage.last_unix_s), Cell(f"{outage.probes:,}", outage.error)]
        for name, outage in shown
    ]
    note = f"The latest {_MOST_OUTAGES} of {len(every):,}, and each endpoint's longest. The charts have them all."
    return Table(
        "Outages", ["Endpoint", "First failed", "Last failed", "Probes"], rows, note=note * (len(rows) < len(every))
    )
