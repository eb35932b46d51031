"""Times some of a run's requests afresh, where neither a salt nor the server's counts can rule out its prefix cache.

A graded prompt or an agent's is sent as it is, so it may meet what an earlier run left. After the load, a few are
sent with a mark where their new text begins, and once more. That gives their waits when new, and when cached.
"""

import contextlib
import statistics
from collections.abc import Callable

from infermeter.errors import InfermeterError
from infermeter.load.tally import Tally
from infermeter.load.worker import Allowance
from infermeter.model.cache_check import CacheCheck, is_sooner
from infermeter.model.manifest import Manifest
from infermeter.runner.preparation import Prepared
from infermeter.store.folder import RunFolder


def check(
    ready: Prepared,
    tally: Tally,
    folder: RunFolder,
    manifest: Manifest,
    *,
    ranked: bool,
    budget: Allowance | None,
    say: Callable[[str], None],
    interrupted: Callable[[], bool],
) -> CacheCheck | None:
    """It is traffic that nobody asked for, so it takes a reason: the speed is judged, or it looks too good."""
    spec, data = ready.spec, ready.data
    is_exact = data.pass_of and not data.info.kept_fresh_by and spec.vary_starts is not False
    if not is_exact or tally.counts_cache_hits or not tally.waits:
        return None
    beats_earlier = _beats_earlier(statistics.fmean(each.wait_s for each in tally.waits), folder, manifest)
    if not (ranked or spec.slo.written() or beats_earlier):
        return None
    from infermeter.runner.cache_check import controls, prompts

    if not (chosen := prompts.choose(ready, tally.waits)):
        return None
    say("Timing a few prompts afresh, to see whether the server had them in its cache")
    controls.time(ready, chosen, found := CacheCheck(beats_earlier=beats_earlier), budget, interrupted)
    return found


def _beats_earlier(wait_s: float, folder: RunFolder, manifest: Manifest) -> bool:
    """Whether it waited less than a run in a folder beside its own, which may have left its prompts in the cache."""
    for path in folder.path.parent.glob("*/manifest.json"):
        with contextlib.suppress(InfermeterError):
            if manifest.may_repeat((other := RunFolder(path.parent)).read_manifest()):
                if not other.summary.exists():  # It was killed, so its waits are unknown.
                    return True
                if (before := other.read_summary().waits_ms) and is_sooner(wait_s, before.mean / 1e3):
                    return True
    return False
