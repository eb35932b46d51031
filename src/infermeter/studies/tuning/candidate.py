"""One configuration on a real server: its starts, its probes and its graded run."""

import math
import time
from dataclasses import dataclass, replace
from statistics import fmean

from infermeter.errors import InfermeterError, reason
from infermeter.load import local, schedule
from infermeter.model import metrics
from infermeter.model.figures import ratio
from infermeter.model.finding import Finding
from infermeter.model.manifest import ColdStart, WorkloadInfo
from infermeter.model.summary import Summary
from infermeter.model.verdict import Result, doubt_on_metric
from infermeter.render.wording import describe_check
from infermeter.servers.launch import USUAL_WAIT_S, Launch, ServerEndedError
from infermeter.spec.slo import Slo
from infermeter.store.folder import RunFolder
from infermeter.studies.capacity.bracket import Bracket
from infermeter.studies.capacity.prober import Prober
from infermeter.studies.capacity.reading import ProbeResult, Trial
from infermeter.studies.capacity.replay import search_of
from infermeter.studies.capacity.search import Goal, Search, Watch
from infermeter.studies.capacity.sizing import Demand
from infermeter.studies.capacity.summary import Capacity, summarise
from infermeter.studies.capacity.timetable import Timetable
from infermeter.studies.session import Session, Stopped, set_aside
from infermeter.studies.summaries import result_of
from infermeter.studies.sweep.grid import GridPoint
from infermeter.studies.tuning.grid import label
from infermeter.studies.tuning.journal import TuningEntry, TuningJournal
from infermeter.studies.tuning.race import Contender, Pace
from infermeter.tasks import gates
from infermeter.tasks.scores import read_scores

GRADED = "quality"
_FEWEST_AT_ONCE = 4


@dataclass(frozen=True)
class TuningContext:
    """What the candidates share."""

    session: Session
    journal: TuningJournal
    goal: Goal
    rank_by: str
    workload: WorkloadInfo
    trace: Timetable | None
    demand: Demand | None


class ServerCandidate(Contender):
    def __init__(self, point: GridPoint, context: TuningContext) -> None:
        """What an earlier command measured of it is taken up."""
        self.point, self.spec, self._context, self._session = point, point.spec, context, context.session
        self.name, self.folder = label(point.settings), RunFolder(context.session.folder.path / point.folder(0))
        if not self.folder.path.exists():  # Removing its folder starts it afresh.
            context.journal.entries.pop(point.folder(0), None)
        self._entry = context.journal.entries.setdefault(point.folder(0), TuningEntry())
        self.error = self._entry.crash
        self.graded: Summary | None = None
        self._passes: dict[str, float] = {}
        self._launch: Launch | None = None
        # The floor is judged on a run of its own: a probe asks too few questions, and varies their openings.
        probed = replace(self.spec, min_score=(), reference=None)
        self.prober = Prober(probed, self._session, context.goal, None, context.trace, context.demand, point.folder(0))
        self._readings = self.prober.take_up(self._entry.trials)
        super().__init__(context.goal, self._resumed_search(context.goal, lambda *_: None).result(self._entry.ending))
        self._check_metered()
        self.capacity = self._summarise()
        if self._entry.graded:
            self._read_grades()
        elif not self.spec.graded:
            self.pass_share = 1.0

    def visit(self, search_s: float | None, deadline: float, watch: Watch) -> None:
        try:
            if self._start(deadline):
                self._go_on(search_s and min(search_s, deadline - time.monotonic()), watch)
                if self.pass_share is None and self.bracket.under and not self.is_out:
                    self._grade(deadline - time.monotonic())
        except InfermeterError as error:
            self.error = str(error)
            self._entry.crash = self.error if isinstance(error, ServerEndedError) else None
            self._session.progress.say(f"{self.name} could not run. {error}")
            self._session.stop_server()
        self._save()
        self._check_metered()

    def _check_metered(self) -> None:
        runs = self.prober.runs.values()
        if self._context.rank_by == "joule" and runs and not any(results.folder.meters.exists() for results in runs):
            raise InfermeterError("--rank-by joule needs a meter, and none was read. See infermeter meter list.")

    @property
    def floor(self) -> Result | None:
        """Whether its answers are good enough, once that is known."""
        return (self.graded.result or "pass") if self.graded else None if self.spec.graded else "pass"

    @property
    def why_not_floor(self) -> str:
        checks = [check for check in (self.graded.checks if self.graded else ()) if check.result == self.floor]
        said = (describe_check(check) if check.result == "fail" or not check.doubt else check.doubt for check in checks)
        return "; ".join(words.rstrip(".") for words in said)

    @property
    def fault(self) -> Finding | None:
        """Why its search gives nothing to ship. A gate on joules or dollars may still be met at a higher load."""
        findings = self.capacity.findings if self.capacity else []
        errors = [finding for finding in findings if finding.severity == "error"]
        return min(errors, key=lambda error: result_of(error) != "fail", default=None)

    @property
    def is_out(self) -> bool:
        has_failed = self.fault and result_of(self.fault) == "fail" and self.is_searched
        return bool(self.error or self.floor == "fail" or has_failed)

    @property
    def is_sound(self) -> bool:
        return self.floor == "pass" and not (self.error or self.fault)

    @property
    def cold_start(self) -> ColdStart | None:
        """Of its first start."""
        return next((results.manifest.server.cold_start for results in self.prober.runs.values()), None)

    def divisor(self, bracket: Bracket) -> float | None:
        return self.taken(self._context.rank_by, bracket)

    def taken(self, per: str, bracket: Bracket) -> float | None:
        """What a second at the passing load takes, unless that is unknown or in doubt."""
        price = self.spec.price or {}
        if per in ("second", "gpu"):
            return self.spec.gpus if per == "gpu" else 1.0
        if per == "dollar" and set(price) == {"hourly"}:
            return price["hourly"] / 3600
        if not (passed := bracket.ends()[0]):
            return None
        run = self.prober.runs[passed.last].summary
        metric = metrics.METRICS["joules_per_request" if per == "joule" else "usd_per_request"]
        if doubt_on_metric(metric.name, run.findings):
            return None
        return ratio(run.value(metric), passed.last.episodes, run.requests.ok * Pace.of(bracket, self.goal).passing)

    def share_margin(self, other: Contender) -> float:
        if not (self._passes and isinstance(other, ServerCandidate)):
            return 0.0
        alike = self.spec.samples_alike(self._context.workload.about.task)
        return min(1.0, gates.paired_margin(self._passes, other._passes, 1, alike))

    def _start(self, deadline: float) -> bool:
        """Not if the time would run out first."""
        left_s, is_running = deadline - time.monotonic(), bool(self._launch and self._launch.alive)
        if not is_running and self.cold_start and left_s < self.cold_start.ready_s:
            return False
        self._session.progress.say(f"[{self.name}]")
        self._session.progress.announced = True
        try:
            self.folder.path.mkdir(exist_ok=True)
        except OSError as error:
            raise InfermeterError(f"Cannot create {self.folder.path}: {reason(error)}.") from None
        hurried = replace(self.spec, wait=min(self.spec.wait or USUAL_WAIT_S, left_s))
        try:
            self._launch = self._session.launch(hurried, self.folder.path)
        except InfermeterError:
            if time.monotonic() < deadline:
                raise
            return False
        self.prober.is_warm &= is_running
        return time.monotonic() < deadline

    def _resumed_search(self, goal: Goal, watch: Watch) -> Search:
        search = search_of(self._probe, goal, self._context.trace, watch)
        search.take_up(self._readings)
        return search

    def _go_on(self, seconds: float | None, watch: Watch) -> None:
        if self.is_searched:
            return
        search, session = self._resumed_search(replace(self.goal, max_time_s=seconds), watch), self._session
        self.search = search.result("stopped")
        try:
            self.search = search.run()
        except KeyboardInterrupt:
            self.search = search.result("stopped")
            raise
        finally:
            self._entry.ending, self.capacity = self.search.ending, self._summarise()
        if error := session.error:  # It is this configuration's, and the others go on.
            session.stopped = session.error = None
            raise error
        if session.stopped:
            raise Stopped(session.stopped)

    def _probe(self, trial: Trial) -> ProbeResult | None:
        set_aside(self.prober.next_folder)
        if reading := self.prober(trial):
            self._readings.append(reading)
            self._entry.trials.append(replace(trial, time_left_s=0))
            self._save()
        return reading

    def _summarise(self) -> Capacity | None:
        if not self._readings:
            return None
        context = self._context
        return summarise(self.spec, self.goal, self.search, self.prober.runs, None, None, context.demand, context.trace)

    def _grade(self, left_s: float) -> None:
        """Every question, as it is written, with about as many in flight as at the capacity."""
        if left_s <= 0:
            return
        top, rows = self.bracket.under[-1], self._context.workload.rows
        at_once = max(
            _FEWEST_AT_ONCE, math.ceil(top.load * (top.last.reply_s or 1) if self.goal.open_loop else top.load)
        )
        spec = replace(
            self.spec, concurrency=at_once, rate=None, arrivals=None, burstiness=None, requests=None, duration=None,
            drain=None, warmup=0, meter_idle=0, slo=Slo(self.spec.slo.gates_on("reliability")),
        )  # fmt: skip
        timed = replace(spec, requests=rows, duration=left_s, drain=0)
        planned = schedule.plan(timed, timed.seed, rows, local.raise_file_limit()) if math.isfinite(left_s) else None
        set_aside(RunFolder(self.folder.path / GRADED))
        run = self._session.run(spec, f"{self.folder.path.name}/{GRADED}", planned=planned).summary
        if planned and run.quality and run.quality.attempted < (rows or 0) and not run.too_many_failed:
            return
        if run.too_many_failed or run.status != "complete" or not run.quality:
            raise InfermeterError(f"Its graded run failed. {' '.join(finding.message for finding in run.findings[:1])}")
        self._entry.graded = True
        self._read_grades()
        self._session.progress.say(f"{'graded':>26}  {self.floor:8}  {self.why_not_floor}")

    def _read_grades(self) -> None:
        folder = RunFolder(self.folder.path / GRADED)
        self.graded, (grading, scores) = folder.read_summary(), read_scores(folder)
        self._passes = gates.by_question(grading, scores).get(grading.pass_metric, {})
        self.pass_share = fmean(self._passes.values()) if self._passes else float(not grading.has_passes)

    def _save(self) -> None:
        self._context.journal.write(self._session.folder)
