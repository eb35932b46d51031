"""The result of a study or a decision: its summary, its page and its Markdown, in a folder."""

import os
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from infermeter.errors import InfermeterError, reason
from infermeter.model.verdict import Verdict, judge
from infermeter.render import markdown, templates, terminal
from infermeter.render.view import View
from infermeter.render.wording import TONES, Headline
from infermeter.store.folder import RunFolder, write_bytes, write_json
from infermeter.studies.summaries import StudySummary

S = TypeVar("S", bound=StudySummary)


@dataclass(frozen=True)
class StudyResult(Generic[S]):
    folder: RunFolder
    summary: S
    view: View
    interrupted: bool


def new_folder(out: str | None, kind: str) -> RunFolder:
    """A study's folder has a summary and a report like a run's, and run folders in it."""
    return RunFolder.new(out, datetime.now(), f"{kind}-{secrets.token_hex(2)}")


def claim(out: str | None, kind: str) -> RunFolder:
    """The folder for the result. An earlier result of the same command is replaced, since it can be made again."""
    folder = new_folder(out, kind)
    if kind_in(folder.path) != kind:
        folder.check_unused()
    return folder


class _Kind(msgspec.Struct):
    study: str


def kind_in(path: Path) -> str | None:
    """Of the study or decision whose result the folder holds."""
    try:
        return msgspec.json.decode(RunFolder(path).summary.read_bytes(), type=_Kind).study
    except (OSError, msgspec.MsgspecError):
        return None


def link(folder: RunFolder, run: str) -> str:
    return os.path.relpath(run, folder.path)


def write(
    folder: RunFolder,
    summary: S,
    view: View,
    stopped: str | None = None,
    error: InfermeterError | None = None,
    *,
    page: Callable[[View, S], bytes] | None = None,
    more: Mapping[str, bytes] = {},
) -> StudyResult[S]:
    """The `error` that stopped the study is raised once the files are safe."""
    if checks := list(summary.conditions()):
        summary.verdict = judge(checks)
        view = replace(view, headline=_held_to(summary.verdict, view.headline))
    files = {
        folder.report: (page or partial(templates.render, "study.html"))(view, summary),
        folder.path / "report.md": markdown.render(view, summary).encode(),
        **{folder.path / name: content for name, content in more.items()},
    }
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        write_json(folder.summary, summary)
        for path, content in files.items():
            write_bytes(path, content)
    except OSError as failure:
        raise error or InfermeterError(f"Cannot write the results in {folder.path}: {reason(failure)}.") from None
    if error:
        raise InfermeterError(f"{error}\nWhat was measured before that is in {folder.report}.")
    return StudyResult(folder, summary, view, stopped == "signal")


def _held_to(verdict: Verdict, headline: Headline) -> Headline:
    """Good news does not lead where the verdict is no pass, nor a mere doubt where it is a failure."""
    if verdict.result == "pass" or headline.tone in ("bad", TONES[verdict.result]):
        return headline
    why = next(check.description for check in verdict.checks if check.result == verdict.result)
    return Headline(verdict.result.upper(), TONES[verdict.result], f"{why}. {headline.sentence}")


def print_study(study: StudyResult[S]) -> None:
    terminal.print_view(study.view, study.summary, study.folder.report)
