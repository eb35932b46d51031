"""A limit on a whole blocking exchange. A socket's own timeout starts anew with every byte."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def hanging_up(sock: socket.socket, after_s: float) -> Iterator[None]:
    """Raises `TimeoutError` if the block outlasts that, also where the hang-up passed for the end of a body."""
    expired = threading.Event()

    def hang_up() -> None:
        expired.set()
        with contextlib.suppress(OSError):
            copy.shutdown(socket.SHUT_RDWR)

    # A copy, since TLS may take the original over.
    with socket.socket(fileno=os.dup(sock.fileno())) as copy:
        (timer := threading.Timer(after_s, hang_up)).start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            if expired.is_set():
                raise TimeoutError("its answer does not end") from None
