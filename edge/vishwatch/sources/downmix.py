"""Mixing a microphone's channels to mono without phase cancellation."""

import numpy as np

from vishwatch.core.spectrum import Floats

_DECAY_PER_BLOCK = 0.9  # A time constant of 5 s, at LIVE_CHUNK_S.
_MIN_CORRELATION = 0.5  # Below it a channel keeps its polarity, so that unrelated channels cause no clicks.


class Downmixer:
    """Inverts each channel that is in opposite phase to the loudest, as a balanced line on a stereo input is."""

    def __init__(self, channel_count: int) -> None:
        self._covariance = np.zeros((channel_count, channel_count))
        self._weights = np.full(channel_count, 1 / channel_count, np.float32)

    def mix_channels(self, samples: Floats) -> Floats:
        """From [sample, channel] to [sample, 1]."""
        differences = samples[1:] - samples[:-1]  # A high-pass filter: common-mode hum must not decide.
        self._covariance = _DECAY_PER_BLOCK * self._covariance + differences.T @ differences
        powers = self._covariance.diagonal()
        shared = self._covariance[loudest := powers.argmax()]
        is_correlated = shared**2 > _MIN_CORRELATION**2 * powers * powers[loudest]
        self._weights[is_correlated] = np.sign(shared[is_correlated]) * self._weights[loudest]
        mono: Floats = samples @ self._weights[:, None]
        return mono
