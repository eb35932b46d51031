"""OpenAI's transcription route: a recording in a multipart form, and its text in one JSON reply."""

import secrets
from collections.abc import Iterator
from typing import Any

import msgspec

from infermeter.model.episode import Request, as_messages
from infermeter.wire.apis import chat_messages as chat
from infermeter.wire.apis.base import Api, Settings, fields_of
from infermeter.wire.decoding import decode, error_text, quote
from infermeter.wire.dialects import Dialect
from infermeter.wire.reply import Reply, ReplyError

_BOUNDARY = secrets.token_hex(16).encode()
_MEDIA_TYPES = {"mp3": "mpeg", "m4a": "mp4"}


class _Recording(msgspec.Struct, gc=False):
    data: bytes
    format: str


class _Transcript(msgspec.Struct, gc=False):
    text: str | None = None
    usage: Any = None
    error: Any = None


class Transcriptions(Api):
    route = "/audio/transcriptions"
    forms = frozenset({"recording"})
    # Servers stream it in three ways, and one of them never says that the text is complete.
    streams = False

    def headers(self, key: str | None, dialect: Dialect) -> dict[str, str]:
        return super().headers(key, dialect) | {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY.decode()}"}

    def body(self, request: Request, settings: Settings) -> dict[str, Any]:
        [audio] = [part["input_audio"] for part in chat.parts(as_messages(request.prompt)[-1]) if "input_audio" in part]
        temperature = fields_of(request, settings).get("temperature")
        return {"model": settings.model, "temperature": temperature, "file": _Recording(**audio)}

    def serialise(self, body: dict[str, Any]) -> bytes:
        return b"".join([*(piece for field in body.items() for piece in _pieces(*field)), b"--%b--\r\n" % _BOUNDARY])

    def read_event(self, data: bytes, reply: Reply) -> None:
        raise ReplyError("malformed", f"the transcript came as a stream, which was not asked for: {quote(data)}")

    def read_body(self, data: bytes, reply: Reply) -> None:
        transcript = decode(data, _Transcript)
        if transcript.error:
            raise ReplyError("server_error", error_text(data))
        if transcript.text is None:
            raise ReplyError("malformed", f"the reply holds no transcript: {quote(data)}")
        reply.add_chunk(transcript.text)
        reply.finish("stop")
        if isinstance(usage := transcript.usage, dict):
            reply.count(usage.get("input_tokens"), None, usage.get("output_tokens"), None)


def _pieces(name: str, value: Any) -> Iterator[bytes]:
    escaped = name.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")
    for each in value if isinstance(value, list) else [value]:
        head = f'Content-Disposition: form-data; name="{escaped}"'
        if isinstance(each, _Recording):
            form = each.format
            head += f'; filename="clip.{form}"\r\nContent-Type: audio/{_MEDIA_TYPES.get(form, form)}'
        yield b"--%b\r\n%b\r\n\r\n" % (_BOUNDARY, head.encode())
        if isinstance(each, _Recording):
            yield each.data
        else:
            yield each.encode() if isinstance(each, str) else msgspec.json.encode(each)
        yield b"\r\n"
