"""Simulated rooms, a new one for every clip."""

import numpy as np
from numpy.random import Generator
from scipy import signal

from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch_training.augment.effects import convolve

_SOUND_M_PER_S = 343
_IMAGES_EACH_WAY = 7
_EARLY_S = 0.05


def simulate_impulse_response(distance_m: float, rng: Generator) -> Floats:
    """A shoebox room: image sources for the early reflections, and decaying noise for the late reverberation."""
    size_m = rng.uniform([2.5, 2.5, 2.3], [8, 6, 3.3])
    decay_s = rng.uniform(0.15, 0.75)
    volume_m3, surface_m2 = size_m.prod(), 2 * (size_m * np.roll(size_m, 1)).sum()
    reflection = np.exp(-0.0805 * volume_m3 / (surface_m2 * decay_s))  # Eyring's formula, for amplitude.
    source_m, direction = rng.uniform(0.15, 0.85, 3) * size_m, rng.normal(size=3)
    microphone_m = np.clip(source_m + distance_m * direction / np.linalg.norm(direction), 0.05, size_m - 0.05)

    cells = np.arange(-_IMAGES_EACH_WAY, _IMAGES_EACH_WAY + 1)[:, None]
    offsets_m = cells * size_m + np.where(cells % 2, size_m - source_m, source_m) - microphone_m
    paths_m = np.sqrt(sum(np.ix_(*(offsets_m**2).T))).ravel()
    bounces = np.ravel(sum(np.ix_(*[np.abs(cells[:, 0])] * 3)))
    delays = np.rint((paths_m - paths_m.min()) / _SOUND_M_PER_S * RATE_HZ).astype(int)
    early_samples = int(_EARLY_S * RATE_HZ)
    early = np.bincount(delays, reflection**bounces / paths_m, early_samples)[:early_samples]

    late_s = np.arange(early_samples, int(decay_s * RATE_HZ)) / RATE_HZ
    late_level = np.sqrt(4 * np.pi * _SOUND_M_PER_S / (volume_m3 * RATE_HZ)) * rng.uniform(0.7, 1.5)
    late = rng.standard_normal(len(late_s)) * late_level * 10 ** (-3 * late_s / decay_s)
    damping = rng.uniform(0, 0.5)  # Absorption rises with frequency.
    response: Floats = np.concatenate([early, signal.lfilter([1 - damping], [1, -damping], late)]).astype(np.float32)
    return response


def reverberate(audio: Floats, rng: Generator, min_distance_m: float, max_distance_m: float) -> Floats:
    distance_m = np.exp(rng.uniform(np.log(min_distance_m), np.log(max_distance_m)))
    return convolve(audio, simulate_impulse_response(distance_m, rng))
