"""Figures for each turn of a conversation, each category, model and part of a mix, and the reuse of prefixes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Columns
from infermeter.analysis.summary import summarise_slice
from infermeter.model import metrics
from infermeter.model.figures import ratio
from infermeter.model.finding import Finding, counted
from infermeter.model.metric import PerRequest
from infermeter.model.summary import Slice, Summary
from infermeter.render.section import Section
from infermeter.render.text import if_known, milliseconds, number, percent, shortened
from infermeter.render.view import Table
from infermeter.spec.groups.agent import has_episodes
from infermeter.store.folder import RunFolder
from infermeter.store.tables import set_column

_TIMES = (
    (metrics.CAP_WAIT, "p90"),
    (metrics.TTFT, "p50"),
    (metrics.TTFT, "p90"),
    (metrics.TPOT, "p50"),
    (metrics.E2E, "p50"),
)
_MOST_LINES = 6
_MOST_ROWS = 100


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section:
    columns, is_mix = analysis.columns, analysis.manifest.workload.kind == "mix"
    by_group = _split(columns, "group")
    by_turn = _split(_of_conversations(columns) if is_mix else columns, "turn")
    order = [name for name in analysis.manifest.workload.about.parts if name in by_group] or by_group
    if len(by_turn) > 1:
        summary.turns = [summarise_slice(by_turn[turn], analysis, turn=turn) for turn in sorted(by_turn)]
    for name in order if is_mix or len(by_group) > 1 else ():
        episodes = len(np.unique(by_group[name]["episode"]))
        summary.groups.append(summarise_slice(by_group[name], analysis, group=name, episodes=episodes))
    if columns.table["model"].null_count < len(columns):
        named = set_column(columns.table, "model", pc.fill_null(columns.table["model"], summary.model))
        summary.models = [
            summarise_slice(columns, analysis, model=name) for name, columns in _split(Columns(named), "model").items()
        ]
    named_models = [(str(figures.model), figures) for figures in summary.models]
    named_groups = [(str(group.group), group) for group in summary.groups]
    named_turns = [(f"Turn {(turn.turn or 0) + 1}", turn) for turn in summary.turns]
    tables = [
        table_of("By part of the mix" if is_mix else "Speed by category", named_groups),
        table_of("By turn", named_turns),
        table_of("By model", named_models),
    ]
    workload = analysis.manifest.workload
    # In a generated conversation, the share is of the first turn alone.
    summary.shared_prefix_share = None if workload.about.history else workload.about.shared_share or None
    lines = [
        *_reuse_lines(summary),
        *_group_lines(named_groups, is_mix),
        *_turn_lines(named_turns),
        *_model_lines(named_models),
    ]
    return Section(
        findings=[*_findings(analysis, by_group), *(() if workload.driven_by else _unasked(summary))],
        # These count requests, which beside an agent's figures would be read as episodes. The page has the tables.
        lines=[] if has_episodes(analysis.manifest) or workload.kind == "replay" else lines,
        template="tables.html" if named_turns or named_groups or named_models else None,
        context={"tables": [table for table in tables if table.rows]},
    )


def _split(columns: Columns, name: str) -> dict[Any, Columns]:
    """The requests that have each value of a column, in the order of their first episodes."""
    table = columns.table
    if len(values := pc.unique(table[name])) <= 1:
        return dict.fromkeys(values.drop_null().to_pylist(), columns)
    table = table.combine_chunks()
    by_episode = np.argsort(columns["episode"], kind="stable")
    rows_of: dict[Any, list[int]] = {}
    for row, value in zip(by_episode.tolist(), table[name].take(by_episode).to_pylist(), strict=True):
        if value is not None:
            rows_of.setdefault(value, []).append(row)
    return {value: Columns(table.take(rows)) for value, rows in rows_of.items()}


def _of_conversations(columns: Columns) -> Columns:
    """The parts of a mix that have turns. The others would all count as first turns."""
    table = columns.table
    talking = pc.unique(table["group"].filter(columns["turn"] > 0))
    return Columns(table.filter(pc.is_in(table["group"], talking)))


def _findings(analysis: Analysis, by_group: dict[str, Columns]) -> Iterator[Finding]:
    workload, columns = analysis.manifest.workload, analysis.columns
    parts = workload.about.parts
    # The details of each workload, with its requests.
    sources = [(parts[name].about, by_group[name]) for name in parts if name in by_group]
    sources = sources or [(workload.about, columns)]
    if skipped := sum(details.skipped_rows for details, _ in sources):
        why = "with no input or no output tokens" if workload.kind == "trace" else "in which the user never speaks"
        message = f"{counted(skipped, 'row')} {why} {'was' if skipped == 1 else 'were'} left out."
        yield Finding("rows_skipped", "info", message, "They count in no figure.", {"rows": skipped})
    if unlimited := sum(details.rows_without_limit for details, _ in sources):
        message = f"The data set gives output lengths, but {counted(unlimited, 'row')} had none, and so no limit."
        next_step = "Fill them in, or give every row one limit with --output-tokens."
        yield Finding("rows_without_limit", "warning", message, next_step, {"rows": unlimited})
    if any(details.models_ignored for details, _ in sources):
        message = f"The rows name a model, but every request went to {analysis.manifest.server.model}."
        yield Finding("row_models_ignored", "info", message, "To ask theirs, add --row-models.")
    if ended := sum(int(requests.failed.sum()) for details, requests in sources if details.history == "own"):
        message = f"{counted(ended, 'conversation')} ended at a failed turn, so any later turns were not sent."
        next_step = "Later turns have longer prompts, so the figures may flatter. See the failures' messages."
        yield Finding("conversations_cut_short", "warning", message, next_step, {"conversations": ended})


def _unasked(summary: Summary) -> Iterator[Finding]:
    """The run goes by its model's name in every comparison."""
    if (
        summary.models
        and summary.status == "complete"
        and all(figures.model != summary.model for figures in summary.models)
    ):
        message = f"No request went to {summary.model}, since every row names another model."
        yield Finding("model_not_asked", "warning", message, "Leave out --model, or add --no-row-models.")


def _reuse_lines(summary: Summary) -> list[tuple[str, str]]:
    if not (shared := summary.shared_prefix_share):
        return []
    cached = summary.cached_share
    reported = (
        "no cached tokens were reported" if cached is None else f"the server reported {percent(cached)} as cached"
    )
    return [("Prefixes", f"{percent(shared)} of input tokens were shared; {reported}")]


def _group_lines(named: Sequence[tuple[str, Slice]], is_mix: bool) -> list[tuple[str, str]]:
    if is_mix or len(named) <= _MOST_LINES:
        heading = [("Categories", "the speed of each")] if named and not is_mix else []
        return [*heading, *(("  " * len(heading) + name[:24], describe_slice(figures)) for name, figures in named)]
    streamed = any(figures.statistic(metrics.TTFT) for _, figures in named)
    metric = metrics.TTFT if streamed else metrics.E2E
    medians = sorted((statistics.p50, name) for name, figures in named if (statistics := figures.statistic(metric)))
    ends = " to ".join(f"{milliseconds(value)} ({name[:24]})" for value, name in medians[:1] + medians[-1:])
    return [("Categories", f"{len(named):,}, with median {metric.in_words} from {ends}")] if ends else []


def _model_lines(named: Sequence[tuple[str, Slice]]) -> list[tuple[str, str]]:
    if len(named) > _MOST_LINES:
        return [("Models", f"{len(named):,}, as the rows ask; the report has each")]
    heading = [("Models", "as the rows ask")] * bool(named)
    return [*heading, *((f"  {name[-24:]}", describe_slice(figures)) for name, figures in named)]


def _turn_lines(named: Sequence[tuple[str, Slice]]) -> list[tuple[str, str]]:
    shown = named if len(named) <= _MOST_LINES else [*named[:2], named[len(named) // 2], named[-1]]
    return [(name, describe_slice(figures)) for name, figures in shown]


def describe_slice(figures: Slice, *, sizes: bool = True) -> str:
    said, ok = [figures.requests.listed()], figures.requests.ok
    shown = [metrics.CAP_WAIT, *([metrics.TTFT, metrics.TPOT] if figures.statistic(metrics.TTFT) else [metrics.E2E])]
    if times := [f"{m.in_words} {milliseconds(known.p50)}" for m in shown if (known := figures.statistic(m))]:
        said.append(f"median {', '.join(times)}")
    if sizes and ok and figures.input_tokens is not None:
        cached = "" if figures.cached_share is None else f", {figures.cached_share:.0%} cached"
        said.append(f"{figures.input_tokens / ok:,.0f} tokens in{cached}")
    if figures.goodput and figures.goodput.share is not None:
        said.append(f"{percent(figures.goodput.share)} within limits")
    return "; ".join(said)


def table_of(
    title: str, named: Sequence[tuple[str, Slice]], more: Mapping[str, list[str]] = {}, about: str = ""
) -> Table:
    rows = [figures for _, figures in named[:_MOST_ROWS]]

    def time(metric: PerRequest, statistic: str) -> list[str]:
        return [number(statistics[statistic]) if (statistics := row.statistic(metric)) else "" for row in rows]

    columns = {
        "": [shortened(name, 40) for name, _ in named[:_MOST_ROWS]],
        "Answered": [f"{row.requests.ok:,}" for row in rows],
        "Failed": [if_known(row.requests.failed or None, "{:,}".format) for row in rows],
        "Tokens in": [if_known(ratio(row.input_tokens, row.requests.ok), "{:,.0f}".format) for row in rows],
        "Tokens out": [if_known(ratio(row.output_tokens, row.requests.ok), "{:,.0f}".format) for row in rows],
        "Cached": [if_known(row.cached_share, "{:.0%}".format) for row in rows],
        **{metric.heading(statistic): time(metric, statistic) for metric, statistic in _TIMES},
        "Within limits": [if_known(row.goodput.share if row.goodput else None, percent) for row in rows],
        **{name: cells[:_MOST_ROWS] for name, cells in more.items()},
    }
    note = about or "Times are in milliseconds, and tokens are the mean of a request."
    note += f" {left_out:,} more are in summary.json." if (left_out := len(named) - len(rows)) else ""
    return Table.of_columns(title, columns, None, note)
