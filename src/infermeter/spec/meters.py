"""Where energy is read from, written as `KIND[:TARGET][,SETTING=VALUE...]`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from infermeter.errors import did_you_mean
from infermeter.redaction import REDACTED, redact_url
from infermeter.spec import values
from infermeter.spec.meter_kinds import BOUNDARIES, ENERGY_UNITS, KINDS, POWER_UNITS, installed_kinds, kind_of
from infermeter.spec.values import as_list

# Settings are taken from the end, so that a command or a URL may hold commas of its own.
_LAST_SETTING = re.compile(r",\s*([a-z_]+)=((?:[^,{}]|\{[^{}]*\})*)$")
_SELECTOR = re.compile(r'([A-Za-z_:][\w:]*)(?:\{((?:\s*\w+\s*=\s*"[^"]*"\s*,?)*)\})?')


@dataclass(frozen=True, repr=False)
class MeterSource:
    kind: str
    target: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, value: Any) -> Self:
        """The text may hold a password, so no message repeats it."""
        written = values.text(value).strip()
        kind = re.split(r"[:,\s]", written, maxsplit=1)[0].lower().replace("_", "-")
        if kind not in KINDS and kind not in installed_kinds():
            known = [*KINDS, *installed_kinds()]
            hint = " Put prometheus: or redfish: before a URL." if "://" in written[:8] else did_you_mean(kind, known)
            raise ValueError(f"must start with one of {', '.join(known)}.{hint}")
        rest, settings = written[len(kind) :], dict[str, str]()
        while match := _LAST_SETTING.search(rest):
            if match[1] not in kind_of(kind).settings:
                if kind == "command" or "@" in match[2]:
                    break
                raise ValueError(f"{kind} has no setting '{match[1]}'.{did_you_mean(match[1], kind_of(kind).settings)}")
            rest, settings = rest[: match.start()], {match[1]: match[2].strip()} | settings
        if rest and not rest.startswith(":"):
            raise ValueError(f"must have the form {kind}[:TARGET][,SETTING=VALUE]; repeat --meter for several")
        source = cls(kind, rest[1:].strip(), settings)
        source._check_target()
        source._check_settings()
        return source

    def _check_target(self) -> None:
        if kind_of(self.kind).needs and not self.target:
            raise ValueError(f"{self.kind} needs more, as in {kind_of(self.kind).example}")
        if not kind_of(self.kind).takes_target and self.target:
            raise ValueError(f"{self.kind} takes nothing after it")
        if self.kind == "estimate":
            stated_watts(self.target)
        if self.kind in ("prometheus", "redfish"):
            try:
                parts = urlsplit(self.url)
                sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            except ValueError:
                sound = False
            else:
                # An unescaped / ? or # in a password would make the rest of it pass for a path.
                sound = sound and "@" not in parts.path + parts.query + parts.fragment
            if not sound or re.search(r"\s", self.url.rpartition("@")[2]):
                raise ValueError(
                    f"needs a URL, as in {kind_of(self.kind).example} (percent-encode / ? # in a password)"
                )

    def _check_settings(self) -> None:
        choices = {"boundary": tuple(BOUNDARIES), "unit": (*POWER_UNITS, *ENERGY_UNITS), "verify": ("yes", "no")}
        for name, value in self.settings.items():
            if not value:
                raise ValueError(f"{self.kind} has an empty {name}=")
            if name in choices and value not in choices[name]:
                raise ValueError(f"{name}= must be one of {', '.join(choices[name])}, not {value!r}")
        if self.kind == "prometheus":
            if ("metric" in self.settings) != ("unit" in self.settings):
                raise ValueError("takes metric= and unit= together, as in prometheus:URL,metric=rack_power,unit=W")
            if "metric" in self.settings:
                selector(self.settings["metric"])

    @property
    def url(self) -> str:
        return self.target if "://" in self.target else f"http{'s' * (self.kind == 'redfish')}://{self.target}"

    @property
    def name(self) -> str:
        """What results call it. It holds no secret."""
        if self.kind == "command" or not self.target:
            return self.kind
        if self.kind in ("prometheus", "redfish"):
            return f"{self.kind}:{urlsplit(self.url).netloc.rpartition('@')[2]}"
        return f"{self.kind}:{redact_url(self.target)}"

    def stored(self) -> str:
        """Any word of a command may be a password, so none is kept."""
        target = REDACTED if self.kind == "command" else redact_url(self.target)
        settings = "".join(f",{name}={value}" for name, value in self.settings.items())
        return f"{self.kind}{':' if target else ''}{target}{settings}"

    def __repr__(self) -> str:
        return f"MeterSource({self.stored()!r})"


def unique_names(sources: Iterable[MeterSource]) -> dict[str, MeterSource]:
    """A second meter of the same name is `NAME#2`."""
    named: dict[str, MeterSource] = {}
    for source in sources:
        namesakes = sum(other.name == source.name for other in named.values())
        named[f"{source.name}#{namesakes + 1}" if namesakes else source.name] = source
    return named


def describe_boundary(boundary: str) -> str:
    return " + ".join(BOUNDARIES.get(part, part) for part in boundary.split("+"))


def stated_watts(written: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+)\s*(kW|[Ww])?", written)
    if not match or not 0 < float(match[1]) < 1e12:
        raise ValueError(f"estimate needs watts above 0, as in estimate:350W, not {written!r}")
    return float(match[1]) * (1000 if match[2] == "kW" else 1)


def selector(written: str) -> tuple[str, dict[str, str]]:
    """The name and the labels of `power{rack="a"}`."""
    if not (match := _SELECTOR.fullmatch(written)):
        raise ValueError(f'metric= must be NAME or NAME{{label="value"}}, not {written!r}')
    return match[1], dict(re.findall(r'(\w+)\s*=\s*"([^"]*)"', match[2] or ""))


def parse_meters(value: Any) -> tuple[MeterSource, ...]:
    sources: list[MeterSource] = []
    for item in as_list(value):
        source = item if isinstance(item, MeterSource) else MeterSource.parse(item)
        if source not in sources:
            sources.append(source)
    if len(sources) > 1 and MeterSource("none") in sources:
        raise ValueError("none cannot be given with other meters")
    return tuple(sources)
