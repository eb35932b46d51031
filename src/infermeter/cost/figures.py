"""The summary's `cost`: by the token, or by the hour and the kilowatt-hour."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.columns import Floats, Mask
from infermeter.analysis.per_task import Tasks, add_ratios
from infermeter.cost.billing import Served, bill, was_refused
from infermeter.energy.attribution import attribute
from infermeter.energy.curve import Curve
from infermeter.model.finding import Doubt, Finding, counted
from infermeter.model.prices import STANDARD, Rates, Tariff
from infermeter.model.summary import MOST_FAILED_SHARE
from infermeter.model.summary.spending import Cost, Energy
from infermeter.spec.meter_kinds import ENERGY_UNITS
from infermeter.store import tables

# What a bill is worked out from.
FIELDS = (
    *tables.REQUIRED, "status", "sent_ns", "http_status", "token_source", "input_tokens", "cached_tokens",
    "output_tokens", "reasoning_tokens", "prompt_characters", "requested_input_tokens", "output_bytes", "model",
    *Served._fields,
)  # fmt: skip
_JOULES_PER_KWH = ENERGY_UNITS["kWh"]
_MOST_ESTIMATED_SHARE = 0.1
_CHARACTERS_A_TOKEN, _FEWEST_BYTES_A_TOKEN = 4, 3


@dataclass
class Priced:
    figures: Cost | None = None
    findings: list[Finding] = field(default_factory=list)
    # Dollars for each request, if the total is known; by the token, then for each superseded attempt. NaN is unknown.
    shares: Floats | None = None
    whole_run: dict[str, float] = field(default_factory=dict)


@dataclass
class Bills:
    """Dollars for each request, as far as they are known, and NaN if it may have been billed but nothing is."""

    usd: Floats
    # Whether that is its whole bill.
    is_known: Mask
    # Requests that may have been billed: ok ones with no usage, those cut short with none, and those with usage.
    uncounted: int = 0
    cut_short: int = 0
    counted: int = 0
    cached_at_full_price: int = 0
    written_at_another_price: int = 0
    # What was served and has no price. Their requests are among the uncounted.
    unpriced: set[str] = field(default_factory=set)

    @property
    def unknown(self) -> int:
        """The replies for want of whose usage there is no total."""
        return self.uncounted or (0 if self.counted else self.cut_short)

    @property
    def total(self) -> float:
        return float(np.nansum(self.usd))


def counts_reasoning_apart(records: pa.Table) -> bool:
    """OpenAI counts reasoning among the output. A provider that ever gives more reasoning than output does not."""
    return bool((numbers(records, "reasoning_tokens") > numbers(records, "output_tokens")).any())


def bills(of_run: Tariff, records: pa.Table) -> Bills:
    reasoned, wrote = (numbers(records, name) for name in ("reasoning_tokens", "output_tokens"))
    apart = counts_reasoning_apart(records)
    result = Bills(np.zeros(len(records)), np.ones(len(records), bool))
    input_of, sizes = _input_estimator(records), numbers(records, "output_bytes")
    by_usage = pc.fill_null(pc.equal(records["token_source"], "usage"), False).to_numpy() & (sizes > 0)
    tokens_a_byte = float((wrote - np.nan_to_num(reasoned))[by_usage].sum() / max(1, sizes[by_usage].sum()))
    # A reply that had begun its answer had done its thinking, which does not show where the text is too short for it.
    is_unsent = by_usage.any() and sizes[by_usage].sum() < _FEWEST_BYTES_A_TOKEN * wrote[by_usage].sum()
    thought = float(np.nan_to_num(reasoned[by_usage]).mean()) if is_unsent else 0
    for index, record in enumerate(tables.to_records(records.select(FIELDS))):
        if record.sent_ns is None or was_refused(record.http_status):
            continue
        input: float = record.input_tokens or 0
        output: float = record.output_tokens or 0
        cached, reasoning = record.cached_tokens or 0, record.reasoning_tokens or 0
        served, tariff = Served.of(record), of_run.of(record.model)
        rates, charged = tariff.rates(input, served.service_tier), tariff.as_charged and served.charged_usd is not None
        if not charged and (lacking := tariff.lacks(input, served.service_tier, served.speed)):
            result.unpriced.add(lacking)
            result.uncounted += 1
            result.usd[index], result.is_known[index] = np.nan, False
            continue
        known = (input or not rates.input) and (record.token_source not in (None, "chunks") or not rates.output)
        known = known or charged
        if not known and record.status != "ok" and record.http_status:  # It was accepted, so its prompt was read.
            input = input or input_of(record.prompt_characters, record.requested_input_tokens)
            if record.token_source == "chunks":
                output = max(output, (record.output_bytes or 0) * tokens_a_byte) + thought
        result.uncounted += not known and record.status == "ok"
        result.cut_short += not known and record.status != "ok"
        result.counted += bool(known)
        result.is_known[index] = known
        if rates.input and not charged:
            result.cached_at_full_price += cached if rates.cached is None else 0
            result.written_at_another_price += _unpriced_writes(tariff, rates, served)
        usd = bill(tariff, input, cached, output, reasoning, served, apart=apart)
        result.usd[index] = usd if usd or known else np.nan
    return result


def _unpriced_writes(tariff: Tariff, rates: Rates, served: Served) -> int:
    """An entry of the table with no price for any write charges nothing more for one."""
    if rates.cache_write is None:
        is_free = tariff.entry and all(usual.cache_write is None for usual in tariff.services.get(STANDARD, ()))
        return 0 if is_free else served.cache_write_tokens or 0
    return served.long_cache_write_tokens or 0 if rates.long_cache_write is None else 0


def _input_estimator(records: pa.Table) -> Callable[[int | None, int | None], float]:
    """From a prompt's characters, or the tokens that it aimed at, by the prompts that the server did count."""
    sizes, counts = (numbers(records, name) for name in ("prompt_characters", "input_tokens"))
    pairs, usual = ~np.isnan(sizes + counts), counts[~np.isnan(counts)]
    slope, base = 1 / _CHARACTERS_A_TOKEN, 0.0
    if pairs.any():
        slope = float(counts[pairs].sum() / max(1, sizes[pairs].sum()))
        if sizes[pairs].std() > 0.1 * sizes[pairs].mean():
            slope, base = np.polyfit(sizes[pairs], counts[pairs], 1).tolist()
    return lambda size, aimed: (
        max(1, base + slope * size) if size else float(usual.mean()) if len(usual) else aimed or 0
    )


def numbers(records: pa.Table, name: str) -> Floats:
    values: Floats = records[name].cast(pa.float64()).to_numpy()
    return values


def by_token(
    tariff: Tariff, records: pa.Table, superseded: pa.Table, warmup: pa.Table, analysis: Analysis, tasks: Tasks | None
) -> Priced:
    """Attempts that were retried are part of the run's cost. The warm-up is given beside it."""
    if not tariff.tiers:
        message = "The price table has no token prices for a model that was asked, so the run has no cost."
        return Priced(findings=[Finding("price_unknown", "warning", message, "Give --price-model, or --price.")])
    billed = bills(tariff, pa.concat_tables([records, superseded]))
    if billed.unpriced:
        message = f"The price table has no prices for {min(billed.unpriced)}, so the run has no cost."
        return Priced(findings=[Finding("price_unknown", "warning", message, "Give its prices with --price.")])
    if replies := billed.unknown:
        message = f"{counted(replies, 'reply', 'replies')} came without token usage, so the cost is unknown."
        next_step = "Have the server report usage, try --no-stream, or price the hardware with --price hourly=USD."
        return Priced(findings=[Finding("cost_unknown", "warning", message, next_step, {"replies": replies})])
    shares = np.nan_to_num(billed.usd[: len(records)])
    before = bills(tariff, warmup)
    figures = Cost(
        basis="tokens", estimated=False, warmup_usd=before.total if len(warmup) and not before.unknown else None
    )
    figures.usd = billed.total
    whole_run = add_ratios(figures, "usd", billed.total, None, shares, analysis, tasks)
    return Priced(figures, _caveats(tariff, billed), billed.usd, whole_run)


def _caveats(tariff: Tariff, billed: Bills) -> list[Finding]:
    findings = []
    if billed.cut_short:
        guessed = billed.usd[~billed.is_known]
        usd, unbilled = float(np.nansum(guessed)), int(np.isnan(guessed).sum())
        message = f"{counted(billed.cut_short, 'request')} ended early with no usage. "
        message += (
            f"The bill has an estimated ${usd:.3g} for their prompts and what they wrote"
            if usd
            else "They are not billed"
        )
        message += f", and nothing for the {unbilled:,} that got no response." if usd and unbilled else "."
        evidence = {"requests": billed.cut_short, "estimated_usd": usd}
        findings.append(
            finding := Finding("cost_incomplete", "info", message, "Compare it with the provider's.", evidence)
        )
        if usd > _MOST_ESTIMATED_SHARE * billed.total or unbilled > MOST_FAILED_SHARE * len(billed.usd):
            finding.severity, finding.doubt = "warning", Doubt(["cost"], "many requests gave no usage")
    if billed.cached_at_full_price:
        message = (
            f"{counted(billed.cached_at_full_price, 'cached token')} had no price, and cost as much as other input."
        )
        findings.append(Finding("cached_price_unknown", "info", message, "Add cached=USD to --price."))
    if written := billed.written_at_another_price:
        message = f"{counted(written, 'token')} went into a cache with no price for that, so the bill may be too low."
        next_step = "Add cache_write=USD and long_cache_write=USD to --price."
        doubt = Doubt(["cost"], "cache writes have no price")
        findings.append(Finding("cache_write_price_unknown", "warning", message, next_step, {"tokens": written}, doubt))
    if tariff.unapplied:
        message = f"The table also has prices for {' and '.join(tariff.unapplied)}, which are not applied."
        findings.append(Finding("price_not_applied", "info", message, "If they matter, give your own with --price."))
    return findings


def by_time(
    prices: Mapping[str, float], energy: Energy | None, joules: Floats | None, analysis: Analysis, tasks: Tasks | None
) -> Priced:
    """`joules` has each request's share of the energy, if that is known."""
    parts, columns = dict[str, Floats](), analysis.columns
    if "hourly" in prices:
        parts["hardware_usd"] = attribute(Curve.steady(prices["hourly"] / 3600, 0, columns.duration_s), columns)
    if "kwh" in prices and joules is not None:
        parts["electricity_usd"] = joules * prices["kwh"] / _JOULES_PER_KWH
    totals = {name: float(shares.sum()) for name, shares in parts.items()}
    metered = energy if "kwh" in prices else None
    figures = Cost(basis="hardware", estimated=bool(metered and metered.estimated)).fill(totals)
    if "kwh" in prices and not metered:
        message = "Electricity is priced, but there is no energy figure, so the total cost is unknown."
        finding = Finding("cost_unknown", "warning", message, "Give a --meter, or leave kwh= out of --price.")
        return Priced(figures if totals else None, [finding])
    shares = np.sum(list(parts.values()), axis=0)
    figures.usd, watts = sum(totals.values()), metered and metered.steady_watts
    per_s = prices.get("hourly", 0) / 3600 + prices.get("kwh", 0) * (watts or 0) / _JOULES_PER_KWH
    cost = Priced(figures, [], shares, add_ratios(figures, "usd", figures.usd, per_s, shares, analysis, tasks))
    if metered and metered.boundary != "system":
        message = "Electricity is priced only for what was metered, which is not known to be the whole system."
        cost.findings.append(Finding("electricity_partial", "info", message, "Use a meter of the whole system."))
    return cost
