"""Reads votes in the usual layouts, and stores our own."""

import contextlib
import fcntl
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from io import FileIO
from pathlib import Path
from typing import Literal

import msgspec

from infermeter.errors import InfermeterError, reason
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.store.versions import check_version
from infermeter.workloads.files import DataFile, Row
from infermeter.workloads.files.row import plain_name, shown
from infermeter.workloads.files.spellings import Spellings, folded

MODEL_LABELLED = "model-labelled"
Winner = Literal["model_a", "model_b", "tie", "both_bad"]

_A, _B = ("model_a", "left", "model_1", "a"), ("model_b", "right", "model_2", "b")
_WINNER = ("winner", "vote", "result")
# Counts, or one vote as a 1 among 0s.
_COUNTS = (("a_wins", "wins_a", "winner_model_a"), ("b_wins", "wins_b", "winner_model_b"))
_TIES = (("ties", "tie", "winner_tie"), ("both_bad", "ties_bothbad"))
_WORDS = [("modela", "a", "left"), ("modelb", "b", "right"), ("tie", "draw", "tiebothbad", "bothbad", "bothgood")]
_OF_ONE_VOTE = ("match", "time", "judge", "model_a", "winner")


class Vote(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A line of a votes file."""

    format_version: int
    model_a: str
    model_b: str
    winner: Winner
    # "human" or "model-labelled", and then by which model.
    source: str
    judge: str | None = None
    # Stands for the prompt and the two replies, whichever came first.
    match: str
    sample: int
    time: str

    @property
    def outcome(self) -> tuple[bool, str]:
        """Whether one won, and its name or else the kind of tie. It is the same whichever came first."""
        names = {"model_a": self.model_a, "model_b": self.model_b}
        return self.winner in names, names.get(self.winner, self.winner)


@dataclass
class VoteCount:
    # For each ordered pair: the first model's wins, the second's, and the ties.
    pairs: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(lambda: [0.0, 0.0, 0.0]))
    sources: Counter[str] = field(default_factory=Counter)
    against_itself: int = 0


def read_votes(files: Sequence[str], encoding: str | None = None) -> VoteCount:
    """A file that is named twice counts once, and so does a vote of ours that is in several."""
    tally, names, ours = VoteCount(), Spellings(), set[tuple[str, ...]]()
    files = list({os.path.realpath(file): file for file in files}.values())
    for row in (row for file in files for row in DataFile(file, columns=(*_A, *_B, *_WINNER), encoding=encoding)):
        if row.get("match") and row.get("format_version"):
            check_version(row.where, row.whole("format_version"))
            if (vote := tuple(str(row.get(name)) for name in _OF_ONE_VOTE)) in ours:
                continue
            ours.add(vote)
        a, b = row.text(*_A).strip(), row.text(*_B).strip()
        counts = _single(row, a, b) if row.column(*_WINNER) or not row.column(*_COUNTS[0]) else _counted(row)
        a, b = names.of(a), names.of(b)
        if a == b:
            tally.against_itself += sum(counts)
        elif any(counts):
            tally.pairs[a, b] = [before + more for before, more in zip(tally.pairs[a, b], counts, strict=True)]
            tally.sources[MODEL_LABELLED if row.get("source") == MODEL_LABELLED else "other"] += sum(counts)
    if not tally.pairs:
        raise InfermeterError(f"There is no vote between two models in {', '.join(files)}.")
    return tally


def _single(row: Row, a: str, b: str) -> list[int]:
    written = row.text(*_WINNER).strip()
    if written in (a, b):
        return [written == a, written != a, 0]
    counts = [int(plain_name(folded(written)) in words) for words in _WORDS]
    if not any(counts) and folded(written) in (folded(a), folded(b)):
        return [folded(written) == folded(a), folded(written) != folded(a), 0]
    if not any(counts):
        raise row.error(f"the winner must be model_a, model_b, tie or one of the two names, not {shown(written)}")
    return counts


def _counted(row: Row) -> list[int]:
    ties = sum(row.whole(*names, lowest=0) for names in _TIES if row.get(*names) is not None)
    return [*(row.whole(*names, lowest=0) for names in _COUNTS), ties]


class VoteLog:
    """A JSONL file that is only added to, also by several commands at once.

    A vote is on the disk before it is acknowledged, and each voter has one vote on a match.
    """

    def __init__(self, path: str) -> None:
        self.path = Path(path).expanduser()
        # By judge and match, from that many bytes of the file.
        self._votes: dict[tuple[str | None, str], Vote] = {}
        self._read_bytes = 0
        self.decided(None)

    def add(self, a: str, b: str, winner: Winner, match: str, sample: int, judge: str | None = None) -> bool:
        """False if an earlier vote says otherwise."""
        vote = Vote(
            format_version=FORMAT_VERSION, model_a=a, model_b=b, winner=winner, match=match, sample=sample, judge=judge,
            source=MODEL_LABELLED if judge else "human", time=datetime.now().astimezone().isoformat(timespec="seconds"),
        )  # fmt: skip
        with self._opened() as file:
            if earlier := self._votes.get((judge, match)):
                return earlier.outcome == vote.outcome
            _append(file, msgspec.json.encode(vote) + b"\n")
        return True

    def decided(self, judge: str | None) -> set[str]:
        """The matches on which that judge, or a person, has voted."""
        with self._opened():
            return {match for voter, match in self._votes if voter == judge}

    @contextlib.contextmanager
    def _opened(self) -> Iterator[FileIO]:
        """Locked, and read to its end."""
        try:
            with self.path.open("a+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self._read(file)
                yield file
        except OSError as error:
            raise InfermeterError(f"Cannot store votes in {self.path}: {reason(error)}.") from None

    def _read(self, file: FileIO) -> None:
        if file.seek(0, os.SEEK_END) < self._read_bytes:  # Someone has taken votes out.
            self._votes, self._read_bytes = {}, 0
        file.seek(self._read_bytes)
        for line in file.readall().splitlines(keepends=True):
            try:
                if line.strip():
                    vote = msgspec.json.decode(line, type=Vote)
                    check_version(self.path, vote.format_version)
                    self._votes[vote.judge, vote.match] = vote
            except (ValueError, msgspec.MsgspecError):
                raise InfermeterError(
                    f"{self.path} holds something other than our votes. Choose another --votes."
                ) from None
            self._read_bytes += len(line)


def _append(file: FileIO, line: bytes) -> None:
    """A full disk leaves no half of a line."""
    size = os.fstat(file.fileno()).st_size
    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
        line = b"\n" + line
    if file.write(line) != len(line):
        file.truncate(size)
        raise OSError("the disk is full")
    os.fsync(file.fileno())
