"""Several workloads in one run, each with its share of the episodes."""

import hashlib
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import msgspec
from msgspec.structs import asdict

from infermeter.errors import InfermeterError
from infermeter.model.episode import Sample, Workload
from infermeter.model.manifest import Details, PartInfo, WorkloadInfo
from infermeter.spec.groups.workload import spec_of
from infermeter.spec.parts import TrafficOptions
from infermeter.workloads.base import Workloads
from infermeter.workloads.conversation import converse
from infermeter.workloads.dataset import episodes_needed

_PERIOD = 12_000


class PartOrder:
    """Which part each episode belongs to.

    A part's nth episode falls at a random point of its nth interval. So any stretch of a run has the shares
    asked for, and no part keeps step with anything else, such as the servers that take turns.
    """

    def __init__(self, shares: Mapping[str, float], seed: int) -> None:
        generator = random.Random(seed)
        self._counts = {name: max(1, round(shares[name] * _PERIOD)) for name in sorted(shares)}
        points = [((n + generator.random()) / c, name, n) for name, c in self._counts.items() for n in range(c)]
        self._period = [(name, n) for _, name, n in sorted(points)]

    def at(self, index: int) -> tuple[str, int]:
        """The part, and the episode's index within it."""
        periods, position = divmod(index, len(self._period))
        name, n = self._period[position]
        return name, periods * self._counts[name] + n

    def count(self, name: str, episodes: int) -> int:
        """How many of the first episodes belong to a part."""
        periods, rest = divmod(episodes, len(self._period))
        return periods * self._counts[name] + sum(part == name for part, _ in self._period[:rest])


class Mix:
    episode = staticmethod(converse)

    def __init__(self, parts: Mapping[str, Workload], order: PartOrder) -> None:
        self._parts, self._order = parts, order

    def sample(self, index: int) -> Sample:
        name, own_index = self._order.at(index)
        return msgspec.structs.replace(self._parts[name].sample(own_index), group=name)


def load(
    spec: TrafficOptions, salt: int, load_part: Callable[[TrafficOptions, int, int | None], Workloads]
) -> Workloads:
    """`load_part` takes a part's spec, its salt and the episodes that it needs."""
    total = sum(part.weight for part in spec.mix or ())
    shares = {part.name: part.weight / total for part in spec.mix or ()}
    order, episodes = PartOrder(shares, spec.seed), episodes_needed(spec)
    parts: dict[str, Workloads] = {}
    for part in spec.mix or ():
        part_spec = replace(spec_of(part, spec), seed=_derived(spec.seed, part.name))
        needed = episodes and max(1, order.count(part.name, episodes))
        try:
            parts[part.name] = load_part(part_spec, _derived(salt, part.name), needed)
        except InfermeterError as error:
            raise InfermeterError(f"In the mix's part '{part.name}': {error}") from None
    infos = {name: part.info for name, part in parts.items()}
    info = WorkloadInfo(
        kind="mix",
        description="a mix of " + ", ".join(f"{share * 100:.3g}% {name}" for name, share in shares.items()),
        sha256=_combined([infos[name].sha256 for name in sorted(infos)]),
        fixed_output=all(info.fixed_output for info in infos.values()),
        expects_cache=any(info.expects_cache for info in infos.values()),
    ).note(Details(parts={name: PartInfo(share=shares[name], **asdict(infos[name])) for name in parts}))
    warmups = {name: part.warmup for name, part in parts.items() if part.warmup}
    measured = Mix({name: part.measured for name, part in parts.items()}, order)
    forms = {form for part in parts.values() for form in part.forms}
    exact = {name for name, info in infos.items() if info.about.exact_text}

    def pass_of(index: int) -> int | None:
        name, own_index = order.at(index)
        return of_part(own_index) if (of_part := parts[name].pass_of) and name not in exact else None

    models = list(dict.fromkeys(model for part in parts.values() for model in part.models))
    return Workloads(measured, Mix(warmups, order) if warmups else None, info, forms, pass_of=pass_of, models=models)


def _derived(number: int, name: str) -> int:
    return random.Random(f"{number} {name}").getrandbits(32)


def _combined(hashes: Sequence[str | None]) -> str | None:
    joined = "".join(filter(None, hashes))
    return hashlib.sha256(joined.encode()).hexdigest() if joined else None
