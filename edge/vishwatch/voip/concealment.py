"""Packet loss concealment. A gap at each lost packet would leave no window whole."""

import numpy as np

from vishwatch.core.spectrum import Floats

MAX_CONCEALED_S = 0.12
HISTORY_S = 0.04
_MIN_PITCH_HZ, _MAX_PITCH_HZ = 66, 200  # A higher pitch is matched by a multiple of its period.


def conceal_loss(before: Floats, after: Floats, sample_count: int, rate_hz: int) -> Floats:
    """Extend the audio on each side of the loss by its pitch period, and cross-fade the two."""
    forward = _extend_periodically(before, sample_count, rate_hz)
    backward = _extend_periodically(after[::-1], sample_count, rate_hz)[::-1]
    fade = np.linspace(0, 1, sample_count, dtype=np.float32)
    return forward + fade * (backward - forward)


def _extend_periodically(audio: Floats, sample_count: int, rate_hz: int) -> Floats:
    min_period, max_period = rate_hz // _MAX_PITCH_HZ, min(rate_hz // _MIN_PITCH_HZ, len(audio) * 3 // 4)
    if max_period <= min_period:
        return np.resize(audio, sample_count)
    template = audio[max(max_period - len(audio), -max_period) :]
    candidates = np.lib.stride_tricks.sliding_window_view(
        audio[-len(template) - max_period : -min_period], len(template)
    )
    period = max_period - int(np.square(candidates - template).sum(axis=1).argmin())
    return np.resize(audio[-period:], sample_count)
