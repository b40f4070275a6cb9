"""One self-test in progress: the sample call through the detector, then its alert through every output."""

import time
from collections.abc import Mapping
from concurrent.futures import Future

from vishwatch.controls import SelftestReport
from vishwatch.daemon.dispatcher import Dispatcher
from vishwatch.events import AlertEvent, CallEndedEvent, CallStartedEvent, Event
from vishwatch.health import InputHealth

_DELIVERY_TIMEOUT_S = 15.0


class Selftest:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.requests: list[Future[SelftestReport]] = []
        self._alert: AlertEvent | None = None
        self._alerted_at_s = 0.0

    def handle_event(self, event: Event) -> None:
        """Only events that are marked as a test go out, so verdicts do not; and only one alert does."""
        if isinstance(event, AlertEvent) and not self._alert:
            self._alert, self._alerted_at_s = event, time.monotonic()
        if event is self._alert or isinstance(event, CallStartedEvent | CallEndedEvent):
            self._dispatcher.dispatch_event(event)

    def try_finish(self, input_healths: Mapping[str, InputHealth | None]) -> bool:
        """Call this repeatedly once the sample has ended. When it returns True, every request has its report."""
        report: SelftestReport = {f"input {name}": _describe_problem(health) for name, health in input_healths.items()}
        report["detector"] = None if self._alert else "the sample call raised no alert: use the model cnn"
        if self._alert:
            problems = self._dispatcher.find_delivery_problems(self._alert.id)
            if (
                any(problems.values()) or None in input_healths.values()
            ) and time.monotonic() - self._alerted_at_s < _DELIVERY_TIMEOUT_S:
                return False
            self._dispatcher.store.cancel_deliveries(self._alert.id)  # Arriving hours later, it would only confuse.
            report |= problems
        for request in self.requests:
            if request.set_running_or_notify_cancel():
                request.set_result(report)
        return True


def _describe_problem(health: InputHealth | None) -> str | None:
    if health is None:
        return "it is still connecting"
    return None if health.is_judged else health.advice or f"it is {health}: the daemon's log says why"
