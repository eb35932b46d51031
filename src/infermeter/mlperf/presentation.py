"""Figures in the form that `mlperf.json` and `mlperf check --json` give them."""

from infermeter.mlperf.figures import Figures
from infermeter.model.figures import STATISTICS, Statistic
from infermeter.model.summary.mlperf import Performance

_WORDS_PER_TOKEN = 0.8


def words_per_minute(tpot_ms: float) -> float:
    return 60_000 / tpot_ms * _WORDS_PER_TOKEN


def show_performance(figures: Figures, shown: Performance) -> None:
    shown.tokens_per_s, shown.samples_per_s = figures.tokens_per_s or None, figures.samples_per_s
    shown.scheduled_per_s = figures.scheduled_per_s
    shown.queries, shown.duration_s = figures.queries, figures.duration_s
    for metric, latencies in figures.latencies.items():
        setattr(shown, f"{metric}_ms", Statistic(*(latencies.statistics[name] / 1e6 for name in STATISTICS)))
    if (tpot := shown.tpot_ms) and min(tpot.p50, tpot.p99) > 0:
        shown.estimated_words_per_minute = {name: words_per_minute(tpot[name]) for name in ("p50", "p99")}
