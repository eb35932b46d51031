"""Findings about how the server behaved."""

import numpy as np

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import known
from infermeter.analysis.findings.tokens import NOTABLE_WITHOUT_TPOT, OF_PACE
from infermeter.model import metrics
from infermeter.model.finding import Doubt, Finding, counted
from infermeter.model.records import EMPTY

_FEWEST_PER_SERVER = 10


def _bunched(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    tokens = columns["output_tokens"] - columns.hidden_tokens
    streamed = columns.ok & ~np.isnan(columns["ttft_ms"]) & ~(tokens < 3)
    whole = (columns["chunks"] == 1) & (tokens >= 3)
    bunched = int((streamed & (whole | (columns.evaluate(metrics.held_back) > 0))).sum())
    if bunched > NOTABLE_WITHOUT_TPOT * streamed.sum():
        return Finding(
            "bunched_replies",
            "warning",
            f"{counted(bunched, 'reply', 'replies')} arrived all at once, or in a rush after a long wait. TTFT there "
            "is the time to much of the reply, and TPOT is left out.",
            "Turn off response buffering in any proxy or gateway before the server, or limit e2e instead.",
            {"bunched": bunched},
            Doubt([*OF_PACE, metrics.CHUNK_GAP.name], "replies were buffered on their way"),
        )
    per_chunk = known((tokens / columns["chunks"].clip(1))[streamed & ~np.isnan(columns["tpot_ms"])])
    if len(per_chunk) and (typical := float(np.median(per_chunk))) >= 2:
        return Finding(
            "several_tokens_per_chunk",
            "info",
            f"A chunk held {typical:.1f} tokens on average. Gaps are between chunks, not tokens, and TPOT is over the "
            "tokens after the first chunk.",
            "Compare servers on e2e as well as on TPOT.",
            {"tokens_per_chunk": typical},
        )
    return None


def _uneven_servers(analysis: Analysis) -> Finding | None:
    columns, servers = analysis.columns, analysis.manifest.servers
    if len(servers) == 1:
        return None
    # A failure counts as the slowest of replies.
    times = np.where(columns.failed, np.inf, columns["e2e_ms"])
    each = [known(times[columns["server"] == index]) for index in range(len(servers))]
    if min(map(len, each)) < _FEWEST_PER_SERVER:
        return None
    medians = [float(np.median(of_server)) for of_server in each]
    if not max(medians) > 1.5 * min(medians):
        return None
    slowest = servers[int(np.argmax(medians))].url
    message = f"The servers differ: {slowest} was at least 1.5 times slower than another, or mostly failed."
    return Finding("uneven_servers", "warning", message, "See `servers` in summary.json, or run against each alone.")


def _empty_replies(analysis: Analysis) -> Finding | None:
    columns = analysis.columns
    if not (empty := int(((columns.ok & (columns["chunks"] == 0)) | columns.where("error", EMPTY)).sum())):
        return None
    return Finding(
        "empty_replies",
        "warning",
        f"{counted(empty, 'reply', 'replies')} finished properly with no output, which is no answer.",
        "Check the chat template, and that the output limit leaves room after any hidden reasoning.",
        {"empty": empty},
    )


CHECKS = (_bunched, _uneven_servers, _empty_replies)
