"""What some of a run's requests showed of the server's prefix cache, when they were timed again after the load."""

import msgspec

# So many controls make a result.
ENOUGH = 3
_QUICKER, _LEAST_GAIN_S = 0.75, 0.008
# A hit is in this part of the way from the cached wait to the new one. The quickest of many may be so by chance.
_NEAR, _NEAR_IF_PICKED = 0.4, 0.2
# A request that waited this many times as long in the run was held up by the load, which would hide a hit.
_CROWDED = 1.5
# One wait that is near the cached one is taken for chance beside so many that are like the new one.
_AS_NEW_FOR_A_STRAY = 4


def is_sooner(wait_s: float, than_s: float, least_gain_s: float = _LEAST_GAIN_S) -> bool:
    return wait_s < min(_QUICKER * than_s, than_s - least_gain_s)


class Control(msgspec.Struct, omit_defaults=True):
    """How long a request waited for output in the run, then with its new text marked, and with that mark again."""

    waited_s: float
    new_s: float
    again_s: float
    # Whether it was chosen as one of the quickest of a burst, which met the shortest queue.
    picked: bool = False
    # The longest of its new waits over `new_s`, which is the shortest.
    spread: float = 1.0

    @property
    def shows_a_cache(self) -> bool:
        return is_sooner(self.again_s, self.new_s)

    @property
    def was_hit(self) -> bool:
        return self._is_within(_NEAR_IF_PICKED if self.picked else _NEAR)

    @property
    def may_be_hit(self) -> bool:
        return self._is_within(_NEAR)

    def _is_within(self, share: float) -> bool:
        if self.picked and self.waited_s * self.spread >= self.new_s:
            return False  # The server's own noise explains it.
        return self.shows_a_cache and self.waited_s < self.again_s + share * (self.new_s - self.again_s)


class CacheCheck(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Of one server."""

    # Those with the most new text come first.
    controls: list[Control] = []
    # Whether an earlier run may have left the prompts there, and this one was quicker or came as a burst.
    follows_earlier: bool = False
    # Why it was cut short, if it was, as for a run.
    stopped: str | None = None

    @property
    def found_hits(self) -> bool:
        return sum(control.was_hit for control in self.controls) >= ENOUGH

    @property
    def found_no_cache(self) -> bool:
        return len(self.controls) >= ENOUGH and not any(control.shows_a_cache for control in self.controls)

    @property
    def clears_the_run(self) -> bool:
        near = sum(control.may_be_hit for control in self.controls)
        as_new = sum(not each.may_be_hit and each.waited_s < _CROWDED * each.new_s for each in self.controls)
        is_shown = self.found_no_cache or as_new >= max(1, _AS_NEW_FOR_A_STRAY * near)
        return is_shown and len(self.controls) >= ENOUGH and not self.stopped
