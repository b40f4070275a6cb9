"""One output's thread and bounded queue."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from vishwatch.errors import VishwatchError
from vishwatch.events import AlertEvent, Event
from vishwatch.health import OutputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.outputs.base import Output
from vishwatch.store.database import Transaction

log = get_rate_limited_logger(__name__)

_MAX_QUEUED_EVENTS = 10_000
_TIMER_INTERVAL_S = 0.25
_STORE_TIMEOUT_S = 1.0  # An event is stored before any output gets it, unless the disk takes longer than this.


class _Entry(NamedTuple):
    event: Event
    transaction: Transaction | None
    enqueued_at_s: float


class OutputWorker:
    def __init__(self, output: Output) -> None:
        self._output, self.name = output, output.name
        self.is_open = True
        self.is_complete = False  # Whether it closed with every event delivered.
        self._entries: deque[_Entry] = deque()
        self._queue_changed = threading.Condition()
        self._current_entry: _Entry | None = None
        self._has_lost_events = False
        self._error: str | None = None  # From the latest event.
        self._test_result: tuple[str, str | None] = "", None  # The latest test alert's id, and its error.
        self._is_timed_out: Callable[[], bool] | None = None
        self._thread = threading.Thread(target=self._run_output, name=f"output-{output.name}", daemon=True)
        self._thread.start()

    def enqueue_event(self, event: Event, transaction: Transaction | None) -> None:
        """Never blocks. A full queue drops its oldest event, and an alert only if it holds nothing else."""
        with self._queue_changed:
            if self.is_open:
                self._entries.append(_Entry(event, transaction, time.monotonic()))
            if len(self._entries) > _MAX_QUEUED_EVENTS:
                indexes = (
                    index for index, entry in enumerate(self._entries) if not isinstance(entry.event, AlertEvent)
                )
                del self._entries[next(indexes, 0)]
                self._has_lost_events = True
                log.warning("output %s is %d events behind, so the oldest are dropped", self.name, _MAX_QUEUED_EVENTS)
            self._queue_changed.notify()

    def check_health(self) -> OutputHealth:
        if (entry := self._current_entry) and time.monotonic() - entry.enqueued_at_s > self._output.max_delay_s:
            log.warning("output %s is blocked: events have waited over %d s", self.name, self._output.max_delay_s)
            return OutputHealth.BLOCKED
        return OutputHealth.FAILING if self._error else self._output.check_health()

    def find_delivery_problem(self, test_alert_id: str) -> str | None:
        handled_id, error = self._test_result
        if handled_id != test_alert_id:
            return self._error or "it is blocked"
        return error or self._output.find_delivery_problem(test_alert_id)

    def request_close(self, is_timed_out: Callable[[], bool]) -> None:
        with self._queue_changed:
            self._is_timed_out = is_timed_out
            self._queue_changed.notify()

    def wait_until_closed(self, timeout_s: float) -> bool:
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def _run_output(self) -> None:
        self._error = self._call_output(self._output.start)
        while self.is_open and (not self._is_timed_out or self._entries):
            if entry := self._dequeue_entry():
                self._handle_entry(entry)
            if self._output.has_timers and not self._entries:
                self._error = self._call_output(self._output.run_timers) or self._error
        self._call_output(self._output.close, self._is_timed_out or (lambda: True))
        self.is_complete = not self._has_lost_events

    def _dequeue_entry(self) -> _Entry | None:
        timeout_s = _TIMER_INTERVAL_S if self._output.has_timers else None
        with self._queue_changed:
            self._queue_changed.wait_for(lambda: self._entries or self._is_timed_out, timeout_s)
            return self._entries.popleft() if self._entries else None

    def _handle_entry(self, entry: _Entry) -> None:
        self._current_entry = entry
        if entry.transaction:
            entry.transaction.attempted.wait(entry.enqueued_at_s + _STORE_TIMEOUT_S - time.monotonic())
        self._error, self._current_entry = self._call_output(self._output.handle_event, entry.event), None
        if isinstance(entry.event, AlertEvent) and entry.event.call.is_test:
            self._test_result = entry.event.id, self._error

    def _call_output(self, method: Callable[..., None], *arguments: object) -> str | None:
        """Return its error."""
        try:
            method(*arguments)
        except Exception as error:
            self._has_lost_events = True
            if isinstance(error, BrokenPipeError):  # The reader has exited, as `head` does.
                self.is_open = False
            else:
                log.error("output %s: %s", self.name, error, exc_info=not isinstance(error, VishwatchError | OSError))
            return str(error) or type(error).__name__
        return None
