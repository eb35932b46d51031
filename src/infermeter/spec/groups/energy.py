"""Where the joules are read."""

from dataclasses import dataclass

from infermeter.redaction import secrets_in_url
from infermeter.spec import values
from infermeter.spec.meter_kinds import KINDS
from infermeter.spec.meters import MeterSource, parse_meters
from infermeter.spec.option import Options, option

_METERS = ", ".join(f"{name}:{kind.needs}".rstrip(":") for name, kind in KINDS.items())


@dataclass(frozen=True, init=False, repr=False, eq=False)
class EnergyOptions(Options):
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
