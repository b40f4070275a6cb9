"""Training's augmentation: a random path from a talker to the detector."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.random import Generator

from vishwatch.core.spectrum import Floats
from vishwatch_training.augment import effects, noises, suppression
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.codecs import transcode
from vishwatch_training.augment.config import AugmentationConfig
from vishwatch_training.augment.effects import Effect
from vishwatch_training.augment.neural_suppressors import SUPPRESSORS
from vishwatch_training.augment.rooms import reverberate


@dataclass(frozen=True)
class Augmenter:
    backgrounds: Backgrounds = field(default_factory=Backgrounds)
    config: AugmentationConfig = field(default_factory=AugmentationConfig)

    def __call__(self, audio: Floats, rng: Generator, condition: str = "") -> Floats:
        """Apply the talker's effects, `condition` (by default a random one), and then faults of the line."""
        probabilities, add_noise = self.config.effects, self.backgrounds.add_noise
        condition = condition or _choose_weighted(self.config.conditions, rng)
        chain: list[tuple[float, Effect]] = [
            (probabilities.reverberation, partial(reverberate, min_distance_m=0.05, max_distance_m=0.6)),
            (probabilities.equalizer, effects.equalize),
            (probabilities.noise, partial(add_noise, min_snr_db=8, max_snr_db=42)),
            (probabilities.spectral_subtraction, suppression.subtract_noise),
            (
                probabilities.imitated_suppressor,
                lambda audio, rng: suppression.mask_noise(audio, add_noise(audio, rng, 8, 40), rng),
            ),
            (probabilities.real_suppressor if self.config.suppressors else 0, self._apply_real_suppressor),
            (probabilities.gain_control, effects.apply_gain_control),
            (probabilities.low_pass, effects.limit_bandwidth),
            (probabilities.media_codec, lambda audio, rng: transcode(audio, str(rng.choice(["mp3", "aac"])), rng)),
            (condition != "clean", self._apply_call_codec),
            (condition == "room", self._play_in_room),
            (probabilities.packet_loss, effects.drop_packets),
            (probabilities.static, effects.add_static),
            (probabilities.clipping, effects.clip_peaks),
            (probabilities.hum, _add_hum),
        ]
        for probability, effect in chain:
            if rng.random() < probability:
                audio = effect(audio, rng)
        return audio

    def _apply_real_suppressor(self, audio: Floats, rng: Generator) -> Floats:
        name, model_path = [*self.config.suppressors.items()][rng.integers(len(self.config.suppressors))]
        noisy = effects.scale_to_level(self.backgrounds.add_noise(audio, rng, 6, 32), -26)
        return SUPPRESSORS[name](noisy, model_path)[: len(audio)].astype(np.float32)

    def _apply_call_codec(self, audio: Floats, rng: Generator) -> Floats:
        return transcode(audio, _choose_weighted(self.config.codecs, rng), rng)

    def _play_in_room(self, audio: Floats, rng: Generator) -> Floats:
        reverberant = reverberate(effects.simulate_loudspeaker(audio, rng), rng, 0.07, 1.5)
        return self.backgrounds.add_noise(reverberant, rng, 17, 36)


def _choose_weighted(weights: Mapping[str, float], rng: Generator) -> str:
    return str(rng.choice([*weights], p=np.divide([*weights.values()], sum(weights.values()))))


def _add_hum(audio: Floats, rng: Generator) -> Floats:
    return effects.mix_at_snr(audio, noises.generate_hum(len(audio), rng), rng.uniform(0, 25))
