"""The word error rate and the real-time factor of a transcription run."""

from collections.abc import Sequence
from typing import NamedTuple

from infermeter.analysis.analysis import Analysis
from infermeter.analysis.statistics.scores import estimate
from infermeter.model.figures import Estimate
from infermeter.model.finding import Finding, counted
from infermeter.model.records import RequestRecord
from infermeter.model.summary import Summary
from infermeter.model.summary.tasks import AtNoise, Transcription
from infermeter.render.section import Section, Tile
from infermeter.render.text import number, percent
from infermeter.store.folder import RunFolder
from infermeter.tasks.grading.replies import without_reasoning
from infermeter.tasks.panels.graded_rows import graded_rows
from infermeter.tasks.panels.quality import interval
from infermeter.tasks.suites.speech.transcribe import NAME, word_errors


class _Clip(NamedTuple):
    sample: int
    words: int
    errors: int
    ok: bool
    audio_s: float | None
    taken_s: float | None


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section | None:
    manifest = analysis.manifest
    if manifest.workload.about.task != NAME:
        return None
    rows = graded_rows(folder, manifest.outcome, ["status", "text", "sent_ns", "ended_ns"])
    if not (clips := [_clip(record, score.sample, item.expected, item.key) for record, score, item in rows]):
        return None
    levels = analysis.spec.stress_levels
    rate, total = _error_rate(clips, len(levels)), sum(clip.words for clip in clips)
    summary.transcription = figures = Transcription(rate, total, sum(clip.errors for clip in clips))
    shown = {"Word error rate": (percent(rate.value), interval(rate))}
    lines = []
    if analysis.spec.stress:
        steps = {level: [c for c in clips if c.sample % len(levels) == step] for step, level in enumerate(levels)}
        rates = {level: _error_rate(of_level, len(levels)) for level, of_level in steps.items() if of_level}
        figures.levels = [AtNoise(level, at_level) for level, at_level in rates.items()]
        each = (f"{percent(at_level.value)} at level {level}" for level, at_level in rates.items())
        lines = [("By noise", "; ".join(each))]

    answered = [clip for clip in clips if clip.ok]
    unknown = sum(not clip.audio_s for clip in answered)
    if answered and not unknown:
        audio_s = sum(clip.audio_s or 0 for clip in answered)
        figures.audio_s, figures.real_time_factor = audio_s, sum(clip.taken_s or 0 for clip in answered) / audio_s
        note = "seconds of waiting for each second of audio"
        if summary.requests_per_s:
            figures.audio_s_per_s = audio_s / len(answered) * summary.requests_per_s
            note += f"; {number(figures.audio_s_per_s)} s of audio a second in all"
        shown["Real-time factor"] = number(figures.real_time_factor), note
    message = f"The length of {counted(unknown, 'recording')} is not known, so there is no real-time factor."
    step = "Use WAV or FLAC files, or give each row a column 'seconds'."
    return Section(
        findings=[Finding("audio_length_unknown", "info", message, step, {"recordings": unknown})] if unknown else [],
        lines=[*((label, f"{value} ({note})") for label, (value, note) in shown.items()), *lines],
        tiles=[Tile(label, value, note) for label, (value, note) in shown.items()],
    )


def _clip(record: RequestRecord, sample: int, expected: str, audio_s: float | None) -> _Clip:
    """A request that failed has lost every word."""
    ok = record.status == "ok"
    said, wrong = word_errors(expected, without_reasoning(record.text) if ok else "")
    taken_s = ((record.ended_ns or 0) - (record.sent_ns or 0)) / 1e9 if ok else None
    return _Clip(sample, said, wrong, ok, audio_s, taken_s)


def _error_rate(clips: Sequence[_Clip], steps: int) -> Estimate:
    """All errors over all words, with the interval of a ratio. Copies of one clip count as one."""
    mean_words = sum(clip.words for clip in clips) / len(clips)
    rate = sum(clip.errors for clip in clips) / len(clips) / mean_words
    linear = [rate + (clip.errors - rate * clip.words) / mean_words for clip in clips]
    scale = max(1.0, *linear)  # Insertions can take it over 1, where an estimate ends.
    interval = estimate([value / scale for value in linear], [clip.sample // steps for clip in clips])
    return Estimate(rate, interval.low * scale, interval.high * scale)
