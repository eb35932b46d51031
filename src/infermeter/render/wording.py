"""Puts a summary into words, the same on the terminal and on the page."""

from dataclasses import dataclass
from typing import Literal

from infermeter.model import metrics
from infermeter.model.figures import STATISTICS, present
from infermeter.model.finding import counted
from infermeter.model.metric import PerChunk, PerRequest
from infermeter.model.summary import Summary, WholeRun
from infermeter.model.verdict import Check
from infermeter.render.text import in_unit, milliseconds, number, percent

Tone = Literal["good", "bad", "doubt", "plain"]
TONES: dict[str, Tone] = {
    "pass": "good", "fail": "bad", "unproven": "doubt", "error": "bad", "warning": "doubt", "info": "plain",
}  # fmt: skip


@dataclass(frozen=True)
class Headline:
    label: str
    tone: Tone
    sentence: str


@dataclass(frozen=True)
class LatencyRow:
    name: str
    meaning: str
    values: list[str]


def headline(summary: Summary) -> Headline:
    verdict = _verdict_in_words(summary)
    if summary.finding("no_steady_part") and "steady part" not in verdict.sentence:
        return Headline(verdict.label, verdict.tone, f"{verdict.sentence} Too short to have a steady part.")
    return verdict


def _verdict_in_words(summary: Summary) -> Headline:
    requests, result = summary.requests, summary.result
    of_all = f"of {counted(requests.sent, 'request')}"
    if damage := summary.finding("log_damaged"):
        return Headline("DAMAGED", "doubt", damage.message.partition(". ")[0] + ".")
    if summary.status == "interrupted":
        return Headline("INTERRUPTED", "doubt", f"Stopped early, with {requests.ok:,} {of_all} answered.")
    if summary.lost_workers and result != "fail":
        return Headline("PARTIAL", "doubt", f"A worker was lost, and {requests.ok:,} {of_all} were answered.")
    if not result:
        hung_up = f", and {summary.hung_up:,} hung up on" * bool(summary.hung_up)
        return Headline("DONE", "plain", f"{requests.ok:,} {of_all} answered{hung_up}. No limits were set.")
    deciding = [check for check in summary.checks if check.result == result]
    # A limit of the user's own may decide against a run that keeps MLPerf's rules.
    if (judged := summary.mlperf) and (result == "pass" or any(check.rule for check in deciding)):
        return Headline(judged.result, TONES[result], judged.statement)
    if result == "fail":
        return Headline("FAIL", "bad", _why_failed(summary, deciding, of_all))
    if result == "unproven" and (doubt := next((check.doubt for check in deciding if check.doubt), None)):
        return Headline("UNPROVEN", "doubt", f"No limit was shown to be missed, but {doubt}.")
    # Gates on quality, joules or dollars describe themselves, and are not about load or the number of requests.
    if all(check.description for check in deciding):
        return gates_headline(result)
    if result == "unproven":
        return Headline("UNPROVEN", "doubt", "No limit was missed, but there were too few requests to be sure.")
    return Headline("PASS", "good", "The server met its limits at this load, with enough evidence.")


def _why_failed(summary: Summary, failed: list[Check], of_all: str) -> str:
    requests = summary.requests
    if outage := next((check for check in failed if check.rule == "outage"), None):
        return f"{outage.description.partition(':')[0]}."
    if not requests.ok and not requests.failed:
        return f"None {of_all} was answered before the time was up."
    if summary.too_many_failed:
        if (ours := summary.failed_with("client_limit")) > requests.failed / 2:
            return f"This machine ran out of sockets for {ours:,} {of_all}. Not the server's fault."
        if summary.hung_up:
            return f"{percent(summary.failed_share or 0)} of the requests that users waited for failed."
        count = round((summary.failed_share or 0) * requests.sent)
        return f"{count:,} {of_all} failed{' or went unanswered' * (count > requests.failed)}."
    is_gate = all(check.description for check in failed)
    return gates_headline("fail").sentence if is_gate else "The server missed its limits at this load."


def gates_headline(result: str) -> Headline:
    sentences = {"fail": "A gate was not met.", "unproven": "A check could not be decided."}
    return Headline(result.upper(), TONES[result], sentences.get(result, "Every gate was met."))


def checks(summary: Summary) -> list[tuple[str, str]]:
    return [(check.result, describe_check(check)) for check in summary.checks]


def describe_check(check: Check) -> str:
    return (check.description or _describe_percentile(check)) + (f", but {check.doubt}" if check.doubt else "")


def _describe_percentile(check: Check) -> str:
    metric = metrics.named(check.metric)
    assert metric
    name, observed = (
        f"{metric.label} {check.statistic}" + f" in stage {check.stage}" * bool(check.stage),
        check.observed_value,
    )
    bound = "at least" if metric.higher_is_better else "limit"
    limit = f"{bound} {check.limit_ms or check.limit:,.12g} {metric.unit}".strip()
    if not check.requests:
        return f"{name} could not be measured on any request ({limit})"
    over = f"{check.over_limit:,} of {check.requests:,} {'under' if metric.higher_is_better else 'over'}"
    if observed is None:
        return f"{name} falls on a request with no answer ({limit}; {over})"
    needed = (
        f"; needs {check.requests_needed:,} {'gaps' if metric is metrics.CHUNK_GAP else 'requests'}"
        if (check.requests_needed or 0) > check.requests
        else ""
    )
    return f"{name} was {in_unit(observed, metric.unit)} ({limit}; {over}{needed})"


def latency_rows(summary: Summary, *, brief: bool = False) -> list[LatencyRow]:
    times = [m for m in metrics.METRICS.values() if isinstance(m, PerRequest | PerChunk) and m.unit == "ms"]
    hidden = {metric.name for metric in metrics.of_kind(PerRequest) if brief and metric.shown == "on the page"}
    if summary.statistic(metrics.FIRST_ANSWER) == summary.statistic(metrics.TTFT):
        hidden.add("first_answer_ms")
    if summary.statistic(metrics.CAP_WAIT):
        hidden.discard("ttft_from_due_ms")
    return [
        LatencyRow(metric.label, metric.meaning, [number(statistics[statistic]) for statistic in STATISTICS])
        for metric in times
        if metric.name not in hidden and (statistics := summary.statistic(metric))
    ]


def unsupported_statistics(summary: Summary) -> set[str]:
    """The percentiles that the run had too few requests for."""
    evidence = (f.evidence for f in summary.findings if f.kind == "too_few_requests")
    return set(next(evidence, ())) & set(STATISTICS)


def totals(summary: Summary) -> list[tuple[str, str]]:
    """Labelled lines about counts and rates."""
    counts = f"{summary.requests.listed() or 'none'} in {number(summary.duration_s or 0)} s"
    if flight := summary.concurrency:
        counts += f"; {number(flight.mean)} in flight, {flight.max:,.0f} at most"
    lines = [("Requests", counts)]
    for server in summary.servers:
        typical = f", {milliseconds(e2e.p50)} a reply" if (e2e := server.statistic(metrics.E2E)) else ""
        lines.append(("Server", f"{server.url}: {server.requests.ok:,} ok{typical}"))
    if not summary.requests.ok:
        return lines
    if summary.inputs:
        lines.append(("Inputs", f"{summary.inputs:,}, {number(summary.inputs / summary.requests.ok)} a request"))
    if tokens := present({"in": summary.input_tokens, "out": summary.output_tokens}):
        lines.append(("Tokens", ", ".join(f"{count:,} {way}" for way, count in tokens.items())))
    if rates := _rates(summary):
        lines.append(("Throughput", rates + ", sustained" * bool(summary.steady)))
    per_gpu = {"output tokens/s": summary.output_tokens_per_s_per_gpu, "requests/s": summary.requests_per_s_per_gpu}
    per_gpu = {"inputs/s": summary.inputs_per_s_per_gpu, **per_gpu}
    if each := ", ".join(f"{number(rate)} {unit}" for unit, rate in present(per_gpu).items()):
        lines.append(("Per GPU", f"{each}, on {counted(summary.gpus or 0, 'GPU')}"))
    whole, sustained = summary.whole_run, summary.requests_per_s
    if whole and sustained and abs(getattr(whole, metrics.REQUEST_RATE.name) / sustained - 1) > 0.05:
        lines.append(("Whole run", f"{_rates(whole)}, with ramp-up and drain"))
    if warm := summary.without_cold_start:
        times = present({metric.label: warm.statistic(metric) for metric in (metrics.TTFT, metrics.E2E)})
        said = (
            f"{label} mean {milliseconds(statistics.mean)}, p99 {milliseconds(statistics.p99)}"
            for label, statistics in times.items()
        )
        lines.append(("Once warm", "; ".join(said)))
    if per_user := summary.statistic(metrics.PER_USER):
        lines.append(("Per user", f"{number(per_user.p50)} tokens/s (median)"))
    if good := summary.goodput:
        lines.append(
            ("Goodput", f"{number(good.requests_per_s)} requests/s ({percent(good.share or 0)} met every limit)")
        )
    return lines


def _rates(of: Summary | WholeRun) -> str:
    shown = (metrics.INPUT_RATE, metrics.INPUT_TOKEN_RATE, metrics.TOKEN_RATE, metrics.REQUEST_RATE)
    rates = present({metric.label.lower(): getattr(of, metric.name) for metric in shown})
    return ", ".join(f"{number(rate)} {unit}" for unit, rate in rates.items())
