"""A leaderboard sets each system beside every other. What follows from one side alone is worked out only once."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def memoized(function: F) -> F:
    """As `functools.cache`, but results are kept on the first argument, which must never change, and end with it."""

    @functools.wraps(function)
    def from_owner(owner: object, *others: object) -> Any:
        results, key = vars(owner).setdefault("_kept", {}), (function, others)
        try:
            return results[key]
        except KeyError:
            return results.setdefault(key, function(owner, *others))

    return cast(F, from_owner)
