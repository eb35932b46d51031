"""How good the answers were."""

from collections.abc import Sequence

from infermeter.analysis.analysis import Analysis
from infermeter.model import metrics
from infermeter.model.figures import Estimate
from infermeter.model.finding import counted
from infermeter.model.manifest import FORMAT_VERSION, Manifest
from infermeter.model.records import RequestRecord
from infermeter.model.summary import Summary, WholeRun
from infermeter.model.summary.tasks import Quality
from infermeter.model.verdict import Check
from infermeter.render.section import Section, Tile
from infermeter.render.text import dollars, number, percent
from infermeter.spec import Spec
from infermeter.spec.groups.agent import DIFFICULTIES, has_episodes, runs_tools
from infermeter.spec.groups.task import TaskOptions
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.tasks import figures, findings, gates
from infermeter.tasks.catalog import is_public
from infermeter.tasks.details import TaskDetails
from infermeter.tasks.panels.misses import OUTCOMES, to_browse
from infermeter.tasks.scores import Grading, Score, read_scores

_NAMES = {
    "accuracy": "Accuracy", "success_rate": "Success rate", "score": "Score", "f1": "Token F1",
    "rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L", "rougeLsum": "ROUGE-Lsum",
    "facts": "Facts", "citation_precision": "Citation precision", "citation_recall": "Citation recall",
    "word_accuracy": "Word accuracy", "turns_right": "Turns right",
}  # fmt: skip
_MOST_CATEGORIES = 6


def build(folder: RunFolder, analysis: Analysis, summary: Summary) -> Section | None:
    return section(folder, analysis.manifest, summary)


def section(folder: RunFolder, manifest: Manifest, summary: Summary) -> Section | None:
    if not (details := TaskDetails.of(manifest)):
        return None
    spec, (grading, scores) = Spec.of(manifest), _scores(folder, details)
    scores = figures.as_counted(grading, scores, manifest.outcome)
    tries, alike = figures.tries_reported(spec, runs_code=grading.runs_code), spec.samples_alike(details.task)
    summary.quality = quality = figures.summarise(grading, scores, tries, alike)
    for end, value in (("low", 0), ("high", 1)) if quality.cancelled else ():  # They might have gone either way.
        bounds = figures.summarise(grading, figures.supposing(grading, scores, ["cancelled"], value), tries, alike)
        for name in quality.metrics.keys() & bounds.metrics.keys():
            quality.metrics[name].fill({end: getattr(bounds.metrics[name], end)})
    if (whole := summary.whole_run) and quality.metrics and quality.passed is not None and not quality.ungraded:
        _add_pass_rate(quality, quality.metrics[grading.pass_metric], summary, whole)
    checks = gates.judge(spec, details.reference, grading, scores, _sampling(spec, details, scores, alike))
    if not checks and quality.too_many_ungraded:
        attempts = findings.Words.of(manifest).count(quality.attempted)
        described = f"{quality.ungraded:,} of {attempts} could not be graded"
        checks = [Check(metric="ungraded", result="unproven", description=described)]
    private = manifest.workload.private
    missed = [score for score in scores if not score.passed and score.outcome != "cancelled"]
    return Section(
        findings=findings.find(quality, details, manifest, grading, scores),
        checks=checks,
        lines=[
            *_lines(quality, "Episodes" if has_episodes(manifest) else "Answers"),
            *_by_category(quality, spec.task),
            *_judge(quality),
        ],
        tiles=_tiles(quality),
        template="quality.html",
        context={
            "quality": quality,
            "of_agent": has_episodes(manifest),
            "names": {name: _NAMES.get(name, name) for name in quality.metrics},
            "outcomes": {name: tone for name, tone in OUTCOMES.items() if quality.count(name)},
            "withheld": private and ("this is a hidden test" if details.hidden else "its makers ask for that"),
            "missed": len(missed),
            "shown": [] if private else to_browse(folder, missed, lowest=not grading.has_passes),
        },
    )


def _add_pass_rate(quality: Quality, success: Estimate, summary: Summary, whole: WholeRun) -> None:
    """Its interval is that of the success rate."""
    per_request, rate = (quality.passed or 0) / max(1, summary.requests.ok), summary.requests_per_s or 0
    tasks_per_s = rate * (quality.attempted + quality.cancelled) / max(1, summary.requests.ok)
    quality.passed_per_s = value = per_request * rate
    low, high = (value + (end - success.value) * tasks_per_s for end in (success.low, success.high))
    quality.passed_per_s_interval = Estimate(value, max(0.0, low), high)
    whole.fill({metrics.PASS_RATE.name: per_request * getattr(whole, metrics.REQUEST_RATE.name)})


def _sampling(spec: TaskOptions, details: TaskDetails, scores: Sequence[Score], alike: int) -> gates.Sampling:
    every = len({score.sample for score in scores}) == details.questions
    # A set that is too large to ask is published as a subset, which its task draws by itself.
    whole = every and (details.questions == details.available or not spec.subset)
    named = is_public(details.task) if details.named_set is None else details.named_set
    same = bool(details.reference and details.reference.fingerprint == details.questions_sha256)
    return gates.Sampling(whole and named, whole, details.ruled_limit, alike, same)


def _scores(folder: RunFolder, details: TaskDetails) -> tuple[Grading, list[Score]]:
    """One for each episode. Those that grading never reached, as in a run that was killed, are ungraded."""
    grading, stored = Grading(format_version=FORMAT_VERSION, task=details.task, rule="none"), list[Score]()
    if folder.scores.exists():
        grading, stored = read_scores(folder)
    by_id = {score.request_id: score for score in stored}
    last = tables.last_of_episodes(folder.requests, ["group", "status"])
    return grading, [by_id.get(row.request_id) or _never_graded(row) for row in last]


def _never_graded(row: RequestRecord) -> Score:
    return Score(
        request_id=row.request_id,
        sample=row.sample,
        category=row.group,
        outcome="cancelled" if row.status == "cancelled" else "ungraded",
        note="the run ended before it was graded",
    )


def interval(estimate: Estimate) -> str:
    return f"95% interval {percent(estimate.low)} to {percent(estimate.high)}"


def _lines(quality: Quality, attempts: str) -> list[tuple[str, str]]:
    lines = [(_NAMES.get(name, name), f"{percent(e.value)} ({interval(e)})") for name, e in quality.metrics.items()]
    counts = ", ".join(
        f"{quality.count(name):,} {name}"
        for name in OUTCOMES
        if quality.count(name) or (name == "passed" and quality.passed == 0)
    )
    cut = f", and {quality.cancelled:,} cut off" * bool(quality.cancelled)
    pace = f"; {number(quality.passed_per_s)} passed/s" if quality.passed_per_s is not None else ""
    return [*lines, (attempts, f"{counts or 'none'} of {quality.attempted:,}{cut}{pace}")]


def _judge(quality: Quality) -> list[tuple[str, str]]:
    if not (used := quality.judge_usage):
        return []
    parts = [counted(used.requests, "request")]
    parts += [f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out"] if used.input_tokens is not None else []
    parts += [f"{dollars(used.usd)} beside the run's cost"] if used.usd is not None else []
    return [("Judge", f"{quality.judge}: {', '.join(parts)}")]


def _by_category(quality: Quality, task: str | None) -> list[tuple[str, str]]:
    categories = quality.categories
    if not (runs_tools(task) and 1 < len(categories) <= _MOST_CATEGORIES):
        return []
    names = [name for name in dict.fromkeys([*DIFFICULTIES, *categories]) if name in categories]
    rates = {name: categories[name].metrics.get("success_rate") for name in names}
    said = ", ".join(f"{name[:24]} {percent(rate.value)}" for name, rate in rates.items() if rate)
    return [("By category", said)] if said else []


def _tiles(quality: Quality) -> list[Tile]:
    tiles = [
        Tile(_NAMES.get(name, name), percent(estimate.value), interval(estimate))
        for name, estimate in list(quality.metrics.items())[:1]
    ]
    if quality.passed_per_s is not None:
        note = f"passes/s; {quality.passed:,} of {quality.attempted:,} in all"
        tiles.append(Tile(metrics.PASS_RATE.label, number(quality.passed_per_s), note))
    return tiles
