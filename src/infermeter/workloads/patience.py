"""Chooses the users who hang up."""

import random
from dataclasses import replace

import msgspec

from infermeter.model.episode import Sample, Workload
from infermeter.spec.shapes import HangUps
from infermeter.workloads.base import Workloads
from infermeter.workloads.order import GOLDEN


def limited(data: Workloads, hang_ups: HangUps, seed: int) -> Workloads:
    return replace(data, measured=_Impatient(data.measured, hang_ups, seed))


class _Impatient:
    """Any stretch of the run has the share, and the choice keeps step with no cycle of rows or servers."""

    def __init__(self, inner: Workload, hang_ups: HangUps, seed: int) -> None:
        self.episode, self._inner, self._hang_ups = inner.episode, inner, hang_ups
        self._offset = random.Random(f"{seed} patience").random()

    def sample(self, index: int) -> Sample:
        sample, share, patience = self._inner.sample(index), self._hang_ups.share, self._hang_ups.patience
        if (drawn := (self._offset + index * GOLDEN) % 1) >= share:
            return sample
        seconds = patience.low_s + drawn / share * (patience.high_s - patience.low_s)
        return msgspec.structs.replace(sample, patience_ns=round(seconds * 1e9))
