"""A calibration in the terminal."""

from infermeter.model.figures import Statistic
from infermeter.model.finding import counted
from infermeter.render.console import Console
from infermeter.render.text import number
from infermeter.render.view import UNKNOWN, Table
from infermeter.render.wording import TONES, Headline
from infermeter.servers.truth_process import BEAT_MS
from infermeter.studies.calibrate import step as steps
from infermeter.studies.calibrate.summary import Calibrated, PerWorker

_HEADINGS = ["Requests/s", "Delivered", "TTFT error, mean / p99", "TPOT error", "Send lag p99", "Blurred", "Result"]
_RESULTS = {None: "pass", "client": "client limit", "server": "server limit", "machine": "machine busy"}


def print_calibration(summary: Calibrated) -> None:
    console = Console()
    console.headline(_headline(summary))
    if (best := summary.trustworthy) and (error := best.ttft_error_ms) and (lag := best.send_lag_ms):
        console.text(
            f"At that load TTFT was off by {number(error['mean'])} ms on average and {number(error['p99'])} ms at p99, "
            f"and p99 send lag was {number(lag['p99'])} ms."
        )
    if best and summary.per_worker:
        console.text(_sizing(summary.per_worker, best.lower_bound))
    console.note(_setup(summary))
    console.gap()
    if steps := sorted(summary.steps, key=lambda step: step.rate):
        console.table(Table("Loads", _HEADINGS, [_row(step) for step in steps]))
    console.findings(summary.findings)
    console.print()


def _headline(summary: Calibrated) -> Headline:
    sentence = "No load has been shown to be trustworthy."
    if best := summary.trustworthy:
        load = f"{best.requests_per_s:,g} requests/s ({number(best.output_tokens_per_s)} tokens/s)"
        sentence = f"Timing can be trusted up to {'at least ' if best.lower_bound else ''}{load}."
    if summary.status == "interrupted":
        return Headline(label="INTERRUPTED", tone="doubt", sentence=sentence)
    return Headline(summary.verdict.result.upper(), TONES[summary.verdict.result], sentence)


def _sizing(each: PerWorker, lower_bound: bool) -> str:
    tokens = f"{'at least ' if lower_bound else ''}{number(each.output_tokens_per_s)}"
    return (
        f"To size --workers, count on {tokens} tokens/s for each, with a core to itself. "
        f"By default a run takes one for every {number(round(each.default_requests_per_s * steps.TOKENS, -3))}."
    )


def _setup(summary: Calibrated) -> str:
    cores = summary.cores
    servers = "shared with the truth server" if cores.shared else counted(cores.servers, "truth server")
    client = f"{counted(summary.workers, 'worker')} on {counted(cores.client, 'core')}"
    return f"{client}, {servers}; replies of {steps.TOKENS} tokens, {BEAT_MS} ms apart; times in ms"


def _row(step: steps.LoadStep) -> list[str]:
    def figures(of: Statistic | None, *statistics: str, decimals: int) -> str:
        return " / ".join(f"{of[each]:,.{decimals}f}" for each in statistics) if of else UNKNOWN

    return [
        f"{step.rate:,g}",
        number(step.delivered_per_s) if step.delivered_per_s is not None else UNKNOWN,
        figures(step.ttft_error_ms, "mean", "p99", decimals=3),
        figures(step.tpot_error_ms, "mean", decimals=4),
        figures(step.send_lag_ms, "p99", decimals=1),
        f"{step.blurred_share:.0%}" if step.blurred_share is not None else UNKNOWN,
        _RESULTS[step.limit],
    ]
