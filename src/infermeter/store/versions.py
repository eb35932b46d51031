"""The one check of a stored file's format version. docs/results.md lists the files."""

from pathlib import Path
from typing import TypeVar

import msgspec

from infermeter.errors import InfermeterError, reason
from infermeter.model.manifest import FORMAT_VERSION

T = TypeVar("T")


class Versioned(msgspec.Struct):
    format_version: int


def check_version(where: object, version: object) -> None:
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise InfermeterError(
            f"{where} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade infermeter."
        )


def read_json(path: Path, kind: type[T], advice: str = "") -> T:
    """The version is checked first, since a later format need not have this shape."""
    try:
        check_version(path, msgspec.json.decode(written := path.read_bytes(), type=Versioned).format_version)
        return msgspec.json.decode(written, type=kind)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise InfermeterError(f"Cannot read {path}: {reason(error)}. {advice}".strip()) from None
