"""The columns that tables of points share."""

import re
from collections.abc import Sequence

from infermeter.decisions.tracking.summary import Point
from infermeter.model import metrics
from infermeter.render.text import if_known, number
from infermeter.render.view import UNKNOWN
from infermeter.studies.sweep.summary import HEADINGS, REPLY_TIME

_LEFT_OUT = (REPLY_TIME, metrics.INPUT_TOKEN_RATE.name, metrics.CAP_WAIT.figure("p50"))
_FIGURES = {heading: key for key, heading in HEADINGS.items() if key not in _LEFT_OUT}


def columns(points: Sequence[Point]) -> dict[str, list[str]]:
    return {
        "Load": [point.load or "not known" for point in points],
        "Tokens in/out": [_lengths(point) for point in points],
        "Ok": [f"{point.requests.ok:,}" for point in points],
        "Failed": [f"{point.requests.failed:,}" if point.requests.failed else "" for point in points],
        **{title: [if_known(point.value(key), number) for point in points] for title, key in _FIGURES.items()},
    }


def in_brief(load: str) -> str:
    return re.sub(r" \(.*?\)| requests?", "", load)


def _lengths(point: Point) -> str:
    both = point.input_length, point.output_length
    return "/".join(if_known(length, "{:,.0f}".format, UNKNOWN) for length in both) if any(both) else ""
