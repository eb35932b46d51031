"""Where the results go."""

from dataclasses import dataclass

from infermeter.spec import values
from infermeter.spec.option import Options, Role, option


@dataclass(frozen=True, init=False, repr=False, eq=False)
class OutputOptions(Options):
    out: str | None = option(
        values.text,
        "DIR",
        "A new or empty folder for the run. Default: one under runs/.",
        aliases=("result_dir", "artifact_dir"),
        roles=[Role.INCIDENTAL],
    )
