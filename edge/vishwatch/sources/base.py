"""The source interface: a producer thread, and a bounded queue that the detection thread reads."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from vishwatch.core.spectrum import Floats
from vishwatch.health import InputHealth

STALL_TIMEOUT_S = 2.0


class CallStarted(NamedTuple):
    stream_id: int  # Unique within the source.
    call_id: str | None = None  # None without signalling: speech then delimits any number of calls on the stream.
    caller: str | None = None
    is_private: bool = False  # Whether it may be talk in a room.
    is_test: bool = False


class AudioBlock(NamedTuple):
    stream_id: int
    samples: Floats  # [sample, channel], full scale at 1.
    rate_hz: int
    start_s: float  # In the stream. It is later than the previous block's end if audio was lost.
    captured_at_s: float  # When its last sample arrived, on the monotonic clock.

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate_hz

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @property
    def started_at_s(self) -> float:
        """When its first sample was captured, if the source is live."""
        return self.captured_at_s - self.duration_s


class CallEnded(NamedTuple):
    stream_id: int
    warning: str | None = None  # Why all or part of its audio was not delivered.
    duration_s: float | None = None  # By the signalling, if that differs from the audio's.


SourceItem = CallStarted | AudioBlock | CallEnded


class Source(ABC):
    """Subclasses implement `_produce_items`, which runs in its own thread so that no input can block the daemon."""

    is_lossless = False  # Whether a full queue blocks the producer. Otherwise the oldest audio is dropped.
    is_acoustic = False  # Whether it may capture our own spoken warning.

    def __init__(self, name: str, max_queued_items: int) -> None:
        self.name = name
        self.dropped_s = 0.0
        self.gap_count = self.overflow_count = 0
        self._error: Exception | None = None
        self._items: deque[SourceItem] = deque()
        self._max_queued_items = max_queued_items
        self._queue_changed = threading.Condition()
        self._closing = threading.Event()
        self._has_producer_returned = False
        self._thread = threading.Thread(target=self._run_producer, name="source", daemon=True)

    @property
    def level_dbfs(self) -> float | None:
        return None

    @property
    def refusal_count(self) -> int:
        return 0

    @property
    def is_hung(self) -> bool:
        """Whether only a restart of the process is likely to recover it."""
        return False

    @abstractmethod
    def check_health(self) -> InputHealth | None:
        """Return None while that is not yet known."""

    def start(self, wakeup: threading.Event) -> None:
        """`wakeup` is set whenever `read_item` has something new to return or to raise."""
        self._wakeup = wakeup
        self._thread.start()

    def read_item(self) -> SourceItem | None:
        """Never blocks. After the last item it raises EOFError, or the exception that ended the producer."""
        with self._queue_changed:
            if self._items:
                self._queue_changed.notify()
                return self._items.popleft()
            if self._has_producer_returned:
                raise self._error or EOFError
            return None

    def close(self) -> None:
        self._closing.set()
        with self._queue_changed:
            self._queue_changed.notify()

    @abstractmethod
    def _produce_items(self) -> None:
        """Call `_emit_item` until the input ends or `_closing` is set."""

    def _emit_item(self, item: SourceItem) -> None:
        with self._queue_changed:
            while self.is_lossless and len(self._items) >= self._max_queued_items and not self._closing.is_set():
                self._queue_changed.wait()
            self._items.append(item)
            if len(self._items) > self._max_queued_items:
                self._drop_oldest_blocks()
        self._wakeup.set()

    def _drop_oldest_blocks(self) -> None:
        """Drop the audio in the older half of the queue: single blocks would leave no window whole."""
        oldest = [self._items.popleft() for _ in range(len(self._items) // 2)]
        self.dropped_s += sum(item.duration_s for item in oldest if isinstance(item, AudioBlock))
        self._items.extendleft(item for item in reversed(oldest) if not isinstance(item, AudioBlock))

    def _run_producer(self) -> None:
        try:
            self._produce_items()
        except Exception as error:
            self._error = error
        self._has_producer_returned = True
        self._wakeup.set()


def get_max_level_dbfs(sources: Iterable[Source]) -> float | None:
    return max((level for source in sources if (level := source.level_dbfs) is not None), default=None)
