"""What lets an open page go on after a restart: the same ballots, at the same address."""

import contextlib
import fcntl
import hmac
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import msgspec

from infermeter.decisions.arena.matches import Match
from infermeter.errors import InfermeterError, reason

_MOST_PORTS = 8


class Ballots(msgspec.Struct):
    """Kept in a hidden file beside the votes."""

    secret: str
    # The last one taken, and those that a page may still be open at, each with what stands for its runs.
    port: int = 0
    ports: dict[int, str] = {}

    @classmethod
    def beside(cls, votes: Path) -> "Ballots":
        with contextlib.suppress(OSError, ValueError, msgspec.MsgspecError):
            return msgspec.json.decode(_path(votes).read_bytes(), type=cls)
        return cls(secrets.token_hex(32))

    def keep(self, votes: Path, port: int, runs: str) -> None:
        self.port, self.ports = port, dict(list((self.ports | {port: runs}).items())[-_MOST_PORTS:])
        path = _path(votes)
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        try:
            with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(msgspec.json.encode(self))
            draft.replace(path)
        except OSError as error:
            raise InfermeterError(f"Cannot write {path}: {reason(error)}. Choose another --votes.") from None

    def of(self, match: Match) -> str:
        """Stands for a pair and its sides, and reveals neither. Only someone who can read the page can have one."""
        return hmac.digest(self.secret.encode(), msgspec.json.encode([match.key, match.names]), "sha256").hex()[:32]


@contextlib.contextmanager
def alone(votes: Path) -> Iterator[None]:
    """Of servers that start at once, none overwrites the other's secret or port."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Not every file system locks a folder.
            folder = os.open(votes.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def _path(votes: Path) -> Path:
    return votes.with_name(f".{votes.name}.page")
