"""Finishes an interrupted run, without repeating what it had finished."""

import contextlib
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from infermeter.analysis.columns import Columns, Mask, known
from infermeter.cost import shares
from infermeter.errors import InfermeterError
from infermeter.load import retries, schedule
from infermeter.load.phase import Phase
from infermeter.model.episode import Sample, Workload
from infermeter.model.manifest import Manifest, Outcome
from infermeter.model.records import REPLAYED
from infermeter.redaction import REDACTED
from infermeter.render.progress import Progress
from infermeter.runner import results
from infermeter.runner.preparation import Prepared, prepare
from infermeter.runner.stretch import Stretch
from infermeter.runner.worker_pool import WorkerPool
from infermeter.spec import Spec, flag
from infermeter.spec.groups.energy import EnergyOptions
from infermeter.spec.options import canonical, without_secrets
from infermeter.store import tables
from infermeter.store.folder import RunFolder
from infermeter.workloads.conversation import Turn

_FIELDS = (
    "request_id", "episode", "turn", "attempt", "stretch", "status", "error", "http_status", "due_ns", "sent_ns",
    "last_token_ns", "ended_ns", "ending",
)  # fmt: skip
# The first stretch alone is metered, and the prices stand in the manifest. A folder opens no port.
_NOT_NEEDED = (*EnergyOptions.table(), "out", "prometheus")


def resume(folder: RunFolder, given: Mapping[str, Any], progress: Progress) -> results.Results:
    """`given` has the options that the folder cannot hold, such as keys, or that may have moved."""
    given = canonical(given)
    _spec_of(folder.read_manifest(), given)
    results.ensure_results(folder)  # Which may show that our default temperature was refused.
    with folder.locked(), contextlib.ExitStack() as stack:
        manifest = folder.read_manifest()
        spec = _spec_of(manifest, given)
        ready = prepare(spec, spec.salt or 0, progress, stack, resuming=manifest)
        _check_unchanged(manifest, ready)
        done = Columns(tables.read_table(folder.requests, _FIELDS))
        ends = ready.with_tools.last_requests(folder) if ready.with_tools else None
        left = _unfinished(done, manifest, ready.data.measured, ends)
        if spec.hidden and not ready.with_tools:
            from infermeter.tasks.secrecy import check_rule, lost_episodes

            check_rule(folder, spec)
            left = sorted({*left, *lost_episodes(folder)})
        stretch = stack.enter_context(Stretch(ready, folder, manifest, progress))
        if not left:
            progress.say("Nothing is left to send.")
            manifest.outcome.stopped = "finished"
            return stretch.conclude()

        number = manifest.outcome.stretches
        kept = ~np.isin(done["episode"], left)
        start_ns = int(known(done["ended_ns"][kept]).max(initial=0))
        planned = schedule.plan_rest(spec, spec.seed, left, ready.most_connections, ready.data.due_ns)
        phases = [*ready.warmup(number), Phase(planned, ready.data.measured, False, left, number, start_ns)]
        billed = shares.budget_used(folder, manifest)
        budget = ready.budget(manifest.tariff, phases, progress.say, billed)
        pool = stack.enter_context(WorkerPool(ready, phases, manifest.run_id, budget))

        progress.say(f"Resuming: {len(left):,} of {spec.requests:,} are left.")
        manifest.outcome = Outcome(stopped="killed", stretches=number + 1, budget_used_usd=billed if budget else None)
        manifest.workload.kept_fresh_by = ready.data.info.kept_fresh_by
        storable = spec.stored() | dict(ready.data.resolved)
        manifest.spec |= {name: value for name, value in storable.items() if name in given and name != "serve"}
        with folder.writing():
            tables.reopen(folder, left)
            folder.write_manifest(manifest)
        return stretch.run(pool, None)


def _spec_of(manifest: Manifest, given: dict[str, object]) -> Spec:
    stored = manifest.spec
    if manifest.workload.prescribed:
        raise InfermeterError("By its benchmark's rules, this run is valid only in one piece. Run it again.")
    if (
        manifest.outcome.stopped == "enough"
        or manifest.workload.probe
        or manifest.workload.about.spread_from is not None
    ):
        raise InfermeterError("This run is part of a study. Repeat the study's command to go on.")
    if manifest.workload.driven_by == "harness":
        raise InfermeterError("Only the recorded program knows what it had left to do. Record it again.")
    if stored.get("stages"):
        raise InfermeterError("Each of --stages meets what those before it left in the server. Run them again.")
    command = manifest.server.command
    has_server = stored.get("url") or stored.get("engine") or command
    if stored.get("duration") or not stored.get("requests") or not has_server:
        raise InfermeterError("Only a run of a set number of requests can be resumed, not one ended by --duration.")
    if stored.get("template") == REDACTED and "template" not in given:
        raise InfermeterError("Give --template again: that of a hidden test is never stored.")
    if command and not given.keys() & {"serve", "url"}:
        raise InfermeterError(
            "A stored command is never run. Give --url, or give the run's own again if you trust it: "
            f"--serve {shlex.quote(command)}"
        )
    spec = Spec.parse({name: value for name, value in stored.items() if name not in _NOT_NEEDED} | given)
    if command and spec.serve and str(spec.serve) != command:
        raise InfermeterError(f"--serve may differ from the run's only in its secrets: {command}")
    shown = without_secrets(stored)
    for name in ("extra_body", "header"):
        if name in given and spec.stored()[name] != shown.get(name) and (name in stored or name == "extra_body"):
            raise InfermeterError(f"{flag(name)} may differ from the run's only in its secrets: {shown.get(name)}")
    if "template" in given and stored.get("template") not in (REDACTED, spec.stored()["template"]):
        raise InfermeterError("--template differs from the run's, so the prompts would too. Start a new run.")
    return spec


def _check_unchanged(manifest: Manifest, ready: Prepared) -> None:
    before, now = manifest.workload, ready.data.info
    if before.sha256 != now.sha256 and re.fullmatch(r"generated|seed -?\d+", before.about.source or ""):
        raise InfermeterError(
            f"This release makes other tasks from the seed than the one that began the run ({before.description}). "
            "Start a new run."
        )
    if before.sha256 != now.sha256:
        raise InfermeterError(f"The data has changed since the run began ({before.description}). Start a new run.")
    if len({(info.exact_lengths, info.about.questions_sha256) for info in (before, now)}) > 1:
        raise InfermeterError("With this --template or --tokenizer, the prompts would differ from the run's.")
    servers = manifest.servers
    if len(ready.servers) != len(servers):
        raise InfermeterError(f"The run had {len(servers)} of --url, so give as many.")
    for was, server_info in zip(servers, (server.info for server in ready.servers), strict=True):
        if was.kind != server_info.kind:
            kinds = [server.kind or "a server that is not recognised" for server in (was, server_info)]
            raise InfermeterError(
                f"The run was made on {kinds[0]}, but {server_info.url} is {kinds[1]}. Start a new run."
            )


def _unfinished(done: Columns, manifest: Manifest, workload: Workload, ends: set[str] | None) -> list[int]:
    """`ends` has the last requests of an agent's episodes. One that its own time limit cancelled is a result too."""
    unsettled = _of_an_outage(done) | _awaiting_retry(done, manifest)
    if manifest.workload.kind == "replay":
        finished = set(done["episode"][done.where("ending", REPLAYED)].tolist())
        finished -= set(done["episode"][done.cancelled | unsettled].tolist())
    elif ends is not None:
        is_end = np.array([name in ends for name in done.table["request_id"].to_pylist()], bool)
        finished = set(done["episode"][is_end & ~unsettled & ~np.isnan(done["ended_ns"])].tolist())
    else:
        order = np.argsort(done["turn"])
        last = dict(zip(done["episode"][order].astype(int).tolist(), order.tolist(), strict=True))
        finished = {
            episode
            for episode, row in last.items()
            if done.hung_up[row]
            or _is_last_turn(workload.sample(episode), int(done["turn"][row]), failed=bool(done.failed[row]))
        } - set(done["episode"][done.cut_off | unsettled].tolist())
    return sorted(set(range(Spec.of(manifest).requests or 0)) - finished)


def _is_last_turn(sample: Sample, turn: int, *, failed: bool) -> bool:
    """With a recorded reply to go on from, a conversation outlives a failure."""
    later: Sequence[Turn] = (sample.script or ())[turn:]
    return not later or (failed and not later[0].reply)


def _of_an_outage(done: Columns) -> Mask:
    """A failure is a result, and stands, unless nothing succeeded after it: then it was the end of the run.

    But a timeout ends late by its nature. It shows an outage only if a request made after the last success failed.
    """
    last_ok_ns = done.of_ok("ended_ns").max(initial=-1)
    final: Mask = done.failed & (done["ended_ns"] >= last_ok_ns)
    made_since = final & (np.fmax(done["due_ns"], done["sent_ns"]) >= last_ok_ns)
    return final if made_since.any() else final & ~done.where("error", "timeout")


def _awaiting_retry(done: Columns, manifest: Manifest) -> Mask:
    """The failures that had attempts left when the run was stopped."""
    outcome = manifest.outcome
    waiting: Mask = done.failed & np.isnan(done["last_token_ns"]) & (done["stretch"] == outcome.stretches - 1)
    waiting &= (done["attempt"] < Spec.of(manifest).retries) & (outcome.stopped != "finished")
    rows = done.table.filter(waiting).to_pylist()
    waiting[waiting] = [retries.is_transient(row["http_status"], row["error"]) for row in rows]
    return waiting
