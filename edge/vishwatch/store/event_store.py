"""Which events are stored, and for how long."""

import json
import math
import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from vishwatch.events import (
    AlertEvent,
    Call,
    CallEndedEvent,
    CallStartedEvent,
    DetectionEvent,
    Event,
    OutageEvent,
    VerdictEvent,
    format_timestamp,
    generate_id,
)
from vishwatch.health import OutputHealth
from vishwatch.store.database import Database, Transaction
from vishwatch.store.outbox import Outbox, StoredEvent
from vishwatch.store.ownership import OwnerLocks
from vishwatch.store.timeline import ScoreTimeline

_PURGE_INTERVAL_S = 3_600.0
_DELETE_EXPIRED = "DELETE FROM events WHERE time < ? AND id NOT IN (SELECT event_id FROM deliveries)"


class EventStore:
    """Open every outbox before the first event. No method but `close` waits for a write."""

    def __init__(self, directory: Path, node: str, history_days: int) -> None:
        self.directory, self._node, self._history_days = directory, node, history_days
        self._database, self._owners = Database(directory, self._rewrite_deliveries), OwnerLocks(directory)
        self._outboxes: dict[Outbox, Collection[str]] = {}
        self._withheld_starts: dict[str, StoredEvent] = {}  # Of private calls without an alert, by call key.
        self._timelines: dict[str, ScoreTimeline] = {}  # By call key.
        self._purged_at_s = -math.inf

    def open_outbox(self, output_name: str, kinds: Collection[str] = (AlertEvent.kind,)) -> Outbox:
        """Every later event of `kinds` is added to it. It starts with those that no running process is delivering."""
        self._outboxes[outbox := Outbox(output_name, self._database, self._owners, self._handle_delivered)] = kinds
        return outbox

    def check_integrity(self) -> None:
        """Call this after `open_outbox`, which salvages what it can from a corrupt file."""
        self._database.check_integrity()

    def record_event(self, event: Event) -> Transaction | None:
        """Return the last transaction that stores `event`, or None if it is not stored."""
        if time.monotonic() - self._purged_at_s > _PURGE_INTERVAL_S:
            self._purged_at_s = time.monotonic()
            if os.path.exists(self._database.path):  # noqa: PTH110 (Path.exists can raise before Python 3.14)
                self._purge_expired()
        match event:
            case CallStartedEvent(call) if call.is_private:
                self._withheld_starts[call.key] = self._convert_event(event, call)
            case CallStartedEvent(call):
                return self._add_to_history(self._convert_event(event, call))
            case VerdictEvent(call):
                self._timelines.setdefault(call.key, ScoreTimeline()).add_verdict(event)
            case CallEndedEvent(call):
                stored = self._convert_event(event, call)
                stored.payload["scores"] = self._timelines.pop(call.key, ScoreTimeline()).points
                return None if self._withheld_starts.pop(call.key, None) else self._add_to_history(stored)
            case DetectionEvent(call):
                if start := self._withheld_starts.pop(call.key, None):
                    self._add_to_history(start)
                stored = self._convert_event(event, call, event.id)
                return self._add_to_history(stored) if call.is_expected else self._add_for_delivery(stored)
            case OutageEvent():
                return self._add_for_delivery(self._convert_event(event))
        return None

    def record_feedback(self, alert_id: str, is_correct: bool) -> Transaction:
        """Thread-safe. It is stored in the alert's payload as `correct`, and expires with it."""
        update = "UPDATE events SET payload = json_set(payload, '$.correct', json(?)) WHERE id = ?"
        return self._database.submit_transaction((update, (json.dumps(is_correct), alert_id)))

    def cancel_deliveries(self, event_id: str) -> None:
        for outbox in self._outboxes:
            outbox.remove_event(event_id)

    def load_outages(self) -> list[Any]:
        return self._database.read_rows("SELECT input, started_at, is_reported FROM outages WHERE node = ?", self._node)

    def save_outage(self, input_name: str, start_time_s: float, is_reported: bool) -> None:
        row = self._node, input_name, start_time_s, is_reported
        self._database.submit_transaction(("INSERT OR REPLACE INTO outages VALUES (?, ?, ?, ?)", row))

    def delete_outage(self, input_name: str) -> None:
        delete = "DELETE FROM outages WHERE node = ? AND input = ?"
        self._database.submit_transaction((delete, (self._node, input_name)))

    def check_health(self) -> OutputHealth:
        return self._database.check_health()

    def close(self, timeout_s: float) -> None:
        self._database.close(timeout_s)
        self._owners.close()
        for outbox in self._outboxes:
            outbox.log_undelivered()

    def _convert_event(self, event: Event, call: Call | None = None, event_id: str | None = None) -> StoredEvent:
        payload = event.to_payload(self._node)
        return StoredEvent(event_id or generate_id(), event.kind, event.time, call.key if call else None, payload)

    def _add_for_delivery(self, event: StoredEvent) -> Transaction | None:
        transactions = [outbox.add_event(event) for outbox, kinds in self._outboxes.items() if event.kind in kinds]
        return transactions[-1] if transactions else self._add_to_history(event)

    def _add_to_history(self, event: StoredEvent) -> Transaction | None:
        return self._database.submit_transaction(event.build_insert()) if self._history_days else None

    def _purge_expired(self) -> None:
        """SQLite writes nothing if no row matches."""
        cutoff = format_timestamp(time.time() - 86_400 * self._history_days) if self._history_days else "9999"
        self._database.submit_transaction((_DELETE_EXPIRED, (cutoff,)))

    def _handle_delivered(self) -> None:
        if not self._history_days:
            self._purge_expired()

    def _rewrite_deliveries(self) -> None:
        for outbox in self._outboxes:
            outbox.rewrite_deliveries()
