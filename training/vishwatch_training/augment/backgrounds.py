"""Background sound to mix with speech: recorded noise, babble, or generated noise."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator

from vishwatch.audio.files import read_mono
from vishwatch.core.spectrum import Floats
from vishwatch_training.augment import effects, noises
from vishwatch_training.data.clips import HUMAN, NO_SPEECH, Clip
from vishwatch_training.data.workers import get_file_stamp

_MAX_BABBLE_CLIPS = 500
_MAX_DURATION_S = 60


@dataclass(frozen=True)
class Backgrounds:
    noise_paths: Sequence[str] = ()
    babble_paths: Sequence[str] = ()
    _file_stamps: Sequence[object] = field(init=False)  # Puts the files' state into the keys of cached jobs.

    def __post_init__(self) -> None:
        object.__setattr__(self, "_file_stamps", [*map(get_file_stamp, (*self.noise_paths, *self.babble_paths))])

    @classmethod
    def from_clips(cls, clips: Sequence[Clip]) -> Self:
        noises, humans = ([str(clip.path) for clip in clips if clip.label == label] for label in (NO_SPEECH, HUMAN))
        return cls(noises, humans[:: 1 + len(humans) // _MAX_BABBLE_CLIPS])

    def sample_audio(self, sample_count: int, rng: Generator) -> Floats:
        draw = rng.random()
        if draw < 0.62 and self.noise_paths:
            return sample_excerpt(self.noise_paths, sample_count, rng)
        if draw < 0.67 and self.babble_paths:
            babble: Floats = np.sum([sample_excerpt(self.babble_paths, sample_count, rng) for _ in range(4)], axis=0)
            return babble
        return (noises.generate_hum if draw > 0.95 else noises.generate_hiss)(sample_count, rng)

    def add_noise(self, audio: Floats, rng: Generator, min_snr_db: float, max_snr_db: float) -> Floats:
        return effects.mix_at_snr(audio, self.sample_audio(len(audio), rng), rng.uniform(min_snr_db, max_snr_db))


def sample_excerpt(paths: Sequence[str], sample_count: int, rng: Generator) -> Floats:
    """A random speed makes a small set of recordings more varied."""
    audio = _read_cached(*get_file_stamp(paths[int(rng.integers(len(paths)))]))
    looped = np.resize(np.roll(audio, rng.integers(len(audio))), 2 * sample_count)
    return np.resize(effects.change_speed(looped, rng.uniform(0.75, 1.33)), sample_count)


@functools.lru_cache(maxsize=128)
def _read_cached(path: str, _size: int, _mtime_ns: int) -> Floats:
    return read_mono(Path(path), _MAX_DURATION_S)
