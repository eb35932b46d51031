"""Times a run's first requests afresh, where neither a salt nor the server's counts can rule out its prefix cache.

A graded prompt or an agent's is sent as it is, so it may meet what an earlier run left. After the load, the first few
are asked with a new opening, and each once more. That gives the wait for such a prompt when new, and when cached.
"""

import contextlib
import itertools
import secrets
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol, runtime_checkable

import msgspec

from infermeter.analysis.findings.cache import is_sooner
from infermeter.errors import InfermeterError
from infermeter.load import local
from infermeter.load.round import Round
from infermeter.load.tally import Tally
from infermeter.load.worker import Allowance
from infermeter.model.episode import Request
from infermeter.model.manifest import ControlWaits, Manifest, StopReason
from infermeter.model.records import RequestRecord
from infermeter.runner.preparation import Prepared
from infermeter.store.folder import RunFolder
from infermeter.wire.endpoint import Endpoint
from infermeter.workloads import caching

_PROMPTS, _FEWEST_PROMPTS = 5, 3
# The least that every API takes, and the most that is asked for where a wait includes the whole reply.
_OUTPUT_TOKENS, _MOST_OUTPUT_TOKENS = 16, 256
_MOST_S = 60.0


@runtime_checkable
class _OfProgram(Protocol):
    """A run whose calls the user's program made."""

    def call_again(self, record: RequestRecord, mark: str, length: int) -> tuple[Request, Endpoint] | None: ...


def is_needed(ready: Prepared, tally: Tally, folder: RunFolder, manifest: Manifest, *, ranked: bool) -> bool:
    """It is traffic that nobody asked for, so it takes a reason: the speed is judged, or it looks too good."""
    spec, data = ready.spec, ready.data
    is_exact = data.pass_of and not data.info.kept_fresh_by and spec.vary_starts is not False
    if not is_exact or tally.counts_cache_hits or len(tally.early) < _FEWEST_PROMPTS:
        return False
    if ranked or spec.slo.written():
        return True
    wait_s = statistics.median(_wait_s(record) or 0 for record in _first(tally.early))
    return not data.info.prescribed and any(is_sooner(wait_s, before_s) for before_s in _waits_before(folder, manifest))


def _waits_before(folder: RunFolder, manifest: Manifest) -> Iterator[float]:
    """The long waits of the runs beside this one that may have left its prompts in the cache."""
    for path in folder.path.parent.glob("*/manifest.json"):
        with contextlib.suppress(InfermeterError):
            if manifest.may_repeat((other := RunFolder(path.parent)).read_manifest()):
                # One that was killed has no summary yet.
                waits = other.read_summary().waits_ms if other.summary.exists() else None
                yield waits.p90 / 1e3 if waits else _MOST_S


def control_waits(
    ready: Prepared, tally: Tally, budget: Allowance | None, interrupted: Callable[[], bool]
) -> list[ControlWaits]:
    """They have one opening and the run's order, so they share as much with each other as they did there."""
    deadline, waits = time.monotonic() + _MOST_S, []

    def watch() -> StopReason | None:
        return "signal" if interrupted() or time.monotonic() > deadline else None

    for record, request, endpoint in _afresh(ready, tally.early):
        if watch():
            break
        twice = Round([request, request])
        local.run_worker(twice.worker(endpoint, 1, ready.spec.timeout, budget=budget), watch)
        match list(map(_wait_s, twice.records)):
            case [float(new_s), float(again_s)]:
                waits.append(ControlWaits(record.sample, new_s, again_s, record.turn))
    return waits


def _afresh(ready: Prepared, early: list[RequestRecord]) -> list[tuple[RequestRecord, Request, Endpoint]]:
    data, mark = ready.data, secrets.token_hex(4)
    if isinstance(ready.graded, _OfProgram):
        calls = ((record, ready.graded.call_again(record, mark, _length(record))) for record in _first(early))
        return [(record, *call) for record, call in calls if call]
    episodes = 1 + max(record.episode for record in early)
    openings = {sample.position: sample.request for sample in itertools.islice(data.sent(episodes), episodes)}
    sent = {row.request_id: openings[row.sample] for row in early if not row.turn and row.sample in openings}
    sent |= data.later_requests
    chosen = _first([record for record in early if record.request_id in sent])
    requests = [msgspec.structs.replace(sent[record.request_id], max_tokens=_length(record)) for record in chosen]
    one_pass = replace(data, measured=Round(requests), pass_of=lambda _: 0)
    opened = caching.kept_fresh(one_pass, mark, by_salt=False, by_opening=True)
    endpoint = ready.servers[0].endpoint
    asked = [(record, opened.measured.sample(index).request, endpoint) for index, record in enumerate(chosen)]
    return asked if opened.info.kept_fresh_by else []


def _first(records: list[RequestRecord]) -> list[RequestRecord]:
    """An agent's later turns come before other episodes, since what its tools gave is most of what it sends."""
    chosen = sorted(records, key=lambda record: (record.episode, record.turn))[:_PROMPTS]
    return sorted(chosen, key=lambda record: record.sent_ns or 0)


def _length(record: RequestRecord) -> int:
    whole_reply = 0 if record.first_token_ns else record.output_tokens or 0
    return min(max(_OUTPUT_TOKENS, whole_reply), _MOST_OUTPUT_TOKENS)


def _wait_s(record: RequestRecord) -> float | None:
    first_ns = record.first_token_ns or record.ended_ns
    return (first_ns - record.sent_ns) / 1e9 if record.status == "ok" and first_ns and record.sent_ns else None
