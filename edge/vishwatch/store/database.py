"""The SQLite file, and the thread that writes it so that a slow or full disk delays nothing else."""

import contextlib
import os
import sqlite3
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vishwatch.health import BLOCKED_AFTER_S, OutputHealth
from vishwatch.logs import get_rate_limited_logger

log = get_rate_limited_logger(__name__)

FILE_NAME = "events.sqlite3"
FORMAT_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, time TEXT NOT NULL, call_key TEXT, payload TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_time ON events (time);
CREATE INDEX IF NOT EXISTS events_by_call ON events (call_key);
CREATE TABLE IF NOT EXISTS deliveries (
    event_id TEXT NOT NULL, output TEXT NOT NULL, owner INTEGER NOT NULL, expires_at REAL,
    PRIMARY KEY (event_id, output)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS outages (
    node TEXT NOT NULL, input TEXT NOT NULL, started_at REAL NOT NULL, is_reported INTEGER NOT NULL,
    PRIMARY KEY (node, input)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_MAX_BACKLOG = 30_000
_RETRY_INTERVAL_S = 30.0

Statement = tuple[str, Sequence[object]]  # SQL and its parameters.


@dataclass(eq=False)
class Transaction:
    statements: Sequence[Statement]
    attempted: threading.Event = field(default_factory=threading.Event)
    is_committed: bool = False


@contextlib.contextmanager
def connect_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open an existing file. Its rollback journal, unlike a write-ahead log, leaves no deleted rows or files behind."""
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as connection:
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise sqlite3.NotSupportedError(f"it has format version {version}: upgrade vishwatch")
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON;")
        if version < FORMAT_VERSION:
            connection.executescript(_SCHEMA)
        yield connection


class Database:
    """The file is created by the first write. Writes that fail stay in memory, and are retried."""

    def __init__(self, directory: Path, on_replaced: Callable[[], None]) -> None:
        self.path, self._on_replaced = directory / FILE_NAME, on_replaced
        self._backlog: deque[Transaction] = deque(maxlen=_MAX_BACKLOG)
        self._submitted: deque[Transaction] = deque(maxlen=_MAX_BACKLOG)
        self._wakeup = threading.Event()
        self._is_closing = self._is_failing = False
        self._writing_since_s: float | None = None
        self._thread = threading.Thread(target=self._run_writer, name="store", daemon=True)
        self._thread.start()

    def read_rows(self, sql: str, *parameters: object) -> list[Any]:
        """Return the rows before any error: of a corrupt file, as many as can be read."""
        rows: list[Any] = []
        if os.path.exists(self.path):  # noqa: PTH110 (Path.exists can raise before Python 3.14)
            with contextlib.suppress(sqlite3.Error), connect_database(self.path) as connection:
                rows.extend(connection.execute(sql, parameters))
        return rows

    def check_integrity(self) -> None:
        """Move a corrupt file aside."""
        if os.path.exists(self.path):  # noqa: PTH110
            with self._handle_errors(), connect_database(self.path) as connection:
                if (result := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    self._replace_corrupt_file(" ".join(result.split()))

    def submit_transaction(self, *statements: Statement) -> Transaction:
        transaction = Transaction(statements)
        self._submitted.append(transaction)
        self._wakeup.set()
        return transaction

    def check_health(self) -> OutputHealth:
        if (since_s := self._writing_since_s) and time.monotonic() - since_s > BLOCKED_AFTER_S:
            return OutputHealth.BLOCKED
        return OutputHealth.FAILING if self._is_failing else OutputHealth.OK

    def close(self, timeout_s: float) -> None:
        self._is_closing = True
        self._wakeup.set()
        self._thread.join(timeout_s)

    def _run_writer(self) -> None:
        is_last_attempt = False
        while not is_last_attempt or self._submitted:
            self._wakeup.wait(_RETRY_INTERVAL_S if self._backlog else None)
            self._wakeup.clear()
            is_last_attempt, self._writing_since_s = self._is_closing, time.monotonic()
            batch = [self._submitted.popleft() for _ in range(len(self._submitted))]
            self._backlog.extend(batch)
            for _ in range(2):  # The second attempt follows the replacement of a corrupt file.
                with self._handle_errors():
                    self._commit_backlog()
            self._writing_since_s = None
            for transaction in batch:
                transaction.attempted.set()

    def _commit_backlog(self) -> None:
        if not self._backlog:
            return
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        with connect_database(self.path) as connection, connection:
            for transaction in self._backlog:
                for statement in transaction.statements:
                    connection.execute(*statement)
        while self._backlog:
            self._backlog.popleft().is_committed = True
        self._is_failing = False

    @contextlib.contextmanager
    def _handle_errors(self) -> Iterator[None]:
        try:
            try:
                yield
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CORRUPTION_CODES:
                    raise
                self._replace_corrupt_file(str(error))
        except (sqlite3.Error, OSError) as error:
            self._is_failing = True
            cause = error.strerror if isinstance(error, OSError) else error
            log.warning("events cannot be stored in %s (%s), so they wait in memory", self.path, cause)

    def _replace_corrupt_file(self, cause: str) -> None:
        descriptor, backup_path = tempfile.mkstemp(prefix=f"{FILE_NAME}.corrupt-", dir=self.path.parent)
        os.close(descriptor)
        self.path.replace(backup_path)
        log.error("the event store is corrupt (%s): it was moved to %s, and a new one started", cause, backup_path)
        self._on_replaced()
