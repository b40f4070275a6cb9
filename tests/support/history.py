"""Events of whole calls, and stores that contain them."""

import contextlib
import json
import sqlite3
from datetime import UTC, datetime

from vishwatch.core.verdicts import Alert, Judgement, Verdict
from vishwatch.events import AlertEvent, Call, CallEndedEvent, CallStartedEvent, VerdictEvent, format_timestamp
from vishwatch.store.database import FILE_NAME, connect_database
from vishwatch.store.event_store import EventStore


def create_call_events(caller, scores=(0.1, 0.2), alert_id=None, alert_type=AlertEvent, age_s=0, **call_fields):
    """Return the start, a verdict for each score, an alert if it has an id, and the end."""
    call = Call(f"id-{caller}", caller, "rtp://127.0.0.1:4000", **{"is_private": False} | call_fields)
    time = format_timestamp(datetime.now(UTC).timestamp() - age_s)
    judgements = [Judgement(Verdict.SYNTHETIC if score > 0.5 else Verdict.HUMAN, score, None) for score in scores]
    return [
        CallStartedEvent(call, time=time),
        *(VerdictEvent(call, judgement, 0, index, 1) for index, judgement in enumerate(judgements)),
        *([alert_type(call, Alert(0.99, 4), "cnn", id=alert_id, time=time)] if alert_id else []),
        CallEndedEvent(call, judgements[-1], len(scores), len(scores)),
    ]


def store_events(directory, events):
    store = EventStore(directory, "hall", 90)
    for event in events:
        store.record_event(event)
    store.close(20)


def insert_rows(directory, rows):
    """Each row is an id, a kind, a time, a call key and a payload."""
    (directory / FILE_NAME).touch()
    with connect_database(directory / FILE_NAME) as connection, connection:
        connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)


def insert_calls(directory, call_count):
    """Their `call_id` counts from 0, and every three share a time."""

    def generate_rows():
        for index in range(call_count):
            time = format_timestamp(datetime(2027, 1, 1, tzinfo=UTC).timestamp() + index // 3)
            for event in ("started", "ended"):
                payload = json.dumps({"event": event, "time": time, "call_id": str(index)})
                yield f"{event}-{index}", "call", time, f"key-{index}", payload

    insert_rows(directory, generate_rows())


def open_database(directory, **options):
    return contextlib.closing(sqlite3.connect(directory / FILE_NAME, **options))
