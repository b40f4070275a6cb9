"""Events on stdout, or alerts in the log."""

import contextlib
import json
import logging
from collections.abc import Callable

from vishwatch.events import AlertEvent, Event, StateEvent
from vishwatch.health import OutputHealth
from vishwatch.mqtt.topics import ONLINE
from vishwatch.outputs.base import Output
from vishwatch.terminal.dashboard import DashboardState
from vishwatch.terminal.messages import format_message

log = logging.getLogger(__name__)


class _TerminalOutput(Output):
    name = "stdout"

    def __init__(self, node: str) -> None:
        self._node, self._dashboard = node, DashboardState()


class JsonOutput(_TerminalOutput):
    def handle_event(self, event: Event) -> None:
        print(json.dumps({"type": event.kind, **event.to_payload(self._node)}), flush=True)


class TextOutput(_TerminalOutput):
    def handle_event(self, event: Event) -> None:
        if line := self._dashboard.apply_message(self._node, event.kind, event.to_payload(self._node)):
            print(line, flush=True)


class AlertLogOutput(_TerminalOutput):
    """For a service, whose log is on the SD card."""

    name = "log"

    def handle_event(self, event: Event) -> None:
        if isinstance(event, AlertEvent):
            log.warning("%s", format_message(event.kind, event.to_payload(self._node)).strip())


class LiveViewOutput(_TerminalOutput):
    def __init__(self, node: str, get_level_dbfs: Callable[[], float | None]) -> None:
        super().__init__(node)
        self._get_level_dbfs, self._view = get_level_dbfs, contextlib.ExitStack()

    def start(self) -> None:
        from vishwatch.terminal.live import create_live_view

        self._set_availability(ONLINE)
        self._view.enter_context(create_live_view(self._dashboard, self._update_level))

    def handle_event(self, event: Event) -> None:
        self._dashboard.apply_message(self._node, event.kind, event.to_payload(self._node))
        if isinstance(event, StateEvent):
            self._set_availability("no broker" if event.outputs.get("mqtt") is OutputHealth.FAILING else ONLINE)

    def close(self, is_timed_out: Callable[[], bool]) -> None:
        self._view.close()

    def _set_availability(self, availability: str) -> None:
        self._dashboard.apply_message(self._node, "availability", {"availability": availability})

    def _update_level(self) -> None:
        self._dashboard.apply_message(self._node, "stats", {"input_level_dbfs": self._get_level_dbfs()})
