"""Puts a speculation study into words, charts and tables."""

from infermeter.decisions.speculation.summary import Gains
from infermeter.model.figures import Estimate, present
from infermeter.model.manifest import Manifest
from infermeter.model.summary.server import Speculation
from infermeter.render import setup
from infermeter.render.chart import Chart, Series
from infermeter.render.section import Tile
from infermeter.render.text import if_known, number
from infermeter.render.view import Table, View, with_interval
from infermeter.render.wording import Headline
from infermeter.studies.units import load_unit, with_unit


def describe(summary: Gains, manifest: Manifest) -> View:
    engine = manifest.server.engine
    how = f", drafting with {engine.draft}" if engine and engine.draft else ""
    unit = load_unit(summary.load, manifest.workload)
    return View(
        summary.model,
        f"{manifest.workload.description}; candidate on {setup.describe_server(manifest)}{how}",
        _headline(summary),
        _tiles(summary),
        _charts(summary, unit),
        [_loads(summary, unit), *_categories(summary)],
    )


def _times(estimate: Estimate | None) -> str:
    return str(with_interval(estimate, "{:.2f}".format, "x")) if estimate else ""


def _headline(summary: Gains) -> Headline:
    if not (speedups := present({row.load: row.speedup for row in summary.loads})):
        return Headline("FAIL", "bad", "No prompt was answered by both servers.")
    proven = [load for load, speedup in speedups.items() if speedup.has_interval and speedup.low > 1]
    best = max(proven or speedups, key=lambda load: speedups[load].value)
    speed = f"{_times(speedups[best])} the baseline's speed, at {summary.load} {best:g}"
    if summary.helps_up_to is not None:
        return Headline("FASTER", "good", f"Speculation gives up to {speed}. {_at_higher_loads(summary)}")
    if all(speedup.high < 1 for speedup in speedups.values()):
        return Headline("SLOWER", "bad", f"Speculation is a slowdown at every load tried: at best {speed}.")
    doubt = next((row.doubt for row in summary.loads if row.load == best), None)
    why = f" But {doubt}." if doubt else " More --runs would narrow that." * (speedups[best].value > 1)
    sentence = f"Speculation is not clearly faster at any load tried: at best {speed}.{why}"
    return Headline("NO GAIN SHOWN", "doubt", sentence)


def _at_higher_loads(summary: Gains) -> str:
    """A load with too little evidence is neither one at which it helps, nor one at which it has stopped."""
    kind = summary.load
    if not (row := next((row for row in summary.loads if row.load > (summary.helps_up_to or 0)), None)):
        return "It still helps at the highest load tried."
    if row.load == summary.stops_helping_at and row.speedup and row.speedup.value <= 1:
        return f"It stops helping at {kind} {row.load:g}, where it gives {_times(row.speedup)}."
    return f"No gain is shown at {kind} {row.load:g}."


def _tiles(summary: Gains) -> list[Tile]:
    tiles, figures = [], summary.speculation or Speculation()
    if figures.acceptance_rate is not None:
        tiles.append(Tile("Drafts accepted", f"{figures.acceptance_rate:.1%}", "of the drafted tokens"))
    if figures.mean_accepted_length is not None:
        tiles.append(Tile("Accepted length", number(figures.mean_accepted_length), "tokens, with the model's own"))
    if figures.wasted_tokens is not None:
        tiles.append(Tile("Wasted", f"{figures.wasted_tokens:,}", f"of {figures.draft_tokens:,} drafted tokens"))
    if outputs := summary.outputs:
        tiles.append(Tile("Replies changed", f"{outputs.changed:,}", f"of {outputs.compared:,}"))
    if score := summary.score:
        tiles.append(Tile("Score", f"{score.candidate:.3f}", f"against {score.baseline:.3f} for the baseline"))
    return tiles


def _charts(summary: Gains, unit: str) -> list[Chart]:
    speedups = {
        "whole reply": present({row.load: row.speedup for row in summary.loads}),
        "after the first token": present({row.load: row.decode_speedup for row in summary.loads}),
    }
    series = [Series.of(name, list(by_load), list(by_load.values())) for name, by_load in speedups.items() if by_load]
    against_load = Chart("Speed-up against load", unit, "times the baseline", series, {"no gain": 1})
    charts = [against_load] if series else []
    if summary.speculation and (shares := summary.speculation.by_position):
        positions = [str(index + 1) for index in range(len(shares))]
        given = [100 * share / before for before, share in zip([1, *shares], shares, strict=False) if before]
        lines = [
            Series("of all drafts", positions, [100 * share for share in shares]),
            Series("if the one before was", positions[: len(given)], given),
        ]
        charts.append(Chart("Acceptance by position", "position in the draft", "% accepted", lines))
    return charts


def _loads(summary: Gains, unit: str) -> Table:
    rows = summary.loads
    drafts = [row.speculation or Speculation() for row in rows]
    cells: dict[str, list[str]] = {
        "Load": [with_unit(row.load, unit) for row in rows],
        "Limits": [f"unproven: {row.unproven}" if row.result == "unproven" else row.result or "" for row in rows],
        "Speed-up": [_times(row.speedup) for row in rows],
        "After first token": [_times(row.decode_speedup) for row in rows],
        "Tokens/s before": [if_known(row.baseline.output_tokens_per_s, "{:,.1f}".format) for row in rows],
        "After": [if_known(row.candidate.output_tokens_per_s, "{:,.1f}".format) for row in rows],
        "Accepted": [if_known(speculation.acceptance_rate, "{:.1%}".format) for speculation in drafts],
        "Wasted": [if_known(speculation.wasted_tokens, "{:,}".format) for speculation in drafts],
        "Changed": [f"{changed.changed:,} of {changed.compared:,}" if (changed := row.outputs) else "" for row in rows],
        "Why": [row.doubt or "" for row in rows],
    }
    note = "Speed-up is tokens a second for one request, candidate over baseline, with a 95% interval."
    links = [row.candidate.folders[0] for row in rows]
    return Table.of_columns("Loads", cells, links, note)


def _categories(summary: Gains) -> list[Table]:
    rows = [
        [name, f"{group.draft_tokens:,}", f"{group.wasted_tokens:,}", f"{group.acceptance_rate:.1%}"]
        for name, group in (summary.speculation or Speculation()).by_group.items()
    ]
    return [Table("Categories", ["Category", "Drafted", "Wasted", "Accepted"], rows)] if rows else []
