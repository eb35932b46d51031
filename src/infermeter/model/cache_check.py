"""What some of a run's requests showed of the server's prefix cache, when they were timed again after the load."""

import msgspec

# So many controls make a result.
ENOUGH = 3
_QUICKER, _LEAST_GAIN_S = 0.75, 0.008
# A hit is in this part of the way from the cached wait to the new one.
_NEAR_CACHED = 0.4
# A request that waited this many times as long in the run was held up by the load, which would hide a hit.
_CROWDED = 2


def is_sooner(wait_s: float, than_s: float) -> bool:
    return wait_s < min(_QUICKER * than_s, than_s - _LEAST_GAIN_S)


class Control(msgspec.Struct):
    """How long a request waited for output in the run, then with its new text marked, and with that mark again."""

    waited_s: float
    new_s: float
    again_s: float

    @property
    def shows_a_cache(self) -> bool:
        return is_sooner(self.again_s, self.new_s)

    @property
    def was_hit(self) -> bool:
        return self.shows_a_cache and self.waited_s < self.again_s + _NEAR_CACHED * (self.new_s - self.again_s)

    @property
    def was_no_hit(self) -> bool:
        return not self.shows_a_cache or (not self.was_hit and self.waited_s < _CROWDED * self.new_s)


class CacheCheck(msgspec.Struct, kw_only=True, omit_defaults=True):
    # Those with the most new text come first.
    controls: list[Control] = []
    # Whether the run was quicker than an earlier one that may have left its prompts on the server.
    beats_earlier: bool = False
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
        is_shown = sum(control.was_no_hit for control in self.controls) >= ENOUGH
        return is_shown and not (self.stopped or self.found_hits)
