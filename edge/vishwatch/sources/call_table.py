"""The calls in progress on an input that carries several, and the limits on them."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from vishwatch.audio.chunk import Chunk
from vishwatch.health import InputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.sources.base import AudioBlock, CallEnded, CallStarted, SourceItem

log = get_rate_limited_logger(__name__)

MAX_CALL_S = 12 * 3_600
_MAX_TEXT_LENGTH = 256
_FAULT_HOLD_S = 60.0


@dataclass
class _Stream:
    max_duration_s: float
    position_s: float = 0.0


class CallTable:
    """For one producer thread. A stream id that has ended, or is None, is ignored."""

    def __init__(self, name: str, emit_item: Callable[[SourceItem], None], max_calls: int) -> None:
        self._name, self._emit_item, self._max_calls = name, emit_item, max_calls
        self.refusal_count = 0
        self._streams: dict[int | None, _Stream] = {}
        self._stream_ids = itertools.count(1)
        self._fault, self._fault_at_s = InputHealth.OK, -math.inf

    @property
    def is_full(self) -> bool:
        return len(self._streams) >= self._max_calls

    def check_health(self) -> InputHealth:
        """An idle line is healthy."""
        return self._fault if time.monotonic() - self._fault_at_s < _FAULT_HOLD_S else InputHealth.OK

    def start_call(self, call_id: str | None, caller: str | None = None) -> int | None:
        """Return its stream id, or None if it is refused. Without `call_id`, speech delimits calls on the stream."""
        if self.is_full:
            self.count_refusal(f"a call was not judged, since {self._max_calls} are in progress: raise max_calls")
            return None
        stream_id = next(self._stream_ids)
        self._streams[stream_id] = _Stream(MAX_CALL_S if call_id else math.inf)
        self._emit_item(CallStarted(stream_id, _sanitize_text(call_id), _sanitize_text(caller)))
        return stream_id

    def add_chunk(self, stream_id: int | None, chunk: Chunk) -> None:
        if stream_id is None or not (stream := self._streams.get(stream_id)):
            return
        block = AudioBlock(stream_id, chunk.samples, chunk.rate_hz, stream.position_s + chunk.gap_s, time.monotonic())
        stream.position_s = block.end_s
        if block.start_s < stream.max_duration_s:
            self._emit_item(block)
        else:
            self.count_refusal(warning := f"a call is judged for at most {MAX_CALL_S // 3_600} hours")
            self.end_call(stream_id, warning)

    def end_call(self, stream_id: int | None, warning: str | None = None, duration_s: float | None = None) -> None:
        if stream_id is not None and self._streams.pop(stream_id, None) is not None:
            self._emit_item(CallEnded(stream_id, warning, duration_s))

    def end_all_calls(self, warning: str | None = None) -> None:
        for stream_id in [*self._streams]:
            self.end_call(stream_id, warning)

    def count_refusal(self, problem: str) -> None:
        """For input past a limit."""
        self.refusal_count += 1
        self.report_overload(problem)

    def report_overload(self, problem: str) -> None:
        self.report_fault(InputHealth.OVERLOADED, problem)

    def report_fault(self, health: InputHealth, problem: str) -> None:
        self._fault, self._fault_at_s = health, time.monotonic()
        log.warning("%s: %s", self._name, problem)


def _sanitize_text(text: str | None) -> str | None:
    """Bound a peer's text, and replace lone surrogates, which cannot be encoded."""
    return text[:_MAX_TEXT_LENGTH].encode(errors="replace").decode() if text else None
