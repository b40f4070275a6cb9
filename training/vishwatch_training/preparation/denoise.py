"""Copies of speech with noise added, and then removed by a neural suppressor, as in a calling app."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.effects import scale_to_level
from vishwatch_training.augment.neural_suppressors import SUPPRESSORS
from vishwatch_training.data import splits
from vishwatch_training.data.callers import group_callers, measure_durations, sample_long_callers
from vishwatch_training.data.clips import DENOISED, HUMAN, Clip, select_speech
from vishwatch_training.data.workers import Workers

_MAX_CLIP_S = 8
_CALL_DURATION_S = 60


@dataclass(frozen=True)
class Denoiser:
    suppressor: str
    model_path: Path
    backgrounds: Backgrounds
    min_snr_db: float
    max_snr_db: float

    def __call__(self, audio: Floats, rng: Generator) -> Floats:
        noisy = scale_to_level(self.backgrounds.add_noise(audio, rng, self.min_snr_db, self.max_snr_db), -26)
        return SUPPRESSORS[self.suppressor](noisy, self.model_path)[: len(audio)]

    def denoise_clips(
        self, clips: Sequence[Clip], max_count: int, seed: int, workers: Workers
    ) -> Iterator[tuple[Clip, Floats]]:
        speech = splits.sample_clips(select_speech(clips), max_count, seed)
        return workers.map_clips(
            self, speech, "Denoising", _MAX_CLIP_S, [seed << 32 | index for index in range(len(speech))]
        )

    def denoise_callers(
        self, clips: Sequence[Clip], max_count: int, seed: int, workers: Workers
    ) -> Iterator[tuple[Clip, Floats]]:
        """Each copy is up to a minute of one human speaker with one noise, in the group DENOISED."""
        durations_s = measure_durations([clip for clip in clips if clip.label == HUMAN], workers)
        for index, caller in enumerate(sample_long_callers(group_callers(durations_s), max_count, seed)):
            audio = self(caller.read_audio()[: _CALL_DURATION_S * RATE_HZ], np.random.default_rng([seed, index]))
            # A distinct speaker, so that copies through other suppressors are not joined to it.
            speaker = f"{caller.clips[0].speaker} {self.suppressor} {seed} {index}"
            yield replace(caller.clips[0], group=DENOISED, speaker=speaker), audio
