"""Log-mel frames: the one spectrum that voice activity detection and the neural network share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

RATE_HZ = 16_000
FFT_SAMPLES = 512
STEP_SAMPLES = 160
FRAMES_PER_S = RATE_HZ // STEP_SAMPLES
MEL_BANDS = 80
MIN_FREQUENCY_HZ = 40
MAX_FREQUENCY_HZ = 7_600  # Above this, resamplers and codecs differ more than voices do.
VOICE_BANDS = slice(10, 58)  # About 300 to 3,500 Hz, which every phone passes.
FLOOR = 5e-7  # Of a window's mean power: hides digital silence and quantization noise.
_HUM_BANDS = slice(VOICE_BANDS.start)
_MIN_HUM_FRACTION = 0.3  # Of a window's power.


def build_mel_filters(bands: int, min_frequency_hz: float, max_frequency_hz: float) -> Floats:
    """Triangles of height 1, evenly spaced on the HTK mel scale, as [bin, band]."""
    corners_hz = np.geomspace(min_frequency_hz + 700, max_frequency_hz + 700, bands + 2) - 700
    bins_hz = np.fft.rfftfreq(FFT_SAMPLES, 1 / RATE_HZ)
    triangles = [np.interp(bins_hz, corners_hz[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.stack(triangles, axis=1).astype(np.float32)


def split_frames(audio: Floats, frame_samples: int) -> Floats:
    """A view of every whole frame, as [frame, sample]."""
    count = max(0, (len(audio) - frame_samples) // STEP_SAMPLES + 1)
    strides = (STEP_SAMPLES * audio.itemsize, audio.itemsize)
    return np.ndarray((count, frame_samples), audio.dtype, np.ascontiguousarray(audio), strides=strides)


def compute_power_spectrum(audio: Floats) -> Floats:
    """Along the last axis. NumPy keeps an orthonormal transform in float32, which is faster."""
    parts = np.fft.rfft(audio, norm="ortho").view(np.float32)
    np.square(parts, out=parts)
    power: Floats = parts[..., 0::2] + parts[..., 1::2]
    return power


HANN = np.hanning(FFT_SAMPLES + 1)[:-1].astype(np.float32)
BAND_MEANS = build_mel_filters(MEL_BANDS, MIN_FREQUENCY_HZ, MAX_FREQUENCY_HZ)
BAND_MEANS[:2] = 0  # A periodic Hann window confines a DC offset to these two bins.
BAND_MEANS /= BAND_MEANS.sum(axis=0)


def compute_mel_power(audio: Floats) -> Floats:
    """Mean power in each band, as [frame, band]."""
    return compute_power_spectrum(split_frames(audio, FFT_SAMPLES) * HANN) @ BAND_MEANS


def attenuate_hum(mel_power: Floats) -> Floats:
    """Features are relative to the window's power, so mains hum far above a quiet voice would mask it."""
    hum_power = mel_power[:, _HUM_BANDS].min(axis=0)  # Noise and speech fluctuate, so their minimum is low.
    if hum_power.sum() <= _MIN_HUM_FRACTION * mel_power.sum() / len(mel_power):
        return mel_power
    attenuated = mel_power.copy()
    voice_power = mel_power[:, VOICE_BANDS].mean()
    attenuated[:, _HUM_BANDS] *= voice_power / np.maximum(hum_power, voice_power + np.float32(1e-30))
    return attenuated


def compute_log_mel(power: Floats) -> Floats:
    """A window's mel power, made independent of the input's level."""
    relative: Floats = power * np.float32(1 / (float(power.sum()) / power.size + 1e-30))
    relative += np.float32(FLOOR)
    np.log(relative, out=relative)
    return relative
