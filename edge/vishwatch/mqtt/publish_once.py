"""A few messages, published beside a running daemon without disturbing it."""

import functools
import threading
import time
import uuid
from collections.abc import Sequence

from vishwatch.errors import VishwatchError
from vishwatch.mqtt.broker import Broker
from vishwatch.mqtt.connection import Message, MqttConnection, PublishResult

_TIMEOUT_S = 10.0


class OneShotPublisher(MqttConnection):
    logs_status = False

    def __init__(self, broker: Broker, messages: Sequence[Message], subscriptions: Sequence[str] = ()) -> None:
        """A message whose topic is in `subscriptions` must also come back."""
        super().__init__(broker, f"vishwatch-{uuid.uuid4().hex[:12]}")
        self._messages, self.subscriptions = messages, list(subscriptions)
        self._awaited_echoes = {message.payload.encode() for message in messages if message.topic in subscriptions}
        self.results: dict[str, PublishResult] = {}  # By topic.
        self._finished = threading.Event()

    def publish_messages(self) -> None:
        """Return once the broker has answered each, or raise if it cannot be reached."""
        self.open_connection()
        deadline_s = time.monotonic() + _TIMEOUT_S
        try:
            while not self._finished.wait(0.02):
                if problem := self.problems.get("connection"):
                    raise VishwatchError(problem)
                if time.monotonic() > deadline_s:
                    advice = f"does not answer on {self._messages[0].topic}: check the port, TLS and its rules"
                    raise VishwatchError(self.problem or f"the broker at {self.broker} {advice}")
        finally:
            self.close_connection()

    def on_connect(self) -> None:
        for message in self._messages:
            self.publish_message(message, functools.partial(self.results.__setitem__, message.topic))

    def on_message(self, topic: str, payload: bytes, is_retained: bool) -> None:
        self._awaited_echoes.discard(payload)

    def on_tick(self) -> None:
        is_refused = "subscription" in self.problems or PublishResult.REFUSED in self.results.values()
        if len(self.results) == len(self._messages) and (is_refused or not self._awaited_echoes):
            self._finished.set()
