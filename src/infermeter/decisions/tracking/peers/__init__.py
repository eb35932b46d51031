"""Reads the result files of other tools. Each reader gives their figures under our names, and adds none."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from infermeter.decisions.tracking.peers import aiperf, guidellm, vllm
from infermeter.decisions.tracking.peers.common import ImportedResult, text_of
from infermeter.errors import InfermeterError
from infermeter.render.text import printable

_READERS = (vllm, aiperf, guidellm)
_KNOWN = "vllm bench serve --save-result, aiperf's profile_export_aiperf.json or guidellm's benchmarks.json"
_SPACE = re.compile(r"\s*")


def read(path: Path) -> list[ImportedResult]:
    """Every result in the file. A folder stands for the one such file that aiperf or guidellm left in it."""
    if path.is_dir():
        usual = [path / name for name in (aiperf.FILE, guidellm.FILE) if (path / name).is_file()]
        if len(usual) != 1:
            raise InfermeterError(f"{path} is a folder. Name the file: that of {_KNOWN}.")
        path = usual[0]
    results: list[ImportedResult] = []
    for value in _objects(path):
        if not (reader := next((tool for tool in _READERS if tool.knows(value)), None)):
            hint = f"It has aiperf's requests: name the {aiperf.FILE} beside it." if aiperf.is_request(value) else ""
            raise InfermeterError(f"{path} is not a result of {_KNOWN}. {hint}".strip())
        try:
            results += reader.read(value, path)
        except (msgspec.ValidationError, ValueError, OverflowError) as error:
            raise InfermeterError(
                f"{path} looks like a result of {reader.TOOL}, but cannot be read: {error}."
            ) from None
    if not results:
        raise InfermeterError(f"{path} holds no result.")
    for result in results:
        result.run.source, result.run.has_requests = printable(path.name), _requests_agree(result)
    return results


def _objects(path: Path) -> Iterator[dict[str, Any]]:
    """One object, a list of them, or one after another. The tools write `Infinity`, which msgspec refuses."""
    text, decoder, end = text_of(path), json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError) as error:
            raise InfermeterError(f"{path} is not whole JSON ({error}). It must be a result of {_KNOWN}.") from None
        yield from (item if isinstance(item, dict) else {} for item in (value if isinstance(value, list) else [value]))


def _requests_agree(read: ImportedResult) -> bool:
    """Not if they are a sample, or were left by an earlier run."""
    run, ok = read.run, [request for request in read.requests if request.ok]
    if not ok or len(ok) != run.requests.ok or len(read.requests) - len(ok) != run.requests.failed:
        return False
    name = "e2e_ms" if run.value("e2e_ms.mean") else "ttft_ms"
    times = [getattr(request, name) or 0 for request in ok]
    return all(request.e2e_ms for request in ok) and math.isclose(
        sum(times) / len(ok), run.value(f"{name}.mean") or -1, rel_tol=1e-3
    )
