"""What the user says about a run. None of it changes what is sent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from infermeter.spec import values
from infermeter.spec.option import Options, Role, option
from infermeter.spec.values import as_list

_LONGEST = 200
_KEY = re.compile(r"\w[\w./:-]*")


def label(value: Any) -> str:
    written = values.text(value).strip()
    if len(written) > _LONGEST or re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", written):
        raise ValueError(f"must be one line of at most {_LONGEST} characters")
    return written


def tags(value: Any) -> dict[str, str]:
    """From `KEY=VALUE` texts or a mapping."""
    if isinstance(value, Mapping):
        if not all(isinstance(item, str | int | float) for item in value.values()):
            raise ValueError("must give each key a text or a number")
        value = [f"{key}={item}" for key, item in value.items()]
    parsed: dict[str, str] = {}
    for pair in as_list(value):
        key, _, text = (part.strip() for part in label(pair).partition("="))
        if not text or not _KEY.fullmatch(key):
            raise ValueError(f"must have the form KEY=VALUE, as in quant=fp8, not {pair!r}")
        if parsed.setdefault(key, text) != text:
            raise ValueError(f"gives {key} two values")
    return parsed


@dataclass(frozen=True, init=False, repr=False, eq=False)
class TrackingOptions(Options):
    name: str | None = option(
        label,
        "NAME",
        "What to call the run in lists, plots and comparisons. Runs with different names are different systems.",
        roles=[Role.SIDE],
    )
    tag: Mapping[str, str] | None = option(
        tags, "KEY=VALUE", "A label to find the run by, as in quant=fp8. May be repeated.", repeatable=True
    )
    gpus: int | None = option(
        values.whole(1, 1_000_000),
        "N",
        "How many GPUs serve the model, in all. Adds figures per GPU. In capacity and sweep, '{NAME}' takes it "
        "from a --grid of --serve, and an hourly price is then for one GPU.",
        roles=[Role.SYSTEM, Role.SIDE],
    )
