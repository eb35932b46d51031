"""Findings about the server's prefix cache: whether it found more than the workload's prompts really share."""

import numpy as np
import pyarrow.compute as pc

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Floats
from infermeter.model.cache_check import is_sooner
from infermeter.model.finding import OF_WORK, Doubt, Finding, counted
from infermeter.model.manifest import Manifest, Sharing, WorkloadInfo
from infermeter.model.summary import Summary
from infermeter.spec import Spec

# A chat template's tokens: the most where nothing else can have been cached, the most otherwise, and the usual.
_LONGEST_TEMPLATE, _LONG_TEMPLATE, _USUAL_TEMPLATE = 1024, 96, 64
_MOST_CHARACTERS_A_TOKEN = 6
# Shared text, such as a table of digits, may have so many times the tokens that the rest has for its length.
_DENSEST = 4
# Single requests under load differ by more than controls do.
_LEAST_GAIN_S = 0.02
_CACHED = Doubt(OF_WORK, "the server had the prompts in its cache already")
_TURN_OFF = "Turn off the server's prefix cache"


def find(analysis: Analysis, summary: Summary) -> list[Finding]:
    hits = _cache_hits(analysis, summary.server_metrics.cached_tokens if summary.server_metrics else None)
    is_counted = summary.cached_tokens is not None
    hits = hits or _silent_hits(analysis.manifest)
    return [finding for finding in (hits, _repeated_prompts(analysis, is_counted)) if finding]


def _cache_hits(analysis: Analysis, by_server: int | None) -> Finding | None:
    """`by_server` is the count of its metrics, which stands in where its replies have none."""
    columns, workload = analysis.columns, analysis.manifest.workload
    inputs, cached = columns["input_tokens"], columns["cached_tokens"]
    has_counts = columns.ok & ~np.isnan(inputs)
    if by_server and np.isnan(cached).all() and has_counts.any() and not columns["turn"].any():
        cached = inputs * min(1, by_server / inputs[has_counts].sum())
    if not cached[has_counts := has_counts & ~np.isnan(cached)].sum():
        return None
    share, mean = float(cached[has_counts].sum() / inputs[has_counts].sum()), float(cached[has_counts].mean())
    evidence = {"share": share, "mean_tokens": mean}
    message = f"{share:.0%} of input tokens ({mean:,.0f} a request) came from the server's prefix cache"
    if (shared := _shared_share(workload)) is not None:
        first = (
            has_counts
            & (columns["turn"] == 0)
            & (columns["episode"] < (workload.sharing.episodes if workload.sharing else np.inf))
        )
        template = np.nan_to_num(inputs - columns["prompt_characters"] / _MOST_CHARACTERS_A_TOKEN, nan=_USUAL_TEMPLATE)
        is_new = workload.kind in ("generated", "replay") or workload.kept_fresh_by == "opening"
        uncached = np.maximum(
            inputs - template.clip(0, _LONGEST_TEMPLATE if is_new else _LONG_TEMPLATE), 0.15 * inputs
        )[first].sum()
        warm = shared + (workload.sharing.common_share if workload.sharing else 0)
        is_stale = (inputs - cached)[first].sum() < _least_read(warm) * uncached
        if is_stale or _beyond_a_common_start(inputs[first], columns["cached_tokens"][first], workload.sharing):
            message += f", though the prompts share only {shared:.0%}. An earlier run or pass left them there."
            return Finding(
                "cache_hits", "warning", message, _way_out(analysis.manifest), evidence | {"shared": shared}, _CACHED
            )
    if shared == 0 and mean > _USUAL_TEMPLATE and share > 0.5 and not columns["turn"].any():
        message += ", though the prompts share nothing. The server seems to put a long text before each."
        return Finding("cache_hits", "warning", message, "Compare only with servers that add as much.", evidence)
    message += ", which is about what the prompts and a chat template share."
    return Finding("cache_hits", "info", message, "Compare only with runs that share as much.", evidence)


def _least_read(shared: float) -> float:
    """The share is of characters, which is less sure as a share of tokens the more is shared."""
    return (0.85 - 0.35 * shared) * (1 - shared)


def _beyond_a_common_start(inputs: Floats, cached: Floats, sharing: Sharing | None) -> bool:
    """The fewest hits give the tokens of a start that all prompts have, so what follows it can be judged alone."""
    if not (sharing and 0 < (common := sharing.common_share * sharing.episodes) < 1):
        return False
    if not (warm := cached > common / 2 * inputs).any():
        return False
    rest = (inputs[warm] - np.quantile(cached[warm], 0.1, method="lower")).clip(0)
    shared = max(0, sharing.share + sharing.common_share - common) / (1 - common)
    shared = _DENSEST * shared / (1 + (_DENSEST - 1) * shared)
    return bool(rest.mean() > _USUAL_TEMPLATE and (inputs - cached)[warm].sum() < _least_read(shared) * rest.sum())


def _silent_hits(manifest: Manifest) -> Finding | None:
    if not (in_doubt := [check for check in manifest.outcome.cache_checks if not check.clears_the_run]):
        return None
    check = max(in_doubt, key=lambda each: (each.found_hits, bool(each.stopped), each.follows_earlier))
    if check.found_hits:
        in_run, new = np.median([(each.waited_s, each.new_s) for each in check.controls if each.was_hit], axis=0) * 1e3
        message = (
            f"Prompts waited {in_run:,.0f} ms in the run, and {new:,.0f} when they were sent afresh. An earlier run "
            "left them in the server's prefix cache."
        )
        evidence = {"wait_ms": float(in_run), "new_wait_ms": float(new)}
        return Finding("cache_hits", "warning", message, _way_out(manifest), evidence, _CACHED)
    message = "The server counts no cache hits, and timing some prompts afresh did not show whether it had them"
    doubt = Doubt(OF_WORK, "the server may have had the prompts in its cache")
    if check.stopped == "budget":
        message, step = f"{message}: --max-cost ran out.", "Raise --max-cost by the price of 32 short requests."
    elif check.stopped == "signal":
        message, step = f"{message}: it was interrupted.", "Repeat the run to its end."
    elif check.follows_earlier:
        message += " from an earlier run."
        step = "Restart the server, have it report cached tokens, or turn off its prefix cache."
    else:
        return Finding("cache_unchecked", "info", f"{message}.", "Have the server report cached tokens.")
    return Finding("cache_unchecked", "warning", message, step, doubt=doubt)


def _shared_share(workload: WorkloadInfo) -> float | None:
    if workload.sharing:
        return workload.sharing.share
    share = workload.about.shared_share
    return share if share is not None or workload.expects_cache else 0


def _repeated_prompts(analysis: Analysis, is_counted: bool) -> Finding | None:
    """Where the server does not count its hits, they show in how much sooner it answers a prompt the second time."""
    columns, manifest = analysis.columns, analysis.manifest
    if manifest.workload.kind in ("generated", "replay") or analysis.spec.vary_starts:
        return None
    first = np.flatnonzero(columns.ok & (columns["turn"] == 0) & ~analysis.cold)
    first = first[np.argsort(columns["episode"][first])]
    groups = pc.fill_null(pc.dictionary_encode(columns.table["group"].combine_chunks()).indices, -1).to_numpy()
    _, earliest, item = np.unique(
        columns["sample"][first] + 2.0**32 * groups[first], return_index=True, return_inverse=True
    )
    again = earliest[item] != np.arange(len(first))
    if not (repeats := int(again.sum())):
        return None
    message = f"{counted(repeats, 'request')} repeated an earlier prompt"
    before, after = columns.waits_s[first[earliest[item][again]]], columns.waits_s[first[again]]
    sooner = (is_sooner(*waits, least_gain_s=_LEAST_GAIN_S) for waits in zip(after, before, strict=True))
    if not is_counted and repeats >= 3 and sum(sooner) / repeats > 0.8:
        message += (
            f", and waited {1e3 * np.median(after):,.0f} ms where the first had waited {1e3 * np.median(before):,.0f}."
        )
        doubt = Doubt(OF_WORK, "the server had the repeated prompts in its cache")
        return Finding(
            "repeated_prompts", "warning", message, _way_out(manifest, _TURN_OFF), {"repeats": repeats}, doubt
        )
    if manifest.workload.kept_fresh_by or manifest.workload.kind == "mlperf":
        return None
    return Finding(
        "repeated_prompts", "info", f"{message}, exactly.", _way_out(manifest, _TURN_OFF), {"repeats": repeats}
    )


def _way_out(manifest: Manifest, step: str = "Restart the server, or turn off its prefix cache") -> str:
    if manifest.workload.kept_fresh_by == "salt":
        return (
            f"""{step}: it ignores cache_salt. With --extra-body '{{"cache_salt": null}}', openings take its place."""
        )
    if Spec.of(manifest).vary_starts is False:
        return f"{step}, or leave out --no-vary-starts."
    if manifest.workload.driven_by == "harness" or manifest.workload.kind == "agent":
        return f"{step}, or measure speed by replaying this run."
    if manifest.workload.kind == "task":
        return f"{step}, or measure speed with infermeter sweep or capacity, which vary graded prompts."
    return f"{step}." if manifest.workload.kind == "mlperf" else f"{step}, or leave out --salt."
