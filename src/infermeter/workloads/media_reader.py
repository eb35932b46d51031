"""Reads the images and audio that a row holds or names."""

import base64
import binascii
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from infermeter.errors import reason
from infermeter.workloads.files import Row, plain_name
from infermeter.workloads.files.row import shown
from infermeter.workloads.media import PLACEHOLDER, Part, audio_part, has_placeholder, image_part, woven

_SIGNATURES = {
    "image": {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"},
    "audio": {
        "wav": rb"RIFF....WAVE", "flac": rb"fLaC", "ogg": rb"OggS", "mp3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
        "m4a": rb"....ftyp(M4A|mp4|iso)", "webm": rb"\x1a\x45\xdf\xa3",
    },
}  # fmt: skip
_COLUMN = re.compile(r"(image|audio)(?:s|path|url|file|filepath|(\d+))?")
_BASE64 = re.compile(r"(?:data:[^,]*;base64,)?([A-Za-z0-9+/\r\n]{40,}={0,2})\s*")
# An address, or a file's name. A format that servers do not take is here too, so that it is refused, not passed over.
_NAMES_MEDIA = re.compile(
    r"^(https?://|file://|data:)|\.(png|jpe?g|jfif|gif|webp|bmp|tiff?|svg|heic|avif|p[bgp]m|dcm|pdf|npy"
    r"|wav|flac|og[ga]|opus|mp[34]|m4a|aac|aiff?|amr|wma|webm|pcm|sph)\s*$",
    re.I,
)
_HOLDERS = ("bytes", "data", "url", "path")
_LARGEST_BYTES = 256 << 20


def media_columns(row: Row) -> list[str]:
    """`image`, `images`, `image_1`, `audio_path` and the like, in the order of their numbers."""
    numbered = [(match, column) for column in row.fields if (match := _COLUMN.fullmatch(plain_name(column)))]
    return [column for _, column in sorted(numbered, key=lambda entry: (entry[0][1], int(entry[0][2] or 0)))]


def listed_options(row: Row) -> list[str]:
    """MMMU keeps them as the text of a Python list."""
    value = None if row.get("options") is None else row.unpacked("options")
    if not isinstance(value, list | None) or len(value or ()) > 26:
        raise row.error(f"'options' must be a list of at most 26, not {shown(value)}")
    return [str(option) for option in value or ()]


class MediaReader:
    """Reads the media of a data set's rows. Paths start from its folder, and only an image or a recording is read."""

    def __init__(self, dataset: str | None) -> None:
        self._folder = None if not dataset or dataset.startswith("hf:") else Path(dataset).expanduser().parent

    def in_columns(self, row: Row) -> list[Part]:
        return [
            self.part(row, f"'{column}'", plain_name(column)[:5], value)
            for column in self.columns(row)
            for value in _values(row, column)
        ]

    def columns(self, row: Row) -> list[str]:
        """Those that hold media. An `image` may also be a flag, a caption or a container's name, which is not sent."""

        def is_meant(column: str) -> bool:
            values = _values(row, column)
            return bool(values) and (
                plain_name(column).endswith(("path", "file", "url"))
                or any(map(self._is_like_media, values))
                or any(has_placeholder(str(value)) for value in row.fields.values() if isinstance(value, str | list))
            )

        return [column for column in media_columns(row) if is_meant(column)]

    def _is_like_media(self, value: Any) -> bool:
        if not isinstance(value, str):
            return isinstance(value, bytes) or (isinstance(value, dict) and bool({*_HOLDERS, "array"} & set(value)))
        if _BASE64.fullmatch(value) or _NAMES_MEDIA.search(value) or value.startswith("{'bytes'"):
            return True
        return self._folder is not None and os.path.isfile(self._folder / value)  # noqa: PTH113 (it never raises)

    def in_messages(self, row: Row, turns: Sequence[Sequence[Mapping[str, Any]]]) -> list[list[Mapping[str, Any]]]:
        """The messages of each turn, with their own parts read and those of the row's columns put in.

        A column's parts go to the placeholders in turn. Those left over go to the first message of the user.
        """
        waiting = self.in_columns(row)
        if not waiting and not any(isinstance(message["content"], list) for turn in turns for message in turn):
            return [list(turn) for turn in turns]
        read = [[dict(message) for message in turn] for turn in turns]
        users = [message for turn in read for message in turn if message["role"] == "user"]
        if waiting and not users:
            raise row.error("the row has media, and no message of the user to put them in")
        for message in (message for turn in read for message in turn):
            if isinstance(content := message["content"], list):
                message["content"] = [self._own_part(row, part, waiting) for part in content]
        shares = [[_take(waiting, kind) for kind in _bare_placeholders(user["content"])] for user in users]
        for user, share in zip(users, shares, strict=True):
            media, waiting, content = [*filter(None, share), *waiting], [], user["content"]
            user["content"] = [*media, *content] if isinstance(content, list) else woven(content or "", media)
        return [list(turn) for turn in read]

    def part(self, row: Row, where: str, kind: str, value: Any) -> Part:
        """From bytes, base64, a path or the address of an image. `where` names the value in errors."""
        if isinstance(value, dict):
            value = next(filter(None, map(value.get, _HOLDERS)), value)
        if kind == "image" and isinstance(value, str) and re.match(r"https?://|data:image/", value, re.I):
            return {"type": "image_url", "image_url": {"url": value}}
        if not isinstance(value, str | bytes):
            raise row.error(f"{where} must be a path, bytes or base64, not {shown(value)}")
        data = value if isinstance(value, bytes) else _decoded(kind, value) or self._read(row, where, value)
        if not (form := _form_of(kind, data)):
            raise row.error(f"{where} is in no {kind} format that servers take ({', '.join(_SIGNATURES[kind])})")
        return image_part(data, form) if kind == "image" else audio_part(data, form)

    def _own_part(self, row: Row, part: Any, waiting: list[Part]) -> Any:
        name = part.get("type") if isinstance(part, dict) else None
        if name not in ("image", "image_url", "audio", "input_audio") or part.get("source"):
            return (
                {"type": "text", "text": part.get("text") or ""} if name == "text" and None in part.values() else part
            )
        kind = "image" if "image" in name else "audio"
        value = next(filter(None, map(part.get, (name, "url", "path"))), None)
        if value is None:
            if taken := _take(waiting, kind):
                return taken
            raise row.error(f"a message has an empty {kind} part, and the row has no {kind} for it")
        if isinstance(value, dict) and str(value.get("format")).startswith("pcm"):
            return part  # Raw samples have no signature.
        read = self.part(row, f"a message's {kind}", kind, value)
        if name == "image_url" and isinstance(value, dict) and value.get("detail"):
            read["image_url"]["detail"] = value["detail"]
        return read

    def _read(self, row: Row, where: str, written: str) -> bytes:
        if re.match(r"https?://", written, re.I):
            raise row.error(f"{where} is an address, and audio must be sent whole. Download it and give its path")
        if self._folder is None:
            raise row.error(
                f"{where} names the file {shown(written)}, which a data set on the hub may not do, nor a function"
            )
        path = self._folder / written.removeprefix("file://")
        try:
            if not path.is_file() or path.stat().st_size > _LARGEST_BYTES:
                problem = f"is over {_LARGEST_BYTES >> 20} MiB" if path.is_file() else "is not a file"
                raise row.error(f"{where} names {str(path)[:300]!r}, which {problem}")
            return path.read_bytes()
        except (OSError, ValueError) as error:
            raise row.error(f"cannot read {shown(written)}, which {where} names: {reason(error)}") from None


def _values(row: Row, column: str) -> list[Any]:
    """A table's cell holds a list as JSON, or as Python writes one."""
    value = row.get(column)
    if isinstance(value, str) and value.startswith("["):
        value = row.unpacked(column, longest=math.inf)
        if isinstance(value, str) and value.startswith(("['", '["')):
            raise row.error(f"'{column}' must be a list with commas, not {shown(value)}")
    return value if isinstance(value, list) else [] if value is None else [value]


def _form_of(kind: str, data: bytes) -> str | None:
    return next((form for form, start in _SIGNATURES[kind].items() if re.match(start, data[:16], re.S)), None)


def _decoded(kind: str, written: str) -> bytes | None:
    match = _BASE64.fullmatch(written)
    try:
        data = base64.b64decode(match[1]) if match else b""
    except binascii.Error:
        return None
    return data if _form_of(kind, data) else None


def _bare_placeholders(content: Any) -> list[str]:
    return [kind for kind, number in PLACEHOLDER.findall(content) if not number] if isinstance(content, str) else []


def _take(waiting: list[Part], kind: str) -> Part | None:
    index = next((index for index, part in enumerate(waiting) if kind in part["type"]), None)
    return None if index is None else waiting.pop(index)
