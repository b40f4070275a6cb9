"""Read-only queries of the stored calls."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vishwatch.errors import VishwatchError
from vishwatch.events import Payload
from vishwatch.store.database import FILE_NAME, FORMAT_VERSION

_BATCH_SIZE = 200
_KINDS = "('call', 'alert', 'caution')"
# A call is listed at its first event. A null call_key equals no other, so such an alert is a call by itself.
_PAGE_QUERY = f"""
WITH page AS (
    SELECT rowid AS row_id, time, call_key FROM events AS head
    WHERE kind IN {_KINDS} AND (time, rowid) < (?, ?) AND NOT EXISTS (
        SELECT 1 FROM events WHERE call_key = head.call_key AND rowid < head.rowid AND kind IN {_KINDS}
    )
    ORDER BY time DESC, rowid DESC LIMIT ?
)
SELECT page.time, row_id, coalesce(page.call_key, id), kind, payload FROM page
CROSS JOIN events ON (events.call_key = page.call_key OR events.rowid = row_id) AND kind IN {_KINDS}
ORDER BY page.time DESC, row_id DESC, events.rowid
"""
_CALL_FIELDS = ("time", "call_id", "caller", "source")
_RESULT_FIELDS = ("verdict", "p_synthetic", "duration_s", "speech_s", "warning")
_ALERT_FIELDS = ("id", "time", "p_synthetic", "correct")
_SQLITE_PROBLEMS = {
    **dict.fromkeys(("SQLITE_CORRUPT", "SQLITE_NOTADB"), "is corrupt: restart the daemon, which moves it aside"),
    "SQLITE_READONLY_ROLLBACK": "has an interrupted transaction: start the daemon, which rolls it back",
}


class Cursor(NamedTuple):
    """The sort key of a call. The default follows every call."""

    time: str = "\U0010ffff"
    row_id: int = 0


class CallPage(NamedTuple):
    calls: list[Payload]
    next_cursor: Cursor | None


def build_call_record(key: str, events: Iterable[tuple[str, Payload]]) -> Payload:
    """Merge one call's events, given oldest first as pairs of a kind and a payload. Any of them may be absent."""
    details: Payload = {}
    end: Payload = {}
    alerts: dict[str, list[Payload]] = {"alert": [], "caution": []}
    for kind, payload in events:
        details = payload | details
        if kind in alerts:
            alerts[kind].append({name: payload.get(name) for name in _ALERT_FIELDS})
        elif payload.get("event") == "ended":
            end = payload
    return {
        "key": key,
        **{name: details.get(name) for name in _CALL_FIELDS},
        **{name: details.get(name) is True for name in ("test", "expected")},
        "end_time": end.get("time"),
        **{name: end.get(name) for name in _RESULT_FIELDS},
        "alerts": alerts["alert"],
        "cautions": alerts["caution"],
        "scores": end.get("scores", []),
    }


def read_call_page(directory: Path, limit: int, before: Cursor | None = None) -> CallPage:
    """Return up to `limit` calls, newest first."""
    groups: dict[tuple[Cursor, str], list[tuple[str, Payload]]] = {}
    for time, row_id, key, kind, text in _read_rows(directory, _PAGE_QUERY, *(before or Cursor()), limit + 1):
        groups.setdefault((Cursor(time, row_id), key), []).append((kind, _parse_payload(text)))
    page = list(groups)[:limit]
    calls = [build_call_record(key, groups[cursor, key]) for cursor, key in page]
    return CallPage(calls, page[-1][0] if len(groups) > limit else None)


def iterate_calls(directory: Path) -> Iterator[Payload]:
    """Newest first. The lock is held only while a batch is read, so a slow consumer cannot block the daemon."""
    page = read_call_page(directory, _BATCH_SIZE)
    yield from page.calls
    while page.next_cursor:
        page = read_call_page(directory, _BATCH_SIZE, page.next_cursor)
        yield from page.calls


def has_alert(directory: Path, alert_id: str) -> bool:
    return bool(_read_rows(directory, "SELECT 1 FROM events WHERE id = ? AND kind IN ('alert', 'caution')", alert_id))


def _parse_payload(text: str) -> Payload:
    """One damaged row must not hide the others."""
    with contextlib.suppress(ValueError):
        if isinstance(payload := json.loads(text), dict):
            return payload
    return {}


def _read_rows(directory: Path, sql: str, *parameters: object) -> list[Any]:
    """An absent file has no rows, since the daemon creates it with its first write."""
    path = directory.absolute() / FILE_NAME
    try:
        path.stat()  # Not open(): closing any descriptor of the file would release this process's SQLite locks.
        if not os.access(path, os.R_OK):
            raise PermissionError
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            if (version := connection.execute("PRAGMA user_version").fetchone()[0]) <= FORMAT_VERSION:
                return connection.execute(sql, parameters).fetchall() if version else []
        problem = f"has format version {version}: upgrade vishwatch"
    except FileNotFoundError:
        return []
    except PermissionError:
        problem = "is readable only by its owner: use sudo"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except sqlite3.Error as error:
        problem = _SQLITE_PROBLEMS.get(getattr(error, "sqlite_errorname", ""), f"cannot be read: {error}")
    raise VishwatchError(f"the event store {path} {problem}")
