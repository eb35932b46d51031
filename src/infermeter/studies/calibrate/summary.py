"""A calibration's result, as `--json` prints it."""

import msgspec

from infermeter.load.pool import sizing
from infermeter.model.figures import Part, Statistic
from infermeter.model.finding import Finding, Severity
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.model.summary import Completeness
from infermeter.model.verdict import Check, Verdict, decide, judge
from infermeter.studies.calibrate import step
from infermeter.studies.calibrate.judging import JudgedStep, Limit, bracket
from infermeter.studies.calibrate.study import Calibration

# By limit: the kind of finding, its severity, what happened and the next step.
_FINDINGS: dict[Limit, tuple[str, Severity, str, str]] = {
    "client": ("client_limit", "info", "the client was the limit", "For more load, give --workers and a core to each."),
    "server": (
        "truth_server_limit",
        "info",
        "the truth server was the limit",
        "The client may manage more. On a machine with more cores, more servers share the load.",
    ),
    "machine": ("machine_busy", "warning", "the machine was busy", "Stop other work, and calibrate again."),
}


class CoreCount(Part):
    client: int
    servers: int
    shared: bool


class Trusted(Part):
    """The highest load that could be trusted, and its step's figures."""

    requests_per_s: float
    output_tokens_per_s: float
    lower_bound: bool
    ttft_error_ms: Statistic | None = None
    tpot_error_ms: Statistic | None = None
    send_lag_ms: Statistic | None = None
    cpu_us_per_token: float | None = None


class PerWorker(Part):
    requests_per_s: float
    output_tokens_per_s: float
    default_requests_per_s: float


class Calibrated(Part, kw_only=True):
    format_version: int
    status: Completeness
    workers: int
    cores: CoreCount
    trustworthy: Trusted | None = None
    per_worker: PerWorker | None = None
    limit: str | None = None
    steps: list[step.LoadStep]
    findings: list[Finding]
    verdict: Verdict


def summarise(calibration: Calibration) -> Calibrated:
    (passed, failed), cores = bracket(calibration.steps), calibration.cores
    result = decide(missed=bool(not passed and failed and failed.limit == "client"), shown=bool(passed))
    summary = Calibrated(
        format_version=FORMAT_VERSION,
        status="interrupted" if calibration.interrupted else "complete",
        workers=calibration.workers,
        cores=CoreCount(len(cores.client), len(cores.servers), cores.shared),
        limit=failed.limit if failed else None,
        steps=[msgspec.structs.replace(each.step, limit=each.limit, reason=each.reason) for each in calibration.steps],
        findings=_findings(calibration, failed),
        verdict=judge([Check(rule="trustworthy", result=result, description="Some load must be timed exactly")]),
    )
    if passed:
        best, each = passed.step, passed.step.rate / calibration.workers
        figures = best.ttft_error_ms, best.tpot_error_ms, best.send_lag_ms, best.cpu_us_per_token
        summary.trustworthy = Trusted(best.rate, best.rate * step.TOKENS, summary.limit != "client", *figures)
        summary.per_worker = PerWorker(each, each * step.TOKENS, sizing.rate_per_worker(step.TOKENS))
    return summary


def _findings(calibration: Calibration, failed: JudgedStep | None) -> list[Finding]:
    findings = []
    if failed and failed.limit:
        kind, severity, what, next_step = _FINDINGS[failed.limit]
        message = f"At {failed.step.rate:,g} requests/s {what}: {failed.reason}."
        findings.append(Finding(kind, severity, message, next_step, {"rate": failed.step.rate}))
    elif not (calibration.rate or calibration.interrupted):
        message = "The minute was over before any load failed."
        findings.append(Finding("no_limit_found", "info", message, "Check a higher load with --rate."))
    default = sizing.rate_per_worker(step.TOKENS)
    if failed and failed.limit == "client" and (each := failed.step.rate / calibration.workers) <= default:
        message = f"A run gives a worker up to {default:,.0f} requests/s by default, and here one failed at {each:,g}."
        findings.append(Finding("slow_cores", "warning", message, "On this machine, give --workers yourself."))
    if not all(judged.step.kernel_stamps for judged in calibration.steps):
        message = "Bytes were stamped when read, not by the kernel, so the errors include delays in reading."
        findings.append(
            Finding("read_stamps", "info", message, "For the most exact times, use Linux and --clock auto.")
        )
    return findings
