"""What an MLPerf run was asked to be. It is kept in the manifest, so that the run can be judged again."""

from typing import Self

import msgspec

from infermeter.errors import InfermeterError
from infermeter.mlperf import benchmarks
from infermeter.mlperf.rules import Benchmark
from infermeter.mlperf.server_rules import ServerFacts, SpeculationFacts
from infermeter.model.manifest import Manifest
from infermeter.model.summary.mlperf import RateSearch, RunKind

KIND = "mlperf"


class Setup(RunKind, kw_only=True):
    sources: list[str]
    # Where LiveCodeBench's tests are.
    tests: list[str]
    samples: int
    # Of how many in the data, if --subset or --quick left some out.
    subset_of: int | None = None
    # Queries a second: Server's target, or what Offline and SingleStream expected.
    rate: float
    shown: ServerFacts
    declared: SpeculationFacts
    # Why the result cannot be compared with official ones, as far as was known before the run.
    departures: list[str]
    # How the capacity search ended, if there was one.
    search: RateSearch | None = None
    command: str = ""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        if manifest.workload.kind != KIND:
            raise InfermeterError("That run was not made by infermeter mlperf run.")
        try:
            return msgspec.convert(manifest.workload.details, cls)
        except msgspec.ValidationError as error:
            raise InfermeterError(f"The run's manifest is damaged: {error}.") from None

    @property
    def rules(self) -> Benchmark:
        return benchmarks.find(self.benchmark, self.round)
