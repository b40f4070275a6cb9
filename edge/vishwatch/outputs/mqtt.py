"""Publishes a node's events: alerts until they are delivered, the state as it now is, verdicts only while current."""

import functools
import json
import threading
import time
from collections.abc import Callable

from vishwatch.errors import VishwatchError
from vishwatch.events import (
    AlertEvent,
    CallEndedEvent,
    CallStartedEvent,
    CautionEvent,
    Event,
    OutageEvent,
    StateEvent,
    StatsEvent,
)
from vishwatch.health import OutputHealth
from vishwatch.mqtt import home_assistant
from vishwatch.mqtt.broker import Broker
from vishwatch.mqtt.connection import Message, MqttConnection, PublishResult
from vishwatch.mqtt.topics import OFFLINE, ONLINE, build_topic, slugify_node
from vishwatch.outputs.base import Output
from vishwatch.settings import Settings
from vishwatch.store.event_store import EventStore
from vishwatch.store.migration import migrate_outbox_files
from vishwatch.store.outbox import StoredEvent

_FIRST_CONNECTION_TIMEOUT_S = 2.0
_NO_SUBSCRIBER_LIFETIME_S = 86_400.0
_RETRY_INTERVAL_S = 2.0
_MAX_PENDING_MESSAGES = 1_000


class MqttOutput(Output, MqttConnection):
    name = "mqtt"

    def __init__(self, settings: Settings, node: str, store: EventStore) -> None:
        self._node = node
        self._offline = Message(build_topic(node, "availability"), OFFLINE, qos=1, retain=True)
        super().__init__(Broker.from_settings(settings), f"vishwatch-{slugify_node(node)}", will=self._offline)
        self._discovery = home_assistant.build_discovery(settings, node)
        self.subscriptions = [home_assistant.BIRTH_TOPIC] if self._discovery else []
        self._outbox = store.open_outbox(self.name)
        migrate_outbox_files(store.directory, self._outbox)
        self._retained: dict[str, Message] = {}
        self._pending_messages: dict[Message, None] = {}  # An ordered set, of QoS 1 events that are not stored.
        self._offline_acknowledged = threading.Event()
        self._is_stopping = False
        # These describe the current connection, and belong to its thread.
        self._sent_ids: set[str] = set()
        self._rejected_ids: set[str] = set()
        self._retried_at_s = 0.0

    def start(self) -> None:
        """Wait briefly for the broker, or a short file's verdicts would all be dropped."""
        self.open_connection()
        self.first_attempt_finished.wait(_FIRST_CONNECTION_TIMEOUT_S)

    def handle_event(self, event: Event) -> None:
        message = Message(build_topic(self._node, event.kind), json.dumps(event.to_payload(self._node)))
        match event:
            case AlertEvent():
                self._retain_last_alert(message.payload)
                self.submit_task(functools.partial(self._publish_new_alert, event.id))
            case CallStartedEvent() | CallEndedEvent() | CautionEvent() | OutageEvent():
                self._pending_messages[message := message._replace(qos=1)] = None
                for oldest in [*self._pending_messages][:-_MAX_PENDING_MESSAGES]:
                    self._pending_messages.pop(oldest, None)
                self.submit_task(functools.partial(self._publish_pending, message))
            case StateEvent() | StatsEvent():
                self._retained[event.kind] = message._replace(qos=int(isinstance(event, StateEvent)), retain=True)
                self.submit_task(functools.partial(self.publish_message, self._retained[event.kind]))
            case _:
                self.submit_task(functools.partial(self.publish_message, message))

    def check_health(self) -> OutputHealth:
        return OutputHealth.FAILING if self.problem else OutputHealth.OK

    def find_delivery_problem(self, alert_id: str) -> str | None:
        if not (delivery := self._outbox.get_delivery(alert_id)):
            return None
        if delivery.expires_at_s:
            return f"nobody subscribes to {build_topic(self._node, AlertEvent.kind)}"
        return self.problem or "the broker has not acknowledged it"

    def close(self, is_timed_out: Callable[[], bool]) -> None:
        self._is_stopping = True
        self.submit_task(self._publish_offline)
        while not self._offline_acknowledged.wait(0.01) and not is_timed_out():
            pass
        self.close_connection(trigger_will=not self._offline_acknowledged.is_set())
        # An alert with an expiry did reach the broker, and lacks only a subscriber.
        has_undelivered = any(delivery.expires_at_s is None for delivery in self._outbox.list_deliveries())
        if has_undelivered or not self._offline_acknowledged.is_set():
            raise VishwatchError(f"not all was delivered: {self.problem or 'the broker does not answer'}")

    def on_connect(self) -> None:
        """Alerts go before discovery, the largest message, on which a broker with a size limit may disconnect."""
        self._sent_ids, self._rejected_ids = set(), set()
        self._outbox.remove_expired()
        self.publish_message(self._offline._replace(payload=ONLINE))
        for message in [*self._pending_messages]:
            self._publish_pending(message)
        for delivery in (deliveries := self._outbox.list_deliveries()):
            self._publish_alert(delivery.event)
        if deliveries and "last_alert" not in self._retained and deliveries[-1].expires_at_s is None:
            self._retain_last_alert(json.dumps(deliveries[-1].event.payload))
        self._publish_retained()
        if self._is_stopping:
            self._publish_offline()

    def on_message(self, topic: str, payload: bytes, is_retained: bool) -> None:
        """Home Assistant's birth message."""
        if payload == ONLINE.encode() and not is_retained:
            self._publish_retained()

    def on_tick(self) -> None:
        """The oldest rejected alert probes for a subscriber; the others follow when it is accepted."""
        if self._rejected_ids and time.monotonic() - self._retried_at_s >= _RETRY_INTERVAL_S:
            self._retried_at_s = time.monotonic()
            self._outbox.remove_expired()
            self._retry_rejected(max_count=1)

    def _retain_last_alert(self, payload: str) -> None:
        self._retained["last_alert"] = Message(build_topic(self._node, "last_alert"), payload, qos=1, retain=True)

    def _publish_retained(self) -> None:
        for message in filter(None, (self._discovery, *self._retained.values())):
            self.publish_message(message)

    def _publish_offline(self) -> None:
        """The broker acknowledges in order, so this acknowledgement also covers every earlier message."""
        self.publish_message(self._offline, lambda _: self._offline_acknowledged.set())

    def _publish_pending(self, message: Message) -> None:
        self.publish_message(message, lambda _: self._pending_messages.pop(message, None))

    def _publish_new_alert(self, event_id: str) -> None:
        if event_id not in self._sent_ids and (delivery := self._outbox.get_delivery(event_id)):
            self._publish_alert(delivery.event)
        self.publish_message(self._retained["last_alert"])

    def _publish_alert(self, event: StoredEvent) -> None:
        self._sent_ids.add(event.id)
        message = Message(build_topic(self._node, event.kind), json.dumps(event.payload), qos=1)
        self.publish_message(message, functools.partial(self._handle_alert_result, event.id))

    def _handle_alert_result(self, event_id: str, result: PublishResult) -> None:
        if result is PublishResult.ACCEPTED:
            self._sent_ids.discard(event_id)
            self._outbox.remove_event(event_id)
            self._retry_rejected()
            return
        self._rejected_ids.add(event_id)
        if result is PublishResult.NO_SUBSCRIBER:
            self._outbox.limit_lifetime(event_id, _NO_SUBSCRIBER_LIFETIME_S)

    def _retry_rejected(self, max_count: int | None = None) -> None:
        if self._rejected_ids:
            rejected = [item.event for item in self._outbox.list_deliveries() if item.event.id in self._rejected_ids]
            self._rejected_ids = {event.id for event in rejected}
            for event in rejected[:max_count]:
                self._rejected_ids.discard(event.id)
                self._publish_alert(event)
