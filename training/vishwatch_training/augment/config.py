"""The `augmentation` table of a run file."""

from pathlib import Path

from msgspec import field

from vishwatch_training.augment.codecs import CODECS
from vishwatch_training.augment.neural_suppressors import SUPPRESSORS
from vishwatch_training.schema import Config, Probability, Weight, require_known_names

_CONDITION_WEIGHTS = {"clean": 0.33, "phone": 0.29, "room": 0.38}
_CODEC_WEIGHTS = {"g711": 0.32, "gsm": 0.24, "opus": 0.26, "amr": 0.07, "g722": 0.06, "amr_wb": 0.05}


class EffectProbabilities(Config, frozen=True):
    speed: Probability = 0.45
    muting: Probability = 0.06
    reverberation: Probability = 0.08
    equalizer: Probability = 0.25
    noise: Probability = 0.18
    spectral_subtraction: Probability = 0.06
    imitated_suppressor: Probability = 0.08
    real_suppressor: Probability = 0.13  # Has no effect without `suppressors`.
    gain_control: Probability = 0.1
    low_pass: Probability = 0.05
    media_codec: Probability = 0.1
    packet_loss: Probability = 0.04
    static: Probability = 0.03
    clipping: Probability = 0.04
    hum: Probability = 0.02


class AugmentationConfig(Config, frozen=True):
    conditions: dict[str, Weight] = field(default_factory=_CONDITION_WEIGHTS.copy)
    codecs: dict[str, Weight] = field(default_factory=_CODEC_WEIGHTS.copy)
    suppressors: dict[str, Path] = field(default_factory=dict)
    effects: EffectProbabilities = EffectProbabilities()

    def __post_init__(self) -> None:
        require_known_names("conditions", self.conditions, _CONDITION_WEIGHTS)
        require_known_names("codecs", self.codecs, CODECS)
        require_known_names("suppressors", self.suppressors, SUPPRESSORS)
        for key, weights in (("conditions", self.conditions), ("codecs", self.codecs)):
            if not any(weights.values()):
                raise ValueError(f"`{key}` needs a weight above 0")
