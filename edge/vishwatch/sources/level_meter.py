"""The input's level, and whether it is muted or clipping."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from vishwatch.health import InputHealth
from vishwatch.sources.base import AudioBlock

_WINDOW_S = 3.0
_UPDATE_INTERVAL_S = 0.5
_SILENCE_THRESHOLD_DBFS = -92.0  # About one step of 16-bit audio; a live microphone's self-noise is well above it.
_FULL_SCALE = 0.99
_MAX_CLIPPED_FRACTION = 0.005


def convert_to_dbfs(power: float) -> float:
    return 10 * math.log10(max(power, 1e-12))


class _BlockLevel(NamedTuple):
    duration_s: float
    energy: float
    clipped_s: float


class LevelMeter:
    """Measures over a sliding window of _WINDOW_S."""

    def __init__(self) -> None:
        self._levels: deque[_BlockLevel] = deque()
        self._since_update_s = 0.0
        self.level_dbfs: float | None = None
        self.health = InputHealth.OK

    def add_block(self, block: AudioBlock) -> None:
        samples = block.samples.ravel()
        centered = samples - samples.sum() / len(samples)
        sample_s = block.duration_s / len(samples)
        clipped_count = int(np.count_nonzero(np.abs(samples) >= _FULL_SCALE))
        energy = float(centered @ centered) * sample_s
        self._levels.append(_BlockLevel(block.duration_s, energy, clipped_count * sample_s))
        self._since_update_s += block.duration_s
        if self._since_update_s >= _UPDATE_INTERVAL_S or self.level_dbfs is None:
            self._update_level()

    def _update_level(self) -> None:
        window_s, self._since_update_s = sum(level.duration_s for level in self._levels), 0.0
        while window_s - self._levels[0].duration_s >= _WINDOW_S:
            window_s -= self._levels.popleft().duration_s
        self.level_dbfs = convert_to_dbfs(sum(level.energy for level in self._levels) / window_s)
        if window_s < _WINDOW_S - _UPDATE_INTERVAL_S:
            return
        if sum(level.clipped_s for level in self._levels) > _MAX_CLIPPED_FRACTION * window_s:
            self.health = InputHealth.CLIPPING
        else:
            self.health = InputHealth.SILENT if self.level_dbfs < _SILENCE_THRESHOLD_DBFS else InputHealth.OK
