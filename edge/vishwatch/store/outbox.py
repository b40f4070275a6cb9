"""One output's undelivered alerts: in memory, and in the database so that they outlive the process."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from vishwatch.events import Payload
from vishwatch.logs import get_rate_limited_logger
from vishwatch.store.database import Database, Statement, Transaction
from vishwatch.store.ownership import OwnerLocks

log = get_rate_limited_logger(__name__)

MAX_PENDING_EVENTS = 10_000


@dataclass(frozen=True)
class StoredEvent:
    id: str
    kind: str
    time: str
    call_key: str | None
    payload: Payload

    def build_insert(self) -> Statement:
        row = self.id, self.kind, self.time, self.call_key, json.dumps(self.payload)
        return "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)", row


@dataclass
class Delivery:
    event: StoredEvent
    transaction: Transaction | None = None  # None if it was loaded from the database.
    expires_at_s: float | None = None  # Unix time, since it must hold across a reboot.


class Outbox:
    """Thread-safe. Deliveries are in the order in which they were added."""

    def __init__(
        self, output_name: str, database: Database, owners: OwnerLocks, on_removed: Callable[[], None]
    ) -> None:
        self.output_name, self._database, self._owners, self._on_removed = output_name, database, owners, on_removed
        self._lock = threading.RLock()
        self._deliveries: dict[str, Delivery] = {}
        rows = database.read_rows(
            "SELECT id, kind, time, call_key, payload, expires_at, owner FROM deliveries"
            " CROSS JOIN events ON id = event_id WHERE output = ? ORDER BY events.rowid",
            output_name,
        )
        for *fields, payload, expires_at_s, owner in rows:
            try:
                if owners.adopt_owner(owner):
                    event = StoredEvent(*fields, json.loads(payload))  # type: ignore[call-arg]
                    self._deliveries[event.id] = Delivery(event, None, expires_at_s)
            except (ValueError, TypeError):
                log.warning("the stored event %s cannot be read, and is left alone", fields[0])

    def list_deliveries(self) -> list[Delivery]:
        with self._lock:
            return list(self._deliveries.values())

    def get_delivery(self, event_id: str) -> Delivery | None:
        return self._deliveries.get(event_id)

    def add_event(self, event: StoredEvent, expires_at_s: float | None = None) -> Transaction:
        row = event.id, self.output_name, self._owners.owner, expires_at_s
        with self._lock:
            insert = "INSERT OR REPLACE INTO deliveries VALUES (?, ?, ?, ?)", row
            transaction = self._database.submit_transaction(event.build_insert(), insert)
            self._deliveries[event.id] = Delivery(event, transaction, expires_at_s)
            if len(self._deliveries) > MAX_PENDING_EVENTS:
                log.error("over %d alerts wait for %s, so the oldest are dropped", MAX_PENDING_EVENTS, self.output_name)
                self.remove_event(next(iter(self._deliveries)))
        return transaction

    def remove_event(self, event_id: str) -> None:
        with self._lock:
            if self._deliveries.pop(event_id, None):
                delete = "DELETE FROM deliveries WHERE event_id = ? AND output = ?"
                self._database.submit_transaction((delete, (event_id, self.output_name)))
                self._on_removed()

    def limit_lifetime(self, event_id: str, lifetime_s: float) -> None:
        """Set the delivery's expiry, unless it has one."""
        with self._lock:
            if (delivery := self._deliveries.get(event_id)) and delivery.expires_at_s is None:
                delivery.expires_at_s = time.time() + lifetime_s
                update = "UPDATE deliveries SET expires_at = ? WHERE event_id = ? AND output = ?"
                self._database.submit_transaction((update, (delivery.expires_at_s, event_id, self.output_name)))

    def remove_expired(self) -> None:
        now_s = time.time()
        for delivery in self.list_deliveries():
            if delivery.expires_at_s is not None and delivery.expires_at_s < now_s:
                self.remove_event(delivery.event.id)

    def rewrite_deliveries(self) -> None:
        with self._lock:
            for delivery in self.list_deliveries():
                self.add_event(delivery.event, delivery.expires_at_s)

    def log_undelivered(self) -> None:
        deliveries = self.list_deliveries()
        lost_count = sum(not delivery.transaction.is_committed for delivery in deliveries if delivery.transaction)
        if waiting_count := len(deliveries) - lost_count:
            log.warning("%s: alerts waiting for the next run: %d", self.output_name, waiting_count)
        if lost_count:
            log.error("%s: alerts lost, being neither delivered nor stored: %d", self.output_name, lost_count)
