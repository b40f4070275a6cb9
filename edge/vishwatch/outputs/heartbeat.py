"""Requests a URL while the inputs are healthy, so that a monitoring service notices a dead or deaf node."""

import math
import time

from vishwatch.events import Event, StateEvent, StatsEvent
from vishwatch.health import OutputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.notify.http import TIMEOUT_S, DeliveryError, HttpEndpoint
from vishwatch.outputs.base import Output

log = get_rate_limited_logger(__name__)

_INTERVAL_S, _RETRY_INTERVAL_S = 120.0, 20.0


class HeartbeatOutput(Output):
    """Driven by events, not by a timer, so that it stops if detection does."""

    name = "heartbeat"
    max_delay_s = 2 * TIMEOUT_S

    def __init__(self, url: str) -> None:
        self._endpoint = HttpEndpoint(url, "heartbeat_url")
        self._are_inputs_healthy, self._due_at_s = False, -math.inf
        self._problem: str | None = None

    def handle_event(self, event: Event) -> None:
        if isinstance(event, StateEvent):
            self._are_inputs_healthy = event.input_health.is_judged
        if (
            isinstance(event, StateEvent | StatsEvent)
            and self._are_inputs_healthy
            and time.monotonic() >= self._due_at_s
        ):
            try:
                self._endpoint.send_request()
                self._problem = None
            except DeliveryError as error:
                self._problem = str(error)
                log.warning("heartbeat: %s", error)
            self._due_at_s = time.monotonic() + (_RETRY_INTERVAL_S if self._problem else _INTERVAL_S)

    def check_health(self) -> OutputHealth:
        return OutputHealth.FAILING if self._problem else OutputHealth.OK

    def find_delivery_problem(self, alert_id: str) -> str | None:
        return self._problem or (None if self._are_inputs_healthy else "it is withheld while an input is unhealthy")
