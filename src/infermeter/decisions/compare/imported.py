"""Compares results of other tools. The figures are theirs; their requests, if kept, only say how sure a change is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from infermeter.analysis.columns import slim
from infermeter.analysis.findings.tokens import EQUAL_WORK
from infermeter.cost import shares
from infermeter.decisions import folders, runs, setups
from infermeter.decisions.compare import comparison
from infermeter.decisions.compare.gate import ANSWERED, RegressionLimits, if_nothing_shared, loss_of, not_comparable
from infermeter.decisions.compare.summary import Change, Compared, Comparison, RegressionGate
from infermeter.decisions.figures import FIGURES
from infermeter.decisions.pairs import Difference, Pair
from infermeter.decisions.rows import rows_of
from infermeter.decisions.runs import Entry, Measured
from infermeter.decisions.tracking import importing, points
from infermeter.decisions.tracking.summary import ImportedRequest, ImportedRun, Point
from infermeter.errors import InfermeterError
from infermeter.model import metrics
from infermeter.model.figures import STATISTICS, Estimate, present, ratio
from infermeter.model.finding import EVERYTHING, Doubt, Finding
from infermeter.model.manifest import FORMAT_VERSION, Manifest, Outcome, ServerInfo, SystemInfo, WorkloadInfo
from infermeter.model.metric import PerRequest
from infermeter.model.records import RequestRecord, pack
from infermeter.model.summary import Summary
from infermeter.model.verdict import doubt_on_metric
from infermeter.render.text import if_known, listed, percent
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.studies import output

_USUAL = ("ttft_ms.mean", "ttft_ms.p90", "tpot_ms.mean", "e2e_ms.mean", metrics.TOKEN_RATE.name)


@dataclass
class _Side:
    name: str
    path: Path
    point: Point
    gpus: int | None
    simulated: bool

    @property
    def has_requests(self) -> bool:
        return not isinstance(self.point, ImportedRun) or self.point.has_requests

    @property
    def unreliable(self) -> str | None:
        return self.point.unreliable and f"for {self.name}, {self.point.unreliable}"

    @property
    def facts(self) -> dict[str, str]:
        point = self.point
        lengths = {"input length": point.input_length, "output length": point.output_length}
        return present({
            "measured by": importing.by_whom([point]) if isinstance(point, ImportedRun) else "infermeter",
            "model": point.model,
            "api": point.api if isinstance(point, ImportedRun) else None,
            "gpus": str(self.gpus) if self.gpus else None,
            "load": point.load,
            **{name: if_known(length, "{:,.0f}".format) or None for name, length in lengths.items()},
        })  # fmt: skip

    def value(self, figure: str) -> float | None:
        requests = self.point.requests
        return ratio(requests.ok, requests.ok + requests.failed) if figure == ANSWERED else self.point.value(figure)


def is_import(argument: str) -> bool:
    return output.kind_in(Path(runs.split_name(argument)[1]).expanduser()) == "import"


def compare(first: str, second: str, limits: RegressionLimits) -> Comparison:
    """At least one is an import."""
    limits.check_is_of_runs()
    a, b = _side(first), _side(second)
    if a.name == b.name:
        a.name, b.name = first, second
    unlike = not_comparable("runs", list(_unlike(a, b)), "Run both with one tool, workload and load.")
    findings = [*unlike, *_cautions(a, b)]
    is_testable = a.point.tool == b.point.tool and a.has_requests and b.has_requests
    pair = Pair(_entry(a, 0), _entry(b, 1)) if is_testable else None
    names = _chosen(a, b, limits)
    gaps = {name: gap for name in names if (gap := _difference(name, a, b, pair))}
    judged = comparison.changes_of(gaps, limits)
    figures = [
        judged.get(name)
        or Change(figure=name, family=FIGURES[name].family, a=a.value(name), b=b.value(name), result="not enough data")
        for name in names
    ]
    summary = Comparison(
        simulated=a.simulated or b.simulated,
        a=_compared(a),
        b=_compared(b),
        comparable=not unlike,
        figures=figures,
        may_be_worse=[change.figure for change in figures if _may_be_worse(change, gaps.get(change.figure))],
        gate=_gate(limits, figures, findings) if limits else None,
        setup_differences=setups.differences(a.facts, b.facts),
        findings=findings,
    )
    summary.result = "not comparable" if unlike else comparison.overall_result(summary)
    return summary


def _side(argument: str) -> _Side:
    name, written = runs.split_name(argument)
    path = Path(written).expanduser()
    if (kind := folders.kind_of(path)) == "import":
        stored = importing.read_import(path)
        run, *others = stored.results
        if others:
            each = listed(
                [f"{path / run.folder} ({run.load or 'load not known'})" for run in stored.results[:12]], "or"
            )
            raise InfermeterError(f"{path} holds {len(stored.results):,} results. Name one: {each}.")
        return _Side(name or stored.name or run.model or written, path, run, stored.gpus, stored.simulated)
    if kind != "run":
        raise InfermeterError(f"{written} is not one run or one import, which is what an import is compared with.")
    ours = points.of_run(path)
    [summary] = ours.summaries.values()
    # Like theirs, times count from sending and rates are over the whole run.
    values = {
        name: getattr(summary.whole_run, name, None)
        if figure.is_throughput
        else summary.value(figure.metric, figure.way)
        for name, figure in FIGURES.items()
        if figure.is_throughput or (isinstance(figure.metric, PerRequest) and figure.way in STATISTICS)
    }
    ours.point.figures = {name: Estimate(value) for name, value in present(values).items()}
    return _Side(name or ours.name, path, ours.point, ours.gpus, ours.simulated)


def _compared(side: _Side) -> Compared:
    requests = side.point.requests
    lost = (
        f"did not answer {percent(requests.failed / requests.sent)} of requests" if requests.too_many_failed else None
    )
    return Compared(name=side.name, folders=[str(side.path)], tool=side.point.tool, unanswered=lost)


def _unlike(a: _Side, b: _Side) -> Iterator[str]:
    one, other = a.point, b.point
    if one.tool != other.tool:
        yield "the tool that measured them"
    elif a.facts.get("api") != b.facts.get("api"):
        yield "api"
    if one.load != other.load or not one.load:
        yield "load" if one.load and other.load else "load, for all that is known"
    for name in ("input_length", "output_length"):
        if (share := ratio(getattr(one, name), getattr(other, name))) and not EQUAL_WORK < share < 1 / EQUAL_WORK:
            yield name.replace("_", " ")
    if one.requests.ok and other.requests.ok and bool(one.value("ttft_ms.mean")) != bool(other.value("ttft_ms.mean")):
        yield "streaming"
    if a.simulated != b.simulated:
        yield "whether they are simulated"


def _chosen(a: _Side, b: _Side, limits: RegressionLimits) -> list[str]:
    def both(name: str) -> bool:
        return a.value(name) is not None and b.value(name) is not None

    wanted = {*_USUAL, *(["ttft_ms.p99"] * (not both("ttft_ms.p90"))), *([metrics.PER_GPU.name] * (a.gpus != b.gpus))}
    if a.point.requests.failed or b.point.requests.failed:
        wanted.add(ANSWERED)
    return [name for name in FIGURES if name in limits.by_figure or (name in wanted and both(name))]


def _difference(name: str, a: _Side, b: _Side, pair: Pair | None) -> Difference | None:
    if (one := a.value(name)) is None or (other := b.value(name)) is None:
        return None
    figure = FIGURES[name]
    of_requests = pair and pair.difference(figure, with_doubts=False)
    gap = Difference(figure, one, other, False, of_requests.error if of_requests else None)
    # A side that shed requests, or was cut short, looks fast for that reason.
    if name != ANSWERED and (why := (b if gap.is_gain else a).unreliable):
        return replace(gap, error=None, doubt=why)
    return gap


def _may_be_worse(judged: Change, gap: Difference | None) -> bool:
    loss = loss_of(judged)
    return bool(gap and loss and judged.result == "not enough data" and comparison.looks_worse(gap, loss))


def _gate(limits: RegressionLimits, figures: Sequence[Change], findings: Sequence[Finding]) -> RegressionGate:
    checks = [
        limits.check(change, doubt_on_metric(change.figure, findings))
        for change in figures
        if limits.limit(change.figure) is not None
    ]
    return limits.verdict([*checks, *if_nothing_shared(limits, checks)])


def _cautions(a: _Side, b: _Side) -> Iterator[Finding]:
    if why := a.unreliable or b.unreliable:
        message, step = f"The speed is unreliable: {why}.", "Repeat that run without the cause."
        yield Finding("figures_unreliable", "warning", message, step, doubt=Doubt([EVERYTHING], why))
    if bare := [side for side in (a, b) if side.point.requests.ok and not side.has_requests]:
        message = f"Only aggregates came with {listed([side.name for side in bare])}, so no change has an interval."
        step, doubt = importing.HOW_TO_KEEP_REQUESTS[str(bare[0].point.tool)], "only aggregates were imported"
        yield Finding("only_aggregates", "warning", message, step, doubt=Doubt([EVERYTHING], doubt))


def _entry(side: _Side, seed: int) -> Entry:
    """Their requests as a run of ours. Each side has its own seed, since nothing shows that they asked the same."""
    run = side.point
    assert isinstance(run, ImportedRun)
    requests = sorted(importing.read_requests(side.path), key=lambda request: request.start_s)
    records = [_record(index, request, requests[0].start_s) for index, request in enumerate(requests)]
    spec = {"seed": seed, "rate": run.rate, "concurrency": run.concurrency, "offline": run.offline, "gpus": side.gpus}
    manifest = Manifest(
        infermeter_version="", run_id="", created="", spec=present(spec), system=SystemInfo(),
        server=ServerInfo(url="", model="", api=""), workload=WorkloadInfo(kind="generated"),
        outcome=Outcome(stopped="finished"),
    )  # fmt: skip
    summary = Summary(
        format_version=FORMAT_VERSION, status="complete", model="", duration_s=run.duration_s, requests=run.requests,
        findings=[],
    )  # fmt: skip
    folder = RunFolder(side.path)
    rows = rows_of(shares.with_shares(folder, slim(tables.from_records(records))), manifest, summary)
    return Entry(side.name, [Measured(folder, manifest, summary, rows)])


def _record(index: int, request: ImportedRequest, zero_s: float) -> RequestRecord:
    sent = round(1e9 * (request.start_s - zero_s))
    first, last = (sent + round(1e6 * ms) if ms else None for ms in (request.ttft_ms, request.e2e_ms))
    return RequestRecord(
        request_id=str(index), episode=index, sample=index, status="ok" if request.ok else "failed", due_ns=sent,
        sent_ns=sent, first_token_ns=first, first_answer_ns=first, last_token_ns=last, ended_ns=last or sent,
        input_tokens=request.input_tokens, output_tokens=request.output_tokens,
        later_tokens=request.output_tokens and request.output_tokens - 1, chunk_us=pack([0] * request.ok),
    )  # fmt: skip
