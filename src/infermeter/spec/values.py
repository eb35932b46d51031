"""Parsers for single values.

Each takes what a flag, a YAML key or a Python argument may hold, and raises `ValueError` with the
words that follow the option's name in the message.
"""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from infermeter.errors import did_you_mean

_SECONDS_PER = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_YEAR_S = 366 * 86400
MOST_LEVELS = 100
TOO_DEEP = f"is nested more than {MOST_LEVELS} levels deep"
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FRAMING_HEADERS = {"content-length", "transfer-encoding"}


def text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {type(value).__name__} (in YAML, put it in quotes)")
    if not value.strip():
        raise ValueError("is empty")
    if re.search(r"[\x00\ud800-\udfff]", value):
        raise ValueError("holds bytes that are not valid text")
    return value


def secret(value: Any) -> str:
    """Text that goes into a header. No message repeats it."""
    key = text(value).strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError("may hold only printable ASCII characters")
    return key


def boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {value!r}")
    return value


def number(value: Any) -> float:
    try:
        parsed = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not math.isfinite(parsed):
        raise ValueError(f"must be a number, not {value!r}")
    return parsed


def positive(value: Any) -> float:
    if (parsed := number(value)) <= 0:
        raise ValueError(f"must be above 0, not {value!r}")
    return parsed


def non_negative(value: Any) -> float:
    if (parsed := number(value)) < 0:
        raise ValueError(f"must be 0 or more, not {value!r}")
    return parsed


def as_list(value: Any) -> Sequence[Any]:
    """An option that may be given once or several times."""
    return value if isinstance(value, list | tuple) else [value]


def share(value: Any) -> float:
    """From 0 to 1, written as `0.05` or `5%`."""
    if (parsed := proportion(value)) > 1:
        raise ValueError(f"must be a share such as 0.9 or 90%, not {value!r}")
    return parsed


def proportion(value: Any) -> float:
    """As a share, but `150%` is allowed too. A bare number above 1 is more likely a percentage without its sign."""
    written = str(value).strip()
    try:
        parsed = non_negative(written.removesuffix("%"))
    except ValueError:
        parsed = math.inf
    if written.endswith("%") and parsed < math.inf:
        return float(Decimal(repr(parsed)) / 100)
    if parsed > 1:
        raise ValueError(f"must be a share such as 0.9 or 90%, not {value!r}")
    return parsed


def rate(value: Any) -> float:
    if str(value).lower() in ("inf", "infinity"):
        raise ValueError("must be finite; to send everything at once, use --offline")
    return positive(value)


@dataclass(frozen=True)
class Whole:
    """A parser that shows its bounds, for the schema."""

    lowest: int
    highest: int
    __name__ = "whole number"  # For click.

    def __call__(self, value: Any) -> int:
        parsed = number(value)
        if parsed != int(parsed) or not self.lowest <= parsed <= self.highest:
            raise ValueError(f"must be a whole number from {self.lowest} to {self.highest:,}, not {value!r}")
        return int(parsed)


def whole(lowest: int, highest: int = 2**31 - 1) -> Whole:
    return Whole(lowest, highest)


port = whole(0, 65535)


@dataclass(frozen=True)
class OneOf:
    """A parser that shows its choices, for the schema and for shells."""

    choices: tuple[str, ...]
    __name__ = "choice"  # For click.

    def __call__(self, value: Any) -> str:
        if (chosen := str(value).lower()) not in self.choices:
            hint = did_you_mean(chosen, self.choices)
            raise ValueError(f"must be one of {', '.join(self.choices)}, not {value!r}.{hint}")
        return chosen


def one_of(*choices: str) -> OneOf:
    return OneOf(choices)


def _time(written: str, value: Any) -> float:
    match = re.fullmatch(r"\s*(\d*\.?\d+(?:e[-+]?\d+)?)\s*([a-zµ]*)\s*", written, re.I)
    unit = (match[2].lower() or "s") if match else None
    if not match or unit not in _SECONDS_PER:
        raise ValueError(f"must be a time such as 500ms, 60s, 5m, 2h or 30d, not {value!r}")
    return float(match[1]) * _SECONDS_PER[unit]


def seconds_or_zero(value: Any) -> float:
    """A time such as `250ms`, `90s` or `5m`. A bare number is seconds."""
    if (parsed := _time(str(value), value)) > _YEAR_S:
        raise ValueError(f"must be under a year, not {value!r}")
    return parsed


def seconds(value: Any) -> float:
    if (parsed := seconds_or_zero(value)) == 0:
        raise ValueError("must be longer than 0")
    return parsed


def signed_seconds(value: Any) -> float:
    """The offset of a clock, which may have been reset to 1970."""
    written = str(value).strip()
    if (size := _time(re.sub(r"^[-+]", "", written), value)) > 100 * _YEAR_S:
        raise ValueError(f"must be within a century, not {value!r}")
    return -size if written.startswith("-") else size


def dollars(value: Any) -> float:
    return positive(value.removeprefix("$") if isinstance(value, str) else value)


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_LEVELS + 1):
        if not (nests := [item for item in level if isinstance(item, dict | list)]):
            return False
        level = [item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)]
    return True


def json_object(value: Any) -> dict[str, Any]:
    """A JSON object. It may hold a secret, so no message repeats it."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
        parsed = json.loads(json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError) as error:
        raise ValueError(f"is not valid JSON: {error}") from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if is_too_deep(parsed):
        raise ValueError(TOO_DEEP)
    if not isinstance(parsed, dict):
        raise ValueError("""must be a JSON object, such as '{"top_p": 0.9}'""")
    return parsed


def headers(value: Any) -> dict[str, str]:
    """HTTP headers from `Name: value` lines or a mapping. No message repeats a value."""
    if isinstance(value, Mapping):
        value = [f"{name}: {content}" for name, content in value.items()]
    parsed = {}
    for line in as_list(value):
        match = re.fullmatch(r"([^:=]*)[:=](.*)", text(line), re.S)
        if not match or not _HEADER_NAME.fullmatch(name := match[1].strip()):
            raise ValueError("must have the form 'Name: value'")
        if name.lower() in _FRAMING_HEADERS:
            raise ValueError(f"cannot set {name}, which frames the request")
        parsed[name] = secret(match[2])
    return parsed
