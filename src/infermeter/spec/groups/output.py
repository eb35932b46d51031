"""Where the results go."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from infermeter.spec import values
from infermeter.spec.option import Role, option

if TYPE_CHECKING:
    from infermeter.spec.options import Spec


@dataclass(frozen=True, init=False, repr=False, eq=False)
class OutputOptions:
    out: str | None = option(
        values.text,
        "DIR",
        "A new or empty folder for the run. Default: one under runs/.",
        aliases=("result_dir", "artifact_dir"),
        roles=[Role.INCIDENTAL],
    )


def conflicts(spec: "Spec") -> dict[str, object]:
    return {}
