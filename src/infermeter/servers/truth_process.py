"""The truth server's child process: it streams tokens on a fixed beat and logs when it really did.

It shares no code with the client that it checks. It prints its port, and
serves until its standard input has a byte or closes. Then it prints its log as JSON.

A token costs little more than its system call: streams sit on a wheel with a slot for each millisecond of the beat,
and a slot is written in one call to `map`. A server that cannot keep up turns the wheel more slowly and logs the time
lost. It never catches up in a burst, which would merge tokens in the client's socket and pass for the client's error.
"""

import contextlib
import gc
import json
import os
import re
import resource
import select
import selectors
import socket
import struct
import sys
from collections import deque
from dataclasses import dataclass, field
from itertools import repeat
from time import monotonic_ns, process_time, time_ns

from infermeter.servers import host_guard

FIRST_TOKEN_MS, BEAT_MS = 100, 20
_TICK_NS = 1_000_000
_MOST_CATCH_UP_NS = 5_000_000
_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("ll")
_LENGTH = re.compile(rb"(?i)\ncontent-length: *(\d+)")
_REQUEST_ID = re.compile(rb"(?i)\nx-request-id: *(\S+)")
_TOKENS = re.compile(rb'"max_(?:completion_)?tokens": *([1-9]\d*)')


def _event(**fields: object) -> str:
    return json.dumps(
        {"id": "chatcmpl-metronome", "object": "chat.completion.chunk", "created": 1, "model": "metronome", **fields},
        separators=(",", ":"),
    )


def _chunks(*events: str) -> bytes:
    return b"".join(b"%x\r\ndata: %b\n\n\r\n" % (len(event) + 8, event.encode()) for event in events)


def _token(finish_reason: str | None) -> str:
    return _event(choices=[{"index": 0, "delta": {"content": " word"}, "finish_reason": finish_reason}])


_TOKEN = _chunks(_token(None))
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_LIST = b'{"object":"list","data":[{"id":"metronome","object":"model"}]}'
_MODELS = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(_LIST), _LIST)


@dataclass(slots=True)
class _Stream:
    sock: socket.socket
    request_id: str
    tokens: int
    prompt_tokens: int
    # Logged instants are wall-clock time, as the kernel's stamps are.
    arrived_ns: int
    # Just before the first and the last token's write, and how long each write took.
    first_ns: int | None = None
    first_write_ns: int = 0
    last_ns: int | None = None
    last_write_ns: int = 0


@dataclass(slots=True)
class _Slot:
    descriptors: set[int] = field(default_factory=set)
    # By the tick on which they end.
    ending: dict[int, list[_Stream]] = field(default_factory=dict)


class _TruthServer:
    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=65535)
        self.listener.setblocking(False)
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                self.listener.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.listener, selectors.EVENT_READ)
        self._selector.register(sys.stdin, selectors.EVENT_READ)
        self._starting: deque[tuple[int, _Stream]] = deque()
        self._wheel = [_Slot() for _ in range(BEAT_MS)]
        self._tick, self._tick_due = 0, monotonic_ns()
        self._streams: list[_Stream] = []
        self._endings: dict[tuple[int, int], bytes] = {}
        self._lost_ns = self._longest_pause_ns = self._tokens = self._refusals = self._read_stamps = 0

    def serve(self) -> None:
        while True:
            now = monotonic_ns()
            while self._starting and self._starting[0][0] <= now:
                self._start(self._starting.popleft()[1])
            if self._tick_due <= now:
                self._turn(now)
            due = min(self._tick_due, self._starting[0][0]) if self._starting else self._tick_due
            # The selector's own timeout is rounded up to a millisecond.
            if not select.select([self._selector], [], [], max(0, due - monotonic_ns()) / 1e9)[0]:
                continue
            for key, _ in self._selector.select(0):
                if key.data:
                    self._receive(*key.data)
                elif key.fileobj is self.listener:
                    self._accept()
                else:
                    return

    def log(self) -> dict[str, object]:
        return {
            "replies": [{name: getattr(stream, name) for name in _Stream.__slots__[1:]} for stream in self._streams],
            "tokens": self._tokens,
            "lost_s": self._lost_ns / 1e9,
            "longest_pause_ms": self._longest_pause_ns / 1e6,
            "refusals": self._refusals,
            "read_stamps": self._read_stamps,
            "cpu_s": process_time(),
        }

    def _accept(self) -> None:
        while True:
            try:
                sock = self.listener.accept()[0]
                sock.setblocking(False)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            except (BlockingIOError, ConnectionError):
                return
            except OSError:  # Out of descriptors.
                self._refusals += 1
                return
            self._selector.register(sock, selectors.EVENT_READ, (sock, bytearray()))

    def _receive(self, sock: socket.socket, request: bytearray) -> None:
        try:
            data, control, _, _ = sock.recvmsg(65536, 64)
        except BlockingIOError:
            return
        except OSError:
            data, control = b"", []
        read_ns = time_ns()
        if not data:
            self._hang_up(sock)
            return
        request += data
        if (end := request.find(b"\r\n\r\n")) < 0:
            return
        length = _LENGTH.search(request, 0, end)
        if len(request) - end - 4 < (int(length[1]) if length else 0):
            return
        head, body = bytes(request[:end]), bytes(request[end + 4 :])
        request.clear()
        if not host_guard.allows_request(head):
            self._write(sock, host_guard.FORBIDDEN)
            return
        if not head.startswith(b"POST"):
            self._write(sock, _MODELS)
            return
        seconds, nanoseconds = _TIMESPEC.unpack(control[0][2]) if control else (0, read_ns)
        self._read_stamps += not control
        self._admit(sock, head, body, seconds * 1_000_000_000 + nanoseconds)

    def _admit(self, sock: socket.socket, head: bytes, body: bytes, arrived_ns: int) -> None:
        named, wanted = _REQUEST_ID.search(head), _TOKENS.search(body)
        request_id, tokens = named[1].decode("latin-1") if named else "", int(wanted[1]) if wanted else 16
        stream = _Stream(sock, request_id, tokens, body.count(b" ") + 1, arrived_ns)
        self._streams.append(stream)
        self._starting.append((monotonic_ns() + FIRST_TOKEN_MS * 1_000_000, stream))
        self._write(sock, _STREAM_HEAD)

    def _start(self, stream: _Stream) -> None:
        if stream.tokens == 1:
            self._end(stream)
            stream.first_ns, stream.first_write_ns = stream.last_ns, stream.last_write_ns
            return
        stream.first_ns, stream.first_write_ns = self._timed_token(stream.sock, _TOKEN)
        if stream.first_ns:
            just_turned = self._tick - 1
            slot = self._wheel[just_turned % BEAT_MS]
            slot.descriptors.add(stream.sock.fileno())
            slot.ending.setdefault(just_turned + BEAT_MS * (stream.tokens - 1), []).append(stream)

    def _turn(self, now: int) -> None:
        late = now - self._tick_due
        lost = max(0, late - _MOST_CATCH_UP_NS)
        if late > _TICK_NS and (self._starting or any(slot.descriptors for slot in self._wheel)):
            self._lost_ns += lost
            self._longest_pause_ns = max(self._longest_pause_ns, late)
        slot = self._wheel[self._tick % BEAT_MS]
        for stream in slot.ending.pop(self._tick, ()):
            slot.descriptors.discard(stream.sock.fileno())
            self._end(stream)
        self._write_all(list(slot.descriptors))
        self._tick, self._tick_due = self._tick + 1, self._tick_due + lost + _TICK_NS

    def _write_all(self, descriptors: list[int]) -> None:
        written: list[int] = []
        writes = map(os.write, descriptors, repeat(_TOKEN))
        while len(written) < len(descriptors):
            try:
                written.extend(writes)
            except OSError:
                written.append(0)
        self._tokens += (whole := written.count(len(_TOKEN)))
        if whole < len(descriptors):
            for descriptor, size in zip(descriptors, written, strict=True):
                if size < len(_TOKEN):
                    self._hang_up(self._selector.get_key(descriptor).data[0])

    def _end(self, stream: _Stream) -> None:
        prompt, output = counts = stream.prompt_tokens, stream.tokens
        if counts not in self._endings:
            usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
            self._endings[counts] = _chunks(_token("length"), _event(choices=[], usage=usage), "[DONE]") + b"0\r\n\r\n"
        stream.last_ns, stream.last_write_ns = self._timed_token(stream.sock, self._endings[counts])

    def _timed_token(self, sock: socket.socket, data: bytes) -> tuple[int | None, int]:
        before = time_ns()
        if not self._write(sock, data):
            return None, 0
        self._tokens += 1
        return before, time_ns() - before

    def _write(self, sock: socket.socket, data: bytes) -> bool:
        """A reply fits in a socket's buffer many times over, so a client that cannot take it all is gone."""
        try:
            if sock.send(data) == len(data):
                return True
        except OSError:
            pass
        self._hang_up(sock)
        return False

    def _hang_up(self, sock: socket.socket) -> None:
        if (descriptor := sock.fileno()) >= 0:
            for slot in self._wheel:
                slot.descriptors.discard(descriptor)
            self._selector.unregister(sock)
            sock.close()


def main() -> None:
    gc.disable()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for soft in (10_240, hard):  # macOS may refuse the second.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    server = _TruthServer()
    with contextlib.suppress(BrokenPipeError), open(1, "w") as to_parent:
        print(server.listener.getsockname()[1], file=to_parent, flush=True)
        server.serve()
        to_parent.write(json.dumps(server.log()))


if __name__ == "__main__":
    main()
