"""The streaming core: audio in, a reading for each window out."""

import copy
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import ArrayLike

from vishwatch.core.channels import is_same_voice, is_scaled_copy
from vishwatch.core.decision import Decision, Outcome, Score
from vishwatch.core.model import Model
from vishwatch.core.samples import validate_samples
from vishwatch.core.scorer import StageTimings, score_window
from vishwatch.core.spectrum import RATE_HZ
from vishwatch.core.verdicts import Alert, Judgement
from vishwatch.core.windows import Window, WindowBuffer

_MIN_GAP_S = 1e-6  # Above rounding error, and below one sample.


class Reading(NamedTuple):
    """The detector's output for one window."""

    channel: int
    offset_s: float
    judgement: Judgement
    alert: Alert | None
    score: Score | None
    timings: StageTimings
    caution: Alert | None  # At most once a call, before any alert.
    outcome: Outcome  # The channel's own, with the alert or caution that another channel raised for the same voice.


@dataclass
class _ChannelState:
    buffer: WindowBuffer
    decision: Decision


class Detector:
    """Call recorders put each party on a channel, so a channel is judged separately once it differs from the first."""

    def __init__(self, model: Model, rate_hz: int = RATE_HZ) -> None:
        self._model, self.rate_hz = model, rate_hz
        self._thresholds, features = model.metadata.thresholds, model.metadata.features
        buffer = WindowBuffer(rate_hz, features.window_s, features.hop_s)
        self._channels = {0: _ChannelState(buffer, Decision(self._thresholds))}

    @property
    def alerting(self) -> bool:
        """Whether a stretch of synthetic speech that raised an alert is still in progress."""
        return any(state.decision.alerting for state in self._channels.values())

    def feed(self, samples: ArrayLike) -> list[Reading]:
        """Process the next samples, at any scale: mono, or [sample, channel]."""
        block = validate_samples(samples, self.rate_hz)
        if not block.size:
            return []
        for channel in range(1, len(block)):
            if channel not in self._channels and not is_scaled_copy(block[channel], block[0]):
                buffer = copy.deepcopy(self._channels[0].buffer)
                self._channels[channel] = _ChannelState(buffer, Decision(self._thresholds))
        states = [(channel, state) for channel, state in self._channels.items() if channel < len(block)]
        return self._judge_windows({channel: state.buffer.push(block[channel]) for channel, state in states})

    def skip(self, gap_s: float, rate_hz: int | None = None) -> None:
        """Record that `gap_s` seconds of audio were lost. The audio after them may have another `rate_hz`."""
        self.rate_hz = rate_hz or self.rate_hz
        for state in self._channels.values():
            state.buffer.skip(gap_s, self.rate_hz)

    def handle_gap(self, gap_s: float, rate_hz: int) -> list[Reading]:
        """Call it before each block. If audio was lost or the rate changes, it flushes and then skips."""
        if gap_s <= _MIN_GAP_S and rate_hz == self.rate_hz:
            return []
        readings = self.flush()
        self.skip(gap_s, rate_hz)
        return readings

    def flush(self) -> list[Reading]:
        """Judge the audio that remains at the end of the stream."""
        return self._judge_windows({channel: state.buffer.flush() for channel, state in self._channels.items()})

    def _judge_windows(self, windows: dict[int, Iterable[Window]]) -> list[Reading]:
        channels = sorted(windows)
        return [
            reading
            for simultaneous in itertools.zip_longest(*(windows[channel] for channel in channels))
            for reading in self._judge_simultaneous(
                {channel: window for channel, window in zip(channels, simultaneous, strict=True) if window}
            )
        ]

    def _judge_simultaneous(self, windows: dict[int, Window]) -> Iterator[Reading]:
        for channel, window in windows.items():
            score, timings = score_window(window, self._model)
            judgement, alert, caution = outcome = self._channels[channel].decision.update(window.end_s, score)
            if alert and any(decision.alerting for decision in self._find_same_voice(channel, windows)):
                alert = None
            if caution and any(decision.has_warned for decision in self._find_same_voice(channel, windows)):
                caution = None
            yield Reading(channel, window.end_s, judgement, alert, score, timings, caution, outcome)

    def _find_same_voice(self, channel: int, windows: dict[int, Window]) -> Iterator[Decision]:
        """Yield the decision of each other channel whose window has the voice of `channel`."""
        for other, window in windows.items():
            if other != channel and is_same_voice(windows[channel].mel_power, window.mel_power):
                yield self._channels[other].decision
