"""What `infermeter meter list` prints."""

from infermeter.energy.meters.survey import ListedChannel, ListedMeter
from infermeter.render.console import Console
from infermeter.render.text import number
from infermeter.spec import meters


def print_meters(rows: list[ListedMeter], *, with_advice: bool) -> None:
    console = Console()
    console.labelled((row.meter, _describe_row(row)) for row in rows)
    if with_advice:
        console.note("For a server on another host: --meter prometheus:URL, redfish:URL or command:CMD.")
        console.note("With no sensor: --meter estimate:350W, or infermeter meter attach with a wall meter's log.")
    console.print()


def _describe_row(row: ListedMeter) -> str:
    if not row.available:
        return f"no: {row.reason}"
    use = "used by default for a server on this host" if row.automatic else "used when named with --meter"
    return "\n".join([f"yes: {use}", *map(_describe_channel, row.channels)])


def _describe_channel(channel: ListedChannel) -> str:
    readings = [f"{number(channel.watts)} W"] if channel.watts is not None else []
    readings += [f"counter at {number(channel.joules)} J"] if channel.joules is not None else []
    name = f"{channel.name} {channel.device or ''}".rstrip()
    return f"{name}: {meters.describe_boundary(channel.boundary)}; {', '.join(readings) or 'no reading'}"
