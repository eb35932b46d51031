"""Which graded task to run, and how to grade it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from infermeter.spec import shell_command, values
from infermeter.spec.min_score import MinScore, parse_min_scores
from infermeter.spec.option import Options, Role, key_option, option, url_option
from infermeter.spec.prices import TOKEN_PRICES, parse_price, written_price
from infermeter.spec.values import as_list

# The name of a user's own task. --grader implies it.
CUSTOM_TASK = "custom"

# The options whose text a hidden test keeps out of every file.
HIDDEN_TEXTS = ("rubric", "template")


def _task_name(value: Any) -> str:
    """A built-in task in any spelling, or the file of a user's agent task."""
    name = values.text(value).strip()
    return name if name.endswith(".py") else name.lower().replace("_", "-")


def _tries(value: Any) -> tuple[int, ...]:
    texts = as_list(value)
    return tuple(sorted({values.whole(1)(part) for text in texts for part in str(text).split(",")}))


def _pass_mark(value: Any) -> float:
    if not (mark := values.share(value)):
        raise ValueError("must be above 0")
    return mark


def _token_prices(value: Any) -> dict[str, float]:
    if not {"input", "output"} <= (prices := parse_price(value)).keys() <= set(TOKEN_PRICES):
        raise ValueError("must price tokens, as in input=2.5,output=10")
    return prices


@dataclass(frozen=True, init=False, repr=False, eq=False)
class TaskOptions(Options):
    task: str | None = option(
        _task_name,
        "NAME",
        "Send a graded task and report quality beside speed. `infermeter tasks` lists them.",
        roles=[Role.SOURCE],
    )
    grader: str | None = option(
        values.text,
        "NAME|FILE.py:FUNCTION",
        "Grade your own --dataset: exact, contains, regex, number, math, choice, f1, rouge, json, rubric, "
        "an installed grader or your function.",
        is_path=True,
        roles=[Role.GRADING],
    )
    check: str | None = option(
        shell_command.parse_check,
        "COMMAND",
        "Judge what --agent left: it runs in the episode's folder, and exit status 0 is a pass.",
        store=shell_command.stored,
        secrets=shell_command.secrets,
        roles=[Role.GRADING, Role.AGAIN, Role.UNQUOTED],
    )
    answer_column: str | None = option(
        values.text,
        "NAME",
        "The column with the right answers. Default: expected, answer, reference and the like.",
        roles=[Role.GRADING],
    )
    subset: int | None = option(
        values.whole(1), "N", "Ask only N questions, drawn by --seed. A smaller subset lies within a larger one."
    )
    repeats: int | None = option(values.whole(1, 10_000), "N", "Ask each question N times. Default: 1.")
    pass_at: tuple[int, ...] = option(
        _tries,
        "K,...",
        "Report pass@K. Default: for K = --repeats.",
        (),
        repeatable=True,
        store=lambda tries: [str(k) for k in tries] or None,
        roles=[Role.GRADING],
    )
    shots: int | None = option(
        values.whole(0, 1000),
        "N",
        "Put N worked examples before each question, drawn by --seed from its category where there are enough. "
        "Default: 0.",
        aliases=("num_fewshot",),
        roles=[Role.ASKING],
    )
    shots_from: str | None = option(
        values.text,
        "FILE",
        "Where the examples come from. Default: the task's own pool on the hub, or other rows of --dataset.",
        is_path=True,
        roles=[Role.ASKING],
    )
    pass_mark: float | None = option(
        _pass_mark,
        "SCORE",
        "The ROUGE-1, F1 or other partial score that passes. Without it, such a task has no figures per passed task.",
        roles=[Role.GRADING],
    )
    min_score: tuple[MinScore, ...] = option(
        parse_min_scores,
        "SCORE",
        "Fail below this score: 0.8, 80% or rouge1=0.38. With --reference, a share of that run's score.",
        (),
        repeatable=True,
        store=lambda gates: [str(gate) for gate in gates] or None,
        roles=[Role.GATE],
    )
    reference: str | None = option(
        values.text, "RUN", "The run that --min-score is a share of.", is_path=True, roles=[Role.GATE]
    )
    hidden: bool | None = option(
        values.boolean, None, "Keep prompts, answers and replies out of the run folder.", roles=[Role.SAME_WORK]
    )
    rubric: str | None = option(
        values.text,
        "TEXT|FILE",
        "What the judge is to look for. A column named rubric adds to it. Default: each row's rubric or answer.",
        is_path=True,
        roles=[Role.GRADING, Role.AGAIN],
    )
    judge_url: str | None = url_option(
        "The server of the judging model.", roles=[Role.GRADING, Role.AGAIN, Role.ADDRESS]
    )
    judge_model: str | None = option(
        values.text, "NAME", "The judging model. Default: the one that its server lists.", roles=[Role.GRADING]
    )
    judge_price: Mapping[str, float] | None = option(
        _token_prices,
        "PRICES",
        "The judge's dollars per million tokens, as in input=2.5,output=10.",
        store=written_price,
        roles=[Role.GRADING],
    )
    judge_api_key: str | None = key_option("Default: $INFERMETER_JUDGE_API_KEY.", roles=[Role.GRADING, Role.AGAIN])
    unsafe_no_sandbox: bool | None = option(
        values.boolean,
        None,
        "Where no sandbox works, run model-written code with your own rights.",
        roles=[Role.GRADING],
    )

    @property
    def graded(self) -> bool:
        return bool(self.task or self.grader or self.check)
