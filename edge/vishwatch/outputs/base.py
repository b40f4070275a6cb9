"""The output interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from vishwatch.events import Event
from vishwatch.health import BLOCKED_AFTER_S, OutputHealth


class Output(ABC):
    """The constructor validates settings. `check_health` and `find_delivery_problem` are called from the detection
    thread, and must not block. The other methods run in the output's own thread, and may block or raise."""

    name: str  # Its key in the `state` payload.
    has_timers = False
    max_delay_s = BLOCKED_AFTER_S  # An event that waits longer makes it `blocked`.

    def start(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def handle_event(self, event: Event) -> None: ...

    def run_timers(self) -> None:  # noqa: B027
        """With `has_timers`, it is called a few times a second."""

    def check_health(self) -> OutputHealth:
        return OutputHealth.OK

    def find_delivery_problem(self, alert_id: str) -> str | None:
        """For a self-test: why an alert that `handle_event` accepted has not arrived, or None if it has."""
        return None if self.check_health() is OutputHealth.OK else "it is failing: see the log"

    def close(self, is_timed_out: Callable[[], bool]) -> None:  # noqa: B027
        """Finish deliveries until `is_timed_out`, and raise VishwatchError if some remain."""
