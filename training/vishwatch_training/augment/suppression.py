"""The noise suppression of phones and calling apps: a denoised human is still human."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal, special

from vishwatch.core.spectrum import FFT_SAMPLES, RATE_HZ, Floats, build_mel_filters

_NOISE_FRAME_FRACTION = 0.15  # Of the frames: these are taken for a recording's own noise.
_EPSILON = 1e-20


def subtract_noise(audio: Floats, rng: Generator) -> Floats:
    """Spectral subtraction, which removes only stationary noise."""
    frame_samples = int(rng.choice([256, 320, 512]))
    spectrum = signal.stft(audio, nperseg=frame_samples)[2]
    power = ndimage.uniform_filter(np.abs(spectrum) ** 2, (rng.integers(1, 6), rng.integers(1, 4)))
    gain = np.maximum(
        1 - rng.uniform(1, 4) * _estimate_noise_power(power) / (np.abs(power) + _EPSILON), 10 ** rng.uniform(-1.6, -0.5)
    )
    cleaned: Floats = signal.istft(spectrum * gain, nperseg=frame_samples)[1][: len(audio)].astype(np.float32)
    return cleaned


def mask_noise(speech: Floats, noisy: Floats, rng: Generator) -> Floats:
    """Imitates a neural suppressor by the mask that it is trained to guess, blurred and with errors.

    Breaths, echoes and the gaps between harmonics go with the noise, which leaves a voice as clean as a synthetic one.
    """
    frames = {"nperseg": int(rng.choice([320, FFT_SAMPLES])), "nfft": FFT_SAMPLES}
    clean, processed = signal.stft(np.stack([speech, noisy]), **frames)[2]
    voice, noise = np.abs(clean) ** 2, np.abs(processed - clean) ** 2
    echo = signal.lfilter([0, 0, 0, 10 ** rng.uniform(-4, -1.5)], [1, -0.7], voice)
    noise = (
        ndimage.uniform_filter1d(noise, rng.integers(1, 20))
        + 10 ** rng.uniform(0, 1.3) * _estimate_noise_power(voice)
        + echo
    )
    noise = np.abs(noise) * 10 ** rng.uniform(-0.3, 1) + _EPSILON

    bands = build_mel_filters(int(rng.integers(16, 64)), 0, RATE_HZ / 2)
    log_odds = np.log(bands.T @ voice + _EPSILON) - np.log(bands.T @ noise)
    log_odds = ndimage.gaussian_filter(log_odds, rng.uniform(0, [2, 2.2]))
    log_odds += ndimage.gaussian_filter(rng.normal(0, rng.uniform(0, 3), log_odds.shape), 1.5)
    harmonics = np.abs(ndimage.uniform_filter1d(voice, 4))
    gain = bands @ special.expit(log_odds) ** rng.uniform(0.5, 1.5)
    gain *= (harmonics / (harmonics + noise)) ** rng.uniform(0, 0.5)
    gain = np.maximum(gain, 10 ** rng.uniform(-4, -1.4))
    cleaned: Floats = signal.istft(processed * gain, **frames)[1][: len(speech)].astype(np.float32)
    return cleaned


def _estimate_noise_power(power: Floats) -> Floats:
    loudness = power.sum(axis=0)
    noise: Floats = power[:, loudness <= np.quantile(loudness, _NOISE_FRAME_FRACTION)].mean(axis=1, keepdims=True)
    return noise
