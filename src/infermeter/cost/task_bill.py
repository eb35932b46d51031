"""Explains the bill of an agent's task: what the tokens went on, and where the cache stopped hitting."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infermeter.analysis.columns import Columns, Floats, Mask
from infermeter.analysis.task_times import TaskTimes
from infermeter.cost.billing import Served, bill_parts
from infermeter.cost.figures import counts_reasoning_apart, numbers
from infermeter.model.finding import counted
from infermeter.model.prices import Tariff
from infermeter.model.summary.spending import BillParts, CacheBreaks, TaskBill
from infermeter.render.text import dollars, number, percent

# A cache works in blocks, so it always misses a little.
_FEWEST_MISSED = 128


def explain(
    columns: Columns, billable: pa.Table, tariff: Tariff | None, usd: Floats | None, scores: pa.Table | None
) -> TaskBill | None:
    """`billable` has the requests and then the superseded attempts, and `usd` each one's dollars if those are known."""
    if not (tasks := int(TaskTimes.of(columns, columns.failed).ended.sum())):
        return None
    input, cached, output, reasoning = (
        np.nan_to_num(numbers(billable, f"{kind}_tokens")) for kind in ("input", "cached", "output", "reasoning")
    )
    cached, apart = np.minimum(cached, input), counts_reasoning_apart(billable)
    ok = np.append(columns.ok, np.zeros(len(billable) - len(columns), bool))
    tokens = np.array([input - cached, cached, reasoning, output - reasoning * (not apart)])
    is_counted = not np.isnan(columns["input_tokens"] + columns["output_tokens"])[columns.ok].any()
    bill, saving = TaskBill(tokens=_means(tokens, ok, tasks) if is_counted else None), None
    if tariff and usd is not None:
        tariffs = [tariff.of(model) for model in billable["model"].to_pylist()]
        served = [Served(**row) for row in billable.select(Served._fields).to_pylist()]

        def priced(hits: Floats) -> Floats:
            each = zip(tariffs, input.tolist(), hits.tolist(), output.tolist(), reasoning.tolist(), served, strict=True)
            return np.array([bill_parts(*part, apart=apart) for part in each]).T

        parts = priced(cached)
        parts[0, parts.sum(axis=0) == 0] = 1  # A bill that is estimated, or told by the server, has no parts.
        bill.usd = _means(parts / parts.sum(axis=0) * np.nan_to_num(usd), ok, tasks)
        saving = (priced(0 * input) - priced(input)).sum(axis=0)[: len(columns)] / input[: len(columns)].clip(1)
    if scores is not None:
        lost = scores.filter(pc.equal(scores["passed"], False))["request_id"].combine_chunks()
        episodes = columns["episode"][pc.is_in(columns.table["request_id"], lost).to_numpy()]
        failed, bill.failed_episodes = np.flatnonzero(np.isin(columns["episode"], episodes)), len(episodes)
        bill.failed_usd = None if usd is None else float(np.nansum(usd[failed]))
        bill.failed_tokens = int(tokens[:, failed].sum()) if is_counted else None
    bill.cache_breaks = _cache_breaks(columns, saving)
    return bill


def _means(parts: Floats, ok: Mask, tasks: int) -> BillParts:
    return BillParts(*(np.append(parts[:, ok].sum(axis=1), parts[:, ~ok].sum()) / tasks).tolist())


def _cache_breaks(columns: Columns, saving: Floats | None) -> CacheBreaks | None:
    """`saving` is what a token of each request costs less if it is cached."""
    input, cached, missed = columns["input_tokens"], columns["cached_tokens"], np.zeros(len(columns))
    rows = np.flatnonzero(columns.ok & ~np.isnan(input + cached))
    rows = rows[np.lexsort((columns["turn"][rows], columns["episode"][rows]))]
    row_of = {(columns["episode"][row], columns["turn"][row]): row for row in rows}
    has_hit, first_steps = set[float](), dict[float, int]()
    for previous, row in zip([None, *rows], rows, strict=False):
        episode = columns["episode"][row]
        parent = row_of.get((episode, columns["follows"][row]))
        # An agent that rewrites its history continues no turn, but its context still grows.
        if parent is None and episode in has_hit and input[row] >= input[previous]:
            parent = previous if columns["due_ns"][row] >= columns["ended_ns"][previous] else None
        sent_before = 0 if parent is None else min(input[parent], input[row])
        if episode in has_hit and cached[row] < min(sent_before / 2, sent_before - _FEWEST_MISSED):
            missed[row] = sent_before - cached[row]
            first_steps.setdefault(episode, int(columns["turn"][row]) + 1)
        elif cached[row] > 0:
            has_hit.add(episode)
    if not first_steps:
        return None
    [(step, _)] = Counter(first_steps.values()).most_common(1)
    usd = None if saving is None else float(missed @ saving)
    return CacheBreaks(episodes=len(first_steps), step=step, tokens=int(missed.sum()), usd=usd)


def lines(bill: TaskBill, run_usd: float | None) -> list[tuple[str, str]]:
    labelled = []
    if parts := bill.usd or bill.tokens:
        show = dollars if bill.usd else lambda tokens: f"{number(tokens)} tokens"
        named = ((name.replace("_", " "), getattr(parts, name)) for name in parts.__struct_fields__)
        labelled.append(("Bill of a task", ", ".join(f"{show(value)} {name}" for name, value in named if value)))
    if bill.failed_episodes and bill.failed_usd and run_usd:
        spent = f"{dollars(bill.failed_usd)}, {percent(bill.failed_usd / run_usd, 0)} of the cost"
        labelled.append(("", f"{counted(bill.failed_episodes, 'failed episode')} took {spent}"))
    if breaks := bill.cache_breaks:
        cost = f", for {dollars(breaks.usd)} more" if breaks.usd else ""
        where = f"in {counted(breaks.episodes, 'episode')}, most often at step {breaks.step}"
        labelled.append(("Cache", f"stopped hitting {where}: {breaks.tokens:,} tokens were read again{cost}"))
    return [line for line in labelled if line[1]]
