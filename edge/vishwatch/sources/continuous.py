"""The base of sources that are one stream without signalling: a microphone, a pipe or a file."""

import threading
import time

from vishwatch.core.spectrum import Floats
from vishwatch.health import InputHealth
from vishwatch.sources.base import STALL_TIMEOUT_S, AudioBlock, CallStarted, Source, SourceItem
from vishwatch.sources.level_meter import LevelMeter

STREAM_ID = 0


class ContinuousSource(Source):
    """It is expected to deliver audio at all times, so a stall is a fault."""

    def __init__(self, name: str, max_queued_items: int) -> None:
        super().__init__(name, max_queued_items)
        self._stalled_health = InputHealth.MISSING
        self._meter = LevelMeter()
        self._position_s = 0.0

    @property
    def level_dbfs(self) -> float | None:
        return self._meter.level_dbfs

    def check_health(self) -> InputHealth | None:
        if time.monotonic() - self._last_read_s > STALL_TIMEOUT_S and not self._items:
            self._meter = LevelMeter()
            return self._stalled_health
        return None if self._meter.level_dbfs is None else self._meter.health

    def start(self, wakeup: threading.Event) -> None:
        self._last_read_s = time.monotonic()
        self._items.append(CallStarted(STREAM_ID, is_private=True))
        super().start(wakeup)

    def read_item(self) -> SourceItem | None:
        if isinstance(item := super().read_item(), AudioBlock) and item.stream_id == STREAM_ID:
            self._meter.add_block(item)
            self._last_read_s = time.monotonic()
        return item

    def _emit_samples(self, samples: Floats, rate_hz: int) -> None:
        if len(samples):
            block = AudioBlock(STREAM_ID, samples, rate_hz, self._position_s, time.monotonic())
            self._position_s = block.end_s
            self._emit_item(block)

    def _insert_gap(self, gap_s: float) -> None:
        self._position_s += gap_s
        self.gap_count += 1
