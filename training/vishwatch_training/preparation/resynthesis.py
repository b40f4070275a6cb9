"""Copies of human speech in which only the synthesis differs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import soxr
from numpy.random import Generator
from scipy import ndimage, signal
from scipy.spatial import distance

from vishwatch.core.spectrum import RATE_HZ, STEP_SAMPLES, Floats, compute_log_mel, compute_mel_power
from vishwatch_training.augment.effects import scale_to_level


def _analyze_world(audio: Floats) -> tuple[Floats, ...]:
    import pyworld

    audio = audio.astype(float)
    rough_pitch, times = pyworld.dio(audio, RATE_HZ)
    pitch = pyworld.stonemask(audio, rough_pitch, times, RATE_HZ)
    return pitch, *(analyze(audio, pitch, times, RATE_HZ) for analyze in (pyworld.cheaptrick, pyworld.d4c))


def _resynthesize_world(audio: Floats, rng: Generator) -> Any:
    import pyworld

    pitch, envelope, aperiodicity = _analyze_world(audio)
    return pyworld.synthesize(pitch * rng.choice([1, rng.uniform(0.7, 1.4)]), envelope, aperiodicity, RATE_HZ)


def _smooth_envelope(log_envelope: Floats, rng: Generator) -> Any:
    """As a statistical model predicts a spectral envelope: blurred in time and frequency, and of another speaker."""
    bins = np.arange(log_envelope.shape[1])
    warped = ndimage.map_coordinates(
        log_envelope,
        np.meshgrid(np.arange(len(log_envelope)), bins * rng.uniform(0.87, 1.15), indexing="ij"),
        order=1,
        mode="nearest",
    )
    return ndimage.gaussian_filter(warped, (rng.uniform(1, 3), rng.uniform(1, 6)))


def _resynthesize_parametric(audio: Floats, rng: Generator) -> Any:
    import pyworld

    pitch, envelope, aperiodicity = _analyze_world(audio)
    voiced = pitch > 0
    if voiced.any():
        contour = np.interp(np.arange(len(pitch)), np.flatnonzero(voiced), pitch[voiced])
        pitch = voiced * ndimage.gaussian_filter1d(contour, rng.uniform(1, 6)) * rng.uniform(0.8, 1.25)
    envelope = np.exp(_smooth_envelope(np.log(envelope), rng))
    return pyworld.synthesize(pitch, envelope, ndimage.gaussian_filter1d(aperiodicity, 2, axis=0), RATE_HZ)


def _resynthesize_spectral_filter(audio: Floats, rng: Generator) -> Any:
    """Conversion without a vocoder: the speaker's own waveform, filtered towards the nearest of a few envelopes."""
    _, envelope, _ = _analyze_world(audio)
    shapes = np.log(envelope)
    shapes -= shapes.mean(axis=1, keepdims=True)
    codebook = _smooth_envelope(shapes, rng)[rng.integers(len(shapes), size=rng.integers(12, 48))]
    targets = codebook[distance.cdist(shapes, codebook).argmin(axis=1)]
    gains = np.exp(ndimage.gaussian_filter1d(targets - shapes, rng.uniform(0.5, 2), axis=0) * rng.uniform(0.15, 0.5))
    frames = {"nperseg": 400, "noverlap": 320, "nfft": 1024}  # WORLD's own step and bins.
    spectrum = signal.stft(audio, **frames)[2]
    return signal.istft(spectrum[:, : len(gains)] * gains.T, **frames)[1]


def _resynthesize_unit_selection(audio: Floats, rng: Generator, others: Sequence[Floats] = ()) -> Any:
    """Rebuild `audio` from units a phone or two long, each cut from elsewhere in it or from the speaker's `others`."""
    bank = np.concatenate([scale_to_level(recording, -30) for recording in (audio, *others)])
    frames = compute_log_mel(compute_mel_power(bank))
    # Smoothing hides the harmonics, so the pieces match in their sound but not in their pitch, as a real system's do.
    shapes = ndimage.uniform_filter1d(frames, 8, axis=1)[:, ::4]
    max_unit_frames, fade = rng.integers(10, 24), np.linspace(0, 1, rng.integers(40, STEP_SAMPLES))
    joined, penalties, position = np.zeros(len(fade)), np.zeros(len(frames)), 0
    frame_count = len(compute_mel_power(audio))
    while (length := min(rng.integers(4, max_unit_frames), frame_count - position)) > 3:
        penalties[max(0, position - max_unit_frames) : position + max_unit_frames] += 1
        units = np.lib.stride_tricks.sliding_window_view(shapes, length, axis=0)
        costs = np.abs(units - units[position]).mean(axis=(1, 2)) + 2 * penalties[: len(units)]
        start = (costs * rng.uniform(1, 1.6, len(costs))).argmin()
        region = bank[start * STEP_SAMPLES + STEP_SAMPLES // 2 :]
        shift = np.correlate(region[: STEP_SAMPLES + len(fade)], joined[-len(fade) :]).argmax()  # Joins in phase.
        unit = region[shift:][: length * STEP_SAMPLES + len(fade)]
        joined[-len(fade) :] += fade * (unit[: len(fade)] - joined[-len(fade) :])
        joined = np.concatenate([joined, unit[len(fade) :]])
        penalties[max(0, start - 3) : start + length] += 0.3
        position += int(length)
    return joined


def _resynthesize_griffin_lim(audio: Floats, rng: Generator) -> Any:
    frames = {"nperseg": 1024, "noverlap": 768}
    magnitude = np.abs(signal.stft(audio, **frames)[2])
    phase = rng.uniform(0, 2 * np.pi, magnitude.shape)
    for _ in range(rng.integers(8, 30)):
        rebuilt = signal.istft(magnitude * np.exp(1j * phase), **frames)[1]
        phase = np.angle(signal.stft(rebuilt, **frames)[2])
    return rebuilt


@functools.cache
def _load_mimi() -> Any:
    from transformers import MimiModel

    return MimiModel.from_pretrained("kyutai/mimi").requires_grad_(False)


def _resynthesize_mimi(audio: Floats, rng: Generator) -> Any:
    import torch

    samples = torch.from_numpy(soxr.resample(audio, RATE_HZ, 24_000))[None, None]
    rebuilt = _load_mimi()(samples, num_quantizers=int(rng.choice([6, 8, 8, 12]))).audio_values[0, 0]
    return soxr.resample(rebuilt.numpy(), 24_000, RATE_HZ)


RESYNTHESIZERS: dict[str, Callable[..., Floats]] = {
    "world": _resynthesize_world,
    "parametric": _resynthesize_parametric,
    "spectral-filter": _resynthesize_spectral_filter,
    "unit-selection": _resynthesize_unit_selection,
    "griffin-lim": _resynthesize_griffin_lim,
    "mimi": _resynthesize_mimi,
}
