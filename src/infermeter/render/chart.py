"""The one model of a chart. `assets/charts.js` draws it with Plotly."""

from collections.abc import Sequence
from typing import Literal, Self

from infermeter.model.figures import Estimate, Part

# "line" joins its markers and "dots" does not. "curve" and "steps" have none. "front" is a broad, pale line that rings
# its points. "crosses" mark failures, and "limits" are labelled diamonds. "bars" lie across, each from one point to
# the next before a None, and their y is only a row.
Style = Literal["line", "dots", "curve", "steps", "front", "crosses", "limits", "bars"]


class Series(Part):
    name: str
    x: Sequence[float | str]
    y: Sequence[float | None]
    style: Style = "line"
    # Without one, each name on a page has a colour of its own.
    tone: str | None = None
    # What a hover calls each point, if not by the name.
    labels: list[str] | None = None
    # The ends of each point's 95% interval.
    low: list[float] | None = None
    high: list[float] | None = None
    x_low: list[float] | None = None
    x_high: list[float] | None = None

    @classmethod
    def of(cls, name: str, x: Sequence[float | str | Estimate], y: Sequence[Estimate], style: Style = "line") -> Self:
        along = [each.value if isinstance(each, Estimate) else each for each in x]
        series = cls(name, along, [each.value for each in y], style)
        series.low, series.high = ends_of(y)
        if estimates := [each for each in x if isinstance(each, Estimate)]:
            series.x_low, series.x_high = ends_of(estimates)
        return series


def ends_of(estimates: Sequence[Estimate]) -> tuple[list[float], list[float]]:
    """A point with no interval gets no bar."""
    low = [each.low if each.has_interval else each.value for each in estimates]
    return low, [each.high if each.has_interval else each.value for each in estimates]


class Chart(Part):
    title: str
    x_title: str
    y_title: str
    series: list[Series]
    # Dashed lines across, by their label; upright ones; and a shaded stretch of the x axis.
    rules: dict[str, float] = {}
    x_rules: list[float] = []
    band: list[float] | None = None
    # The id of the element that it goes in.
    element: str = "charts"
    height: int = 300
    # Whether the y axis runs from 0 to 100%.
    is_share: bool = False

    @classmethod
    def over_time(cls, title: str, series: list[Series], rules: dict[str, float] | None = None, unit: str = "") -> Self:
        """On the run's own time axis, in seconds. A hover gives a value with the unit, or else with the title."""
        return cls(title, "", unit, series, rules or {}, element="timeline", height=180)
