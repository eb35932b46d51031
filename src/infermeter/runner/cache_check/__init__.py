"""Times some of a run's requests afresh, where neither a salt nor the server's counts can rule out its prefix cache.

A graded prompt or an agent's is sent as it is, so it may meet what an earlier run left. After the load, a few are
sent with a mark where their new text begins, and once more. That gives their waits when new, and when cached.
"""

import statistics
from collections.abc import Callable

from infermeter.load.tally import Tally
from infermeter.load.worker import Allowance
from infermeter.model.cache_check import CacheCheck, is_sooner
from infermeter.model.manifest import Manifest
from infermeter.runner.cache_check import earlier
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
) -> list[CacheCheck]:
    """It is traffic that nobody asked for, so it takes a reason: the speed is judged, or it looks too good."""
    spec, data = ready.spec, ready.data
    is_exact = data.pass_of and not data.info.kept_fresh_by and spec.vary_starts is not False
    is_judged = ranked or spec.slo.written()
    if not is_exact or tally.counts_cache_hits or not tally.waits or (data.info.prescribed and not ranked):
        return []
    wait_s, noted_s = statistics.fmean(each.wait_s for each in tally.waits), list(earlier.noted(manifest))
    earlier.note(manifest, max([wait_s, *noted_s]))
    if manifest.outcome.stopped != "finished":
        return []
    before_s = [*noted_s, *earlier.beside(folder, manifest)]
    is_quicker = is_sooner(wait_s, max(before_s, default=0))
    if not (is_judged or is_quicker):
        return []
    from infermeter.runner.cache_check import controls, prompts

    checks: list[CacheCheck] = []
    for chosen in prompts.choose(ready, tally.waits):
        if not checks:
            say("Timing a few prompts afresh, to see whether the server had them in its cache")
        checks.append(check := CacheCheck())
        controls.time(ready, chosen, check, budget, interrupted)
        # The waits of a burst grow with its size, so they say little beside another run's.
        in_burst = any(control.picked and control.shows_a_cache for control in check.controls)
        check.follows_earlier = is_quicker or bool(before_s and in_burst)
        if check.stopped or check.found_hits:
            break
    if checks and all(check.clears_the_run for check in checks):
        earlier.note(manifest, wait_s)  # The server really is this quick now.
    return checks
