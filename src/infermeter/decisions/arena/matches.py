"""Pairs of replies that two systems gave to the same prompt."""

import contextlib
import hashlib
import itertools
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from infermeter import workloads
from infermeter.decisions import runs
from infermeter.decisions.runs import Measured
from infermeter.errors import InfermeterError
from infermeter.model.episode import Request
from infermeter.model.records import KEPT_OF_PROMPT
from infermeter.spec import Role, Spec, with_role
from infermeter.store import tables
from infermeter.tasks.grading.replies import without_reasoning
from infermeter.tasks.scores import read_questions
from infermeter.workloads import caching

_FIELDS = ("episode", "sample", "turn", "status", "prompt_start", "text")
_SHORTEST_NAME = 4
# Where a part of a word begins or ends, as in "OpenAlphaAI_2". There is none inside "alphabet".
_EDGE = r"(?:(?<![A-Za-z])|(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"


@dataclass(frozen=True)
class Match:
    sample: int
    prompt: str
    names: tuple[str, str]
    replies: tuple[str, str]
    # Stands for the prompt and the replies, whichever comes first. Stored votes have it.
    key: str

    def swapped(self) -> "Match":
        return Match(self.sample, self.prompt, self.names[::-1], self.replies[::-1], self.key)


def find_matches(measured: Sequence[Measured]) -> list[Match]:
    """In a random order, and with random sides."""
    names = runs.system_names(measured)
    if len(set(names)) < 2:
        raise InfermeterError("Voting needs runs of two systems or more. To tell them apart, name each: NAME=RUN.")
    # A model may say what it is called.
    words = {word for run in measured for word in _spellings(run.manifest.server.model) if len(word) >= _SHORTEST_NAME}
    own_names = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(words, key=len)[::-1])) or '$^'})(?!\w)", re.I)
    prompts: dict[tuple[int, str], str] = {}
    replies: dict[tuple[int, str], dict[str, str]] = defaultdict(dict)
    for run, name in zip(measured, names, strict=True):
        for sample, (prompt, reply) in _said(run).items():
            key = (sample, prompt[:KEPT_OF_PROMPT])
            prompts[key] = max(prompt, prompts.get(key, ""), key=len)
            replies[key].setdefault(name, reply if own_names.search(prompt) else own_names.sub("[model]", reply))
    matches, models = [], [run.manifest.server.model for run in measured]
    for (sample, start), by_model in replies.items():
        prompt = prompts[sample, start]
        shown = {name: masked(reply, prompt, models) for name, reply in by_model.items()}
        for a, b in itertools.combinations(by_model, 2):
            digest = hashlib.sha256(msgspec.json.encode([sample, start, sorted([(a, by_model[a]), (b, by_model[b])])]))
            matches.append(Match(sample, prompt, (a, b), (shown[a], shown[b]), digest.hexdigest()[:16]))
    if not matches:
        raise InfermeterError("No two of these systems answered the same prompt. Run them on the same --dataset.")
    random.shuffle(matches)
    return [match.swapped() if random.random() < 0.5 else match for match in matches]


def masked(reply: str, prompt: str, models: Sequence[str]) -> str:
    """Without the models' names, makers and families, also within a longer name, unless the prompt has them."""
    starts = {re.split(r"[^A-Za-z]", part)[0] for model in models for part in model.split("/")[-2:]}
    names = {name for model in models for name in _spellings(model)} | starts
    for name in sorted((name for name in names if len(name) >= _SHORTEST_NAME), key=lambda text: (-len(text), text)):
        spelt = "[-_ ]?".join(map(re.escape, re.split("[-_ ]", name)))
        word = rf"(?<![A-Za-z0-9])[A-Za-z0-9]*?{_EDGE}(?i:{spelt}){_EDGE}[A-Za-z0-9]*(?:[-_.]\d[A-Za-z0-9]*)*"
        if not re.search(word, prompt):
            reply = "[model]".join(re.sub(word, "[model]", part) for part in reply.split("[model]"))
    return reply


def _spellings(model: str) -> tuple[str, str]:
    return model, model.rpartition("/")[2]


def _said(run: Measured) -> dict[int, tuple[str, str]]:
    """Only first turns: a later one follows the system's own replies, so its prompt is not the same for all."""
    if run.manifest.workload.private:
        raise InfermeterError(f"The prompts of {run.folder.path} are private, so it has none to show.")
    rows = [row for batch in tables.read_batches(run.folder.requests, _FIELDS) for row in batch.to_pylist()]
    rows.sort(key=lambda row: row["episode"])
    rows = [row for row in rows if row["turn"] == 0 and row["status"] == "ok"]
    whole = {index: item.question for index, item in read_questions(run.folder).items()} or _from_the_data(run)
    return {
        row["sample"]: (whole.get(row["sample"]) or caching.OPENING.sub("", _marked_if_cut(row["prompt_start"])), reply)
        for row in reversed(rows)
        if (reply := without_reasoning(row["text"]).strip())
    }


def _marked_if_cut(start: str) -> str:
    return f"{start} [the run kept no more of this prompt]" if len(start) >= KEPT_OF_PROMPT else start


def _from_the_data(run: Measured) -> dict[int, str]:
    """A run keeps only the start of each prompt, so its data is read again if it is still there and unchanged."""
    stored = run.manifest.spec
    if stored.get("dataset") and not run.summary.quality:
        with contextlib.suppress(InfermeterError):
            spec = Spec.parse(
                {"url": "unused", **{name: stored.get(name) for name in (*with_role(Role.READING), "requests", "seed")}}
            )
            if (data := workloads.load(spec, 0, None)).info.sha256 == run.manifest.workload.sha256:
                samples = map(data.measured.sample, set(run.rows.episode.tolist()))
                return {sample.position: _text(sample.request) for sample in samples}
    return {}


def _text(request: Request) -> str:
    if isinstance(request.prompt, str):
        return request.prompt
    return "\n\n".join(str(message.get("content") or "") for message in request.prompt if isinstance(message, dict))
