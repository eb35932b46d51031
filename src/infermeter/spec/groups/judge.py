"""What the run is judged by: its limits, and the joules and dollars that it uses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from infermeter.model import metrics
from infermeter.redaction import secrets_in_url
from infermeter.spec import values
from infermeter.spec.meter_kinds import KINDS
from infermeter.spec.meters import MeterSource, parse_meters
from infermeter.spec.option import Role, option
from infermeter.spec.prices import RUNNING_PRICES, TOKEN_PRICES, parse_price, written_price
from infermeter.spec.slo import Slo, parse_slo

if TYPE_CHECKING:
    from infermeter.spec.options import Spec

_NO_LIMITS = Slo()
_METERS = ", ".join(f"{name}:{kind.needs}".rstrip(":") for name, kind in KINDS.items())


@dataclass(frozen=True, init=False, repr=False, eq=False)
class JudgeOptions:
    slo: Slo = option(
        parse_slo,
        "LIMITS",
        "Limits on ttft, tpot, e2e or another metric, as in 'ttft.p99<=500ms,tpot.p99<=30ms', and gates such as "
        "'errors<=5%', 'joules_per_passed_task<=50' or 'usd_per_passed_task<=0.01'.",
        _NO_LIMITS,
        repeatable=True,
        store=lambda slo: slo.written() or None,
        roles=[Role.GATE],
    )
    meter: tuple[MeterSource, ...] = option(
        parse_meters,
        "SOURCE",
        f"Where to read energy: {_METERS} or an installed meter. May be repeated. "
        "Default: this host's meters, if the server is on it.",
        (),
        repeatable=True,
        store=lambda sources: [source.stored() for source in sources] or None,
        secrets=lambda sources: [secret for source in sources for secret in secrets_in_url(source.target)],
    )
    meter_interval: float | None = option(
        values.seconds,
        "TIME",
        "The time between readings. Default: 1s for redfish, 0.5s for command and battery, else 0.1s.",
    )
    meter_idle: float | None = option(
        values.seconds_or_zero, "TIME", "How long to measure idle power before any load; 0 skips it. Default: 2s."
    )
    price: Mapping[str, float] | None = option(
        parse_price,
        "PRICES",
        "Dollars per million tokens, as in input=2.5,output=10, and also cached, reasoning, cache_write and "
        "long_cache_write; or per hour and per kWh, as in hourly=3.2,kwh=0.15.",
        repeatable=True,
        store=written_price,
        roles=[Role.PRICE, Role.SYSTEM],
    )
    price_table: str | None = option(
        values.text,
        "FILE",
        "Take token prices from a LiteLLM price table. --price overrides them.",
        is_path=True,
        roles=[Role.PRICE],
    )
    price_model: str | None = option(
        values.text,
        "NAME",
        "The entry of --price-table. Default: the model's name, under its provider if the URL shows one.",
        roles=[Role.PRICE, Role.SYSTEM],
    )
    max_cost: float | None = option(
        values.dollars,
        "USD",
        "Send no request that could take the bill for tokens over USD, warm-up included.",
        roles=[Role.INCIDENTAL, Role.AGAIN],
    )


def conflicts(spec: "Spec") -> dict[str, object]:
    on_gaps = [limit for limit in spec.slo.others if limit.metric is metrics.CHUNK_GAP]
    streamed = ", ".join(map(str, [*(limit for limit in spec.slo if limit.metric.needs_stream), *on_gaps]))
    on_output = streamed or ", ".join(str(gate) for gate in spec.slo.gates if "output" in gate.metric.name)
    on_inputs = ", ".join(str(gate) for gate in spec.slo.gates if "input" in gate.metric.name)
    price = set(spec.price or ())
    by_token = bool(spec.price_table or price & set(TOKEN_PRICES))
    on_cost = ", ".join(map(str, spec.slo.gates_on("cost")))
    per_task = ", ".join(str(gate) for gate in spec.slo.gates if gate.metric.name.endswith("per_passed_task"))
    return {
        f"{per_task} needs answers to grade: give --task, or --dataset and --grader.": per_task and not spec.graded,
        f"{on_output} cannot be judged: the {spec.batched} route writes no text. Limit e2e or inputs_per_s.": (
            on_output and spec.batched
        ),
        f"{on_inputs} needs --api embeddings or --api rerank.": on_inputs and not spec.batched,
        f"{streamed} cannot be judged with --no-stream, which shows only e2e.": streamed and not spec.stream,
        "Price the tokens or the hardware (hourly, kwh), not both.": by_token and price & set(RUNNING_PRICES),
        "--price needs both input= and output=; one of them may be 0.": (
            by_token and not spec.price_table and not {"input", "input" if spec.batched else "output"} <= price
        ),
        "--price-model names an entry of --price-table, which is not given.": spec.price_model and not spec.price_table,
        "--max-cost needs token prices: --price input=...,output=... or --price-table.": spec.max_cost and not by_token,
        f"{on_cost} cannot be judged without --price or --price-table.": on_cost and not (price or by_token),
        "--meter-interval must be from 10ms to 60s.": spec.meter_interval and not 0.01 <= spec.meter_interval <= 60,
    }
