"""How often the server's drafts were accepted, from its replies, its counters or its gauges."""

import itertools
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infermeter.analysis.analysis import Analysis
from infermeter.model.figures import present, ratio
from infermeter.model.finding import Finding
from infermeter.model.manifest import WorkloadInfo
from infermeter.model.summary import Summary
from infermeter.model.summary.server import Speculation
from infermeter.render.section import Section, Tile
from infermeter.render.text import if_known, number
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.telemetry.server_history import ServerHistory

_FIELDS = ("status", "group", "output_tokens", "draft_tokens", "accepted_draft_tokens", "draft_histogram")
# Counters that are further than this from the replies have counted other requests too.
_AGREEMENT = 0.05
_MOST_POSITIONS = 256
_SOURCES = {
    "replies": "the figures in each reply",
    "counters": "the server's counters, which include any other client",
    "gauges": "the mean of the server's gauges, which is approximate",
}


def build(folder: RunFolder, analysis: Analysis, summary: Summary, history: ServerHistory) -> Section | None:
    replies = tables.read_table(folder.requests, _FIELDS)
    replies = replies.filter(pc.equal(replies["status"], "ok"))
    speculation, counted = _from_replies(replies, "replies"), _from_counters(history)
    agreement = speculation and counted and ratio(counted.draft_tokens, speculation.draft_tokens)
    if speculation and counted and not speculation.drafts and abs((agreement or 0) - 1) <= _AGREEMENT:
        speculation.drafts, speculation.by_position = counted.drafts, counted.by_position
        speculation.mean_accepted_length = counted.mean_accepted_length
    if not (figures := speculation or counted or _from_gauges(history)):
        return None
    if speculation and len(groups := sorted(pc.unique(replies["group"].drop_null()).to_pylist())) > 1:
        speculation.by_group = present(
            {name: _from_replies(replies.filter(pc.equal(replies["group"], name))) for name in groups}
        )
    summary.speculation, accepted = figures, if_known(figures.acceptance_rate, "{:.1%}".format)
    return Section(
        findings=unreal_prompts(analysis.manifest.workload),
        lines=[("Speculation", _describe(figures))],
        tiles=[Tile("Drafts accepted", accepted, "of the drafted tokens")] if accepted else [],
        template="speculation.html",
        context={"figures": figures, "sentence": _describe(figures), "source": _SOURCES[str(figures.source)]},
    )


def unreal_prompts(workload: WorkloadInfo) -> list[Finding]:
    kinds = [part.kind for part in workload.about.parts.values()] or [workload.kind]
    if not {"generated", "trace"} & set(kinds):
        return []
    message = "Prompts were generated. Acceptance depends on the text, so this says little about real traffic."
    return [Finding("generated_prompts", "warning", message, "Give real prompts with --dataset or --task.")]


def _from_replies(replies: pa.Table, source: str | None = None) -> Speculation | None:
    """A reply for which nothing was drafted has no figures, and counts as such."""
    drafted, accepted, output = (
        pc.sum(replies[name]).as_py() for name in ("draft_tokens", "accepted_draft_tokens", "output_tokens")
    )
    if not drafted or accepted is None or accepted > drafted:
        return None
    figures = Speculation.counted(drafted, accepted, source)
    figures.requests = len(replies)
    if output and output > accepted and not replies["output_tokens"].null_count:
        figures.tokens_per_step = output / (output - accepted)
    # vLLM can say of each reply how many of its drafts had 0, 1, 2... tokens accepted.
    histograms = replies.filter(pc.greater(replies["draft_tokens"], 0))["draft_histogram"].to_pylist()
    if all(histograms) and max(map(len, histograms)) <= _MOST_POSITIONS:
        by_length = [sum(counts) for counts in itertools.zip_longest(*histograms, fillvalue=0)]
        figures.add_drafts(sum(by_length), [sum(by_length[index:]) for index in range(1, len(by_length))])
    return figures


def _from_counters(history: ServerHistory) -> Speculation | None:
    drafted, accepted, drafts = map(history.gained, ("draft_tokens", "accepted_tokens", "drafts"))
    if not drafted or accepted is None or accepted > drafted:
        return None
    reached: Counter[int] = Counter()
    for key, gain in history.gained_by_series("accepted_tokens_per_pos"):
        if (match := re.search(r"[{,]position=(\d{1,9})[,}]", key)) and int(match[1]) < _MOST_POSITIONS:
            reached[int(match[1])] += round(gain)
    figures = Speculation.counted(drafted, accepted, "counters")
    figures.add_drafts(round(drafts or 0), [reached[index] for index in range(max(reached, default=-1) + 1)])
    return figures


def _from_gauges(history: ServerHistory) -> Speculation | None:
    """SGLang shows only the moment's values, and zeros when it does not speculate."""
    length, rate = history.gauge("accept_length"), history.gauge("accept_rate")
    if length is None or not (seen := (length > 0) & (history.seconds > 0)).any():
        return None
    accepted = None if rate is None else float(np.mean(rate[seen]))
    return Speculation("gauges", acceptance_rate=accepted, mean_accepted_length=float(np.mean(length[seen])))


def _describe(figures: Speculation) -> str:
    parts = []
    if figures.acceptance_rate is not None:
        drafted = f"{figures.draft_tokens:,} " if figures.draft_tokens is not None else ""
        parts.append(f"{figures.acceptance_rate:.1%} of {drafted}drafted tokens accepted")
    if figures.mean_accepted_length is not None:
        parts.append(f"mean accepted length {number(figures.mean_accepted_length)}")
    return "; ".join(parts)
