"""Tests of whether two channels carry the same signal."""

import numpy as np

from vishwatch.core.spectrum import VOICE_BANDS, Floats, compute_log_mel

_MAX_RESIDUAL_RATIO = 1e-6  # -60 dB: a quiet caller under hum that both channels share is far above it.
_MAX_LAG_FRAMES = 20
# Different voices stay under 0.45. One voice, delayed and with noise 10 dB below it, is usually above 0.65.
_MIN_SAME_VOICE_CORRELATION = 0.6


def is_scaled_copy(audio: Floats, reference: Floats) -> bool:
    """Silence is a copy only of silence."""
    energy, reference_energy = float(audio @ audio), float(reference @ reference)
    if not energy or not reference_energy:
        return energy == reference_energy
    residual = audio - reference * np.float32(float(audio @ reference) / reference_energy)
    return float(residual @ residual) < _MAX_RESIDUAL_RATIO * energy


def is_same_voice(mel_power: Floats, other_mel_power: Floats) -> bool:
    """Correlate two simultaneous windows' spectrograms, over the louder half of the first one's frames."""
    spectrogram, other = (compute_log_mel(power)[:, VOICE_BANDS] for power in (mel_power, other_mel_power))
    levels = spectrogram.mean(axis=1)
    frames = np.flatnonzero(levels >= np.median(levels))
    pattern = _standardize_spectrogram(spectrogram[frames])
    return any(
        pattern @ _standardize_spectrogram(other.take(frames + lag, axis=0, mode="clip")) > _MIN_SAME_VOICE_CORRELATION
        for lag in range(-_MAX_LAG_FRAMES, _MAX_LAG_FRAMES + 1)
    )


def _standardize_spectrogram(spectrogram: Floats) -> Floats:
    """Remove the frequency response and the loudness envelope, which different voices can share."""
    centered = spectrogram - spectrogram.mean(axis=0)
    centered -= centered.mean(axis=1, keepdims=True)
    unit_vector: Floats = centered.ravel() / (np.linalg.norm(centered) + 1e-9)
    return unit_vector
