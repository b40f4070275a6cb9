import contextlib
import json
import logging
import signal
import sys
import time
import uuid
from argparse import Namespace
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from vishwatch.alert_command import parse_command, run_command
from vishwatch.errors import UsageError, VishwatchError
from vishwatch.events import Payload
from vishwatch.mqtt.broker import Broker
from vishwatch.mqtt.connection import MqttConnection
from vishwatch.mqtt.topics import build_topic
from vishwatch.settings import load_settings
from vishwatch.terminal.dashboard import DashboardState
from vishwatch.terminal.text import escape_control_characters

log = logging.getLogger(__name__)

_MAX_PAYLOAD_BYTES = 16_384
_MAX_REMEMBERED_ALERTS = 10_000
_MAX_CONCURRENT_COMMANDS = 4
_MAX_QUEUED_LINES = 100_000
_MAX_NODE_LENGTH = 256


class _Watcher(MqttConnection):
    def __init__(self, broker: Broker, command: list[str], *, prints_lines: bool) -> None:
        super().__init__(broker, f"vishwatch-watch-{uuid.uuid4().hex[:7]}", persistent=True)
        self.subscriptions = [build_topic("+", "+")]
        self.dashboard, self._command = DashboardState(), command
        self.lines: deque[str] = deque(maxlen=_MAX_QUEUED_LINES if prints_lines else 0)
        self.executor = ThreadPoolExecutor(_MAX_CONCURRENT_COMMANDS)
        self._alert_hashes: deque[int] = deque(maxlen=_MAX_REMEMBERED_ALERTS)

    def on_message(self, topic: str, payload: bytes, is_retained: bool) -> None:
        _, node, kind = topic.split("/")
        message = _parse_payload(kind, payload)
        if message is None or (kind == "alert" and (is_retained or self._is_duplicate(message))):
            return
        if line := self.dashboard.apply_message(node, kind, message):
            node_text = escape_control_characters(node[:_MAX_NODE_LENGTH])
            self.lines.append(f"{time.strftime('%H:%M:%S')}  {node_text}  {line}")
        if kind == "alert" and self._command:
            self.executor.submit(self._run_command, message | {"node": node})

    def _is_duplicate(self, alert: Payload) -> bool:
        """An alert is published again if its acknowledgement was lost."""
        alert_hash = hash((str(alert.get("node")), str(alert.get("id") or uuid.uuid4())))
        if alert_hash in self._alert_hashes:
            return True
        self._alert_hashes.append(alert_hash)
        return False

    def _run_command(self, alert: Payload) -> None:
        try:
            run_command(self._command, alert)
        except VishwatchError as error:
            log.warning("%s", error)


def main(options: Namespace) -> int:
    settings, is_terminal = load_settings(options), sys.stdout.isatty()
    if not settings.mqtt:
        raise UsageError("no broker is set: give --mqtt mqtt://HOST, or --config FILE")
    watcher = _Watcher(Broker.from_settings(settings), parse_command(options.exec or ""), prints_lines=not is_terminal)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        if is_terminal:
            from vishwatch.terminal.live import create_live_view

            stack.enter_context(create_live_view(watcher.dashboard))
        watcher.open_connection()
        stack.callback(watcher.executor.shutdown)
        stack.callback(watcher.close_connection)
        while "subscription" not in watcher.problems:
            time.sleep(0.1)
            while watcher.lines:
                print(watcher.lines.popleft())
        return 1
    return 0


def _parse_payload(kind: str, payload: bytes) -> Payload | None:
    if not 0 < len(payload) <= _MAX_PAYLOAD_BYTES:
        return None
    if kind == "availability":
        return {kind: payload.decode(errors="replace")}
    try:
        message = json.loads(payload)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None
