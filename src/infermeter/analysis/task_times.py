"""How long each task took: a request, a conversation or an agent's episode, from due to its end."""

from typing import NamedTuple, Self

import numpy as np

from infermeter.analysis.columns import Columns, Floats, Mask, known
from infermeter.model.records import ANSWERED, REPLAYED


class TaskTimes(NamedTuple):
    """Each has a place for every request. A task stands on its last."""

    ms: Floats
    # Those that came to an end, and of those the ones that lack their answer.
    ended: Mask
    failed: Mask

    @classmethod
    def of(cls, columns: Columns, unanswered: Mask) -> Self:
        """An agent may get over a request that failed, or give one up, so its own ending counts."""
        order = np.lexsort((columns["turn"], columns["episode"]))
        starts = np.flatnonzero(np.diff(columns["episode"][order], prepend=-1))
        lasts = order[np.flatnonzero(np.diff(columns["episode"][order], append=-1))]
        times = cls(np.full(len(columns), np.nan), np.zeros(len(columns), bool), np.zeros(len(columns), bool))
        if not len(columns):
            return times
        began = np.minimum.reduceat((columns["due_ns"] - columns["before_ns"])[order], starts)
        says_how = columns.table["ending"].is_valid().to_numpy()[lasts]
        # Where no program goes on after it, an answer is there with its last token.
        ends = columns["ended_ns"] + columns["after_ns"]
        plain = lasts[~says_how & columns.ok[lasts] & ~np.isnan(columns["last_token_ns"][lasts])]
        ends[plain] = columns["last_token_ns"][plain]
        times.ms[lasts] = (np.maximum.reduceat(ends[order], starts) - began) / 1e6
        by_agent = says_how & ~columns.where("ending", REPLAYED)[lasts]
        any_cancelled, any_unanswered = (
            np.logical_or.reduceat(mask[order], starts) for mask in (columns.cancelled, unanswered)
        )
        times.ended[lasts] = by_agent | (~any_cancelled & (says_how | ~says_how.any()))
        times.failed[lasts] = np.where(by_agent, ~columns.where("ending", ANSWERED)[lasts], any_unanswered)
        return times

    @property
    def judged(self) -> Floats:
        """One that was cut off had taken at least that long, which says something only if few took longer."""
        early = ~self.ended & (self.ms <= known(self.ms[self.ended & ~self.failed]).max(initial=0))
        return np.where(np.isnan(self.ms), np.nan, np.where(self.failed, np.inf, np.where(early, np.nan, self.ms)))
