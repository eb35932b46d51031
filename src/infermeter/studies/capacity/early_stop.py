"""Says when a probe has too many slow or failed requests to go on, or is refused whatever its load."""

from collections.abc import Sequence

from infermeter.load.tally import is_misconfigured
from infermeter.model.metric import OneRequest
from infermeter.model.records import RequestRecord
from infermeter.spec.slo import Limit, PercentileLimit
from infermeter.studies.capacity.reading import Trial

_FEWEST_REFUSALS = 3


class EarlyStop:
    """A run's observer, so it is called on the timing loop."""

    def __init__(self, trial: Trial, slo: Sequence[PercentileLimit], most_failed_share: float) -> None:
        self._slo = [limit for limit in slo if isinstance(limit, Limit)]
        self._left = [trial.most_over(limit) for limit in self._slo]
        self._failures_left = trial.most_misses(most_failed_share)
        # For the key, the route or the model: how many requests were refused, and the latest of them.
        self._refusals = 0
        self._refusal: RequestRecord | None = None
        self._ends_refused = False

    def __call__(self, record: RequestRecord) -> bool:
        request = OneRequest(record, from_due=True)
        if record.status != "cancelled" and not record.superseded:
            for index, limit in enumerate(self._slo):
                self._left[index] -= limit.is_missed_by(request.value(limit.metric.judged))
            self._failures_left -= record.status != "ok"
            self._ends_refused = record.status == "failed" and is_misconfigured(record)
            if self._ends_refused:
                self._refusals, self._refusal = self._refusals + 1, record
        return min(self._left, default=1) <= 0 or self._failures_left <= 0

    def refusal(self, allowed: float) -> RequestRecord | None:
        """One of those refusals, unless they were strays, or no more than the failures that are allowed."""
        lasting = self._ends_refused or self._refusals >= _FEWEST_REFUSALS
        return self._refusal if lasting and self._refusals > allowed else None
