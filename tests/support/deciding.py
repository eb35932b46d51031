"""Run folders with chosen figures, written without a server, and commands run in this process."""

import json
import zlib
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
from click.testing import CliRunner

from infermeter.analysis.columns import with_derived
from infermeter.cli import commands
from infermeter.model.finding import Doubt, Finding
from infermeter.model.manifest import Manifest, Outcome, ServerInfo, WorkloadInfo
from infermeter.model.prices import Rates, Tariff
from infermeter.model.summary.spending import Energy
from infermeter.runner import results
from infermeter.store import tables
from infermeter.store.folder import RunFolder, write_json
from infermeter.tasks.scores import Grading, Score, write_scores
from infermeter.telemetry.system import describe_system
from support.records import failed, record

HOSTILE = "</script></pre><img src=x onerror=\"document.title='run'\">{{7*7}} | [x](http://a.b) @team"


def command(*args):
    """The result has `exit_code` and `stdout`. An `InfermeterError` is raised as it is."""
    result = CliRunner().invoke(commands, list(map(str, args)), standalone_mode=False, catch_exceptions=False)
    result.exit_code = result.return_value
    return result


def decided(*args):
    result = command(*args, "--json")
    return json.loads(result.stdout) | {"exit": result.exit_code}


def stored_run(
    name, *, model=None, ms=100.0, right=None, samples=range(100), task="quiz", hourly=None, per_million=None,
    watts=None, boundary="system", failing=(), stopped="finished", reply=None, listed=None, **spec,
):  # fmt: skip
    """One request at a time. `right` says of each sample whether it passed, and makes the run a graded one.

    `reply` gives fields of each sample's record.
    """
    random, now, records = np.random.default_rng(zlib.crc32(str(name).encode())), 0.0, []
    for episode, sample in enumerate(samples):
        took = ms * random.lognormal(0, 0.05)
        own = record(episode, due=now, ttft=took * 0.6, gaps=(took * 0.1,) * 4, finish_reason="stop")
        own.due_ns *= not spec.get("offline")
        own = msgspec.structs.replace(own, **reply(sample)) if reply else own
        records.append(failed(episode, due=now, error="http_429", http_status=429) if sample in failing else own)
        records[-1].sample, now = sample, now + took
    workload = WorkloadInfo(kind="generated", description="generated text")
    if right:
        details = {"task": "custom", "source": f"{task}.jsonl", "questions": len(set(samples)), "available": 1000}
        details["questions_sha256"] = f"{zlib.crc32(f'{task}{sorted(set(samples))}'.encode()):x}"
        workload = WorkloadInfo(kind="task", description=f"questions from {task}", sha256=task, details=details)
    manifest = Manifest(
        infermeter_version="0", run_id=str(name), created="2025-01-02T03:04:05+00:00",
        system=describe_system(), workload=workload,
        spec={"seed": 0, "salt": 0, **spec} | ({"price": f"hourly={hourly}"} if hourly else {}),
        server=ServerInfo(url="http://server/v1", model=model or Path(name).name, api="chat", listed=listed or {}),
        tariff=per_million and Tariff((Rates(per_million, per_million),)), outcome=Outcome(stopped=stopped),
    )  # fmt: skip
    folder = RunFolder(name)
    folder.create(manifest)
    table = with_derived(tables.from_records(records))
    tables.write_tables(folder, [table], table.schema)
    if right:
        write_scores(folder, Grading(format_version=1, task="custom", rule="exact-1"), _scores(records, right))
    with patch("infermeter.render.page.render", return_value=b""):
        summary = results.rebuild(folder).summary
    if watts:
        summary.energy = Energy(
            joules=watts * summary.duration_s, boundary=boundary, estimated=False, mean_watts=watts, meters=[]
        )
        write_json(folder.summary, summary)
    return str(name)


def _scores(records, right):
    for own in records:
        passed = own.status == "ok" and bool(right(own.sample))
        if own.status == "cancelled":
            yield Score(request_id=own.request_id, sample=own.sample, outcome="cancelled")
            continue
        outcome = "passed" if passed else "wrong"
        yield Score(request_id=own.request_id, sample=own.sample, outcome=outcome, score=float(passed), passed=passed)


def card(text, *runs):
    Path("card.yaml").write_text(text)
    return decided("scorecard", "card.yaml", *runs, "--out", "card")


def with_doubt(name, kind="cache_hits", metric="speed"):
    summary = RunFolder(name).read_summary()
    summary.findings.append(Finding(kind, "warning", "", "", doubt=Doubt([metric], "of a cache")))
    write_json(RunFolder(name).summary, summary)
    return name


def below(count):
    return lambda sample: sample < count


def stays_text(page):
    return HOSTILE in page.inner_text("main") and not page.locator("main img").count() and page.title() != "run"
