"""The one verdict. Every gate of every command is a check, and `judge` weighs them with the findings."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from infermeter.model import metrics
from infermeter.model.finding import EVERYTHING, Doubt, Finding

Result = Literal["pass", "fail", "unproven"]
# A figure that equals its limit meets it, whatever the rounding of either.
_ROUNDING = 1e-12


class Check(msgspec.Struct, kw_only=True, omit_defaults=True):
    # The limit as it was written, or the name of a benchmark's rule.
    slo: str | None = None
    rule: str | None = None
    metric: str | None = None
    statistic: str | None = None
    # The stage, from 1, if it is of one that missed a limit which the run as a whole did not.
    stage: int | None = None
    limit: float | None = None
    limit_ms: float | None = None
    # For a limit on a percentile: the requests that it was judged on, and those that missed it.
    requests: int | None = None
    over_limit: int | None = None
    observed: float | None = None
    observed_ms: float | None = None
    requests_needed: int | None = None
    result: Result
    # What was found. A limit on a percentile has its figures instead.
    description: str = ""
    # Why its figure does not decide it.
    doubt: str | None = None

    @property
    def observed_value(self) -> float | None:
        return self.observed if self.observed_ms is None else self.observed_ms

    def rests_on(self, names: Iterable[str]) -> bool:
        """`names` are of metrics or of families. A metric that is not registered is one of a task's scores."""
        metric = metrics.named(self.metric)
        its_names = (metric.name, metric.family) if metric else (self.metric, "quality" if self.slo else None)
        return any(name == EVERYTHING or name in its_names for name in names)


class Verdict(msgspec.Struct):
    result: Result
    checks: list[Check]


def decide(*, missed: bool, shown: bool) -> Result:
    """A limit that was not missed passes only if that is `shown`."""
    return "fail" if missed else "pass" if shown else "unproven"


def misses(value: float, limit: float, *, higher_is_better: bool) -> bool:
    slack = _ROUNDING * abs(limit)
    return value < limit - slack if higher_is_better else value > limit + slack


def worst(results: Iterable[Result]) -> Result:
    distinct = set(results)
    return decide(missed="fail" in distinct, shown="unproven" not in distinct)


def doubt_on(check: Check, findings: Iterable[Finding]) -> Doubt | None:
    """The gravest that bears on it."""
    doubts = [finding.doubt for finding in findings if finding.doubt and check.rests_on(finding.doubt.metrics)]
    return max(doubts, key=lambda doubt: doubt.either_way, default=None)


def doubt_on_metric(name: str, findings: Iterable[Finding]) -> Doubt | None:
    return doubt_on(Check(metric=name, result="pass"), findings)


def under(doubt: Doubt | None, result: Result) -> Result:
    """A figure that is unreliable cannot pass. It can fail, if the doubt only flatters it."""
    return "unproven" if doubt and (result != "fail" or doubt.either_way) else result


def judge(checks: Iterable[Check], findings: Sequence[Finding] = ()) -> Verdict:
    """Each check is taken `under` the doubt that the findings cast on its metric."""
    judged = []
    for check in checks:
        doubt = doubt_on(check, findings)
        is_open = doubt and under(doubt, check.result) == "unproven"
        judged.append(
            msgspec.structs.replace(check, result="unproven", doubt=doubt.why) if doubt and is_open else check
        )
    return Verdict(worst(check.result for check in judged), judged)
