"""What the readers of other tools' files share."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from infermeter.decisions.tracking.summary import ImportedRequest, ImportedRun
from infermeter.errors import InfermeterError, reason
from infermeter.model.figures import Estimate
from infermeter.model.summary import Outcomes

_MOST_BYTES = 2**30
Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
# A time, a rate or a mean count. The bounds refuse what is not finite.
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


@dataclass(frozen=True)
class ImportedResult:
    run: ImportedRun
    requests: list[ImportedRequest]


def text_of(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InfermeterError(f"{path} is over 1 GiB, the most for a result file.")
        with path.open("rb") as file:
            written = file.read(_MOST_BYTES)
        return written.decode(json.detect_encoding(written))
    except OSError as error:
        raise InfermeterError(f"Cannot read {path}: {reason(error)}.") from None
    except UnicodeError:
        raise InfermeterError(f"{path} is not text. If it is compressed, unpack it.") from None


def figures(rates: Mapping[str, float | None], times: Mapping[str, float | None]) -> dict[str, Estimate]:
    """The tools write 0 for a time that they did not measure."""
    given = {**rates, **{name: value or None for name, value in times.items()}}
    return {name: Estimate(value) for name, value in given.items() if value is not None and math.isfinite(value)}


def outcomes(ok: int, failed: int, cancelled: int = 0) -> Outcomes:
    return Outcomes(ok + failed + cancelled, ok, failed, cancelled)
