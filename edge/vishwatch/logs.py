"""Logging for a process that runs for months: rate-limited, and never blocking its caller."""

import contextlib
import logging
import math
import queue
import threading
import time
from collections.abc import Iterator

_REPEAT_INTERVAL_S = 900.0
_MAX_TRACKED_MESSAGES = 100
_MAX_QUEUED_RECORDS = 1_000
_DRAIN_TIMEOUT_S = 0.3


class RateLimitFilter(logging.Filter):
    """Passes each distinct message once in _REPEAT_INTERVAL_S, so that a recurring fault cannot wear out an SD card."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at_s: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        message, now_s = record.getMessage(), time.monotonic()
        if now_s - self._logged_at_s.get(message, -math.inf) <= _REPEAT_INTERVAL_S:
            return False
        self._logged_at_s = dict([*self._logged_at_s.items()][-_MAX_TRACKED_MESSAGES:]) | {message: now_s}
        return True


def get_rate_limited_logger(name: str) -> logging.Logger:
    logger = logging.getLogger(name)
    logger.filters = [RateLimitFilter()]
    return logger


class _DroppingQueueHandler(logging.Handler):
    def __init__(self, records: queue.Queue[logging.LogRecord | None]) -> None:
        super().__init__()
        self._records = records

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self._records.put_nowait(record)


@contextlib.contextmanager
def log_in_background(logger: logging.Logger) -> Iterator[None]:
    """A blocked stderr must not stall detection. logging's QueueListener would wait for it without a timeout."""
    handlers, records = logger.handlers, queue.Queue[logging.LogRecord | None](_MAX_QUEUED_RECORDS)

    def write_records() -> None:
        while record := records.get():
            for handler in handlers:
                handler.emit(record)

    writer = threading.Thread(target=write_records, name="log", daemon=True)
    writer.start()
    logger.handlers = [_DroppingQueueHandler(records)]
    try:
        yield
    finally:
        logger.handlers = handlers
        with contextlib.suppress(queue.Full):
            records.put_nowait(None)
        writer.join(_DRAIN_TIMEOUT_S)
