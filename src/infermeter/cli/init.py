"""`infermeter init`."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import click

from infermeter import redaction
from infermeter.cli import common
from infermeter.errors import InfermeterError, reason
from infermeter.spec import Spec
from infermeter.spec.options import canonical

_EXAMPLES = """\b
Examples:
  infermeter init --url localhost:8000
  infermeter init small.yaml --engine HuggingFaceTB/SmolLM2-135M-Instruct
  infermeter init --schema > infermeter.schema.json
"""
_SCHEMA_FILE = "infermeter.schema.json"
_NO_MODEL = "# model: my-model                  # needed if the server lists several"


@click.command("init", cls=common.GroupedCommand, params=common.spec_flags("url", "engine", "model"), epilog=_EXAMPLES)
@click.argument("file", metavar="[SPEC.yaml]", default="spec.yaml")
@click.option("--schema", "only_schema", is_flag=True, help="Only print the schema, as to renew it after an upgrade.")
@common.json_flag
def command(file: str, only_schema: bool, as_json: bool, **flags: Any) -> None:
    """Write a commented spec to start from.

    A JSON Schema goes beside it, which gives editors completion and checks. Nothing is overwritten.
    The default is spec.yaml, for localhost:8000.
    """
    from infermeter.cli.names import known_names
    from infermeter.spec.schema import spec_schema

    schema = json.dumps(spec_schema(known_names), indent=1)
    if only_schema:
        click.echo(schema)
        return
    path = Path(file).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InfermeterError(f"A spec is a YAML file, so its name must end in .yaml, which {file!r} does not.")
    if not _create(path, _starter(path, _server(canonical(common.given(flags))))):
        raise InfermeterError(f"{path} exists, and is left as it is. Give another name: infermeter init other.yaml")
    _create(beside := path.with_name(_SCHEMA_FILE), schema + "\n")
    said = f"Wrote {path}. Edit it, then run: infermeter run {shlex.quote(str(path))}"
    click.echo(json.dumps({"file": str(path), "schema": str(beside)}) if as_json else said)


def _server(given: dict[str, object]) -> dict[str, object]:
    spec = Spec.parse(given if given.keys() & {"url", "engine"} else {"url": "localhost:8000", **given})
    if held := [redaction.redact_url(url) for url in spec.url if redaction.redact_url(url) != url]:
        raise InfermeterError(
            f"--url holds a secret or a query, or what may be one ({held[0]}), which would be written down. "
            "Give it to infermeter run instead."
        )
    server = {name: value for name, value in spec.stored().items() if name in ("url", *given)}
    if spec.engine and (local := Path(spec.engine).expanduser()).exists():
        server["engine"] = str(local.absolute())  # The spec may be in another folder.
    return server


def _starter(path: Path, server: dict[str, object]) -> str:
    import yaml

    lines = yaml.safe_dump(server, sort_keys=False, allow_unicode=True, width=2**16)
    lines += "" if "model" in server else _NO_MODEL
    # A line break in the name would end its comment.
    parts = {"file": shlex.quote(path.name) if path.name.isprintable() else "SPEC.yaml", "server": lines.rstrip()}
    template = Path(__file__).with_name("starter.yaml").read_text()
    return re.sub(r"\{(file|server)\}", lambda match: parts[match[1]], template)


def _create(path: Path, text: str) -> bool:
    """Whether it was new."""
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    except OSError as error:
        raise InfermeterError(f"Cannot write {path}: {reason(error)}.") from None
    return True
