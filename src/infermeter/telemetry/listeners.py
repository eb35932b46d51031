"""Which processes listen on a port of this machine, of those that we may look at."""

import contextlib
from collections.abc import Collection, Container

import psutil


def listeners(port: int, programs: Container[str] | None = None) -> dict[psutil.Process, str]:
    """Each one and its program. Naming the `programs` that matter spares a look at every process's sockets."""
    programs_of = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            sockets = process.net_connections("tcp") if programs is None or process.name() in programs else []
            if any(socket.status == psutil.CONN_LISTEN and socket.laddr.port == port for socket in sockets):
                programs_of[process] = process.name()
    return programs_of


def with_descendants(roots: Collection[psutil.Process]) -> set[psutil.Process]:
    family = set(roots)
    for root in roots:
        with contextlib.suppress(psutil.Error):
            family.update(root.children(recursive=True))
    return family
