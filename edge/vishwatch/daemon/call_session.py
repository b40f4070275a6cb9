"""One stream's detector, and the calls on it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from vishwatch.core.decision import CALL_TIMEOUT_S
from vishwatch.core.detector import Detector, Reading
from vishwatch.core.model import Model
from vishwatch.core.summary import VerdictSummary
from vishwatch.core.verdicts import Verdict, discount_judgement
from vishwatch.daemon.stats import StatsCollector
from vishwatch.events import (
    AlertEvent,
    Call,
    CallEndedEvent,
    CallStartedEvent,
    CautionEvent,
    Event,
    VerdictEvent,
    generate_id,
)
from vishwatch.sources.base import STALL_TIMEOUT_S, AudioBlock


class SessionState(NamedTuple):
    verdicts: list[Verdict]  # Empty while the stream is stalled.
    is_alerting: bool
    active_call_count: int


@dataclass
class _ActiveCall:
    call: Call
    summary: VerdictSummary
    start_s: float  # Offsets in the stream.
    last_speech_s: float
    verdict: Verdict = Verdict.NO_SPEECH


class CallSession:
    """With signalling the stream is one call. Without it, a call on a channel lasts from speech to CALL_TIMEOUT_S
    without any, by the samples or by the monotonic clock."""

    def __init__(self, template: Call, model: Model, stats: StatsCollector, emit: Callable[[Event], None]) -> None:
        """Each call is a copy of `template`, whose `call_id` is empty if there is no signalling."""
        self._template, self._model, self._stats, self._emit = template, model, stats, emit
        self._is_signalled = bool(template.call_id)
        self._calls: dict[int, _ActiveCall] = {}  # By channel.
        self._detector: Detector | None = None
        self._origin_s = self._position_s = 0.0  # The stream offsets at which the detector's audio starts and ends.
        self._captured_at_s = self._last_speech_at_s = time.monotonic()
        if self._is_signalled:
            self._start_call(0, 0.0)

    @property
    def state(self) -> SessionState:
        verdicts = [] if self._is_stalled else [active.verdict for active in self._calls.values()]
        is_alerting = bool(self._detector and self._detector.alerting) and not self._template.is_expected
        return SessionState(verdicts, is_alerting, len(self._calls))

    @property
    def _is_stalled(self) -> bool:
        return time.monotonic() - self._captured_at_s > STALL_TIMEOUT_S

    def process_block(self, block: AudioBlock) -> None:
        if not self._detector:
            self._detector, self._origin_s = Detector(self._model, block.rate_hz), block.start_s
        else:
            self._process_readings(self._detector.handle_gap(block.start_s - self._position_s, block.rate_hz))
        self._position_s, self._captured_at_s = block.end_s, block.captured_at_s
        self._process_readings(self._detector.feed(block.samples))

    def check_timeout(self) -> None:
        """A stalled stream has no samples by which its calls could time out."""
        idle_since_s = self._last_speech_at_s if self._calls else self._captured_at_s
        if not self._is_signalled and self._is_stalled and time.monotonic() - idle_since_s > CALL_TIMEOUT_S:
            self.end_calls()

    def end_calls(self, warning: str | None = None, duration_s: float | None = None) -> None:
        if self._detector:
            self._process_readings(self._detector.flush())
        self._detector, self._position_s = None, duration_s or self._position_s
        for channel in list(self._calls):
            self._end_call(channel, warning)

    def _process_readings(self, readings: list[Reading]) -> None:
        for reading in readings:
            channel, offset_s = reading.channel, self._origin_s + reading.offset_s
            active = self._calls.get(channel)
            if active and not self._is_signalled and offset_s - active.last_speech_s > CALL_TIMEOUT_S:
                self._end_call(channel)
                active = None
            if reading.score:
                window_start_s = max(self._origin_s, offset_s - self._model.metadata.features.window_s)
                active = active or self._start_call(channel, window_start_s)
                active.summary.add_score(offset_s, reading.score, reading.outcome)
                active.last_speech_s, self._last_speech_at_s = offset_s, self._captured_at_s
                self._report_speech(active.call, reading, offset_s)
            if active:
                active.verdict = reading.judgement.verdict

    def _report_speech(self, call: Call, reading: Reading, offset_s: float) -> None:
        latency_ms = 1e3 * (time.monotonic() - self._captured_at_s)
        self._stats.add_timings(reading.timings, latency_ms)
        self._emit(VerdictEvent(call, reading.judgement, reading.channel, offset_s, latency_ms))
        for event_class, detection in ((CautionEvent, reading.caution), (AlertEvent, reading.alert)):
            if detection:
                self._emit(event_class(call, detection, self._model.name, reading.channel, offset_s))

    def _start_call(self, channel: int, start_s: float) -> _ActiveCall:
        call = replace(self._template, call_id=self._template.call_id or generate_id(), key=generate_id())
        self._calls[channel] = _ActiveCall(call, VerdictSummary(self._model.metadata.thresholds), start_s, start_s)
        self._emit(CallStartedEvent(call))
        return self._calls[channel]

    def _end_call(self, channel: int, warning: str | None = None) -> None:
        active = self._calls.pop(channel)
        judgement = active.summary.judge_speech()
        if warning:
            judgement = discount_judgement(judgement)
        duration_s = (self._position_s if self._is_signalled else active.last_speech_s) - active.start_s
        self._emit(CallEndedEvent(active.call, judgement, duration_s, active.summary.speech_s, warning))
