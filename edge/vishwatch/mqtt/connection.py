"""A connection to the broker that is re-established whenever it breaks.

paho runs the network loop. Reconnecting is done here, with a new client each time: paho's own resets its back-off at
each CONNACK, and resends the message on which the broker disconnected ahead of every alert.
"""

import contextlib
import functools
import queue
import socket
import ssl
import threading
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from vishwatch.logs import get_rate_limited_logger
from vishwatch.mqtt.broker import Broker
from vishwatch.mqtt.negotiation import Negotiation

log = get_rate_limited_logger(__name__)

_KEEPALIVE_S = 10
_MIN_RETRY_DELAY_S, _MAX_RETRY_DELAY_S = 0.1, 8.0
_STABLE_CONNECTION_S = 30.0  # Longer than two nodes with one client id take to displace each other.
_MAX_UNSTABLE_CONNECTIONS = 3
_SESSION_EXPIRY_S = 3_600
_TICK_INTERVAL_S = 1.0
_CLOSE_TIMEOUT_S = 0.2
_PUBLISH_OVERHEAD_BYTES = 10

Task = Callable[[], object]


class Message(NamedTuple):
    topic: str
    payload: str
    qos: int = 0
    retain: bool = False


class PublishResult(Enum):
    ACCEPTED = auto()
    NO_SUBSCRIBER = auto()
    REFUSED = auto()


def _create_socket_pair() -> tuple[socket.socket, socket.socket]:
    for end in (pair := socket.socketpair()):
        end.setblocking(False)
    return pair


paho._socketpair_compat = _create_socket_pair  # paho's own wakes its loop through a listening TCP port.


class _Client(paho.Client):
    """Its network thread only queues tasks, so no lock is shared with paho. None marks the end of the connection."""

    tasks: queue.SimpleQueue[Task | None]
    loop_ended: threading.Event

    def loop_forever(self, *arguments: Any, **options: Any) -> Any:
        with contextlib.suppress(Exception):  # A malformed packet ends the connection, as any other fault does.
            super().loop_forever(*arguments, **options)
        self.tasks.put(None)
        self.loop_ended.set()


class MqttConnection:
    """The `on_` hooks and submitted tasks run in the connection's thread. Only they may call `publish_message`."""

    logs_status = True  # Otherwise the caller reports `problem`.

    def __init__(self, broker: Broker, client_id: str, will: Message | None = None, persistent: bool = False) -> None:
        self.broker, self._client_id, self._will, self._is_persistent = broker, client_id, will, persistent
        self.subscriptions: list[str] = []
        self.problems: dict[str, str] = {}  # By what they concern: "connection", "subscription" or a topic.
        self.first_attempt_finished = threading.Event()
        self._negotiation = Negotiation()
        self._client: _Client | None = None  # None unless the broker has accepted the connection.
        self._unacknowledged: dict[int, tuple[Message, Callable[[PublishResult], object]]] = {}
        self._closing, self._triggers_will = threading.Event(), False
        self._unstable_count = 0
        self._thread = threading.Thread(target=self._maintain_connection, name="mqtt", daemon=True)

    @property
    def problem(self) -> str:
        return "; ".join(self.problems.copy().values())

    def on_connect(self) -> None:
        pass

    def on_message(self, topic: str, payload: bytes, is_retained: bool) -> None:
        pass

    def on_tick(self) -> None:
        """Called at least every _TICK_INTERVAL_S while connected."""

    def open_connection(self) -> None:
        self._thread.start()

    def submit_task(self, task: Task) -> None:
        """Thread-safe. The task is dropped unless it can run on the current connection."""
        if client := self._client:
            client.tasks.put(task)

    def close_connection(self, *, trigger_will: bool = False) -> None:
        self._triggers_will = trigger_will
        self._closing.set()
        self.submit_task(lambda: None)
        self._thread.join(_CLOSE_TIMEOUT_S)

    def publish_message(self, message: Message, on_result: Callable[[PublishResult], object] = lambda _: None) -> None:
        assert self._client is not None
        size_bytes = len(message.topic.encode()) + len(message.payload.encode()) + _PUBLISH_OVERHEAD_BYTES
        if size_bytes > (limit := self._negotiation.max_packet_bytes):
            problem = f"takes packets of up to {limit} bytes, too few for {message.topic}: raise its max_packet_size"
            self._report_problem(message.topic, problem)
            on_result(PublishResult.REFUSED)
        else:
            self._unacknowledged[self._client.publish(*self._downgrade_message(message)).mid] = message, on_result

    def _downgrade_message(self, message: Message) -> Message:
        qos, retain = min(message.qos, self._negotiation.max_qos), message.retain and self._negotiation.can_retain
        return message._replace(qos=qos, retain=retain)

    def _maintain_connection(self) -> None:
        delay_s = _MIN_RETRY_DELAY_S
        while not self._closing.is_set():
            start_s, self._end_cause = time.monotonic(), ""
            was_accepted = self._attempt_connection()
            if self._closing.is_set() or self._negotiation.prepare_immediate_retry():
                continue
            if was_accepted and time.monotonic() - start_s > _STABLE_CONNECTION_S:
                delay_s = _MIN_RETRY_DELAY_S
            self._unstable_count = self._unstable_count + 1 if was_accepted else 0
            self._report_problem("connection", self._end_cause or self._describe_disconnect())
            self.first_attempt_finished.set()
            self._closing.wait(delay_s)
            delay_s = min((4 if was_accepted else 2) * delay_s, _MAX_RETRY_DELAY_S)

    def _describe_disconnect(self) -> str:
        if self._unstable_count < _MAX_UNSTABLE_CONNECTIONS:
            return "closed the connection, or stopped answering"
        return (
            "keeps closing the connection: if another node has the same name, give each its own --node or --instance;"
            " otherwise see the broker's log"
        )

    def _attempt_connection(self) -> bool:
        """Serve one connection until it ends, and return whether the broker had accepted it."""
        client = self._create_client()
        try:
            self._connect_client(client)
            self._run_tasks(client)
        except ssl.SSLCertVerificationError as error:
            self._end_cause = f"is not trusted ({error.verify_message}): check its name, --mqtt-ca-file and the clock"
        except OSError as error:
            self._end_cause = f"cannot be reached ({error.strerror or error})"
        except Exception as error:
            log.exception("the connection to the broker failed")
            self._end_cause = f"cannot be used ({error})"
        was_accepted, self._client = self._client is not None, None
        if isinstance(connection := client.socket(), socket.socket) and self._triggers_will:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            client.loop_ended.wait(_CLOSE_TIMEOUT_S)
        elif client.disconnect() == paho.MQTT_ERR_SUCCESS:
            client.loop_ended.wait(_CLOSE_TIMEOUT_S)
        return was_accepted

    def _create_client(self) -> _Client:
        protocol, tasks = self._negotiation.protocol, queue.SimpleQueue[Task | None]()
        clean_session = None if protocol == paho.MQTTv5 else not self._is_persistent
        client = _Client(
            CallbackAPIVersion.VERSION2, self._client_id, clean_session, protocol=protocol, reconnect_on_failure=False
        )

        def defer_callback(handler: Callable[..., None]) -> Callable[..., None]:
            return lambda _client, _userdata, *arguments: tasks.put(functools.partial(handler, *arguments))

        client.tasks, client.loop_ended = tasks, threading.Event()
        client.on_connect = lambda owner, _userdata, _flags, reason, properties: tasks.put(
            functools.partial(self._handle_connack, owner, reason, properties)
        )
        client.on_disconnect = defer_callback(self._handle_disconnect)
        client.on_subscribe = defer_callback(self._handle_suback)
        client.on_publish = defer_callback(self._handle_puback)
        client.on_message = defer_callback(lambda item: self.on_message(item.topic, bytes(item.payload), item.retain))
        if self.broker.user:
            client.username_pw_set(self.broker.user, self.broker.password or None)
        if self.broker.tls:
            client.tls_set_context(self.broker.tls)
        if self._will:
            client.will_set(*self._downgrade_message(self._will))
        return client

    def _connect_client(self, client: _Client) -> None:
        session: dict[str, Any] = {}
        if self._is_persistent and self._negotiation.protocol == paho.MQTTv5:
            session = {"clean_start": False, "properties": Properties(PacketTypes.CONNECT)}  # type: ignore[no-untyped-call]
            session["properties"].SessionExpiryInterval = _SESSION_EXPIRY_S
        client.connect(self.broker.host, self.broker.port, _KEEPALIVE_S, **session)
        self._negotiation.record_connect_sent()
        if isinstance(connection := client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a verdict can wait 40 ms.
        client.loop_start()

    def _run_tasks(self, client: _Client) -> None:
        start_s = time.monotonic()
        while not self._closing.is_set():
            with contextlib.suppress(queue.Empty):
                if (task := client.tasks.get(timeout=_TICK_INTERVAL_S)) is None:
                    return
                task()
            if self._client:
                self.on_tick()
            if time.monotonic() - start_s > _STABLE_CONNECTION_S:
                self._unstable_count = 0

    def _handle_connack(self, client: _Client, reason: ReasonCode, properties: Properties) -> None:
        if not self._negotiation.apply_connack(reason, properties):
            if reason.is_failure:
                is_login = reason in ("Not authorized", "Bad user name or password")
                advice = "check the user and the password" if is_login else "see the broker's log"
                self._end_cause = f"refused the {'login' if is_login else 'connection'} ({reason}): {advice}"
            client.tasks.put(None)
            return
        self._client, self._unacknowledged, self.problems = client, {}, {}
        if self._unstable_count >= _MAX_UNSTABLE_CONNECTIONS:
            self._report_problem("connection", self._describe_disconnect())
        if limitation := self._negotiation.describe_limitation():
            self._report_problem("capabilities", limitation)
        if self.subscriptions:
            client.subscribe([(topic, self._negotiation.max_qos) for topic in self.subscriptions])
        else:
            self._log_connected()
        self.on_connect()
        self.first_attempt_finished.set()

    def _handle_disconnect(self, flags: paho.DisconnectFlags, reason: ReasonCode, _properties: object) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            advice = ": another node has the same name" if reason == "Session taken over" else ""
            self._end_cause = f"closed the connection ({reason}){advice}"

    def _handle_suback(self, _message_id: int, reasons: list[ReasonCode], _properties: object) -> None:
        refusals = [pair for pair in zip(self.subscriptions, reasons, strict=False) if pair[1].is_failure]
        for topic, reason in refusals:
            self._report_problem("subscription", f"refused the subscription to {topic} ({reason}): allow this user it")
        if not refusals:
            self._log_connected()

    def _handle_puback(self, message_id: int, reason: ReasonCode, _properties: object) -> None:
        message, on_result = self._unacknowledged.pop(message_id)
        if reason.is_failure:
            problem = f"refused a message to {message.topic} ({reason}): allow this user that topic"
            self._report_problem(message.topic, problem)
            on_result(PublishResult.REFUSED)
        else:
            self.problems.pop(message.topic, None)
            on_result(PublishResult.NO_SUBSCRIBER if reason == "No matching subscribers" else PublishResult.ACCEPTED)

    def _report_problem(self, subject: str, problem: str) -> None:
        self.problems[subject] = f"the broker at {self.broker} {problem}"
        if self.logs_status:
            log.warning("%s", self.problems[subject])

    def _log_connected(self) -> None:
        if self.logs_status:
            log.info("connected to the broker at %s", self.broker)
