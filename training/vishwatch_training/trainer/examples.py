"""Training examples: features of augmented excerpts. Each depends only on the seed and its index."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from vishwatch.audio.files import read_mono
from vishwatch.core.features import FeatureSet
from vishwatch.core.spectrum import FRAMES_PER_S, RATE_HZ, Floats, compute_mel_power
from vishwatch_training.augment import effects, noises
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.effects import Effect
from vishwatch_training.augment.pipeline import Augmenter
from vishwatch_training.data.clips import HUMAN, NO_SPEECH, SYNTHETIC, Clip
from vishwatch_training.data.weights import compute_sampling_weights
from vishwatch_training.trainer.config import RunConfig

_EXCERPT_WINDOWS = 1.8  # The length of an excerpt, in the model's windows.
_MAX_EXAMPLE_WINDOWS = 2  # Augmentation can lengthen an excerpt.
_SPEECH_BELOW_PEAK_DB = 28
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MIN_PAUSE_FRAMES = 30


class Example(NamedTuple):
    features: Floats
    targets: Floats  # One for each frame.


class Examples:
    """`effect`, if given, replaces a detector's configured augmentation."""

    label_weights: tuple[float, float, float]  # Of HUMAN, SYNTHETIC and NO_SPEECH.

    def __init__(
        self, clips: Sequence[Clip], config: RunConfig, features: FeatureSet, effect: Effect | None = None
    ) -> None:
        self._clips, self._config, self._effect, self.features = clips, config, effect, features
        self._excerpt_samples = int(_EXCERPT_WINDOWS * features.window_s * RATE_HZ)
        self.max_frame_count = int(_MAX_EXAMPLE_WINDOWS * features.window_s * FRAMES_PER_S)
        self._first_position = np.random.default_rng(config.seed).random()
        self._augment = Augmenter(Backgrounds.from_clips(clips), config.augmentation)
        self._noises = Backgrounds(self._augment.backgrounds.noise_paths)  # Without babble.
        weights = dict(zip((HUMAN, SYNTHETIC, NO_SPEECH), self.label_weights, strict=True))
        self._cumulative_weights = np.cumsum(compute_sampling_weights(clips) * [weights[clip.label] for clip in clips])

    def select_clip(self, index: int) -> Clip:
        """A low-discrepancy sequence. Independent draws would repeat some clips and miss others."""
        position = (self._first_position + index * _GOLDEN_RATIO) % 1
        return self._clips[int(np.searchsorted(self._cumulative_weights, position * self._cumulative_weights[-1]))]

    def __getitem__(self, index: int) -> Example:
        rng, clip = np.random.default_rng([self._config.seed, index]), self.select_clip(index)
        if clip.label == NO_SPEECH and rng.random() < 0.33:
            audio = noises.GENERATORS[rng.integers(len(noises.GENERATORS))](self._excerpt_samples, rng)
        else:
            audio = read_mono(clip.path)
        # Starting outside the clip samples its first and last seconds as often as the rest.
        max_start = max(0, len(audio) - self._excerpt_samples)
        excerpt = audio[np.clip(rng.integers(-RATE_HZ, max_start + RATE_HZ), 0, max_start) :][: self._excerpt_samples]
        augmented, targets = self._render_audio(effects.pad_to_length(excerpt, RATE_HZ // 4), clip.label, rng)
        frames = self.features.extract(augmented, compute_mel_power(augmented))[: self.max_frame_count]
        return Example(frames, np.resize(targets, len(frames)).astype(np.float32))

    def _render_audio(self, audio: Floats, label: str, rng: Generator) -> tuple[Floats, Floats]:
        """Return the augmented audio and its targets."""
        raise NotImplementedError

    def _perturb_timing(self, audio: Floats, rng: Generator) -> Floats:
        probabilities = self._config.augmentation.effects
        audio = effects.perturb_speed(audio, rng) if rng.random() < probabilities.speed else audio
        return effects.insert_silence(audio, rng) if rng.random() < probabilities.muting else audio


class VoiceExamples(Examples):
    label_weights = (0.49, 0.49, 0.02)

    def _render_audio(self, audio: Floats, label: str, rng: Generator) -> tuple[Floats, Floats]:
        target = {HUMAN: 0, SYNTHETIC: 1, NO_SPEECH: self._config.loss.no_speech_target}[label]
        augmented = self._effect(audio, rng) if self._effect else self._augment(self._perturb_timing(audio, rng), rng)
        return augmented, np.array([target], np.float32)


class SpeechExamples(Examples):
    label_weights = (0.35, 0.2, 0.45)

    def _render_audio(self, audio: Floats, label: str, rng: Generator) -> tuple[Floats, Floats]:
        if label == NO_SPEECH:  # There are few such recordings, so they are varied more.
            audio = effects.equalize(effects.change_speed(audio, rng.uniform(0.7, 1.4)), rng)
        audio = self._perturb_timing(audio, rng)
        if label == NO_SPEECH and rng.random() < 0.8:
            audio = np.resize(audio, self._excerpt_samples)
        else:
            delayed = np.pad(audio, (int(rng.integers(2 * RATE_HZ) * rng.integers(2)), 0))
            audio = effects.pad_to_length(delayed, self._excerpt_samples)[: self._excerpt_samples]
        power = compute_mel_power(audio).mean(axis=1)
        loud = (power > power.max() * 10 ** (-_SPEECH_BELOW_PEAK_DB / 10)) & (label != NO_SPEECH)
        speech = ndimage.minimum_filter1d(ndimage.maximum_filter1d(loud, _MIN_PAUSE_FRAMES), _MIN_PAUSE_FRAMES - 8)
        if rng.random() < 0.3:
            audio = self._noises.add_noise(audio, rng, 3, 25)
        return self._augment(audio, rng), speech.astype(np.float32)


class RoomExamples(Examples):
    label_weights = (0.5, 0.5, 0.0)

    def _render_audio(self, audio: Floats, label: str, rng: Generator) -> tuple[Floats, Floats]:
        condition = str(rng.choice(["clean", "phone", "room"], p=(0.25, 0.25, 0.5)))
        return self._augment(audio, rng, condition), np.array([condition == "room"], np.float32)


EXAMPLES_BY_TASK: dict[str, type[Examples]] = {"voice": VoiceExamples, "speech": SpeechExamples, "room": RoomExamples}
