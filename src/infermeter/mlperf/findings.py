"""The findings that only an MLPerf run can have."""

from collections.abc import Mapping

from infermeter.mlperf.figures import Figures
from infermeter.mlperf.rules import MIN_DURATION_S, Benchmark
from infermeter.mlperf.server_rules import EXAMPLE
from infermeter.model.finding import Finding

RETOKENIZED = Finding(
    "mlperf_retokenized",
    "info",
    "The server returned no token ids, so those in LoadGen's accuracy log were made by tokenizing its text.",
    "For a submission, use a server that takes return_token_ids, such as vLLM or SGLang.",
)
DATA_UNCHECKED = Finding(
    "mlperf_data_unchecked",
    "info",
    "The data file was taken for MLCommons' own by its columns and its number of rows. Its content was not checked.",
    "Compare its checksum with the one that came with the download.",
)


def prefix_cache(cached_tokens: int) -> Finding:
    seen = f"{cached_tokens:,} input tokens came from the prefix cache" if cached_tokens else "The prefix cache is on"
    return Finding(
        "mlperf_prefix_cache",
        "warning",
        f"{seen}, and MLPerf allows no caching across queries.",
        "Restart the server without it (vLLM: --no-enable-prefix-caching; SGLang: --disable-radix-cache).",
        {"cached_tokens": cached_tokens},
    )


def speculation_unknown(what: str) -> Finding:
    return Finding(
        "mlperf_speculation_unknown",
        "warning",
        f"Interactive allows one form of speculative decoding, and the server does not show {what}.",
        f"Declare it with --speculation none, or as in --speculation {EXAMPLE}.",
    )


def offline_too_short(figures: Figures) -> Finding:
    rate = figures.samples_per_s or 0
    return Finding(
        "mlperf_offline_short",
        "warning",
        f"The server answered {rate:,.4g} samples/s, so it ran out of samples before {MIN_DURATION_S} s had passed.",
        f"Run it again with --rate {float(f'{1.05 * rate:.3g}'):.12g}, and no shorter --duration.",
    )


def about_length(benchmark: Benchmark, scores: Mapping[str, float]) -> list[Finding]:
    length = benchmark.length
    if not (length and length.high and length.doubtful_above):
        return []
    if not length.doubtful_above < (value := scores.get(length.metric, 0)) <= length.high:
        return []
    message = (
        f"{length.metric} was {value:g}: MLCommons' checker allows that, but the rules end at {length.doubtful_above}."
    )
    return [Finding("mlperf_length_disputed", "warning", message, "Ask MLCommons before you submit this result.")]
