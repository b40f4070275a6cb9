"""Sends alerts and input outages to one notification service, retrying until it has them."""

import math
import time
from collections import Counter
from collections.abc import Callable

from vishwatch.errors import VishwatchError
from vishwatch.events import AlertEvent, Event, OutageEvent
from vishwatch.health import OutputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.notify.http import TIMEOUT_S, DeliveryError
from vishwatch.notify.messages import is_real_alert
from vishwatch.notify.services import create_notifier
from vishwatch.outputs.base import Output
from vishwatch.store.event_store import EventStore

log = get_rate_limited_logger(__name__)

_MIN_RETRY_DELAY_S, _MAX_RETRY_DELAY_S = 1.0, 60.0
_MERGE_INTERVAL_S = 10.0  # After a message for people, further events wait this long and share the next one.


class NotificationOutput(Output):
    has_timers = True
    max_delay_s = 2 * TIMEOUT_S

    def __init__(self, url: str, number: int, store: EventStore) -> None:
        """Named by `number`, not by `url`: that is a secret, and a corrected one must inherit the waiting alerts."""
        self.name, self._notifier = f"notify-{number}", create_notifier(url)
        self._outbox = store.open_outbox(self.name, (AlertEvent.kind, OutageEvent.kind))
        self._problem: str | None = None
        self._failure_counts: Counter[str] = Counter()
        self._retry_delay_s = _MIN_RETRY_DELAY_S
        self._retry_at_s = self._merge_until_s = self._rate_limited_until_s = -math.inf

    def handle_event(self, event: Event) -> None:
        if isinstance(event, AlertEvent):
            self._retry_at_s = -math.inf
            self.run_timers()

    def run_timers(self) -> None:
        while time.monotonic() >= max(self._retry_at_s, self._merge_until_s, self._rate_limited_until_s):
            if not (events := [delivery.event for delivery in self._outbox.list_deliveries()]):
                return
            if not self._notifier.merges_events:  # An event that the service rejects must not block the others.
                events = [min(events, key=lambda event: self._failure_counts[event.id])]
            try:
                self._notifier.send_events(events)
            except DeliveryError as error:
                self._failure_counts[events[0].id] += error.is_rejection
                self._schedule_retry(error)
                return
            for event in events:
                self._outbox.remove_event(event.id)
                self._failure_counts.pop(event.id, None)
            self._problem, self._retry_delay_s = None, _MIN_RETRY_DELAY_S
            if self._notifier.merges_events and any(map(is_real_alert, events)):
                self._merge_until_s = time.monotonic() + _MERGE_INTERVAL_S

    def check_health(self) -> OutputHealth:
        return OutputHealth.FAILING if self._problem else OutputHealth.OK

    def find_delivery_problem(self, alert_id: str) -> str | None:
        return (self._problem or "it has not been sent yet") if self._outbox.get_delivery(alert_id) else None

    def close(self, is_timed_out: Callable[[], bool]) -> None:
        while self._outbox.list_deliveries():
            if is_timed_out():
                raise VishwatchError(f"not all was delivered: {self._problem or 'the daemon was stopped'}")
            self._merge_until_s = -math.inf
            self.run_timers()
            time.sleep(0.02)

    def _schedule_retry(self, error: DeliveryError) -> None:
        self._problem, now_s = str(error), time.monotonic()
        log.warning("%s: %s. Trying again.", self.name, error)
        self._retry_at_s = now_s + self._retry_delay_s
        if error.retry_after_s is not None:
            self._rate_limited_until_s = now_s + max(error.retry_after_s, self._retry_delay_s)
        self._retry_delay_s = min(2 * self._retry_delay_s, _MAX_RETRY_DELAY_S)
