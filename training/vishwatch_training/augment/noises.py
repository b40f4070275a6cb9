"""Sounds that are not speech, computed rather than recorded."""

import numpy as np
from numpy.random import Generator
from scipy import signal

from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch_training.augment.effects import shape_spectrum


def generate_hiss(sample_count: int, rng: Generator) -> Floats:
    """Anything from white to brown noise."""
    corners_hz = 62.5 * 2.0 ** np.arange(8)
    gains_db = -rng.uniform(0, 7) * np.arange(8) + rng.normal(0, 2, 8)
    return shape_spectrum(rng.standard_normal(sample_count, np.float32), list(corners_hz), list(gains_db))


def generate_hum(sample_count: int, rng: Generator) -> Floats:
    """Mains at 50 or 60 Hz, with its harmonics."""
    three_periods = np.linspace(0, 6 * np.pi, 3 * RATE_HZ // rng.choice([50, 60]), endpoint=False)
    harmonics = np.arange(1, rng.integers(2, 30))[:, None]
    weights = rng.random(harmonics.shape) / harmonics ** rng.uniform(0.3, 1.5)
    return np.resize((weights * np.sin(harmonics * three_periods)).sum(axis=0).astype(np.float32), sample_count)


def generate_tones(sample_count: int, rng: Generator) -> Floats:
    """Dial, ring and keypad tones, beeps and simple tunes."""
    note_samples = int(rng.integers(1200, 24000))
    notes = sample_count // note_samples + 1
    pitches_hz = np.exp(rng.uniform(np.log(100), np.log(2500), (rng.integers(1, 4), rng.choice([1, notes]), 1)))
    time_s = np.arange(note_samples) / RATE_HZ
    sounds = np.tanh(np.sin(2 * np.pi * pitches_hz * time_s) * rng.choice([0.01, 3])).sum(axis=0)
    envelope = np.exp(-time_s * rng.choice([0, 6])) * (time_s <= time_s[-1] * rng.choice([0.5, 1]))
    return np.resize((sounds * envelope).astype(np.float32), sample_count)


def generate_siren(sample_count: int, rng: Generator) -> Floats:
    """Alarms, toys and motors: a buzz whose pitch glides, as a voice's does."""
    sweep = 2 * np.pi * (rng.random() + np.exp(rng.uniform(np.log(0.3), np.log(7))) * np.arange(sample_count) / RATE_HZ)
    glide = np.sin(sweep) if rng.random() < 0.5 else signal.sawtooth(sweep, rng.random())
    pitch_hz = np.exp(rng.uniform(np.log(80), np.log(1200)) + rng.uniform(0.03, 0.45) * glide)
    phase = (2 * np.pi * np.cumsum(pitch_hz / RATE_HZ) % (2 * np.pi)).astype(np.float32)
    harmonics = np.arange(1, RATE_HZ / 2 / pitch_hz.max(), rng.choice([1, 1, 2]), dtype=np.float32)
    buzz = harmonics ** -rng.uniform(0.3, 2) @ np.sin(harmonics[:, None] * phase)
    sound: Floats = (buzz * np.abs(np.sin(sweep / 2 + rng.uniform(0, np.pi))) ** rng.choice([0, 2])).astype(np.float32)
    return sound


GENERATORS = (generate_hiss, generate_hum, generate_tones, generate_siren)
