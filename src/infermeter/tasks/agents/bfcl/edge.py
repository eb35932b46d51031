"""The accuracy gate of MLPerf's edge-agentic benchmark: its sample of BFCL, and its two scores."""

from collections.abc import Mapping
from statistics import mean

from infermeter.spec.parts import QuestionOptions
from infermeter.tasks.agents.bfcl import RULE, ExpectedCalls, data
from infermeter.tasks.agents.suite import Case, Cases, Suite, drawn

NAME, ROUND, MODEL, SAMPLES = "edge-agentic", "v6.1", "Qwen/Qwen3.6-27B", 995
MAX_TOKENS = 1024
# In percent. The gates are 97% of the reference.
REFERENCE = {"overall": 86.23, "normalised": 87.96}
GATES = {"overall": 83.64, "normalised": 85.32}
# The percentage that is taken from the start of each subset. A small subset is taken whole.
_PERCENT = {"non_live": 62, "live": 10, "hallucination": 10}
_SMALL = 25


def scores(counts: Mapping[str, tuple[int, int]]) -> dict[str, float]:
    """In percent, from how many passed and how many were tried in each subset. Groups with none are left out."""

    def pooled(names: list[str]) -> float:
        return sum(counts[name][0] for name in names) / sum(counts[name][1] for name in names)

    groups = {}
    for group, subsets in data.GROUPS.items():
        if present := [name for name in subsets if name in counts]:
            simple = [pooled([name]) for name in present if name.startswith("simple_")]
            others = [pooled([name]) for name in present if not name.startswith("simple_")]
            groups[group] = pooled(present) if group == "live" else mean(others + ([mean(simple)] if simple else []))
    figures = {"overall": pooled(list(counts)), "normalised": mean(groups.values()), **groups} if groups else {}
    return {name: round(100 * share, 2) for name, share in figures.items()}


def _cases(spec: QuestionOptions) -> Cases:
    """MLPerf sends Java's and JavaScript's own types, though the rules then accept only text."""
    path, sample = data.locate(spec.dataset), list[Case]()
    files = data.files_in(path)
    for group, subsets in data.GROUPS.items():
        for subset in filter(files.__contains__, subsets):
            whole = list(data.read_subset(subset, files[subset], literals_as_text=False))
            sample += whole if len(whole) <= _SMALL else whole[: len(whole) * _PERCENT[group] // 100]
    return drawn(sample, spec, path.name)


SUITE = Suite(
    name=NAME,
    about="The sample of BFCL that MLPerf's edge-agentic gate uses",
    rule=RULE,
    cases=_cases,
    open=ExpectedCalls,
    pass_metric="accuracy",
    max_tokens=MAX_TOKENS,
)
