"""How success and TTFT change with the length of the context."""

from collections.abc import Iterator, Sequence

import msgspec

from infermeter.analysis.analysis import Analysis
from infermeter.model.finding import Doubt, Finding, counted
from infermeter.model.summary import Summary
from infermeter.model.summary.tasks import AtLength, CacheGain, LongContext
from infermeter.render.chart import Chart, Series
from infermeter.render.section import Section, Tile
from infermeter.render.text import milliseconds
from infermeter.spec.groups.suite import LONG_CONTEXT
from infermeter.store.folder import RunFolder
from infermeter.tasks.panels.graded_rows import graded_rows
from infermeter.tasks.suites.long.contexts import Key, shown_length
from infermeter.tasks.suites.long.figures import RECORD_FIELDS, THRESHOLD, GradedRequest, summarise

_LIMITS = {
    "wrong": "too many answers were wrong",
    "refused": "the server refused the prompts",
    "cut": "the server cut the prompts",
    "failed": "too many requests failed or were cut off",
}


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section | None:
    manifest = analysis.manifest
    if manifest.workload.about.task not in LONG_CONTEXT:
        return None
    levels = analysis.spec.stress_levels
    asked = []
    for record, score, item in graded_rows(folder, manifest.outcome, RECORD_FIELDS):
        if score.sample % len(levels) == 0:
            key = Key.of(item)
            asked.append(
                GradedRequest(
                    **msgspec.structs.asdict(record),
                    context=key.context,
                    tokens=key.tokens,
                    depth=key.depth,
                    passed=bool(score.passed),
                )
            )
    if not asked:
        return None
    summary.long_context = figures = summarise(asked, exact=manifest.workload.exact_lengths)
    effective, why = _effective(figures)
    cache = _cache(figures.cache) if figures.cache is not None else None
    shares = "; ".join(f"{shown_length(row.tokens)} {_outcome(row)}" for row in figures.lengths)
    return Section(
        findings=list(_findings(figures.lengths, asked, manifest.workload.exact_lengths)),
        lines=[
            ("By length", shares),
            ("Effective length", f"{effective}: {why}"),
            *([("Cache", cache)] if cache else []),
        ],
        tiles=[Tile("Effective length", effective.replace(" or more", "+").replace("under ", "< "), why)],
        charts=_ttft_chart(figures.lengths),
        template="long_context.html",
        context={
            "lengths": figures.lengths,
            "names": [shown_length(row.tokens) for row in figures.lengths],
            "heat": _heat_map(figures),
            "effective": f"{effective}: {why}",
            "threshold": THRESHOLD,
            "cache": cache,
            "level": levels[0] if analysis.spec.stress else None,
        },
    )


def _effective(figures: LongContext) -> tuple[str, str]:
    tokens = figures.effective_tokens or 0
    if figures.limited_by == "untested":
        return f"{shown_length(tokens)} or more", "nothing longer was tried"
    following = shown_length(next(row.tokens for row in figures.lengths if row.tokens > tokens))
    return shown_length(tokens) if tokens else f"under {following}", f"at {following} {_LIMITS[figures.limited_by]}"


def _outcome(counts: AtLength) -> str:
    whole = next((name for name, count in counts.losses.items() if count == counts.attempted), None)
    return whole or f"{counts.passed / counts.attempted:.0%}"


def _cache(cache: CacheGain) -> str:
    share, saved = cache.saved_share or 0, cache.saved_ms
    change = f"{abs(share):.0%} {'less' if saved > 0 else 'more'} for a first token than the first of their context"
    total = f", saving {milliseconds(saved)} in all" if saved > 0 else ""
    cached = f"; {cache.cached_share:.0%} of their tokens were cached" if cache.cached_share is not None else ""
    return f"{counted(cache.later_questions, 'later question')} waited {change}{total}{cached}"


def _heat_map(figures: LongContext) -> list[tuple[str, list[tuple[AtLength | None, str]]]]:
    cells = {(cell.tokens, cell.depth_percent): (cell, _outcome(cell)) for cell in figures.cells}
    return [
        (
            "all over" if depth is None else f"{depth}%",
            [cells.get((row.tokens, depth), (None, "")) for row in figures.lengths],
        )
        for depth in sorted({depth for _, depth in cells}, key=lambda depth: depth or 0)
    ]


def _ttft_chart(lengths: Sequence[AtLength]) -> list[Chart]:
    names = [shown_length(row.tokens) for row in lengths]
    lines = [
        Series("first question", names, [row.first_ttft_ms for row in lengths], tone="plain"),
        Series("later questions", names, [row.later_ttft_ms for row in lengths], tone="good"),
    ]
    series = [line for line in lines if any(line.y)]
    return [Chart("Median TTFT, by length", "tokens", "ms", series, element="by-length", height=240)] if series else []


def _findings(lengths: Sequence[AtLength], asked: Sequence[GradedRequest], exact: bool) -> Iterator[Finding]:
    step = "Raise the server's context, or give shorter --lengths."
    if refused := [row for row in lengths if row.refused]:
        count, shortest = sum(row.refused for row in refused), refused[0].tokens
        message = (
            f"The server refused {counted(count, 'prompt')} as too long, from {shown_length(shortest)} up. "
            "They count as not passed."
        )
        advice = step if exact else f"{step} If that length should fit, give the model's --tokenizer."
        yield Finding("context_refused", "warning", message, advice, {"prompts": count, "tokens": shortest})
    if cut := [each for each in asked if each.cut]:
        first = min((each for each in cut if each.input_tokens), key=lambda each: (each.tokens, each.sent_ns))
        message = (
            f"The server cut {counted(len(cut), 'prompt')} without saying so, from {shown_length(first.tokens)} up: it "
            f"counted {first.input_tokens:,} tokens of {'' if exact else 'about '}{first.requested_input_tokens:,}. "
            "They count as not passed at their length, and their TTFT is left out."
        )
        finding = Finding("context_cut", "error", message, step, {"prompts": len(cut), "tokens": first.tokens})
        if right := sum(each.passed for each in cut):
            finding.doubt = Doubt(["quality"], f"it counts {counted(right, 'answer')} to prompts that the server cut")
        yield finding
    if uncounted := sum(each.status == "ok" and not each.input_tokens for each in asked):
        message = f"The server gave no input count for {counted(uncounted, 'prompt')}, so a silent cut would not show."
        yield Finding("context_unchecked", "warning", message, "Have the server report usage.", {"prompts": uncounted})
