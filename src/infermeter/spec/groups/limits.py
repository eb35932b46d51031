"""What the run is judged by."""

from dataclasses import dataclass

from infermeter.spec.option import Options, Role, option
from infermeter.spec.slo import Slo, parse_slo

_NO_LIMITS = Slo()


@dataclass(frozen=True, init=False, repr=False, eq=False)
class LimitOptions(Options):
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
