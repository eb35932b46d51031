"""A run's readings of server metrics, as curves and as what the counters gained."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from infermeter.analysis.columns import Floats
from infermeter.telemetry import server_names
from infermeter.telemetry.server_log import Scrape

# More falls than this are no restarts: a balancer is showing one replica's counters after another's.
_MOST_RESETS = 2
_SHARES = ("kv_use", "accept_length", "accept_rate")


class ServerHistory:
    def __init__(self, scrapes: Sequence[Scrape], *, counted: bool = True) -> None:
        """Without `counted` there are only gauges, as for a resumed run, of which one stretch was watched."""
        # The readings that had an answer, by the server's place among the URLs.
        self.by_server: dict[int, list[Scrape]] = {}
        for scrape in scrapes:
            if scrape.values:
                self.by_server.setdefault(scrape.server, []).append(scrape)
        self.readings = sum(map(len, self.by_server.values()))
        self.missed = len(scrapes) - self.readings
        # The instants of the curves, in seconds: the readings of the server that has the most.
        self.seconds = _seconds(max(self.by_server.values(), key=len, default=[]))
        falls = [sum(map(bool, map(_restarted, each, each[1:]))) for each in self.by_server.values()]
        self.resets, self.erratic = sum(falls), max(falls, default=0) > _MOST_RESETS
        self._counted = counted and not self.erratic
        # Whether the counters cover the measured requests from first to last.
        self.whole = not self.resets and all(
            scrapes[0].first and scrapes[-1].last for scrapes in self.by_server.values()
        )

    def gauge(self, name: str) -> Floats | None:
        """At each of `seconds`, over all engines: the sum of a count, and the mean of a share."""
        curves = []
        for scrapes in self.by_server.values():
            known = [(scrape, reading) for scrape in scrapes if (reading := server_names.of(name, scrape.values))]
            if known:
                values = [sum(reading.values()) / (len(reading) if name in _SHARES else 1) for _, reading in known]
                curves.append(np.interp(self.seconds, _seconds([scrape for scrape, _ in known]), values))
        total: Floats = np.sum(curves, axis=0) / (max(1, len(curves)) if name in _SHARES else 1)
        return total if curves else None

    def counter(self, name: str) -> Floats | None:
        """What a counter had gained by each of `seconds`. The last value is the whole gain."""
        curves = []
        for scrapes in self.by_server.values():
            if gains := self._gains(name, scrapes):
                gained = np.cumsum(np.sum(list(gains.values()), axis=0))
                curves.append(np.append(np.interp(self.seconds[:-1], _seconds(scrapes), gained), gained[-1]))
        return np.sum(curves, axis=0) if curves else None

    def gained(self, name: str) -> float | None:
        return None if (curve := self.counter(name)) is None else float(curve[-1])

    def gained_by_series(self, name: str) -> list[tuple[str, float]]:
        each = (self._gains(name, scrapes) for scrapes in self.by_server.values())
        return [(key, sum(steps)) for gains in each for key, steps in gains.items()]

    def _gains(self, name: str, scrapes: list[Scrape]) -> dict[str, list[float]]:
        """For each series, what it gained since the reading before. One that is new, or fell, began at zero."""
        gains: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(scrapes))
        latest: dict[str, float] = {}
        for index, scrape in enumerate(scrapes if self._counted else ()):
            if index and (restarted := _restarted(scrapes[index - 1], scrape)):
                latest = {key: value for key, value in latest.items() if _engine(key) not in restarted}
            for key, value in server_names.of(name, scrape.values).items():
                before = latest.get(key, 0.0)
                gains[key][index] = 0.0 if not index else value - (before if value >= before else 0)
                latest[key] = value
        return gains


def _seconds(scrapes: Sequence[Scrape]) -> Floats:
    return np.array([scrape.at_ns / 1e9 for scrape in scrapes])


def _engine(key: str) -> str:
    """What tells one engine's series from another's."""
    labels = key.partition("{")[2].rstrip("}").split(",")
    return ",".join(label for label in labels if label.startswith(("engine=", "model_name=", "dp_rank=")))


def _restarted(earlier: Scrape, later: Scrape) -> set[str]:
    """When one of an engine's counters has fallen they all began anew, even one that has passed its old value."""
    counted = (key for key in later.values if key.partition("{")[0].endswith(("_total", "_sum", "_count")))
    return {_engine(key) for key in counted if later.values[key] < earlier.values.get(key, 0)}
