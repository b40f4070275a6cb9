"""`run --exec`."""

import sys

from vishwatch.alert_command import TIMEOUT_S, parse_command, run_command
from vishwatch.events import AlertEvent, Event
from vishwatch.health import OutputHealth
from vishwatch.outputs.base import Output


class CommandOutput(Output):
    name = "exec"
    max_delay_s = TIMEOUT_S

    def __init__(self, command: str, node: str) -> None:
        self._arguments, self._node = parse_command(command), node
        self._health = OutputHealth.OK

    def handle_event(self, event: Event) -> None:
        if isinstance(event, AlertEvent):
            try:
                run_command(self._arguments, event.to_payload(self._node), stdout=sys.stderr)  # stdout may be JSON.
            except Exception:
                self._health = OutputHealth.FAILING
                raise
            self._health = OutputHealth.OK

    def check_health(self) -> OutputHealth:
        return self._health
