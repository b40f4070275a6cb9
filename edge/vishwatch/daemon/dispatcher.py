"""Fan-out of events to the store and the outputs, none of which can stall detection or another."""

import time
from collections.abc import Callable, Sequence

from vishwatch.daemon.output_worker import OutputWorker
from vishwatch.events import DetectionEvent, Event
from vishwatch.health import OutputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.outputs.base import Output
from vishwatch.store.event_store import EventStore

log = get_rate_limited_logger(__name__)

_END_OF_INPUT_TIMEOUT_S = 10.0
_STOP_TIMEOUT_S = 0.6
_CLOSE_GRACE_S = 0.3


class Dispatcher:
    def __init__(self, outputs: Sequence[Output], store: EventStore) -> None:
        self.store = store
        self._workers = [*map(OutputWorker, outputs)]

    @property
    def has_open_outputs(self) -> bool:
        return any(worker.is_open for worker in self._workers)

    def dispatch_event(self, event: Event) -> None:
        transaction = self.store.record_event(event)
        if isinstance(event, DetectionEvent) and event.call.is_expected:
            return
        for worker in self._workers:
            worker.enqueue_event(event, transaction)

    def check_health(self) -> dict[str, OutputHealth]:
        return {worker.name: worker.check_health() for worker in self._workers} | {"store": self.store.check_health()}

    def find_delivery_problems(self, alert_id: str) -> dict[str, str | None]:
        store_problem = None if (health := self.store.check_health()) is OutputHealth.OK else f"it is {health}"
        return {worker.name: worker.find_delivery_problem(alert_id) for worker in self._workers} | {
            "store": store_problem
        }

    def close(self, is_stopping: Callable[[], bool]) -> bool:
        """Drain the queues and return whether everything was delivered. Until `is_stopping`, that waits for a reader
        of stdout as long as any Unix filter would."""
        start_s = time.monotonic()

        def is_timed_out() -> bool:
            return time.monotonic() - start_s > (_STOP_TIMEOUT_S if is_stopping() else _END_OF_INPUT_TIMEOUT_S)

        for worker in self._workers:
            worker.request_close(is_timed_out)
        for worker in self._workers:
            while not worker.wait_until_closed(0.02) and not (is_stopping() and is_timed_out()):
                pass
        deadline_s = time.monotonic() + _CLOSE_GRACE_S
        for worker in self._workers:
            worker.wait_until_closed(deadline_s - time.monotonic())
        self.store.close(_CLOSE_GRACE_S if is_stopping() else _END_OF_INPUT_TIMEOUT_S)
        return all(worker.is_complete for worker in self._workers)
