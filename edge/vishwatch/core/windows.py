"""Cuts a stream at any rate into overlapping 16 kHz windows. How it arrived in blocks makes no difference."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr

from vishwatch.core.spectrum import MEL_BANDS, RATE_HZ, STEP_SAMPLES, Floats, attenuate_hum, compute_mel_power

_MIN_WINDOW_SAMPLES = RATE_HZ // 4  # Less than this, left at a stream's end, is not worth a window.
_MARGIN_SAMPLES = 640  # 40 ms: a whole number of samples at every usual rate.
_RECOMPUTED_FRAMES = 4  # Those that reached the end of the audio when they were first computed.


class Window(NamedTuple):
    audio: Floats
    mel_power: Floats
    end_s: float
    new_s: float  # How much of it no earlier window held.
    spectrum_s: float  # What resampling and the mel frames took.


class WindowBuffer:
    def __init__(self, rate_hz: int, window_s: float, hop_s: float) -> None:
        self._ratio = rate_hz / RATE_HZ
        self._window_samples, self._hop_samples = round(window_s * RATE_HZ), round(hop_s * RATE_HZ)
        self._reset_buffer(0.0)

    def _reset_buffer(self, start_s: float) -> None:
        self._start_s = start_s
        self._input: list[Floats] = []  # At the stream's own rate; it ends at `_received`.
        self._received = 0
        self._position = 0  # At 16 kHz.
        self._audio = np.empty(0, np.float32)
        self._mel_power = np.empty((0, MEL_BANDS), np.float32)

    def push(self, block: Floats) -> Iterator[Window]:
        self._input.append(block)
        self._received += len(block)
        while self._to_input_index(self._position + self._next_samples) <= self._received:
            yield self._advance_window(self._next_samples)

    def flush(self) -> Iterator[Window]:
        """A last window that reaches the stream's end."""
        remaining = (int(self._received / self._ratio) - self._position) // STEP_SAMPLES * STEP_SAMPLES
        if remaining >= _MIN_WINDOW_SAMPLES:
            yield self._advance_window(remaining)

    def skip(self, gap_s: float, rate_hz: int) -> None:
        """Audio was lost. A window across the gap would hold a splice, which sounds synthetic."""
        self._reset_buffer(self._start_s + self._received / self._ratio / RATE_HZ + gap_s)
        self._ratio = rate_hz / RATE_HZ

    @property
    def _next_samples(self) -> int:
        return self._hop_samples if self._position else self._window_samples

    def _to_input_index(self, position: int) -> int:
        return round(position * self._ratio)

    def _advance_window(self, samples: int) -> Window:
        start_s = time.perf_counter()
        overlap = 2 * _MARGIN_SAMPLES if self._position else 0
        buffered = np.concatenate(self._input) if len(self._input) > 1 else self._input[0]
        first = self._received - len(buffered)
        start, end = (self._to_input_index(self._position + offset) - first for offset in (-overlap, samples))
        chunk = buffered[start:end]
        self._position += samples
        self._input = [buffered[max(0, self._to_input_index(self._position - 2 * _MARGIN_SAMPLES) - first) :]]

        # The chunk's start is a warm-up for the resampler, then a better copy of the last window's end.
        new_audio = self._resample(chunk, overlap + samples)[overlap // 2 :]
        self._audio = np.concatenate([self._audio[samples:-_MARGIN_SAMPLES], new_audio])
        reused = self._mel_power[samples // STEP_SAMPLES : -_RECOMPUTED_FRAMES]
        self._mel_power = np.concatenate([reused, compute_mel_power(self._audio[len(reused) * STEP_SAMPLES :])])
        end_s = self._start_s + self._position / RATE_HZ
        mel_power = attenuate_hum(self._mel_power)
        return Window(self._audio, mel_power, end_s, samples / RATE_HZ, time.perf_counter() - start_s)

    def _resample(self, chunk: Floats, samples: int) -> Floats:
        """A streaming resampler would hold audio back for tens of milliseconds, and with it the verdict."""
        if self._ratio == 1:
            return chunk
        # soxr assumes silence beyond both ends, so a DC offset would ring there.
        ramp = np.linspace(chunk[0], chunk[-1], len(chunk), dtype=np.float32)
        resampled = np.resize(soxr.resample(chunk - ramp, self._ratio, 1), samples)
        restored: Floats = resampled + np.linspace(chunk[0], chunk[-1], samples, dtype=np.float32)
        return restored
