"""`infermeter compare`."""

from typing import TYPE_CHECKING, Any

import click

from infermeter.cli import common, decision, study
from infermeter.errors import InfermeterError
from infermeter.spec import Role, Spec, flag, values, with_role

if TYPE_CHECKING:
    from infermeter.decisions.compare.gate import RegressionLimits

_EXAMPLES = """\b
Examples:
  infermeter compare --url localhost:8000 --url localhost:8001 --concurrency 8 --duration 20s
  infermeter compare runs/before runs/after
  infermeter compare main=runs/main-1,runs/main-2 branch='runs/branch-*' --fail-on-regression 5% --out comparison
  infermeter compare runs/before runs/after --gate 'success_rate:2%,ttft_ms.p90:10%'

Exit status: 0 done; 1 the gate failed or is unproven; 2 could not run; 130 interrupted.
"""
_OF_A_SIDE = with_role(Role.SIDE)
_HELPS = {
    "url": "Give it twice to run two servers in turns. --serve, --engine, --model, --api, --api-key, --extra-body, "
    "--reasoning-effort, --price, --name and --gpus may also be given once for each side.",
    "out": "Where the JSON, the Markdown, the page and junit.xml go. Default: a new folder under runs/.",
}


def _threshold(written: str) -> float:
    from infermeter.decisions.compare import gate

    return gate.threshold(written)


_STUDY_FLAGS: list[click.Parameter] = [
    study.option(
        "--fail-on-regression threshold", _threshold, "SHARE",
        "Exit with 1 if a figure of B is worse than A's by more than this, as in 5%.",
    ),
    study.option("--gate", str, "FIGURE:SHARE", "The same for chosen figures, each with its own share.", multiple=True),
    click.Option(["--strict"], is_flag=True, help="Also exit with 1 until such a regression is ruled out."),
    study.option("--rounds", values.whole(1, 999), "N", "Make this many runs a side. Default: until it is settled."),
    study.option("--max-time", values.seconds, "TIME", "Begin no round that would end after this. Default: 30m."),
]  # fmt: skip


def _flags() -> list[click.Parameter]:
    flags = study.with_run_flags(_STUDY_FLAGS, _HELPS, ("slo", "min_score", "reference"))
    for param in flags:
        param.multiple = param.multiple or param.name in _OF_A_SIDE
    return flags


@click.command("compare", cls=common.GroupedCommand, params=_flags(), epilog=_EXAMPLES)
@click.argument("sides", metavar="A B | [SPEC.yaml] --url A --url B", nargs=-1)
@common.json_flag
@common.quiet_flag
def command(
    sides: tuple[str, ...],
    threshold: float | None,
    gate: tuple[str, ...],
    strict: bool,
    rounds: int | None,
    max_time: float | None,
    out: str | None,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> int:
    """Say whether B is better or worse than A.

    It compares speed, quality, energy and cost. Given two servers and the options of `infermeter run`, it runs them
    in turns until that is settled. Given two runs, imports or results of `infermeter capacity`, it compares those.
    A side may be a folder of repeated runs, a pattern or a list with commas, and NAME= before it names it.
    """
    from infermeter.decisions.compare import alternating, comparison, imported, view
    from infermeter.studies import output

    limits, given = _gate(threshold, gate, strict), common.given(flags)
    if len(sides) == 2:
        if unused := common.given(given | {"rounds": rounds, "max_time": max_time}):
            raise InfermeterError(f"{flag(next(iter(unused)))} is for making runs, but A and B are stored ones.")
        folder = output.claim(out, "compare")
        of_folders = imported.compare if any(map(imported.is_import, sides)) else comparison.of_folders
        done = view.publish(of_folders(sides[0], sides[1], limits), folder)
    else:
        specs = _specs(sides, given)
        folder = output.new_folder(out or specs[0].out, "compare")
        done = alternating.alternate(specs, folder, limits, rounds=rounds, most_s=max_time, quiet=quiet)
    return decision.show(done, as_json)


def _gate(threshold: float | None, written: tuple[str, ...], strict: bool) -> "RegressionLimits":
    from infermeter.decisions.compare import gate

    try:
        limits = gate.RegressionLimits(threshold, gate.parse(written), strict)
    except ValueError as error:
        raise InfermeterError(f"--gate {error}") from None
    if (strict or written) and not limits:
        raise InfermeterError("The gate needs a threshold: --fail-on-regression 5%, or --gate 'success_rate:2%'.")
    return limits


def _specs(files: tuple[str, ...], given: dict[str, object]) -> list[Spec]:
    from infermeter.spec.sources import build_spec

    each = {name: written for name in _OF_A_SIDE if isinstance(written := given.pop(name, None), tuple)}
    if len(files) > 1 or max(map(len, each.values()), default=0) != 2:
        raise InfermeterError("Name two runs, as in: compare runs/before runs/after. Or give --url or --serve twice.")
    if len(each.get("model", ())) == 2:  # Rows that name their own would make the two sides the same.
        given.setdefault("row_models", False)
    specs = [
        build_spec(next(iter(files), None), given | {name: values_given[end] for name, values_given in each.items()})
        for end in (0, -1)
    ]
    if any(len(spec.url) > 1 for spec in specs):
        raise InfermeterError("Each side is one server. Give --url twice, without commas.")
    if specs[0].slo or specs[0].min_score:
        raise InfermeterError("compare judges B against A, so leave out --slo and --min-score. See --gate.")
    return specs
