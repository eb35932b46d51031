"""`infermeter meter`."""

import contextlib
import json
import re
import threading
from pathlib import Path

import click

from infermeter.cli import common
from infermeter.cli.help import Subcommands
from infermeter.errors import InfermeterError
from infermeter.spec import meter_kinds, meters, values
from infermeter.spec.meters import MeterSource

_meter_flag = click.option(
    "--meter", multiple=True, metavar="SOURCE",
    help="A meter, as for infermeter run. May be repeated. Default: those of this host.",
)  # fmt: skip
_EXAMPLES = """\b
Examples:
  infermeter meter list
  infermeter run --url localhost:8000 --meter nvml
"""
_LIST_EXAMPLES = """\b
Examples:
  infermeter meter list
  infermeter meter list --meter prometheus:http://gpu-host:9400/metrics
"""
_SERVE_EXAMPLES = """\b
Examples:
  infermeter meter serve --meter nvml --host 0.0.0.0
"""
_ATTACH_EXAMPLES = """\b
Examples:
  infermeter meter attach runs/before wall.csv
  infermeter meter attach runs/before spl.txt --timezone UTC --shift -1.5s
"""


@click.group("meter", cls=Subcommands, epilog=_EXAMPLES)
def command() -> None:
    """List, serve or attach energy meters."""


def _sources(written: tuple[str, ...]) -> list[MeterSource]:
    try:
        sources = meters.parse_meters(written)
    except ValueError as error:
        raise InfermeterError(f"--meter {error}") from None
    if unreadable := [source.kind for source in sources if source.kind in ("estimate", "none", "auto")]:
        raise InfermeterError(f"--meter {unreadable[0]} names no sensor, so only a run can take it.")
    return list(sources)


@command.command("list", epilog=_LIST_EXAMPLES)
@_meter_flag
@common.json_flag
def list_meters(meter: tuple[str, ...], as_json: bool) -> int:
    """Show which meters work, and why the others do not.

    With --meter, try those; the exit status is then 1 if one does not work.
    """
    from infermeter.energy.meters import listing, survey

    sources = _sources(meter) or [
        MeterSource(kind) for kind in (*meter_kinds.LOCAL_KINDS, *meter_kinds.installed_kinds())
    ]
    rows = [
        survey.ListedMeter.of(name, survey.attempt(source)) for name, source in meters.unique_names(sources).items()
    ]
    if as_json:
        common.print_json({"meters": rows})
    else:
        listing.print_meters(rows, with_advice=not meter)
    return common.GATE_NOT_MET if meter and not all(row.available for row in rows) else 0


@command.command("serve", epilog=_SERVE_EXAMPLES)
@_meter_flag
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen. Default: 127.0.0.1.")
@click.option("--port", type=values.port, default=9410, metavar="N", help="0 takes a free one. Default: 9410.")
@common.json_flag
def serve(meter: tuple[str, ...], host: str, port: int, as_json: bool) -> None:
    """Expose this host's meters to a client on another.

    There is no login: whoever can reach the port can read them.
    """
    from infermeter.energy.meters import service, survey
    from infermeter.servers import web

    if not host.strip():
        raise InfermeterError("--host is empty. To listen on every address, give 0.0.0.0.")
    if not (sources := meters.unique_names(_sources(meter) or survey.local_meters())):
        raise InfermeterError("This host has no meter that works; infermeter meter list shows why.")
    with service.metrics_page(sources) as page:
        routes = {("GET", path): lambda _: web.Response(page(), web.PROMETHEUS_TEXT) for path in ("/", "/metrics")}
        with web.serving(routes, port, host) as root, contextlib.suppress(KeyboardInterrupt):
            url = f"{root}metrics"
            click.echo(json.dumps({"url": url, "meters": list(sources)}) if as_json else url)
            url = re.sub(r"//(0\.0\.0\.0|\[::\]):", "//THIS_HOST:", url)
            click.echo(f"Serving {', '.join(sources)}; Ctrl-C stops it. Give a run: --meter prometheus:{url}", err=True)
            threading.Event().wait()


@command.command("attach", epilog=_ATTACH_EXAMPLES)
@click.argument("run")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--time-column", metavar="NAME", help="The CSV's column of times. Default: by its heading.")
@click.option("--column", metavar="NAME", help="The CSV's column of readings. Default: by its heading.")
@click.option(
    "--unit", type=click.Choice([*meter_kinds.POWER_UNITS, *meter_kinds.ENERGY_UNITS]),
    help="The unit of that column. Default: as the log states, else W.",
)  # fmt: skip
@click.option(
    "--energy", type=click.Choice(["counter", "interval"]),
    help="Whether a column of energy is a running count, or what was used since the row before. Default: as it shows.",
)  # fmt: skip
@click.option(
    "--timezone",
    metavar="ZONE",
    help="Of times with no offset: UTC, +02:00, Asia/Tokyo. Default: the log's or the run's.",
)
@click.option(
    "--shift", type=values.signed_seconds, default=0, metavar="TIME", help="Added to the log's times: -1.5s, 2h."
)
@click.option(
    "--boundary",
    type=click.Choice(list(meter_kinds.BOUNDARIES)),
    default="system",
    help="What the meter measured. Default: system.",
)
@click.option("--host", metavar="NAME", help="Which machine it measured, if the server had several.")
@common.json_flag
def attach_log(
    run: str, file: Path, timezone: str | None, shift: float, boundary: str, host: str | None, as_json: bool,
    **columns: str | None,
) -> None:  # fmt: skip
    """Add a wall meter's CSV file, or an MLPerf spl.txt, to a run."""
    from infermeter.energy.meters.attach import Attachment, attach, time_zone
    from infermeter.energy.meters.wall import WallLayout
    from infermeter.runner import results
    from infermeter.store.folder import RunFolder

    folder = RunFolder(run)
    results.ensure_results(folder)
    with folder.locked():
        manifest = folder.read_manifest()
        layout = WallLayout(time_zone(timezone or manifest.created[19:]), zone_is_given=bool(timezone), **columns)
        duration_s = folder.read_summary().duration_s or 0
        attach(folder, manifest, duration_s, Attachment(file, layout, shift, boundary, host))
        finished = results.write_results(folder, manifest)
    common.show_results(finished, as_json)
