"""The daemon's own metrics."""

import math
import time
from collections import deque
from collections.abc import Iterable, Sequence

from vishwatch.core.scorer import StageTimings
from vishwatch.daemon import machine
from vishwatch.events import StatsEvent, round_optional
from vishwatch.logs import get_rate_limited_logger
from vishwatch.sources.base import Source, get_max_level_dbfs

log = get_rate_limited_logger(__name__)

_MAX_TIMED_WINDOWS = 1_000

Percentiles = dict[str, float | None]


def compute_percentiles(values: Iterable[float]) -> Percentiles:
    """By the nearest-rank method."""
    ranked = sorted(values)
    return {
        f"p{rank}": round(ranked[math.ceil(rank / 100 * len(ranked)) - 1], 3) if ranked else None
        for rank in (50, 95, 99)
    }


def summarize_timings(timings: Sequence[StageTimings]) -> dict[str, Percentiles]:
    return {
        "gate_ms": compute_percentiles(timing.vad_ms for timing in timings),
        "features_ms": compute_percentiles(timing.features_ms for timing in timings),
        "inference_ms": compute_percentiles(timing.inference_ms for timing in timings),
    }


class StatsCollector:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._timings: deque[StageTimings] = deque(maxlen=_MAX_TIMED_WINDOWS)
        self._latencies_ms: deque[float] = deque(maxlen=_MAX_TIMED_WINDOWS)
        self._started_at_s = self.reported_at_s = time.monotonic()
        self._cpu_s, self._overload_total = time.process_time(), 0.0

    def add_timings(self, timings: StageTimings, latency_ms: float) -> None:
        self._timings.append(timings)
        self._latencies_ms.append(latency_ms)

    def create_event(self) -> StatsEvent:
        """Timings are those of the latest windows with speech; `cpu_percent` is since the previous event."""
        now_s, cpu_s = time.monotonic(), time.process_time()
        cpu_percent = 100 * (cpu_s - self._cpu_s) / max(now_s - self.reported_at_s, 1e-3)
        self.reported_at_s, self._cpu_s = now_s, cpu_s
        self._log_overload()
        return StatsEvent(
            {
                **summarize_timings(self._timings),
                "latency_ms": compute_percentiles(self._latencies_ms),
                "uptime_s": round(now_s - self._started_at_s, 1),
                "cpu_percent": round(cpu_percent, 2),
                "memory_mb": machine.read_memory_mb(),
                "peak_memory_mb": machine.read_memory_mb("VmHWM"),
                "temperature_c": machine.read_temperature_c(),
                "throttled": machine.is_throttled(),
                "dropped_audio_s": round(sum(source.dropped_s for source in self._sources), 2),
                "overflows": sum(source.overflow_count for source in self._sources),
                "gaps": sum(source.gap_count for source in self._sources),
                "refusals": sum(source.refusal_count for source in self._sources),
                "input_level_dbfs": round_optional(get_max_level_dbfs(self._sources), 1),
            }
        )

    def _log_overload(self) -> None:
        total = sum(source.overflow_count + (0 if source.is_lossless else source.dropped_s) for source in self._sources)
        if total > self._overload_total:
            self._overload_total = total
            log.warning("audio was lost because this machine is too busy: `vishwatch bench` says if it can keep up")
