"""What the probes found and what they cost, in SQLite. Several processes may use one file."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path

from infermeter.errors import InfermeterError, reason
from infermeter.model.manifest import FORMAT_VERSION
from infermeter.store.versions import check_version

_APPLICATION = 0x696D7477
_TABLES = (
    """CREATE TABLE requests (
        endpoint TEXT NOT NULL, time REAL NOT NULL, probe TEXT NOT NULL, error TEXT, message TEXT,
        ttft_ms REAL, output_tokens_per_s_per_user REAL, e2e_ms REAL, usd_per_million_tokens REAL
    )""",
    "CREATE INDEX by_time ON requests (endpoint, time)",
    "CREATE TABLE spent (day TEXT PRIMARY KEY, usd REAL NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
# A history may lack these.
_OPTIONAL_TABLES = (
    """CREATE TABLE IF NOT EXISTS probes (
        endpoint TEXT NOT NULL, time REAL NOT NULL, model TEXT, price TEXT, PRIMARY KEY (endpoint, time)
    )""",
    """CREATE TABLE IF NOT EXISTS answers (
        endpoint TEXT NOT NULL, time REAL NOT NULL, task TEXT NOT NULL, question INTEGER,
        score REAL, error TEXT, message TEXT
    )""",
    "CREATE INDEX IF NOT EXISTS answers_by_time ON answers (endpoint, time)",
)
# In the place of an error: nothing was sent, which says nothing about the endpoint.
CAPPED, UNPRICED = "daily_cap", "price_unknown"
UNSENT = (CAPPED, UNPRICED)
PROMPT_CUT = "The prompt was cut"
# Nor does a reply that the grader broke on.
UNGRADED = "ungraded"


@dataclass(frozen=True)
class Observation:
    """One request. Those of one probe have the same `time`, in Unix seconds."""

    endpoint: str
    time: float
    # Stands for what was asked of which model. Speeds are compared only while it stays the same.
    probe: str
    error: str | None = None
    message: str | None = None
    ttft_ms: float | None = None
    output_tokens_per_s_per_user: float | None = None
    e2e_ms: float | None = None
    usd_per_million_tokens: float | None = None
    # Of the whole probe: what the server called its model, and every price, as in `input=2.5,output=10`.
    model: str | None = None
    price: str | None = None

    @property
    def is_short(self) -> bool:
        """It was answered, but not to the length that was asked for."""
        return not self.error and self.e2e_ms is None and self.message is not None and not self.is_cut

    @property
    def is_cut(self) -> bool:
        return not self.error and (self.message or "").startswith(PROMPT_CUT)


@dataclass(frozen=True)
class ProbeAnswer:
    """One question of a graded task. Those of one round have the same `time`. It has a score or an error."""

    endpoint: str
    time: float
    # Stands for the questions, their grading and the model asked for.
    task: str
    question: int | None = None
    score: float | None = None
    error: str | None = None
    message: str | None = None


def _day(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).date().isoformat()


class History:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open(writing=True) as database:
            application, version = (
                database.execute(f"PRAGMA {n}").fetchone()[0] for n in ("application_id", "user_version")
            )
            if not application and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _TABLES:
                    database.execute(statement)
            elif application != _APPLICATION:
                raise InfermeterError(f"{path} is another program's database. Name another file as the history.")
            else:
                check_version(path, version)
            for statement in _OPTIONAL_TABLES:
                database.execute(statement)

    @contextlib.contextmanager
    def _open(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction, on a connection of its own, so that any thread may call."""
        try:
            with contextlib.closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield database
        except sqlite3.Error as error:
            raise InfermeterError(f"Cannot use the history {self.path}: {reason(error)}.") from None

    def reserve(self, time: float, usd: float, cap: float | None) -> bool:
        """Count the most that a probe could cost before it is sent, so that a crash cannot get round the cap."""
        with self._open(writing=True) as database:
            if cap is not None and usd and _spent(database, time) + usd > cap:
                return False
            _spend(database, time, usd)
            return True

    def record(self, observations: Sequence[Observation], refund_usd: float = 0) -> None:
        with self._open(writing=True) as database:
            _insert(database, "requests", [astuple(observation)[:-2] for observation in observations])
            _insert(database, "probes", [(row.endpoint, row.time, row.model, row.price) for row in observations])
            _spend(database, observations[0].time, -refund_usd)

    def record_answers(self, answers: Sequence[ProbeAnswer], refund_usd: float = 0) -> None:
        with self._open(writing=True) as database:
            _insert(database, "answers", [astuple(answer) for answer in answers])
            _spend(database, answers[0].time, -refund_usd)

    def spent_on_day_of(self, time: float) -> float:
        with self._open() as database:
            return _spent(database, time)

    def since(self, endpoint: str, time: float) -> list[Observation]:
        query = """SELECT requests.*, model, price FROM requests LEFT JOIN probes USING (endpoint, time)
            WHERE endpoint = ? AND time >= ? ORDER BY time, requests.rowid"""
        with self._open() as database:
            return [Observation(*row) for row in database.execute(query, (endpoint, time))]

    def answers_since(self, endpoint: str, time: float) -> list[ProbeAnswer]:
        query = "SELECT * FROM answers WHERE endpoint = ? AND time >= ? ORDER BY time, rowid"
        with self._open() as database:
            return [ProbeAnswer(*row) for row in database.execute(query, (endpoint, time))]


def _insert(database: sqlite3.Connection, table: str, rows: Sequence[tuple[object, ...]]) -> None:
    database.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def _spent(database: sqlite3.Connection, time: float) -> float:
    return max(0.0, float(database.execute("SELECT total(usd) FROM spent WHERE day = ?", (_day(time),)).fetchone()[0]))


def _spend(database: sqlite3.Connection, time: float, usd: float) -> None:
    database.execute(
        "INSERT INTO spent VALUES (?, ?) ON CONFLICT (day) DO UPDATE SET usd = usd + ?", (_day(time), usd, usd)
    )
