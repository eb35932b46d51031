"""Reads the logs that LoadGen writes, whoever ran it."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from infermeter.errors import InfermeterError, reason
from infermeter.mlperf.figures import PERCENTILES, Figures, Latencies
from infermeter.mlperf.rules import OFFLINE, SERVER, SINGLE_STREAM, Limits, Seeds
from infermeter.mlperf.validity import METRIC_NAMES, Requirements

DETAIL, SUMMARY, ACCURACY_LOG = "mlperf_log_detail.txt", "mlperf_log_summary.txt", "mlperf_log_accuracy.json"
_MARKER = ":::MLLOG"
# The detail log keeps six significant digits.
_ROUNDING = 5e-5
# For each metric: the keys of its percentiles, and of its min, mean and max.
_KEYS = {
    "e2e": ("result_{}_percentile_latency_ns", "result_{}_latency_ns"),
    "ttft": ("result_first_token_{}_percentile_latency_ns", "result_first_token_{}_latency_ns"),
    "tpot": ("result_time_per_output_token_{}_percentile_ns", "result_time_to_output_token_{}"),
}
_LIMIT_KEYS = {
    "e2e": "effective_target_latency_ns",
    "ttft": "requested_server_ttft_latency",
    "tpot": "requested_server_tpot_latency",
}
_SUMMARY_WORDS = {"e2e": "latency", "ttft": "first token latency", "tpot": "time to output token"}
_PLACES = {name: f"{float(share) * 100:.2f}" for name, share in PERCENTILES.items()}


def _statistic_labels(metric: str, words: str) -> dict[str, str]:
    ranked, plain = _KEYS[metric]
    labels = {f"{label} percentile {words}": ranked.format(label) for label in _PLACES.values()}
    return labels | {f"{name} {words}": plain.format(name) for name in ("min", "mean", "max")}


# Lines of the summary, in lower case, that repeat a figure of the detail log.
_REPEATED = {
    "tokens per second": "result_tokens_per_second",
    "completed tokens per second": "result_completed_tokens_per_second",
    "samples per second": "result_samples_per_second",
    "completed samples per second": "result_completed_samples_per_sec",
    "scheduled samples per second": "result_scheduled_samples_per_sec",
    "90.0th percentile latency (ns)": "result_90.00_percentile_latency_ns",
    "min_duration (ms)": "effective_min_duration_ms",
    "performance_sample_count": "effective_performance_sample_count",
    **{f"{name}_rng_seed": f"effective_{name}_rng_seed" for name in Seeds._fields},
    **{
        f"{label} (ns)": key
        for metric, words in _SUMMARY_WORDS.items()
        for label, key in _statistic_labels(metric, words).items()
    },
}


class DamagedLog(InfermeterError):
    """A log that cannot be judged, such as one of a run that never ended."""


class _EntryMetadata(msgspec.Struct):
    is_error: bool = False


class _Entry(msgspec.Struct):
    key: str
    value: Any = None
    metadata: _EntryMetadata = msgspec.field(default_factory=_EntryMetadata)


class Log:
    """The detail log in a folder, and the summary beside it if there is one."""

    def __init__(self, folder: Path) -> None:
        self.values: dict[str, Any] = {}
        self.errors: list[str] = []
        for line_number, line in enumerate(read_text(folder / DETAIL).split("\n"), 1):
            if line.startswith(_MARKER):
                self._take(line.removeprefix(_MARKER), line_number)
        lines = read_text(folder / SUMMARY) if (folder / SUMMARY).exists() else ""
        # In every mode the summary ends by saying how many errors were encountered.
        self.finished = "encountered" in lines
        pairs = re.findall(r"^([^:\n]+?) *: (\d+\.?\d*(?:e[-+]?\d+)?)\s*$", lines, re.M)
        self._summary = [(label, _REPEATED.get(label.lower(), ""), float(value)) for label, value in pairs]
        self._summary_errors = int(said[1]) if (said := re.search(r"(\d{1,9}) ERRORS? encountered", lines)) else 0

    def _take(self, line: str, line_number: int) -> None:
        # C++ prints a rate over no time as a bare word.
        line = re.sub(r'"value": -?(?:inf|nan),', '"value": null,', line)
        try:
            entry = msgspec.json.decode(line, type=_Entry)
        except (ValueError, RecursionError, msgspec.MsgspecError):
            if '"key": "loadgen_' in line:  # Build notes hold commit messages, which LoadGen does not fully escape.
                return
            raise DamagedLog(f"Line {line_number} of {DETAIL} is damaged") from None
        if entry.metadata.is_error:
            self.errors.append(str(entry.value)[:200])
        self.values[entry.key] = entry.value

    def optional(self, key: str) -> float | None:
        value = self.values.get(key)
        return value if isinstance(value, int | float) and math.isfinite(value) else None

    def number(self, key: str) -> float:
        if (value := self.optional(key)) is None:
            raise DamagedLog(f"{DETAIL} has no figure for {key}; the run may not have ended")
        return value

    @property
    def scenario(self) -> str:
        scenario = str(self.values.get("effective_scenario", "")).replace(" ", "")
        if scenario not in (OFFLINE, SERVER, SINGLE_STREAM):
            raise DamagedLog(f"{DETAIL} names no scenario of an LLM benchmark")
        return scenario

    @property
    def is_accuracy(self) -> bool:
        return self.values.get("effective_test_mode") == "AccuracyOnly"

    @property
    def seeds(self) -> Seeds:
        return Seeds(*(int(self.number(f"effective_{name}_rng_seed")) for name in Seeds._fields))

    @property
    def queries(self) -> int:
        key = "generated_samples_per_query" if self.scenario == OFFLINE else "result_query_count"
        if not 1 <= (count := int(self.number(key))) <= 10**9:
            raise DamagedLog(f"{DETAIL} counts {count:,} queries")
        return count

    @property
    def error_count(self) -> int:
        return max(len(self.errors), int(self.optional("num_errors") or 0), self._summary_errors)

    def describe_errors(self) -> str:
        if not self.error_count:
            return "LoadGen logged no error"
        first = f", the first: {self.errors[0]}" if self.errors else ""
        return f"LoadGen logged errors ({self.error_count:,}){first}"

    @property
    def counts_tokens(self) -> bool:
        return bool(self.values.get("requested_use_token_latencies"))

    def own_requirements(self) -> Requirements:
        """What LoadGen was told to ask of the run."""
        metrics = () if self.scenario != SERVER else ("ttft", "tpot") if self.counts_tokens else ("e2e",)
        limits = Limits(**{metric: self.number(_LIMIT_KEYS[metric]) / 1e6 for metric in metrics})
        seconds = self.number("effective_min_duration_ms") / 1000
        return Requirements(self.scenario, limits, seconds, int(self.number("effective_min_sample_count")))

    def figures(self) -> Figures:
        count = self.queries
        metrics = _KEYS if self.counts_tokens and self.scenario != OFFLINE else ["e2e"]
        latencies = {metric: self._latencies(metric) for metric in metrics}
        tokens_per_s = self._tokens_per_s()
        if self.scenario == OFFLINE:
            seconds = latencies["e2e"].statistics["max"] / 1e9
            return Figures(count, seconds, self.number("result_samples_per_second"), tokens_per_s, None, latencies)
        if self.scenario == SINGLE_STREAM:
            rate = self.optional("result_qps_with_loadgen_overhead")
            return Figures(count, (count - 1) / rate if rate else 0, rate, tokens_per_s, None, latencies)
        scheduled = self.optional("result_scheduled_samples_per_sec")
        # The trace ends one gap after its last query, so it can only confirm the duration.
        seconds = min((count - 1) / scheduled if scheduled else 0, self.number("generated_query_duration") / 1e9)
        completed = self.number("result_completed_samples_per_sec")
        return Figures(count, seconds, completed, tokens_per_s, scheduled, latencies, self._attested())

    def _latencies(self, metric: str) -> Latencies:
        ranked, plain = _KEYS[metric]
        keys = {"min": plain.format("min")}
        keys |= {name: ranked.format(label) for name, label in _PLACES.items()}
        keys |= {name: plain.format(name) for name in ("max", "mean")}
        return Latencies(self.queries, {name: int(self.number(key)) for name, key in keys.items()})

    def _tokens_per_s(self) -> float | None:
        kind = "tokens_per_second" if self.scenario == OFFLINE else "completed_tokens_per_second"
        key = f"result_{kind}" if self.counts_tokens else f"result_inferred_{kind}"
        rounded = self.number(key) if self.counts_tokens else self.optional(key)
        # The summary keeps two decimals, which of a large rate is more than the detail log does.
        finer = [value for _, repeated, value in self._summary if repeated == key and value >= 10_000]
        return finer[0] if rounded and finer and _agree(finer[0], rounded) else rounded

    def _attested(self) -> dict[str, float]:
        if self.values.get("early_stopping_met") is not True:
            return {}
        results = (self.values.get(f"early_stopping_{name}result") for name in ("", "ttft_", "tpot_"))
        if any(result is not None and "Run successful" not in str(result) for result in results):
            return {}
        if self.optional("effective_target_latency_percentile") != 0.99:
            return {}
        return {metric: limit * 1e6 for metric, limit in self.own_requirements().limits.given().items()}

    def contradictions(self) -> Iterator[str]:
        """Where the figures cannot all be true, as after an edit."""
        for label, key, value in self._summary:
            other = self.optional(key)
            if other is not None and not _agree(value, other):
                yield f"The summary gives '{label}' as {value:.12g}, but the detail log has {other:.12g}"
        figures = self.figures()
        for metric, latencies in figures.latencies.items():
            each, name = latencies.statistics, METRIC_NAMES[metric]
            ordered = [value for statistic, value in each.items() if statistic != "mean"]
            if ordered != sorted(ordered):
                yield f"The {name} percentiles in the log are not in ascending order"
            elif not 0 <= each["min"] <= each["mean"] <= each["max"] and not self.error_count:
                yield f"The least, mean and greatest {name} in the log cannot all be true"
        if self.scenario == SERVER and figures.queries != (scheduled := self.number("generated_query_count")):
            yield f"LoadGen scheduled {scheduled:,} queries, but its results count {figures.queries:,}"
        yield from self._contradictions_of_rates(figures)

    def _contradictions_of_rates(self, figures: Figures) -> Iterator[str]:
        count, mean_ns = figures.queries, figures.latencies["e2e"].statistics["mean"]
        samples_per_s, tokens_per_s = figures.samples_per_s or 0, figures.tokens_per_s or 0
        if self.counts_tokens and tokens_per_s <= 0:
            yield f"The log gives {tokens_per_s:g} tokens/s"
        if self.scenario == OFFLINE:
            if not _agree(samples_per_s * figures.duration_s, count):
                yield "The logged samples/s does not follow from the sample count and the longest latency"
            return
        # This is all the tokens over the sum of the latencies.
        tokens = (self.optional("result_token_throughput") or 0) * mean_ns * count
        if count < 2 or not tokens or tokens_per_s <= 0:
            return
        seconds = (count - 1) / samples_per_s if samples_per_s else math.inf
        # SingleStream's samples/s ends where its last query begins, and its tokens/s where that one ends.
        e2e = figures.latencies["e2e"].statistics
        last_s = (e2e["min"] / 1e9, e2e["max"] / 1e9) if self.scenario == SINGLE_STREAM else (0, 0)
        most, least = (tokens / max(seconds + more, 1e-9) for more in last_s)
        if not _agree(implied := min(max(tokens_per_s, least), most), tokens_per_s):
            yield f"The log gives {tokens_per_s:,.6g} tokens/s, but its other figures imply {implied:,.6g}"


def _agree(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_ROUNDING, abs_tol=0.006)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError as error:
        raise DamagedLog(f"Cannot read {path.name}: {reason(error)}") from None


def read_scores(path: Path) -> dict[str, float]:
    """The figures in an `accuracy.txt`."""
    pairs = re.findall(r"""['"](\w+)['"]:\s*(?:np\.\w+\()?['"]?(\d+\.?\d*)""", read_text(path))
    return {name: float(value) for name, value in pairs}
